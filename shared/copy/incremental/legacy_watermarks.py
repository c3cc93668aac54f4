"""The watermarks that release 0.1 kept. A stream takes one over with its first commit."""

from pydantic import BaseModel

from shared.copy import streams
from shared.copy.incremental.watermark import rank
from shared.copy.stream_state import StreamState
from shared.copy.streams import MoveRequest, Stream
from shared.documents import Documents


class LegacyWatermark(BaseModel):
    value: str
    run_id: str
    request: MoveRequest | None = None
    kept_for: tuple[str, str] | None = None
    """Once an operator has kept or moved it, it serves this source and target with any query."""


_marks = Documents("watermark", LegacyWatermark)


def watermarks_in(pipeline: str) -> dict[str, LegacyWatermark]:
    """Those that no load has taken over yet, by key."""
    return dict(_marks.scan(f"{pipeline}/"))


def watermark_at(key: str | None) -> LegacyWatermark | None:
    return _marks.get(key) if key else None


def is_reset_unclaimed(pipeline: str) -> bool:
    """Whether one was reset whose run is purged, so that it may be that of any copy."""
    return any(
        mark.kept_for == ("", "") and mark.request and mark.request.value is None
        for mark in watermarks_in(pipeline).values()
    )


def accept_change(key: str, stream: Stream) -> None:
    kept = {"kept_for": (stream.source, stream.target)}
    _marks.update(key, lambda old: old and old.model_copy(update=kept))


def ask_to_move(key: str, value: str | None, request_id: str) -> None:
    def change(old: LegacyWatermark | None) -> LegacyWatermark | None:
        # Left where it is, the load starts just below it, and so learns the rows that are on it.
        is_no_move = old and value and rank(value) == rank(old.value)
        request = None if is_no_move else MoveRequest(id=request_id, value=value)
        return old and old.model_copy(update={"request": request})

    _marks.update(key, change)


def hand_over(key: str, stream_key: str, state: StreamState) -> None:
    """After a commit. A request that the load did not carry out passes to its stream."""
    mark = watermark_at(key)
    if mark and mark.request and mark.request.id != state.request:
        streams.pass_on(stream_key, mark.request)
    _marks.update(key, lambda _: None)
