"""A factory's started triggers, as our own schedules and watches take them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from shared import settings
from shared.adf.activity import referenced_name
from shared.adf.arguments import resolved
from shared.adf.declarations import delay_of, flag, whole_number
from shared.adf.expressions import Context, references
from shared.adf.expressions.timestamps import round_trip_text
from shared.adf.factory import Factory, Resource
from shared.adf.ignored import unread
from shared.adf.parameters import RunOptions
from shared.adf.properties import ByName, Properties, member
from shared.adf.recurrence import STEPS, Recurrence, Windows
from shared.errors import PermanentError
from shared.runs.sealing import sealed
from shared.runs.triggers import FileTrigger, TimedTrigger

AnyTrigger = TimedTrigger | FileTrigger
Arguments = Callable[..., dict[str, Any]]
"""Given what `trigger()` holds, and what `triggerBody()` does: a run's parameters."""

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def started_triggers(factory: Factory) -> tuple[dict[str, list[AnyTrigger]], dict[str, str]]:
    """By pipeline; and why each of the others starts nothing."""
    found: dict[str, list[AnyTrigger]] = defaultdict(list)
    errors = {f"trigger {name}": why for name, why in factory.triggers.broken.items()}
    for name, trigger in factory.triggers.items():
        if str(member(trigger.properties, "runtimeState")).lower() == "started":
            try:
                for pipeline, each in list(_for_each_pipeline(trigger, factory)):
                    # A trigger may start one pipeline several times, with other parameters.
                    twins = sum(other.name.partition("#")[0] == name for other in found[pipeline])
                    found[pipeline].append(
                        replace(each, name=f"{name}#{twins + 1}") if twins else each
                    )
            except (PermanentError, OverflowError) as error:
                errors[f"trigger {name}"] = f"The trigger {name} starts nothing: {error}"
    return dict(found), errors


def _for_each_pipeline(trigger: Resource, factory: Factory) -> Iterator[tuple[str, AnyTrigger]]:
    properties = Properties(trigger.properties)
    properties.ignore("runtimeState")
    kind = str(properties.get("type"))
    if (reader := member(TRIGGER_TYPES, kind)) is None:
        raise PermanentError(f"the trigger type {kind} is not supported.")
    targets = properties.children("pipelines")
    if "pipeline" in properties:
        targets.append(properties.child("pipeline"))
    for target in targets:
        reference = target.child("pipelineReference")
        reference.ignore("name")
        pipeline = factory.pipelines.require(referenced_name(reference, "pipeline"))
        listed, declared = target.child("parameters"), ByName(pipeline.parameters.items())
        given = {name: value for name in listed if (value := listed.get(name)) is not None}
        given = {name: value for name, value in given.items() if name in declared}
        if errors := references(given).errors:
            raise errors[0]
        arguments = partial(
            _arguments, given, RunOptions(trigger_type=kind, trigger_name=trigger.name)
        )
        yield pipeline.name, reader(trigger.name, properties.child("typeProperties"), arguments)
    if targets and (left := unread(properties)):
        raise PermanentError(" ".join(left))


def _arguments(
    given: dict[str, Any], options: RunOptions, trigger: dict[str, Any], body: Any = None
) -> dict[str, Any]:
    now = settings.now()
    trigger = {"name": options.trigger_name, "startTime": round_trip_text(now)} | trigger
    context = Context(trigger=lambda: trigger, trigger_body=lambda: body)
    values = {}
    for name, each in given.items():
        secrets: list[Any] = []
        value = resolved(each, context, secrets.append)
        values[name] = sealed(value) if secrets else value
    fired = datetime.fromisoformat(trigger["startTime"])
    return values | options.model_copy(update={"trigger_time": fired}).as_parameters()


def _schedule(name: str, options: Properties, arguments: Arguments) -> TimedTrigger:
    given = options.child("recurrence")
    times, zone = given.child("schedule"), _zone(str(given.get("timeZone") or "UTC"))
    frequency, interval = _period(given)
    start, end = _time(given, "startTime", zone), _time(given, "endTime", zone)
    fields: dict[str, Any] = {}
    if frequency != "minute":
        fields["minutes"] = _numbers(times, "minutes", range(60))
    if frequency not in ("minute", "hour"):
        fields["hours"] = _numbers(times, "hours", range(24))
    if frequency == "week":
        fields["weekdays"] = tuple(map(_weekday, _listed(times, "weekDays")))
    if frequency == "month":
        fields["month_days"] = _numbers(times, "monthDays", range(-31, 32))
        fields["nth_weekdays"] = tuple(
            (_weekday(each.get("day")), (_numbers(each, "occurrence", range(-5, 6)) or (0,))[0])
            for each in times.children("monthlyOccurrences")
        )
    start = start or datetime(2000, 1, 1, tzinfo=zone)
    recurrence = Recurrence(frequency, interval, start, end, zone, **fields)
    details = "".join(f", {n.replace('_', ' ')} {list(v)}" for n, v in fields.items() if v)
    place = zone.key.removeprefix("Etc/")
    summary = f"{_every(frequency, interval, start.astimezone(zone))} in {place}{details}"

    def parameters(instant: datetime) -> dict[str, Any]:
        # A run that is caught up after an outage is told the time at which it should have started.
        return arguments(dict.fromkeys(("scheduledTime", "startTime"), round_trip_text(instant)))

    return TimedTrigger(name, summary, recurrence.occurrences, parameters)


