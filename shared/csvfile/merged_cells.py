"""A cell that is merged down over rows belongs to each, but an amount must not be doubled."""

import re
from collections.abc import Iterable, Iterator, Sequence

from shared.csvfile.kinds import filled
from shared.csvfile.rows import Cells, CsvRow
from shared.csvfile.sums import column_sums
from shared.data.columns import Kind
from shared.data.names import CODE_NAMES, MAY_BE_CODE_NAMES, words_of
from shared.data.settling import reads_as_number
from shared.errors import PermanentError
from shared.formats.excel import AmountCell, NumberCell
from shared.formats.excel_xml import Span

_ID_NAME = re.compile(
    r"(?:id|(?:date|year) of) .*|(?!total number).*"
    rf"(?:\b(?:id|key|no|num|number|ref|{'|'.join(sorted(CODE_NAMES))})|code|nr|nummer)"
)
# With a figure, as in `VAT 20%`, the name states the rate and the column holds amounts.
_RATE_NAME = re.compile(
    r"(?i)\D*(?:(?:vat|tax|exchange|fx|interest|discount)[ _]?rate|percent(?:age)?|pct|%)\W*"
)
# Numbers under these are ids or periods, unless the name is like `cost per order`.
_THING_NAME = re.compile(
    r".*\b(?:order|invoice|po|customer|client|supplier|vendor|employee|student|product|store|branch"
    r"|dept|department|region|group|batch|line|zip|phone|year|quarter|month|week|period|date"
    rf"|{'|'.join(sorted(MAY_BE_CODE_NAMES))})(?:id|no)?"
)
# These have an amount as well as a number, so only the values can tell.
_DOCUMENT_NAME = re.compile(r".*\b(?:order|invoice|po)")
_LONG_ID_DIGITS = 5
_FEWEST_IN_ORDER = 4
_AMOUNT_NAME = re.compile(
    r"\b(?:amount|amt|(?:sub)?total|sum|value|price|cost|fee|charge|freight|shipping|postage|tax"
    r"|vat|discount|paid|payment|balance|budget|revenue|profit|salary|rent|qty|quantity|count"
    r"|weight|volume|net|gross|of|per|this|last|to)\b|[^su]s$"
)
_CODE = re.compile(r"0\d+|[A-Za-z]+[-/]?\d+")


class MergedDown:
    def __init__(
        self, merged: Sequence[Span], header: Cells, first_line: int, given: dict[str, Kind]
    ) -> None:
        self._header, self._given = header, given
        self._starts: dict[int, list[tuple[int, int]]] = {}
        self._values: dict[int, dict[int, str]] = {}
        for (top, left), (bottom, _) in merged:
            if bottom > top >= first_line - 1 and left < len(header):
                self._starts.setdefault(top + 1, []).append((left, bottom + 1))

    def noting(self, rows: Iterable[CsvRow]) -> Iterator[CsvRow]:
        """It sees every row, as the one with the value may be left out."""
        rows = list(rows) if self._starts else rows
        columns = {at for starts in self._starts.values() for at, _ in starts}
        labels = {at for at in columns if self._holds_labels(at, rows)}
        for line, cells, text in rows:
            for at, last in self._starts.get(line, ()):
                if (value := cells[at]) and (at in labels or not _is_number(value)):
                    for later in range(line + 1, last + 1):
                        self._values.setdefault(later, {})[at] = value
            yield line, cells, text

    def filled_in(self, row: CsvRow) -> CsvRow:
        line, cells, text = row
        if not (values := self._values.pop(line, None)):
            return row
        return line, [cell or values.get(at) for at, cell in enumerate(cells)], text

    def _holds_labels(self, at: int, rows: Iterable[CsvRow]) -> bool:
        """Whether a column's numbers say what their rows are about, and are not to be added up."""
        name = self._header[at] or ""
        values = [value for value in filled([cells[at] for _, cells, _ in rows]) if value != name]
        if (kind := self._given.get(name)) in ("text", "decimal", "float"):
            return kind == "text"
        if any(isinstance(value, AmountCell) for value in values):
            return False
        words = words_of(name.replace("#", " no "))
        if _ID_NAME.fullmatch(words) or _RATE_NAME.fullmatch(name):
            return True
        if _AMOUNT_NAME.search(words):
            return False
        numbers = list(filter(_is_number, values))
        if len(set(values).difference(numbers)) > len(numbers):
            return True  # As with titles of which one is 1984. Many an n/a counts as one word.
        if not all(number.strip().isdigit() for number in numbers):
            return False
        if any(map(_CODE.fullmatch, values)):
            return True
        if numbers and _DOCUMENT_NAME.fullmatch(words):
            return self._holds_serials(at, list(map(int, numbers)), rows)
        is_first = not any(self._header[:at]) and not any(any(row[1][:at]) for row in rows)
        return is_first or bool(_THING_NAME.fullmatch(words))

    def _holds_serials(self, at: int, numbers: list[int], rows: Iterable[CsvRow]) -> bool:
        """Serial numbers count up or are long, where amounts are scattered or round."""
        by_line = {line: cells for line, cells, _ in rows}
        groups = [
            (str(by_line[top][at]), column_sums([by_line.get(n, ()) for n in range(top, last + 1)]))
            for top, starts in self._starts.items()
            for left, last in starts
            if left == at and top in by_line
        ]
        others = set(range(len(self._header))) - {at} if max(numbers) > 9 else ()  # 1 + 1 is 2.
        if any(all(sums.is_sum(cell, other) for cell, sums in groups) for other in others):
            return False  # Each is the total of its own rows.
        is_each_once = len(dict(groups)) == len(groups)
        if _are_long_serials(numbers) or (is_each_once and _count_up(list(dict.fromkeys(numbers)))):
            return True
        name = self._header[at]
        raise PermanentError(
            f"The column {name} has numbers such as {numbers[0]} in cells that are merged over "
            f"several rows. If they are ids, set `types` to {name}=text, and each row gets one. If "
            f"they are amounts, set it to {name}=decimal(18,2), and only the first row does."
        )


def _are_long_serials(numbers: list[int]) -> bool:
    least, most = min(numbers), max(numbers)
    if len(str(least)) >= _LONG_ID_DIGITS and len(str(least)) == len(str(most)):
        return any(number % 10 for number in numbers)
    is_close = most - least <= max(10 * len(numbers), least // 10)
    return least > 1000 and is_close and any(number % 5 for number in numbers)


def _count_up(numbers: list[int]) -> bool:
    """Small amounts lie close together too, but seldom in a run with few gaps, or in order."""
    span, count = max(numbers) - min(numbers) + 1, len(numbers)
    is_in_order = count >= _FEWEST_IN_ORDER and numbers == sorted(numbers)
    return 1 < span <= (10 * count if is_in_order else count + count // 3)


def _is_number(cell: str) -> bool:
    """A workbook often stores numbers as text."""
    return isinstance(cell, NumberCell) or (type(cell) is str and reads_as_number(cell.strip()))
