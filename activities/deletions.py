"""The steps that delete rows to make room for a copy's: in its table, or where those go on to."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

from activities.job import Job
from activities.late_dates import dates_matched
from activities.onward_rows import blind_inserts, is_refilled, refills
from activities.surrounding_steps import OtherStep, StepsAround
from shared.copy.model import Copy
from shared.copy.sources.named_days import day_read, days_in, names_a_month
from shared.copy.sql_addresses import target_table
from shared.copy.stream_state import StreamState
from shared.runs import ledger
from shared.runs.ledger import Item
from shared.runs.shared_tables import lineage, steps_around, with_children
from shared.tsql.row_flow import RowFlow, Table, table_at
from shared.tsql.table_use import deleting_statements

Reach = Literal["source", "day", "staged days", "more"]
"""`source` is plainly just what the copy reads, so that nothing doubles if that comes again."""


class Deletion(NamedTuple):
    step: str
    table: Table
    reach: Reach
    done: str = ""
    """When an earlier step did it. A reused step keeps that time."""


def deletions_around(
    job: Job, copy: Copy, around: StepsAround, state: StreamState, *, was_empty: bool
) -> list[Deletion]:
    """Without retention, and without those that go by the keys in another table.

    Other tables count only if the copy's own was empty in this run, as it then has only new rows.
    """
    may_start_again = state.filled or copy.params.only_new is False
    table, steps = table_at(target_table(copy)), partial(around, state.loaded_by)
    found = [
        Deletion(step.path, each.target, reach, str(step.ended))
        for step in _earlier_steps(job)
        for database, code in step.sql.items()
        for each in deleting_statements(database, code)
        if each.verb == "delete"
        if each.target == table or (was_empty and is_refilled(each, table, steps()))
        if (reach := _reach(copy, table, each, str(step.input)))
        # `EmptiedTarget` answers for a staging table that has been emptied.
        if each.target != table or not (each.empties or (was_empty and reach == "more"))
    ]
    found += [
        Deletion(step.name, each.target, reach)
        for step, each in (refills(table, steps()) if was_empty and may_start_again else ())
        if (reach := _reach(copy, table, each, step.given))
    ]
    is_logged = any(each.table != table for each in found) and _is_logged(table, steps(), found)
    return [d._replace(reach="day") if is_logged and d.reach == "source" else d for d in found]


def _is_logged(staging: Table, steps: list[OtherStep], deletions: list[Deletion]) -> bool:
    """Whether a table that nothing deletes from would get the staged rows twice."""
    inserts = (each for each in blind_inserts(staging, steps) if not each.has_stamp)
    return bool({each.statement.target for each in inserts} - {each.table for each in deletions})


def _earlier_steps(job: Job) -> Iterator[Item]:
    for run, path in lineage(job.run.id, job.path):
        yield from with_children(_ended_in(run.id, path), _ended_in)


def _ended_in(run_id: str, path: str = "") -> Iterator[Item]:
    """Those around a path, with the steps of their groups. Other items of a loop don't count."""
    waiting = steps_around(run_id, path)
    for step in (each for each in waiting if each.ended):
        yield step
        waiting += ledger.named_steps(run_id, step.path) if step.holds_steps else ()


def _reach(copy: Copy, table: Table, delete: RowFlow, given: str) -> Reach | None:
    """`given` is the text of its step's input."""
    if delete.empties:
        return "source" if day_read(copy) else "more"
    if table in delete.keeps_only:
        return "more"
    if others := delete.reads - {delete.target}:
        is_by_staged = others == {table} and len(delete.matched) == 1
        return "staged days" if is_by_staged and dates_matched(copy, table, delete) else None
    if delete.is_retention or delete.target in delete.joined | delete.consulted:
        return None
    if names_a_month(given) or not (delete.may_filter and dates_matched(copy, table, delete)):
        return "more"
    is_its_day = days_in(given, copy.params.run_date) == {day_read(copy)}
    return "source" if is_its_day and delete.has_one_condition else "day"
