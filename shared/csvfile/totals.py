"""Tells a totals row from a student, city or company that is called Total."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import Literal

from shared.csvfile.kinds import cell_kind, filled, trimmed
from shared.csvfile.rows import Cells, CsvRow, OnRow
from shared.data.numbers import DECIMAL_MARKS, DecimalMark, currency_of, parse_number

Verdict = Literal["totals", "totals if last", "doubtful if last", "data"]

MOST_NOTES = 20
LABEL_WORDS = (
    r"(?:grand |sub[- ]?|sous-)?total(?:s|e|es|t)?(?: g[eé]n[eé]ral| geral)?|totaal|sum|suma"
    r"|(?:gesamt|zwischen)?summe|(?:ins)?gesamt(?:ergebnis)?|合計|合计|итого"
)
_LABEL = re.compile(rf"(?:{LABEL_WORDS})\s*(?::\s*\d*|\(.*\))?", re.IGNORECASE)
_GROUP_LABEL = re.compile(
    rf".{{1,60}} (?:{LABEL_WORDS}):?|(?:{LABEL_WORDS}) .{{1,60}}", re.IGNORECASE
)
_PLACES = ("sum", "suma")  # Towns have these names.
_STATISTIC = re.compile(r"(?:average|avg|mean|median|count|min(?:imum)?|max(?:imum)?):?", re.I)
_SAMPLE = 3
_FEWEST_ADDENDS = 3  # Of a sum with no label. Fewer add up by chance, as the ids 1, 2 and 3 do.
_FAR_ABOVE = 1.5  # How many times its column's largest number a total is, if it is not the sum.
_MOST_ROUNDING = 0.005  # The share of a sum by which its rows may be off, having been rounded.
_MOST_BELOW = 10_000  # The rows that are held in memory to judge a total above them.
_SUMMED_AT_ONCE = 500  # Holding more rows than this sets off the garbage collector.
_TOTALS = "It is a totals row."
_DOUBTFUL = (
    "The last row looks like a totals row, but does not add up the rows above it, or they are too "
    "few to tell. Delete it, and any subtotals above it. If it is data, fill in its empty cells "
    "or, in a copy, set every_row=true."
)


@dataclass
class ColumnSums:
    """What is known of the rows above a possible totals row."""

    count: int = 0
    sums: dict[tuple[int, DecimalMark], float] = field(default_factory=dict)
    """By a column's position and the decimal mark that it is read with."""
    largest: dict[tuple[int, DecimalMark], float] = field(default_factory=dict)
    """Likewise, whatever its sign."""
    filled: Counter[int] = field(default_factory=Counter)
    zeros: Counter[int] = field(default_factory=Counter)
    last: Cells = ()

    def add(self, other: "ColumnSums") -> None:
        self.count += other.count
        self.filled += other.filled
        self.zeros += other.zeros
        self.last = other.last or self.last
        for key, amount in other.sums.items():
            self.sums[key] = self.sums.get(key, 0) + amount
            self.largest[key] = max(self.largest.get(key, 0), other.largest[key])


def column_sums(rows: Sequence[Cells]) -> ColumnSums:
    found = ColumnSums(len(rows), last=rows[-1] if rows else ())
    for at, column in enumerate(zip_longest(*rows)):
        values = filled(column)
        found.filled[at], found.zeros[at] = len(values), values.count("0")
        for mark in DECIMAL_MARKS:
            if any(_number(value, mark) is not None for value in values[:_SAMPLE]):
                numbers = _numbers(values, mark)
                found.sums[at, mark], found.largest[at, mark] = sum(numbers), max(map(abs, numbers))
    return found


def find_label(cells: Cells) -> int | None:
    """Where a row says Total or the like, if it holds only numbers besides."""
    for at, cell in enumerate(cells):
        if cell and (_LABEL.fullmatch(cell.strip()) or _GROUP_LABEL.fullmatch(cell.strip())):
            others = filled(trimmed([*cells[:at], *cells[at + 1 :]]))
            return at if all(map(_is_figure, others)) else None
    return None


def _is_figure(cell: str) -> bool:
    return cell_kind(_without_percent(cell)) == "number"


def _without_percent(cell: str) -> str:
    return cell.rstrip().removesuffix("%").rstrip() if "%" in cell else cell


def has_label(row: CsvRow) -> bool:
    """Whether it could be a totals row. Any other is data, unless it ends the file."""
    return _may_have_label(row) and find_label(row[1]) is not None


def _may_have_label(row: CsvRow) -> bool:
    """Spares nearly every row the search for one."""
    low = row[2].lower()
    return "tota" in low or "sum" in low or "gesamt" in low or "合" in low or "итог" in low


def _is_bare_label(cell: str | None) -> bool:
    """Such as Total, but not Total oil."""
    return bool(cell and _LABEL.fullmatch(cell.strip()))


