"""A copy that reads the last few days must not start after its previous load ended."""

import re
from datetime import date, timedelta

from pydantic import BaseModel

from shared import settings
from shared.copy.dated_loads import name_in_target
from shared.copy.model import Copy
from shared.copy.sources.api_identity import names_a_day
from shared.copy.sources.named_days import days_in
from shared.copy.sources.picked_days import bounds_of, days_picked
from shared.copy.streams import Stream
from shared.documents import Documents
from shared.errors import PermanentError

_COMPARISON = re.compile(r"[<>]=?|\b[lg][te]\b")


class WindowsRead(BaseModel):
    next_day: date
    """The first that no load has read to its end."""


_read = Documents("rolling-window", WindowsRead)


def refuse_gap(copy: Copy, stream: Stream) -> None:
    params = copy.params
    if params.reload or not (window := _window(copy)) or not (name := name_in_target(copy, stream)):
        return
    if (last := _read.get(name)) and last.next_day < (start := window[0]):
        # A bound may leave out its own day, so start one early if the window has room.
        first = last.next_day - timedelta((window[1] - start).days > 2)
        or_skip = " To leave them out, reload this copy once." * (params.write_mode == "upsert")
        raise PermanentError(
            f"This run reads from {start}, but the earlier ones stopped at {last.next_day}, so the "
            "rows in between would never load. Run it first with "
            f"run_date={first + (params.run_date - start)}.{or_skip}"
        )


def note_read(copy: Copy, stream: Stream) -> None:
    if (window := _window(copy)) and (name := name_in_target(copy, stream)):
        end = window[1]
        _read.update(name, lambda old: WindowsRead(next_day=max(end, old.next_day if old else end)))


def _window(copy: Copy) -> tuple[date, date] | None:
    """Its first day, and the first that it doesn't read whole. A snapshot has no window."""
    params, day = copy.params, copy.params.run_date
    if params.write_mode == "replace" or not (params.key or params.watermark):
        return None
    bounds = bounds_of(params)
    if days_picked(params) or not all(names_a_day(found[0]) for _, found in bounds):
        return None
    starts, ends = (
        [_edge(bound, found, day) for bound, found in bounds if bound == side]
        for side in ("lower", "upper")
    )
    if not starts or min(starts) >= day:  # It looks ahead, as for bookings.
        return None
    today = max(settings.today(), day)
    return min(starts), min(max(ends, default=today), today)


def _edge(bound: str | None, found: re.Match[str], run_date: date) -> date:
    """The first day that a lower bound takes, or that an upper bound leaves out."""
    [day] = days_in(found[0], run_date)
    sign = _COMPARISON.findall(found.string[: found.start()])[-1:]
    return day + timedelta(bound == "upper" and sign not in (["<"], ["lt"]))
