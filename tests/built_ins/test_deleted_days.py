"""A step deletes a day, or a whole table, to make room for a copy that loads only new rows."""

from pathlib import Path

import pytest

from lakefeed import Parameters, Run, copy, pipeline, sql
from local.host import embedded_host
from shared import stores
from shared.parameters import RunDate
from shared.runs.requests import checked_request
from shared.tsql.row_flow import statements_in
from tests.built_ins.test_double_inserts import script
from tests.built_ins.test_everyday_jobs import GATE

DELETE = "DELETE FROM sales WHERE day = {run_date}"
FIRST = script(DELETE).replace("merge", "clear")
PUBLISH = "INSERT INTO sales SELECT * FROM stage; DELETE FROM stage"
THROUGH_T = "DELETE FROM t; INSERT INTO t SELECT id FROM stage; DELETE FROM stage"
OF_A_DAY = [
    'source = "lake:raw/days/{run_date}/", mode = "append"',
    'source = "lake:raw/days/{run_date}/", key = "id"',
    'source = "sql:dw", query = "SELECT * FROM orders WHERE day = {run_date}", watermark = "id"',
]
OF_ALL_DAYS = [
    'source = "lake:raw/days/", mode = "append"',
    'source = "sql:dw/orders", watermark = "id"',
]
OF_A_MONTH = 'source = "lake:raw/days/{run_date:%Y-%m}-*/*.csv", mode = "append"'


def load(source, table):
    return f'load = {{ uses = "copy", {source}, target = "sql:dw/{table}" }}'


@pytest.fixture
def day(scratch, night):
    """Delivers some ids for a day of March, and runs that day. Gives the error and the sales."""
    for table in ("orders", "stage", "sales"):
        scratch.execute("dw", f"CREATE TABLE {table} (id INT PRIMARY KEY, day DATE)")

    def run(steps, number, *new):
        date = f"2025-03-0{number}"
        for each in new:
            scratch.execute("dw", f"INSERT INTO orders VALUES ({each}, '{date}')")
            scratch.write(f"raw/days/{date}/{each}.csv", f"id,day\n{each},{date}\n")
        error = night(steps, run_date=date).error if steps else None
        return error, [row["id"] for row in scratch.query("dw", "SELECT id FROM sales ORDER BY id")]

    return run


@pytest.mark.parametrize("source", OF_A_DAY)
@pytest.mark.parametrize(
    ("before", "table", "after"),
    [
        ([FIRST], "sales", []),
        ([f"group.steps.{FIRST}"], "sales", []),
        (['other.uses = "child"'], "sales", ["[child.steps]", FIRST]),
        ([], "stage", [script(f"{DELETE}; {PUBLISH}")]),
        ([FIRST], "stage", [script(PUBLISH)]),
        (
            [],
            "stage",
            [script(f"{THROUGH_T}; {DELETE}; INSERT INTO sales SELECT id, {{run_date}} FROM t")],
        ),
    ],
)
def test_a_day_that_is_deleted_is_loaded_again(day, source, before, table, after):
    steps = [*before, load(source, table), *after]
    assert day(steps, 1, 1) == day(steps, 1) == (None, [1])
    assert day(steps, 2, 2) == day(steps, 2) == (None, [1, 2])
    assert day(steps, 2, 3) == day(steps, 1) == (None, [1, 2, 3])


@pytest.mark.parametrize("table", ["sales", "stage"])
def test_but_not_by_a_rerun_that_reuses_the_deletion(scratch, day, night, table):
    steps = [FIRST, load(OF_A_DAY[0], table), script(PUBLISH), GATE]
    day(steps, 1, 1)
    day([], 2, 2)
    failed = night(steps, without="gate", run_date="2025-03-02")
    day([], 2, 3)
    assert (scratch.rerun(failed).error, day([], 2)) == (None, (None, [1, 2, 3]))


@pytest.mark.parametrize("where", ["day < {run_date-9}", "id IN (SELECT id FROM gate)"])
def test_nor_after_retention_or_a_deletion_by_keys(day, where):
    steps = [FIRST.replace("day = {run_date}", where), load(OF_A_DAY[0], "sales")]
    assert day(steps, 1, 1) == day(steps, 1) == (None, [1])


def test_a_day_comes_back_after_a_run_that_failed_before_its_copy(day, night):
    steps = [FIRST, GATE, load(OF_A_DAY[0], "sales")]
    assert [day(steps, n, n) for n in (1, 2)] == [(None, [1]), (None, [1, 2])]
    night(steps, without="gate", run_date="2025-03-02")
    assert day(steps, 2) == (None, [1, 2])


