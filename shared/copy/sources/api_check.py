"""For `lakefeed check`: whether a copy's paths lead anywhere in an API's first records."""

from typing import Any

from shared.copy.entities import Key, UnfitRowError
from shared.copy.incremental import watermark_columns
from shared.copy.keys import key_columns
from shared.copy.parameters import CopyParameters
from shared.copy.selection import batch_for, columns_in
from shared.data.column_texts import json_values
from shared.errors import PermanentError


def check_paths(params: CopyParameters, records: list[Any]) -> str:
    """Raises for a key or a watermark that no record has. Gives any lesser doubt."""
    rows, found = batch_for(records, params), columns_in(records, params)
    remedy = f"`lakefeed preview {params.source}` shows the paths."
    for role in ("key", "partition"):
        own = {n: p for n, p in key_columns(params, role).items() if p not in params.add_columns}
        if own and params.target_address.kind == "table":
            key = Key(list(own.values()))
            columns = (json_values(rows.schema.field(name), rows.column(name)) for name in own)
            if not any(_makes_a_key(key, values) for values in zip(*columns, strict=True)):
                raise PermanentError(f"No record has a key at {', '.join(own.values())}. {remedy}")
    if params.watermark and not watermark_columns.ranks_of(watermark_columns.watermarks(rows))[1]:
        raise PermanentError(
            f"No record has a number or an ISO time at {params.watermark}. {remedy}"
        )
    if not (unseen := sorted(params.columns.keys() - found)):
        return ""
    told = f"No record on the first page has {', '.join(unseen)}. {remedy}"
    if not found:
        raise PermanentError(told)
    return told


def _makes_a_key(key: Key, values: tuple[Any, ...]) -> bool:
    try:
        key.joined(values)
    except UnfitRowError:
        return False
    return True
