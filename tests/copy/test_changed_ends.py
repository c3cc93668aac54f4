"""An incremental copy whose source or target is no longer as its last load left it."""

import csv
import io
from functools import partial
from pathlib import Path

import pytest

from shared import stores
from shared.monitor.watermarks import WatermarkChange, change_watermarks

COUNTED = {
    "sqlite": ("INTEGER PRIMARY KEY AUTOINCREMENT", "DELETE FROM s; DELETE FROM sqlite_sequence"),
    "postgres": ("serial PRIMARY KEY", "TRUNCATE s RESTART IDENTITY"),
    "tsql": ("int IDENTITY PRIMARY KEY", "TRUNCATE TABLE s"),
}


def answer(word):
    change_watermarks("copy", WatermarkChange(**{word: True}))


def landed(scratch, folder="out"):
    texts = (scratch.read(path).decode() for path in scratch.files(folder))
    return "".join(row["v"] for text in texts for row in csv.DictReader(io.StringIO(text)))


@pytest.fixture
def load(scratch):
    def copy(source="sql:src/s", **given):
        given = {"target": "lake:out/s.csv", "watermark": "id"} | given
        return scratch.run("copy", source=source, **given).error or landed(scratch)

    return copy


@pytest.fixture
def change(scratch):
    scratch.execute("src", "CREATE TABLE s (id int PRIMARY KEY, v text, day date)")

    def execute(script="", **rows):
        puts = (f"REPLACE INTO s VALUES ({n}, '{v}', '2026-03-02');" for v, n in rows.items())
        scratch.execute("src", f"{script};{''.join(puts)}")

    return execute


@pytest.mark.parametrize("query", [None, "SELECT id, v FROM s WHERE v <> 'z'"])
def test_a_reseeded_table_asks_but_a_purged_one_does_not(db, load, query):
    load = partial(load, f"sql:{db.name}" if query else db.at("s"), query=query)
    column, reseed = COUNTED[db.dialect]
    db.script(f"CREATE TABLE s (id {column}, v varchar(9))")
    db.script("INSERT INTO s (v) VALUES ('a'), ('b'), ('c'), ('d')")
    load()
    db.script("DELETE FROM s WHERE id > 1; UPDATE s SET v = 'x'")
    assert load() == "abcd"
    db.script(reseed)
    db.script("INSERT INTO s (v) VALUES ('e')")
    assert "--reset" in load()
    db.script("INSERT INTO s (v) VALUES ('f'), ('g'), ('h'), ('i')")
    assert "--reset" in load()
    answer("reset")
    assert load() == "efghi"


def test_with_no_counter_another_row_at_the_top_asks_once(change, load):
    change(a=1, b=2, c=3, d=4, e=5)
    load()
    change("DELETE FROM s", x=2)
    assert "--keep" in load()
    answer("keep")
    assert load() == load() == "abcde"


def test_numbers_that_are_used_again_after_a_restore_arrive(change, load):
    change(a=1, b=2, c=3, d=4, e=5)
    load()
    change("DELETE FROM s WHERE id > 1")
    assert load() == "abcde"
    change(v=2, w=3, x=4, y=5, z=6)
    assert load() == load() == "abcdevwxyz"


def test_a_start_above_every_row_is_no_reseed(change, load):
    change(a=1)
    load()
    change_watermarks("copy", WatermarkChange(set="50"))
    change(b=2)
    assert load() == load() == "a"


@pytest.mark.parametrize(("word", "first"), [("refill", "abc"), ("keep", "c")])
def test_a_deleted_folder_asks(scratch, change, load, word, first):
    def delete():
        for path in scratch.files("out"):
            stores.lake().delete(path)

    change(a=1, b=2)
    load()
    delete()
    change(c=3)
    assert "--refill" in load()
    answer(word)
    assert load() == first
    delete()
    change(d=4)
    assert load() == "d" if word == "keep" else "--refill" in load()


def test_retention_asks_nothing(scratch, change, load):
    for row in [{"a": 1}, {"b": 2}]:
        change(**row)
        load()
    stores.lake().delete(scratch.files("out")[0])
    assert load() == "b"


def test_files_that_a_later_step_moves_on_ask_nothing(scratch, change):
    Path("pipelines.toml").write_text(
        '[p.steps.export]\nuses = "copy"\nsource = "sql:src/s"\ntarget = "lake:out/s.csv"\n'
        'watermark = "id"\n[p.steps.send]\nuses = "move"\nsource = "lake:out/"\n'
        'target = "lake:sent/"\n'
    )
    for row in [{"a": 1}, {"b": 2}]:
        change(**row)
        assert scratch.run("p").error is None
    assert landed(scratch, "sent") == "ab"


