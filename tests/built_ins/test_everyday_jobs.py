"""Jobs whose steps share a table or a folder, when they are run again."""

from pathlib import Path

import pytest

from shared.errors import UsageError
from tests.sql.test_event_versions import move
from tests.support.helpers import paths

CLEAR = 'clear = { uses = "sql", database = "dw", query = "DELETE FROM [t]; -- daily" }'
BY_PROCEDURE = 'clear = { uses = "sql", database = "dw", procedure = "Clear" }'
FOLDER = 'load = { uses = "copy", source = "lake:raw/in/", target = "sql:dw/t", mode = "append" }'
EACH = """ls = { uses = "list_files", source = "lake:raw/in/" }
[job.steps.load]
uses = "copy"
for_each = "{ls.rows}"
source = "{item.address}"
target = "sql:dw/t"
"""
MERGE = 'merge = { uses = "sql", database = "dw", query = "INSERT INTO final SELECT id FROM t" }'
TIDY = 'tidy = { uses = "sql", on = "always", database = "dw", query = "DELETE FROM t" }'
GATE = 'gate = { uses = "sql", database = "dw", query = "SELECT id FROM gate" }'


@pytest.fixture
def job(scratch):
    scratch.execute("dw", "CREATE TABLE t (id INT)")
    scratch.write("raw/in/a.csv", "id\n1\n")

    def run(*steps):
        Path("pipelines.toml").write_text("\n".join(["[job.steps]", *steps]))
        return scratch.run("job")

    return run


def ids(scratch, table="t"):
    return sorted(row["id"] for row in scratch.query("dw", f"SELECT id FROM {table}"))


@pytest.mark.parametrize("load", [FOLDER, EACH + 'mode = "append"', EACH + 'key = "id"'])
def test_each_run_that_empties_a_table_loads_every_file_into_it(scratch, job, load):
    assert job(CLEAR, load).error is None
    scratch.write("raw/in/b.csv", "id\n2\n")
    assert job(CLEAR, load).error is None
    assert ids(scratch) == [1, 2]


def test_a_rerun_that_reuses_the_emptying_loads_only_what_is_left(scratch, job):
    scratch.write("raw/in/b.csv", "id\nx\n")
    failed = job(CLEAR, FOLDER)
    scratch.write("raw/in/b.csv", "id\n2\n")
    assert scratch.rerun(failed).error is None
    assert ids(scratch) == [1, 2]


def test_a_table_that_is_emptied_after_its_merge_gets_each_file_once(scratch, job):
    scratch.execute("dw", "CREATE TABLE final (id INT)")
    assert job(FOLDER, MERGE, TIDY).error is None
    scratch.write("raw/in/b.csv", "id\n2\n")
    assert job(FOLDER, MERGE, TIDY).error is None
    assert ids(scratch, "final") == [1, 2]


FILLS = [
    FOLDER,
    FOLDER.replace("append", "replace"),
    'load = { uses = "sql", database = "dw", query = "INSERT INTO t VALUES (1)" }',
]


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize(("there", "absent"), [("gate", "final"), ("final", "gate")])
def test_rows_that_a_handler_cleared_away_are_merged_once(scratch, job, fill, there, absent):
    scratch.execute("dw", f"CREATE TABLE {there} (id INT)")
    failed = job(fill, MERGE, GATE, TIDY)
    scratch.execute("dw", f"CREATE TABLE {absent} (id INT)")
    assert scratch.rerun(failed).error is None
    assert ids(scratch, "final") == [1]


def test_files_that_an_earlier_run_merged_are_not_among_those_cleared_away(scratch, job):
    scratch.execute("dw", "CREATE TABLE final (id INT)")
    job(FOLDER, MERGE, TIDY)
    for name, value in [("b", 2), ("c", 3), ("d", "x")]:
        scratch.write(f"raw/in/{name}.csv", f"id\n{value}\n")
    failed = job(FOLDER, MERGE, TIDY)
    scratch.write("raw/in/d.csv", "id\n4\n")
    assert scratch.rerun(failed).error is None
    assert ids(scratch, "final") == [1, 2, 3, 4]


