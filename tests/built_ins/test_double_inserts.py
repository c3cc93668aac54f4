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
from tests.built_ins.test_staged_rows import AFTER, CALL, DAY, HALVES, TABLE, WHOLE

LOAD = FOLDER.replace(', mode = "append"', "")
INSERT = "INSERT INTO final SELECT id FROM t"
THROUGH_GATE = f"DELETE FROM gate; INSERT INTO gate SELECT id FROM t; {INSERT[:-1]}gate"
BY_ITEM = MERGE.replace("SELECT id FROM t", "VALUES ({item.id})")
ONWARD = 'onward = { uses = "copy", source = "sql:dw/t", target = "sql:dw/%s", %s }'
ALLOWED = "allow_restaging = true, "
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
        [FOLDER.replace("append", "replace"), MERGE],
        [WHOLE, MERGE],
        [CLEAR, WHOLE.replace("replace", "append"), MERGE],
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
def test_a_filter_that_may_keep_old_rows_out_is_asked_about_in_any_mode(scratch, night, mode):
    merge = script(f"{INSERT} WHERE id = (SELECT max(id) FROM src)")
    load = FOLDER.replace("append", mode)
    night([CLEAR, load, merge], 1)
    assert "may add its rows" in night([CLEAR, load, merge], 2).error
    assert night([CLEAR, load.replace("mode", ALLOWED + "mode"), merge]).error is None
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


def test_keeping_the_watermark_does_not_let_it_be_inserted_again(scratch, night):
    night([CLEAR, FOLDER, MERGE], 1)
    change_watermarks("job", WatermarkChange(keep=True))
    assert "staged before" in night([CLEAR, FOLDER, MERGE], 2).error
    assert ids(scratch, "final") == [1]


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
    "change",
    [
        "DELETE FROM t WHERE id IS NULL; %s",
        "UPDATE t SET id = abs(id); %s",
        "%s; DELETE FROM t WHERE id < length({run_date}) - 90",
    ],
)
def test_nor_one_that_is_only_tidied(scratch, night, change):
    ended = [night([FOLDER, script(change % INSERT)], n) for n in (1, 2)]
    assert ids(scratch, "final") == [1]
    assert "still has the rows of earlier loads" in ended[1].error


def test_nor_one_that_a_run_failed_to_empty_after_its_insert(scratch, night):
    steps = [FOLDER, MERGE, GATE, AFTER]
    night(steps, 1)
    night(steps, 2, without="gate")
    assert "still has the rows of earlier loads" in night(steps, 3).error
    assert ids(scratch, "final") == [1, 2]


def test_rows_may_be_marked_as_passed_on(scratch, night):
    scratch.execute("dw", "ALTER TABLE t ADD done INT")
    steps = [FOLDER, script(f"{INSERT} WHERE done IS NULL; UPDATE t SET done = 1")]
    assert [night(steps, n).error for n in (1, 2)] == [None, None]
    assert ids(scratch, "final") == [1, 2]


SUMS = "INSERT INTO sums SELECT 0, sum(id), 1 FROM t GROUP BY id > 0 ON CONFLICT (k) DO UPDATE SET "


@pytest.mark.parametrize("steps", [[CLEAR, LOAD], [FOLDER]])
@pytest.mark.parametrize(
    ("merge", "total"),
    [
        (SUMS + "total = total + excluded.total", 1),
        ("UPDATE sums SET total = coalesce(total, 0) + s.id FROM t s", 1),
        (SUMS + "total = excluded.total, loads = loads + 1", 3),
        ("UPDATE sums SET total = 0; " + SUMS + "total = total + excluded.total", 3),
    ],
)
def test_rows_are_not_added_to_a_total_twice(scratch, night, steps, merge, total):
    scratch.execute("dw", "CREATE TABLE sums (k INT PRIMARY KEY, total INT, loads INT)")
    scratch.execute("dw", "INSERT INTO sums VALUES (0, 0, 0)")
    ended = [night([*steps, script(merge)], n) for n in (1, 2)]
    assert scratch.query("dw", "SELECT total FROM sums") == [{"total": total}]
    assert "to sums again" in ended[1].error if total == 1 else ended[1].error is None


