import gzip
import json
import os
import threading
from datetime import datetime

import pytest

from activities import institutes as steps
from shared import sql, stores
from shared.runs import ledger
from shared.runs.requests import checked_request, rerun_request
from shared.samples.institutes import rows as staging_rows
from shared.samples.institutes.lock import StagingLock
from shared.samples.institutes.registry import register_institute
from shared.sql import sqlite_files, sqlserver
from tests.support.helpers import eventually, items, put, read

HEADER = "InstituteId,StudentId,FullName,Email,EnrolledOn,Balance\n"


def land(*rows, name="a"):
    """Each row is InstituteId,StudentId,FullName."""
    put(f"raw/institutes/{name}.csv", HEADER + "".join(f"{row},,,\n" for row in rows))


def students(box):
    return [row[:3] for row in box.text("Institute")]


def counts(run):
    return run.rows_read, run.rows_written, run.rows_rejected, run.rows_skipped


@pytest.fixture
def staging(new_database):
    return new_database("bookkeeping", "staging")


@pytest.fixture
def institute(new_database, staging):
    def register(number, box=None):
        box = box or new_database("institute")
        with sql.connect(staging.name) as database:
            register_institute(database, number, box.name)
        return box

    return register


@pytest.fixture
def load(run, staging):
    return lambda **parameters: run("institutes", database=staging.name, **parameters)


def test_each_institute_gets_its_own_rows_and_the_last_of_a_key_wins(load, institute):
    north, south = institute(7), institute(8)
    land("7,É1,old", "8,É1,south", "7,kept,kept", name="1")
    put("raw/institutes/2.CSV", HEADER + '7,"é1 ","Rao, ""A""",a@example.org,14/03/2025,"1,234.5"')
    ended = load()
    assert (ended.status, counts(ended)) == ("Succeeded", (4, 3, 0, 1))
    assert north.text("Institute") == [
        ("7", "kept", "kept", None, None, None),
        ("7", "é1 ", 'Rao, "A"', "a@example.org", "2025-03-14", "1234.50"),
    ]
    assert students(south) == [row[:3] for row in south.text("StagingTable")]
    assert students(south) == [("8", "É1", "south")]

    land("7,E\u03011,new", "7,KEPT ,again", name="3")
    assert load(source="raw/institutes/3.csv", sequential=True).status == "Succeeded"
    assert students(north) == [("7", "kept", "again"), ("7", "é1 ", "new")]
    assert students(south) == [("8", "É1", "south")]


def test_dates_that_may_have_their_year_first_need_an_order(load, institute):
    def enrol(name, *days):
        rows = (f"7,{name}{n},25/03/14,,{day},\n" for n, day in enumerate(days))
        put(f"raw/institutes/{name}.csv", HEADER + "".join(rows))

    def days():
        return sorted(row[4] for row in north.text("Institute"))

    north = institute(7)
    enrol("a", "25/03/14", "25/04/28")
    assert "date_order to ymd, dmy or mdy" in load().error
    assert days() == []
    assert not load(date_order="ymd").error
    assert days() == ["2025-03-14", "2025-04-28"]
    enrol("b", "31/03/49", "31/03/50")  # They show where this institute puts the year.
    assert not load().error
    assert days() == ["1950-03-31", "2014-03-25", "2028-04-25", "2049-03-31"]


def test_an_unknown_or_unreachable_institute_fails_alone(host, load, institute, staging, new_name):
    north = institute(7)
    staging.script(f"INSERT INTO InstituteDatabase VALUES (9, '{new_name()}'), (10, 'a;APP=b')")
    land("7,a,A", "8,b,B", "9,c,C", "10,d,D")
    ended = load()
    found = items(ended)
    assert [item.status for item in found.values()] == ["Succeeded"] * 2 + ["Failed"] * 3
    assert "lakefeed init --institute 8=DATABASE" in found["8"].error
    assert "not a database's name" in found["10"].error
    assert students(north) == [("7", "a", "A")]

    south = institute(8)
    staging.script("DELETE FROM StagingTable")
    again = host.run(rerun_request(ended.id))
    assert list(items(again)) == ["staging", "8", "9", "10"]
    assert students(south) == [("8", "b", "B")]


