"""T-SQL's dates and times. Each is ISO text with no zone and no spare zeros, so that it sorts."""

import re
from datetime import datetime, timedelta

from shared.data import date_formats
from shared.data.columns import Column
from shared.data.dates import add_months, full_year, parse_timestamp
from shared.tsql.parsing import refusal

SECOND = 10_000_000
DAY = 86_400 * SECOND
DAY_ZERO = "1900-01-01"
_ORIGIN = datetime.fromisoformat("0001-01-01")
_OFFSET = re.compile(r"(?<=:\d\d)((?:\.\d+)?)\s*[+-]\d\d:\d\d$")
_TICKS = {
    "week": 7 * DAY,
    "day": DAY,
    "dayofyear": DAY,
    "hour": 3600 * SECOND,
    "minute": 60 * SECOND,
    "second": SECOND,
    "millisecond": 10_000,
    "microsecond": 10,
}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_UNITS = {
    name: names.split()[0]
    for names in (
        *("year yy yyyy", "quarter qq q", "month mm m", "dayofyear dy y", "day dd d"),
        *("week wk ww", "weekday dw w", "hour hh", "minute mi n", "second ss s"),
        *("millisecond ms", "microsecond mcs"),
    )
    for name in names.split()
}
_STYLES = {
    1: "MM/dd/yy",
    101: "MM/dd/yyyy",
    102: "yyyy.MM.dd",
    3: "dd/MM/yy",
    103: "dd/MM/yyyy",
    104: "dd.MM.yyyy",
    105: "dd-MM-yyyy",
    106: "dd MMM yyyy",
    107: "MMM dd, yyyy",
    8: "HH:mm:ss",
    108: "HH:mm:ss",
    110: "MM-dd-yyyy",
    111: "yyyy/MM/dd",
    12: "yyMMdd",
    112: "yyyyMMdd",
    23: "yyyy-MM-dd",
    126: "yyyy-MM-ddTHH:mm:ss",
    **dict.fromkeys((20, 120, 21, 25, 121), "yyyy-MM-dd HH:mm:ss"),
}
# Of the styles that write a date in numbers. Those over 100 have the century.
_ORDERS = {1: "mdy", 2: "ymd", 3: "dmy", 4: "dmy", 5: "dmy", 10: "mdy", 11: "ymd"}
_NUMBERS = re.compile(r"(\d+)[-/.](\d+)[-/.](\d+)(.*)", re.S)
_NO_MARKS = re.compile(r"^(\d\d|\d{4})(\d\d)(\d\d)(?= |$)")


def ticks_of(value: str) -> int:
    seconds, _, fraction = (f"{DAY_ZERO}T{value}" if value[2] == ":" else value).partition(".")
    whole = (datetime.fromisoformat(seconds) - _ORIGIN) // timedelta(seconds=1)
    return whole * SECOND + int(fraction[:7].ljust(7, "0"))


