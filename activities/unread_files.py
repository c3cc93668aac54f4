"""A file that a failure has kept from its load is neither written over nor tidied away."""

from collections.abc import Callable
from itertools import islice, takewhile

from activities.job import Job
from activities.surrounding_steps import failed_before, readers_left_out
from shared.copy.files.file_stores import Place
from shared.copy.whole_files.plans import FilePlan, FileWork
from shared.copy.whole_files.tasks import run_that_landed
from shared.errors import PermanentError
from shared.lake import File
from shared.runs import ledger
from shared.runs.ledger import Status
from shared.runs.shared_tables import with_children
from shared.tsql.row_flow import table_at

_MOST_RUNS = 100


def is_still_to_load(job: Job, source: Place) -> Callable[[File], bool]:
    steps = failed_before(job)

    def is_awaited(file: File) -> bool:
        return any(s.is_seen_to_take(table_at(source.address_of(file.path))) for s in steps)

    return is_awaited


def refuse_replacing_unread(job: Job, work: FileWork, plan: FilePlan) -> None:
    """A file that is archived or appended is a delivery of its own. Another may be a mirror."""
    failed, target = _failed_lately(job), work.place(work.target)
    for task in plan.tasks if failed else ():
        landed = ledger.find_run(id_) if (id_ := run_that_landed(work, task)) else None
        if not landed or (first := ledger.outermost_run(landed).id) not in failed:
            continue
        address = target.address_of(task.target)
        for reader in readers_left_out(landed.id, job.path, address):
            is_delivery = work.archive or any(s.verb == "insert" for s in reader.statements)
            if is_delivery and not _was_read(target.name_of(task.target), failed, first):
                raise PermanentError(
                    f"{task.file.path} would replace {address}, which {reader.name} has not loaded "
                    f"since run {first} failed. Take the new file out of the source for one run "
                    "or, if it corrects the old one, delete that."
                )


def _failed_lately(job: Job) -> list[str]:
    """The runs of the outermost pipeline since its last success, the latest first."""
    pipeline = ledger.outermost_run(ledger.get_run(job.run.id)).pipeline
    ended = (run for run in islice(ledger.list_runs(pipeline), _MOST_RUNS) if run.ended)
    return [run.id for run in takewhile(lambda run: run.status != Status.SUCCEEDED, ended)]


def _was_read(name: str, runs: list[str], after: str) -> bool:
    steps = (s for run in runs[: runs.index(after)] for s in with_children(ledger.list_steps(run)))
    return any(step.status == Status.SUCCEEDED and name in (step.read or {}) for step in steps)
