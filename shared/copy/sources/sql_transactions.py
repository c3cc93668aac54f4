"""The transactions that are open as a load begins, whose rows may commit below its watermark."""

from shared.copy.model import Uncommitted, Window
from shared.copy.parameters import CopyParameters
from shared.copy.sources.sql_ranges import at_least, where
from shared.data.columns import Column
from shared.sql.base import Database
from shared.sql.bulk import lasting

_UNNAMED = "a writer"


def uncommitted(
    database: Database, table: str, watermark: Column, window: Window, params: CopyParameters
) -> Uncommitted:
    """A query has no `table`."""
    if table and watermark.declared == "rowversion":  # `Bulk.highest` stops below them.
        return Uncommitted()
    bulk, seconds = database.bulk, None
    ages = bulk.open_transactions()
    # SQL Server shows a transaction only from its first write, which may follow its timestamp.
    if ages is not None and None not in ages.values() and database.dialect == "postgres":
        seconds = max(filter(None, ages.values()), default=0)
        if not ages or watermark.kind in ("date", "datetime"):
            return Uncommitted(seconds=seconds)
    ids = lasting(bulk.open_transactions) if ages else []
    # After a first load, to read it all again is too dear for one that may never write.
    if ids and window.since != params.since:
        return Uncommitted(seconds=seconds, transactions=ids)
    only = where(at_least(database, watermark, window.since) if table and window.since else [])
    has_writer = bulk.has_writer(table, watermark.name, *only)
    return Uncommitted(seconds=seconds, transactions=(ids or [_UNNAMED]) * has_writer)
