"""The key of each row of a load, before any type has respelt it."""

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.entities import LAST_SEGMENT
from shared.copy.parameters import CopyParameters
from shared.data.batches import HIDDEN
from shared.data.names import matching


def key_columns(params: CopyParameters, role: str) -> dict[str, str]:
    """The hidden column of each part of the `key` or the `partition` in Table Storage."""
    parts = params.key if role == "key" else params.partition_key
    return {f"{HIDDEN}{role}_{number}": part for number, part in enumerate(parts)}


def key_paths(params: CopyParameters) -> dict[str, str]:
    """Where those columns' values are in the source. Empty for any other target."""
    if params.target_address.kind != "table":
        return {}
    columns = key_columns(params, "key") | key_columns(params, "partition")
    return {name: part.removesuffix(LAST_SEGMENT) for name, part in columns.items()}


def joined_keys(rows: pa.RecordBatch, params: CopyParameters, *, loosely: bool = False) -> pa.Array:
    """Each row's key as bytes, with its partition in Table Storage. Null if a part is.

    `loosely`, it is equal for any two rows that a target might take for one, and never null.
    """
    parts = []
    for hidden, path in (key_paths(params) or {name: name for name in params.key}).items():
        names = filter(None, (matching(name, rows.schema.names) for name in (hidden, path)))
        found = [_key_part(rows.column(name), loosely) for name in names]
        part = pc.coalesce(*found, pa.nulls(rows.num_rows, pa.binary()))
        parts.append(part.fill_null(b"") if loosely else part)
    return pc.binary_join_element_wise(*parts, b"\x1f")


def shown_key(key: bytes) -> str:
    return key.replace(b"\x1f", b", ").decode(errors="backslashreplace")


def _key_part(values: pa.Array, loosely: bool) -> pa.Array:
    if pa.types.is_binary(values.type):
        return values
    texts = values.cast(pa.string())
    return (pc.utf8_lower(pc.utf8_trim(texts, ' "')) if loosely else texts).cast(pa.binary())
