"""A sheet's column as text, with what only its cells' formats say. This imports pyarrow."""

from decimal import Decimal

import pyarrow as pa

from shared.csvfile.kinds import filled
from shared.csvfile.rows import Cells
from shared.data.batches import Origin, shown_name, text_field, with_unit
from shared.data.numbers import has_lost_digits, unit_name
from shared.data.settling import currencies_used
from shared.formats.excel import AmountCell, BooleanCell, LongCell, NumberCell, TimeCell


class SheetColumn:
    """Where bare numbers would mislead, they are spelt as in CSV, and meet the same checks."""

    def __init__(self) -> None:
        self.types: set[type] = set()
        self._bare: list[pa.Array] = []
        self._spelt: list[pa.Array] = []
        self._currencies: set[str] = set()
        self._has_exact_digits = False

    def add(self, cells: Cells) -> None:
        self.types |= (types := set(map(type, filled(cells))))
        self._bare.append(texts := pa.array(cells, pa.string()))
        if types & {AmountCell, LongCell}:
            texts = pa.array(map(_spelt, cells), pa.string())
            self._currencies |= {cell.currency for cell in cells if isinstance(cell, AmountCell)}
            self._has_exact_digits |= any(isinstance(c, LongCell) and c.is_exact for c in cells)
        self._spelt.append(texts)

    def finished(self, name: str, unit: str | None) -> tuple[pa.Field, list[pa.Array]]:
        """With an array for each call of `add`."""
        currencies = set(map(unit_name, self._currencies))
        if currencies and str in self.types:
            currencies |= currencies_used(
                t for each in self._bare for t in filled(each.to_pylist())
            )
        if len(currencies) > 1 or self._has_lost_digits():
            return with_unit(text_field(shown_name(name), "csv"), unit), self._spelt
        field = text_field(shown_name(name), self._origin())
        return with_unit(field, min(currencies, default=unit)), self._bare

    def _has_lost_digits(self) -> bool:
        """Beside fractions, a long number is a measurement."""
        if LongCell not in self.types or self._has_exact_digits:
            return False
        texts = (text for each in self._bare for text in filled(each.to_pylist()))
        return str in self.types or not any("." in text for text in texts)

    def _origin(self) -> Origin:
        """Text is read as in CSV, as a workbook often stores numbers and dates as text."""
        if self.types and all(issubclass(each, NumberCell | BooleanCell) for each in self.types):
            return "literal"
        return "string" if self.types == {TimeCell} else "csv"


def _spelt(cell: str | None) -> str | None:
    if isinstance(cell, AmountCell):
        return f"{cell.currency}{' ' * cell.currency[-1].isalpha()}{cell}"
    if isinstance(cell, LongCell):
        text = f"{Decimal(cell).normalize():E}"
        return text if has_lost_digits(text) else f"{Decimal(cell):.14E}"
    return cell
