"""NCRONTAB schedules, read in a time zone.

A time that a clock change skips occurs an hour late, and one that it repeats occurs once. A
schedule for every hour simply goes on through the change.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from shared.errors import UsageError

Times = Callable[[datetime], Iterator[datetime]]
"""Gives the occurrences after a time, in UTC."""

_WEEKDAYS = "0 0 0 * * {}"


def check_schedule(schedule: str) -> str:
    try:
        if len(schedule.split()) != 6:
            raise CronSimError("It needs six fields")
        if "#" in schedule or "L" in schedule.upper().replace("JUL", ""):
            raise CronSimError("Azure's timers know neither L nor #")
        CronSim(schedule, datetime.now(UTC))
    except CronSimError as error:
        raise UsageError(
            f"{schedule!r} is not a schedule. {error}. Give second, minute, hour, day, month "
            "and weekday, such as '0 30 7 * * *' for 07:30 each day."
        ) from None
    return " ".join(schedule.split())


def for_azure(schedule: str) -> str:
    """The schedule as a timer trigger takes it. Its weekdays are 0 to 6, so Sunday can't be 7."""
    *fields, weekday = schedule.split()
    weekdays = CronSim(_WEEKDAYS.format(weekday), datetime.now(UTC)).weekdays
    if weekday != "*" and (7 in weekdays or "7" in weekday):
        weekday = ",".join(str(day) for day in range(7) if weekdays & {day, day or 7})
    return " ".join([*fields, weekday])


def occurrences(schedule: str, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    """Each time after `after` that the schedule names, in UTC."""
    *fields, weekday = schedule.split()
    # NCRONTAB needs both the day and the weekday to match, where cron takes either.
    weekdays = CronSim(_WEEKDAYS.format(weekday), after).weekdays
    previous, start = after, after.astimezone(zone)
    if fields[2] != "*":
        # By the wall clock, and from before any change. CronSim's own handling loses or doubles
        # an occurrence when it starts near one.
        start = start.replace(tzinfo=None) - timedelta(hours=2)
    for local in CronSim(" ".join([*fields, "*"]), start):
        timestamp = local.replace(tzinfo=zone).astimezone(UTC)
        if timestamp > previous and weekdays & {local.isoweekday(), local.isoweekday() % 7}:
            previous = timestamp
            yield timestamp


def between(times: Times, after: datetime, until: datetime) -> Iterator[datetime]:
    return takewhile(lambda timestamp: timestamp <= until, times(after))


def latest(times: Times, after: datetime, until: datetime, count: int) -> list[datetime]:
    """The last `count` occurrences in (after, until], oldest first."""
    # Look back a little further each time, so that a long outage of a frequent schedule is cheap.
    span = timedelta(hours=1)
    while True:
        start = max(after, until - span)
        found = list(between(times, start, until))
        if len(found) >= count or start == after:
            return found[-count:]
        span *= 4
