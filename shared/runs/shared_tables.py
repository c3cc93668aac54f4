"""What it means for a step when another step of its run empties the table that it fills."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice, pairwise
from typing import NamedTuple

from shared import usage
from shared.errors import NotFoundError, PermanentError
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.table_readers import may_have_read, may_take_rows, passes_by, reads
from shared.sql.names import table_keys

_MOST_TABLES = 1000


def last_emptying(run_id: str, path: str, table: str) -> str | None:
    """Names the step of this run that has emptied `table`. A reused step keeps its name."""
    steps, wanted = steps_around(run_id, path), table_keys([table])
    found = [(s.ended, s.path) for s in steps if s.ended and wanted & _emptied_by(s)]
    if found:
        return "{} {}".format(*max(found))
    parents = islice(lineage(run_id, path), 1, None)
    outer = [step for parent, call in parents for step in steps_around(parent.id, call)]
    done = first_done_to_tables([*outer, *steps])
    return next((name for each, name in done.items() if wanted & table_keys([each])), None)


def first_done_to_tables(steps: list[Item]) -> dict[str, str]:
    """As `Item.tables`. An emptying after a load is a tidying up, and asks for no file again."""
    first: dict[frozenset[tuple[str, str, str]], tuple[str, str]] = {}
    for ended, _, step in sorted((s.ended, n, s) for n, s in enumerate(steps) if s.ended):
        emptied = dict.fromkeys(emptied_addresses(step), f"{ended} {step.path}")
        for table, name in [*emptied.items(), *step.tables.items(), *((f, "") for f in step.files)]:
            if key := frozenset(table_keys([table])):
                first.setdefault(key, (table, name))
    return dict(islice(first.values(), _MOST_TABLES))


def lineage(run_id: str, path: str) -> Iterator[tuple[RunRecord, str]]:
    """A step's run and its parents, each with the path of the step that leads to it."""
    if run := ledger.find_run(run_id):
        yield run, path
        for child, parent in pairwise(chain([run], ledger.parents_of(run))):
            yield parent, _call_of(child.id, parent.id)


def outermost_place(run_id: str, path: str) -> tuple[RunRecord | None, str]:
    """The outermost run, unless the step's own has been purged, and the step's path from there."""
    places = list(lineage(run_id, path))[::-1]
    return places[0][0] if places else None, "/".join(path for _, path in places)


def note_call(child_id: str, parent_id: str, path: str) -> None:
    """To search the parent's steps for it would make a loop cost its length squared."""
    ledger.save_value(parent_id, f"call-{child_id}", path)


def _call_of(child_id: str, parent_id: str) -> str:
    with suppress(NotFoundError):
        return str(ledger.load_value(parent_id, f"call-{child_id}"))
    return next((step.path for step in ledger.named_steps(parent_id) if step.child == child_id), "")


def without_keys(path: str) -> str:
    return re.sub(r"\[.*?\](?:#\d+)?", "", path)


def emptied_or_cleared(step: Item) -> set[tuple[str, str, str]]:
    """With the tables that it was only seen to empty, as a procedure's are."""
    return _emptied_by(step) | table_keys([table for table, name in step.tables.items() if name])


def refuse_filling_twice(run_id: str, rerun_of: str | None, position: str) -> None:
    """For a step that has inserted rows and is to run again, without the emptying before it."""
    before = steps_in(ledger.rerun_chain(rerun_of), position)
    done = next(((run.id, s) for run, s in before if s.status == Status.SUCCEEDED), None)
    if done is None or was_cleared_away(*done):
        return
    old = done[1]
    tables = table_keys(old.output_fields.get("tables_filled", []))
    emptying = [step for step in steps_around(run_id, old.path) if tables & _emptied_by(step)]
    if emptying and all(step.reused_from for step in emptying):
        raise PermanentError(
            f"It has inserted its rows once, and this rerun didn't repeat {emptying[-1].path}, "
            "so the table would hold them twice. Start a new run."
        )


def steps_in(runs: Iterable[RunRecord], position: str) -> Iterator[tuple[RunRecord, Item]]:
    """A named step, in each of these runs that came to it."""
    return ((run, step) for run in runs if (step := ledger.find_step(run.id, position)))


def steps_around(run_id: str, path: str) -> list[Item]:
    scopes = ["", *(path[:at] for at, letter in enumerate(path) if letter == "/")]
    return [step for scope in scopes for step in ledger.named_steps(run_id, scope)]


