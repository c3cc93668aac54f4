"""Whether a file on local disk is finished."""

import math
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from shared.lake.base import LONGEST_STALL_SECONDS, File

LSOF = "/usr/sbin/lsof"
_LSOF_LASTS_SECONDS = 2  # It is slow, so one look serves many files.


class Receipts:
    """The versions that were published whole a moment ago, by this process or another."""

    _KEPT_SECONDS = 30

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tidied = -math.inf

    def add(self, file: File) -> None:
        if time.monotonic() - self._tidied > self._KEPT_SECONDS:
            self._tidy()
        with suppress(OSError):  # Without its receipt, a file merely has to settle.
            (self._folder / file.version).touch()

    def __contains__(self, file: File) -> bool:
        return (self._folder / file.version).exists()

    def _tidy(self) -> None:
        self._tidied = time.monotonic()
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            for receipt in self._folder.iterdir():
                if time.time() - receipt.stat().st_mtime > self._KEPT_SECONDS:
                    receipt.unlink()


def has_a_writer(file: Path) -> bool:
    """Tells a stalled copy from a finished one, on the systems that can."""
    if sys.platform == "win32":
        try:
            file.rename(file)
        except OSError as error:
            return error.winerror == 32  # A sharing violation.
    elif sys.platform == "linux":
        import fcntl
        import signal

        try:
            descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)  # It may be a pipe.
            with os.fdopen(descriptor, "rb", buffering=0) as stream:
                # A writer that opens it meanwhile sends us a signal; the default one would kill.
                fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    elif sys.platform == "darwin":
        with suppress(OSError):
            found = file.stat()
            if _LSOF_LASTS_SECONDS < time.time() - found.st_mtime < LONGEST_STALL_SECONDS:
                period = time.monotonic() // _LSOF_LASTS_SECONDS
                return (found.st_dev, found.st_ino) in _open_for_writing(period)
    return False


@lru_cache(maxsize=1)
def _open_for_writing(_period: float) -> set[tuple[int, int]]:
    """Their devices and inodes."""
    words = [LSOF, "-nPw", "-d", "^txt,^cwd,^rtd", "-F", "faDi"]
    try:
        listed = subprocess.run(words, capture_output=True, timeout=10, check=False).stdout
    except subprocess.TimeoutExpired:
        return set()
    files = re.findall(rb"(?m)^a[wu]\nD(0x[0-9a-f]+)\ni(\d+)$", listed)
    return {(int(device, 16), int(inode)) for device, inode in files}
