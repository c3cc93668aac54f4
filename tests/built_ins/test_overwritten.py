"""A table or a file that another item, child run or pipeline has replaced since a step wrote it."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest


def copy(source, target, mode="replace"):
    return f'{{ uses = "copy", source = "{source}", target = "{target}", mode = "{mode}" }}'


def sql(script):
    return f'{{ uses = "sql", database = "dw", script = "{script}" }}'


SOURCE = "lake:raw/{params.n}.csv"
STAGE = copy(SOURCE, "sql:dw/stage")
MERGE = sql("INSERT INTO final SELECT id FROM stage")
KEEP = sql("INSERT INTO kept SELECT id FROM stage")
LOG = sql("INSERT INTO log VALUES ({params.n})")
GATE = sql("INSERT INTO gate VALUES ({params.n})")
SCRATCH = copy(SOURCE, "lake:work/tmp.parquet")
REFILLED = [sql("DELETE FROM stage"), copy(SOURCE, "sql:dw/stage", "append")]
BY_A_CHILD = '{ uses = "staging", n = "{params.n}" }'


@pytest.fixture
def run(scratch):
    """Runs the steps for 1, 2 and 3. `gate` refuses 2, until the run has ended."""
    for table in ("stage", "final", "kept", "log"):
        scratch.execute("dw", f"CREATE TABLE {table} (id INT)")
    scratch.execute("dw", "CREATE TABLE gate (id INT UNIQUE); INSERT INTO gate VALUES (2)")
    for n in (1, 2, 3):
        scratch.write(f"raw/{n}.csv", f"id\n{n}\n")

    def start(how, *steps):
        body = "\n".join(f"s{at} = {step}" for at, step in enumerate(steps))
        loop = "[job.steps.each]\nfor_each = [1, 2, 3]\nconcurrency = 1\n"
        if how == "items":
            loop += "[job.steps.each.steps]\n" + body.replace("params.n", "item")
        else:
            loop += 'uses = "one"\nn = "{item}"'
        bodies = {"one": body, "other": body, "staging": f"stage = {STAGE}"}
        bodies["merging"] = f"merge = {MERGE}"
        others = (f"[{p}]\nparams = {{ n = 0 }}\n[{p}.steps]\n{b}" for p, b in bodies.items())
        Path("pipelines.toml").write_text("\n".join(["samples = false", *others, loop]))
        if how == "pipelines":
            _, ended, _ = (scratch.run(p, n=n) for n, p in enumerate(["other", "one", "other"], 1))
        else:
            ended = scratch.run("job")
        scratch.execute("dw", "DELETE FROM gate WHERE id = 2")
        return ended

    return start


def ids(scratch, table):
    return sorted(row["id"] for row in scratch.query("dw", f"SELECT id FROM {table}"))


@pytest.mark.parametrize(
    ("how", "staging"),
    [
        ("children", [STAGE]),
        ("pipelines", [STAGE]),
        ("children", REFILLED),
        ("items", [BY_A_CHILD]),
    ],
)
def test_a_rerun_merges_its_own_rows(scratch, run, how, staging):
    failed = run(how, *staging, GATE, MERGE)
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [1, 2, 3])


@pytest.mark.parametrize(("how", "stage"), [("children", STAGE), ("items", BY_A_CHILD)])
def test_the_steps_that_had_its_rows_are_not_repeated(scratch, run, how, stage):
    assert scratch.rerun(run(how, stage, KEEP, LOG, GATE, MERGE)).error is None
    assert [ids(scratch, table) for table in ("kept", "log", "final")] == [[1, 2, 3]] * 3


def test_a_step_that_changed_the_staged_rows_is_repeated(scratch, run):
    failed = run("children", STAGE, sql("UPDATE stage SET id = id * 10"), GATE, MERGE)
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [10, 20, 30])


def test_rows_that_cannot_be_staged_again_safely_fail_the_step_that_needs_them(scratch, run):
    failed = run("items", STAGE, sql("UPDATE stage SET id = id * 10"), KEEP, GATE, MERGE)
    assert "no longer holds what each[2]/s0 left there" in scratch.rerun(failed).error
    assert (ids(scratch, "kept"), ids(scratch, "final")) == ([10, 20, 30], [10, 30])


def test_a_file_that_was_merged_and_removed_is_not_asked_for_again(scratch, run):
    remove = f'{{ uses = "delete", source = "{SOURCE}" }}'
    failed = run("items", STAGE, MERGE, remove, GATE)
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [1, 2, 3])


@pytest.mark.parametrize("how", ["items", "children"])
def test_each_item_publishes_its_own_rows_from_one_scratch_file(scratch, run, how):
    publish = copy("lake:work/tmp.parquet", "sql:dw/t{params.n}")
    assert scratch.rerun(run(how, SCRATCH, GATE, publish)).error is None
    assert [ids(scratch, f"t{n}") for n in (1, 2, 3)] == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("how", "steps"),
    [("items", [SCRATCH, LOG]), ("children", [SCRATCH]), ("children", [STAGE, LOG])],
)
def test_an_item_does_not_replace_rows_that_no_step_has_read(scratch, run, how, steps):
    failed = run(how, *steps)
    assert "keep only one item's rows" in failed.error
    assert "keep only one item's rows" in scratch.rerun(failed).error


def test_items_may_replace_a_target_with_the_same_rows_or_read_it_through_a_view(scratch, run):
    scratch.execute("dw", "CREATE VIEW staged AS SELECT id FROM stage")
    same, merge = copy("lake:raw/1.csv", "sql:dw/kept"), MERGE.replace("stage", "staged")
    assert (run("children", same, STAGE, merge).error, ids(scratch, "final")) == (None, [1, 2, 3])


HIDDEN_EDIT = '{ uses = "sql", database = "dw", procedure = "edit" }'
HIDDEN_MERGE = '{ uses = "sql", database = "dw", procedure = "pass_on" }'


@pytest.fixture
def hidden_procedures(scratch, new_connection, postgres_url, monkeypatch):
    """Their SQL is put together as they run."""
    url = urlsplit(postgres_url)._replace(path=new_connection("postgres").name)
    monkeypatch.setenv("SQL__DW__CONNECTION", url.geturl())
    bodies = {"edit": "UPDATE stage SET id = id * 10", "pass_on": "INSERT INTO final TABLE stage"}
    for name, body in bodies.items():
        code = f"BEGIN EXECUTE ''{body}''; END"
        scratch.execute("dw", f"CREATE PROCEDURE {name}() LANGUAGE plpgsql AS '{code}'")


@pytest.mark.parametrize(
    ("how", "stage", "merge"),
    [
        ("children", [STAGE], MERGE),
        ("items", REFILLED, HIDDEN_MERGE),
        ("items", [BY_A_CHILD], MERGE.replace("stage", "staged")),
        ("items", [STAGE], '{ uses = "merging" }'),
    ],
)
def test_edits_by_unreadable_code_are_not_lost(scratch, hidden_procedures, run, how, stage, merge):
    scratch.execute("dw", "CREATE VIEW staged AS SELECT id FROM stage")
    failed = run(how, *stage, HIDDEN_EDIT, GATE, merge)
    for _ in range(2):
        failed = scratch.rerun(failed)
        assert "tart a new run" in failed.error
    assert ids(scratch, "final") == [10, 30]


def test_a_rerun_that_needs_no_staged_rows_goes_on_after_unreadable_code(
    scratch, hidden_procedures, run
):
    failed = run("items", STAGE, HIDDEN_MERGE, GATE, sql("INSERT INTO kept SELECT 1 FROM gate"))
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [1, 2, 3])


ENDS = f'source = "{SOURCE}", target = "lake:work/tmp.csv"'
WHOLE = f'{{ uses = "copy", format = "binary", {ENDS} }}'
MOVED = f'{{ uses = "move", overwrite = true, {ENDS} }}'
PUBLISH = copy("lake:work/tmp.csv", "sql:dw/t{params.n}")


@pytest.mark.parametrize("how", ["items", "pipelines"])
def test_a_file_that_was_copied_whole_is_staged_again(scratch, run, how):
    assert scratch.rerun(run(how, WHOLE, GATE, PUBLISH)).error is None
    assert [ids(scratch, f"t{n}") for n in (1, 2, 3)] == [[1], [2], [3]]


def test_a_file_that_was_moved_and_then_overwritten_fails_its_reader(scratch, run):
    assert "no longer holds" in scratch.rerun(run("pipelines", MOVED, GATE, PUBLISH)).error


@pytest.mark.parametrize(
    ("uses", "others"), [('"copy"', 0), ('"move", overwrite = true', 21), (None, 0)]
)
def test_whole_files_overwrite_a_staged_one_and_a_person_corrects_it(scratch, run, uses, others):
    scratch.write("raw/2.json", '[{"id": 2}]')
    stage = copy("lake:raw/2.json", "lake:work/tmp.csv")
    whole = f'{{ uses = {uses or repr("copy")}, source = "lake:new/", target = "lake:work/" }}'
    steps = f"[job.steps]\na = {stage}\nb = {GATE}\nc = {PUBLISH}".replace("{params.n}", "2")
    Path("pipelines.toml").write_text(f"samples = false\n{steps}\n[other.steps]\na = {whole}")
    failed = scratch.run("job")
    for path in [*(f"new/{n}.csv" for n in range(others)), f"{'new' if uses else 'work'}/tmp.csv"]:
        scratch.write(path, "id\n9\n")
    assert not uses or scratch.run("other").error is None
    scratch.execute("dw", "DELETE FROM gate")
    assert (scratch.rerun(failed).error, ids(scratch, "t2")) == (None, [2 if uses else 9])


def test_a_loop_fills_again_what_a_later_loop_has_yet_to_pass_on(scratch, run):
    def loop(name, step):
        return f"{name} = {{ for_each = [1, 2, 3, 4], {step[1:]}\n".replace("params.n", "item")

    file = "lake:work/{params.n}.csv"
    steps = loop("a", copy(SOURCE, file)) + loop("b", copy(file, "sql:dw/t{params.n}"))
    steps += f"c = {GATE.replace('{params.n}', '2')}\n" + loop("d", copy(file, "sql:dw/u{item}"))
    steps += "[other.steps]\n" + loop("a", copy("lake:raw/9.csv", file))
    Path("pipelines.toml").write_text(f"samples = false\n[job.steps]\n{steps}")
    for n in (4, 9):
        scratch.write(f"raw/{n}.csv", f"id\n{n}\n")
    failed, _ = scratch.run("job"), scratch.run("other")
    scratch.execute("dw", "DELETE FROM gate")
    assert scratch.rerun(failed).error is None
    assert [ids(scratch, f"{t}{n}") for t in "tu" for n in (1, 2, 3, 4)] == [[1], [2], [3], [4]] * 2
