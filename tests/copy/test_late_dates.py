"""An upsert of one date's files undoes nothing that a later date has loaded."""

from datetime import date
from functools import partial
from pathlib import Path

import pytest

from shared import settings, stores
from shared.copy.sinks.sql import SqlSink
from shared.errors import PermanentError
from shared.scheduling.backfill import BackfillRequest, plan_backfill

DAILY = {"source": "lake:raw/{run_date}.csv", "target": "sql:dw/landed", "key": "id"}


@pytest.fixture
def load(scratch):
    def load(day, rows=None, status="Succeeded", **parameters):
        if rows:
            scratch.write(f"raw/2025-03-0{day}.csv", "id,v\n" + rows.replace(" ", "\n"))
        ended = scratch.run("copy", run_date=f"2025-03-0{day}", **DAILY | parameters)
        assert ended.status == status, ended.error
        return ended

    return load


def values(scratch):
    return [row["v"] for row in scratch.query("dw", "SELECT v FROM landed ORDER BY id")]


def test_a_late_date_loads_only_the_keys_that_no_later_date_has_set(scratch, load):
    load(1, "a,1 b,1")
    load(3, "a,3")
    stores.lake().delete("raw/2025-03-03.csv")
    late = load(2, "a,2 b,2 c,2")
    assert (late.rows_written, late.rows_skipped, values(scratch)) == (2, 1, [3, 2, 2])
    load(1, "a,11 b,11 d,11")
    load(3, "a,33")
    assert values(scratch) == [33, 2, 2, 11]


@pytest.mark.parametrize(
    ("kind", "later", "earlier", "expected"),
    [
        ("INT", "7", "007", [3]),
        ("DATE", "2025-03-14", "14/03/2025", [3]),
        ("TEXT COLLATE NOCASE", "ABC", "abc", [3]),
        ("TEXT", "ABC", "abc", [3, 2]),
    ],
)
def test_keys_are_compared_as_the_table_does(scratch, load, kind, later, earlier, expected):
    scratch.execute("dw", f"CREATE TABLE landed (id {kind} PRIMARY KEY, v INT)")
    load(3, f"{later},3")
    load(2, f"{earlier},2")
    assert values(scratch) == expected


@pytest.mark.parametrize("db", ["tsql"], indirect=True)
def test_so_they_are_under_sql_server_s_collation(scratch, load, db):
    key = "id NVARCHAR(9) COLLATE SQL_Latin1_General_CP1_CI_AS PRIMARY KEY"
    db.script(f"CREATE TABLE landed ({key}, v INT)")
    load(3, "ABC,3", target=f"sql:{db.name}/landed")
    load(2, "abc,2", target=f"sql:{db.name}/landed")
    assert db.rows("SELECT v FROM landed") == [(3,)]


def test_table_storage_keeps_the_later_date_too(storage, scratch, load):
    load(3, "a,3", target="table:landed")
    load(2, "a,2 b,2", target="table:landed")
    scratch.run("copy", source="table:landed", target="sql:dw/landed")
    assert values(scratch) == [3, 2]


def test_a_later_row_that_was_not_written_keeps_nothing_out(scratch, load, monkeypatch):
    def refuse(*_):
        raise PermanentError("Full.")

    load(1, "a,1 b,1")
    load(3, "a,x c,3", types="v=int", allow_rejects=True)
    with monkeypatch.context() as patch:
        patch.setattr(SqlSink, "commit", refuse)
        load(4, "b,4", "Failed")
    load(2, "a,2 b,2 c,2")
    assert values(scratch) == [2, 2, 3]


