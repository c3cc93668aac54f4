"""Which files of a zip file a copy reads. One zip file often holds several tables."""

from zipfile import ZipInfo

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
