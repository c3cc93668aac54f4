"""Whether a key's row in an upsert depends on an order, of files or rows, that is not known."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.load_order import (
    ask_for_changed_files,
    ask_for_file_order,
    ask_if_renamed,
    first_conflict,
)
from shared.copy.model import Plan
from shared.copy.older_versions import keys_rise
from shared.copy.parameters import CopyParameters
from shared.copy.selection import joined_keys, shown_key
from shared.data.batches import visible
from shared.data.column_texts import cell_texts
from shared.data.digests import digest_of


def order_conflict(
    plan: Plan, params: CopyParameters, batches: Callable[[], Iterable[tuple[int, pa.RecordBatch]]]
) -> str | None:
    """Why the load can't go on, if it can't. `batches` are in order, each with its part's index."""
    doubts = (plan.order_by_age, ask_for_file_order), (plan.order_if_new, ask_for_changed_files)
    for other, ask in doubts:
        if not other:
            continue
        rows = ((part, *row) for part, batch in batches() for row in _digests(batch, params))
        if found := first_conflict(rows, other):
            key = shown_key(found[0])
            winner, other_winner = (plan.parts[at].spec["path"] for at in found[1:])
            question = ask(key, winner, other_winner)
            if earlier := plan.maybe_renamed.get(other_winner):
                question = ask_if_renamed(other_winner, earlier, f"decides the key {key}")
            return f"{question} Nothing was written."
    is_left_to_chance = plan.is_unordered and params.write_mode == "upsert"
    return _repeated_key(params, lambda: (b for _, b in batches())) if is_left_to_chance else None


def _repeated_key(
    params: CopyParameters, batches: Callable[[], Iterable[pa.RecordBatch]]
) -> str | None:
    """Rows with a lower watermark have been left out by now."""
    if keys_rise(joined_keys(rows, params) for rows in batches()):
        return None
    counts = pa.chunked_array(joined_keys(rows, params) for rows in batches()).value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    seen: dict[bytes, bytes] = {}
    for rows in batches() if len(repeated) else ():
        for key, row in _digests(
            rows.filter(pc.is_in(joined_keys(rows, params), repeated)), params
        ):
            if seen.setdefault(key, row) != row:
                return (
                    f"The source has different rows for the key {shown_key(key)}, in no fixed "
                    "order. Add a column to `key`, or say which row wins: set `watermark`, or use "
                    "a query with ORDER BY, whose last row wins. Nothing was written."
                )
    return None


def _digests(rows: pa.RecordBatch, params: CopyParameters) -> Iterator[tuple[bytes, bytes]]:
    shown = visible(rows)
    texts = {
        name: cell_texts(shown.schema.field(name), shown.column(name)).to_pylist()
        for name in sorted(shown.schema.names)
    }
    for at, key in enumerate(joined_keys(rows, params).to_pylist()):
        if key is not None:  # Or the row is rejected.
            row = [(name, cells[at]) for name, cells in texts.items() if cells[at] is not None]
            yield key, digest_of(repr(row).encode())
