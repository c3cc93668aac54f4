"""When a file's elements arrived, and what its calls were about: what orders it among others."""

import time
from collections.abc import Iterable, Sequence
from typing import Any
from zlib import crc32

import msgspec

from shared.data.columns import Column, Value
from shared.sql.base import Row
from shared.sql.names import fold

Bounds = dict[str, tuple[Any, ...]]
"""By argument, the least and greatest value passed and, while they are few, a checksum of each."""

_MOST_SPANS = 20
_MOST_VALUES = 100
_TEXT_KEPT = 20
INSTANT = 1e-6
"""Enough to put one file's spans just before or after another's, and past no others."""


class Span(msgspec.Struct, frozen=True, array_like=True):
    """The elements from `start` on, and between which Unix times they first arrived."""

    start: int = 0
    since: float = 0
    until: float = 0
    run_id: str = ""
    """The run that recorded them, while the file is as that run found it."""


class History(msgspec.Struct, frozen=True):
    """The defaults stand for a file that was loaded before this was recorded."""

    spans: tuple[Span, ...] = (Span(),)
    """One more each time that the file grows."""
    bounds: Bounds | None = None
    replaced: float = 0
    """The last `until` of the files that were at this path before."""
    is_unread: bool = False
    failed: float = 0
    """When a version that follows the recorded one was first found unreadable."""

    @property
    def until(self) -> float:
        return self.spans[-1].until

    def span_at(self, position: int) -> Span:
        return next(span for span in reversed(self.spans) if span.start <= position)


def arriving(start: int = 0, run_id: str = "") -> Span:
    now = time.time()
    return Span(start, now, now, run_id)


def next_spans(
    spans: Sequence[Span], old: list[bytes], new: list[bytes], added: int, run_id: str
) -> tuple[Span, ...]:
    """The spans of `old` as they lie in `new`, whose elements are new from position `added` on."""
    if not added:
        return (arriving(0, run_id),)
    kept = [Span(0, spans[0].since, spans[0].until)]
    only_grew = new[: len(old)] == old
    for left, span in zip(range(len(spans) - 1, 0, -1), spans[1:], strict=True):
        start = span.start if only_grew else _moved_to(span.start, old, new)
        if kept[-1].start < start < added and left < _MOST_SPANS:
            kept.append(Span(start, span.since, span.until))
        else:
            kept[-1] = msgspec.structs.replace(kept[-1], until=span.until)
    return (*kept, arriving(added, run_id)) if added < len(new) else tuple(kept)


def arrived_at(history: History, time: float) -> History:
    """With the elements that have only now been read dated back to `time`, unless that is 0."""
    *earlier, last = history.spans
    spans = (*earlier, Span(last.start, time, time) if 0 < time < last.since else last)
    return msgspec.structs.replace(history, spans=spans)


def shifted(spans: Sequence[Span], seconds: float) -> tuple[Span, ...]:
    return tuple(Span(span.start, span.since + seconds, span.until + seconds) for span in spans)


def _moved_to(start: int, old: list[bytes], new: list[bytes]) -> int:
    """Where a boundary between two elements now is, or 0 if neither of them shows it."""
    for before in (0, 1):
        element = old[start - before]
        if old.count(element) == new.count(element) == 1:
            return new.index(element) + before
    return 0


def widened(bounds: Bounds, arguments: Sequence[Column], rows: Sequence[Row]) -> Bounds:
    found = dict(bounds)
    for argument, column in zip(arguments, zip(*rows, strict=True), strict=True):
        if values := _ordered(argument, set(column) - {None}):
            old = bounds.get(argument.name, (None, None, []))
            ends = values + [end for end in old[:2] if type(end) is type(values[0])]
            found[argument.name] = min(ends), max(ends)
            if len(old) > 2 and len(values) <= _MOST_VALUES:
                checksums = sorted({*old[2], *map(_checksum, values)})
                found[argument.name] += (checksums,) * (len(checksums) <= _MOST_VALUES)
    return found


def is_within(bounds: Bounds, argument: Column, value: Value) -> bool:
    """False only if no call can have had this value."""
    if value is None or argument.name not in bounds:
        return True
    (least, greatest, *each), (own,) = bounds[argument.name], _ordered(argument, [value])
    if type(least) is not type(own):
        return True
    return least <= own <= greatest and (not each or _checksum(own) in each[0])


def as_ranges(bounds: Bounds | None) -> Bounds | None:
    return bounds and {name: known[:2] for name, known in bounds.items()}


def _checksum(value: Any) -> int:
    return crc32(str(value or 0).encode())  # So that -0.0 is 0.0.


def _ordered(argument: Column, values: Iterable[Any]) -> list[Any]:
    """Text is kept in hexadecimal, as the table's column holds only ASCII."""
    if argument.kind == "text":
        return [fold(value).encode(errors="replace")[:_TEXT_KEPT].hex() for value in values]
    return list(values)
