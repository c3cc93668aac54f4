"""SQL Server's types: what the catalog says of them, and how their values travel as text."""

import struct
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from itertools import chain, groupby
from typing import Any

from msgspec.json import encode

from shared.batching import batched
from shared.data.columns import Column, Value, kind_of
from shared.sql.base import Row

TIMESTAMP, TIME, DATETIMEOFFSET = 93, -154, -155
"""ODBC's numbers for the types whose seventh decimal pyodbc would drop."""

_SIZED_TEXT = {"char": 1, "varchar": 1, "nchar": 2, "nvarchar": 2}  # Bytes in a character.
_SCALED_TIMES = {"datetime2", "datetimeoffset", "time"}
JSON_TEXT = 4000
_BOUND_ROWS = 50
_MAX_BOUND_VALUES = 2000  # SQL Server allows 2,100, of which the driver takes a few.


def described(row: dict[str, Any], **facts: Any) -> Column:
    """From a row of sys.columns or sys.all_parameters."""
    declared = type_name = row["type"] or "sql_variant"
    kind = kind_of(type_name)
    size, scale, encoding = row["precision"], row["scale"], "utf-16-le"
    if kind == "text":
        size = scale = None
        if type_name in ("char", "varchar", "text") and row["code_page"]:
            encoding = code_page_encoding(row["code_page"])
    if type_name in _SIZED_TEXT:
        size = row["max_length"] // _SIZED_TEXT[type_name] if row["max_length"] > 0 else None
        declared += f"({size or 'max'})"
    elif type_name in ("decimal", "numeric"):
        declared += f"({size},{scale})"
    elif type_name in _SCALED_TIMES:
        declared += f"({scale})"
    return Column(row["name"], declared, kind, size, scale, encoding, False, **facts)


def code_page_encoding(code_page: int | None) -> str:
    return "utf-8" if code_page == 65001 else f"cp{code_page}"


def row_sources(columns: Sequence[Column], rows: Sequence[Row]) -> Iterator[tuple[str, Row]]:
    """The rows, in order, as FROM clauses with the text columns v0, v1…, and what each binds.

    Rows go as one JSON value, because pyodbc's fast_executemany can cut a value without a word.
    Those near a long text, or one that JSON escapes, are bound value by value: OPENJSON in
    Babelfish would cut the first and leave the escapes in the second. So are bytes, which it
    can't read from text.
    """
    numbers = range(len(columns))
    fields = ", ".join(f"v{n} nvarchar({JSON_TEXT}) '$[{n}]'" for n in numbers)
    names = ", ".join(f"v{n}" for n in numbers)
    roomy = [
        n for n, c in enumerate(columns) if c.kind == "text" and not 0 < (c.size or 0) < JSON_TEXT
    ]
    binary = [n for n, column in enumerate(columns) if column.kind == "binary"]
    null_types = ["varbinary" if n in binary else "nvarchar" for n in numbers]

    def suits_json(part: list[Row]) -> bool:
        if any(row[n] is not None for n in binary for row in part):
            return False
        longest = max((len(str(row[n])) for n in roomy for row in part), default=0)
        return 2 * longest < JSON_TEXT and b"\\" not in encode(part)

    parts = batched(rows, min(_BOUND_ROWS, _MAX_BOUND_VALUES // len(columns)))
    for as_json, run in groupby(parts, suits_json):
        if as_json:
            yield f"OPENJSON(?) WITH ({fields})", [encode([*chain(*run)]).decode()]
            continue
        for part in run:
            marks = ", ".join(f"({', '.join(map(mark, row, null_types))})" for row in part)
            yield f"(VALUES {marks}) AS bound ({names})", [*chain(*part)]


def mark(value: Value, null_type: str = "nvarchar") -> str:
    """NULL is written out. To bind it, pyodbc asks the server for its type, and if that fails
    the transaction can be rolled back with no error.
    """
    return f"CAST(NULL AS {null_type}(1))" if value is None else "?"


def variable_type(argument: Column) -> str:
    return "nvarchar(max)" if argument.kind == "text" else argument.declared


def as_value(column: Column, name: str) -> str:
    """Selects a column as a `Value`. The driver would drop a second's seventh decimal."""
    if column.kind == "decimal":  # Straight to text, money would be rounded to two decimals.
        return f"CAST(CAST({name} AS decimal({column.size}, {column.scale})) AS varchar(50))"
    if column.declared in ("datetime", "smalldatetime"):
        return f"CONVERT(varchar(50), {name}, 126)"
    if column.kind in ("date", "datetime", "time", "uuid"):
        return f"CAST({name} AS varchar(50))"
    return f"CAST({name} AS int)" if column.kind == "boolean" else name


def read_datetimeoffset(raw: bytes | None) -> datetime | None:
    """pyodbc does not know this type."""
    if raw is None:
        return None
    year, month, day, hour, minute, second, nanoseconds, hours, minutes = struct.unpack(
        "<6hI2h", raw
    )
    zone = timezone(timedelta(hours=hours, minutes=minutes))
    return datetime(year, month, day, hour, minute, second, nanoseconds // 1000, zone)
