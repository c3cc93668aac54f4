"""Reads a CSV file as rows for a table: each value checked against its real column."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

from shared.csvfile import CsvTable, read_table
from shared.csvfile.reader import ignore_row
from shared.csvfile.rows import CsvRow, OnRow
from shared.data.columns import Column, Value
from shared.data.csv_cells import NULL_WORDS, without_text_formula
from shared.data.dates import DateOrder
from shared.data.fitting import Convert, converter, shown
from shared.data.numbers import LOST_DIGITS, DecimalMark, has_lost_digits
from shared.data.settling import column_format
from shared.data.text import open_text

Reject = Callable[[str, int, str | None, str], None]
"""Given the row as it came, its line, the column at fault if there is one, and the reason."""


@dataclass(frozen=True)
class CsvFormat:
    encoding: str | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    delimiter: str | None = None


@dataclass(frozen=True)
class CsvFile:
    open: Callable[[], BinaryIO]
    format: CsvFormat
    columns: Sequence[Column]
    """Those that a file may fill. It may leave out any that has a default."""
    keys: Sequence[Column]
    """Those that no row may leave empty."""

    @contextmanager
    def rows(
        self, reject: Reject, skip: OnRow = ignore_row
    ) -> Iterator[tuple[list[Column], Iterator[list[Value]]]]:
        """The columns that the file has, and its good rows. `skip` is told of totals rows."""
        with self._table(lambda line, text, why: reject(text, line, None, why), skip) as table:
            by_name = {column.name: column for column in self.columns}
            columns = [by_name[name] for name in table.names]
            yield columns, self._convert(table, columns, reject)

    @contextmanager
    def _table(self, on_bad_row: OnRow, on_skipped: OnRow) -> Iterator[CsvTable]:
        names = [column.name for column in self.columns]
        optional = [c.name for c in self.columns if c.has_default and c not in self.keys]
        with open_text(self.open(), self.format.encoding) as text:
            table = read_table(
                text,
                names,
                optional=optional,
                delimiter=self.format.delimiter,
                on_bad_row=on_bad_row,
                on_skipped=on_skipped,
            )
            yield replace(table, rows=map(_without_formulas, table.rows))

    def _convert(
        self, table: CsvTable, columns: list[Column], reject: Reject
    ) -> Iterator[list[Value]]:
        readers = [(self._converter(table, c), self._if_empty(c)) for c in columns]
        careful: list[tuple[Convert, Convert]] = [
            (partial(_convert_carefully, column, convert, if_empty), if_empty)
            for column, (convert, if_empty) in zip(columns, readers, strict=True)
        ]
        null, other_null = NULL_WORDS
        for line, cells, text in table.rows:
            row: list[Value] = []
            chosen = careful if "E+" in text or null in text or other_null in text else readers
            try:
                for (convert, if_empty), cell in zip(chosen, cells, strict=True):
                    row.append(convert(cell) if cell else if_empty(""))
            except ValueError as error:
                name, cell = columns[len(row)].name, cells[len(row)]
                reject(text, line, name, f"{name}: {shown(cell) if cell else 'the cell'} {error}.")
            else:
                yield row

    def _if_empty(self, column: Column) -> Convert:
        def refuse(cell: str) -> Value:
            raise ValueError("is empty")

        if column in self.keys or not (column.nullable or column.kind == "text"):
            return refuse
        return (lambda _: None) if column.nullable else str

    def _converter(self, table: CsvTable, column: Column) -> Convert:
        values = partial(self._values, table.names.index(column.name))
        mark, order = self.format.decimal_mark, self.format.date_order
        commas = table.layout.delimiter == ","
        value_format = column_format(column.name, values, mark, order, comma_delimited=commas)
        return converter(column, value_format)

    def _values(self, position: int) -> Iterator[str]:
        """One column's. This reads the file once more."""
        with self._table(ignore_row, ignore_row) as table:
            yield from filter(None, (cells[position] for _, cells, _ in table.rows))


def _without_formulas(row: CsvRow) -> CsvRow:
    line, cells, text = row
    return (line, list(map(without_text_formula, cells)), text) if '="' in text else row


def _convert_carefully(column: Column, convert: Convert, if_empty: Convert, cell: str) -> Value:
    if column.kind != "text" and cell in NULL_WORDS:
        return if_empty("")
    if column.kind != "float" and has_lost_digits(cell):
        raise ValueError(LOST_DIGITS)
    return convert(cell)
