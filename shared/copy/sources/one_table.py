"""Whether the files of a folder, or the members of a zip file, hold one table or several."""

import re
from collections.abc import Iterable
from posixpath import basename

from shared.copy.files.series import deliveries_of, original_of, series_of
from shared.data.names import column_key
from shared.endings import unpacked_name

_WORD = re.compile(r"[^\W\d_]{2,}")  # A lone letter only counts parts, as digits do.


class OneTable:
    """A file of another feed is another table if it has a new column and lacks a known one."""

    def __init__(
        self, paths: Iterable[str] = (), columns: Iterable[str] = (), *, is_zip: bool = False
    ) -> None:
        """Those of earlier loads. A zip file often holds several tables, and a folder seldom."""
        self._feed_of = _without_digits if is_zip else _words
        self._may_drift = not is_zip
        self._paths = set(paths)
        self._known = {column_key(name): (name, "an earlier file") for name in columns}

    def doubt(self, path: str, columns: Iterable[str]) -> str | None:
        """With none, the file joins the table."""
        own, known = {column_key(name): (name, path) for name in columns}, self._known
        new = [name for key, (name, _) in own.items() if key not in known]
        lost = [each for key, each in known.items() if key not in own]
        is_alike = self._may_drift and len(own) - len(new) > max(len(new), len(lost))
        feeds = map(self._feed_of, self._paths)
        if new and lost and not is_alike and self._feed_of(path) not in feeds:
            old, other = lost[0]
            return (
                f"It may be another table, as it has the column {new[0]} where {other} has {old}."
            )
        self._paths.add(path)
        self._known = known | own
        return None


def _without_digits(path: str) -> str:
    return series_of(path.lower(), "")


def _words(path: str) -> str:
    """Without its ending, and whatever tells one delivery from the next."""
    stem = path.removesuffix(basename(path)) + unpacked_name(original_of(path)).stem
    return " ".join(_WORD.findall(deliveries_of(stem).lower()))
