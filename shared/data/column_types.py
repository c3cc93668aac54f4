"""Types: their names, and their forms in Arrow.

Only the functions that deal in Arrow's types import pyarrow.
"""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from shared.data.columns import Column, Kind, integer_range, second_decimals
from shared.data.fitting import is_single
from shared.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

MAX_DIGITS = 38
MICROSECONDS, NANOSECONDS = 6, 9

_NAME = re.compile(r"([a-z_\d]+)(?:\((\d{1,9}|max)(?:,(\d{1,2}))?\))?")
_ALIASES = {
    alias: name
    for name, aliases in {
        "text": "string varchar nvarchar",
        "integer": "int bigint int64",
        "int16": "smallint",
        "decimal": "numeric",
        "float": "double",
        "boolean": "bool",
        "timestamp": "datetime",
    }.items()
    for alias in aliases.split()
}
_INTEGERS = {"int8": 3, "int16": 5, "int32": 10, "integer": 19}
_UNSIZED: tuple[Kind, ...] = ("float", "boolean", "date", "uuid", "json", "null")
_WIDTHS = {"float": 24, "boolean": 5, "date": 10, "datetime": 35, "time": 18, "uuid": 36}
NANOSECONDS_SUFFIX = "_ns"


def plain_column(
    name: str, kind: Kind, size: int | None = None, scale: int | None = None, **facts: Any
) -> Column:
    """A column whose type is in no database's dialect."""
    column = Column(name, "", kind, size, scale, **facts)
    return replace(column, declared=type_text(column))


def type_text(column: Column) -> str:
    """A type as `types` names it."""
    kind, size = column.kind, column.size
    if kind == "integer":
        allowed = integer_range(column)
        return {2**7: "int8", 2**8: "int16", 2**15: "int16", 2**31: "int32"}.get(allowed.stop, kind)
    if kind == "decimal" and size:
        return f"decimal({size},{column.scale or 0})"
    if kind in ("datetime", "time"):
        name = "time" if kind == "time" else "timestamptz" if column.zoned else "timestamp"
        decimals = second_decimals(column)
        return name if decimals == MICROSECONDS else f"{name}({decimals})"
    if kind in ("text", "binary") and size:
        return f"{kind}({size})"
    return "real" if kind == "float" and is_single(column) else kind


def parse_column(name: str, text: str) -> Column:
    """A column of the type that a user names, such as `decimal(18,2)`."""
    found = _NAME.fullmatch("".join(text.lower().split()))
    word, first, second = found.groups("") if found else ("", "", "")
    word, number = _ALIASES.get(word, word), int(first) if first.isdigit() else None
    if word == "decimal" and number and int(second or 0) <= number <= MAX_DIGITS:
        return plain_column(name, "decimal", number, int(second or 0))
    if word in ("text", "binary") and number != 0 and not second:
        return plain_column(name, "text" if word == "text" else "binary", number)
    if word in ("timestamp", "timestamptz", "time") and not second and (number or 0) <= NANOSECONDS:
        kind: Kind = "time" if word == "time" else "datetime"
        scale = MICROSECONDS if number is None else number
        return plain_column(name, kind, None, scale, zoned=word == "timestamptz")
    if word in _INTEGERS and not first:
        return Column(name, word, "integer", _INTEGERS[word])
    if word == "real" and not first:
        return plain_column(name, "float", 24)
    if word in _UNSIZED and not first:
        return plain_column(name, word)
    raise UsageError(
        f"{text!r} is not a type. Use text, integer, decimal(18,2) with up to {MAX_DIGITS} "
        "digits, float, boolean, date, time, timestamp, timestamptz, uuid, json or binary"
    )


def named_type(name: str, text: str, found: Column) -> Column:
    """The type that `types` gives a column. Plain `text` is as long as what was found needs."""
    column = parse_column(name, text)
    if column.declared == "int8":  # Few databases have a signed byte.
        return parse_column(name, "int16")
    if column.declared == "text" and "(" not in text:
        return plain_column(name, "text", text_size(found), width=found.width)
    return replace(column, fits_us=found.fits_us, fits_ns=found.fits_ns)


def text_size(column: Column) -> int | None:
    """The length of text that holds its values, or None for any length."""
    if column.kind == "text":
        return column.size
    if column.width:
        return column.width
    if digits := exact_digits(column):
        return sum(digits) + len("-0.")
    return _WIDTHS.get(column.kind)


