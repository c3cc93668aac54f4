"""Loops whose items all replace one target, and runs whose dates do."""

import re

from shared.copy.binary import ROW_ENDING
from shared.copy.parameters import mode_of, overwrites_other_dates
from shared.errors import UsageError
from shared.graph.model import Node, every_node
from shared.graph.placeholders import references

_AT_A_TIME = 4


def loop_concurrency(body: list[Node], asked: int | None) -> int:
    """Items that share a staging table take turns. UsageError if they would lose rows."""
    if (copy := _replacing_one_target(body)) is None:
        return asked or _AT_A_TIME
    target = copy.arguments["target"]
    if body == [copy] and copy.when is None and copy.unless is None:
        raise UsageError(
            f"Each item would replace {target}, which would keep only the last item's rows. Put "
            '{item} in the target, set mode = "append" or a key, or copy a whole folder at once.'
        )
    if (asked or 1) > 1:
        raise UsageError(
            f"Each item replaces {target}, so they must take turns. Set concurrency to 1, or put "
            "{item} in the target."
        )
    return 1


def shares_rows(nodes: list[Node]) -> bool:
    """Whether the runs of two dates might overwrite each other's rows."""
    return any(map(_overwrites, every_node(nodes)))


def _overwrites(node: Node) -> bool:
    if node.label == "copy":
        return overwrites_other_dates(node.arguments)
    if node.label == "sql":
        text = str(node.arguments)
        return "{run_date" not in text and bool(re.search(r"(?i)\b(delete|truncate|drop)\b", text))
    return node.kind == "pipeline"


def _replacing_one_target(body: list[Node]) -> Node | None:
    for node in body:
        if found := node if _replaces_one_target(node) else _replacing_one_target(node.body):
            return found
    return None


def _replaces_one_target(node: Node) -> bool:
    given = node.arguments
    if node.label != "copy" or not isinstance(target := given.get("target"), str):
        return False
    is_fixed = all(name.startswith("params.") for name in references(target))
    holds_rows = target.startswith(("sql:", "table:")) or bool(ROW_ENDING.search(target))
    return mode_of(given) == "replace" and is_fixed and holds_rows
