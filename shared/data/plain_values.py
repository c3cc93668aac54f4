"""The values that Arrow can cast by itself: those written plainly, well within a column's limits.

Arrow's casts may round, wrap around or take 0x10 for a number, so it is given only values that are
known to fit. The rest are left to `shared.data.fitting`. This imports pyarrow.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.column_types import arrow_type
from shared.data.columns import Column, integer_range, second_decimals
from shared.data.fitting import decimal_limit, is_single
from shared.data.guessing import ISO_DATE
from shared.data.numbers import FLOAT_DIGITS, DecimalMark
from shared.data.scanning import utf16_lengths, years_of

_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d"
_UUID = "-".join(f"[0-9a-fA-F]{{{digits}}}" for digits in (8, 4, 4, 4, 12))
_YEARS = {"datetime": r"(?:1[89]|[2-9]\d)\d\d", "smalldatetime": r"(?:19\d|20[0-6])\d"}
_USUAL_YEARS = r"(?:1[7-9]|2[01])\d\d"


def cast_plain(texts: pa.Array, column: Column, *, has_points: bool) -> pa.Array:
    """Null for each value that is not plain. `has_points` says that a point marks decimals."""
    try:
        if column.kind == "text":
            return _fitting_texts(texts, column)
        if column.kind in ("integer", "decimal", "float"):
            return _numbers(texts, column, has_points=has_points)
        if cast := _CASTS.get(column.kind):
            return cast(texts, column)
    except pa.ArrowInvalid:  # Such as 30 February.
        pass
    return pa.nulls(len(texts), arrow_type(column))


def cast_typed(values: pa.Array, source: Column, column: Column) -> pa.Array | None:
    """Values that are already of their column's kind, if all of them fit."""
    held, wanted = values.type, arrow_type(column)
    if source.kind != column.kind or column.kind in ("text", "uuid"):
        return None
    is_same = (source.declared, source.dialect) == (column.declared, column.dialect)
    is_json = column.kind == "json" and not column.dialect
    if held == wanted and source.dialect != "sqlite" and (is_same or is_json):
        return values
    if pa.types.is_string(held):
        return None
    if pa.types.is_integer(held) and column.kind == "integer":
        ends = [end.as_py() for end in pc.min_max(values).values()]
        return values.cast(wanted) if all(end in integer_range(column) for end in ends) else None
    if pa.types.is_decimal(held) and pa.types.is_decimal(wanted):
        most_digits = held.precision - held.scale + wanted.scale
        fits = held.scale <= wanted.scale and most_digits <= _digits_kept(column)
        return values.cast(wanted) if fits else None
    return values if held == wanted and _is_within_limits(values, source, column) else None


def _is_within_limits(values: pa.Array, source: Column, column: Column) -> bool:
    if column.kind == "float":
        return holds_nan(column) or not pc.is_finite(values).false_count
    if column.kind == "binary":
        return column.size is None or pc.max(pc.binary_length(values)).as_py() <= column.size
    if column.kind in ("datetime", "time") and (
        column.declared in _YEARS or second_decimals(source) > second_decimals(column)
    ):
        return False
    if column.kind in ("date", "datetime") and column.dialect and not column.is_postgres:
        first, last = years_of(values)
        return first >= 1 and last <= 9999
    return True


def holds_nan(column: Column) -> bool:
    return column.kind == "float" and (column.is_postgres or not column.dialect)


def _digits_kept(column: Column) -> int:
    """A number of so many digits, counting all of the column's decimals, always fits."""
    digits = decimal_limit(column).adjusted() + (column.scale or 0)
    return min(digits, FLOAT_DIGITS) if column.as_float else digits


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    return _where(pc.match_substring_regex(texts, f"^(?:{pattern})$"), texts)


def _where(mask: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, values, None) if mask.false_count else values


def _fitting_texts(texts: pa.Array, column: Column) -> pa.Array:
    is_unicode = column.is_postgres or column.encoding.startswith("utf")
    if column.dialect and (data := texts.buffers()[2]) and b"\0" in data.to_pybytes():
        texts = _where(pc.invert(pc.match_substring(texts, "\0")), texts)
    if not is_unicode:
        texts = _where(pc.string_is_ascii(texts), texts)
    lengths = pc.binary_length(texts)
    if not column.size or (pc.max(lengths).as_py() or 0) <= column.size:
        return texts
    if column.is_postgres:
        lengths = pc.utf8_length(texts)
    elif column.encoding == "utf-16-le":
        is_long = pc.greater(lengths, column.size).fill_null(False)
        lengths = pc.replace_with_mask(lengths, is_long, utf16_lengths(texts.filter(is_long)))
    return _where(pc.less_equal(lengths, column.size), texts)


def _numbers(texts: pa.Array, column: Column, *, has_points: bool) -> pa.Array:
    wanted, sign = arrow_type(column), "-?"
    if column.kind == "float":
        return _floats(texts, column, has_points=has_points)
    if column.kind == "integer":
        allowed = integer_range(column)
        whole, scale, sign = len(str(allowed.stop)) - 1, 0, sign if allowed.start else ""
    elif pa.types.is_decimal(wanted):
        whole, scale = _digits_kept(column) - wanted.scale, wanted.scale
    elif column.is_postgres and not column.size and has_points:
        return _matching(texts, r"-?(?:[1-9]\d{0,99}(?:\.\d{1,99})?|0\.0{0,99}[1-9]\d{0,99})")
    else:
        whole = scale = -1
    if whole < 0:
        return pa.nulls(len(texts), wanted)
    before = rf"\d{{1,{whole}}}" if whole else "0"
    after = rf"(?:\.\d{{1,{scale}}})?" if scale and has_points else ""
    return _matching(texts, sign + before + after).cast(wanted)