@pytest.mark.parametrize("is_staged", [False, True])
@pytest.mark.parametrize(
    ("where", "only_new"),
    [
        ("day = {run_date} AND id > 0", "false"),
        ("day = {run_date} AND id = 0", "true"),
        ("day = {run_date-90}", "true"),
        ("day > {run_date}", "true"),
        ("id > 1", "false"),
    ],
)
def test_any_other_deletion_by_date_is_asked_about(day, where, only_new, is_staged):
    def steps(source):
        delete = f"DELETE FROM sales WHERE {where}"
        if is_staged:
            return [load(source, "stage"), script(f"{delete}; {PUBLISH}")]
        return [script(delete), load(source, "sales")]

    assert [day(steps(OF_A_DAY[0]), n, n) for n in (1, 2)] == [(None, [1]), (None, [1, 2])]
    assert all("only_new" in day(steps(OF_A_DAY[0]), 2)[0] for _ in "12")
    answered = steps(f"{OF_A_DAY[0]}, only_new = {only_new}")
    assert day(answered, 2) == day(answered, 2) == (None, [1, 2])


class Dated(Parameters):
    run_date: RunDate


def test_python_may_spell_the_day_itself(extended_app, day):
    @pipeline
    def daily(run: Run, params: Dated):
        query = f"DELETE FROM sales WHERE day = '{params.run_date}'"
        yield from run.call(sql, database="dw", query=query)
        source = f"lake:raw/days/{params.run_date}/"
        yield from run.call(copy, source=source, target="sql:dw/sales", mode="append")

    Path("pipelines.toml").write_text("samples = false")
    day([], 1, 1)
    day([], 2, 2)
    with embedded_host(extended_app(), timer_scale=0) as host:
        for number in "122":
            host.run(checked_request("daily", {"run_date": f"2025-03-0{number}"}, "manual"))
    assert day([], 2) == (None, [1, 2])


@pytest.mark.parametrize("source", [*OF_ALL_DAYS, OF_A_MONTH])
def test_a_copy_of_many_days_fails_when_a_date_runs_again(scratch, day, source):
    steps = [FIRST, load(source, "sales")]
    assert [day(steps, n, n) for n in (1, 2, 3)][-1] == (None, [1, 2, 3])
    assert all("has deleted rows from sales" in day(steps, n)[0] for n in (1, 2, 2))


@pytest.mark.parametrize("source", OF_ALL_DAYS)
@pytest.mark.parametrize(("delete", "second"), [(DELETE, 1), ("DELETE FROM sales", 2)])
def test_and_before_a_later_step_would_delete_its_rows(day, source, delete, second):
    steps = [load(source, "stage"), script(f"{delete}; {PUBLISH}")]
    day(steps, 1, 1)
    error, sales = day(steps, second, 2)
    assert ("would delete rows from sales" in error, sales) == (True, [1])
    steps[0] = load(f"{source}, only_new = false", "stage")
    assert day(steps, second) == day(steps, second) == (None, [1, 2])


@pytest.mark.parametrize(
    "sync",
    [
        "DELETE FROM sales WHERE id NOT IN (SELECT id FROM stage)",
        "DELETE FROM sales WHERE NOT EXISTS (SELECT 1 FROM stage s WHERE s.id = sales.id)",
        "UPDATE sales SET id = -id WHERE id NOT IN (SELECT id FROM stage)",
    ],
)
def test_and_before_it_would_delete_those_that_are_not_staged(day, sync):
    merge = script(f"{sync}; {PUBLISH.replace('INSERT', 'REPLACE')}")
    day([load(OF_ALL_DAYS[0], "stage"), merge], 1, 1)
    error, sales = day([load(OF_ALL_DAYS[0], "stage"), merge], 2, 2)
    assert (sales, "only_new" in str(error)) == ([1], True)
    assert day([load(f"{OF_ALL_DAYS[0]}, only_new = false", "stage"), merge], 2) == (None, [1, 2])


@pytest.mark.parametrize(
    ("code", "is_a_sync"),
    [
        ("MERGE f USING stage s ON f.id = s.id WHEN NOT MATCHED BY SOURCE THEN DELETE;", True),
        ("MERGE f USING stage s ON f.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id);", False),
        ("DELETE f FROM f LEFT JOIN stage s ON s.id = f.id WHERE s.id IS NULL", True),
        ("DELETE f FROM f LEFT JOIN stage s ON s.id = f.id WHERE s.id IS NOT NULL", False),
        ("SELECT * INTO #n FROM f WHERE id NOT IN (SELECT id FROM stage)", False),
    ],
)
def test_as_t_sql_does_in_other_ways(code, is_a_sync):
    (statement,) = statements_in("dw", code)
    assert [table.name for table in statement.keeps_only] == ["stage"] * is_a_sync


