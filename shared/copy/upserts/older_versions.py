"""Under upsert, the rows of a load that have a newer version in it, wherever that stands.

A change feed that sends its newest rows first would otherwise leave each key's oldest value.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.incremental.watermark_columns import row_ranks
from shared.copy.keys import joined_keys
from shared.copy.parameters import CopyParameters
from shared.copy.spool import Batches
from shared.copy.upserts.repeated_keys import repeated, rises


def older_versions(
    batches: Batches, params: CopyParameters, is_order_sure: bool
) -> Iterator[tuple[int, int]]:
    """Each one's chunk, and its index there. Only the keys that are repeated are held in memory."""
    if not (is_order_sure and rises((row_ranks(rows) for *_, rows in batches()), pc.less_equal)):
        yield from outranked(batches, params, lambda _, rows: row_ranks(rows))


def outranked(
    batches: Batches, params: CopyParameters, ranks: Callable[[int, pa.RecordBatch], pa.Array]
) -> Iterator[tuple[int, int]]:
    """The rows whose key has a higher rank elsewhere. `ranks` is given a chunk's number too."""

    def keys(rows: pa.RecordBatch) -> pa.Array:
        return joined_keys(rows, params)

    pairs = [
        pa.table({"key": keys(rows), "rank": ranks(number, rows)}).filter(chosen)
        for (number, _, rows), chosen in repeated(batches, lambda batch: keys(batch[2]))
    ]
    if not pairs:
        return
    ends = pa.concat_tables(pairs).drop_null().group_by("key")
    found = ends.aggregate([("rank", "min"), ("rank", "max")])
    found = found.filter(pc.less(found["rank_min"], found["rank_max"]))
    for number, offset, rows in batches() if found.num_rows else ():
        newest = found["rank_max"].take(pc.index_in(keys(rows), found["key"])).combine_chunks()
        for at in pc.indices_nonzero(pc.less(ranks(number, rows), newest)).to_pylist():
            yield number, offset + at
