"""`kill -9` before, in and after each sink's commit, and then a new run, gives each row once."""

import sys

import pytest

from shared import settings, stores
from tests.copy.test_file_sink import copied, deliver, ids
from tests.support.helpers import paths
from tests.support.killed import run_until_killed

SQL, FILES = "shared.copy.sinks.sql:SqlSink", "shared.copy.sinks.files:FileSink"
TABLE, BYTES = "shared.copy.sinks.table:TableSink", "shared.copy.whole_files.tasks"
OLD, PART, NEW = [1, 2], [1, 2, 3], [1, 2, 3, 4]
SQL_POINTS = {
    "before": (f"before {SQL}.commit", OLD),
    "in": ("after shared.copy.sinks.sql_receipts:LoadRecords.save_load", OLD),
    "after": (f"after {SQL}.commit", NEW),
}
POINTS = {
    "sqlite": SQL_POINTS,
    "postgres": SQL_POINTS,
    "appended": {
        "before": ("before shared.copy.receipts.record", OLD),
        "in": ("after shared.copy.sinks.file_delivery._publish", PART),
        "after": (f"after {FILES}.commit", NEW),
    },
    "replaced": {
        "before": ("after shared.copy.sinks.file_text:TextFiles.write", OLD),
        "in": ("before shared.copy.receipts.record", NEW),
        "after": (f"after {FILES}.commit", NEW),
    },
    "table": {
        "before": (f"after {TABLE}.stage", PART),
        "in": ("before shared.copy.receipts.record", NEW),
        "after": (f"after {TABLE}.commit", NEW),
    },
    "bytes": {
        "before": ("after shared.copy.whole_files.transfers.copy_stream", OLD),
        "in": (f"after {BYTES}.copy_file", PART),
        "after": (f"after {BYTES}.move_file", PART),
    },
}
"""Where the second load is killed, and the rows that a reader then sees."""
ARCHIVE = {"archive": "lake:raw/done/"}
PARAMETERS = {
    "appended": {"target": "lake:out/orders.csv", **ARCHIVE},
    "replaced": {"target": "lake:out/orders.csv"},
    "table": {"target": "table:orders", "key": "id", **ARCHIVE},
    "bytes": {"target": "lake:out/orders/", **ARCHIVE},
}


def left_behind(db):
    # Only Linux has files with no name. Elsewhere a draft is removed a day later.
    drafts = list(settings.home().rglob("*.part")) if sys.platform == "linux" else []
    tables = db.staging_tables() if db else []
    return [*paths("lakefeed-staging"), *paths("lakefeed-state"), *drafts, *tables]


@pytest.mark.parametrize("when", ["before", "in", "after"])
@pytest.mark.parametrize("sink", POINTS)
def test_a_killed_load_and_a_new_run_give_each_row_once(run, new_connection, sink, when):
    db = None if sink in PARAMETERS else new_connection(sink)
    parameters = {"target": db.at("t"), **ARCHIVE} if db else PARAMETERS[sink]

    def landed():
        if db:
            return sorted(id for (id,) in db.rows("SELECT id FROM t"))
        return (
            [e.values["id"] for e in stores.tables().scan("orders")] if sink == "table" else ids()
        )

    deliver("a", 1, 2)
    copied(run, **parameters)
    deliver("b", 3)
    deliver("c", 4)
    point, seen = POINTS[sink][when]
    run_until_killed(point, "copy", source="lake:raw/in", **parameters)
    assert landed() == seen
    deliver("d", 5)
    copied(run, **parameters)
    assert (landed(), left_behind(db)) == ([1, 2, 3, 4, 5], [])
    assert paths("raw") == [f"raw/{'in' if sink == 'replaced' else 'done'}/{n}.csv" for n in "abcd"]


@pytest.mark.parametrize("when", SQL_POINTS)
def test_a_killed_first_load_makes_its_table_and_its_watermark_or_neither(
    run, new_connection, when
):
    db = new_connection("postgres")
    db.script("CREATE TABLE s (id INT PRIMARY KEY); INSERT INTO s VALUES (1), (2)")
    parameters = {"source": db.at("s"), "target": db.at("t"), "watermark": "id"}
    run_until_killed(SQL_POINTS[when][0], "copy", **parameters)
    assert db.has("t") == (when == "after")
    copied(run, **parameters)
    assert (db.text("t"), left_behind(db)) == ([("1",), ("2",)], [])
