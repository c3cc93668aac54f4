"""Settles a column's decimal mark, date order and currency from its own values."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from shared.data.dates import DATE_ORDERS, DateOrder, GivenOrder, parse_timestamp
from shared.data.fitting import shown
from shared.data.numbers import DECIMAL_MARKS, DecimalMark, currency_of, parse_number, unit_name
from shared.data.short_years import Century, with_full_year
from shared.data.value_format import ValueFormat
from shared.errors import PermanentError

Choice = TypeVar("Choice")

_REMEMBERED_VALUES = 20_000
_POINTED = ("$", "£", "₹", "¥")  # $1,250 is over a thousand dollars.


class AmbiguousError(PermanentError):
    """A column reads two ways, so the fault is its file's and no single row's."""


def reads_as_number(text: str) -> bool:
    return any(_amount(text, mark) is not None for mark in DECIMAL_MARKS)


def any_timestamp(text: str) -> str | None:
    """As `parse_timestamp`, in the first order that reads it."""
    return next(filter(None, (parse_timestamp(text, order) for order in DATE_ORDERS)), None)


def marks_needed(values: Iterable[str]) -> set[DecimalMark]:
    """Each decimal mark without which some value is not a number."""
    return _needed(values, _amount, DECIMAL_MARKS)


def orders_needed(values: Iterable[str]) -> set[DateOrder]:
    """Each order without which some value is not a date."""
    return _needed(values, parse_timestamp, DATE_ORDERS)


def currencies_used(values: Iterable[str]) -> set[str]:
    found = {""}
    for value in values:
        if (currency := currency_of(value)) not in found and reads_as_number(value):
            found.add(currency)
    return set(map(unit_name, found - {""}))


def settled_format(
    name: str,
    marks: Collection[DecimalMark],
    orders: Collection[DateOrder],
    currencies: Collection[str],
    mark: DecimalMark | None,
    order: GivenOrder | None,
    *,
    expects_points: bool,
    century: Century | None,
) -> ValueFormat:
    """A value that reads two ways is read as the rest of its column is written."""

    def settle_mark(text: str) -> DecimalMark:
        if len(marks) == 1:
            return min(marks)
        if not marks and expects_points and ("," not in text or currency_of(text) in _POINTED):
            return "."
        raise _ambiguous(name, text, "decimals or thousands", 'decimal_mark to "." or ","')

    def settle_order(text: str) -> DateOrder:
        if len(orders) == 1:
            return min(orders)
        raise _ambiguous(name, text, "the day or the month first", "date_order to dmy or mdy")

    def check_currency() -> None:
        if len(currencies) > 1:
            raise ValueError(
                f"is in a column that mixes currencies ({', '.join(currencies)}); "
                "give the currency a column of its own"
            )

    def settle_year(text: str) -> str:
        full, year = with_full_year(text, century or Century(), is_year_first=order == "ymd")
        if year and any_timestamp(full):
            early = 1900 + year % 100
            remedy = "year_cutoff to the last year that two digits may mean, such as 2049"
            raise _ambiguous(name, text, f"the year {early} or {early + 100}", remedy)
        return full

    own = min(orders) if len(orders) == 1 else None if order == "ymd" else order
    years = settle_year if century else None
    return ValueFormat(mark, own, settle_mark, settle_order, check_currency, years)


def _amount(text: str, mark: DecimalMark) -> object:
    return parse_number(text, mark, currency_of(text))


def _needed(
    values: Iterable[str], parse: Callable[[str, Choice], object], choices: Sequence[Choice]
) -> set[Choice]:
    @lru_cache(_REMEMBERED_VALUES)
    def readable_with(value: str) -> list[Choice]:
        return [choice for choice in choices if parse(value, choice) is not None]

    return {readable[0] for readable in map(readable_with, values) if len(readable) == 1}


def _ambiguous(name: str, text: str, readings: str, remedy: str) -> AmbiguousError:
    return AmbiguousError(
        f"The column {name} is ambiguous: {shown(text)} could have {readings}, and its "
        f"other values don't settle which. Set the parameter {remedy}."
    )
