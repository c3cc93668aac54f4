"""The end of a load: what its mode lets it commit, and what it then reports."""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import pyarrow as pa

from shared.copy.expectations import RECENT_LOADS
from shared.copy.load_checks import CheckedLoad
from shared.copy.model import Receipt, Rejected, Sink, Source, Written
from shared.copy.opening import Opened
from shared.copy.stream_state import StreamState
from shared.copy.upserts import later_dates, partial_upserts, renamed_fields
from shared.copy.upserts.key_spellings import KeySpellings
from shared.copy.writing import Fitter, SpooledChunk, Staged, wanted_rows
from shared.data.column_types import type_text
from shared.data.columns import Column
from shared.data.counts import Counts
from shared.data.samples import SAMPLE_ROWS, Sample, sample_of
from shared.errors import PermanentError
from shared.redaction import redact
from shared.wording import count_of

_NAMED = 3
_COLUMNS_SHOWN = 200


class Report(Counts):
    files: list[str] = []
    sample: Sample = []
    rejects: list[str] = []
    output: dict[str, Any] = {}
    error: str | None = None
    first_reason: str | None = None


def commit(
    opened: Opened,
    checked: CheckedLoad,
    staged: dict[int, Staged],
    rejects: list[str],
    source: Source,
    sink: Sink,
) -> tuple[Report, StreamState | None]:
    """The report, and the stream's new state if anything was committed."""
    params, parts = opened.copy_.params, opened.plan.parts
    rejected = [read.rejected for read in checked.reads]
    errors = {n: f"{parts[n]}: {r.error}" for n, r in enumerate(checked.reads) if r.error}
    for chunk in checked.chunks:
        rejected[chunk.part] += (each := staged.get(chunk.number, Staged())).rejected
        errors |= {chunk.part: each.error} if each.error else {}
    report = _report(opened, checked, staged, sum(rejected), rejects)
    strict = not params.allow_rejects and checked.load.mode != "upsert"
    left_out = {n for n, count in enumerate(rejected) if n in errors or (strict and count)}
    report.error = checked.held_back or _faults(opened, left_out, errors, report)
    nothing_to_do = not parts and not checked.load.starts_afresh and checked.load.mode != "replace"
    nothing_to_do &= opened.window.memory == opened.state.memory and not opened.must_commit
    whole_load_fails = left_out and not all(parts[n].stands_alone for n in left_out)
    if checked.held_back or nothing_to_do or whole_load_fails or len(left_out) == len(parts) > 0:
        return report, None
    chunks = [chunk for chunk in checked.chunks if chunk.part not in left_out and chunk.wanted]
    rows = sum(c.wanted - staged.get(c.number, Staged()).rejected for c in chunks)
    if not rows and any(rejected) and (checked.load.mode == "replace" or not params.allow_rejects):
        report.error = report.error if errors else f"Every row was rejected. {_where(report)}"
        return report, None
    advances = params.allow_rejects or checked.load.mode != "upsert" or not any(rejected)
    state = _next_state(opened, checked, source, left_out, advances)
    state.filled = checked.load.began if rows else state.filled
    # What a retry reports, should it find that this commit took effect.
    state.outcome = _with_written(report, Written(rows), state).model_dump()
    load = checked.load.model_copy()
    load.replaces = [
        name for name in load.replaces if name not in {parts[n].name for n in left_out}
    ]
    fitter = Fitter(opened.copy_, load, checked.sources, sink, _unless_staged(bool(staged)))
    fitted = [fitter.chunk(c, parts[c.part].name, checked.reads[c.part]) for c in chunks]
    if chunks and not opened.copy_.params.target_address.holds_files:
        top = fitter.first_rows(chunks[0], checked.reads[chunks[0].part], SAMPLE_ROWS)
        report.sample = sample_of(top)
    spellings = KeySpellings(params, load, checked.reads, checked.sources)
    keys = later_dates.LoadKeys(opened.copy_, load, spellings, sink)
    later_dates.record_keys(opened, _accepted_rows(checked, chunks, staged, fitter), keys)
    written = sink.commit(load, fitted, rows, state.packed())
    if written.rows + written.superseded != rows:
        raise PermanentError(f"{rows:,} rows were sent, but the target counts {written.rows:,}.")
    return _with_written(report, written, state), state


def report_again(state: StreamState, receipt: Receipt) -> dict[str, Any]:
    """The report of a load that is found to be committed already."""
    report = Report(**state.outcome)
    if written := receipt.written:
        report.files, report.output = written.files, written.output | report.output
        report.rows_written -= written.superseded
        report.rows_skipped += written.superseded
    return report.model_dump()


