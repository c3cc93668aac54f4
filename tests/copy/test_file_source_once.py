"""A folder's files load once each, in order, whatever then becomes of them."""

import gzip
import json
import os
import random
from pathlib import Path

import pytest

from local.checks import findings
from shared import sql, stores
from shared.copy.files import loaded_files
from shared.copy.sources import file_archive, files
from shared.errors import PermanentError
from shared.monitor.watermarks import WatermarkChange, change_watermarks
from tests.support.file_stores import contents, write
from tests.support.helpers import items, paths, put, read
from tests.test_watch import tick

TARGET = "sql:dw/Sales"


@pytest.fixture(autouse=True)
def warehouse(isolated):
    sql.server().create("dw")


@pytest.fixture
def load(run):
    def step(status="Succeeded", **parameters):
        given = {"source": "lake:raw/in", "target": TARGET} | parameters
        done = run("copy", **given if "key" in given else {"mode": "append"} | given)
        item = next(iter(items(done).values()))
        assert done.status == status, item.error
        return item

    return step


def landed(columns="n"):
    with sql.connect("dw") as database:
        rows = list(database.select(f"SELECT {columns} FROM Sales ORDER BY 1"))
    return (
        [row[columns] for row in rows] if "," not in columns else [tuple(r.values()) for r in rows]
    )


def move(old, new):
    """As in Blob Storage, where the file gets a new time."""
    put(new, read(old))
    stores.lake().delete(old)


def age(path, days):
    file = stores.lake().root / path
    os.utime(file, (file.stat().st_mtime - days * 86400,) * 2)


def test_each_file_loads_once(storage, load):
    put("raw/in/a.csv", "n\n1\n")
    load()
    put("raw/in/b.csv", "n\n2\n")
    assert load().rows_written == 1
    assert "No file is new" in load().output["note"]
    assert landed() == [1, 2]


@pytest.mark.parametrize("path", ["raw/in/a.csv", "raw/in/done/a.csv", "raw/in/first.csv"])
def test_a_file_that_is_uploaded_again_moved_or_renamed_is_not_loaded_again(load, path):
    put("raw/in/a.csv", "n\n1\n")
    load()
    stores.lake().delete("raw/in/a.csv")
    put(path, "n\n1\n")
    assert "only uploaded again or moved" in load().output["note"]
    load()
    assert landed() == [1]


def test_different_files_that_are_equal_all_load(load):
    put("raw/in/north.csv", "n\n1\n")
    load()
    put("raw/in/south.csv", "n\n1\n")
    put("raw/in/stock-01.csv", "n\n2\n")
    load()
    move("raw/in/stock-01.csv", "raw/in/stock-02.csv")  # The next day's, as the last expires.
    load()
    assert landed() == [1, 1, 2, 2]


def test_a_file_that_is_moved_aside_makes_way_for_a_new_one(load):
    put("raw/in/a.csv", "n\n1\n")
    load()
    move("raw/in/a.csv", "raw/in/done/a.csv")
    put("raw/in/a.csv", "n\n2\n")
    load()
    assert landed() == [1, 2]


@pytest.mark.parametrize(("meaning", "rows"), [("new", [1, 1, 2, 3, 9]), ("corrected", [1, 3, 9])])
def test_a_changed_file_fails_until_changed_files_says_what_that_means(load, meaning, rows):
    def delivered():
        return sorted(int(n) for path in paths("out") for n in read(path).split()[1:])

    put("raw/in/a.csv", "n\n1\n2\n")
    load(target="lake:out/n.csv")
    put("raw/in/a.csv", "n\n1\n3\n")
    put("raw/in/b.csv", "n\n9\n")
    assert "changed_files" in load("Failed", target="lake:out/n.csv").error
    assert delivered() == [1, 2, 9]
    load(target="lake:out/n.csv", changed_files=meaning)
    assert delivered() == rows


@pytest.mark.parametrize(
    ("name", "first", "more"),
    [
        ("a.csv", "n\n1\n", "1\n2\n"),
        ("a.csv", "n\r\n1", "\r\n1\r\n2"),
        ("a.jsonl", '{"n":1}\n', '{"n":1}\n{"n":2}\n'),
    ],
)
def test_a_file_that_has_only_grown_gives_its_new_rows(load, name, first, more):
    put(f"raw/in/{name}", first)
    load()
    put(f"raw/in/{name}", first + more)
    load()
    assert landed() == [1, 1, 2]