def _tumbling_window(name: str, options: Properties, arguments: Arguments) -> TimedTrigger:
    frequency, interval = _period(options)
    utc = ZoneInfo("UTC")
    start, end = _time(options, "startTime", utc), _time(options, "endTime", utc)
    if start is None:
        raise PermanentError("it has no startTime.")
    delay = timedelta(seconds=delay_of(str(options.get("delay", ""))))
    options.ignore("maxConcurrency")
    options.child("retryPolicy").ignore("intervalInSeconds")
    if whole_number(options.child("retryPolicy"), "count", 0):
        raise PermanentError("retryPolicy.count is not supported. Give its activities retries.")
    every = Windows(frequency, interval, start, end)

    def windows(after: datetime) -> Iterator[tuple[datetime, datetime]]:
        return every.ending_after(after - delay)

    def parameters(instant: datetime) -> dict[str, Any]:
        first, last = next(windows(instant - timedelta(microseconds=1)))
        outputs = {
            "windowStartTime": round_trip_text(first),
            "windowEndTime": round_trip_text(last),
        }
        return arguments({"scheduledTime": round_trip_text(last), "outputs": outputs})

    def occurrences(after: datetime) -> Iterator[datetime]:
        return (last + delay for _, last in windows(after))

    summary = f"a window {_every(frequency, interval, start)} in UTC"
    return TimedTrigger(name, summary, occurrences, parameters, has_windows=True)


def _blob_events(name: str, options: Properties, arguments: Arguments) -> FileTrigger:
    options.ignore("scope")
    events = [str(each).lower() for each in _listed(options, "events")]
    if events != ["microsoft.storage.blobcreated"]:
        raise PermanentError("only the event Microsoft.Storage.BlobCreated is supported.")
    container, _, rest = str(options.get("blobPathBeginsWith", "")).lstrip("/").partition("/")
    if not container:
        raise PermanentError("it must name a container, in blobPathBeginsWith.")
    start = f"{container}/{rest.removeprefix('blobs').removeprefix('/')}"
    ending = str(options.get("blobPathEndsWith", ""))

    def wants(path: str) -> bool:
        subject = f"/{path.replace('/', '/blobs/', 1)}".lower()
        return path.lower().startswith(start.lower()) and subject.endswith(ending.lower())

    def parameters(path: str) -> dict[str, Any]:
        folder, _, file = path.rpartition("/")
        body = {"folderPath": folder, "fileName": file}
        return arguments({"outputs": {"body": body}}, body)

    empty = not flag(options, "ignoreEmptyBlobs")
    summary = f"each new file {start}*{ending}"
    return FileTrigger(name, summary, start.rpartition("/")[0], wants, parameters, empty)


TRIGGER_TYPES: dict[str, Callable[[str, Properties, Arguments], AnyTrigger]] = {
    "ScheduleTrigger": _schedule,
    "TumblingWindowTrigger": _tumbling_window,
    "BlobEventsTrigger": _blob_events,
}


def _period(given: Properties) -> tuple[str, int]:
    frequency = str(given.get("frequency")).lower()
    if frequency not in (*STEPS, "month"):
        raise PermanentError(f"the frequency {given.get('frequency')} is not supported.")
    return frequency, min(whole_number(given, "interval", 1) or 1, 100_000)


def _every(frequency: str, interval: int, start: datetime) -> str:
    period = frequency if interval == 1 else f"{interval} {frequency}s"
    return f"every {period} from {start:%Y-%m-%d %H:%M}"


def _time(given: Properties, name: str, zone: ZoneInfo) -> datetime | None:
    if not (text := given.get(name)):
        return None
    try:
        instant = datetime.fromisoformat(str(text)).replace(microsecond=0)
    except ValueError:
        raise PermanentError(f"{name} is not a timestamp: {text}.") from None
    return (instant if instant.tzinfo else instant.replace(tzinfo=zone)).astimezone(UTC)


def _zone(name: str) -> ZoneInfo:
    try:
        return settings.zone_named(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise PermanentError(f"{name} is not a time zone.") from None


def _listed(given: Properties, name: str) -> list[Any]:
    value = given.get(name, [])
    return value if isinstance(value, list) else [value]


def _numbers(given: Properties, name: str, allowed: range) -> tuple[int, ...]:
    known = {str(each): each for each in allowed}
    if any(str(each) not in known for each in _listed(given, name)):
        raise PermanentError(f"{name} must be from {allowed[0]} to {allowed[-1]}.")
    return tuple(sorted({known[str(each)] for each in _listed(given, name)}))


def _weekday(name: Any) -> int:
    if str(name).lower() not in _WEEKDAYS:
        raise PermanentError(f"{name} is not a weekday.")
    return _WEEKDAYS.index(str(name).lower())
