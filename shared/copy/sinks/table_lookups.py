"""Many keys looked up in Table Storage, with a request for each only where they lie far apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from shared.batching import batched
from shared.tables import Entity, TableStore
from shared.tables.writer import BATCHES_AT_A_TIME

_RANGES_PER_TASK = 500
_FIRST_PAGE, _LARGEST_PAGE = 16, 1000

KeyRange = tuple[str, str]
"""Its first key and its last."""


def stored_entities(
    tables: TableStore, table: str, keys: Iterable[tuple[str, str]]
) -> Iterator[Entity]:
    """Those that have one of these partition and row keys. One may come twice."""
    wanted = defaultdict[str, set[KeyRange]](set)
    for partition, row in keys:
        wanted[partition].add((row, row))
    return entities_in(tables, table, wanted, lambda e: (e.row, e.row) in wanted[e.partition])


def entities_in(
    tables: TableStore,
    table: str,
    ranges: Mapping[str, set[KeyRange]],
    is_wanted: Callable[[Entity], bool],
) -> Iterator[Entity]:
    """`is_wanted` sees all that are in each partition's ranges of row keys, and some others."""

    def search(task: tuple[str, list[KeyRange]]) -> list[Entity]:
        def read(start: str, size: int) -> Iterator[Entity]:
            return tables.scan(table, task[0], start=start, page_size=size)

        return list(filter(is_wanted, _covering(task[1], read, lambda entity: entity.row)))

    tasks = [
        (partition, some)
        for partition, own in ranges.items()
        for some in batched(sorted(own), max(_RANGES_PER_TASK, len(own) // BATCHES_AT_A_TIME + 1))
    ]
    with ThreadPoolExecutor(BATCHES_AT_A_TIME) as pool:
        for found in pool.map(search, tasks):
            yield from found


def partitions_in(tables: TableStore, table: str, ranges: set[KeyRange]) -> set[str]:
    """All that are in these ranges of partition keys, and some others."""

    def read(start: str, size: int) -> Iterator[Entity]:
        return tables.scan(table, first_partition=start, page_size=size)

    return {each.partition for each in _covering(sorted(ranges), read, lambda e: e.partition)}


def _covering(
    ranges: Sequence[KeyRange],
    read: Callable[[str, int], Iterator[Entity]],
    key_of: Callable[[Entity], str],
) -> Iterator[Entity]:
    """Each page starts at the next of the sorted `ranges`, and is longer if the last held many."""
    since: str | None = None  # All keys have been seen from this one,
    until: str | None = None  # to this one or else to the end.
    size, passed = min(len(ranges), _FIRST_PAGE), 0
    for first, last in ranges:
        while True:
            if since is None or not _is_in_order(since, first):
                start = since = first
            elif until is None or _is_in_order(last, until):
                break
            elif first == since or _is_in_order(first, until):  # It goes on past the page.
                start, size = f"{until} ", 4 * max(size, passed)  # No key has a lower character.
            else:
                start, since, size = first, first, 4 * max(passed, 1)
            size, passed = min(size, _LARGEST_PAGE), 0
            page = list(islice(read(start, size), size))
            yield from page
            until = key_of(page[-1]) if len(page) == size else None
        passed += 1


def _is_in_order(one: str, other: str) -> bool:
    """In both stores. Azure sorts by UTF-16, which puts an emoji before U+E000, and SQLite not."""
    if one.isascii() or other.isascii():
        return one <= other
    return one <= other and _utf16(one) <= _utf16(other)


def _utf16(key: str) -> bytes:
    return key.encode("utf-16-be", "surrogatepass")
