"""Telling a wrapper's data, such as its store, from the envelope of an export or a page."""

import re
from collections.abc import Collection

from shared.data.finder import USUAL_NAMES, has_own_id, is_in_doubt, is_list_of_words
from shared.data.names import matching
from shared.data.paths import KeyPath
from shared.data.survey import Survey

ROOT = "_root"
"""The prefix of a wrapper's plain values, and their table where no row can carry them."""

# Names are compared in lower case, with only their letters.
_ENVELOPE_PART = re.compile(
    r"errors?|warnings|links|paging|pagination|pageinfo|cursors?|facets|aggregations|columns"
    r"|fields|schema|extensions|context|crs|bbox"
)
_ENVELOPE_VALUE = re.compile(
    r".*((?<!ac)(?<!dis)count|version|cursor|token)|(odata|next|prev).*|has(more|next|prev)\w*"
    r"|page(s|size|number|no|index)?|(per|current|last|first)page(url)?"
    r"|(total|num)(pages|records|results|rows|items|elements|entries|size|found)?"
    r"|(generat|export|extract|fetch|retriev)(ed|ion)?(at|on|by|date|time\w*)?|timestamp|lastupdated"
    r"|(request|trace|correlation|export)id|limit|offset|skip|start(at|index)?|size|more|islast|done"
    r"|success|ok|status(code)?|code|message|msg|took|ttl|etag|kind|type|object|self|href"
    r"|copyright|licen[cs]e"
)
_ENVELOPE_CODES = ("0", "200", "ok", "success", "featurecollection", "list", "collection", "none")
_OF_THE_DELIVERY = re.compile(
    r".*(date|day|time(stamp)?|ed(at|on)?|asof|seq(uence)?|(batch|run|job|file)(id|no|number|name)?)"
)


def _letters(key: str | None) -> str:
    return re.sub(r"[^a-z]", "", (key or "").lower())


def is_envelope(path: Collection[str | None]) -> bool:
    """Whether what is at a path in a wrapper is only about the export, as its count is."""
    names = list(map(_letters, path))
    return any(map(_ENVELOPE_PART.fullmatch, names)) or any(
        map(_ENVELOPE_VALUE.fullmatch, names[-1:])
    )


def is_data(path: Collection[str | None], value: object) -> bool:
    """A `code` or a `type` may be either, so there the value tells."""
    if _letters([*path][-1]) in ("code", "type") and not is_envelope([*path][:-1]):
        return str(value).lower() not in _ENVELOPE_CODES
    return not is_envelope(path)


def is_from_wrapper(column: str) -> bool:
    return column.startswith(f"{ROOT}.")


def varies_by_delivery(column: str) -> bool:
    """Whether two exports of one unchanged record may well differ in this column."""
    path = column.split(".")
    return is_from_wrapper(column) and (
        is_envelope(path) or bool(_OF_THE_DELIVERY.fullmatch(_letters(path[-1])))
    )


def may_be_one_record(found: Survey, path: KeyPath, key: Collection[str]) -> bool:
    """Whether a wrapper may be the record, like an order, and the array at `path` a part of it."""
    wrappers = [found.objects.get(path[:depth], {}) for depth in range(len(path))]
    if is_in_doubt(wrappers[0], path):
        return True
    if found.arrays.get(path, 1) or path[-1].lower() in USUAL_NAMES - {"items"}:
        return False
    # With no rows to carry its values, it would vanish.
    for wrapper in wrappers:
        own = {name: None for name in wrapper if name not in path and not is_envelope([name])}
        has_key = key and all(matching(name, list(own)) for name in key)
        if has_key or has_own_id(own) or (own and is_list_of_words(path[-1])):
            return True
    return False
