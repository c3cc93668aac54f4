"""Functions on timestamps, which are strings going in and coming out."""

from shared.adf.expressions.context import Context
from shared.adf.expressions.functions.registry import function
from shared.adf.expressions.timestamps import (
    Timestamp,
    format_timestamp,
    read_timestamp,
    timestamp_of,
)


def _now(context: Context) -> Timestamp:
    return timestamp_of(context.now())


@function("utcNow")
def _utc_now(context: Context, pattern: str = "o") -> str:
    return format_timestamp(_now(context), pattern)


@function("getFutureTime")
def _future(context: Context, count: int, unit: str, pattern: str = "o") -> str:
    return format_timestamp(_now(context).plus(count, unit), pattern)


@function("getPastTime")
def _past(context: Context, count: int, unit: str, pattern: str = "o") -> str:
    return _future(context, -count, unit, pattern)


@function("formatDateTime")
def _format(text: str, pattern: str = "o", locale: str = "en-US") -> str:
    return format_timestamp(read_timestamp(text), pattern, locale)


@function("addToTime")
def _add(text: str, count: int, unit: str, pattern: str = "o") -> str:
    return format_timestamp(read_timestamp(text).plus(count, unit), pattern)


@function("subtractFromTime")
def _subtract(text: str, count: int, unit: str, pattern: str = "o") -> str:
    return _add(text, -count, unit, pattern)


def _adding(unit: str) -> None:
    @function(f"add{unit}s")
    def body(text: str, count: int, pattern: str = "o") -> str:
        return _add(text, count, unit, pattern)


def _starting(unit: str, **fields: int) -> None:
    @function(f"startOf{unit}")
    def body(text: str, pattern: str = "o") -> str:
        given = read_timestamp(text)
        start = given.clock.replace(**fields)  # type: ignore[arg-type]
        return format_timestamp(Timestamp(start, 0, given.suffix), pattern)


for _unit in ("Second", "Minute", "Hour", "Day"):
    _adding(_unit)
_starting("Hour", minute=0, second=0)
_starting("Day", hour=0, minute=0, second=0)
_starting("Month", day=1, hour=0, minute=0, second=0)


@function("convertTimeZone")
def _convert(text: str, source: str, destination: str, pattern: str = "o") -> str:
    return format_timestamp(read_timestamp(text).converted(source, destination), pattern)


@function("convertFromUtc")
def _from_utc(text: str, destination: str, pattern: str = "o") -> str:
    return _convert(text, "UTC", destination, pattern)


@function("convertToUtc")
def _to_utc(text: str, source: str, pattern: str = "o") -> str:
    return _convert(text, source, "UTC", pattern)


@function("dayOfMonth")
def _day_of_month(text: str) -> int:
    return read_timestamp(text).clock.day


@function("dayOfWeek")
def _day_of_week(text: str) -> int:
    return read_timestamp(text).clock.isoweekday() % 7


@function("dayOfYear")
def _day_of_year(text: str) -> int:
    return read_timestamp(text).clock.timetuple().tm_yday


@function("ticks")
def _ticks(text: str) -> int:
    return read_timestamp(text).ticks()
