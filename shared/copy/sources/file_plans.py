"""Which of a source's files a load reads, how much of each, and in what order."""

import codecs
import math
import sys
from collections.abc import Container
from dataclasses import replace
from datetime import datetime
from functools import cache

from pydantic import BaseModel

from shared.copy.files.dated_names import DatedNames
from shared.copy.files.file_digests import digest_of_file
from shared.copy.files.file_endings import format_of
from shared.copy.files.loaded_files import Comparison, LoadedFile, begins_with, has_only_grown
from shared.copy.files.order_questions import ask_if_renamed, is_surely, order_with_last
from shared.copy.files.second_copies import second_copies
from shared.copy.model import Part, Plan, WaitingFile
from shared.copy.sources.file_rows import FileRows
from shared.data.limits import MAX_RECORD_BYTES
from shared.endings import is_packed
from shared.errors import PermanentError
from shared.lake import File

_ASK_IF_CORRECTED = (
    "If its rows take the place of those, set changed_files to corrected. If it is another file "
    "of that name, set it to new."
)


class FileToRead(BaseModel):
    """A part's `spec`."""

    path: str
    version: str
    size: int
    modified: datetime
    whole: bool = False
    """It was published in one step, or this version has loaded before."""
    skip: int = 0
    """The rows that it had when it was last loaded, if it has only grown since."""
    skip_to_line: int = 0
    """The line of the last of those, if it is CSV."""
    refusal: str | None = None


