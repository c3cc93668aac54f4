"""What follows when a step's table or file is replaced by another step, of whichever run.

A rerun fills it again if its own steps may still need it. Where that can't be done safely, the
step that would read the wrong rows fails. So does a loop's item that would lose another's rows.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache, partial
from typing import Literal, NamedTuple

from shared.errors import PermanentError
from shared.runs import ledger
from shared.runs.gone_files import has_lost_its_source
from shared.runs.held_steps import done_about, leaves, steps_after
from shared.runs.ledger import Item, Status
from shared.runs.replacements import (
    Replacement,
    is_whole_copy,
    note_replacement,
    overwritten,
    target_key,
    targets_of,
)
from shared.runs.shared_tables import (
    emptied_or_cleared,
    lineage,
    outermost_place,
    steps_around,
    with_children,
    without_keys,
)
from shared.runs.table_readers import (
    changes,
    is_seen_to_read,
    may_add_rows,
    may_change_unseen,
    may_need,
    may_take_rows,
)
from shared.sql.names import table_keys

Refill = Literal["alone", "with later steps"]


class _Scope(NamedTuple):
    """One that holds a step: an item, a group or a run, as its last try left it."""

    run_id: str
    path: str
    later: list[Item]
    """Those that waited for the step, in order."""
    has_succeeded: bool
    holds_its_loop: bool


def needed_refill(run_id: str, step: Item) -> Refill | None:
    """How a step that succeeded must run again, if what it wrote has gone and is still needed."""
    found = {
        _refill(run_id, step, address, by) for address, by in overwritten(run_id, step).items()
    }
    return "with later steps" if "with later steps" in found else "alone" if any(found) else None


def _refill(run_id: str, step: Item, address: str, by: Replacement) -> Refill | None:
    took_its_source = step.input.get("archive") or (is_whole_copy(step) and step.removed)
    if took_its_source or not _stages(run_id, step, address, by):
        return None
    if (done := _done_before_need(run_id, step, address, by)) is None:
        return None
    onward = [each for each in done if may_add_rows(each, address)]
    has_served = any(may_take_rows(each, address) for each in onward)
    if has_served and has_lost_its_source(step):
        return None
    if any(changes(each, address) for each in done):
        return None if has_served else "with later steps"
    return "alone" if onward else "with later steps"


def _stages(run_id: str, step: Item, address: str, by: Replacement) -> bool:
    """Whether it filled or emptied that for later steps, and did not tidy up after earlier ones."""
    if target_key(address) in map(target_key, [*step.files, *step.made, *step.replaced]):
        return True
    if is_seen_to_read(step, address) or _is_within(by, run_id, step.parent):
        return False
    beside = {each.key: each for each in ledger.named_steps(run_id, step.parent)}
    later = {each.key for each in steps_after(step, beside.values())} | {step.key}
    return not any(changes(each, address) for each in beside.values() if each.key not in later)


def _done_before_need(run_id: str, step: Item, address: str, by: Replacement) -> list[Item] | None:
    """The later steps that succeeded, or None if no step that is left to do can need the target."""
    done: list[Item] = []
    for scope in _scopes(run_id, step):
        if scope.holds_its_loop and _is_within(by, scope.run_id, scope.path):
            break  # Its item has finished, and the target is the other items' too.
        has_failed = False
        for each in scope.later:
            if _replaces(each, address) and not has_failed:
                return None
            has_failed |= not each.status.is_fine
            done += done_about(scope.run_id, each, address)
        if has_failed or not scope.has_succeeded:
            return done
        if any(may_take_rows(each, address) for each in done):
            break
    return None


def _replaces(step: Item, address: str) -> bool:
    is_emptied = bool(table_keys([address]) & emptied_or_cleared(step))
    return is_emptied or target_key(address) in targets_of(step)


def _scopes(run_id: str, step: Item, *, with_running: bool = False) -> Iterator[_Scope]:
    """From the inside out, through its parents' runs."""
    for run, path in lineage(run_id, step.path):
        tries = [each for each in ledger.whole_chain(run) if each.ended or with_running]
        tries = tries or [run]
        scopes = ["", *(path[:at] for at, letter in enumerate(path) if letter == "/")]
        for scope in reversed(scopes):
            rows = [list(ledger.named_steps(each.id, scope)) for each in tries]
            beside = {s.key: s for each in rows for s in each}
            held = (s for s in beside.values() if path.startswith((f"{s.path}/", f"{s.path}[")))
            own = beside.get(path.removeprefix(f"{scope}/")) or next(held, None)
            if own is None:  # The slash is in an item's key.
                continue
            last = [each for each, found in zip(tries, rows, strict=True) if found][-1]
            ended = (each for each in tries if each.ended)
            is_whole = any(scope in _finished(e.id, e.ended, e.status) for e in ended)
            is_loop = own.kind == "loop" and not own.single
            yield _Scope(last.id, scope, steps_after(own, beside.values()), is_whole, is_loop)