KEYED = FOLDER.replace('mode = "append"', 'key = "id"')
LISTED = 'ls = { uses = "list_files", source = "lake:raw/in/" }'
ONE_FILE = FOLDER.replace("lake:raw/in/", "{item.address}")
EACH_FILE = [LISTED, ONE_FILE.replace("uses", 'for_each = "{ls.rows}", uses')]


def in_a_loop(*steps):
    return [LISTED, 'each.for_each = "{ls.rows}"', *(f"each.steps.{step}" for step in steps)]


@pytest.mark.parametrize(
    "load",
    [[KEYED], [HALVES], EACH_FILE, [FOLDER.replace("in/", "in/{run_date:%-d}.csv")]],
    ids=["upsert", "halves", "files", "dates"],
)
def test_nor_one_that_is_upserted_or_loaded_by_item_or_by_date(scratch, night, load):
    night([*load, MERGE], 1, 3, run_date="2025-03-01")
    first = ids(scratch, "final")
    ended = night([*load, MERGE], 2, run_date="2025-03-02")
    assert ids(scratch, "final") == first != []
    assert "still has the rows of earlier loads" in ended.error


@pytest.mark.parametrize(
    "steps",
    [
        in_a_loop(ONE_FILE, MERGE),
        in_a_loop(ONE_FILE, MERGE.replace("id FROM", "id + 0 * length({item.address}) FROM")),
        [*in_a_loop(ONE_FILE, CHILD), "[child.steps]", MERGE],
    ],
)
def test_nor_for_each_item_of_one_run(scratch, night, steps):
    ended = night([steps[0], "each.concurrency = 1", *steps[1:]], 1, 2)
    assert ids(scratch, "final") == [1]
    assert "still has the rows of earlier loads" in ended.error


@pytest.mark.parametrize(
    "steps",
    [
        [*EACH_FILE, MERGE, AFTER],
        [HALVES, script(f"{INSERT} EXCEPT SELECT id FROM final")],
        [KEYED, script(f"DELETE FROM final; {INSERT}")],
        in_a_loop(ONE_FILE, MERGE, AFTER),
    ],
)
def test_those_that_double_nothing_are_not_asked(scratch, night, steps):
    assert [night(steps, *new).error for new in ([1, 2, 3], [4, 5])] == [None, None]
    assert ids(scratch, "final") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "steps",
    [
        [KEYED.replace("key", ALLOWED + "key"), MERGE],
        [FOLDER, script("INSERT INTO final SELECT count(*) FROM t GROUP BY id > 0")],
    ],
)
def test_a_final_table_may_be_logged_or_summed_each_night(night, steps):
    assert [night(steps, n).error for n in (1, 2)] == [None, None]


@pytest.mark.parametrize(
    ("steps", "change"),
    [
        ([CLEAR, FOLDER], "DELETE FROM final WHERE id < length({run_date}) - 90; %s"),
        ([CLEAR, FOLDER], "%s; DELETE FROM final WHERE julianday('now') - id > 9e9"),
        ([FOLDER], "%s; DELETE FROM final WHERE 0 > id"),
        ([FOLDER], "DELETE FROM final WHERE 'id' < {run_date-30} AND id < {run_date-30}; %s"),
        ([CLEAR, LOAD], "%s; DELETE FROM final WHERE id = {run_date-90}"),
        ([CLEAR, LOAD], "DELETE FROM final WHERE id IS NULL; %s"),
        ([CLEAR, LOAD], "DELETE FROM final WHERE id IN (SELECT id FROM gate); %s"),
        ([CLEAR, LOAD], "REPLACE INTO final SELECT id FROM gate; %s"),
    ],
)
def test_nor_does_a_change_that_makes_no_room_for_the_rows(scratch, night, steps, change):
    ended = [night([*steps, script(change % INSERT)], n) for n in (1, 2)]
    assert ids(scratch, "final") == [1]
    assert "to final again" in ended[1].error


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM final WHERE day = {run_date}; %s, {run_date} FROM t",
        "DELETE FROM final WHERE day >= {run_date-7} AND day < {run_date+1}; %s, {run_date} FROM t",
        "DELETE FROM final WHERE day = 'all'; %s, 'all' FROM t",
        "DELETE FROM final WHERE day <= {run_date}; %s, {run_date} FROM t",
        "DELETE FROM final WHERE 1=1; %s, NULL FROM t",
        "DELETE FROM final WHERE id >= 0; %s, NULL FROM t",
        "DELETE FROM final WHERE id <= (SELECT max(id) FROM t); %s, NULL FROM t",
        "%s, NULL FROM t; "
        "DELETE FROM final WHERE rowid NOT IN (SELECT min(rowid) FROM final GROUP BY id)",
        "CREATE TEMP TABLE x AS SELECT id FROM t; "
        "DELETE FROM final WHERE id IN (SELECT id FROM x); %s, NULL FROM t; DROP TABLE x",
    ],
)
def test_a_delete_that_makes_room_is_not_asked_about(scratch, night, change):
    scratch.execute("dw", "ALTER TABLE final ADD day TEXT")
    steps = [CLEAR, LOAD, script(change % "INSERT INTO final SELECT id")]
    assert [night(steps, n, run_date="2025-03-01").error for n in (1, 2)] == [None, None]
    assert ids(scratch, "final") == [1, 2]


