"""What is left to do once a load of files is recorded. Anyone may do it, and do it again."""

import shutil
from collections.abc import Callable, Iterator

from pydantic import BaseModel

from shared import stores
from shared.copy import receipts
from shared.copy.files import replaced_files
from shared.copy.whole_files.transfers import copy_file
from shared.documents import Documents
from shared.errors import ConflictError, NotFoundError
from shared.lake import ABSENT, Lake

REPLACED = "lakefeed-replaced"
_COPY_BYTES = 4 * 1024 * 1024


class StreamFile(BaseModel):
    path: str
    part: str | None = None
    """The source file that its rows came from."""
    draft: str | None = None
    """Where in the lake it waited. None for a file that `replace` wrote."""


class FileChanges(BaseModel):
    stamp: str | None = None
    """In the names of the stream's latest appended files."""
    files: list[StreamFile] = []
    outdated: list[str] = []
    """The files that give way to these."""
    moved_to: str = ""
    forgotten: list[str] = []
    """Earlier files that stay, and are the stream's concern no longer."""


_files = Documents("copy-file", StreamFile)


def files_of(stream: str) -> Iterator[StreamFile]:
    return (file for _, file in _files.scan(f"{stream}/"))


def finish(stream: str, target: Lake) -> receipts.LastCommit | None:
    """The stream's last commit, with its files in place."""
    last = receipts.last(stream)
    if last is None or last.is_finished:
        return last

    def check_is_ours() -> None:
        if not receipts.is_unfinished(stream, last.number):
            raise ConflictError("Another activity has finished this load.")

    try:
        _carry_out(FileChanges(**last.work), stream, target, check_is_ours)
    except (ConflictError, NotFoundError):
        if receipts.is_unfinished(stream, last.number):
            raise
        return finish(stream, target)
    receipts.note_finished(stream, last.number)
    return last


def _carry_out(
    work: FileChanges, stream: str, target: Lake, check_is_ours: Callable[[], None]
) -> None:
    for file in work.files:
        if file.draft and not _files.get(f"{stream}/{file.path}"):
            _publish(file, target, check_is_ours)
        _remember(stream, file.path, file)
    for path in work.outdated:  # Last, so that a target that can't be written keeps them.
        if old := target.stat(path):
            check_is_ours()
            copy_file(target, old, stores.lake(), f"{work.moved_to}/{path}", None)
            replaced_files.note(target, path, work.moved_to)
            target.delete(path, old.version)
    for path in work.outdated + work.forgotten:
        _remember(stream, path, None)


def _publish(file: StreamFile, target: Lake, check_is_ours: Callable[[], None]) -> None:
    try:
        with stores.lake().open(file.draft or "") as draft, target.create(file.path, ABSENT) as out:
            shutil.copyfileobj(draft, out, _COPY_BYTES)
            check_is_ours()
    except ConflictError:
        if not target.stat(file.path):  # The name is this load's alone.
            raise


def _remember(stream: str, path: str, file: StreamFile | None) -> None:
    _files.update(f"{stream}/{path}", lambda _: file)
