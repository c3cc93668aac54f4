"""A load logs in to its target seldom, and never goes on with a connection that may be bad."""

import pyarrow as pa
import pytest

from shared.copy.model import Chunk
from shared.copy.sinks import sql as sql_sink
from shared.errors import PermanentError
from shared.sql import pool
from shared.sql.postgres_host import PostgresServer
from tests.copy.test_sql_commit import prepared, sink


def session_of(name):
    with pool.pooled(name) as database:
        return database.bulk.values("SELECT pg_backend_pid()")[0]


def test_a_small_load_logs_in_once(scratch, new_connection, monkeypatch):
    db, logins, connect = new_connection("postgres"), [], PostgresServer.connect
    monkeypatch.setattr(PostgresServer, "connect", lambda *a: logins.append(a) or connect(*a))
    scratch.write("raw/a.csv", "id\n1\n2\n")
    run = scratch.run("copy", source="lake:raw/a.csv", target=db.at("t"))
    assert (run.rows_written, len(logins)) == (2, 1)


def test_a_connection_is_not_shared_nor_kept_after_an_error_or_a_pause(new_connection, monkeypatch):
    name = new_connection("postgres").name
    with pool.pooling():
        first = session_of(name)
        assert session_of(name) == first
        with pool.pooled(name):
            second = session_of(name)
        with pytest.raises(PermanentError), pool.pooled(name) as database:
            database.execute("SELECT nothing")
        assert session_of(name) == second != first
        monkeypatch.setattr(pool, "IDLE_SECONDS", 0)
        assert session_of(name) != second
        with pool.pooled(name) as last:
            pass
    with pytest.raises(Exception, match="closed"):
        last.execute("SELECT 1")


@pytest.mark.parametrize("dialect", ["postgres", "tsql"])
def test_batches_staged_in_pairs_land_once_and_name_the_refused_rows(
    new_connection, dialect, monkeypatch
):
    monkeypatch.setattr(sql_sink, "_BYTES_WORTH_A_LOGIN", 0)
    db = new_connection(dialect)
    db.script("CREATE TABLE t (id VARCHAR(1))")
    paired = sink(db)
    load = prepared(db, columns=paired.target().columns)
    paired._stages_in_pairs = True
    batches = [["1", "2"], ["3", "long"], ["long", "4"], ["5"]]
    rows = Chunk(3, "part", lambda: (pa.record_batch({"id": each}) for each in batches))
    for _ in range(2):
        assert [at for at, _ in paired.stage(load, rows)] == [3, 4]
    paired.commit(load, [rows], 5, b"")
    assert db.text("t") == [(each,) for each in "12345"]
