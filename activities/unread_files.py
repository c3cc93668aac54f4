"""A copy that lands deliveries must not write one over another that has yet to be loaded."""

from itertools import islice, takewhile

from activities.job import Job
from activities.surrounding_steps import readers_left_out
from shared.copy.whole_files.plans import FilePlan, FileWork
from shared.copy.whole_files.tasks import run_that_landed
from shared.errors import PermanentError
from shared.runs import ledger
from shared.runs.ledger import Status

_MOST_RUNS = 100


def refuse_replacing_unread(job: Job, work: FileWork, plan: FilePlan) -> None:
    """Only with `archive`. Otherwise the target is a mirror, and the sender has replaced it."""
    ended = (run for run in islice(ledger.list_runs(job.run.pipeline), _MOST_RUNS) if run.ended)
    failed = [run.id for run in takewhile(lambda run: run.status != Status.SUCCEEDED, ended)]
    target = work.place(work.target)
    for task in plan.tasks if failed else ():
        if (landed_in := run_that_landed(target.lake, task)) not in failed:
            continue
        address, since = target.address_of(task.target), failed[: failed.index(landed_in) + 1]
        left_out = set.intersection(*(readers_left_out(run, job.path, address) for run in since))
        if left_out:
            raise PermanentError(
                f"{task.file.path} would replace {address}, which {min(left_out)} has not loaded "
                f"since run {landed_in} failed. Take the new file out of the source for one run "
                "or, if it corrects the old one, delete that."
            )
