"""A table as Parquet, with a typed column wherever every value fits the type exactly."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from types import NoneType
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from shared.convert.spool import PackedRows
from shared.convert.tables import Block, OutputTable, column_name
from shared.data.arrow_types import cast_exactly
from shared.data.flattening import ColumnId, ColumnValues
from shared.data.guessing import NOTHING, TEXT, Guess
from shared.data.json_values import Number, encode, text_of
from shared.data.scanning import guess_literals
from shared.formats import footers
from shared.formats.footers import Needs, found_need, given_needs
from shared.formats.parquet import conform, write_batches

_BATCH_BYTES = 2_000_000  # A block is too small to be worth a call for each column.


class Parquet:
    def __init__(self, types: Mapping[str, str]) -> None:
        self._given = given_needs(types)
        self._guesses: defaultdict[ColumnId, Guess] = defaultdict(Guess)
        self._schema: pa.Schema = None

    def observe(self, block: Block) -> None:
        for name, column in block.columns.items():
            if self._given and (given := self._given.get(title := column_name(name))):
                # Now, so that a value that doesn't fit fails before anything is written.
                cast_exactly(pa.array(_texts(column), pa.string()), given.stored, title)
            elif self._guesses[name] != TEXT:
                self._guesses[name] |= _guess(column)

    def pack(self, block: Block) -> PackedRows:
        names = [name for name in block.table.columns if name in block.columns]
        texts = [_texts(block.columns[name]) for name in names]
        shared = block.table.columns if names == block.table.columns else names
        return PackedRows(shared, block.size, msgspec.msgpack.encode(texts))

    def needs(self, table: OutputTable) -> Needs:
        return {
            title: self._given.get(column_name(name)) or found_need(self._guesses[name])
            for name, title in zip(table.columns, table.header(), strict=True)
        }

    def store_as(self, shared: Needs, name: str, table: OutputTable) -> None:
        """Call before `write`, with columns that hold at least what the table needs."""
        self._schema = footers.labelled(shared, name, self.needs(table))

    def write(self, out: IO[bytes], table: OutputTable, chunks: Iterable[PackedRows]) -> int:
        batches = (conform(texts, self._schema) for texts in _text_batches(table, chunks))
        write_batches(out, self._schema, batches)
        return 0  # No spreadsheet runs a Parquet file's text.


def _guess(column: ColumnValues) -> Guess:
    """Blocks are small and many, so only numbers are worth a call to Arrow."""
    kinds = column.kinds - {NoneType}
    if not kinds or not kinds <= {int, Number}:
        return Guess("boolean") if kinds == {bool} else TEXT if kinds else NOTHING
    joined = encode([value for value in column.values if value is not None])[1:-1]
    return guess_literals(pc.split_pattern(pa.array([joined], pa.string()), ",").flatten())


def _texts(column: ColumnValues) -> Sequence[Any]:
    if column.kinds <= {str, NoneType}:
        return column.values
    if column.kinds <= {int, Number, bool}:
        return encode(column.values).decode()[1:-1].split(",")
    return list(map(text_of, column.values))


def _text_batches(table: OutputTable, chunks: Iterable[PackedRows]) -> Iterable[pa.RecordBatch]:
    columns: dict[ColumnId, list[str | None]] = {name: [] for name in table.columns}
    size = 0

    def take() -> pa.RecordBatch:
        arrays = [pa.array(texts, pa.string()) for texts in columns.values()]
        for texts in columns.values():
            texts.clear()
        return pa.RecordBatch.from_arrays(arrays, table.header())

    for chunk in chunks:
        packed = dict(zip(chunk.columns, msgspec.msgpack.decode(chunk.data), strict=True))
        for name, texts in columns.items():
            texts += packed.get(name) or [None] * chunk.size
        size += len(chunk.data) + chunk.size * len(columns)
        if size >= _BATCH_BYTES:
            size = 0
            yield take()
    if size:
        yield take()
