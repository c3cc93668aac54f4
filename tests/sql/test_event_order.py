"""After a green run of `events`, SQL is as if the elements had been called in order."""

import json
import random
from pathlib import Path

import pytest

from local.assignments import parse_assignments
from orchestrators.events import EventsParameters
from shared import sql, stores
from shared.errors import TransientError
from shared.sql.base import Database
from tests.sql.test_event_versions import move
from tests.sql.test_events import FILE, after_commits, counts, land
from tests.support.helpers import items, put

LATER = "raw/events/b.json"
OWN = """
CREATE TABLE dbo.Job (Id INT NOT NULL, State INT NOT NULL CHECK (State >= 0))
GO
CREATE PROCEDURE dbo.SetState @id INT, @state INT AS
DELETE FROM dbo.Job WHERE Id = @id; INSERT INTO dbo.Job VALUES (@id, @state);
GO
CREATE PROCEDURE dbo.AddState @id INT, @state INT AS INSERT INTO dbo.Job VALUES (@id, @state);
GO
CREATE PROCEDURE dbo.SetOnlyState @id INT, @state INT AS
DELETE FROM dbo.Job; INSERT INTO dbo.Job VALUES (@id, @state);
"""


def stops(*events, path=FILE):
    """Each is a process and the hour at which it stopped, as in `a3`. `a?` is rejected."""
    day = "2025-03-14"
    elements = [
        {"process": e[0], "start_time": day, "stop_time": f"{day} 0{e[1]}:00"} for e in events
    ]
    land(*elements, path=path)


@pytest.fixture
def shipped(new_database, run):
    box = new_database("bookkeeping", "events")

    def load(*events, path=FILE, **parameters):
        if events:
            stops(*events, path=path)
        box.ended = run("events", database=box.name, **parameters)
        return box.ended.status, [row[0].lower() + row[2][12] for row in box.text("Event")]

    box.load = load
    return box