@pytest.mark.parametrize("day", ["'2026-03-02'", "NULL"])
def test_a_value_that_changes_back_is_appended_again(change, load, day):
    change(z=0)
    for value in "aba":
        change(f"REPLACE INTO s VALUES (1, '{value}', {day})")
        load(watermark="day")
    assert load(watermark="day") == "zaba"


def test_so_it_is_from_a_file_that_is_exported_again(scratch, load):
    for value in "aba":
        scratch.write("raw/s.csv", f"id,v,day\n0,z,2026-03-02\n1,{value},2026-03-02\n")
        found = load("lake:raw/s.csv", watermark="day")
    assert found == "zaba"


def test_and_from_an_api_but_not_for_a_row_that_it_skipped_once(scratch, load):
    for values in ["za", "-b", "za"]:
        rows = [{"id": n, "v": v, "day": "2026-03-02"} for n, v in enumerate(values) if v != "-"]
        scratch.api("shop", {"/s": rows})
        found = load("api:shop/s", watermark="day", watermark_param="since")
        change_watermarks("copy", WatermarkChange(keep=True))  # It is at another port each time.
    assert found == "zaba"


def test_a_row_that_was_only_missing_is_not_doubled(scratch, change, load):
    for script, rows in [("", {"a": 1}), ("DELETE FROM s", {}), ("", {"a": 1})]:
        change(script, **rows)
        assert load(watermark="day") == "a"


def test_a_row_that_an_export_left_out_is_not_doubled(scratch, load):
    for row in ["1,a", "2,b", "1,a"]:
        scratch.write("raw/s.csv", f"id,v,day\n{row},2026-03-02\n")
        found = load("lake:raw/s.csv", watermark="day")
    assert found == "ab"


def test_a_reload_from_a_later_start_keeps_the_history(change, load):
    change(a=1, b=2, c=3)
    assert load(since=2) == load(since=2, reload=True) == "bc"
    assert "would remove" in load(since=3, reload=True)
    answer("reset")
    assert load(since=3) == "c"


@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
def test_a_dates_snapshot_is_not_added_twice(scratch, db, change):
    def take(day, **given):
        given |= {"mode": "append", "add_columns": "taken={run_date}", "run_date": day}
        return scratch.run("copy", source="sql:src/s", target=db.at("t"), **given)

    change(a=1)
    assert [take(day).rows_written for day in ["2026-03-01", "2026-03-02"]] == [1, 1]
    assert "only_new=false" in take("2026-03-01").error
    db.script("DELETE FROM t WHERE taken = '2026-03-01'")
    assert take("2026-03-01").rows_written == take("2026-03-01", only_new=False).rows_written == 1


@pytest.mark.parametrize("target", ["sql:dw/t", "lake:out/{run_date}/t.csv"])
def test_nor_are_the_rows_that_a_query_picks_by_date(scratch, target):
    def take(day):
        given = {"query": "SELECT * FROM s WHERE day = {run_date}", "mode": "append"}
        return scratch.run("copy", source="sql:src", target=target, run_date=day, **given)

    scratch.execute("src", "CREATE TABLE s (day date); INSERT INTO s VALUES ('2026-03-01')")
    assert [take(day).rows_written for day in ["2026-03-01", "2026-03-02"]] == [1, 0]
    scratch.execute("src", "INSERT INTO s VALUES ('2026-03-02')")
    assert take("2026-03-02").rows_written == 1
    assert "only_new=false" in str(take("2026-03-01").error)


def test_nor_is_it_in_files(change, load):
    change(a=1)
    given = {"watermark": None, "mode": "append", "add_columns": "taken={run_date}"}
    assert load(**given, run_date="2026-03-01") == "a"
    assert "twice" in load(**given, run_date="2026-03-01")


@pytest.mark.parametrize(
    ("sign", "copies", "is_green"), [("=", "a", True), ("=", "ab", True), ("<", "a", False)]
)
def test_a_step_may_delete_that_date_first(scratch, change, sign, copies, is_green):
    change(a=1)
    scratch.execute("dw", "CREATE TABLE t (v text, taken date)")
    steps = [
        f'[p.steps.{name}]\nuses = "copy"\nsource = "sql:src"\ntarget = "sql:dw/t"\n'
        f'query = "SELECT \'{name}\' AS v FROM s"\nmode = "append"\n'
        'add_columns = { taken = "{run_date}" }\n'
        for name in copies
    ]
    Path("pipelines.toml").write_text(
        '[p.steps.clear]\nuses = "sql"\ndatabase = "dw"\n'
        f'query = "DELETE FROM t WHERE taken {sign} {{run_date}}"\n{"".join(steps)}'
    )
    assert [scratch.run("p").error is None for _ in "12"] == [True, is_green]
    assert len(scratch.query("dw", "SELECT * FROM t")) == len(copies)
