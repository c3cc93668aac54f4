"""A SQL table or query as Copy's source."""

import io
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shared import settings, sql
from shared.copy import reading
from shared.copy.model import Copy, Window
from shared.copy.parameters import CopyParameters
from shared.copy.sources import sql_ranges
from shared.copy.sources.sql import SqlSource
from shared.data.batches import visible
from shared.errors import NotFoundError, PermanentError, UsageError
from shared.sql import bulk
from shared.sql.sqlite_bulk import SqliteBulk


def source(address, fields=None, **parameters):
    given = {"source": address, "target": "lake:out/a.csv", "run_date": "2026-01-02"}
    about = {"run_id": "r", "pipeline": "p", "started": settings.now(), "fields": fields or {}}
    return SqlSource(Copy(params=CopyParameters(**given | parameters), **about))


def batches(opened, since=None, parts=None):
    window = Window(since=since)
    return [
        b for part in parts or opened.plan(window).parts for b in opened.read(part, window, None)
    ]


def rows(opened, since=None, parts=None):
    found = (visible(batch.rows).to_pylist() for batch in batches(opened, since, parts))
    return [tuple(row.values()) for some in found for row in some]


TYPED = {
    "postgres": """
        CREATE TABLE s (i smallint, d numeric(38,10), t varchar(9), b bytea, u uuid, f real,
            yes boolean, day date, at timestamp(3), z timestamptz, clock time);
        INSERT INTO s VALUES (-5, 0.0000000001, E'\\uFEFFa"\\n\\\\.', '\\x00ff', '{uuid}', 0.5,
            true, '0001-01-01', '9999-12-31 23:59:59.999', '1800-01-01 05:30:00+05:30',
            '23:59:59.5')""",
    "tsql": """
        CREATE TABLE s (i smallint, d decimal(38,10), t nvarchar(9), b varbinary(4),
            u uniqueidentifier, f real, yes bit, day date, at datetime2(3), z datetimeoffset(6),
            clock time(6));
        INSERT INTO s VALUES (-5, 0.0000000001, N'\ufeffa"\n\\.', 0x00ff, '{uuid}', 0.5, 1,
            '0001-01-01', '9999-12-31 23:59:59.999', '1800-01-01 05:30:00+05:30', '23:59:59.5')""",
    "sqlite": """
        CREATE TABLE s (i smallint, d decimal_text(38,10), t varchar(9), b blob, u uuid, f real,
            yes boolean, day date, at datetime(3), z timestamp, clock time);
        INSERT INTO s VALUES (-5, '0.0000000001', '\ufeffa"\n\\.', x'00ff', '{uuid}', 0.5, 1,
            '0001-01-01', '9999-12-31 23:59:59.999', '1800-01-01 05:30:00+05:30', '23:59:59.5')""",
}
UUID = "0000000a-0000-4000-8000-00000000000b"


@pytest.mark.parametrize("dialect", ["sqlite", "postgres", "tsql"])
def test_types_and_values_survive_another_database(scratch, db, new_connection, dialect):
    db.script(TYPED[db.dialect].format(uuid=UUID))
    db.script("INSERT INTO s (t) VALUES (''), (NULL)")
    other = new_connection(dialect)
    for ends in [(db.at("s"), other.at("t")), (other.at("t"), "lake:out/t.parquet")]:
        run = scratch.run("copy", source=ends[0], target=ends[1])
        assert run.status == "Succeeded", run.error
    table = pq.read_table(io.BytesIO(scratch.read("out/t.parquet"))).sort_by("i")
    first, *others = table.to_pylist()
    assert {name: str(value) for name, value in first.items()} == {
        "i": "-5",
        "d": "1E-10",
        "t": '\ufeffa"\n\\.',
        "b": r"b'\x00\xff'",
        "u": UUID,
        "f": "0.5",
        "yes": "True",
        "day": "0001-01-01",
        "at": "9999-12-31 23:59:59.999000",
        "z": "1800-01-01 00:00:00+00:00",
        "clock": "23:59:59.500000",
    }
    assert {row.pop("t") for row in others} == {"", None}
    assert {value for row in others for value in row.values()} == {None}
    assert table.schema.field("d").type == pa.decimal128(38, 10)
    assert other.types("t")["t"].endswith("(9)")
    assert "(3)" in other.types("t")["at"]


