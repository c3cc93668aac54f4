"""Starting orchestrations through the Durable client."""

from typing import Any

from azure.durable_functions import DurableOrchestrationClient as Client
from azure.durable_functions import OrchestrationRuntimeStatus as RuntimeStatus

from shared.runs import catalog, ledger
from shared.runs.run_request import RunRequest

_UNDER_WAY = (RuntimeStatus.Pending, RuntimeStatus.Running, RuntimeStatus.ContinuedAsNew)


async def start_run(client: Client, request: RunRequest, run_id: str | None = None) -> str:
    """Start a run and return its id. A fixed `run_id` is run once, however often it is started."""
    run_id = run_id or ledger.new_run_id(request.pipeline)
    orchestrator = catalog.pipeline(request.pipeline).uses
    await start_once(client, orchestrator, run_id, request.model_dump(mode="json"))
    return run_id


async def start_once(client: Client, orchestrator: str, instance_id: str, input: Any) -> None:
    try:
        await client.start_new(orchestrator, instance_id, input)
    except Exception:  # The SDK has no narrower type for "it is running already".
        if not await is_under_way(client, instance_id):
            raise


async def is_under_way(client: Client, instance_id: str) -> bool:
    status = await client.get_status(instance_id)
    return status.runtime_status in _UNDER_WAY
