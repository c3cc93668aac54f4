"""Functions on strings."""

import re
import uuid
from typing import Any

from shared.adf.expressions.context import Context
from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.functions.registry import function
from shared.adf.expressions.values import as_text, check_length, joined
from shared.data.names import recased


@function("toUpper")
def _upper(text: str) -> str:
    return recased(text, str.upper)


@function("toLower")
def _lower(text: str) -> str:
    return recased(text, str.lower)


@function("concat")
def _concat(first: Any, *others: Any) -> str:
    return joined(map(as_text, (first, *others)))


@function("startsWith")
def _starts_with(text: str, start: str) -> bool:
    return _upper(text).startswith(_upper(start))


@function("endsWith")
def _ends_with(text: str, end: str) -> bool:
    return _upper(text).endswith(_upper(end))


@function("indexOf")
def _index_of(text: str, part: str) -> int:
    return _upper(text).find(_upper(part))


@function("lastIndexOf")
def _last_index_of(text: str, part: str) -> int:
    return _upper(text).rfind(_upper(part)) if part else max(len(text) - 1, 0)


@function("replace")
def _replace(text: str, old: str, new: str) -> str:
    if not old:
        raise ExpressionError("The text to replace is empty.")
    check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


@function("split")
def _split(text: str, delimiter: str) -> list[str]:
    return text.split(delimiter) if delimiter else [text]


@function("substring")
def _substring(text: str, start: int, length: int | None = None) -> str:
    end = len(text) if length is None else start + length
    if not 0 <= start <= end <= len(text):
        raise ExpressionError(
            "The start and the length must lie within the string. take() stops at its end."
        )
    return text[start:end]


@function("trim")
def _trim(text: str) -> str:
    return text.strip()


@function("guid")
def _guid(context: Context, style: str = "D") -> str:
    guid = uuid.UUID(int=context.random.getrandbits(128), version=4)
    groups = ",".join(f"0x{each}" for each in str(guid).split("-")[:3])
    rest = ",".join(f"0x{each}" for each in re.findall("..", guid.hex[16:]))
    styles = {"N": guid.hex, "D": str(guid), "B": f"{{{guid}}}", "P": f"({guid})"}
    styles["X"] = f"{{{groups},{{{rest}}}}}"
    if found := styles.get(style.upper() or "D"):
        return found
    raise ExpressionError("The format of a GUID is N, D, B, P or X.")
