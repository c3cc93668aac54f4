"""The times of a factory's triggers. Cron can't say "every third week" or "the last Friday"."""

import calendar
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

from shared.data.dates import add_months

STEPS = {
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
}
_LONGEST_GAP_DAYS = 366 * 50


@dataclass(frozen=True)
class Recurrence:
    frequency: str
    interval: int
    start: datetime
    end: datetime | None
    zone: ZoneInfo
    minutes: tuple[int, ...] = ()
    hours: tuple[int, ...] = ()
    weekdays: tuple[int, ...] = ()
    """Monday is 0."""
    month_days: tuple[int, ...] = ()
    """The last is -1."""
    nth_weekdays: tuple[tuple[int, int], ...] = ()
    """A weekday, and which of the month's it is: -1 for the last, 0 for each."""

    def occurrences(self, after: datetime) -> Iterator[datetime]:
        """In UTC. Minutes and hours pass evenly, and longer periods keep to the wall clock."""
        is_even = self.frequency in ("minute", "hour")
        with suppress(OverflowError):  # The calendar ends with the year 9999.
            for instant in self._evenly(after) if is_even else self._by_the_calendar(after):
                if self.end and instant > self.end:
                    return
                if instant > after and instant >= self.start:
                    after = instant
                    yield instant

    def _evenly(self, after: datetime) -> Iterator[datetime]:
        step, start = STEPS[self.frequency] * self.interval, self.start.astimezone(UTC)
        for number in count(max((after - start) // step - 1, 0)):
            instant = start + number * step
            hour = instant.astimezone(self.zone).replace(minute=0, second=0).astimezone(UTC)
            yield from [hour + timedelta(minutes=each) for each in self.minutes] or [instant]

    def _by_the_calendar(self, after: datetime) -> Iterator[datetime]:
        start = self.start.astimezone(self.zone)
        # Minutes with no hours mean every hour. Whatever else is left out is the start's.
        hours = self.hours or (range(24) if self.minutes else [start.hour])
        second = 0 if self.hours or self.minutes else start.second
        times = [time(h, m, second) for h in hours for m in self.minutes or [start.minute]]
        day, waited = max(after.astimezone(self.zone).date() - timedelta(1), start.date()), 0
        while waited < _LONGEST_GAP_DAYS:
            if self._is_due(day, start.date()):
                waited = 0
                yield from sorted(
                    datetime.combine(day, t, self.zone).astimezone(UTC) for t in times
                )
            day, waited = day + timedelta(1), waited + 1

    def _is_due(self, day: date, first: date) -> bool:
        if self.frequency == "day":
            return (day - first).days % self.interval == 0
        if self.frequency == "week":  # A week begins on Sunday.
            weeks = day.toordinal() // 7 - first.toordinal() // 7
            return weeks % self.interval == 0 and day.weekday() in (
                self.weekdays or [first.weekday()]
            )
        if ((day.year - first.year) * 12 + day.month - first.month) % self.interval:
            return False
        from_the_end = day.day - calendar.monthrange(day.year, day.month)[1] - 1
        if not (self.month_days or self.nth_weekdays):
            return day.day == first.day
        places = (0, (day.day + 6) // 7, from_the_end // 7)
        return not {day.day, from_the_end}.isdisjoint(self.month_days) or any(
            weekday == day.weekday() and place in places for weekday, place in self.nth_weekdays
        )


@dataclass(frozen=True)
class Windows:
    frequency: str
    interval: int
    start: datetime
    end: datetime | None

    def ending_after(self, after: datetime) -> Iterator[tuple[datetime, datetime]]:
        longest = STEPS.get(self.frequency, timedelta(31)) * self.interval
        for number in count(max((after - self.start) // longest - 1, 0)):
            try:
                first, last = self._edge(number), self._edge(number + 1)
            except (OverflowError, ValueError):  # The calendar ends with the year 9999.
                return
            if self.end and last > self.end:
                return
            if last > after:
                yield first, last

    def _edge(self, number: int) -> datetime:
        start, periods = self.start, number * self.interval
        if self.frequency != "month":
            return start + periods * STEPS[self.frequency]
        return add_months(start, periods)
