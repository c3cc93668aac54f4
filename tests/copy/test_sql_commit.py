"""The SQL sink gives each row once, whatever is cut off, repeated or done at the same time."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from shared import settings
from shared.copy.model import Chunk, Copy, Load
from shared.copy.parameters import CopyParameters
from shared.copy.sinks.sql import SqlSink
from shared.copy.sinks.sql_receipts import LoadRecords
from shared.data.column_types import parse_column
from shared.errors import ConflictError, PermanentError, TransientError


def sink(db):
    params = CopyParameters(source="lake:raw/a.csv", target=db.at("t"), run_date="2026-01-01")
    return SqlSink(Copy(params=params, run_id="r", pipeline="p", started=settings.now()))


def prepared(db, number=1, previous=None, mode="append", id="a", columns=None):
    about = {"id": id * 16, "stream": "s" * 16, "owner": "p/o", "began": settings.now()}
    load = Load(**about, number=number, previous=previous, mode=mode)
    load.columns = columns or [parse_column("id", "integer")]
    load.columns = sink(db).prepare(load)
    return load


def chunk(*ids):
    return Chunk(0, "part", lambda: (pa.record_batch({"id": [each]}) for each in ids))


def at_once(*calls):
    with ThreadPoolExecutor() as pool:
        return [future.exception() for future in [pool.submit(call) for call in calls]]


def test_staging_and_committing_twice_at_once_gives_each_row_once(db):
    load, rows = prepared(db), chunk(1, 2, 3)
    assert at_once(*[lambda: sink(db).stage(load, rows)] * 2) == [None, None]
    assert sink(db).stage(load, rows) == []
    errors = at_once(*[lambda: sink(db).commit(load, [rows], 3, b"\0state")] * 2)
    assert {type(error) for error in errors} == {type(None), ConflictError}
    assert db.text("t") == [("1",), ("2",), ("3",)]
    assert sink(db).last_commit(load.stream)[:2] == (load.id, b"\0state")


def test_of_two_loads_from_one_starting_point_only_one_commits(db):
    loads = [prepared(db, id="a"), prepared(db, id="b")]
    for load in loads:
        sink(db).stage(load, chunk(1))
    sink(db).commit(loads[0], [chunk(1)], 1, b"")
    with pytest.raises(ConflictError):
        sink(db).commit(loads[1], [chunk(1)], 1, b"")
    assert db.text("t") == [("1",)]


def test_rows_that_were_lost_from_staging_stop_the_commit(db):
    load = prepared(db)
    sink(db).stage(load, chunk(1))
    with pytest.raises(PermanentError, match="2 rows were staged"):
        sink(db).commit(load, [chunk(1, 2)], 2, b"")
    assert (db.has("t"), sink(db).last_commit(load.stream)) == (False, None)


def test_a_load_that_begins_again_finds_none_of_its_old_rows(db):
    sink(db).stage(prepared(db), chunk(1))
    load = prepared(db)
    sink(db).stage(load, chunk(2))
    sink(db).commit(load, [chunk(2)], 1, b"")
    sink(db).clear(load)
    assert (db.text("t"), db.staging_tables()) == ([("2",)], [])


@pytest.mark.parametrize("dialect", ["sqlite", "postgres"])
def test_a_reader_sees_the_old_rows_until_a_replace_commits(new_connection, dialect, monkeypatch):
    db, seen = new_connection(dialect), []
    db.script("CREATE TABLE t (id BIGINT); INSERT INTO t VALUES (1)")
    load = prepared(db, mode="replace")
    sink(db).stage(load, chunk(2))
    monkeypatch.setattr(LoadRecords, "save_load", lambda *_: seen.extend(db.text("t")))
    sink(db).commit(load, [chunk(2)], 1, b"")
    assert (seen, db.text("t")) == ([("1",)], [("2",)])


def test_a_commit_whose_response_is_lost_is_not_repeated(scratch, db, monkeypatch):
    commit = SqlSink.commit

    def lost(*arguments):
        commit(*arguments)
        raise TransientError("The connection was lost.")

    monkeypatch.setattr(SqlSink, "commit", lost)
    scratch.write("raw/a.csv", "id\n1\n1\n")
    run = scratch.run("copy", source="lake:raw/a.csv", target=db.at("t"), key="id")
    assert (run.status, run.rows_written, db.text("t")) == ("Succeeded", 1, [("1",)])
