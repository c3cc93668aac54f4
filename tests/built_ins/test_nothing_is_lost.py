"""Steps that could lose rows or files between them, and still all succeed."""

import time

import pytest
from werkzeug import Request, Response

from shared import stores
from shared.copy import streams
from shared.monitor.watermarks import WatermarkChange, change_watermarks
from shared.runs import ledger

STAGED = """
[empty]
uses = "sql"
database = "dw"
query = "DELETE FROM Stg"
[load]
uses = "copy"
source = "sql:dw/Src"
target = "sql:dw/Stg"
watermark = "id"
[between]
uses = "sql"
database = "dw"
%s
[merge]
uses = "sql"
database = "dw"
query = "INSERT INTO Fact SELECT id FROM Stg WHERE abs({params.n}) >= 0"
"""
OVERFLOWS = -(2**63)


@pytest.fixture
def staged(scratch, steps):
    scratch.execute(
        "dw",
        "CREATE TABLE Src (id INT PRIMARY KEY); CREATE TABLE Stg (id INT);"
        "CREATE TABLE Fact (id INT); CREATE TABLE Other (id INT)",
    )
    scratch.execute("dw", "CREATE PROCEDURE dbo.Log AS INSERT INTO Other VALUES (0)")

    def run(between, new_id=None, n=0):
        if new_id:
            scratch.execute("dw", f"INSERT INTO Src VALUES ({new_id})")
        return steps(STAGED % between, "{ n = 0 }", n=n)

    run.ids = lambda table: [r["id"] for r in scratch.query("dw", f"SELECT id FROM {table}")]
    return run


@pytest.mark.parametrize(
    "between",
    [
        'query = "UPDATE Stg SET id = abs(id)"',
        'query = "INSERT INTO Other SELECT count(*) FROM Stg"',
        'procedure = "dbo.Log"',
    ],
)
def test_rows_that_were_only_tidied_or_counted_are_staged_again(staged, between):
    assert staged(between, 1, OVERFLOWS).status == "Failed"
    assert (staged(between, 2).error, staged.ids("Fact")) == (None, [1, 2])


def test_rows_that_reached_only_one_of_two_tables_stop_the_next_run(staged):
    first = 'query = "INSERT INTO Other SELECT id FROM Stg"'
    assert staged(first, 1, OVERFLOWS).status == "Failed"
    for _ in range(2):
        assert "between may have read the rows" in staged(first).error
    for key in streams.streams_of("p"):
        streams.accept_change(key)
    assert (staged(first, 2).error, staged.ids("Other"), staged.ids("Fact")) == (None, [1, 2], [2])


GATE = """
[gate]
uses = "sql"
database = "dw"
query = "SELECT abs({params.n})"
"""
OTHER_WORK = 'query = "INSERT INTO Other SELECT id FROM Src"'


@pytest.mark.parametrize("gate", ["", GATE], ids=["the merge fails", "the merge is skipped"])
def test_rows_are_staged_again_although_a_step_did_other_work(scratch, staged, gate):
    scratch.execute("dw", "CREATE PROCEDURE dbo.Dim AS INSERT INTO Other SELECT id FROM Src")
    between = f'procedure = "dbo.Dim"{gate}'
    assert staged(between, 1, OVERFLOWS).status == "Failed"
    assert (staged(between, 2).error, staged.ids("Fact")) == (None, [1, 2])


def test_a_skipped_merge_stops_the_next_run_if_a_loop_may_have_had_its_rows(staged):
    between = f"{OTHER_WORK}\nfor_each = [1]{GATE}"
    assert staged(between, 1, OVERFLOWS).status == "Failed"
    assert "--refill" in staged(between, 2).error
    change_watermarks("p", WatermarkChange(refill=True))
    assert (staged(between).error, staged.ids("Fact")) == (None, [1, 2])


LANDED = """
[get]
uses = "copy"
source = "lake:raw/out/"
target = "lake:raw/land/"
archive = "lake:raw/done/"
%s
[load]
uses = "copy"
source = "lake:raw/land/"
target = "sql:dw/T"
%s
"""


@pytest.fixture
def land(scratch, steps):
    scratch.execute("dw", "SELECT 1")

    def run(how, new_id=None, n=0):
        if new_id:
            scratch.write("raw/out/orders.csv", f"id\n{new_id}\n")
        return steps(LANDED % (GATE, how), "{ n = 0 }", n=n).error

    run.ids = lambda: [row["id"] for row in scratch.query("dw", "SELECT id FROM T")]
    return run


def test_a_landed_file_is_not_replaced_before_it_has_loaded(scratch, land):
    assert land('key = "id"', 1, OVERFLOWS)
    [failed] = ledger.list_runs("p")
    for _ in range(2):
        assert "which load has not loaded" in land('key = "id"', 2)
    assert "which load has not loaded" in scratch.rerun(failed).error
    stores.lake().delete("raw/out/orders.csv")
    assert (land('key = "id"'), land('key = "id"', 2), land.ids()) == (None, None, [1, 2])