@pytest.mark.parametrize("uses", ["copy", "child"])
@pytest.mark.parametrize(("name", "wanted"), [("b", [1, 3]), ("c", [1, 2, 3]), (None, [1, 2])])
def test_a_rerun_moves_no_file_that_its_copy_has_not_loaded(scratch, job, uses, name, wanted):
    scratch.write("raw/in/b.csv", "id\n2\n")
    scratch.write("raw/in/notes.pdf", "passed over")
    failed = job(
        FOLDER.replace("append", "replace").replace("copy", uses),
        GATE,
        'move = { uses = "move", source = "lake:raw/in/", target = "lake:raw/done/" }',
        '[child]\nuses = "copy"\nparams = { source = "lake:raw/x/", target = "sql:dw/x" }',
    )
    scratch.execute("dw", "CREATE TABLE gate (id INT)")
    if name:
        scratch.write(f"raw/in/{name}.csv", "id\n3\n")
    rerun = scratch.rerun(failed)
    assert (rerun.error, ids(scratch)) == (None, wanted)
    assert bool(scratch.steps(rerun)["load"].reused_from) == (name is None)


@pytest.mark.parametrize("archive", ["", ', archive = "files:in/done/"'])
@pytest.mark.parametrize("target", ['"lake:raw/out/"', '"sql:dw/t", key = "id"'])
def test_a_rerun_copies_a_file_that_has_come_to_a_store(
    scratch, job, tmp_path, monkeypatch, target, archive
):
    (folder := tmp_path / "partner").mkdir()
    monkeypatch.setenv("FILES__IN__URL", folder.as_uri())
    monkeypatch.setenv("FILES__IN__SETTLE_SECONDS", "0")
    (folder / "a.csv").write_text("id\n1\n")
    load = f'load = {{ uses = "copy", source = "files:in/", target = {target}{archive} }}'
    same = scratch.rerun(job(load, GATE))
    assert scratch.steps(same)["load"].reused_from
    (folder / "b.csv").write_text("id\n2\n")
    scratch.rerun(same)
    assert ids(scratch) == [1, 2] or scratch.files("raw/out") == ["raw/out/a.csv", "raw/out/b.csv"]


@pytest.mark.parametrize("target", ["sql:dw/t", "lake:raw/{run_date}/all.csv"])
def test_a_loop_whose_items_would_replace_each_others_rows_is_refused(job, target):
    with pytest.raises(UsageError, match="only the last item's rows"):
        job(EACH.replace("sql:dw/t", target))


def test_a_loop_may_copy_whole_files_to_one_folder(scratch, job):
    assert job(EACH.replace("sql:dw/t", "lake:raw/out/")).error is None
    assert scratch.files("raw/out") == ["raw/out/a.csv"]


def test_items_that_share_a_staging_table_take_turns(scratch, job):
    scratch.execute("dw", "CREATE TABLE final (id INT)")
    for number in range(1, 7):
        scratch.write(f"raw/{number}.csv", f"id\n{number}\n")
    loop = "[job.steps.each]\nfor_each = [1, 2, 3, 4, 5, 6]"
    fill = FOLDER.replace("in/", "{item}.csv").replace("append", "replace")
    body = ["[job.steps.each.steps]", fill, 'pause = { uses = "wait", seconds = 1 }', MERGE]
    assert job(loop, *body).error is None
    assert ids(scratch, "final") == [1, 2, 3, 4, 5, 6]
    with pytest.raises(UsageError, match="Set concurrency to 1"):
        job(loop, "concurrency = 2", *body)


def test_a_control_files_no_is_false(scratch, job):
    scratch.write("raw/control.csv", "id,active\n1,Y\n2,N\n3,yes\n4,No\n")
    insert = 'uses = "sql", database = "dw", query = "INSERT INTO t VALUES ({item.id})"'
    job(f'each = {{ for_each = "lake:raw/control.csv", when = "{{item.active}}", {insert} }}')
    assert ids(scratch) == [1, 3]


def test_an_edited_insert_is_not_repeated_without_the_emptying_before_it(scratch, job):
    failed = job(CLEAR, FILLS[-1], GATE)
    file = Path("pipelines.toml")
    file.write_text(file.read_text().replace("VALUES (1)", "VALUES (2)"))
    scratch.execute("dw", "CREATE TABLE gate (id INT)")
    for _ in range(2):
        failed = scratch.rerun(failed)
        assert ("Start a new run" in failed.error, ids(scratch)) == (True, [1])
    assert (scratch.run("job").error, ids(scratch)) == (None, [2])