@pytest.mark.parametrize("statement", ["DELETE FROM landed", "DROP TABLE landed"])
def test_an_emptied_table_takes_every_row_again(scratch, load, statement):
    load(3, "a,3 b,3")
    scratch.execute("dw", statement)
    load(1, "a,1")
    load(2, "b,2")
    assert values(scratch) == [1, 2]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_backfill_of_steps_fills_the_gaps_in_any_order(scratch, host, concurrency):
    given = "".join(f'{name} = "{value}"\n' for name, value in DAILY.items())
    Path("pipelines.toml").write_text(f'[feed.steps.load]\nuses = "copy"\n{given}')
    for day in range(1, 5):
        scratch.write(f"raw/2025-03-0{day}.csv", f"id,v\n0,{day}\n{day},{day}\n{day + 1},{day}\n")
    scratch.run("feed", run_date="2025-03-04")
    asked = {"from": "2025-03-01", "to": "2025-03-04", "concurrency": concurrency}
    plan, _ = plan_backfill("feed", BackfillRequest.model_validate(asked))
    host.finish("backfill_dates", plan.id, plan.model_dump_json())
    assert values(scratch) == [4, 1, 2, 3, 4, 4]


@pytest.mark.parametrize(
    ("source", "query", "kept"),
    [
        ("api:shop/2025-03-0", None, 3),
        ("sql:erp", "SELECT id, v FROM h WHERE day = {run_date}", 3),
        ("sql:erp", "SELECT id, min(v) AS v FROM h WHERE day >= {run_date} GROUP BY id", 2),
    ],
)
def test_a_request_or_a_query_for_one_day_yields_to_later_days(scratch, load, source, query, kept):
    scratch.api("shop", {f"2025-03-0{n}": [{"id": 1, "v": n}] for n in (2, 3)})
    scratch.execute("erp", "CREATE TABLE h (id INT, v INT, day TEXT)")
    scratch.execute("erp", "INSERT INTO h VALUES (1, 2, '2025-03-02'), (1, 3, '2025-03-03')")
    for day in (3, 2):
        load(day, source=source.replace("2025-03-0", "{run_date}"), query=query)
    assert values(scratch) == [kept]


def test_each_date_replaces_the_one_before_but_not_a_later_one(scratch, load):
    load(1, "a,1", key=[])
    load(3, "a,3", key=[])
    assert "2025-03-03" in load(2, "a,2", "Failed", key=[]).error
    assert values(scratch) == [3]
    load(2, key=[], allow_earlier_dates=True)
    assert values(scratch) == [2]


def test_a_drop_in_rows_is_measured_against_the_other_dates(load):
    given = {"key": [], "target": "lake:out/{run_date}.csv", "expect": {"max_drop": "40%"}}
    for day in (1, 2, 3):
        load(day, "a,1 b,1 c,1", **given)
    assert "the usual 3" in load(4, "a,1", "Failed", **given).error


def test_a_trial_into_another_target_leaves_its_date_to_the_backfill(scratch):
    Path("pipelines.toml").write_text(
        '[p]\nuses = "copy"\nparams = { source = "lake:raw/a.csv", target = "sql:dw/a" }'
    )
    scratch.write("raw/a.csv", "id,v\n1,1")
    assert scratch.run("p", run_date="2025-03-01", target="sql:dw/trial").error is None
    plan, _ = plan_backfill("p", BackfillRequest(**{"from": "2025-03-01", "to": "2025-03-01"}))
    assert len(plan.dates) == 1


@pytest.mark.parametrize(
    ("query", "loaded"),
    [
        ("* FROM h WHERE m <= {run_date}", [1, 2, 3]),
        ("* FROM h WHERE start_date = '{run_date}'", [1, 2, 3]),
        ("*, {run_date} AS d FROM h WHERE m BETWEEN {run_date} AND date({run_date})", [1, 2, 3]),
        ("* FROM h WHERE m >= {run_date} AND m < date({run_date}, '+1 day')", [1, 2, 3]),
        ("* FROM h WHERE m >= date({run_date}, '-7 day')", None),
        ("* FROM h WHERE m >= {run_date:%Y-%m-01} AND m <= {run_date}", None),
        ("* FROM h WHERE start_date <= {run_date}", None),
        ("*, {run_date} AS d FROM h", None),
    ],
)
def test_a_dated_query_with_a_watermark_adds_each_row_once_or_fails(scratch, load, query, loaded):
    scratch.execute("erp", "CREATE TABLE h (id INT, v INT, m DATE, start_date DATE)")
    for n in (1, 2, 3):
        scratch.execute("erp", f"INSERT INTO h VALUES ({n}, {n}, '2025-03-0{n}', '2025-03-0{n}')")
    given = {"source": "sql:erp", "query": f"SELECT {query}", "watermark": "m", "key": []}
    if loaded is None:
        assert "add the same rows again" in load(1, status="Failed", **given).error
        return
    for day in (1, 3, 2):
        load(day, **given)
    assert values(scratch) == loaded


