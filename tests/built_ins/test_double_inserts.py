"""A copy that stages old files again, for a later step that has inserted their rows before."""

from pathlib import Path

import pytest

from lakefeed import Job, Parameters, Run, copy, pipeline, sql, step
from local.host import embedded_host
from shared import stores
from shared.monitor.watermarks import WatermarkChange, change_watermarks
from shared.runs import ledger
from shared.runs.requests import checked_request
from shared.sql import connect
from tests.built_ins.test_everyday_jobs import CLEAR, FOLDER, GATE, MERGE, ids
from tests.built_ins.test_staged_rows import AFTER, CALL, DAY, TABLE

LOAD = FOLDER.replace(', mode = "append"', "")
INSERT = "INSERT INTO final SELECT id FROM t"
THROUGH_GATE = f"DELETE FROM gate; INSERT INTO gate SELECT id FROM t; {INSERT[:-1]}gate"
BY_ITEM = MERGE.replace("SELECT id FROM t", "VALUES ({item.id})")
ONWARD = 'onward = { uses = "copy", source = "sql:dw/t", target = "sql:dw/%s", %s }'
CHILD = 'other = { uses = "child" }'


def script(text):
    return f'merge = {{ uses = "sql", database = "dw", script = "{text}" }}'


@pytest.mark.parametrize("load", [FOLDER, FOLDER.replace(', mode = "append"', "")])
def test_files_are_not_staged_again_for_an_insert_that_has_had_them(scratch, night, load):
    night([CLEAR, load, MERGE], 1, without="final")
    assert night([CLEAR, load, MERGE], 2).error is None
    for new in ([3], []):
        assert "would add its rows to final again" in night([CLEAR, load, MERGE], *new).error
    assert ids(scratch, "final") == [1, 2]
    assert (night([FOLDER, MERGE, AFTER]).error, ids(scratch, "final")) == (None, [1, 2, 3])


@pytest.mark.parametrize(
    "merge",
    [
        "DELETE FROM final; INSERT INTO final SELECT id FROM t",
        "INSERT INTO final SELECT id FROM t WHERE id NOT IN (SELECT id FROM final)",
        "INSERT INTO final SELECT id FROM t EXCEPT SELECT id FROM final",
        "INSERT INTO final SELECT t.id FROM t LEFT JOIN final f USING (id) WHERE f.id IS NULL",
        "DELETE FROM t WHERE id IN (SELECT id FROM gate); INSERT INTO final SELECT id FROM t; "
        "INSERT INTO gate SELECT id FROM t",
    ],
)
def test_they_are_for_one_that_doubles_nothing(scratch, night, merge):
    steps = [CLEAR, FOLDER, f'merge = {{ uses = "sql", database = "dw", script = "{merge}" }}']
    assert (night(steps, 1).error, night(steps, 2).error) == (None, None)
    assert ids(scratch, "final") == [1, 2]


@pytest.mark.parametrize(
    "rows",
    [
        "id FROM t WHERE id > 0; DELETE FROM t",
        "t.id FROM t JOIN src ON src.id = t.id",
        "id + 0 * length(CURRENT_TIMESTAMP) FROM t",
    ],
)
def test_nor_for_one_that_filters_joins_or_stamps_them_in_a_failed_run(scratch, night, rows):
    steps = [CLEAR, FOLDER, MERGE.replace("query", "script").replace("id FROM t", rows), GATE]
    night(steps, 1, without="gate")
    assert "would add its rows to final again" in night(steps, 2).error
    assert ids(scratch, "final") == [1]


def test_one_file_may_be_added_each_day_with_a_stamp(scratch, night):
    stamped = MERGE.replace("id FROM", "id + 0 * length(CURRENT_TIMESTAMP) FROM")
    steps = [CLEAR, FOLDER.replace("in/", "in/1.csv"), stamped]
    assert (night(steps, 1).error, night(steps).error) == (None, None)
    assert ids(scratch, "final") == [1, 1]


