"""Under upsert, a file whose load failed has its place from the first run that saw it."""

import os

import pytest

from shared import stores

UPSERT = {"source": "lake:raw/in", "target": "sql:dw/landed", "key": "id"}


@pytest.fixture
def load(scratch):
    def load(name=None, rows="", day=None, **parameters):
        if name:
            scratch.write(f"raw/in/{name}.csv", "id,v\n" + rows.replace(" ", "\n") + "\n")
        if day:
            os.utime(stores.lake().root / f"raw/in/{name}.csv", (day * 86400,) * 2)
        ended = scratch.run("copy", **UPSERT | parameters)
        return ended.error or [
            r["v"] for r in scratch.query("dw", "SELECT v FROM landed ORDER BY id")
        ]

    return load


@pytest.mark.parametrize("broken", ['a,"3', "b,3 a,3,3"], ids=["unreadable", "rejected"])
def test_a_corrected_file_goes_before_those_that_came_while_it_was_broken(load, broken):
    load("march", broken)
    load("april", "a,4")
    assert load("march", "b,3 a,3") == [4, 3]


@pytest.mark.parametrize("emptying", ["DROP TABLE", "DELETE FROM"])
def test_a_failed_file_stays_after_the_loaded_ones_when_all_load_again(scratch, load, emptying):
    load("1", "a,1")
    load("2", 'a,"2')
    scratch.execute("dw", f"{emptying} landed")
    assert load("2", "a,2") == [2]


@pytest.mark.parametrize(("meaning", "first"), [("corrected", 4), ("new", 3)])
def test_a_broken_file_that_was_taken_away_and_comes_back_asks(load, meaning, first):
    load("march", 'a,"3')
    stores.lake().delete("raw/in/march.csv")
    assert load("april", "a,4") == [4]
    assert "changed_files" in load("march", "a,3 b,3")
    assert load(changed_files=meaning) == [first, 3]
    assert load("may", "a,5") == [5, 3]


def test_a_late_file_does_not_take_a_newer_one_back_with_it(scratch, load):
    load("2", "a,2", day=2)
    scratch.write("raw/in/3.csv", "id,v\na,3\n")
    assert load("1", "a,1", day=1) == [3]


def test_names_and_ages_may_disagree_where_the_watermark_decides(scratch, load):
    for name, version, day in [("a", 1, 9), ("b", 2, 3)]:
        scratch.write(f"raw/in/{name}.csv", f"id,v\na,{version}\n")
        os.utime(stores.lake().root / f"raw/in/{name}.csv", (day * 86400,) * 2)
    assert load(watermark="v") == [2]


def test_a_broken_file_under_an_archived_ones_name_keeps_its_place(load):
    archiving = {"archive": "lake:raw/done"}
    load("daily", "a,1", **archiving)
    load("daily", 'a,"2', **archiving)
    load("extra", "a,3", **archiving)
    assert load("daily", "a,2", **archiving) == [3]


@pytest.mark.parametrize(("then", "winner"), [(None, 3), ("a,1 b,2 b,4", 4)])
def test_the_lines_that_a_file_gained_keep_their_place_too(scratch, load, then, winner):
    load("1", "a,1", day=1)
    scratch.write("raw/in/1.csv", "id,v\na,1\nb,2\n")
    assert "rejected" in load("2", "b,3 c,3,3")
    scratch.write("raw/in/2.csv", "id,v\nb,3\n")
    assert (load("1", then) if then else load()) == [1, winner]
