"""Between reading and writing: a load is checked as a whole, and its columns are settled."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import filterfalse

import pyarrow as pa
from pydantic import BaseModel

from shared import settings
from shared.copy import dated_loads, expectations, progress
from shared.copy.foreign_files import without_foreign_files
from shared.copy.incremental import watermark
from shared.copy.incremental.filtering import Filtered, IncrementalFilter
from shared.copy.incremental.overlapping_files import FileOfChunk
from shared.copy.model import Load, Sink, Source, Target
from shared.copy.opening import Opened
from shared.copy.parameters import CopyParameters
from shared.copy.proofs import Proofs
from shared.copy.proved_formats import ProvedFormats
from shared.copy.reading import PartRead
from shared.copy.rolling_files import without_rolling_files
from shared.copy.schema import LoadColumns
from shared.copy.selection import copied_as
from shared.copy.sinks.table_twins import refuse_twins
from shared.copy.stream_state import Delivered
from shared.copy.upserts.child_keys import shared_key
from shared.copy.upserts.dotted_keys import refuse_dotted_key
from shared.copy.upserts.key_spellings import KeySpellings
from shared.copy.upserts.later_dates import LoadKeys, skip_rows_of_later_dates
from shared.copy.upserts.order_conflicts import order_conflict
from shared.copy.upserts.renamed_fields import refuse_renamed_fields
from shared.copy.upserts.replayed_rows import skip_replayed_rows
from shared.copy.writing import SpooledChunk, wanted_rows
from shared.data.columns import Column
from shared.data.digests import fingerprint
from shared.data.names import matching
from shared.data.null_words import with_nulls
from shared.data.wrappers import varies_by_delivery
from shared.errors import PermanentError


class CheckedLoad(BaseModel):
    load: Load
    reads: list[PartRead]
    chunks: list[SpooledChunk]
    delivered: Delivered
    held_back: str | None = None
    """Why nothing may be written."""
    expectations: dict[str, str | None] = {}
    """Each that was checked, with its fault or None."""
    found: list[Column] = []
    """The columns before the sink has put them in its own terms."""
    sources: dict[str, list[str]] = {}
    proofs: Proofs = Proofs()
    key_examples: dict[str, list[str]] = {}
    may_reject: bool = False
    added: list[str] = []
    ignored: list[str] = []
    outdated: int = 0
    """The rows that are left out because a later date has written their keys."""

    @property
    def rows(self) -> int:
        return sum(chunk.wanted for chunk in self.chunks)

    def wanted_batches(self) -> Iterator[pa.RecordBatch]:
        return (rows for chunk in self.chunks for rows, _ in wanted_rows(chunk))


def check_load(opened: Opened, reads: list[PartRead], source: Source, sink: Sink) -> CheckedLoad:
    copy, load = opened.copy_, opened.load.model_copy()
    target = sink.target()
    reads = without_rolling_files(opened, without_foreign_files(opened, reads, target))
    spooled = [(part, chunk) for part, read in enumerate(reads) for chunk in read.chunks]
    chunks = [
        SpooledChunk(**chunk.model_dump(), number=number, part=part)
        for number, (part, chunk) in enumerate(spooled)
    ]
    checked = CheckedLoad(load=load, reads=reads, chunks=chunks, delivered=opened.state.delivered)
    newest = opened.plan.newest
    if copy.params.watermark:
        highest = _filter_rows(opened, checked, source)
        newest = watermark.as_time(watermark.higher(highest, checked.delivered.watermark)) or newest
    formats = ProvedFormats(copy, load, reads, opened.state, [p.name for p in opened.plan.parts])
    checked.held_back = _why_held_back(opened, checked, newest)
    if checked.held_back:
        return checked
    _choose_columns(opened, checked, formats, sink, target)
    _say_how_keys_are_spelt(opened, load, reads)
    load.columns = sink.prepare(load)
    _check_keys(opened, checked, sink)
    progress.tell("to write", checked.rows)
    checked.may_reject |= any(read.profile.may_reject() for read in reads)
    if len(reads) > 1 and opened.plan.parts[0].stands_alone:  # The others need not fail with it.
        checked.may_reject |= any(read.profile.may_be_ambiguous() for read in reads)
    return checked


def _choose_columns(
    opened: Opened, checked: CheckedLoad, formats: ProvedFormats, sink: Sink, target: Target | None
) -> None:
    copy, load, reads = opened.copy_, checked.load, checked.reads
    remembered = [] if copy.extension else opened.state.columns
    if target and not target.is_empty:
        refuse_renamed_fields(opened, reads, target.columns)
    layout = LoadColumns(copy, load, reads, remembered, target, formats)
    if not sink.keeps_text("csv"):
        layout.refuse_day_numbers()
        formats.check_null_words(layout.columns)
    checked.key_examples = {} if load.empties else dict(opened.state.key_examples)
    for key in layout.inferred_fractional_keys():
        scales = [c.scale for c in remembered if c.name == key.name and c.scale]
        known = checked.key_examples.get(key.name) or [f"1.{'1' * scale}" for scale in scales]
        spellings = layout.sources.get(key.name, [])
        checked.key_examples[key.name] = refuse_dotted_key(
            key, spellings, known, checked.wanted_batches()
        )
    load.columns, load.key, load.replaces = layout.columns, layout.key, opened.plan.replaces
    checked.found, checked.sources = layout.columns, layout.sources
    checked.added, checked.ignored, load.outgrown = layout.added, layout.ignored, layout.outgrown
    checked.may_reject, checked.proofs = layout.may_reject, formats.proofs
    load.lacking = {
        name: [chunk.number for chunk in checked.chunks if chunk.path in paths]
        for name, paths in layout.chunks_lacking().items()
    }
    if opened.keeps_newer_rows:
        load.version_column = _watermark_column(copy.params, layout)
    if target and not target.is_empty:
        load.untidy_keys = sorted({n for read in reads for n in read.facts.get("_untidy", [])})


def _check_keys(opened: Opened, checked: CheckedLoad, sink: Sink) -> None:
    """It also skips the rows whose keys have newer ones."""
    copy, load = opened.copy_, checked.load
    spellings = KeySpellings(copy.params, load, checked.reads, checked.sources)
    keys = LoadKeys(copy, load, spellings, sink)
    checked.outdated = skip_rows_of_later_dates(opened, checked.chunks, keys, sink)
    skip_replayed_rows(opened, checked.chunks)
    checked.held_back = spellings.conflict()
    is_table = copy.params.target_address.kind == "table"  # A database checks as it commits.
    if is_table and load.tidies_keys and checked.rows and not checked.held_back:
        refuse_twins(copy, load, checked.wanted_batches)


def _say_how_keys_are_spelt(opened: Opened, load: Load, reads: list[PartRead]) -> None:
    params = opened.copy_.params
    if load.mode != "upsert" or opened.copy_.extension:
        return
    load.has_exact_keys = params.exact_keys is not False
    load.is_of_files = params.source_address.holds_files
    origins = (read.origins for read in reads if load.is_of_files and not params.exact_keys)
    load.tidies_keys = any(
        origin != "typed" and name not in params.add_columns
        for each in origins
        for name, origin in each.items()
    )


def _files(opened: Opened, checked: CheckedLoad, names: list[set[str]]) -> list[FileOfChunk]:
    loaded, added = opened.window.memory.get("files", {}), opened.copy_.params.add_columns.keys()
    own = [frozenset(each - added) for each in names]
    new = [None if (path := p.spec.get("path")) in loaded else path for p in opened.plan.parts]
    return [FileOfChunk(c.part, own[c.part], new[c.part]) for c in checked.chunks]


def _watermark_column(params: CopyParameters, layout: LoadColumns) -> str | None:
    """Its name in the target, if it is copied."""
    written = {
        source: column.name
        for column in layout.columns
        for source in layout.sources.get(column.name, [])
    }
    return written.get(
        matching(copied_as(params.watermark or "", params) or "", list(written)) or ""
    )


def _filter_rows(opened: Opened, checked: CheckedLoad, source: Source) -> str | None:
    """Gives the highest watermark among the rows."""
    params = opened.copy_.params
    flat = {name for read in checked.reads for name, kind in read.origins.items() if kind != "json"}
    names = [set(filterfalse(varies_by_delivery, read.origins)) for read in checked.reads]
    before = opened.state.delivered
    rule = IncrementalFilter(
        copy=opened.copy_,
        chunks=[chunk.path for chunk in checked.chunks],
        before=before,
        since=opened.window.since,
        source_applies_since=source.applies_since,
        shape=fingerprint(params.columns, params.flatten, sorted(flat))
        if checked.chunks
        else before.shape,
        columns=sorted(set[str]().union(*names)),
        profiles=[read.profile for read in checked.reads],
        lag=(settings.now() - opened.load.began).total_seconds(),
        uncommitted=opened.plan.uncommitted,
        advances=not opened.backfill,
        files=_files(opened, checked, names) if params.source_address.holds_files else [],
        target_keeps_newer=opened.keeps_newer_rows
        and bool(copied_as(params.watermark or "", params)),
        is_order_sure=not (
            opened.plan.order_by_age or opened.plan.order_by_day or opened.plan.is_unordered
        ),
    )
    filtered = rule.apply()
    _refuse_rows_of_another_date(opened, rule, filtered)
    checked.delivered, checked.load.future_from = filtered.delivered, filtered.future_from
    for chunk, skipped in zip(checked.chunks, filtered.skipped, strict=True):
        chunk.skipped = skipped
    return filtered.newest


def _refuse_rows_of_another_date(opened: Opened, rule: IncrementalFilter, own: Filtered) -> None:
    """Each date's file has a watermark of its own, so it would add those rows a second time."""
    last = dated_loads.last_in_target(opened.copy_, opened.stream)
    if not (last and last.newest.rows and last.newest.shape == rule.shape) or rule.before.shape:
        return
    if (
        last.stream != opened.stream.id
        and replace(rule, before=last.newest).apply().skipped != own.skipped
    ):
        raise PermanentError(
            f"The file repeats rows that were loaded for {last.run_date}, and each date has its "
            "own watermark. In `source`, put * in place of the date, so that the files share one, "
            "and start with an empty target. Or give key to upsert. Nothing was written."
        )


