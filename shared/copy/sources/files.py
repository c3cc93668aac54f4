"""Files as a source: one file, a folder or a pattern, in any store."""

import io
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import IO, Any, cast

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from shared.copy.files import replaced_files
from shared.copy.files.file_digests import DigestingReader, digest_of_file
from shared.copy.files.file_endings import format_of
from shared.copy.files.file_stores import locate_source
from shared.copy.files.listing import list_source
from shared.copy.files.loaded_files import (
    Comparison,
    LoadedFile,
    compare,
    forget_oldest_deliveries,
    next_place,
)
from shared.copy.files.row_samples import sample_with
from shared.copy.files.source_files import Listing
from shared.copy.model import Batch, Copy, Part, Plan, Window
from shared.copy.sources.file_archive import Archive
from shared.copy.sources.file_formats import FileReader
from shared.copy.sources.file_plans import FilePlanner, FileToRead
from shared.copy.sources.file_rows import FileRows
from shared.copy.spool import ahead
from shared.data.batches import NUMBER
from shared.data.digests import fingerprint
from shared.errors import ConflictError, NotFoundError, PermanentError
from shared.lake import File
from shared.lake.cut_uploads import check_is_whole
from shared.lake.finding import note_listing
from shared.wording import count_of

_MAKE_ROWS = {"key", "partition_key", "columns", "add_columns", "types", "new_columns"}
_MAKE_ROWS |= {"sheet", "records", "encoding", "delimiter", "date_order", "decimal_mark"}
_SETTLE_VALUES = ("null_in_text", "formula_guards", "quoted_empty", "year_cutoff")


