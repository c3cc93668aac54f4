"""Choosing, renaming and adding columns."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from shared.copy.api_request import parent_fields
from shared.copy.keys import key_paths
from shared.copy.model import Copy
from shared.copy.parameters import CopyParameters
from shared.data.batches import HIDDEN, WATERMARK, text_field, visible
from shared.data.column_types import parse_column
from shared.data.json_values import to_json
from shared.data.names import matching
from shared.data.paths import KeyPath, format_path, keys_of, shared_leaves, value_at
from shared.data.record_batches import batch_of
from shared.data.wrappers import ROOT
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


def copied_as(path: str, params: CopyParameters) -> str | None:
    """The name that `columns` gives a column of the source, unless it leaves it out."""
    for new, old in params.columns.items():
        if matching(path, [old]):
            return new
        if path.startswith(f"{old}."):
            return new + path.removeprefix(old)
    return matching(path, list(params.columns) or [path])


def batch_for(records: Sequence[Any], params: CopyParameters) -> pa.RecordBatch:
    """For a source of JSON records: its `columns`, with the watermark and any keys beside them."""
    paths = {WATERMARK: params.watermark} if params.watermark else {}
    paths |= key_paths(params)
    hidden = {name: _finder(path, params.columns) for name, path in paths.items()}
    whole = json_columns(params)
    return batch_of(records, params.columns, flatten=params.flatten, hidden=hidden, whole=whole)


def json_columns(params: CopyParameters) -> list[str]:
    return [name for name, text in params.types.items() if parse_column(name, text).kind == "json"]


def with_json_columns(copy: Copy, names: list[str]) -> Copy:
    """For the source, the target's JSON columns count as if `types` named them."""
    types = dict.fromkeys(names, "json") | copy.params.types
    return copy.model_copy(update={"params": copy.params.model_copy(update={"types": types})})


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


def none_of_the_columns(params: CopyParameters) -> PermanentError:
    return PermanentError(
        f"No record has any of {', '.join(params.columns.values())}. Correct `columns`: "
        "`lakefeed preview` shows the paths."
    )


def steady_fields(records: Sequence[Any], params: CopyParameters) -> set[str] | None:
    """The paths that every record has, chosen or not, if they are upserted into a SQL table."""
    if params.write_mode != "upsert" or params.target_address.kind != "sql":
        return None
    return {format_path(path) for path in shared_leaves(records) if path and path[0] != ROOT}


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


def with_added_columns(rows: pa.RecordBatch, copy: Copy) -> pa.RecordBatch:
    for name, template in copy.params.add_columns.items():
        if parent_fields(template):  # The source has added it.
            continue
        value: Any = copy.placeholders.in_json(template, strict=True)
        field = text_field(name, "string" if isinstance(value, str) else "literal")
        text = pa.scalar(value if isinstance(value, str) else to_json(value))
        rows = with_column(rows, field, pa.repeat(text, rows.num_rows))
    return rows


def with_column(rows: pa.RecordBatch, added: pa.Field, values: pa.Array) -> pa.RecordBatch:
    if added.name in rows.schema.names:
        raise PermanentError(f"The source has a column {added.name!r}. Rename it in `add_columns`.")
    return rows.append_column(added, values)
