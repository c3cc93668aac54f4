"""Moving loaded files to the archive: only the version that was loaded, and over nothing."""

from contextlib import suppress
from itertools import count

from shared.copy.files.file_digests import digest_of_file
from shared.copy.files.loaded_files import LoadedFile
from shared.copy.whole_files.transfers import move_file, stamped
from shared.errors import ConflictError, NotFoundError
from shared.lake import File, Lake


def move_to_archive(lake: Lake, path: str, loaded: LoadedFile, archive: Lake) -> None:
    """Safe to repeat. A file that has changed since stays, for the next load."""
    with suppress(ConflictError, NotFoundError):
        move_file(lake, loaded.at(path), archive, loaded.archive or "", "keep both")


def is_in_archive(archive: Lake, loaded: LoadedFile) -> bool:
    return find_in_archive(archive, loaded) is not None


def find_in_archive(archive: Lake, loaded: LoadedFile) -> File | None:
    if not (path := loaded.archive or ""):
        return None
    first = path
    for number in count(1):
        if (file := archive.stat(path)) is None:
            break
        if file.size == loaded.size and digest_of_file(archive, file) == loaded.digest:
            return file
        path = stamped(first, loaded.at(path), number)
    return None
