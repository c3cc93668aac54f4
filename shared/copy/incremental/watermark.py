"""Incremental loads: the highest value of a field so far, kept from run to run."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from shared.errors import UsageError

_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(?::\d\d)?([.,]\d+)?(.*))?")
_OVERLAP = re.compile(r"(\d{1,15}) ?([smhd]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_WESTERNMOST = timedelta(hours=12)  # A time with no zone may be this far behind UTC.
_EASTERNMOST = timedelta(hours=14)
_CLOCK_SKEW = timedelta(minutes=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def rank(text: str) -> tuple[bool, Decimal]:
    """Whether a value is a time, and its order. As text, 10 is before 9 and zones are ignored."""
    if _NUMBER.fullmatch(text):
        return False, Decimal(text)
    with suppress(ValueError):
        if _TIME.fullmatch(text):
            moment = datetime.fromisoformat(text)
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
            return True, Decimal(since // timedelta(microseconds=1))
    raise UsageError(
        f"{text[:80]!r} can't be a watermark. It must be a number, or a date or time such as "
        "2026-03-01T09:30:00Z."
    )


def overlap_amount(overlap: str) -> int:
    found = _OVERLAP.fullmatch(overlap)
    if not found:
        raise UsageError("give a whole number, or a time such as 30s, 10m, 2h or 1d")
    return int(found[1]) * _SECONDS[found[2]]


def as_time(value: str | None) -> datetime | None:
    """The time that a watermark stands for, if it is one. With no zone it is taken as UTC."""
    if value is None:
        return None
    is_time, number = rank(value)
    ticks = 10**6 if is_time else _ticks_a_second(number)
    try:
        return _EPOCH + timedelta(seconds=float(number / ticks)) if ticks else None
    except OverflowError:
        return None


def higher(one: str | None, other: str | None) -> str | None:
    return max(filter(None, [one, other]), key=rank, default=None)


def earliest(starts: list[str | None]) -> str | None:
    """None, the very beginning, is below them all."""
    return None if None in starts else min(filter(None, starts), key=rank)


def start_of(mark: str, overlap: str, lag: float = 0) -> str:
    """Where the next load starts, in the format of `mark`: always at least a little below it."""
    amount = overlap_amount(overlap)
    if _NUMBER.fullmatch(mark):
        number = Decimal(mark)
        below = max(amount, 1) + int(lag * _ticks_a_second(number))
        return f"{number - below if number <= 0 else max(number - below, Decimal(0)):f}"
    least = _SECONDS["d"] if len(mark) == len("2026-03-01") else 1
    try:
        moment = datetime.fromisoformat(mark) - timedelta(seconds=max(amount, least) + int(lag))
    except OverflowError:  # .NET writes "never" as 0001-01-01.
        moment = datetime.min.replace(tzinfo=UTC)
    return _spelt_like(mark, moment)


def ceiling(value: str, started: datetime) -> Decimal | None:
    """The highest rank that a value like this can truly have had when the run started."""
    is_time, number = rank(value)
    if not is_time:
        ticks = _ticks_a_second(number)
        return Decimal(int(started.timestamp() * ticks)) if ticks else None
    is_zoned = datetime.fromisoformat(value).tzinfo is not None
    return rank((started if is_zoned else started - _WESTERNMOST).isoformat())[1]


def future_from(mark: str, now: datetime) -> Decimal | None:
    """The rank from which values like `mark` are in the future, whatever their zone."""
    is_time, number = rank(mark)
    is_local = is_time and datetime.fromisoformat(mark).tzinfo is None
    limit = ceiling(mark, now + _CLOCK_SKEW + (_WESTERNMOST + _EASTERNMOST) * is_local)
    return limit if is_time or (limit and number < limit) else None  # Such a number is an id.


def is_stale(new: str, stored: str, future: str | None) -> bool:
    """Whether a row is older than the target's. Never if either has no valid watermark."""
    with suppress(UsageError):
        (is_time, ours), (was_time, theirs) = rank(new), rank(stored)
        return is_time == was_time and ours < theirs and not (future and theirs >= Decimal(future))
    return False


def highest_believed(values: list[str], mark: str | None, started: datetime) -> str | None:
    """One row dated far ahead must not shut out all the others, so it moves no watermark."""
    ceilings = {value: ceiling(value, started) for value in values}
    past = [v for v, limit in ceilings.items() if limit is None or rank(v)[1] <= limit]
    if past or not values:
        return max(past, key=rank, default=None)
    lowest = min(values, key=rank)
    if rank(lowest)[0]:
        is_zoned = (zone := datetime.fromisoformat(lowest).tzinfo) is not None
        now = started.astimezone(zone) if is_zoned else started - _WESTERNMOST
        # Less than a day ahead is a zone or a fast clock. More tells nothing of the source's time.
        is_absurd = rank(lowest)[1] > rank((started + timedelta(days=1)).isoformat())[1]
        return None if mark or is_absurd else _spelt_like(lowest, now)
    # Numbers that have all along been past the Unix time are ids.
    limit = ceilings[lowest] or 0
    return max(values, key=rank) if mark is None or rank(mark)[1] > limit else None


def _ticks_a_second(number: Decimal) -> int:
    """For a number that could be a Unix time from 2001 on, its unit. Otherwise 0."""
    return next((ticks for ticks in (1, 10**3, 10**6) if 10**9 <= number / ticks < 10**12), 0)


def _spelt_like(model: str, moment: datetime) -> str:
    found = _TIME.fullmatch(model)
    if not found or not found[1]:
        return moment.date().isoformat()
    separator, fraction, zone = found.groups("")
    zeros = fraction[:1] + "0" * (len(fraction) - 1)
    return f"{moment.date()}{separator}{moment:%H:%M:%S}{zeros}{zone}"
