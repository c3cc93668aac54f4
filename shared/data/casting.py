"""Fitting a batch to its target's columns, with nothing rounded, cut or wrapped around.

Arrow casts the plain values. Each distinct value that is left goes through `fitting.converter`,
which also says why one doesn't fit. This imports pyarrow.
"""

import re
from collections.abc import Collection, Container, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.batches import origin_of, text_field, typed_field
from shared.data.column_texts import cell_texts, json_texts, plain_array
from shared.data.column_types import arrow_type, column_of, type_text
from shared.data.columns import Column, Value
from shared.data.dates import GivenOrder
from shared.data.fitting import Convert, converter, is_single, shown
from shared.data.guessing import NANOSECOND_YEARS, is_code
from shared.data.null_words import with_nulls
from shared.data.numbers import LOST_DIGITS, NOT_FINITE, DecimalMark
from shared.data.plain_values import (
    cast_plain,
    cast_typed,
    holds_nan,
    made_plain,
    times_of,
    uuids_for,
)
from shared.data.profiles import Profile
from shared.data.rounding import rounded
from shared.data.scanning import have_zones, lost_digits
from shared.data.seen import Seen
from shared.data.value_format import AS_PROGRAMS_WRITE, ValueFormat
from shared.errors import PermanentError

_TINY = re.compile(r"-?\d(?:\.\d+)?[eE]-3\d\d", re.ASCII)
_NUMBERS = ("integer", "decimal", "float")


class Fitted(NamedTuple):
    columns: dict[str, tuple[pa.Field, pa.Array]]
    """Each as long as the batch, so the rejected rows are still to be left out."""
    rejected: dict[int, tuple[str, str]]
    """By row: the first column that doesn't fit, and why."""
    rounded: int


class FittedArray(NamedTuple):
    values: pa.Array
    faults: dict[int, str]
    rounded: list[int]


def fit(
    rows: pa.RecordBatch,
    columns: Sequence[tuple[str | None, Column]],
    profile: Profile,
    *,
    decimal_mark: DecimalMark | None = None,
    date_order: GivenOrder | None = None,
    allow_rounding: bool = False,
    outgrown: Container[str] = (),
) -> Fitted:
    """`columns` has each target column with its name in `rows`. `profile` is of their part.

    Nobody chose the types of the `outgrown` columns, so there 007 is not taken to mean 7.
    """
    arrays, changed = {}, []
    rejected: dict[int, tuple[str, str]] = {}
    formats = profile.formats(decimal_mark, date_order)
    for name, column in columns:
        if name is None:
            fitted = FittedArray(pa.nulls(rows.num_rows, arrow_type(column)), {}, [])
        else:
            field, values = rows.schema.field(name), rows.column(name)
            fitted = fit_array(
                field,
                values,
                column,
                formats(name),
                allow_rounding=allow_rounding,
                null_words=profile.null_words,
            )
            if (seen := profile.seen.get(name) or Seen()).has_lost_digits:
                fitted.faults.update(_shortened(values, column))
            if column.name in outgrown:
                fitted.faults.update(_misread(field, values, fitted.values, column, seen))
                advice = (
                    f". Earlier loads made the column {type_text(column)}: correct the value, or "
                    "choose another type with `types`"
                )
                fitted.faults.update({row: fault + advice for row, fault in fitted.faults.items()})
        faults = fitted.faults
        if not column.nullable and fitted.values.null_count:
            empty = pc.indices_nonzero(fitted.values.is_null()).to_pylist()
            faults = dict.fromkeys(empty, "the cell is empty") | faults
        for row, fault in faults.items():
            rejected.setdefault(row, (column.name, f"{column.name}: {fault}."))
        arrays[column.name] = typed_field(column, fitted.values.type), fitted.values
        changed += fitted.rounded
    return Fitted(arrays, rejected, sum(row not in rejected for row in changed))