@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize(
    ("unique", "conflict", "is_blind"),
    [
        ("id", "(n) DO UPDATE SET id = excluded.id", True),
        ("", "DO NOTHING", True),
        ("id", "DO NOTHING", False),
        ("id", "(id) DO NOTHING", False),
        ("abs(id)", "DO NOTHING", False),
    ],
)
def test_on_conflict_needs_a_key_that_the_insert_supplies(night, db, unique, conflict, is_blind):
    serial = "serial" if db.dialect == "postgres" else "INTEGER"
    db.script(f"CREATE TABLE stage (id INT); CREATE TABLE landed (n {serial} PRIMARY KEY, id INT)")
    if unique:
        db.script(f"CREATE UNIQUE INDEX once ON landed ({unique})")
    insert = "INSERT INTO landed (id) SELECT id FROM stage WHERE true"
    insert = script(f"{insert} ON CONFLICT {conflict}")
    steps = [CLEAR.replace("[t]", "stage"), LOAD.replace("/t", "/stage"), insert]
    ended = [night([each.replace("dw", db.name) for each in steps], n) for n in (1, 2)]
    assert db.rows("SELECT id FROM landed ORDER BY id") == [(1,), (2,)][: 2 - is_blind]
    assert "to landed again" in ended[1].error if is_blind else ended[1].error is None


@pytest.mark.parametrize("is_blind", [True, False])
def test_an_insert_by_a_trigger_counts(night, db, is_blind):
    db.script("CREATE TABLE stage (id INT); CREATE TABLE landed (id INT)")
    where = " WHERE NOT EXISTS (SELECT 1 FROM landed l WHERE l.id = new.id)" * (not is_blind)
    insert, head = "INSERT INTO landed SELECT new.id", "CREATE TRIGGER onward"
    db.script(
        sqlite=f"{head} AFTER INSERT ON stage BEGIN {insert}{where}; END",
        tsql=f"{head} ON stage AFTER INSERT AS {insert} FROM inserted new{where}",
        postgres=f"CREATE FUNCTION f() RETURNS trigger AS $$ BEGIN {insert}{where}; RETURN NULL; "
        f"END $$ LANGUAGE plpgsql; {head} AFTER INSERT ON stage FOR EACH ROW EXECUTE FUNCTION f()",
    )
    steps = [CLEAR.replace("[t]", "stage"), LOAD.replace("/t", "/stage")]
    ended = [night([each.replace("dw", db.name) for each in steps], n) for n in (1, 2)]
    assert db.rows("SELECT id FROM landed ORDER BY id") == [(1,), (2,)][: 2 - is_blind]
    assert "to landed again" in ended[1].error if is_blind else ended[1].error is None


def test_triggers_may_keep_a_mirror(scratch, night):
    scratch.execute(
        "dw",
        "CREATE TRIGGER a AFTER INSERT ON t BEGIN INSERT INTO final VALUES (new.id); END;"
        "CREATE TRIGGER d AFTER DELETE ON t BEGIN DELETE FROM final WHERE id = old.id; END",
    )
    assert [night([CLEAR, LOAD], n).error for n in (1, 2)] == [None, None]
    assert ids(scratch, "final") == [1, 2]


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
        LISTED,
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
        ("postgres", f"DELETE FROM ONLY landed; {FINAL};", None),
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
