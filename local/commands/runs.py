"""`lakefeed runs` and `lakefeed cancel`."""

import json
from collections.abc import Iterator
from itertools import islice
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any

import typer

from local.commands import AppUrl, AsJson, app

if TYPE_CHECKING:
    from shared.runs.ledger import RunRecord, Status


@app.command()
def runs(
    run_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this run.")] = None,
    pipeline: Annotated[str | None, typer.Option(help="Only this pipeline's runs.")] = None,
    status: Annotated[str | None, typer.Option(help="Only runs that are so: failed, say.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 is all.")] = 50,
    as_json: AsJson = False,
    app_url: AppUrl = None,
) -> None:
    """List runs, newest first, or show one with its steps."""
    from local.run_views import show_runs, show_whole_run
    from local.terminal import print_json, say
    from shared.monitor.pages import RunsQuery
    from shared.parameters import validate

    query = validate(RunsQuery, {"status": status}, "Wrong option")
    if run_id:
        whole = _whole_run(run_id, app_url)
        if not as_json:
            parameters = json.dumps(whole["parameters"], ensure_ascii=False)
            say(f"Parameters: {shorten(parameters, 2000, placeholder=' …')}")
        show_whole_run(whole, as_json)
        return
    listed = _in_app(app_url, pipeline, query.status) if app_url else _here(pipeline, query.status)
    found = list(islice(listed, limit or None))
    if as_json:
        print_json([run.shown() for run in found])
    elif found:
        show_runs(found)
    elif status:
        say(f"No such run is {query.status}.")
    elif pipeline:
        say(f"There are no runs of {pipeline!r}. `lakefeed list` names the pipelines.")
    else:
        say("No runs yet. Start one with `lakefeed run PIPELINE`.")


@app.command()
def cancel(
    run_id: Annotated[str, typer.Argument(metavar="ID", help="A run from `lakefeed runs`.")],
    as_json: AsJson = False,
    app_url: AppUrl = None,
) -> None:
    """Stop a run, wherever it runs: no more items start, and those under way finish."""
    from local.run_views import show_run, show_whole_run
    from shared.runs import ledger

    if app_url:
        from local.deployed import deployed_app

        there = deployed_app(app_url)
        there.post("runs", run_id, "cancel")
        show_whole_run(there.get("runs", run_id, "steps"), as_json)
    else:
        show_run(ledger.cancel_run(run_id), as_json)


def _whole_run(run_id: str, app_url: str | None) -> Any:
    from shared.monitor.run_json import whole_run
    from shared.runs import ledger

    if app_url:
        from local.deployed import deployed_app

        return deployed_app(app_url).get("runs", run_id, "steps")
    _end_lost_runs()
    return whole_run(ledger.get_run(run_id))


def _here(pipeline: str | None, status: "Status | None") -> "Iterator[RunRecord]":
    from shared.runs import ledger

    _end_lost_runs()
    for run in ledger.list_runs(pipeline, status):
        yield ledger.counted_so_far(run) if run.may_be_at_work else run


def _in_app(url: str, pipeline: str | None, status: "Status | None") -> "Iterator[RunRecord]":
    from local.deployed import deployed_app
    from shared.runs.ledger import RunRecord

    there, after = deployed_app(url), ""
    while after is not None:
        page = there.get("runs", pipeline=pipeline, status=status, after=after)
        yield from (RunRecord(**run) for run in page["runs"])
        after = page["next"]


def _end_lost_runs() -> None:
    from shared import alerts
    from shared.runs import ledger

    ledger.interrupt_orphans()
    alerts.send_due()
