"""The rows that one file of a load repeats from an earlier one, as rolling exports do."""

from collections import Counter, defaultdict
from collections.abc import Callable
from decimal import Decimal
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.incremental.watermark_columns import ranks_of, scalar, watermarks
from shared.copy.upserts.older_versions import Batches
from shared.data.digests import Digests, digest_of


class FileOfChunk(NamedTuple):
    number: int
    columns: frozenset[str]


def repeated_rows(
    batches: Batches, files: list[FileOfChunk], digests: Callable[[pa.RecordBatch], list[str]]
) -> dict[int, list[int]]:
    """By chunk. Equal rows within one file are different rows."""
    repeated, earlier = defaultdict[int, list[int]](list), Digests()
    limits = _own_ranks(batches, files) if len(set(files)) > 1 else {}
    views = _views(list(limits))
    for file, group in groupby(batches() if limits else (), lambda batch: files[batch[0]]):
        own, twins = Digests(), Counter[bytes]()
        for number, offset, rows in group:
            ranks, _ = ranks_of(watermarks(rows))
            chosen = pc.indices_nonzero(_outside(ranks, *limits[file]))
            places = list(zip(chosen.to_pylist(), ranks.take(chosen).to_pylist(), strict=True))
            for view, columns in views[file].items():
                compared = rows.select([name for name in rows.schema.names if name in columns])
                for (at, rank), digest in zip(places, digests(compared.take(chosen)), strict=True):
                    if not own.add(row := digest_of(f"{view} {rank} {digest}".encode())):
                        twins[row] += 1
                        row = digest_of(b"%d %s" % (twins[row], row))
                    if not earlier.add(row):
                        repeated[number].append(offset + at)
    return repeated


def _views(files: list[FileOfChunk]) -> dict[FileOfChunk, dict[int | None, frozenset[str]]]:
    """The columns to compare: all, and those shared with a neighbour that has other columns."""
    views: dict[FileOfChunk, dict[int | None, frozenset[str]]]
    views = {file: {None: file.columns} for file in files}
    for one, other in pairwise(files):
        # One shared column is the watermark itself, which tells nothing.
        if one.columns != other.columns and len(shared := one.columns & other.columns) > 1:
            views[one][one.number] = views[other][one.number] = shared
    return views


def _outside(ranks: pa.Array, above: Decimal, below: Decimal) -> pa.Array:
    is_outside = ranks.is_null()
    if above.is_finite():
        is_outside = pc.or_kleene(is_outside, pc.less_equal(ranks, scalar(above)))
    if below.is_finite():
        is_outside = pc.or_kleene(is_outside, pc.greater_equal(ranks, scalar(below)))
    return is_outside


def _own_ranks(
    batches: Batches, files: list[FileOfChunk]
) -> dict[FileOfChunk, tuple[Decimal, Decimal]]:
    """Between which ranks no other file has a row. Digests are slow, and not needed there."""
    endless = Decimal("Infinity")
    lowest, highest = dict.fromkeys(files, endless), dict.fromkeys(files, -endless)
    for number, _, rows in batches():
        file, ends = files[number], pc.min_max(ranks_of(watermarks(rows))[0]).as_py()
        if ends["min"] is not None:
            lowest[file] = min(lowest[file], ends["min"])
            highest[file] = max(highest[file], ends["max"])
    before = list(accumulate(highest.values(), max, initial=-endless))[:-1]
    after = list(accumulate(reversed(lowest.values()), min, initial=endless))[-2::-1]
    return dict(zip(lowest, zip(before, after, strict=True), strict=True))
