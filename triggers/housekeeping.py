"""Keeping the ledger true to Durable, and both of them small."""

import asyncio
import logging
import time
from collections.abc import Iterator
from datetime import timedelta
from urllib.parse import quote

from azure.durable_functions import DurableOrchestrationClient as Client
from azure.durable_functions import OrchestrationRuntimeStatus as RuntimeStatus

from shared import alerts, settings
from shared.copy import locks
from shared.errors import UsageError
from shared.redaction import redact
from shared.runs import ledger, presence
from shared.runs.ledger import RunRecord, Status
from shared.scheduling.backfill import remember_date
from triggers.timers import on_tick

RETENTION_DAYS = 90
_LONGEST_RETENTION_DAYS = 10_000
_PURGE_SECONDS = 300  # The next tick goes on.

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


@on_tick
async def end_lost_runs_and_alert(client: Client) -> None:
    running = await asyncio.to_thread(lambda: list(ledger.list_runs(status=Status.RUNNING)))
    await asyncio.gather(*(up_to_date(client, run) for run in running))
    await asyncio.to_thread(alerts.send_due, sum_up=True)


@on_tick
async def clear_abandoned_loads(client: Client) -> None:
    await asyncio.to_thread(locks.release_abandoned, ledger.is_at_work)


@on_tick
async def purge_old_runs(client: Client) -> None:
    """Durable's history goes first and the run last, so a purge that is cut short is resumed."""
    expired, deadline = _expired(), time.monotonic() + _PURGE_SECONDS
    while time.monotonic() < deadline and (run := await asyncio.to_thread(next, expired, None)):
        if _is_in_our_hub(run):
            await _purge_history(client, run.id)
        await asyncio.to_thread(remember_date, run)
        await asyncio.to_thread(ledger.delete_values, run.id)
        await asyncio.to_thread(ledger.delete_items, run.id)
        await asyncio.to_thread(ledger.delete_run, run)


async def _reconcile(client: Client, run: RunRecord) -> RunRecord:
    if not _is_in_our_hub(run):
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
    if instance.runtime_status is None and run.id not in await _instances(client, run.id):
        error = "Durable no longer knows this run: its history was purged or lost."
        return await asyncio.to_thread(ledger.close_run, run.id, Status.INTERRUPTED, error)
    return run


def _is_in_our_hub(run: RunRecord) -> bool:
    return (run.host, run.app) == (presence.this_host, ledger.this_app())


def _expired() -> Iterator[RunRecord]:
    days = settings.whole_number("RETENTION_DAYS", RETENTION_DAYS)
    if not days:
        raise UsageError("The setting RETENTION_DAYS is 0. Give 1 or more.")
    cutoff = settings.now() - timedelta(min(days, _LONGEST_RETENTION_DAYS))
    for run in ledger.list_runs(before=cutoff):
        # A laptop that shares the ledger leaves Azure's runs to Azure, which has their history.
        if run.status.ended and (run.host or presence.this_host is None):
            yield run


async def _purge_history(client: Client, run_id: str) -> None:
    purged: set[str] = set()
    while page := set(await _instances(client, f"{run_id}:")) - purged:
        await asyncio.gather(*(client.purge_instance_history(quote(each)) for each in page))
        purged |= page
    await client.purge_instance_history(quote(run_id))


async def _instances(client: Client, prefix: str) -> list[str]:
    """The first page of the instance ids that start with `prefix`."""
    found = await client.get_status_by(instance_id_prefix=quote(prefix))
    return [each.instance_id for each in found if each.instance_id.startswith(prefix)]
