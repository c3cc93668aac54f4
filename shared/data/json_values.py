"""JSON values whose numbers keep their text.

A parsed value is None, a bool, an int, a `Number`, a str, a list or a dict. No float is ever
made, so `1.10`, `1e400` and Python's `NaN` come out as they went in.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import msgspec

from shared.data.limits import too_deep
from shared.errors import PermanentError

Number: TypeAlias = msgspec.Raw
"""A number that an int would not spell the same way. `text_of` gives its text."""

_decoder = msgspec.json.Decoder(float_hook=Number)
_check = msgspec.json.Decoder(msgspec.Raw).decode
encode = msgspec.json.Encoder().encode
"""A parsed value as compact JSON, in UTF-8."""
encode_lines = msgspec.json.Encoder().encode_lines

_MINUS_ZERO = re.compile(rb"-0(?![^\s,\]}])")
_NOT_FINITE = re.compile(rb"NaN|Infinity")
_BYTE_OFFSET = re.compile(r"(?:JSON is malformed: )?(.*?)(?: \(byte (\d+)\))?")
_HALF_A_PAIR = re.compile(rb"\\ud[89ab]..[^\\]", re.IGNORECASE)
_HALF_A_NUMBER = re.compile(rb"(?:-|\d[.eE]|[eE]\+)\Z")
_MISTAKES = {
    (b"\0",): "a zero byte; if this is UTF-16 with no byte-order mark, set `encoding` to utf-16-le",
    (b"None", b"True", b"False"): "None, True and False are Python; write null, true and false",
    (b"'",): "JSON's text is in double quotes",
    (b"//", b"/*", b"#"): "JSON has no comments",
    (b"```",): "a Markdown fence is not JSON",
    (codecs.BOM_UTF8,): "a byte-order mark in mid-file, as where files were joined",
    (b"<",): "this is HTML or XML, perhaps an error page",
    (b"\x1f\x8b", b"PK\x03\x04", b"BZh", b"(\xb5/\xfd"): "the file is compressed; unpack it",
}


class BrokenJsonError(PermanentError):
    """The text is not JSON. `offset` counts bytes of UTF-8 from its start."""

    def __init__(
        self, reason: str, offset: int, where: str = "", *, cut_short: bool = False
    ) -> None:
        super().__init__(
            f"Broken JSON at {where or f'byte {offset:,}'}: {reason}. "
            "Correct the file, or have it sent again."
        )
        self.reason = reason
        self.offset = offset
        self.cut_short = cut_short
        """Whether the text is right as far as it goes."""


def parse(data: bytes) -> Any:
    """Parse one JSON text in UTF-8. For a source's data, see `repeats.parse_strictly`."""
    try:
        try:
            value = _decoder.decode(data)
        except msgspec.ValidationError:  # An integer of thousands of digits.
            return _parse_slowly(data)
        except msgspec.DecodeError:
            if not _NOT_FINITE.search(data):
                raise
            # With digits in their place, any other mistake is found where it is.
            _check(_NOT_FINITE.sub(lambda word: b"1" * len(word[0]), data))
            return _parse_slowly(data)
        return _parse_slowly(data) if has_minus_zero(data) else value
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise _diagnose(data, error) from None


def is_json(data: bytes) -> bool:
    """Whether it is one JSON text. No value is built, so it may be of any size."""
    try:
        _check(data.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError):
        return False
    return True


def try_parse_lines(data: bytes) -> list[Any] | None:
    """Parse JSON Lines in one go, or return None if each value needs `parse`."""
    try:
        values = _decoder.decode_lines(data)
    except (ValueError, RecursionError):
        return None
    has_bare_number = not {int, Number}.isdisjoint(map(type, values))  # It takes 12-13 for two.
    return None if has_bare_number or has_minus_zero(data) else values


def has_minus_zero(data: bytes) -> bool:
    """Whether the text may hold `-0`, which msgspec reads as 0."""
    return _MINUS_ZERO.search(data) is not None


def to_json(value: Any) -> str:
    """A parsed value as compact JSON text."""
    return encode(value).decode()


def text_of(value: Any) -> str | None:
    """A value as a cell holds it: null is None, a string is itself, the rest is JSON text."""
    return value if value is None or isinstance(value, str) else to_json(value)


def _parse_slowly(data: bytes) -> Any:
    """Keep the numbers that msgspec cannot: `-0`, one too long for `int`, NaN and Infinity."""
    value = json.loads(
        data.decode(),
        parse_float=Number,
        parse_int=lambda text: Number(text) if text == "-0" or len(text) > 4000 else int(text),
        parse_constant=Number,
    )
    encode(value)  # Refuses half a surrogate pair.
    return value


def _diagnose(data: bytes, error: ValueError) -> BrokenJsonError:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data)  # It may end in mid-character.
    except UnicodeDecodeError as bad:
        reason = (
            "the text is not UTF-8; if it is in another encoding, such as cp1252, set `encoding`"
        )
        return BrokenJsonError(reason, bad.start)
    # msgspec gives the position only in its message, and none when the text ends too soon.
    found = _BYTE_OFFSET.fullmatch(str(error))
    reason, offset = (found[1], int(found[2] or len(data))) if found else (str(error), 0)
    at_end = bool(found and not found[2]) and isinstance(error, msgspec.DecodeError)
    at_end |= offset >= len(data) - 1 and _HALF_A_NUMBER.search(data[-2:]) is not None
    if at_end and _HALF_A_PAIR.search(data[-12:]):
        return BrokenJsonError("half a surrogate pair, as where an emoji was cut", offset)
    return BrokenJsonError(explain(reason, data[:offset], data[offset:]), offset, cut_short=at_end)


def explain(reason: str, before: bytes, after: bytes) -> str:
    """A parser's complaint in plain words, where the text around it shows a common mistake."""
    for starts, mistake in _MISTAKES.items():
        if after.startswith(starts):
            return mistake
    if after.startswith(b",") and reason == "Expecting value" and before.rstrip().endswith(b"}"):
        return "records joined by commas need [ and ] around them"
    if after.startswith((b"]", b"}")) and before.rstrip().endswith(b","):
        return "a trailing comma"
    return reason[:1].lower() + reason[1:].removesuffix(" at")


def every_value(value: Any) -> Iterator[Any]:
    """`value`, and each one within it."""
    yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from every_value(each)


def strings_in(value: Any) -> Iterator[str]:
    """At any depth. An object's names are not among them."""
    return (each for each in every_value(value) if isinstance(each, str))