def test_a_landed_file_with_a_bad_row_gives_way_to_its_correction(land):
    how = 'key = "id"\ntypes = { id = "integer" }'
    assert land(how, "x")
    assert (land(how, 2), land.ids()) == (None, [2])


def test_a_landed_snapshot_gives_way_to_the_next(land):
    assert land('mode = "replace"', 1, OVERFLOWS)
    assert (land('mode = "replace"', 2), land.ids()) == (None, [2])


TIDIED = """
[get]
uses = "copy"
source = "sql:dw/Src"
target = "lake:raw/tmp/o.parquet"
watermark = "id"
%s
[load]
uses = "copy"
source = "lake:raw/tmp/"
target = "sql:dw/Fact"
mode = "append"
[tidy]
uses = "delete"
source = "lake:raw/tmp/"
on = "%s"
"""


@pytest.mark.parametrize(("on", "ids"), [("always", [1, 2, 3]), ("failure", [3])])
def test_only_a_handler_deletes_an_extract_that_has_not_loaded(scratch, steps, staged, on, ids):
    for new_id, n in [(1, OVERFLOWS), (2, OVERFLOWS), (3, 0)]:
        scratch.execute("dw", f"INSERT INTO Src VALUES ({new_id})")
        run = steps(TIDIED % (GATE, on), "{ n = 0 }", n=n)
    assert (run.error, sorted(staged.ids("Fact"))) == (None, ids)
    assert bool(scratch.files("raw/tmp")) == (on == "failure")


def test_a_full_extract_is_tidied_away_and_a_rerun_makes_it_again(scratch, steps, staged):
    scratch.execute("dw", "DROP TABLE Fact; CREATE TABLE Fact (n INT); INSERT INTO Src VALUES (1)")
    failed = steps(TIDIED.replace('watermark = "id"', "") % ("", "always"))
    assert (failed.status, scratch.files("raw/tmp")) == ("Failed", [])
    scratch.execute("dw", "DROP TABLE Fact")
    assert (scratch.rerun(failed).error, staged.ids("Fact")) == (None, [1])


def test_a_rerun_reads_a_corrected_row_that_its_run_had_only_stamped(scratch, steps, staged):
    scratch.execute("dw", "CREATE TABLE Rate (n INT, seen INT); INSERT INTO Rate VALUES (100, 0)")
    failed = steps(
        """
        [look]
        uses = "lookup"
        source = "sql:dw/Rate"
        [stamp]
        uses = "sql"
        database = "dw"
        query = "UPDATE Rate SET seen = 1"
        [later]
        uses = "sql"
        database = "dw"
        query = "INSERT INTO Later VALUES ({look.first.n})"
        """
    )
    scratch.execute("dw", "UPDATE Rate SET n = 10; CREATE TABLE Later (id INT)")
    assert (scratch.rerun(failed).error, staged.ids("Later")) == (None, [10])


LATER = """
[later]
uses = "sql"
database = "dw"
when = "{look.count}"
query = "INSERT INTO Later VALUES ({look.count})"
"""
MARKED = """
[look]
uses = "lookup"
source = "sql:dw"
query = "SELECT id FROM Src WHERE id > 0"
[export]
uses = "copy"
source = "sql:dw"
query = "SELECT id FROM Src WHERE id IN ({look.rows})"
target = "lake:raw/out/{run_id}.csv"
[mark]
uses = "sql"
database = "dw"
query = "UPDATE Src SET id = -id WHERE id IN ({look.rows})"
"""
MOVED = """
[look]
uses = "list_files"
source = "lake:raw/in/"
[move]
uses = "move"
source = "lake:raw/in/"
target = "lake:raw/out/"
"""


@pytest.mark.parametrize("first", [MARKED, MOVED], ids=["marked", "moved"])
def test_a_rerun_keeps_a_list_that_its_run_has_used_up(scratch, steps, staged, first):
    scratch.execute("dw", "INSERT INTO Src VALUES (1)")
    scratch.write("raw/in/a.csv", "id\n1\n")
    failed = steps(first + LATER)
    scratch.execute("dw", "INSERT INTO Src VALUES (2), (3)")
    again = scratch.rerun(failed)
    scratch.execute("dw", "CREATE TABLE Later (id INT)")
    assert (again.status, scratch.rerun(again).error) == ("Failed", None)
    assert staged.ids("Later") == [1]
    assert [scratch.read(path).split()[1:] for path in scratch.files("raw/out")] == [[b"1"]]


DAILY = """
[get]
uses = "copy"
source = "sql:dw/Src"
target = "lake:raw/{run_date}/o.parquet"
watermark = "id"
%s
[load]
uses = "copy"
when = "{get.rows_written}"
source = "lake:raw/{run_date}/"
target = "sql:dw/Fact"
mode = "append"
"""


def test_a_step_stays_due_for_a_failed_date_after_a_later_one(scratch, steps, staged):
    def run(day, n=0):
        return steps(DAILY % GATE, "{ n = 0 }", n=n, run_date=f"2026-03-0{day}").status

    for day, n, status in [(1, OVERFLOWS, "Failed"), (2, 0, "Succeeded")]:
        scratch.execute("dw", f"INSERT INTO Src VALUES ({day})")
        assert run(day, n) == status
    assert (run(1), run(3), sorted(staged.ids("Fact"))) == ("Succeeded", "Succeeded", [1, 2])