def _why_held_back(opened: Opened, checked: CheckedLoad, newest: datetime | None) -> str | None:
    params, load = opened.copy_.params, checked.load
    rows = checked.rows + sum(read.rejected for read in checked.reads)
    if not rows and (load.mode == "replace" or load.starts_afresh) and not params.allow_empty:
        return (
            f"The source has no rows, so {params.target} was left as it is. If it may be empty, "
            "set allow_empty."
        )

    def batches() -> Iterator[pa.RecordBatch]:
        return (_with_nulls(rows, checked.reads[part]) for part, rows in by_part())

    def by_part() -> Iterator[tuple[int, pa.RecordBatch]]:
        return ((chunk.part, rows) for chunk in checked.chunks for rows, _ in wanted_rows(chunk))

    if conflict := order_conflict(opened.plan, params, by_part) or shared_key(params, batches):
        return conflict
    layouts = [
        list(each.origins) for read in checked.reads for each in read.layouts if each.origins
    ]
    expect = params.expect
    if not opened.plan.parts:  # No new file is no drop. Only its age can be wrong.
        expect = expect.model_copy(update={"min_rows": None, "max_drop": None})
    unmet = expectations.unmet(expect, batches, rows, layouts, opened.state.recent_rows, newest)
    checked.expectations = expectations.verdicts(expect, unmet, opened.state.recent_rows)
    if unmet:
        return f"The load was held back, as it is not as expected. {' '.join(unmet)}"
    return None


def _with_nulls(rows: pa.RecordBatch, read: PartRead) -> pa.RecordBatch:
    """As they will be written: a CSV file's NULL may be a null."""
    for column in read.profile.columns() if "csv" in read.origins.values() else ():
        at = rows.schema.get_field_index(column.name)
        if at >= 0:
            texts = with_nulls(rows.field(at), rows.column(at), column, read.profile.null_words)
            rows = rows.set_column(at, rows.field(at), texts)
    return rows
