"""The one finder of records, for files and for APIs.

It goes by names and shape, so that tomorrow's rows come from where today's did. How full an
array is today can make it refuse to choose, but never makes it choose another.
"""

import re
from collections.abc import Mapping
from typing import Any

from shared.data.paths import ANY_KEY, KeyPath, Pattern, format_path
from shared.data.survey import Survey
from shared.errors import PermanentError

USUAL_NAMES = frozenset({"results", "data", "items", "value", "records", "rows"})

# Names are compared in lower case.
_ABOUT_THE_RECORDS = re.compile(
    r"[_@]?(errors|warnings|links|meta|metadata|paging|pagination|included|includes|facets"
    r"|aggregations|columns|fields|schema)"
)
_LIST_OF_WORDS = re.compile(r"tags|labels|keywords|(.*_)?ids")
_OWN_ID = re.compile(r"(?!(?i:request|trace|correlation))(.*[-_ ](?i:id)|.*[a-z]I[dD]|(?i:id))")
_MAX_CHOICES = 12


def find_records(found: Survey) -> KeyPath | None:
    """The path of a wrapper's one array of records, or None if it has no such thing."""
    arrays = _candidates(found)
    if len(arrays) == 1:
        return arrays[0]
    usual = [path for path in arrays if path[-1].lower() in USUAL_NAMES]
    filled = [path for path in arrays if found.arrays.get(path)]
    is_record = has_own_id(found.objects[()])
    if len(usual) == 1 and not is_record:
        if filled in ([], usual):
            return usual[0]
    elif (
        not arrays
        or len(filled) > 1
        or (is_record and not filled)
        or "id" in map(str.lower, found.objects[()])
    ):
        return None
    # An empty array may be a list of plain values on another day, and leave the other the records.
    paths = ", ".join(map(format_path, arrays[:_MAX_CHOICES]))
    raise PermanentError(
        f"Can't tell which array holds the records. Set `records` to one of: {paths}; "
        "or to $ if it is all one record."
    )


def is_in_doubt(wrapper: Mapping[str, Any], path: KeyPath) -> bool:
    """Whether the array that was found may just as well be a part of one record, the wrapper."""
    is_usual = path[-1].lower() in USUAL_NAMES
    return not is_usual and ("id" in wrapper or not {"links", "warnings"}.isdisjoint(path))


def is_list_of_words(name: str) -> bool:
    return bool(_LIST_OF_WORDS.fullmatch(name.lower()))


def _candidates(found: Survey) -> list[KeyPath]:
    """Arrays of objects, without those that usually go beside records if there are others."""

    def is_beside(path: KeyPath) -> bool:
        if not found.arrays[path] and is_list_of_words(path[-1]):
            return True  # Filled, it would not be an array of objects.
        return any(_ABOUT_THE_RECORDS.fullmatch(key.lower()) for key in path)

    arrays = [path for path in found.arrays if "errors" not in path]
    of_plain_values = [
        (*path, key)
        for path, members in found.objects.items()
        for key, member in members.items()
        if isinstance(member, list) and key.lower() in USUAL_NAMES and not has_own_id(members)
    ]
    return [path for path in arrays if not is_beside(path)] or of_plain_values or arrays


def best_paths(rows: Mapping[Pattern, int]) -> list[Pattern]:
    """The paths worth offering for `records`, with the one that gives the most rows first."""

    def is_useful(path: Pattern) -> bool:
        if ANY_KEY not in path:
            return True
        narrower = [other for other in rows if other != path and _matches(path, other)]
        return rows[path] > 1 and not any(
            rows[other] >= rows[path] or "errors" in other for other in narrower
        )

    return sorted(filter(is_useful, rows), key=lambda path: -rows[path])[:_MAX_CHOICES]


def _matches(pattern: Pattern, path: Pattern) -> bool:
    pairs = zip(pattern, path, strict=False)
    return len(pattern) == len(path) and all(wanted in (key, ANY_KEY) for wanted, key in pairs)


def has_own_id(wrapper: Mapping[str, Any]) -> bool:
    """Whether an object is a record itself, as an order with its `order_id` is."""
    return any(map(_OWN_ID.fullmatch, wrapper))
