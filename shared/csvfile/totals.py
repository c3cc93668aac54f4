"""Tells a totals row from a student, city or company that is called Total."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain, islice, tee

from shared.csvfile.footers import (
    Judged,
    Verdict,
    add_up_together,
    judge_by_sums,
    with_footer_judged,
)
from shared.csvfile.kinds import filled, trimmed
from shared.csvfile.labels import (
    find_label,
    group_named,
    has_label,
    is_bare_label,
    is_filler,
    may_have_label,
)
from shared.csvfile.rows import Cells, CsvRow, OnRow
from shared.csvfile.statistic_rows import (
    find_statistic,
    holds,
    judge_ending,
    may_be_note,
    split_ending,
)
from shared.csvfile.subtotals import without_subtotals
from shared.csvfile.sums import (
    FEWEST_ADDENDS,
    MOST_HELD,
    ColumnSums,
    RowsAbove,
    column_sums,
    digits,
    is_figure,
    own_cells,
)

_PLACES = ("sum", "suma")  # Towns have these names.
_NAMES = ("total", *_PLACES)
_NEARLY = 0.05  # The share of a sum that a total with no label may miss it by.
_CLOSING = ("totals", "doubtful")  # The next row starts a group.
_TOTALS = "It is a totals row."
_DOUBTFUL = (
    "The row looks like a totals row, but does not add up the rows above it, or they are too "
    "few to tell. Delete it, and any subtotals above it. If it is data, fill in its empty cells "
    "or, in a copy, set every_row=true."
)
_A_SUM = (
    "The row looks like a totals row, as it is the sum of the rows above it. Delete it. If it is "
    "data, move it up or, in a copy, set every_row=true."
)


def judge_totals(cells: Cells, above: Sequence[ColumnSums]) -> Verdict:
    """`above` has the sums of all the rows above, and then of those since the last totals row.

    A label alone proves nothing. The row must hold only numbers besides, and either one of them
    is its column's sum, or it ends the file and lacks values that every other row has.
    """
    cells = trimmed(cells)
    label_at = find_label(cells)
    if label_at is None or not above[0].count:
        return "data"
    is_bare = is_bare_label(cells[label_at])
    name = group_named(str(cells[label_at]))
    is_named = not is_bare and name in trimmed(above[-1].first)
    others = {at: cell for at, cell in enumerate(cells) if cell and at != label_at}
    numbers = {at: cell for at, cell in others.items() if not is_filler(cell)}
    enough = [rows for rows in above if rows.count > (0 if is_bare or is_named else 1)]
    sums = {at for at in numbers if any(rows.is_sum(numbers[at], at) for rows in enough)}
    adds_up = max(sums, default=label_at) > label_at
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
        count == above[0].count and at != label_at and at not in others
        for at, count in above[0].filled.items()
    )
    if min(unexplained, default=label_at) < label_at:  # An id of its own, or a running number.
        count = above[0].count
        is_numbered = count > 1 and {numbers[at] for at in unexplained} == {str(count + 1)}
        return "totals if last" if is_bare and gaps and adds_up and is_numbered else "data"
    if is_named and gaps and numbers:
        return "totals" if adds_up or not unexplained else "doubtful"
    label = str(cells[label_at]).lower()
    if adds_up and (gaps or not unexplained):
        is_a_name = not is_bare or label in _NAMES
        if gaps or not is_a_name or ((is_bare or is_named) and above[0].count > 1):
            return "totals"
        # Colgate Total may cost what Colgate does, and Total Wine what two other shops do.
        is_sure = any(above[0].is_proof(numbers[at], at) for at in sums)
        is_long = is_bare and sum(digits(numbers[at]) for at in sums) >= FEWEST_ADDENDS
        return "totals if last" if is_sure or is_long else "doubtful if last"
    no_ids = [at for at in sums if at > label_at or digits(numbers[at]) >= FEWEST_ADDENDS]
    if is_bare and any(above[0].addends(at) >= FEWEST_ADDENDS for at in no_ids):
        return "totals if last"  # Its other numbers are averages or rates.
    if not is_bare:
        return "data"
    if not gaps:  # Its formula may miss some rows, or a filter may have hidden them.
        after = {at: cell for at, cell in numbers.items() if at > label_at}
        return "doubtful if last" if _may_be_totals(label, after, above[0]) else "data"
    return "doubtful if last" if unexplained or gaps == 1 else "totals if last"


def _may_be_totals(label: str, numbers: dict[int, str], above: ColumnSums) -> bool:
    """A firm called Total has numbers like any other's. With both signs, so has a total."""
    if label in _PLACES:
        return any(above.is_outsized(cell, at) for at, cell in numbers.items())
    if label not in _NAMES:
        return bool(numbers)
    return holds("mean", numbers, above) or any(
        all(
            abs(number) > max(-column.least, column.most) or column.least < 0 < column.most
            for number, column, _ in above.readings(cell, at)
        )
        for at, cell in numbers.items()
    )


