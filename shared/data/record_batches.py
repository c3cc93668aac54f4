"""From parsed JSON records to a batch, and from any column to text. This imports pyarrow."""

import json
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import reduce
from itertools import repeat
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from shared.data import limits
from shared.data.batches import HIDDEN, WHOLE_RECORD, origin_of, text_field
from shared.data.column_types import column_of
from shared.data.flattening import ColumnId, ColumnValues, split_columns
from shared.data.json_values import Number, encode, parse, to_json
from shared.data.paths import VALUE_COLUMN, format_path, keys_of, value_at, with_value

__all__ = [
    "WHOLE_RECORD",
    "batch_of",
    "batch_of_columns",
    "cell_texts",
    "json_texts",
    "json_values",
    "mended",
    "plain_array",
    "text_bytes",
]

Finder = str | Callable[[Any], Any]
"""A path in a record, or a function of the record."""

_NOT_FINITE = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def batch_of(
    records: Sequence[Any],
    columns: Mapping[str, str] | None = None,
    *,
    flatten: bool = True,
    hidden: Mapping[str, Finder] | None = None,
) -> pa.RecordBatch:
    """`columns` gives each chosen column's path. Without it, every value gets a column."""
    if flatten:
        named = _flattened(records, columns or {})
    else:
        rows = _chosen_rows(records, columns) if columns else records
        named = {WHOLE_RECORD: ColumnValues(rows, {dict})}
    for name, finder in (hidden or {}).items():
        values = _found(records, finder)
        named[name] = ColumnValues(values, set(map(type, values)))
    return _batch(named)


def batch_of_columns(columns: Mapping[str, list[Any]]) -> pa.RecordBatch:
    """Each column's parsed values, under just that name. An object stays one value."""
    return _batch({name: ColumnValues(v, set(map(type, v))) for name, v in columns.items()})


def _batch(named: dict[str, ColumnValues]) -> pa.RecordBatch:
    fields = [
        text_field(name, "string" if column.kinds <= {str, NoneType} else "literal")
        for name, column in named.items()
    ]
    return pa.RecordBatch.from_arrays(list(map(_array, named.values())), schema=pa.schema(fields))


def _found(records: Sequence[Any], finder: Finder) -> list[Any]:
    if callable(finder):
        return list(map(finder, records))
    return list(map(value_at, records, repeat(keys_of(finder))))


def _chosen_rows(records: Sequence[Any], columns: Mapping[str, str]) -> list[Any]:
    paths = [(keys_of(name), keys_of(path)) for name, path in columns.items()]

    def row(record: Any) -> Any:
        return reduce(lambda so_far, p: with_value(so_far, p[0], value_at(record, p[1])), paths, {})

    return list(map(row, records))


def _flattened(records: Sequence[Any], columns: Mapping[str, str]) -> dict[str, ColumnValues]:
    split: dict[ColumnId, ColumnValues] = {}
    for name, path in columns.items():
        split_columns(_found(records, path), keys_of(name), split)
    if records and not columns:
        split_columns(records, (), split)
        split = split or {(): ColumnValues([None] * len(records), {NoneType})}
    if len(split) > limits.MAX_COLUMNS:
        raise limits.too_wide()
    named = {}
    for keys, values in split.items():
        name = format_path(tuple(keys)) if keys else VALUE_COLUMN
        is_ours = name.startswith(HIDDEN) or (keys == (VALUE_COLUMN,) and () in split)
        named["\\" + name if is_ours else name] = values
    return named


def _array(column: ColumnValues) -> pa.Array:
    if column.kinds <= {str, NoneType}:
        return pa.array(column.values, pa.string())
    if column.kinds <= {int, Number, bool, NoneType}:
        joined = pa.array([encode(column.values)[1:-1]], pa.string())
        texts = pc.split_pattern(joined, ",").flatten()
    else:
        texts = pa.array(list(map(encode, column.values)), pa.string())
    return pc.if_else(pc.equal(texts, "null"), None, texts)


def plain_array(array: pa.Array) -> pa.Array:
    """The same values, without a dictionary, an extension type or an unusual layout."""
    held = array.type
    if pa.types.is_dictionary(held):
        return plain_array(array.dictionary_decode())
    if isinstance(held, pa.BaseExtensionType):
        if held.extension_name == "arrow.uuid":
            return _each(array.storage, lambda raw: str(UUID(bytes=raw)))
        return plain_array(array.storage)
    if pa.types.is_large_string(held) or pa.types.is_string_view(held):
        return array.cast(pa.string())
    if not pa.types.is_nested(held) and "binary" in str(held):
        return array.cast(pa.binary())
    if pa.types.is_timestamp(held) and held.tz:
        return array.cast(pa.timestamp(held.unit, "UTC"))
    return array.cast(pa.float32()) if pa.types.is_float16(held) else array