def test_a_rerun_merges_again_once_rejected_rows_are_corrected(host, load, institute):
    north = institute(7)
    land("7,a,A", f"7,b,{'x' * 201}", "7,,no id")
    ended = load()
    assert (ended.status, counts(ended)) == ("Failed", (3, 1, 2, 0))
    first, second = map(json.loads, read(items(ended)["staging"].rejects[0]).splitlines())
    file, line, column = first["position"].values()
    assert (file, line, column.lower()) == ("raw/institutes/a.csv", 3, "fullname")
    assert second["row"] == "7,,no id,,,"
    assert students(north) == [("7", "a", "A")]
    land("7,a,A", "7,b,B")
    assert host.run(rerun_request(ended.id)).status == "Succeeded"
    assert students(north) == [("7", "a", "A"), ("7", "b", "B")]


def test_a_failed_file_or_no_file_merges_nothing(load, institute, staging):
    north = institute(7)
    staging.script("INSERT INTO StagingTable (InstituteId, StudentId) VALUES (7, 'stale')")
    land("7,a,A")
    put("raw/institutes/b.csv", (HEADER + "7,b,Jörg,,,\n").encode("cp1252"))
    failed = load()
    assert "raw/institutes/b.csv: The text is not UTF-8" in failed.error
    nothing = load(source="raw/institutes/*.txt")
    assert nothing.status == "Succeeded"
    assert "No file matches raw/institutes/*.txt" in items(nothing)["staging"].output["note"]
    assert students(north) == []
    assert load(encoding="cp1252").status == "Succeeded"
    assert students(north) == [("7", "a", "A"), ("7", "b", "Jörg")]


def test_a_merge_that_throws_late_fails_and_rolls_back(load, institute):
    north = institute(7)
    start = (
        "CREATE PROCEDURE Sly @InstituteId INT AS "
        "INSERT INTO Institute SELECT * FROM StagingTable; SELECT 'ok' AS status; "
    )
    north.script(tsql=start + "THROW 50001, 'Late', 1;", sqlite=start + "SELECT throw('Late');")
    land("7,a,A")
    assert "Late" in items(load(merge_procedure="Sly"))["7"].error
    assert north.text("Institute") == north.text("StagingTable") == []


def test_an_external_staging_table_is_left_alone(load, institute):
    north = institute(7)
    north.script(
        "DROP TABLE StagingTable\nGO\n"
        "CREATE VIEW StagingTable AS SELECT 7 AS InstituteId, 'far' AS StudentId, 'F' AS FullName, "
        "'e' AS Email, CAST(NULL AS DATE) AS EnrolledOn, 1 AS Balance"
    )
    land("7,a,A")
    assert load().status == "Succeeded"
    assert students(north) == [("7", "far", "F")]


def test_the_staging_database_is_no_institutes(load, staging):
    staging.script(f"INSERT INTO InstituteDatabase VALUES (7, '{staging.name.upper()}')")
    land("7,a,A", "8,b,B")
    assert "is the staging database" in items(load())["7"].error
    assert len(staging.text("StagingTable")) == 2


def test_a_narrower_table_at_the_institute_rounds_nothing(load, institute):
    north = institute(7)
    north.script(
        "CREATE TABLE Inbox (StudentId NVARCHAR(9), FullName NVARCHAR(9), Email NVARCHAR(9), "
        "EnrolledOn DATE, Balance DECIMAL(5, 1))"
    )
    put("raw/institutes/a.csv", HEADER + "7,a,A,,,1.25\n")
    assert "'1.25' has more decimals" in items(load(institute_table="Inbox"))["7"].error


def test_columns_with_the_same_digits_reach_their_own(load, staging, institute):
    north = institute(7)
    table = "CREATE TABLE Survey (InstituteId INT, StudentId NVARCHAR(9), q1_1 INT, q11 INT)"
    staging.script(table)
    north.script(table)
    put("raw/institutes/a.csv", "InstituteId,StudentId,q1_1,q11\n7,a,1,2\n")
    assert load(staging_table="Survey").status == "Succeeded"
    assert north.text("Survey") == [("7", "a", "1", "2")]


