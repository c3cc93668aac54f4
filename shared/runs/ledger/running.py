"""Whether a run, or one of its steps, is still at work."""

from datetime import timedelta

from shared import settings
from shared.runs import presence
from shared.runs.ledger.model import RunRecord, Status
from shared.runs.ledger.runs import find_run
from shared.runs.ledger.steps import find_step, list_steps

_LONGEST_ACTIVITY = timedelta(minutes=35)  # Azure ends one after 30.
_TIME_TO_CLEAN_UP = timedelta(seconds=5)


def is_live(run: RunRecord) -> bool:
    """It has not ended, and its embedded host, if it has one, is alive."""
    return not run.status.ended and not is_orphan(run)


def is_running(run_id: str) -> bool:
    run = find_run(run_id)
    return run is not None and is_live(run)


def is_at_work(run_id: str, position: str) -> bool:
    """Whether a step may still change anything. One that a cancel cut short may be finishing."""
    run, step = find_run(run_id), find_step(run_id, position)
    if run is None or step is None or is_orphan(run):
        return False
    is_working = step.working_since and settings.now() - step.working_since < _LONGEST_ACTIVITY
    return not (run.status.ended or step.status.ended) or bool(is_working and not run.settled)


def is_finishing(run: RunRecord) -> bool:
    """Whether it was cancelled, and has steps still finishing or a clean-up to come."""
    if run.status != Status.CANCELLED or run.settled or is_orphan(run):
        return False
    steps = list(list_steps(run.id))
    last = max(filter(None, [run.ended, *(step.ended for step in steps)]))
    return settings.now() - last < _TIME_TO_CLEAN_UP or any(
        is_at_work(run.id, step.position) for step in steps if step.working_since
    )


def has_ended(run_id: str) -> bool:
    """A run that this ledger doesn't know may be another deployment's, and alive."""
    run = find_run(run_id)
    return run is not None and not is_live(run)


def is_orphan(run: RunRecord) -> bool:
    return run.host is not None and not presence.is_alive(run.host)
