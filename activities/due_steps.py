"""A step that waits for new rows is still due if a run loaded some and failed before it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from activities.surrounding_steps import may_read_table
from shared.graph.model import Node
from shared.graph.placeholders import references
from shared.graph.state import State
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.ledger.model import step_position
from shared.runs.reuse import EarlierRuns
from shared.runs.shared_tables import replaces
from shared.sql.has_rows import has_rows

_OF_NEW_ROWS = ("rows_written", "rows_read", "files_read", "files")
_MOST_RUNS = 500


def is_still_due(node: Node, state: State) -> bool:
    """For a step whose `when` is false."""
    name, _, field = next(iter(references(node.when)), "").partition(".")
    if field not in _OF_NEW_ROWS or node.on == "failure" or not (found := state.step(name)):
        return False
    load = found[1]
    if load.status == Status.SKIPPED or replaces(load):
        return False
    position = step_position(state.path, node.name)
    if load.reused_from and _is_reused(state.run, position):
        return True
    if (old := _load_left_waiting(node, state, load)) is None:
        return False
    # With its rows gone, a step that publishes a table would wipe out what it published before.
    tables = [each for each in {*old.tables, *old.files} if each.startswith("sql:")]
    needed = [table for table in tables if may_read_table(node, table)]
    return not needed or any(has_rows(t) or _was_just_merged(t, node, state) for t in needed)


def _is_reused(rerun: RunRecord, position: str) -> bool:
    """If it were skipped this time, the steps after it would all run again."""
    run, step = EarlierRuns(rerun.id, rerun.rerun_of).latest(position) or (None, None)
    return bool(run and step and step.status == Status.SUCCEEDED and not run.undone)


def _was_just_merged(table: str, node: Node, state: State) -> bool:
    """By another step that was due, which may have emptied it."""
    alike = (each for each in state.body.nodes.values() if each.when == node.when)
    return any(_has_run(each, state) and may_read_table(each, table) for each in alike)


def _has_run(node: Node, state: State) -> bool:
    row = ledger.find_step(state.run_id, step_position(state.path, node.name))
    return row is not None and row.status == Status.SUCCEEDED


def _load_left_waiting(node: Node, state: State, load: Item) -> Item | None:
    """Where each date has rows of its own, the step's turn on another date is not enough."""
    position = step_position(state.path, node.name)
    is_dated = all("{run_date" in str(each) for each in (load.input, node.arguments))
    own_date = (run for run in _earlier_runs(state.run) if run.day == state.run.day)
    found = _last_unfinished(own_date, load, position) if is_dated else None
    return found or _last_unfinished(_earlier_runs(state.run), load, position)


def _last_unfinished(runs: Iterator[RunRecord], load: Item, position: str) -> Item | None:
    for run in runs:
        old = ledger.find_step(run.id, load.position)
        if old is None or _target(old) != _target(load):
            continue
        step = ledger.find_step(run.id, position)
        if step and step.status == Status.SUCCEEDED:
            return None
        # One that was cut off may have committed rows that it had yet to count.
        if old.rows_written or (old.progress and not old.status.is_fine):
            return old
        if run.status == Status.SUCCEEDED and old.status == Status.SUCCEEDED:
            return None
    return None


def _earlier_runs(run: RunRecord) -> Iterator[RunRecord]:
    """One that is still running will come to the step itself."""
    runs = islice(ledger.list_runs(run.pipeline), _MOST_RUNS)
    return (each for each in runs if each.id != run.id and not ledger.is_live(each))


def _target(load: Item) -> Any:
    """A pipeline's parameters may choose it, and then each has its own rows to wait for."""
    target, fields = str(load.input.get("target")), load.input.get("row")
    named = fields.items() if isinstance(fields, dict) else ()
    return target, [value for name, value in named if f"{{{name}}}" in target]
