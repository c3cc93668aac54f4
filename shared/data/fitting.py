"""Turns text into the value that a column stores, or says why it would not fit.

SQL Server cuts a procedure's text argument and rounds a decimal without a word, and SQLite checks
nothing, so every value is checked here first.
"""

import math
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from sys import float_info
from uuid import UUID

import msgspec

from shared.data.columns import Column, Value, integer_range, second_decimals
from shared.data.dates import parse_time_of_day
from shared.data.json_values import parse
from shared.data.numbers import FLOAT_DIGITS
from shared.data.value_format import AS_PROGRAMS_WRITE, ValueFormat
from shared.errors import PermanentError
from shared.wording import shortened

Convert = Callable[[str], Value]
"""Raises ValueError, whose message completes "The value …"."""

_MONEY_LIMITS = {"money": Decimal(2**63) / 10**4, "smallmoney": Decimal(2**31) / 10**4}
_YEARS = {"datetime": range(1753, 10000), "smalldatetime": range(1900, 2079)}
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "y"), 1) | dict.fromkeys(
    ("0", "false", "no", "n"), 0
)
_POSTGRES_DIGITS = 131_072
_REMEMBERED_DATES = 20_000


def converter(column: Column, value_format: ValueFormat) -> Convert:
    return _CONVERTERS[column.kind](column, value_format)


def convert_plain(column: Column, texts: list[str]) -> list[str] | None:
    """What `converter` gives for each, if all are ASCII text that fits or UTC times in seconds."""
    if column.kind == "text":
        joined = "".join(texts)
        fits = max(map(len, texts)) <= (column.size or math.inf)
        return texts if fits and joined.isascii() and "\0" not in joined else None
    if column.kind == "datetime" and column.declared not in _YEARS:
        timestamps = [text.removesuffix("Z") for text in texts]
        with suppress(msgspec.ValidationError):
            rewritten = msgspec.to_builtins(msgspec.convert(timestamps, list[datetime]))
            return (
                timestamps if rewritten == timestamps and max(map(len, timestamps)) == 19 else None
            )
    return None


def refitter(column: Column) -> Callable[[Value], Value]:
    """For a value that came from a database, on its way to a column of another type."""
    convert = converter(column, AS_PROGRAMS_WRITE)

    def refit(value: Value) -> Value:
        try:
            return None if value is None else convert(str(value))
        except ValueError as fault:
            raise PermanentError(f"{column.name}: {shown(str(value))} {fault}.") from None

    return refit


def _text(column: Column, _: ValueFormat) -> Convert:
    size = column.size or math.inf
    unit = 2 if column.encoding == "utf-16-le" else 1

    def convert(text: str) -> str:
        if "\0" in text:
            raise ValueError("holds a NUL character")
        try:
            is_counted = text.isascii() or column.is_postgres
            length = len(text) if is_counted else len(text.encode(column.encoding)) // unit
        except UnicodeEncodeError as error:
            character = text[error.start]
            raise ValueError(f"has {character!r}, which {column.declared} cannot hold") from None
        if length > size:
            raise ValueError(f"has a length of {length}, too long for {column.declared}")
        return text

    return convert


def _integer(column: Column, value_format: ValueFormat) -> Convert:
    allowed = integer_range(column)

    def convert(text: str) -> int:
        if text.isascii() and text.isdigit() and len(text) < 20:
            whole = int(text)
        elif (number := value_format.number(text)) != (whole := int(number)):
            raise ValueError(f"is not a whole number, as {column.declared} needs")
        if whole not in allowed:
            raise ValueError(f"is out of range for {column.declared}")
        return whole

    return convert


def decimal_limit(column: Column) -> Decimal:
    """The least size of number that is too large."""
    if column.declared in _MONEY_LIMITS:
        return _MONEY_LIMITS[column.declared] * (100 if column.is_postgres else 1)
    size = _precision(column)
    return Decimal(10) ** (size - (column.scale or 0))


def _precision(column: Column) -> int:
    return column.size or (_POSTGRES_DIGITS if column.is_postgres else 38)


def is_single(column: Column) -> bool:
    """Whether a float has 32 bits."""
    return column.declared == "real" or (column.size or 53) <= 24


def _decimal(column: Column, value_format: ValueFormat) -> Convert:
    size, scale = _precision(column), column.scale
    limit = decimal_limit(column)
    most_digits = min(size, FLOAT_DIGITS) if column.as_float else size
    # Most values come as they are stored. Three decimals could be a thousands separator.
    spare = most_digits - (scale or 0) - 2
    is_plain = scale and scale != 3 and spare >= 0 and value_format.mark != ","
    as_stored = re.compile(rf"(?:-?[1-9][0-9]{{0,{spare}}}|0)\.[0-9]{{{scale}}}").fullmatch

    def convert(text: str) -> str:
        if is_plain and as_stored(text):
            return text
        number = value_format.number(text) or Decimal(0)
        if number.copy_abs() >= limit:
            raise ValueError(f"is out of range for {column.declared}")
        stored = f"{number:f}" if scale is None else f"{number:.{scale}f}"
        if Decimal(stored) != number:
            raise ValueError(f"has more decimals than {column.declared} keeps")
        if len(stored.replace(".", "").strip("-0")) > most_digits:
            raise ValueError(f"has more digits than the {most_digits} that the database keeps")
        return stored

    return convert


