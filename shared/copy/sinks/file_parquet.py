"""Parquet as a target: every file that it has had shares one schema."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from shared.copy.converted import parquet_folders
from shared.copy.model import Copy, Load
from shared.copy.sinks.file_names import FileNames
from shared.copy.spool import ahead
from shared.data.batches import typed_field, visible
from shared.data.column_types import arrow_type, as_timestamp, plain_column
from shared.data.columns import Column
from shared.data.names import given_for
from shared.formats import footers, parquet
from shared.formats.datasets import Dataset, ParquetFolder
from shared.formats.footers import NULL, Needs, column_need, exact_need

_BEYOND_TEXT = ("uuid", "json", "datetime", "decimal")  # Kinds that may be stored as text.


class ParquetFiles:
    def __init__(self, copy: Copy, names: FileNames, load: Load, outdated: list[str]) -> None:
        self._copy, self._names, self._load = copy, names, load
        self._outdated = {*outdated, *[names.place.path] * (load.mode == "replace")}
        self._has_siblings = names.varies or load.mode == "append"
        self._key = f"{names.place.lake.address}|{names.template}"
        self._needs = {column.name: column_need(as_timestamp(column)) for column in load.columns}
        self._folder: ParquetFolder | None = None
        self._schema: pa.Schema = None

    def columns(self) -> list[Column]:
        """What earlier files hold as text stays text, and so keeps its spelling."""
        earlier = self._siblings().needs_so_far(self._outdated) if self._has_siblings else {}

        def stored(column: Column) -> Column:
            own = self._needs[column.name]
            joint = earlier.get(column.name, NULL) | own
            stays = own.type in (joint.type, NULL.type) or self._is_given(column.name)
            if stays or joint.type != "text":
                return as_timestamp(column)
            return plain_column(column.name, "text", nullable=column.nullable)

        return list(map(stored, self._load.columns))

    def begin(self, path: str) -> None:
        """Widen the earlier files, if this load needs more than they have."""
        shared: Needs = self._needs
        if self._has_siblings:
            self._folder = self._siblings()
            parquet_folders.remember(self._key, None)  # After a crash, the footers are read.
            shared = self._folder.make_room({"": self._needs}, lambda _: path)[""]
        declared = [c for c in self._load.columns if c.dialect or c.kind in _BEYOND_TEXT]
        fields = [typed_field(column, arrow_type(column)) for column in declared]
        self._schema = footers.labelled(shared, "", self._needs, fields)

    def write(self, out: IO[bytes], path: str, batches: Iterator[pa.RecordBatch]) -> None:
        stored = (parquet.conform(visible(batch), self._schema) for batch in batches)
        parquet.write_groups(out, self._schema, ahead(parquet.row_groups(self._schema, stored)))

    def output(self) -> dict[str, Any]:
        return {}

    def end(self) -> None:
        if self._folder:
            parquet_folders.remember(self._key, self._folder.written())

    def _siblings(self) -> ParquetFolder:
        def paths() -> Iterator[str]:
            return (path for path in self._names.earlier() if path not in self._outdated)

        known: list[Dataset] | None = None
        if not self._load.starts_afresh:
            known = parquet_folders.remembered(self._key)
        given = {
            name: exact_need(need.stored)
            for name, need in self._needs.items()
            if self._is_given(name)
        }
        files = parquet_folders.StoredFiles(self._names.place.lake, paths)
        return ParquetFolder(files, given, known, is_one=True)

    def _is_given(self, name: str) -> bool:
        return given_for(name, self._copy.params.types, self._needs) is not None
