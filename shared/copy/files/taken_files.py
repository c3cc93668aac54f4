"""The files that `move` and `delete` have taken. One that follows at its path is no correction."""

from collections.abc import Container, Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from shared.copy.files.file_stores import noted_file, noted_place
from shared.copy.whole_files.transfers import full_path
from shared.data.digests import fingerprint
from shared.documents import Documents
from shared.lake import File, Lake

DELETED = ""
_VERSIONS_KEPT = 20


class TakenFiles(BaseModel):
    went_to: dict[str, str]
    """By version, the oldest first: `DELETED`, or a name as `Place.name_of` gives it."""


_taken = Documents("taken-files", TakenFiles)


def went_to(lake: Lake, path: str) -> dict[str, str]:
    return found.went_to if (found := _taken.get(_key(lake, path))) else {}


def is_followed(lake: Lake, file: File, loaded_version: str) -> bool:
    """Whether `file` has come in the place of a version that was taken, and not put back."""
    if file.version == loaded_version:
        return False
    found = stops(went_to(lake, file.path).get(loaded_version), {full_path(lake, file.path)})
    return any(to == DELETED or noted_file(to) for to in found)


def stops(to: str | None, source: Container[str]) -> Iterator[str]:
    """Where one step after another has put a file, until that is one of these full paths."""
    seen = set[str]()
    while to and to not in seen:
        lake, path = noted_place(to)
        if full_path(lake, path) in source:
            return
        yield to
        seen.add(to)
        to = next(reversed(went_to(lake, path).values()), None)
    if to == DELETED:
        yield to


@contextmanager
def taking(lake: Lake, file: File, to: str) -> Iterator[None]:
    """It is noted first, as a killed run might never come back to note it."""
    key, before = _key(lake, file.path), went_to(lake, file.path)
    now = [*((v, place) for v, place in before.items() if v != file.version), (file.version, to)]
    _taken.update(key, lambda _: TakenFiles(went_to=dict(now[-_VERSIONS_KEPT:])))
    try:
        yield
    except Exception:
        if lake.stat(file.path):  # Otherwise it has gone, and only the answer was lost.
            _taken.update(key, lambda _: TakenFiles(went_to=before) if before else None)
        raise


def _key(lake: Lake, path: str) -> str:
    return fingerprint(full_path(lake, path))