def _clock(ticks: int) -> datetime:
    return _ORIGIN + timedelta(seconds=ticks // SECOND)


def scale_of(type: Column) -> int:
    return {"datetime": 3, "smalldatetime": 0}.get(type.declared, type.scale or 0)


def from_ticks(ticks: int, type: Column) -> str:
    if type.kind == "date":
        return _clock(ticks).date().isoformat()
    if type.declared == "datetime":  # It counts in 300ths of a second.
        ticks = (ticks * 300 + SECOND // 2) // SECOND * SECOND // 300
    step = 60 * SECOND if type.declared == "smalldatetime" else 10 ** (7 - scale_of(type))
    ticks = (ticks + step // 2) // step * step
    text = _clock(ticks).isoformat() + f".{ticks % SECOND:07d}".rstrip("0").rstrip(".")
    return text[11:] if type.kind == "time" else text


def read_ticks(text: str, type: Column, style: int | None) -> int:
    """Month first, as for a login whose language is English."""
    text = _year_first(text.strip(), type, style)
    if not text or re.match(r"\d\d?:", text):
        text = f"{DAY_ZERO} {text}"
    if type.declared == "datetime" and (_OFFSET.search(text) or re.search(r"\.\d{4}\d*Z?$", text)):
        raise ValueError(text)
    local = text if type.zoned else _OFFSET.sub(r"\1", text)
    local = re.sub(r"(?<=:\d\d:\d\d):(\d{1,3})", lambda ms: f".{ms[1]:0>3}", local)
    found = parse_timestamp(local, "mdy")
    if found is None:
        raise ValueError(text)
    return ticks_of(found)


def _year_first(text: str, type: Column, style: int | None) -> str:
    """A date in numbers, put in the one order that needs no style."""
    if style in (130, 131):
        raise refusal(f"CONVERT with the style {style}")
    if found := _NO_MARKS.match(text):
        return f"{full_year(found[1]):04}-{found[2]}-{found[3]}{text[found.end() :]}"
    if not (found := _NUMBERS.fullmatch(text)) or style in (None, 0, 100):
        return text
    assert style
    order, has_century = _ORDERS.get(style % 100), style > 100
    if len(found[1]) == 4 and (not order or found[4].startswith("T")):
        return text
    is_old = type.declared in ("datetime", "smalldatetime")
    if len(found[1]) == 4 and has_century and (is_old or order == "mdy"):
        order = "ydm" if order == "dmy" else "ymd"  # The year is known by its length.
    # Where the year is out of its place, SQL Server's result depends on the type.
    if not order or (order, 4) in (("ymd", len(found[3])), ("dmy", len(found[1]))):
        raise refusal(f"CONVERT of {text!r} with the style {style}")
    parts = dict(zip(order, found.groups(), strict=False))
    if (len(parts["y"]) == 4) != has_century:
        raise ValueError(text)
    return f"{full_year(parts['y']):04}-{parts['m']}-{parts['d']}{found[4]}"


def styled(value: str, type: Column, style: int | None) -> str:
    is_old = type.declared in ("datetime", "smalldatetime")
    style = (0 if is_old else 121) if style is None else style
    ticks = ticks_of(value)
    clock = _clock(ticks)
    if style in (0, 100) and is_old:
        return f"{clock:%b} {clock.day:2} {clock.year} {(clock.hour - 1) % 12 + 1:2}:{clock:%M%p}"
    if style not in _STYLES:
        raise refusal(f"CONVERT with the style {style}")
    pattern = _STYLES[style]
    if type.kind != "datetime":
        pattern = re.sub("[ T]HH.*" if type.kind == "date" else ".*dd[ T]", "", pattern)
    text, digits = formatted(value, pattern), 3 if is_old else scale_of(type)
    has_fraction = style in (21, 25, 121) or (style == 126 and ticks % SECOND)
    if has_fraction and digits and type.kind != "date":
        text += f".{ticks % SECOND:07d}"[: digits + 1]
    return text + ("+00:00" if style == 126 else " +00:00") * (type.zoned and "HH" in pattern)


def formatted(value: str, pattern: str) -> str:
    ticks = ticks_of(value)
    return date_formats.formatted(_clock(ticks), ticks % SECOND, "", pattern)


def unit_of(name: str) -> str:
    if name.lower() not in _UNITS:
        raise refusal(f"the date part {name}")
    return _UNITS[name.lower()]


def added(unit: str, count: int, value: str) -> int:
    ticks = ticks_of(value)
    if unit not in _MONTHS:
        return ticks + count * _TICKS.get(unit, DAY)
    clock = _clock(ticks)
    return ticks + (add_months(clock, count * _MONTHS[unit]) - clock).days * DAY


def month_end(value: str, months: int = 0) -> str:
    following = added("month", months + 1, f"{value[:8]}01")
    return _clock(following - DAY).date().isoformat()


def boundaries(unit: str, start: str, end: str) -> int:
    """DATEDIFF counts the boundaries between the two. A week begins on Sunday."""

    def number(value: str) -> int:
        if unit in _MONTHS:
            return (int(value[:4]) * 12 + int(value[5:7]) - 1) // _MONTHS[unit]
        return (ticks_of(value) + DAY * (unit == "week")) // _TICKS.get(unit, DAY)

    return number(end) - number(start)


def part_of(unit: str, value: str) -> int:
    ticks = ticks_of(value)
    clock = _clock(ticks)
    if unit in ("millisecond", "microsecond"):
        return ticks % SECOND // _TICKS[unit]
    if unit in ("week", "dayofyear"):
        return boundaries(unit, f"{clock.year:04d}-01-01", value) + 1
    others = {"quarter": (clock.month + 2) // 3, "weekday": clock.isoweekday() % 7 + 1}
    return int(others.get(unit) or getattr(clock, unit))


def name_of(unit: str, value: str) -> str:
    pattern = {"month": "MMMM", "weekday": "dddd"}.get(unit)
    return formatted(value, pattern) if pattern else str(part_of(unit, value))
