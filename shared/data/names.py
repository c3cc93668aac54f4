"""Matching the names of columns and keys as people write them."""

import re
import unicodedata
from collections.abc import Callable, Iterable

NO_BREAK_SPACES = "[\xa0\u2007\u202f]"


def loose(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff]", "", unicodedata.normalize("NFKC", name)).casefold()


def matching(name: str, names: list[str]) -> str | None:
    """The same name or else the only one that differs just in case, spaces and underscores."""
    if name in names:
        return name
    alike = [each for each in names if loose(each) == loose(name)]
    return alike[0] if len(alike) == 1 else None


def recased(text: str, change: Callable[[str], str]) -> str:
    """One character for each, as in .NET and T-SQL, where ß has no capital."""
    if text.isascii():
        return change(text)
    return text.translate({ord(each): change(each) for each in set(text) if len(change(each)) == 1})


def tidy(text: str) -> str:
    """Without the differences that nobody can see: outer spaces, no-break spaces, Unicode form."""
    return unicodedata.normalize("NFC", re.sub(NO_BREAK_SPACES, " ", text)).strip()


def tidy_name(name: str, others: Iterable[str]) -> str:
    """As it came, if it would otherwise be empty, or the same as another of its file's names."""
    if (tidied := tidy(name)) in (name, ""):
        return name
    return name if any(other != name and tidy(other) == tidied for other in others) else tidied