@pytest.mark.parametrize(
    ("name", "given", "rows"),
    [
        ("log-old.csv", {}, [1, 2]),
        ("log-old.csv", {"changed_files": "new"}, [1, 1, 2]),
        ("log2.csv", {}, [1, 1, 2]),
    ],
)
def test_a_file_that_has_grown_and_been_renamed_gives_its_new_rows(load, name, given, rows):
    put("raw/in/log1.csv", "n\n1\n")
    load(**given)
    put("raw/in/log1.csv", "n\n1\n2\n")
    move("raw/in/log1.csv", f"raw/in/{name}")
    load(**given)
    load(**given)
    assert landed() == rows


def test_a_last_line_that_has_grown_is_a_change(load):
    put("raw/in/a.csv", "n\n12")
    load()
    put("raw/in/a.csv", "n\n1250\n7\n")
    assert "changed_files" in load("Failed").error


def test_a_faulty_file_stops_no_other_and_loads_once_it_is_mended(load):
    put("raw/in/a.csv", "n,m\n1,1\n2\n")
    put("raw/in/b.csv", "n,m\n3,3\n")
    load("Failed")
    assert landed() == [3]
    put("raw/in/a.csv", "n,m\n1,1\n2,2\n")
    load()
    assert landed() == [1, 2, 3]


def test_a_file_that_is_overwritten_in_mid_run_loads_no_mixture(load, monkeypatch):
    put("raw/in/a.csv", "n\n1\n")
    plan = files.FilesSource.plan
    with monkeypatch.context() as patch:
        overwrite = lambda *a: (plan(*a), put("raw/in/a.csv", "n\n2\n"))[0]  # noqa: E731
        patch.setattr(files.FilesSource, "plan", overwrite)
        assert "changed or removed during the run" in load("Failed").error
    assert load().output["version"] == stores.lake().stat("raw/in/a.csv").version
    assert landed() == [2]


def test_the_last_file_to_arrive_wins_a_key_and_one_sent_again_does_not(load):
    put("raw/in/march.csv", "id,n\n1,1250\n")
    load(key="id")
    put("raw/in/april.csv", "id,n\n1,0\n")
    load(key="id")
    put("raw/in/march.csv", "id,n\n1,1250\n")
    load(key="id")
    assert landed() == [0]


def march_then_april(load):
    put("raw/in/march.csv", "id,n\n1,1250\n2,5\n")
    load(key="id")
    put("raw/in/april.csv", "id,n\n1,0\n")
    load(key="id")


@pytest.mark.parametrize(("meaning", "first"), [("corrected", 0), ("new", 1250)])
def test_a_changed_file_that_would_undo_a_later_one_asks_what_it_is(load, meaning, first):
    march_then_april(load)
    put("raw/in/march.csv", "id,n\n1,1250\n2,6\n")
    error = load("Failed", key="id").error
    assert all(word in error for word in ("changed_files", "march.csv", "april.csv", "key 1"))
    assert landed() == [0, 5]
    for given in ({"changed_files": meaning}, {}):
        load(key="id", **given)
        assert landed("id, n") == [(1, first), (2, 6)]


def test_a_correction_that_no_later_file_contradicts_loads_and_keeps_its_place(load):
    march_then_april(load)
    put("raw/in/march.csv", "id,n\n2,6\n")
    load(key="id")
    assert landed() == [0, 6]
    put("raw/in/march.csv", "id,n\n1,9\n2,6\n")
    assert "changed_files" in load("Failed", key="id").error


def test_a_correction_needs_the_later_files(load):
    march_then_april(load)
    stores.lake().delete("raw/in/april.csv")
    put("raw/in/march.csv", "id,n\n1,1250\n2,6\n")
    assert "Put raw/in/april.csv back" in load("Failed", key="id").error
    load(key="id", changed_files="new")
    assert landed() == [6, 1250]


def test_a_file_that_is_overwritten_every_day_wins_over_earlier_ones(load):
    march_then_april(load)
    for n in (7, 8, 9):
        put("raw/in/latest.csv", f"id,n\n1,{n}\n")
        assert (load(key="id").rows_read, landed()) == (1, [5, n])


