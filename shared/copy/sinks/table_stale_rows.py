"""Under upsert, leaving out the entities whose key has a higher watermark in the table."""

import base64
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from shared.copy.incremental.watermark import is_stale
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
    found = stored_entities(tables, table, ((each.partition, each.row) for each in entities))
    stored = {(each.partition, each.row): _text(each.values.get(name)) for each in found}
    return [
        entity
        for entity in entities
        if (kept := stored.get((entity.partition, entity.row))) is None
        or not is_stale(_text(entity.values.get(name)), kept, future_from)
    ]


def stored_entities(
    tables: TableStore, table: str, keys: Iterable[tuple[str, str]]
) -> Iterator[Entity]:
    """Those that have one of these partition and row keys."""
    wanted = defaultdict[str, set[str]](set)
    for partition, row in keys:
        wanted[partition].add(row)
    tasks = [
        (partition, rows[start : start + _KEYS_PER_TASK])
        for partition, rows in ((partition, sorted(rows)) for partition, rows in wanted.items())
        for start in range(0, len(rows), _KEYS_PER_TASK)
    ]
    with ThreadPoolExecutor(BATCHES_AT_A_TIME) as pool:
        for found in pool.map(lambda task: _stored(tables, table, *task), tasks):
            yield from found


def _stored(tables: TableStore, table: str, partition: str, rows: list[str]) -> list[Entity]:
    """Each page starts at the next of the sorted `rows`, and is longer if the last held many."""
    found, wanted = list[Entity](), set(rows)
    at, size = 0, min(len(rows), 16)
    while at < len(rows):
        scan = tables.scan(table, partition, start=rows[at], page_size=size)
        page = list(islice(scan, size))
        found += (entity for entity in page if entity.row in wanted)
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