def test_a_day_is_not_staged_again_for_a_step_that_also_logs_it(scratch, day):
    merge = script(f"{DELETE}; INSERT INTO final SELECT id FROM stage; {PUBLISH}")
    steps = [load(OF_A_DAY[2], "stage"), merge]
    day(steps, 1, 1)
    assert "only_new" in day(steps, 1)[0]
    assert scratch.query("dw", "SELECT id FROM final") == [{"id": 1}]


def test_a_file_that_is_overwritten_may_replace_a_table(scratch, day):
    steps = [load('source = "lake:raw/a.csv", key = "id"', "stage")]
    for number in (1, 2):
        scratch.write("raw/a.csv", f"id,day\n{number},2025-03-01\n")
        assert day([*steps, script(f"DELETE FROM sales; {PUBLISH}")], number) == (None, [number])


@pytest.mark.parametrize(
    "merge",
    [
        f"{DELETE}; {PUBLISH}",
        f"DELETE FROM sales WHERE id IN (SELECT id FROM stage); {PUBLISH}",
        "DELETE FROM sales WHERE id IN (SELECT id FROM stage) "
        f"AND day NOT IN (SELECT day FROM stage); {PUBLISH}",
        "DELETE FROM t; INSERT INTO t SELECT id FROM stage; DELETE FROM stage; "
        "INSERT INTO sales SELECT id, NULL FROM t",
    ],
)
def test_one_run_a_day_and_a_work_table_are_not_asked_about(day, merge):
    steps = [load(OF_ALL_DAYS[0], "stage"), script(merge)]
    assert [day(steps, n, n) for n in (1, 2)] == [(None, [1]), (None, [1, 2])]


@pytest.mark.parametrize(
    ("source", "second"),
    [
        ('"sql:dw/orders"', 2),
        ('"sql:dw", query = "SELECT * FROM orders WHERE day = {run_date}"', 1),
    ],
)
def test_with_no_deletion_a_table_s_rows_are_not_inserted_twice(scratch, day, source, second):
    steps = [
        load(f"source = {source}", "stage"),
        script(PUBLISH.replace("sales SELECT *", "final SELECT id")),
    ]
    assert day(steps, 1, 1)[0] is None
    assert "has been staged before" in day(steps, second)[0]
    assert scratch.query("dw", "SELECT id FROM final") == [{"id": 1}]
    if second == 1:
        assert day(steps, 2, 2)[0] is None


def test_a_queue_that_the_merge_empties_is_not_asked_about(day):
    steps = [load('source = "sql:dw/orders"', "stage"), script(f"{PUBLISH}; DELETE FROM orders")]
    assert [day(steps, n, n) for n in (1, 2)] == [(None, [1]), (None, [1, 2])]


@pytest.mark.parametrize(
    "where", ["day >= '{run_date:%Y-%m}-01'", "substr(day, 1, 7) = {run_date:%Y-%m}"]
)
def test_a_month_to_date_is_asked_about_on_its_second_day(scratch, day, where):
    scratch.execute("dw", "INSERT INTO sales VALUES (0, '2025-02-28')")
    steps = [script(f"DELETE FROM sales WHERE {where}"), load(OF_A_MONTH, "sales")]
    day(steps, 1, 1)
    assert "only_new" in day(steps, 2, 2)[0]
    steps[1] = load(f"{OF_A_MONTH}, only_new = false", "sales")
    assert day(steps, 2) == (None, [0, 1, 2])


def test_a_late_file_does_not_replace_the_staged_days(day):
    merge = script(f"DELETE FROM sales WHERE day IN (SELECT day FROM stage); {PUBLISH}")
    steps = [load(OF_A_DAY[0], "stage"), merge]
    assert day(steps, 1, 1) == day(steps, 1) == (None, [1])
    error, sales = day(steps, 1, 2)
    assert ("only_new" in error, sales) == (True, [1])


def test_a_bad_file_leaves_none_of_its_day_staged_again(scratch, day):
    steps = [load(OF_A_DAY[0], "stage"), script(f"{DELETE}; {PUBLISH}")]
    day(steps, 1, 1)
    scratch.write("raw/days/2025-03-01/bad.csv", 'id,day\n"\n')
    assert day(steps, 1)[0]
    assert day(steps, 2, 2) == (None, [1, 2])


