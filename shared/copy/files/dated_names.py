"""The dates in files' names, read in one way throughout each series, and the order by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import cache, lru_cache
from itertools import compress
from posixpath import dirname

from shared.copy.files.series import feed_of, series_of
from shared.data.dates import GivenOrder, parse_timestamp

_Y, _M = r"(?P<year>20\d\d)", r"(?P<month>\d\d)"
_WORD = r"(?<![a-z])(?P<month>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_GAP, _SEP, _SAME = r"[-/_., ]{0,2}", r"(?P<sep>[-/_. ])", "(?P=sep)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_PART = r"(?<![a-z])(?:q(?P<quarter>[1-4])|w(?:k|eek)?[-_ =]?(?P<week>[0-4]?\d|5[0-3]))(?!\d)"
_TIME = re.compile(  # Two digits alone may as well be a shop's number, so an hour needs a sign.
    r"(?:[-_. t/]|[-_ ]at[-_ ]|/h(?:our)?=)?(?:[01]\d|2[0-3])"
    r"(?:(?:[-_.:h/]?[0-5]\d){1,2}(?:[._]?\d{3,9})?|(?<=[t/=\d]\d\d)|h)(?!\d)",
    re.IGNORECASE,
)
_TWELVE_HOURS = re.compile(
    r"(?:[-_. t/]|[-_ ]at[-_ ])?"
    r"(?:(?P<hour>1[0-2]|0?[1-9])(?P<rest>(?:[-_.:]?[0-5]\d){0,2})[-_\s]?)?"
    r"(?P<half>[ap])m(?![a-z])",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d+")
_NUMBER_IN_DAY = re.compile(r"[-_./ ]+(?:[A-Za-z]+[-_ ]?)?(0\d+|\d\d?)(?:\.[A-Za-z]+)*")
_LONGEST_COUNTER = 20
_FORMS = [  # The likeliest first.
    re.compile(rf"(?<!\d){form}", re.IGNORECASE)
    for form in (
        rf"{_Y}(?P<sep>[-/_.]?){_M}{_SAME}(?P<day>\d\d)",
        rf"{_Y}(?:{_SEP}|/m[a-z]*=)(?P<month>\d\d?)(?(sep){_SAME}|/d[a-z]*=){_DAY}(?!\d)",
        rf"(?P<first>\d\d?){_SEP}(?P<other>\d\d?){_SAME}{_Y}(?!\d)",
        rf"(?P<first>\d\d)(?P<other>\d\d){_Y}(?!\d)",
        rf"{_DAY}{_GAP}{_WORD}{_GAP}{_Y}(?!\d)",
        rf"{_WORD}{_GAP}{_DAY}{_GAP}{_Y}(?!\d)",
        rf"{_Y}{_GAP}{_WORD}{_GAP}{_DAY}(?!\d)",
        rf"{_DAY}{_GAP}{_WORD}{_GAP}(?P<year>\d\d)(?!\d)",
        rf"(?P<first>\d\d){_SEP}(?P<other>\d\d){_SAME}(?P<year>\d\d)(?!\d)",
        rf"{_Y}(?P<sep>[-/_.]?){_M}(?!\d|[-.]\d)",
        rf"{_Y}/m[a-z]*=(?P<month>\d\d?)(?!\d)",
        rf"(?<!\d[-.]){_M}{_SEP}{_Y}(?!\d)",
        rf"{_WORD}{_GAP}{_Y}(?!\d)",
        rf"{_Y}{_GAP}{_WORD}",
        rf"{_Y}{_GAP}{_PART}",
        rf"{_PART}{_GAP}{_Y}(?!\d)",
        r"(?P<counter>1[6-9]\d{8}(?:\d{3}){0,3})(?!\d)",
        r"(?P<first>\d\d)(?P<other>\d\d)(?P<year>\d\d)(?!\d)",
        r"(?P<year>20[1-3]\d)(?!\d)",
        r"(?P<counter>\d{3,})(?=\D*$)",
    )
]
YEAR_FIRST, *_, _UNIX, _SIX_DIGITS, _ONLY_YEAR, _COUNTER = _FORMS
_MAY_BE_IDS = (_UNIX, _ONLY_YEAR, _COUNTER)
_NO_DATE = re.compile("(?!)")
_SIX_DIGIT_YEARS = range(2020, 2040)  # With others, it is more likely a time or a serial number.
_LAST_RIVAL = 2
"""The forms up to this one all fit 14-12-2026-06-30. The date is the part that varies."""
_ORDERS: tuple[GivenOrder, ...] = ("mdy", "dmy", "ymd")
Reading = tuple[re.Pattern[str], GivenOrder]


class DatedNames:
    """One name such as 13-01-2026 settles how its whole series is read. Failing that, `given`."""

    def __init__(self, paths: Iterable[str], given: GivenOrder | None) -> None:
        series, alike = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for path in paths:
            series[feed_of(path)].append(path)
            alike[series_of(path)].append(path)
        self._readings = cache(lambda name: _best_readings(series[name], given))
        self._has_times = cache(lambda name, form: all(_time(p, form) for p in series[name]))
        self._widths = cache(lambda name: _widths([self._dated(p, 0) for p in alike[name]]))

    def is_before(self, path: str, other: str) -> set[bool]:
        """Whether it sorts first, by each likely reading."""
        return {self.sortable(path, n) < self.sortable(other, n) for n in range(len(_ORDERS))}

    def other_order(
        self, paths: Sequence[str], first: Callable[[str], float] = lambda _: 0
    ) -> list[int]:
        """The indexes of `paths`, which are sorted by `first` and then by name, in the order of
        another likely reading. Empty if no reading gives another."""
        for n in range(1, len(_ORDERS)):
            keys = [(first(path), self.sortable(path, n)) for path in paths]
            if keys != sorted(keys):
                return sorted(range(len(paths)), key=keys.__getitem__)
        return []

    def is_earlier(self, path: str, other: str) -> set[bool]:
        """The answer by each likely reading. There is none unless they are of one dated series."""
        series = feed_of(path)
        readings = range(len(_ORDERS) if series == feed_of(other) and self._readings(series) else 0)
        return {() < self._moment(path, n) < self._moment(other, n) for n in readings}

    def is_late(self, path: str, other: str, order: str | None) -> set[bool]:
        """By each reading, whether `file_order` puts it before a file that arrived before it."""
        if order == "name":  # Only within a folder or a series of folders: done/ says nothing.
            folders = {series_of(dirname(each)) for each in (path, other)}
            return self.is_before(path, other) if len(folders) == 1 else set()
        return set() if order else self.is_earlier(path, other)

    def with_late_in_place(self, paths: Sequence[str], new: Container[str]) -> list[list[int]]:
        """By each reading, their indexes with each of `new` before its series' later dates."""
        orders: list[list[int]] = [[] for _ in _ORDERS]
        for n, order in enumerate(orders):
            moments = [self._moment(path, n) for path in paths]
            for at, is_late in enumerate(self._are_late(paths, n)):
                place, series = len(order), feed_of(paths[at])
                if is_late and paths[at] in new:
                    later = (i for i in order if moments[i] > moments[at])
                    place = order.index(next(i for i in later if feed_of(paths[i]) == series))
                order.insert(place, at)
        return orders

    def late_among(self, paths: Sequence[str], order: str | None) -> set[str]:
        """Those for which `is_late` may hold of an earlier one, as `order` has listed them."""
        if order:
            return set(paths if order == "name" and self.other_order(paths) else ())
        return {p for n in range(len(_ORDERS)) for p in compress(paths, self._are_late(paths, n))}

    def _are_late(self, paths: Iterable[str], reading: int) -> Iterator[bool]:
        latest = defaultdict[str, tuple[str, ...]](tuple)
        for path in paths:
            series, moment = feed_of(path), self._moment(path, reading)
            yield () < moment < latest[series]
            latest[series] = max(latest[series], moment)

    def _moment(self, path: str, reading: int) -> tuple[str, ...]:
        """Its days, and then its time if that is a time in every name of the series.

        Else a number after the day may count that day's deliveries, or only name a shop.
        """
        if not (readings := self._readings(series := feed_of(path))):
            return ()
        form, order = readings[min(reading, len(readings) - 1)]
        days = _days(path, form, order)
        if days and self._has_times(series, form):
            return *days, _time(path, form)
        return (*days, *_number_in_day(path, form)) if days and reading else days

    def sortable(self, path: str, reading: int = 0) -> str:
        """With its dates year first, and its numbers padded so that 9 comes before 10."""
        name, widths = self._dated(path, reading), iter(self._widths(series_of(path)))
        return _NUMBER.sub(lambda number: number[0].zfill(next(widths, 0)), name)

    def _dated(self, path: str, reading: int) -> str:
        readings = self._readings(feed_of(path))
        return _year_first(path, *readings[min(reading, len(readings) - 1)]) if readings else path


