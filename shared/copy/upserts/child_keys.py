"""A child's id often counts from 1 within its parent, and is then no key by itself."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from shared.copy.api_request import parent_fields
from shared.copy.parameters import CopyParameters
from shared.copy.upserts.order_conflicts import key_with_two_values
from shared.data.names import matching


def shared_key(
    params: CopyParameters, batches: Callable[[], Iterable[pa.RecordBatch]]
) -> str | None:
    """Why the load can't go on, if one parent's child would overwrite another's."""
    inherited = [name for name, text in params.add_columns.items() if parent_fields(text)]
    is_in_key = any(matching(name, inherited) for name in [*params.key, *params.partition_key])
    if params.write_mode != "upsert" or not inherited or is_in_key:
        return None
    if (key := key_with_two_values(params, batches, inherited)) is None:
        return None
    return (
        f"Two parents have a child with the key {key}, and one would overwrite the other. "
        f"Add {inherited[0]} to `key`. Nothing was written."
    )