def test_exports_that_repeat_another_dates_rows_fail_until_they_share_a_watermark(scratch, load):
    appended = {"key": [], "watermark": "v"}
    load(1, "a,1 b,2", **appended)
    load(3, "d,4", **appended)
    load(2, "c,3", **appended)
    failed = load(4, "a,1 b,2 c,3 d,4 e,5", "Failed", **appended)
    assert "put * in place of the date" in failed.error
    assert values(scratch) == [1, 2, 3, 4]
    load(4, None, "Failed", source="lake:raw/*.csv", reload=True, **appended)
    scratch.execute("dw", "DELETE FROM landed")
    load(4, source="lake:raw/*.csv", **appended)
    load(5, "d,4 e,5 f,6", source="lake:raw/*.csv", **appended)
    assert values(scratch) == [1, 2, 3, 4, 5, 6]


def test_a_date_in_a_comment_picks_no_day(scratch):
    scratch.execute("erp", "CREATE TABLE o (day date); INSERT INTO o VALUES ('2026-01-01')")
    query = "-- The orders of {run_date}\nSELECT * FROM o WHERE day < {run_date}"
    given = {"source": "sql:erp", "query": query, "target": "sql:dw/o", "watermark": "day"}
    runs = [scratch.run("copy", run_date=day, **given) for day in ("2026-01-03", "2026-01-04")]
    assert [(run.error, run.rows_written) for run in runs] == [(None, 1), (None, 0)]


MONTHLY = "sql:dw/m{run_date:%Y%m}"


@pytest.mark.parametrize("target", [MONTHLY, "lake:out/{run_date:%Y}/{run_date:%m}.csv"])
def test_a_month_s_target_is_replaced_only_by_its_own_later_days(scratch, target):
    def error(day):
        scratch.write(f"raw/2025-{day}.csv", f"id,v\n1,d{day}\n")
        given = DAILY | {"target": target, "key": []}
        return scratch.run("copy", run_date=f"2025-{day}", **given).error

    assert [error(day) for day in ("03-03", "04-01", "03-04", "04-02")] == [None] * 4
    assert "has the rows of 2025-03-04" in error("03-02")
    scratch.run("copy", run_date="2025-03-01", source=target, target="sql:dw/landed")
    assert values(scratch) == ["d03-04"]


def test_a_month_s_table_yields_keys_only_to_its_own_later_days(scratch):
    for day, keys in [("03-04", "a"), ("04-01", "ab"), ("03-02", "ab")]:
        scratch.write(f"raw/2025-{day}.csv", "id,v\n" + "".join(f"{k},d{day}\n" for k in keys))
        assert not scratch.run("copy", run_date=f"2025-{day}", **DAILY | {"target": MONTHLY}).error
    rows = scratch.query("dw", "SELECT v FROM m202503 ORDER BY id")
    assert [row["v"] for row in rows] == ["d03-04", "d03-02"]


def test_any_day_may_copy_its_month_s_file_again(scratch, load):
    for day in (4, 2):
        scratch.write("raw/2025-03.csv", f"id,v\n1,{day}\n")
        load(day, source="lake:raw/{run_date:%Y-%m}.csv", target=MONTHLY, key=[])
    assert scratch.query("dw", "SELECT v FROM m202503") == [{"v": 2}]


