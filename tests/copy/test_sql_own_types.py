"""Timestamps, JSON and arrays land in a user's own table as that table keeps them."""

import json

import pytest

from tests.support.fake_api import reply


def copy(scratch, source, target, **parameters):
    run = scratch.run("copy", source=source, target=target, **parameters)
    assert run.status == "Succeeded", run.error


def column(scratch, query):
    return [value for row in scratch.query("d", query) for value in row.values()]


@pytest.mark.parametrize("mode", ["append", "upsert", "replace"])
def test_sqlite_sorts_a_copied_timestamp_among_the_tables_own(scratch, mode):
    table = "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME); INSERT INTO t VALUES"
    scratch.execute("d", f"{table} (9, '2026-03-01 23:00:00')")
    scratch.execute("s", f"{table} (1, '2026-03-01 10:00:00'), (2, NULL)")
    copy(scratch, "sql:s/t", "sql:d/t", mode=mode, key="id")
    day = "at BETWEEN '2026-03-01 00:00:00' AND '2026-03-01 23:59:59'"
    expected = [1] if mode == "replace" else [1, 9]
    assert column(scratch, f"SELECT id FROM t WHERE {day} ORDER BY at") == expected


@pytest.mark.parametrize(
    ("kind", "held", "whole", "fraction"),
    [
        ("DATETIME", " 23:00:00.000", " 10:00:00.000", " 11:00:00.1234"),
        ("DATETIME", " 23:00:00.000000", " 10:00:00.000000", " 11:00:00.123400"),
        ("DATETIME", " 23:00", " 10:00:00", " 11:00:00.1234"),
        ("TIMESTAMP", " 23:00:00+00:00", " 10:00:00+00:00", " 11:00:00.1234+00:00"),
        ("TIMESTAMP", " 23:00:00+02:00", " 10:00:00Z", " 11:00:00.1234Z"),
        ("DATETIME", "T23:00:00.000Z", "T10:00:00.000Z", "T11:00:00.1234Z"),
        ("DATETIME", "T23:00:00.125", "T10:00:00", "T11:00:00.1234"),
        ("TEXT", " 23:00:00", " 10:00:00", " 11:00:00.1234"),
        ("TEXT", " 23:00:00 is late", "T10:00:00", "T11:00:00.1234"),
    ],
)
def test_a_timestamp_is_spelt_as_its_sqlite_column_has_them(scratch, kind, held, whole, fraction):
    day = "2026-03-01"
    scratch.execute("d", f"CREATE TABLE t (at {kind}); INSERT INTO t VALUES ('{day}{held}')")
    scratch.write("raw/in.csv", f"at\n{day}T10:00:00\n{day}T11:00:00.1234\n")
    for _ in range(2):
        copy(scratch, "lake:raw/in.csv", "sql:d/t", key="at")
        assert column(scratch, "SELECT at FROM t") == [day + t for t in (held, whole, fraction)]


@pytest.mark.parametrize("kind", ["DATETIME", "TEXT"])
def test_a_key_is_found_in_a_sqlite_column_that_has_both_spellings(scratch, kind):
    rows = "('2026-03-01 09:00:00', 0), ('2026-03-01T10:00:00', 0)"
    scratch.execute("d", f"CREATE TABLE t (at {kind}, v INT); INSERT INTO t VALUES {rows}")
    scratch.write("raw/in.csv", "at,v\n2026-03-01T09:00:00,1\n2026-03-01T10:00:00,2\n")
    copy(scratch, "lake:raw/in.csv", "sql:d/t", key="at")
    assert column(scratch, "SELECT v FROM t") == [1, 2]


@pytest.mark.parametrize(("default", "mark"), [("CURRENT_TIMESTAMP", " "), ("NULL", "T")])
def test_an_empty_sqlite_column_is_spelt_as_its_default(scratch, default, mark):
    scratch.execute("d", f"CREATE TABLE t (at DATETIME DEFAULT {default})")
    scratch.write("raw/in.csv", "at\n2026-03-01T10:00:00\n")
    copy(scratch, "lake:raw/in.csv", "sql:d/t")
    assert column(scratch, "SELECT at FROM t") == [f"2026-03-01{mark}10:00:00"]


DOCUMENT = '{"a":1.10,"b":{"c":[{"d":12345678901234567890123}],"e":null}}'
RECORDS = [f'{{"id":1,"Doc":{DOCUMENT}}}', '{"id":2,"Doc":{}}', '{"id":3}']


@pytest.mark.parametrize("dialect", ["sqlite", "postgres"])
def test_an_object_lands_whole_in_a_json_column(scratch, new_connection, dialect):
    db = new_connection(dialect)
    db.script("CREATE TABLE t (id int PRIMARY KEY, doc json)")
    scratch.write("raw/in.jsonl", "\n".join(RECORDS))
    scratch.api("shop", reply(f"[{','.join(RECORDS)}]".encode()))
    for source in ("lake:raw/in.jsonl", "api:shop/rows"):
        db.script("DELETE FROM t")
        copy(scratch, source, db.at("t"), key="id")
        landed = db.rows("SELECT CAST(doc AS text) FROM t ORDER BY id")
        assert landed == [(DOCUMENT,), ("{}",), (None,)]


