"""A folder of ordinary files: as a file store, and as the lake."""

import errno
import io
import math
import os
import re
import shutil
import stat
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from shared.disk import (
    DRAFT_ABANDONED_AFTER_SECONDS,
    disk_errors,
    is_draft,
    retry_while_open,
    whole_file,
)
from shared.errors import UsageError
from shared.lake.base import (
    ABSENT,
    File,
    Lake,
    changed,
    check_version,
    leaves_root,
    missing,
    quiet_in,
)
from shared.lake.change_times import change_time
from shared.lake.paths import check_names, may_match_under
from shared.lake.ranges import RangeReader
from shared.lake.versions import Notes, Versions, plain_version
from shared.lake.writers import has_a_writer

SETTLE_SECONDS = 3  # A writer may close a file, and open it again to append.
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]')
_BUFFER_BYTES = 64 * 1024


class Folder(Lake):
    """Any folder. It keeps no files of its own there, and follows no link out of it."""

    renames_keep_time = writes_in_place = True

    def __init__(
        self, root: Path, settle_seconds: float | None = None, notes: Notes | None = None
    ) -> None:
        self._versions = Versions(notes)
        self.root = root
        self.address = str(root)
        self._settle_seconds = settle_seconds
        self._turn = threading.Lock()
        self._recent: deque[str] = deque(maxlen=1000)  # The versions that we published.
        self._swept: set[Path] = set()

    def stat(self, path: str) -> File | None:
        if _unnameable(path):
            return None
        with disk_errors(f"read {path}"), suppress(FileNotFoundError, NotADirectoryError):
            return self._file(path, self._locate(path))
        return None

    def list(self, folder: str, pattern: str = "") -> Iterator[File]:
        with disk_errors(f"list {folder}"):
            paths = sorted(self._walk(folder, pattern))
        return filter(None, map(self._listed, paths))

    def names(self, folder: str) -> Sequence[str] | None:
        with disk_errors(f"list {folder}"), suppress(FileNotFoundError, NotADirectoryError):
            found = (self._locate(folder) if folder else self.root).iterdir()
            return sorted(each.name for each in found if not is_draft(each.name))
        return None

    def settles_in(self, file: File) -> float:
        seconds = SETTLE_SECONDS if self._settle_seconds is None else self._settle_seconds
        if (wait := quiet_in(file, seconds)) and not (file.whole or self._was_published(file)):
            return wait
        if has_a_writer(on_disk := self.root / file.path):
            return math.inf
        with suppress(OSError):
            if self._versions.of(on_disk, found := on_disk.stat()) == file.version:
                self._versions.remember(on_disk, found, file.version)
        return 0

    def note_written(self, file: File, checksum: int) -> None:
        with suppress(OSError):
            self._versions.note_written(self._locate(file.path), file.version, checksum)

    def open(self, path: str, version: str | None = None) -> BinaryIO:
        if self.stat(path) is None:
            raise missing(path)
        with disk_errors(f"read {path}"):
            stream = io.FileIO(on_disk := self._locate(path))
        found = os.fstat(stream.fileno())
        opened = _as_file(path, found, self._versions.of(on_disk, found))
        if version not in (None, opened.version):
            stream.close()
            raise changed(path)
        self._note(opened)
        if self._must_last(path):
            self._versions.remember(on_disk, found, opened.version)
        return io.BufferedReader(_OneVersion(self, stream, opened, found), _BUFFER_BYTES)

    def create(self, path: str, replaces: str | None = None) -> AbstractContextManager[BinaryIO]:
        def publish(draft: Path, target: Path) -> None:
            with self._locked(target.parent):
                check_version(path, self.stat(path), replaces)
                with suppress(OSError):  # A private file stays private.
                    shutil.copymode(target, draft)
                with suppress(OSError):  # The disk's own clock is too coarse to order quick writes.
                    os.utime(draft, ns=(time.time_ns(),) * 2)
                self._publishes(_as_file(path, found := draft.stat(), plain_version(found)))
                draft.replace(target)

        target = self._locate(path)
        return whole_file(target, self._drafts_for(target), publish, sync=self._must_last(path))

    def delete(self, path: str, version: str | None = None) -> None:
        if version and (file := self.stat(path)):
            check_version(path, file, version)
            self._check_has_no_writer(path)
        with disk_errors(f"delete {path}"):
            retry_while_open(lambda: self._locate(path).unlink(missing_ok=True))
        self._versions.forget(self._locate(path))

    def remove_folder(self, path: str) -> None:
        with suppress(OSError):
            self._locate(path).rmdir()

    def rename(self, file: File, path: str) -> bool:
        source, target = self._locate(file.path), self._locate(path)
        if source.is_symlink():  # A relative link would lead nowhere from its new place.
            return False
        with disk_errors(f"move {file.path} to {path}"):
            target.parent.mkdir(parents=True, exist_ok=True)
            with self._locked(target.parent):
                check_version(file.path, self.stat(file.path), file.version)
                self._check_has_no_writer(file.path)
                check_version(path, self.stat(path), ABSENT)
                try:
                    retry_while_open(lambda: source.rename(target))
                except OSError as error:
                    if error.errno == errno.EXDEV:
                        return False
                    raise
        self._versions.forget(source)
        return True

    def create_container(self, name: str) -> None:
        with disk_errors(f"create {self._locate(name)}"):
            self._locate(name).mkdir(parents=True, exist_ok=True)

    def _check_has_no_writer(self, path: str) -> None:
        """A writer may have opened it again since it was listed. Windows refuses by itself."""
        if os.name != "nt" and has_a_writer(self.root / path):
            raise changed(path)

    def _locate(self, path: str) -> Path:
        if _unnameable(path):
            raise UsageError(f"Windows can't name a file {path!r}: leave out <>:\"|?*")
        return self._on_disk(path)

    def _on_disk(self, path: str) -> Path:
        if not self._holds(found := self.root.joinpath(*check_names(path))):
            raise leaves_root(path)
        return found

    def _holds(self, path: Path) -> bool:
        is_whole_disk = self.root == self.root.parent
        real = os.path.realpath
        return is_whole_disk or Path(real(path)).is_relative_to(real(self.root))

    def _walk(self, folder: str, pattern: str) -> Iterator[str]:
        for parent, folders, names in os.walk(self._locate(folder), onerror=unless_missing):
            prefix = "".join(f"{name}/" for name in Path(parent).relative_to(self.root).parts)
            folders[:] = [name for name in folders if may_match_under(pattern, prefix + name)]
            for name in names:
                file = Path(parent, name)
                if not is_draft(name) and (not file.is_symlink() or self._holds(file)):
                    yield prefix + name

    def _listed(self, path: str) -> File | None:
        """Not `stat`: a stray file with an illegal name must fail alone, not the whole listing."""
        with disk_errors(f"read {path}"), suppress(FileNotFoundError):
            storable = os.fsencode(path).decode(errors="backslashreplace")
            return self._file(storable, self.root / path)
        return None

    def _file(self, path: str, on_disk: Path) -> File | None:
        found = on_disk.stat()
        is_file = stat.S_ISREG(found.st_mode)
        return _as_file(path, found, self._versions.of(on_disk, found)) if is_file else None

    @contextmanager
    def _locked(self, folder: Path) -> Iterator[None]:
        """It excludes other processes too, where the system can lock a folder itself."""
        with self._turn, ExitStack() as held:
            if sys.platform != "win32":
                import fcntl

                with suppress(OSError):
                    descriptor = os.open(folder, os.O_RDONLY)
                    held.callback(os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def _drafts_for(self, target: Path) -> Path:
        folder = next(filter(os.path.isdir, target.parents), self.root)
        if not folder.is_relative_to(self.root):
            return self.root
        if folder not in self._swept:
            self._swept.add(folder)
            discard_abandoned([each for each in folder.glob("._*.part") if is_draft(each.name)])
        return folder

    def _must_last(self, path: str) -> bool:
        return True

    def _publishes(self, file: File) -> None:
        self._recent.append(file.version)

    def _was_published(self, file: File) -> bool:
        return file.version in self._recent

    def _note(self, file: File) -> None:
        """A FileStore does that, as it knows the address."""


class _OneVersion(RangeReader):
    """Another program may write over an open file, so each read is checked after it is made."""

    def __init__(
        self, folder: Folder, stream: io.FileIO, file: File, found: os.stat_result
    ) -> None:
        super().__init__(file.size)
        self._folder, self._stream, self._file, self._found = folder, stream, file, found
        self._on_disk = folder.root / file.path
        self._changed = change_time(self._on_disk, found)

    def read_range(self, start: int, length: int) -> bytes:
        path = self._file.path
        with disk_errors(f"read {path}"):
            self._stream.seek(start)
            data = self._stream.read(length)
            now = os.fstat(self._stream.fileno())
            if self._was_written(now, last_change := change_time(self._on_disk, now)):
                raise changed(path)
            self._found, self._changed = now, last_change
        return data

    def _was_written(self, now: os.stat_result, last_change: int) -> bool:
        if plain_version(now) != plain_version(self._found):
            return True
        # If another file has only taken its name, this one is still whole.
        if last_change == self._changed or now.st_nlink < self._found.st_nlink:
            return False
        there = self._folder.stat(self._file.path)
        return there is not None and there.version != self._file.version

    def close(self) -> None:
        self._stream.close()
        super().close()


def _as_file(path: str, found: os.stat_result, version: str) -> File:
    return File(path, found.st_size, version, datetime.fromtimestamp(found.st_mtime, UTC))


def _unnameable(path: str) -> bool:
    return os.name == "nt" and bool(_NOT_ON_WINDOWS.search(path))


def unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def discard_abandoned(drafts: Sequence[Path]) -> None:
    for draft in drafts:
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > DRAFT_ABANDONED_AFTER_SECONDS:
                draft.unlink()
