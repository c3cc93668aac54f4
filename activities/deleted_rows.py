"""What a copy of only new rows does about `deletions` of those that it has loaded before.

Where a step plainly deletes just what the copy reads, the copy loads it all again. Otherwise it
asks for `only_new`.
"""

from datetime import date
from itertools import chain
from typing import NamedTuple

from pydantic import BaseModel

from activities.deletions import Deletion, deletions_around
from activities.emptied_targets import incremental_table
from activities.job import Job
from activities.onward_rows import keeps_rows
from activities.surrounding_steps import OtherStep, StepsAround, is_in_a_loop
from shared.copy.emptied_tables import was_found_empty
from shared.copy.files.loaded_files import files_in
from shared.copy.model import Copy, Target
from shared.copy.opening import Opened
from shared.copy.stream_state import Delivered, LoadingStep, StreamState
from shared.data.digests import fingerprint
from shared.documents import Documents
from shared.errors import PermanentError
from shared.runs import ledger
from shared.runs.ledger import RunRecord, Status
from shared.sql.has_rows import has_rows
from shared.tsql.row_flow import Table, table_at


class Restaging(BaseModel):
    """The last run to put rows in a staging table that it had passed on before."""

    run_id: str
    run_date: date


_restagings = Documents("restaged", Restaging)


class AfterDeletions(NamedTuple):
    unanswered: list[Deletion]
    has_forgotten_files: bool = False


def start_again_after_deletions(
    job: Job, copy: Copy, around: StepsAround, state: StreamState, target: Target | None
) -> AfterDeletions:
    """May make the stream forget its rows."""
    if not (address := incremental_table(copy)) or copy.params.only_new:
        return AfterDeletions([])
    table, is_empty = table_at(address), target is None or target.is_empty
    first = ledger.first_run(ledger.outermost_run(ledger.get_run(job.run.id)))
    unmerged = _unmerged_run(copy, table, first, is_empty=is_empty)
    # Another copy may have begun to fill it.
    was_empty = is_empty or bool(unmerged) or was_found_empty(address, first.started)
    found = deletions_around(job, copy, around, state, was_empty=was_empty)
    state.loaded_by = LoadingStep.of(copy)
    is_plain = {each.reach for each in found} == {"source"} and not copy.params.archive
    if not ((is_told := copy.params.only_new is False) or is_plain):
        return AfterDeletions(found)
    is_still_staged = state.filled and not (is_empty or was_found_empty(address, state.filled))
    if is_still_staged and found and all(each.table != table for each in found):
        return AfterDeletions([])
    occasion = unmerged or " ".join([first.id, *(each.done for each in found if each.done)])
    is_deleted_again = is_empty and not all(each.done for each in found)
    if state.started_again.startswith(occasion) and not is_deleted_again:
        return AfterDeletions([])
    if any(each.table != table for each in found) and (state.filled or is_told):
        if is_empty and state.filled and state.filled > first.started:
            _refuse_staging_a_share(copy, table, around(state.loaded_by))
        now = Restaging(run_id=unmerged or first.id, run_date=copy.params.run_date)
        _restagings.update(fingerprint(*table.key), lambda _: now)
    had_files, state.delivered, state.memory = bool(state.memory), Delivered(), {}
    state.filled, state.recent_rows, state.started_again = None, [], occasion
    return AfterDeletions([], had_files)


def _refuse_staging_a_share(copy: Copy, table: Table, steps: list[OtherStep]) -> None:
    """For a rerun, after the merge. It may reuse the other copies, whose rows have gone."""
    if is_in_a_loop(copy) or any(table in step.copied_to for step in steps):
        raise PermanentError(
            f"{table.name} has been emptied since this copy loaded it, and other copies fill it "
            "too. A rerun would delete their rows of the day, and not stage them. Start a new run."
        )


def _unmerged_run(copy: Copy, table: Table, own: RunRecord, *, is_empty: bool) -> str | None:
    """One that staged a date again, and failed. Only that date's merge makes room for them."""
    name = fingerprint(*table.key)
    if (last := _restagings.get(name)) and is_empty:
        _restagings.update(name, lambda _: None)
    if is_empty or not last or last.run_id == own.id or not (run := ledger.find_run(last.run_id)):
        return None
    if ledger.whole_chain(run)[-1].status == Status.SUCCEEDED:
        return None
    if last.run_date != copy.params.run_date:
        raise PermanentError(
            f"{table.name} still has the rows of {last.run_date}, which run {run.id} staged again "
            "and did not merge. This date would add them twice. Run that date first."
        )
    return run.id


def refuse_losing_rows(opened: Opened, deletions: list[Deletion]) -> None:
    state, params, parts = opened.state, opened.copy_.params, opened.plan.parts
    runs_again = state.last_date is not None and params.run_date <= state.last_date
    whole = {part.spec.get("path") for part in parts if not part.spec.get("skip")}
    skips_rows = state.delivered.watermark or state.memory.get("files", {}).keys() - whole
    for each in deletions if skips_rows and opened.window.only_new else ():
        is_repeat = runs_again and (parts or each.reach != "staged days")
        if (is_repeat or each.reach == "more") and (each.done or keeps_rows(each.table)):
            archived = "move the files back, leave `archive` out, and " if params.archive else ""
            raise PermanentError(
                f"{each.step} {'has deleted' if each.done else 'would delete'} rows from "
                f"{each.table.name}, and this copy loads only new ones. If it deletes all that the "
                f"copy reads, {archived}set only_new = false, to load that again. If it deletes "
                "none that are still wanted, set only_new = true. Otherwise make it delete exactly "
                "the keys, or the one day, that the copy reads."
            )


def refuse_merging_old_files(job: Job, opened: Opened, around: StepsAround) -> None:
    """A day is to become what its files are, but a failed run has staged what they were."""
    copy, table = opened.copy_, incremental_table(opened.copy_)
    if not table or copy.params.only_new or copy.params.archive or not opened.window.only_new:
        return
    gone = (p for p, file in files_in(opened.window.memory).items() if file.is_gone and file.rows)
    changed = (part.spec["path"] for part in opened.plan.parts if part.spec.get("refusal"))
    if not (path := next(chain(gone, changed), None)) or not has_rows(table):
        return
    found = deletions_around(job, copy, around, opened.state, was_empty=True)
    if {(each.reach, each.table == table_at(table)) for each in found} == {("source", False)}:
        raise PermanentError(
            f"{table} still has rows that were not merged, and {path} has changed or gone since "
            "it was staged. Empty that table, and run this date again."
        )
