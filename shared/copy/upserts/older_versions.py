"""Under upsert, the rows of a load that have a newer version in it, wherever that stands.

A change feed that sends its newest rows first would otherwise leave each key's oldest value.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.incremental.watermark_columns import ranks_of, watermarks
from shared.copy.keys import joined_keys
from shared.copy.parameters import CopyParameters

Batches = Callable[[], Iterator[tuple[int, int, pa.RecordBatch]]]
"""Each with its chunk's number, and its offset in the chunk."""


def older_versions(
    batches: Batches, params: CopyParameters, is_order_sure: bool
) -> Iterator[tuple[int, int]]:
    """Each one's chunk, and its index there. Only a load in no order is held in memory."""

    def ranks(rows: pa.RecordBatch) -> pa.Array:
        return ranks_of(watermarks(rows))[0]

    if is_order_sure and _rises((ranks(rows) for *_, rows in batches()), pc.less_equal):
        return
    if keys_rise(joined_keys(rows, params) for *_, rows in batches()):
        return
    yield from outranked(batches, params, lambda _, rows: ranks(rows))


def outranked(
    batches: Batches, params: CopyParameters, ranks: Callable[[int, pa.RecordBatch], pa.Array]
) -> Iterator[tuple[int, int]]:
    """The rows whose key has a higher rank elsewhere. `ranks` is given a chunk's number too."""

    def keys(rows: pa.RecordBatch) -> pa.Array:
        return joined_keys(rows, params)

    pairs = (pa.table({"key": keys(rows), "rank": ranks(n, rows)}) for n, _, rows in batches())
    ends = pa.concat_tables(pairs).drop_null().group_by("key")
    found = ends.aggregate([("rank", "min"), ("rank", "max")])
    found = found.filter(pc.less(found["rank_min"], found["rank_max"]))
    for number, offset, rows in batches() if found.num_rows else ():
        newest = found["rank_max"].take(pc.index_in(keys(rows), found["key"])).combine_chunks()
        for at in pc.indices_nonzero(pc.less(ranks(number, rows), newest)).to_pylist():
            yield number, offset + at


def keys_rise(keys: Iterator[pa.Array]) -> bool:
    """Then none is repeated."""
    return _rises(keys, _is_before)


def _rises(arrays: Iterator[pa.Array], in_order: Callable[..., pa.Array]) -> bool:
    last = None
    for array in arrays:
        values = pa.concat_arrays([last, array.drop_null()]) if last else array.drop_null()
        if len(values) > 1 and in_order(values[:-1], values[1:]).false_count:
            return False
        last = values[-1:]
    return True


def _is_before(one: pa.Array, other: pa.Array) -> pa.Array:
    """By length first, so that numbers in order are in order as text."""
    short, long = pc.binary_length(one), pc.binary_length(other)
    return pc.if_else(pc.equal(short, long), pc.less(one, other), pc.less(short, long))
