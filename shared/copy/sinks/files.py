"""Rows into files, in any file store.

`replace` writes its file and then records the load, as writing it again does no harm. `append`
writes drafts, records the load with their names, and then delivers them. If it is cut off after
that, whoever comes next finishes the delivery.
"""

import csv
import gzip
import io
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

from shared import stores
from shared.copy import receipts
from shared.copy.files.file_stores import Place, locate_source
from shared.copy.model import Chunk, Copy, Load, Receipt, Target, Written
from shared.copy.sinks import file_delivery
from shared.copy.sinks.file_delivery import FileChanges, StreamFile
from shared.copy.sinks.file_names import FileNames
from shared.copy.whole_files.transfers import full_path
from shared.data.columns import Column
from shared.errors import PermanentError, UsageError
from shared.lake import ABSENT, Lake, matches
from shared.wording import count_of

if TYPE_CHECKING:
    import pyarrow as pa

_FILES_SHOWN = 1000


class FileWriter(Protocol):
    """Writes one load's files in a format."""

    def columns(self) -> list[Column]:
        """The load's columns, as they will be stored."""

    def begin(self, path: str) -> None:
        """Before the first file, which will be at `path`."""

    def write(self, out: IO[bytes], path: str, batches: Iterator["pa.RecordBatch"]) -> None:
        """The file that will be at `path`."""

    def output(self) -> dict[str, Any]:
        """What to show of the files that it has written."""

    def end(self) -> None:
        """Once they are in place."""


def open_sink(copy: Copy) -> "FileSink":
    return FileSink(copy)


class FileSink:
    stages = False
    in_order = False

    def __init__(self, copy: Copy) -> None:
        self._copy, self._names = copy, FileNames(copy)
        self._place = self._names.place
        if self._place.lake is stores.lake() and "/" not in self._place.path:
            raise UsageError(f"{self._place.path!r} names no file. Write container/folder/name.")
        if not copy.params.flatten and self._names.format != "jsonl":
            raise UsageError("flatten=false needs a .jsonl target.")

    def keeps_text(self, origin: str) -> bool:
        kind = self._names.format
        return kind in ("csv", "tsv") or (kind, origin) == ("jsonl", "json")

    def target(self) -> Target | None:
        self._refuse_own_source()
        return None

    def last_commit(self, stream: str) -> Receipt | None:
        last = file_delivery.finish(stream, self._place.lake)
        return last.receipt if last else None

    def prepare(self, load: Load) -> list[Column]:
        if load.mode == "replace" and not load.columns:
            return self._columns_kept()
        return self._writer(load, self._outdated(load)).columns()

    def stage(self, load: Load, chunk: Chunk) -> list[tuple[int, str]]:
        return []

    def commit(self, load: Load, chunks: list[Chunk], rows: int, state: bytes) -> Written:
        sweeps, last = receipts.check_is_next(load), receipts.last(load.stream)
        work = FileChanges(stamp=last.work.get("stamp") if last else None)
        work.outdated = self._outdated(load)
        work.moved_to = f"{file_delivery.REPLACED}/{load.began:%Y%m%dT%H%M%S}-{load.id[:6]}"
        writer = self._writer(load, work.outdated)
        if load.mode == "replace":
            self._replace(load, writer, work, chunks, rows)
        elif rows:
            self._draft(load, writer, work, chunks, rows)
        files = [self._place.name_of(file.path) for file in work.files[:_FILES_SHOWN]]
        written = Written(rows, files=files, output=_with_outdated(writer.output(), work))
        receipts.record(load, state, written, sweeps, work.model_dump())
        file_delivery.finish(load.stream, self._place.lake)
        writer.end()
        return written

    def clear(self, load: Load) -> None:
        file_delivery.finish(load.stream, self._place.lake)
        receipts.sweep(load)

    def check(self) -> str:
        self._refuse_own_source()
        state = "exists" if self._place.lake.stat(self._place.path) else "is not there yet"
        return f"{self._place.address} {state}"

    def _replace(
        self, load: Load, writer: FileWriter, work: FileChanges, chunks: list[Chunk], rows: int
    ) -> None:
        lake, path = self._place.lake, self._place.path
        old = lake.stat(path)
        writer.begin(path)
        with lake.create(path, old.version if old else ABSENT) as out:
            _check_count(_write(writer, out, path, chunks), rows)
            receipts.check_is_next(load)
        work.files = [StreamFile(path=path)]
        snapshots = (file.path for file in file_delivery.files_of(load.stream) if not file.draft)
        work.forgotten = [each for each in snapshots if each != path]

    def _draft(
        self, load: Load, writer: FileWriter, work: FileChanges, chunks: list[Chunk], rows: int
    ) -> None:
        """A file for each file of the source, as any of those may be corrected later."""
        by_part = self._copy.params.source_address.holds_files
        groups = [(p, list(g)) for p, g in groupby(chunks, lambda c: c.part if by_part else None)]
        work.stamp, written = self._names.stamp(load, work.stamp), 0
        for number, (part, group) in enumerate(groups, 1):
            path = self._names.appended(load, work.stamp, number if len(groups) > 1 else None)
            if number == 1:
                writer.begin(path)
            draft = receipts.draft_path(load)
            with stores.lake().create(draft) as out:
                count = _write(writer, out, path, group)
            work.files += [StreamFile(path=path, part=part, draft=draft)] * bool(count)
            written += count
        _check_count(written, rows)

    def _outdated(self, load: Load) -> list[str]:
        """The stream's earlier files whose rows this load takes the place of."""
        is_whole = load.mode == "replace" and not self._names.has_date
        if not (load.starts_afresh or load.replaces or is_whole):
            return []
        files, parts = file_delivery.files_of(load.stream), set(load.replaces)
        if load.starts_afresh:
            return [*(file.path for file in files), *self._names.named_by_run_id()]
        return [file.path for file in files if file.draft and (is_whole or file.part in parts)]

    def _writer(self, load: Load, outdated: list[str]) -> FileWriter:
        if self._names.format == "parquet":
            from shared.copy.sinks.file_parquet import ParquetFiles

            return ParquetFiles(self._copy, self._names, load, outdated)
        from shared.copy.sinks.file_text import TextFiles

        return TextFiles(self._copy, self._names, load)

    def _columns_kept(self) -> list[Column]:
        """For an empty load whose stream remembers none: the chosen ones, or the old file's."""
        params, lake, path = self._copy.params, self._place.lake, self._place.path
        names = [*params.columns, *params.add_columns] if params.columns else []
        if not names and self._names.format != "jsonl" and lake.stat(path):
            return _columns_of_file(lake, path, self._names)
        return [Column(name, "null", "null") for name in names]

    def _refuse_own_source(self) -> None:
        params, place = self._copy.params, self._place
        if not params.source_address.holds_files:
            return
        source = locate_source(params.source_address, self._copy.placeholders)
        path = _resolved(place)
        if params.write_mode == "append":
            stem, _, name = path.rpartition("/")
            path = f"{stem}/{name.replace('.', '_1.', 1)}"
        if matches(_resolved(source), path):
            raise UsageError(
                f"The target {params.target} would be part of its own source, {params.source}. "
                "Write to another folder, or narrow the source with a pattern."
            )