class FileMemory(BaseModel):
    files: dict[str, LoadedFile] = {}
    repeats: dict[str, LoadedFile] = {}
    """Earlier deliveries that have come again. They are archived, and `files` stays as it was."""
    read_as: str = ""
    """Of the parameters that made rows of them."""

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class FilesSource:
    applies_since = False

    def __init__(self, copy: Copy) -> None:
        self._copy, self._params = copy, copy.params
        address = copy.params.source_address
        self._place = locate_source(address, copy.placeholders)
        self._archive = Archive(copy, self._place)
        store = self._place.lake.address if address.kind == "files" else None
        self.identity: Any = [store, copy.params.sheet, copy.params.records]
        self.identity += [copy.params.members] if copy.params.members else []
        self.variant: Any = self._place.path if "{run_date" in address.path else None

    def plan(self, window: Window) -> Plan:
        params, memory = self._params, FileMemory(**window.memory)
        listing = list_source(params, self._copy.placeholders)
        self._archive.mark_taken(memory.files, listing.files)
        shaping = _MAKE_ROWS | ({"header"} if params.header is False else set())
        shaping |= {"every_row"} if params.every_row else set()
        shaping |= {name for name in _SETTLE_VALUES if getattr(params, name) is not None}
        read_as = fingerprint(params.model_dump(mode="json", include=shaping))
        # Not if a file has gone, as the rows of older ones would then overwrite its rows.
        can_repeat = params.write_mode == "upsert" and not params.watermark
        can_repeat &= set(memory.files) <= {file.path for file in listing.files}
        only_new = window.only_new and not (can_repeat and read_as != memory.read_as)
        repeats = self._archive.repeats(memory.files, listing.files) if only_new else {}
        if only_new:
            found = compare(
                self._place.lake,
                [file for file in listing.files if file.path not in repeats],
                self._archive.record_for(listing, memory.files),
                was_archived=self._archive.has,
                equal_is_new=params.changed_files == "new",
                trusts_time=self._place.lake.renames_keep_time
                and params.write_mode == "upsert"
                and not params.changed_files,
            )
            found.recognised += [file.at(path) for path, file in repeats.items()]
            self._check_none_was_replaced(memory, listing.files)
        else:
            self._check_none_is_missing(memory, listing)
            self._check_none_is_emptied(memory, listing.files)
            found = Comparison({}, [self._as_first_sent(f, memory) for f in listing.files])
        waiting = window.waiting if only_new or not memory.files else {}
        rows = FileRows(self._copy, self._place.lake, self._archive)
        plan = FilePlanner(rows, found, waiting, listing.resumed, memory.files).plan()
        for part in plan.parts:
            part.address = self._place.name_of(part.spec["path"])
        for path, old in found.record.items():
            if not old.is_gone and not old.archive:
                old.archive = self._archive.path_for(path)
        if not self._copy.extension:
            archived = filter(None, (self._archive.path_for(file.path) for file in listing.files))
            others = [*listing.unwanted, *archived]
            note_listing(self._place.name, listing.files, others, listing.markers, by_version=True)
        plan.memory = FileMemory(files=found.record, repeats=repeats, read_as=read_as).as_json()
        plan.newest = max(
            [*(f.modified for f in found.unloaded), *(f.modified for f in found.record.values())],
            default=None,
        )
        notes = [listing.note, _recognised_note(found.recognised), plan.note]
        notes += ["No file is new."] * (bool(listing.files) and not plan.parts)
        plan.note = " ".join(filter(None, notes)) or None
        return plan

    def read(self, part: Part, window: Window, resume: bytes | None) -> Iterator[Batch]:
        file, rows, line = FileToRead(**part.spec), 0, 0
        shown = self._place.name_of(file.path)
        params, sample = self._params, list[str]()
        is_sampled = params.write_mode != "upsert" and not params.watermark
        if file.refusal:
            raise PermanentError(file.refusal)
        try:
            listed = File(file.path, file.size, file.version, file.modified)
            if not file.whole:
                kind = format_of(file.path, self._params, is_named=True)
                check_is_whole(self._place.lake, listed, kind)
            with self._place.lake.open(file.path, file.version) as stream:
                digesting = DigestingReader(stream, file.size)
                buffered = cast(IO[bytes], io.BufferedReader(digesting))
                batches = FileReader(self._params, self._place.lake, listed).batches(
                    buffered, shown
                )
                with closing(ahead(batches)) as coming:  # type: ignore[type-var]
                    for batch in coming:
                        sample = sample_with(sample, batch.rows) if is_sampled else sample
                        yield _after(batch, file.skip - rows, file.skip_to_line)
                        rows += batch.rows.num_rows
                        line = _last_line(batch) or line
                facts: dict[str, Any] = {"version": file.version, "_digest": digesting.digest()}
                facts |= {"_rows": rows, "_last_line": line, "_sample": " ".join(sample)}
        except (ConflictError, NotFoundError, PermanentError) as error:
            raise _failure(error, shown, part) from None
        yield Batch(pa.record_batch([]), facts=facts)

    def remember(self, window: Window, loaded: list[tuple[Part, dict[str, Any]]]) -> dict[str, Any]:
        memory = FileMemory(**window.memory)
        files = memory.files
        for place, (part, facts) in enumerate(loaded, next_place(files)):
            file = FileToRead(**part.spec)
            files[file.path] = LoadedFile(
                **file.model_dump(include={"version", "size", "modified"}),
                name=part.name,
                digest=facts["_digest"],
                rows=facts["_rows"],
                last_line=facts.get("_last_line", 0),
                sample=facts.get("_sample", "") if self._params.write_mode == "append" else "",
                place=place,
                archive=self._archive.path_for(file.path),
                earlier=self._archive.deliveries(files.get(file.path)),
            )
        forget_oldest_deliveries(files)
        return memory.as_json()

    def after_commit(self, memory: dict[str, Any]) -> None:
        if self._params.archive:
            known = FileMemory(**memory)
            self._archive.move_in(known.files | known.repeats)

    def check(self) -> str:
        listing = list_source(self._params, self._copy.placeholders)
        return " ".join(filter(None, [f"{count_of(len(listing.files), 'file')}.", listing.note]))

    def _as_first_sent(self, file: File, memory: FileMemory) -> File:
        """In a reload too, a file that was only uploaded again keeps its age among the others."""
        old = memory.files.get(file.path)
        if self._params.write_mode != "upsert" or not old or old.has_left or old.size != file.size:
            return file
        is_same = (
            old.version == file.version or digest_of_file(self._place.lake, file) == old.digest
        )
        return replace(file, modified=old.modified) if is_same else file

    def _check_none_was_replaced(self, memory: FileMemory, files: list[File]) -> None:
        params, listed = self._params, {file.path for file in files}
        if params.write_mode == "append" and not params.watermark and params.changed_files != "new":
            away = (p for p, old in memory.files.items() if p not in listed and not old.is_gone)
            replaced_files.refuse_to_append_after(self._place.lake, away)

    def _check_none_is_missing(self, memory: FileMemory, listing: Listing) -> None:
        """Before a load that reads every file, and drops the rows of those that have gone."""
        params, listed = self._params, {file.path for file in listing.files}
        away = {path: old for path, old in memory.files.items() if path not in listed}
        archived = (old for old in away.values() if old.archive and self._archive.has(old))
        if params.write_mode == "append" and (old := next(archived, None)):
            raise PermanentError(
                "Loading everything again would drop the rows of the archived files, such as "
                f"{old.archive}. Move them back to the source first, or delete them to drop their "
                "rows. To take back a reset, run `lakefeed watermark PIPELINE --keep`."
            )
        if params.reload and (path := self._archive.first_left_out(memory.files, listing.files)):
            raise PermanentError(
                "A reload would drop the rows of files that have left the source, such as an "
                f"earlier {path}. Move them back, under other names if need be. To drop their "
                "rows, run `lakefeed watermark PIPELINE --reset` with its --step, and no reload."
            )
        if params.write_mode == "replace" and away and listing.resumed and not params.changed_files:
            raise PermanentError(
                f"The upload of {listing.resumed[0]} went on after it was loaded, and loading it "
                f"again would drop the rows of the files that have gone. Put {min(away)} back. To "
                "drop them, set changed_files to new."
            )

    def _check_none_is_emptied(self, memory: FileMemory, files: list[File]) -> None:
        for file in [] if self._params.allow_empty else files:
            if not file.size and (old := memory.files.get(file.path)) and old.rows:
                raise PermanentError(
                    f"{self._place.name_of(file.path)} had rows, and is now empty, as it would be "
                    "if its writer had failed. Have it written again, or set allow_empty."
                )


