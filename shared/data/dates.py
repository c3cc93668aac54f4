"""Dates and times in their usual formats, read as ISO 8601 text.

Text, because SQL Server and .NET keep a seventh decimal of a second that `datetime` would drop.
"""

import calendar
import re
from datetime import UTC, datetime, timedelta
from typing import Literal

DateOrder = Literal["dmy", "mdy"]
GivenOrder = Literal["dmy", "mdy", "ymd"]
"""No value proves that 25/03/14 has its year first, so only a parameter says so."""
DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")

LAST_TWO_DIGIT_YEAR = 2049  # As in SQL Server.

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_TIME = (
    r"(?:(?:t|,?\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    r"\s*(?P<half>[ap]m)?\s*(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<hours>[01]\d)(?::?(?P<minutes>[0-5]\d))?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMATS = [
    re.compile(date + _TIME)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<first>\d\d?)[-/.](?P<other>\d\d?)[-/.]{_YEAR}",
        rf"{_WEEKDAY}{_DAY}[-/. ]*(?P<month>[a-z]+)[-/., ]*{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]+)[-/. ]+{_DAY}[-/, ]+{_YEAR}",
        r"(?P<year>\d{4})[-/ ](?P<month>[a-z]+)[-/ ](?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)[T ]((?:[01]\d|2[0-3]):\d\d:\d\d)(\.\d+)?(?:Z|([+-][01]\d:[0-5]\d))?",
    re.ASCII,
)


def parse_iso(text: str) -> str | None:
    """As `parse_timestamp`, but only for the format that programs write, and much quicker."""
    if not (match := _ISO.fullmatch(text)):
        return None
    day, time, fraction, offset = match.groups("")
    seconds = f"{day}T{time}"
    try:
        timestamp = datetime.fromisoformat(seconds + offset)
        if offset:
            seconds = timestamp.astimezone(UTC).isoformat()[:19]
    except (ValueError, OverflowError):
        return None
    return seconds + fraction.rstrip("0").rstrip(".")


def parse_timestamp(text: str, order: DateOrder) -> str | None:
    """`text` as YYYY-MM-DDTHH:MM:SS[.fraction], in UTC if it has an offset; None if no date."""
    match = date_parts(text)
    try:
        return _timestamp(match.groupdict(""), order) if match else None
    except (ValueError, OverflowError):
        return None


def date_parts(text: str) -> re.Match[str] | None:
    """Its groups are `year`, and `day` and `month`, or `first` and `other` if either may be."""
    text = " ".join(text.lower().split())
    for pattern in _FORMATS:
        if match := pattern.fullmatch(text):
            return match
    return None


def parse_time_of_day(text: str) -> str | None:
    """As `parse_timestamp` gives it, on an arbitrary day."""
    return parse_timestamp(f"2000-01-01 {text}", "dmy")


def full_year(digits: str) -> int:
    """With its century, if it was written without."""
    return int(digits) if len(digits) > 2 else year_up_to(LAST_TWO_DIGIT_YEAR, digits)


def year_up_to(last: int, digits: str) -> int:
    """The latest that ends in these two digits."""
    return last - (last - int(digits)) % 100


def _timestamp(found: dict[str, str], order: DateOrder) -> str:
    if "first" not in found:
        day, month = found["day"], found["month"]
    elif order == "dmy":
        day, month = found["first"], found["other"]
    else:
        day, month = found["other"], found["first"]
    year = full_year(found["year"])
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (found["half"] == "pm")
    timestamp = datetime(year, _MONTHS.get(month) or int(month), int(day), hour, minute, second)  # noqa: DTZ001
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        timestamp += -offset if found["sign"] == "+" else offset
    fraction = found["part"].rstrip("0")
    return f"{timestamp.isoformat()}.{fraction}" if fraction else timestamp.isoformat()


def add_months(start: datetime, count: int) -> datetime:
    """A month after 31 January is the last day of February."""
    year, month = divmod(start.year * 12 + start.month - 1 + count, 12)
    return start.replace(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))
