r"""Dotted paths, which name columns and choose records.

`ship.zone` is the key `zone` inside `ship`. A backslash makes the next character plain, so the
single key "ship.zone" is `ship\.zone`, and no two paths are spelt alike. In a pattern, `*`
matches any key, and `$` alone is the whole document. In an array, a number is a position.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Final, TypeAlias

from shared.data.limits import MAX_DEPTH, too_deep
from shared.errors import UsageError

ANY_KEY: Final = None
KeyPath: TypeAlias = tuple[str, ...]
Pattern: TypeAlias = tuple[str | None, ...]

VALUE_COLUMN = "value"
"""Where a record that is not an object goes."""

_INDEX = re.compile(r"-?[0-9]{1,9}")
_ABSENT = object()
_SEGMENT = re.compile(r"((?:[^.\\]|\\.)*)\.", re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


def parse_path(text: str) -> Pattern:
    """Split a dotted path into its keys, with `ANY_KEY` for `*`. A leading `$.` is optional."""
    if (len(text) - len(text.rstrip("\\"))) % 2:
        raise UsageError(f"the path {text} ends in a backslash; write two for a real one")
    segments = _SEGMENT.findall(text + ".")
    if segments[0] == "$":
        del segments[0]
    check_key_count(len(segments))
    return tuple(ANY_KEY if part == "*" else _ESCAPED.sub(r"\1", part) for part in segments)


def check_key_count(count: int) -> None:
    if count > MAX_DEPTH:
        raise UsageError(f"a path may have at most {MAX_DEPTH} keys, as no record is any deeper")


def format_path(path: Pattern) -> str:
    """The inverse of `parse_path`."""
    return ".".join(map(_format_key, path)) if path else "$"


def _format_key(key: str | None) -> str:
    if key is ANY_KEY:
        return "*"
    if key in ("*", "$"):
        return "\\" + key
    return key.replace("\\", "\\\\").replace(".", "\\.")


def keys_of(path: str) -> tuple[str, ...]:
    keys = parse_path(path)
    if None in keys:
        raise UsageError(r"name one value, without *; for a key that is a star, write \*")
    return tuple(key for key in keys if key is not None)


def value_at(value: Any, keys: tuple[str, ...], default: Any = None) -> Any:
    """What is at a path. In an array, 0 is the first element and -1 the last."""
    for key in keys:
        if isinstance(value, dict):
            value = value.get(key, _ABSENT)
        elif isinstance(value, list) and (at := position_in(value, key)) is not None:
            value = value[at]
        else:
            return default
    return default if value is _ABSENT else value


def is_index(key: str | None) -> bool:
    return key is not ANY_KEY and _INDEX.fullmatch(key) is not None


def position_in(array: list[Any], key: str | None) -> int | None:
    """Where in an array the element is that a path's key names, if there is one."""
    if key is ANY_KEY or not is_index(key) or not -len(array) <= int(key) < len(array):
        return None
    return int(key) % len(array)


def with_value(document: Any, keys: tuple[str, ...], value: Any) -> Any:
    """A copy of `document` with `value` at a path."""
    if not keys:
        return value
    if isinstance(document, list) and (at := position_in(document, keys[0])) is not None:
        return [*document[:at], with_value(document[at], keys[1:], value), *document[at + 1 :]]
    members = document if isinstance(document, dict) else {}
    return members | {keys[0]: with_value(members.get(keys[0]), keys[1:], value)}


def leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every value that gets a column, in order. Arrays and empty objects are not opened."""
    if not isinstance(value, dict) or (path and not value):
        yield path, value
    elif len(path) >= MAX_DEPTH:
        raise too_deep()
    else:
        for key, member in value.items():
            yield from leaves(member, (*path, key))


def shared_leaves(values: Sequence[Any], path: KeyPath = ()) -> Iterator[KeyPath]:
    """The paths that all the values have, each as far as it leads through objects in them all."""
    if set(map(type, values)) != {dict} or len(path) >= MAX_DEPTH:
        yield path
        return
    for key in set(values[0]).intersection(*values):
        if type(values[0][key]) is dict:
            yield from shared_leaves([each[key] for each in values], (*path, key))
        else:
            yield (*path, key)
