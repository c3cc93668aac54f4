"""An incremental copy gives its rows again if their staging table was emptied before the merge."""

from typing import Any

from activities.job import Job
from shared import settings, usage
from shared.copy.addresses import parse_address
from shared.copy.files.file_stores import locate, locate_source
from shared.copy.files.loaded_files import files_in, next_place
from shared.copy.model import Copy, Receipt, Sink
from shared.copy.sources.file_archive import is_in_archive
from shared.copy.sql_addresses import target_table
from shared.copy.streams import Staging, Stream, StreamState, state_of
from shared.errors import PermanentError
from shared.runs.shared_tables import UnreadLoad, last_emptying, unread_load


def before_lost_load(
    job: Job, copy: Copy, stream: Stream, receipt: Receipt | None, sink: Sink
) -> Receipt | None:
    """The stream's last commit. Its `staging` stays only while those rows wait in the table."""
    table, state = _table(copy), state_of(receipt)
    if table:
        usage.note_table(table)
    if not (receipt and (last := state.staging)):
        return receipt
    state.staging = None
    if table and (unread := unread_load(last.run_id, last.path, last.began, table)):
        params, emptying = copy.params, last_emptying(job.run.id, job.path, table)
        is_lost = unread.was_emptied or emptying not in (None, last.emptying)
        by_hand = not is_lost and unread.was_missed and _has_lost_rows(copy, state, last, sink)
        loads_all = params.reload or (emptying and not (params.watermark or params.archive))
        if (unread.read_by or by_hand) and (params.watermark or not params.archive):
            if (is_lost or by_hand) and not (stream.accepts_change or loads_all):
                raise _in_doubt(copy, last, unread)
        elif is_lost or by_hand:
            state.delivered, state.memory = last.delivered, _memory_before(copy, state, last)
            if not last.delivered.watermark:  # Or they would pass for loads that had none.
                state.recent_rows = []
        elif not unread.read_by:
            state.staging = last
    return receipt._replace(state=state.packed())


def _has_lost_rows(copy: Copy, state: StreamState, last: Staging, sink: Sink) -> bool:
    """Whether it staged some, and the table is empty. An upsert refills its own table itself."""
    has_staged = state.delivered.watermark != last.delivered.watermark
    if copy.params.source_address.holds_files:
        has_staged |= next_place(files_in(state.memory)) > last.first_file
    if not (has_staged and (target := sink.target()) and target.is_empty):
        return False
    return not (target.made_by and copy.params.write_mode == "upsert" and not copy.params.archive)


def _in_doubt(copy: Copy, last: Staging, unread: UnreadLoad) -> PermanentError:
    """Staged again, the rows could be merged twice. Passed over, they could be lost."""
    target, command = copy.params.target, f"lakefeed watermark {copy.pipeline}"
    cause = f"a step that needs the rows of {target} failed"
    if unread.read_by:
        cause = (
            f"{unread.read_by} read the rows of {target}, but another step that needs them failed"
        )
    again = f"run `{command} --reset`" if copy.params.watermark else "set reload for one run"
    return PermanentError(
        f"In run {last.run_id}, {cause}, and the table has since been emptied. To stage everything "
        f"again, {again}. To go on without those rows, run `{command} --keep`."
    )


def note_staging(job: Job, copy: Copy, state: StreamState, sink: Sink) -> None:
    if (table := _table(copy)) is None:
        return
    emptying = last_emptying(job.run.id, job.path, table)
    now: dict[str, Any] = {"run_id": job.run.id, "path": job.path, "began": settings.now()}
    if state.staging:
        state.staging = state.staging.model_copy(update=now)
    elif emptying or (target := sink.target()) is None or target.is_empty:
        state.staging = Staging(**now, emptying=emptying, delivered=state.delivered)
        if copy.params.source_address.holds_files:
            state.staging.first_file = next_place(files_in(state.memory))
        else:
            state.staging.memory = state.memory


def _table(copy: Copy) -> str | None:
    params = copy.params
    if copy.extension or params.target_address.kind != "sql" or params.write_mode == "replace":
        return None
    if not (params.watermark or params.source_address.holds_files):
        return None
    return target_table(copy)


def _memory_before(copy: Copy, state: StreamState, last: Staging) -> dict[str, Any]:
    params = copy.params
    if not params.source_address.holds_files:
        return last.memory
    lost = {
        path: file for path, file in files_in(state.memory).items() if file.place >= last.first_file
    }
    if params.archive:
        source = locate_source(params.source_address, copy.placeholders).lake
        archive = locate(parse_address(params.archive), copy.placeholders).lake
        gone = (file for path, file in lost.items() if not source.stat(path))
        if away := [str(file.archive) for file in gone if is_in_archive(archive, file)]:
            raise PermanentError(
                f"Run {last.run_id} archived {', '.join(away[:5])} and then failed, and "
                f"{params.target} was emptied before those rows were merged. Move that run's "
                "files back to the source or, if their rows did arrive, to another folder."
            )
    kept = {path: file for path, file in state.memory.get("files", {}).items() if path not in lost}
    return state.memory | {"files": kept}