def has_date(path: str) -> bool:
    return bool(_best_readings([path], None))


def moment_of(path: str, given: GivenOrder | None) -> tuple[str, bool]:
    """Its date and time, or its number, to sort by, and whether that may be only an id.

    It is empty if this one name can be read in several ways.
    """
    readings = [each for each in _best_readings([path], given) if each[0] is not _SIX_DIGITS]
    dated = [each for each in readings if each[0] is not _NO_DATE]
    moments = {"T".join((*_days(path, form, order), _time(path, form))) for form, order in dated}
    moment = moments.pop() if len(moments) == 1 else ""
    may_be_id = bool(moment) and dated != readings
    return moment.zfill(_LONGEST_COUNTER * may_be_id), may_be_id


def _widths(names: list[str]) -> list[int]:
    """Of each number in names that differ only in numbers. None if all are equally long."""
    if len(set(map(len, names))) == 1 or len(set(map(series_of, names))) != 1:
        return []
    return [max(map(len, numbers)) for numbers in zip(*map(_NUMBER.findall, names), strict=True)]


def _best_readings(paths: list[str], given: GivenOrder | None) -> list[Reading]:
    """Those that fit most names. Of 31-12-26 and 01-01-27, the year is what moves least."""
    scores: dict[Reading, tuple[int, ...]] = {}
    for rank, form in enumerate(_FORMS):
        if form is _ONLY_YEAR and scores:  # It would fit even a name whose date is mistyped.
            break
        if form is _COUNTER and (scores or not _are_numbered(paths)):
            break
        for order in _ORDERS if "first" in form.groupindex else _ORDERS[:1]:
            days = [found[0] for path in paths if (found := _days(path, form, order))]
            if len(days) * 2 > len(paths):
                span = int(max(days)[:4]) - int(min(days)[:4])
                if form is _SIX_DIGITS and span >= len(paths):
                    continue
                fit = len(days), -max(rank, _LAST_RIVAL), len(set(days))
                scores[form, order] = *fit, -rank, -max(span, 1), order == given
        if rank >= _LAST_RIVAL and any(score[0] == len(paths) for score in scores.values()):
            break
    best = [reading for reading, score in scores.items() if score == max(scores.values())]
    # It may be a shop's number, or the start of an export that was made later.
    doubtful = _MAY_BE_IDS + (YEAR_FIRST,) * any("since" in path.lower() for path in paths)
    return [(_NO_DATE, "ymd"), best[0]] if best and best[0][0] in doubtful else best


