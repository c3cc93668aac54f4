"""A factory deletes and moves no file that came after its activities had chosen theirs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from activities.file_work import CAME_LATE
from activities.job import Job
from activities.late_files import was_made_by
from shared import usage
from shared.adf.file_sets import FileSet
from shared.copy.files.file_stores import Place
from shared.copy.whole_files.plans import FilePlan
from shared.errors import NotFoundError
from shared.lake import File
from shared.lake.markers import is_set_marker
from shared.runs import ledger
from shared.runs.ledger import Item, Status
from shared.runs.shared_tables import lineage, steps_around

_LISTING, _BACKUP, _LOAD = range(3)


class _Choice(NamedTuple):
    """The files of a Copy or a GetMetadata. One that a weightier step has had is not late."""

    weight: int
    files: FileSet
    has_had: Callable[[File], bool]


def note_copied(job: Job, files: Iterable[File]) -> None:
    name = _name_of(ledger.get_item(job.run.id, job.position))
    ledger.save_value(job.run.id, name, list(map(_mark, files)))


def without_late(job: Job, root: Place, plan: FilePlan) -> FilePlan:
    """The nearby steps are asked first, as to read them all for each item would slow a loop."""
    places = list(lineage(job.run.id, job.path))
    near = [each for run, path in places for each in _done(run.id, steps_around(run.id, path))]
    late = _late(near, root, {task.file for task in plan.tasks})
    if late:
        outermost = places[-1][0].id
        late = _late(list(_done(outermost, ledger.list_steps(outermost))), root, late)
    plan.leave(late.__contains__, CAME_LATE)
    return plan


def _done(run_id: str, steps: Iterable[Item]) -> Iterator[tuple[str, Item]]:
    """Those that succeeded, and those of their child runs, each with the run that did it."""
    for step in steps:
        if step.child:
            yield from _done(step.child, ledger.list_steps(step.child))
        elif step.status == Status.SUCCEEDED:
            yield step.reused_from or run_id, step


def _late(done: list[tuple[str, Item]], root: Place, files: set[File]) -> set[File]:
    is_made, late = was_made_by(step for _, step in done), set[File]()
    files = {file for file in files if not is_made(root.name_of(file.path))}
    found = (_choice_of(*each) for each in done if files)
    choices = [each for each in found if each and each.files.store.address == root.lake.address]
    for weight in (_LOAD, _BACKUP, _LISTING):
        alike = [each for each in choices if each.weight == weight]
        files = {file for file in files if not any(each.has_had(file) for each in alike)}
        for each in alike if files else ():
            late |= files.intersection(each.files.choose(must_exist=False).files)
    # No Copy takes a marker, but a file that stays needs its own.
    return set() if all(is_set_marker(root.lake, file) for file in late) else late


def _choice_of(run_id: str, step: Item) -> _Choice | None:
    given: Any = step.input
    # Its source may be no file, or the ledger may have masked it.
    with suppress(ValidationError, NotFoundError):
        if "childitems" in str(given.get("fields")).lower() and (began := step.started):
            files = FileSet.model_validate(given.get("files"))
            return _Choice(_LISTING, files, lambda file: file.modified < began)
        if "sink" in given and isinstance(source := given.get("source"), dict):
            files = FileSet.model_validate(source.get("files"))
            marks = set(ledger.load_value(run_id, _name_of(step)))
            weight = _LOAD if "rowsRead" in step.output_fields else _BACKUP
            return _Choice(weight, files, lambda file: _mark(file) in marks)
    return None


def _name_of(step: Item) -> str:
    return f"adf-copied-{step.position}-{step.attempts}"


def _mark(file: File) -> str:
    return usage.short_mark(file.path + file.version)
