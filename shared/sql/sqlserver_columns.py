"""SQL Server's types for Copy: the one that holds a column, and the driver's values as Arrow's."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from shared.data.column_types import MAX_DIGITS
from shared.data.columns import Column, Kind, integer_range, second_decimals
from shared.data.fitting import is_single
from shared.sql.arrow_text import field_of, from_text
from shared.sql.bulk import ReadColumn
from shared.sql.sqlserver_types import described

_KEY_BYTES = 880  # A clustered index allows 900.
_MOST_BYTES = 8000
_MOST_DECIMALS = 7
_OTHER_KINDS: dict[str, Kind] = dict.fromkeys(
    ("binary", "varbinary", "image", "timestamp"), "binary"
)
_PLAIN_TYPES = {"boolean": "bit", "date": "date", "uuid": "uniqueidentifier"}
_NOT_KEPT = ("text", "ntext", "image", "rowversion", "sql_variant")


def column_of_row(row: dict[str, Any], **facts: bool) -> Column:
    """From the facts that the catalog has of a column."""
    column = described(row, **facts)
    column = replace(column, zoned=row["type"] == "datetimeoffset", dialect="tsql")
    if row["type"] in _OTHER_KINDS:
        size = row["max_length"] if row["max_length"] > 0 and row["type"] != "image" else None
        declared = {"timestamp": "rowversion", "image": "image"}.get(row["type"])
        declared = declared or f"{row['type']}({size or 'max'})"
        return replace(column, declared=declared, kind="binary", size=size)
    return (
        column
        if column.kind in ("text", "integer", "decimal", "float")
        else replace(column, size=None)
    )


def column_of_description(described_as: Sequence[Any]) -> Column:
    """From the little that pyodbc says of a result's column."""
    name, held, _, _, size, scale, _ = described_as
    kinds: dict[type, Kind] = {bool: "boolean", int: "integer", Decimal: "decimal", float: "float"}
    by_name: dict[str, Kind] = {
        "date": "date",
        "time": "time",
        "datetime": "datetime",
        "bytearray": "binary",
    }
    zoned = held is str and size == 26 + (scale and scale + 1) and scale > 0
    kind = "datetime" if zoned else kinds.get(held) or by_name.get(held.__name__, "text")
    return stored(Column(name, "", kind, size or None, scale, zoned=zoned), 0)


def is_kept(column: Column, encoding: str) -> bool:
    """Whether another SQL Server's type holds the same in a database with this code page."""
    is_narrow = column.encoding != "utf-16-le"
    is_usable = column.declared not in _NOT_KEPT and not (is_narrow and column.encoding != encoding)
    return column.dialect == "tsql" and is_usable


def stored(column: Column, key_columns: int) -> Column:
    """`key_columns` is how many share the key, if this is one of them."""
    kind, size, scale = column.kind, column.size, None
    if kind == "integer":
        stop = integer_range(column).stop
        size = 5 if stop <= 2**15 else 10 if stop <= 2**31 else 19
        declared = {5: "smallint", 10: "int", 19: "bigint"}[size]
    elif kind == "decimal" and size and size <= MAX_DIGITS:
        scale = column.scale or 0
        declared = f"decimal({size},{scale})"
    elif kind == "float":
        declared, size = ("real", 24) if is_single(column) else ("float", 53)
    elif kind in ("datetime", "time"):
        size, scale = None, min(second_decimals(column), _MOST_DECIMALS)
        name = "time" if kind == "time" else "datetimeoffset" if column.zoned else "datetime2"
        declared = f"{name}({scale})"
    elif kind in _PLAIN_TYPES:
        declared, size = _PLAIN_TYPES[kind], None
    else:
        return _sized(column, key_columns)
    return Column(column.name, declared, kind, size, scale, zoned=column.zoned, dialect="tsql")


def _sized(column: Column, key_columns: int) -> Column:
    name, unit = ("varbinary", 1) if column.kind == "binary" else ("nvarchar", 2)
    size = column.size if column.kind in ("text", "binary") else None
    if key_columns:
        most = _KEY_BYTES // key_columns // unit
        size = min(size, most) if size and column.dialect else most
    elif size and size * unit > _MOST_BYTES:
        size = None
    kind = column.kind if column.kind in ("binary", "null") else "text"
    return Column(column.name, f"{name}({size or 'max'})", kind, size, dialect="tsql")


def read_column(column: Column, values: Sequence[Any]) -> ReadColumn:
    if column.kind in ("integer", "float", "boolean", "date", "binary"):
        return ReadColumn(pa.array(values, field_of(column).type), {})
    if column.kind == "decimal":
        values = [value if value is None else f"{value:f}" for value in values]
    return from_text(column, pa.array(values, pa.string()))


def timestamp_text(raw: bytes | None) -> str | None:
    if raw is None:
        return None
    if len(raw) == 4:  # smalldatetime
        days, minutes = struct.unpack("<2H", raw)
        return (datetime(1900, 1, 1) + timedelta(days, minutes=minutes)).isoformat()  # noqa: DTZ001
    if len(raw) == 8:  # datetime
        days, ticks = struct.unpack("<2i", raw)
        since = timedelta(days, milliseconds=round(ticks * 10 / 3))
        return (datetime(1900, 1, 1) + since).isoformat()  # noqa: DTZ001
    *fields, nanoseconds = struct.unpack("<6hI", raw[:16])
    text = "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}".format(*fields) + _fraction(nanoseconds)
    if len(raw) == 16:
        return text
    hours, minutes = struct.unpack("<2h", raw[16:])
    return f"{text}{'-' if min(hours, minutes) < 0 else '+'}{abs(hours):02}:{abs(minutes):02}"


def time_text(raw: bytes | None) -> str | None:
    if raw is None:
        return None
    *fields, nanoseconds = struct.unpack("<3H2xI", raw)
    return "{:02}:{:02}:{:02}".format(*fields) + _fraction(nanoseconds)


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".rstrip("0") if nanoseconds else ""
