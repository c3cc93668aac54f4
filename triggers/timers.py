"""The timers: one for each schedule, and a tick every 15 minutes.

Some plans read a timer's schedule in UTC, and a timer skips what it misses. So no timer starts
a run because it fired: each one starts whatever is due in TIME_ZONE and has no run yet.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from functools import partial
from itertools import islice

import azure.functions as func
from azure.durable_functions import Blueprint
from azure.durable_functions import DurableOrchestrationClient as Client

from shared import alerts, settings
from shared.errors import LakefeedError, message_of
from shared.redaction import redact
from shared.runs import catalog
from shared.runs.catalog import Pipeline, RunRequest
from shared.runs.requests import checked_request
from shared.runs.schedules import for_azure
from shared.runs.triggers import TimedTrigger
from shared.scheduling import liveness, readiness
from shared.scheduling.claims import (
    Claim,
    claims_to_start,
    hold,
    trigger_claims_to_start,
    turn_off,
    turn_off_triggers,
)
from triggers import blueprint
from triggers.starting import is_under_way, start_once, start_run

TICK = "0 */15 * * * *"

Chore = Callable[[Client], Awaitable[None]]
log = logging.getLogger("lakefeed")
_chores: list[Chore] = []


def on_tick(chore: Chore) -> Chore:
    """Have the tick do `chore(client)`. It must do blocking work in `asyncio.to_thread`."""
    _chores.append(chore)
    return chore


async def finish_all(jobs: Iterable[Awaitable[None]]) -> None:
    """Do every job even if one fails, then fail, so that the host reports the invocation."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    if failures := [failure for failure in results if isinstance(failure, BaseException)]:
        raise LakefeedError(redact(" ".join(map(message_of, failures))))


@on_tick
async def note_tick(client: Client) -> None:
    await asyncio.to_thread(liveness.note_tick)


@on_tick
async def start_due_runs(client: Client) -> None:
    known = await asyncio.to_thread(readiness.for_triggers)
    starts = [
        _start_due(client, each, each.schedule)
        if each.schedule
        else asyncio.to_thread(turn_off, each.name)
        for each in known.pipelines.values()
        if each.name not in known.of_the_factory
    ]
    waiting = known.scheduled & known.errors.keys()
    await finish_all([*starts, *(asyncio.to_thread(hold, n, settings.now()) for n in waiting)])


@on_tick
async def start_triggered_runs(client: Client) -> None:
    """Those of a factory's schedule and tumbling window triggers."""
    known = await asyncio.to_thread(readiness.for_triggers)
    if not known.of_the_factory:
        return
    timed = [(p, trigger) for p in known.pipelines.values() for trigger in p.timed_triggers]
    started = {catalog.trigger_key(pipeline.name, trigger.name) for pipeline, trigger in timed}
    await asyncio.to_thread(turn_off_triggers, known.pipelines, started)
    await finish_all(_start_triggered(client, *each) for each in timed)


@on_tick
async def report_pipelines_in_error(client: Client) -> None:
    known = await asyncio.to_thread(readiness.checked_catalog)
    errors = {name: error for name, error in known.errors.items() if name not in known.untriggered}
    for name, error in errors.items():
        log.error("%s is in error, and its triggers start nothing. %s", name, error)
    await asyncio.to_thread(alerts.announce_errors, errors)


async def _start_due(client: Client, pipeline: Pipeline, schedule: str) -> None:
    def request(claim: Claim) -> RunRequest:
        parameters = {"run_date": str(claim.run_date)} if pipeline.takes_date else {}
        return RunRequest(pipeline=pipeline.name, parameters=parameters, trigger="schedule")

    claim_due = partial(claims_to_start, pipeline.name, schedule)
    await _start_claimed(client, pipeline, pipeline.name, claim_due, request)


async def _start_triggered(client: Client, pipeline: Pipeline, trigger: TimedTrigger) -> None:
    def request(claim: Claim) -> RunRequest:
        parameters = trigger.parameters(claim.moment or claim.claimed)
        return checked_request(pipeline.name, parameters, "schedule")

    name = catalog.trigger_key(pipeline.name, trigger.name)
    claim_due = partial(trigger_claims_to_start, pipeline.name, trigger)
    await _start_claimed(client, pipeline, name, claim_due, request, in_turn=trigger.has_windows)


async def _start_claimed(
    client: Client,
    pipeline: Pipeline,
    name: str,
    claim_due: Callable[[datetime], list[Claim]],
    request: Callable[[Claim], RunRequest],
    *,
    in_turn: bool = False,
) -> None:
    catching_up = f"{name}-catch-up"
    if await is_under_way(client, catching_up):
        return  # What falls due meanwhile waits its turn, for a later tick.
    claims = await asyncio.to_thread(claim_due, settings.now())
    # A slow hub may not have begun an old claim's run, and Azure would start a sub-orchestration
    # of the same id beside it.
    claims = [claim for claim in claims if not await is_under_way(client, claim.run_id)]
    requests = await asyncio.to_thread(lambda: {each.run_id: request(each) for each in claims})
    if len(claims) == 1 and not in_turn:
        await start_run(client, requests[claims[0].run_id], claims[0].run_id)
    elif claims:
        if len(claims) > 1:
            log.warning("%s: running %d missed occurrences in turn.", pipeline.name, len(claims))
        runs = [[pipeline.uses, id, each.model_dump(mode="json")] for id, each in requests.items()]
        await start_once(client, "catch_up", catching_up, runs)


def _add_timer(app: Blueprint, name: str, schedule: str, chores: list[Chore]) -> None:
    @app.function_name(name)
    @app.timer_trigger("timer", for_azure(schedule))
    @app.durable_client_input("client")
    async def fire(timer: func.TimerRequest, client: Client) -> None:
        await finish_all(chore(client) for chore in chores)


def _factory_minutes() -> list[int]:
    """When a factory's triggers need a timer besides the tick, in any zone that the host has."""
    triggers = (t for pipeline in catalog.pipelines().values() for t in pipeline.timed_triggers)
    coming = (m for each in triggers for m in islice(each.occurrences(settings.now()), 60))
    offsets = {(moment.minute + bool(moment.second)) % 15 for moment in coming} - {0}
    return [minute for minute in range(60) if minute % 15 in offsets]


def add_timers(app: Blueprint) -> None:
    """Those that the project asks for now."""
    timers = {"tick": (TICK, _chores)}
    if minutes := _factory_minutes():
        timers["adf_timer"] = f"0 {','.join(map(str, minutes))} * * * *", [start_triggered_runs]
    for pipeline in catalog.pipelines().values():
        if pipeline.schedule:
            timers[pipeline.trigger_functions["schedule"]] = pipeline.schedule, [start_due_runs]
    for name, (schedule, chores) in timers.items():
        _add_timer(app, name, schedule, chores)
    liveness.timer_functions = {name: schedule for name, (schedule, _) in timers.items()}


add_timers(blueprint)
