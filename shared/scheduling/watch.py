"""Watched folders: one run for each version of each file, from its event or from a sweep."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel

from shared import settings
from shared.copy.files.source_files import arrivals
from shared.documents import Documents
from shared.errors import UsageError
from shared.lake import File, markers
from shared.runs import ledger, presence
from shared.runs.ledger import Status
from shared.runs.run_request import RunRequest, Trigger
from shared.scheduling.folders import WatchedFolder

MAX_FILES_A_SWEEP = 200  # They travel in Durable's history. The next sweep follows at once.
MAX_TRIES = 3
_TIME_TO_START = timedelta(minutes=5)


class ClaimedFile(BaseModel):
    version: str
    run_id: str | None
    """The run to check; None once there is nothing more to do, unless it `awaits_marker`."""
    claimed: datetime
    tries: int
    host: str | None = None
    """The embedded host that claimed it."""
    awaits_marker: bool = False
    """It had no marker when it was claimed, so one that lands later may mend a failed run."""


class DueFile(BaseModel):
    path: str
    version: str
    run_id: str
    replaces: str | None = None
    """The run, of this version, that was interrupted, never began or failed."""
    covers: dict[str, str] = {}
    """Other new files that the same run will load, each with its version."""


class Start(NamedTuple):
    run_id: str
    request: RunRequest


@dataclass
class Sweep:
    due: list[DueFile] = field(default_factory=list)
    """In the order in which to run them."""
    wait: float | None = None
    """Seconds after which more may be due."""
    unstarted: list[Start] = field(default_factory=list)
    """Runs that an event claimed and that have not begun. Durable may only be slow with them."""


_seen = Documents("watch", ClaimedFile)


def on_event(folder: WatchedFolder, path: str) -> Start | Literal["sweep"] | None:
    """What a blob event calls for. Events come in any order, so only a sweep can keep one."""
    may_be_marker = path.endswith(markers.DONE) or markers.rules_for(folder.lake, path)
    file = folder.lake.stat(path) if may_be_marker or folder.wants(path) else None
    if file and folder.is_marker(file):
        return "sweep"
    if file is None or not (folder.wants(path) and folder.counts(file)):
        return None
    seen = _seen.get(_key(folder, path))
    if seen and seen.version == file.version:
        return None
    if folder.runs_at_once == 1 or not arrivals(folder.lake, [file]).ready:
        return "sweep"
    due = _new_version(folder, file, seen)
    return claim(folder, due, "blob") if due else None


def sweep(folder: WatchedFolder) -> Sweep:
    """List the folder, and find the files that are new or whose run was lost."""
    in_turn, result = folder.runs_at_once == 1, Sweep()
    # Read before the listing, so that a file missing from the listing is really gone.
    known = dict(_seen.scan(_key(folder, "")))
    due: dict[File, DueFile] = {}
    is_busy = False
    for file in folder.files():
        seen = known.pop(_key(folder, file.path), None)
        state = _state(seen)
        is_busy |= state == "running"
        if seen is None or seen.version != file.version:
            found = _new_version(folder, file, seen)
        elif state == "unstarted" and seen.run_id and not in_turn:
            result.unstarted.append(Start(seen.run_id, folder.request(file.path, "sweep")))
            continue
        else:
            found = _known_version(folder, file, seen, state)
        if found:
            due[file] = found
    for key, gone in known.items():
        _replace(key, gone, None)
    if in_turn and is_busy:  # A run of another host, or of a sweep that was terminated.
        return Sweep(wait=float("inf") if due else None)
    ready, result.wait = arrivals(folder.lake, due, folder.order, in_turn=in_turn)
    result.due = [due[file] for file in ready[:MAX_FILES_A_SWEEP]]
    if folder.one_run_takes_all and result.due:
        first, *others = result.due
        first.covers = {each.path: each.version for each in others}
        result.due = [first]
    return result


def claim(folder: WatchedFolder, due: DueFile, trigger: Trigger) -> Start | None:
    """The file's run, unless it has changed or has been claimed since. Safe to repeat."""
    if not _is_unchanged(folder, due):
        return None
    unmarked = {path for path in (due.path, *due.covers) if _may_need_marker(folder, path)}

    def change(old: ClaimedFile | None) -> ClaimedFile:
        tries = 1
        if old and old.version == due.version:
            if old.run_id != due.replaces or not (old.run_id or old.awaits_marker):
                return old
            tries = old.tries + (old.run_id != due.run_id)
        return ClaimedFile(
            version=due.version,
            run_id=due.run_id,
            claimed=settings.now(),
            tries=tries,
            host=presence.this_host,
            awaits_marker=due.path in unmarked,
        )

    stored = _seen.update(_key(folder, due.path), change)
    is_ours = stored and stored.run_id == due.run_id
    if not is_ours:
        return None
    for path, version in due.covers.items():
        # They share the run, so whichever of them is still there starts it again if it is lost.
        own = {"version": version, "awaits_marker": path in unmarked}
        shared = stored and stored.model_copy(update=own)
        _seen.update(_key(folder, path), lambda _, shared=shared: shared)  # type: ignore[misc]
    return Start(due.run_id, folder.request(due.path, trigger))