def test_with_no_id_column_it_loads_and_calls_once(load, staging):
    script = """
        CREATE TABLE Stock (tenant NVARCHAR(10), qty DECIMAL(10, 3), note VARCHAR(9) DEFAULT 'none')
        GO
        CREATE TABLE Kept (tenant NVARCHAR(10), qty DECIMAL(10, 3), note VARCHAR(9))
        GO
        CREATE PROCEDURE Keep AS INSERT INTO Kept SELECT * FROM Stock;"""
    staging.script(tsql=script, sqlite=script.replace("DECIMAL", "DECIMAL_TEXT"))
    staging.script("INSERT INTO StagingTable (InstituteId, StudentId) VALUES (7, 'another run')")
    put("raw/stock/1.csv", b"\xef\xbb\xbftenant,qty\nt1,0.073\nABCDEFGHIJKL,3\nt1,3\n")
    put("raw/stock/2.csv", "Note;Qty;Tenant\nnew;1,5;007\n")
    plain = {"staging_table": "Stock", "id_column": "", "key": "", "merge_procedure": "Keep"}
    ended = load(source="raw/stock", **plain)
    assert counts(ended) == (4, 3, 1, 0)
    expected = [("007", "1.500", "new"), ("t1", "0.073", "none"), ("t1", "3.000", "none")]
    assert staging.text("Kept") == expected
    (entry,) = map(json.loads, read(items(ended)["staging"].rejects[0]).splitlines())
    assert entry["position"] == {"file": "raw/stock/1.csv", "line": 3, "column": "tenant"}
    assert len(staging.text("StagingTable")) == 1

    wrong = load(source="raw/stock", truncate_procedure="TruncateStagingTable", **plain)
    assert "left rows in Stock" in wrong.error
    assert list(items(load(source="raw/none", **plain))) == ["staging"]
    assert staging.text("Kept") == expected


def balance(name, amount, *, day=None, student="S001"):
    """Lands a file, dated that day of 1970 if one is given."""
    put(f"raw/institutes/{name}.csv", f"{HEADER}7,{student},Asha,,,{amount}\n")
    if day:
        os.utime(stores.lake().root / f"raw/institutes/{name}.csv", (day * 86400,) * 2)


def balances(box):
    return [row[5] for row in box.text("Institute")]


def test_a_file_that_lands_later_wins_and_goes_on_winning(storage, load, institute):
    north = institute(7)
    balance("march", "1250.00")
    load()
    balance("april", "0.00")
    for _ in range(2):
        assert (load().status, balances(north)) == ("Succeeded", ["0.00"])
    balance("march", "1250.00")  # Only uploaded again.
    assert (load().status, balances(north)) == ("Succeeded", ["0.00"])
    balance("march", "5.00")
    assert (load(changed_files="new").status, balances(north)) == ("Succeeded", ["5.00"])


def remove(name):
    stores.lake().delete(f"raw/institutes/{name}.csv")


@pytest.mark.parametrize("source", ["raw/institutes", "raw/institutes/april.csv"])
def test_removing_a_file_does_not_bring_back_what_it_replaced(storage, load, institute, source):
    north = institute(7)
    put("raw/institutes/march.csv", HEADER + "7,S001,Asha,,,1250.00\n7,S002,Dev,,,2.00\n")
    load()
    balance("april", "0.00", student="s001")
    load(source=source)
    remove("april")
    for _ in range(2):
        ended = load()
        assert (ended.status, counts(ended)) == ("Succeeded", (2, 1, 0, 1))
        assert balances(north) == ["0.00", "2.00"]
    assert [row[1] for row in north.text("StagingTable")] == ["S002"]
    balance("march", "5.00")
    assert (load(changed_files="new").status, balances(north)) == ("Succeeded", ["5.00", "2.00"])


def test_a_lower_number_asks_for_file_order(load, institute):
    north = institute(7)
    balance("campus_002", "2.00", day=1)
    load()
    balance("campus_001", "1.00", day=2)
    assert ("Set file_order" in load().error, balances(north)) == (True, ["2.00"])
    assert (load(file_order="modified").error, balances(north)) == (None, ["1.00"])


