"""Streams the rows of a CSV file, as text: its layout found, and each row checked."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import methodcaller

from shared.csvfile.checks import holds_rows, is_trailer
from shared.csvfile.header import distinct_names, header_starts, match_names
from shared.csvfile.kinds import filled
from shared.csvfile.layout import HEADER_SEARCH_LINES, Layout, find_layout, header_on_top
from shared.csvfile.rows import END_OF_FILE, Cells, CsvRow, OnRow, split_rows
from shared.csvfile.totals import without_totals
from shared.errors import PermanentError


@dataclass(frozen=True)
class CsvTable:
    names: list[str]
    """In the file's order."""
    layout: Layout
    rows: Iterator[CsvRow]
    """Each row's cells are in the order of `names`."""
    places: Sequence[str | None] = ()
    """The name of each of a row's cells as it is written, or None where there is no column."""
    is_exact: bool = False
    """Whether it keeps the space around its values."""
    every_row: bool = False
    """Whether each row is data, even one that is empty or looks like a total."""


def _refuse(line: int, text: str, reason: str) -> None:
    raise PermanentError(f"Line {line}: {reason}")


def ignore_row(line: int, text: str, reason: str) -> None:
    pass


def read_rows(
    text: Iterable[str],
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    others: bool = False,
    delimiter: str | None = None,
    on_skipped: OnRow = ignore_row,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields (line number, {expected name: cell}) from lines read with `newline=""`.

    The file must have every one of `columns`, and may have those in `optional`. Any other
    column is refused or, with `others`, named by its position, as `#4`. An empty cell is "".
    """
    table = read_table(
        text, columns, optional=optional, others=others, delimiter=delimiter, on_skipped=on_skipped
    )
    for line, cells, _ in table.rows:
        yield line, {name: cell or "" for name, cell in zip(table.names, cells, strict=True)}


def read_table(
    text: Iterable[str],
    columns: Sequence[str] = (),
    *,
    optional: Sequence[str] = (),
    others: bool = False,
    delimiter: str | None = None,
    has_header: bool | None = True,
    every_row: bool = False,
    on_bad_row: OnRow = _refuse,
    on_skipped: OnRow = ignore_row,
) -> CsvTable:
    """As `read_rows`, but an empty cell is None, and no columns need be given.

    With none given, a plain file keeps the space around its values. `on_skipped` is told of rows
    that are not data, such as totals. With `every_row` there are none, and no titles either.
    """
    lines = filter(None, map(methodcaller("rstrip", END_OF_FILE), text))
    top = list(islice(lines, HEADER_SEARCH_LINES))
    if top:
        top[0] = top[0].removeprefix("\ufeff")
    required = [name for name in columns if name not in optional]
    expected = [*required, *optional]
    if not any(line.strip() for line in top):
        if expected or any(line.strip() for line in lines):
            needs = f": {', '.join(required)}" if required else ""
            raise PermanentError(f"The file is empty, or its top is. It needs a header row{needs}.")
        return CsvTable([], Layout(delimiter or ",", [], 0, "\n", True, []), iter(()))
    if every_row and has_header is not False:
        layout = header_on_top(top, delimiter)
    else:
        layout = find_layout(top, delimiter, expected, has_header)
    if expected:
        names = match_names(layout.header, required, optional, others)
    else:
        names = distinct_names(layout.header, layout.sample)
    exact = layout.is_plain and not expected
    body = chain(top[layout.header_end :], lines)
    rows = split_rows(body, layout.delimiter, first_line=layout.header_end + 1, trim=not exact)
    if every_row:
        rows = without_blank_lines(rows, layout)
    else:
        rows = without_totals(checked(rows, layout, exact, on_skipped), on_skipped, on_bad_row)
    named = [name for name in names if name is not None]
    rows = under_names(rows, names, layout.delimiter, on_bad_row)
    return CsvTable(named, layout, rows, names, exact, every_row)


def without_blank_lines(rows: Iterator[CsvRow], layout: Layout) -> Iterator[CsvRow]:
    """Such a line is a row only in a file of one column."""
    return (row for row in rows if len(layout.header) == 1 or row[2].strip("\r\n"))


def checked(
    rows: Iterator[CsvRow], layout: Layout, is_exact: bool, on_skipped: OnRow
) -> Iterator[CsvRow]:
    """Without empty rows, trailers and repeated headers. It raises where quotes join rows."""
    header, width, line_end = layout.header, len(layout.header), layout.line_end
    starts = header_starts(header)
    for row in rows:
        line, cells, text = row
        if '"' in text and holds_rows(cells, layout) and not _is_all_quoted(cells, text):
            raise PermanentError(
                f"Line {line}: a quoted cell holds what look like whole rows, down to line "
                f"{line + text.rstrip().count(line_end)}. Take out the stray quotes. If the "
                "cell is meant to hold those lines, put quotes around every cell of its row, or "
                "save the file with Excel."
            )
        if cells and cells[0] in starts and width > 1 and _is_header(cells, header, line):
            on_skipped(line, text, "It repeats the header.")
        elif len(cells) == 1 and (width > 1 or not layout.is_plain) and is_trailer(cells):
            on_skipped(line, text, "It marks the end of the rows.")
        elif (any(cells) and not text.isspace()) or (is_exact and width == 1 and '"' in text):
            yield row
        elif is_exact and len(cells) == width:
            on_skipped(line, text, "It is empty.")


def _is_header(cells: Cells, header: Cells, line: int) -> bool:
    """That of a second file, which was joined to the first."""
    first = cells[0] and cells[0].removeprefix("\ufeff").strip('"')
    names = [cells[0] if cells[0] in header else first, *cells[1:]]
    if names == list(header):
        return True
    if Counter(names) == Counter(header):
        raise PermanentError(
            f"Line {line} repeats the header in another order, as where two files were joined. "
            "Save the rows from that line on as a file of their own."
        )
    return False


def under_names(
    rows: Iterator[CsvRow], names: Sequence[str | None], delimiter: str, on_bad_row: OnRow
) -> Iterator[CsvRow]:
    """The rows that fit the header, each with only the cells that have a name."""
    named = [position for position, name in enumerate(names) if name is not None]
    width = len(names)
    for row in rows:
        line, cells, text = row
        if len(cells) == width == len(named):
            yield row
        elif len(cells) <= max(named, default=0):
            on_bad_row(line, text, f"The row has {len(cells)} of the header's {width} cells.")
        elif stray := [cell for at, cell in enumerate(cells) if cell and at not in named]:
            reason = (
                f"{stray[0][:40]!r} is under no column name. "
                f"Put quotes around a value that holds {delimiter!r}."
            )
            on_bad_row(line, text, reason)
        else:
            yield line, [cells[position] for position in named], text


def _is_all_quoted(cells: Cells, text: str) -> bool:
    """As a program writes a row, and as two stray quotes can't make one."""
    values = filled(cells)
    around = text.count('"') - 2 * sum(value.count('"') for value in values)
    return len(values) > 1 and around >= 2 * len(values)
