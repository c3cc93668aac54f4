"""Before any call: works out which of a version's elements were called already, and records it."""

from collections import Counter
from contextlib import suppress
from itertools import compress

from shared import stores
from shared.copy.files.loaded_files import ChangedFiles
from shared.copy.files.taken_files import is_followed, went_to
from shared.errors import PermanentError, TransientError
from shared.runs import ledger
from shared.samples.events import file_records, moves
from shared.samples.events.call_log import BY_ANOTHER_RUN, NOT_CALLED, CallLog
from shared.samples.events.changes import (
    FEW,
    Marks,
    carried_over,
    first_added,
    is_small_part,
    kind_of_change,
)
from shared.samples.events.file_records import FileRecord
from shared.samples.events.history import Bounds, History, arrived_at, next_spans
from shared.samples.events.order import CallOrder
from shared.samples.events.progress_table import OvertakenError
from shared.samples.events.versions import FileVersion, old_names
from shared.wording import count_of


def start_version(log: CallLog, version: FileVersion, order: CallOrder) -> list[str]:
    """Makes `version` the log's, and returns what the run should say of it.

    Read the log before opening the version: then an older one can never replace a newer.
    """
    notes: list[str] = []
    is_next = _follows_taken(log, version, order)
    if is_next or log.head.fingerprint != version.fingerprint:
        with suppress(OvertakenError):
            notes = _record(log, version, order, is_next)
        log.catch_up(version.fingerprint)
    elif log.head.history.failed:  # The unreadable version has been taken back.
        log.note_failure(0)
        log.catch_up(version.fingerprint)
    return notes


def _follows_taken(log: CallLog, version: FileVersion, order: CallOrder) -> bool:
    """Whether it has come after a step took the loaded one away, and so wins all its keys."""
    lake = stores.lake()
    if order.file_order == "name" or order.changed_files or not any(log.called):
        return False
    if NOT_CALLED in log.called or not went_to(lake, log.path):
        return False
    with suppress(OvertakenError):  # Another run has recorded it.
        row = file_records.row_of(log, log.hashes())
        if row and is_followed(lake, version.file, FileRecord.of(row).file.version):
            return bool(order.key and order.key.is_known)
    return False


def _record(log: CallLog, version: FileVersion, order: CallOrder, is_next: bool) -> list[str]:
    _wait_for_its_run(log)
    old, new = log.hashes(), version.hashes
    given = "new" if is_next else order.changed_files
    kind = "new" if is_next else kind_of_change(old, log.called, new, given)
    kind = kind or ("new" if order.may_call_all(version, log.path, log.head.history) else None)
    if kind == "corrected":
        called = carried_over(old, log.called, new)
    else:
        called = _called_by_old_release(log, version, given)
    origin = moves.find_origin(log, version, order, may_differ=not any(called))
    if origin:
        _wait_for_its_run(origin.log)
        called = bytearray(map(max, called, carried_over(origin.hashes, origin.called, new)))
    elif kind is None:
        raise _ask(log.path, (Counter(old) & Counter(new)).total(), len(new))
    is_correction = not origin and (kind == "corrected" or _keeps_its_place(log, old, new, given))
    if is_correction:
        history = _corrected_history(log, old, new, called)
    elif not (origin or any(called)) and (span := order.place_by_name(version)):
        history = History((span,), {})
    else:
        history = _new_history(log, new, called, origin)
    if origin or is_correction:
        before = (origin.hashes, origin.called) if origin else (old, log.called)
        for position in order.swapped(*before, version):
            called[position] = NOT_CALLED
    elif not given:
        _refuse_if_contested(log, version, order)
    history = arrived_at(history, 0 if origin else log.head.history.failed)
    _store(log, old, version, called, history, origin)
    if origin:
        return [f"{'corrects' if origin.stays else 'moved from'} {origin.row.path}"]
    return _uncalled_note(old, log.called, new) if kind == "new" else []


def _store(
    log: CallLog,
    old: list[bytes],
    version: FileVersion,
    called: Marks,
    history: History,
    origin: moves.Origin | None,
) -> None:
    with log.table.database.transaction():
        head = log.replace(version.hashes, called, history)
        file_records.retire(log, old, version)
        file_records.remember(log, version, head)
        if origin:
            moves.claim(origin, log)