def test_awkward_text_arrives_unchanged(scratch, db):
    texts = [
        '"',
        "\\",
        "a\\\nb",
        "\r\n\t",
        "\ue000",
        '\ue001"',
        "\x01",
        '😀"É',
        "\\.",
        " x ",
        '"' * 5000,
    ]
    scratch.write("raw/in.jsonl", "".join(json.dumps({"t": text}) + "\n" for text in texts))
    assert scratch.run("copy", source="lake:raw/in.jsonl", target=db.at("t")).error is None
    assert sorted(rows(source(db.at("t")))) == sorted(zip(texts))


def test_postgresqls_own_types_stay_or_become_text(run, new_connection):
    one, two = new_connection("postgres"), new_connection("postgres")
    one.script(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(9,2);"
        "CREATE TABLE s (a int[], j jsonb, i interval, m mood, p price,"
        "c money, n numeric, f float8);"
        """INSERT INTO s VALUES ('{1,NULL}', '{"a": 1.10}', '1 day', 'ok', 1.5,"""
        "2.25, 1.234, 'NaN')"
    )
    assert run("copy", source=one.at("s"), target=two.at("t")).error is None
    types = ["integer[]", "jsonb", "interval", "text", "numeric(9,2)", "money"]
    assert list(two.types("t").values())[:6] == types
    assert two.text("t") == one.text("s")


@pytest.mark.parametrize(
    ("dialect", "declared", "good", "odd"),
    [
        ("postgres", "date", "2020-01-01", "infinity"),
        ("postgres", "timestamp", "2020-01-01 00:00:00", "0044-03-15 00:00:00 BC"),
        ("postgres", "numeric(5,2)", "1.00", "NaN"),
        ("postgres", "numeric", "1", "Infinity"),
        ("postgres", "time", "01:00:00", "24:00:00"),
        ("sqlite", "INT", "1", ""),
        ("sqlite", "INT", "1", "1.5"),
        ("sqlite", "DECIMAL(5,2)", "1.25", "1.255"),
        ("sqlite", "BOOLEAN", "1", "2"),
        ("sqlite", "DATE", "2020-01-01", "2020-02-30"),
        ("sqlite", "VARCHAR(2)", "ab", "abc"),
    ],
)
def test_a_value_that_its_type_cant_carry_is_rejected_or_copied_as_text(
    new_connection, dialect, declared, good, odd
):
    db = new_connection(dialect)
    db.script(f"CREATE TABLE s (v {declared}); INSERT INTO s VALUES ('{good}'), ('{odd}'), (NULL)")
    (batch,) = batches(source(db.at("s")))
    assert (batch.rows.num_rows, [str(each.row["v"]) for each in batch.rejected]) == (2, [odd])
    assert rows(source(db.at("s"), types="v=text")) == [(good,), (odd,), (None,)]


def test_placeholders_in_a_query_are_values(db):
    db.script("CREATE TABLE s (id INT, name VARCHAR(40), day DATE)")
    db.script("INSERT INTO s VALUES (1, 'O''Neil', '2026-01-02'), (2, 'x', '2026-01-02')")
    query = (
        "SELECT id, '{a,b} ?' AS kept FROM s /* {no} ' */ WHERE (name = {name} OR name LIKE "
        "'%{name}%') AND day = '{run_date}' AND id > {low}; -- Done."
    )
    for name, found in [("O'Neil", [(1, "{a,b} ?")]), ("x' OR 1=1 --", [])]:
        assert rows(source(f"sql:{db.name}", {"name": name, "low": -1}, query=query)) == found


@pytest.mark.parametrize("query", ['SELECT "{name}"', "SELECT '{item.nmae}'", "SELECT {nmae}"])
def test_a_placeholder_that_cant_be_a_value_is_refused(query):
    with pytest.raises(UsageError, match=r"placeholder|value"):
        source("sql:any", {"name": "a"}, query=query)


def test_a_placeholder_in_an_address_fills_one_name(db):
    db.script('CREATE TABLE "a.b; c" (id INT); CREATE TABLE s (id INT)')
    db.script('INSERT INTO "a.b; c" VALUES (1)')
    assert rows(source(db.at("{name}"), {"name": "a.b; c"})) == [(1,)]
    with pytest.raises(NotFoundError, match="fills one name"):
        rows(source(db.at("{name}"), {"name": "dbo.s"}))


