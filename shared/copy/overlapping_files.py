"""The rows that one file of a load repeats from an earlier one, as rolling exports do."""

from collections import Counter, defaultdict
from collections.abc import Callable
from decimal import Decimal
from itertools import accumulate, groupby

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.older_versions import Batches
from shared.copy.watermark_columns import ranks_of, scalar, watermarks
from shared.data.digests import Digests, digest_of


def repeated_rows(
    batches: Batches, files: list[int], digests: Callable[[pa.RecordBatch], list[str]]
) -> dict[int, list[int]]:
    """By chunk. `files` has each chunk's file. Equal rows within one file are different rows."""
    repeated, earlier = defaultdict[int, list[int]](list), Digests()
    limits = _own_ranks(batches, files) if len(set(files)) > 1 else {}
    for file, group in groupby(batches() if limits else (), lambda batch: files[batch[0]]):
        own, twins = Digests(), Counter[bytes]()
        above, below = limits[file]
        for number, offset, rows in group:
            ranks, _ = ranks_of(watermarks(rows))
            is_shared = ranks.is_null()
            if above.is_finite():
                is_shared = pc.or_kleene(is_shared, pc.less_equal(ranks, scalar(above)))
            if below.is_finite():
                is_shared = pc.or_kleene(is_shared, pc.greater_equal(ranks, scalar(below)))
            chosen = pc.indices_nonzero(is_shared)
            found = (chosen.to_pylist(), ranks.take(chosen).to_pylist(), digests(rows.take(chosen)))
            for at, rank, digest in zip(*found, strict=True):
                if not own.add(row := digest_of(f"{rank} {digest}".encode())):
                    twins[row] += 1
                    row = digest_of(b"%d %s" % (twins[row], row))
                if not earlier.add(row):
                    repeated[number].append(offset + at)
    return repeated


def _own_ranks(batches: Batches, files: list[int]) -> dict[int, tuple[Decimal, Decimal]]:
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
