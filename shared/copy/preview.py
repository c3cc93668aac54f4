"""A source's first rows, read as a copy would read them, for `lakefeed preview` and the monitor."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import zip_longest
from operator import ne
from typing import Any

import pyarrow as pa

from shared.copy import connectors
from shared.copy.addresses import parse_address
from shared.copy.files.file_stores import locate_source
from shared.copy.files.listing import list_source
from shared.copy.lookups import plain_rows
from shared.copy.model import Batch, Copy, Window, outside_a_run
from shared.copy.parameters import NO_TARGET, CopyParameters
from shared.copy.selection import with_added_columns
from shared.copy.sources.file_formats import FileReader
from shared.csvfile.batches import LeftOut, TextBatch
from shared.csvfile.header import distinct_names
from shared.csvfile.layout import Layout
from shared.csvfile.rows import split_rows
from shared.data.batches import NUMBER, visible
from shared.data.column_types import named_type, type_text
from shared.data.day_numbers import ask_about_days
from shared.data.names import given_for, matching, tidy_name
from shared.data.profiles import Profile
from shared.errors import LakefeedError, PermanentError
from shared.lake import File
from shared.parameters import validate
from shared.redaction import redact, redact_record

Row = dict[str, Any]
Note = Callable[[str], None]

TYPING_SECONDS = 5
_OF_THE_TARGET = (
    "target",
    "mode",
    "key",
    "partition_key",
    "archive",
    "flatten",
    "table",
    "row_key",
)


@dataclass
class Preview:
    rows: list[Row] = field(default_factory=list)
    """Values are parsed JSON whose numbers keep their text: send them with `to_json`."""
    types: dict[str, str] = field(default_factory=dict)
    rows_read: int = 0
    is_whole: bool = False
    """Whether the types come from every row."""
    facts: dict[str, Any] = field(default_factory=dict)
    fault: LakefeedError | None = None
    """What would fail a copy, after these rows."""


def preview(
    source: str,
    limit: int,
    parameters: Mapping[str, Any] | None = None,
    note: Note = lambda _: None,
    typing_seconds: float = TYPING_SECONDS,
) -> Preview:
    """The first `limit` rows; 0 is all. `note` is told of each that a copy would not take.

    Files are read further, for up to `typing_seconds`, since any row can change a column's type.
    """
    copy, found, profile = _copy_of(source, parameters or {}), Preview(), Profile()
    is_files, seen = copy.params.source_address.holds_files, Profile()
    is_api = copy.params.source_address.kind == "api"
    days: dict[str, str] = {}
    deadline = time.monotonic() + typing_seconds * is_files
    shown = _Shown(found.rows, limit, note, with_left_out=not copy.params.columns)
    try:
        for part in _files(copy, shown) if is_files else _parts(copy, is_sample=limit > 0):
            with closing(part):  # type: ignore[type-var]
                for batch in part:
                    if batch.rows.num_columns:
                        rows = with_added_columns(batch.rows, copy)
                        seen.observe(visible(rows))
                        shown.add(rows)
                        found.rows_read += rows.num_rows
                    found.facts |= batch.facts
                    for _, position, reason in batch.rejected if is_api else []:
                        shown.tell("reject", position, redact(reason))
                    # An API's verdict on its last page costs no request, so it is waited for.
                    may_stop = not is_api or batch.checkpoint is not None
                    if shown.is_full and may_stop and time.monotonic() >= deadline:
                        return found
            profile.merge(seen)
            seen = Profile()
            days |= found.facts.pop("_day_numbers", {})
        found.is_whole = True
    except LakefeedError as error:
        if not found.rows:
            raise
        found.fault = error
    finally:
        profile.merge(seen)
        found.types = _types(profile, copy.params.types)
        _note_days(days | found.facts.pop("_day_numbers", {}), found, copy.params, note)
        if is_files:
            _tidy_names(found, profile)
        if is_api:  # It may echo a token.
            found.rows, found.types = redact_record(found.rows), redact_record(found.types)
    return found


def preview_rows(source: str, limit: int, parameters: Mapping[str, Any] | None = None) -> list[Row]:
    """Just the rows, with no more read than they need."""
    found = preview(source, limit, parameters, typing_seconds=0)
    if found.fault:
        raise found.fault
    return found.rows


def _copy_of(source: str, parameters: Mapping[str, Any]) -> Copy:
    """Where a copy would write doesn't matter here, but a command line can keep it."""
    given = {name: value for name, value in parameters.items() if name not in _OF_THE_TARGET}
    given |= {"source": str(parse_address(source)), "target": NO_TARGET}
    params = validate(CopyParameters, given, "Wrong parameters")
    return outside_a_run(params, "preview")


