"""Knowing a file whose elements were called under another path."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from shared import stores
from shared.copy.files.loaded_files import LoadedFile, Move, find_moves
from shared.copy.files.series import deliveries_of, is_second_copy
from shared.errors import PermanentError
from shared.samples.events import file_records
from shared.samples.events.call_log import BY_ANOTHER_RUN, CallLog, mark_ranges
from shared.samples.events.changes import FEW, Marks, mends_rejects, nearly_all_shared
from shared.samples.events.file_records import FileRecord
from shared.samples.events.history import INSTANT, History, Span, shifted
from shared.samples.events.order import CallOrder
from shared.samples.events.progress_table import OvertakenError, ProgressRow
from shared.samples.events.versions import FileVersion, ReadElements, open_version


@dataclass(frozen=True)
class Origin:
    """The loaded version that a file is, or corrects."""

    row: ProgressRow
    hashes: list[bytes]
    called: Marks
    history: History
    log: CallLog | None
    """That path's log, if this is the latest version in it."""
    stays: bool = False
    """Whether it is still there, and the file is a corrected copy of it."""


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
        origin = _moved(log, next(row for row, old in records if old is move.old), version)
        if is_in_doubt and not given:
            if origin.log and order.may_call_all(version, move.path, origin.history):
                return None
            found = f"starts with all {move.old.size:,} elements of {move.path}, which has gone"
            raise _ask(log, found, "renamed and grown")
        may_be_new = not (move.is_sure or given or move.old.replaced)
        if may_be_new and (rival := order.rival(version, move.path, origin.history)):
            found = f"has the elements of {move.path}, which has gone"
            raise _ask(log, f"{found}, and {rival} may have changed their rows since", "renamed")
        return origin
    if not may_differ or given == "new":
        return None
    return _repeated(log, version, order, records) or _corrected(log, version, order)


def claim(origin: Origin, log: CallLog) -> None:
    if origin.stays:
        return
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


def _repeated(
    log: CallLog,
    version: FileVersion,
    order: CallOrder,
    records: list[tuple[ProgressRow, LoadedFile]],
) -> Origin | None:
    """A file of which this one is a second download, or which it continues, as the month does."""
    count = len(version.hashes)
    starts = [
        (row, old)
        for row, old in records
        if FEW < old.size < count or (old.size == count and is_second_copy(log.path, row.path))
    ]
    digests = version.content.digests(old.size for _, old in starts)
    found = [(row, old) for row, old in starts if digests[old.size] == old.digest]
    if not found or order.key:  # A procedure that looks its rows up doubles none.
        return None
    row, old = max(found, key=lambda each: each[1].size)
    if old.size < count and not order.changed_files:
        raise _ask(log, f"starts with all {old.size:,} elements of {row.path}", "with more added")
    return replace(_moved(log, row, version), stays=True)


def _corrected(log: CallLog, version: FileVersion, order: CallOrder) -> Origin | None:
    """A file that differs from this one in a few elements, or only in its rejected ones."""
    new, paths = version.hashes, file_records.paths_like(log, version.hashes)
    others = [log.of(path) for path in paths]
    is_twin = any(other.head.fingerprint == version.fingerprint for other in others)
    is_next = deliveries_of(log.path) in map(deliveries_of, paths)
    for other in others:
        # The next of a series is like the others, unless it is named after one, as in 5-fixed.
        is_named_after = PurePosixPath(other.path).stem in PurePosixPath(log.path).stem
        is_apart = deliveries_of(other.path) == deliveries_of(log.path) or (
            is_next and not is_named_after
        )
        may_be_copy = not (is_twin or is_apart)
        if not (may_be_copy or (other.head.count == len(new) and not all(other.called))):
            continue
        old, stays = other.hashes(), stores.lake().stat(other.path) is not None
        if not stays and mends_rejects(old, other.called, new):
            found = f"differs from {other.path}, which has gone, only in rejected elements"
            is_sure = sum(map(bool, other.called)) > FEW
        elif may_be_copy and (shared := nearly_all_shared(old, other.called, new)):
            found = f"shares {shared:,} of its {len(new):,} elements with {other.path}"
            is_sure = False
        else:
            continue
        if row := file_records.row_of(other, old):
            history = other.head.history
            if not (is_sure or order.changed_files):
                if order.may_call_all(version, other.path, history):
                    continue
                raise _ask(log, found, "corrected")
            history = History(shifted(history.spans, INSTANT), history.bounds) if stays else history
            return replace(_latest(other, row, old), history=history, stays=stays)
    return None


def _ask(log: CallLog, found: str, change: str) -> PermanentError:
    return PermanentError(
        f"{log.path} {found}. If it is that file, {change}, set changed_files to corrected. If it "
        "is another, set it to new. Nothing was called."
    )
