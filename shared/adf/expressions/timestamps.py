"""Timestamps as .NET keeps them: to a ten-millionth of a second, in UTC or in no stated zone."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from shared import settings
from shared.adf.expressions.errors import ExpressionError
from shared.adf.properties import member
from shared.data.date_formats import CULTURES, formatted
from shared.data.dates import add_months, parse_timestamp
from shared.errors import UsageError

_TICKS_A_SECOND = 10_000_000
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_MONTHS = {"month": 1, "year": 12}
_ZONE = re.compile(r"(?i):[\d.,]+\s*(?:[ap]m)?\s*(z|utc|gmt)?([+-][\d:]+)?$")
_YEAR_AND_MONTH = re.compile(r"\d{4}[-/]\d\d?")
_LONGEST_TIMESTAMP = 100


class Timestamp(NamedTuple):
    clock: datetime
    """To the second, without a zone."""
    fraction: int
    """In ticks of 100 ns."""
    suffix: str
    """Z, nothing, or +00:00 for a time that came with an offset: ADF's servers are on UTC."""

    def ticks(self) -> int:
        seconds = (self.clock - datetime.min) // timedelta(seconds=1)  # noqa: DTZ901
        return seconds * _TICKS_A_SECOND + self.fraction

    def as_datetime(self) -> datetime:
        return self.clock.replace(microsecond=self.fraction // 10, tzinfo=UTC)

    def plus(self, count: int, unit: str) -> "Timestamp":
        unit, clock = unit.lower(), self.clock
        if unit not in _SECONDS and unit not in _MONTHS:
            raise ExpressionError("The unit is Second, Minute, Hour, Day, Week, Month or Year.")
        try:
            if unit in _SECONDS:
                return self._replace(clock=clock + timedelta(seconds=count * _SECONDS[unit]))
            return self._replace(clock=add_months(clock, count * _MONTHS[unit]))
        except (OverflowError, ValueError):
            raise _out_of_range() from None

    def converted(self, source: str, destination: str) -> "Timestamp":
        origin, target = windows_zone(source), windows_zone(destination)
        if self.suffix == "Z" and origin is not UTC:
            raise ExpressionError(
                "The timestamp ends in Z, so its source time zone must be UTC. "
                "Or remove the Z with formatDateTime(…, 's')."
            )
        origin = UTC if self.suffix else origin
        try:
            # Of an hour that the clocks repeat, .NET takes the second, which is standard time.
            instant = self.clock.replace(tzinfo=origin, fold=1).astimezone(UTC)
            if instant.astimezone(origin).replace(tzinfo=None) != self.clock:
                raise ExpressionError("The clocks skip that time in the source time zone.")
            clock = instant.astimezone(target).replace(tzinfo=None)
        except OverflowError:
            raise _out_of_range() from None
        return Timestamp(clock, self.fraction, "Z" if target is UTC else "")


def timestamp_of(timestamp: datetime) -> Timestamp:
    """A time without a zone is taken as UTC."""
    utc = timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp
    return Timestamp(utc.replace(microsecond=0, tzinfo=None), utc.microsecond * 10, "Z")


def format_timestamp(timestamp: Timestamp, pattern: str, locale: str = "en-US") -> str:
    if not (culture := member(CULTURES, locale or "en-US")):
        raise ExpressionError(f"The locale must be one of {', '.join(CULTURES)}.")
    try:
        return formatted(*timestamp, pattern, culture)
    except UsageError as error:
        raise ExpressionError(str(error)) from None


def round_trip_text(timestamp: datetime | None) -> str | None:
    """In .NET's format `o`, as ADF writes the times of runs and triggers."""
    return f"{timestamp.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z" if timestamp else None


def read_timestamp(text: str) -> Timestamp:
    text = text.strip()
    if _YEAR_AND_MONTH.fullmatch(text):
        text += "-01"
    iso = parse_timestamp(text, "mdy") if len(text) <= _LONGEST_TIMESTAMP else None
    if iso is None:
        raise ExpressionError(
            "The string is not a timestamp. "
            "Write it as 2024-03-15T13:30:00Z, or with the month first, as 03/15/2024 13:30:00."
        )
    seconds, _, fraction = iso.partition(".")
    zone = _ZONE.search(text)
    suffix = "" if not zone else "+00:00" if zone[2] else "Z" if zone[1] else ""
    return Timestamp(datetime.fromisoformat(seconds), int(fraction[:7].ljust(7, "0")), suffix)


@lru_cache(maxsize=256)
def windows_zone(name: str) -> tzinfo:
    """The zone that Windows knows by `name`, with its daylight saving."""
    if name.strip().lower() in ("utc", "coordinated universal time"):
        return UTC
    if zone := settings.windows_zone(name):
        return zone
    raise ExpressionError(
        "The time zone is not one of Windows' names, such as UTC or W. Europe Standard Time."
    )


def _out_of_range() -> ExpressionError:
    return ExpressionError("The result is outside the years 1 to 9999.")