def open_source(copy: Copy) -> FilesSource:
    return FilesSource(copy)


def _failure(error: Exception, shown: str, part: Part) -> PermanentError:
    if isinstance(error, ConflictError | NotFoundError):
        error = PermanentError("It was changed or removed during the run. Run again.")
    # The engine names a part that stands alone.
    return PermanentError(str(error) if part.stands_alone else f"{shown}: {error}")


def _after(batch: Batch, count: int, line: int) -> Batch:
    """Without what an earlier load took: of CSV the lines up to `line`, or else `count` rows.

    Once a CSV file has grown, the same lines may give other rows, as where it was Lakefeed's own.
    """
    rows, rejected = batch.rows, batch.rejected
    if line:
        count = pc.less_equal(rows.column(NUMBER), line).true_count
        rejected = [each for each in rejected if each.position["line"] > line]
    count = min(max(count, 0), rows.num_rows)
    return replace(batch, rows=rows.slice(count), rejected=rejected, skipped=batch.skipped + count)


def _last_line(batch: Batch) -> int:
    has_lines = batch.rows.num_rows and NUMBER in batch.rows.schema.names
    return batch.rows.column(NUMBER)[-1].as_py() if has_lines else 0


def _recognised_note(files: list[File]) -> str | None:
    names = ", ".join(file.path for file in files[:3])
    note = f"Loaded before, and only uploaded again or moved: {len(files):,}, such as {names}."
    return note if files else None