def without_totals(rows: Iterator[CsvRow], on_totals: OnRow, on_doubt: OnRow) -> Iterator[CsvRow]:
    rows = _without_total_on_top(without_subtotals(rows, on_totals, on_doubt), on_totals)
    held: list[CsvRow] = []  # A row that is data unless it is the last, and any notes after it.
    held_as: Verdict = "data"
    whole = RowsAbove()
    for row, verdict in with_footer_judged(_judged(rows, whole), whole):
        if held and verdict != "statistic" and any(row[1]) and not _is_note(row, held):
            yield from held
            held.clear()
        if verdict in ("totals", "statistic"):
            on_totals(row[0], row[2], _TOTALS)
        elif verdict == "doubtful":
            on_doubt(row[0], row[2], _DOUBTFUL)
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
            on_doubt(line, text, _A_SUM if held_as == "sum if last" else _DOUBTFUL)
        yield from held[1:]


def _is_note(row: CsvRow, held: list[CsvRow]) -> bool:
    """A labelled total above a note still ends the table."""
    return may_be_note(row, held) and not all(map(is_figure, filled(held[0][1])))


def _without_total_on_top(rows: Iterator[CsvRow], on_totals: OnRow) -> Iterator[CsvRow]:
    """Some reports start with their total, and sorting by amount puts it there."""
    top = list(islice(rows, 1))
    if top and has_label(top[0]):
        top += islice(rows, MOST_HELD + 1)
        below = column_sums([row[1] for row in top[1:] if any(row[1]) and not has_label(row)])
        is_whole = len(top) <= MOST_HELD + 1
        if is_whole and below.count > 1 and judge_totals(top[0][1], [below]) == "totals":
            line, _, text = top.pop(0)
            on_totals(line, text, _TOTALS)
    return chain(top, rows)


def _judged(rows: Iterator[CsvRow], whole: RowsAbove) -> Iterator[Judged]:
    """A total just below another is of the next level, such as a country's below a city's."""
    group, level, count = whole, 0, 0
    levels: defaultdict[int, ColumnSums] = defaultdict(ColumnSums)
    ending: list[CsvRow] = []
    last: Cells = ()  # It is added up only when another row shows that it was not the last.
    before: Cells = ()  # The last row that is plainly data.
    verdict: Verdict = "data"
    roles: dict[str, bool] = {}
    unsure = None  # The rows below one that may have been a subtotal. The next one will show it.
    (rows,) = tee(split_ending(rows, ending), 1)  # A copy of it looks ahead.
    for row in rows:
        if verdict == "totals" and _is_statistic(row[1], last, before, count):
            yield row, "statistic"
            continue
        if verdict not in _CLOSING and any(last):
            level = 0
            whole.append(last)
            if roles and verdict != "data" and find_label(last) is not None:
                group = unsure = RowsAbove()
            elif group is not whole:
                group.append(last)
        last, verdict = row[1], _verdict(row, whole, group, levels.get(level))
        if has_label(row) and not whole.gaps(last):
            verdict = _unless_a_name(last, copy(rows), verdict, whole.sums(), roles)
            verdict = "doubtful" if group is unsure and verdict.startswith("totals") else verdict
        elif verdict == "data" and _may_be_last(row, next(copy(rows), None)):
            verdict = judge_by_sums(last, whole.sums())
        before = last if verdict == "data" else before
        if verdict in _CLOSING:
            closed = levels.pop(level, group.sums())
            group, level, count = RowsAbove(), level + 1, closed.count
            levels[level].add(closed)
        yield row, verdict
    if ending:
        yield from _judged_ending(ending, last, verdict, whole.sums())


def _may_be_last(row: CsvRow, below: CsvRow | None) -> bool:
    return below is None or may_be_note(below, [row])


