"""A backfill: a run for each date of a range that has no successful one."""

import secrets
from datetime import date, timedelta
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from shared import settings
from shared.copy.parameters import overwrites_other_dates
from shared.data.digests import fingerprint
from shared.documents import Documents
from shared.errors import UsageError
from shared.parameters import Date
from shared.runs import catalog, ledger
from shared.runs.ledger import RunRecord, Status
from shared.runs.pipeline import Pipeline
from shared.runs.run_request import RunRequest

MAX_DATES = 3660
_AT_A_TIME = 4


class BackfillRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    first: Date = Field(alias="from")
    last: Date = Field(alias="to")
    concurrency: int | None = Field(default=None, ge=1, le=50)
    parameters: dict[str, Any] = {}
    dry_run: bool = False


class Backfill(BaseModel):
    """The input of its orchestration."""

    pipeline: str
    uses: str
    token: str
    dates: list[date]
    concurrency: int
    parameters: dict[str, Any]
    retry_seconds: int = 3600

    @property
    def id(self) -> str:
        return f"{self.pipeline}-backfill-{self.token}"

    def run_id(self, day: date) -> str:
        return f"{self.pipeline}-{day:%Y%m%d}-backfill-{self.token}"

    def request(self, day: date) -> RunRequest:
        return RunRequest(
            pipeline=self.pipeline,
            parameters=self.parameters | {"run_date": str(day)},
            trigger="backfill",
            backfill=True,
            retry_seconds=self.retry_seconds,
        )


class PurgedRun(BaseModel):
    """What is kept of a successful run once retention has deleted it."""

    run_date: str
    parameters: dict[str, str]
    """The fingerprint of each."""


_purged_runs = Documents("purged-run", PurgedRun)


def remember_date(run: RunRecord) -> None:
    """Call it before `run` is deleted, or a backfill would load its date again."""
    used = ledger.run_parameters(run.id) if run.status == Status.SUCCEEDED else {}
    if day := used.get("run_date"):
        kept = PurgedRun(run_date=str(day), parameters=_fingerprints(used))
        _purged_runs.update(f"{run.pipeline}\n{fingerprint(used)}", lambda _: kept)


def _fingerprints(parameters: dict[str, Any]) -> dict[str, str]:
    return {name: fingerprint(value) for name, value in parameters.items()}


def plan_backfill(name: str, asked: BackfillRequest) -> tuple[Backfill, dict[str, Any]]:
    """What to start, and what to tell the operator. A mistake is found before anything runs."""
    pipeline = catalog.pipeline(name)
    days = _dates(pipeline, asked)
    resolved = pipeline.resolve(asked.parameters | {"run_date": asked.first})
    compared = {"target", *asked.parameters} & resolved.keys()
    done = _dates_done(name, {key: resolved[key] for key in compared})
    in_turn = pipeline.orchestrator.dates_in_turn or overwrites_other_dates(resolved)
    plan = Backfill(
        pipeline=name,
        uses=pipeline.uses,
        token=secrets.token_hex(3),
        dates=[day for day in days if str(day) not in done],
        concurrency=asked.concurrency or (1 if in_turn else _AT_A_TIME),
        parameters=asked.parameters,
    )
    return plan, {
        "id": plan.id,
        "concurrency": plan.concurrency,
        "runs": [{"run_date": str(day), "id": plan.run_id(day)} for day in plan.dates],
        "done": [str(day) for day in days if str(day) in done],
    }


def _dates(pipeline: Pipeline, asked: BackfillRequest) -> list[date]:
    if not pipeline.takes_date:
        raise UsageError(f"{pipeline.name} has no parameter run_date, so it can't be backfilled.")
    if "run_date" in asked.parameters:
        raise UsageError("A backfill gives each run its run_date. Leave that parameter out.")
    count = (asked.last - asked.first).days + 1
    if count < 1:
        raise _wrong("to", f"The backfill ends on {asked.last}, before it begins on {asked.first}.")
    if count > MAX_DATES:
        raise _wrong("from", f"That is {count:,} dates. Backfill at most {MAX_DATES:,} at a time.")
    if asked.last > settings.today():
        raise _wrong("to", f"{asked.last} is in the future. Today is {settings.today()}.")
    return [asked.first + timedelta(days) for days in range(count)]


def _wrong(field: str, message: str) -> UsageError:
    return UsageError(message, {field: message})


def _dates_done(name: str, given: dict[str, Any]) -> set[str]:
    """Those with a run that has succeeded or is under way, with the parameters that are given."""
    ledger.interrupt_orphans()
    done = set()
    for status in (Status.RUNNING, Status.SUCCEEDED):  # In this order, as a run may end meanwhile.
        for run in ledger.list_runs(name, status, page_size=1000):
            if run.run_date in done:
                continue
            used = ledger.run_parameters(run.id) if given or not run.run_date else {}
            if all(used.get(key) == value for key, value in given.items()):
                done.add(run.run_date or str(used.get("run_date")))
    wanted, absent = _fingerprints(given), fingerprint(None)
    for _, purged in _purged_runs.scan(f"{name}\n"):
        if all(purged.parameters.get(key, absent) == value for key, value in wanted.items()):
            done.add(purged.run_date)
    return done
