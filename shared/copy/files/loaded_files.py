"""The record of the files that have been loaded, and what has become of them since.

A file is known by its content, so one that is uploaded again, moved or renamed is the same file.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from shared.copy.files import widened_files
from shared.copy.files.file_digests import digest_of_file, digests_of_starts
from shared.copy.files.series import deliveries_of, has_same_name
from shared.data.text import unpacked
from shared.endings import is_gzip
from shared.errors import PermanentError
from shared.lake import File, Lake

GONE_REMEMBERED = 1000
ChangedFiles = Literal["corrected", "new"]
"""What a file is that has changed since it was loaded."""


class LoadedFile(BaseModel):
    name: str
    """What the target knows its rows by: its path when it was first loaded."""
    version: str
    size: int
    """Like `digest`, that of its `Content`."""
    modified: datetime
    """When these bytes first arrived."""
    touched: datetime | None = None
    """Its time now, if it has been uploaded again or moved."""
    replaced: datetime | None = None
    """When the next version at its path was written, in a record that keeps earlier versions."""
    digest: str
    place: int
    """Its position in the order of loading."""
    first_place: int = 0
    """In a `LoadOrder`, it stands for this file and its corrections, in any later order."""
    rows: int = 0
    last_line: int = 0
    """That of its last row, if it is CSV."""
    archive: str | None = None
    """Its path in the archive, once it is there."""
    taken_to: str | None = None
    """Where a `move` or a `delete` has put it: see `taken_files`."""
    sample: str = ""
    """Under append with no watermark: see `row_samples`."""
    earlier: list[tuple[int, str]] = []
    """Under append, the size and digest of the archived files that had its path before it."""
    is_gone: bool = False
    is_waiting: bool = False
    """In a `LoadOrder`, it has its place, but every load of it has failed."""

    @classmethod
    def of(cls, file: File, digest: str, **more: Any) -> "LoadedFile":
        about = {"version": file.version, "size": file.size, "modified": file.modified}
        return cls(**{"name": file.path, "digest": digest, "place": 0} | about | more)

    @property
    def is_put_away(self) -> bool:
        return bool(self.archive) or self.taken_to is not None

    @property
    def has_left(self) -> bool:
        return self.is_gone or self.is_put_away

    def at(self, path: str) -> File:
        return File(path, self.size, self.version, self.modified)


@dataclass
class Content:
    """What a file is known by: its bytes in a copy, and its elements in `events`."""

    file: File
    size: int
    read_digests: Callable[[Sequence[int]], Iterable[str]]
    """Of its beginnings of these sizes, which ascend."""
    _digests: dict[int, str] = field(default_factory=dict)

    def digests(self, sizes: Iterable[int]) -> Mapping[int, str]:
        if missing := sorted(set(sizes) - self._digests.keys()):
            self._digests.update(zip(missing, self.read_digests(missing), strict=True))
        return self._digests

    def equals(self, old: LoadedFile) -> bool:
        return self.size == old.size and self.digests([old.size])[old.size] == old.digest


class Move(NamedTuple):
    """How a file has come from the path of a loaded one."""

    path: str
    old: LoadedFile
    has_grown: bool
    is_sure: bool
    """False if only its content shows it, and neither its name nor its time."""


def find_moves(
    content: Content,
    loaded: Iterable[tuple[str, LoadedFile]],
    file_at: Callable[[str], File | None],
    *,
    equal_is_new: bool = False,
    series_is_new: bool = True,
) -> Iterator[Move]:
    """The loaded files, given with their paths, that this one may be: moved, renamed or grown.

    The likeliest is first. The content is read once, and not at all if names and times deny it.
    """
    file, series = content.file, deliveries_of(content.file.path)

    def may_be(path: str, old: LoadedFile) -> bool:
        if _keeps_time(file, old):
            return True
        if series_is_new and deliveries_of(path) == series:
            return False  # The next of a series, such as the same stock list on another day.
        return not (old.is_gone or equal_is_new) or has_same_name(path, file.path)

    longest, shortest = content.size, content.size if equal_is_new else 0
    possible = [(p, old) for p, old in loaded if shortest <= old.size <= longest and may_be(p, old)]
    digests = content.digests(old.size for _, old in possible)
    found = [(path, old) for path, old in possible if digests[old.size] == old.digest]
    found.sort(
        key=lambda f: (f[1].size, _keeps_time(file, f[1]), has_same_name(f[0], file.path)),
        reverse=True,
    )
    for path, old in found:
        keeps_time, has_grown = _keeps_time(file, old), old.size < content.size
        replaced = old.replaced or ((now := file_at(path)) and now.modified)
        if keeps_time or not replaced or replaced >= file.modified:  # Or it was overwritten first.
            is_sure = has_same_name(path, file.path) or (keeps_time and not has_grown)
            yield Move(path, old, has_grown, is_sure)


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
    found, listed = Comparison({}), {file.path: file for file in files}
    contents = {file: _bytes_of(lake, file) for file in files}

    def origin(content: Content, paths: Iterable[str], is_new: bool) -> str | None:
        loaded = ((path, left[path]) for path in paths if path in left)
        moves = find_moves(content, loaded, listed.get, equal_is_new=is_new)
        move = next((move for move in moves if not was_archived(move.old)), None)
        found.maybe_renamed |= {content.file.path: move.path} if move and not move.is_sure else {}
        return move.path if move else None

    def recognise(file: File, old: LoadedFile) -> None:
        touched = None if file.modified == old.modified else file.modified
        now = {"version": file.version, "touched": touched, "is_gone": False}
        found.record[file.path] = old.model_copy(update=now)
        found.recognised += [file] * (file.version != old.version or file.path not in record)

    for file in files:
        old = record.get(file.path)
        # On SFTP, a file that comes after one has left can have its size and time.
        has_stayed = old and old.version == file.version and not old.has_left
        is_same = old and (has_stayed or contents[file].equals(old))
        if known := old if is_same else old and _as_widened(lake, file, old):
            recognise(file, known)
    left = {path: old for path, old in record.items() if path not in found.record}
    by_size = defaultdict[int, list[str]](list)
    for path, old in left.items():
        by_size[old.size].append(path)
    for file in [file for file in files if file.path not in found.record]:
        if earlier := origin(contents[file], by_size[file.size], equal_is_new or trusts_time):
            recognise(file, left.pop(earlier))
        else:
            found.unloaded.append(file)
    _follow_grown_files(lake, found.unloaded, left, partial(origin, is_new=equal_is_new))
    for file, old in _packed_since(lake, found, left, partial(origin, is_new=equal_is_new)):
        recognise(file, old)
    gone = sorted((path for path in left if path not in listed), key=lambda p: left[p].place)
    for path in gone[-GONE_REMEMBERED:]:
        found.record[path] = left[path].model_copy(update={"is_gone": True})
    found.record |= {f.path: left[f.path] for f in found.unloaded if f.path in left}
    return found


def _follow_grown_files(
    lake: Lake,
    files: Sequence[File],
    left: dict[str, LoadedFile],
    origin: Callable[[Content, list[str]], str | None],
) -> None:
    """A log may grow and be renamed between two loads. Its entry in `left` takes the new path."""
    sizes = {path: old.size for path, old in left.items() if old.rows and not old.is_gone}
    for file in [file for file in files if file.path not in left]:
        if path := origin(_bytes_of(lake, file), [p for p in sizes if sizes[p] < file.size]):
            left[file.path] = left.pop(path)


def _packed_since(
    lake: Lake,
    found: Comparison,
    left: dict[str, LoadedFile],
    origin: Callable[[Content, list[str]], str | None],
) -> Iterator[tuple[File, LoadedFile]]:
    """A log is gzipped when it is rotated. Each such file is no longer unloaded, unless it grew."""
    plain = [p for p, old in left.items() if old.rows and not (old.has_left or is_gzip(p))]
    for file in [f for f in found.unloaded if plain and is_gzip(f.path) and f.path not in left]:
        with suppress(PermanentError):  # If it is broken, its load will say so.
            content = _unpacked_bytes(lake, file, max(left[path].size for path in plain) + 1)
            if (path := origin(content, plain)) is None:
                continue
            plain.remove(path)
            if (old := left.pop(path)).size < content.size:
                left[file.path] = old
            else:
                found.unloaded.remove(file)
                packed = {"size": file.size, "digest": digest_of_file(lake, file)}
                yield file, old.model_copy(update=packed)
        if not plain:
            return


def _unpacked_bytes(lake: Lake, file: File, most: int) -> Content:
    with lake.open(file.path, file.version) as stored, unpacked(stored) as stream:
        return Content(file, stream.seek(most), partial(digests_of_starts, lake, file, unpack=True))


def _as_widened(lake: Lake, file: File, old: LoadedFile) -> LoadedFile | None:
    """The record of `old` for `file`, if that has the same rows in wider types."""
    if not file.path.lower().endswith(".parquet"):
        return None
    digest = digest_of_file(lake, file)
    now = {"version": file.version, "size": file.size, "digest": digest}
    return old.model_copy(update=now) if old.digest in widened_files.earlier(digest) else None


def files_in(memory: Mapping[str, Any]) -> dict[str, LoadedFile]:
    """Of a stream whose source is files."""
    return {path: LoadedFile(**file) for path, file in memory.get("files", {}).items()}


def next_place(record: Mapping[str, LoadedFile]) -> int:
    return max((old.place for old in record.values()), default=0) + 1


def forget_oldest_deliveries(record: Mapping[str, LoadedFile]) -> None:
    """The paths that are used again share one allowance."""
    reused = [file for file in record.values() if file.earlier]
    for file in reused:
        file.earlier = file.earlier[-max(GONE_REMEMBERED // len(reused), 1) :]


def _keeps_time(file: File, old: LoadedFile) -> bool:
    """As a file does that is moved on a disk or an SFTP server."""
    return file.modified in (old.modified, old.touched)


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


def _bytes_of(lake: Lake, file: File) -> Content:
    return Content(file, file.size, partial(digests_of_starts, lake, file))
