"""Reruns, and later runs, of jobs whose files move and whose tables are emptied out of sight."""

from pathlib import Path

import pytest

from lakefeed import find_files, lake, step
from local.host import embedded_host
from shared import sql, stores
from shared.copy import streams
from shared.errors import NotFoundError, PermanentError, TransientError
from shared.monitor.rerun_plan import rerun_plan
from shared.runs.requests import rerun_request
from tests.built_ins.test_everyday_jobs import CLEAR, EACH, FOLDER, GATE, MERGE, ids

LS = 'ls = { uses = "list_files", source = "lake:raw/in/" }'
LOOP = '[job.steps.each]\nfor_each = "{ls.rows}"\n[job.steps.each.steps]'
COPY = 'copy = { uses = "copy", source = "{item.address}", target = "sql:dw/t", mode = "append" }'
MOVE = 'move = { uses = "move", source = "{item.address}", target = "lake:raw/done/" }'
TELL = """[job.steps.tell]
uses = "sql"
database = "dw"
query = "INSERT INTO final VALUES ({each.rows_written})"
"""
PROCEDURE = 'clear = { uses = "sql", database = "dw", procedure = "ClearT" }'
CHILD = '[child]\nuses = "copy"\n'
CHILD += 'params = { source = "lake:raw/in/", target = "sql:dw/t", mode = "append" }'


@pytest.fixture
def host(extended_app, request):  # noqa: C901
    if "storage" in request.fixturenames:
        request.getfixturevalue("storage")

    @step
    def own_sql(job, statements: list[str], clear: str = "", call: str = ""):
        with sql.connect("dw") as database, database.transaction():
            if clear:
                database.clear(clear)
            for statement in statements:
                database.execute(statement)
            if call:
                database.call(call, {})
        with lake().create("raw/last.txt"):
            pass

    @step
    def remove(job, path: str):
        lake().delete(path)

    @step
    def save(job, path: str, text: str):
        if not lake().stat(path) or text:
            with lake().create(path) as file:
                file.write(text.encode())

    @step
    def optional(job, how: str):
        if how == "open":
            try:
                return {"found": bool(lake().open("raw/extra/x.csv").close() or 1)}
            except NotFoundError:
                return {"found": False}
        if how == "find":
            return {"found": bool(find_files("lake:raw/extra/", allow_empty=True))}
        if how == "store":
            return {"found": bool(stores.file_store("in").stat("x.csv"))}
        return {"found": bool(lake().stat("raw/extra/x.csv"))}

    with embedded_host(extended_app(), timer_scale=0) as running:
        yield running


@pytest.fixture
def job(scratch):
    scratch.execute(
        "dw",
        "CREATE TABLE t (id INT); CREATE TABLE final (id INT)\nGO\n"
        "CREATE PROCEDURE ClearT AS DELETE FROM t\nGO\n"
        "CREATE PROCEDURE MergeT AS INSERT INTO final SELECT id FROM t; DELETE FROM t\nGO\n"
        "CREATE PROCEDURE Look AS SELECT 1 AS one",
    )
    scratch.write("raw/in/a.csv", "id\n1\n")

    def run(*steps):
        Path("pipelines.toml").write_text("\n".join(["samples = false", "[job.steps]", *steps]))
        return scratch.run("job")

    return run


def open_the_gate(scratch):
    scratch.execute("dw", "CREATE TABLE gate (id INT)")


@pytest.mark.parametrize(
    ("body", "counted"),
    [
        ([COPY, MOVE], 3 + 3),  # A move counts its files.
        ([COPY.replace("mode", 'archive = "lake:raw/done", mode')], 3),
        ([COPY, 'remove = { uses = "remove", path = "{item.path}" }'], 3),
    ],
)
def test_a_loops_counts_include_the_files_that_it_moved_before_the_rerun(
    scratch, job, body, counted
):
    for name in "bc":
        scratch.write(f"raw/in/{name}.csv", "id\nx\n")
    run = job(LS, LOOP, *body, TELL)
    for name, value in [("b", 2), ("c", 3)]:
        scratch.write(f"raw/in/{name}.csv", f"id\n{value}\n")
        run = scratch.rerun(run)
    assert (run.error, ids(scratch), ids(scratch, "final")) == (None, [1, 2, 3], [counted])
    assert (run.items_reused, run.rows_written + run.rows_reused) == (2, counted)


