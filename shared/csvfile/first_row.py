"""Whether a row of text names the columns or is data, by how it compares with the rows below."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from shared.csvfile.kinds import cell_kind, filled
from shared.csvfile.rows import Cells

YEAR = re.compile(r"(?:19|20)\d\d")

_YEARS_BEYOND_CHANCE = 3
_HEXADECIMAL = re.compile(r"[\da-f-]{16,}", re.IGNORECASE)
_BOOLEANS = {"true", "false"}
_NO_VALUE = {"NULL", r"\N", "N/A", "#N/A"}
# A list of a table's columns has such names among its values too.
_USUAL_NAME = re.compile(
    r"(?:.*[ _.])?(name|id|key|value|type|code|field|column|label|title|description|text|word"
    r"|status|category|city|country|email|notes?|comments?)",
    re.IGNORECASE,
)


def shows_names(cells: Cells, below: Sequence[Cells]) -> bool:
    """Whether a cell is a usual name for a column, or is unlike every value in its own."""
    return any(
        _USUAL_NAME.fullmatch(cell) or _stands_out(cell, filled(column))
        for cell, column in _columns(cells, below)
    )


def sign_of_data(cells: Cells, below: Sequence[Cells]) -> str | None:
    """A cell that is like the values in its column, unless another shows that they are names."""
    alike = next((cell for cell, column in _columns(cells, below) if _belongs(cell, column)), None)
    return None if alike is None or shows_names(cells, below) else alike


def names_among(cells: Cells, below: Sequence[Cells]) -> Cells | None:
    """The only row that has usual names for columns, if it has several and `cells` shows none."""
    named = [(row, words) for row in below if (words := _usual_words(row))]
    if len(named) != 1 or len(named[0][1]) < 2 or shows_names(cells, below):
        return None
    return named[0][0]


def _usual_words(cells: Cells) -> set[str]:
    """Mexico City and Kansas City have one between them."""
    return {found[1].lower() for cell in filled(cells) if (found := _USUAL_NAME.fullmatch(cell))}


def _columns(cells: Cells, below: Sequence[Cells]) -> list[tuple[str, Cells]]:
    """Each cell with those below it, but for repeats of the whole row, as in joined files."""

    def tidied(row: Cells) -> list[str | None]:
        return [cell and cell.strip('\ufeff" ') for cell in row]

    own = Counter(filled(tidied(cells)))
    rows = [row for row in map(tidied, below) if own.total() == 1 or Counter(filled(row)) != own]
    return [(cell, column) for cell, *column in zip_longest(tidied(cells), *rows) if cell]


def _belongs(cell: str, column: Cells) -> bool:
    values = filled(column)
    if YEAR.fullmatch(cell):
        return len(values) >= _YEARS_BEYOND_CHANCE and all(map(YEAR.fullmatch, values))
    if not values or cell_kind(cell) != "text":
        return False
    if cell in values:  # A survey's tick box has its own name or nothing.
        return set(values) != {cell} or len(values) == len(column)
    if {each.lower() for each in (cell, *values)} <= _BOOLEANS:
        return True
    if _shared_shape(values) != _shape(cell):
        return False
    # Q1 may well name a column of A2 and B3.
    is_long = sum(map(str.isdigit, cell)) > 1
    return is_long or len({re.sub(r"\d", "", each) for each in (cell, *values)}) == 1


def _stands_out(cell: str, values: list[str]) -> bool:
    if cell in _NO_VALUE:
        return False
    if YEAR.fullmatch(cell):
        return bool(values) and not any(map(YEAR.fullmatch, values))
    if (
        cell_kind(cell) == "text"
        and len(values) > 1
        and _shared_shape(values) not in (None, _shape(cell))
    ):
        return not any(map(str.isdigit, cell))
    return bool(values) and cell_kind(cell) not in map(cell_kind, values)


def _shared_shape(values: list[str]) -> str | None:
    """That of codes, which have a digit, if all have the same."""
    shape = _shape(values[0])
    return shape if "9" in shape and all(_shape(value) == shape for value in values) else None


def _shape(text: str) -> str:
    """AB-102 is AA-9. Small letters stay, so that col1 is unlike val1."""
    if _HEXADECIMAL.fullmatch(text):
        return re.sub(r"\w", "9", text)
    return re.sub(r"\d+", "9", re.sub(r"[A-Z]", "A", text))
