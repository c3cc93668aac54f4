"""Exports that repeat earlier rows, but under their own time stamp or their own row numbers."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.incremental.deduplication import KnownRows, Row
from shared.copy.incremental.idle_changes import STAMP, Fields
from shared.copy.incremental.overlapping_files import ENDLESS, FileOfChunk, SpooledFiles
from shared.copy.incremental.watermark_columns import row_ranks, watermarks
from shared.copy.parameters import CopyParameters
from shared.copy.selection import copied_as
from shared.copy.spool import Batches
from shared.data.names import matching, words_of
from shared.errors import PermanentError

_UNNAMED = ("column 1", "unnamed 0")
_NUMBERING = re.compile(r"index|idx|row ?(n|no|nr|num|number|index)")
_REPEATED_SHARE = 0.75
"""A rolling export repeats a whole stretch, but for its edited rows. Two tills share a few."""

_Stamps = tuple[int | None, ...]


class _Key(NamedTuple):
    rank: Decimal
    others: int
    """A hash of its fields other than the stamps."""


def refuse_restamped_rows(
    files: SpooledFiles, known: KnownRows, before: list[Row], params: CopyParameters
) -> None:
    if not (files.of_chunk and (before or len(set(files.of_chunk)) > 1)):
        return
    columns = sorted({name for file in set(files.of_chunk) for name in file.columns})
    mark = matching(copied_as(params.watermark or "", params) or "", columns)
    own, reading = [name for name in columns if name != mark], known.readings[-1]
    times = [name for name in own if name in reading and "timestamp" in reading[name][0]]
    if not (stamps := _stamp_columns(files.batches, own, times)):
        return
    loaded = [(Decimal(row[0]), known.stored_fields(row)) for row in before if row[0]]
    was_read_otherwise = loaded and known.last_reading != reading
    for each in [reading, known.last_reading] if was_read_otherwise else [reading]:
        if found := _restamped(files, stamps, loaded, partial(known.fields, reading=each)):
            raise PermanentError(
                f"{found[0].new_path or 'A file'} repeats earlier rows but for "
                f"{', '.join(map(repr, found[1]))}, so they would be doubled. If that only stamps "
                "or numbers the export, list the other columns in `columns`. If each file's rows "
                "are its own, remove `watermark`: a file is loaded once without it."
            )


def _stamp_columns(batches: Batches, columns: list[str], times: list[str]) -> list[str]:
    """Those named so, and those of `times` that stay the same while the watermark moves."""
    steady, has_moved = set(times), False
    for _, _, rows in batches() if steady else ():
        if pc.count_distinct(watermarks(rows)).as_py() > 1:
            has_moved = True
            steady -= {n for n in rows.schema.names if n in steady and len(rows[n].unique()) > 1}
        if not steady:
            break
    named = {name for name in columns if STAMP.fullmatch(words_of(name))}
    indexes = {name for name in filter(_is_index, columns) if _numbers_rows(name, batches)}
    return sorted(named | indexes | (steady if has_moved else set()))


def _numbers_rows(name: str, batches: Batches) -> bool:
    """An `index` may be one of prices, and a file with no header has no name for any column."""
    first = next((rows for *_, rows in batches() if name in rows.schema.names), None)
    if first is None or "column 2" in first.schema.names:
        return False
    return words_of(name) in _UNNAMED or str(first[name][0].as_py()) in ("0", "1")


def _restamped(
    files: SpooledFiles,
    stamps: list[str],
    loaded: list[tuple[Decimal, Fields]],
    fields_of: Callable[[pa.RecordBatch], list[Fields]],
) -> tuple[FileOfChunk, list[str]] | None:
    """The first file that has earlier rows again, and the stamps that hide that."""
    top = max((rank for rank, _ in loaded), default=-ENDLESS)

    def shared_rows(chunk: int, rows: pa.RecordBatch) -> Iterator[tuple[Decimal, Fields]]:
        ranks = row_ranks(rows)
        chosen = pc.and_(files.may_repeat(chunk, ranks, top), ranks.is_valid())
        return zip(ranks.filter(chosen).to_pylist(), fields_of(rows.filter(chosen)), strict=True)

    earlier = _stamps_by_row(loaded, stamps)
    for file, group in groupby(files.batches(), lambda batch: files.of_chunk[batch[0]]):
        own = _stamps_by_row((row for n, _, rows in group for row in shared_rows(n, rows)), stamps)
        if differing := _hiding_stamps(own, earlier, stamps):
            return file, differing
        for row, values in own.items():
            earlier.setdefault(row, []).extend(_unmatched(values, earlier.get(row, [])))
    return None


def _stamps_by_row(
    rows: Iterable[tuple[Decimal, Fields]], stamps: list[str]
) -> dict[_Key, list[_Stamps]]:
    found: dict[_Key, list[_Stamps]] = {}
    for rank, fields in rows:
        others = hash(frozenset(pair for pair in fields.items() if pair[0] not in stamps))
        found.setdefault(_Key(rank, others), []).append(tuple(map(fields.get, stamps)))
    return found


def _hiding_stamps(
    own: dict[_Key, list[_Stamps]], earlier: dict[_Key, list[_Stamps]], stamps: list[str]
) -> list[str]:
    alike = [(values, earlier[row]) for row, values in own.items() if row in earlier]
    hidden = [
        pair
        for new, old in alike
        for pair in zip(_unmatched(new, old), _unmatched(old, new), strict=False)
    ]
    differing = [n for at, n in enumerate(stamps) if any(a[at] != b[at] for a, b in hidden)]
    repeated = sum(min(map(len, pair)) for pair in alike)
    # A late row renumbers only those after it. A time that changes in only some rows is theirs.
    if not differing or (len(hidden) < repeated and not any(map(_is_index, differing))):
        return []
    lowest, highest = max(min(own), min(earlier)).rank, min(max(own), max(earlier)).rank
    fewest = min(
        sum(len(values) for row, values in side.items() if lowest <= row.rank <= highest)
        for side in (own, earlier)
    )
    return differing if repeated >= _REPEATED_SHARE * fewest else []


def _unmatched(these: list[_Stamps], those: list[_Stamps]) -> list[_Stamps]:
    return list((Counter(these) - Counter(those)).elements()) if those else these


def _is_index(name: str) -> bool:
    return words_of(name) in _UNNAMED or bool(_NUMBERING.fullmatch(words_of(name)))
