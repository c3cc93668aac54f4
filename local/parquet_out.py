"""The `--out` folder of `lakefeed convert`, as a store of Parquet files that share schemas."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock

from shared.data.digests import fingerprint
from shared.disk import disk_errors, folded, whole_file
from shared.formats.datasets import ParquetFolder
from shared.formats.footers import given_needs


class _DiskFiles:
    def __init__(self, out: Path) -> None:
        self._out = out

    def paths(self) -> Iterable[str]:
        found = [*self._out.glob("*.parquet"), *self._out.glob("*/*.parquet")]
        # In a sub-folder, only a child table is part of this folder's output.
        return [
            path.relative_to(self._out).as_posix()
            for path in found
            if path.is_file()
            and (path.parent == self._out or Path(f"{path.parent}.parquet").exists())
        ]

    def version(self, path: str) -> str | None:
        file = self._out / path
        return str(file.stat().st_mtime_ns) if file.exists() else None

    def open(self, path: str) -> IO[bytes]:
        return (self._out / path).open("rb")

    def replace(self, path: str) -> AbstractContextManager[IO[bytes]]:
        return whole_file(self._out / path, self._out)


@contextmanager
def holding_out(out: Path, types: Mapping[str, str]) -> Iterator[ParquetFolder]:
    """Waits for any other command that is writing Parquet there."""
    name = fingerprint(folded(str(out.resolve())))
    lock = FileLock(Path(tempfile.gettempdir(), f"lakefeed-{name}.lock"))
    with disk_errors(f"lock {out}"):
        lock.acquire()
    try:
        yield ParquetFolder(_DiskFiles(out), given_needs(types))
    finally:
        lock.release()
