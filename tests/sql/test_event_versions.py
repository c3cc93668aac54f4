"""`events` over files that change, move, and were loaded by the release before."""

import json
import os
import random
import threading
from decimal import Decimal
from pathlib import Path

import pytest

from shared import sql, stores
from shared.data.json_values import parse
from shared.errors import PermanentError, TransientError
from shared.runs import ledger
from shared.runs.requests import checked_request
from shared.samples.events.changes import kind_of_change
from shared.samples.events.versions import hashes_of
from tests.sql.test_events import FILE, after_commits, counter, counts  # noqa: F401
from tests.support.helpers import eventually, items, put, read

DONE = "raw/events/done/a.json"


@pytest.fixture
def box(counter, run):  # noqa: F811
    """`box.load(1, 2)` lands that file and runs, and gives the numbers that were called."""

    def load(*numbers, path=FILE, **parameters):
        if numbers:
            counter.land(*numbers, path=path)
        before = len(counter.seen())
        counter.ended = run("events", **counter.params | {"source": "raw/events"} | parameters)
        return counter.seen()[before:]

    counter.load = load
    return counter


def move(old, new):
    put(new, read(old))
    stores.lake().delete(old)


def test_a_file_is_compared_with_its_previous_version_alone(box):
    assert [box.load(n) for n in (1, 2, 1, 1)] == [[1], [2], [1], []]
    assert [box.load(7, n) for n in (1, 2, 1)] == [[7], [2], [1]]


def test_a_number_is_known_by_its_value(box):
    called = []
    for price in ("10.50", "10.5", "1.05E1", '"10.5"'):
        put(FILE, f'{{"events": [{{"n": 1, "lines": [{{"price": {price}}}]}}]}}')
        called.append(box.load())
    assert called == [[1], [], [], [1]]


def test_numbers_hash_alike_only_if_they_are_equal():
    pick, by_hash = random.Random(1).choice, {}
    digits = ["0", "1", "10", "100", "1" + "0" * 30, "1" + "0" * 29 + "1"]
    for _ in range(3000):
        text = pick(["", "-"]) + pick(digits) + pick(["", ".0", ".10", ".1", ".01"])
        text += pick(["", "", "e0", "E+1", "e-2", "e30"])
        beside = pick([[], [parse(b"1.0")]])
        hashed = hashes_of([parse(f'{{"a": {text}}}'.encode()), *beside])[0]
        by_hash.setdefault(hashed, set()).add(Decimal(text))
    assert {len(values) for values in by_hash.values()} == {1}
    assert len(set().union(*by_hash.values())) == len(by_hash)
    assert len(set(hashes_of(parse(b"[1e999999999, 1e99999999999999999999999, 1]")))) == 3


def test_a_moved_file_goes_on_where_it_was(box):
    assert box.load(1, 2, -3) == [1, 2]
    move(FILE, DONE)
    assert (box.load(), counts(box.ended)) == ([], (3, 0, 1, 2))
    assert f"moved from {FILE}" in items(box.ended)[DONE].output["note"]
    move(DONE, "raw/events/b.json")
    assert box.load() == []
    assert box.load(1, 2, 3, path="raw/events/b.json") == [3]
    assert box.load(1, 2) == [1, 2]  # The first file has left, so this is another.


@pytest.mark.parametrize("archive", ["raw/events/0/a.json", DONE])
def test_a_file_is_archived_as_the_next_takes_its_name(box, archive):
    for day in ([1, 2], [3, 4]):
        assert box.load(*day) == day
        move(FILE, archive)
    assert box.load() == []


def test_an_insert_is_not_repeated_for_a_second_download_or_the_month_to_date(box):
    def load(last, name, **parameters):
        return box.load(*range(1, last + 1), path=f"raw/events/{name}.json", key=[], **parameters)

    assert (load(4, "d1"), load(4, "d1 (1)"), box.ended.error) == ([1, 2, 3, 4], [], None)
    assert load(6, "d2") == []
    assert "starts with all 4 elements" in items(box.ended)["raw/events/d2.json"].error
    assert [load(n, f"d{n - 4}", changed_files="corrected") for n in (6, 7)] == [[5, 6], [7]]
    assert load(8, "d4", changed_files="new") == list(range(1, 9))


def test_a_file_that_only_looks_like_another_is_loaded(box):
    box.load(1, 2, 3, 4, 5)
    assert box.load(1, 2, 3, 4, 5, path="raw/events/twin.json") == [1, 2, 3, 4, 5]
    stores.lake().delete(FILE)
    assert box.load(1, 2, 3, 4, 6, path=DONE) == [1, 2, 3, 4, 6]
    box.load(7), box.load(8)
    assert box.load(7, path="raw/events/later.json") == [7]
    box.land(8, path="raw/events/0.json")
    assert box.load(8) == [8]  # The original is rewritten, and still holds the same.