@pytest.mark.parametrize(
    "query",
    [
        None,
        "SELECT id, at FROM s",
        "WITH x AS (SELECT id, at FROM s) SELECT id, at FROM x ORDER BY id",
        "SELECT id, at FROM s WHERE at >= {watermark} OR at IS NULL",
    ],
)
def test_since_gives_the_rows_from_there_and_those_with_no_watermark(db, query):
    db.script(
        f"CREATE TABLE s (id INT, at {'timestamp' if db.dialect == 'postgres' else 'datetime'})"
    )
    db.script(
        "INSERT INTO s VALUES (1, '2026-01-02T09:59:59.997'), (2, '2026-01-02 10:00:00'), (3, NULL)"
    )
    opened = source(
        f"sql:{db.name}" if query else db.at("s"), query=query, watermark="at", columns="id"
    )
    assert rows(opened, "2026-01-02T15:30:00+05:30") == [(2,), (3,)]
    assert rows(opened) == [(1,), (2,), (3,)]


def test_a_zoned_watermark_ignores_the_servers_zone(new_connection):
    db = new_connection("postgres")
    db.script("CREATE TABLE s (at timestamptz); INSERT INTO s VALUES ('2026-01-02 10:00Z')")
    opened = source(db.at("s"), watermark="at")
    assert rows(opened, "2026-01-02 10:00:00Z") == [(datetime(2026, 1, 2, 10, tzinfo=UTC),)]
    assert rows(opened, "2026-01-02 10:00:01Z") == []


def test_a_rowversion_is_a_watermark(run, new_connection):
    db = new_connection("tsql")
    db.script(
        "IF SERVERPROPERTY('Babelfish') IS NOT NULL "
        "EXEC sp_babelfish_configure 'escape_hatch_rowversion', 'ignore'\nGO\n"
        "CREATE TABLE s (id INT PRIMARY KEY, n INT, v ROWVERSION)\nGO\n"
        "INSERT INTO s (id, n) VALUES (1, 1), (2, 2)"
    )
    copy = {"source": db.at("s"), "target": db.at("t"), "watermark": "v", "key": "id"}
    assert run("copy", **copy).rows_written == 2
    db.script("UPDATE s SET n = 5 WHERE id = 1")
    assert run("copy", **copy).rows_written == 1
    assert db.text("t") == db.text("s")


@pytest.fixture
def keyed(db, monkeypatch):
    """A table of 50 rows, whose key is text and a number, in ranges of 20."""
    monkeypatch.setattr(sql_ranges, "RANGE_ROWS", 20)
    monkeypatch.setattr(bulk, "BATCH_BYTES", 100)
    names = ["a-b", "ab", "B", "é''", "a b"]
    values = ", ".join(f"('{name}', {n}, 1)" for n in range(5, 15) for name in names)
    db.script("CREATE TABLE s (name VARCHAR(9), n INT, version INT, PRIMARY KEY (name, n))")
    db.script(f"INSERT INTO s VALUES {values}")
    return db


def test_a_big_table_is_read_in_ranges_and_from_checkpoints(run, keyed, monkeypatch):
    opened, window = source(keyed.at("s")), Window()
    parts = opened.plan(window).parts
    assert [len(rows(opened, parts=[part])) for part in parts] == [20, 20, 10]
    batch = batches(opened, parts=parts[1:2])[0]
    rest = sum(each.rows.num_rows for each in opened.read(parts[1], window, batch.checkpoint()))
    assert batch.rows.num_rows + rest == 20
    monkeypatch.setattr(reading, "ACTIVITY_SECONDS", 0)
    assert run("copy", source=keyed.at("s"), target=keyed.at("t")).error is None
    assert keyed.text("t") == keyed.text("s")


def test_a_row_that_changes_during_a_load_cant_lift_the_watermark_over_another(keyed):
    opened = source(keyed.at("s"), watermark="version")
    parts = opened.plan(Window()).parts
    keyed.script("UPDATE s SET version = 2 WHERE n = 14")
    assert [version for *_, version in rows(opened, parts=parts)] == [1] * 45
    assert len(rows(opened, "2")) == 5


