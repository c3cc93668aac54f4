"""Which paths are deliveries of one feed, going by their names alone."""

import re
from functools import lru_cache

_ID = re.compile(
    r"(?<![a-z\d])[a-f\d]{6,}((-[a-f\d]{4}){3}-[a-f\d]{12})?(?![a-z\d])", re.IGNORECASE
)
_DAY_OR_MONTH = re.compile(
    r"(?<![a-z])((mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|jan(uary)?|feb(ruary)?"
    r"|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|nov|dec)(ember)?|oct(ober)?|[ap]m)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_COPY = re.compile(r"(?i)(?<![^/])copy of |( ?\(\d{1,2}\)|( -)? copy( \d+)?)+(?=(\.\w+)+$)")
_AFTER_NUMBERS = re.compile(r"(?<=0)[^\w/]*_*[^\W\d_][^/]*$")


def original_of(path: str) -> str:
    """Without what a browser or a desktop adds to the name of a second copy."""
    return _COPY.sub("", path)


def is_second_copy(path: str, other: str) -> bool:
    """By their names, and whichever came first."""
    return original_of(path) == other or original_of(other) == path


@lru_cache(maxsize=65_536)  # Each new file is compared with every file that has left.
def deliveries_of(path: str) -> str:
    """Equal for one feed's paths, which differ only in digits, ids, days, months, AM and PM."""
    return series_of(_DAY_OR_MONTH.sub("0", _ID.sub("0", path)))


@lru_cache(maxsize=65_536)
def feed_of(path: str) -> str:
    """As `deliveries_of`, but without what follows the name's numbers, such as _resend or _v2."""
    return _AFTER_NUMBERS.sub("", deliveries_of(original_of(path)))


@lru_cache(maxsize=65_536)
def series_of(name: str, number: str = "0") -> str:
    """Equal for names that differ only in digits. With `number` empty, one may also have none."""
    return re.sub(r"\d+", number, name)


def has_same_name(path: str, other: str) -> bool:
    return path.rpartition("/")[2] == other.rpartition("/")[2]
