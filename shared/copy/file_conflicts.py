"""Whether the order of an upsert's files decides any key's row."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from shared.copy.load_order import (
    ask_for_changed_files,
    ask_for_file_order,
    ask_if_renamed,
    first_conflict,
)
from shared.copy.model import Plan
from shared.copy.parameters import CopyParameters
from shared.copy.selection import joined_keys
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
            key = found[0].replace(b"\x1f", b", ").decode(errors="backslashreplace")
            winner, other_winner = (plan.parts[at].spec["path"] for at in found[1:])
            question = ask(key, winner, other_winner)
            if earlier := plan.maybe_renamed.get(other_winner):
                question = ask_if_renamed(other_winner, earlier, f"decides the key {key}")
            return f"{question} Nothing was written."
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
