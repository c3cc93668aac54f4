"""Claims on scheduled occurrences: the reason each one gets exactly one run.

A pipeline's partition holds how far its schedule has been checked, and a claim for each
occurrence whose run has not been seen in the ledger yet. They change in one transaction.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from itertools import islice
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from shared import settings, stores
from shared.documents import Documents, pack, unpack
from shared.errors import ConflictError
from shared.runs import ledger
from shared.runs.catalog import safe_name, trigger_key
from shared.runs.schedules import between, latest, occurrences
from shared.runs.triggers import TimedTrigger
from shared.stores import STATE_TABLE
from shared.tables import Change, Entity

MAX_MISSED = 31
_CURSOR = "checked"
_FIRST_LOOK_BACK = timedelta(minutes=1)
_TIMERS_FIRE_EARLY = timedelta(milliseconds=500)
_TIME_TO_START = timedelta(minutes=5)


class ScheduleCheckpoint(BaseModel):
    schedule: str
    zone: str
    until: datetime
    held: bool = False  # The pipeline has been in error since.


class Claim(BaseModel):
    run_id: str
    run_date: date
    claimed: datetime
    moment: datetime | None = None
    dropped: tuple[datetime, datetime] | None = None
    """The first and last of the missed occurrences just before it, which get no run."""


class Armed(BaseModel):
    """A factory's schedule trigger that has a checkpoint."""

    pipeline: str


_armed = Documents("armed-triggers", Armed)


def claims_to_start(pipeline: str, schedule: str, now: datetime) -> list[Claim]:
    """Oldest first: claims that never became a run, then the occurrences claimed just now."""
    partition = _partition(pipeline)
    zone = settings.time_zone()
    own = TimedTrigger("", schedule, partial(occurrences, schedule, zone), lambda moment: {})
    return _never_started(partition, now) + _claim_due(pipeline, pipeline, own, zone, now)


def trigger_claims_to_start(pipeline: str, trigger: TimedTrigger, now: datetime) -> list[Claim]:
    name = trigger_key(pipeline, trigger.name)
    if not trigger.has_windows:
        _armed.update(name, lambda _: Armed(pipeline=pipeline))
    overdue = _never_started(_partition(name), now)
    return overdue + _claim_due(name, pipeline, trigger, ZoneInfo("UTC"), now)


def turn_off_triggers(pipelines: Collection[str], but: Collection[str] = ()) -> None:
    """As `turn_off`. A tumbling window is left to catch up, as each window has its own data."""
    for name, armed in list(_armed.scan()):
        if armed.pipeline in pipelines and name not in but:
            turn_off(name)
            _armed.update(name, lambda _: None)


def turn_off(pipeline: str) -> None:
    """Forget the pipeline's schedule, so that the time while it is off is no outage."""
    if stored := stores.tables().get(STATE_TABLE, _partition(pipeline), _CURSOR):
        with suppress(ConflictError):
            stores.tables().commit(STATE_TABLE, [Change("delete", stored)])


def hold(pipeline: str, now: datetime) -> None:
    """Keep what falls due while the pipeline is in error, even if the fix changes its schedule."""
    partition = _partition(pipeline)
    stored = stores.tables().get(STATE_TABLE, partition, _CURSOR)
    first = ScheduleCheckpoint(schedule="", zone="", until=now - _FIRST_LOOK_BACK)
    last = unpack(ScheduleCheckpoint, stored) if stored else first
    if not last.held:
        values = pack(last.model_copy(update={"held": True}))
        held = Entity(partition, _CURSOR, values, stored.etag if stored else None)
        with suppress(ConflictError):
            stores.tables().commit(STATE_TABLE, [Change("replace" if stored else "insert", held)])


def _partition(pipeline: str) -> str:
    return f"schedule:{safe_name(pipeline)}"


def _claim_due(
    name: str, pipeline: str, trigger: TimedTrigger, zone: ZoneInfo, now: datetime
) -> list[Claim]:
    partition, schedule = _partition(name), trigger.summary
    cursor = ScheduleCheckpoint(schedule=schedule, zone=zone.key, until=now + _TIMERS_FIRE_EARLY)
    stored = stores.tables().get(STATE_TABLE, partition, _CURSOR)
    last = unpack(ScheduleCheckpoint, stored) if stored else None
    if last and (last.held or (last.schedule, last.zone) == (schedule, zone.key)):
        after, most = last.until, MAX_MISSED + 1
    else:  # The first timer to fire may be the schedule's own, a moment after its occurrence.
        after, most = now - _FIRST_LOOK_BACK, 1
        after = max(after, last.until) if last else after
    if after >= cursor.until:
        return []
    if trigger.has_windows:  # The oldest. The next timer goes on from them.
        due = list(islice(between(trigger.occurrences, after, cursor.until), MAX_MISSED))
        cursor.until = due[-1] if len(due) == MAX_MISSED else cursor.until
    else:
        due = latest(trigger.occurrences, after, cursor.until, most)
    claims = [
        Claim(
            run_id=ledger.guid_of(name, str(moment))
            if trigger.name
            else f"{pipeline}-{moment:%Y%m%dT%H%M%SZ}",
            run_date=moment.astimezone(zone).date(),
            claimed=now,
            moment=moment,
        )
        for moment in due[-MAX_MISSED:]
    ]
    if len(due) > MAX_MISSED:
        first = next(trigger.occurrences(after))
        claims[0].dropped = first.astimezone(zone), due[0].astimezone(zone)
    moved = Entity(partition, _CURSOR, pack(cursor), stored.etag if stored else None)
    changes = [Change("replace" if stored else "insert", moved)]
    changes += [Change("insert", Entity(partition, f"run:{c.run_id}", pack(c))) for c in claims]
    try:
        stores.tables().commit(STATE_TABLE, changes)
    except ConflictError:
        return []  # The other timer has them.
    return claims


def _never_started(partition: str, now: datetime) -> list[Claim]:
    overdue = []
    for entity in list(stores.tables().scan(STATE_TABLE, partition, start="run:")):
        claim = unpack(Claim, entity)
        if ledger.find_run(claim.run_id):
            with suppress(ConflictError):
                stores.tables().commit(STATE_TABLE, [Change("delete", entity)])
        elif now - claim.claimed > _TIME_TO_START:
            overdue.append(claim)
    return sorted(overdue, key=lambda claim: claim.moment or claim.claimed)