def _shortened(texts: pa.Array, column: Column) -> dict[int, str]:
    if column.kind == "float":
        return {}
    rows = pc.indices_nonzero(pc.is_in(texts, lost_digits(texts))).to_pylist()
    return {row: f"{shown(texts[row].as_py())} {LOST_DIGITS}" for row in rows}


def _misread(
    field: pa.Field, given: pa.Array, values: pa.Array, column: Column, seen: Seen
) -> dict[int, str]:
    """The values that fit, but would have given the column another type in a first load."""
    texts = cell_texts(field, given)
    if column.kind in _NUMBERS and column_of(field).kind == "text":
        is_spelt = pc.starts_with(given, '"') if origin_of(field) == "literal" else True
        differs = pc.and_(is_spelt, _are_codes(texts, among_quantities=seen.had_quantities))
        if seen.has_dotted_codes:
            differs = pc.or_(differs, pc.match_substring(texts, "."))
        fault = "may be a code, and would not keep its spelling as a number"
    elif column.kind == "datetime":
        differs = pc.not_equal(have_zones(texts), column.zoned)
        fault = "has no time zone" if column.zoned else "has a time zone"
    else:
        return {}
    return {
        row: f"{shown(texts[row].as_py())} {fault}"
        for row in pc.indices_nonzero(pc.and_(differs, values.is_valid())).to_pylist()
    }


def _are_codes(texts: pa.Array, *, among_quantities: bool) -> pa.Array:
    is_plain = pc.match_substring_regex(texts, r"^-?(?:0|[1-9]\d*)(?:[.,]\d+)?$")
    unusual = texts.filter(pc.invert(is_plain)).unique().to_pylist()
    codes = [text for text in unusual if is_code(text, among_quantities=among_quantities)]
    return pc.is_in(texts, pa.array(codes, pa.string()))


def fit_array(
    field: pa.Field,
    values: pa.Array,
    column: Column,
    value_format: ValueFormat,
    *,
    allow_rounding: bool,
    null_words: Collection[str] = (),
) -> FittedArray:
    if values.null_count == len(values):
        return FittedArray(pa.nulls(len(values), arrow_type(column)), {}, [])
    values, origin = plain_array(values), origin_of(field)
    source = column_of(field)
    if origin == "typed" and (cast := cast_typed(values, source, column)) is not None:
        return FittedArray(cast, {}, [])
    if column.kind == "json" and (origin in ("string", "literal") or source.kind != "text"):
        texts = json_texts(field, values)
        if not column.dialect:
            return FittedArray(texts, {}, [])
        return _from_texts(texts, column, value_format, allow_rounding=False)
    texts = cell_texts(field, values)
    texts = with_nulls(field, texts, column, null_words)
    if origin == "literal" and column.kind != "text":
        is_string = pc.starts_with(values, '"')
        if is_string.true_count:  # Only the strings can be written as people write.
            parts = [
                (text_field(field.name, "string"), pc.if_else(is_string, texts, None)),
                (field, pc.if_else(is_string, None, texts)),
            ]
            one, other = (
                fit_array(*p, column, value_format, allow_rounding=allow_rounding) for p in parts
            )
            both = _either(one.values, other.values)
            return FittedArray(both, one.faults | other.faults, one.rounded + other.rounded)
    if origin == "literal" or source.kind != "text":
        value_format = AS_PROGRAMS_WRITE
        if column.kind in _NUMBERS and (origin == "literal" or source.kind == "boolean"):
            bits = pa.array(["0", "1"]).take(pc.index_in(texts, pa.array(["false", "true"])))
            texts = _either(bits, texts)
    return _from_texts(texts, column, value_format, allow_rounding=allow_rounding)


