"""Turn records into tables, and their arrays into child tables."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from types import NoneType
from typing import Any, NamedTuple

from shared.data import limits
from shared.data.flattening import ColumnId, ColumnValues, is_templated, split_columns
from shared.data.json_values import encode, parse
from shared.data.paths import VALUE_COLUMN, KeyPath, Pattern, format_path, leaves
from shared.data.wrappers import ROOT

BLOCK_ROWS = 500


@dataclass(eq=False)
class OutputTable:
    """What has been seen of one table. It keeps no rows."""

    route: tuple[Pattern, ...]
    """The path of each array on the way here, from inside the one before."""
    parent: "OutputTable | None"
    rows: int = 0
    children: dict[KeyPath, "OutputTable"] = field(default_factory=dict)
    columns: list[ColumnId] = field(default_factory=list)
    """The columns so far, in order. Replaced, never changed in place."""
    _seen: dict[ColumnId, None] = field(default_factory=dict)
    _filled: set[ColumnId] = field(default_factory=set)

    @property
    def path(self) -> Pattern:
        top, *inner = self.route
        return (*top, *(key for path in inner for key in path or [VALUE_COLUMN]))

    def learn(self, records: list[Any], columns: dict[ColumnId, ColumnValues]) -> None:
        filled = {name for name, column in columns.items() if column.kinds != {NoneType}}
        if columns.keys() <= self._seen.keys() and filled <= self._filled:
            return
        if is_templated(records):
            records = parse(encode(records))
        self._filled |= filled
        self._seen |= dict.fromkeys(name for name in columns if isinstance(name, str))
        self._seen |= dict.fromkeys(path for record in records for path, _ in leaves(record))
        self._seen |= dict.fromkeys(columns)
        self.arrange()

    def arrange(self) -> None:
        """Order the columns, leaving out a null that only stands in for an object or a table."""
        paths = [name for name in self._seen if isinstance(name, tuple)]
        covered = {path[:end] for path in paths for end in range(len(path))} | set(self.children)
        shown = [name for name in self._seen if name in self._filled or name not in covered]
        if len(shown) > limits.MAX_COLUMNS:
            raise limits.too_wide()
        self.columns = sorted(shown, key=_group)

    def header(self) -> list[str]:
        r"""The columns' names. A key spelt like a column of ours gets a backslash: `\_key`."""
        ours = {name or VALUE_COLUMN for name in self.columns if isinstance(name, str) or not name}
        return [column_name(name, ours) for name in self.columns]


class Block(NamedTuple):
    """Some rows of one table. A column that is not here is null."""

    table: OutputTable
    size: int
    columns: dict[ColumnId, ColumnValues]


class OutputTables:
    """The tables of one reading of a file."""

    def __init__(self, child_tables: bool) -> None:
        self._child_tables = child_tables
        self._tops: dict[Pattern, OutputTable] = {}
        self.all: list[OutputTable] = []
        self.top(())

    def top(self, path: Pattern) -> OutputTable:
        """The table of the records, or of one of the wrapper's other arrays."""
        if path not in self._tops:
            self._tops[path] = self._new(path, None)
        return self._tops[path]

    def add(
        self, table: OutputTable, records: list[Any], added: dict[str, list[Any]]
    ) -> Iterator[Block]:
        """Split records into blocks. `added` holds our own columns, a value for each record."""
        for start in range(0, len(records), BLOCK_ROWS):
            part = slice(start, start + BLOCK_ROWS)
            yield from self._blocks(table, records[part], {k: v[part] for k, v in added.items()})

    def _blocks(
        self, table: OutputTable, records: list[Any], added: dict[str, list[Any]]
    ) -> Iterator[Block]:
        columns: dict[ColumnId, ColumnValues] = {}
        numbers = list(range(table.rows + 1, table.rows + len(records) + 1))
        table.rows += len(records)
        if self._child_tables:
            columns["_row"] = ColumnValues(numbers, {int})
        for name, values in added.items():
            columns[name] = ColumnValues(values, set(map(type, values)))
        split_columns(records, (), columns)
        if not columns:  # Only empty objects, whose rows still need a cell.
            columns[()] = ColumnValues([None] * len(records), {NoneType})
        arrays = self._take_arrays(table, columns) if self._child_tables else []
        table.learn(records, columns)
        yield Block(table, len(records), columns)
        for child, lists in arrays:
            sizes = list(map(len, lists))
            links = {
                "_parent_row": list(chain.from_iterable(map(repeat, numbers, sizes))),
                "_position": list(chain.from_iterable(map(range, sizes))),
            }
            yield from self.add(child, list(chain.from_iterable(lists)), links)

    def _take_arrays(
        self, table: OutputTable, columns: dict[ColumnId, ColumnValues]
    ) -> list[tuple[OutputTable, Sequence[Any]]]:
        """Move the arrays out of `columns`: for each child table, an array for each row."""
        arrays = []
        for path, (values, kinds) in list(columns.items()):
            if list not in kinds or isinstance(path, str):
                continue
            if path not in table.children:
                table.children[path] = self._new(path, table)
                table.arrange()
            if kinds == {list}:
                del columns[path]
            else:
                others = [None if type(value) is list else value for value in values]
                columns[path] = ColumnValues(others, kinds - {list} | {NoneType})
                values = [value if type(value) is list else () for value in values]
            arrays.append((table.children[path], values))
        return arrays

    def _new(self, path: Pattern, parent: OutputTable | None) -> OutputTable:
        if len(self.all) >= limits.MAX_TABLES:
            raise limits.too_many_tables()
        table = OutputTable((*parent.route, path) if parent else (path,), parent)
        if len(table.path) > limits.MAX_DEPTH:
            raise limits.too_deep()
        if parent:  # Even with no rows, it can be joined.
            table.learn(
                [], dict.fromkeys(("_row", "_parent_row", "_position"), ColumnValues([], {int}))
            )
        self.all.append(table)
        return table


def _group(name: ColumnId) -> int:
    """Our keys come first, then the record, then the wrapper's values."""
    if isinstance(name, tuple):
        return 1
    return 2 if name.startswith(ROOT) else 0


def column_name(name: ColumnId, ours: Container[ColumnId] = ()) -> str:
    if isinstance(name, str) or not name:
        return str(name or VALUE_COLUMN)
    text = format_path(name)
    return "\\" + text if text in ours else text
