"""An upsert loses no row to another that only looks like it, and adds none beside its twin."""

import json
import random
import unicodedata

import pytest

from shared.copy.sinks import sql_keys, table_keys
from shared.copy.upserts import repeated_keys
from shared.sql import sqlite_bulk
from tests.copy.test_sql_sink import IGNORES_CASE


@pytest.fixture
def deliver(scratch):
    """Lands some files, and upserts what is new."""

    def land(target, *texts, **given):
        for text in texts:
            ending = "json" if text.startswith("[") else "csv"
            scratch.write(f"raw/in/{len(scratch.files('raw/in'))}.{ending}", text)
        return scratch.run("copy", source="lake:raw/in", target=target, **{"key": "id"} | given)

    return land


@pytest.mark.parametrize("key", ["id", "k, id"])
@pytest.mark.parametrize("given", [{}, {"watermark": "w"}])
def test_a_higher_primary_key_is_no_newer_version(scratch, db, key, given):
    db.script(f"CREATE TABLE s (id int NOT NULL, k int NOT NULL, w int, PRIMARY KEY ({key}))")
    db.script("INSERT INTO s VALUES (1, 1, 5), (2, 1, 5), (3, 2, 5)")
    ends = {"source": db.at("s"), "target": db.at("t"), "key": "k"}
    assert "different rows for the key 1" in scratch.run("copy", **ends, **given).error
    assert scratch.run("copy", **ends, watermark="id").error is None
    assert db.text("t") == [("2", "1", "5"), ("3", "2", "5")]


def test_a_higher_partition_is_no_newer_version(scratch, deliver):
    deliver("table:lines", "o,id,v\n1,1,a\n2,1,b\n", partition_key="o")
    ends = {"source": "table:lines", "target": "sql:dw/t"}
    assert "different rows for the key 1" in scratch.run("copy", **ends, key="id").error
    assert scratch.run("copy", **ends, key="o,id").rows_written == 2


@pytest.mark.parametrize("twice", [None, "k0", "k77", "k99"])
def test_a_repeated_key_is_found_among_more_than_are_held_in_memory(scratch, monkeypatch, twice):
    monkeypatch.setattr(repeated_keys, "KEYS_IN_MEMORY", 20)
    monkeypatch.setattr(repeated_keys, "_SAMPLED_EVERY", 5)
    keys = [f"k{n}" for n in random.Random(1).sample(range(100), 100)] + [twice or "new"]
    values = ", ".join(f"({n}, '{key}')" for n, key in enumerate(keys))
    scratch.execute(
        "src", f"CREATE TABLE s (id INT PRIMARY KEY, k TEXT); INSERT INTO s VALUES {values}"
    )
    run = scratch.run("copy", source="sql:src/s", target="sql:dw/t", key="k")
    assert f"for the key {twice}," in run.error if twice else run.rows_written == 101


@pytest.mark.parametrize("target", ["sql:dw/t", "table:codes"])
@pytest.mark.parametrize("given", [{}, {"watermark": "v"}])
@pytest.mark.parametrize(
    "text", ["id,v\nA,1\nA ,2\n", json.dumps([{"id": "é", "v": 1}, {"id": "e\u0301", "v": 2}])]
)
def test_two_keys_of_a_file_are_not_tidied_into_one(deliver, target, given, text):
    assert "set exact_keys=true" in deliver(target, text, **given).error
    assert deliver(target, exact_keys=True, **given).rows_written == 2


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [("int", "007", "7"), ("decimal(5,2)", "1.1", "1.10"), ("date", "2026-01-20", "20/01/2026")],
)
def test_two_keys_of_a_file_do_not_become_one_by_their_type(deliver, db, kind, one, other):
    db.script(f"CREATE TABLE t (id {kind} PRIMARY KEY, v int)")
    error = deliver(db.at("t"), f"id,v\n{one},1\n{other},2\n").error
    assert all(word in error for word in (f"'{one}'", f"'{other}'", "exact_keys=false"))
    assert db.text("t") == db.staging_tables() == []
    assert deliver(db.at("t"), exact_keys=False).error is None
    assert db.rows("SELECT v FROM t") == [(2,)]


def test_two_keys_of_a_file_do_not_become_one_entity(deliver):
    assert "'1' and '1.0'" in deliver("table:codes", "id,v\n1,a\n1.0,b\n").error


def test_a_code_and_a_number_do_not_become_one_even_from_two_files(deliver, db):
    db.script("CREATE TABLE t (id int PRIMARY KEY, v int)")
    assert "'007' and '7'" in deliver(db.at("t"), "id,v\n007,1\n", "id,v\n7,2\n").error


