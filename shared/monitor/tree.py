"""A run's steps as a tree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from shared.runs.ledger import Item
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
