"""Naming a loop's items. A rerun knows an item by its name, even if the list has changed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from shared.data.digests import fingerprint
from shared.data.json_values import strings_in, text_of
from shared.data.paths import keys_of
from shared.errors import PermanentError
from shared.graph.model import Node, every_node
from shared.graph.placeholders import references, value_within

_LONGEST_KEY = 200


def item_keys(loop: Node, items: list[Any]) -> list[str]:
    """A row is named by the fields in the first text of the loop that has any.

    Where rows that differ would share a name, each gains a hash of the fields that the loop uses.
    """
    groups = list(_fields_used(loop))
    naming, used = next(iter(groups), []), [field for group in groups for field in group]
    keys = [_key(item, naming)[:_LONGEST_KEY] for item in items]
    hashes = [fingerprint([_field(item, each) for each in used] or item)[:8] for item in items]
    sharing = defaultdict(set)
    for key, hashed in zip(keys, hashes, strict=True):
        sharing[key].add(hashed)
    pairs = zip(keys, hashes, strict=True)
    return [f"{key}~{hashed}" if len(sharing[key]) > 1 else key for key, hashed in pairs]


def _fields_used(loop: Node) -> Iterator[list[str]]:
    for node in every_node(loop.body):
        for text in strings_in([node.subject, node.arguments]):
            if fields := [name for name in references(text) if name.startswith("item.")]:
                yield list(dict.fromkeys(fields))


def _key(item: Any, naming: list[str]) -> str:
    if not (isinstance(item, dict) and item):
        return text_of(item) or ""
    named = filter(None, (text_of(_field(item, name)) for name in naming))
    return ".".join(named) or text_of(next(iter(item.values()))) or ""


def _field(item: Any, reference: str) -> Any:
    try:
        return value_within(item, keys_of(reference)[1:], reference)
    except PermanentError:  # The item's own step will say so.
        return None
