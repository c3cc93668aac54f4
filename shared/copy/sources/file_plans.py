"""Which of a source's files a load reads, how much of each, and in what order."""

from collections.abc import Callable
from datetime import datetime

from pydantic import BaseModel

from shared.copy.file_endings import format_of, is_zip
from shared.copy.loaded_files import Comparison, LoadedFile, begins_with, has_only_grown
from shared.copy.model import Part, Plan
from shared.copy.parameters import CopyParameters
from shared.errors import PermanentError
from shared.lake import File, Lake


class FileToRead(BaseModel):
    """A part's `spec`."""

    path: str
    version: str
    size: int
    modified: datetime
    skip: int = 0
    """The rows that it had when it was last loaded, if it has only grown since."""
    refusal: str | None = None


class FilePlanner:
    def __init__(
        self,
        lake: Lake,
        params: CopyParameters,
        found: Comparison,
        was_archived: Callable[[LoadedFile], bool],
    ) -> None:
        self._lake, self._params, self._was_archived = lake, params, was_archived
        self._record, self._unloaded = found.record, found.unloaded
        self._names = {old.name for old in found.record.values()}
        self._replaces: list[str] = []

    def plan(self) -> Plan:
        params, new = self._params, self._unloaded
        if params.write_mode != "upsert":
            return Plan(parts=[self._part(file) for file in new], replaces=self._replaces)
        again = self._later_files()
        files = sorted([*new, *again], key=self._rank) if params.file_order else [*new, *again]
        plan = Plan(parts=[self._part(file, may_skip=not again) for file in files])
        by_age = sorted(range(len(new)), key=lambda at: new[at].modified)
        if not params.file_order and by_age != sorted(by_age):
            plan.order_by_age = [*by_age, *range(len(new), len(files))]
        return plan

    def _part(self, file: File, *, may_skip: bool = True) -> Part:
        params, old = self._params, self._record.get(file.path)
        spec = FileToRead(
            path=file.path, version=file.version, size=file.size, modified=file.modified
        )
        name = old.name if old else self._new_name(file)
        if old is None or params.watermark or not old.rows or not may_skip:
            pass
        elif self._follows_an_archived_file(file, old):
            name = self._new_name(file)
        elif self._has_lines(file) and has_only_grown(self._lake, file, old):
            spec.skip = old.rows
        elif params.write_mode == "upsert":
            pass
        elif params.changed_files == "corrected":
            self._replaces.append(name)
        elif params.changed_files == "new":
            name = self._new_name(file)
        else:
            spec.refusal = (
                "It has changed since it was loaded. If its rows take the place of those, set "
                "changed_files to corrected. If it is another file of that name, set it to new."
            )
        return Part(name=name, spec=spec.model_dump(mode="json"), stands_alone=True)

    def _follows_an_archived_file(self, file: File, old: LoadedFile) -> bool:
        """One that begins with all of the old one is that file, whose upload had only stalled."""
        meaning = self._params.changed_files
        if meaning == "corrected" or not self._was_archived(old):
            return False
        return meaning == "new" or not begins_with(self._lake, file, old)

    def _new_name(self, file: File) -> str:
        is_taken = file.path in self._names or file.path in self._record
        return f"{file.path} ({file.modified:%Y-%m-%d %H:%M:%S.%f})" if is_taken else file.path

    def _has_lines(self, file: File) -> bool:
        is_packed = is_zip(file.path) or file.path.lower().endswith(".gz")
        kind = format_of(file.path, self._params, is_named=True)
        return not is_packed and kind in ("csv", "jsonl")

    def _later_files(self) -> list[File]:
        """Loaded files that a new one belongs before. They are read again, so that they win."""
        unloaded = {file.path for file in self._unloaded}
        loaded = sorted(self._record.items(), key=lambda each: each[1].place)
        later: list[File] = []
        for path, old in loaded:
            if path in unloaded or not old.rows:
                continue
            file = old.at(path)
            early = next((new for new in self._unloaded if self._is_before(new, file)), None)
            if early and old.is_gone:
                other = "name" if self._params.file_order == "modified" else "modified"
                raise PermanentError(
                    f"{early.path} belongs before {path}, which was loaded and has gone, so its "
                    f"older rows could overwrite that file's. Put {path} back. If the new file "
                    f"should win, upload it again with file_order={other}."
                )
            if early or (later and not self._params.file_order and not old.is_gone):
                later.append(file)
        return later

    def _is_before(self, new: File, old: File) -> bool:
        """With no `file_order`, the last to arrive wins, unless both name and age deny it."""
        if self._params.file_order:
            return self._rank(new) < self._rank(old)
        return new.path < old.path and new.modified < old.modified

    def _rank(self, file: File) -> tuple[float, str]:
        return file.modified.timestamp() if self._params.file_order == "modified" else 0, file.path