@pytest.mark.parametrize(
    ("names", "meaning", "called"),
    [
        ("2026-03-01 2026-03-02", None, [1, 2]),
        ("2026-03-01 2026-03-02", "corrected", []),
        ("fees_Jan fees_Feb", None, [1, 2]),
        ("3fa85f64-abcd-4562-b3fc-2c963f66afa6 7C9E6679-7425-40DE-944B-E07FC1F90AE7", None, [1, 2]),
        ("sale_3fa9c1 sale_b7e2d4", None, [1, 2]),
        ("sale_1 sale_1_added", None, []),
    ],
)
def test_the_next_of_a_series_may_equal_one_that_was_deleted(box, names, meaning, called):
    first, second = (f"raw/events/{name}.json" for name in names.split())
    box.load(1, 2, path=first)
    stores.lake().delete(first)
    assert box.load(1, 2, path=second, changed_files=meaning) == called


def test_one_file_that_has_left_accounts_for_one_that_has_come(box):
    box.load(1, 2)
    box.land(1, 2, path="raw/events/b.json")
    move(FILE, DONE)
    assert box.load() == [1, 2]
    stores.lake().delete(DONE)
    assert box.load(1, 2, path="raw/events/c.json", changed_files="new") == [1, 2]


def test_a_move_is_known_in_either_lake(storage, run):
    put(FILE, '{"events": [{"process": "a", "start_time": "2025-03-14"}]}')
    run("events")
    move(FILE, DONE)
    put(FILE, '{"events": [{"process": "b", "start_time": "2025-03-14"}]}')
    assert counts(run("events", source="raw/events")) == (2, 1, 0, 1)


def test_a_file_that_grew_and_moved(box):
    box.load(1, 2, 3, 4)
    stores.lake().delete(FILE)
    assert box.load(1, 2, 3, 4, 5, path=DONE) == [5]
    stores.lake().delete(DONE)
    assert box.load(1, 2, 3, 4, 5, 6, path="raw/events/b.json") == []
    assert "changed_files" in box.ended.error
    assert box.load(changed_files="corrected") == [6]


def test_a_short_file_that_grew_is_known_only_by_its_name(box):
    box.load(1, 2, path="raw/events/é.json")
    stores.lake().delete("raw/events/é.json")
    assert box.load(1, 2, 3, path="raw/events/done/é.json") == [3]
    stores.lake().delete("raw/events/done/é.json")
    assert box.load(1, 2, 3, 4) == [1, 2, 3, 4]


def test_tomorrows_file_may_share_an_element_with_todays(box):
    box.load(*range(12))
    assert box.load(20, 5, *range(21, 31)) == [20, 5, *range(21, 31)]


@pytest.mark.parametrize(("choice", "called"), [("corrected", [7, 8, 9]), ("new", [1, 7, 8, 9])])
def test_a_file_that_could_be_new_or_corrected_asks(box, choice, called):
    box.load(1, 2, 3, 4)
    assert box.load(1, 7, 8, 9) == []
    assert "changed_files" in box.ended.error
    assert box.load(changed_files=choice) == called
    assert box.load(changed_files=choice) == box.load() == []


@pytest.mark.parametrize(
    ("old", "new", "given", "kind"),
    [
        ("a", "abcdefghijklm", None, "corrected"),
        ("abcdefghijkl", "abcXefYhijZl123", None, "corrected"),
        ("abcdefghijkl", "defghijklmno", None, "corrected"),
        ("abcdefghijkl", "hijkl", None, "corrected"),
        ("aBCDEFGH", "abcdefgh", None, "corrected"),
        ("abcdefghijkl", "c", None, None),
        ("abcdefghijkl", "lmnopqrstuvw", None, None),
        ("ab", "amnopqrstuvw", None, None),
        ("aabbaabbab", "aabbaabbabba", None, "corrected"),
        ("aabbaabbab", "aabbabbbab", None, "corrected"),
        ("aabbaabbab", "babaabbaaaab", None, None),
        ("abc", "cba", "new", "corrected"),
        ("abC", "abc", "new", "corrected"),
        ("abc", "abcd", "new", "new"),
    ],
)
def test_what_a_change_is_taken_for(old, new, given, kind):
    """A letter is an element, and a capital in `old` is one that was rejected."""
    called = bytes(letter.islower() for letter in old)
    assert kind_of_change(list(old), called, list(new), given) == kind