def _are_numbered(paths: list[str]) -> bool:
    """Whether they differ only in a padded number with few gaps, as 008, 009 and 011 do."""
    found = list(filter(None, map(_COUNTER.search, paths)))
    if len({(each.string[: each.start()], each.end()) for each in found}) != 1:
        return False
    numbers = {each[0] for each in found}
    missing = int(max(numbers)) - int(min(numbers)) + 1 - len(numbers)
    return len(paths) == 1 or (min(numbers).startswith("0") and missing <= 3 + len(numbers) // 10)


@lru_cache(maxsize=65_536)  # Each new file is compared with every loaded one.
def _days(path: str, form: re.Pattern[str], order: GivenOrder) -> tuple[str, ...]:
    return tuple(sorted({day_of(found, order) for found in form.finditer(path)} - {""}))


@lru_cache(maxsize=65_536)
def _time(path: str, form: re.Pattern[str]) -> str:
    """The digits of the time that follows each of its days."""
    path = _in_24_hours(path, form)
    times = (_TIME.match(path, end) for end in _ends_of_days(path, form))
    return re.sub(r"\D", "", "".join(time[0] for time in times if time))


def _number_in_day(path: str, form: re.Pattern[str]) -> list[str]:
    found = (_NUMBER_IN_DAY.fullmatch(path, end) for end in _ends_of_days(path, form))
    return [number[1].zfill(_LONGEST_COUNTER) for number in found if number]


def _in_24_hours(path: str, form: re.Pattern[str]) -> str:
    path = re.sub(r"(?i)(/h(?:our)?=)(?=\d/)", r"\g<1>0", path)
    for end in reversed(_ends_of_days(path, form)):
        if time := _TWELVE_HOURS.match(path, end):
            hour = int(time["hour"] or 0) % 12 + 12 * (time["half"] in "pP")
            rest = "".join(_NUMBER.findall(time["rest"] or ""))
            path = f"{path[:end]}T{hour:02}{rest:0<4}{path[time.end() :]}"
    return path


def _ends_of_days(path: str, form: re.Pattern[str]) -> list[int]:
    has_days = "day" in form.groupindex or "first" in form.groupindex
    return [day.end() for day in form.finditer(path)] if has_days else []


@lru_cache(maxsize=65_536)
def _year_first(path: str, form: re.Pattern[str], order: GivenOrder) -> str:
    def respelt(found: re.Match[str]) -> str:
        day = day_of(found, order)
        is_so = day.replace("-", "").startswith(re.sub(r"[\W_]", "", found[0]))
        return day if day and not is_so else found[0]

    return form.sub(respelt, _in_24_hours(path, form))


def day_of(found: re.Match[str], order: GivenOrder = "ymd") -> str:
    """As YYYY-MM-DD, or empty if there is no such day. A longer period gives a day at its start."""
    parts = found.groupdict()
    if number := parts.get("counter"):  # It is no day, but it orders its series as one does.
        return number
    year, month, day = parts["year"], parts.get("month", "1"), parts.get("day", "1")
    if week := parts.get("week"):  # Only its order counts, however the sender numbers weeks.
        return str(date(int(year), 1, 1) + timedelta(max(7 * int(week) - 6, 0)))
    if quarter := parts.get("quarter"):
        month = str(3 * int(quarter) - 2)
    if "first" in parts:
        first, other = parts["first"], parts["other"]
        month, day = (first, other) if order == "mdy" else (other, first)
        if order == "ymd":
            year, day = day, year
    if found.re is _SIX_DIGITS and 2000 + int(year) not in _SIX_DIGIT_YEARS:
        return ""
    return _iso_day(f"{day}-{month}-{year}")


@lru_cache(maxsize=4096)  # Many files share a day.
def _iso_day(text: str) -> str:
    return (parse_timestamp(text, "dmy") or "")[:10]