def _float(column: Column, value_format: ValueFormat) -> Convert:
    single = is_single(column)
    smallest, largest = (
        (1.1754943e-38, 3.4028235e38) if single else (float_info.min, float_info.max)
    )

    def convert(text: str) -> float:
        number = value_format.number(text)
        if number and not smallest <= abs(float(number)) <= largest:
            raise ValueError(f"is out of range for {column.declared}")
        kept = struct.unpack("f", struct.pack("f", number))[0] if single else float(number)
        # 0.1 has no exact binary form, but it reads back as 0.1. 16777217 in a real does not.
        if number != Decimal(repr(kept)):
            digits = len("".join(map(str, number.as_tuple().digits)).rstrip("0"))
            if number != Decimal(f"{kept:.{digits}g}"):
                raise ValueError(f"has more digits than {column.declared} keeps")
        return float(number)

    return convert


def _boolean(column: Column, _: ValueFormat) -> Convert:
    def convert(text: str) -> int:
        if (value := _BOOLEANS.get(text.lower())) is None:
            raise ValueError("is not one of true, false, yes, no, 1 and 0")
        return value

    return convert


def _date(column: Column, value_format: ValueFormat) -> Convert:
    @lru_cache(_REMEMBERED_DATES)
    def convert(text: str) -> str:
        day, _, time = value_format.timestamp(text).partition("T")
        if time != "00:00:00":
            raise ValueError(f"has a time of day, which {column.declared} would drop")
        return day

    return convert


def _datetime(column: Column, value_format: ValueFormat) -> Convert:
    years = _YEARS.get(column.declared)

    def convert(text: str) -> str:
        timestamp = _check_decimals(value_format.timestamp(text), column)
        if years and int(timestamp[:4]) not in years:
            raise ValueError(f"is out of range for {column.declared}")
        if column.declared == "smalldatetime" and not timestamp.endswith(":00"):
            raise ValueError("has seconds, which smalldatetime would round")
        if column.declared == "datetime" and timestamp[22:] not in ("", "3", "7"):
            raise ValueError("would be rounded by datetime, whose milliseconds end in 0, 3 or 7")
        return timestamp

    return convert


def _check_decimals(timestamp: str, column: Column) -> str:
    if len(timestamp.partition(".")[2]) > second_decimals(column):
        raise ValueError(f"has more decimals of a second than {column.declared} keeps")
    return timestamp


def _time(column: Column, _: ValueFormat) -> Convert:
    def convert(text: str) -> str:
        timestamp = parse_time_of_day(text)
        if timestamp is None:
            raise ValueError("is not a time of day; write it like 09:30:00")
        return _check_decimals(timestamp, column)[11:]

    return convert


def _uuid(column: Column, _: ValueFormat) -> Convert:
    def convert(text: str) -> str:
        try:
            return str(UUID(text)).upper()
        except ValueError:
            raise ValueError("is not a GUID") from None

    return convert


def _binary(column: Column, _: ValueFormat) -> Convert:
    """Gives the bytes in hexadecimal."""

    def convert(text: str) -> str:
        if not re.fullmatch(r"[0\\]x[0-9a-fA-F]*", text) or len(text) % 2:
            raise ValueError("is not binary; write it in hexadecimal, like 0x1f8b")
        if (length := len(text) // 2 - 1) > (column.size or math.inf):
            raise ValueError(f"has a length of {length}, too long for {column.declared}")
        return text[2:]

    return convert


def _json(column: Column, _: ValueFormat) -> Convert:
    def convert(text: str) -> str:
        try:
            msgspec.json.decode(text, type=msgspec.Raw) if column.dialect else parse(text.encode())
        except (ValueError, RecursionError, PermanentError):
            raise ValueError("is not JSON") from None
        if column.declared == "jsonb" and "\\u0000" in text.replace("\\\\", ""):
            raise ValueError("holds a NUL character")
        return text

    return convert


def _null(column: Column, _: ValueFormat) -> Convert:
    def convert(text: str) -> None:
        raise ValueError("is in a column that holds only nulls")

    return convert


_CONVERTERS = {
    "binary": _binary,
    "json": _json,
    "null": _null,
    "text": _text,
    "integer": _integer,
    "decimal": _decimal,
    "float": _float,
    "boolean": _boolean,
    "date": _date,
    "datetime": _datetime,
    "time": _time,
    "uuid": _uuid,
}


def shown(text: str) -> str:
    """A value as a message quotes it."""
    return repr(shortened(text, 60))
