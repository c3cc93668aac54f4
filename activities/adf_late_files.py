"""A factory deletes and moves no file that came after its activities had chosen theirs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from activities.file_work import CAME_LATE
from activities.job import Job
from activities.late_files import was_made_by
from shared.adf.file_sets import FileSet
from shared.copy.files.file_stores import Place
from shared.copy.whole_files.plans import FilePlan
from shared.lake import File
from shared.runs import ledger
from shared.runs.ledger import Item, Status
from shared.runs.shared_tables import lineage, steps_around, with_children


def without_late(job: Job, root: Place, plan: FilePlan) -> FilePlan:
    """The nearby steps are asked first, as to read them all for each item would slow a loop."""
    places = list(lineage(job.run.id, job.path))
    around = (step for run, path in places for step in steps_around(run.id, path))
    late = _late(with_children(around), root, {task.file for task in plan.tasks})
    if late:
        late = _late(with_children(ledger.list_steps(places[-1][0].id)), root, late)
    plan.leave(late.__contains__, CAME_LATE)
    return plan


def _late(steps: Iterable[Item], root: Place, files: set[File]) -> set[File]:
    """Those that a step has missed. One that a Copy has loaded since would be loaded twice."""
    done = [step for step in steps if step.status == Status.SUCCEEDED and step.started]
    is_made = was_made_by(done)
    first = min((step.started for step in done if step.started), default=None)
    new = {f for f in files if first and f.modified >= first and not is_made(root.name_of(f.path))}
    missed, had = dict[File, int](), dict[File, int]()
    for step, chosen in _choices(done if new else [], root):
        for file in new.intersection(chosen.choose(must_exist=False).files):
            found = missed if step.started and file.modified >= step.started else had
            found[file] = max(found.get(file, 0), _weight(step))
    return {file for file, weight in missed.items() if weight > had.get(file, 0)}


def _weight(step: Item) -> int:
    """A load of rows counts for more than a backup, and that for more than a listing."""
    return 1 if "sink" not in step.input else 3 if "rowsRead" in step.output_fields else 2


def _choices(steps: list[Item], root: Place) -> Iterator[tuple[Item, FileSet]]:
    """Of each Copy from that store, and each GetMetadata that listed a folder in it."""
    for step in steps:
        given: Any = step.input.get("source") if "sink" in step.input else None
        if "childitems" in str(step.input.get("fields")).lower():
            given = step.input
        with suppress(ValidationError):  # It is no file, or the ledger has masked it.
            files = FileSet.model_validate(given.get("files") if isinstance(given, dict) else None)
            if files.store.address == root.lake.address:
                yield step, files