@pytest.mark.parametrize("target", [MONTHLY, "lake:out/{run_date:%Y-%m}.csv"])
@pytest.mark.parametrize("days", [("04-01", "03-04"), ("03-04", "04-01")])
def test_a_staged_day_does_not_replace_a_later_one_in_its_month_s_target(scratch, target, days):
    Path("pipelines.toml").write_text(
        f'[p.steps.a]\nuses = "copy"\nsource = "{DAILY["source"]}"\ntarget = "sql:dw/stage"\n'
        f'[p.steps.b]\nuses = "copy"\nsource = "sql:dw/stage"\ntarget = "{target}"'
    )
    errors = []
    for day in (*days, "03-02"):
        scratch.write(f"raw/2025-{day}.csv", f"id,v\n1,d{day}\n")
        errors.append(scratch.run("p", run_date=f"2025-{day}").error)
    assert errors[:2] == [None, None]
    assert "allow_earlier_dates" in errors[2]


@pytest.mark.parametrize(
    ("name", "at_once"),
    [("%Y-%m", 1), ("%G-W%V", 1), ("%a", 1), ("%Y%j", 4), ("%Y}/{run_date:%m%d", 4)],
)
def test_a_backfill_s_dates_take_turns_if_they_share_a_target(scratch, name, at_once):
    given = {"source": DAILY["source"], "target": f"lake:out/{{run_date:{name}}}.csv"}
    asked = BackfillRequest(**{"from": "2025-03-01", "to": "2025-03-04"}, parameters=given)
    assert plan_backfill("copy", asked)[0].concurrency == at_once


@pytest.mark.parametrize(
    ("first", "second", "winner"),
    [
        ("20260301_1800", "20260301_0600", 1),
        ("20260301180000", "20260301060000", 1),
        ("2026-03-01T18", "2026-03-01T06", 1),
        ("14-03-2026 18.00.05", "14-03-2026 18.00.01", 1),
        ("2026-W10", "2026-W09", 1),
        ("2026_week10", "2026_week9", 1),
        ("2026Q2", "2026Q1", 1),
        ("Q1_2026", "Q4_2025", 1),
        ("20260301_1800", "20260302_0600", 2),
        ("20260301_1200PM", "20260301_0100PM", 2),
        ("20260301_0100PM", "20260301_1200PM", 1),
        ("2026-03-01 at 1.05 PM", "2026-03-01 at 11.30 AM", 1),
        ("2026-03-01_1am", "2026-03-01_12am", 1),
        ("20260301_PM", "20260301_AM", 1),
        ("1772344800", "1772344801", 2),
        ("year=2026/month=12/day=3/a", "year=2026/month=12/day=2/a", 1),
        ("year=2026/month=10/a", "year=2026/month=9/a", 1),
        ("dt=2026-12-30/hour=10/a", "dt=2026-12-30/hour=8/a", 1),
        ("2026123009", "2026123008", 1),
        ("2026-12-30", "2026-12-29_resend", 1),
        ("2026-12-30", "2026-12-29 (1)", 1),
        ("2026-12-30_final", "2026-12-29_v2", 1),
        ("2026-12-30", "2026-12-30_resend", 2),
        ("0457", "0001", 2),
        ("4712", "4711", 2),
        ("2026_west_2", "2026_west_1", 2),
        ("20260301_4711", "20260301_0815", 2),
    ],
)
def test_a_file_named_for_an_earlier_time_or_period_yields(scratch, first, second, winner):
    for v, name in enumerate((first, second), 1):
        scratch.write(f"raw/in/s_{name}.csv", f"id,v\n1,{v}\n")
        assert scratch.run("copy", **DAILY | {"source": "lake:raw/in"}).error is None
    assert values(scratch) == [winner]