def test_a_file_overwritten_in_mid_run_loads_as_it_was_opened(box, monkeypatch):
    def lines(numbers):
        return "\n".join(f'{{"n": {n}, "note": "{"x" * 100_000}"}}' for n in numbers)

    put(FILE, lines(range(10, 30)))
    version, on_disk = stores.lake().stat(FILE).version, stores.lake().root / FILE
    after_commits(monkeypatch, lambda: on_disk.write_text(lines(range(30, 50))))
    assert box.load(records="$") == list(range(10, 30))
    assert items(box.ended)[FILE].output["version"] == version
    assert box.load(records="$") == list(range(30, 50))


@pytest.mark.parametrize(
    ("new", "then", "total"),
    [([0, 1, 2, 9, 4, 5], [9, 4, 5], (7, 7, 0, 0)), ([10, 11], [10, 11], (6, 6, 0, 0))],
)
def test_a_retry_that_finds_another_version_counts_every_call(box, monkeypatch, new, then, total):
    def overwrite_and_fail():
        box.land(*new)
        raise TransientError("The connection was lost.")

    after_commits(monkeypatch, overwrite_and_fail)
    assert (box.load(*range(6)), counts(box.ended)) == ([0, 1, 2, 3, *then], total)
    assert ("2 elements of the previous" in items(box.ended)[FILE].output["note"]) == (9 not in new)


def test_the_next_version_waits_for_the_run_that_is_loading_this_one(host, box, monkeypatch):
    request = checked_request("events", box.params, "blob").model_dump_json()
    waited, is_running = threading.Event(), ledger.is_running

    def hold_until_the_first_has_ended(run_id):
        if answer := is_running(run_id):
            waited.set()
            eventually(lambda: not is_running(run_id))
        return answer

    def overwrite():
        box.land(10, 11)
        host.scheduler.start("events", "second", request)
        eventually(lambda: waited.is_set() or 11 in box.seen())

    monkeypatch.setattr(ledger, "is_running", hold_until_the_first_has_ended)
    after_commits(monkeypatch, overwrite)
    box.land(*range(10))
    host.scheduler.start("events", "first", request)
    host.wait_until_idle()
    assert [run.rows_written for run in ledger.list_runs()] == [2, 10]
    assert box.seen() == list(range(12))


def test_a_failed_file_shows_the_calls_that_were_committed(box, monkeypatch):
    def fail():
        raise PermanentError("The database is full.")

    after_commits(monkeypatch, lambda: None, fail)
    assert len(box.load(*range(10))) == 8
    assert (box.ended.status, counts(box.ended)) == ("Failed", (8, 8, 0, 0))


def test_what_is_stored_does_not_grow_with_a_files_past_elements(box):
    sizes = []
    for day in range(4):
        box.load(*range(day * 200, day * 200 + 200), batch_size=100)
        sizes.append(
            sum(len(text) for (text,) in box.rows("SELECT Elements FROM LakefeedProgress"))
        )
    assert len(box.seen()) == 800
    assert sizes[-1] - sizes[0] < 3 * 350


def test_deleting_a_files_rows_loads_it_again(box):
    box.load(1, 2)
    box.script(f"DELETE FROM LakefeedProgress WHERE Path = '{FILE}'")
    assert box.load() == [1, 2]


RELEASED_FILE = (
    '{"events": [{"n": 1, "price": 10.50}, {"n": 2}, {"n": 2}, {"n": -3}, {"n": 4, "size": 1E3}, '
    '{"n": 5, "by": "é"}]}'
)
RELEASED_ROWS = [  # As commit 266eb34 wrote them for that file.
    "0161cab5b73122eea22fe9b3 2207cf87ccd0eb3a4a47b98d",
    "2207cf87ccd0eb3a4a47b98d:2",
    "3e2b44ca008482a850739644 2e49dfe6d2d60e9898345154",
]


def record_as_released(box, rows):
    with sql.connect(box.name) as database, database.transaction():
        for batch, names in enumerate(rows, 1):
            database.execute(
                "INSERT INTO LakefeedProgress VALUES (?, ?, 'dbo.see', ?, 'earlier', ?)",
                ["a59acda73cce3bd4571f1be95594bfc3", batch, FILE, names],
            )


@pytest.mark.parametrize(("batches", "called"), [(3, []), (1, [2, 4, 5])])
def test_calls_recorded_by_the_release_before_are_not_repeated(box, batches, called):
    record_as_released(box, RELEASED_ROWS[:batches])
    put(FILE, RELEASED_FILE)
    assert box.load(changed_files="new") == called
    put(FILE, RELEASED_FILE.replace("10.50", "10.5").replace("-3", "3"))
    assert box.load() == [3]
    move(FILE, DONE)
    assert box.load() == []