def test_a_file_keeps_the_percent_sign_in_its_name(scratch, job):
    names = ["100%.csv", "5% off.csv", "a%20b.csv", "a%2Fb.csv"]
    for name in names:
        scratch.write(f"raw/in/{name}", "id\n1\n")
    assert job(EACH.replace("sql:dw/t", "lake:out/{item.name}")).error is None
    # The last would be the name that the value a/b.csv gets.
    assert scratch.files("out") == [f"out/{n}" for n in [*names[:3], "a%252Fb.csv", "a.csv"]]


@pytest.mark.parametrize("clear", [CLEAR, BY_PROCEDURE])
def test_items_that_empty_and_fill_one_staging_table_take_turns(scratch, job, clear):
    scratch.execute(
        "dw", "CREATE TABLE final (id INT)\nGO\nCREATE PROCEDURE Clear AS DELETE FROM t;"
    )
    for number in range(1, 4):
        scratch.write(f"raw/{number}.csv", f"id\n{number}\n")
    loop, fill = "[job.steps.each]\nfor_each = [1, 2, 3]", FOLDER.replace("in/", "{item}.csv")
    body = ["[job.steps.each.steps]", clear, fill, 'pause = { uses = "wait", seconds = 1 }', MERGE]
    assert (job(loop, *body).error, ids(scratch, "final")) == (None, [1, 2, 3])
    if clear == CLEAR:
        with pytest.raises(UsageError, match="Set concurrency to 1"):
            job(loop, "concurrency = 2", *body)


def test_a_loop_upserts_its_files_into_one_table_in_their_order(scratch, job):
    scratch.write("raw/in/a.csv", "id,day\n" + "".join(f"{n},1\n" for n in range(5000)))
    scratch.write("raw/in/b.csv", "id,day\n1,2\n")
    assert job(EACH.replace("dw/t", "dw/days") + 'key = "id"').error is None
    assert scratch.query("dw", "SELECT day FROM days WHERE id = 1") == [{"day": 2}]


NEW_ROWS = 'load = { uses = "copy", source = "sql:dw/src", target = "sql:dw/t", watermark = "id" }'


@pytest.mark.parametrize(
    "steps",
    [
        [CLEAR, NEW_ROWS, GATE, MERGE],
        [BY_PROCEDURE, NEW_ROWS, GATE, MERGE],
        [NEW_ROWS, GATE, MERGE, TIDY],
        [CLEAR, NEW_ROWS, MERGE, GATE],
    ],
    ids=["emptied first", "by a procedure", "emptied last", "failed after the merge"],
)
def test_staged_increments_are_merged_once_whichever_runs_fail(scratch, job, steps):
    scratch.execute("dw", "CREATE TABLE src (id INT); CREATE TABLE final (id INT)")
    scratch.execute("dw", "CREATE PROCEDURE Clear AS DELETE FROM t;")
    for number, then in enumerate(["fail", "fail", "pass", "fail", "rerun"]):
        scratch.execute("dw", f"INSERT INTO src VALUES ({number * 10}); DROP TABLE IF EXISTS gate")
        failed = None if then == "pass" else job(*steps)
        if then != "fail":
            scratch.execute("dw", "CREATE TABLE gate (id INT)")
            assert (scratch.rerun(failed) if failed else job(*steps)).error is None
            assert ids(scratch, "final") == ids(scratch, "src")


def test_archived_files_whose_rows_were_never_merged_are_asked_for(scratch, job):
    steps = CLEAR, FOLDER.replace('mode = "append"', 'archive = "lake:raw/done"'), MERGE
    job(*steps)
    scratch.execute("dw", "CREATE TABLE final (id INT)")
    scratch.write("raw/in/b.csv", "id\n2\n")
    assert "raw/done/a.csv" in job(*steps).error
    move("raw/done/a.csv", "raw/in/a.csv")
    assert (job(*steps).error, job(*steps).error, ids(scratch, "final")) == (None, None, [1, 2])


