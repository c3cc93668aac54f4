"""Each date of a source can be a stream of its own. This is what they have in common."""

from datetime import date
from decimal import Decimal
from heapq import nlargest

from shared.copy.dated_targets import is_shared_by_dates, period_of
from shared.copy.model import Copy, Load, Sink
from shared.copy.proofs import Proofs
from shared.copy.sources.named_days import ends_of_any_date, is_dated
from shared.copy.stream_state import Delivered, LoadingStep, StreamState, state_of
from shared.copy.streams import Stream
from shared.data.digests import fingerprint
from shared.documents import Documents

_ROWS_KEPT = 20
_NAMES_KEPT = 200


class DatedLoad(Proofs):
    stream: str
    run_date: date
    mode: str
    recent_rows: list[int]
    column_names: list[str] = []
    loaded_by: LoadingStep | None = None
    newest: Delivered = Delivered()
    """Of appended files: a few of its rows, which another date's file must not repeat."""


_last_loads = Documents("dated-load", DatedLoad)


def follow_last_date(
    copy: Copy, stream: Stream, load: Load, state: StreamState, sink: Sink
) -> None:
    """The last date's rows are this copy's own, and so are its counts, formats and columns."""
    if last := _last_load(copy, stream):
        if copy.params.expect.max_drop is not None:
            state.recent_rows = state.recent_rows or last.recent_rows
        here = last_in_target(copy, stream)
        before = here or last
        load.follows = before.stream if load.mode == before.mode == "replace" else ""
        if last.stream != stream.id:
            state.learn(last)
        is_table = copy.params.target_address.kind == "sql"
        if is_table and here and here.stream != stream.id and load.mode == here.mode == "upsert":
            earlier = state_of(sink.last_commit(here.stream))  # Empty if the table was dropped.
            state.columns = list({c.name: c for c in [*state.columns, *earlier.columns]}.values())
            state.key_examples |= earlier.key_examples
            state.steady_fields = earlier.steady_fields
            state.steady_records = earlier.steady_records


def note_date(copy: Copy, stream: Stream, state: StreamState) -> None:
    if name := _name(copy, stream):
        day, mode = copy.params.run_date, copy.params.write_mode
        last = DatedLoad(stream=stream.id, run_date=day, mode=mode, recent_rows=state.recent_rows)
        last.learn(state)
        last.column_names = [column.name for column in state.columns[:_NAMES_KEPT]]
        last.loaded_by = LoadingStep.of(copy)
        params, delivered, in_target = copy.params, state.delivered, name_in_target(copy, stream)
        if mode == "append" and params.source_address.holds_files and in_target:
            ranked = (row for row in delivered.rows if row[0])
            rows = nlargest(_ROWS_KEPT, ranked, key=lambda row: Decimal(row[0] or 0))
            last.newest = Delivered(rows=rows, layouts=delivered.layouts, shape=delivered.shape)
            last.newest.readings = delivered.readings
        for each in {name, in_target or name}:
            _last_loads.update(each, lambda _: last)


def other_date(copy: Copy, stream: Stream) -> DatedLoad | None:
    last = _last_load(copy, stream)
    return last if last and last.stream != stream.id else None


def last_in_target(copy: Copy, stream: Stream) -> DatedLoad | None:
    """Of the dates that share this one's target."""
    return _last_loads.get(name) if (name := name_in_target(copy, stream)) else None


def _last_load(copy: Copy, stream: Stream) -> DatedLoad | None:
    return _last_loads.get(name) if (name := _name(copy, stream)) else None


def name_in_target(copy: Copy, stream: Stream) -> str | None:
    target, day = copy.params.target, copy.params.run_date
    return _name(copy, stream, *period_of(target, day)) if is_shared_by_dates(target) else None


def _name(copy: Copy, stream: Stream, *period: str) -> str | None:
    if copy.extension or not is_dated(copy):
        return None
    ends = ends_of_any_date(copy, stream.ends)
    return f"{copy.pipeline}/{fingerprint(copy.step, ends, stream.section, *period)}"