def test_lines_added_to_an_earlier_file_are_the_last_to_arrive(load):
    march_then_april(load)
    put("raw/in/march.csv", "id,n\n1,1250\n2,5\n2,6\n")
    load(key="id")
    assert landed() == [0, 6]


def test_one_name_may_return_to_an_earlier_state(load):
    for n in (1, 2, 1):
        put("raw/in/a.csv", f"id,n\n1,{n}\n")
        load(key="id")
        assert landed() == [n]


@pytest.mark.parametrize(("order", "winner"), [("name", 1250), ("modified", 0)])
def test_where_name_and_age_disagree_about_a_key_it_asks_for_file_order(load, order, winner):
    put("raw/in/march.csv", "id,n\n1,1250\n")
    put("raw/in/april.csv", "id,n\n1,0\n")
    age("raw/in/march.csv", 30)
    assert "file_order" in load("Failed", key="id").error
    load(key="id", file_order=order)
    assert landed() == [winner]


def test_files_that_agree_need_no_file_order(load):
    put("raw/in/b.csv", "id,n\n1,5\n2,6\n")
    put("raw/in/a.csv", "id,n\n1,5\n3,7\n")
    age("raw/in/b.csv", 1)
    load(key="id")
    assert landed() == [5, 6, 7]


@pytest.mark.parametrize("order", [{}, {"file_order": "name"}, {"file_order": "modified"}])
def test_an_older_file_that_comes_late_overwrites_no_newer_row(load, order):
    put("raw/in/02.csv", "id,n\n1,20\n")
    load(key="id", **order)
    put("raw/in/01.csv", "id,n\n1,10\n2,11\n")
    age("raw/in/01.csv", 1)
    load(key="id", **order)
    assert landed("id, n") == [(1, 20), (2, 11)]


def test_a_late_file_fails_if_the_newer_one_has_gone(load):
    given = {"key": "id", "file_order": "name", "archive": "lake:raw/done"}
    put("raw/in/02.csv", "id,n\n1,20\n")
    load(**given)
    put("raw/in/01.csv", "id,n\n1,10\n2,11\n")
    assert "Put raw/in/02.csv back" in load("Failed", **given).error
    move("raw/done/02.csv", "raw/in/02.csv")
    load(**given)
    assert (landed("id, n"), paths("raw/in")) == ([(1, 20), (2, 11)], [])


def test_a_watermark_sifts_the_rows_of_a_file_that_is_exported_afresh(load):
    put("raw/in/a.csv", "n\n2\n1\n")
    load(watermark="n")
    put("raw/in/a.csv", "n\n3\n2\n1\n")
    load(watermark="n")
    assert landed() == [1, 2, 3]


def test_archive_takes_loaded_files_over_no_other_and_is_not_read_again(storage, load):
    for n in (1, 2, 3):
        put("raw/in/eu/a.csv", f"n\n{n}\n")
        load(archive="lake:raw/in/done")
    put("raw/in/eu/b.csv", "n\n3\n")
    put("raw/in/bad.csv", 'n\n"')
    load("Failed", archive="lake:raw/in/done")
    assert landed() == [1, 2, 3, 3]
    assert sorted(map(read, paths("raw/in/done/eu"))) == [b"n\n%d\n" % n for n in (1, 2, 3, 3)]
    assert [path for path in paths("raw/in") if "/done/" not in path] == ["raw/in/bad.csv"]


def test_the_next_of_an_archived_series_is_read_once(load, monkeypatch):
    put("raw/in/day-1.csv", "n\n1\n")
    load(archive="lake:raw/done")
    put("raw/in/day-2.csv", "n\n2\n3\n")
    opened, lake = [], type(stores.lake())
    real = lake.open
    monkeypatch.setattr(lake, "open", lambda *given: opened.append(given[1]) or real(*given))
    monkeypatch.setattr(file_archive, "move_file", lambda *_: None)
    load(archive="lake:raw/done")
    assert (landed(), opened.count("raw/in/day-2.csv")) == ([1, 2, 3], 2)  # One is for its end.