def test_a_loop_keeps_its_counts_when_a_later_step_has_moved_its_files(storage, scratch, job):
    after = MOVE.replace("{item.address}", "lake:raw/in/")
    loop = COPY.replace("copy =", "each =").replace("mode", 'for_each = "{ls.rows}", mode')
    failed = job(LS, loop, after, GATE, TELL)
    open_the_gate(scratch)
    again = scratch.rerun(failed)
    assert (again.error, ids(scratch, "final")) == (None, [1])
    assert scratch.steps(again)["move"].reused_from


def test_an_item_that_failed_after_its_file_was_moved_is_finished(scratch, job):
    failed = job(LS, LOOP, COPY, MOVE, GATE, MERGE)
    open_the_gate(scratch)
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [1])


def test_a_bad_file_that_the_run_set_aside_is_not_tried_again(scratch, job):
    scratch.write("raw/in/b.csv", "id\nx\n")
    failed = job(LS, LOOP, COPY, MOVE.replace("source", 'on = "failure", source'), TELL)
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [1])


def test_a_loop_that_ticks_off_its_control_rows_keeps_their_counts(scratch, job):
    scratch.execute("dw", "CREATE TABLE todo (name TEXT); INSERT INTO todo VALUES ('a'), ('b')")
    copy = COPY.replace("{item.address}", "lake:raw/in/{item.name}.csv")
    delete = "DELETE FROM todo WHERE name = {item.name}"
    tick = f'tick = {{ uses = "sql", database = "dw", query = "{delete}" }}'
    failed = job(LOOP.replace("{ls.rows}", "sql:dw/todo"), copy, tick, TELL)
    scratch.write("raw/in/b.csv", "id\n2\n")
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [2])


def test_a_failed_item_that_was_withdrawn_is_not_tried_again(scratch, job):
    scratch.write("raw/control.csv", "name\na\nb\n")
    copy = COPY.replace("{item.address}", "lake:raw/in/{item.name}.csv")
    failed = job(LOOP.replace("{ls.rows}", "lake:raw/control.csv"), copy, TELL)
    scratch.write("raw/control.csv", "name\na\n")
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [1])


@pytest.mark.parametrize(
    "steps",
    [
        [PROCEDURE, FOLDER],
        [PROCEDURE, EACH + 'mode = "append"'],
        [CLEAR, 'load = { uses = "child" }', CHILD],
        [PROCEDURE, 'load = { uses = "child" }', CHILD],
        ['clear = { uses = "tidy" }', FOLDER, "[tidy.steps]", PROCEDURE],
        ['clear = { uses = "own_sql", statements = [], clear = "t" }', FOLDER],
        [PROCEDURE.replace("database", 'for_each = ["t"], database'), FOLDER],
    ],
)
def test_files_are_loaded_again_whatever_step_emptied_their_table(scratch, job, steps):
    assert job(*steps).error is None
    scratch.write("raw/in/b.csv", "id\nx\n")
    failed = job(*steps)
    scratch.write("raw/in/b.csv", "id\n2\n")
    assert (scratch.rerun(failed).error, ids(scratch)) == (None, [1, 2])


def test_a_table_is_filled_though_the_run_that_emptied_it_failed(scratch, job):
    job(PROCEDURE, FOLDER)
    assert job(PROCEDURE, GATE, FOLDER).status == "Failed"
    assert (job(PROCEDURE, FOLDER).error, ids(scratch)) == (None, [1])


