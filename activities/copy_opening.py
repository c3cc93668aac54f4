"""The first phase of a load: it takes its turn, plans what to read, and refuses what would harm."""

from datetime import date
from functools import cache, partial
from typing import NamedTuple

from activities.copy_locks import load_id, wait_for_lock
from activities.deleted_rows import (
    refuse_losing_rows,
    refuse_merging_old_files,
    start_again_after_deletions,
)
from activities.double_inserts import refuse_inserting_again
from activities.emptied_targets import EmptiedTarget
from activities.job import Job
from activities.late_dates import refuse_replacing_later_date
from activities.rows_left_behind import refuse_rows_left_behind
from activities.snapshots import refuse_second_snapshot
from activities.surrounding_steps import StepsAround, steps_around_copy
from shared import usage
from shared.copy import connectors, dated_loads, opening, rolling_windows, streams
from shared.copy.files import appended_files
from shared.copy.incremental import legacy_watermarks
from shared.copy.model import Copy, Load, Receipt, Sink, Source
from shared.copy.opening import Opened
from shared.copy.sinks import file_losses
from shared.copy.sql_addresses import target_table
from shared.copy.stream_state import LoadingStep, StreamState, state_of
from shared.copy.streams import Stream
from shared.copy.upserts import waiting_files
from shared.data.digests import fingerprint
from shared.runs import ledger
from shared.runs.double_appends import refuse_appending_twice
from shared.runs.gone_files import removed_in
from shared.runs.shared_tables import runs_that_cleared


class _Turn(NamedTuple):
    """A stream as a load finds it, once it has the lock."""

    key: str
    stream: Stream
    load: Load
    receipt: Receipt | None
    state: StreamState
    origin: str


def open_load(job: Job, copy: Copy, old_key: str | None) -> Opened | StreamState:
    """Gives the stream's state instead if this run has committed the load already."""
    source, sink = connectors.open_source(copy), connectors.open_sink(copy)
    turn = _take_turn(job, copy, source, sink)
    if _cannot_tell_new_rows(copy):
        if turn.state.origin == turn.origin:
            return turn.state
        if copy.params.target_address.kind == "sql" and not copy.params.reload:
            refuse_appending_twice(job.run.id, job.position, target_table(copy))
    around = partial(steps_around_copy, job)
    opened = _plan_load(job, copy, around, turn, source, sink, old_key)
    if _cannot_tell_new_rows(copy):
        refuse_second_snapshot(opened, sink)
    refuse_merging_old_files(job, opened, around)
    if not job.only_puts_back:
        refuse_inserting_again(opened, around)
    refuse_rows_left_behind(opened, around)
    appended_files.refuse_those_of_others(copy, opened.stream, sink, opened.plan)
    return opened


def _take_turn(job: Job, copy: Copy, source: Source, sink: Sink) -> _Turn:
    ends = streams.resolved_ends(copy)
    _, stream = streams.find_stream(copy, source, ends)
    load = opening.new_load(copy, stream, load_id(job))
    wait_for_lock(job, f"stream {stream.id}", copy, load)
    key, stream = streams.find_stream(copy, source, ends)  # The last load may have changed it.
    receipt, first = sink.last_commit(stream.id), ledger.first_run(ledger.get_run(job.run.id))
    cleared = runs_that_cleared(job.run.rerun_of, job.position)
    origin = fingerprint(first.id, job.path, job.input_hash, *cleared)
    return _Turn(key, stream, load, receipt, state_of(receipt), origin)


def _knows_files(copy: Copy) -> bool:
    return copy.params.source_address.holds_files and not copy.extension


def _cannot_tell_new_rows(copy: Copy) -> bool:
    """Whether it appends with no watermark or record of files."""
    if copy.params.write_mode != "append" or (copy.extension and copy.extension.replaces):
        return False
    return not (copy.params.watermark or _knows_files(copy))


def _has_lost_files(copy: Copy, turn: _Turn) -> bool:
    if not copy.params.target_address.holds_files:
        return False
    last = turn.state.loaded_by
    removed = cache(lambda: removed_in(last.run_id) if last else set())
    return file_losses.must_refill(
        copy, turn.key, turn.stream, turn.state, lambda path: usage.name_mark(path) in removed()
    )


def _plan_load(
    job: Job,
    copy: Copy,
    around: StepsAround,
    turn: _Turn,
    source: Source,
    sink: Sink,
    old_key: str | None,
) -> Opened:
    """Changes the turn's stream and state."""
    key, stream, load, receipt, state, origin = turn
    if mark := legacy_watermarks.watermark_at(old_key):
        stream.request = stream.request or mark.request
    if job.run.backfill:  # What the operator has asked of the watermark waits for a real load.
        stream.request = None
    old, target = mark.value if mark else None, sink.target()
    lost_files = _has_lost_files(copy, turn)
    if copy.params.target_address.holds_files:
        state.loaded_by = LoadingStep.of(copy)
    deletions, starts_again = start_again_after_deletions(job, copy, around, state, target)
    emptied = EmptiedTarget(job, copy, key, stream, state, target)
    load, window = opening.starting_point(
        copy, stream, load, receipt, state, target, old, refills=emptied.settle(load) or lost_files
    )
    dated_loads.follow_last_date(copy, stream, load, state, sink)
    refuse_replacing_later_date(copy, around, stream, load, target)
    if window.only_new and not job.run.backfill:
        rolling_windows.refuse_gap(copy, stream)
    must_commit = emptied.begin(load.began)
    if _knows_files(copy):
        window.memory = state.memory
        window.waiting = waiting_files.still_waiting(copy, stream.id, window)
    plan = opening.plan_of(copy, key, stream, source, window, state)
    for part in plan.parts if starts_again else ():  # Or some would stay staged, for another day.
        part.stands_alone = False
    opened = Opened(
        copy_=copy,
        load=load,
        key=key,
        stream=stream,
        state=state,
        window=window,
        plan=plan,
        origin=origin,
        backfill=job.run.backfill,
        old_key=old_key,
        must_commit=must_commit,
    )
    refuse_losing_rows(opened, deletions)
    state.last_date = max(state.last_date or date.min, copy.params.run_date)
    return opened
