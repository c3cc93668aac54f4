"""A blob trigger for each watched folder, and the sweep for files whose event never came."""

import asyncio
from collections import defaultdict

import azure.functions as func
from azure.durable_functions import Blueprint
from azure.durable_functions import DurableOrchestrationClient as Client
from azurefunctions.extensions.bindings.blob import BlobClient

from shared import settings
from shared.errors import UsageError
from shared.lake import fixed_part
from shared.runs import catalog
from shared.runs.pipeline import Pipeline
from shared.runs.run_request import Trigger
from shared.scheduling import liveness, readiness, sweeps, watch
from shared.scheduling.folders import WatchedFolder
from shared.scheduling.triggered import folders_of
from shared.storage_account import SETTING
from triggers import blueprint
from triggers.starting import is_under_way, start_once, start_run
from triggers.tick import finish_all, on_tick

# While an orchestration begins or ends: 51 seconds in all. After that, the tick finds the file.
_PAUSES = [0.05 * 2**n for n in range(10)]


@on_tick
async def sweep_watched_folders(client: Client) -> None:
    ready = (await asyncio.to_thread(readiness.for_triggers)).pipelines
    await finish_all(sweep(client, each) for each in ready.values() if each.watch or each.triggers)


async def sweep(client: Client, pipeline: Pipeline) -> None:
    for folder in folders_of(pipeline):
        found = await asyncio.to_thread(watch.sweep, folder)
        for run_id, request in found.unstarted:
            await start_run(client, request, run_id)
        if found.due or found.wait:
            await _ask_for_sweep(client, folder.name, "sweep")


async def _ask_for_sweep(client: Client, pipeline: str, trigger: Trigger) -> None:
    """Start the pipeline's one `sweep_folder`, or have it list the folder once more."""
    instance, given = f"{pipeline}-watch", {"pipeline": pipeline, "trigger": trigger}
    for pause in _PAUSES:
        is_heard = await asyncio.to_thread(sweeps.ask, pipeline)
        if not await is_under_way(client, instance):
            await start_once(client, "sweep_folder", instance, given)
            return
        if is_heard:
            return
        await asyncio.sleep(pause)


def _event_source() -> func.BlobSource:
    """Azurite can only be polled; Flex Consumption and ADLS have only Event Grid."""
    name = settings.get("BLOB_TRIGGER_SOURCE") or "LogsAndContainerScan"
    for source in func.BlobSource:
        if source.value.lower() == name.lower():
            return source
    raise UsageError(
        f"The setting BLOB_TRIGGER_SOURCE is {name!r}. Give EventGrid, or LogsAndContainerScan "
        "to poll."
    )


def _add_trigger(app: Blueprint, function: str, folder: str, pipelines: list[str]) -> None:
    # Bound as a client: any other type has the host load the whole file into memory.
    @app.function_name(function)
    @app.blob_trigger("blob", folder + "/{name}", SETTING, _event_source())
    @app.durable_client_input("client")
    async def landed(blob: BlobClient, client: Client) -> None:
        for name in pipelines:
            # If it isn't ready, the file waits for the first sweep after it is fixed or resumed.
            current = await asyncio.to_thread(readiness.if_ready, name)
            for each in folders_of(current) if current else []:
                await _on_event(client, each, f"{blob.container_name}/{blob.blob_name}")


async def _on_event(client: Client, folder: WatchedFolder, path: str) -> None:
    start = await asyncio.to_thread(watch.on_event, folder, path)
    if start == "sweep":
        await _ask_for_sweep(client, folder.name, "blob")
    elif start:
        await start_run(client, start.request, start.run_id)


def add_blob_triggers(app: Blueprint) -> None:
    """Those that the project asks for now."""
    wanted: dict[tuple[str, str], list[str]] = defaultdict(list)
    for pipeline in catalog.pipelines().values():
        if pipeline.watch and (function := pipeline.trigger_functions.get("watch")):
            wanted[function, fixed_part(pipeline.watch)].append(pipeline.name)
        for trigger in pipeline.file_triggers:
            wanted[trigger.function, trigger.folder].append(pipeline.name)
    for (function, folder), names in wanted.items():
        _add_trigger(app, function, folder, names)
    liveness.blob_functions = dict(wanted.keys())


add_blob_triggers(blueprint)
