"""Numbers as spreadsheets and people write them, read exactly."""

import re
import unicodedata
from decimal import Decimal
from typing import Literal

DecimalMark = Literal[".", ","]
DECIMAL_MARKS: tuple[DecimalMark, ...] = (".", ",")
FLOAT_DIGITS = 15
"""A 64-bit float holds any number of this many digits."""
NOT_FINITE = ("NaN", "nan", "Infinity", "-Infinity", "inf", "-inf")


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    # Groups of three, or India's twos before the last three.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(
        rf"([+-]?)(?=[{mark}]?\d)({grouped}|\d*)(?:[{mark}](\d*))?([eE][+-]?\d{{1,3}})?", re.ASCII
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}

_CODES = (
    "AED AUD BRL CAD CHF CNY CZK DKK EUR GBP HKD HUF IDR ILS INR JPY KRW MXN MYR NGN NOK NZD PHP "
    "PLN RON RUB SAR SEK SGD THB TRY USD ZAR"
)
_SIGNS = "$£¥฿₠-⃀＄￡￥"
_CURRENCY = rf"[A-Z]{{0,2}}[{_SIGNS}]|{'|'.join(_CODES.split())}|Rs\.?|kr\.?|zł|Kč"
_CURRENCY_FIRST = re.compile(rf"[\s(+−-]*({_CURRENCY})")
_CURRENCY_LAST = re.compile(rf"\d\)?\s*({_CURRENCY})[\s)-]*$")
_USUAL_NAMES = {"EUR": "€", "GBP": "£", "INR": "₹", "PLN": "zł", "CZK": "Kč", "US$": "USD"}
_EXCEL_SCIENTIFIC = re.compile(r"-?[1-9](?:[.,](\d+))?E\+(\d\d)")
_FIRST_SHORTENED_EXPONENT = 11  # Excel shows up to 11 digits in full.

LOST_DIGITS = (
    "is a long number whose last digits Excel has dropped. Export it again from its source, with "
    "the column formatted as text"
)


def currency_of(text: str) -> str:
    """The currency's sign or code before or after a number, or "" if there is none."""
    match = _CURRENCY_FIRST.match(text) or _CURRENCY_LAST.search(text)
    return match[1] if match else ""


def unit_name(unit: str) -> str:
    """One name for EUR and €, or kg and (kg). A $ may be any dollar, so it is not USD."""
    unit = unicodedata.normalize("NFKC", unit).strip(" ()[].-")
    return _USUAL_NAMES.get(unit, unit)


def parse_number(text: str, mark: DecimalMark, currency: str = "") -> Decimal | None:
    """The number that `text` is when `mark` is the decimal mark, or None if it is not one.

    It may be an amount of `currency`, and of no other.
    """
    if currency and currency_of(text) == currency:
        before, _, after = text.partition(currency)
        text = before.strip() + after.strip()
        if text == "-":  # Zero, in Excel's accounting format.
            return Decimal(0)
    if not text.isascii():  # No-break spaces, full-width digits and the typographic minus.
        if any(unicodedata.category(character) == "No" for character in text):
            return None  # 10² is not 102.
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    text = text.strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    match = _PATTERNS[mark].fullmatch(text)
    if not match:
        return None
    sign, whole, fraction, exponent = match.groups("")
    if not whole.isdigit():
        whole = re.sub(r"\D", "", whole)
    return Decimal(f"{sign}{whole or 0}.{fraction}{exponent}")


def has_lost_digits(cell: str) -> bool:
    """Whether this is a long number as Excel shows it, and so saves it: 1.23457E+15."""
    match = _EXCEL_SCIENTIFIC.fullmatch(cell)
    if not match:
        return False
    return int(match[2]) >= max(_FIRST_SHORTENED_EXPONENT, len(match[1] or "") + 1)
