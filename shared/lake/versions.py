"""The version of a local file.

It is the file's time, size and inode, which `cp -p` can all leave as they were. The change time
does move, but it also moves for a chmod or a rename. So a file's checksum is noted when the file is
taken, and tells the two apart. FAT keeps no change time, so there the checksum is always compared.
"""

import os
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import IO, NamedTuple, Protocol

from shared.errors import LakefeedError
from shared.lake.change_times import change_time, is_kept

_BLOCK_BYTES = 1024 * 1024


class Notes(Protocol):
    """Text by key, kept between runs."""

    def get(self, key: str) -> str | None: ...

    def put(self, key: str, text: str) -> None: ...


class _Taken(NamedTuple):
    """A file as it was last taken."""

    version: str
    time_and_size: str
    inode_and_change: str
    checksum: str = ""


class Versions:
    def __init__(self, notes: Notes | None, home: Path | None = None) -> None:
        """Files under `home` are noted by their paths in it, as it may be moved or copied."""
        self._notes, self._home = notes, os.path.realpath(home) if home else ""

    def of(self, file: Path, found: os.stat_result) -> str:
        now = _as_found(found, changed := change_time(file, found))
        if changed == found.st_mtime_ns and is_kept(changed):  # Nothing has set its time back.
            return now.version
        old = self._noted(file)
        if old is None or old.time_and_size != now.time_and_size:
            return now.version
        if old.inode_and_change == now.inode_and_change and is_kept(changed):
            return old.version
        checksum = _checksum(file)
        if not checksum:  # Whoever opens it will be told why it can't be read.
            return old.version
        change = changed if is_kept(changed) else zlib.crc32(f"{old.version}{checksum}".encode())
        version = old.version if checksum == old.checksum else f"{now.version}-{change:x}"
        if (taken := now._replace(version=version, checksum=checksum)) != old:
            self._note(file, taken)
        return version

    def remember(self, file: Path, found: os.stat_result, version: str) -> None:
        """Note the checksum of a file that is being taken. A large one doesn't hold its reader."""
        now = _as_found(found, changed := change_time(file, found))._replace(version=version)
        old = self._noted(file)
        if self._notes is None or (old and old.checksum and old._replace(checksum="") == now):
            return
        if found.st_size <= _BLOCK_BYTES or not is_kept(changed):
            self._note(file, now._replace(checksum=_checksum(file)))
        else:
            self._note(file, now)
            _background().put(partial(copy_context().run, self._add_checksum, file, now))

    def note_written(self, file: Path, version: str, checksum: int) -> None:
        """As `remember`, for a writer that knows the checksum."""
        now = _as_found(found := file.stat(), change_time(file, found))
        if now.version == version:
            self._note(file, now._replace(checksum=f"{checksum:08x}"))

    def forget(self, file: Path) -> None:
        """A file that comes in place of one that we took away is new, whatever its bytes."""
        if old := self._noted(file):
            self._note(file, old._replace(inode_and_change="gone", checksum=""))

    def _add_checksum(self, file: Path, taken: _Taken) -> None:
        if self._noted(file) == taken:
            checksum, found = _checksum(file), file.stat()
            if (
                _as_found(found, change_time(file, found)).inode_and_change
                == taken.inode_and_change
            ):
                self._note(file, taken._replace(checksum=checksum))

    def _noted(self, file: Path) -> _Taken | None:
        text = self._notes and self._notes.get(self._key(file))
        return _Taken(*text.split(" ")) if text else None

    def _note(self, file: Path, taken: _Taken) -> None:
        if self._notes:
            self._notes.put(self._key(file), " ".join(taken))

    def _key(self, file: Path) -> str:
        return os.path.realpath(file).removeprefix(self._home)


def plain_version(found: os.stat_result) -> str:
    return f"{found.st_mtime_ns:x}-{found.st_size:x}-{found.st_ino:x}"


def _as_found(found: os.stat_result, changed: int) -> _Taken:
    time_and_size = f"{found.st_mtime_ns:x}-{found.st_size:x}"
    return _Taken(plain_version(found), time_and_size, f"{found.st_ino:x}-{changed:x}")


def checksum_of(stream: IO[bytes]) -> int:
    checksum = 0
    while block := stream.read(_BLOCK_BYTES):
        checksum = zlib.crc32(block, checksum)
    return checksum


def _checksum(file: Path) -> str:
    """Empty if the file can't be read."""
    with suppress(OSError), file.open("rb", buffering=0) as stream:
        return f"{checksum_of(stream):08x}"
    return ""


@cache
def _background() -> SimpleQueue[Callable[[], None]]:
    """Not an executor, whose thread a process must wait for before it exits."""
    tasks = SimpleQueue[Callable[[], None]]()

    def work() -> None:
        while True:
            with suppress(OSError, LakefeedError):  # The next reader of the file tries again.
                tasks.get()()

    threading.Thread(target=work, name="checksums", daemon=True).start()
    return tasks