@pytest.mark.parametrize(
    "steps",
    [
        [CLEAR, LOAD, CALL % "Publish"],
        [CLEAR, FOLDER, CALL % "Publish"],
        [CLEAR.replace("DELETE FROM", "DROP TABLE"), LOAD, MERGE],
        [CLEAR, LOAD, script("INSERT INTO final SELECT id FROM (SELECT id FROM t) x")],
        [CLEAR, LOAD, script("WITH x AS (SELECT id FROM t) INSERT INTO final SELECT id FROM x")],
        [CLEAR, LOAD, script(f"{INSERT} WHERE id IN (SELECT id FROM src)")],
        [CLEAR, LOAD, script("INSERT INTO final SELECT id FROM src JOIN t USING (id) WHERE id")],
        [CLEAR, LOAD, script("INSERT INTO final SELECT id FROM shown")],
        [CLEAR, LOAD, script(f"UPDATE t SET id = id; DELETE FROM t WHERE id < 0; {INSERT}")],
        [CLEAR, LOAD, script(f"REPLACE INTO src SELECT id FROM t; {INSERT} JOIN src USING (id)")],
        [CLEAR, LOAD, script(THROUGH_GATE)],
        [CLEAR, LOAD, ONWARD % ("final", 'mode = "append"')],
        [CLEAR, LOAD, BY_ITEM.replace("uses", 'for_each = "sql:dw/t", uses')],
        [CLEAR, LOAD, MERGE, CHILD, "[child.steps]", GATE],
        [CLEAR, LOAD, CHILD, "[child.steps]", MERGE],
        [CHILD, MERGE, "[child.steps]", CLEAR, LOAD],
    ],
)  # fmt: skip
def test_however_the_rows_get_to_the_final_table(scratch, night, steps):
    scratch.execute("dw", f"CREATE PROCEDURE Publish AS {INSERT}")
    scratch.execute("dw", "CREATE VIEW shown AS SELECT id FROM t")
    assert night(steps, 1).error is None
    assert "add its rows to final again" in night(steps, 2).error
    assert ids(scratch, "final") == [1]


@pytest.mark.parametrize(
    "steps",
    [
        [script("INSERT OR IGNORE INTO once SELECT id FROM t")],
        [script("INSERT INTO once SELECT id FROM t WHERE true ON CONFLICT DO NOTHING")],
        [script(f"DELETE FROM final WHERE id IN (SELECT id FROM t); {INSERT}")],
        [script("INSERT INTO final SELECT count(*) FROM t")],
        [script("CREATE TEMP TABLE x AS SELECT id FROM t; REPLACE INTO once SELECT id FROM x")],
        [CHILD, MERGE, "[child.steps]", CLEAR.replace("[t]", "final")],
        [ONWARD % ("once", 'key = "id"')],
        [
            FOLDER.replace("load", "new").replace("dw/t", "dw/gate"),
            script("INSERT INTO final SELECT id FROM gate JOIN t USING (id); DELETE FROM gate"),
        ],
    ],
)  # fmt: skip
def test_a_pipeline_that_doubles_nothing_is_not_asked(scratch, night, steps):
    scratch.execute("dw", "CREATE TABLE once (id INT PRIMARY KEY)")
    assert [night([CLEAR, LOAD, *steps], n).error for n in (1, 2)] == [None, None]
    assert ids(scratch, "final") + ids(scratch, "once") == [1, 2]


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_written_mode_answers_for_a_filter_that_may_keep_old_rows_out(scratch, night, mode):
    merge = script(f"{INSERT} WHERE id = (SELECT max(id) FROM src)")
    night([CLEAR, LOAD, merge], 1)
    assert "may add its rows" in night([CLEAR, LOAD, merge], 2).error
    assert night([CLEAR, FOLDER.replace("append", mode), merge]).error is None
    assert ids(scratch, "final") == [1, 2]


def test_an_insert_that_has_been_mended_is_taken_as_it_is_now(scratch, night):
    night([CLEAR, LOAD, MERGE], 1)
    assert night([CLEAR, LOAD, MERGE], 2).error
    assert night([CLEAR, LOAD, script(f"{INSERT} EXCEPT SELECT id FROM final")]).error is None
    assert ids(scratch, "final") == [1, 2]


@pytest.mark.parametrize(("text", "is_old"), [("1\n", True), ("1\n2\n", True), ("2\n", False)])
def test_a_file_is_known_by_its_content(scratch, night, text, is_old):
    night([CLEAR, LOAD, MERGE], 1)
    scratch.write("raw/in/1.csv", f"id\n{text}")
    assert bool(night([CLEAR, LOAD, MERGE]).error) == is_old
    assert ids(scratch, "final") == ([1] if is_old else [1, 2])


def test_so_is_one_that_has_moved(scratch, night):
    night([CLEAR, LOAD, MERGE], 1)
    scratch.write("raw/in/old/1.csv", scratch.read("raw/in/1.csv"))
    stores.lake().delete("raw/in/1.csv")
    assert "staged before" in night([CLEAR, LOAD, MERGE]).error
    assert ids(scratch, "final") == [1]


