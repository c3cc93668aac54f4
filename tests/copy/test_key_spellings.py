"""An upsert loses no row to another that only looks like it."""

import json
import random

import pytest

from shared.copy.upserts import repeated_keys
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