class FilePlanner:
    def __init__(
        self,
        rows: FileRows,
        found: Comparison,
        waiting: dict[str, WaitingFile],
        resumed: list[str],
        earlier_paths: Container[str],
    ) -> None:
        lake, params, self._rows = rows.lake, rows.copy.params, rows
        self._may_share_a_key = cache(lambda f, p: rows.may_share_a_key(f, p, found.record[p]))
        self._waiting = {} if params.file_order or params.changed_files == "new" else dict(waiting)
        for file in found.unloaded:  # Lines that a loaded file has gained since are the latest.
            old, seen = found.record.get(file.path), waiting.get(file.path)
            if old and not old.has_left and seen and seen.modified != file.modified:
                self._waiting.pop(file.path, None)
        self._lake, self._params, self._resumed = lake, params, resumed
        self._earlier_paths = earlier_paths
        self._record, self._unloaded = found.record, found.unloaded
        self._names = {old.name for old in found.record.values()}
        paths = {*found.record, *(file.path for file in found.unloaded)}
        self._dated = DatedNames(paths, params.date_order)
        self._sortable = cache(self._dated.sortable)
        self._replaces: list[str] = []
        self._renamed: dict[str, str] = {}
        if params.write_mode == "upsert" and not (params.watermark or params.changed_files):
            self._renamed = {p: old for p, old in found.maybe_renamed.items() if self._may_win(p)}
            equal = [file for file in found.recognised if file.path in self._renamed]
            self._unloaded = [*found.unloaded, *equal]

    def _may_win(self, path: str) -> bool:
        """Whether this file would come after others if it were new, but not if it was renamed."""
        own, others = self._record[path], [file for file in self._unloaded if file.path != path]
        later = [old.at(p) for p, old in self._record.items() if old.rows and old.place > own.place]
        if not self._params.file_order:
            return bool(later or others)
        now = replace(own.at(path), modified=own.touched or own.modified)
        return any(self._is_before(file, now) for file in later)

    def plan(self) -> Plan:
        params, new = self._params, self._unloaded
        if params.write_mode != "upsert":
            parts = [self._part(file) for file in new]
            return self._without_second_copies(Plan(parts=parts, replaces=self._replaces))
        corrected = self._corrected_files()
        kept = set(corrected)
        new = self._by_name([file for file in new if file not in kept])
        again = self._later_files(new, corrected)
        loaded = [*corrected, *again]
        files = self._in_order(new, loaded)
        may_skip = not (again or corrected)
        plan = Plan(parts=[self._part(file, may_skip=may_skip) for file in files])
        if params.file_order == "name":
            plan.order_by_day = self._dated.other_order([file.path for file in files])
        if not params.file_order:
            plan.order_by_age = self._with_sorted_by_age(files, new)
            plan.order_by_day = self._with_days_read_otherwise(files, new)
            changed = [file for file in corrected if not self._is_only_unconfirmed(file)]
            changed += [
                f for f in new if f.path in self._waiting and self._is_any_before([f], loaded)
            ]
            if changed and not params.changed_files:
                on_time = [f for f in new if not self._is_any_before([f], loaded)]
                plan.order_if_new = order_with_last(files, [*changed, *on_time])
                plan.maybe_renamed = self._renamed
        return plan

    def _without_second_copies(self, plan: Plan) -> Plan:
        if self._params.changed_files == "new":
            return plan
        copies = second_copies(self._lake, self._unloaded, self._record)
        for part in plan.parts:
            if part.spec["path"] in copies:
                part.spec["skip"] = sys.maxsize  # It is still recorded, and archived.
                plan.note = f"Skipped as second copies: {len(copies):,}, such as {min(copies)}."
        return plan

    def _corrected_files(self) -> list[File]:
        """The changed files that keep their places. Lines that were only added are new rows."""
        params = self._params
        if params.file_order or params.watermark or params.changed_files == "new":
            return []
        changed = {
            file: old
            for file in self._unloaded
            if (old := self._record.get(file.path)) and not old.has_left
        }
        is_only_growth = all(self._has_only_grown(file, old) for file, old in changed.items())
        return [] if is_only_growth and not self._renamed else list(changed)

    def _in_order(self, new: list[File], loaded: list[File]) -> list[File]:
        loaded = sorted(loaded, key=lambda file: self._record[file.path].place)
        if self._params.file_order == "name":
            return sorted([*loaded, *new], key=lambda file: self._sortable(file.path))
        if self._params.file_order == "modified":  # Within a second, the order of arrival counts.
            return sorted([*loaded, *new], key=lambda file: file.modified)
        late = (at for at, old in enumerate(loaded) if self._is_any_before(new, [old]))
        at = next(late, len(loaded))
        early = [file for file in new if self._is_any_before([file], loaded[at:])]
        return list(dict.fromkeys([*loaded[:at], *early, *loaded[at:], *new]))

    def _turn(self, path: str) -> float:
        return self._waiting[path].turn if path in self._waiting else math.inf

    def _by_name(self, new: list[File]) -> list[File]:
        return sorted(new, key=lambda file: (self._turn(file.path), self._sortable(file.path)))

    def _with_days_read_otherwise(self, files: list[File], new: list[File]) -> list[int]:
        """The indexes of `files`, were the days in the names of `new` the months, or none."""
        other = self._dated.other_order([file.path for file in new], self._turn)
        places = {file: at for at, file in enumerate(files)}
        swapped = {file: new[at] for file, at in zip(new, other, strict=False)}
        return [places[swapped.get(file, file)] for file in files] if other else []

    def _with_sorted_by_age(self, files: list[File], new: list[File]) -> list[int]:
        """The indexes of `files`, were the `new` that came together in order of age, or none."""
        places = {file: at for at, file in enumerate(files)}
        ages = {
            f: (self._turn(f.path), self._waiting.get(f.path, f).modified, places[f]) for f in new
        }
        by_age = iter(sorted(ages.values()))
        other = [next(by_age)[2] if file in ages else at for file, at in places.items()]
        return [] if other == sorted(other) else other

    def _part(self, file: File, *, may_skip: bool = True) -> Part:
        params, old = self._params, self._record.get(file.path)
        spec = FileToRead(
            path=file.path, version=file.version, size=file.size, modified=file.modified
        )
        spec.whole = file.whole or bool(old and old.rows and old.version == file.version)
        name = old.name if old else self._new_name(file)
        if old is None or params.watermark or not old.rows or not may_skip:
            pass
        elif self._follows_an_archived_file(file, old):
            is_in_doubt = params.write_mode == "append" and not params.changed_files
            repeated = self._rows.repeats(file, old) if is_in_doubt else "few"
            if repeated == "all":
                spec.skip = old.rows
            elif repeated == "most":
                earlier = old.archive or old.taken_to or "the deleted file of its name"
                spec.refusal = f"It repeats most of the rows of {earlier}. {_ASK_IF_CORRECTED}"
            else:
                name = self._new_name(file)
        elif self._has_only_grown(file, old):
            spec.skip, spec.skip_to_line = old.rows, old.last_line
        elif params.write_mode == "upsert":
            pass
        elif params.changed_files == "corrected":
            self._replaces.append(name)
        elif params.changed_files == "new":
            name = self._new_name(file)
        else:
            spec.refusal = f"It has changed since it was loaded. {_ASK_IF_CORRECTED}"
        if old and old.rows and self._has_resumed_too_late(file, old):
            spec.refusal = (
                "Its upload went on after its start, and then another file of its name, had been "
                "loaded. Take out the rows that have loaded, and run once with changed_files=new."
            )
        return Part(name=name, spec=spec.model_dump(mode="json"), stands_alone=True)

    def _follows_an_archived_file(self, file: File, old: LoadedFile) -> bool:
        """One that begins with all of the old one is that file, whose upload had only stalled."""
        meaning = self._params.changed_files
        if meaning == "corrected" or not self._rows.archive.has(old):
            return False
        is_new = meaning == "new" and file.path not in self._resumed
        return is_new or not begins_with(self._lake, file, old)

    def _has_resumed_too_late(self, file: File, old: LoadedFile) -> bool:
        is_in_doubt = file.path in self._resumed and not self._params.changed_files
        return is_in_doubt and digest_of_file(self._lake, file, old.size) != old.digest

    def _new_name(self, file: File) -> str:
        is_taken = file.path in self._names or file.path in self._record
        return f"{file.path} ({file.modified:%Y-%m-%d %H:%M:%S.%f})" if is_taken else file.path

    def _has_only_grown(self, file: File, old: LoadedFile) -> bool:
        kind = format_of(file.path, self._params, is_named=True)
        has_lines = kind in ("csv", "jsonl") and not is_packed(file.path)
        if not has_lines or not has_only_grown(self._lake, file, old):
            return False
        return kind == "csv" or not self._was_one_array(file, old)

    def _was_one_array(self, file: File, old: LoadedFile) -> bool:
        """Its elements were the rows then, and now the whole line is one."""
        with self._lake.open(file.path, file.version) as stream:
            line = stream.readline(min(old.size, MAX_RECORD_BYTES))
            after = stream.read(min(old.size - len(line), 1000))
        return line.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[") and not after.strip()

    def _later_files(self, new: list[File], corrected: list[File]) -> list[File]:
        """Loaded files that one of these belongs before. They are read again, so that they win."""
        first = min(corrected, key=lambda file: self._record[file.path].place, default=None)
        unloaded = {file.path for file in self._unloaded}
        loaded = sorted(self._record.items(), key=lambda each: each[1].place)
        later: list[File] = []
        for path, old in loaded:
            if path in unloaded or not old.rows:
                continue
            file = old.at(path)
            early = next((each for each in new if self._is_before(each, file)), None)
            follows = first is not None and self._record[first.path].place < old.place
            if first and follows and old.is_gone:
                if earlier := self._renamed.get(first.path):
                    effect = f"may decide rows that came from {path}"
                    raise PermanentError(ask_if_renamed(first.path, earlier, effect))
                raise PermanentError(
                    f"{first.path} has changed. {path} was loaded after it and has gone, so a "
                    f"correction could overwrite that file's rows. Put {path} back. If it is a "
                    "new delivery, which should win, set changed_files to new."
                )
            if early and old.is_gone and early.path in self._waiting:
                raise PermanentError(
                    f"{early.path} failed before {path} was loaded, and that file has gone, so a "
                    f"correction could overwrite its rows. Put {path} back. If it is a new "
                    "delivery, which should win, set changed_files to new."
                )
            if early and old.is_gone:
                other = "name" if self._params.file_order == "modified" else "modified"
                raise PermanentError(
                    f"{early.path} belongs before {path}, which was loaded and has gone, so its "
                    f"older rows could overwrite that file's. Put {path} back. If the new file "
                    f"should win, upload it again with file_order={other}."
                )
            if early or follows or (later and not self._params.file_order and not old.is_gone):
                later.append(file)
        return later

    def _is_only_unconfirmed(self, file: File) -> bool:
        """Whether it is as it was, and is read again only because a load failed part-way."""
        old = self._record[file.path]
        return not old.digest and (old.size, old.modified) == (file.size, file.modified)

    def _is_any_before(self, new: list[File], loaded: list[File]) -> bool:
        as_loaded = [self._record[file.path].at(file.path) for file in loaded]
        return any(self._is_before(file, old) for old in as_loaded for file in new)

    def _is_before(self, new: File, old: File) -> bool:
        """With no `file_order`, the last to arrive wins, unless its day or name and age deny it."""
        if self._params.file_order == "modified":
            return new.modified < old.modified
        if self._params.file_order == "name":
            answers = self._dated.is_before(new.path, old.path)
            return answers.pop() if len(answers) == 1 else self._yields_a_key(new, old, answers)
        if (seen := self._waiting.get(new.path)) and seen.place <= self._record[old.path].place:
            return True
        if new.modified < old.modified and self._sortable(new.path) < self._sortable(old.path):
            return True
        # With a watermark the order only breaks ties, which is no cause to ask for a file back.
        if new.path in self._record or (self._params.watermark and self._record[old.path].has_left):
            return False
        answers = self._dated.is_earlier(new.path, old.path)
        # Numbers that are used again, as in part-00000, don't count the deliveries. And a
        # watermark seldom ties, so it is no cause for a question.
        is_settled = self._params.watermark or new.path in self._earlier_paths
        return not (is_settled and len(answers) > 1) and self._yields_a_key(new, old, answers)

    def _yields_a_key(self, new: File, old: File, is_earlier: set[bool]) -> bool:
        """`is_earlier` has the answer by each reading of their dates."""
        may_yield = any(is_earlier) and self._may_share_a_key(new, old.path)
        return may_yield and is_surely(is_earlier, new.path, old.path)
