"""Under upsert with a watermark, an older version of a key never replaces a newer one."""

from datetime import timedelta
from pathlib import Path

import pytest

from shared import settings
from shared.copy.incremental import filtering
from shared.monitor.watermarks import WatermarkChange, change_watermarks
from tests.support.databases import DIALECTS


class Landing:
    """Loads one new file at a time into a target, and gives each key's value there."""

    def __init__(self, scratch, db):
        self.scratch, self.db, self.files = scratch, db, 0

    def load(self, *lines, **given):
        self.files += 1
        self.scratch.write(f"raw/in/{self.files}.csv", "\n".join(["id,at,v", *lines, ""]))
        return self.run(**given)

    def run(self, **given):
        target = self.db.at("t") if self.db else "table:landed"
        given = {"source": "lake:raw/in", "key": "id", "watermark": "at"} | given
        run = self.scratch.run("copy", target=target, **given)
        assert run.status == "Succeeded", run.error
        return run

    @property
    def values(self):
        if self.db:
            return [v for (v,) in self.db.rows("SELECT v FROM t ORDER BY id")]
        return [entity["v"] for entity in self.scratch.entities("landed")]


@pytest.fixture(params=[*DIALECTS, "entities"])
def target(request, scratch, new_connection):
    return Landing(scratch, None if request.param == "entities" else new_connection(request.param))


@pytest.fixture(params=["sqlite", "entities"])
def local(request, scratch, new_connection):
    return Landing(scratch, None if request.param == "entities" else new_connection(request.param))


@pytest.mark.parametrize(
    ("old", "new", "future", "types"),
    [
        ("2025-03-01T10:00:00Z", "2025-03-01T10:00:00.5Z", "2062-01-01T00:00:00Z", {}),
        ("2025-03-01T11:00+02:00", "2025-03-01T10:00Z", "2062-01-01T00:00Z", {"at": "text"}),
        ("999999999", "1740823200", "2908432800", {}),
    ],
    ids=["timestamps", "text", "numbers"],
)
def test_a_late_file_changes_only_the_keys_that_it_is_not_behind_on(
    target, old, new, future, types
):
    first = [f"1,{new},a", f"2,{old},a", f"3,{new},a", "4,,a", f"5,{new},a", f"6,{future},a"]
    target.load(*first, types=types)
    late = [f"1,{old},b", f"2,{new},b", f"3,{new},b", f"4,{old},b", "5,,b", f"6,{old},b"]
    run = target.load(*late, f"7,{old},b", types=types)
    assert (target.values, run.rows_written, run.rows_skipped) == (list("abbbbbb"), 6, 1)


def test_a_renamed_watermark_is_compared_and_so_are_another_stream_s_rows(local, scratch):
    columns = "id,v,changed=at"
    local.load("1,2025-03-05,a", columns=columns)
    scratch.write("raw/other.json", '[{"id": 1, "meta": {"at": "2025-03-01"}, "v": "b"}]')
    run = local.run(
        source="lake:raw/other.json", watermark="meta.at", columns="id,v,changed=meta.at"
    )
    assert (local.values, run.rows_written) == (["a"], 0)


@pytest.mark.parametrize("how", ["reload", "reset"])
def test_loading_afresh_takes_a_source_that_was_restored_to_an_earlier_state(local, scratch, how):
    local.load("1,2025-03-05,a")
    scratch.write("raw/in/1.csv", "id,at,v\n1,2025-03-01,b\n")
    local.run()
    assert local.values == ["a"]
    if how == "reset":
        change_watermarks("copy", WatermarkChange(reset=True))
    local.run(reload=how == "reload")
    assert local.values == ["b"]


def test_a_table_s_correction_arrives_even_if_its_wrong_time_has_passed_since(
    local, scratch, monkeypatch
):
    now = settings.now()
    stamp = lambda hours: f"'{now + timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}'"  # noqa: E731
    scratch.execute(
        "erp",
        "CREATE TABLE s (id INT PRIMARY KEY, at TEXT, v TEXT);"
        f"INSERT INTO s VALUES (1, {stamp(-1)}, 'a'), (2, {stamp(2)}, 'a')",
    )
    local.run(source="sql:erp/s")
    scratch.execute("erp", f"UPDATE s SET at = {stamp(1)}, v = 'b' WHERE id = 2")
    monkeypatch.setattr(settings, "now", lambda: now + timedelta(days=1))
    local.run(source="sql:erp/s")
    assert local.values == ["a", "b"]


