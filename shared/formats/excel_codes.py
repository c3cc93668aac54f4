"""Number formats that make a code of a whole number, as 00000 makes a postcode of 2134."""

import re
from dataclasses import dataclass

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

    def shown(self, number: int) -> str:
        digits = list(str(number).zfill(self.digits))
        first = min(at for at, sign in enumerate(self.pattern) if sign in "0#")
        rest = [
            "".join(digits[-1:] and digits.pop()) if sign in "0#" else sign
            for sign in reversed(self.pattern[first + 1 :])
        ]
        return "".join([self.pattern[:first], *digits, *reversed(rest)])


def code_format(format_code: str) -> CodeFormat | None:
    """None unless it can show leading zeros."""
    for_positive = format_code.partition(";")[0]
    if not _CODE.fullmatch(for_positive):
        return None
    pattern = re.sub(r'["\\]', "", for_positive)
    digits = len(re.sub(r"[^0#]", "", pattern).lstrip("#"))
    return CodeFormat(pattern, digits) if digits > 1 else None
