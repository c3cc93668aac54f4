"""Finds the header among a table's first rows of cells, and names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, pairwise, zip_longest

from shared.csvfile.first_row import YEAR, names_among, shows_names, sign_of_data
from shared.csvfile.kinds import cell_kind, column_kinds, could_be_names, filled, likeness, trimmed
from shared.csvfile.rows import Cells, CsvRow, line_count
from shared.data.names import loose
from shared.errors import PermanentError

_COMPARED_ROWS = 20
_RISING_BEYOND_CHANCE = 4
_COUNTING_BEYOND_CHANCE = 3


def find_header(rows: Sequence[Cells]) -> int:
    """The index of the header, by the rows' shapes alone. Those above it should be titles."""
    counts = Counter(count for row in rows if (count := len(filled(row))) > 1)
    usual = max(counts, key=lambda count: (counts[count], count), default=1)
    # pandas gives its index column no name.
    wide = [at for at, row in enumerate(rows) if 2 * len(filled(row)) > usual or _is_indexed(row)]
    if not wide:
        return 0
    first, *others = _without_captions(rows, wide)
    if (sorted_in := _sorted_in(rows, first, others)) is not None:
        return sorted_in
    before = [at for at in range(first) if any(rows[at])]
    if before and any(cell_kind(str(rows[first][at])) == "number" for at in _values(rows[first])):
        return before[-1]  # A header that is narrower than its rows.
    row, below = rows[first], rows[first + 1 :]
    if before and _leaves_start_blank(rows[before[-1]], row) and _data_cell(row, below):
        return before[-1]
    fuller = next((at for at in others if len(filled(rows[at])) > len(filled(rows[first]))), None)
    if fuller and not _is_indexed(rows[first]) and named_values(rows[fuller], rows[fuller + 1 :]):
        return fuller  # The first is a title of several cells.
    return first


def _without_captions(rows: Sequence[Cells], wide: list[int]) -> list[int]:
    """Lines such as `Account:,DE123` may be as wide as the table below them."""
    rest = list(dropwhile(lambda at: _is_caption(rows[at]), wide))
    if not rest or rest == wide or not could_be_names(names := rows[rest[0]]):
        return wide
    is_apart = len(wide) - len(rest) > 1 or not any(rows[rest[0] - 1])
    return rest if is_apart or shows_names(names, rows[rest[0] + 1 :]) else wide


def _is_caption(cells: Cells) -> bool:
    label, *values = filled(cells)
    return label.endswith(":") and bool(values) and not values[0].endswith(":")


def refuse_second_header(rows: Sequence[CsvRow]) -> None:
    """`rows` start with the header, and have no empty one, so a gap in their lines is one."""
    gaps = [after[0] > line + line_count(text) for (line, _, text), after in pairwise(rows)]
    if not any(gaps):
        return
    at = gaps.index(True) + 1
    header, *above = (trimmed(cells) for _, cells, _ in rows[:at])
    names, *below = (trimmed(cells) for _, cells, _ in rows[at:])
    named = named_values(names, below)
    if not named or set(filled(names)) & {c for row in (header, *above) for c in filled(row)}:
        return
    # One word above numbers may be a row's own, unless the top line is no likely header either.
    has_value = any(re.search(r"\d{3}", cell) for cell in filled(header))
    if len(named) > 1 or (has_value and not named <= named_values(header, above)):
        raise PermanentError(
            f"Line {rows[at][0]} looks like the header of another table. Delete the lines above "
            f"it if they are titles, or else move that table to a file or a sheet of its own. If "
            "it is data, delete the empty row above it."
        )


def _is_indexed(cells: Cells) -> bool:
    return len(cells) > 1 and cells[0] is None and all(cells[1:])


def _leaves_start_blank(cells: Cells, row: Cells) -> bool:
    """As the header of a cross-tab does, or that of pandas for an index of several columns."""
    start = next(at for at, cell in enumerate(row) if cell)
    names = filled(cells)
    is_title = any(":" in name for name in names)
    return len(cells) == len(row) and bool(names) and not (cells[start] or is_title)


def _sorted_in(rows: Sequence[Cells], first: int, others: Sequence[int]) -> int | None:
    """Where the header is, if the first row is plainly data and a later one plainly names."""
    values = _values(rows[first])
    if len(values) < 2:
        return None
    for at in others:
        rest = [*rows[first + 1 : at], *rows[at + 1 :]]
        if values <= named_values(rows[at], [rows[first], *rest]):
            _, unlike = likeness(rows[first], column_kinds(rest))
            return None if unlike else at
    return None


def named_values(header: Cells, rows: Sequence[Cells]) -> set[int]:
    """The columns in which `header` has a name, and `rows` only numbers, dates or addresses."""
    if not could_be_names(header):
        return set()
    columns = zip(header, column_kinds(rows[:_COMPARED_ROWS]), strict=False)
    return {
        at for at, (name, kinds) in enumerate(columns) if name and kinds and "text" not in kinds
    }


