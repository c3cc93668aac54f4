"""A file that a failure has kept from its load is neither written over nor tidied away."""

from collections.abc import Callable
from itertools import islice, takewhile
from posixpath import splitext

from activities.job import Job
from activities.surrounding_steps import OtherStep, failed_before, readers_left_out
from shared.copy.files.file_stores import Place
from shared.copy.whole_files.plans import FilePlan, FileWork
from shared.copy.whole_files.tasks import run_that_landed
from shared.errors import PermanentError
from shared.graph.named_targets import may_name
from shared.lake import File
from shared.runs import ledger
from shared.runs.held_steps import leaves
from shared.runs.ledger import Item, Status
from shared.runs.replacements import is_whole_copy
from shared.runs.shared_tables import replaces, steps_around, with_children
from shared.tsql.row_flow import table_at

_MOST_RUNS = 100


def is_still_to_load(job: Job, source: Place) -> Callable[[File], bool]:
    """A full extract is not, as the next run would load it beside its own."""
    steps = failed_before(job)
    around = steps_around(job.run.id, job.path) if steps else []
    writers = (leaf for step in around for leaf in leaves(job.run.id, step))
    extracts = {f"{splitext(str(s.input['target']))[0]}*" for s in writers if _is_full_extract(s)}

    def is_awaited(file: File) -> bool:
        address = source.address_of(file.path)
        is_made_again = any(may_name(pattern, address) for pattern in extracts)
        return not is_made_again and any(s.is_seen_to_take(table_at(address)) for s in steps)

    return is_awaited


def _is_full_extract(step: Item) -> bool:
    is_copy = replaces(step) or is_whole_copy(step)
    return is_copy and "target" in step.input and not (step.removed or step.input.get("archive"))


def refuse_replacing_unread(job: Job, work: FileWork, plan: FilePlan) -> None:
    """A file that is archived or appended is a delivery of its own. Another may be a mirror."""
    failed, target = _failed_lately(job) if plan.tasks else [], work.place(work.target)
    for task in plan.tasks if failed else ():
        landed = ledger.find_run(id_) if (id_ := run_that_landed(work, task)) else None
        if not landed or (first := ledger.outermost_run(landed).id) not in failed:
            continue
        address = target.address_of(task.target)
        readers = readers_left_out(landed.id, job.path, address)
        reader = next((each for each in readers if work.archive or _appends(each)), None)
        if reader and not _was_tried(target.name_of(task.target), failed, first):
            raise PermanentError(
                f"{task.file.path} would replace {address}, which {reader.name} has not loaded "
                f"since run {first} failed. Take the new file out of the source for one run "
                "or, if it takes the old one's place, delete that."
            )


def _appends(step: OtherStep) -> bool:
    return any(statement.verb == "insert" for statement in step.statements)


def _failed_lately(job: Job) -> list[str]:
    """The runs of the outermost pipeline since its last success, the latest first."""
    pipeline = ledger.outermost_run(ledger.get_run(job.run.id)).pipeline
    ended = (run for run in islice(ledger.list_runs(pipeline), _MOST_RUNS) if run.ended)
    return [run.id for run in takewhile(lambda run: run.status != Status.SUCCEEDED, ended)]


def _was_tried(name: str, runs: list[str], first: str) -> bool:
    """Whether it has loaded since, or was itself at fault, so that the new file corrects it."""

    def has_judged(step: Item) -> bool:
        is_at_fault = bool(step.rows_rejected) or name in (step.error or "")
        return name in (step.read or {}) and (step.status == Status.SUCCEEDED or is_at_fault)

    since = (ledger.list_steps(run) for run in runs[: runs.index(first) + 1])
    return any(has_judged(step) for steps in since for step in with_children(steps))
