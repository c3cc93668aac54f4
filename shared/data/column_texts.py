"""Any Arrow column's values as text: as a CSV cell or JSON holds them. This imports pyarrow."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.batches import origin_of
from shared.data.column_types import column_of
from shared.data.json_values import parse, to_json

_NOT_FINITE = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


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
        return rewrite_where(texts, pc.match_substring(texts, "E"), _without_exponent)
    if pa.types.is_floating(held):
        return rewrite_where(texts, pc.invert(pc.is_finite(array)), _NOT_FINITE.__getitem__)
    return texts


def json_texts(field: pa.Field, array: pa.Array) -> pa.Array:
    """Each value as JSON text. A null stays Arrow's null."""
    origin = origin_of(field)
    if origin == "literal":
        return array
    kind, texts = column_of(field).kind if origin == "typed" else "text", cell_texts(field, array)
    if kind == "json":  # In JSON, a line break can only be between values.
        return rewrite_where(texts, pc.match_substring_regex(texts, r"[\r\n]"), _compact)
    if kind in ("integer", "boolean", "null"):
        return texts
    quoted = pc.binary_join_element_wise('"', texts, '"', "")
    if kind in ("decimal", "float"):  # JSON has no NaN.
        return pc.if_else(pc.match_substring_regex(texts, r"^-?\d"), texts, quoted)
    if kind != "text":
        return quoted
    needs_escapes = pc.match_substring_regex(texts, r'["\\\x00-\x1f]')
    return rewrite_where(quoted, needs_escapes, lambda text: to_json(text[1:-1]))


def json_values(field: pa.Field, array: pa.Array) -> list[Any]:
    """Each value as `shared.data.json_values.parse` gives it."""
    texts = json_texts(field, array).fill_null("null").to_pylist()
    return list(parse(f"[{','.join(texts)}]".encode()))


def _unquoted(literals: pa.Array) -> pa.Array:
    return rewrite_where(literals, pc.starts_with(literals, '"'), json.loads)


def _short_seconds(timestamps: pa.Array) -> pa.Array:
    """Without zeros at the end of a second's decimals."""
    texts = timestamps.cast(pa.string())
    return texts if timestamps.type.unit == "s" else pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")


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


def rewrite_where(texts: pa.Array, mask: pa.Array, rewrite: Callable[[str], str]) -> pa.Array:
    """Python sees only the distinct values among those that the mask picks."""
    if not mask.true_count:
        return texts
    mask = mask.fill_null(False)
    picked = texts.filter(mask).dictionary_encode()
    return pc.replace_with_mask(texts, mask, _each(picked.dictionary, rewrite).take(picked.indices))


def text_bytes(texts: pa.Array) -> memoryview:
    """An array's texts end to end, without a copy."""
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return memoryview(b"")
    ends = memoryview(offsets).cast("B")[: 4 * (texts.offset + len(texts) + 1)].cast("i")
    return memoryview(data).cast("B")[ends[texts.offset] : ends[-1]]
