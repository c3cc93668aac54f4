"""The rows that start with a label and end a table. Their sums can outweigh any text in them."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from shared.csvfile.kinds import cell_kind, filled
from shared.csvfile.labels import is_bare_label, is_filler, may_have_label, starts_with_label
from shared.csvfile.rows import Cells, CsvRow
from shared.csvfile.statistic_rows import MOST_NOTES, may_be_note
from shared.csvfile.sums import (
    FEWEST_ADDENDS,
    ColumnSums,
    RowsAbove,
    column_sums,
    digits,
    is_figure,
    own_cells,
)

Verdict = Literal[
    "totals", "statistic", "doubtful", "totals if last", "doubtful if last", "sum if last", "data"
]
Judged = tuple[CsvRow, Verdict]


def with_footer_judged(rows: Iterator[Judged], whole: RowsAbove) -> Iterator[Judged]:
    """`whole` has the rows above the one that `rows` gave last."""
    footer: list[Judged] = []
    above = ColumnSums()
    for judged in rows:
        row, verdict = judged
        is_labelled = may_have_label(row[2]) and starts_with_label(row[1])
        if footer:
            is_note = may_be_note(row, [each for each, _ in footer])
            if len(footer) < MOST_NOTES and (is_labelled or is_note or verdict == "statistic"):
                footer.append(judged)
                continue
            yield from footer
            footer = []
        if is_labelled:
            footer, above = [judged], ColumnSums()
            above.add(whole.sums())
        else:
            yield judged
    labelled = [judged for judged in footer if starts_with_label(judged[0][1])]
    verdicts: dict[int, Verdict] = {}
    for start in range(len(labelled)):
        if found := _judge(labelled[start:], above):
            verdicts = {row[0]: found for row, _ in labelled[start:]}
            break
    yield from ((row, verdicts.get(row[0], verdict)) for row, verdict in footer)


def _judge(rows: Sequence[Judged], above: ColumnSums) -> Verdict | None:
    """One verdict for all of them, or None if each keeps its own."""
    (first, *others), verdict = (row[1] for row, _ in rows), rows[0][1]
    if all(filled(cells)[0].partition(":")[2].strip() for cells in others):
        # Those such as Total: Account, below a total, are the totals of other selections.
        if verdict in ("totals", "totals if last"):
            return "totals" if others else None
        return _judge_one(first, above) if verdict == "data" else None
    # With no gap, they are the categories of a statistical table.
    if verdict == "totals" or not all(map(above.gaps, [first, *others])):
        return None
    if add_up_together([first, *others], above):
        return "totals"
    return "doubtful" if all(each == "data" for _, each in rows) else None


def _judge_one(cells: Cells, above: ColumnSums) -> Verdict | None:
    own = {at: cell.strip() for at, cell in enumerate(cells) if cell}
    sums = [at for at, cell in own.items() if above.addends(at) > 1 and above.is_sum(cell, at)]
    has_gap = bool(above.gaps(cells))
    if not any(len(own[at]) > 1 or has_gap for at in sums):
        is_stale = has_gap and any(above.is_outsized(cell, at) for at, cell in own.items())
        return "doubtful" if is_stale else None
    is_sure = any(above.is_proof(own[at], at) or digits(own[at]) >= FEWEST_ADDENDS for at in sums)
    return "totals" if is_sure else "doubtful"


def numbers_after_a_word(cells: Cells, before: Cells) -> dict[int, str]:
    """Those of a row such as Amount due,73.85, which has no id, date or other text of its own."""
    own = {at: cell for at, cell in own_cells(cells, before).items() if not is_filler(cell)}
    word = own.pop(min(own)) if own else ""
    is_word = cell_kind(word) == "text" and not any(map(str.isdigit, word))
    return own if is_word and not is_bare_label(word) and all(map(is_figure, own.values())) else {}


def judge_by_sums(cells: Cells, above: ColumnSums) -> Verdict:
    """For a last row whose word may be a label or a name. A payout adds up as a total does."""
    numbers, gaps = numbers_after_a_word(cells, above.last), above.gaps(cells)
    if not all(above.is_sum(cell, at) for at, cell in numbers.items()):
        return "data"
    sure = {
        at: cell
        for at, cell in numbers.items()
        if above.is_proof(cell, at) and digits(cell) + above.addends(at) >= 2 * FEWEST_ADDENDS
    }
    # After a sale and its refund, two equal sales add up too.
    is_largest = any(above.is_largest(cell, at) for at, cell in sure.items())
    return "sum if last" if is_largest or (gaps and any(map(digits, sure.values()))) else "data"


def add_up_together(rows: Sequence[Cells], above: ColumnSums) -> bool:
    """As the totals of each currency do."""
    return any(
        key in above.numbers
        and own.total
        and math.isclose(own.total, above.numbers[key].total, abs_tol=0.0051 * len(rows))
        for key, own in column_sums(rows).numbers.items()
    )