def march(first, second):
    put("raw/institutes/march.csv", f"{HEADER}7,S001,Asha,,,{first}\n7,S002,Dev,,,{second}\n")


@pytest.mark.parametrize("april_is_gone", [False, True])
def test_a_corrected_file_does_not_undo_a_later_one(load, institute, april_is_gone):
    north = institute(7)
    march("1250.00", "two")
    load()
    balance("april", "0.00")
    load()
    if april_is_gone:
        remove("april")
    march("1250.00", "2.00")
    assert all(word in load().error for word in ("changed_files", "march.csv", "S001"))
    assert balances(north) == ["0.00"]
    for given in ({"changed_files": "corrected"}, {}):
        assert (load(**given).status, balances(north)) == ("Succeeded", ["0.00", "2.00"])


def test_a_correction_that_no_later_file_contradicts_just_loads(load, institute):
    north = institute(7)
    balance("february", "9.00", student="S002")
    march("1.00", "two")
    load()
    balance("april", "1.00")
    remove("february")
    march("1.00", "2.00")
    assert (load().status, balances(north)) == ("Succeeded", ["1.00", "2.00"])


def test_nor_does_a_file_that_no_longer_has_the_key_or_a_late_one(load, institute):
    north = institute(7)
    balance("03", "3.00")
    balance("04", "4.00")
    load(file_order="name")
    balance("04", "9.00", student="S002")
    balance("02", "2.00")
    assert (load(file_order="name").status, balances(north)) == ("Succeeded", ["4.00", "9.00"])


def test_a_removed_file_counts_only_where_it_was_merged(load, institute):
    north = institute(7)
    land("7,a,old", "8,a,old", name="1")
    load()
    land("7,a,new", "8,a,new", name="2")
    assert load().status == "Failed"
    remove("2")
    south = institute(8)
    assert load().status == "Succeeded"
    assert students(north) + students(south) == [("7", "a", "new"), ("8", "a", "old")]


def test_a_removed_file_counts_with_no_id_column_too(load, staging):
    staging.script("""
        CREATE TABLE Inbox (sku NVARCHAR(9), qty INT)
        GO
        CREATE TABLE Stock (sku NVARCHAR(9), qty INT)
        GO
        CREATE PROCEDURE Restock AS
        DELETE FROM Stock WHERE sku IN (SELECT sku FROM Inbox);
        INSERT INTO Stock SELECT * FROM Inbox;""")
    plain = {"staging_table": "Inbox", "id_column": "", "key": "sku", "merge_procedure": "Restock"}
    put("raw/institutes/1.csv", "sku,qty\na,1\nb,1\n")
    put("raw/institutes/2.csv", "sku,qty\na,2\n")
    load(**plain)
    remove("2")
    assert (load(**plain).status, staging.text("Stock")) == ("Succeeded", [("a", "2"), ("b", "1")])


def test_files_loaded_one_by_one_keep_that_order_when_loaded_together(load, institute):
    north = institute(7)
    for name, amount, day in [("march", "1.00", 2), ("april", "2.00", 1)]:
        balance(name, amount, day=day)
        load(source=f"raw/institutes/{name}.csv")
    assert (load().status, balances(north)) == ("Succeeded", ["2.00"])


def test_new_files_whose_names_and_ages_disagree_need_an_order(load, institute):
    north = institute(7)
    balance("march", "1250.00", day=1)
    balance("april", "0.00", day=2)
    failed = load()
    assert all(word in failed.error for word in ("file_order", "march.csv", "april.csv", "S001"))
    assert balances(north) == []
    for order, expected in [("modified", "0.00"), ("name", "1250.00"), ("modified", "0.00")]:
        assert (load(file_order=order).status, balances(north)) == ("Succeeded", [expected])
        assert (load().status, balances(north)) == ("Succeeded", [expected])


