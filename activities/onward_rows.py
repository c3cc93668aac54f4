"""Where later steps carry a copy's rows, and what those rows may double or overwrite there."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from activities.surrounding_steps import OtherStep
from shared.sql.has_rows import has_rows
from shared.tsql.row_flow import FETCHED, RowFlow, Table


class Onward(NamedTuple):
    step: OtherStep
    statement: RowFlow
    is_sure: bool
    """That it takes the same rows each time that they are staged."""
    has_stamp: bool
    is_tidied: bool
    """Whether a step changes its target in a way that might remove the rows' doubles."""


def is_carried_onward(staging: Table, steps: list[OtherStep]) -> bool:
    """`staging` is a table or a file."""
    if not staging.is_sql:
        return any(step.is_later and step.may_pass_on(staging) for step in steps)
    is_unreadable = any(each.is_unreadable_beside(staging) for each in _later(steps))
    return is_unreadable or any(each.verb != "select" for each in taking_statements(staging, steps))


def taking_statements(table: Table, steps: list[OtherStep]) -> list[RowFlow]:
    """The later steps' statements that put its rows somewhere else, or fetch them."""
    return [each for each in _later(steps) if each.verb != "delete" and _takes_rows(each, table)]


def keeps_rows(table: Table) -> bool:
    return table.is_sql and not table.is_temporary and has_rows(table.address)


def _takes_rows(statement: RowFlow, table: Table) -> bool:
    """An insert only looks values up in the tables that it joins."""
    joined = statement.joined if statement.verb == "update" else set()
    return table in statement.sources | joined and table != statement.target


def blind_inserts(table: Table, steps: list[OtherStep]) -> Iterator[Onward]:
    """The inserts that get that table's rows, with no look at where those rows have gone before.

    An update that adds the rows' values to a total counts as one. The rows are followed through
    other tables, and through a program that fetches them.
    """
    copied = {each for step in steps for each in step.copied_to} - {table}
    holders = {table: (True, False)}
    for step, each, rest in _later_statements(steps):
        # Beside the rows of another copy, a joined table is only looked up.
        taken = each.sources | (set() if each.sources & copied else each.joined)
        taken |= each.consulted - {each.target} if each.adds_up else set()
        if not (ways := [holders[source] for source in taken if source in holders]):
            continue
        if _looks_ahead(each, set(holders), rest):
            if each.verb == "delete":
                holders.pop(each.target, None)
        elif _takes_all(each):
            is_sure = any(sure for sure, _ in ways) and not each.may_filter
            is_sure &= bool(each.sources & holders.keys())
            has_stamp = each.has_stamp or all(stamped for _, stamped in ways)
            holders.setdefault(each.target, (is_sure, has_stamp))
            others = (s for s in _statements(steps) if s.target == each.target and s is not each)
            changes = [change for change in others if change.verb != "insert"]
            if (each.verb == "insert" or each.adds_up) and not any(
                _makes_room(change, each, set(holders), copied, is_before=change not in rest)
                for change in changes
            ):
                is_tidied = not all(change.is_retention for change in changes)
                yield Onward(step, each, is_sure, has_stamp, is_tidied)


def _makes_room(
    change: RowFlow, insert: RowFlow, holders: set[Table], copied: set[Table], *, is_before: bool
) -> bool:
    """Whether a change of an insert's target bears on the rows that the insert gives it."""
    others = change.reads - change.counted - {change.target}
    if change.empties or change.verb == "replace" or others & holders:
        return True
    if insert.adds_up and change.verb == "update" and is_before:  # It may reset the total.
        return True
    if change.verb != "delete" or change.is_retention:
        return False
    if others:  # As an order's lines are deleted by the staged orders.
        return bool(others & copied)
    if change.target in change.joined | change.consulted:  # It removes doubles.
        return True
    is_by_day = change.may_filter or change.deletes_onward or not change.has_constant
    return is_before and (is_by_day or insert.has_constant)


