"""`lakefeed backfill`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from local.commands import AppUrl, AsJson, Assignments, PipelineName, app

if TYPE_CHECKING:
    from shared.runs.ledger import RunRecord


@app.command()
def backfill(
    pipeline: PipelineName,
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first date.")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="The last date.")],
    concurrency: Annotated[int | None, typer.Option(help="How many dates to run at once.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the dates.")] = False,
    assignments: Assignments = None,
    app_url: AppUrl = None,
    as_json: AsJson = False,
) -> None:
    """Run a pipeline for each date that has no successful run. No watermark moves."""
    from local import backfilling

    asked = {"from": first, "to": last, "concurrency": concurrency, "dry_run": dry_run}
    if app_url:
        summary, runs = backfilling.in_app(app_url, pipeline, asked, assignments)
    else:
        summary, runs = backfilling.here(pipeline, asked, assignments)
    _show_backfill(summary, runs, dry_run, as_json)
    succeeded = sum(run.status == "Succeeded" for run in runs)
    raise typer.Exit(0 if dry_run or succeeded == len(summary["runs"]) else 1)


def _show_backfill(
    summary: dict[str, Any], runs: "list[RunRecord]", dry_run: bool, as_json: bool
) -> None:
    from local.run_views import show_runs
    from local.terminal import print_json, say
    from shared.wording import count_of

    due = [each["run_date"] for each in summary["runs"]]
    if as_json:
        print_json({"dates": due, "done": summary["done"], "runs": [run.shown() for run in runs]})
        return
    if runs:
        show_runs(runs)
    if summary["done"]:
        say(f"{count_of(len(summary['done']), 'date')} had a successful or running run already.")
    left = sorted(set(due) - {run.run_date for run in runs if run.status == "Succeeded"})
    if dry_run:
        say(f"It would run: {', '.join(due) or 'nothing'}.")
    elif left:
        say(f"Not done: {', '.join(left)}. The same backfill again runs only these.", "red")
    else:
        say(f"{count_of(len(runs), 'date')} backfilled.", "green")
