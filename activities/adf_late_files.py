"""ADF's Delete leaves the files that came after an earlier activity had chosen its own."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from activities.job import Job
from activities.late_files import was_made_by
from shared.adf.file_sets import FileSet
from shared.copy.files.file_stores import Place
from shared.lake import File
from shared.runs import ledger
from shared.runs.ledger import Item, Status
from shared.runs.shared_tables import steps_around, with_children


def late_files(job: Job, root: Place, files: list[File]) -> set[File]:
    """Those that a Copy or a GetMetadata would take now, and that no activity has had."""
    done = [step for step in steps_around(job.run.id, job.path) if step.status == Status.SUCCEEDED]
    read = {each for step in done for each in (step.read or {}).items()}
    unread = [file for file in files if (root.name_of(file.path), file.version) not in read]
    late = set[File]()
    for step in done:
        newer = {file for file in unread if step.started and file.modified >= step.started}
        if newer and (chosen := _files_of(step)) and chosen.store.address == root.lake.address:
            late |= newer.intersection(chosen.choose(must_exist=False).files)
    is_made = was_made_by(with_children(ledger.list_steps(job.run.id)) if late else ())
    return {file for file in late if not is_made(root.name_of(file.path))}


def _files_of(step: Item) -> FileSet | None:
    given: Any = step.input.get("source") if "sink" in step.input else None
    if "childitems" in str(step.input.get("fields")).lower():
        given = step.input
    with suppress(ValidationError):  # The ledger masks a secure input.
        return FileSet.model_validate(given.get("files")) if isinstance(given, dict) else None
    return None
