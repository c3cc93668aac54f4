"""Knowing a file that was loaded under another path.

Each version that is recorded leaves a small row, found by the hashes of its first elements. One
with rejected elements, which may be those, leaves another that is found by its length.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import compress

import msgspec

from shared import stores
from shared.copy.loaded_files import ChangedFiles, LoadedFile, may_have_moved
from shared.errors import PermanentError
from shared.lake import File
from shared.samples.events.call_log import (
    BY_ANOTHER_RUN,
    BY_THIS_RUN,
    NOT_CALLED,
    CallLog,
    Head,
    mark_ranges,
    marked_ranges,
)
from shared.samples.events.changes import FEW
from shared.samples.events.history import History, Span
from shared.samples.events.progress_table import OvertakenError, ProgressRow, ProgressTable
from shared.samples.events.versions import FileVersion, ReadElements, fingerprint_of, open_version

_MOVED = "moved "


class Content(msgspec.Struct, frozen=True, array_like=True):
    fingerprint: str
    count: int
    version: str
    modified: float
    replaced: float | None = None
    """When the next version at its path was written."""
    called: str = "[]"
    """Once it is replaced, the ranges that had been called. Until then its `CallLog` has them."""

    def loaded_from(self, path: str) -> LoadedFile:
        """Its digest and size are those of its elements, so that layout doesn't count."""
        about = {"version": self.version, "modified": datetime.fromtimestamp(self.modified, UTC)}
        return LoadedFile(name=path, digest=self.fingerprint, size=self.count, place=0, **about)


@dataclass(frozen=True)
class Origin:
    """Where a file was before it moved."""

    row: ProgressRow
    called: bytearray
    history: History
    log: CallLog | None
    """That path's log, if this is the latest version in it."""


def find_origin(
    log: CallLog,
    version: FileVersion,
    read: ReadElements,
    given: ChangedFiles | None,
    *,
    grown: bool,
) -> Origin | None:
    """With `grown`, it may also be a file that held only this one's first elements."""
    for row, content in _starts_of(log.table, version):
        has_grown = content.count < len(version.hashes)
        same_name = _name(row.path) == _name(log.path)
        if has_grown and (given == "new" or not grown):
            continue
        old, successor = content.loaded_from(row.path), _successor(row.path, content)
        is_series_new = not has_grown and given != "corrected"
        if not may_have_moved(
            row.path, old, version.file, successor, given == "new", is_series_new
        ):
            continue
        if successor and content.replaced is None and _still_holds(successor, old, read):
            continue
        if has_grown and not same_name and not given:
            raise PermanentError(
                f"{log.path} starts with all {content.count:,} elements of {row.path}, which is no "
                "longer there. If it is that file, renamed and grown, set changed_files to "
                "corrected. If it is another, set it to new."
            )
        return _origin(log, row, content)
    return _corrected_origin(log, version, given) if grown else None


def _corrected_origin(
    log: CallLog, version: FileVersion, given: ChangedFiles | None
) -> Origin | None:
    """A file that has left, and differs from this one only in the elements that were rejected."""
    for row, content in _others(version, _maybe_corrected(log.table, version)):
        is_alike = content.count == len(version.hashes) and content.replaced is None
        if is_alike and stores.lake().stat(row.path) is None:
            origin = _origin(log, row, content)
            pairs = zip(origin.log.hashes() if origin.log else [], version.hashes, strict=True)
            kept = [old == new for old, new in compress(pairs, origin.called)]
            if not (0 < len(kept) < content.count and all(kept)):
                continue
            if len(kept) > FEW or given == "corrected":
                return origin
            if not given:
                raise PermanentError(
                    f"{log.path} differs from {row.path}, which is no longer there, only where "
                    "that had rejected elements. If it is that file, corrected and renamed, set "
                    "changed_files to corrected. If it is another, set it to new."
                )
    return None


def _maybe_corrected(table: ProgressTable, version: FileVersion) -> Iterator[ProgressRow]:
    yield from table.rows(_source(table, version.hashes), 0)
    for pointer in table.rows(_source_by_length(table, version), 0):
        yield from table.rows(pointer.text, pointer.batch, pointer.batch)