def roomy(digits: int) -> int:
    """A precision that later loads are unlikely to outgrow."""
    return 18 if digits <= 18 else MAX_DIGITS


def exact_digits(column: Column) -> tuple[int, int] | None:
    """The digits before and after the point, for an exact number of limited size."""
    if column.kind == "integer":
        return len(str(integer_range(column).stop)), 0
    if column.kind == "decimal" and column.size:
        return column.size - (column.scale or 0), column.scale or 0
    return None


def as_timestamp(column: Column) -> Column:
    """For a file: a timestamp that would travel as text, as a real one if its values fit."""
    if column.kind != "datetime" or second_decimals(column) <= MICROSECONDS:
        return column
    if column.fits_us and not column.declared.endswith(NANOSECONDS_SUFFIX):
        narrow = replace(column, scale=MICROSECONDS, dialect="")
        return replace(narrow, declared=type_text(narrow))
    return _in_nanoseconds(column) if column.fits_ns else column


def _in_nanoseconds(column: Column) -> Column:
    name = "timestamptz" if column.zoned else "timestamp"
    return replace(column, declared=name + NANOSECONDS_SUFFIX, scale=NANOSECONDS, dialect="")


def arrow_type(column: Column) -> "pa.DataType":
    """Text where Arrow has no type for every value: a seventh decimal of a second, or 39 digits."""
    import pyarrow as pa

    kind = column.kind
    if kind == "integer":
        return pa.type_for_alias(type_text(column).replace("integer", "int64"))
    if kind == "decimal" and column.size and 0 <= (column.scale or 0) <= column.size <= MAX_DIGITS:
        return pa.decimal128(column.size, column.scale or 0)
    if kind == "float":
        return pa.float32() if is_single(column) else pa.float64()
    if kind == "time":
        return pa.time64("us" if second_decimals(column) <= MICROSECONDS else "ns")
    if kind == "datetime":
        zone = "UTC" if column.zoned else None
        if column.declared.endswith(NANOSECONDS_SUFFIX):
            return pa.timestamp("ns", zone)
        if second_decimals(column) <= MICROSECONDS:
            return pa.timestamp("us", zone)
    others = {"boolean": pa.bool_(), "date": pa.date32(), "binary": pa.binary(), "null": pa.null()}
    return others.get(kind, pa.string())


def column_of(field: "pa.Field") -> Column:
    """What a typed field declares, or else what its Arrow type holds."""
    from shared.data.batches import declared_column

    return declared_column(field) or _column_for(field.name, field.type)


def _column_for(name: str, held: "pa.DataType") -> Column:
    import pyarrow as pa

    types = pa.types
    if types.is_dictionary(held):
        return _column_for(name, held.value_type)
    if isinstance(held, pa.BaseExtensionType):
        known: dict[str, Kind] = {"arrow.uuid": "uuid", "arrow.json": "json"}
        kind = known.get(held.extension_name)
        return plain_column(name, kind) if kind else _column_for(name, held.storage_type)
    if types.is_integer(held):
        bits = held.bit_width * (1 if types.is_signed_integer(held) else 2)
        return parse_column(name, f"int{max(bits, 16)}" if bits <= 64 else "decimal(20,0)")
    if types.is_decimal(held):
        scale = max(held.scale, 0)
        return plain_column(name, "decimal", max(held.precision - held.scale, 0) + scale, scale)
    if types.is_floating(held):
        return plain_column(name, "float", None if held.bit_width == 64 else 24)
    if types.is_timestamp(held) or types.is_time(held):
        scale = NANOSECONDS if held.unit == "ns" else MICROSECONDS
        if types.is_time(held):
            return plain_column(name, "time", None, scale)
        column = plain_column(name, "datetime", None, scale, zoned=held.tz is not None)
        return _in_nanoseconds(column) if held.unit == "ns" else column
    tests: dict[Kind, bool] = {
        "null": types.is_null(held),
        "boolean": types.is_boolean(held),
        "date": types.is_date(held),
        "json": types.is_nested(held),
        "binary": "binary" in str(held),
        "text": True,
    }
    return plain_column(name, next(kind for kind, holds in tests.items() if holds))
