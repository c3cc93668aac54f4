"""A table whose highest number has fallen below the watermark.

If its newest rows were only deleted, nothing is wrong. If it was reseeded or restored, it gives out
the same numbers again, and no load would read those rows.
"""

from contextlib import closing
from decimal import Decimal

from shared.copy import streams
from shared.copy.incremental import watermark
from shared.copy.model import Copy, Fallen, Part, Source, Window
from shared.copy.stream_state import Delivered, StreamState
from shared.copy.streams import Stream
from shared.errors import PermanentError


def reached(delivered: Delivered) -> str | None:
    """The watermark, if a row has had it. An operator may have set it above them all."""
    mark = delivered.watermark
    if not (mark and delivered.shape):
        return None
    is_set = delivered.wanted_from and watermark.rank(mark)[1] <= Decimal(delivered.wanted_from)
    return None if is_set else mark


def check_numbers(
    copy: Copy, key: str, stream: Stream, source: Source, state: StreamState, fallen: Fallen | None
) -> None:
    """Changes `state`. Its question stands until it is answered, even if the numbers catch up."""
    mark, low = state.delivered.watermark, None if stream.request else stream.fell_to
    if fallen is None:
        state.highest_left = None
    elif _may_reuse_numbers(copy, source, state, fallen):
        low = str(fallen.counter or fallen.highest or 0)
    if not (mark and low):
        return
    if stream.answer != "keep":
        streams.note_fall(key, stream, low)
        command = f"lakefeed watermark {copy.pipeline}"
        raise PermanentError(
            f"The source's {copy.params.watermark} went back to {low}, below the watermark "
            f"({mark}), as after a reseed or a restore, so its new rows would be missed. To load "
            f"it afresh, run `{command} --reset`. If no new row has so low a number, run "
            f"`{command} --keep`."
        )
    state.kept_at, state.highest_left = mark, None


def _may_reuse_numbers(copy: Copy, source: Source, state: StreamState, fallen: Fallen) -> bool:
    """With no counter to go by, later loads start at the highest row that is left."""
    mark, left = state.delivered.watermark, state.highest_left
    if fallen.counter is not None:
        return fallen.counter < Decimal(mark or 0) and state.kept_at != mark
    if fallen.highest is None or state.kept_at:
        return False
    state.highest_left = fallen.highest
    is_read = left and Decimal(fallen.highest) >= Decimal(left)  # By this load.
    return not (is_read or _was_delivered(copy, source, state.delivered, fallen.highest))


def _was_delivered(copy: Copy, source: Source, delivered: Delivered, highest: str) -> bool:
    """Whether a row with that number is still as it was loaded."""
    from shared.copy.incremental.deduplication import KnownRows

    rows = (row for row in delivered.rows if row[0] and Decimal(row[0]) == Decimal(highest))
    loaded = {digest.partition(":")[0] for _, digest in rows}
    known, top = KnownRows(copy, delivered, "", []), Part(name="top", spec={"highest": highest})
    with closing(source.read(top, Window(since=highest), None)) as batches:  # type: ignore[type-var]
        return any(loaded.intersection(known.digests(batch.rows)) for batch in batches)
