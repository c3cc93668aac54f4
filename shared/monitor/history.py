"""Runs as the monitor's lists show them, with their reruns."""

from itertools import islice
from typing import Any

from shared.runs import ledger
from shared.runs.ledger import RunRecord, Status

RECENT_RUNS = 20
_IN_BRIEF = {"id", "status", "started", "ended", "rerun_of", "rows_written", "repaired_by"}


def recent_runs(pipeline: str, count: int = RECENT_RUNS) -> list[RunRecord]:
    return list(islice(ledger.list_runs(pipeline, page_size=count), count))


def listed(runs: list[RunRecord]) -> list[dict[str, Any]]:
    known = {run.id: run for run in runs}
    return [run.shown() | {"repaired_by": _repair_of(run, known)} for run in runs]


def in_brief(runs: list[RunRecord]) -> list[dict[str, Any]]:
    return [{name: run[name] for name in _IN_BRIEF} for run in listed(runs)]


def chain_of(run: RunRecord) -> list[dict[str, Any]]:
    """The first run and its reruns, oldest first. Empty for a run that has neither."""
    chain = ledger.whole_chain(run)
    return [{"id": each.id, "status": each.status} for each in chain] if len(chain) > 1 else []


def _repair_of(run: RunRecord, known: dict[str, RunRecord]) -> str | None:
    """The rerun that succeeded where this run did not."""
    if run.status == Status.SUCCEEDED:
        return None
    # A run of format 1 doesn't name its rerun.
    later = run.rerun_by or next((id for id in known if known[id].rerun_of == run.id), None)
    rerun = later and (known.get(later) or ledger.find_run(later))
    if not rerun:
        return None
    return rerun.id if rerun.status == Status.SUCCEEDED else _repair_of(rerun, known)
