"""A stream's last load into a table, and its files, by which it knows when it stages rows again.

This is kept apart from the stream's state, which goes when a staging table is dropped.
"""

from collections.abc import Iterator
from datetime import date
from posixpath import basename

from pydantic import BaseModel

from shared.copy.files.file_digests import digest_of_file
from shared.copy.files.loaded_files import files_in
from shared.copy.model import Copy
from shared.copy.opening import Opened
from shared.copy.stream_state import LoadingStep, StreamState
from shared.documents import Documents
from shared.lake import File, Lake

_KEPT_AT_EACH_END = 200


class StagedFile(BaseModel):
    version: str
    size: int
    digest: str = ""

    def is_still_in(self, lake: Lake, file: File) -> bool:
        """Whether `file` is untouched, or was only uploaded again or added to."""
        if file.version == self.version:
            return True
        return file.size >= self.size and digest_of_file(lake, file, self.size) == self.digest


class StagedLoad(BaseModel):
    loaded_by: LoadingStep
    files: dict[str, StagedFile] = {}
    """By path. Of very many, the first and the last."""
    run_date: date | None = None
    """If its source is not files, and gave rows."""

    def alike(self, files: list[File]) -> Iterator[tuple[File, StagedFile]]:
        """Each with the one at its path, or with one of its name and size that has left its own."""
        paths = {file.path for file in files}
        left = {(basename(p), old.size): old for p, old in self.files.items() if p not in paths}
        for file in files:
            if old := self.files.get(file.path) or left.get((basename(file.path), file.size)):
                yield file, old


_last_loads = Documents("staged-load", StagedLoad)


def note_staged(opened: Opened, state: StreamState) -> None:
    copy = opened.copy_
    if not (_may_read_again(copy) and opened.plan.parts):
        return
    if not copy.params.source_address.holds_files:
        day = copy.params.run_date if state.outcome.get("rows_written") else None
        load = StagedLoad(loaded_by=LoadingStep.of(copy), run_date=day)
        _last_loads.update(opened.stream.id, lambda _: load)
        return
    loaded, files = files_in(state.memory), []
    for spec in (part.spec for part in opened.plan.parts):
        path, file = spec["path"], StagedFile(version=spec["version"], size=spec["size"])
        if (known := loaded.get(path)) and known.version == file.version:
            file.digest = known.digest
            files += [(path, file)] if known.rows else []
        elif opened.load.mode == "upsert":  # With a reject, it commits rows but remembers no file.
            files.append((path, file))
    kept = dict(files[:_KEPT_AT_EACH_END] + files[-_KEPT_AT_EACH_END:])
    load = StagedLoad(loaded_by=LoadingStep.of(copy), files=kept)
    _last_loads.update(opened.stream.id, lambda _: load)


def last_staged(opened: Opened) -> StagedLoad | None:
    return _last_loads.get(opened.stream.id) if _may_read_again(opened.copy_) else None


def may_stage(copy: Copy) -> bool:
    """Whether the SQL after it is to be checked."""
    params = copy.params
    return params.target_address.kind == "sql" and not (copy.extension or params.allow_restaging)


def _may_read_again(copy: Copy) -> bool:
    return may_stage(copy) and not (copy.params.watermark or copy.params.archive)
