"""Matching the names of columns and keys as people write them."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterable
from functools import lru_cache

NO_BREAK_SPACES = "[\xa0\u2007\u202f]"
PLAIN_CHARACTERS = (
    " -~\xa1-\u02ff\u0388-\u0482\u05d0-\u05ea\u0621-\u064a"
    "\u3041-\u3096\u30a1-\u30ff\u4e00-\u9fff\uac00-\ud7a3"
)
"""Ranges of the commonest scripts. From a text of only these, `tidy` takes only outer spaces."""
CODE_NAMES = {"version", "ver", "revision", "chapter", "clause", "wbs", "code", "sku"}
MAY_BE_CODE_NAMES = {"release", "section", "account", "acct", "item", "step", "task", "no", "ref"}
_REMEMBERED_NAMES = 10_000


def loose(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff]", "", unicodedata.normalize("NFKC", name)).casefold()


@lru_cache(_REMEMBERED_NAMES)
def column_key(name: str) -> str:
    """As `loose`, but a break between digits counts: q1_1 and q11 are two questions."""
    return "_".join(map(loose, re.split(r"(?<=\d)[\s_]+(?=\d)", name)))


def words_of(name: str) -> str:
    """`order date`, for OrderDate or order_date."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def matching(name: str, names: list[str]) -> str | None:
    """The same name or else the only one that has its `column_key`."""
    if name in names:
        return name
    alike = [each for each in names if column_key(each) == column_key(name)]
    return alike[0] if len(alike) == 1 else None


def given_for(name: str, given: Iterable[str], columns: Container[str]) -> str | None:
    """Which of a parameter's names means this column, and no other of `columns`."""
    return matching(name, [each for each in given if each == name or each not in columns])


def recased(text: str, change: Callable[[str], str]) -> str:
    """One character for each, as in .NET and T-SQL, where ß has no capital."""
    if text.isascii():
        return change(text)
    return text.translate({ord(each): change(each) for each in set(text) if len(change(each)) == 1})


def tidy(text: str) -> str:
    """Without the differences that nobody can see: outer spaces, no-break spaces, Unicode form."""
    return unicodedata.normalize("NFC", with_plain_spaces(text)).strip()


def with_plain_spaces(text: str) -> str:
    return re.sub(NO_BREAK_SPACES, " ", text)


def tidy_name(name: str, others: Iterable[str]) -> str:
    """As it came, if it would otherwise be empty, or the same as another of its file's names."""
    if (tidied := tidy(name)) in (name, ""):
        return name
    return name if any(other != name and tidy(other) == tidied for other in others) else tidied
