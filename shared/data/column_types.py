"""Types: their names, the one that holds two others, and their forms in Arrow.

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
_IN_NANOSECONDS = "_ns"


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
    if digits := _digits(column):
        return sum(digits) + len("-0.")
    return _WIDTHS.get(column.kind)


def wider(old: Column, new: Column) -> Column | None:
    """`old`, widened as far as it must be to hold `new` too. None if no type holds both."""
    is_empty = new.kind == "null"
    if is_empty and not (old.kind == "text" and new.width):  # Text keeps a cell of spaces.
        both: Column | None = old
    else:
        both = new if old.kind == "null" else _holding(old, new)
    if both is None:
        return None
    return replace(
        both,
        name=old.name,
        nullable=old.nullable,
        has_default=old.has_default,
        generated=old.generated,
        width=new.width,
        whole_digits=_most_whole_digits(old, new),
        fits_us=new.fits_us or is_empty,
        fits_ns=new.fits_ns or is_empty,
    )


def with_more_decimals(old: Column, new: Column, whole_digits: int) -> Column | None:
    """As `wider`, for a table's column of numbers whose values need only these whole digits."""
    if not {old.kind, new.kind} <= {"integer", "decimal"}:
        return None
    return wider(replace(old, dialect="", whole_digits=whole_digits), new)


def _most_whole_digits(old: Column, new: Column) -> int | None:
    if old.whole_digits is None or (new.whole_digits is None and new.kind != "null"):
        return new.whole_digits
    return max(old.whole_digits, new.whole_digits or 0)


def _holding(old: Column, new: Column) -> Column | None:
    kinds = {old.kind, new.kind}
    if old.kind == "text" or kinds == {"binary"}:
        size = text_size(new) if old.kind == "text" else new.size
        holds = old.size is None or (size is not None and size <= old.size)
        holds &= old.is_postgres or old.encoding in ("utf-16-le", "utf-8", new.encoding)
        return old if holds else plain_column(old.name, old.kind, size)
    if kinds == {"integer"}:
        one, other = integer_range(old), integer_range(new)
        if one.start <= other.start and other.stop <= one.stop:
            return old
        return plain_column(old.name, "integer", max(5, len(str(max(one.stop, other.stop)))))
    if kinds <= {"integer", "decimal"}:
        return _wider_decimal(old, new)
    if kinds == {"float"}:
        return plain_column(old.name, "float") if is_single(old) and not is_single(new) else old
    if kinds == {"time"} or ("datetime" in kinds and kinds <= {"date", "datetime"}):
        return _wider_time(old, new)
    return old if len(kinds) == 1 else None


def _wider_decimal(old: Column, new: Column) -> Column | None:
    one, other = _digits(old), _digits(new)
    if one is None or other is None:
        return old if one is None else plain_column(old.name, "decimal")
    is_found = new.whole_digits is not None
    if is_found:  # Its precision has been rounded up, which is no reason to widen.
        other = new.whole_digits or 0, other[1]
    whole, scale = map(max, one, other)
    if old.kind == "decimal" and (whole, scale) == one:
        return old
    if whole + scale > MAX_DIGITS and old.whole_digits is not None and not old.dialect:
        whole = MAX_DIGITS - scale  # Its spare digits can go to the other side of the point.
        if whole < max(old.whole_digits, other[0]):
            return None
    if whole + scale > MAX_DIGITS:
        return None
    size = roomy(whole + scale) if is_found else whole + scale
    return plain_column(old.name, "decimal", size, scale)


def _wider_time(old: Column, new: Column) -> Column | None:
    if old.zoned != new.zoned:
        return None
    has, needs = (0 if c.kind == "date" else second_decimals(c) for c in (old, new))
    is_short = old.declared.endswith(_IN_NANOSECONDS) and not (
        new.fits_ns or new.declared == old.declared
    )
    is_coarse = old.declared in ("datetime", "smalldatetime") and old.declared != new.declared
    if old.kind != "date" and needs <= has and not is_short and not is_coarse:
        return old
    kind: Kind = "time" if old.kind == "time" else "datetime"
    return plain_column(old.name, kind, None, max(has, needs), zoned=old.zoned)


def roomy(digits: int) -> int:
    """A precision that later loads are unlikely to outgrow."""
    return 18 if digits <= 18 else MAX_DIGITS


def _digits(column: Column) -> tuple[int, int] | None:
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
    if column.fits_us and not column.declared.endswith(_IN_NANOSECONDS):
        narrow = replace(column, scale=MICROSECONDS, dialect="")
        return replace(narrow, declared=type_text(narrow))
    return _in_nanoseconds(column) if column.fits_ns else column


def _in_nanoseconds(column: Column) -> Column:
    name = "timestamptz" if column.zoned else "timestamp"
    return replace(column, declared=name + _IN_NANOSECONDS, scale=NANOSECONDS, dialect="")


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
        if column.declared.endswith(_IN_NANOSECONDS):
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