def judge_totals(cells: Cells, above: Sequence[ColumnSums]) -> Verdict:
    """`above` has the sums of all the rows above, and then of those since the last totals row.

    A label alone proves nothing. The row must hold only numbers besides, and either one of them
    is its column's sum, or it ends the file and lacks values that every other row has.
    """
    cells = trimmed(cells)
    label_at = find_label(cells)
    if label_at is None or not above[0].count:
        return "data"
    is_bare = _is_bare_label(cells[label_at])
    numbers = {at: cell for at, cell in enumerate(cells) if cell and at != label_at}
    enough = [rows for rows in above if rows.count > (0 if is_bare else 1)]
    sums = {at for at in numbers if any(_is_sum(numbers[at], at, rows) for rows in enough)}
    # A totals row may also give the count of its rows, or repeat the id of their group.
    repeated = dict(enumerate(trimmed(above[0].last)))
    unexplained = {
        at
        for at, cell in numbers.items()
        if at not in sums
        and cell != repeated.get(at)
        and not (at > label_at and cell == str(above[0].count))
    }
    gaps = sum(
        count == above[0].count and at != label_at and at not in numbers
        for at, count in above[0].filled.items()
    )
    if min(unexplained, default=label_at) < label_at:  # An id of its own, or a running number.
        adds_up = above[0].count > 1 and max(sums, default=label_at) > label_at
        is_numbered = {numbers[at] for at in unexplained} == {str(above[0].count + 1)}
        return "totals if last" if is_bare and gaps and adds_up and is_numbered else "data"
    if max(sums, default=label_at) > label_at and (gaps or not unexplained):
        return "totals" if gaps or is_bare else "totals if last"
    if is_bare and any(at > label_at and _has_addends(at, above[0]) for at in sums):
        return "totals if last"  # Its other numbers are averages or rates.
    if not is_bare:
        return "data"
    if not gaps:  # Its formula may miss some rows, or a filter may have hidden them.
        is_a_name = str(cells[label_at]).lower() in _PLACES
        after = (at for at in numbers if at > label_at)
        is_in_doubt = any(not is_a_name or _is_outsized(numbers[at], at, above[0]) for at in after)
        return "doubtful if last" if is_in_doubt else "data"
    return "doubtful if last" if unexplained or gaps == 1 else "totals if last"


def without_totals(rows: Iterator[CsvRow], on_totals: OnRow, on_doubt: OnRow) -> Iterator[CsvRow]:
    held: list[CsvRow] = []  # A row that is data unless it is the last, and any notes after it.
    held_as: Verdict = "data"
    for row, verdict in _judged(_without_total_on_top(rows, on_totals)):
        if held and any(row[1]) and not _may_be_note(row, held):
            yield from held
            held.clear()
        if verdict == "totals":
            on_totals(row[0], row[2], _TOTALS)
        elif verdict != "data":
            held, held_as = [row], verdict
        elif held:
            held.append(row)
        else:
            yield row
    if held:
        line, _, text = held[0]
        if held_as == "totals if last":
            on_totals(line, text, _TOTALS)
        else:
            on_doubt(line, text, _DOUBTFUL)
        yield from held[1:]


def _may_be_note(row: CsvRow, held: list[CsvRow]) -> bool:
    """A lone text after an empty row. A labelled total above it still ends the table."""
    is_apart = row[0] > held[0][0] + len(held)
    is_lone = [cell_kind(cell) for cell in filled(row[1])] == ["text"]
    return is_apart and is_lone and len(held) <= MOST_NOTES and has_label(held[0])


def _without_total_on_top(rows: Iterator[CsvRow], on_totals: OnRow) -> Iterator[CsvRow]:
    """Some reports start with their total, and sorting by amount puts it there."""
    top = list(islice(rows, 1))
    if top and has_label(top[0]):
        top += islice(rows, _MOST_BELOW + 1)
        below = column_sums([row[1] for row in top[1:] if any(row[1]) and not has_label(row)])
        is_whole = len(top) <= _MOST_BELOW + 1
        if is_whole and below.count > 1 and judge_totals(top[0][1], [below]) == "totals":
            line, _, text = top.pop(0)
            on_totals(line, text, _TOTALS)
    return chain(top, rows)


def _judged(rows: Iterator[CsvRow]) -> Iterator[tuple[CsvRow, Verdict]]:
    whole, group = ColumnSums(), ColumnSums()
    recent: list[Cells] = []
    last_totals: Cells = ()
    for row in rows:
        if last_totals and _is_statistic(row[1], last_totals):
            yield row, "totals"
            continue
        cells, may_have_label = row[1], _may_have_label(row)
        is_labelled = may_have_label and find_label(cells) is not None
        has_word = may_have_label and any(map(_is_bare_label, cells))
        has_gap = not all(cells) and _has_gap(cells, whole)
        if is_labelled or has_word or has_gap or len(recent) >= _SUMMED_AT_ONCE:
            sums = column_sums(recent)
            whole.add(sums)
            group.add(sums)
            recent.clear()
        verdict: Verdict = "data"
        if is_labelled:
            verdict = judge_totals(cells, [whole, group])
        elif has_word or has_gap:
            verdict = _judge_claims(cells, whole)
        if verdict == "totals":
            group, last_totals = ColumnSums(), cells
        elif any(cells):
            last_totals = ()
            recent.append(cells)
        yield row, verdict


