"""PostgreSQL's open transactions. Babelfish runs on it, so each query is also valid T-SQL."""

from typing import Any

from shared.sql.base import Database, Row
from shared.sql.bulk import lasting

# now() is a transaction's start, so one that has yet to write counts too. Autovacuum has no user.
_TRANSACTIONS = """
SELECT l.pid, virtualxid, pg_catalog.date_part('epoch', pg_catalog.clock_timestamp())
    - pg_catalog.date_part('epoch', xact_start) AS age
FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_stat_activity a ON a.pid = l.pid
WHERE virtualxid = virtualtransaction AND datname = pg_catalog.current_database()
    AND usesysid IS NOT NULL AND l.pid <> pg_catalog.pg_backend_pid()
"""
# The rows of a view or of a partitioned table are in other tables.
_WRITERS = """
SELECT virtualtransaction AS id FROM pg_catalog.pg_locks l
JOIN pg_catalog.pg_database d ON d.oid = l."database"
LEFT JOIN pg_catalog.pg_class c ON c.oid = {table} AND relkind = 'r' AND relhassubclass = 'f'
WHERE datname = pg_catalog.current_database() AND mode = 'RowExclusiveLock'
    AND (c.oid IS NULL OR c.oid = relation)
"""
_SNAPSHOT = """
SELECT pg_catalog.txid_snapshot_xmin(pg_catalog.txid_current_snapshot()) AS oldest,
    pg_catalog.txid_snapshot_xmax(pg_catalog.txid_current_snapshot()) AS upcoming
"""


def open_transactions(database: Database) -> dict[str, float | None] | None:
    """Without the role pg_read_all_stats, another login's transaction shows no start."""
    if _is_replica(database):
        return None
    return {f"{r['pid']} {r['virtualxid']}": r["age"] for r in _fresh(database, _TRANSACTIONS)}


def has_writer(database: Database, table: str) -> bool:
    if _is_replica(database):  # It knows only the lowest id that is still open on the primary.
        end = _fresh(database, _SNAPSHOT)[0]["upcoming"]
        return bool(lasting(lambda: ["some"] * (_fresh(database, _SNAPSHOT)[0]["oldest"] < end)))
    query = _WRITERS.format(
        table="OBJECT_ID(?)" if database.dialect == "tsql" else "to_regclass(?)"
    )
    name = database.quote(table) if table else "lakefeed_no_table"  # ODBC is unsafe with nulls.
    return bool(lasting(lambda: [row["id"] for row in _fresh(database, query, [name])]))


def _is_replica(database: Database) -> bool:
    return bool(_fresh(database, "SELECT pg_catalog.pg_is_in_recovery() AS yes")[0]["yes"])


def _fresh(database: Database, query: str, values: Row = ()) -> list[dict[str, Any]]:
    """ODBC's transaction is ended, as pg_stat_activity stays the same within one."""
    rows = list(database.select(query, values))
    database.reset()
    return rows
