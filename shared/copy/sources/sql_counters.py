"""Whether a source's numbers have fallen below the watermark, for `reseeding` to judge."""

from decimal import Decimal

from shared.copy.incremental.watermark import rank
from shared.copy.model import Fallen, Window
from shared.copy.sources.sql_ranges import is_numbered
from shared.data.columns import Column
from shared.sql.base import Database


def fallen_table(
    database: Database, table: str, watermark: Column, window: Window, highest: str | None
) -> Fallen | None:
    if not (window.reached and is_numbered(watermark, database.dialect)):
        return None
    if highest and Decimal(highest) >= rank(window.reached)[1]:
        return None
    return Fallen(highest=highest, counter=_counter(database, table, watermark, highest))


def fallen_query(
    database: Database, query: str, watermark: Column, window: Window
) -> Fallen | None:
    """Its filter may hide any row, so only the counters of its tables tell."""
    if not (window.reached and watermark.kind == "integer"):
        return None
    from shared.tsql.named_tables import named_tables

    bulk, named, counters = database.bulk, named_tables(query), []
    if named.aliases is None or watermark.name.lower() in named.aliases:
        return None
    for table in (name for name, is_other in named.tables.items() if not is_other):
        columns = bulk.columns(table) if bulk.exists(table) else []
        for column in (each for each in columns if each.name.lower() == watermark.name.lower()):
            if (last := bulk.counter(table, column)) is None or last >= rank(window.reached)[1]:
                return None
            counters.append(_counter(database, table, column, bulk.highest(table, column)))
    return Fallen(highest=None, counter=counters[0]) if counters and None not in counters else None


def _counter(database: Database, table: str, column: Column, highest: str | None) -> int | None:
    """One that is behind the rows did not number them, as in a replica."""
    counter = database.bulk.counter(table, column)
    return None if highest and counter is not None and counter < Decimal(highest) else counter
