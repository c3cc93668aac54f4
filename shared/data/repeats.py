"""Refusing JSON in which an object has a key twice, of whose values the parser keeps the last.

Looking at each key is slow. So the parsed value is written out again, which is quick, and the keys
are looked at only if that text has lost something.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from shared import settings
from shared.data.json_values import BrokenJsonError, encode, encode_lines, parse, try_parse_lines
from shared.data.limits import too_deep

SETTING = "JSON_REPEATED_KEYS"

_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:\s*+)?|[{}]')
_measure = json.JSONDecoder(parse_int=bool, parse_float=bool).raw_decode


def parse_strictly(data: bytes) -> Any:
    """Like `parse`, but a key that is repeated with another value is an error."""
    value = parse(data)
    if error := repeated_key(data, value):
        raise error
    return value


def try_lines_strictly(data: bytes) -> list[Any] | None:
    """Like `try_parse_lines`. None if each value needs `parse_strictly`."""
    values = try_parse_lines(data)
    return None if values is None or may_have_lost_a_key(data, encode_lines(values)) else values


def repeated_key(data: bytes, value: Any) -> BrokenJsonError | None:
    """The error, if `value`, which was parsed from `data`, lacks one of a key's values."""
    try:
        return _first_repeat(data) if may_have_lost_a_key(data, encode(value)) else None
    except RecursionError:
        raise too_deep() from None


def is_written_alike(data: bytes, encoded: bytes) -> bool:
    """True of most compact JSON. Nothing is ever encoded longer, so then nothing was dropped."""
    return len(data.replace(b"\n", b"")) == len(encoded.replace(b"\n", b""))


def may_have_lost_a_key(data: bytes, encoded: bytes) -> bool:
    """A member that was dropped took its colon with it."""
    if is_written_alike(data, encoded):
        return False
    return data.count(b":") + len(_ESCAPED_COLON.findall(data)) != encoded.count(b":")


def key_twice(key: str, offset: int, remedy: str = "") -> BrokenJsonError:
    reason = f"an object has the key {key[:100]!r} twice, so one of its values would be lost"
    return BrokenJsonError(reason + remedy, offset)


def offset_of(key: str, data: bytes) -> int:
    """Where the outermost object has this key."""
    keys = _keys(data.decode("latin-1"))
    return next(token.start() for holder, name, token in keys if (holder, name) == (0, key))


def _first_repeat(data: bytes) -> BrokenJsonError | None:
    text = data.decode("latin-1")  # So that a character is a byte.

    def value_at(start: int) -> bytes:
        return encode(parse(data[start : _measure(text, start)[1]]))

    starts: dict[tuple[int, str], int] = {}
    for holder, key, token in _keys(text):
        earlier = starts.get((holder, key))
        if earlier is not None and value_at(earlier) != value_at(token.end()):
            if _holds_array(parse(value_at(earlier))):  # Whole records would be lost.
                return key_twice(key, token.start())
            if (settings.get(SETTING) or "").lower() != "last":
                return key_twice(key, token.start(), f" (to keep the last, set {SETTING}=last)")
        starts[holder, key] = token.end()
    return None


def _holds_array(value: Any) -> bool:
    return type(value) is list or (type(value) is dict and any(map(_holds_array, value.values())))


def _keys(text: str) -> Iterator[tuple[int, str, re.Match[str]]]:
    """Each key, with the offset of its object, and its text up to where its value starts."""
    holders: list[int] = []
    for token in _TOKEN.finditer(text):
        if token[2]:
            yield holders[-1], parse(token[1].encode("latin-1")), token
        elif token[0] == "{":
            holders.append(token.start())
        elif token[0] == "}":
            holders.pop()
