"""The tick's chores that start no run: reporting what is wrong, and clearing what is old."""

import asyncio
import logging
import time
from collections.abc import Iterator
from datetime import timedelta
from urllib.parse import quote

from azure.durable_functions import DurableOrchestrationClient as Client

from shared import alerts, settings
from shared.copy import locks
from shared.errors import UsageError
from shared.runs import ledger, presence
from shared.runs.ledger import RunRecord, Status
from shared.scheduling import liveness, readiness
from shared.scheduling.backfill import remember_date
from triggers.lost_runs import instance_ids, is_in_our_hub, up_to_date
from triggers.tick import on_tick

RETENTION_DAYS = 90
_LONGEST_RETENTION_DAYS = 10_000
_PURGE_SECONDS = 300  # The next tick goes on.

log = logging.getLogger("lakefeed")


@on_tick
async def note_tick(client: Client) -> None:
    await asyncio.to_thread(liveness.note_tick)


@on_tick
async def report_pipelines_in_error(client: Client) -> None:
    known = await asyncio.to_thread(readiness.checked_catalog)
    errors = {name: error for name, error in known.errors.items() if name not in known.untriggered}
    for name, error in errors.items():
        log.error("%s is in error, and its triggers start nothing. %s", name, error)
    await asyncio.to_thread(alerts.announce_errors, errors)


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
        if is_in_our_hub(run):
            await _purge_history(client, run.id)
        await asyncio.to_thread(remember_date, run)
        await asyncio.to_thread(ledger.delete_values, run.id)
        await asyncio.to_thread(ledger.delete_items, run.id)
        await asyncio.to_thread(ledger.delete_run, run)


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
    while page := set(await instance_ids(client, f"{run_id}:")) - purged:
        await asyncio.gather(*(client.purge_instance_history(quote(each)) for each in page))
        purged |= page
    await client.purge_instance_history(quote(run_id))
