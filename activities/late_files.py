"""A step archives, moves or deletes only the files that the copies before it saw."""

from collections.abc import Callable
from pathlib import PurePosixPath
from posixpath import dirname
from typing import Any

from activities.job import Job
from shared.copy.files.file_stores import Place
from shared.copy.files.loaded_files import LoadedFile
from shared.lake import File, matches
from shared.lake.finding import LISTED, TOO_MANY, was_listed
from shared.lake.temporary import final_path
from shared.runs import ledger
from shared.runs.ledger import Item, Status


def may_archive(job: Job) -> Callable[[File], bool]:
    """Any other file stays in the source, so that the next run gives it to every copy."""
    own = ledger.get_item(job.run.id, job.position)
    tests = [
        _was_seen_by(step)
        for step in ledger.named_steps(job.run.id, own.parent)
        if step.status == Status.SUCCEEDED
        if _source_of(own) in (_source_of(step), dirname(_source_of(step)))
        if _source_of(own) and not step.input.get("archive")
    ]
    return lambda file: all(was_seen(file) for was_seen in tests)


def came_too_late(job: Job, source: Place) -> Callable[[File], bool]:
    """Whether a file has come, or changed, since an earlier step listed its folder."""
    beside = ledger.named_steps(job.run.id, ledger.get_item(job.run.id, job.position).parent)
    steps = [step for step in beside if step.status == Status.SUCCEEDED]
    made = {path for step in steps for path in (*step.files, *step.made)}
    listings = [
        (path.removeprefix(LISTED), step, None if names == TOO_MANY else was_listed(names))
        for step in steps
        for path, names in _listings_of(step).items()
    ]

    def is_late(file: File) -> bool:
        address = source.address_of(file.path).removeprefix("lake:")
        if address in made or any(map(made.__contains__, map(str, PurePosixPath(address).parents))):
            return False
        return any(
            not was_seen(file) or (step.read or {}).get(address, file.version) != file.version
            if was_seen
            else step.started is not None and file.modified >= step.started
            for pattern, step, was_seen in listings
            if matches(pattern, address) and final_path(pattern, address)
        )

    return is_late


def _listings_of(step: Item) -> dict[str, str]:
    """`list_files` notes no names, and nor does a step that read too many files."""
    noted = {path: names for path, names in (step.read or {}).items() if path.startswith(LISTED)}
    if not noted and _source_of(step) and (step.read is None or "rows" in step.output_fields):
        return {_source_of(step).removeprefix("lake:"): TOO_MANY}
    return noted


def without_late_files(job: Job, memory: dict[str, Any]) -> dict[str, Any]:
    is_in_time, files = may_archive(job), memory.get("files", {}).items()
    return memory | {"files": {p: f for p, f in files if is_in_time(LoadedFile(**f).at(p))}}


def _source_of(step: Item) -> str:
    return str(step.input.get("source", "")).rstrip("/")


def _was_seen_by(step: Item) -> Callable[[File], bool]:
    """Or is no concern of the step, whose source may be a pattern within the folder."""
    noted = {at: names for at, names in (step.read or {}).items() if at.startswith(LISTED)}
    if step.read is None or TOO_MANY in noted.values():
        return lambda file: step.started is None or file.modified < step.started
    is_listed, sources = was_listed(" ".join(noted.values())), list(map(_path_of, noted))
    return lambda file: is_listed(file) or not any(matches(each, file.path) for each in sources)


def _path_of(listed: str) -> str:
    source = listed.removeprefix(LISTED).rstrip("/")
    return source.partition("/")[2] if source.startswith("files:") else source
