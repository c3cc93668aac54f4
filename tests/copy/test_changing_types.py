"""A target that Copy made keeps its source's types, and follows them as they change."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shared.copy.sinks.sql_tables import read_target
from shared.sql import connect

PARQUET = "lake:raw/out/t.parquet"


def kinds(db):
    with connect(db.name) as database:
        return [column.kind for column in read_target(database, "t").columns]


def in_parquet(scratch):
    files = (pq.read_table(io.BytesIO(scratch.read(path))) for path in scratch.files("raw/out"))
    return pa.concat_tables(files).sort_by("id")["n"]


@pytest.fixture
def land(scratch):
    """Lands a Parquet file for each value, and copies what is new."""

    def copy(target, *values, **given):
        for value in values:
            number = len(scratch.files("raw/in"))
            pq.write_table(pa.table({"id": [number], "n": [value]}), file := io.BytesIO())
            scratch.write(f"raw/in/{number}.parquet", file.getvalue())
        return scratch.run("copy", source="lake:raw/in", target=target, **given).error

    return copy


def test_a_numeric_of_no_size_stays_a_decimal(scratch, db, new_connection):
    source = new_connection("postgres")
    source.script("CREATE TABLE s (id int, n numeric, e numeric); INSERT INTO s VALUES (1, 5)")
    given = {"source": source.at("s"), "target": db.at("t"), "key": "id"}
    assert scratch.run("copy", **given).error is None
    assert kinds(db) == ["integer", "decimal", "decimal"]
    source.script("INSERT INTO s VALUES (2, 1.25, 0.5)")
    assert scratch.run("copy", **given).error is None
    assert [float(n) for (n,) in db.rows("SELECT n FROM t ORDER BY id")] == [5, 1.25]
    if db.dialect == "postgres":
        source.script("INSERT INTO s VALUES (3, 1e50, 1e-50)")
        assert scratch.run("copy", **given).error is None
        assert (db.types("t"), db.text("t")) == (source.types("s"), source.text("s"))


def test_a_numeric_of_whole_numbers_is_a_decimal_in_parquet(scratch):
    scratch.execute("erp", "CREATE TABLE s (id int, n numeric); INSERT INTO s VALUES (1, 5)")
    scratch.run("copy", source="sql:erp/s", target=PARQUET)
    assert pa.types.is_decimal(in_parquet(scratch).type)


def test_integers_widen_to_floats_once_one_has_a_fraction(land, db):
    for value, kind in [(5, "integer"), (6.0, "integer"), (5.5, "float"), (7, "float")]:
        assert (land(db.at("t"), value, key="id"), kinds(db)[1]) == (None, kind)
    assert db.rows("SELECT n FROM t ORDER BY id") == [(5,), (6,), (5.5,), (7,)]


def test_integers_that_a_float_would_change_stay(land, db):
    land(db.at("t"), 2**53 + 1, key="id")
    assert "`types`" in land(db.at("t"), 5.5, key="id")
    assert db.rows("SELECT n FROM t") == [(2**53 + 1,)]


@pytest.mark.parametrize("loads", [[[5], [6.0], [5.5], [7]], [[5, 6.0, 5.5, 7]]])
def test_integers_widen_to_floats_in_parquet(land, scratch, loads):
    assert not any(land(PARQUET, *values, mode="append") for values in loads)
    assert in_parquet(scratch).to_pylist() == [5, 6, 5.5, 7]


def test_integers_that_a_float_would_change_stay_in_parquet(land, scratch):
    for value in (2**53 + 1, 1):
        land(PARQUET, value, mode="append")
    assert "`types`" in land(PARQUET, 5.5, mode="append")
    assert in_parquet(scratch).to_pylist() == [2**53 + 1, 1]


def test_an_untyped_sqlite_column_widens_to_floats(scratch):
    for script in ("CREATE TABLE s (n); INSERT INTO s VALUES (5)", "INSERT INTO s VALUES (5.5)"):
        scratch.execute("erp", script)
        assert scratch.run("copy", source="sql:erp/s", target="sql:dw/t").error is None
    assert scratch.query("dw", "SELECT n FROM t ORDER BY n") == [{"n": 5}, {"n": 5.5}]


@pytest.fixture
def altered(scratch):
    """Copies a table, gives its column `n` another type and other rows, and copies it again."""

    def copy(target, declared="varchar(3)", value="007", **given):
        scratch.execute("erp", "CREATE TABLE s (id int, n int); INSERT INTO s VALUES (1, 12345)")
        scratch.run("copy", source="sql:erp/s", target=target, **given)
        scratch.execute("erp", f"DROP TABLE s; CREATE TABLE s (id int, n {declared})")
        scratch.execute("erp", f"INSERT INTO s VALUES (2, '{value}')")
        return scratch.run("copy", source="sql:erp/s", target=target, **given).error

    return copy


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({}, []),
        ({"watermark": "id", "reload": True}, []),
        ({"key": "id", "reload": True}, [("1", "12345")]),
    ],
    ids=["replace", "append", "upsert"],
)
def test_a_full_load_follows_a_column_that_became_text(altered, db, given, kept):
    assert altered(db.at("t"), **given) is None
    assert db.text("t") == [*kept, ("2", "007")]


def test_a_replace_follows_a_column_to_any_type(altered, db):
    assert altered(db.at("t"), "date", "2026-03-01") is None
    assert (kinds(db)[1], db.text("t")) == ("date", [("2", "2026-03-01")])


def test_a_replaced_file_follows_its_source(altered, scratch):
    assert altered(PARQUET) is None
    assert in_parquet(scratch).to_pylist() == ["007"]


def test_a_key_that_differs_from_the_tables_gets_the_cause_and_the_remedy(scratch, db):
    def load(text, key):
        scratch.write("raw/in.csv", text)
        return scratch.run("copy", source="lake:raw/in.csv", target=db.at("t"), key=key).error

    load("id,v\n1,a\n", "id")
    error = load("id,v\n1,a\n1,b\n", "id,v")
    assert ("the primary key (id)" in error, "drop the table" in error) == (True, True)
    db.script("DROP TABLE t")
    assert load("id,v\n1,a\n1,b\n", "id,v") is None
    assert db.text("t") == [("1", "a"), ("1", "b")]
