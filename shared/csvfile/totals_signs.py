"""Whether Arrow's rows may hold a total that no word such as Total gives away.

Only then is the file read by `totals`, which adds up every row.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from shared.csvfile.footers import numbers_after_a_word
from shared.csvfile.kinds import filled
from shared.csvfile.labels import starts_with_label
from shared.csvfile.rows import Cells, CsvRow
from shared.csvfile.statistic_rows import MOST_NOTES, split_ending
from shared.csvfile.subtotals import WORDS, is_right, subtotals_in, without_word
from shared.csvfile.sums import MOST_HELD, ColumnSums, column_sums
from shared.csvfile.totals import claimed_sums
from shared.data.batches import NUMBER
from shared.data.column_texts import text_bytes

_END_ROWS = MOST_NOTES + 1
_ROWS_COMPARED = 1000


class TotalsSigns:
    def __init__(self) -> None:
        self._top: list[pa.RecordBatch] = []
        self._count = 0
        self._last: Cells = ()

    def are_in(self, batch: pa.RecordBatch) -> bool:
        """Given each batch in turn, any of which may be the last."""
        rows, lines = batch.drop_columns(NUMBER), batch[NUMBER][-_END_ROWS:].to_pylist()
        return bool(lines) and (self._has_subtotal(rows) or self._ends_in_totals(rows, lines))

    def _has_subtotal(self, rows: pa.RecordBatch) -> bool:
        seen, self._count = self._count, self._count + rows.num_rows
        if seen >= MOST_HELD:
            self._top = []
            return False
        self._top.append(rows[: MOST_HELD - seen])
        top = pa.Table.from_batches(self._top)
        firsts = {pc.index(pc.equal(c, "").fill_null(True), True).as_py() for c in top.columns}
        if any(map(_may_have_word, self._top[-1].columns)):
            firsts.update(at for c in top.columns for at in _first_worded(c.combine_chunks()))
        gaps = pa.array([at for at in firsts if at >= max(seen, 1)], pa.int64())
        if not len(gaps):
            return False
        pairs = zip(_cells(top.take(gaps)), _cells(top.take(pc.subtract(gaps, 1))), strict=True)
        return any(
            _is_subtotal(cells, before, top[:row])
            for row, (cells, before) in zip(gaps.to_pylist(), pairs, strict=True)
        )

    def _ends_in_totals(self, rows: pa.RecordBatch, lines: list[int]) -> bool:
        end = [self._last, *_cells(rows[-_END_ROWS:])]
        *_, before, self._last = end
        ending: list[CsvRow] = []
        texts = (" ".join(filled(cells)) for cells in end)
        list(split_ending(zip([0, *lines], end, texts, strict=True), ending))
        # Only a column that the last row leaves empty can be a gap.
        above = {at: rows.column(at)[:-1] for at, cell in enumerate(self._last) if not cell}
        counts = Counter({at: pc.not_equal(cells, "").true_count for at, cells in above.items()})
        sums = ColumnSums(rows.num_rows - 1, filled=counts, last=before)
        notes = len(list(takewhile(lambda cells: len(filled(cells)) < 2, reversed(end))))
        is_footer = any(map(starts_with_label, end[-notes - 1 :]))
        is_footer |= _may_end_in_a_sum(rows[: max(rows.num_rows - notes, 0)])
        return bool(ending or is_footer or claimed_sums(self._last, sums))


def _may_end_in_a_sum(rows: pa.RecordBatch) -> bool:
    """For `judge_by_sums`. A row with no gap must have a number above those just before it."""
    if rows.num_rows < 2:
        return True
    before, last = _cells(rows[-2:])
    numbers, above = numbers_after_a_word(last, before), rows[-_ROWS_COMPARED:-1]
    gaps = (above.column(at) for at, cell in enumerate(last) if numbers and not cell)
    return any(not column.null_count for column in gaps) or any(
        column_sums(_cells(above.select([at]))).is_largest(cell, 0) for at, cell in numbers.items()
    )


def _cells(rows: pa.RecordBatch | pa.Table) -> list[Cells]:
    return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))


def _may_have_word(column: pa.Array) -> bool:
    """Far quicker than a search of the values."""
    data = bytes(text_bytes(column))
    return any(word[0].encode() in data and word.encode() in data for word in WORDS)


def _first_worded(column: pa.Array) -> Iterator[int]:
    """For each word, the first rows where `without_word` would make a gap of this column."""
    for word in WORDS if _may_have_word(column) else ():
        named = pc.binary_join_element_wise(column[:-1], word, " ")
        for label in (named, word):
            yield pc.index(pc.equal(column[1:], label), True).as_py() + 1


def _is_subtotal(cells: Cells, before: Cells, above: pa.Table) -> bool:
    cells, kind = without_word(cells, before)

    def holds(cell: str, at: int) -> bool:
        return is_right(kind, column_sums(_cells(above.select([at]))), cell, 0)

    return bool(subtotals_in(cells, before, holds))