def _values(cells: Cells) -> set[int]:
    """Where a row holds what is unlikely to be a column's name."""
    return {
        at
        for at, cell in enumerate(cells)
        if cell and cell_kind(cell) != "text" and not YEAR.fullmatch(cell)
    }


def refuse_if_data(header: Cells, below: Sequence[Cells], line: int, above: Cells = ()) -> None:
    """A row of data would be lost as the columns' names. `above` is the line just before it."""
    if names := names_among(header, below):
        raise PermanentError(
            f"Line {line} may be data, since {','.join(filled(names))[:80]!r} below it looks like "
            f"a header that was sorted with the rows. Move that to the top or, if line {line} is "
            "the header, set header=true."
        )
    if value := _data_cell(header, below):
        raise PermanentError(
            f"Line {line} has values such as {value[:40]!r} where the columns' names should be. "
            "If the file has no header, set header=false. If that is its header, set header=true."
        )
    if not any(header) or not _leaves_start_blank(above, header) or shows_names(header, below):
        return
    last = max(at for at, cell in enumerate(header) if cell)
    if (above[last] or len(filled(above)) > 1) and not _values(header):  # Not a centred title.
        raise PermanentError(
            f"Line {line - 1} may be a header that leaves most columns without a name, or a title "
            f"above the header on line {line}. If it is the header, give each column a name. If "
            "it is a title, set header=true."
        )


def _data_cell(cells: Cells, below: Sequence[Cells]) -> str | None:
    """One that shows the row to be data."""
    if _is_indexed(cells) and all(row and row[0] for row in below):  # A matrix.
        return None
    values = [str(cells[at]) for at in sorted(_values(cells))]
    if values and not _is_scale(values):
        alike, unlike = likeness(cells, column_kinds(below[:_COMPARED_ROWS]))
        if (alike and not unlike) or (not below and "number" in map(cell_kind, values)):
            return values[0]
    return sign_of_data(cells, below)


def _is_scale(values: Sequence[str]) -> bool:
    """Numbers that name columns, such as months or sizes, rise or count from left to right."""
    try:
        steps = [after - before for before, after in pairwise(map(float, values))]
    except ValueError:
        return False
    if max(steps.count(1), steps.count(-1)) >= max(len(steps) - 1, _COUNTING_BEYOND_CHANCE):
        return True  # Ratings count down, and weeks start again with the year.
    is_even = steps == [1] or (len(steps) > 1 and len(set(steps)) == 1)
    return min(steps, default=0) > 0 and (is_even or len(values) >= _RISING_BEYOND_CHANCE)


def distinct_names(header: Cells, below: Sequence[Cells]) -> list[str | None]:
    """A name for each column, or None for one that has neither a name nor values."""
    used = [any(column) for column in zip_longest(header, *below)]
    names: list[str | None] = []
    taken = set()
    for at, cell in enumerate(header):
        name = f"column {at + 1}" if cell is None and used[at] else cell
        while name is not None and name in taken:
            name += f" (column {at + 1})"
        names.append(name)
        taken.add(name)
    return names


def match_names(
    header: Cells, required: Sequence[str], optional: Sequence[str], others: bool = False
) -> list[str | None]:
    """The expected name of each cell, or None where it is empty."""
    expected = [*required, *optional]
    cells = [cell or "" for cell in header]
    if others:  # Named by position, as two of them may be spelt alike.
        known = {*map(loose, expected), ""}
        cells = [cell if loose(cell) in known else f"#{at}" for at, cell in enumerate(cells, 1)]
        expected += [cell for cell in cells if loose(cell) not in known]
    by_loose_name = {loose(name): name for name in expected}
    names = [cell if cell in expected else by_loose_name.get(loose(cell)) for cell in cells]
    found = {
        "unknown": [c.strip() for c, n in zip(cells, names, strict=True) if loose(c) and not n],
        "missing": [name for name in required if name not in names],
        "repeated": [name for name in expected if names.count(name) > 1],
    }
    faults = [
        f"{fault} column{'s' * (len(culprits) > 1)} {', '.join(map(repr, culprits))}"
        for fault, culprits in found.items()
        if culprits
    ]
    if faults:
        raise PermanentError(
            f"The header does not fit: {'; '.join(faults)}. The columns are {', '.join(expected)}."
        )
    return names


def header_starts(header: Cells) -> set[str | None]:
    """The cells with which a repeat of the header may begin: in any order, or after a BOM."""
    marked = (f"\ufeff{quote}{name}{quote}" for name in header if name for quote in ("", '"'))
    return {header[0], *filter(None, header), *marked} if header else set()
