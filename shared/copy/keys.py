"""The key of each row of a load, before any type has respelt it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.entities import LAST_SEGMENT, last_segment
from shared.copy.model import Load
from shared.copy.parameters import CopyParameters
from shared.data.batches import HIDDEN, origin_of
from shared.data.column_texts import cell_texts, rewrite_where
from shared.data.names import matching

_WHOLE_WITH_POINT = r"^(-?[0-9]+)\.0+$"


class EntityPart(NamedTuple):
    """One column of a batch's row keys or partition keys."""

    read: pa.Array
    stored: pa.Array
    is_nested: pa.Array
    """Where it is a JSON array or object, and so no key."""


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


def _key_fields(
    rows: pa.RecordBatch, params: CopyParameters
) -> Iterator[tuple[str, list[pa.Field]]]:
    """Each part of `key` and then of `partition_key`, with the columns that may have its value."""
    hidden = list(key_paths(params)) or params.key
    for own, part in zip(hidden, [*params.key, *params.partition_key], strict=False):
        names = (matching(n, rows.schema.names) for n in (own, part.removesuffix(LAST_SEGMENT)))
        yield part, [rows.schema.field(name) for name in dict.fromkeys(names) if name]


def _texts(rows: pa.RecordBatch, fields: list[pa.Field]) -> list[pa.Array]:
    return [cell_texts(field, rows.column(field.name)) for field in fields]


def _part_texts(rows: pa.RecordBatch, part: str, found: list[pa.Array]) -> pa.Array:
    """`found` has the texts of each column that may have the part's value."""
    texts = pc.coalesce(*found) if found else pa.nulls(rows.num_rows, pa.string())
    is_url = part.endswith(LAST_SEGMENT)
    return rewrite_where(texts, texts.is_valid(), last_segment) if is_url else texts


def joined_keys(rows: pa.RecordBatch, params: CopyParameters, *, loosely: bool = False) -> pa.Array:
    """Each row's key as bytes, with its partition in Table Storage. Null if a part is.

    `loosely`, it is equal for any two rows that a target might take for one, and never null.
    """
    parts = []
    for part, fields in _key_fields(rows, params):
        if fields and not pa.types.is_string(fields[0].type):
            values = rows.column(fields[0].name)
        else:
            values = _part_texts(rows, part, _texts(rows, fields))
        if not pa.types.is_binary(values.type):
            values = values.cast(pa.string())
            values = pc.utf8_lower(pc.utf8_trim(values, " ")) if loosely else values
        parts.append(values.fill_null("") if loosely else values)
    return joined(parts)


def joined(parts: Sequence[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*(part.cast(pa.binary()) for part in parts), b"\x1f")


def shown_key(key: bytes) -> str:
    return key.replace(b"\x1f", b", ").decode(errors="backslashreplace")


def _drops_points(params: CopyParameters, load: Load, path: str, field: pa.Field) -> bool:
    """Whether 1.0 is 1 in this part of an entity's keys."""
    origin, kinds = origin_of(field), {column.name: column.kind for column in load.columns}
    if params.exact_keys or not params.source_address.holds_files or origin == "typed":
        return False
    names = [path, *(new for new, old in params.columns.items() if matching(path, [old]))]
    name = next(filter(None, (matching(name, list(kinds)) for name in names)), None)
    if name is None:  # It is not copied, so only its own spelling tells.
        return origin != "string"
    return kinds[name] in ("integer", "decimal", "float")


def entity_parts(rows: pa.RecordBatch, params: CopyParameters, load: Load) -> Iterator[EntityPart]:
    """Each part of `key` and then of `partition_key`. No type changes it, but a file's 1.0 is 1."""
    for part, fields in _key_fields(rows, params):
        read = _texts(rows, fields)
        stored = [
            pc.replace_substring_regex(texts, _WHOLE_WITH_POINT, r"\1")
            if _drops_points(params, load, part, field)
            else texts
            for field, texts in zip(fields, read, strict=True)
        ]
        nested = (_is_nested(field, rows.column(field.name)) for field in fields)
        is_nested = pc.coalesce(*nested, pa.repeat(False, rows.num_rows))
        yield EntityPart(_part_texts(rows, part, read), _part_texts(rows, part, stored), is_nested)


def _is_nested(field: pa.Field, values: pa.Array) -> pa.Array:
    """Null where the value is."""
    if origin_of(field) == "literal":
        return pc.match_substring_regex(values, r"^[\[{]")
    return pc.if_else(values.is_valid(), False, None)


def ask_about_spellings(one: Sequence[Any], other: Sequence[Any], target: str, remedy: str) -> str:
    first, second = (", ".join(map(ascii, key)) for key in (one, other))
    return (
        f"The source has different rows for the keys {first} and {second}, which are one key to "
        f"{target}, so one row would replace the other. If they are two keys, {remedy}. If they "
        "are one, set exact_keys=false, and the newer row wins. Nothing was written."
    )