def test_a_procedure_that_merges_and_empties_gets_each_file_once(scratch, job):
    look, merge = (PROCEDURE.replace("ClearT", name) for name in ("Look", "MergeT"))
    other = FOLDER.replace("load", "other").replace("raw/in", "raw/other")
    steps = [look, FOLDER, merge.replace("clear", "one"), other, merge.replace("clear", "two")]
    for number in (2, 4):
        scratch.write(f"raw/in/{number}.csv", f"id\n{number}\n")
        scratch.write(f"raw/other/{number}.csv", f"id\n{number + 1}\n")
        assert job(*steps).error is None
    assert ids(scratch, "final") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "steps",
    [
        [CLEAR, FOLDER, GATE],
        [PROCEDURE, FOLDER, GATE],
        [FOLDER.replace("append", "replace"), GATE],
        [CLEAR, 'load = { uses = "child" }', GATE, CHILD],
        ['load = { uses = "child" }', GATE, CHILD.replace("append", "replace")],
        ['load = { uses = "child" }', GATE, "[child.steps]", CLEAR, FOLDER],
        [CLEAR, EACH + 'mode = "append"', "[job.steps.last.steps]", GATE],
    ],
)
def test_a_reload_drops_the_rows_of_a_file_that_was_deleted_before_the_rerun(scratch, job, steps):
    job(*steps)
    scratch.write("raw/in/b.csv", "id\n2\n")
    failed = job(*steps)
    lake().delete("raw/in/a.csv")
    open_the_gate(scratch)
    assert rerun_plan(failed.id)["steps"][0]["fates"][0]["fate"] == "run"
    assert (scratch.rerun(failed).error, ids(scratch)) == (None, [2])


@pytest.mark.parametrize("error", [PermanentError, TransientError])
def test_so_it_does_if_the_files_copy_failed_after_its_commit(scratch, job, monkeypatch, error):
    def fail(key, stream, state):
        if "b.csv" in stream.source:
            raise error("The ledger is down.")

    scratch.write("raw/in/b.csv", "id\n2\n")
    monkeypatch.setenv("RETRY_SECONDS", "0")
    monkeypatch.setattr(streams, "note_commit", fail)
    failed = job(CLEAR, LS, LOOP, COPY)
    assert (failed.status, ids(scratch)) == ("Failed", [1, 2])
    lake().delete("raw/in/b.csv")
    assert (scratch.rerun(failed).error, ids(scratch)) == (None, [1])


@pytest.mark.parametrize("by", ["the run", "someone else"])
def test_a_table_is_not_emptied_again_once_its_files_are_archived(scratch, job, by):
    scratch.write("raw/in/b.csv", "id\n2\n")
    move = [MOVE.replace("{item.address}", "lake:raw/in/a.csv")] * (by == "the run")
    failed = job(CLEAR, FOLDER, *move, GATE)
    for path in scratch.files("raw/in") * (not move):
        lake().delete(path)
    open_the_gate(scratch)
    assert (scratch.rerun(failed).error, ids(scratch)) == (None, [1, 2])


def test_it_is_if_the_run_had_succeeded(scratch, job):
    done = job(CLEAR, LS, LOOP, COPY)
    lake().delete("raw/in/a.csv")
    scratch.write("raw/in/b.csv", "id\n2\n")
    assert (scratch.rerun(done, force=True).error, ids(scratch)) == (None, [2])


@pytest.mark.parametrize("how", ["stat", "open", "find", "store"])
def test_a_step_looks_again_for_a_file_that_was_absent(scratch, job, how, tmp_path, monkeypatch):
    monkeypatch.setenv("FILES__IN__URL", tmp_path.as_uri())
    same = scratch.rerun(job(f'look = {{ uses = "optional", how = "{how}" }}', GATE))
    assert scratch.steps(same)["look"].reused_from
    scratch.write("raw/extra/x.csv", "id\n1\n")
    (tmp_path / "x.csv").touch()
    assert scratch.steps(scratch.rerun(same))["look"].output == {"found": True}


@pytest.mark.parametrize("target", ['"sql:dw/t", mode = "append"', '"lake:raw/out/"'])
def test_a_rerun_copies_an_optional_file_that_has_come(scratch, job, target):
    source = 'source = "lake:raw/extra/x.csv", allow_empty = true'
    failed = job(f'load = {{ uses = "copy", {source}, target = {target} }}', GATE)
    scratch.write("raw/extra/x.csv", "id\n1\n")
    assert scratch.steps(scratch.rerun(failed))["load"].rows_written == 1


def test_a_file_that_the_run_itself_made_is_no_news(storage, scratch, job):
    save = 'save = { uses = "save", path = "raw/extra/x.csv", text = "" }'
    again = scratch.rerun(job('look = { uses = "optional", how = "stat" }', save, GATE))
    assert [name for name, each in scratch.steps(again).items() if not each.reused_from] == ["gate"]


