"""The timers: one for each schedule, and a tick every 15 minutes."""

from itertools import islice

import azure.functions as func
from azure.durable_functions import Blueprint
from azure.durable_functions import DurableOrchestrationClient as Client

from shared import settings
from shared.runs import catalog
from shared.runs.schedules import for_azure
from shared.scheduling import liveness
from triggers import blueprint
from triggers.due_runs import start_due_runs, start_triggered_runs
from triggers.tick import CHORES, Chore, finish_all

TICK = "0 */15 * * * *"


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
    timers = {"tick": (TICK, CHORES)}
    if minutes := _factory_minutes():
        timers["adf_timer"] = f"0 {','.join(map(str, minutes))} * * * *", [start_triggered_runs]
    for pipeline in catalog.pipelines().values():
        if pipeline.schedule:
            timers[pipeline.trigger_functions["schedule"]] = pipeline.schedule, [start_due_runs]
    for name, (schedule, chores) in timers.items():
        _add_timer(app, name, schedule, chores)
    liveness.timer_functions = {name: schedule for name, (schedule, _) in timers.items()}


add_timers(blueprint)
