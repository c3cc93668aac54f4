"""The start of a load: where it begins, given what its stream has committed."""

from decimal import Decimal

from pydantic import BaseModel

from shared import settings
from shared.copy import streams
from shared.copy.incremental import legacy_watermarks, reseeding, watermark
from shared.copy.model import Copy, Load, Plan, Receipt, Source, Target, Window
from shared.copy.stream_state import Delivered, StreamState
from shared.copy.streams import Stream
from shared.copy.upserts import partial_upserts
from shared.errors import PermanentError


class Opened(BaseModel):
    """What every activity of a load needs."""

    copy_: Copy
    load: Load
    key: str
    stream: Stream
    state: StreamState
    window: Window
    plan: Plan
    origin: str
    backfill: bool
    old_key: str | None = None
    """Of the watermark from release 0.1 that this load takes over."""
    must_commit: bool = False
    """Its state has news for the next load, even if it has nothing to read."""

    @property
    def loads_again(self) -> bool:
        """Whether the operator has said what it is to load."""
        asked = self.copy_.params.reload or self.stream.request or self.stream.answer == "refill"
        return bool(asked or self.window.refills)

    @property
    def keeps_newer_rows(self) -> bool:
        """Not when it loads afresh, as the source may have been restored to an earlier state."""
        params = self.copy_.params
        has_loaded = self.load.previous or self.old_key
        delivered = self.state.delivered  # A backfill gives it a shape, but no watermark.
        is_afresh = has_loaded and not (
            delivered.watermark or delivered.shape or self.window.refills
        )
        is_upsert = self.load.mode == "upsert" and bool(params.watermark)
        return is_upsert and not (params.reload or is_afresh)


def new_load(copy: Copy, stream: Stream, load_id: str) -> Load:
    return Load(
        id=load_id,
        stream=stream.id,
        owner=streams.owner_of(copy, stream.ends),
        number=0,
        previous=None,
        began=settings.now(),
        mode=copy.params.write_mode,
        spares_others=copy.params.mode is None,
    )


def starting_point(
    copy: Copy,
    stream: Stream,
    load: Load,
    receipt: Receipt | None,
    state: StreamState,
    target: Target | None,
    old_mark: str | None,
    *,
    refills: bool,
) -> tuple[Load, Window]:
    """Changes `state`. `old_mark` is the watermark that format 1 kept for this copy, if any."""
    params = copy.params
    fields = {"number": state.number + 1, "previous": receipt and receipt.load}
    load = load.model_copy(update=fields | {"began": settings.now()})
    request = stream.request if stream.request and stream.request.id != state.request else None
    state.request = request.id if request else state.request
    afresh = params.reload or (request is not None and request.value is None)
    if receipt is None and old_mark:
        state.delivered = Delivered(watermark=old_mark, through=str(watermark.rank(old_mark)[1]))
    elif receipt is None and load.mode == "append" and _replaces_old_files(copy):
        load.starts_afresh = True
    if not (afresh or request) and _becomes_incremental(copy, state):
        afresh = _last_load_can_give_way(copy, state)
    only_new = not (afresh or refills or load.mode == "replace")
    if not only_new:
        has_rows_there = bool(receipt or old_mark) and not refills
        load.starts_afresh |= load.mode == "append" and has_rows_there
        if load.starts_afresh and params.reload and not (target and target.is_empty):
            _check_keeps_history(copy, state.delivered)
        state.delivered, state.filled = Delivered(), None
        state.highest_left = state.kept_at = None
    elif request and request.value:
        only_new = _is_forward(state.delivered, request.value)
        state.delivered, state.highest_left = _moved(state.delivered, request.value, load), None
    if partial_upserts.writes_as_it_goes(copy):
        partial_upserts.forget_if_cut_off(state, load)
    _check_target(copy, load, state, target)
    since = params.since
    if (mark := state.delivered.watermark) and not (request and request.value):
        since = watermark.start_of(mark, params.overlap, state.delivered.lag)
    elif mark:
        since = mark
    since = watermark.earliest([since, state.highest_left or since, *state.delivered.held.values()])
    window = Window(since=since, only_new=only_new, memory=state.memory, refills=refills)
    window.reached = reseeding.reached(state.delivered)
    window.target_columns = [column.name for column in target.columns] if target else None
    window.json_columns = _json_columns(copy, load, target)
    return load, window


def _json_columns(copy: Copy, load: Load, target: Target | None) -> list[str]:
    """Not those that this copy only inferred, nor `doc` in a table that has `doc.id` too."""
    if target is None or target.made_by in (load.owner, streams.owner_of(copy)):
        return []
    names = [column.name for column in target.columns]
    found = (column.name for column in target.columns if column.kind == "json")
    return [name for name in found if not any(other.startswith(f"{name}.") for other in names)]