def test_new_files_that_agree_about_each_key_need_no_order(load, institute):
    north = institute(7)
    balance("march", "1.00", day=1)
    balance("april", "1", day=2)
    balance("august", "2.00", day=3, student="S002")
    assert (load().status, balances(north)) == ("Succeeded", ["1.00", "2.00"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("".join(f"7,S{n},A,,,1\n" for n in range(90)) + HEADER, "The header is on line 91"),
        (HEADER + '7,a,"A,,,1\n7,b,B,,,2\n7,c,",,,3\n', "Line 2: a quoted cell holds"),
    ],
    ids=["sorted", "stray quotes"],
)
def test_a_damaged_file_loads_nothing(load, institute, text, cause):
    north = institute(7)
    put("raw/institutes/a.csv", text)
    failed = load()
    assert (failed.status, students(north)) == ("Failed", [])
    assert cause in failed.error


def test_ids_that_excel_shortened_are_rejected(load, institute):
    north = institute(7)
    land("7,1.23457E+15,Asha", "7,1.23457E+15,Dev", "7,1E5,Li")
    assert counts(load()) == (3, 1, 2, 0)
    assert students(north) == [("7", "1E5", "Li")]


def test_an_institute_s_decimal_commas_serve_its_later_files_and_no_other_s(load, institute):
    north, _ = institute(7), institute(8)
    put("raw/institutes/a.csv", HEADER + '7,a,A,,,"1.250,50"\n')
    load()
    put("raw/institutes/b.csv", HEADER + "7,b,B,,,2.500\n")
    assert not load(source="raw/institutes/b.csv").error
    assert balances(north) == ["1250.50", "2500.00"]
    put("raw/institutes/c.csv", HEADER + "8,c,C,,,2.500\n")
    assert "decimal_mark" in items(load())["staging"].error


def test_money_is_read_and_its_total_is_counted_but_not_loaded(load, institute):
    north = institute(7)
    rows = '7,a,A,,,"$1,250.00"\n7,b,Total,,,($20.50)\n7,Total,,,,"$1,229.50"\n'
    put("raw/institutes/a.csv", HEADER + rows)
    ended = load()
    assert (ended.status, counts(ended)) == ("Succeeded", (3, 2, 0, 1))
    assert "1 row of totals" in items(ended)["staging"].output["note"]
    assert balances(north) == ["1250.00", "-20.50"]


@pytest.mark.parametrize("end", [",,,,,\n", "\n"], ids=["saved by Excel", "typed"])
def test_a_note_below_the_table_is_no_row(load, institute, end):
    institute(7)
    put("raw/institutes/a.csv", HEADER + f"7,a,A,,,\n{end}Source: the registry{end}")
    assert counts(load()) == (2, 1, 0, 1)


def test_an_unusual_delimiter_can_be_given(load, institute):
    north = institute(7)
    put("raw/institutes/a.csv", (HEADER + "7,a,A,,,\n").replace(",", "^"))
    assert "`delimiter`" in load().error
    assert load(delimiter="^").status == "Succeeded"
    assert students(north) == [("7", "a", "A")]


def test_the_run_says_which_files_it_passed_over(load, institute):
    institute(7)
    put("raw/institutes/a.txt", "notes")
    assert "raw/institutes/*.csv" in load().note
    land("7,a,A")
    assert load().note == "Other files passed over: 1, such as raw/institutes/a.txt."


ROUNDED = {
    "DATETIME": (
        ["2025-12-31T23:59:59.997", "2025-01-01T00:00:00.003", "2025-01-01T00:00:00.120"],
        ["2025-12-31T23:59:59.999", "2025-01-01T00:00:00.001", "2025-01-01T00:00:00.0031"],
    ),
    "SMALLDATETIME": (["2025-12-31T23:59:00"], ["2025-12-31T23:59:59"]),
    "DATETIME2(3)": (["2025-12-31T23:59:59.999"], ["2025-12-31T23:59:59.9999"]),
    "TIME(0)": (["23:59:59"], ["23:59:59.5"]),
    "REAL": (["0.5", "16777216"], ["16777217", "0.123456789"]),
    "FLOAT": (["0.1", "9007199254740992"], ["9007199254740993", "0.12345678901234567891"]),
    "SMALLMONEY": (["0.1234"], ["0.12345"]),
}


