"""A step archives, moves or deletes only the files that the copies before it saw."""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Any

from activities.job import Job
from shared.copy.files.file_endings import is_readable
from shared.copy.files.file_stores import Place, locate_source
from shared.copy.files.loaded_files import LoadedFile
from shared.copy.model import Copy
from shared.copy.parameters import CopyParameters
from shared.lake import File, fixed_part, matches
from shared.lake.finding import LISTED, TOO_MANY, was_listed
from shared.lake.temporary import final_path
from shared.runs import ledger
from shared.runs.ledger import Item, Status


def came_too_late(job: Job, source: Place, *, to_archive: bool = False) -> Callable[[File], bool]:
    """Whether a file has come, or changed, since an earlier step listed its folder.

    A run may move or delete what it has made itself. It archives only what its copies have had.
    """
    steps = _done_beside(job)
    is_made = was_made_by(() if to_archive else steps)
    if to_archive:
        steps = [step for step in steps if "target" in step.input]
    listings = [
        (path.removeprefix(LISTED), step, None if names == TOO_MANY else was_listed(names))
        for step in steps
        for path, names in _listings_of(step).items()
    ]

    def is_late(file: File) -> bool:
        address = source.name_of(file.path)
        return not is_made(address) and any(
            not was_seen(file) or (step.read or {}).get(address, file.version) != file.version
            if was_seen
            else step.started is not None and file.modified >= step.started
            for pattern, step, was_seen in listings
            if matches(pattern, address) and final_path(pattern, address)
        )

    return is_late


def was_made_by(steps: Iterable[Item]) -> Callable[[str], bool]:
    """A step that wrote many files names only their folder."""
    made = {path for step in steps for path in (*step.files, *step.made)}
    return lambda name: not made.isdisjoint([name, *map(str, PurePosixPath(name).parents)])


def follows_a_copy(job: Job, source: Place) -> bool:
    """Whether an earlier step has copied the rows of this source, or of a pattern in it."""
    copies = filter(_is_copy_of_rows, _done_beside(job))
    patterns = (path.removeprefix(LISTED) for step in copies for path in _listings_of(step))
    return any(source.name in (each, fixed_part(each)) for each in patterns)


def was_passed_over(job: Job, source: Place) -> Callable[[File], bool]:
    """Whether a copy of rows has read this folder, and no step has had the file."""
    steps = _done_beside(job)
    listings = [(path.removeprefix(LISTED), step) for step in steps for path in _listings_of(step)]
    used = {path for step in steps for path in (*(step.read or ()), *step.files, *step.made)}
    was_copied = follows_a_copy(job, source)

    def is_unread(file: File) -> bool:
        address = source.name_of(file.path)
        takers = (_takes(step, each, address) for each, step in listings if matches(each, address))
        return was_copied and bool(file.size) and address not in used and not any(takers)

    return is_unread


def _is_copy_of_rows(step: Item) -> bool:
    return "mode" in step.output_fields


def _takes(step: Item, pattern: str, address: str) -> bool:
    params = CopyParameters.model_construct(**step.input)
    return not _is_copy_of_rows(step) or is_readable(address, pattern, params)


def _done_beside(job: Job) -> list[Item]:
    beside = ledger.named_steps(job.run.id, ledger.get_item(job.run.id, job.position).parent)
    return [step for step in beside if step.status == Status.SUCCEEDED]


def _listings_of(step: Item) -> dict[str, str]:
    """`list_files` notes no names, and nor does a step that read too many files."""
    noted = {path: names for path, names in (step.read or {}).items() if path.startswith(LISTED)}
    source = str(step.input.get("source", "")).rstrip("/")
    if not noted and source and (step.read is None or "rows" in step.output_fields):
        return {source.removeprefix("lake:"): TOO_MANY}
    return noted


def without_late_files(job: Job, copy: Copy, memory: dict[str, Any]) -> dict[str, Any]:
    """A late file is not archived, so that the next run gives it to every copy."""
    source = locate_source(copy.params.source_address, copy.placeholders)
    is_late = came_too_late(job, source, to_archive=True)
    files = memory.get("files", {}).items()
    return memory | {"files": {p: f for p, f in files if not is_late(LoadedFile(**f).at(p))}}
