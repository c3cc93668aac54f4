"""A run's steps as a tree, and its place among its reruns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from shared.graph.stored import shown_variables
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord
from shared.runs.ledger.model import is_in_a_list

Tree = dict[str, list[Item]]
"""The steps in each path, in order. Those of the pipeline itself are under the empty path."""

_NOT_STARTED = datetime.max.replace(tzinfo=UTC)


def tree_of(steps: Iterable[Item]) -> Tree:
    tree: Tree = defaultdict(list)
    for step in steps:
        tree[step.parent].append(step)
    for siblings in tree.values():
        if not is_in_a_list(siblings[0].position):  # Items and parts are in order already.
            siblings.sort(key=lambda step: (step.reached or _NOT_STARTED, step.key))
    return tree


def in_order(tree: Tree, path: str = "") -> Iterator[Item]:
    """Each step, followed by those that it holds."""
    for step in tree.get(path, []):
        yield step
        if step.path:
            yield from in_order(tree, step.path)


def chain_of(run: RunRecord) -> list[dict[str, Any]]:
    """The first run and its reruns, oldest first. Empty for a run that has neither."""
    chain = ledger.whole_chain(run)
    return [{"id": each.id, "status": each.status} for each in chain] if len(chain) > 1 else []


def whole_run(run: RunRecord) -> dict[str, Any]:
    """The run with its counts so far and every one of its steps, in order."""
    steps = list(in_order(tree_of(ledger.list_steps(run.id))))
    return ledger.counted_so_far(run).shown() | {
        "parameters": ledger.run_parameters(run.id),
        "variables": shown_variables(run.id),
        "chain": chain_of(run),
        "items": [step.shown() for step in steps if step.is_item and not step.reused_from],
        "steps": [step.shown() for step in steps],
    }