def _unless_a_name(
    cells: Cells,
    below: Iterator[CsvRow],
    verdict: Verdict,
    above: ColumnSums,
    roles: dict[str, bool],
) -> Verdict:
    """For a row with no gap. `roles` has whether each label's first such row was a total.

    One word isn't both a name and a label, and a small sum amid the rows doesn't tell which.
    """
    own = own_cells(cells, ())
    label = own.pop(find_label(cells) or 0)
    word = label.replace(group_named(label) or "", "").lower()
    is_total = verdict == "totals" or (verdict == "totals if last" and above.count > 1)
    is_small = len(own) == 1 and digits(*own.values()) < FEWEST_ADDENDS
    if verdict == "totals" and word in _NAMES and word not in roles and is_small:
        after = next((row[1] for row in below), ())
        is_summary = find_label(after) is not None or find_statistic(after, ())
        if len(filled(after)) > 1 and (label in after or not is_summary):
            verdict, is_total = "doubtful", False
    return verdict if roles.setdefault(word, is_total) == is_total else "doubtful"


def _verdict(row: CsvRow, whole: RowsAbove, group: RowsAbove, groups: ColumnSums | None) -> Verdict:
    cells, may_have = row[1], may_have_label(row[2])
    if may_have and find_label(cells) is not None:
        return judge_totals(cells, [whole.sums(), groups or group.sums()])
    if (may_have and any(map(is_bare_label, cells))) or whole.gaps(cells):
        return _judge_claims(cells, whole.sums())
    return "data"


def _judged_ending(
    ending: list[CsvRow], last: Cells, verdict: Verdict, above: ColumnSums
) -> Iterator[Judged]:
    """`last` is the row before them, and is not among those `above`."""
    if verdict in ("totals", "totals if last"):
        for row in ending:
            yield (
                row,
                "statistic" if _is_statistic(row[1], last, above.last, above.count) else "data",
            )
        return
    if verdict == "data":
        above.add(column_sums([last] * any(last)))
    before = above.last
    start, is_sure = judge_ending(ending, above)
    for at, row in enumerate(ending):
        if at < start or not find_statistic(row[1], before):
            yield row, "data"
        else:
            yield row, "doubtful" if verdict == "data" and not is_sure else "statistic"


def claimed_sums(cells: Cells, above: ColumnSums) -> dict[int, str]:
    """The numbers that must be their columns' sums, if a row that `find_label` passes is a total.

    It may have no label and a gap, as AutoSum leaves it. Or, as in Total,EUR,35, it may repeat
    text from the row above. This needs no sums, so it can spare a reader the adding up.
    """
    own = own_cells(cells, ())
    if any(map(is_bare_label, cells)):
        own = own_cells(cells, above.last)
        labels = [at for at, cell in own.items() if is_bare_label(cell)]
        own = {at: cell for at, cell in own.items() if at not in labels} if len(labels) == 1 else {}
    elif not above.gaps(cells):
        return {}
    return own if all(map(is_figure, own.values())) else {}


def _judge_claims(cells: Cells, above: ColumnSums) -> Verdict:
    if not (claimed := claimed_sums(cells, above)):
        return "data"
    wrong = [at for at, cell in claimed.items() if not above.is_sum(cell, at)]
    if any(map(is_bare_label, cells)):
        return "totals if last" if above.count > 1 and not wrong else "data"
    # An id comes first, so a row that starts with gaps has none.
    gaps = sum(above.filled[at] == above.count for at in range(min(claimed)))
    if wrong:
        # The group of nulls in a GROUP BY has one gap too, and may be of any size.
        readings = (each for at, cell in claimed.items() for each in above.readings(cell, at))
        is_near = any(abs(n - sums.total) < _NEARLY * abs(sums.total) for n, sums, _ in readings)
        is_stale = gaps > 1 or is_near or add_up_together([above.last, cells], above)
        is_large = all(above.is_outsized(claimed[at], at) for at in wrong)
        return "doubtful if last" if gaps and is_stale and is_large else "data"
    addends = min(map(above.addends, claimed))
    is_long = addends > 1 and gaps > 1 and max(map(digits, claimed.values())) >= FEWEST_ADDENDS
    if is_long or (addends > 2 and any(above.is_proof(cell, at) for at, cell in claimed.items())):
        return "totals if last"
    is_small = addends < FEWEST_ADDENDS and all(len(cell) == 1 for cell in claimed.values())
    return "doubtful if last" if addends + gaps >= FEWEST_ADDENDS and not is_small else "data"


def _is_statistic(cells: Cells, totals: Cells, before: Cells, count: int) -> bool:
    """Such as Average just under a total, in that row's columns, or the `count` of its rows."""
    if not (found := find_statistic(cells, before)):
        return False
    figures = {at for at, cell in own_cells(totals, ()).items() if is_figure(cell)}
    kind, numbers = found
    return figures.issuperset(numbers) or (kind == "count" and {*numbers.values()} == {str(count)})