@pytest.mark.parametrize("declared", ROUNDED)
def test_a_value_that_the_server_would_round_is_rejected(load, staging, declared):
    kept, rounded = ROUNDED[declared]
    staging.script(
        f"CREATE TABLE Reading (n INT, v {declared})\nGO\nCREATE PROCEDURE Keep AS SELECT 1 AS n;"
    )
    put("raw/r.csv", "n,v\n" + "".join(f"{n},{v}\n" for n, v in enumerate(kept + rounded)))
    plain = {"staging_table": "Reading", "id_column": "", "key": "", "merge_procedure": "Keep"}
    ended = load(source="raw/r.csv", **plain)
    assert (ended.rows_written, ended.rows_rejected) == (len(kept), len(rounded))
    read_as = datetime.fromisoformat if "DATE" in declared else str if "TIME" in declared else float
    assert [read_as(v) for _, v in staging.text("Reading")] == list(map(read_as, kept))


@pytest.fixture
def paused_merge(monkeypatch):
    """Holds the first merge just before it reads the staging table."""
    reached, go_on, copy = threading.Event(), threading.Event(), steps.copy_rows

    def copy_when_told(*arguments):
        if not reached.is_set():
            reached.set()
            assert go_on.wait(60)
        return copy(*arguments)

    monkeypatch.setattr(steps, "copy_rows", copy_when_told)
    yield reached, go_on
    go_on.set()


def start(host, staging, name):
    parameters = {"database": staging.name, "source": f"raw/institutes/{name}.csv"}
    request = checked_request("institutes", parameters, "manual")
    return host.scheduler.start("institutes", name, request.model_dump_json())


def test_of_two_runs_at_once_one_waits(host, institute, staging, paused_merge, monkeypatch):
    north, (reached, go_on) = institute(7), paused_merge
    land("7,a,first", name="first")
    land("7,b,second", name="second")
    take, holders = StagingLock.take, []

    def take_and_tell(lock, has_ended):
        holders.append((lock.run_id, holder := take(lock, has_ended)))
        threading.Event().wait(0.1)  # The tests' timers fire at once.
        return holder

    monkeypatch.setattr(StagingLock, "take", take_and_tell)
    start(host, staging, "first")
    assert reached.wait(60)
    start(host, staging, "second")
    eventually(lambda: holders.count(("second", "first")) >= 2)
    assert [row[2] for row in staging.text("StagingTable")] == ["first"]
    go_on.set()
    host.wait_until_idle()
    assert [run.status for run in ledger.list_runs()] == ["Succeeded"] * 2
    assert students(north) == [("7", "a", "first"), ("7", "b", "second")]
    assert staging.text("LakefeedLock") == []


def test_a_run_that_lost_its_lock_merges_nothing(host, institute, staging, paused_merge):
    north, south, (reached, go_on) = institute(7), institute(8), paused_merge
    land("7,a,first", name="first")
    land("8,b,second", name="second")
    start(host, staging, "first")
    assert reached.wait(60)
    staging.script("UPDATE LakefeedLock SET ExpiresAt = 0")
    assert start(host, staging, "second").ended.wait(60)
    go_on.set()
    host.wait_until_idle()
    assert "another run took it" in ledger.get_run("first").error
    assert (students(north), students(south)) == ([], [("8", "b", "second")])


def test_a_run_waits_out_a_long_load(host, staging, monkeypatch):
    monkeypatch.setattr(sqlite_files, "_BUSY_SECONDS", 0.1)
    monkeypatch.setattr(sqlserver, "LOCK_WAIT_MILLISECONDS", 100)
    monkeypatch.setenv("RETRY_SECONDS", "0")
    with sql.connect(staging.name) as database:
        lock = StagingLock(database, "StagingTable", "loading", 60)
        lock.take(lambda _: False)
        with database.transaction():
            lock.renew()
            put("raw/institutes/second.csv", HEADER)
            waiting = start(host, staging, "second")
            assert not waiting.ended.wait(1)
            database.execute("DELETE FROM LakefeedLock")
    assert waiting.ended.wait(60)
    assert ledger.get_run("second").status == "Succeeded"


def test_a_merge_that_returns_a_failure_fails_unless_the_value_is_listed(load, institute):
    north = institute(7)
    north.script("CREATE PROCEDURE Gives @InstituteId INT AS RETURN 4;")
    land("7,S1,Asha")
    assert "Gives returned 4" in load(merge_procedure="Gives").error
    assert load(merge_procedure="Gives", ok_return_values="3,4").status == "Succeeded"