INSERT = "INSERT INTO t VALUES ({item})"
IN_TURN = "[job.steps.each]\nfor_each = [1, 2]\nconcurrency = 1\n[job.steps.each.steps]"
CHECK = 'check = { uses = "sql", database = "dw", query = "INSERT INTO gate VALUES ({item})" }'


@pytest.mark.parametrize(
    "fill",
    [
        f'uses = "own_sql", clear = "t", statements = ["{INSERT}"]',
        f'uses = "own_sql", statements = ["DELETE FROM t", "{INSERT}"]',
        f'uses = "sql", database = "dw", script = "DELETE FROM t; {INSERT}"',
    ],
)
def test_any_step_that_fills_a_shared_table_fills_it_again(scratch, job, fill):
    scratch.execute("dw", "CREATE TABLE gate (id INT UNIQUE); INSERT INTO gate VALUES (1)")
    failed = job(IN_TURN, f"fill = {{ {fill} }}", CHECK, MERGE)
    scratch.execute("dw", "DELETE FROM gate")
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [1, 2])


def test_a_step_that_writes_a_shared_file_writes_it_again(scratch, job):
    scratch.execute("dw", "CREATE TABLE gate (id INT UNIQUE); INSERT INTO gate VALUES (1)")
    fill = 'fill = { uses = "save", path = "raw/stage.csv", text = "id\\n{item}\\n" }'
    failed = job(IN_TURN, fill, CHECK, COPY.replace("{item.address}", "lake:raw/stage.csv"))
    scratch.execute("dw", "DELETE FROM gate")
    assert scratch.steps(scratch.rerun(failed))["each[1]/fill"].reused_from is None
    assert scratch.read("raw/stage.csv") == b"id\n1\n"


@pytest.mark.parametrize("merge", ['"INSERT INTO final SELECT id FROM t"]', '], call = "Keep"'])
def test_a_step_that_merges_what_it_staged_is_not_repeated(scratch, job, merge):
    scratch.execute("dw", "CREATE TABLE gate (id INT UNIQUE); INSERT INTO gate VALUES (1)")
    scratch.execute("dw", "CREATE PROCEDURE Keep AS INSERT INTO final SELECT id FROM t")
    fill = f'fill = {{ uses = "own_sql", clear = "t", statements = ["{INSERT}", {merge} }}'
    failed = job(IN_TURN, fill, CHECK)
    scratch.execute("dw", "DELETE FROM gate")
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [1, 2])


def test_a_step_that_only_adds_rows_is_not_repeated(scratch, job):
    scratch.execute("dw", "CREATE TABLE gate (id INT UNIQUE); INSERT INTO gate VALUES (1)")
    failed = job(IN_TURN, f'fill = {{ uses = "own_sql", statements = ["{INSERT}"] }}', CHECK)
    scratch.execute("dw", "DELETE FROM gate")
    assert (scratch.rerun(failed).error, ids(scratch)) == (None, [1, 2])


def test_a_rerun_finds_the_rows_that_its_first_run_marked_with_its_id(scratch, night, host):
    copy = 'uses = "copy", source = "sql:dw/src", target = "sql:dw/marked", watermark = "id"'
    merge = "INSERT INTO final SELECT id FROM marked WHERE batch = {run_id}"
    steps = [
        f'load = {{ {copy}, add_columns = {{ batch = "{{run_id}}" }} }}',
        f'merge = {{ uses = "sql", database = "dw", query = "{merge}" }}',
    ]
    night(steps, 1)
    failed = night(steps, 2, without="final")
    assert host.run(rerun_request(failed.id)).error is None
    night(steps, 3)
    assert [row["id"] for row in scratch.query("dw", "SELECT id FROM final")] == [1, 2, 3]


def test_an_empty_cell_of_a_control_table_leaves_a_parameter_unset(scratch, night):
    copy = 'uses = "copy", source = "sql:dw/src", target = "sql:dw/copied", watermark = "{item.w}"'
    assert night([f'each = {{ {copy}, for_each = [{{ name = "a", w = "" }}] }}'], 1).error is None
    assert scratch.query("dw", "SELECT id FROM copied") == [{"id": 1}]
