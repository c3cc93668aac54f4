"""Convert one JSON stream to tables.

The whole input is read before anything is written: a header needs every record, and broken
JSON must leave the old output alone. The rows wait in a spool of bounded size. A table that
outgrows it is made by reading the input again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, TypeAlias, cast

from shared.convert.csv_text import OwnCsv
from shared.convert.formats import Csv, Format
from shared.convert.names import table_names
from shared.convert.options import ConvertOptions
from shared.convert.records import RecordReader
from shared.convert.rows import Rows
from shared.convert.spool import PackedRows, TableSpool
from shared.convert.tables import OutputTable
from shared.data.limits import LimitError
from shared.data.text import unpacked
from shared.errors import PermanentError

if TYPE_CHECKING:
    from shared.convert.parquet import Parquet
    from shared.formats.footers import Needs

SPOOL_BYTES = 150_000_000
"""An instance in Azure has 0.8 GB of temporary disk for all its activities."""

_HEADER = "The first row names the columns. If it is data, set `records` to $."
_NOTHING_TO_EXPLODE = "No record has an array at {} to explode. The path starts inside a record."

CreateTable: TypeAlias = Callable[[str], AbstractContextManager[IO[bytes]]]
"""Opens the output for a table. The main table's name is empty; see `output_name`."""

OnCsv: TypeAlias = Callable[[str, OwnCsv], None]

ShareSchemas: TypeAlias = Callable[[dict[str, "Needs"]], dict[str, "Needs"]]
"""Given the columns that each Parquet table needs, gives those to store, which may be wider."""


@dataclass(frozen=True)
class WrittenTable:
    name: str
    rows: int
    columns: int
    parent: str | None
    """The table whose `_row` this one's `_parent_row` joins."""


@dataclass(frozen=True)
class Conversion:
    layout: str
    """What the file is at the top: `array`, `lines` or `object`."""
    records: str
    """The path of the records, as given or as chosen."""
    other_records: list[str]
    """What else that path could be."""
    tables: list[WrittenTable]
    """The main table, then its children."""
    formulas_guarded: int
    notes: list[str]

    @property
    def rows(self) -> int:
        return self.tables[0].rows

    def remarks(self) -> list[str]:
        """What the user should know, in sentences."""
        remarks = []
        if self.layout == "object" or self.other_records:
            is_whole = self.records == "$" and (self.layout == "object" or self.rows == 1)
            chosen = "The file is one row" if is_whole else f"Rows: {self.records}"
            others = ", ".join(self.other_records)
            remarks.append(
                f"{chosen}; `records` could also be: {others}." if others else f"{chosen}."
            )
        if self.formulas_guarded:
            remarks.append(f"Formulas made text with a leading ': {self.formulas_guarded:,}.")
        return remarks + self.notes


def output_name(stem: str, table: str, options: ConvertOptions) -> str:
    """`orders.csv` for the main table, and `orders/items.csv` for a child."""
    return f"{stem}/{table}.{options.format}" if table else f"{stem}.{options.format}"


def convert(
    source: IO[bytes],
    create: CreateTable,
    options: ConvertOptions,
    *,
    lines: bool = False,
    claim: Callable[[list[str]], object] | None = None,
    share: ShareSchemas = dict,
    spool_bytes: int = SPOOL_BYTES,
    on_csv: OnCsv = lambda *_: None,
) -> Conversion:
    """Write the tables of a seekable stream, which may be gzip, the main one last.

    `lines` says that the input is JSON Lines, even if it has only one line or none.
    `claim` is given every table's name before the first is written, and may refuse by raising.
    `on_csv` is given each table's name and CSV file once that is written, before it is closed.
    """
    with unpacked(source) as plain:
        reader = RecordReader(plain, options.records, lines=lines, encoding=options.encoding)
        return _write_tables(reader, create, options, claim, share, spool_bytes, on_csv)


def _write_tables(
    reader: RecordReader,
    create: CreateTable,
    options: ConvertOptions,
    claim: Callable[[list[str]], object] | None,
    share: ShareSchemas,
    spool_bytes: int,
    on_csv: OnCsv,
) -> Conversion:
    rows = Rows(reader, options)
    names: dict[OutputTable, str] = {}
    formats: defaultdict[OutputTable, Format] = defaultdict(
        lambda: _new_format(options, lambda table, own: on_csv(names[table], own))
    )
    guarded = 0
    with closing(TableSpool(spool_bytes)) as spool:
        try:
            for block in rows.blocks():
                formats[block.table].observe(block)
                if block.table not in spool.given_up:
                    spool.add(block.table, formats[block.table].pack(block))
        except LimitError as error:
            raise LimitError(f"{error} {reader.hint()}".strip()) from None
        names = table_names(rows.tables.all)
        if claim:
            claim(list(names.values()))
        if options.format == "parquet":
            _settle_schemas({t: cast("Parquet", formats[t]) for t in names}, names, share, options)
        for table in _in_writing_order(rows.tables.all, spool):
            if table in spool.given_up:
                chunks = _made_again(table, Rows(reader, options), formats, spool)
            else:
                chunks = spool.take(table)
            with create(names[table]) as out:
                guarded += formats[table].write(out, table, chunks)
    notes = [_HEADER] if reader.has_header else []
    if options.explode and rows.tables.top(()).rows and not rows.exploded:
        notes.append(_NOTHING_TO_EXPLODE.format(options.explode))
    return Conversion(
        layout=reader.layout,
        records=reader.path,
        other_records=reader.choices,
        tables=[
            WrittenTable(
                name, table.rows, len(table.columns), names[table.parent] if table.parent else None
            )
            for table, name in names.items()
        ],
        formulas_guarded=guarded,
        notes=notes,
    )


def _settle_schemas(
    writers: dict[OutputTable, "Parquet"],
    names: dict[OutputTable, str],
    share: ShareSchemas,
    options: ConvertOptions,
) -> None:
    shared = share({names[table]: writer.needs(table) for table, writer in writers.items()})
    # An earlier file's column counts too, since JSON may leave out a key.
    known = dict.fromkeys(column for needs in shared.values() for column in needs)
    for column in options.types if any(table.rows for table in writers) else ():
        if column not in known and "\\" + column not in known:
            raise PermanentError(
                f"There is no column {column!r} (there are {', '.join(list(known)[:50])}). "
                "Correct `types`."
            )
    for table, writer in writers.items():
        writer.store_as(shared[names[table]], names[table], table)


def _in_writing_order(tables: list[OutputTable], spool: TableSpool) -> Iterator[OutputTable]:
    """Children in the spool, which frees its room; then the largest that is not; the main last."""
    main, *children = tables
    while children:
        yield from [table for table in children if table not in spool.given_up]
        children = [table for table in children if table in spool.given_up]
        if children:
            children.remove(largest := max(children, key=spool.likely_bytes))
            yield largest
    yield main


def _made_again(
    table: OutputTable, rows: Rows, formats: dict[OutputTable, Format], spool: TableSpool
) -> Iterator[PackedRows]:
    """A table's chunks from a new reading, which also spools the others that now fit."""
    del spool.given_up[table]
    others = {other.route: other for other in spool.readmit()}
    for block in rows.blocks():
        if block.table.route == table.route:
            yield formats[table].pack(block)
        elif (other := others.get(block.table.route)) and other not in spool.given_up:
            spool.add(other, formats[other].pack(block))


def _new_format(options: ConvertOptions, on_csv: Callable[[OutputTable, OwnCsv], None]) -> Format:
    if options.format == "csv":
        return Csv(options.formulas == "guard", on_csv)
    from shared.convert.parquet import Parquet

    return Parquet(options.types)
