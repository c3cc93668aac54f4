"""Dates with a year of two digits, whose century and whose place in the date are guesses."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from shared.data.dates import LAST_TWO_DIGIT_YEAR, date_parts, parse_timestamp, year_up_to
from shared.data.names import words_of

BIRTH = r"dob|born|birth ?(?:day|date)|date of birth"

_BIRTH = re.compile(rf"(?!expected|estimated|due)(?:.* )?(?:{BIRTH})")
_EXPIRY = re.compile(r"expir|maturity|\bdue\b|\buntil\b")
_YEARS_AHEAD = 10
_FIRST_EXPIRY = 1970


class Century(NamedTuple):
    cutoff: int = LAST_TWO_DIGIT_YEAR
    earliest: int = 0
    latest: int = 9999
    """Outside these, a year is as likely to be in another century."""


def century_for(name: str, cutoff: int | None) -> Century:
    """Nobody is born in the future."""
    words, now = words_of(name), datetime.now(UTC).year
    if _BIRTH.fullmatch(words):
        return Century(min(cutoff or now, now))
    if cutoff:
        return Century(cutoff)
    if _EXPIRY.search(words):
        return Century(earliest=_FIRST_EXPIRY)
    return Century(latest=now + _YEARS_AHEAD)


def with_full_year(text: str, century: Century, *, is_year_first: bool) -> tuple[str, int | None]:
    """The text, and the year that it was given if that is in doubt."""
    parts = date_parts(text)
    if not parts or len(parts["year"]) > 2:
        return text, None
    is_turned = is_year_first and "first" in parts.re.groupindex
    start, end = parts.span("first" if is_turned else "year")
    text = parts.string
    year = year_up_to(century.cutoff, text[start:end])
    is_sure = century.earliest <= year <= century.latest
    return f"{text[:start]}{year}{text[end:]}", None if is_sure else year


class DateEnds(NamedTuple):
    """The first and the last parts of a column's dates like 25/03/14."""

    firsts: frozenset[int] = frozenset()
    lasts: frozenset[int] = frozenset()
    needs_year_last: bool = False
    """With its year first, one would be no date, or in the future."""

    def adding(self, dates: Iterable[str]) -> "DateEnds":
        firsts, lasts = set(self.firsts), set(self.lasts)
        next_year = datetime.now(UTC).year + 1
        for date in () if self.needs_year_last else dates:
            first, middle, last = re.split("[-/.]", date)
            turned = parse_timestamp(f"20{first}-{middle}-{last}", "dmy")
            if not turned or int(turned[:4]) > next_year:
                return DateEnds(needs_year_last=True)
            firsts.add(int(first))
            lasts.add(int(last))
        return self._replace(firsts=frozenset(firsts), lasts=frozenset(lasts))

    @property
    def shows_year_last(self) -> bool:
        """Days vary more than years do."""
        return self.needs_year_last or len(self.firsts) > max(len(self.lasts), 2)

    @property
    def suggests_year_first(self) -> bool:
        """Whether the dates would then start years later. Any 14/03/25 could be in 2014."""
        is_open = bool(self.firsts) and not self.shows_year_last
        return is_open and min(self.firsts) > min(self.lasts) + 2

    def question(self, name: str) -> str:
        return (
            f"The column {name} is ambiguous: its dates could have the year first or last, and so "
            f"start in 20{min(self.firsts):02} or 20{min(self.lasts):02}. Set the parameter "
            "date_order to ymd, dmy or mdy."
        )