def overwrites(staging: Table, steps: list[OtherStep]) -> Iterator[tuple[OtherStep, RowFlow]]:
    """The statements that put the staged rows in the place of others, however new those are.

    The rows are followed through work tables: those that are emptied, filled and read again.
    """
    every, holders = _statements(steps), {staging}
    emptied = {s.target for s in every if s.empties or (s.verb == "replace" and s.overwrites)}
    cut_back = {s.target for s in every if s.deletes_onward}
    compared = (s.reads | {s.target} for s in every if s.compares_rows)
    guarded = {
        table
        for tables in compared
        if any(each == staging or each.is_temporary or each in emptied for each in tables)
        for table in tables
    }
    for step, each, rest in _later_statements(steps):
        target, taken = each.target, holders & (each.reads - each.counted)
        if target in holders or not (taken or step.may_pass_on(staging)):
            continue
        is_for_work = target in emptied and _is_taken_by(rest, target)
        if is_for_work or target == FETCHED or target.is_temporary:
            holders.add(target)
        elif _is_recomputed(target, holders, _later(steps)):
            continue
        elif target in emptied | cut_back or (each.overwrites and target not in guarded):
            yield step, each


def _is_recomputed(table: Table, holders: set[Table], statements: list[RowFlow]) -> bool:
    """Whether it is filled only from other tables, and the staged rows just say which to redo."""
    fills = [each for each in statements if each.target == table and each.verb != "delete"]
    return bool(fills) and all(
        each.sources - {table} and not holders & (each.sources | each.joined) for each in fills
    )


def _is_taken_by(statements: list[RowFlow], table: Table) -> bool:
    return any(each.verb != "select" and _takes_rows(each, table) for each in statements)


def is_refilled(delete: RowFlow, staging: Table, steps: list[OtherStep]) -> bool:
    """Whether just the staged rows take the place of its rows, in a table that keeps them."""
    later, reached = _later(steps), {staging}
    for each in later:
        if each.verb in ("insert", "merge", "replace") and each.sources & reached:
            reached.add(each.target)
    after = later[later.index(delete) + 1 :] if delete in later else later
    rest = [each for each in after if each.verb not in ("select", "delete")]
    feeding = {table for s in rest if s.target == delete.target for table in s.sources & reached}
    is_for_work = delete.empties and _is_taken_by(rest, delete.target)
    passing = {staging} | {each.target for each in _statements(steps) if each.empties}
    is_rebuilt = not feeding & passing and all(map(keeps_rows, feeding))  # From older rows too.
    return not (is_for_work or is_rebuilt)


def refills(staging: Table, steps: list[OtherStep]) -> Iterator[tuple[OtherStep, RowFlow]]:
    """The later steps' deletions that make room for the staged rows, or leave only those."""
    for step, each, _ in _later_statements(steps):
        is_sync = staging in each.keeps_only
        if is_sync or (each.verb == "delete" and is_refilled(each, staging, steps)):
            yield step, each


def _takes_all(statement: RowFlow) -> bool:
    """With no look at whether its target has had them."""
    if statement.adds_up:
        return not statement.compares_rows
    looks_at_target = statement.target != FETCHED and statement.target in statement.reads
    return statement.verb in ("select", "insert", "replace") and not looks_at_target


def _looks_ahead(statement: RowFlow, holders: set[Table], later: list[RowFlow]) -> bool:
    """Whether it sifts the rows by a table that gets them afterwards, and so has had old ones."""
    sieves = statement.consulted if statement.verb == "insert" else statement.reads
    filled = (each for each in later if each.verb in ("insert", "merge"))
    followed = holders | {statement.target}
    return any(each.target in sieves - followed and each.sources & followed for each in filled)


def _statements(steps: Iterable[OtherStep]) -> list[RowFlow]:
    return [each for step in steps for each in step.statements]


def _later(steps: list[OtherStep]) -> list[RowFlow]:
    return _statements(step for step in steps if step.is_later)


def _later_statements(steps: list[OtherStep]) -> Iterator[tuple[OtherStep, RowFlow, list[RowFlow]]]:
    """Each with its step, and with the statements after it."""
    found = [(step, each) for step in steps if step.is_later for each in step.statements]
    for at, (step, each) in enumerate(found, 1):
        yield step, each, [later for _, later in found[at:]]
