"""The values that expressions work on: JSON's, with exact decimals and binary content."""

import base64
import decimal
import json
import math
import sys
from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from shared.adf.expressions.errors import ExpressionError
from shared.adf.properties import Unset
from shared.data.json_values import Number
from shared.data.limits import MAX_DEPTH

MAX_CHARACTERS = 64_000_000

Numeric: TypeAlias = int | float | Decimal

_NAN_IF_INVALID = decimal.Context(traps=[])
_KINDS = {
    type(None): "null",
    bool: "a Boolean",
    int: "an integer",
    float: "a float",
    Decimal: "a decimal",
    str: "a string",
    list: "an array",
}


def kind_of(value: Any) -> str:
    return "an object" if isinstance(value, Mapping) else _KINDS.get(type(value), "not JSON")


def is_number(value: Any) -> bool:
    return isinstance(value, Numeric) and not isinstance(value, bool)


def admitted(value: Any) -> Any:
    """A value that is read from a context, or from inside another, as functions expect it."""
    if isinstance(value, Unset):
        raise ExpressionError(f"It needs {value}.")
    if isinstance(value, Number):
        value = Decimal(bytes(value).decode(), _NAN_IF_INVALID)
    if isinstance(value, Decimal):
        is_valid = value.is_finite() and abs(value.adjusted()) < sys.float_info.max_10_exp
    else:
        is_valid = not isinstance(value, float) or math.isfinite(value)
    if not is_valid:
        raise ExpressionError("A number is out of range, or is not a number.")
    return value


def exact(number: Numeric) -> Decimal:
    """A float counts as the digits that it is written with."""
    return Decimal(repr(number) if isinstance(number, float) else number)


def plain(value: Any, keep_decimals: bool, depth: int = 0) -> Any:
    """A copy made of JSON's own types. A decimal that no float spells becomes its digits."""
    if value is None or isinstance(value, str | int):
        return value
    if depth > MAX_DEPTH:
        raise too_deep()
    value = admitted(value)
    if isinstance(value, list):
        return [plain(each, keep_decimals, depth + 1) for each in value]
    if isinstance(value, Mapping):
        return {key: plain(each, keep_decimals, depth + 1) for key, each in value.items()}
    if not isinstance(value, Decimal | float):
        raise ExpressionError(f"A value of the type {type(value).__name__} is not JSON.")
    if keep_decimals or isinstance(value, float):
        return value
    if value == value.to_integral_value():
        return int(value)
    return float(value) if exact(float(value)) == value else as_text(value)


def as_text(value: Any) -> str:
    """As `string()` and `@{…}` write a value."""
    if isinstance(value, str):
        return value
    value = admitted(value)
    if value is None:
        return ""
    if isinstance(value, float):
        digits = exact(value).normalize()
        scientific = abs(value) >= 1e15  # .NET turns to an exponent one digit before Python does.
        return f"{digits:E}" if scientific else repr(value).upper().removesuffix(".0")
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, int):
        return str(value)
    if (content := content_of(value)) is not None:
        return content.decode(errors="replace")
    return _json_text(plain(value, keep_decimals=True))


def _json_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{joined(map(_json_text, value), ',')}]"
    if isinstance(value, dict):
        pairs = (f"{_json_text(key)}:{_json_text(each)}" for key, each in value.items())
        return f"{{{joined(pairs, ',')}}}"
    return as_text(value) if isinstance(value, Decimal) else _encode_json(value)


_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def joined(texts: Iterable[str], delimiter: str = "") -> str:
    """As `str.join`, but it stops as soon as the result would be too long."""
    parts, length = [], -len(delimiter)
    for text in texts:
        length += len(text) + len(delimiter)
        check_length(length)
        parts.append(text)
    return delimiter.join(parts)


def check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise ExpressionError(
            f"The result would be longer than {MAX_CHARACTERS:,} characters. "
            "Move data of that size with a Copy activity."
        )


def too_deep() -> ExpressionError:
    return ExpressionError(f"A value is nested more than {MAX_DEPTH} levels deep.")


def identity(value: Any) -> Hashable:
    """Equal for values that `equals` finds equal: 1, 1.0 and true, or objects in any order."""
    value = admitted(value)
    if isinstance(value, list):
        return tuple(map(identity, value))
    if isinstance(value, Mapping):
        return frozenset((key, identity(each)) for key, each in value.items())
    result: Hashable = exact(value) if isinstance(value, float) else value
    return result


def binary_value(content: bytes, content_type: str = "application/octet-stream") -> dict[str, str]:
    return {"$content-type": content_type, "$content": base64.b64encode(content).decode()}


def content_of(value: Any) -> bytes | None:
    """The bytes of a binary or XML value."""
    if isinstance(value, Mapping) and "$content-type" in value:
        content = value.get("$content")
        return from_base64(content) if isinstance(content, str) else None
    return None


def bytes_of(value: Any) -> bytes:
    content = content_of(value)
    return as_text(value).encode(errors="replace") if content is None else content


def from_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ExpressionError("The string is not base64.") from None
