"""Reading a timestamp that is written in a .NET format, such as `dd/MM/yyyy HH:mm`."""

import re
from collections import Counter
from collections.abc import Callable

from shared.data.date_formats import CULTURES, Token, tokens_of
from shared.data.dates import date_parts, full_year
from shared.errors import UsageError

_FIELDS = {"y": "year", "M": "month", "d": "day", "H": "hour", "h": "hour", "m": "minute"}
_WORD = r"[^\W\d]{1,20}\.?"


def date_reader(pattern: str, culture: str) -> Callable[[str], str | None]:
    """Gives a text in ISO form, or None if it is not in that format."""
    tokens, known = tokens_of(pattern, CULTURES[culture or "en-US"])
    months = known.months.lower().split() + known.short_months.lower().split()
    pieces = list(map(_piece, tokens))
    fields = [name for name, _ in pieces if name]
    # Each field of varying width multiplies the ways in which a text can fail to match.
    counts = Counter(pieces)
    if any(count > 2 for (name, regex), count in counts.items() if name or regex == _WORD):
        raise UsageError("A date's format has one field more than twice. Correct the format.")
    matcher = re.compile("".join(regex for _, regex in pieces), re.IGNORECASE)

    def read(text: str) -> str | None:
        if not (found := matcher.fullmatch(text.strip())):
            return _in_order_of(fields, text)
        parts = dict(zip(fields, found.groups(""), strict=True))
        if "name" in parts:
            if parts["name"].lower() not in months:
                return None
            parts["month"] = str(months.index(parts["name"].lower()) % 12 + 1)
        year, hour = full_year(parts.get("year", "0001")), int(parts.get("hour", "0"))
        if "half" in parts:
            hour = hour % 12 + 12 * (parts["half"][0].upper() == "P")
        month, day, minute, second = (
            parts.get(name, first).zfill(2)
            for name, first in (("month", "1"), ("day", "1"), ("minute", "0"), ("second", "0"))
        )
        fraction = f".{parts.get('fraction', '')}".rstrip(".")
        zone = parts.get("zone", "")
        return f"{year:04}-{month}-{day}T{hour:02}:{minute}:{second}{fraction}{zone}"

    return read


def _in_order_of(fields: list[str], text: str) -> str | None:
    """A date that misses its format, as 3/4/2025 misses dd/MM/yyyy, still has the same order."""
    order = [name for name in fields if name in ("day", "month", "year")]
    if order[2:] != ["year"] or not (found := date_parts(text)) or "first" not in found.groupdict():
        return None
    day, month = found.group("first", "other")[:: 1 if order[0] == "day" else -1]
    time = found.string[found.end("year") :].upper()
    return f"{full_year(found['year']):04}-{month.zfill(2)}-{day.zfill(2)}{time}"


def _piece(token: Token) -> tuple[str, str]:
    """The name of what the token reads, if anything, and its regular expression."""
    if not token.field:
        return "", re.escape(token.text)
    letter, width = token.field[-1], len(token.field)
    if letter in "Md" and width > 2:
        return ("name", f"({_WORD})") if letter == "M" else ("", _WORD)
    if letter in _FIELDS or letter == "s":
        digits = "4" if width > 2 else "2" if width == 2 else "1,2"
        return _FIELDS.get(letter, "second"), rf"(\d{{{digits}}})"
    return {
        "f": ("fraction", rf"(\d{{{width}}})"),
        "F": ("fraction", r"\.?(\d{0,7})"),
        "t": ("half", "([AP]M?)"),
        "z": ("zone", r"([+-]\d\d?(?::\d\d)?)"),
        "K": ("zone", r"(Z|[+-]\d\d:\d\d|)"),
        "/": ("", "[/.]"),
        "g": ("", r"A\.D\."),
    }[letter]
