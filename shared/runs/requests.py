"""Requests for a run, checked before anything starts, so that a mistake leaves no run behind."""

from typing import Any

from shared.errors import UsageError
from shared.runs import catalog, ledger
from shared.runs.double_loads import refuse_loading_twice
from shared.runs.ledger import RunRecord, Status
from shared.runs.locations import SQLITE, store_locations
from shared.runs.lost_rows import refuse_merging_nothing
from shared.runs.run_request import RunRequest, Trigger


def checked_request(pipeline: str, parameters: dict[str, Any], trigger: Trigger) -> RunRequest:
    found = catalog.pipeline(pipeline)
    return RunRequest(pipeline=found.name, parameters=found.resolve(parameters), trigger=trigger)


def rerun_request(run_id: str, *, force: bool = False) -> RunRequest:
    """The same parameters again. A forced rerun goes on from the last run of the chain."""
    ledger.interrupt_orphans()
    run = ledger.get_run(run_id)
    last = ledger.whole_chain(run)[-1]
    if last.id != run.id and not force:
        raise ledger.already_rerun(run.id, last.id)
    refuse_if_running(last)
    if not force:
        _refuse_if_outdated(run)
        _refuse_other_stores(run)
        refuse_loading_twice(run)
        refuse_merging_nothing(run)
    request = checked_request(last.pipeline, ledger.run_parameters(last.id), "rerun")
    links = {"rerun_of": last.id, "backfill": last.backfill, "forced": force}
    return request.model_copy(update=links)


def refuse_if_running(run: RunRecord) -> None:
    if not run.status.ended:
        raise UsageError(f"{run.id} is still running. Wait for it to end, or cancel it.")


def _refuse_if_outdated(run: RunRecord) -> None:
    # A backfill's runs are each for their own date, and end in any order.
    others = (
        other
        for other in ledger.later_runs(run, Status.SUCCEEDED)
        if not (run.backfill or other.backfill) or other.run_date == run.run_date
        if run.mocked or not other.mocked
    )
    if later := next(others, None):
        for_its_day = f" for {run.day}" * (run.day != later.day)
        raise UsageError(
            f"A later run, {later.id}, has succeeded, and a rerun of {run.id} could overwrite its "
            f"output with older data. Start a new run{for_its_day}, or force the rerun."
        )


def _refuse_other_stores(run: RunRecord) -> None:
    locations = store_locations()
    for name, there in (run.stores or {}).items():
        if name.startswith("sql:") and there != locations.get(name):
            raise UsageError(
                f"The stores differ: {run.id} had {there} as {name}, and this has "
                f"{locations.get(name, 'none')}. Rerun it where it ran, or with the same "
                f"SQL__{name.removeprefix('sql:').upper()}__CONNECTION; or force the rerun."
            )
    here = locations.get("sql", "")
    there = (run.stores or {}).get("sql", here)
    if run.is_format_1 and run.app and here.startswith(SQLITE):
        there = f"the server of the app {run.app}"
    if there != here:
        raise UsageError(
            f"The stores differ: {run.id} used {there}, and this would use {here or 'none'}. "
            "Rerun it where it ran, or with the same SQL_CONNECTION; or force the rerun."
        )