def test_an_update_that_only_tidies_the_final_table_excuses_nothing(scratch, night):
    steps = [CLEAR, LOAD, script(f"{INSERT}; UPDATE final SET id = abs(id)")]
    night(steps, 1)
    assert "may add its rows" in night(steps, 2).error
    assert ids(scratch, "final") == [1]


@pytest.mark.parametrize(
    "load",
    [
        FOLDER,
        FOLDER.replace('mode = "append"', 'archive = "lake:raw/done"'),
        'load = { uses = "copy", source = "sql:dw/src", target = "sql:dw/t", watermark = "id" }',
    ],
)
@pytest.mark.parametrize("new", [[], [2]])
def test_a_staging_table_that_no_step_empties_is_not_inserted_twice(scratch, night, load, new):
    assert night([load, MERGE], 1).error is None
    assert "still has the rows of earlier loads" in night([load, MERGE], *new).error
    scratch.execute("dw", "DELETE FROM t")
    assert "--keep" in night([load, MERGE, AFTER]).error
    change_watermarks("job", WatermarkChange(keep=True))
    assert (night([load, MERGE, AFTER], 3).error, ids(scratch, "final")) == (None, [1, *new, 3])


@pytest.mark.parametrize(
    "steps",
    [
        [FOLDER.replace('mode = "append"', 'key = "id"'), MERGE],
        [FOLDER, script("INSERT INTO final SELECT count(*) FROM t GROUP BY id > 0")],
    ],
)
def test_a_final_table_may_be_logged_or_summed_each_night(night, steps):
    assert [night(steps, n).error for n in (1, 2)] == [None, None]


def test_the_ledger_keeps_no_value_of_a_steps_statements(extended_app, night):
    @step
    def mine(job: Job):
        with connect("dw") as database, database.transaction():
            database.execute("INSERT INTO t VALUES (-52000.75), (0x7F31), ('Asha') -- Rao")

    Path("pipelines.toml").write_text('[job.steps]\nmine = { uses = "mine" }')
    with embedded_host(extended_app(), timer_scale=0) as host:
        ended = host.run(checked_request("job", {}, "manual"))
    (kept,) = (each.sql for each in ledger.list_steps(ended.id))
    assert "INSERT INTO t VALUES (-0), (0), ('');" in kept["dw"]


def test_the_remedy_for_a_file_that_was_staged_before_works(scratch, night):
    scratch.execute("dw", "DROP TABLE t")
    night([LOAD, MERGE], 1)
    assert "staged before" in night([LOAD, MERGE], 2).error
    scratch.execute("dw", "DELETE FROM t")
    assert "--keep" in night([FOLDER, MERGE, AFTER]).error
    change_watermarks("job", WatermarkChange(keep=True))
    assert (night([FOLDER, MERGE, AFTER]).error, ids(scratch, "final")) == (None, [1, 2])


def test_a_file_that_a_failed_run_left_behind_is_staged_again(scratch, night):
    steps = [CLEAR, LOAD, GATE, MERGE, 'drop = { uses = "delete", source = "lake:raw/in/*.csv" }']
    night(steps, 1)
    night(steps, 2, without="gate")
    assert (night(steps, 3).error, ids(scratch, "final")) == (None, [1, 2, 3])


@pytest.mark.parametrize(("source", "rows"), [("in/1.csv", [1, 1]), ("in/", [1])])
def test_a_copy_may_stamp_one_file_but_not_a_folder(scratch, night, source, rows):
    scratch.execute("dw", "ALTER TABLE t ADD day TEXT")
    load = LOAD.replace('in/"', source + '", add_columns = { day = "{run_date}" }')
    night([CLEAR, load, MERGE], 1, run_date="2025-03-01")
    night([CLEAR, load, MERGE], run_date="2025-03-02")
    assert ids(scratch, "final") == rows


def test_a_listed_file_is_no_snapshot(scratch, night):
    steps = [
        'ls = { uses = "list_files", source = "lake:raw/in/" }',
        'each.for_each = "{ls.rows}"',
        "each.concurrency = 1",
        "each.steps." + CLEAR,
        "each.steps." + LOAD.replace("lake:raw/in/", "{item.address}"),
        "each.steps." + MERGE.replace("id FROM", "id + 0 * length(CURRENT_TIMESTAMP) FROM"),
    ]
    assert night(steps, 1).error is None
    assert night(steps).error
    assert ids(scratch, "final") == [1]


def test_a_step_whose_last_run_is_purged_is_asked_about(scratch, night):
    steps = [CLEAR, LOAD, CHILD, "[child.steps]", MERGE]
    ledger.delete_run(night(steps, 1))
    assert "can't see whether other" in night(steps, 2).error