def test_a_table_may_be_emptied_first_and_rebuilt_from_the_copy_s_own(scratch, day):
    clear, fill = script("DELETE FROM final"), script("INSERT INTO final SELECT id FROM sales")
    steps = [clear.replace("merge", "clear"), load(OF_ALL_DAYS[1], "sales"), fill]
    assert [day(steps, n, n)[0] for n in (1, 2)] == [None, None]
    assert scratch.query("dw", "SELECT id FROM final") == [{"id": 1}, {"id": 2}]


def test_a_table_may_be_rebuilt_from_the_one_that_keeps_the_rows(scratch, day):
    merge = script(f"{PUBLISH}; DELETE FROM final; INSERT INTO final SELECT id FROM sales")
    assert [day([load(OF_ALL_DAYS[0], "stage"), merge], n, n)[0] for n in (1, 2)] == [None, None]
    assert scratch.query("dw", "SELECT id FROM final") == [{"id": 1}, {"id": 2}]


@pytest.mark.parametrize("extra", ["", ", only_new = false"])
def test_a_day_that_was_staged_again_is_merged_by_no_other_date(day, night, extra):
    steps = [load(OF_A_DAY[0] + extra, "stage"), GATE, script(f"{DELETE}; {PUBLISH}")]
    day(steps, 1, 1)
    night(steps, without="gate", run_date="2025-03-01")
    assert "Run that date first" in day(steps, 2, 2)[0]
    assert [day(steps, n) for n in (1, 2)] == [(None, [1]), (None, [1, 2])]


@pytest.mark.parametrize("fails_between", [False, True])
def test_two_copies_stage_their_shares_of_a_day_again(scratch, day, night, fails_between):
    scratch.write("raw/web/2025-03-01.csv", "id,day\n7,2025-03-01\n")
    web = load('source = "lake:raw/web/{run_date}.csv", mode = "append"', "stage")
    steps = [load(OF_A_DAY[0], "stage"), GATE, f"web_{web}", script(f"{DELETE}; {PUBLISH}")]
    day(steps, 1, 1)
    if fails_between:
        night(steps, without="gate", run_date="2025-03-01")
    assert day(steps, 1) == day(steps, 1) == (None, [1, 7])


@pytest.mark.parametrize("after", ["", "after = [], "])
def test_a_rerun_does_not_replace_a_day_with_one_copy_s_share(scratch, day, night, after):
    scratch.write("raw/web/2025-03-01.csv", "id,day\n7,2025-03-01\n")
    web = load(after + 'source = "lake:raw/web/{run_date}.csv", mode = "append"', "stage")
    merge = script(f"{DELETE}; {PUBLISH}").replace("uses", 'after = ["load", "web_load"], uses')
    steps = [load(OF_A_DAY[0], "stage"), f"web_{web}", merge, GATE]
    day([], 1, 1)
    failed = night(steps, without="gate", run_date="2025-03-01")
    day([], 1, 2)
    error = scratch.rerun(failed).error
    assert day([], 1) == (None, [1, 7])
    assert "Start a new run" in error
    assert day(steps, 1) == (None, [1, 2, 7])


@pytest.mark.parametrize("name", ["1", "other"])
def test_a_file_that_was_replaced_after_a_failed_run_is_not_merged(scratch, day, night, name):
    steps = [load(OF_A_DAY[0], "stage"), GATE, script(f"{DELETE}; {PUBLISH}")]
    day([], 1, 1)
    night(steps, without="gate", run_date="2025-03-01")
    stores.lake().delete("raw/days/2025-03-01/1.csv")
    scratch.write(f"raw/days/2025-03-01/{name}.csv", "id,day\n2,2025-03-01\n")
    error, sales = day(steps, 1)
    assert (sales, "Empty that table" in str(error)) == ([], True)
    scratch.execute("dw", "DELETE FROM stage")
    assert day(steps, 1) == (None, [2])


def test_a_rerun_does_not_stage_again_what_is_still_staged(scratch, day, night):
    steps = [load(OF_A_DAY[0], "stage"), GATE, script(f"{DELETE}; {PUBLISH}")]
    day([], 1, 1)
    failed = night(steps, without="gate", run_date="2025-03-01")
    day([], 1, 2)
    assert (scratch.rerun(failed).error, day([], 1)) == (None, (None, [1, 2]))