def test_a_view_a_calculation_and_an_empty_table_have_their_columns(db):
    db.script("CREATE TABLE s (id INT, d DECIMAL(9,2))\nGO\nCREATE VIEW v AS SELECT d FROM s")
    (batch,) = batches(source(db.at("v")))
    assert (batch.rows.num_rows, batch.rows.schema.types) == (0, [pa.decimal128(9, 2)])
    db.script("INSERT INTO s VALUES (1, 1.25), (2, 1.25)")
    query = "SELECT COUNT(*) AS RowsSeen, SUM(d) AS total FROM s"
    ((count, total),) = rows(source(f"sql:{db.name}", query=query))
    assert (count, Decimal(total)) == (2, Decimal("2.5"))


def test_an_error_in_the_middle_of_a_query_fails_the_run(run, new_connection):
    db, query = (
        new_connection("postgres"),
        "SELECT 1 / (9000 - n) AS v FROM generate_series(1, 9000) n",
    )
    assert (
        "division by zero"
        in run("copy", source=f"sql:{db.name}", query=query, target=db.at("t")).error
    )
    assert not db.has("t")


def test_a_sqlite_column_may_get_its_first_value_as_it_is_read(run, new_connection, monkeypatch):
    db, read = new_connection("sqlite"), SqliteBulk.read
    db.script("CREATE TABLE s (name TEXT UNIQUE)")

    def read_after_an_insert(*given):
        db.script("INSERT OR IGNORE INTO s VALUES ('a')")
        return read(*given)

    monkeypatch.setattr(SqliteBulk, "read", read_after_an_insert)
    query = "SELECT upper(name) AS name FROM s"
    assert run("copy", source=f"sql:{db.name}", query=query, target=db.at("t")).error is None
    assert db.rows("SELECT name FROM t") == [("A",)]


def test_a_sqlite_row_that_is_replaced_between_two_ranges_is_read_once(new_connection, monkeypatch):
    monkeypatch.setattr(sql_ranges, "RANGE_ROWS", 2)
    db = new_connection("sqlite")
    db.script("CREATE TABLE s (id INT PRIMARY KEY); INSERT INTO s VALUES (1), (2), (3)")
    opened = source(db.at("s"))
    first, *rest = opened.plan(Window()).parts
    read = rows(opened, parts=[first])
    db.script("REPLACE INTO s VALUES (2)")
    assert read + rows(opened, parts=rest) == [(1,), (2,), (3,)]
    db.script("INSERT INTO s VALUES (NULL), (NULL), (NULL)")
    assert len(rows(opened)) == 6


def test_a_row_arrives_though_its_transaction_was_open_during_a_load(new_connection, scratch):
    db = new_connection("postgres")
    db.script("CREATE TABLE s (id int, at timestamptz DEFAULT now())")

    def load():
        run = scratch.run("copy", source=db.at("s"), target=db.at("t"), watermark="at")
        return run.error, db.rows("SELECT id FROM t ORDER BY id")

    with sql.connect(db.name) as slow, slow.transaction():
        slow.execute("INSERT INTO s VALUES (1)")
        db.script("SELECT pg_sleep(2.5)")
        db.script("INSERT INTO s VALUES (2, clock_timestamp())")
        assert load() == (None, [(2,)])
    assert load() == (None, [(1,), (2,)])


@pytest.mark.parametrize("dialect", ["sqlite", "tsql"])
def test_a_row_arrives_late_from_a_database_that_hides_its_transactions(
    new_connection, scratch, dialect
):
    db = new_connection(dialect)
    db.script("CREATE TABLE s (id int, at datetimeoffset(0))")

    def load(number, minutes_ago):
        at = settings.now() - timedelta(minutes=minutes_ago)
        db.script(f"INSERT INTO s VALUES ({number}, '{at:%Y-%m-%dT%H:%M:%S}+00:00')")
        run = scratch.run("copy", source=db.at("s"), target="sql:dw/t", watermark="at")
        return run.rows_read, [row["id"] for row in scratch.query("dw", "SELECT id FROM t")]

    assert load(1, 200) == (1, [1])
    assert load(2, 1) == (2, [1, 2])
    assert load(3, 50) == (2, [1, 2, 3])


def test_a_query_that_repeats_a_name_is_told_the_remedy(db):
    db.script("CREATE TABLE s (id INT)")
    with pytest.raises(PermanentError, match="Name each apart, with AS"):
        rows(source(f"sql:{db.name}", query="SELECT * FROM s a JOIN s b ON a.id = b.id"))