COPY, MOVE = '"copy"\ntarget = "sql:dw/T"', '"move"\ntarget = "lake:raw/done/"'


@pytest.mark.parametrize(
    ("first", "late", "last"),
    [(COPY, "1.csv", '"delete"'), (COPY, "2.csv", MOVE), ('"list_files"', "2.csv", '"delete"')],
)
def test_a_file_that_comes_between_steps_is_left_for_the_next_run(
    scratch, steps, first, late, last
):
    @Request.application
    def deliver(_):
        time.sleep(0.02)  # A file's time comes from a coarser clock.
        scratch.write(f"raw/in/{late}", "id,v\n2,b\n")
        return Response(status=204)

    scratch.api("hooks", deliver)
    scratch.write("raw/in/1.csv", "id,v\n1,a\n")
    scratch.write("raw/in/read me.txt", "Hello")
    scratch.write("raw/in/_SUCCESS", "")
    run = steps(
        f"""
        [load]
        source = "lake:raw/in/"
        uses = {first}
        [tell]
        uses = "http"
        url = "api:hooks/x"
        [tidy]
        source = "lake:raw/in/"
        uses = {last}"""
    )
    kept = ["raw/in/_SUCCESS"] if last == MOVE else ["raw/in/read me.txt"] * (first == COPY)
    assert (run.error, scratch.files("raw/in")) == (None, [f"raw/in/{late}", *kept])
    assert "next run" in run.outputs["tidy"]["note"]


def test_two_items_that_write_one_file_fail_their_loop(scratch, steps):
    scratch.api("crm", {f"c/{n}": [{"id": n}] for n in (1, 2, 3)})
    loop = """
        [each]
        uses = "copy"
        for_each = "lake:raw/c.csv"
        source = "api:crm/c/{item.id}"
        target = "lake:raw/out/{item.name}.csv"
        """
    scratch.write("raw/c.csv", "id,name\n1,Li\n1,Li\n3,Bo\n")
    assert steps(loop).error is None
    scratch.write("raw/c.csv", "id,name\n1,Li\n2,Li\n3,Bo\n")
    run = steps(loop)
    assert "1 and 2 would both replace lake:raw/out/Li.csv" in run.error


MERGED = """
[load]
uses = "copy"
target = "sql:dw/Stg"
%s
[merge]
uses = "sql"
database = "dw"
query = "INSERT INTO Fact SELECT id FROM Stg WHERE abs({params.n}) >= 0"
[clear]
uses = "sql"
on = "%s"
database = "dw"
query = "DELETE FROM Stg"
"""
FILES = 'source = "lake:raw/in"\nmode = "append"'
KEYED_FILES = 'source = "lake:raw/in"\nkey = "id"'
TABLE = 'source = "sql:dw/Src"\nwatermark = "id"'


@pytest.fixture
def night(scratch, steps, staged):
    def run(copy, clears_on, new_id, n=0):
        scratch.execute("dw", f"INSERT OR IGNORE INTO Src VALUES ({new_id})")
        scratch.write(f"raw/in/{new_id}.csv", f"id\n{new_id}\n")
        return steps(MERGED % (copy, clears_on), "{ n = 0 }", n=n)

    return run


@pytest.mark.parametrize("copy", [FILES, KEYED_FILES], ids=["append", "upsert"])
def test_files_that_were_cleared_away_unmerged_are_staged_again(night, staged, copy):
    assert night(copy, "always", 1).error is None
    for new_id in (2, 3):
        assert night(copy, "always", new_id, OVERFLOWS).status == "Failed"
    for new_id in (4, 5):
        assert night(copy, "always", new_id).error is None
    assert staged.ids("Fact") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("copy", [FILES, TABLE], ids=["files", "table"])
def test_a_table_that_is_emptied_by_hand_after_a_failed_merge_is_asked_about(
    scratch, night, staged, copy
):
    night(copy, "success", 1)
    assert night(copy, "success", 2, OVERFLOWS).status == "Failed"
    scratch.execute("dw", "DELETE FROM Stg")
    for _ in range(2):
        assert "has been emptied" in night(copy, "success", 3).error
    change_watermarks("p", WatermarkChange(keep=True))
    assert (night(copy, "success", 3).error, staged.ids("Fact")) == (None, [1, 3])


@pytest.mark.parametrize("copy", [FILES, TABLE], ids=["files", "table"])
def test_a_merge_that_failed_with_nothing_to_merge_holds_nothing_up(night, staged, scratch, copy):
    night(copy, "success", 1)
    scratch.execute("dw", "ALTER TABLE Fact RENAME TO Away")
    assert night(copy, "success", 1).status == "Failed"
    scratch.execute("dw", "ALTER TABLE Away RENAME TO Fact")
    assert (night(copy, "success", 2).error, staged.ids("Fact")) == (None, [1, 2])
