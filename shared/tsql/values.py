"""T-SQL's types, and their values as a query holds them: a decimal is text, so that it is exact."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache, reduce
from typing import Any
from uuid import UUID

from shared.data.columns import Column
from shared.data.fitting import shown
from shared.sql.base import RefusedError
from shared.sql.names import fold
from shared.sql.sqlite_types import declared_type
from shared.tsql import dates
from shared.tsql.parsing import refusal

EXACT = Context(prec=120, rounding=ROUND_HALF_UP)
TEMPORAL = ("time", "date", "datetime")
NUMERIC = ("boolean", "integer", "decimal", "float")
_PRECEDENCE = ("null", "binary", "json", "text", "uuid", *NUMERIC, *TEMPORAL)
_INTEGERS = {
    "tinyint": (0, 2**8, 3),
    "smallint": (-(2**15), 2**15, 5),
    "int": (-(2**31), 2**31, 10),
}
_RANGES = {
    "datetime": ("1753-01-01", "9999-12-31T23:59:59.999"),
    "smalldatetime": ("1900-01-01", "2079-06-07"),
}
_BIGINT = (-(2**63), 2**63, 19)


@lru_cache(256)
def sql_type(declared: str) -> Column:
    """As SQL Server reads a declaration, or as Copy wrote one."""
    declared = declared.lower().replace(" ", "").replace("decimal_text", "decimal")
    found = declared_type("", declared)
    if found is None:
        raise refusal(f"the type {declared}")
    found = replace(found, declared=declared, kind="text" if found.kind == "json" else found.kind)
    if declared == "time":
        return replace(found, scale=7)
    if found.kind in ("integer", "boolean"):
        digits = 1 if found.kind == "boolean" else _INTEGERS.get(declared, _BIGINT)[2]
        return replace(found, size=digits, scale=0)
    return found


NULL = Column("", "int", "null")
INT, BIGINT, FLOAT, BIT = map(sql_type, ("int", "bigint", "float", "bit"))
TEXT, DATE, DATETIME, DATETIME2 = map(sql_type, ("nvarchar(max)", "date", "datetime", "datetime2"))


def decimal_type(digits: int, scale: int | None) -> Column:
    """Past 38 digits, SQL Server gives up decimals, down to six."""
    if scale is None:
        return sql_type("decimal")
    if digits > 38:
        digits, scale = 38, max(min(scale, 6), scale - (digits - 38))
    return sql_type(f"decimal({digits},{scale})")


def text_type(size: int | None, *sources: Column) -> Column:
    """Of text that is made from these. Without a size, or past the longest, it has no limit."""
    is_narrow = all(re.match("(var)?char", each.declared) for each in sources)
    if size is None or size > (8000 if is_narrow else 4000):
        return TEXT
    return sql_type(f"{'n' * (not is_narrow)}varchar({max(size, 1)})")


def combined_text(size_of: Callable[[list[int]], int], *types: Column) -> Column:
    """`size_of` is given their sizes, if each is text with a limit."""
    sizes = [each.size for each in types if each.kind == "text" and each.size]
    return text_type(size_of(sizes), *types) if len(sizes) == len(types) else TEXT


def common_type(*types: Column) -> Column:
    return reduce(_wider, types, NULL)


def _rank(type: Column) -> tuple[int, int]:
    digits = _INTEGERS.get(type.declared, _BIGINT)[2] if type.kind == "integer" else 0
    return _PRECEDENCE.index(type.kind) * 100 + digits, type.size or 0


def _wider(one: Column, other: Column) -> Column:
    low, high = sorted((one, other), key=_rank)
    if high.kind == "text":
        return high if low.kind == "null" else combined_text(max, low, high)
    if low.kind == high.kind == "datetime":
        return max(low, high, key=lambda t: (t.zoned, "2" in t.declared, dates.scale_of(t)))
    is_money = "money" in high.declared and (low.kind != "decimal" or "money" in low.declared)
    if high.kind != "decimal" or low.kind not in NUMERIC or is_money:
        return high
    if None in (low.scale, high.scale):
        return decimal_type(38, None)
    scale = max(low.scale or 0, high.scale or 0)
    return decimal_type(max((t.size or 0) - (t.scale or 0) for t in (low, high)) + scale, scale)


def convert(value: Any, source: Column, target: Column, style: int | None = None) -> Any:
    try:
        return _converted(value, source, target, style)
    except (ValueError, ArithmeticError):
        raise RefusedError(
            f"{shown(str(value))} can't be converted to {target.declared}."
        ) from None


def _converted(value: Any, source: Column, target: Column, style: int | None) -> Any:
    if target.kind == "text":
        text = _as_text(value, source, style)
        if source.kind in NUMERIC and len(text) > (target.size or len(text)):
            raise ValueError(text)
        text = text[: target.size]
        return text.ljust(target.size or 0) if re.match("n?char", target.declared) else text
    if target.kind in TEMPORAL and source.kind != "binary":
        if source.zoned and not target.zoned:  # It is kept in UTC.
            raise refusal("the local date or time of a datetimeoffset")
        return dates.from_ticks(_as_ticks(value, source, target, style), target)
    if target.kind in NUMERIC and source.kind in (*NUMERIC, "text"):
        return as_number(_read_number(value, source, target), target)
    if target.kind == "uuid" and source.kind in ("text", "uuid"):
        return str(UUID(value)).upper()
    if target.kind == source.kind:
        return value
    raise refusal(f"a conversion from {source.declared} to {target.declared}")


def _as_text(value: Any, source: Column, style: int | None) -> str:
    if source.kind in TEMPORAL:
        return dates.styled(value, source, style)
    if source.kind == "binary" or (style and source.kind in ("decimal", "float")):
        raise refusal(f"this conversion of {source.declared} to text")
    if source.kind == "float":
        return re.sub(r"(?<=e[-+])(?=\d\d$)", "0", f"{value:g}")
    if "money" in source.declared:
        return str(EXACT.quantize(Decimal(value), Decimal("0.01")))
    return str(value)


def _as_ticks(value: Any, source: Column, target: Column, style: int | None) -> int:
    if source.kind in NUMERIC:
        return dates.ticks_of(dates.DAY_ZERO) + round(Decimal(value) * dates.DAY)
    if source.kind in TEMPORAL:
        return dates.ticks_of(value)
    ticks = dates.read_ticks(value, target, style)
    first, end = _RANGES.get(target.declared, (None, None))
    if first and end and not dates.ticks_of(first) <= ticks < dates.ticks_of(end):
        raise ValueError(value)
    return ticks


def _read_number(value: Any, source: Column, target: Column) -> Decimal:
    if "money" in source.declared and target.kind == "integer":
        return EXACT.to_integral_value(Decimal(value))
    if source.kind == "float" and target.scale is not None:
        return Decimal(value)  # Its exact value, as in ROUND: 2.675e0 is below 2.675.
    if source.kind != "text":
        return Decimal(str(value))
    text = value.strip().lower()
    if target.kind == "boolean":
        text = {"true": "1", "false": "0"}.get(text, text)
    if "money" in target.declared:
        text = re.sub("[$£€¥,]", "", text) or "0"
    shapes = {"decimal": r"[-+]?[\d.]+", "float": r"([-+]?[\d.]+(e[-+]?\d+)?)?"}
    if not re.fullmatch(shapes.get(target.kind, r"([-+]?\d+)?"), text):
        raise ValueError(text)
    return Decimal(text or 0)


def as_number(number: Decimal, type: Column, rounding: str = ROUND_HALF_UP) -> Any:
    if type.kind in ("float", "boolean"):
        return float(number) if type.kind == "float" else int(number != 0)
    if type.kind == "integer":
        low, high, _ = _INTEGERS.get(type.declared, _BIGINT)
        fits = low <= int(number) < high
    else:
        if type.scale is not None:
            number = number.quantize(Decimal(10) ** -type.scale, rounding, EXACT)
        fits = not number or number.adjusted() < (type.size or 38) - (type.scale or 0)
    if not fits:
        raise RefusedError(f"Arithmetic overflow: {number} does not fit {type.declared}.")
    return int(number) if type.kind == "integer" else f"{number or abs(number):f}"


def from_stored(value: Any, type: Column) -> Any:
    """SQLite keeps whatever it was given, so one time or number may be written in many ways."""
    if type.kind in TEMPORAL:
        exact = convert(str(value), TEXT, sql_type("datetimeoffset"))
        return dates.from_ticks(dates.ticks_of(exact), type)
    return convert(str(value), FLOAT if type.kind == "decimal" else TEXT, type)


def to_stored(value: Any, source: Column, column: Column) -> Any:
    if column.kind == source.kind == "text" and len(value.rstrip(" ")) > (column.size or 2**31):
        raise RefusedError(f"{shown(value)} is too long for {column.name}, a {column.declared}.")
    value = convert(value, source, column)
    return value + "Z" if column.zoned else value.lower() if column.declared == "uuid" else value


@lru_cache(2**16)
def text_key(text: str) -> tuple[str, str]:
    """The default collation: punctuation, digits, then letters, and accents only to break a tie."""
    folded = fold(text)
    bare = (c for c in unicodedata.normalize("NFD", folded) if not unicodedata.combining(c))
    return "".join(f"{c.isalnum():d}{c}" for c in bare), folded


def compare_text(one: str, other: str) -> int:
    first, second = text_key(one), text_key(other)
    return (first > second) - (first < second)


def compare_decimals(one: str, other: str) -> int:
    return int(Decimal(one).compare(Decimal(other)))