def test_a_file_that_is_sent_again_after_archiving_is_only_archived(load):
    for _ in range(2):
        put("raw/in/a.csv", "n\n1\n")
        load(archive="lake:raw/done/{run_date:%Y/%m}")
    assert (landed(), paths("raw/in"), len(paths("raw/done"))) == ([1], [], 1)


@pytest.mark.parametrize(
    ("order", "winner"), [({}, 1), ({"file_order": "modified"}, 1), ({"file_order": "name"}, 2)]
)
def test_under_upsert_an_archived_file_that_is_sent_again_arrives_anew(
    storage, load, order, winner
):
    for name, n in [("a", 1), ("b", 2), ("a", 1)]:
        put(f"raw/in/{name}.csv", f"id,n\n1,{n}\n")
        load(key="id", archive="lake:raw/done", **order)
    assert (landed(), paths("raw")) == ([winner], ["raw/done/a.csv", "raw/done/b.csv"])


def test_of_two_files_with_one_time_the_later_to_arrive_wins(load):
    for name, n in [("b", 1), ("a", 2)]:
        put(f"raw/in/{name}.csv", f"id,n\n1,{n}\n")
        os.utime(stores.lake().root / f"raw/in/{name}.csv", (1e9, 1e9))
        load(key="id", file_order="modified")
        assert landed() == [n]


def test_a_watched_upsert_takes_an_archived_file_that_is_sent_again(host):
    watch("raw/in", 'params.key = "id"\nparams.archive = "lake:raw/done"')
    for name, n in [("a", 1), ("b", 2), ("a", 1)]:
        put(f"raw/in/{name}.csv", f"id,n\n1,{n}\n")
        tick(host)
        assert landed() == [n]


def test_a_crash_before_archiving_only_delays_it_and_a_newer_version_stays(load, monkeypatch):
    def crash(*_):
        raise PermanentError("Cut off.")

    put("raw/in/a.csv", "n\n1\n")
    put("raw/in/b.csv", "n\n2\n")
    with monkeypatch.context() as patch:
        patch.setattr(file_archive, "move_file", crash)
        load("Failed", archive="lake:raw/done")
    put("raw/in/b.csv", "n\n3\n")
    assert "changed_files" in load("Failed", archive="lake:raw/done").error
    assert (landed(), paths("raw")) == ([1, 2], ["raw/done/a.csv", "raw/in/b.csv"])


def test_a_file_that_grew_before_it_was_archived_may_be_renamed(load, monkeypatch):
    put("raw/in/a.csv", "n\n1\n")
    with monkeypatch.context() as patch:
        patch.setattr(file_archive, "move_file", lambda *_: put("raw/in/a.csv", "n\n1\n2\n"))
        load(archive="lake:raw/done")
    move("raw/in/a.csv", "raw/in/other.csv")
    load(archive="lake:raw/done")
    assert landed() == [1, 2]


def test_a_failed_reload_does_not_put_a_new_file_before_the_loaded_ones(load):
    put("raw/in/a.csv", "id,n\n1,1\n")
    load(key="id")
    put("raw/in/b.csv", "id,n\n1,2\n")
    load("Failed", key="id", reload=True, expect={"min_rows": 9})
    load(key="id")
    assert landed() == [2]


def test_reload_would_not_drop_the_rows_of_archived_files(load):
    put("raw/in/a.csv", "n\n1\n")
    load(archive="lake:raw/done")
    put("raw/in/b.csv", "n\n2\n")
    assert "Move them back" in load("Failed", archive="lake:raw/done", reload=True).error
    assert landed() == [1]


def test_a_reset_that_would_drop_archived_rows_can_be_taken_back(load):
    put("raw/in/a.csv", "n\n1\n")
    load(archive="lake:raw/done")
    change_watermarks("copy", WatermarkChange(reset=True))
    put("raw/in/b.csv", "n\n2\n")
    assert "--keep" in load("Failed", archive="lake:raw/done").error
    change_watermarks("copy", WatermarkChange(keep=True))
    load(archive="lake:raw/done")
    assert landed() == [1, 2]


