"""A row arrives however long its transaction stays open, whatever the database says of it."""

from datetime import timedelta

import pytest

from shared import settings, sql
from shared.copy.incremental import filtering
from shared.sql import bulk


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(bulk, "BRIEF_SECONDS", 0.05)
    monkeypatch.setattr(filtering, "ROWS_REMEMBERED", 1)


@pytest.fixture
def erp(new_connection, postgres_url, monkeypatch):
    """PostgreSQL, which `sql:erp` reads as a login that may only select."""
    db = new_connection("postgres")
    db.script(
        "CREATE TABLE s (id int PRIMARY KEY, at timestamptz);"
        f"CREATE ROLE {db.name} LOGIN PASSWORD 'plain'; GRANT SELECT ON s TO {db.name}"
    )
    url = f"postgresql://{db.name}:plain@{postgres_url.rpartition('@')[2]}/{db.name}"
    monkeypatch.setenv("SQL__ERP__CONNECTION", url)
    return db


@pytest.fixture
def load(scratch):
    def load(**given):
        ends = {"source": "sql:erp/s", "target": "sql:dw/t", "watermark": "at"}
        run = scratch.run("copy", **ends | given)
        assert run.error is None
        load.rows_read = run.rows_read
        return [row["id"] for row in scratch.query("dw", "SELECT id FROM t ORDER BY id")]

    return load


def insert(*numbers):
    """Each is stamped two hours after the one before, up to 50."""
    stamps = (settings.now() - timedelta(hours=100 - n * 2) for n in numbers)
    rows = (f"({n}, '{at:%Y-%m-%dT%H:%M:%SZ}')" for n, at in zip(numbers, stamps, strict=True))
    return f"INSERT INTO s (id, at) VALUES {', '.join(rows)}"


@pytest.mark.parametrize(
    "given",
    [{}, {"watermark": "id", "key": "id"}, {"source": "sql:erp", "query": "SELECT * FROM s"}],
)
def test_a_transaction_that_outlasts_several_loads_loses_no_row(erp, load, given):
    erp.script(insert(2, 4))
    load(**given)
    with sql.connect(erp.name) as slow, slow.transaction():  # It has yet to write.
        erp.script(insert(10, 12))
        load(**given)
        slow.execute(insert(6))
        erp.script(insert(14, 16))
        assert load(**given) == [2, 4, 10, 12, 14, 16]
    assert load(**given) == load(**given) == [2, 4, 6, 10, 12, 14, 16]
    assert load.rows_read == 1


@pytest.mark.parametrize("is_writing", [True, False])
def test_a_first_load_is_read_again_only_for_a_writer_of_its_table(erp, load, is_writing):
    erp.script(insert(4, 6, 8))
    with sql.connect(erp.name) as slow, slow.transaction():
        slow.execute(insert(2) if is_writing else "SELECT * FROM s")
        load()
        load()
    assert load() == [2] * is_writing + [4, 6, 8]
    load()
    assert load.rows_read == 1


def test_transactions_that_overlap_do_not_hold_a_load_back_for_ever(erp, load):
    erp.script(insert(2, 4))
    load()
    with sql.connect(erp.name) as later:
        with sql.connect(erp.name) as slow, slow.transaction():
            erp.script(insert(6, 8))
            load()
            later.execute("BEGIN")
        erp.script(insert(10))
        load()
        load()
    assert load.rows_read == 2


def test_a_sqlite_writer_loses_no_row(scratch, load):
    scratch.execute("erp", f"CREATE TABLE s (id int, at datetimeoffset(0)); {insert(2, 4)}")
    load()
    scratch.execute("erp", insert(8, 10))
    with sql.connect("erp") as slow, slow.transaction():
        slow.execute(insert(6))
        assert load() == load() == [2, 4, 8, 10]
    assert load() == load() == [2, 4, 6, 8, 10]
    assert load.rows_read == 1


@pytest.mark.parametrize(
    "given",
    [{}, {"watermark": "v", "key": "id"}, {"source": "sql:erp", "query": "SELECT id, at FROM s"}],
    ids=["table", "rowversion", "query"],
)
def test_a_writer_on_a_tsql_server_loses_no_row(new_connection, link, load, given):
    erp = link(new_connection("tsql"), "erp")
    erp.script(
        "IF SERVERPROPERTY('Babelfish') = 1 "
        "EXEC sp_babelfish_configure 'escape_hatch_rowversion', 'ignore'\nGO\n"
        "CREATE TABLE s (id int PRIMARY KEY, at datetimeoffset(0), v rowversion)"
    )
    with sql.connect(erp.name) as database:
        if not database.bulk.is_babelfish:  # Or the load would wait for the writer.
            database.commit_each_statement()
            database.execute(
                "ALTER DATABASE CURRENT SET READ_COMMITTED_SNAPSHOT ON WITH ROLLBACK IMMEDIATE"
            )
    with sql.connect(erp.name) as slow, slow.transaction():
        slow.execute(insert(2))
        for number in (4, 6, 8):
            erp.script(insert(number))
        load(**given)
    assert load(**given) == [2, 4, 6, 8]
