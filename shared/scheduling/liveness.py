"""Whether a pipeline's triggers will start it, judged by evidence and not by its definition."""

from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from shared import settings
from shared.documents import Documents
from shared.errors import LakefeedError
from shared.lake import fixed_part
from shared.redaction import redact
from shared.runs import ledger, presence
from shared.runs.pipeline import Pipeline

_OVERDUE = timedelta(minutes=20)  # The tick fires every 15.

State = Literal["live", "late", "paused", "disabled", "error", "off", "unconfirmed", "none"]


class Tick(BaseModel):
    at: datetime
    app: str | None
    host: str | None


class Liveness(BaseModel):
    state: State
    reason: str = ""
    last_tick: datetime | None = None


ticks = Documents("tick", Tick)
timer_functions: dict[str, str] = {}  # This host's, each with its schedule.
blob_functions: dict[str, str] = {}  # Each with its folder.
is_firing = False  # Of an embedded host. The Functions host is always meant to be.


def note_tick() -> None:
    tick = Tick(at=settings.now(), app=ledger.this_app(), host=presence.this_host)
    ticks.update(tick.app or "local", lambda _: tick)


def of_the_host() -> Liveness:
    """What holds for every trigger alike."""
    try:
        latest = sorted((tick for _, tick in ticks.scan()), key=lambda tick: tick.at, reverse=True)
    except LakefeedError as error:
        return Liveness(state="unconfirmed", reason=redact(f"Storage can't be read. {error}"))
    if presence.this_host and not is_firing:
        return _fired_elsewhere(latest)
    last = next((tick.at for tick in latest if tick.app == ledger.this_app()), None)
    if last is None:
        reason = "The app's tick has not run yet. It is due within 15 minutes of the app's start."
        return Liveness(state="unconfirmed", reason=reason)
    if settings.now() - last > _OVERDUE:
        reason = (
            "The app's tick is overdue. Check that the function named tick is enabled, and its log."
        )
        return Liveness(state="unconfirmed", reason=reason, last_tick=last)
    return Liveness(state="live", last_tick=last)


def _fired_elsewhere(latest: list[Tick]) -> Liveness:
    for tick in latest:
        is_there = tick.host is None or presence.is_alive(tick.host)
        if is_there and tick.host != presence.this_host and settings.now() - tick.at <= _OVERDUE:
            other = f"The app {tick.app}" if tick.app else "Another server"
            reason = f"This server fires no triggers. {other} fires those in its own project."
            return Liveness(state="off", reason=reason, last_tick=tick.at)
    reason = "This server fires no triggers. Start it with --triggers."
    return Liveness(state="off", reason=reason)


def of_pipeline(pipeline: Pipeline, is_paused: bool, host: Liveness) -> Liveness:
    if not pipeline.enabled:
        return Liveness(state="disabled", reason="It has enabled = false in pipelines.toml.")
    if is_paused:
        reason = "Scheduled times are passed over, and new files wait."
        return Liveness(state="paused", reason=reason)
    if not (pipeline.schedule or pipeline.watch or pipeline.triggers):
        return Liveness(state="none")
    if host.state == "live" and not _has_its_functions(pipeline):
        remedy = (
            "The server is adding one." if presence.this_host else "Restart the app to add one."
        )
        reason = f"It has no trigger function, so it waits up to 15 minutes for the tick. {remedy}"
        return host.model_copy(update={"state": "late", "reason": reason})
    if host.state == "live" and pipeline.watch and "watch" not in pipeline.trigger_functions:
        reason = "Its store sends no events, so the tick looks for files every 15 minutes."
        return host.model_copy(update={"reason": reason})
    return host


def _has_its_functions(pipeline: Pipeline) -> bool:
    names = pipeline.trigger_functions
    folders = {each.function: each.folder for each in pipeline.file_triggers}
    if pipeline.watch and "watch" in names:
        folders[names["watch"]] = fixed_part(pipeline.watch)
    schedule = timer_functions.get(names.get("schedule", ""))
    return schedule == pipeline.schedule and folders.items() <= blob_functions.items()