def _has_gap(cells: Cells, above: ColumnSums) -> bool:
    """Whether it lacks a value that every row above has."""
    return any(cells) and any(
        not cell and above.filled[at] == above.count for at, cell in enumerate(cells)
    )


def claimed_sums(cells: Cells, above: ColumnSums) -> dict[int, str]:
    """The numbers that must be their columns' sums, if a row that `find_label` passes is a total.

    It may have no label and a gap, as AutoSum leaves it. Or, as in Total,EUR,35, it may repeat
    text from the row above. This needs no sums, so it can spare a reader the adding up.
    """
    own = {at: cell for at, cell in enumerate(trimmed(cells)) if cell}
    if any(map(_is_bare_label, cells)):
        before = dict(enumerate(trimmed(above.last)))
        own = {at: cell for at, cell in own.items() if cell != before.get(at)}
        labels = [at for at, cell in own.items() if _is_bare_label(cell)]
        own = {at: cell for at, cell in own.items() if at not in labels} if len(labels) == 1 else {}
    elif not _has_gap(cells, above):
        return {}
    return own if all(map(_is_figure, own.values())) else {}


def _judge_claims(cells: Cells, above: ColumnSums) -> Verdict:
    if not (claimed := claimed_sums(cells, above)):
        return "data"
    wrong = [at for at, cell in claimed.items() if not _is_sum(cell, at, above)]
    if any(map(_is_bare_label, cells)):
        return "totals if last" if above.count > 1 and not wrong else "data"
    # An id comes first, so a row that starts with gaps has none.
    gaps = sum(above.filled[at] == above.count for at in range(min(claimed)))
    if wrong:
        is_stale = gaps and all(_is_outsized(claimed[at], at, above) for at in wrong)
        return "doubtful if last" if is_stale else "data"
    addends = min(above.filled[at] - above.zeros[at] for at in claimed)
    if addends >= _FEWEST_ADDENDS or (addends > 1 and gaps > 1):
        return "totals if last"
    is_small = all(len(cell) == 1 for cell in claimed.values())
    return "doubtful if last" if addends + gaps >= _FEWEST_ADDENDS and not is_small else "data"


def _has_addends(at: int, above: ColumnSums) -> bool:
    return above.filled[at] - above.zeros[at] >= _FEWEST_ADDENDS


def _is_outsized(cell: str, at: int, above: ColumnSums) -> bool:
    """Whether it is more like its column's sum than like any one of its numbers.

    It must be so by each decimal mark, since the wrong one reads only some of them.
    """
    sizes = [
        (abs(number), above.largest[at, mark], abs(above.sums[at, mark]))
        for mark in DECIMAL_MARKS
        if (at, mark) in above.sums and (number := _number(cell, mark)) is not None
    ]
    is_large = (size > _FAR_ABOVE * most and 2 * size >= total for size, most, total in sizes)
    return _has_addends(at, above) and bool(sizes) and all(is_large)


def _is_statistic(cells: Cells, totals: Cells) -> bool:
    """Such as Average, just under Total, with numbers in no other columns than that row's."""
    label_at = find_label(totals)
    values = {at: cell.strip() for at, cell in enumerate(cells) if cell}
    return bool(_STATISTIC.fullmatch(values.pop(label_at or 0, ""))) and all(
        at < len(totals) and totals[at] and _is_figure(cell) for at, cell in values.items()
    )


def _is_sum(cell: str, at: int, rows: ColumnSums) -> bool:
    for mark in DECIMAL_MARKS:
        number, total = _number(cell, mark), rows.sums.get((at, mark))
        if number and total:
            rounding = min(rows.filled[at] * _half_unit(cell, mark), _MOST_ROUNDING * abs(total))
            if math.isclose(number, total, rel_tol=1e-11, abs_tol=max(rounding, 0.0051)):
                return True
    return False


def _half_unit(cell: str, mark: DecimalMark) -> float:
    """How far a number that shows these decimals may be from its value. A count is exact."""
    decimals = re.search(rf"[{mark}](\d+)", cell)
    return 0.5 * 0.1 ** len(decimals[1]) if decimals else 0


def _numbers(values: list[str], mark: DecimalMark) -> list[float]:
    if mark == "." or "." not in "".join(values):
        with suppress(ValueError):
            return list(map(float, values))
    return [_number(value, mark) or 0 for value in values]


def _number(cell: str, mark: DecimalMark) -> float | None:
    cell = _without_percent(cell)
    number = parse_number(cell, mark, currency_of(cell))
    return None if number is None else float(number)
