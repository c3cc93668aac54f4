"""Doing a plan's tasks, a file at a time. Each is safe to repeat."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

from pydantic import BaseModel

from shared.copy.files.taken_files import DELETED, taking
from shared.copy.whole_files.plans import FileTask, FileWork
from shared.copy.whole_files.transfers import continues, copy_file, full_path, move_file
from shared.documents import Documents
from shared.errors import ConflictError, NotFoundError, PermanentError
from shared.lake import ABSENT, File, Lake, finished
from shared.lake.base import changed
from shared.lake.cut_uploads import check_is_whole
from shared.redaction import redact

_ERRORS_KEPT = 3


class CopiedFile(BaseModel):
    """What a target file is a copy of, for as long as it stays at `target_version`."""

    source: str
    source_version: str
    target_version: str
    by: str


class FileTally(BaseModel):
    done: int = 0
    unchanged: int = 0
    failed: int = 0
    bytes: int = 0
    errors: list[str] = []

    def add(self, other: Self) -> None:
        for name in type(self).model_fields:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        del self.errors[_ERRORS_KEPT:]


_copies = Documents("copied-files", CopiedFile)


def is_copy_of(lake: Lake, file: File, path: str, version: str) -> bool:
    """Whether a step made `file` from that version of another path in its store."""
    made = _copies.get(full_path(lake, file.path))
    known = made and (made.source, made.source_version, made.target_version)
    return known == (full_path(lake, path), version, file.version)


def run_that_landed(work: FileWork, task: FileTask) -> str:
    """The id of the run that made the task's target, if this file lacks what that has."""
    source, target = work.source_place().lake, work.place(work.target).lake
    made, there = _copies.get(full_path(target, task.target)), target.stat(task.target)
    if not (made and there and made.target_version == there.version):
        return ""
    if made.source_version == task.file.version or continues(source, task.file, target, there):
        return ""
    return made.by.partition("/")[0]


def do_tasks(
    work: FileWork, tasks: Iterable[FileTask], by: str, is_cancelled: Callable[[], bool]
) -> FileTally:
    """A file that fails for good doesn't stop the others. `by` names the step in its run."""
    worker, tally = _FileWorker(work, by), FileTally()
    for task in tasks:
        if is_cancelled():
            break
        try:
            file = worker.copy(task) if work.action == "copy" else worker.take_away(task)
        except PermanentError as error:
            address = worker.source.address_of(task.file.path)
            tally.add(FileTally(failed=1, errors=[redact(f"{address}: {error}")]))
        else:
            tally.add(FileTally(done=1, bytes=file.size) if file else FileTally(unchanged=1))
    return tally


class _FileWorker:
    def __init__(self, work: FileWork, by: str) -> None:
        self._work, self._by = work, by
        self.source = work.source_place()
        target = work.place(work.target or work.source)
        self._target, self._name_in_target = target.lake, target.name_of
        self._archive = work.place(work.archive).lake if work.archive else None

    def copy(self, task: FileTask) -> File | None:
        """None if an earlier run had copied it."""
        source, target = self.source.lake, self._target
        key, origin = full_path(target, task.target), full_path(source, task.file.path)
        try:
            file = finished(source, task.file.path)
        except NotFoundError:
            file = None
        there, record = target.stat(task.target), _copies.get(key)
        has = (
            record and there and record.target_version == there.version and record.source == origin
        )
        is_copied = has and record and record.source_version == (file or task.file).version
        is_ours = bool(is_copied and record and record.by == self._by)
        if file is None:
            if not is_copied:
                raise PermanentError("It was removed before it could be copied.")
            return task.file if is_ours else None
        is_due = not is_copied or ((self._work.reload or self._archive) and not is_ours)
        if is_due or (there and not is_ours and target.was_overwritten(there)):
            try:
                self._check_is_whole(file, there)
                replaces = there.version if there else ABSENT
                checksum = copy_file(source, file, target, task.target, replaces)
            except NotFoundError:  # Another run may have just archived it, so look again.
                raise changed(file.path) from None
            is_ours = True
            if written := target.stat(task.target):  # Its reader may have taken it already.
                target.note_written(written, checksum)
                versions = {"source_version": file.version, "target_version": written.version}
                _copies.update(key, lambda _: CopiedFile(source=origin, by=self._by, **versions))
        if self._archive and task.archive:
            move_file(source, file, self._archive, task.archive, "keep both")
        return file if is_ours else None

    def take_away(self, task: FileTask) -> File:
        source, file = self.source.lake, task.file
        try:
            if self._work.action == "delete":
                with taking(source, file, DELETED):
                    source.delete(file.path, file.version)
            else:
                with suppress(NotFoundError):  # An earlier try has moved it.
                    if source is self._target and source.renames_keep_time:
                        check_is_whole(source, file)
                    else:
                        self._check_is_whole(file, self._target.stat(task.target))
                if_taken = "overwrite" if self._work.overwrite else "fail"
                with taking(source, file, self._name_in_target(task.target)):
                    move_file(source, file, self._target, task.target, if_taken)  # type: ignore[arg-type]
        except ConflictError:
            if (now := source.stat(file.path)) and now.version != file.version:
                raise PermanentError(
                    "It has changed since it was listed, so it stays. A new run will take it."
                ) from None
            raise
        return file

    def _check_is_whole(self, file: File, there: File | None) -> None:
        source = self.source.lake
        check_is_whole(source, file)
        is_emptied = there and there.size and not file.size and source.hides_writer(file)
        if is_emptied and not (self._work.allow_empty or self._work.overwrite):
            raise PermanentError(
                "It is empty, as an upload is that broke off at its start, and its copy is not. "
                "Have it sent again, or set allow_empty."
            )
