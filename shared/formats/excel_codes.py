"""Number formats that add to a number's meaning: a currency, or the zeros of the postcode 02134."""

import re
from dataclasses import dataclass

from shared.data.numbers import currency_of

# An optional prefix, then digits and the signs that group them. A bare dot is a decimal point.
_CODE = re.compile(
    r'(?:"[A-Za-z][A-Za-z/_-]*"|\\[A-Za-z(]|\\?-|\()*'
    r'[0#](?:[0#]|\\?[- ()]|\\[./]|"[- ()./]+")*(?<=[0#])'
)


@dataclass(frozen=True)
class CodeFormat:
    pattern: str
    """With no quotes or escapes: 0 and # stand for digits."""
    digits: int
    """The fewest that it shows."""
    negative: "CodeFormat | None" = None

    def shown(self, number: int) -> str:
        if number < 0:
            return self.negative.shown(-number) if self.negative else str(number)
        digits = list(str(number).zfill(self.digits))
        first = min(at for at, sign in enumerate(self.pattern) if sign in "0#")
        rest = [
            "".join(digits[-1:] and digits.pop()) if sign in "0#" else sign
            for sign in reversed(self.pattern[first + 1 :])
        ]
        return "".join([self.pattern[:first], *digits, *reversed(rest)])


NumberFormat = CodeFormat | str
"""A code's, or a currency's sign."""


def number_format(format_code: str) -> NumberFormat | None:
    return _code_format(format_code) or _currency(format_code) or None


def _currency(format_code: str) -> str:
    shown = re.sub(r"\[\$([^]-]*)[^]]*]", r"\1", format_code.partition(";")[0])  # As in [$€-407].
    shown = re.sub(r'\[[^]]*]|[_*].|["\\]', "", shown)  # Colours, padding and quotes.
    return currency_of(re.sub(r"General|[0#?][0#?.,]*", "1", shown))


def _code_format(format_code: str) -> CodeFormat | None:
    """None unless it can show leading zeros."""
    positive, _, others = format_code.partition(";")
    negative = others.partition(";")[0] if others not in ("", "@") else f"-{positive}"
    # Where only brackets or a colour show that a number is negative, it stays a number.
    return _section(positive, _section(negative) if negative.lstrip("\\")[:1] == "-" else None)


def _section(code: str, negative: CodeFormat | None = None) -> CodeFormat | None:
    if not _CODE.fullmatch(code):
        return None
    pattern = re.sub(r'["\\]', "", code)
    digits = len(re.sub(r"[^0#]", "", pattern).lstrip("#"))
    return CodeFormat(pattern, digits, negative) if digits > 1 else None