@pytest.mark.parametrize("archive", [None, "lake:raw/done"])
@pytest.mark.parametrize("together", [False, True])
def test_an_export_of_the_month_to_date_is_not_appended_whole_again(load, together, archive):
    put("raw/in/s_01.csv", "n\n1\n2\n3\n")
    together or load(archive=archive)
    put("raw/in/s_02.csv", "n\n1\n2\n3\n4\n")
    put("raw/in/s_03.csv", "n\n1\n2\n3\n4\n5\n")
    put("raw/in/s_04.csv", "n\n1\n2\n3\n6\n7\n8\n")
    assert "repeats rows of" in load("Failed", archive=archive).error
    assert sorted(landed()) == [1, 1, 2, 2, 3, 3, 6, 7, 8]
    load(archive=archive, changed_files="new")
    assert len(landed()) == 18


def export(name, numbers):
    records = [{"n": n} for n in numbers]
    lines = "".join(f"{n}\n" for n in numbers)
    put(f"raw/in/{name}", json.dumps(records) if name.endswith(".json") else f"n\n{lines}")


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("first", "second", "names", "archive"),
    [
        (range(7), range(1, 8), ("s_01.csv", "s_02.csv"), None),
        (range(700), range(100, 800), ("s_01.json", "s_02.json"), "lake:raw/done"),
        (range(700), range(688, 1400), ("sales.csv", "sales.csv"), "lake:raw/done"),
        (range(15), range(20), ("sales.csv", "sales with March.csv"), None),
    ],
)
def test_a_rolling_export_is_not_appended_again(load, first, second, names, archive, order):
    export(names[0], first[::order])
    load(archive=archive, add_columns="shop=north")
    export(names[1], second[::order])
    error = load("Failed", archive=archive, add_columns="shop=north").error
    assert f"repeats rows of raw/in/{names[0]}" in error
    assert landed() == list(first)


def test_so_is_one_of_dated_rows_in_any_order(load):
    def week(first):
        days = range(first, first + 7)
        rows = "".join(f"{store},2026-03-0{day}\n" for store in range(30) for day in days)
        put(f"raw/in/s_{first}.csv", f"n,day\n{rows}")

    week(1)
    load()
    week(2)
    assert "repeats rows of" in load("Failed").error
    assert len(landed()) == 210


def test_rolling_exports_do_not_replace_a_table_with_doubled_rows(load):
    export("s_01.csv", range(40))
    export("s_02.csv", range(20, 60))
    assert "repeats rows of" in load("Failed", mode="replace").error
    load(key="n")
    assert landed() == list(range(60))


@pytest.mark.parametrize(
    "second",
    [
        range(40),
        [*range(20), 99, *range(21, 40)],
        random.Random(1).choices(range(40), k=40),
        [38, 39, 50],
        [5] * 30,
    ],
    ids=["unchanged", "one row edited", "few values", "two by chance", "all alike"],
)
def test_files_that_only_share_some_rows_all_load(load, second):
    export("s_00.csv", [5] * 20)
    export("s_01.csv", range(40))
    load()
    export("s_02.csv", second)
    load()
    assert landed() == sorted([*[5] * 20, *range(40), *second])


@pytest.mark.parametrize(
    ("first", "then", "rows"),
    [
        ({}, {"watermark": "n", "reload": True}, [1, 2, 3, 4]),
        ({"add_columns": "day={run_date}"}, {}, [1, 1, 2, 2, 3, 3, 4]),
    ],
)
def test_cumulative_exports_load_by_a_watermark_or_as_snapshots(load, first, then, rows):
    put("raw/in/s_01.csv", "n\n1\n2\n3\n")
    load(**first)
    put("raw/in/s_02.csv", "n\n1\n2\n3\n4\n")
    load(**first, **then)
    assert sorted(landed()) == rows


def test_the_record_does_not_grow_with_files_that_have_gone(load, monkeypatch):
    monkeypatch.setattr(loaded_files, "GONE_REMEMBERED", 2)
    remembered = []
    monkeypatch.setattr(files.FilesSource, "after_commit", lambda _, m: remembered.append(m))
    for n in range(5):
        put(f"raw/in/{n}.csv", f"n\n{n}\n")
        load()
        stores.lake().delete(f"raw/in/{n}.csv")
    assert (landed(), len(remembered[-1]["files"])) == ([0, 1, 2, 3, 4], 3)


