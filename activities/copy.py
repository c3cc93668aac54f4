"""The step `copy`. It takes a load through its phases, and shares big ones out among activities.

Each phase leaves a checkpoint in the lake, whose name is the step's progress. Of two runs of one
activity only one can save, so from then on both work on the same rows.
"""

import uuid
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from activities.arguments import checked_arguments
from activities.copy_locks import LockedError, release_locks, wait_for_lock
from activities.copy_opening import open_load
from activities.copy_parts import read_copy_part, read_some, shares, stage_chunks, stage_copy_chunks
from activities.file_work import copy_whole_files
from activities.job import Job, Outcome
from activities.late_dates import why_too_late
from activities.late_files import without_late_files
from activities.shared_keys import why_keys_collide
from activities.steps import step
from shared import usage
from shared.copy import checkpoints, connectors, dated_loads, rolling_windows, staged_files, streams
from shared.copy.files import appended_files
from shared.copy.files.file_stores import locate
from shared.copy.incremental import legacy_watermarks
from shared.copy.model import Copy, Extension
from shared.copy.opening import Opened
from shared.copy.parameters import CopyParameters
from shared.copy.sources.named_days import find_days_moving
from shared.copy.sql_addresses import target_table
from shared.copy.stream_state import StreamState, state_of
from shared.copy.upserts import partial_upserts, waiting_files
from shared.copy.whole_files.binary import ROW_ENDING, is_binary
from shared.copy.whole_files.plans import with_listed_address
from shared.data.digests import fingerprint
from shared.errors import PermanentError
from shared.runs.ledger import Status
from shared.runs.overwritten import claim_target
from shared.sql.pool import pooling

if TYPE_CHECKING:
    from shared.copy.load_checks import CheckedLoad
    from shared.copy.reading import PartRead

_WAIT_SECONDS = 2


class Phase(BaseModel):
    """The step's progress: the checkpoints of the phases that are done."""

    token: str = ""
    opened: str = ""
    reading: str = ""
    checked: str = ""
    report: dict[str, Any] | None = None


@step
def copy_data(job: Job, row: dict[str, Any] | None = None, **parameters: Any) -> Outcome:
    """`row` holds the fields that fill the placeholders, such as those of a lookup's row."""
    given, fields = with_listed_address(parameters, row or {})
    return run_copy(job, checked_arguments(job, "copy", CopyParameters, given), fields)


copy = copy_data.options(name="copy")


@pooling()
def run_copy(
    job: Job,
    params: CopyParameters,
    fields: dict[str, Any],
    old_key: str | None = None,
    extension: Extension | None = None,
) -> Outcome:
    """`old_key` names the watermark that format 1 kept for this copy."""
    about = {"run_id": job.run.id, "pipeline": job.run.pipeline, "started": job.run.started}
    about["first_run_id"] = job.first_run_id
    copy = Copy(params=params, step=job.path, fields=fields, extension=extension, **about)
    if not extension and is_binary(params, copy.placeholders):
        return copy_whole_files(job, copy)
    phase = Phase(**job.progress)
    try:
        if not phase.opened and not phase.report:
            _open(job, copy, phase, old_key)
        if phase.opened and not phase.report:
            _continue_or_keep_places(job, phase, checkpoints.load(phase.opened, Opened))
    except LockedError as busy:
        return Outcome(more=True, pause=_WAIT_SECONDS, output={"note": str(busy)})
    except PermanentError:
        job.save({})  # So that a retry begins again. It raises if a duplicate is further on.
        if phase.report:  # It failed after its commit, so those rows are in the target.
            job.report(Outcome(**phase.report))
        release_locks(job)
        raise
    if phase.report is None:
        return Outcome(more=True)
    release_locks(job)
    if phase.report.get("error"):
        job.save({})
    return Outcome(**phase.report, allow_rejects=params.allow_rejects)


def _open(job: Job, copy: Copy, phase: Phase, old_key: str | None) -> None:
    copy.days_moving = [] if copy.extension else find_days_moving(copy)
    if isinstance(opened := open_load(job, copy, old_key), Opened):
        phase.token = uuid.uuid4().hex[:8]
        phase.opened = checkpoints.save(opened.load.folder, opened)
    else:
        phase.report = opened.outcome
    job.save(phase)


def _continue_or_keep_places(job: Job, phase: Phase, opened: Opened) -> None:
    try:
        _continue_load(job, phase, opened)
    except PermanentError:
        waiting_files.keep_places(opened)
        raise
    if phase.report and (phase.report.get("error") or phase.report.get("rows_rejected")):
        waiting_files.keep_places(opened)


