"""Cuts lines of CSV into rows of cells, each with its line number."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from shared.errors import PermanentError

MAX_CELL_CHARACTERS = 10_000_000
END_OF_FILE = "\x1a"
"""Ctrl-Z, which DOS's `copy` and some mainframe exports put last."""

csv.field_size_limit(MAX_CELL_CHARACTERS)

Cells = Sequence[str | None]
"""An empty cell is None, and `""` is empty text."""
CsvRow = tuple[int, Cells, str]
"""The number of its first line, its cells, and its text."""
OnRow = Callable[[int, str, str], None]
"""Given the line number, the row as it came and the reason."""


def split_rows(
    lines: Iterable[str], delimiter: str, *, first_line: int = 1, trim: bool = True
) -> Iterator[CsvRow]:
    """Every row of lines read with `newline=""`. `trim` drops the space around unquoted values."""
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    number = first_line
    # Without `strict`, one stray quote would silently swallow the rows below it.
    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for values in reader:
            text = "".join(taken)
            cells: Cells = list(map(str.strip, values))
            if "" in cells:
                cells = [cell or None for cell in cells]
            if not trim or ('"' in text and cells != values):
                cells = _as_written(values, text, trim)
            yield number, cells or [None], text
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        span = f", in a quoted cell that runs on to line {number + len(taken) - 1}"
        raise PermanentError(
            f"Line {number}: the row is not valid CSV ({error}{span * (len(taken) > 1)}). Take "
            "out any stray quote. A quoted value must end with a quote just before the delimiter, "
            'and a quote inside it is written twice ("").'
        ) from None


def line_count(text: str) -> int:
    return len(re.findall(r"\r\n?|\n", text.rstrip("\r\n"))) + 1


def _as_written(values: list[str], text: str, trim: bool) -> Cells:
    """The csv module doesn't tell which values were in quotes, so find each in the row's text."""
    cells: list[str | None] = []
    end = -1
    for value in values:
        start = at = end + 1
        while text.startswith(" ", at):
            at += 1
        if text.startswith('"', at):
            end = at + len(value) + value.count('"') + 2
            cells.append(value)
        else:
            end = at + len(value)
            cells.append((value.strip() if trim else text[start:end]) or None)
    return cells