def test_a_late_file_does_not_undo_one_that_is_later_by_name_and_has_gone(load, institute):
    north = institute(7)
    balance("04", "4.00")
    load(file_order="name")
    remove("04")
    balance("03", "3.00")
    for given in ({"file_order": "name"}, {}):
        assert (load(**given).status, balances(north)) == ("Succeeded", ["4.00"])
    balance("05", "5.00")
    assert (load(file_order="name").status, balances(north)) == ("Succeeded", ["5.00"])


@pytest.mark.parametrize("source", ["raw/institutes", "raw/institutes/april.csv"])
def test_a_file_that_was_broken_keeps_its_place(load, institute, source):
    north = institute(7)
    balance("march", '"3.00')
    assert load().status == "Failed"
    balance("april", "4.00")
    load(source=source)
    balance("march", "3.00")
    for _ in range(2):
        assert (load().status, balances(north)) == ("Succeeded", ["4.00"])


@pytest.mark.parametrize(("meaning", "wins"), [("corrected", "4.00"), ("new", "3.00")])
def test_a_broken_file_that_was_taken_away_and_comes_back_asks(load, institute, meaning, wins):
    north = institute(7)
    balance("march", '"3.00')
    load()
    remove("march")
    balance("april", "4.00")
    load()
    balance("march", "3.00")
    for _ in range(2):
        assert "changed_files" in load().error
    assert (load(changed_files=meaning).status, balances(north)) == ("Succeeded", [wins])


def test_files_that_failed_together_are_still_checked_by_their_first_ages(load, institute):
    north = institute(7)
    balance("march", '"3.00', day=1)
    balance("april", "4.00", day=2)
    load()
    balance("march", "3.00")
    for _ in range(2):
        assert "file_order" in load().error
    assert balances(north) == []


def test_space_is_dropped_unless_quoted_and_an_empty_cell_is_null_where_it_may_be(load, staging):
    staging.script("""
        CREATE TABLE Inbox (k NVARCHAR(9), may NVARCHAR(9), must NVARCHAR(9) NOT NULL)
        GO
        CREATE PROCEDURE Keep AS SELECT 1 AS n;""")
    put("raw/r.csv", 'k,may,must\n1 , a ," b "\n2,"",""\n3,,\n,,\n"",x,x\n')
    plain = {"staging_table": "Inbox", "id_column": "", "key": "k", "merge_procedure": "Keep"}
    assert counts(load(source="raw/r.csv", **plain)) == (4, 3, 1, 0)
    assert staging.text("Inbox") == [("1", "a", " b "), ("2", None, ""), ("3", None, "")]


def test_a_file_of_many_batches_loads_as_one(load, institute, monkeypatch):
    monkeypatch.setattr(staging_rows, "_BLOCK_BYTES", 60)
    north = institute(7)
    bad = {5: '7,x,"two\r\nlines",,, soon ', 11: "7,y,Y,,never,"}
    rows = [bad.get(n, f"7,{'sS'[n % 2]}{n % 3},{n},,03/04/2025,") for n in range(14)]
    text = HEADER + "\n".join([*rows, "7,z,Z,,13/04/2025,"])
    put("raw/institutes/a.csv", gzip.compress(text.encode("utf-16")))
    ended = load()
    assert counts(ended) == (15, 4, 2, 9)
    landed = sorted((row[2], row[4]) for row in north.text("Institute"))
    assert landed == [*((n, "2025-04-03") for n in ("12", "13", "8")), ("Z", "2025-04-13")]
    saved = map(json.loads, read(items(ended)["staging"].rejects[0]).splitlines())
    assert [(each["position"]["line"], each["row"]) for each in saved] == [
        (7, bad[5]),
        (14, bad[11]),
    ]


def test_no_spooled_rows_outlast_a_load_or_the_next_after_a_crash(storage, load, institute):
    institute(7)
    lake = stores.lake()
    land("7,a,A")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(lake), "delete", lambda *_: None)
        load()
    assert list(lake.list("lakefeed-staging"))
    put("raw/institutes/b.csv", "Unknown\n")
    assert load().status == "Failed"
    assert list(lake.list("lakefeed-staging")) == []


