"""Copying and moving one whole file, between any two stores."""

import zlib
from itertools import count
from posixpath import basename, dirname, join
from typing import BinaryIO, Literal

from shared.disk import draft_name, folded
from shared.errors import NotFoundError, PermanentError, UsageError
from shared.lake import ABSENT, File, Lake
from shared.lake.base import check_version, missing
from shared.lake.ranges import starts_with

IfTaken = Literal["fail", "overwrite", "keep both"]

_BLOCK_BYTES = 4 * 1024 * 1024


def full_path(lake: Lake, path: str) -> str:
    """Equal for one file, even if two addresses lead to it."""
    return join(lake.address.replace("\\", "/"), path).rstrip("/")


def copy_file(source: Lake, file: File, target: Lake, path: str, replaces: str | None) -> int:
    """Gives the CRC-32 of its bytes."""
    with source.open(file.path, file.version) as reader, target.create(path, replaces) as writer:
        return copy_stream(reader, writer)


def copy_stream(reader: BinaryIO, writer: BinaryIO) -> int:
    checksum = 0
    while block := reader.read(_BLOCK_BYTES):
        writer.write(block)
        checksum = zlib.crc32(block, checksum)
    return checksum


def move_file(source: Lake, file: File, target: Lake, path: str, if_taken: IfTaken = "fail") -> str:
    """Move that version of the file to `path`, and give the path that it has. Safe to repeat.

    ConflictError if the source is another version by now: that one stays where it is. If `path`
    holds a different file, "keep both" puts the time of the file in its name, for an archive.
    """
    try:
        if (current := source.stat(file.path)) is None:
            raise missing(full_path(source, file.path), "its store")
        check_version(file.path, current, file.version)
        return _move(source, file, target, path, if_taken)
    except NotFoundError:
        there = target.stat(path)
        if (
            source.stat(file.path)
            or not there
            or (there.size != file.size and if_taken != "keep both")
        ):
            raise
        return path  # An earlier try, or a duplicate of this activity, has moved it.


def _move(source: Lake, file: File, target: Lake, wanted: str, if_taken: IfTaken) -> str:
    path, numbers = wanted, count(1)
    while there := target.stat(path):
        is_same = there.size == file.size and continues(source, file, target, there)
        if is_same or if_taken == "overwrite":
            break
        if source.has_resumed(file) and continues(source, file, target, there):
            break
        if if_taken == "fail":
            raise PermanentError(
                f"{path} is already there, and differs from {file.path}. Move it away, or set "
                "overwrite."
            )
        path = stamped(wanted, file, next(numbers))
    if there is None and source is target and source.rename(file, path):
        return path
    if there and is_same:
        _refuse_one_file(source, file, target, there)
    # With the same version, it may be only a link to the source.
    if there is None or not is_same or there.version == file.version:
        copy_file(source, file, target, path, there.version if there else ABSENT)
    source.delete(file.path, file.version)
    return path


def continues(source: Lake, file: File, target: Lake, there: File) -> bool:
    """Whether `file` has all the bytes of `there`, and perhaps more."""
    with source.open(file.path, file.version) as one, target.open(there.path) as other:
        return starts_with(one, other)


def _refuse_one_file(source: Lake, file: File, target: Lake, there: File) -> None:
    """Deleting the source would delete the only copy."""
    is_one = full_path(source, file.path) == full_path(target, there.path)
    if not is_one and folded(basename(file.path)) == folded(basename(there.path)):
        # Links, and two names for one host, hide it from any comparison of paths.
        probe = join(dirname(there.path), draft_name())
        with target.create(probe):
            pass
        is_one = source.stat(join(dirname(file.path), basename(probe))) is not None
        target.delete(probe)
    if is_one:
        raise UsageError(f"{file.path} would be moved onto itself. Choose another folder.")


def stamped(path: str, file: File, number: int) -> str:
    name = basename(path)
    stem, dot, endings = name[1:].partition(".")
    stamp = f"{file.modified:%Y%m%dT%H%M%SZ}" + (f"-{number}" if number > 1 else "")
    return join(dirname(path), f"{name[0]}{stem}-{stamp}{dot}{endings}")
