"""Starting the runs that schedules have made due.

Some plans read a timer's schedule in UTC, and a timer skips what it misses. So no timer starts
a run because it fired: each one starts whatever is due in TIME_ZONE and has no run yet.
"""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime
from functools import partial

from azure.durable_functions import DurableOrchestrationClient as Client

from shared import alerts, settings
from shared.runs import catalog
from shared.runs.pipeline import Pipeline
from shared.runs.requests import checked_request
from shared.runs.run_request import RunRequest
from shared.runs.triggers import TimedTrigger
from shared.scheduling import readiness
from shared.scheduling.claims import (
    Claim,
    claims_to_start,
    hold,
    trigger_claims_to_start,
    turn_off,
    turn_off_triggers,
)
from triggers.starting import is_under_way, start_once, start_run
from triggers.tick import finish_all, on_tick

log = logging.getLogger("lakefeed")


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
async def report_dropped_times(client: Client) -> None:
    await asyncio.to_thread(alerts.send_dropped)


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
    for claim in claims:
        if claim.dropped:
            await asyncio.to_thread(alerts.announce_dropped, pipeline.name, *claim.dropped)
    requests = await asyncio.to_thread(lambda: {each.run_id: request(each) for each in claims})
    if len(claims) == 1 and not in_turn:
        await start_run(client, requests[claims[0].run_id], claims[0].run_id)
    elif claims:
        if len(claims) > 1:
            log.warning("%s: running %d missed occurrences in turn.", pipeline.name, len(claims))
        runs = [[pipeline.uses, id, each.model_dump(mode="json")] for id, each in requests.items()]
        await start_once(client, "catch_up", catching_up, runs)
