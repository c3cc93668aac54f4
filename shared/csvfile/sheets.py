"""A sheet as batches: its header found and its totals left out as in CSV, with its cells' types."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import pyarrow as pa

from shared.batching import batched
from shared.csvfile.batches import SetAside, TextBatch
from shared.csvfile.below_table import without_notes
from shared.csvfile.checks import is_units_row, row_above_header
from shared.csvfile.header import distinct_names, find_header, refuse_if_data
from shared.csvfile.kinds import could_be_names, filled
from shared.csvfile.layout import HEADER_SEARCH_LINES, row_on_top
from shared.csvfile.rows import Cells, CsvRow
from shared.csvfile.totals import without_totals
from shared.data.batches import Origin, shown_name, text_field, with_unit
from shared.formats.excel import BooleanCell, ErrorCell, NumberCell, Sheet, Span, TimeCell

_BATCH_CELLS = 200_000


def sheet_batches(sheet: Sheet, has_header: bool | None = True) -> Iterator[TextBatch]:
    """A row's line is its number in the sheet. An empty sheet gives no batch."""
    rows = (
        (line, cells, "\t".join(cell or "" for cell in cells))
        for line, cells in enumerate(sheet.rows, 1)
        if any(cell.strip() for cell in filled(cells))
    )
    top = list(islice(rows, HEADER_SEARCH_LINES))
    if not top:
        return
    header: Cells = [None] * len(top[0][1])
    header, start = (header, 0) if has_header is False else _header(top, sheet.merged)
    first = [cells for _, cells, _ in top[start:]]
    if has_header is None:
        line, own, _ = top[start - 1]
        is_one_row = filled(header) == [cell.strip() for cell in filled(own)]
        above = next((cells for n, cells, _ in top if n == line - 1 and is_one_row), ())
        refuse_if_data(header, first, line, above)
    units = dict(enumerate(first[0])) if first and is_units_row(first[0], first[1:]) else {}
    below = top[start + bool(units) :]
    aside = SetAside()
    names_row = top[start - 1][1] if start else []
    body = _checked(without_notes(chain(below, rows), names_row, aside.skip), names_row, aside)
    data = without_totals(body, aside.skip, aside.reject)
    types: list[set[type]] = [set() for _ in header]
    held = []
    for some in batched(data, _BATCH_CELLS // len(header) + 1):
        columns = list(zip(*(cells for _, cells, _ in some), strict=True))
        for seen, column in zip(types, columns, strict=True):
            seen.update(map(type, filled(column)))
        held.append([*(pa.array(c, pa.string()) for c in columns), pa.array(r[0] for r in some)])
    names = distinct_names(header, [["x" if seen else None for seen in types]])
    named = {
        at: with_unit(text_field(shown_name(name), _origin(types[at])), units.get(at))
        for at, name in enumerate(names)
        if name
    }
    for arrays in held or [
        [*(pa.array([], pa.string()) for _ in header), pa.array([], pa.int64())]
    ]:
        yield aside.batch(list(named.values()), [*(arrays[at] for at in named), arrays[-1]])


def _header(top: Sequence[CsvRow], merged: Sequence[Span]) -> tuple[Cells, int]:
    """The columns' names, and the index of the first row below them."""
    rows = [[cell.strip() or None if cell else None for cell in cells] for _, cells, _ in top]
    at = find_header(rows)
    first, last = _header_rows(rows, [line - 1 for line, _, _ in top], at, merged)
    if (above := row_above_header(rows[:first], rows[at], rows[last + 1 :])) is not None:
        raise row_on_top(top[at][0], top[above][0])
    band = {top[n][0] - 1: list(rows[n]) for n in range(first, last + 1)}
    for (row, left), (_, right) in merged if first < last else ():
        if row in band and left < len(band[row]):
            band[row][left : right + 1] = [band[row][left]] * len(band[row][left : right + 1])
    return [" ".join(filled(parts)) or None for parts in zip(*band.values(), strict=True)], last + 1


def _header_rows(
    rows: Sequence[Cells], numbers: list[int], at: int, merged: Sequence[Span]
) -> tuple[int, int]:
    """A header takes two rows where merged cells group its columns, and one row can't name them."""

    def groups(upper: int) -> bool:
        if upper < 0 or upper + 1 >= len(rows) or numbers[upper + 1] != numbers[upper] + 1:
            return False
        spans = [(a, b) for a, b in merged if a[0] == numbers[upper]]
        if any(b[0] == a[0] + 1 and any(rows[upper][a[1] : a[1] + 1]) for a, b in spans):
            return len(filled(rows[upper])) > 1
        under = [rows[upper + 1][a[1] : b[1] + 1] for a, b in spans if b[1] > a[1]]
        if not under or len(filled(rows[upper])) < 2:
            return False
        if upper == at:
            return all(all(cells) and could_be_names(cells) for cells in under)
        return len(set(filled(rows[at]))) < len(filled(rows[at]))

    return next(((upper, upper + 1) for upper in (at - 1, at) if groups(upper)), (at, at))


def _checked(rows: Iterator[CsvRow], header: Cells, aside: SetAside) -> Iterator[CsvRow]:
    for line, cells, text in rows:
        if cells == header and len(filled(header)) > 1:
            aside.skip(line, text, "It repeats the header.")
        elif errors := [cell for cell in cells if isinstance(cell, ErrorCell)]:
            aside.reject(line, text, f"A cell shows the error {errors[0]}. Correct its formula.")
        else:
            yield line, cells, text


def _origin(types: set[type]) -> Origin:
    """Text is read as in CSV, as a workbook often stores numbers and dates as text."""
    if types and types <= {NumberCell, BooleanCell}:
        return "literal"
    return "string" if types == {TimeCell} else "csv"
