"""A run that the command line starts here, and waits for."""

import typer

from local.functions import load_pipelines
from local.host import embedded_host
from local.progress import showing_progress
from local.run_views import show_run
from local.stores_in_use import describe_stores
from local.terminal import note
from shared.runs.ledger import RunRecord, Status
from shared.runs.run_request import RunRequest

RETRY_SECONDS = 30  # Someone is waiting.


def run_and_show(request: RunRequest, as_json: bool) -> None:
    note(describe_stores())
    request.retry_seconds = RETRY_SECONDS
    with embedded_host(load_pipelines()) as host:
        try:
            with showing_progress(request.pipeline):
                ended = host.run(request)
                host.wait_until_idle()  # For the runs that it started and didn't wait for.
        except KeyboardInterrupt:
            note("Stopping after the steps under way. `lakefeed rerun` does the rest.", "yellow")
            raise
    show_run(ended, as_json)
    _tell_of_alert(ended)
    raise typer.Exit(0 if ended.status == Status.SUCCEEDED else 1)


def _tell_of_alert(run: RunRecord) -> None:
    if run.alert is None:
        return
    if run.alert.state == "held":
        note("This pipeline keeps failing, so its alert will be summed up with the next ones.")
    for each in run.alert.deliveries:
        if each.trouble:
            note(each.trouble, "yellow")
        else:
            note(f"Alert sent: {each.channel}.")
