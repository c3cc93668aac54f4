"""A lake folder of Parquet files, whose writers take turns so that the files agree.

This imports pyarrow, so import it only where it is used.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO

from shared import settings, stores
from shared.copy.converted import conversions
from shared.copy.files.file_digests import digest_of_file
from shared.copy.files.widened_files import widening
from shared.documents import MAX_CHARACTERS, Documents
from shared.formats.datasets import Dataset, ParquetFolder
from shared.formats.footers import given_needs
from shared.lake import Lake
from shared.lake.base import changed

_LONGEST_WAIT_SECONDS = 60
"""Most turns are brief. After this, the item reads its source again later."""


class FolderRecord(conversions.Hold):
    held_for: str | None = None
    """The source being converted, as one run converts several at a time."""
    datasets: list[Dataset] | None = None
    """None while the folder is held, so that after a crash the footers are read."""


_records = Documents("parquet", FolderRecord)


class StoredFiles:
    """The Parquet files that `paths` finds in a file store, named from `prefix` on."""

    def __init__(self, lake: Lake, paths: Callable[[], Iterable[str]], prefix: str = "") -> None:
        self._lake, self._paths, self._prefix = lake, paths, prefix

    def paths(self) -> Iterable[str]:
        return (path.removeprefix(self._prefix) for path in self._paths())

    def version(self, path: str) -> str | None:
        file = self._lake.stat(self._prefix + path)
        return file.version if file else None

    def open(self, path: str) -> IO[bytes]:
        return self._lake.open(self._prefix + path)

    @contextmanager
    def replace(self, path: str) -> Iterator[IO[bytes]]:
        if (old := self._lake.stat(self._prefix + path)) is None:
            raise changed(self._prefix + path)
        digest = digest_of_file(self._lake, old)
        with self._lake.create(old.path, old.version) as out, widening(digest, out) as wider:
            yield wider
        if self._lake is stores.lake():
            conversions.note_written(old.path, instead_of=old.version)


def _in_folder(folder: str) -> StoredFiles:
    def paths() -> Iterable[str]:
        return (f.path for f in stores.lake().list(folder) if f.path.endswith(".parquet"))

    return StoredFiles(stores.lake(), paths, f"{folder}/")


def remembered(key: str) -> list[Dataset] | None:
    """For files whose writers take turns by other means than `holding_folder`."""
    record = _records.get(key)
    return record.datasets if record else None


def remember(key: str, datasets: list[Dataset] | None) -> None:
    _records.update(key, lambda _: _record_of(datasets))


def _record_of(datasets: list[Dataset] | None) -> FolderRecord:
    record = FolderRecord(datasets=datasets)
    return record if len(record.model_dump_json()) <= MAX_CHARACTERS else FolderRecord()


@contextmanager
def holding_folder(
    folder: str, types: Mapping[str, str], run_id: str, source: str, is_live: conversions.IsLive
) -> Iterator[ParquetFolder]:
    """The folder, for one conversion to write in. TargetBusyError if its turn is long in coming."""
    holder = run_id, source
    known: list[Dataset] | None = None

    def take(old: FolderRecord | None) -> FolderRecord:
        nonlocal known
        if old and (old.held_by, old.held_for) != holder and conversions.is_held(old, is_live):
            raise conversions.TargetBusyError(
                f"Waiting for {old.held_by}, which is writing Parquet in {folder}."
            )
        known = old.datasets if old else None
        return FolderRecord(held_by=run_id, held_for=source, held_since=settings.now())

    def release(datasets: list[Dataset] | None) -> None:
        new = _record_of(datasets)

        def change(old: FolderRecord | None) -> FolderRecord | None:
            if old and (old.held_by, old.held_for) == holder:
                return new
            # Our turn was taken over, so what the other writer remembers may lack our files.
            return old and (old if old == new else old.model_copy(update={"datasets": None}))

        _records.update(folder, change)

    deadline, pause = time.monotonic() + _LONGEST_WAIT_SECONDS, 0.005
    while True:
        try:
            _records.update(folder, take)
            break
        except conversions.TargetBusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(pause := min(1.5 * pause, 0.5))
    datasets = None
    try:
        files = ParquetFolder(_in_folder(folder), given_needs(types), known)
        yield files
        datasets = files.written()
    finally:
        release(datasets)