def _floats(texts: pa.Array, column: Column, *, has_points: bool) -> pa.Array:
    digits, exponent = (6, r"[12]?\d") if is_single(column) else (FLOAT_DIGITS, r"\d\d?")
    after = rf"(?:\.\d{{1,{digits + 5}}})?" if has_points else ""
    texts = _matching(texts, rf"-?\d{{1,{digits + 2}}}{after}(?:[eE][+-]?{exponent})?")
    values = texts.cast(arrow_type(column))
    is_short = pc.less_equal(pc.binary_length(texts), digits)
    if not is_short.false_count:
        return values
    return _where(pc.or_(is_short, pc.equal(values.cast(pa.string()), texts)), values)


def made_plain(texts: pa.Array, column: Column, mark: DecimalMark | None) -> pa.Array:
    """The same values without what most often keeps Arrow from them: groups and last zeros."""
    if column.kind in ("datetime", "time"):
        return pc.replace_substring_regex(texts, r"(:\d\d:\d\d)(?:(\.\d*[1-9])|\.0)0*", r"\1\2")
    if not mark or column.kind not in ("integer", "decimal", "float"):
        return pa.nulls(len(texts), pa.string())
    group = "," if mark == "." else "."
    texts = _matching(texts, rf"-?(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{mark}]\d+)?")
    texts = pc.replace_substring(pc.replace_substring(texts, group, ""), mark, ".")
    if pa.types.is_string(arrow_type(column)):  # It keeps its last zeros.
        return texts
    short = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    return pc.if_else(pc.match_substring(texts, "."), short, texts)


def _booleans(texts: pa.Array, _: Column) -> pa.Array:
    words = pa.array(["false", "False", "FALSE", "0", "true", "True", "TRUE", "1"])
    return pc.greater_equal(pc.index_in(texts, words), len(words) // 2)


def _dates(texts: pa.Array, _: Column) -> pa.Array:
    return _matching(texts, r"[1-9]\d{3}-\d\d-\d\d").cast(pa.date32())


def _fraction(column: Column) -> str:
    if column.declared == "datetime":
        return r"(?:\.\d(?:\d[037]?)?)?"
    decimals = min(second_decimals(column), 9)
    return rf"(?:\.\d{{1,{decimals}}})?" if decimals else ""


def _timestamps(texts: pa.Array, column: Column) -> pa.Array:
    wanted = arrow_type(column)
    is_text = pa.types.is_string(wanted)
    unit = "us" if is_text else wanted.unit
    years = _USUAL_YEARS if unit == "ns" else _YEARS.get(column.declared, r"[1-9]\d{3}")
    clock = _CLOCK + _fraction(column)
    if column.declared == "smalldatetime":
        clock = r"\d\d:\d\d:00"
    if is_text:
        texts = _matching(texts, rf"{years}-\d\d-\d\d[T ]{clock}(?:Z|\+00:00)?")
        return _iso_texts(texts, column)
    first = texts.drop_null()[:1]
    if pc.match_substring_regex(first, rf"^{ISO_DATE}.*[Z+-]").true_count:
        offset = r"(?:Z|[+-][01]\d(?::?[0-5]\d)?)"  # It could take a year at a limit past it.
        years = _USUAL_YEARS if column.declared not in _YEARS else r"(?:19[1-9]|20[0-6])\d"
        texts = _matching(texts, rf"{years}-\d\d-\d\d[T ]{clock}{offset}")
        return texts.cast(pa.timestamp(unit, "UTC")).cast(wanted)
    texts = _matching(texts, rf"{years}-\d\d-\d\d(?:[T ]{clock})?")
    return texts.cast(pa.timestamp(unit)).cast(wanted)


def _iso_texts(texts: pa.Array, column: Column) -> pa.Array:
    """Timestamps in UTC, written as `shared.data.fitting` writes them."""
    days = pc.utf8_slice_codeunits(texts, 0, 10)
    days.cast(pa.date32())  # Raises if there is no such day.
    rest = pc.replace_substring(pc.utf8_slice_codeunits(texts, 19), "+00:00", "")
    fraction = pc.ascii_rtrim(pc.ascii_rtrim(rest, "Z0"), ".")
    clock, zone = pc.utf8_slice_codeunits(texts, 11, 19), "Z" if column.zoned else ""
    return pc.binary_join_element_wise(days, "T", clock, fraction, zone, "")


def _times(texts: pa.Array, column: Column) -> pa.Array:
    return times_of(_matching(texts, _CLOCK + _fraction(column)), arrow_type(column))


def times_of(texts: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Arrow casts no text to a time of day."""
    timestamps = pc.binary_join_element_wise("1970-01-01T", texts, "")
    return timestamps.cast(pa.timestamp(wanted.unit)).cast(pa.int64()).cast(wanted)


def _uuids(texts: pa.Array, column: Column) -> pa.Array:
    return uuids_for(_matching(texts, _UUID), column)


def uuids_for(texts: pa.Array, column: Column) -> pa.Array:
    """SQL Server writes them in capitals, and so do our SQLite tables."""
    is_upper = column.dialect and not column.is_postgres
    return pc.ascii_upper(texts) if is_upper else pc.ascii_lower(texts)


_CASTS: dict[str, Callable[[pa.Array, Column], pa.Array]] = {
    "boolean": _booleans,
    "date": _dates,
    "datetime": _timestamps,
    "time": _times,
    "uuid": _uuids,
}