def by_statement(database):
    database.execute(INSERT)


def by_row(database):
    for row in list(database.select("SELECT id FROM t")):
        database.execute("INSERT INTO final VALUES (?)", [row["id"]])


def in_bulk(database):
    columns = database.columns("t")
    database.insert("final", columns, list(database.read("t", columns, {})))


def afresh(database):
    database.clear("final")
    by_row(database)


@pytest.mark.parametrize("work", [by_statement, by_row, in_bulk, afresh, None])
def test_a_python_pipeline_is_taken_as_it_was_seen_to_run(extended_app, scratch, night, work):
    @step
    def publish(job: Job):
        with connect("dw") as database, database.transaction():
            work(database)

    @pipeline
    def nightly(run: Run, params: Parameters):
        yield from run.call(sql, database="dw", query="DELETE FROM t")
        yield from run.call(copy, source="lake:raw/in/", target="sql:dw/t")
        yield from run.call(publish) if work else run.call(sql, database="dw", query=INSERT)

    with embedded_host(extended_app(), timer_scale=0) as host:
        for number in (1, 2):
            scratch.write(f"raw/in/{number}.csv", f"id\n{number}\n")
            ended = host.run(checked_request("nightly", {}, "manual"))
    assert ids(scratch, "final") == ([1, 2] if work is afresh else [1])
    assert ended.error is None if work is afresh else "its rows to final again" in ended.error


@pytest.mark.parametrize(
    ("query", "kept"), [("SELECT count(*) FROM day", 2), (INSERT[:-1] + "day", 1)]
)
def test_so_is_a_step_of_ones_own_after_an_earlier_date(extended_app, scratch, night, query, kept):
    @step
    def mine(job: Job):
        with connect("dw") as database, database.transaction():
            database.execute(query)

    Path("pipelines.toml").write_text(f'[job.steps]\n{DAY % TABLE}\nmine = {{ uses = "mine" }}')
    with embedded_host(extended_app(), timer_scale=0) as host:
        for day in (2, 1):
            scratch.write(f"raw/2025-03-0{day}.csv", f"id\n{day}\n")
            host.run(checked_request("job", {"run_date": f"2025-03-0{day}"}, "manual"))
    assert ids(scratch, "day") == [kept]


FINAL = "INSERT INTO landed SELECT id FROM t"
MOVING = "WITH x AS (DELETE FROM t RETURNING id) INSERT INTO landed SELECT id FROM x;"
MERGING = "MERGE INTO landed f USING t ON f.id = t.id WHEN NOT MATCHED THEN INSERT VALUES (t.id);"


@pytest.mark.parametrize(
    ("db", "body", "error"),
    [
        ("tsql", f"SET NOCOUNT ON {FINAL} SET @n = (SELECT max(id) FROM landed)", "would"),
        ("tsql", "SELECT id INTO #x FROM shown INSERT landed SELECT id FROM #x", "would"),
        ("tsql", f"DELETE f FROM landed AS f JOIN t ON t.id = f.id {FINAL}", None),
        ("tsql", f"EXEC('{FINAL}')", "can't see"),
        ("postgres", "INSERT INTO landed SELECT id FROM shown;", "would"),
        ("postgres", MOVING, "its rows"),
        ("postgres", f"{FINAL} WHERE NOT EXISTS (SELECT 1 FROM landed f WHERE f.id = t.id);", None),
        ("postgres", MERGING, None),
        ("postgres", f"EXECUTE '{FINAL}';", "can't see"),
    ],
    indirect=["db"],
)  # fmt: skip
def test_a_servers_own_code_is_read(scratch, night, db, body, error):
    db.script("CREATE TABLE t (id INT); CREATE TABLE landed (id INT)")
    db.script("CREATE VIEW shown AS SELECT id FROM t")
    function = f"CREATE FUNCTION publish() RETURNS void AS $$ BEGIN {body} END $$ LANGUAGE plpgsql"
    db.script(tsql=f"CREATE PROCEDURE publish @n int = 0 AS {body}", postgres=function)
    call = script("EXEC publish" if db.dialect == "tsql" else "SELECT publish()")
    steps = [each.replace("dw", db.name).replace("[t]", "t") for each in (CLEAR, LOAD, call)]
    assert night(steps, 1).error is None
    ended = night(steps, 2)
    assert error in ended.error if error else ended.error is None
    assert db.rows("SELECT id FROM landed ORDER BY id") == ([(1,)] if error else [(1,), (2,)])
