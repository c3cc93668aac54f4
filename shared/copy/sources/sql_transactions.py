"""The transactions that are open as a load begins, whose rows may commit below its watermark."""

from shared.copy.model import Uncommitted
from shared.copy.sources.sql_ranges import at_least, where
from shared.data.columns import Column
from shared.sql.base import Database
from shared.sql.bulk import lasting

_UNNAMED = "a writer"


def uncommitted(
    database: Database, table: str, watermark: Column | None, since: str | None, *, is_first: bool
) -> Uncommitted:
    """A query has no `table`, and may come without its `watermark`."""
    bulk, seconds = database.bulk, None
    ages = bulk.open_transactions()
    # SQL Server shows a transaction only from its first write, which may follow its timestamp.
    if ages is not None and None not in ages.values() and database.dialect == "postgres":
        seconds = max(filter(None, ages.values()), default=0)
        if not ages or (watermark and watermark.kind in ("date", "datetime")):
            return Uncommitted(seconds=seconds)
    ids = lasting(bulk.open_transactions) if ages else []
    if ids and not is_first:  # To read everything again is too dear for one that may never write.
        return Uncommitted(seconds=seconds, transactions=ids)
    only = where(at_least(database, watermark, since) if watermark and since else [])
    has_writer = bulk.has_writer(table, watermark.name if watermark else "", *only)
    return Uncommitted(seconds=seconds, transactions=(ids or [_UNNAMED]) * has_writer)
