"""A workbook's sheet as rows of cells: each cell is text, of a class that tells its type."""

import datetime
import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import IO, Any

from shared.data.names import loose
from shared.data.numbers import FLOAT_DIGITS
from shared.disk import damage_as
from shared.errors import PermanentError
from shared.extras import need
from shared.formats.excel_binary import WORKBOOK, xls_formats, xlsb_formats
from shared.formats.excel_codes import NumberFormat
from shared.formats.excel_xml import CellFormats, Span, epoch_of, formatted_cells, unsaved_formula
from shared.formats.ods_xml import CONTENT, formats_and_spans
from shared.formats.packed import UnpackingLimit, open_zip

_NOTES = ("readme", "notes", "info", "about", "instructions", "cover")
_UNREADABLE = (
    "It is not a workbook that can be read ({why}). If it is text, set `format`. If it has a "
    "password, save it without one."
)


class NumberCell(str):
    """Written as in JSON."""


class AmountCell(NumberCell):
    """Its format shows a currency."""

    currency: str


class LongCell(NumberCell):
    """A whole number of more digits than the 15 that Excel keeps."""

    @property
    def is_exact(self) -> bool:
        """A program may write a 16th digit, where Excel would have left a zero."""
        return not self.endswith("0") and abs(int(self)) < 2**53


class BooleanCell(str):
    """true or false."""


class TimeCell(str):
    """A date, a time or both, in ISO form."""


class ErrorCell(str):
    """Such as #DIV/0!."""


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: Iterator[list[str | None]]
    """From the sheet's first row and column."""
    merged: list[Span]
    epoch: datetime.datetime | None = None
    """The day that it counts as 0, if that is known."""


def read_sheet(stream: IO[bytes], name: str | int | None, limit: UnpackingLimit) -> Sheet:
    """The sheet of that name or index, or else the only one with data. All of it is in memory."""
    if is_zip := zipfile.is_zipfile(stream):
        with open_zip(stream, limit):
            pass
    sheet, merged = _values_and_spans(stream, name)
    if not is_zip:
        return Sheet(sheet.name, _rows(sheet, xls_formats(stream, sheet.name)), merged)
    parts = zipfile.ZipFile(stream)
    if cell := unsaved_formula(parts, sheet.name):
        raise PermanentError(
            f"The formula in {cell} has no saved result, as when a program has written the "
            "workbook. Open it in Excel and save it, or have values written in place of formulas."
        )
    if CONTENT in parts.namelist():
        codes, merged = formats_and_spans(parts, sheet.name)
    elif WORKBOOK in parts.namelist():
        codes = xlsb_formats(parts, sheet.name)
    else:
        codes = formatted_cells(parts, sheet.name)
    return Sheet(sheet.name, _rows(sheet, codes), merged, epoch_of(parts))


def _values_and_spans(stream: IO[bytes], name: str | int | None) -> tuple[Any, list[Span]]:
    calamine = need("excel", "python_calamine")
    stream.seek(0)
    with (
        damage_as(PermanentError, _UNREADABLE, calamine.CalamineError),
        calamine.CalamineWorkbook.from_filelike(stream) as book,
    ):
        if isinstance(name, int):
            name = book.sheet_names[name] if 0 <= name < len(book.sheet_names) else f"#{name}"
        name = _named(book, name) if name else _only_one(book, calamine)
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, merged


def _named(book: Any, name: str) -> str:
    alike = [each for each in book.sheet_names if loose(each) == loose(name)]
    if name not in alike and len(alike) != 1:
        raise PermanentError(
            f"It has no sheet {name!r}, but {', '.join(book.sheet_names)}. Correct `sheet`."
        )
    return name if name in alike else str(alike[0])


def _only_one(book: Any, calamine: Any) -> str:
    about = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [s.name for s in about if s.visible == calamine.SheetVisibleEnum.Visible]
    if len(names) > 1:
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        widths = {sheet.name: sheet.width for sheet in sheets if sheet.height}
        tables = [name for name, width in widths.items() if width > 1 or loose(name) not in _NOTES]
        names = tables or list(widths) or names[:1]
    if len(names) != 1:
        listed = ", ".join(names or book.sheet_names)
        raise PermanentError(f"Several sheets hold data: {listed}. Set `sheet` to one of them.")
    return str(names[0])


def _rows(sheet: Any, codes: CellFormats) -> Iterator[list[str | None]]:
    if not sheet.height:
        return
    margin = [None] * sheet.start[1]
    for line, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True)):
        cells = [*margin, *map(_cell, row)]
        for at, formats in codes.items():
            if line in formats and at < len(cells):
                cells[at] = _formatted(cells[at], formats[line])
        yield cells


def _formatted(cell: str | None, form: NumberFormat) -> str | None:
    """A code is as Excel shows it, unless that would round it, or hide its lost digits."""
    if not isinstance(cell, NumberCell):
        return cell
    if isinstance(form, str):
        amount = AmountCell(cell)
        amount.currency = form
        return amount
    if not cell.removeprefix("-").isdigit() or (isinstance(cell, LongCell) and not cell.is_exact):
        return cell
    return cell if (shown := form.shown(int(cell))) == cell else shown


def _cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value or None
    if isinstance(value, bool):
        return BooleanCell(str(value).lower())
    if isinstance(value, int | float):
        text = _number(value)
        is_long = abs(value) >= 10**FLOAT_DIGITS and text.removeprefix("-").isdigit()
        return LongCell(text) if is_long else NumberCell(text)
    if isinstance(value, datetime.date | datetime.time):
        return TimeCell(value.isoformat())
    if isinstance(value, datetime.timedelta):
        hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
        return TimeCell(f"{'-' * (value.days < 0)}{hours:02}{str(rest)[1:]}")
    return ErrorCell(value.value)


def _number(value: float) -> str:
    """A formula's 0.30000000000000004 is 0.3, as Excel shows it. A third keeps all its digits."""
    if not math.isfinite(value):  # Only a program writes one.
        return str(Decimal(value))
    if value == int(value) and abs(value) < 1e16:
        return str(int(value))
    shown = f"{value:.15g}"
    text = shown if shown == f"{value:.13g}" else repr(value)
    return f"{Decimal(text):f}" if 1e-20 < abs(value) < 1e30 else text
