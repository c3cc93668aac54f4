"""Under upsert, leaving out the entities whose key has a higher watermark in the table."""

import base64
from bisect import bisect_right
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from shared.copy.watermark import is_stale
from shared.tables import EdmValue, Entity, TableStore, Value
from shared.tables.writer import BATCHES_AT_A_TIME

_KEYS_PER_TASK = 500
_LARGEST_PAGE = 1000


def without_stale(
    tables: TableStore,
    table: str,
    entities: list[Entity],
    name: str,
    future_from: str | None,
) -> list[Entity]:
    """`name` is the watermark's property."""
    keys = defaultdict[str, set[str]](set)
    for entity in entities:
        keys[entity.partition].add(entity.row)
    tasks = [
        (partition, rows[start : start + _KEYS_PER_TASK])
        for partition, rows in ((partition, sorted(rows)) for partition, rows in keys.items())
        for start in range(0, len(rows), _KEYS_PER_TASK)
    ]
    stored: dict[tuple[str, str], str] = {}
    with ThreadPoolExecutor(BATCHES_AT_A_TIME) as pool:
        for found in pool.map(lambda task: _stored(tables, table, name, *task), tasks):
            stored |= found
    return [
        entity
        for entity in entities
        if (kept := stored.get((entity.partition, entity.row))) is None
        or not is_stale(_text(entity.values.get(name)), kept, future_from)
    ]


def _stored(
    tables: TableStore, table: str, name: str, partition: str, rows: list[str]
) -> dict[tuple[str, str], str]:
    """Each page starts at the next of the sorted `rows`, and is longer if the last held many."""
    found, wanted = dict[tuple[str, str], str](), set(rows)
    at, size = 0, min(len(rows), 16)
    while at < len(rows):
        scan = tables.scan(table, partition, start=rows[at], page_size=size)
        page = list(islice(scan, size))
        found |= {(partition, e.row): _text(e.values.get(name)) for e in page if e.row in wanted}
        if len(page) < size:
            break
        passed = max(bisect_right(rows, page[-1].row) - at, 1)
        at, size = at + passed, min(4 * passed, _LARGEST_PAGE)
    return found


def _text(value: Value | None) -> str:
    if not isinstance(value, EdmValue):
        return str(value)
    is_rowversion = value.kind == "Binary"
    return str(int.from_bytes(base64.b64decode(value.text))) if is_rowversion else value.text
