"""Wording that messages share."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Any


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def closest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The one of `known` that is spelled nearly like `name`, in any letter case."""
    by_spelling = {each.casefold(): each for each in known}
    close = difflib.get_close_matches(name.casefold(), by_spelling, n=1, cutoff=likeness)
    return by_spelling[close[0]] if close else None


def suggestion(name: str, known: Iterable[str], likeness: float = 0.75) -> str:
    """A sentence to end a message with, or nothing."""
    return f" Did you mean {close}?" if (close := closest(name, known, likeness)) else ""


def nearest(name: str, known: list[str]) -> str:
    """A sentence to follow "there is no such name"."""
    listed = f" There are: {', '.join(known[:30])}{', …' * (len(known) > 30)}." if known else ""
    return suggestion(name, known, 0.6) or listed


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def one_line(text: str, longest: int) -> str:
    return shortened(" ".join(text.split()), longest)


def shortened_json(value: Any, longest: int) -> Any:
    """The value itself or, if its JSON is too long, the start of that."""
    text = json.dumps(value, ensure_ascii=False)
    return value if len(text) <= longest else shortened(text, longest)


def percent_encoded(text: str, characters: re.Pattern[str]) -> str:
    """With %XX in place of each of those characters."""
    return characters.sub(lambda found: f"%{ord(found[0]):02X}", text)