def cell_texts(field: pa.Field, array: pa.Array) -> pa.Array:
    """Each value as a CSV cell holds it: timestamps in ISO 8601, and binary as 0x1f8b."""
    array = plain_array(array)
    held = array.type
    if pa.types.is_string(held):
        return _unquoted(array) if origin_of(field) == "literal" else array
    if pa.types.is_binary(held):
        return _each(array, lambda raw: f"0x{raw.hex()}")
    if pa.types.is_nested(held):
        return _nested_texts(array)
    if pa.types.is_timestamp(held):  # Without its zone, Arrow needs no database of zones.
        texts = _short_seconds(array.cast(pa.timestamp(held.unit)))
        texts = pc.replace_substring(texts, " ", "T")
        return pc.binary_join_element_wise(texts, "Z", "") if held.tz else texts
    if pa.types.is_time(held):
        return _short_seconds(array)
    texts = array.cast(pa.string())
    if pa.types.is_duration(held):
        return pc.binary_join_element_wise(texts, held.unit, "")
    if pa.types.is_decimal(held):  # Arrow writes 0.0000001 as 1E-7.
        return mended(texts, pc.match_substring(texts, "E"), _without_exponent)
    if pa.types.is_floating(held):
        return mended(texts, pc.invert(pc.is_finite(array)), _NOT_FINITE.__getitem__)
    return texts


def json_texts(field: pa.Field, array: pa.Array) -> pa.Array:
    """Each value as JSON text. A null stays Arrow's null."""
    origin = origin_of(field)
    if origin == "literal":
        return array
    kind, texts = column_of(field).kind if origin == "typed" else "text", cell_texts(field, array)
    if kind == "json":  # In JSON, a line break can only be between values.
        return mended(texts, pc.match_substring_regex(texts, r"[\r\n]"), _compact)
    if kind in ("integer", "boolean", "null"):
        return texts
    quoted = pc.binary_join_element_wise('"', texts, '"', "")
    if kind in ("decimal", "float"):  # JSON has no NaN.
        return pc.if_else(pc.match_substring_regex(texts, r"^-?\d"), texts, quoted)
    if kind != "text":
        return quoted
    needs_escapes = pc.match_substring_regex(texts, r'["\\\x00-\x1f]')
    return mended(quoted, needs_escapes, lambda text: to_json(text[1:-1]))


def json_values(field: pa.Field, array: pa.Array) -> list[Any]:
    """Each value as `shared.data.json_values.parse` gives it."""
    texts = json_texts(field, array).fill_null("null").to_pylist()
    return list(parse(f"[{','.join(texts)}]".encode()))


def _unquoted(literals: pa.Array) -> pa.Array:
    return mended(literals, pc.starts_with(literals, '"'), json.loads)


def _short_seconds(moments: pa.Array) -> pa.Array:
    """Without zeros at the end of a second's decimals."""
    texts = moments.cast(pa.string())
    return texts if moments.type.unit == "s" else pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")


def _without_exponent(text: str) -> str:
    return f"{Decimal(text):f}"


def _compact(text: str) -> str:
    return to_json(parse(text.encode()))


def _nested_texts(array: pa.Array) -> pa.Array:
    """Lists, structs and maps as JSON."""

    def inner(values: pa.Array) -> pa.Array:
        return json_texts(pa.field("", values.type), values).fill_null("null")

    def join(*parts: Any) -> pa.Array:
        return pc.binary_join_element_wise(*parts, "")

    if pa.types.is_struct(array.type):
        pairs = zip(array.type, array.flatten(), strict=True)
        members = [join(f"{to_json(field.name)}:", inner(values)) for field, values in pairs]
        texts = join("{", pc.binary_join_element_wise(*members, ",") if members else "", "}")
    elif pa.types.is_map(array.type):
        keys = cell_texts(pa.field("", array.keys.type), array.keys)
        members = join(inner(keys), ":", inner(array.items))
        texts = join(
            "{", pc.binary_join(pa.ListArray.from_arrays(array.offsets, members), ","), "}"
        )
    else:
        lists = array.cast(pa.list_(array.type.value_type))
        elements = pa.ListArray.from_arrays(lists.offsets, inner(lists.values))
        texts = join("[", pc.binary_join(elements, ","), "]")
    return pc.if_else(array.is_valid(), texts, None)


def _each(array: pa.Array, text_of: Callable[[Any], str]) -> pa.Array:
    return pa.array([v if v is None else text_of(v) for v in array.to_pylist()], pa.string())


def mended(texts: pa.Array, mask: pa.Array, mend: Callable[[str], str]) -> pa.Array:
    """Python sees only the distinct values among those that the mask picks."""
    if not mask.true_count:
        return texts
    mask = mask.fill_null(False)
    picked = texts.filter(mask).dictionary_encode()
    return pc.replace_with_mask(texts, mask, _each(picked.dictionary, mend).take(picked.indices))


def text_bytes(texts: pa.Array) -> memoryview:
    """An array's texts end to end, without a copy."""
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return memoryview(b"")
    ends = memoryview(offsets).cast("B")[: 4 * (texts.offset + len(texts) + 1)].cast("i")
    return memoryview(data).cast("B")[ends[texts.offset] : ends[-1]]
