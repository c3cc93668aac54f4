"""What a folder gets after its first load arrives, and undoes nothing."""

from pathlib import Path

import pytest

from shared.copy.sinks.sql import SqlSink
from shared.errors import TransientError, UsageError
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


@pytest.mark.parametrize("runs_after", [(0, 1, 2), (2,), (0, 2)])
def test_exports_that_overlap_give_each_row_once_whenever_the_copy_runs(scratch, runs_after):
    rows = ["1,2026-03-01", "2,2026-03-02", "2,2026-03-02", "3,", "4,2026-03-02", "5,2026-03-05"]
    for number, window in enumerate([rows[:4], rows[1:5], rows[1:]]):
        scratch.write(f"raw/in/{number}.csv", "\n".join(["id,day", *window]))
        if number in runs_after:
            assert scratch.run("copy", **DATED).error is None
    assert landed(scratch) == [1, 2, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        (
            "a.csv",
            "id,day,n,m\n1,2026-03-01,20,1.5\n",
            "id,day,n,m\n1,2026-03-01 00:00:00,20.0,1.50\n2,2026-03-01 09:30:00,,1.25\n",
        ),
        (
            "a.jsonl",
            '{"id": 1, "day": "2026-03-01", "n": 20}\n',
            '{"id": 1, "day": "2026-03-01", "n": 20.0}\n{"id": 2, "day": "2026-03-01"}\n',
        ),
    ],
    ids=["csv", "json"],
)
def test_a_row_that_is_exported_again_with_more_zeros_is_not_doubled(scratch, name, first, second):
    for content in (first, second):
        scratch.write(f"raw/in/{name}", content)
        assert scratch.run("copy", **DATED).error is None
    assert landed(scratch) == [1, 2]


@pytest.fixture
def daily(scratch):
    """Lands a file with one value, and copies what is new."""

    def land(*values, **given):
        for value in values:
            number = len(scratch.files("raw/in"))
            scratch.write(f"raw/in/{number}.tsv", f"id\tn\n{number}\t{value}\n")
        ends = {"source": "lake:raw/in", "target": "sql:dw/landed", "mode": "append"}
        return scratch.run("copy", **ends | given).error

    return land


@pytest.mark.parametrize(
    ("proof", "ambiguous", "meant"),
    [
        ("31/03/2025", "01/04/2025", "2025-04-01"),
        ("03/31/2025", "01/04/2025", "2025-01-04"),
        ("1.234,50", "1.234", "1234.00"),
        ("2.50", "1,234", "1234.00"),
    ],
)
@pytest.mark.parametrize("together", [False, True])
def test_a_column_is_read_as_it_was_proved(scratch, daily, proof, ambiguous, meant, together):
    loads = [[proof, ambiguous]] if together else [[proof], [ambiguous]]
    assert not any(daily(*values) for values in loads)
    assert landed(scratch, "n")[1] == meant


@pytest.mark.parametrize(
    ("proof", "opposite", "ambiguous", "given"),
    [
        ("31/03/2025", "04/13/2025", "01/04/2025", {"date_order": "mdy"}),
        ("1,5", "2.5", "1.234", {"decimal_mark": "."}),
    ],
)
def test_a_file_that_proves_the_opposite_fails(scratch, daily, proof, opposite, ambiguous, given):
    (parameter,) = given
    daily(proof)
    for values in ([opposite, proof], []):
        assert f"Set the parameter {parameter}" in daily(*values)
    assert landed(scratch) == [0, 2]
    assert daily(**given) is None
    assert "is ambiguous" in daily(ambiguous)


def test_text_may_look_like_dates_in_either_order(scratch, daily):
    assert not any(daily(value) for value in ("soon", "31/03/2025", "04/13/2025"))
    assert landed(scratch, "n") == ["soon", "31/03/2025", "04/13/2025"]


def test_a_correction_is_refused_where_a_watermark_would_add_it_beside_the_old_rows():
    with pytest.raises(UsageError, match="Give key"):
        checked_request("copy", DATED | {"changed_files": "corrected"}, "manual")


def test_exports_that_overlap_may_gain_and_lose_a_column_within_one_load(scratch):
    scratch.write("raw/in/a.csv", "id,day\n1,2026-03-01\n")
    scratch.write("raw/in/b.csv", "id,day,n\n1,2026-03-01,5\n2,2026-03-01,6\n")
    scratch.write("raw/in/c.csv", "id,day,m\n2,2026-03-01,7\n3,2026-03-01,8\n")
    assert (scratch.run("copy", **DATED).error, landed(scratch)) == (None, [1, 2, 3])
