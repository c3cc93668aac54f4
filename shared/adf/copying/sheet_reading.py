"""An Excel dataset's sheet and range, as columns of text."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import pyarrow as pa

from shared.adf.copying.spec import FileFormat
from shared.errors import UsageError
from shared.formats.excel import BooleanCell, TimeCell, read_sheet
from shared.formats.excel_xml import column_number
from shared.formats.packed import UnpackingLimit

_CELL = re.compile(r"\$?([A-Z]{0,3})\$?(\d{0,7})")


def sheet_blocks(
    stream: IO[bytes], size: int, given: FileFormat
) -> Iterator[tuple[list[pa.Array], list[Any]]]:
    """Without a range, the table starts at the first row and column that hold anything."""

    def text(cell: str | None) -> str | None:
        if isinstance(cell, TimeCell):
            return cell.replace("T", " ")
        return cell.title() if isinstance(cell, BooleanCell) else cell and str(cell)

    sheet = read_sheet(stream, given.sheet_name or given.sheet_index, UnpackingLimit(size))
    first, _, last = given.range.upper().strip().partition(":")
    (left, top), (right, bottom) = _corner(first), _corner(last)
    within = islice(sheet.rows, max(top - 1, 0), bottom or None)
    cut = (row[max(left - 1, 0) : right or None] for row in within)
    columns = list(zip(*(row for row in cut if any(row)), strict=True))
    while columns and not left and not any(columns[0]):
        del columns[0]
    if columns:
        yield [pa.array(list(map(text, column)), pa.string()) for column in columns], []


def _corner(cell: str) -> tuple[int, int]:
    """Its column and row, from 1. Each is 0 if it is left out."""
    if not (found := _CELL.fullmatch(cell)):
        raise UsageError(f"{cell} is not a cell. Write the range as A3:H5, or as A3.")
    return column_number(found[1].encode()), int(found[2] or 0)
