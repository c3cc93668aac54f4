"""Choosing, renaming and adding columns."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.api_request import parent_fields
from shared.copy.entities import LAST_SEGMENT
from shared.copy.model import Copy
from shared.copy.parameters import CopyParameters
from shared.data.batches import HIDDEN, WATERMARK, text_field, visible
from shared.data.json_values import to_json
from shared.data.names import loose
from shared.data.paths import KeyPath, keys_of, value_at
from shared.data.record_batches import batch_of
from shared.errors import PermanentError

_ABSENT = object()


def chosen_columns(rows: pa.RecordBatch, params: CopyParameters) -> pa.RecordBatch:
    """For a source of flat rows: its `columns`, with the watermark's beside them."""
    names = rows.schema.names
    wanted = dict(params.columns) or {name: name for name in names}
    wanted |= {name: name for name in names if name.startswith(HIDDEN)}
    if params.watermark:
        is_own = matching(params.watermark, names) is not None
        wanted[WATERMARK] = params.watermark if is_own else wanted.get(params.watermark, "")
    for hidden, path in key_paths(params).items():  # As read, so that no type respells a key.
        if own := matching(path, names) or wanted.get(path):
            wanted[hidden] = own
    fields, arrays = [], []
    for name, old in wanted.items():
        if (found := matching(old, names)) is None:
            parameter = "watermark" if name == WATERMARK else "columns"
            known = ", ".join(visible(rows).schema.names)
            raise PermanentError(
                f"The source has no column {old or params.watermark!r} (it has {known}). "
                f"Correct `{parameter}`."
            )
        fields.append(rows.schema.field(found).with_name(name))
        arrays.append(rows.column(found))
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def batch_for(records: Sequence[Any], params: CopyParameters) -> pa.RecordBatch:
    """For a source of JSON records: its `columns`, with the watermark and any keys beside them."""
    paths = {WATERMARK: params.watermark} if params.watermark else {}
    paths |= key_paths(params)
    hidden = {name: _finder(path, params.columns) for name, path in paths.items()}
    return batch_of(records, params.columns, flatten=params.flatten, hidden=hidden)


def columns_in(
    records: Sequence[Any], params: CopyParameters, known: Collection[str] = ()
) -> set[str]:
    """The chosen columns that some record has, besides those `known` already."""
    paths = {name: keys_of(path) for name, path in params.columns.items() if name not in known}
    return {
        name
        for name, keys in paths.items()
        if any(value_at(record, keys, _ABSENT) is not _ABSENT for record in records)
    }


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


def key_paths(params: CopyParameters) -> dict[str, str]:
    """The hidden columns that Table Storage takes its keys from."""
    roles = {"key": params.key, "partition": params.partition_key}
    return {
        f"{HIDDEN}{role}_{number}": part.removesuffix(LAST_SEGMENT)
        for role, parts in roles.items()
        for number, part in enumerate(parts)
        if params.target_address.kind == "table"
    }


def _finder(path: str, columns: dict[str, str]) -> str | Callable[[Any], Any]:
    """What is at a path in the record, or else in its chosen columns."""
    keys = keys_of(path)
    for name, source in columns.items():
        start = keys_of(name)
        if keys[: len(start)] == start and name != source:
            renamed = (*keys_of(source), *keys[len(start) :])
            return partial(_either, keys, renamed)
    return path


def _either(keys: KeyPath, otherwise: KeyPath, record: Any) -> Any:
    value = value_at(record, keys)
    return value_at(record, otherwise) if value is None else value


def matching(name: str, names: list[str]) -> str | None:
    """The same name or else the only one that differs just in case, spaces and underscores."""
    if name in names:
        return name
    alike = [each for each in names if loose(each) == loose(name)]
    return alike[0] if len(alike) == 1 else None


def with_added_columns(rows: pa.RecordBatch, copy: Copy) -> pa.RecordBatch:
    for name, template in copy.params.add_columns.items():
        if parent_fields(template):  # The source has added it.
            continue
        if name in rows.schema.names:
            raise PermanentError(f"The source has a column {name!r}. Rename it in `add_columns`.")
        value: Any = copy.placeholders.in_json(template, strict=True)
        field = text_field(name, "string" if isinstance(value, str) else "literal")
        text = pa.scalar(value if isinstance(value, str) else to_json(value))
        rows = rows.append_column(field, pa.repeat(text, rows.num_rows))
    return rows
