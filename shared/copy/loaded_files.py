"""The record of the files that have been loaded, and what has become of them since.

A file is known by its bytes, so one that is uploaded again, moved or renamed is the same file.
"""

import hashlib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Literal

from pydantic import BaseModel

from shared.copy import widened_files
from shared.lake import File, Lake

GONE_REMEMBERED = 1000
_BLOCK_BYTES = 4_000_000

ChangedFiles = Literal["corrected", "new"]
"""What a file is that has changed since it was loaded."""


class LoadedFile(BaseModel):
    name: str
    """What the target knows its rows by: its path when it was first loaded."""
    version: str
    size: int
    modified: datetime
    """When these bytes first arrived."""
    touched: datetime | None = None
    """Its time now, if it has been uploaded again or moved."""
    digest: str
    place: int
    """Its position in the order of loading."""
    first_place: int = 0
    """In a `LoadOrder`, it stands for this file and its corrections, in any later order."""
    rows: int = 0
    archive: str | None = None
    """Its path in the archive, once it is there."""
    is_gone: bool = False
    is_waiting: bool = False
    """In a `LoadOrder`, it has its place, but every load of it has failed."""

    def at(self, path: str) -> File:
        return File(path, self.size, self.version, self.modified)


@dataclass
class Comparison:
    record: dict[str, LoadedFile]
    """By path, brought up to date with the listing. It holds the last of the gone files too."""
    unloaded: list[File] = field(default_factory=list)
    """In the listing's order. One whose path is in `record` has changed."""
    recognised: list[File] = field(default_factory=list)
    """Those that were only uploaded again, moved or renamed."""
    maybe_renamed: dict[str, str] = field(default_factory=dict)
    """By path, the earlier path of each that only its bytes show to be a loaded file."""


def compare(
    lake: Lake,
    files: Sequence[File],
    record: Mapping[str, LoadedFile],
    *,
    was_archived: Callable[[LoadedFile], bool] = lambda _: False,
    equal_is_new: bool = False,
    trusts_time: bool = False,
) -> Comparison:
    """`equal_is_new` settles whether a file under an unrelated name can be one that has left.

    `trusts_time` settles it for one that has not grown: a renamed file would have kept its time.
    """
    found, digests = Comparison({}), dict[File, str]()

    def is_equal(file: File, old: LoadedFile) -> bool:
        if file.size == old.size and file not in digests:
            digests[file] = digest_of_file(lake, file)
        return file.size == old.size and digests[file] == old.digest

    def recognise(file: File, old: LoadedFile) -> None:
        touched = None if file.modified == old.modified else file.modified
        now = {"version": file.version, "touched": touched, "is_gone": False}
        found.record[file.path] = old.model_copy(update=now)
        found.recognised += [file] * (file.version != old.version or file.path not in record)

    for file in files:
        old = record.get(file.path)
        # On SFTP, a file that comes after one has left can have its size and time.
        has_stayed = old and old.version == file.version and not (old.archive or old.is_gone)
        is_same = old and (has_stayed or is_equal(file, old))
        if known := old if is_same else old and _as_widened(lake, file, old):
            recognise(file, known)
    left = {path: old for path, old in record.items() if path not in found.record}
    by_size, listed = defaultdict[int, list[str]](list), {file.path: file for file in files}
    for path, old in left.items():
        by_size[old.size].append(path)
    for file in [file for file in files if file.path not in found.record]:
        origins = (
            path
            for path in sorted(
                by_size[file.size], key=lambda p: record[p].modified != file.modified
            )
            if path in left
            and may_have_moved(
                path, left[path], file, listed.get(path), equal_is_new or trusts_time
            )
            and is_equal(file, left[path])
            and not was_archived(left[path])
        )
        if origin := next(origins, None):
            is_sure = may_have_moved(origin, left[origin], file, listed.get(origin), True)
            found.maybe_renamed |= {} if is_sure else {file.path: origin}
            recognise(file, left.pop(origin))
        else:
            found.unloaded.append(file)
    grown = [] if equal_is_new else found.unloaded
    found.maybe_renamed |= _follow_grown_files(lake, grown, left, listed, was_archived)
    gone = sorted((path for path in left if path not in listed), key=lambda p: left[p].place)
    for path in gone[-GONE_REMEMBERED:]:
        found.record[path] = left[path].model_copy(update={"is_gone": True})
    found.record |= {f.path: left[f.path] for f in found.unloaded if f.path in left}
    return found