@pytest.mark.parametrize(("order", "winner"), [("name", 1), ("modified", 2)])
@pytest.mark.parametrize(
    "names",
    [
        ("0003", "0002"),
        ("100", "099_resend"),
        ("2026", "2025"),
        ("1772344801", "1772344800"),
        ("1772344800002", "1772344800001"),
        ("since_2026-01-01", "since_2025-01-01"),
        ("20260302_002", "20260302_001"),
        ("20260301_12", "20260301_07"),
        ("2026-03-02_v10", "2026-03-02_v9"),
    ],
)
def test_a_lower_number_that_may_be_an_id_asks_for_file_order(scratch, names, order, winner):
    given, errors = DAILY | {"source": "lake:raw/in"}, []
    for v, name in enumerate(names, 1):
        scratch.write(f"raw/in/s_{name}.csv", f"id,v\n1,{v}\n")
        errors.append(scratch.run("copy", **given).error)
    assert (errors[0], "Set file_order" in errors[1], values(scratch)) == (None, True, [1])
    assert scratch.run("copy", **given, file_order=order).error is None
    assert values(scratch) == [winner]


@pytest.mark.parametrize(("order", "winner"), [("name", 1), ("modified", 3)])
def test_a_lower_number_asks_although_each_file_is_a_source_of_its_own(scratch, order, winner):
    def load(number, key, v, **parameters):
        scratch.write(path := f"raw/in/delta_{number}.csv", f"id,v\n{key},{v}\n")
        return scratch.run("copy", **DAILY | {"source": f"lake:{path}"}, **parameters).error

    assert (load("1000", 1, 1), load("998", 2, 2)) == (None, None)
    assert "Set file_order" in load("999", 1, 3)
    assert (load("999", 1, 3, file_order=order), values(scratch)) == (None, [winner, 2])
    assert (load("998", 1, 4), values(scratch)) == (None, [4, 2])


def test_numbered_files_that_share_no_key_or_come_again_ask_nothing(scratch):
    given = DAILY | {"source": "lake:raw/in", "archive": "lake:raw/done"}
    for v, (name, key) in enumerate([("001", 1), ("000", 2), ("000", 1)]):
        scratch.write(f"raw/in/part-{name}.csv", f"id,v\n{key},{v}\n")
        assert scratch.run("copy", **given).error is None
    assert values(scratch) == [2, 1]


def test_with_a_watermark_a_lower_number_asks_nothing(scratch):
    given = DAILY | {"source": "lake:raw/in", "watermark": "v"}
    for v in (3, 2):
        scratch.write(f"raw/in/delta_00{v}.csv", f"id,v\n1,{v}\n")
        assert scratch.run("copy", **given).error is None
    assert values(scratch) == [3]


def test_a_late_file_yields_where_the_watermarks_tie(scratch):
    given = DAILY | {"source": "lake:raw/in", "watermark": "day"}
    for hour in (7, 9, 8):
        scratch.write(f"raw/in/s_2025-03-01T0{hour}.csv", f"id,v,day\n1,{hour},2025-03-01\n")
        assert scratch.run("copy", **given).error is None
    assert values(scratch) == [9]


def test_a_region_may_lag_behind_another_whose_file_has_been_deleted(scratch):
    for key, name in enumerate(["02_south", "01_north"]):
        scratch.write(path := f"raw/in/s_2025-03-{name}.csv", f"id,v\n{key},{key}\n")
        assert scratch.run("copy", **DAILY | {"source": "lake:raw/in"}).error is None
        stores.lake().delete(path)
    assert values(scratch) == [0, 1]


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ("part10", "part9"),
        ("v1.10", "v1.9"),
        ("01-03-2026_10", "28-02-2026_9"),
        ("20260301_0100PM", "20260301_1100AM"),
        ("01H2AZ", "01H19Z"),
    ],
)
def test_the_order_by_name_reads_numbers_and_hours_as_people_do(scratch, names, together):
    given = DAILY | {"source": "lake:raw/in", "file_order": "name"}
    for v, name in enumerate(names, 1):
        scratch.write(f"raw/in/s_{name}.csv", f"id,v\n1,{v}\n")
        if v == 2 or not together:
            assert scratch.run("copy", **given).error is None
    assert values(scratch) == [1]