def with_children(
    steps: Iterable[Item], steps_of: Callable[[str], Iterable[Item]] = ledger.list_steps
) -> Iterator[Item]:
    """Each step, and after one that ran a pipeline, those of that run."""
    for step in steps:
        yield step
        if step.child:
            yield from with_children(steps_of(step.child), steps_of)


def was_cleared_away(run_id: str, step: Item) -> bool:
    """Whether its table was emptied, or its file removed, after a failure and before its use."""
    targets = [*step.files, *step.output_fields.get("tables_filled", [])]
    tables = [each for each in targets if each.startswith("sql:")]
    files = [each for each in targets if each not in tables] * replaces(step)
    if not ((tables or files) and step.ended):
        return False
    beside = ledger.named_steps(run_id, step.parent)
    later = [(s.ended, s.path, s) for s in beside if s.ended and s.ended > step.ended]
    has_failed = step.status == Status.FAILED
    for *_, each in sorted(later):
        is_removed = any(usage.name_mark(file) in each.removed for file in files)
        if has_failed and (is_removed or table_keys(tables) & _emptied_by(each)):
            return True
        has_failed |= each.status == Status.FAILED
        if each.status == Status.SUCCEEDED:
            tables = [table for table in tables if not may_have_read(each, table)]
        if each.status == Status.SUCCEEDED or each.rows_written:
            files = [file for file in files if not may_take_rows(each, file)]
    return False


class UnreadLoad(NamedTuple):
    was_emptied: bool
    """By a step that handled the failure."""
    read_by: str = ""
    """A step that may have read the rows, although another that reads them did not get to."""
    was_missed: bool = False
    """Whether a step that reads them failed."""


def unread_load(
    run_id: str, path: str, began: datetime, table: str, *, is_awaited: bool = False
) -> UnreadLoad | None:
    """None unless a run and its reruns failed before their steps had read a load.

    `is_awaited` says that a step which reads it never had its turn.
    """
    wanted, was_emptied, has_failed = table_keys([table]), False, False
    for run, place in lineage(run_id, path):
        tries = [each for each in ledger.whole_chain(run) if each.started >= run.started]
        has_failed |= tries[-1].status != Status.SUCCEEDED or len(tries) > 1
        readers, missed = list[Item](), set[str]()
        for step, around in _steps_since(began, tries if has_failed else [], place):
            if step.status == Status.FAILED and reads(step, table):
                missed.add(step.path)
            if step.status != Status.SUCCEEDED:
                continue
            missed.discard(step.path)
            if _handles_a_failure(step, around):
                was_emptied |= bool(wanted & emptied_or_cleared(step))
            elif may_have_read(step, table):
                readers.append(step)
        if readers and not (is_awaited or (missed and tries[-1].status != Status.SUCCEEDED)):
            return None
        if read_by := next((step.path for step in readers if not passes_by(step, table)), ""):
            return UnreadLoad(was_emptied, read_by, True)
        if not run.parent:
            return UnreadLoad(was_emptied, "", is_awaited or bool(missed)) if has_failed else None
    return None


def _steps_since(
    began: datetime, tries: list[RunRecord], path: str
) -> Iterator[tuple[Item, list[Item]]]:
    """Those around `path` in a run and its reruns, each with the others of its own run."""
    earlier = set[str]()
    for run in tries:
        steps = steps_around(run.id, path)
        earlier |= {step.path for step in steps if step.started and step.started <= began}
        yield from ((step, steps) for step in steps if step.path not in earlier)


def _handles_a_failure(step: Item, around: list[Item]) -> bool:
    done = {s.key for s in around if s.parent == step.parent and s.status == Status.SUCCEEDED}
    failures = (s.ended for s in around if s.ended and s.status == Status.FAILED)
    return not done.issuperset(step.after) and any(at <= (step.started or at) for at in failures)


def runs_that_cleared(rerun_of: str | None, position: str) -> list[str]:
    """The earlier runs in which what this step had loaded was cleared away."""
    before = steps_in(ledger.rerun_chain(rerun_of), position)
    return [run.id for run, step in before if was_cleared_away(run.id, step)]


def replaces(step: Item) -> bool:
    return step.output_fields.get("mode") == "replace"


def _emptied_by(step: Item) -> set[tuple[str, str, str]]:
    return table_keys(emptied_addresses(step))


def emptied_addresses(step: Item) -> list[str]:
    if step.status != Status.SUCCEEDED:
        return []
    return [*step.files * replaces(step), *step.output_fields.get("tables_emptied", [])]