def test_each_day_of_a_dated_source_loads_once(load):
    for day in (1, 2):
        put(f"raw/in/2025-01-0{day}/a.csv", "n\n7\n")
    for day in (1, 2, 1):
        load(source="lake:raw/in/{run_date}", run_date=f"2025-01-0{day}")
    assert landed() == [7, 7]


def watch(folder, more=""):
    Path("pipelines.toml").write_text(
        f'samples = false\n[sales]\nuses = "copy"\nwatch = "{folder}"\nparams.target = "{TARGET}"\n'
        + more
    )


def test_a_watched_copy_adds_all_that_is_new_as_one_stream_with_manual_runs(host, run):
    watch("raw/in")
    for n in range(3):
        put(f"raw/in/{n}.csv", f"n\n{n}\n")
    assert [each.rows_written for each in tick(host)] == [3]
    assert tick(host) == []
    stores.lake().delete("raw/in/0.csv")
    put("raw/in/3.csv", "n\n3\n")
    assert run("sales").rows_written == 1
    put("raw/in/4.csv", "n\n4\n")
    tick(host)
    assert landed() == [0, 1, 2, 3, 4]


def test_the_sweep_watches_another_store(host, tmp_path, monkeypatch):
    (tmp_path / "drop").mkdir()
    monkeypatch.setenv("FILES__PARTNER__URL", tmp_path.as_uri())
    watch("files:partner/drop")
    for n in range(2):
        (tmp_path / f"drop/{n}.csv").write_text(f"n\n{n}\n")
        os.utime(tmp_path / f"drop/{n}.csv", (1e9 + n, 1e9 + n))
        assert [each.rows_written for each in tick(host)] == [1]
    assert (landed(), tick(host)) == ([0, 1], [])


def test_check_tries_the_source_and_the_target():
    watch("raw/in")
    found = lambda: {f.subject: f for f in findings(alert=False, built_in=False)}  # noqa: E731
    assert found()["Source of sales"].result == "failed"
    put("raw/in/a.csv", "n\n1\n")
    assert found()["Source of sales"].detail == "1 file."
    assert found()["Target of sales"].result == "ok"


def test_an_archive_of_dates_among_the_source_s_files_is_refused(load):
    put("raw/in/a.csv", "n\n1\n")
    assert "sub-folder with a fixed name" in load("Failed", archive="lake:raw/in/{run_date}").error
    load(archive="lake:raw/in/done/{run_date}")
    assert (load(archive="lake:raw/in/done/{run_date}").rows_read, landed()) == (0, [1])


def test_an_archive_below_a_source_is_not_read_by_another_address(load, add_store):
    inbox = add_store("file", "inbox")
    add_store("file", "again", URL=Path("inbox").resolve().as_uri())
    write(inbox, {"a.csv": "n\n1\n"})
    for _ in range(2):
        load(source="files:inbox/", archive="files:again/done")
    assert (list(contents(inbox)), landed()) == (["done/a.csv"], [1])


@pytest.mark.parametrize("name", ["log.csv.gz", "log-1.csv.gz"])
def test_a_loaded_file_that_is_gzipped_is_not_loaded_again(load, name):
    put("raw/in/log.csv", "n\n1\n2\n")
    load()
    put(f"raw/in/{name}", gzip.compress(read("raw/in/log.csv")))
    put("raw/in/log.csv", "n\n3\n") if "-" in name else stores.lake().delete("raw/in/log.csv")
    put("raw/in/other.csv.gz", gzip.compress(b"n\n4\n5\n"))
    for _ in range(2):
        load()
        assert landed() == [1, 2, *[3] * ("-" in name), 4, 5]


def test_nor_is_one_that_grew_first(load):
    put("raw/in/log.csv", "n\n1\n2\n")
    load()
    stores.lake().delete("raw/in/log.csv")
    put("raw/in/log.csv.gz", gzip.compress(b"n\n1\n2\n3\n"))
    assert "changed_files" in load("Failed").error
    assert landed() == [1, 2]


def test_json_lines_that_were_read_as_one_array_lose_no_later_line(load):
    put("raw/in/a.jsonl", line := '[{"n":1},{"n":2}]\n')
    load()
    put("raw/in/a.jsonl", line + '[{"n":3}]\n')
    assert "changed_files" in load("Failed").error
