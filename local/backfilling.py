"""Running a backfill from the command line. Each function gives its plan, and its ended runs."""

from typing import Any

from local.assignments import parse_assignments
from local.deployed import deployed_app
from local.functions import load_pipelines
from local.host import embedded_host
from local.progress import showing_progress
from local.running import RETRY_SECONDS
from local.stores_in_use import describe_stores
from local.terminal import note
from shared.copy import addresses
from shared.parameters import validate
from shared.runs import catalog, ledger
from shared.runs.ledger import RunRecord, Status
from shared.scheduling.backfill import BackfillRequest, plan_backfill

Backfilled = tuple[dict[str, Any], list[RunRecord]]


def here(pipeline: str, asked: dict[str, Any], assignments: list[str] | None) -> Backfilled:
    functions = load_pipelines()
    addresses.local_paths_allowed = True
    parameters = parse_assignments(assignments, catalog.pipeline(pipeline).orchestrator.model)
    request = validate(BackfillRequest, asked | {"parameters": parameters}, "Wrong backfill")
    plan, summary = plan_backfill(pipeline, request)
    if request.dry_run or not plan.dates:
        return summary, []
    note(describe_stores())
    plan.retry_seconds = RETRY_SECONDS
    with embedded_host(functions) as host, showing_progress(pipeline):
        host.finish("backfill_dates", plan.id, plan.model_dump_json())
    return summary, list(filter(None, (ledger.find_run(each["id"]) for each in summary["runs"])))


def in_app(
    url: str, pipeline: str, asked: dict[str, Any], assignments: list[str] | None
) -> Backfilled:
    app = deployed_app(url)
    parameters = parse_assignments(assignments, app.parameters_of(pipeline))
    summary = app.post("pipelines", pipeline, "backfill", body=asked | {"parameters": parameters})
    runs: list[RunRecord] = []
    if asked["dry_run"] or not summary["runs"]:
        return summary, runs
    note("It runs in the app, and goes on if you stop waiting. Cancelling one of its runs ends it.")
    for start in range(0, len(summary["runs"]), summary["concurrency"]):
        for each in summary["runs"][start : start + summary["concurrency"]]:
            runs.append(app.wait_for(each["id"]))
            note(f"{each['run_date']}: {runs[-1].status}")
        if any(run.status == Status.CANCELLED for run in runs):
            break
    return summary, runs