def test_an_item_whose_load_failed_empties_the_staging_table_again(scratch, job):
    scratch.execute("dw", "CREATE TABLE final (id INT)")
    scratch.write("raw/1.csv", "id\nx\n")
    scratch.write("raw/2.csv", "id\n2\n")
    loop, fill = "[job.steps.each]\nfor_each = [1, 2]", FOLDER.replace("in/", "{item}.csv")
    failed = job(loop, "[job.steps.each.steps]", CLEAR, fill, MERGE)
    scratch.write("raw/1.csv", "id\n1\n")
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [1, 2])


@pytest.mark.parametrize("load", [FOLDER, EACH + 'mode = "append"'])
def test_a_rerun_stages_afresh_when_a_staged_file_was_corrected(scratch, job, load):
    scratch.write("raw/in/b.csv", "id\n2\n")
    merge = "[job.steps.merge]", 'uses = "sql"', 'database = "dw"'
    failed = job(CLEAR, load, *merge, 'query = "INSERT INTO final SELECT id FROM t"')
    scratch.execute("dw", "CREATE TABLE final (id INT)")
    scratch.write("raw/in/a.csv", "id\n3\n")
    assert (scratch.rerun(failed).error, ids(scratch, "final")) == (None, [2, 3])


ARCHIVED = 'uses = "copy", source = "lake:raw/in", archive = "lake:raw/done"'


@pytest.mark.parametrize(
    "steps",
    [
        [
            f'a = {{ {ARCHIVED}, sheet = "Jan", target = "sql:dw/a" }}',
            'b = { uses = "copy", source = "lake:raw/in/", sheet = "Feb", target = "sql:dw/b" }',
        ],
        [
            'a = { uses = "copy", source = "lake:raw/in", target = "sql:dw/a" }',
            f'b = {{ {ARCHIVED}, target = "sql:dw/b", after = [] }}',
        ],
        [f'a = {{ {ARCHIVED}, for_each = ["J", "F"], sheet = "{{item}}", target = "sql:dw/a" }}'],
    ],
)
def test_no_step_archives_the_files_that_another_has_yet_to_copy(job, steps):
    with pytest.raises(UsageError, match="would find no files"):
        job(*steps)


def test_the_last_copy_of_a_source_may_archive_it(scratch, job):
    scratch.write("raw/in/a.csv", "id\n1\n")
    first = 'a = { uses = "copy", source = "lake:raw/in", target = "sql:dw/a", key = "id" }'
    assert job(first, f'b = {{ {ARCHIVED}, target = "sql:dw/t" }}').rows_written == 2


@pytest.mark.parametrize("target", ["sql:dw/t", "lake:raw/backup/"])
@pytest.mark.parametrize("most_files", [1000, 0])
def test_a_file_that_comes_between_two_copies_is_archived_once_both_have_it(
    scratch, job, monkeypatch, target, most_files
):
    monkeypatch.setattr("shared.usage.MOST_FILES", most_files)
    steps = (
        'a = { uses = "copy", source = "lake:raw/in/", target = "sql:dw/a", key = "id" }',
        'partner = { uses = "copy", source = "lake:raw/b.csv", target = "lake:raw/in/" }',
        f'b = {{ {ARCHIVED}, target = "{target}" }}',
    )
    scratch.write("raw/b.csv", "id\n2\n")
    assert job(*steps).error is None
    assert paths("raw/done") == ["raw/done/a.csv"]
    assert job(*steps).error is None
    assert (ids(scratch, "a"), paths("raw/in")) == ([1, 2], [])
    assert ids(scratch) == ([1, 2] if target == "sql:dw/t" else [])


@pytest.mark.parametrize("folder", ["lake:raw/in", "files:drop/in"])
def test_a_late_file_waits_for_an_earlier_copy_only_if_its_pattern_matches(
    scratch, job, monkeypatch, tmp_path, folder
):
    (tmp_path / "drop").mkdir()
    monkeypatch.setenv("FILES__DROP__URL", (tmp_path / "drop").as_uri())
    monkeypatch.setenv("FILES__DROP__SETTLE_SECONDS", "0")
    for name in ("first/a.csv", "first/sub/c.csv", "late/b.csv", "late/b.pdf"):
        scratch.write(f"raw/{name}", "id\n1\n")
    run = job(
        f'first = {{ uses = "copy", source = "lake:raw/first", target = "{folder}/" }}',
        f'a = {{ uses = "copy", source = "{folder}/*.csv", target = "sql:dw/a" }}',
        f'late = {{ uses = "copy", source = "lake:raw/late", target = "{folder}/" }}',
        f'b = {{ uses = "copy", source = "{folder}", target = "lake:raw/backup/", '
        'archive = "lake:raw/done" }',
    )
    assert run.error is None
    assert paths("raw/done") == ["raw/done/a.csv", "raw/done/b.pdf", "raw/done/sub/c.csv"]


