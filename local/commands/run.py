"""`lakefeed run` and `lakefeed rerun`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from local.commands import AppUrl, AsJson, Assignments, PipelineName, app

if TYPE_CHECKING:
    from local.deployed import DeployedApp


@app.command()
def run(
    pipeline: PipelineName,
    assignments: Assignments = None,
    as_json: AsJson = False,
    app_url: AppUrl = None,
) -> None:
    """Run a pipeline, and wait for it."""
    from local.assignments import parse_assignments

    if app_url:
        from local.deployed import deployed_app

        there = deployed_app(app_url)
        given = parse_assignments(assignments, there.parameters_of(pipeline))
        _follow(there, there.post("pipelines", pipeline, "runs", body=given)["id"], as_json)

    from local.functions import load_pipelines
    from local.running import run_and_show
    from shared.copy import addresses
    from shared.runs import catalog
    from shared.runs.requests import checked_request

    load_pipelines()
    addresses.local_paths_allowed = True
    parameters = parse_assignments(assignments, catalog.pipeline(pipeline).orchestrator.model)
    run_and_show(checked_request(pipeline, parameters, "manual"), as_json)


@app.command()
def rerun(
    run_id: Annotated[str, typer.Argument(metavar="ID", help="A run from `lakefeed runs`.")],
    force: Annotated[
        bool, typer.Option("--force", help="Even after a later run, or with other stores.")
    ] = False,
    as_json: AsJson = False,
    app_url: AppUrl = None,
) -> None:
    """Run again with the same parameters, reusing the steps that need not be repeated."""
    if app_url:
        from local.deployed import deployed_app

        there = deployed_app(app_url)
        _follow(there, there.post("runs", run_id, "rerun", body={"force": force})["id"], as_json)

    from local.functions import load_pipelines
    from local.running import run_and_show
    from shared.adf.parameters import options_of
    from shared.copy import addresses
    from shared.runs import catalog, ledger
    from shared.runs.requests import rerun_request

    load_pipelines()
    if folder := options_of(ledger.run_parameters(run_id)).folder:
        catalog.other_factory = Path(folder)
    addresses.local_paths_allowed = True
    run_and_show(rerun_request(run_id, force=force), as_json)


def _follow(there: "DeployedApp", run_id: str, as_json: bool) -> NoReturn:
    from local.run_views import show_whole_run
    from local.terminal import note

    note(f"{run_id} has started. It goes on if you stop waiting.")
    ended = there.wait_for(run_id)
    show_whole_run(there.get("runs", run_id, "steps"), as_json)
    raise typer.Exit(0 if ended.status == "Succeeded" else 1)
