"""What an incremental copy does when its table has been emptied since its last load.

It goes on if the rows were merged, and loads them again if they were lost. Where it can't tell, it
fails until the operator answers with `lakefeed watermark`, and `--keep` or `--refill`.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from activities.job import Job
from activities.onward_rows import blind_inserts
from activities.surrounding_steps import is_read_later, readers_left_out, steps_around_copy
from shared import usage
from shared.copy import emptied_tables, streams
from shared.copy.addresses import parse_address
from shared.copy.files.file_stores import locate, locate_source
from shared.copy.files.loaded_files import files_in, next_place
from shared.copy.model import Copy, Load, Target
from shared.copy.sources.file_archive import find_in_archive
from shared.copy.sql_addresses import target_table
from shared.copy.stream_state import LoadingStep, Staging, StreamState
from shared.copy.streams import Stream
from shared.errors import PermanentError
from shared.runs.reuse import EarlierRuns
from shared.runs.shared_tables import UnreadLoad, last_emptying, unread_load, was_cleared_away
from shared.tsql.row_flow import table_at


def incremental_table(copy: Copy) -> str:
    """The SQL table of a copy that loads only new rows or files. For any other copy, nothing."""
    params = copy.params
    remembers = params.watermark or params.source_address.holds_files
    is_incremental = remembers and params.write_mode != "replace" and not copy.extension
    return target_table(copy) if is_incremental and params.target_address.kind == "sql" else ""


@dataclass
class EmptiedTarget:
    """Its methods change `state`: `settle` before the load's start is chosen, and `begin` after."""

    job: Job
    copy: Copy
    key: str
    stream: Stream
    state: StreamState
    target: Target | None

    def __post_init__(self) -> None:
        params = self.copy.params
        self._table = table = incremental_table(self.copy)
        self._emptying = last_emptying(self.job.run.id, self.job.path, table) if table else None
        self._loads_every_file = not (params.watermark or params.archive)
        self._is_empty = self.target is None or self.target.is_empty
        self._was_emptied = self._is_empty

    def settle(self, load: Load) -> bool:
        """Goes back to before the rows that were lost. True if everything must be loaded again."""
        state, table = self.state, self._table
        last, state.staging = state.staging, None
        if not table:
            return False
        usage.note_table(table)
        if self._is_empty:
            emptied_tables.note_found_empty(table, load.began)
        elif state.filled:
            loaded = max(state.filled, self.stream.loaded or state.filled)
            self._was_emptied = emptied_tables.was_found_empty(table, loaded)
        is_awaited = bool(last and readers_left_out(last.run_id, last.path, table))
        unread = last and unread_load(
            last.run_id, last.path, last.began, table, is_awaited=is_awaited
        )
        if last and unread and self._settle_unread(load, last, unread):
            return False
        return self._settle_emptied(load)

    def begin(self, began: datetime) -> bool:
        """Notes where to go back to. True if the state must be committed, even with no rows."""
        state, job, waiting = self.state, self.job, self.state.staging
        now: dict[str, Any] = {"run_id": job.run.id, "path": job.path, "began": began}
        if waiting:
            state.staging = waiting.model_copy(update=now)
        elif self._table and (self._emptying or self._was_emptied or not state.filled):
            state.staging = Staging(**now, emptying=self._emptying, delivered=state.delivered)
            state.staging.filled = state.filled
            if self.copy.params.source_address.holds_files:
                state.staging.first_file = next_place(files_in(state.memory))
            else:
                state.staging.memory = state.memory
        if self._table and self._loads_every_file:
            self._forget_files()
        return bool(waiting or self.stream.answer)

    def _settle_unread(self, load: Load, last: Staging, unread: UnreadLoad) -> bool:
        """For a load whose run failed before its merge. False if it is no concern of that run's."""
        state, params = self.state, self.copy.params
        by_the_pipeline = unread.was_emptied or self._emptying not in (None, last.emptying)
        if not by_the_pipeline:
            if not (self._was_emptied and state.filled != last.filled):
                state.staging = None if unread.read_by else last
                return not self._was_emptied
            is_needed = unread.was_missed or is_read_later(self.job, self._table)
            if self._refills_unasked(load) or not is_needed:
                return False
        cut_off = self._cut_off_insert(last)
        # An archived file's rows are asked about by its name, when the load goes back.
        is_in_doubt = unread.read_by or cut_off or not by_the_pipeline
        if is_in_doubt and (params.watermark or not params.archive):
            cause = "a step failed before its rows were merged"
            if unread.read_by:
                cause = f"{unread.read_by} may have read the rows, but a later step needs them too"
            elif cut_off:
                cause = f"{cut_off} was cut off, and may or may not have inserted the rows"
            question = f"{params.target} has been emptied, although in run {last.run_id} {cause}."
            if not self._wants_refill(question, "To stage those rows again", "without them"):
                return True
        state.delivered, state.memory = last.delivered, _memory_before(self.copy, state, last)
        state.filled = None
        if not last.delivered.watermark:  # Or they would pass for loads that had none.
            state.recent_rows = []
        return True

    def _cut_off_insert(self, last: Staging) -> str:
        """A step that may have had that load's rows, and would add them again."""
        table = table_at(self._table)
        steps = steps_around_copy(self.job, LoadingStep(run_id=last.run_id, path=last.path))
        blind = [insert.step for insert in blind_inserts(table, steps)]
        unknown = [step for step in steps if step.is_later and step.is_unknown(table)]
        return next((step.name for step in blind + unknown if step.is_cut_off), "")

    def _settle_emptied(self, load: Load) -> bool:
        filled, table = self.state.filled, self._table
        if not (filled and self._was_emptied) or self._emptying:
            return False
        if emptied_tables.is_emptied_on_purpose(table, filled):
            return False
        if self._refills_unasked(load):
            return not self._starts_elsewhere()
        question = f"{self.copy.params.target} has been emptied since the last load, by no step."
        if last := emptied_tables.last_emptied(table):
            question += f" {last.emptied_by}, which has emptied it before, did not do so this time."
        if self._wants_refill(question, "To load everything again", "with new rows only"):
            self.state.staging = None
            return True
        if self.stream.answer == "keep" and self._is_empty:
            emptied_tables.note_emptied_outside(table)
        return False

    def _wants_refill(self, question: str, to_refill: str, without: str) -> bool:
        if self._starts_elsewhere() or (self._emptying and self._loads_every_file):
            return False
        if self.stream.answer is None:
            streams.register(self.key, self.stream)  # Its step may have been renamed.
            command = f"lakefeed watermark {self.copy.pipeline}"
            raise PermanentError(
                f"{question} {to_refill}, run `{command} --refill`. To go on {without}, as after "
                f"a merge outside Lakefeed, run `{command} --keep`."
            )
        self.state.filled = None
        return self.stream.answer == "refill"

    def _starts_elsewhere(self) -> bool:
        request = self.stream.request
        return self.copy.params.reload or bool(request and request.id != self.state.request)

    def _refills_unasked(self, load: Load) -> bool:
        """Only where that doubles nothing: an upsert into its own table that no step empties."""
        owners = (load.owner, streams.owner_of(self.copy))
        is_own = self.target is not None and self.target.made_by in owners
        is_safe = is_own and load.mode == "upsert" and not self.copy.params.archive
        return is_safe and emptied_tables.last_emptied(self._table) is None

    def _forget_files(self) -> None:
        """Those whose rows a step of this run, or of the one that it reruns, has deleted."""
        job, state = self.job, self.state
        if self._emptying and self._emptying != state.emptying:
            state.emptying, state.memory = self._emptying, {}
        elif job.run.rerun_of and state.memory:
            earlier = EarlierRuns(job.run.id, job.run.rerun_of)
            run, old = earlier.latest(job.position) or (None, None)
            if run and old and was_cleared_away(run.id, old):
                if old.read is None:
                    raise PermanentError(
                        f"{self._table} was emptied after its load. Run once with reload."
                    )
                place = locate_source(self.copy.params.source_address, self.copy.placeholders)
                files = state.memory["files"].items()
                kept = {p: file for p, file in files if place.name_of(p) not in old.read}
                state.memory = state.memory | {"files": kept}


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
        if away := [str(file.archive) for file in gone if find_in_archive(archive, file)]:
            raise PermanentError(
                f"Run {last.run_id} archived {', '.join(away[:5])} and then failed, and "
                f"{params.target} was emptied while a step still needed those rows. If they were "
                "merged, move that run's files to another folder, and otherwise back to the source."
            )
    kept = {path: file for path, file in state.memory.get("files", {}).items() if path not in lost}
    return state.memory | {"files": kept}