@pytest.mark.parametrize("lines", ["abc,1\nABC,2", "abc,1\nABC,1\nABC,2"])
def test_two_keys_of_a_file_do_not_become_one_by_their_collation(deliver, db, lines):
    db.script(**IGNORES_CASE)
    assert "'abc' and 'ABC'" in deliver(db.at("t"), f"id,v\n{lines}\n").error
    assert deliver(db.at("t"), exact_keys=False).error is None
    assert db.text("t") == [("ABC", "2")]


@pytest.mark.parametrize("other", ["a ", "A"])
@pytest.mark.parametrize(
    "files", [["a,2\n{},2"], ["a,1", "{},2"], ["{0},1\n{0},2"], ["a,1\n{},2\na,2"]], ids=str
)
def test_a_spelling_that_loses_nothing_is_no_fault(deliver, scratch, other, files):
    scratch.execute("dw", IGNORES_CASE["sqlite"])
    assert deliver("sql:dw/t", *(f"id,v\n{each.format(other)}\n" for each in files)).error is None
    assert scratch.query("dw", "SELECT v FROM t") == [{"v": 2}]


@pytest.mark.parametrize(
    "stored", ["pé ", " pé", "pé\t", "pé\xa0", unicodedata.normalize("NFD", "pé")]
)
def test_a_tidy_key_is_not_added_beside_an_untidy_one(deliver, db, stored):
    if db.dialect == "tsql" and (stored == "pé " or "é" not in stored):
        pytest.skip("SQL Server ignores trailing spaces, and can't compose accents")
    assert deliver(db.at("t"), f'id,v\n"{stored}",1\n', exact_keys=True).error is None
    assert f"has the key {stored!a}" in deliver(db.at("t"), "id,v\npé,2\n").error
    assert deliver(db.at("t"), exact_keys=True).error is None
    assert len(db.text("t")) == 2


def test_an_untidy_key_that_gets_no_new_twin_is_no_fault(deliver, db):
    db.script("CREATE TABLE t (id varchar(9), n int, v int, PRIMARY KEY (id, n))")
    db.script("INSERT INTO t VALUES (' p', 1, 0), (' q', 1, 0), ('q', 1, 0)")
    assert deliver(db.at("t"), "id,n,v\np,2,1\nq,1,1\n", key="id,n").error is None
    assert "has the key ' p'" in deliver(db.at("t"), "id,n,v\np,1,1\n", key="id,n").error
    assert len(db.text("t")) == 4


@pytest.mark.parametrize("stored", ["p ,a,1", "p\t,a,1", "p, a,1", "p,a,1\xa0"])
def test_a_tidy_key_is_not_added_beside_an_untidy_entity(deliver, scratch, stored):
    keys = {"key": "id,n", "partition_key": "part"}
    deliver("table:codes", f"id,n,part\n{stored}\nq ,a,1\nq,a,1\n", exact_keys=True, **keys)
    assert deliver("table:codes", "id,n,part\nq,a,1\np,a,2\n", **keys).error is None
    assert "land beside it" in deliver("table:codes", "id,n,part\nr,a,1\np,a,1\n", **keys).error
    assert len(scratch.entities("codes")) == 4


@pytest.mark.parametrize("target", ["sql:dw/t", "table:codes"])
def test_a_big_table_is_searched_again_once_a_copy_may_have_added_such_keys(
    deliver, monkeypatch, target
):
    monkeypatch.setattr(sql_keys, "_ROWS_SEARCHED_QUICKLY", 1)
    monkeypatch.setattr(table_keys, "_SEARCHED_QUICKLY", 1)
    assert deliver(target, "id,v\na,1\nb,1\n").error is None
    assert deliver(target, "id,v\np ,1\n", exact_keys=True).error is None
    assert deliver(target, "id,v\nc,1\n").error is None
    assert "has the key 'p '" in deliver(target, "id,v\np,2\n").error


def test_a_key_that_another_program_added_is_found(deliver, db):
    assert deliver(db.at("t"), "id,v\nabc,1\n").error is None
    db.script("INSERT INTO t VALUES (' p', 1)")
    assert "has the key ' p'" in deliver(db.at("t"), "id,v\np,2\n").error


def test_a_table_of_tidy_keys_is_not_read_whole_by_each_load(deliver, scratch, monkeypatch):
    monkeypatch.setattr(sql_keys, "_ROWS_SEARCHED_QUICKLY", 2)
    deliver("sql:dw/t", "id,v\n" + "".join(f"é{n},1\n" for n in range(50)))
    seen = []
    monkeypatch.setattr(sqlite_bulk, "tidy", lambda key: seen.append(key) or key)
    assert deliver("sql:dw/t", "id,v\np,2\n").rows_written == 1
    assert len(seen) == 2
