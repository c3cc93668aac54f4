"""What the converter needs of an output format, and the CSV format."""

from collections.abc import Callable, Iterable
from types import NoneType
from typing import IO, Protocol

from shared.convert.csv_text import (
    Cells,
    CsvForm,
    OnlyColumn,
    OwnCsv,
    WrittenCsv,
    cells_by_column,
    join_rows,
)
from shared.convert.spool import PackedRows
from shared.convert.tables import Block, OutputTable
from shared.data.flattening import ColumnValues


class Format(Protocol):
    """One table's writer."""

    def observe(self, block: Block) -> None:
        """See every block once, before anything is written."""

    def pack(self, block: Block) -> PackedRows: ...

    def write(self, out: IO[bytes], table: OutputTable, chunks: Iterable[PackedRows]) -> int:
        """Write the whole table, and return how many formulas got a `'`."""


class Csv:
    def __init__(self, guard: bool, on_written: Callable[[OutputTable, OwnCsv], None]) -> None:
        self._guard, self._on_written = guard, on_written

    def observe(self, block: Block) -> None:
        """A CSV column has no type to learn."""

    def pack(self, block: Block) -> PackedRows:
        cells = Cells(self._guard)
        nulls = ColumnValues([None] * block.size, {NoneType})
        columns = [block.columns.get(name, nulls) for name in block.table.columns]
        data = cells.rows(columns)
        return PackedRows(block.table.columns, block.size, data, cells.guarded)

    def write(self, out: IO[bytes], table: OutputTable, chunks: Iterable[PackedRows]) -> int:
        cells, only, file = Cells(self._guard), OnlyColumn(), WrittenCsv(out)
        file.write(cells.header(table.header()))
        for columns, size, data, guarded in chunks:
            if columns != table.columns:  # A later record brought a new column.
                old = dict(zip(columns, cells_by_column(data, len(columns)), strict=True))
                blank = [""] * size
                data = join_rows([old.get(name, blank) for name in table.columns])
            file.write(only.without_blank_lines(data) if len(table.columns) == 1 else data)
            cells.guarded += guarded
        form = CsvForm(has_guards=cells.guarded > 0, quotes_nulls=only.has_null)
        self._on_written(table, OwnCsv(file, form))
        return cells.guarded