def test_types_keeps_an_object_whole_at_any_depth_and_under_a_new_name(scratch):
    scratch.write("raw/in.jsonl", RECORDS[0])
    inner = '{"c":[{"d":12345678901234567890123}],"e":null}'
    copy(scratch, "lake:raw/in.jsonl", "sql:d/t", types={"Doc.b": "json"})
    assert scratch.query("d", "SELECT * FROM t") == [{"id": 1, "Doc.a": "1.10", "Doc.b": inner}]
    copy(scratch, "lake:raw/in.jsonl", "sql:d/u", columns="raw=Doc,a=Doc.a", types="raw=json")
    assert scratch.query("d", "SELECT * FROM u") == [{"raw": DOCUMENT, "a": "1.10"}]


def test_a_column_that_a_copy_only_inferred_to_be_json_does_not_stop_flattening(scratch):
    for number, value in enumerate(["[]", '{"a":1}']):
        scratch.write(f"raw/in/{number}.jsonl", f'{{"id":{number},"doc":{value}}}')
        copy(scratch, "lake:raw/in", "sql:d/t", key="id")
    scratch.write("raw/other.jsonl", '{"id":2,"doc":{"a":2}}')
    copy(scratch, "lake:raw/other.jsonl", "sql:d/t", key="id")
    assert column(scratch, "SELECT [doc.a] FROM t ORDER BY id") == [None, 1, 2]


@pytest.mark.parametrize("between", ["table:docs", "lake:raw/docs.jsonl"])
def test_jsonb_comes_back_as_it_left(scratch, new_connection, between):
    db = new_connection("postgres")
    db.script(
        "CREATE TABLE s (id int, doc jsonb); CREATE TABLE t (LIKE s);"
        f"INSERT INTO s VALUES (1, '{DOCUMENT}'), (2, '[1, \"a\"]'), (3, NULL),"
        "(4, '12'), (5, '1.50'), (6, 'true'), (7, '\"12\"'), (8, '\"[1]\"'), (9, '\"a\"')"
    )
    copy(scratch, db.at("s"), between, **({"key": "id"} if between == "table:docs" else {}))
    copy(scratch, between, db.at("t"), columns="id,doc")
    sent, landed = (db.rows(f"SELECT id, doc::text FROM {table} ORDER BY id") for table in "st")
    assert landed == sent


@pytest.mark.parametrize("beside", [None, 5])
def test_a_json_string_stays_a_string_whatever_it_holds(scratch, beside):
    scratch.execute("d", "CREATE TABLE t (id INT, doc json_text)")
    values = ['{"a": 1.0}', "[draft] one", "12", beside]
    lines = (json.dumps({"id": n, "doc": v}) for n, v in enumerate(values))
    scratch.write("raw/in.jsonl", "\n".join(lines))
    copy(scratch, "lake:raw/in.jsonl", "sql:d/t")
    assert list(map(json.loads, column(scratch, "SELECT doc FROM t WHERE id < 3"))) == values[:3]


def test_an_entitys_text_is_json_only_for_a_json_column_and_only_if_it_parses(scratch):
    scratch.write("raw/in.csv", 'id,a,b\n1,"[1, 2]","[1, 2]"\n2,[draft],[draft]\n')
    copy(scratch, "lake:raw/in.csv", "table:docs", key="id")
    copy(scratch, "table:docs", "sql:d/t", columns="doc=a,b", types="doc=json")
    rows = [tuple(row.values()) for row in scratch.query("d", "SELECT doc, b FROM t")]
    assert rows == [("[1,2]", "[1, 2]"), ('"[draft]"', "[draft]")]


def test_a_json_array_fills_an_array_in_postgresql(scratch, new_connection):
    db = new_connection("postgres")
    db.script("CREATE TABLE t (id int, tags text[], ns integer[], days date[])")
    tags = ["a,b", 'say "\\"', "NULL", None, "", " {é}\n"]
    records = [
        {"id": 1, "tags": tags, "ns": [[1, 2], [3, None]]},
        {"id": 2, "tags": [], "ns": "[0:1]={4,5}"},
        {"id": 3, "ns": [1.5]},
        {"id": 4, "days": ["2026-03-01T10:00:00"]},  # PostgreSQL would drop the time.
    ]
    scratch.write("raw/in.jsonl", "\n".join(map(json.dumps, records)))
    run = scratch.run("copy", source="lake:raw/in.jsonl", target=db.at("t"), key="id")
    landed = db.rows("SELECT to_json(tags)::text AS a, ns::text FROM t ORDER BY id")
    assert [(json.loads(a), ns) for a, ns in landed] == [
        (tags, "{{1,2},{3,NULL}}"),
        ([], "[0:1]={4,5}"),
    ]
    assert (run.status, run.rows_rejected) == ("Failed", 2)