@pytest.fixture
def own(new_database, run):
    """`own.load(13, 24)` sets the state of job 1 to 3, and of job 2 to 4. Below 0 is refused."""
    box = new_database("bookkeeping")
    box.script(OWN)

    def load(*jobs, path=FILE, procedure="SetState", **parameters):
        if jobs:
            land(*({"id": abs(n) // 10, "state": n % 10 if n > 0 else -1} for n in jobs), path=path)
        given = {"procedure": procedure, "mapping": {"id": "id", "state": "state"}} | parameters
        box.ended = run("events", database=box.name, **given)
        return box.ended.status, sorted(a * 10 + b for a, b in box.rows("SELECT * FROM Job"))

    box.load = load
    return box


@pytest.mark.parametrize(
    ("before", "after", "rows", "written"),
    [
        ("a1 b1 A2", "a3 b1 A2", ["a2", "b1"], 1),
        ("a? b1 a2", "a1 b1 a2", ["a2", "b1"], 1),
        ("a1 b1 a2", "a1 a3 b1 a2 b4", ["a2", "b4"], 2),
        ("a1 b1 a2", "a2 b1 a1", ["a1", "b1"], 1),
        ("a1 b1 a2", "b1 a1 a2", ["a2", "b1"], 0),
    ],
    ids=["corrected", "rejected", "inserted", "swapped", "reordered"],
)
def test_the_last_element_of_a_process_wins(shipped, before, after, rows, written):
    shipped.load(*before.split())
    assert shipped.load(*after.split()) == ("Succeeded", rows)
    assert shipped.ended.rows_written == written


def test_only_later_elements_of_that_process_are_called_again(shipped):
    shipped.load("a1", "a2", "b1", "a3")
    shipped.load("a1", "a4", "b1", "a3")
    assert "1 later call made again" in items(shipped.ended)[FILE].output["note"]


def test_a_late_element_commits_with_the_calls_that_follow_it(shipped, monkeypatch):
    def fail():
        assert shipped.text("Event")[0][2][12] == "3"
        raise TransientError("The connection was lost.")

    shipped.load("a?", "a2", "a?", "a3")
    after_commits(monkeypatch, fail, fail)
    assert shipped.load("a1", "a2", "a4", "a3", batch_size=1) == ("Succeeded", ["a3"])


@pytest.mark.parametrize("first", [["a?"], ["a?", "c1"], ["c1", "a?"], ["c1", "a5"], []])
def test_a_corrected_file_does_not_undo_a_later_one(shipped, first):
    stops(*first) if first else put(FILE, '{"events": [{')
    shipped.load()
    shipped.load("a2", path=LATER)
    corrected = ["a1" if event[0] == "a" else event for event in first or ["a"]]
    status, rows = shipped.load(*corrected, source=FILE)
    assert (status, rows[0]) == ("Succeeded", "a2")


def test_nor_does_the_correction_of_a_last_element_that_came_twice(shipped):
    shipped.load("b1", "a1", "a1")
    shipped.load("a2", path=LATER)
    assert shipped.load("b2", "a1", "a3", changed_files="corrected") == ("Succeeded", ["a2", "b2"])


def test_what_is_added_to_the_end_of_a_file_is_newest(shipped):
    shipped.load("a?", "b1")
    shipped.load("a2", "b2", path=LATER)
    assert shipped.load("a1", "b1", "b3") == ("Succeeded", ["a2", "b3"])
    assert shipped.load("a1", "b1", "b3", "a4") == ("Succeeded", ["a4", "b3"])
    assert shipped.load("a5", "b5", "b6", "b3", "a4", changed_files="corrected") == (
        "Succeeded",
        ["a4", "b3"],
    )


def test_files_that_grew_by_turns_too_long_ago_to_tell_fail(shipped, monkeypatch):
    monkeypatch.setattr("shared.samples.events.history._MOST_SPANS", 1)
    shipped.load("a?")
    shipped.load("a2", path=LATER)
    shipped.load("a?", "b1")
    assert shipped.load("a1", "b1") == ("Failed", ["a2", "b1"])
    assert all(word in shipped.ended.error for word in ("by turns", LATER, "key"))


def test_a_later_file_that_was_replaced_matters_only_if_it_could_hold_the_key(shipped):
    shipped.load("a?", "é?", "c1")
    shipped.load("É2", path=LATER)
    shipped.load("f2", path=LATER)
    shipped.load("a1", "é?", "c1")
    assert shipped.ended.rows_written == 1
    status, rows = shipped.load("a1", "é1", "c1")
    assert (status, "é2" in rows, LATER in shipped.ended.error) == ("Failed", True, True)
    assert "key=[]" in shipped.ended.error
    assert shipped.load(**parse_assignments(["key=[]"], EventsParameters))[0] == "Succeeded"


def test_two_files_that_are_wholly_corrected_at_once_keep_their_order(shipped):
    shipped.load("a1"), shipped.load("a2", path=LATER)
    stops("a3"), stops("a4", path=LATER)
    assert shipped.load(changed_files="corrected") == ("Succeeded", ["a4"])


def test_a_later_file_is_followed_as_it_moves_and_asked_for_once_it_has_gone(shipped):
    shipped.load("a?", "b?", "c1")
    shipped.load("a2", "b2", path=LATER)
    move(LATER, "raw/events/c.json")
    shipped.load()
    assert shipped.load("a1", "b?", "c1") == ("Failed", ["a2", "b2", "c1"])
    assert shipped.ended.rows_written == 1
    stores.lake().delete("raw/events/c.json")
    assert shipped.load("a1", "b1", "c1") == ("Failed", ["a2", "b2", "c1"])
    assert "raw/events/c.json" in shipped.ended.error
    assert shipped.load("a2", "b2", path="raw/events/c.json") == ("Succeeded", ["a2", "b2", "c1"])


def test_files_that_were_recorded_without_a_history_are_in_order_of_name(shipped):
    shipped.load("a?", "c1")
    shipped.load("a2", path=LATER)
    heads = shipped.rows("SELECT Elements FROM LakefeedProgress WHERE Batch = 0")
    with sql.connect(shipped.name) as database, database.transaction():
        for (text,) in heads:
            head = {k: v for k, v in json.loads(text).items() if k not in ("history", "pipeline")}
            change = "UPDATE LakefeedProgress SET Elements = ? WHERE Batch = 0 AND Elements = ?"
            database.execute(change, [json.dumps(head), text])
    assert shipped.load("a1", "c1") == ("Succeeded", ["a2", "c1"])
    assert shipped.ended.rows_written == 1


def test_any_history_of_corrections_ends_as_the_files_read(shipped):
    pick = random.Random(3)

    def event(hours="123456789?"):
        return pick.choice("abc") + pick.choice(hours)

    files = {path: [event() for _ in range(8)] for path in (FILE, LATER)}
    for path, events in files.items():
        shipped.load(*events, path=path)
    for _ in range(8):
        events = files[path := pick.choice(list(files))]
        at = pick.randrange(len(events) - 1)
        events[at : at + 1] = pick.choice([[events[at][0] + "7"], [event(), events[at]]])
        _, rows = shipped.load(*events, path=path, batch_size=3, changed_files="corrected")
        last = {e[0]: e for events in files.values() for e in events if e[1] != "?"}
        assert rows == sorted(last.values())


@pytest.mark.parametrize(("key", "state"), [("id", 12), (["@Id"], 12), ([], 13)])
def test_ones_own_procedure_needs_a_key_where_order_could_matter(own, key, state):
    own.load(-20, -10, 12)
    assert own.load(24, 13, 12, 55, batch_size=1) == ("Failed", [12])
    assert all(word in own.ended.error for word in ("Element 2", "Set key", "Nothing was called"))
    assert own.load(key=key) == ("Succeeded", [state, 24, 55])


@pytest.mark.parametrize(
    ("before", "after", "procedure", "rows"),
    [
        ((11, -10), (11, 13), "SetState", [13]),
        ((-10, 22), (13, 22), "SetState", [13, 22]),
        ((-10, 12), (12, 12), "SetState", [12]),
        ((-10, 12), (13, 12), "AddState", [12, 13]),
    ],
    ids=["nothing follows", "no value is shared", "the calls are equal", "it only inserts"],
)
def test_a_correction_needs_no_key_where_order_cannot_matter(own, before, after, procedure, rows):
    own.load(*before, procedure=procedure)
    assert own.load(*after, procedure=procedure) == ("Succeeded", rows)


def test_a_procedure_that_picks_no_row_is_about_one_thing(own):
    own.load(-10, 22, procedure="SetOnlyState")
    assert own.load(13, 22, procedure="SetOnlyState") == ("Failed", [22])


def test_an_element_that_is_still_refused_holds_nothing_back(own):
    own.load(-10, 12)
    assert own.load(-10, 12, 14) == ("Failed", [14])
    assert counts(own.ended) == (3, 1, 1, 1)


def test_ones_own_procedure_needs_a_key_for_later_files_and_swapped_elements(own):
    own.load(-10, 21, 24)
    own.load(12, path=LATER)
    for jobs, rows in [((13, 21, 24), [12, 24]), ((13, 24, 21), [12, 21])]:
        assert (own.load(*jobs), "Set key" in own.ended.error) == (("Failed", [12, 24]), True)
        assert own.load(key="id") == ("Succeeded", rows)


def test_a_procedure_of_ones_own_under_the_shipped_name_is_not_called_twice(own):
    own.script(
        "CREATE PROCEDURE dbo.LogEvent @process INT, @start_time INT AS "
        "INSERT INTO Job SELECT @process, COUNT(*) FROM Job;"
    )
    given = {"procedure": "dbo.LogEvent", "mapping": {"process": "id", "start_time": "state"}}
    own.load(21, 11, **given)
    assert own.load(11, 21, 11, **given) == ("Failed", [11, 20])


def test_a_key_must_name_mapped_arguments(own):
    assert own.load(11, key="job") == ("Failed", [])
    assert "'job'" in own.ended.error


@pytest.mark.parametrize(("order", "rows"), [("name", ["a3", "b2"]), ("modified", ["a2", "b2"])])
def test_a_file_that_arrives_late_takes_its_place_by_name(shipped, order, rows):
    for day, *events in [["1", "a1", "b1"], ["3", "a3"], ["2", "a2", "b2"]]:
        found = shipped.load(*events, path=f"raw/events/{day}.json", file_order=order)
    assert found == ("Succeeded", rows)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("names", [("31-01-2026", "01-02-2026"), ("311226", "010127")])
def test_names_are_in_order_of_their_dates(shipped, names, together):
    stops("a2", path=f"raw/events/{names[1]}.json")
    together or shipped.load(file_order="name")
    late = f"raw/events/{names[0]}.json"
    assert shipped.load("a1", path=late, file_order="name") == ("Succeeded", ["a2"])


@pytest.mark.parametrize(
    "taker", ['uses = "delete"', 'uses = "move"\ntarget = "lake:raw/done/{run_id}/"']
)
def test_a_file_that_follows_one_which_a_step_took_wins_all_its_keys(shipped, scratch, taker):
    Path("pipelines.toml").write_text(f'[tidy.steps.it]\nsource = "lake:raw/events"\n{taker}')
    for path, events in [(FILE, "a1 b1 c1 d1"), (LATER, "a2"), (FILE, "a1 b1 c1 d1")] * 2:
        assert shipped.load(*events.split(), path=path)[1][0] == events[:2]
        assert (shipped.load()[0], shipped.ended.rows_written) == ("Succeeded", 0)
        assert scratch.run("tidy").error is None
    shipped.load("a3", path=LATER)
    assert shipped.load("a1", "b1", "c1", "d2") == ("Succeeded", ["a1", "b1", "c1", "d2"])


def test_a_lower_number_asks_for_file_order_only_if_a_key_depends_on_it(shipped):
    shipped.load("a1", path="raw/events/host_003.json")
    assert shipped.load("b1", path="raw/events/host_002.json") == ("Succeeded", ["a1", "b1"])
    assert shipped.load("a2", path="raw/events/host_001.json") == ("Failed", ["a1", "b1"])
    assert "Set file_order" in shipped.ended.error
    assert shipped.load(file_order="modified") == ("Succeeded", ["a2", "b1"])


def test_names_whose_dates_read_two_ways_need_date_order(shipped):
    stops("a1", path="raw/events/02-01-2026.json")
    assert shipped.load("a2", path="raw/events/01-02-2026.json", file_order="name")[0] == "Failed"
    assert "date_order" in shipped.ended.error
    assert shipped.load(file_order="name", date_order="dmy") == ("Succeeded", ["a2"])


def test_the_year_may_come_first_in_names_and_in_elements(shipped):
    for day in ("26-01-25", "25-01-26"):
        element = {"process": "a", "start_time": "25/03/14", "stop_time": f"{day} 01:00"}
        land(element, path=f"raw/events/{day}.json")
    assert shipped.load(file_order="name", date_order="ymd")[0] == "Succeeded"
    [(_, start, stop, *_)] = shipped.text("Event")
    assert (start[:10], stop[:10]) == ("2025-03-14", "2026-01-25")


def test_two_files_may_be_corrected_at_once(shipped):
    shipped.load("a1", "b1")
    shipped.load("a3", "b3", "c3", path=LATER)
    stops("a2", "b1")
    assert shipped.load("a4", "b3", "c3", path=LATER) == ("Succeeded", ["a4", "b3", "c3"])


def test_what_a_broken_file_had_gained_keeps_its_place(shipped):
    shipped.load("b1")
    put(FILE, '{"events": [')
    assert shipped.load("a3", path=LATER) == ("Failed", ["a3", "b1"])
    assert shipped.load("b1", "a2") == ("Succeeded", ["a3", "b1"])


def test_a_broken_version_that_was_taken_back_keeps_no_place(shipped):
    shipped.load("b1")
    put(FILE, '{"events": [')
    shipped.load("a3", path=LATER)
    shipped.load("b1")
    assert shipped.load("b1", "a4") == ("Succeeded", ["a4", "b1"])


@pytest.mark.parametrize(
    ("before", "after", "meaning", "first"),
    [
        ("a1", "a3", "corrected", "a2"),
        ("a1", "a3", "new", "a3"),
        ("a?", "a3 b3", "corrected", "a2"),
        ("a1 b1 c1 d1", "a3 b3 c3 d3", "corrected", "a2"),
    ],
)
def test_a_file_that_is_rewritten_whole_asks_if_a_later_one_has_its_key(
    shipped, before, after, meaning, first
):
    shipped.load(*before.split())
    shipped.load("a2", path=LATER)
    status, rows = shipped.load(*after.split())
    assert (status, rows[0]) == ("Failed", "a2")
    assert all(word in shipped.ended.error for word in ("changed_files", LATER))
    status, rows = shipped.load(changed_files=meaning)
    assert (status, rows[0]) == ("Succeeded", first)


@pytest.mark.parametrize(
    ("later", "then", "rows"),
    [("b2", "a3", ["a3", "b2"]), ("a3", "a3", ["a3"]), ("b2", "b3", ["a1", "b3"])],
    ids=["another key", "the same call", "it is about another thing"],
)
def test_a_rewritten_file_is_new_where_no_row_depends_on_it(shipped, later, then, rows):
    shipped.load("a1")
    shipped.load(later, path=LATER)
    assert shipped.load(then) == ("Succeeded", rows)


@pytest.mark.parametrize("archive", ["done/a.json", "0/a.json", "a_loaded.json"])
def test_a_file_does_not_contend_with_its_own_archived_version(shipped, archive):
    shipped.load("a1")
    move(FILE, f"raw/events/{archive}")
    assert shipped.load("a2", source="raw/events") == ("Succeeded", ["a2"])


def hours(processes, hour=1):
    return [f"{process}{hour}" for process in processes]


UNCLEAR = {
    "window": (hours("abcdefgh"), FILE, hours("efghijkl")),
    "boundary": (hours("abcdefghijkl"), FILE, hours("lmnopqrstuvw")),
    "half changed": (hours("abcdefgh"), FILE, hours("abcd") + hours("efgh", 3)),
    "nearly equal": (hours("abcdefgh"), "raw/events/fixed.json", [*hours("abcdefg"), "h3"]),
    "grown and renamed": (hours("abcdefgh"), "raw/events/rotated.json", hours("abcdefghi")),
}


@pytest.mark.parametrize("case", UNCLEAR)
def test_with_a_key_an_unclear_file_loads_if_no_row_depends_on_what_it_is(shipped, case):
    before, path, after = UNCLEAR[case]
    shipped.load(*before)
    shipped.load("z2", path=LATER)
    if case == "grown and renamed":
        stores.lake().delete(FILE)
    rows = sorted({event[0]: event for event in [*before, "z2", *after]}.values())
    assert shipped.load(*after, path=path) == ("Succeeded", rows)


@pytest.mark.parametrize("case", UNCLEAR)
def test_it_asks_if_a_later_file_has_another_call_for_one_of_its_keys(shipped, case):
    before, path, after = UNCLEAR[case]
    shipped.load(*before)
    shipped.load(later := f"{after[0][0]}2", path=LATER)
    if case == "grown and renamed":
        stores.lake().delete(FILE)
    status, rows = shipped.load(*after, path=path)
    assert (status, later in rows, "changed_files" in shipped.ended.error) == ("Failed", True, True)


def test_it_asks_if_that_later_file_came_in_the_same_run(shipped):
    before, path, after = UNCLEAR["nearly equal"]
    stops(*before), stops("a2", path=LATER)
    status, rows = shipped.load(*after, path=path)
    assert (status, rows[0]) == ("Failed", "a2")


def test_status_files_need_no_key_until_two_are_about_one_thing(own):
    for state in (1, 2, 1, 1):
        own.load(10 + state)
        assert own.load(20 + state, path=LATER) == ("Succeeded", [10 + state, 20 + state])
    own.load(13, path="raw/events/c.json")
    stores.lake().delete("raw/events/c.json")
    assert (own.load(14), "changed_files" in own.ended.error) == (("Failed", [13, 21]), True)


def test_two_daily_feeds_whose_keys_alternate_need_no_setting(own):
    for state in (1, 2, 3):
        for path, ids in ((FILE, (1, 3, 5)), (LATER, (2, 4, 6))):
            land(*({"id": id, "state": state} for id in ids), path=path)
        assert own.load() == ("Succeeded", [10 * id + state for id in range(1, 7)])


@pytest.mark.parametrize("most_values", [0, 100], ids=["by their range", "by their values"])
def test_a_replaced_file_that_had_the_key_is_still_a_reason_to_ask(own, monkeypatch, most_values):
    monkeypatch.setattr("shared.samples.events.history._MOST_VALUES", most_values)
    own.load(11, 31, 51), own.load(22, 32, 62, path=LATER)
    land(*({"id": id, "state": 4} for id in (2, 4, 6)), path=LATER)
    status, rows = own.load(13, 33, 53)
    assert (status, 32 in rows, "changed_files" in own.ended.error) == ("Failed", True, True)


def test_two_daily_feeds_that_share_a_key_ask_until_they_are_said_to_be_new(own):
    own.load(11), own.load(12, path=LATER)
    assert (own.load(13), "pipelines.toml" in own.ended.error) == (("Failed", [12]), True)
    for state in (13, 15):
        assert own.load(state, changed_files="new") == ("Succeeded", [state])
        assert own.load(state + 1, path=LATER, changed_files="new") == ("Succeeded", [state + 1])


@pytest.mark.parametrize(("meaning", "row"), [("corrected", "a2"), ("new", "a1")])
def test_a_file_that_may_be_renamed_or_new_asks_if_a_later_one_has_its_key(shipped, meaning, row):
    shipped.load("a1")
    shipped.load("a2", path=LATER)
    move(FILE, "raw/events/again.json")
    assert (shipped.load(), "changed_files" in shipped.ended.error) == (("Failed", ["a2"]), True)
    assert shipped.load(changed_files=meaning) == ("Succeeded", [row])


def test_a_corrected_copy_takes_its_place_just_after_the_original(shipped):
    same = [f"{process}1" for process in "cdefghij"]
    shipped.load("a1", "b1", *same, path="raw/events/orders.json")
    shipped.load("a2", path=LATER)
    status, rows = shipped.load("a3", "b3", *same, changed_files="corrected")
    assert (status, rows[:2], shipped.ended.rows_written) == ("Succeeded", ["a2", "b3"], 2)


def test_an_unreadable_procedure_is_the_shipped_one_only_with_its_arguments(own, monkeypatch):
    monkeypatch.setattr(Database, "definition", lambda *_: "")
    own.script(
        "CREATE PROCEDURE dbo.LogEvent @process INT, @start_time INT, @state INT AS "
        "INSERT INTO Job VALUES (@process, @state);"
    )
    mapping = {"process": "id", "start_time": "id", "state": "state"}
    own.load(-10, 12, procedure="LogEvent", mapping=mapping)
    assert own.load(11, 12, procedure="LogEvent", mapping=mapping) == ("Failed", [12])


@pytest.mark.parametrize("meanwhile", ["nothing", "loaded", "broken"])
def test_a_late_file_yields_to_a_later_date(shipped, meanwhile):
    late = "raw/events/e_2026-03-01.json"
    stops("a2", path="raw/events/e_2026-03-02.json")
    if meanwhile == "broken":
        put(late, '{"events": [')
    if meanwhile != "nothing":
        shipped.load()
    assert shipped.load("a1", "b1", path=late) == ("Succeeded", ["a2", "b1"])
