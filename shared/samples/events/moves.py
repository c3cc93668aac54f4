"""Knowing a file whose elements were called under another path."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from shared import stores
from shared.copy.loaded_files import Move, find_moves
from shared.errors import PermanentError
from shared.samples.events import file_records
from shared.samples.events.call_log import BY_ANOTHER_RUN, CallLog, mark_ranges
from shared.samples.events.changes import FEW, Marks
from shared.samples.events.file_records import FileRecord
from shared.samples.events.history import History, Span
from shared.samples.events.order import CallOrder
from shared.samples.events.progress_table import OvertakenError, ProgressRow
from shared.samples.events.versions import FileVersion, ReadElements, open_version

_MOST_COMPARED = 10


@dataclass(frozen=True)
class Origin:
    """The loaded version that a file is, or corrects."""

    row: ProgressRow
    hashes: list[bytes]
    called: Marks
    history: History
    log: CallLog | None
    """That path's log, if this is the latest version in it."""


def find_origin(
    log: CallLog, version: FileVersion, order: CallOrder, *, may_differ: bool
) -> Origin | None:
    """With `may_differ`, the file may also have grown or been corrected."""
    given, rows = order.changed_files, file_records.with_same_start(log, version.hashes)
    records = [(row, FileRecord.of(row).file) for row in rows]
    records.sort(key=lambda each: each[1].modified, reverse=True)
    for move in find_moves(
        version.content,
        [(row.path, old) for row, old in records if may_differ or old.size == len(version.hashes)],
        stores.lake().stat,
        equal_is_new=given == "new",
        series_is_new=given != "corrected",
    ):
        is_in_doubt = move.has_grown and not move.is_sure
        if (is_in_doubt and move.old.size <= FEW) or _is_still_there(move, order.read):
            continue
        if is_in_doubt and not given:
            found = f"starts with all {move.old.size:,} elements of {move.path}, which has gone"
            raise _ask(log, found, "renamed and grown")
        return _moved(log, next(row for row, old in records if old is move.old), version)
    return _corrected(log, version, order) if may_differ and given != "new" else None


def claim(origin: Origin, log: CallLog) -> None:
    if origin.log and stores.lake().stat(origin.row.path) is None:
        # Whatever lands there next is another file.
        origin.log.replace([], b"", History(bounds={}))
    file_records.forget(log.table, origin.row)


def _is_still_there(move: Move, read: ReadElements) -> bool:
    if move.old.replaced or not (file := stores.lake().stat(move.path)):
        return False
    if file.version == move.old.version:
        return True
    try:
        with open_version(file.path, read) as now:
            return now.content.equals(move.old)
    except PermanentError:  # It can't be read, so it is not what was loaded.
        return False


def _moved(log: CallLog, row: ProgressRow, version: FileVersion) -> Origin:
    record = FileRecord.of(row)
    hashes, since = version.hashes[: record.file.size], record.file.modified.timestamp()
    if record.file.replaced:
        mark_ranges(called := bytearray(len(hashes)), record.called, BY_ANOTHER_RUN)
        return Origin(row, hashes, called, History((Span(0, since, since),)), None)
    if (other := log.of(row.path)).head.load != row.batch:
        raise OvertakenError
    return _latest(other, row, hashes)


def _latest(other: CallLog, row: ProgressRow, hashes: list[bytes]) -> Origin:
    called = bytes(mark and BY_ANOTHER_RUN for mark in other.called)
    return Origin(row, hashes, called, other.head.history, other)


def _corrected(log: CallLog, version: FileVersion, order: CallOrder) -> Origin | None:
    """A file that has left, and differs from this one only in the elements that were rejected."""
    new = version.hashes
    for other in map(log.of, file_records.paths_like(log, new)[:_MOST_COMPARED]):
        if other.head.count != len(new) or all(other.called) or stores.lake().stat(other.path):
            continue
        old = other.hashes()
        if _mends_rejects(old, other.called, new) and (row := file_records.row_of(other, old)):
            if not order.changed_files and sum(map(bool, other.called)) <= FEW:
                found = f"differs from {other.path}, which has gone, only in rejected elements"
                raise _ask(log, found, "corrected and renamed")
            return _latest(other, row, old)
    return None


def _mends_rejects(old: Sequence[bytes], called: Marks, new: Sequence[bytes]) -> bool:
    return any(called) and list(compress(old, called)) == list(compress(new, called))


def _ask(log: CallLog, found: str, change: str) -> PermanentError:
    return PermanentError(
        f"{log.path} {found}. If it is that file, {change}, set changed_files to corrected. If it "
        "is another, set it to new. Nothing was called."
    )