def test_every_entity_is_compared_whether_the_late_keys_are_few_or_many(storage, scratch):
    target = Landing(scratch, None)
    target.load(*(f"{n},2025-03-05,a" for n in range(300)))
    for keys in ([0, 150, 299, 99], range(300)):
        assert target.load(*(f"{n},2025-03-01,v{len(keys)}" for n in keys)).rows_written == 0


def test_postgresql_s_infinity_gives_way_to_a_real_time(scratch, new_connection):
    target = Landing(scratch, new_connection("postgres"))
    target.db.script(
        "CREATE TABLE t (id INT PRIMARY KEY, at DATE, v TEXT);"
        "INSERT INTO t VALUES (1, 'infinity', 'a'), (2, '2025-03-05', 'a')"
    )
    target.load("1,2025-03-01,b", "2,2025-03-01,b")
    assert target.values == ["b", "a"]


@pytest.mark.parametrize("columns", [{}, {"columns": "at,v"}])
def test_in_table_storage_a_key_s_versions_are_those_of_its_own_partition(scratch, columns):
    lines = ["id,zone,at,v", "1,east,3,a", "1,west,2,b", "1,east,1,old"]
    scratch.write("raw/in/a.csv", "\n".join(lines))
    target = Landing(scratch, None)
    target.run(partition_key="zone", **columns)
    assert target.values == ["a", "b"]


def test_a_late_file_s_new_keys_arrive_however_much_was_loaded_before(local, monkeypatch):
    monkeypatch.setattr(filtering, "ROWS_REMEMBERED", 1)
    local.load(
        "0,2024-01-01,early",
        "1,2025-03-05,a",
        "2,2025-03-09,a",
        "3,2025-03-15,a",
        since="2025-01-01",
    )
    local.load("1,2025-03-01,b", "4,2025-03-01,b", "5,2024-01-01,early")
    assert local.values == list("aaab")


def test_a_late_row_that_was_rejected_arrives_once_it_is_corrected(scratch, new_connection):
    target = Landing(scratch, new_connection("sqlite"))
    target.load("1,2025-03-05,1")
    scratch.write("raw/in/1.csv", "id,at,v\n1,2025-03-05,1\n2,2025-03-01,n/a\n3,2025-03-05,3\n")
    with pytest.raises(AssertionError, match="rejected"):
        target.run()
    scratch.write("raw/in/1.csv", "id,at,v\n1,2025-03-05,1\n2,2025-03-01,2\n3,2025-03-05,3\n")
    target.run()
    assert target.values == [1, 2, 3]


def test_of_equal_watermarks_the_last_file_wins_even_with_a_version_seen_before(local):
    local.load("1,2025-03-01,a", "2,2025-03-09,a")
    for value in "ba":
        local.load(f"1,2025-03-01,{value}")
        assert local.values == [value, "a"]


def test_an_append_does_not_drop_a_late_file_that_is_older_than_it_remembers(scratch, monkeypatch):
    monkeypatch.setattr(filtering, "ROWS_REMEMBERED", 2)
    Path("pipelines.toml").write_text(
        '[feed]\nuses = "copy"\nparams = { source = "lake:raw/in", target = "sql:dw/t" }'
    )

    def load(name, *times, **given):
        scratch.write(f"raw/in/{name}.csv", "at\n" + "".join(f"{at}\n" for at in times))
        run = scratch.run("feed", **{"watermark": "at"} | given)
        return run.error, [row["at"] for row in scratch.query("dw", "SELECT at FROM t ORDER BY 1")]

    scratch.execute("dw", "")
    assert load("a", 20, 30, 40, 50) == (None, [20, 30, 40, 50])
    assert load("full_export", 20, 30, 40, 50, 60) == (None, [20, 30, 40, 50, 60])
    error, rows = load("late", 10, 70)
    assert ("raw/in/late.csv has rows from so far below" in error, len(rows)) == (True, 5)
    assert load("late", 10, 70, watermark=None, mode="append") == (None, list(range(10, 80, 10)))