def _resolved(place: Place) -> str:
    """One spelling for a path, by whichever address or link it was reached."""
    path = full_path(place.lake, place.path) or "/"
    return Path(path).resolve().as_posix() if Path(path).is_absolute() else path


def _write(writer: FileWriter, out: IO[bytes], path: str, chunks: Iterable[Chunk]) -> int:
    count = 0

    def batches() -> Iterator["pa.RecordBatch"]:
        nonlocal count
        for batch in (batch for chunk in chunks for batch in chunk.batches() if batch.num_rows):
            count += batch.num_rows
            yield batch

    writer.write(out, path, batches())
    return count


def _with_outdated(output: dict[str, Any], work: FileChanges) -> dict[str, Any]:
    if not work.outdated:
        return output
    moved = f"{count_of(len(work.outdated), 'earlier file')} moved to {work.moved_to}."
    note = " ".join(filter(None, [output.get("note"), moved]))
    return output | {"files_replaced": len(work.outdated), "note": note}


def _check_count(written: int, rows: int) -> None:
    if written != rows:
        raise PermanentError(f"{rows:,} rows were read, but {written:,} reached the file.")


def _columns_of_file(lake: Lake, path: str, names: FileNames) -> list[Column]:
    from shared.copy.sinks.file_text import DELIMITERS
    from shared.data.column_types import column_of
    from shared.formats import parquet

    with lake.open(path) as file:
        if names.format == "parquet":
            return list(map(column_of, parquet.read_footer(file, path)[0]))
        data = gzip.GzipFile(fileobj=file) if names.is_gzipped else file
        text = io.TextIOWrapper(data, "utf-8-sig", "replace", newline="")
        header = next(csv.reader(text, delimiter=DELIMITERS[names.format]), [])
    return [Column(name, "null", "null") for name in header]