def _continue_load(job: Job, phase: Phase, opened: Opened) -> None:
    from shared.copy.committing import report_again
    from shared.copy.load_checks import CheckedLoad, check_load

    copy = opened.copy_
    source, sink = connectors.open_source(copy), connectors.open_sink(copy)
    if not phase.checked and (reads := _read(job, phase, opened)) is None:
        return
    if sink.stages or copy.params.target.lower().endswith(".parquet"):  # Its files share a schema.
        wait_for_lock(job, f"target {fingerprint(opened.stream.target.lower())}", copy, opened.load)
    if phase.checked:
        checked = checkpoints.load(phase.checked, CheckedLoad)
    else:
        checked = check_load(opened, reads or [], source, sink)
        checked.held_back = checked.held_back or why_too_late(job, opened, checked, sink)
        checked.held_back = checked.held_back or why_keys_collide(opened, checked)
        if not checked.held_back:
            _claim_if_replaced(job, opened)
        phase.checked = checkpoints.save(opened.load.folder, checked)
        job.save(phase)
    receipt = sink.last_commit(opened.stream.id)
    state: StreamState | None = state_of(receipt)
    if receipt and state and receipt.load == opened.load.id and state.number == opened.load.number:
        report = report_again(state, receipt)  # It was committed, and the acknowledgement was lost.
    elif (receipt and receipt.load) != opened.load.previous:
        raise PermanentError("Another load of this stream has committed meanwhile. Run again.")
    elif (result := _write(job, phase, opened, checked)) is None:
        return
    else:
        report, state = result
    phase.report = report
    _note_load(opened, report, state)
    memory = (state or opened.state).memory
    source.after_commit(without_late_files(job, copy, memory) if copy.params.archive else memory)
    job.save(phase)


def _note_load(opened: Opened, report: dict[str, Any], state: StreamState | None) -> None:
    """`state` is None if there was nothing to commit, or the load was held back."""
    copy = opened.copy_
    if state:
        streams.note_commit(opened.key, opened.stream, state)
        dated_loads.note_date(copy, opened.stream, state)
        staged_files.note_staged(opened, state)
        appended_files.note_loaded(copy, opened.stream, opened.plan, state.memory)
        if opened.old_key:
            legacy_watermarks.hand_over(opened.old_key, opened.key, state)
    if not report.get("error") and (copy.params.allow_rejects or not report.get("rows_rejected")):
        rolling_windows.note_read(copy, opened.stream)


def _claim_if_replaced(job: Job, opened: Opened) -> None:
    """A factory's loop may overwrite one target, as it does in ADF."""
    copy, target = opened.copy_, opened.copy_.params.target_address
    if not (opened.load.mode == "replace" or (copy.extension and copy.extension.replaces)):
        return
    if target.kind == "sql":
        address = target_table(copy)
    elif target.holds_files and ROW_ENDING.search(target.path):
        address = locate(target, copy.placeholders).name
    else:
        return
    claim_target(job.run.id, job.position, address, may_lose_rows=bool(copy.extension))


def _read(job: Job, phase: Phase, opened: Opened) -> "list[PartRead] | None":
    """What each part held, or None while there is more to read."""
    from shared.copy.reading import PartRead

    parts = opened.plan.parts
    if len(parts) == 1:

        def save(path: str) -> None:
            phase.reading = path
            job.save(phase)

        read = read_some(job, opened, 0, phase.reading, save)
        return [read] if read.is_whole else None
    inputs = [(part.name, {"opened": phase.opened, "index": n}) for n, part in enumerate(parts)]
    done = _in_parts(job, f"read-{phase.token}", read_copy_part.name, inputs, opened)
    return (
        None if done is None else [checkpoints.load(each["note_path"], PartRead) for each in done]
    )


def _write(
    job: Job, phase: Phase, opened: Opened, checked: "CheckedLoad"
) -> tuple[dict[str, Any], StreamState | None] | None:
    from shared.copy.committing import commit
    from shared.copy.writing import Staged

    source, sink = connectors.open_source(opened.copy_), connectors.open_sink(opened.copy_)
    is_needed = not checked.held_back and (sink.stages or checked.may_reject)
    groups = shares(checked.chunks) if is_needed else []
    if groups and partial_upserts.writes_as_it_goes(opened.copy_):
        partial_upserts.note_begun(opened.load, partial_upserts.overwritten_files(opened, checked))
    done: list[dict[str, Any]] | None
    if len(groups) == 1:
        done = [stage_chunks(job, opened, checked, groups[0])]
    else:
        paths = {"opened": phase.opened, "checked": phase.checked}
        inputs = [(f"write {n + 1}", paths | {"numbers": each}) for n, each in enumerate(groups)]
        name = f"stage-{phase.token}"
        done = _in_parts(job, name, stage_copy_chunks.name, inputs, opened, sink.in_order)
    if done is None:
        return None
    if job.is_cancelled():
        raise PermanentError("The run was cancelled.")
    staged = {int(n): Staged(**each) for part in done for n, each in part["chunks"].items()}
    rejects = [path for part in done for path in part["rejects"]]
    report, state = commit(opened, checked, staged, rejects, source, sink)
    return report.model_dump(), state


def _in_parts(
    job: Job, name: str, function: str, inputs: Any, opened: Opened, in_order: bool = False
) -> list[dict[str, Any]] | None:
    concurrency = 1 if in_order else opened.copy_.params.concurrency
    if (done := job.in_parts(name, function, inputs, concurrency) if inputs else []) is None:
        return None
    if failed := [part for part in done if part.status != Status.SUCCEEDED]:
        key, error = failed[0].key, failed[0].error or ""
        # A file's error starts with its path, and its key may have a time after that.
        is_named = error.partition(": ")[0].endswith((key, key.rpartition(" (")[0] or key))
        raise PermanentError(f"{'' if is_named else f'{key}: '}{error} Nothing was committed.")
    for part in done:  # A rerun asks the step, not its parts, whether a file has changed.
        for path, version in (part.read or {}).items():
            usage.note_file(path, version)
    return [part.output for part in done]
