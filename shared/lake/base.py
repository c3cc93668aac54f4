"""What the lake, and every other file store, promises."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import BinaryIO, Protocol

from shared.errors import ConflictError, NotFoundError, UsageError

ABSENT = "absent"  # The version of a file that doesn't exist.
LONGEST_STALL_SECONDS = 24 * 3600  # After this, no writer is expected to go on.


@dataclass(frozen=True)
class File:
    path: str
    size: int
    version: str
    modified: datetime
    whole: bool = field(default=False, compare=False)
    """The store's listing shows that it was published in one step, or a marker vouches for it."""
    locked: bool = field(default=False, compare=False)
    """The store's listing shows that a writer holds it."""


class Lake(Protocol):
    """The defaults suit a store whose files appear whole, and whose versions show every change."""

    address: str
    """Tells this store from others in what is recorded about it. It holds no secret."""
    renames_keep_time: bool
    """Whether a file keeps its `modified`, whichever program renames it."""
    writes_in_place: bool = False
    """Whether a writer that fails leaves its part of a file, though it shows while it is there."""

    def __hash__(self) -> int:
        return id(self)

    def stat(self, path: str) -> File | None:
        """The file, or None where there is nothing or a folder."""

    def list(self, folder: str, pattern: str = "") -> Iterator[File]:
        """The files at any depth under `folder`, in name order.

        It may leave out the sub-folders in which `pattern` can match nothing.
        """

    def names(self, folder: str) -> Sequence[str] | None:
        """The first of the names directly in `folder` ("" for the top), or None if it is absent."""

    def settles_in(self, file: File) -> float:
        """0 if the store sees no writer. Else the seconds for which the file must yet stay
        unchanged, or infinity while a writer holds it. `finding.finishes_in` has the last word."""

    def hides_writer(self, file: File) -> bool:
        """Whether the file would look the same if its upload had stalled or broken off."""
        return False

    def has_resumed(self, file: File) -> bool:
        """Whether its upload went on after we had moved or deleted it, and it has been put back.

        PermanentError if it is a later upload, which keeps such a file from its name.
        """
        return False

    def note_written(self, file: File, checksum: int) -> None:
        """Keep its CRC-32, if a later change could leave it with this version."""
        return

    def was_overwritten(self, file: File) -> bool:
        """Whether it no longer has the noted bytes, where its version alone can't show that."""
        return False

    def check_spelling(self, path: str) -> None:
        """Refuse a path that this store might take for one in another letter case."""
        return

    def open(self, path: str, version: str | None = None) -> BinaryIO:
        """A seekable stream of one version; ConflictError if that is not `version`."""

    def create(self, path: str, replaces: str | None = None) -> AbstractContextManager[BinaryIO]:
        """A stream that becomes the file on a clean exit, and leaves no trace on an error.

        With `replaces`, a version or ABSENT, raises ConflictError if the file is anything else.
        """

    def delete(self, path: str, version: str | None = None) -> None:
        """Remove the file, if it is there; ConflictError if it is not `version`."""

    def remove_folder(self, path: str) -> None:
        """Remove the folder if it is empty. Otherwise, do nothing."""

    def rename(self, file: File, path: str) -> bool:
        """Move that version to a free `path` in one step. False if this store can't."""
        return False

    def create_container(self, name: str) -> None:
        """Safe to repeat. Writing a file creates its container too."""
        return


def quiet_in(file: File, seconds: float) -> float:
    """How long until the file has been unchanged for `seconds`."""
    age = time.time() - file.modified.timestamp()
    return seconds - age if abs(age) < seconds else 0  # A time far ahead was set by a copy.


def is_recent(file: File) -> bool:
    """Whether its writer, had it stalled, might yet go on."""
    return bool(quiet_in(file, LONGEST_STALL_SECONDS))


def check_version(path: str, found: File | None, wanted: str | None) -> None:
    if wanted not in (None, found.version if found else ABSENT):
        raise changed(path)


def missing(path: str, store: str = "the lake") -> NotFoundError:
    return NotFoundError(f"There is no file {path} in {store}.")


def leaves_root(path: str) -> UsageError:
    return UsageError(
        f"{path} is behind a symbolic link that leads out of its file store. To use that folder, "
        "give it a FILES__<NAME>__URL of its own."
    )


def changed(path: str) -> ConflictError:
    return ConflictError(f"{path} was changed by another writer.")
