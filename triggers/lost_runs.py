"""Keeping the ledger true to Durable: a run that nothing is running any more is ended."""

import asyncio
import logging
from urllib.parse import quote

from azure.durable_functions import DurableOrchestrationClient as Client
from azure.durable_functions import OrchestrationRuntimeStatus as RuntimeStatus

from shared import alerts
from shared.redaction import redact
from shared.runs import ledger, presence
from shared.runs.ledger import RunRecord, Status

log = logging.getLogger("lakefeed")


async def current_run(client: Client, run_id: str) -> RunRecord:
    return await up_to_date(client, await asyncio.to_thread(ledger.get_run, run_id))


async def up_to_date(client: Client, run: RunRecord) -> RunRecord:
    """`run`, ended first if nothing is running it any more."""
    if run.status.ended:
        return run
    try:
        run = await _reconcile(client, run)
    except Exception as error:  # The SDK has no narrower type. The ledger is still worth reading.
        log.warning("%s: can't tell if it is still running: %s", run.id, redact(str(error)))
    return await asyncio.to_thread(alerts.announce, run)


async def _reconcile(client: Client, run: RunRecord) -> RunRecord:
    if not is_in_our_hub(run):
        orphaned = await asyncio.to_thread(ledger.is_orphan, run)
        return await asyncio.to_thread(ledger.interrupt, run) if orphaned else run
    instance = await client.get_status(quote(run.id))
    if instance.runtime_status == RuntimeStatus.Terminated:
        reason = redact(f"It was terminated through Durable. {instance.output or ''}".strip())
        return await asyncio.to_thread(ledger.cancel_run, run.id, reason[:500])
    if instance.runtime_status in (RuntimeStatus.Failed, RuntimeStatus.Completed):
        error = redact(f"Its orchestration ended without closing it: {instance.output}")
        return await asyncio.to_thread(ledger.close_run, run.id, Status.FAILED, error[:2000])
    # The SDK reads a 500 as "not found" too, whereas a query raises.
    if instance.runtime_status is None and run.id not in await instance_ids(client, run.id):
        error = "Durable no longer knows this run: its history was purged or lost."
        return await asyncio.to_thread(ledger.close_run, run.id, Status.INTERRUPTED, error)
    return run


def is_in_our_hub(run: RunRecord) -> bool:
    return (run.host, run.app) == (presence.this_host, ledger.this_app())


async def instance_ids(client: Client, prefix: str) -> list[str]:
    """The first page of the instance ids that start with `prefix`."""
    found = await client.get_status_by(instance_id_prefix=quote(prefix))
    return [each.instance_id for each in found if each.instance_id.startswith(prefix)]
