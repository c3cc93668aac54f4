"""Whether the order of an upsert's files decides any key's row."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

import pyarrow as pa

from shared.copy.model import Plan
from shared.copy.parameters import CopyParameters
from shared.copy.selection import joined_keys
from shared.data.batches import visible
from shared.data.digests import digest_of
from shared.data.record_batches import cell_texts

_ADD = """
INSERT INTO winners VALUES (?1, ?2, ?4, ?3, ?2, ?4) ON CONFLICT DO UPDATE SET
    by_name = ?2, name_row = ?4, age = max(age, ?3),
    by_age = iif(?3 >= age, ?2, by_age), age_row = iif(?3 >= age, ?4, age_row)
"""


def order_conflict(
    plan: Plan, params: CopyParameters, batches: Iterable[tuple[int, pa.RecordBatch]]
) -> str | None:
    """Why the load can't go on, if it can't. `batches` are in order, each with its part's index."""
    ages = {part: age for age, part in enumerate(plan.order_by_age)}
    with closing(sqlite3.connect("")) as keys:  # On disk, as there may be millions.
        keys.execute(
            "CREATE TABLE winners (key PRIMARY KEY, by_name, name_row, age, by_age, age_row)"
        )
        for part, rows in batches:
            keys.executemany(
                _ADD, ((k, part, ages[part], row) for k, row in _digests(rows, params))
            )
        found = keys.execute("SELECT key, by_name, by_age FROM winners WHERE name_row <> age_row")
        if not (first := found.fetchone()):
            return None
    key = first[0].replace(b"\x1f", b", ").decode(errors="backslashreplace")
    return (
        f"Two new files give different rows for the key {key}: {plan.parts[first[1]].name} is "
        f"later by name, but {plan.parts[first[2]].name} was modified later. Set file_order to "
        "name or modified. Nothing was written."
    )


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
