"""Which files of a zip file a copy reads. One zip file often holds several tables."""

from zipfile import ZipInfo

from shared.copy.files.series import series_of
from shared.data.names import column_key
from shared.errors import PermanentError
from shared.lake.paths import matches


def chosen_members(files: list[ZipInfo], pattern: str | None) -> list[ZipInfo]:
    """The pattern may begin in any folder, as an export's top folder often holds its date."""
    if pattern is None:
        return files
    chosen = [file for file in files if matches(f"**/{pattern.strip('/')}", file.filename)]
    if not chosen:
        names = ", ".join(file.filename for file in files[:10]) or "no files"
        raise PermanentError(f"No member matches {pattern!r}. It has {names}. Correct `members`.")
    return chosen


class OneTable:
    """Refuses two members if each has a column that the other lacks, unless they are a series."""

    def __init__(self) -> None:
        self._seen: dict[frozenset[str], tuple[str, list[str]]] = {}

    def check(self, member: str, columns: list[str]) -> None:
        own = frozenset(map(column_key, columns))
        if own in self._seen:
            return
        for known, (other, names) in self._seen.items():
            is_series = series_of(member.lower(), "") == series_of(other.lower(), "")
            if own - known and known - own and not is_series:
                new = next(name for name in columns if column_key(name) not in known)
                old = next(name for name in names if column_key(name) not in own)
                raise PermanentError(
                    f"It may be another table, as it has the column {new} where {other} has "
                    f"{old}. Set `members` to the files to load, or to * if they are one table."
                )
        self._seen[own] = member, columns
