"""Runs of one pipeline that share a staging table take turns."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from lakefeed import Job, Parameters, Run, copy, pipeline, sql, step
from local.host import embedded_host
from shared.parameters import RunDate
from shared.runs.requests import checked_request
from shared.scheduling.backfill import BackfillRequest, plan_backfill
from tests.built_ins.test_everyday_jobs import ids

DAYS = [1, 2, 3, 4]
LOAD = {"source": "lake:raw/{run_date}.csv", "target": "sql:dw/t", "mode": "append"}
INSERT = "INSERT INTO final SELECT id FROM t"
STEPS = f"""
[job.steps]
clear = {{ uses = "sql", database = "dw", procedure = "Clear" }}
load = {{ uses = "copy", source = "{LOAD["source"]}", target = "sql:dw/t", mode = "append" }}
merge = {{ uses = "sql", database = "dw", query = "{INSERT}" }}
"""


class Dated(Parameters):
    run_date: RunDate


@pytest.fixture(autouse=True)
def deliveries(scratch):
    scratch.execute("dw", "CREATE TABLE t (id INT); CREATE TABLE final (id INT)")
    scratch.execute("dw", "CREATE PROCEDURE Clear AS DELETE FROM t")
    for day in DAYS:
        scratch.write(f"raw/2025-03-0{day}.csv", f"id\n{day}\n")


def at_once(host, days):
    def run(day):
        return host.run(checked_request("job", {"run_date": f"2025-03-0{day}"}, "manual")).error

    with ThreadPoolExecutor(len(days)) as pool:
        assert not any(list(pool.map(run, days)))


def dates_at_once():
    days = {"from": "2025-03-01", "to": "2025-03-04"}
    return plan_backfill("job", BackfillRequest(**days))[0].concurrency


def test_toml_steps_take_turns(extended_app, scratch):
    Path("pipelines.toml").write_text(STEPS)
    with embedded_host(extended_app(), timer_scale=0) as host:
        assert dates_at_once() == 1
        at_once(host, DAYS)
    assert ids(scratch, "final") == DAYS


def test_a_python_pipeline_does_once_it_has_shown_its_steps(extended_app, scratch):
    @pipeline
    def job(run: Run, params: Dated):
        yield from run.call(sql, database="dw", procedure="Clear")
        yield from run.call(copy, **LOAD, run_date=params.run_date)
        yield from run.call(sql, database="dw", query=INSERT)

    with embedded_host(extended_app(), timer_scale=0) as host:
        assert dates_at_once() == 1
        at_once(host, DAYS[:1])
        at_once(host, DAYS[1:])
    assert ids(scratch, "final") == DAYS


def test_runs_that_share_no_table_go_side_by_side(extended_app):
    meeting = Barrier(2, timeout=60)

    @step
    def meet(job: Job):
        meeting.wait()

    load = 'load = { uses = "copy", source = "lake:raw/{run_date}.csv", target = "%s" }'
    steps = [load % "lake:cleansed/{run_date}.csv", 'meet = { uses = "meet" }']
    Path("pipelines.toml").write_text("\n".join(["[job.steps]", *steps]))
    with embedded_host(extended_app(), timer_scale=0) as host:
        at_once(host, DAYS[:2])


def test_a_pipeline_that_calls_itself_does_not_wait_for_itself(extended_app, scratch):
    @pipeline
    def job(run: Run, params: Dated):
        yield from run.call(sql, database="dw", procedure="Clear")
        yield from run.call(copy, **LOAD, run_date=params.run_date)
        yield from run.call(sql, database="dw", query=INSERT)
        if params.run_date.day in (2, 3):
            yield from run.pipeline("job", run_date=f"2025-03-0{params.run_date.day + 1}")

    with embedded_host(extended_app(), timer_scale=0) as host:
        at_once(host, [1])
        at_once(host, [2])
    assert ids(scratch, "final") == DAYS
