"""Whole columns to and from the text that databases give and take."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.batches import marked, text_field, typed_field
from shared.data.column_types import arrow_type
from shared.data.columns import Column, Value
from shared.sql.bulk import ReadColumn

_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_SHAPES = {
    "decimal": _NUMBER,
    "datetime": rf"^\d{{4}}-\d\d-\d\d([T ]{_CLOCK}(Z|[-+]\d\d(:?\d\d)?)?)?$",
    "time": f"^{_CLOCK}$",
    "uuid": r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
}


def field_of(column: Column) -> pa.Field:
    """A decimal with no declared size is read as a number's text, and its size is found."""
    if column.kind == "decimal" and column.size is None:
        return marked(text_field(column.name, "literal"), "decimal")
    return typed_field(column, arrow_type(column))


def from_text(column: Column, texts: pa.Array, *, is_utc: bool = False) -> ReadColumn:
    """`is_utc` says that the timestamps of a zoned column come without their zone."""
    wanted = field_of(column).type

    def parse(some: pa.Array) -> pa.Array:
        if is_utc:
            return some.cast(pa.timestamp("us")).cast(wanted)
        return _parsed(column, some, wanted)

    try:
        return ReadColumn(parse(texts), {})
    except pa.ArrowInvalid:
        distinct = pc.unique(texts)
        is_misfit = pc.is_in(texts, pa.array(list(_misfits(distinct, parse)), pa.string()))
    at = pc.indices_nonzero(is_misfit)
    misfits = dict(zip(at.to_pylist(), texts.take(at).to_pylist(), strict=True))
    return ReadColumn(parse(pc.if_else(is_misfit, None, texts)), misfits)


def _misfits(texts: pa.Array, parse: Callable[[pa.Array], pa.Array]) -> Iterator[str]:
    try:
        parse(texts)
    except pa.ArrowInvalid:
        if len(texts) == 1:
            yield texts[0].as_py()
        else:
            yield from _misfits(texts[: len(texts) // 2], parse)
            yield from _misfits(texts[len(texts) // 2 :], parse)


def _parsed(column: Column, texts: pa.Array, wanted: pa.DataType) -> pa.Array:
    if pa.types.is_string(wanted):
        shape = _SHAPES.get(column.kind)
        if shape and pc.all(pc.match_substring_regex(texts, shape)).as_py() is False:
            raise pa.ArrowInvalid
        if column.kind == "datetime":
            return pc.replace_substring(texts, " ", "T")
        return pc.ascii_lower(texts) if column.kind == "uuid" else texts
    if column.kind == "time":
        moments = pc.binary_join_element_wise("1970-01-01", texts, " ").cast(pa.timestamp("ns"))
        return moments.cast(wanted)
    if column.kind == "datetime":
        return texts.cast(pa.timestamp("us", wanted.tz)).cast(wanted)
    return texts.cast(wanted)


def to_text(column: Column, values: pa.Array) -> pa.Array:
    """Each value has one text whatever its column's scale, except a decimal."""
    texts = values.cast(pa.int8()) if pa.types.is_boolean(values.type) else values
    texts = zoned_as_text(texts).cast(pa.string())
    if column.kind in ("datetime", "time"):
        texts = pc.replace_substring(texts, " ", "T", max_replacements=1)
        return pc.replace_substring_regex(texts, r"(?:\.0+|(\.\d*[1-9])0+)(Z|[-+].*)?$", r"\1\2")
    if pa.types.is_decimal(values.type) and pc.any(pc.match_substring(texts, "E")).as_py():
        return pa.array([v if v is None else f"{v:f}" for v in values.to_pylist()], pa.string())
    return texts


def bound_values(column: Column, values: pa.Array) -> list[Value]:
    """As `fitting.converter` gives them, and `Database.insert` takes them."""
    if column.kind in ("integer", "boolean"):
        values = values.cast(pa.int64())
    elif column.kind == "float":  # By its text, or 0.1 in a real would gain digits.
        values = values.cast(pa.string()).cast(pa.float64())
    else:
        values = to_hex(values) if column.kind == "binary" else to_text(column, values)
    return list((pc.ascii_rtrim(values, "Z") if column.zoned else values).to_pylist())


def zoned_as_text(values: pa.Array) -> pa.Array:
    """Timestamps with a zone as text in UTC, which Arrow is slow to format. Others as they are."""
    if not (pa.types.is_timestamp(values.type) and values.type.tz):
        return values
    texts = values.cast(pa.timestamp(values.type.unit)).cast(pa.string())
    return pc.binary_join_element_wise(texts, "Z", "")


def to_hex(values: pa.Array) -> pa.Array:
    offsets, data = _offsets_and_data(values.cast(pa.binary()))
    doubled = pc.multiply_checked(offsets, pa.scalar(2, pa.int32()))
    return _rebuilt(pa.string(), values, doubled, data.hex().encode())


def from_hex(texts: pa.Array) -> pa.Array:
    offsets, data = _offsets_and_data(texts)
    halved = pc.divide(offsets, pa.scalar(2, pa.int32()))
    return _rebuilt(pa.binary(), texts, halved, bytes.fromhex(data.decode()))


def _offsets_and_data(values: pa.Array) -> tuple[pa.Array, bytes]:
    _, ends, data = values.buffers()
    offsets = pa.Array.from_buffers(pa.int32(), len(values) + 1, [None, ends], offset=values.offset)
    first, last = offsets[0].as_py(), offsets[-1].as_py()
    return pc.subtract(offsets, offsets[0]), bytes(data[first:last]) if data else b""


def _rebuilt(kind: pa.DataType, like: pa.Array, offsets: pa.Array, data: bytes) -> pa.Array:
    whole = pa.Array.from_buffers(kind, len(like), [None, offsets.buffers()[1], pa.py_buffer(data)])
    return pc.if_else(like.is_valid(), whole, None)
