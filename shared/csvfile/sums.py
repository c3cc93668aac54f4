"""What the rows of a table add up to, for judging a row that may be their total."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest

from shared.csvfile.kinds import cell_kind, filled
from shared.csvfile.rows import Cells
from shared.data.numbers import DECIMAL_MARKS, DecimalMark, currency_of, parse_number

MOST_HELD = 10_000
"""The rows that are held in memory to judge one beside them."""

FEWEST_ADDENDS = 3
"""Fewer add up by chance, as the ids 1, 2 and 3 do."""
DURATION = re.compile(r"(\d{1,9}):([0-5]\d)(?::([0-5]\d))?")

_FAR_ABOVE = 1.5  # How many times its column's largest number a total is, if it is not the sum.
_SAMPLE = 3
_MOST_ROUNDING = 0.005  # The share of a sum by which its rows may be off, having been rounded.
_SUMMED_AT_ONCE = 500  # Holding more rows than this sets off the garbage collector.


@dataclass(frozen=True)
class Numbers:
    total: float
    least: float
    most: float

    def __add__(self, other: "Numbers") -> "Numbers":
        total = self.total + other.total
        return Numbers(total, min(self.least, other.least), max(self.most, other.most))


@dataclass
class ColumnSums:
    count: int = 0
    numbers: dict[tuple[int, DecimalMark], Numbers] = field(default_factory=dict)
    """By a column's position and the decimal mark that it is read with."""
    filled: Counter[int] = field(default_factory=Counter)
    zeros: Counter[int] = field(default_factory=Counter)
    last: Cells = ()
    first: Cells = ()

    def add(self, other: "ColumnSums") -> None:
        self.count += other.count
        self.filled += other.filled
        self.zeros += other.zeros
        self.first, self.last = self.first or other.first, other.last or self.last
        for key, more in other.numbers.items():
            self.numbers[key] = self.numbers[key] + more if key in self.numbers else more

    def gaps(self, cells: Cells) -> list[int]:
        """Where a row lacks a value that all of these have."""
        return [at for at, cell in enumerate(cells) if not cell and self.filled[at] == self.count]

    def addends(self, at: int) -> int:
        return self.filled[at] - self.zeros[at]

    def readings(self, cell: str, at: int) -> list[tuple[float, Numbers, float]]:
        """By each decimal mark: a cell's number, its column's, and half its last digit's unit."""
        return [
            (number, self.numbers[at, mark], _half_unit(cell, mark))
            for mark in DECIMAL_MARKS
            if (at, mark) in self.numbers and (number := _number(cell, mark)) is not None
        ]

    def is_sum(self, cell: str, at: int) -> bool:
        for number, column, half in self.readings(cell, at):
            drift = self.filled[at] * half * (half < 0.5)  # A count is exact.
            slack = max(min(drift, _MOST_ROUNDING * abs(column.total)), 0.0051)
            is_close = math.isclose(number, column.total, rel_tol=1e-11, abs_tol=slack)
            if is_close and ((number and column.total) or column.least < 0 < column.most):
                return True
        return False

    def is_proof(self, cell: str, at: int) -> bool:
        """Whether a sum is beyond chance, as 50 below 10, 20 and 20 is not."""
        return self.addends(at) >= FEWEST_ADDENDS * (1 if digits(cell) > 1 else 2)

    def is_largest(self, cell: str, at: int) -> bool:
        """By each decimal mark, whatever the signs."""
        return all(abs(n) > max(-each.least, each.most) for n, each, _ in self.readings(cell, at))

    def is_outsized(self, cell: str, at: int) -> bool:
        """Whether it is more like its column's sum than like any one of its numbers.

        It must be so by each decimal mark, since the wrong one reads only some of them.
        """
        are_large = [
            abs(number) > _FAR_ABOVE * max(-column.least, column.most)
            and 2 * abs(number) >= abs(column.total)
            for number, column, _ in self.readings(cell, at)
        ]
        return self.addends(at) >= FEWEST_ADDENDS and bool(are_large) and all(are_large)


class RowsAbove:
    """Adds rows up only now and then, which is many times as fast."""

    def __init__(self) -> None:
        self._sums = ColumnSums()
        self._recent: list[Cells] = []

    def append(self, cells: Cells) -> None:
        self._recent.append(cells)
        if len(self._recent) >= _SUMMED_AT_ONCE:
            self.sums()

    def sums(self) -> ColumnSums:
        if self._recent:
            self._sums.add(column_sums(self._recent))
            self._recent = []
        return self._sums

    def gaps(self, cells: Cells) -> list[int]:
        may_have = not all(cells) and any(cells) and self._sums.gaps(cells)
        return self.sums().gaps(cells) if may_have else []


def column_sums(rows: Sequence[Cells]) -> ColumnSums:
    found = ColumnSums(len(rows), first=rows[0], last=rows[-1]) if rows else ColumnSums()
    for at, column in enumerate(zip_longest(*rows)):
        values = filled(column)
        zeros = []
        for mark in DECIMAL_MARKS:
            if any(_number(value, mark) is not None for value in values[:_SAMPLE]):
                numbers = _numbers(values, mark)
                found.numbers[at, mark] = Numbers(sum(numbers), min(numbers), max(numbers))
                zeros.append(numbers.count(0))
        found.filled[at], found.zeros[at] = len(values), min(zeros, default=0)
    return found


def is_figure(cell: str) -> bool:
    return cell_kind(_without_percent(cell)) == "number"


def digits(cell: str) -> int:
    """Its significant ones. The more that agree with a sum or a mean, the less it is by chance."""
    return len(re.sub(r"\D", "", cell).strip("0"))


def own_cells(cells: Cells, before: Cells) -> dict[int, str]:
    """By position, without those that repeat the row before, as the name of its group would."""
    pairs = enumerate(zip_longest(cells, before))
    return {
        at: text
        for at, (cell, other) in pairs
        if cell and (text := cell.strip()) and text != (other or "").strip()
    }


def _without_percent(cell: str) -> str:
    return cell.rstrip().removesuffix("%").rstrip() if "%" in cell else cell


def _half_unit(cell: str, mark: DecimalMark) -> float:
    decimals = re.search(rf"[{mark}](\d+)", cell)
    return 0.5 * 0.1 ** len(decimals[1]) if decimals else 0.5


def _numbers(values: list[str], mark: DecimalMark) -> list[float]:
    if mark == "." or "." not in "".join(values):
        with suppress(ValueError):
            return list(map(float, values))
    return [_number(value, mark) or 0 for value in values]


def _number(cell: str, mark: DecimalMark) -> float | None:
    if ":" in cell and (time := DURATION.fullmatch(cell)):
        return int(time[1]) * 3600 + int(time[2]) * 60 + int(time[3] or 0)
    cell = _without_percent(cell)
    number = parse_number(cell, mark, currency_of(cell))
    return None if number is None else float(number)