def _uncalled_note(old: list[bytes], called: Marks, new: list[bytes]) -> list[str]:
    uncalled = set(compress(old, (not mark for mark in called)))
    if uncalled and (never := uncalled.difference(new)):
        return [f"it replaced {count_of(len(never), 'element')} of the previous version, uncalled"]
    return []


def _refuse_if_contested(log: CallLog, version: FileVersion, order: CallOrder) -> None:
    """A version that looks new may correct every element, if it is short or kept its length."""
    count = log.head.count
    may_correct = count and (count <= FEW or count == len(version.hashes))
    if may_correct and (rival := order.rival(version, log.path, log.head.history)):
        raise PermanentError(
            f"{log.path} has changed, and {rival}, which was loaded after it, may be about the "
            "same thing. If it is a correction, and that file should still win, set changed_files "
            "to corrected. If it is a new delivery, which should win, set it to new; for a feed "
            "that is never corrected, do so in pipelines.toml. Nothing was called."
        )


def _keeps_its_place(
    log: CallLog, old: list[bytes], new: list[bytes], given: ChangedFiles | None
) -> bool:
    """Whether a version that shares no call with the previous one is still its correction."""
    is_unread = log.head.history.is_unread
    if given:
        return given == "corrected" and (is_unread or bool(old))
    is_alike = len(old) == len(new) or not set(old).isdisjoint(new)
    return is_unread or (is_alike and not any(log.called))


def _corrected_history(log: CallLog, old: list[bytes], new: list[bytes], called: Marks) -> History:
    before = log.head.history
    added = first_added(old, new, called) if old else len(new)
    spans = next_spans(before.spans, old, new, added, log.run_id)
    return History(spans, _bounds(log), before.replaced)


def _new_history(
    log: CallLog, new: list[bytes], called: Marks, origin: moves.Origin | None
) -> History:
    """For a file that is new to its path. It may have moved there, or been loaded by 0.1."""
    before, bounds = log.head.history, _bounds(log)
    replaced = before.until if any(log.called) else before.replaced
    if origin:
        old, spans = origin.hashes, origin.history.spans
        added = first_added(old, new, called)
        bounds = origin.history.bounds if bounds == {} else None
    else:
        spans, added = History().spans, len(called.rstrip(bytes([NOT_CALLED])))
        old, bounds = new[:added], None if added else bounds
    return History(next_spans(spans, old, new, added, log.run_id), bounds, replaced)


def _bounds(log: CallLog) -> Bounds | None:
    bounds = log.head.history.bounds
    return {} if bounds is None and not any(log.called) else bounds


def _wait_for_its_run(log: CallLog | None) -> None:
    """That run has the only copy of its version, so it must be let finish."""
    if log and log.called and log.called[-1] == NOT_CALLED:
        other = log.last_run
        if other and other != log.run_id and ledger.is_running(other):
            raise TransientError(f"Run {other} is still loading {log.path}.")


def _called_by_old_release(
    log: CallLog, version: FileVersion, given: ChangedFiles | None
) -> bytearray:
    """Its rows don't tell one version from the next, so they are taken as one."""
    none = bytearray(len(version.hashes))
    if not (batches := log.old_batches()):
        return none
    names, recorded = old_names(version.elements()), set().union(*batches)
    called = bytearray(BY_ANOTHER_RUN if name in recorded else NOT_CALLED for name in names)
    shared = called.count(BY_ANOTHER_RUN)
    continues = set(batches[-1]).issubset(names)
    if continues or given == "corrected" or not shared or not is_small_part(shared, len(names)):
        return called
    if given == "new":
        return none
    raise _ask(log.path, shared, len(names))


def _ask(path: str, shared: int, count: int) -> PermanentError:
    return PermanentError(
        f"{path} has changed, and {shared:,} of its {count:,} elements were in it before. It could "
        "be a correction or a new file, so nothing was called. Set changed_files to corrected to "
        "call only the others, or to new to call them all."
    )