def remember_rejects(log: CallLog, version: FileVersion) -> None:
    """Once its calls have been made. Its correction may not begin as it does."""
    if NOT_CALLED in log.called[: FEW + 1]:
        source, content = _source_by_length(log.table, version), _source(log.table, version.hashes)
        with suppress(OvertakenError), log.table.database.transaction():
            log.table.put(ProgressRow(source, log.head.load, log.path, log.run_id, content))


def remember(log: CallLog, version: FileVersion, head: Head) -> None:
    if head.count:
        content = Content(head.fingerprint, head.count, version.file.version, _modified(version))
        source = _source(log.table, version.hashes)
        log.table.insert(ProgressRow(source, head.load, log.path, log.run_id, _text(content)))


def retire(log: CallLog, hashes: list[bytes], successor: FileVersion) -> None:
    """The log's version is being replaced, but may yet turn up in another folder."""
    row = log.table.get(_source(log.table, hashes), log.head.load) if hashes else None
    if row and not row.text.startswith(_MOVED):
        called = marked_ranges(log.called, BY_ANOTHER_RUN, BY_THIS_RUN)
        retired = msgspec.structs.replace(
            _content(row), replaced=_modified(successor), called=called
        )
        log.table.swap(row, row._replace(text=_text(retired)))


def claim(log: CallLog, origin: Origin) -> None:
    """One file that has left accounts for only one that has come."""
    if origin.log and stores.lake().stat(origin.row.path) is None:
        # Whatever lands there next is another file.
        origin.log.replace([], b"", History(bounds={}))
    log.table.swap(origin.row, origin.row._replace(text=_MOVED + secrets.token_hex(8)))


def _others(version: FileVersion, rows: Iterable[ProgressRow]) -> list[tuple[ProgressRow, Content]]:
    path = version.file.path
    return [(r, _content(r)) for r in rows if r.path != path and not r.text.startswith(_MOVED)]


def _starts_of(table: ProgressTable, version: FileVersion) -> Iterator[tuple[ProgressRow, Content]]:
    """Other paths' versions that this one equals or begins with, the likeliest first."""
    path, hashes = version.file.path, version.hashes
    found = _others(version, table.rows(_source(table, hashes), 0))
    found.sort(key=lambda f: (-f[1].count, _name(f[0].path) != _name(path), -f[1].modified))
    fingerprints = {len(hashes): version.fingerprint}
    for row, content in found:
        if content.count < len(hashes) and content.count not in fingerprints:
            fingerprints[content.count] = fingerprint_of(hashes[: content.count])
        if fingerprints.get(content.count) == content.fingerprint:
            yield row, content


def _successor(path: str, content: Content) -> File | None:
    """What took its place at its path, if anything has."""
    if content.replaced is None:
        return stores.lake().stat(path)
    return File(path, 0, "", datetime.fromtimestamp(content.replaced, UTC))


def _still_holds(file: File, old: LoadedFile, read: ReadElements) -> bool:
    if file.version == old.version:
        return True
    try:
        with open_version(file.path, read) as now:
            return now.fingerprint == old.digest
    except PermanentError:  # It can't be read, so it is not what was loaded.
        return False


def _origin(log: CallLog, row: ProgressRow, content: Content) -> Origin:
    called, ranges, its_log = bytearray(content.count), content.called, None
    if content.replaced is None:
        its_log = log.of(row.path)
        if its_log.head.load != row.batch:
            raise OvertakenError
        ranges = marked_ranges(its_log.called, BY_ANOTHER_RUN, BY_THIS_RUN)
    mark_ranges(called, ranges, BY_ANOTHER_RUN)
    retired = History((Span(0, content.modified, content.modified),))
    return Origin(row, called, its_log.head.history if its_log else retired, its_log)


def _source(table: ProgressTable, hashes: list[bytes]) -> str:
    return table.source("content", fingerprint_of(hashes[: FEW + 1]))


def _source_by_length(table: ProgressTable, version: FileVersion) -> str:
    return table.source("rejects", str(len(version.hashes)))


def _content(row: ProgressRow) -> Content:
    return msgspec.json.decode(row.text, type=Content)


def _text(content: Content) -> str:
    return msgspec.json.encode(content).decode()


def _modified(version: FileVersion) -> float:
    return version.file.modified.timestamp()


def _name(path: str) -> str:
    return path.rpartition("/")[2]