def test_files_recorded_as_arrays_are_followed_as_they_move(box):
    """As commit 58bc867 stored them: [1, 2] then [3, 4], a moved [5, 6], and [-10, 11, …, 14]."""
    with sql.connect(box.name) as database, database.transaction():
        for row in json.loads(Path(__file__).with_name("progress_rows.json").read_text()):
            database.execute("INSERT INTO LakefeedProgress VALUES (?, ?, ?, ?, ?, ?)", row)
    box.land(1, 2, path=DONE)
    os.utime(stores.lake().root / DONE, (1e9, 1e9))
    box.land(3, 4, 7)
    box.land(5, 6, path="raw/events/done/c.json")
    assert box.load(10, 11, 12, 13, 14, path="raw/events/fixed.json", key=[]) == [7, 10]
    assert counts(box.ended) == (12, 2, 0, 10)


def test_a_new_file_that_shares_an_element_with_that_releases_records_asks(box):
    record_as_released(box, RELEASED_ROWS)
    assert box.load(2, *range(10, 20)) == []
    assert "changed_files" in box.ended.error
    assert box.load(changed_files="new") == [2, *range(10, 20)]


def test_a_file_may_be_renamed_as_its_rejected_elements_are_corrected(box):
    assert box.load(1, 2, 3, 4, -5, 6) == [1, 2, 3, 4, 6]
    stores.lake().delete(FILE)
    assert box.load(1, 2, 3, 4, 5, 6, path="raw/events/fixed.json") == [5]
    assert box.load() == []


@pytest.mark.parametrize("rejected", [1, 4])
def test_a_renamed_file_may_correct_one_of_its_first_elements(box, rejected):
    box.load(*(-n if n == rejected else n for n in range(1, 7)))
    stores.lake().delete(FILE)
    assert box.load(7, 8, 9, 10, 5, 6, path="raw/events/other.json") == [7, 8, 9, 10, 5, 6]
    assert box.load(*range(1, 7), path="raw/events/fixed.json") == [rejected]
    assert box.load(*range(1, 7), path="raw/events/twin.json") == [*range(1, 7)]


@pytest.mark.parametrize(("meaning", "called"), [("corrected", [2]), ("new", [1, 2, 3])])
def test_a_renamed_correction_with_too_few_elements_to_tell_asks(box, meaning, called):
    box.load(1, -2, 3)
    stores.lake().delete(FILE)
    assert box.load(1, 2, 3, path="raw/events/fixed.json") == []
    assert "changed_files" in box.ended.error
    assert box.load(changed_files=meaning) == called


ORDERS, FIXED = "raw/events/orders.json", "raw/events/orders_fixed.json"


@pytest.mark.parametrize(("meaning", "stays"), [("corrected", 1), ("corrected", 0), ("new", 1)])
def test_a_corrected_copy_under_another_name_asks(box, meaning, stays):
    fixed = [77, *range(1, 11), 88]
    box.load(*range(12), path=ORDERS)
    if not stays:
        stores.lake().delete(ORDERS)
    assert box.load(*fixed, path=FIXED) == []
    assert all(word in box.ended.error for word in ("changed_files", "10 of its 12", ORDERS))
    assert box.load(changed_files=meaning) == (fixed if meaning == "new" else [77, 88])
    if stays:
        move(ORDERS, "raw/events/done/orders.json")
    assert (box.load(), box.ended.status) == ([], "Succeeded")


def test_a_copy_that_corrects_many_rejected_elements_asks(box):
    box.load(-1, -2, -3, -4, 5, 6, 7, 8, 9, path=ORDERS)
    assert box.load(*range(1, 10), path=FIXED, source=FIXED) == []
    assert box.load(source=FIXED, changed_files="corrected") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ("day-9 day-10", range(10), [*range(9), 77]),
        ("Monday_30_Nov Tuesday_1_Dec", range(10), [*range(9), 77]),
        ("0301_3fa9c1 0302_b7e2d4", range(10), [*range(9), 77]),
        ("north south", range(10), range(10)),
        ("north south", range(10), range(9, -1, -1)),
        ("north south", range(10), range(4, 14)),
        ("north south", [1, 2, 3, 4], [1, 2, 3, 4, 5]),
        ("north south", [*range(6)] * 3, [*range(6)] * 3 + [1]),
    ],
    ids=["series", "days", "ids", "equal", "reordered", "overlapping", "small", "repeats"],
)
def test_a_delivery_that_resembles_another_is_loaded_whole(box, names, first, second):
    for name, numbers in zip(names.split(), (first, second), strict=True):
        assert box.load(*numbers, path=f"raw/events/{name}.json") == list(numbers)


def test_a_series_goes_on_after_one_of_its_files_had_a_corrected_copy(box):
    for day in (1, 2):
        box.load(*range(10), 10 * day, path=f"raw/events/{day}.json")
    box.land(*range(9), 77, 10, path="raw/events/1-fixed.json")
    assert box.load(changed_files="corrected") == [77]
    assert len(box.load(*range(9), 77, 30, path="raw/events/3.json")) == 11