def test_merged_keys_are_stored_as_earlier_loads_stored_them(load, staging):
    staging.script("""
        CREATE TABLE Inbox (a NVARCHAR(9), b BIT, c MONEY, d DATETIME2(3), e REAL, f TIME)
        GO
        CREATE PROCEDURE Keep AS SELECT 1 AS n;""")
    put("raw/r.csv", 'a,b,c,d,e,f\n"É ",yes,1.5,2025-03-14 09:30:00.500,0.1,9:30 pm\n')
    plain = {"staging_table": "Inbox", "id_column": "", "merge_procedure": "Keep"}
    assert load(source="raw/r.csv", key="a,b,c,d,e,f", **plain).status == "Succeeded"
    keys = {read(file.path) for file in stores.lake().list("lakefeed-state/merged-keys")}
    assert keys == {'["é",1,"1.5000","2025-03-14t09:30:00.5",0.1,"21:30:00"] 1 1\n'.encode()}


def test_a_changed_file_that_is_new_yields_to_one_that_came_later_and_failed(load, institute):
    north = institute(7)
    balance("april", "1.00", day=1)
    load()
    balance("april", "2.00", day=2)
    balance("may", "3.00", day=3)
    assert load(encoding="utf-16").status == "Failed"
    assert (load(changed_files="new").status, balances(north)) == ("Succeeded", ["3.00"])


@pytest.mark.parametrize("names", [("31-01-2026", "01-02-2026"), ("311226", "010127")])
def test_names_are_in_order_of_their_dates(load, institute, names):
    north = institute(7)
    balance(names[1], "2.00")
    balance(names[0], "1.00")
    assert (load(file_order="name").error, balances(north)) == (None, ["2.00"])
    remove(names[1])
    assert (load(file_order="name").error, balances(north)) == (None, ["2.00"])


def test_names_whose_dates_read_two_ways_need_date_order(load, institute):
    north = institute(7)
    balance("02-01-2026", "1.00")
    balance("01-02-2026", "2.00")
    assert "date_order" in load(file_order="name").error
    assert (load(file_order="name", date_order="dmy").error, balances(north)) == (None, ["2.00"])


@pytest.mark.parametrize("meanwhile", ["nothing", "removed", "broken"])
def test_a_late_file_yields_to_a_later_date(load, institute, meanwhile):
    north = institute(7)
    balance("s_2026-03-02", "2.00")
    load()
    if meanwhile == "removed":
        remove("s_2026-03-02")
    if meanwhile == "broken":
        balance("s_2026-03-01", '"1.00')
        assert load().status == "Failed"
    put("raw/institutes/s_2026-03-01.csv", HEADER + "7,S001,Asha,,,1.00\n7,S002,Dev,,,1.00\n")
    for _ in range(2):
        assert (load().error, balances(north)) == (None, ["2.00", "1.00"])


def test_a_late_file_whose_date_reads_two_ways_needs_an_order(load, institute):
    north = institute(7)
    balance("01-02-2026", "2.00")
    load()
    balance("02-01-2026", "1.00")
    assert "file_order" in load().error
    assert (load(date_order="dmy").error, balances(north)) == (None, ["2.00"])


def test_null_is_text_until_an_institutes_file_proves_it_to_be_null(load, institute):
    boxes = [institute(number) for number in (7, 8, 9)]
    put("raw/institutes/a.csv", HEADER + '7,a,"NULL",NULL,NULL,1\n')
    put("raw/institutes/b.csv", HEADER + "7,b,Li,NULL,,1\n")
    put("raw/institutes/c.csv", HEADER + "8,a,NULL,e,,1\n")
    put("raw/institutes/d.csv", HEADER + "9,a,Li,\\N,,1\n9,b,Bo,\\N,,1\n")
    assert not load().error
    assert [[row[2:4] for row in box.text("Institute")] for box in boxes] == [
        [("NULL", None), ("Li", None)],
        [("NULL", "e")],
        [("Li", None), ("Bo", None)],
    ]