@lru_cache(64)
def _finished(run_id: str, ended: datetime, status: Status) -> set[str]:
    """The paths of its groups and items that succeeded, with "" for the run itself."""
    groups = (step for step in ledger.list_steps(run_id) if step.kind == "group")
    paths = {group.path for group in groups if group.status == Status.SUCCEEDED}
    return paths | {""} if status == Status.SUCCEEDED else paths


def _is_within(by: Replacement, run_id: str, scope: str) -> bool:
    """Whether a step in that scope, or in one of its child runs, made the replacement."""
    ours = {each.id for each in ledger.whole_chain(ledger.get_run(run_id))}
    places = lineage(by.run_id, by.path)
    return any(run.id in ours and path.startswith(scope and f"{scope}/") for run, path in places)


def refuse_reading_overwritten(run_id: str, step: Item, old: Item | None) -> None:
    """For a step that is about to run in a rerun, or in its child. `old` is as it ran before."""
    places = list(lineage(run_id, step.path))
    if not any(run.rerun_of for run, _ in places):
        return
    around = [(run.id, each) for run, path in places for each in steps_around(run.id, path)]
    done = [each for each in around if each[1].status == Status.SUCCEEDED]
    done.sort(key=lambda each: str(each[1].reached))
    last = {
        key: (at, filling, address)
        for at, (_, holder) in enumerate(done)
        for filling in with_children([holder], partial(ledger.named_steps, scope=""))
        for key, address in targets_of(filling).items()
    }
    tries = [step, old] if old else [step]
    for at, filling, address in last.values():
        if filling.kept_result:
            _refuse_losing_edits(done[at + 1 :], filling, address, tries)
        its_run, holder = done[at]
        is_reused = holder.reused_from or filling.reused_from
        by = overwritten(its_run, filling).get(address) if is_reused else None
        if by and not _is_within(by, its_run, holder.parent):
            is_staged = _stages(holder.child or its_run, filling, address, by)
            if any((may_need if is_staged else is_seen_to_read)(s, address) for s in tries):
                raise PermanentError(
                    f"{address} no longer holds what {filling.path} left there, as {by.path} of "
                    f"the run {by.run_id} has replaced it. Rerun this run to fill it again or, if "
                    "that fails too, start a new run."
                )


def _refuse_losing_edits(
    later: list[tuple[str, Item]], refill: Item, address: str, readers: list[Item]
) -> None:
    """If a later step ran unreadable code before the table was filled again, and not since."""
    for step in (s for run_id, each in later for s in done_about(run_id, each, address)):
        is_lost = step.ended and refill.started and step.ended <= refill.started
        is_lost = is_lost and may_change_unseen(step, address)
        if is_lost and any(may_need(each, address) for each in readers):
            raise PermanentError(
                f"{refill.path} has filled {address} again, and Lakefeed can't see whether "
                f"{step.path} had changed those rows. To repeat it could double others. Start a "
                "new run."
            )


def claim_target(run_id: str, position: str, address: str, *, may_lose_rows: bool) -> None:
    """Before a copy replaces it, since the copy may be cut off after its commit."""
    step = ledger.get_item(run_id, position)

    def check(last: Replacement, new: Replacement) -> None:
        if not may_lose_rows and (lost := _unread_item(last, new, step, address)):
            raise PermanentError(
                f"{lost} has replaced {address} too, and no step has read it since, so it would "
                "keep only one item's rows. Put a field in the target that differs for each item "
                "or, if the items stage their rows there, set concurrency to 1."
            )

    note_replacement(address, run_id, step, check)


def _unread_item(last: Replacement, new: Replacement, step: Item, address: str) -> str | None:
    """This step in another item of a loop, if it wrote other rows and nothing passed them on."""
    their_run, theirs = outermost_place(last.run_id, last.path)
    our_run, ours = outermost_place(new.run_id, new.path)
    if not (their_run and our_run) or theirs == ours or without_keys(theirs) != without_keys(ours):
        return None
    if ledger.first_run(their_run).id != ledger.first_run(our_run).id:
        return None
    other = ledger.find_step(last.run_id, last.position)
    if not other or other.input == step.input or other.status == Status.FAILED:
        return None
    is_earlier_try = their_run.id != our_run.id
    for scope in _scopes(last.run_id, other, with_running=True):
        if scope.holds_its_loop and _is_within(new, scope.run_id, scope.path):
            return theirs
        later = (s for each in scope.later for s in leaves(scope.run_id, each))
        if is_earlier_try and not scope.has_succeeded:
            break
        if any(s.status == Status.FAILED or may_take_rows(s, address) for s in later):
            break
    return None
