"""Runs of one pipeline that must take turns, because they would share a staging table."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from pydantic import BaseModel

from shared.documents import Documents
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.pipeline import Pipeline
from shared.runs.shared_tables import replaces

_RUNNING_LOOKED_AT = 3


class _Turns(BaseModel):
    runs: list[str]


_turns = Documents("run-turns", _Turns)


def runs_at_once(pipeline: Pipeline, parameters: dict[str, Any], run: RunRecord) -> int | None:
    """None is any number. Python shows its steps only as it runs them, so other runs must tell."""
    orchestrator = pipeline.orchestrator
    if orchestrator.graph:
        limit: int | None = orchestrator.graph(parameters).runs_at_once
        return limit
    if orchestrator.is_built_in:
        return None
    last = islice(ledger.list_runs(run.pipeline, Status.SUCCEEDED), 1)
    others = chain(last, islice(_earlier(run), _RUNNING_LOOKED_AT))
    return 1 if any(map(_may_stage, others)) else None


def _may_stage(run: RunRecord) -> bool:
    steps = list(ledger.named_steps(run.id))
    is_only_step = run.status.ended and len(steps) == 1 and not steps[0].holds_steps
    return not is_only_step and any(map(_fills_or_empties_a_table, steps))


def _fills_or_empties_a_table(step: Item) -> bool:
    is_replaced = replaces(step) and any(each.startswith("sql:") for each in step.files)
    return bool(step.tables or step.replaced or is_replaced)


def take_turn(run: RunRecord, limit: int) -> bool:
    """False if it must wait. The oldest goes first, and a turn is over when its run is."""
    parents = _parents(run)  # One that calls itself would wait for ever.

    def is_in_the_way(run_id: str) -> bool:
        return run_id not in parents and ledger.is_running(run_id)

    def taken(old: _Turns | None) -> _Turns:
        runs = [each for each in (old.runs if old else []) if ledger.is_running(each)]
        has_room = run.id not in runs and sum(map(is_in_the_way, runs)) < limit
        return _Turns(runs=runs + [run.id] * has_room)

    # A run may begin before an older one is in the ledger, so the order alone is not enough.
    held = _turns.get(run.pipeline)
    if not (held and run.id in held.runs):
        waits = not parents & set(held.runs if held else ())
        if waits and sum(is_in_the_way(each.id) for each in _earlier(run)) >= limit:
            return False
        held = _turns.update(run.pipeline, taken)
    return held is not None and run.id in held.runs


def _earlier(run: RunRecord) -> Iterator[RunRecord]:
    return ledger.list_runs(run.pipeline, Status.RUNNING, before=run.started)


def _parents(run: RunRecord) -> set[str]:
    parent = ledger.find_run(run.parent) if run.parent else None
    return {parent.id, *_parents(parent)} if parent else set()