def _from_texts(
    texts: pa.Array, column: Column, value_format: ValueFormat, *, allow_rounding: bool
) -> FittedArray:
    has_points = _has_points(value_format)
    values = cast_plain(texts, column, has_points=has_points)
    if values.null_count > texts.null_count and column.kind != "text":
        texts = pc.utf8_trim_whitespace(texts)
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
        values = _either(values, cast_plain(_left(texts, values), column, has_points=has_points))
        plain = made_plain(_left(texts, values), column, value_format.mark)
        values = _either(values, cast_plain(plain, column, has_points=True))
    if values.null_count == texts.null_count:
        return FittedArray(values, {}, [])
    rest = _left(texts, values).dictionary_encode()
    distinct = _one_by_one(rest.dictionary.to_pylist(), column, value_format, allow_rounding)

    def rows_of(entries: Any) -> pa.Array:
        return pc.indices_nonzero(pc.is_in(rest.indices, pa.array(list(entries), pa.int32())))

    rows = rows_of(distinct.faults)
    faults = map(distinct.faults.__getitem__, rest.indices.take(rows).to_pylist())
    return FittedArray(
        _either(values, distinct.values.take(rest.indices)),
        dict(zip(rows.to_pylist(), faults, strict=True)),
        rows_of(distinct.rounded).to_pylist(),
    )


def _left(texts: pa.Array, values: pa.Array) -> pa.Array:
    """The texts that have no value yet."""
    return pc.if_else(values.is_null(), texts, None)


def _has_points(value_format: ValueFormat) -> bool:
    try:
        return (value_format.mark or value_format.settle_mark("1.234")) == "."
    except (PermanentError, ValueError):
        return False


def _either(one: pa.Array, other: pa.Array) -> pa.Array:
    return other if one.null_count == len(one) else pc.coalesce(one, other)


def _one_by_one(
    texts: list[str], column: Column, value_format: ValueFormat, allow_rounding: bool
) -> FittedArray:
    convert, convert_rounded = (
        _converter(column, value_format),
        _converter(column, AS_PROGRAMS_WRITE),
    )
    values: list[Value] = [None] * len(texts)
    faults, changed = {}, []
    for at, text in enumerate(texts):
        try:
            values[at] = convert(text)
        except ValueError as fault:
            faults[at] = f"{shown(text)} {fault}"
            if allow_rounding and (near := rounded(text, column, value_format)):
                try:
                    values[at] = convert_rounded(near)
                except ValueError:
                    continue
                del faults[at]
                changed.append(at)
    return FittedArray(_array(values, column), faults, changed)


def _converter(column: Column, value_format: ValueFormat) -> Convert:
    """`fitting.converter`, for columns in files too."""
    convert, takes_nan = converter(column, value_format), holds_nan(column)
    is_in_ns = column.kind == "datetime" and getattr(arrow_type(column), "unit", "") == "ns"

    def convert_any(text: str) -> Value:
        if takes_nan and (text in NOT_FINITE or (not is_single(column) and _is_tiny(text))):
            return float(text)
        value = convert(text)
        if is_in_ns and int(str(value)[:4]) not in NANOSECOND_YEARS:
            raise ValueError(f"is out of range for {column.declared}")
        return value

    return convert_any


def _is_tiny(text: str) -> bool:
    """Whether it is one of the smallest floats, which SQL Server lacks."""
    return bool(_TINY.fullmatch(text)) and Decimal(repr(float(text))) == Decimal(text)


def _array(values: list[Any], column: Column) -> pa.Array:
    """From what `converter` gives."""
    kind, wanted = column.kind, arrow_type(column)
    if kind in ("integer", "float", "null"):
        return pa.array(values, wanted)
    if kind == "boolean":
        return pa.array(values, pa.int8()).cast(wanted)
    if kind == "binary":
        return pa.array([v if v is None else bytes.fromhex(v) for v in values], wanted)
    if pa.types.is_decimal(wanted):
        return pa.array([v and Decimal(v) for v in values], wanted)
    texts = pa.array(values, pa.string())
    if kind == "time":
        return times_of(texts, wanted)
    if kind == "uuid":
        return uuids_for(texts, column)
    if kind == "datetime" and column.zoned:
        texts = pc.binary_join_element_wise(texts, "Z", "")
    return texts.cast(wanted)