def _follow_grown_files(
    lake: Lake,
    files: Sequence[File],
    left: dict[str, LoadedFile],
    listed: Mapping[str, File],
    was_archived: Callable[[LoadedFile], bool],
) -> dict[str, str]:
    """A log may grow and be renamed between two loads. Its entry in `left` takes the new path.

    Gives the earlier paths of those whose names are unrelated.
    """
    renamed = {}
    by_digest = {old.digest: path for path, old in left.items() if old.rows and not old.is_gone}
    sizes = sorted({left[path].size for path in by_digest.values()})
    for file in [file for file in files if file.path not in left] if sizes else []:
        for digest in _digests_of_beginnings(lake, file, sizes):
            path = by_digest.get(digest, "")
            old = left.get(path)
            if old and may_have_moved(path, old, file, listed.get(path), False):
                if was_archived(old):
                    continue
                if PurePosixPath(path).name != PurePosixPath(file.path).name:
                    renamed[file.path] = path
                left[file.path] = left.pop(path)
                break
    return renamed


def _digests_of_beginnings(lake: Lake, file: File, sizes: Sequence[int]) -> list[str]:
    """The longest first. It is read once, however many `sizes` there are."""
    digests: list[str] = []
    if shorter := sizes[: bisect_left(sizes, file.size)]:
        digest = hashlib.sha256()
        with lake.open(file.path, file.version) as stream:
            for start, end in pairwise([0, *shorter]):
                for at in range(start, end, _BLOCK_BYTES):
                    digest.update(stream.read(min(end - at, _BLOCK_BYTES)))
                digests.append(digest.hexdigest())
    return digests[::-1]


def _as_widened(lake: Lake, file: File, old: LoadedFile) -> LoadedFile | None:
    """The record of `old` for `file`, if that has the same rows in wider types."""
    if not file.path.lower().endswith(".parquet"):
        return None
    digest = digest_of_file(lake, file)
    now = {"version": file.version, "size": file.size, "digest": digest}
    return old.model_copy(update=now) if old.digest in widened_files.earlier(digest) else None


def next_place(record: Mapping[str, LoadedFile]) -> int:
    return max((old.place for old in record.values()), default=0) + 1


def is_later_by_name(path: str, other: str) -> bool:
    """Only within a folder or a series of folders: one such as done/ says nothing of the order."""
    folders = {re.sub(r"\d+", "0", each.rpartition("/")[0]) for each in (path, other)}
    return len(folders) == 1 and path > other


def may_have_moved(
    path: str,
    old: LoadedFile,
    file: File,
    successor: File | None,
    equal_is_new: bool,
    series_is_new: bool = True,
) -> bool:
    """Whether `file`, if it has the content of `old`, is that file and not another like it."""
    if file.modified in (old.modified, old.touched):  # A disk or an SFTP server keeps the time.
        return True
    if series_is_new and re.sub(r"\d+", "0", path) == re.sub(r"\d+", "0", file.path):
        return False  # The next of a series, such as the same stock list on another day.
    if successor and successor.modified < file.modified:
        return False  # It was overwritten before this one came.
    before, now = PurePosixPath(path), PurePosixPath(file.path)
    return before.name == now.name or not (old.is_gone or equal_is_new)


def begins_with(lake: Lake, file: File, old: LoadedFile) -> bool:
    return file.size > old.size and digest_of_file(lake, file, old.size) == old.digest


def has_only_grown(lake: Lake, file: File, old: LoadedFile) -> bool:
    """Whether the file is the old one with lines added, and its last line has not grown."""
    if not begins_with(lake, file, old):
        return False
    with lake.open(file.path, file.version) as stream:
        stream.seek(max(old.size - 4, 0))
        end, start = stream.read(min(old.size, 4)), stream.read(4)
    # The zeros are the other bytes of a line end in UTF-16.
    return end.rstrip(b"\0").endswith((b"\n", b"\r")) or start[:1] in (b"\n", b"\r")


def digest_of_file(lake: Lake, file: File, size: int | None = None) -> str:
    """Of its first `size` bytes, or of all."""
    digest, left = hashlib.sha256(), file.size if size is None else size
    with lake.open(file.path, file.version) as stream:
        while block := stream.read(min(left, _BLOCK_BYTES)):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest()