def _replaces_old_files(copy: Copy) -> bool:
    """Release 0.1 may have appended to the target, under parameters that have changed since."""
    params = copy.params
    if not (params.watermark and params.source.startswith("api:") and params.target[:5] == "lake:"):
        return False
    if params.reload:
        return bool(legacy_watermarks.watermarks_in(copy.pipeline))
    return legacy_watermarks.is_reset_unclaimed(copy.pipeline)


def _becomes_incremental(copy: Copy, state: StreamState) -> bool:
    """Whether it would append, from the start, rows that loads with no watermark delivered."""
    params, delivered = copy.params, state.delivered
    if params.write_mode != "append" or not params.watermark or params.since:
        return False
    return bool(state.recent_rows) and not (delivered.watermark or delivered.shape)


def _last_load_can_give_way(copy: Copy, state: StreamState) -> bool:
    if state.mode == "replace":
        return True
    if copy.params.source_address.holds_files:  # It knows the files that it has loaded.
        return False
    raise PermanentError(
        f"Earlier loads into {copy.params.target} had no watermark, so this one would add their "
        "rows again. Say where it starts with since, or load everything afresh with reload=true."
    )


def _check_keeps_history(copy: Copy, delivered: Delivered) -> None:
    """A reload replaces all that was appended, and not only the rows from `since` on."""
    if not (since := copy.params.since):
        return
    start, first = watermark.rank(since)[1], delivered.wanted_from
    has_forgotten = delivered.floor not in (None, first) and not (first and Decimal(first) >= start)
    if has_forgotten or any(rank and Decimal(rank) < start for rank, _ in delivered.rows):
        command = f"lakefeed watermark {copy.pipeline}"
        raise PermanentError(
            f"This reload would remove the rows from before {since} from {copy.params.target}. "
            f"Leave out `since` to reload them too. To only add what was missed, run `{command} "
            f"--set {since}`. To drop them, run `{command} --reset`, and load without reload."
        )


def _is_forward(delivered: Delivered, value: str) -> bool:
    mark = delivered.watermark
    return mark is None or watermark.rank(mark)[1] < watermark.rank(value)[1]


def _moved(delivered: Delivered, value: str, load: Load) -> Delivered:
    rank = watermark.rank(value)[1]
    if load.mode == "upsert" or _is_forward(delivered, value):
        return Delivered(watermark=value)
    if rank < Decimal(delivered.floor or delivered.through or rank):
        raise PermanentError(
            f"The watermark was set back to {value}, further than the stream remembers its rows, "
            "so they would be added twice. Set it later, or reset it to load everything afresh."
        )
    return delivered.model_copy(update={"watermark": value})


def _check_target(copy: Copy, load: Load, state: StreamState, target: Target | None) -> None:
    if target is None or target.is_empty:
        return
    replaces_unasked = load.mode == "replace" and copy.params.mode is None
    if replaces_unasked and state.mode in ("append", "upsert"):
        raise PermanentError(
            f"The last load into {copy.params.target} was an {state.mode}, and this one would drop "
            "all of its rows. Give the key, watermark or mode of that load, or set mode=replace."
        )
    if target.made_by in (load.owner, streams.owner_of(copy)):
        return
    if replaces_unasked:
        raise PermanentError(
            f"{copy.params.target} has rows, and is not this copy's own table. Set mode to replace "
            "or append, or give key to upsert. If it is for staging, empty it in an earlier step."
        )
    if load.starts_afresh:
        raise PermanentError(
            f"Loading everything again would double the rows of {copy.params.target}. Empty it "
            "first, run once with mode=replace, or give key to upsert."
        )


def plan_of(
    copy: Copy, key: str, stream: Stream, source: Source, window: Window, state: StreamState
) -> Plan:
    plan = source.plan(window)
    reseeding.check_numbers(copy, key, stream, source, state, plan.fallen)
    if plan.gains_columns:
        partial_upserts.forget(state, [])
    if plan.reads_all:
        window.since = copy.params.since
    if window.refills:
        note = "The target was found empty, so the load starts from the beginning."
        plan.note = " ".join(filter(None, [note, plan.note]))
    if plan.memory is not None:
        window.memory, plan.memory = plan.memory, None
    if copy.params.write_mode != "append" or copy.params.watermark or not window.only_new:
        # They commit together, or a later load would reorder them, and a reload drop a file's rows.
        for part in plan.parts:
            part.stands_alone = False
    return plan
