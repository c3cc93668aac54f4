"""The rows that one file of a load repeats from an earlier one, as rolling exports do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, chain, groupby, pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.incremental.watermark_columns import at_least, at_most, row_ranks
from shared.copy.spool import Batches
from shared.data.digests import Digests, digest_of
from shared.errors import PermanentError

ENDLESS = Decimal("Infinity")


class FileOfChunk(NamedTuple):
    number: int
    columns: frozenset[str]
    new_path: str | None
    """If it was never loaded. Unlike one that is exported again, it may have old rows to load."""


@dataclass(frozen=True)
class SpooledFiles:
    batches: Batches
    of_chunk: list[FileOfChunk]

    def may_repeat(self, chunk: int, ranks: pa.Array, loaded: Decimal = -ENDLESS) -> pa.Array:
        """The rows whose rank another file may have, or an earlier load that reached `loaded`."""
        before, after = self._own_ranks[self.of_chunk[chunk]]
        found = at_most(ranks, top if (top := max(before, loaded)).is_finite() else None)
        return pc.or_(found, at_least(ranks, after)) if after.is_finite() else found

    @cached_property
    def _own_ranks(self) -> dict[FileOfChunk, tuple[Decimal, Decimal]]:
        """Between which ranks no other file has a row. Digests are slow, and not needed there."""
        lowest = dict.fromkeys(self.of_chunk, ENDLESS)
        highest = dict.fromkeys(self.of_chunk, -ENDLESS)
        for number, _, rows in self.batches() if len(lowest) > 1 else ():
            file, ends = self.of_chunk[number], pc.min_max(row_ranks(rows)).as_py()
            if ends["min"] is not None:
                lowest[file] = min(lowest[file], ends["min"])
                highest[file] = max(highest[file], ends["max"])
        before = list(accumulate(highest.values(), max, initial=-ENDLESS))[:-1]
        after = list(accumulate(reversed(lowest.values()), min, initial=ENDLESS))[-2::-1]
        return dict(zip(lowest, zip(before, after, strict=True), strict=True))


class _SharedRange(NamedTuple):
    """Of a file, from its lowest rank to the highest of the rows that it shares."""

    path: str
    first_chunk: int
    lowest: Decimal
    highest: Decimal
    shared: int


def repeated_rows(
    files: SpooledFiles, digests: Callable[[pa.RecordBatch], list[str]]
) -> dict[int, list[int]]:
    """By chunk. Equal rows within one file are different rows."""
    repeated, earlier = defaultdict[int, list[int]](list), Digests()
    views = _views(list(dict.fromkeys(files.of_chunk)))
    batches = files.batches() if len(views) > 1 else ()
    for file, group in groupby(batches, lambda batch: files.of_chunk[batch[0]]):
        own, twins = Digests(), Counter[bytes]()
        for number, offset, rows in group:
            ranks = row_ranks(rows)
            chosen = pc.indices_nonzero(files.may_repeat(number, ranks))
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


def refuse_chance_repeats(files: SpooledFiles, skipped: list[list[int]], loaded: pa.Array) -> None:
    """A file's skipped rows may be its own, as when two tills make the same sale.

    A rolling export repeats a whole stretch of the earlier rows. Here, up to the last row that
    they share, most rows of each side are not in the other. `loaded` has the earlier loads' ranks.
    """
    has_skipped = any(skipped[at] for at, file in enumerate(files.of_chunk) if file.new_path)
    doubts = list(_mostly_new(files, skipped)) if has_skipped else []
    earlier = Counter[_SharedRange]()
    kept = ((number, ranks) for number, _, ranks in _split_ranks(files.batches, skipped))
    for number, ranks in chain([(-1, loaded)], kept) if doubts else ():
        lowest, highest = pc.min_max(ranks).as_py().values()
        for each in doubts if lowest is not None else ():
            if number < each.first_chunk and lowest <= each.highest and highest >= each.lowest:
                earlier[each] += _count_between(ranks, each.lowest, each.highest)
    if path := next((each.path for each in doubts if earlier[each] > 2 * each.shared), None):
        raise PermanentError(
            f"{path} shares a few rows with earlier files, but not the rows around them. If each "
            "file's rows are its own, as with two tills, remove `watermark`: a file is loaded once "
            "without it. If the files repeat each other, set `overlap`."
        )


def _mostly_new(files: SpooledFiles, skipped: list[list[int]]) -> Iterator[_SharedRange]:
    batches = _split_ranks(files.batches, skipped)
    for path, group in groupby(batches, lambda batch: files.of_chunk[batch[0]].new_path):
        numbers, *sides = zip(*group, strict=True)
        shared, own = map(pa.chunked_array, sides)
        if path and (highest := pc.max(shared).as_py()) is not None:
            lowest = pc.min(pa.chunked_array([*shared.chunks, *own.chunks])).as_py()
            if _count_between(own, lowest, highest) > len(shared):
                yield _SharedRange(path, numbers[0], lowest, highest, len(shared))


def _split_ranks(
    batches: Batches, skipped: list[list[int]]
) -> Iterator[tuple[int, pa.Array, pa.Array]]:
    """Each batch's chunk, the ranks of its skipped rows, and those of the others."""
    for number, group in groupby(batches(), lambda batch: batch[0]):
        places = pa.array(skipped[number], pa.int64())
        for _, offset, rows in group:
            ranks = row_ranks(rows)
            is_skipped = pc.is_in(pa.arange(offset, offset + rows.num_rows), places)
            yield number, ranks.filter(is_skipped), ranks.filter(pc.invert(is_skipped))


def _count_between(ranks: pa.Array, lowest: Decimal, highest: Decimal) -> int:
    ranks = ranks.drop_null()
    return int(pc.sum(pc.and_(at_least(ranks, lowest), at_most(ranks, highest))).as_py() or 0)


def _views(files: list[FileOfChunk]) -> dict[FileOfChunk, dict[int | None, frozenset[str]]]:
    """The columns to compare: all, and those shared with a neighbour that has other columns."""
    views: dict[FileOfChunk, dict[int | None, frozenset[str]]]
    views = {file: {None: file.columns} for file in files}
    for one, other in pairwise(files):
        # One shared column is the watermark itself, which tells nothing.
        if one.columns != other.columns and len(shared := one.columns & other.columns) > 1:
            views[one][one.number] = views[other][one.number] = shared
    return views
