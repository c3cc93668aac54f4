"""What a folder gets after its first load arrives, and undoes nothing."""

from pathlib import Path

import pytest

from shared.copy.sinks.sql import SqlSink
from shared.errors import TransientError
from shared.runs.requests import checked_request

DATED = {"source": "lake:raw/in", "target": "sql:dw/landed", "watermark": "day"}


def landed(scratch, column="id"):
    return [row[column] for row in scratch.query("dw", "SELECT * FROM landed ORDER BY id")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.json", '[{{"id": {}, "day": "2026-03-01", "note": "a"}}]'),
        ("b.csv", "id,day\n{},2026-03-01\n"),
    ],
)
@pytest.mark.parametrize("key", [1, 2])
def test_a_file_of_another_shape_hides_no_row_and_doubles_none(scratch, name, content, key):
    scratch.write("raw/in/a.csv", "id,day,note\n1,2026-03-01,a\n")
    scratch.run("copy", **DATED)
    scratch.write(f"raw/in/{name}", content.format(key))
    assert scratch.run("copy", **DATED).status == "Succeeded"
    assert landed(scratch) == sorted({1, key})


def test_a_late_file_undoes_nothing_that_a_backfill_loaded(scratch, host):
    scratch.write("raw/in/a.csv", "id,day,v\n1,2026-03-09,new\n")
    request = checked_request("copy", DATED | {"key": "id"}, "backfill")
    host.run(request.model_copy(update={"backfill": True}))
    scratch.write("raw/in/b.csv", "id,day,v\n1,2026-03-01,old\n")
    assert scratch.run("copy", key="id", **DATED).status == "Succeeded"
    assert landed(scratch, "v") == ["new"]


def write_a_load_then_a_step_that_fails():
    Path("pipelines.toml").write_text(
        '[feed.steps.load]\nuses = "copy"\nsource = "lake:raw/in"\ntarget = "sql:dw/landed"\n'
        'mode = "append"\n[feed.steps.look]\nuses = "lookup"\nsource = "lake:raw/ready.csv"\n'
    )


def test_a_rerun_loads_a_file_that_has_come_since_its_copy_was_retried(scratch, monkeypatch):
    def fail_once(*_):
        monkeypatch.setattr(SqlSink, "commit", commit)
        raise TransientError("Busy.")

    commit = SqlSink.commit
    monkeypatch.setattr(SqlSink, "commit", fail_once)
    write_a_load_then_a_step_that_fails()
    scratch.write("raw/in/a.csv", "id\n1\n")
    failed = scratch.run("feed")
    scratch.write("raw/in/b.csv", "id\n2\n")
    scratch.write("raw/ready.csv", "ready\nyes\n")
    assert (scratch.rerun(failed).status, landed(scratch)) == ("Succeeded", [1, 2])


def test_a_rerun_loads_a_file_that_has_grown_since_its_copy_found_nothing_new(scratch):
    write_a_load_then_a_step_that_fails()
    scratch.write("raw/in/a.csv", "id\n1\n")
    _, failed = scratch.run("feed"), scratch.run("feed")
    scratch.write("raw/in/a.csv", "id\n1\n2\n")
    scratch.write("raw/ready.csv", "ready\nyes\n")
    assert (scratch.rerun(failed).status, landed(scratch)) == ("Succeeded", [1, 2])


def test_a_reload_that_cannot_read_one_file_keeps_that_files_rows(scratch):
    given = {"source": "lake:raw/in", "target": "sql:dw/landed", "mode": "append"}
    scratch.write("raw/in/a.csv", "id,v\n1,a\n")
    scratch.write("raw/in/b.csv", "id,v\n2,b\n")
    scratch.run("copy", **given)
    scratch.write("raw/in/a.csv", "id,v\n1,a,surplus\n")
    assert (scratch.run("copy", reload=True, **given).status, landed(scratch)) == ("Failed", [1, 2])