def _accepted_rows(
    checked: CheckedLoad, chunks: list[SpooledChunk], staged: dict[int, Staged], fitter: Fitter
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Each batch with its part."""
    for chunk in chunks:
        if staged.get(chunk.number, Staged()).rejected:
            yield from zip(fitter.accepted(chunk, checked.reads[chunk.part]), repeat(chunk.part))
        else:
            yield from ((rows, chunk.part) for rows, _ in wanted_rows(chunk))


def _unless_staged(was_staged: bool) -> Callable[[Rejected], None]:
    def reject(rejected: Rejected) -> None:
        if not was_staged:  # The types were taken from these very rows, so this is a fault of ours.
            raise PermanentError(f"{rejected.reason} Name the column's type in `types`.")

    return reject


def _next_state(
    opened: Opened, checked: CheckedLoad, source: Source, left_out: set[int], advances: bool
) -> StreamState:
    state = opened.state.model_copy(update={"number": checked.load.number, "origin": ""})
    state.mode, state.columns = checked.load.mode, _remembered_columns(opened, checked)
    state = state.model_copy(update=dict(checked.proofs))
    state.key_examples = checked.key_examples
    state.steady_fields = renamed_fields.steady_after(opened, checked.reads, state.columns)
    state.steady_records += checked.rows
    if not advances:  # The next load reads it all again, and must not take any of it for done.
        partial_upserts.forget(state, partial_upserts.overwritten_files(opened, checked))
        return state
    pairs = enumerate(zip(opened.plan.parts, checked.reads, strict=True))
    loaded = [(part, read.facts) for n, (part, read) in pairs if n not in left_out]
    state.delivered, state.memory = checked.delivered, source.remember(opened.window, loaded)
    state.origin = "" if left_out else opened.origin
    if checked.rows and (
        checked.load.number > 1
        or checked.load.mode == "replace"
        or not opened.copy_.params.watermark
    ):
        state.recent_rows = [*state.recent_rows, checked.rows][-RECENT_LOADS:]
    return state


def _remembered_columns(opened: Opened, checked: CheckedLoad) -> list[Column]:
    now = {column.name: column for column in checked.found}
    if checked.load.mode == "replace" and now:
        return list(now.values())
    return list(({column.name: column for column in opened.state.columns} | now).values())


def _report(
    opened: Opened,
    checked: CheckedLoad,
    staged: dict[int, Staged],
    rejected: int,
    rejects: list[str],
) -> Report:
    """As if nothing were written: a row that is neither written nor rejected is skipped."""
    read = sum(each.rows + each.rejected + each.skipped for each in checked.reads)
    output: dict[str, Any] = {"mode": checked.load.mode}
    if len(checked.reads) == 1:
        output |= {k: v for k, v in checked.reads[0].facts.items() if not k.startswith("_")}
    if opened.copy_.params.source_address.holds_files:
        output["files_read"] = len(opened.plan.parts)
    if opened.copy_.extension:
        output["bytes_read"] = sum(chunk.bytes for chunk in checked.chunks)
    shown = checked.load.columns[:_COLUMNS_SHOWN]
    facts = {
        "since": opened.window.since,
        "types": {redact(column.name): type_text(column) for column in shown},
        "new_columns": checked.added,
        "expectations": checked.expectations,
        "ignored_columns": checked.ignored,
        "rounded": sum(each.rounded for each in staged.values()),
    }
    output |= {name: value for name, value in facts.items() if value}
    notes = [opened.plan.note, *[n for r in checked.reads if (n := r.facts.get("note"))][:_NAMED]]
    notes += [f"New columns: {', '.join(checked.added)}."] * bool(checked.added)
    notes += [f"Columns left out: {', '.join(checked.ignored)}."] * bool(checked.ignored)
    notes += [f"Rows that a later date has replaced: {checked.outdated:,}."] * bool(
        checked.outdated
    )
    notes += [f"Values rounded: {facts['rounded']:,}."] * bool(facts["rounded"])
    output["note"] = " ".join(filter(None, notes))
    files = [path for each in checked.reads for path in each.rejects] + rejects
    return Report(
        rows_read=read,
        rows_rejected=rejected,
        rows_skipped=read - rejected,
        output=output,
        rejects=files,
        first_reason=_first(checked, staged) if rejected else None,
    )


def _with_written(report: Report, written: Written, state: StreamState) -> Report:
    output = report.output | written.output
    notes = [report.output["note"], written.output.get("note")]
    if written.superseded:
        notes.append(
            f"{written.superseded:,} of the rows were superseded by a newer one with the same key."
        )
    if mark := state.delivered.watermark:
        output["watermark"] = mark
        notes.append(f"The watermark is at {mark}.")
    output["note"] = " ".join(filter(None, notes))
    counts = {"rows_written": written.rows, "rows_skipped": report.rows_skipped - written.rows}
    return report.model_copy(update=counts | {"output": output, "files": written.files})


def _faults(
    opened: Opened, left_out: set[int], errors: dict[int, str], report: Report
) -> str | None:
    if not left_out:
        return None
    parts = opened.plan.parts
    if not all(parts[n].stands_alone for n in left_out):
        return (
            f"{report.rows_rejected:,} of {report.rows_read:,} rows were rejected, so nothing was "
            f"written. {_where(report)} To load the others, set allow_rejects."
        )
    causes = [errors.get(n, f"{parts[n]}: it has rejected rows.") for n in sorted(left_out)]
    where = f" {_where(report)}" if report.rejects else ""
    return (
        f"{count_of(len(left_out), 'file')} of {len(parts):,} could not be loaded. "
        f"{' '.join(causes[:_NAMED])}{where}"
    )


def _where(report: Report) -> str:
    return (
        f"The reasons are in {', '.join(report.rejects[:_NAMED])}. The first: {report.first_reason}"
    )


def _first(checked: CheckedLoad, staged: dict[int, Staged]) -> str:
    reasons = [read.first_reason for read in checked.reads]
    reasons += [each.first_reason for _, each in sorted(staged.items())]
    return next(filter(None, reasons), "a line could not be read as a row.")