def _parts(copy: Copy, *, is_sample: bool) -> Iterator[Iterator[Batch]]:
    source = connectors.open_source(copy)
    window = Window(since=copy.params.since, is_sample=is_sample)
    return (source.read(part, window, None) for part in source.plan(window).parts)


def _files(copy: Copy, shown: "_Shown") -> Iterator[Iterator[Batch]]:
    place = locate_source(copy.params.source_address, copy.placeholders)
    listing = list_source(copy.params, copy.placeholders)
    if listing.note:
        shown.note(listing.note)

    def batches(file: File) -> Iterator[Batch]:
        path = file.path
        with place.lake.open(path) as stream:
            try:
                reader = FileReader(
                    copy.params, place.lake, file, shown.left_out, shown.ask, is_sample=True
                )
                yield from reader.batches(stream, path)
            except PermanentError as error:
                raise PermanentError(f"{place.name_of(path)}: {error}") from None

    return (batches(file) for file in listing.files)


def _note_days(days: dict[str, str], found: Preview, params: CopyParameters, note: Note) -> None:
    for name, example in days.items():
        kind = found.types.get(name, "")
        if kind.startswith(("integer", "decimal")) and not matching(name, list(params.types)):
            note(f"A load into a new column would fail. {ask_about_days(name, example, kind)}")


def _tidy_names(found: Preview, profile: Profile) -> None:
    """As a copy names the columns of a new target."""
    names = {n: tidy_name(n, profile.seen) for n, seen in profile.seen.items() if not seen.declared}
    for each in [found.types, *found.rows] if any(map(ne, names, names.values())) else ():
        renamed = {names.get(name, name): value for name, value in each.items()}
        each.clear()
        each.update(renamed)


def _types(profile: Profile, named: Mapping[str, str]) -> dict[str, str]:
    types = {}
    for column in profile.columns():
        given = given_for(column.name, named, profile.seen)
        types[column.name] = type_text(
            named_type(column.name, named[given], column) if given else column
        )
    return types


@dataclass
class _Shown:
    """A CSV row that a copy would reject is shown too, and so is every row of a plain file."""

    rows: list[Row]
    limit: int
    note: Note
    with_left_out: bool
    notes: int = 0
    has_asked: bool = False
    waiting: list[tuple[int, Row]] = field(default_factory=list)

    @property
    def is_full(self) -> bool:
        return 0 < self.limit <= len(self.rows)

    def tell(self, verb: str, position: Mapping[str, Any], reason: str) -> None:
        self.notes += 1
        if self.notes <= max(self.limit or self.notes, 10):
            place = ", ".join(f"{name} {value}" for name, value in position.items())
            self.note(f"A load would {verb} {place}. {reason}")

    def ask(self, question: str) -> None:
        if not self.has_asked:
            self.note(f"A load would fail. {question}")
        self.has_asked = True

    def left_out(self, batch: TextBatch) -> None:
        for verb, rows in (("reject", batch.rejected), ("leave out", batch.skipped)):
            for row in rows:
                self.tell(verb, {"line": row.line}, row.reason)
        if (layout := batch.layout) and self.with_left_out and not self.is_full:
            shows_all = layout.is_plain and layout.delimiter in ",\t"  # As another app writes.
            rows = [*batch.rejected, *(batch.skipped if shows_all else [])]
            self.waiting = [(row.line, _as_it_came(row, layout)) for row in rows]

    def add(self, batch: pa.RecordBatch) -> None:
        room = self.limit - len(self.rows) if self.limit else None
        first = batch.slice(0, room)
        rows = plain_rows(first)
        if self.waiting:
            numbered = [*zip(first.column(NUMBER).to_pylist(), rows, strict=True), *self.waiting]
            rows, self.waiting = [row for _, row in sorted(numbered, key=lambda n: n[0])], []
        self.rows += rows[:room]


def _as_it_came(row: LeftOut, layout: Layout) -> Row:
    ((_, cells, _),) = split_rows([row.text], layout.delimiter, trim=not layout.is_plain)
    header = [*layout.header, *[None] * (len(cells) - len(layout.header))]
    pairs = zip_longest(distinct_names(header, [cells]), cells)
    return {name: cell for name, cell in pairs if name is not None}