@pytest.mark.parametrize(
    ("before", "pattern", "left"),
    [
        ([FOLDER], "", ["raw/in/b.txt"]),
        ([FOLDER.replace("in/", "in/*.txt")], "", ["raw/in/a.csv"]),
        ([FOLDER], "*", []),
        (
            [FOLDER, 'k = { uses = "copy", source = "lake:raw/in/", target = "lake:raw/k/" }'],
            "",
            [],
        ),
    ],
)
def test_a_file_that_the_copy_passed_over_is_not_deleted(scratch, job, before, pattern, left):
    for name in ("a.csv", "b.txt"):
        scratch.write(f"raw/in/{name}", "id\n1\n")
    run = job(*before, f'drop = {{ uses = "delete", source = "lake:raw/in/{pattern}" }}')
    assert (run.error, paths("raw/in")) == (None, left)


@pytest.fixture
def deliver(scratch, job):
    """Each file in turn goes through two copies, of which the last archives it."""

    def deliver(first, *files, last="sql:dw/b", archive="lake:raw/done/{run_date}"):
        steps = (
            f'a = {{ uses = "copy", target = "sql:dw/a", {first} }}',
            f'b = {{ uses = "copy", source = "lake:raw/in", target = "{last}", '
            f'archive = "{archive}" }}',
        )
        for name, text in files:
            scratch.write(f"raw/in/{name}.csv", text)
            assert job(*steps).error is None
        return [tuple(row.values()) for row in scratch.query("dw", "SELECT * FROM a ORDER BY id")]

    return deliver


@pytest.mark.parametrize("last", ["sql:dw/b", "lake:raw/backup/"])
@pytest.mark.parametrize("source", ["lake:raw/in/", "lake:raw/in/*.csv"])
def test_an_earlier_copy_takes_the_file_that_follows_an_archived_one(deliver, source, last):
    files = ("a", "id\n1\n"), ("a", "id\n2\n"), ("north", "id\n2\n")
    rows = deliver(f'source = "{source}", mode = "append"', *files, last=last)
    assert rows == [(1,), (2,), (2,)]


def test_in_an_earlier_copy_too_a_file_that_is_sent_again_wins_its_keys(deliver):
    files = ("a", "id,v\n1,old\n"), ("b", "id,v\n1,new\n"), ("a", "id,v\n1,old\n")
    assert deliver('source = "lake:raw/in", key = "id"', *files) == [(1, "old")]


def test_an_earlier_copy_reads_no_archive_within_the_source(deliver):
    files = ("a", "id\n1\n"), ("b", "id\n2\n")
    assert deliver('source = "lake:raw/in"', *files, archive="lake:raw/in/done") == [(2,)]


def test_a_reload_of_an_earlier_copy_drops_no_rows_of_archived_files(scratch, job):
    first = 'a = { uses = "copy", source = "lake:raw/in", target = "sql:dw/t", mode = "append"'
    last = f'b = {{ {ARCHIVED}, target = "sql:dw/b" }}'
    scratch.execute("dw", "DROP TABLE t")
    job(first + " }", last)
    scratch.write("raw/in/b.csv", "id\n2\n")
    assert "Move them back" in job(first + ", reload = true }", last).error
    assert ids(scratch) == [1]


def test_a_file_that_the_last_copy_failed_to_archive_keeps_its_place(scratch, job):
    steps = (
        'a = { uses = "copy", source = "lake:raw/in", target = "sql:dw/a", key = "id" }',
        f'b = {{ {ARCHIVED}, target = "sql:dw/t" }}',  # It has no column v.
    )
    scratch.write("raw/in/a.csv", "id,v\n1,old\n")
    scratch.write("raw/in/b.csv", "id,v\n1,new\n")
    assert job(*steps).error.startswith("b:")
    scratch.write("raw/in/a.csv", "id,v\n1,corrected\n")
    assert "changed_files" in job(*steps).error
    assert scratch.query("dw", "SELECT v FROM a") == [{"v": "new"}]