def _state(
    seen: ClaimedFile | None,
) -> Literal["ended", "failed", "running", "unstarted", "interrupted"]:
    if seen is None or seen.run_id is None:
        return "ended"
    run = ledger.find_run(seen.run_id)
    if run is None:
        is_overdue = settings.now() - seen.claimed > _TIME_TO_START
        host_died = seen.host and not presence.is_alive(seen.host)
        return "unstarted" if is_overdue or host_died else "running"
    if run.status == Status.FAILED:
        return "failed"
    if run.status.ended:
        return "interrupted" if run.status == Status.INTERRUPTED else "ended"
    # A killed host's run is Running until it is noticed.
    return "interrupted" if ledger.is_orphan(run) else "running"


def _new_version(folder: WatchedFolder, file: File, seen: ClaimedFile | None) -> DueFile | None:
    if folder.has_done(file):
        done = ClaimedFile(version=file.version, run_id=None, claimed=settings.now(), tries=1)
        _replace(_key(folder, file.path), seen, done)
        return None
    run_id = ledger.new_run_id(folder.pipeline.name)
    return DueFile(path=file.path, version=file.version, run_id=run_id)


def _known_version(
    folder: WatchedFolder, file: File, seen: ClaimedFile, state: str
) -> DueFile | None:
    has_failed = state == "failed" or seen.run_id is None
    if has_failed and seen.awaits_marker and markers.is_marked(folder.lake, file):
        run_id = ledger.new_run_id(folder.pipeline.name)
    elif seen.run_id is None or state == "running":
        return None
    elif state == "interrupted" and seen.tries < MAX_TRIES and not folder.has_done(file):
        run_id = ledger.new_run_id(folder.pipeline.name)
    elif state == "unstarted":
        run_id = seen.run_id
    else:  # A failure has been retried and reported; it now needs a person, or its marker.
        ended = {"run_id": None, "awaits_marker": has_failed and seen.awaits_marker}
        _replace(_key(folder, file.path), seen, seen.model_copy(update=ended))
        return None
    return DueFile(path=file.path, version=file.version, run_id=run_id, replaces=seen.run_id)


def _is_unchanged(folder: WatchedFolder, due: DueFile) -> bool:
    try:
        file = folder.lake.stat(due.path)
    except UsageError:  # An illegal name must fail its own run, and not the sweep.
        return True
    return file is not None and file.version == due.version


def _may_need_marker(folder: WatchedFolder, path: str) -> bool:
    lake = folder.lake
    with suppress(UsageError):  # As in `_is_unchanged`.
        file = lake.stat(path)
        may_be_cut = file and (lake.writes_in_place or lake.hides_writer(file))
        if file and (may_be_cut or markers.needs_marker(lake, file)):
            return not markers.is_marked(lake, file)
    return False


def _key(folder: WatchedFolder, path: str) -> str:
    return f"{folder.name}:{path}"


def _replace(key: str, expected: ClaimedFile | None, new: ClaimedFile | None) -> None:
    _seen.update(key, lambda old: new if old == expected else old)
