"""A copy loads each file once, unless another of its run's steps has deleted that file's rows."""

from activities.job import Job
from shared import usage
from shared.copy.files.file_stores import locate_source
from shared.copy.model import Copy
from shared.copy.sql_addresses import target_table
from shared.copy.streams import StreamState
from shared.errors import PermanentError
from shared.runs.reuse import EarlierRuns
from shared.runs.shared_tables import last_emptying, was_cleared_away


def forget_lost_files(job: Job, copy: Copy, state: StreamState) -> None:
    params = copy.params
    if params.target_address.kind != "sql" or params.watermark or params.archive:
        return
    table = target_table(copy)
    usage.note_table(table)
    if (emptying := last_emptying(job.run.id, job.path, table)) and emptying != state.emptying:
        state.emptying, state.memory = emptying, {}
    elif job.run.rerun_of and state.memory and params.write_mode != "replace":
        run, old = EarlierRuns(job.run.id, job.run.rerun_of).latest(job.position) or (None, None)
        if run and old and was_cleared_away(run.id, old):
            if old.read is None:
                raise PermanentError(f"{table} was emptied after its load. Run once with reload.")
            place = locate_source(params.source_address, copy.placeholders)
            files = state.memory["files"].items()
            kept = {p: file for p, file in files if place.name_of(p) not in old.read}
            state.memory = state.memory | {"files": kept}