@pytest.mark.parametrize("upper", ["", " AND day <= {run_date}", " AND day < {run_date}"])
def test_a_rolling_window_does_not_pass_over_the_days_of_an_outage(scratch, monkeypatch, upper):
    scratch.execute("s", "CREATE TABLE t (id INT, day DATE, v INT)")
    query = f"SELECT * FROM t WHERE day >= {{run_date-7}}{upper}"

    def load(today, changed=(), **more):
        monkeypatch.setattr(settings, "today", lambda: date(2025, 3, today))
        for day in changed:
            scratch.execute("s", f"INSERT INTO t VALUES ({day}, '2025-03-{day:02}', {day})")
        given = DAILY | {"source": "sql:s", "query": query, "run_date": f"2025-03-{today:02}"}
        return scratch.run("copy", **given | more).error

    assert [load(1, [1]), load(8), load(15)] == [None] * 3
    assert "run_date=2025-03-21" in load(23, [15, 22])
    assert values(scratch) == [1]
    assert [load(23, run_date="2025-03-21"), load(23)] == [None] * 2
    assert values(scratch) == [1, 15, 22]


@pytest.mark.parametrize(
    ("where", "given"),
    [
        ("day >= {run_date}", {}),
        ("day = {run_date}", {}),
        ("day >= {run_date-7}", {"reload": True}),
        ("day >= {run_date-7}", {"key": [], "mode": "append"}),
    ],
)
def test_days_may_be_left_out_on_purpose(scratch, monkeypatch, where, given):
    scratch.execute("s", "CREATE TABLE t (id INT, day DATE, v INT)")
    source = {"source": "sql:s", "query": f"SELECT * FROM t WHERE {where}"}
    for day in (2, 26):
        monkeypatch.setattr(settings, "today", partial(date, 2025, 3, day))
        scratch.execute("s", f"INSERT INTO t VALUES ({day}, '2025-03-{day:02}', 1)")
        assert (
            scratch.run("copy", run_date=f"2025-03-{day:02}", **DAILY | source | given).error
            is None
        )
    assert len(values(scratch)) == 2


def test_a_window_that_ends_before_its_date_has_not_read_that_day(scratch):
    scratch.execute("s", "CREATE TABLE t (id INT, day DATE, v INT)")
    query = "SELECT * FROM t WHERE day >= {run_date-2} AND day < {run_date}"
    given = DAILY | {"source": "sql:s", "query": query}
    friday, monday = (scratch.run("copy", **given, run_date=f"2025-03-{d}") for d in (14, 17))
    assert (friday.error, "run_date=2025-03-16" in monday.error) == (None, True)


def test_a_plus_in_an_address_picks_its_day(scratch):
    scratch.api("shop", bodies := {})
    source = "api:shop/rows?from={run_date}&to={run_date+1}"
    for day in (10, 2):
        bodies["rows"] = [{"id": 1, "v": day}]
        given = DAILY | {"source": source, "run_date": f"2025-03-{day:02}"}
        assert scratch.run("copy", **given).error is None
    assert values(scratch) == [10]


@pytest.mark.parametrize(
    ("name", "given", "winner"),
    [
        ("s_2025-03-0{}.csv", "", 3),
        ("20250301_0{}00/s.csv", "", 3),
        ("s_0{}Mar2025.csv", "", 3),
        ("s_2025-03-0{}.csv", "allow_earlier_dates = true", 2),
        ("s_2025-03-0{}.csv", 'file_order = "modified"', 2),
        ("shop_{}.csv", "", 2),
    ],
)
def test_in_a_loop_over_files_a_late_date_yields(scratch, name, given, winner):
    Path("pipelines.toml").write_text(f"""
        [p.steps]
        ls = {{ uses = "list_files", source = "lake:raw/in" }}
        [p.steps.each]
        for_each = "{{ls.rows}}"
        steps.load.uses = "copy"
        steps.load.source = "{{item.address}}"
        steps.load.target = "sql:dw/landed"
        steps.load.key = "id"
        {given and f"steps.load.{given}"}
        steps.tidy = {{ uses = "delete", source = "{{item.address}}" }}
    """)
    for n in (1, 3, 2):
        scratch.write(f"raw/in/{name.format(n)}", f"id,v\n0,{n}\n{n},{n}\n")
        assert scratch.run("p").error is None
    assert values(scratch) == [winner, 1, 2, 3]
