"""What a rerun would do, by the rules of `shared.runs.reuse`, as far as that can be known before.

A step's arguments are only known once the rerun comes to it. So this assumes that they are the
same, and says so.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from typing import Any, NamedTuple

from shared.data.digests import fingerprint
from shared.errors import UsageError
from shared.graph.stored import find_graph
from shared.monitor.diagram import Box, boxes_of
from shared.monitor.tree import tree_of
from shared.runs import ledger, reuse
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.locations import store_locations
from shared.runs.requests import rerun_request
from shared.runs.used_listings import is_used_up

MOST_FILES_CHECKED = 2000
_ARGUMENTS = (
    "A step also runs again if its arguments turn out to differ: after a change to the pipeline, "
    "or when they come from the clock or from a step that runs again."
)
_NEW_ITEMS = (
    "A loop lists its items again: new ones are done, and failed ones that have gone are not, "
    "unless the run itself moved their files."
)
_PYTHON = "The pipeline's code may go on to steps that this run didn't come to."


class Fate(IntEnum):
    REUSE = 0
    MAYBE = 1
    RUN = 2


class Verdict(NamedTuple):
    fate: Fate = Fate.REUSE
    why: str = ""


class Outlook(NamedTuple):
    own: Verdict
    onward: Verdict
    """For the steps after it."""


def rerun_plan(run_id: str) -> dict[str, Any]:
    """`refusal` says why it would be refused. If it is `possible` even so, it can be forced."""
    refusal = None
    for force in (False, True):
        try:
            last = rerun_request(run_id, force=force).rerun_of or run_id
        except UsageError as error:
            refusal = str(error)
        else:
            return {"refusal": refusal, "possible": True} | _Planner(ledger.get_run(last)).plan()
    return {"refusal": refusal, "possible": False, "steps": [], "caveats": []}


class _Planner:
    def __init__(self, run: RunRecord) -> None:
        self._run, self._steps = run, list(ledger.list_steps(run.id))
        self._tree = tree_of(self._steps)
        self._is_undone = run.undone or reuse.is_overtaken(run, ledger.whole_chain(run))
        self._earlier = reuse.EarlierRuns("", run.id)
        # What `is_lost` reads is cached for the rerun, so it must wait for the last step to end.
        self._is_still = run.settled or run.status != Status.CANCELLED
        self._changes = _what_has_changed(run, list(map(self._as_it_stands, self._steps)))
        self._outlooks: dict[str, Outlook] = {}

    def _as_it_stands(self, step: Item) -> Item:
        return self._earlier.as_it_stands(self._run, step) if self._is_still else step

    def plan(self) -> dict[str, Any]:
        if self._run.is_format_1:
            return {"steps": [_format_1(self._steps)], "caveats": [_NEW_ITEMS]}
        rows = {row.key: row for row in self._tree.get("", [])}
        self._in_turn(list(rows.values()), Verdict())
        planned = boxes_of(graph.nodes) if (graph := find_graph(self._run.id)) else []
        boxes = [box for box in planned if not box["inactive"]] or [
            {"name": name, "after": [], "definition": {}} for name in rows
        ]
        steps = [{"name": b["name"], "fates": self._fates(b, rows.get(b["name"]))} for b in boxes]
        has_loops = any(step.kind == "loop" for step in self._steps)
        caveats = [_ARGUMENTS] + [_NEW_ITEMS] * has_loops + [_PYTHON] * (not planned)
        return {"steps": steps, "caveats": caveats}

    def _fates(self, box: Box, row: Item | None) -> list[dict[str, Any]]:
        if any(each["on"] and "success" not in each["on"] for each in box["after"]):
            return [_shown(Verdict(Fate.MAYBE, "Only if a step before it fails or is skipped."))]
        if row is None:
            return [_shown(self._not_reached())]
        if row.status == Status.SKIPPED and not box["definition"].keys() & {"when", "unless"}:
            return [_shown(Verdict(Fate.MAYBE, "It runs if the steps before it now succeed."))]
        if row.kind != "loop" or not (items := self._tree.get(row.path)):
            return [_shown(self._outlooks[row.position].own)]
        counted = Counter(self._outlooks[item.position].own for item in items)
        return [_shown(each, counted[each]) for each in sorted(counted, reverse=True)]

    def _not_reached(self) -> Verdict:
        if self._run.rerun_of:
            return Verdict(Fate.MAYBE, "It wasn't reached. An earlier run's work may be reused.")
        return Verdict(Fate.RUN, "It wasn't reached.")

    def _in_turn(self, rows: list[Item], before: Verdict) -> list[Outlook]:
        """Steps come in the order in which they were reached, and items wait for no other."""
        done: dict[str, Outlook] = {}
        for row in rows:
            waited = [done[name].onward for name in row.after if name in done]
            outlook = self._outlook(row, _worst([before, *waited]))
            self._outlooks[row.position] = done[row.key] = outlook
        return [self._outlooks[row.position] for row in rows]

    def _outlook(self, row: Item, before: Verdict) -> Outlook:
        if row.holds_steps:
            return self._of_holder(row, before)
        own = self._by_itself(row)
        own = _worst([own, before]) if row.status == Status.SUCCEEDED else own
        disturbs = min(own.fate, _effect(self._run, row))
        return Outlook(own, _worst([before, _because_of(row, disturbs)]))

    def _of_holder(self, row: Item, before: Verdict) -> Outlook:
        rows = self._tree.get(row.path, [])
        start = _worst([before, Verdict(Fate.RUN, "Always done again.")]) if row.redo else before
        inside = self._in_turn(rows, start)
        if not inside:
            return Outlook(self._by_itself(row) if not row.status.is_fine else before, before)
        step, (own, _) = max(zip(rows, inside, strict=True), key=lambda each: each[1].own.fate)
        if own.fate > before.fate:
            reused = any(each.own.fate == Fate.REUSE for each in inside)
            name = f"{step.key}: " if len(rows) > 1 and row.kind == "group" else ""
            own = Verdict(own.fate, name + own.why + " Other steps in it are reused." * reused)
        elif not row.status.is_fine:
            own = self._by_itself(row)
        onward = _worst([each.onward for each in inside])
        # With `redo`, later steps run again only if the items' results change.
        fate = max(_effect(self._run, each) for each in rows) if row.redo else onward.fate
        return Outlook(own, _worst([before, _because_of(row, fate)]))

    def _by_itself(self, row: Item) -> Verdict:
        if row.status == Status.SKIPPED:
            return Verdict(Fate.MAYBE, "It was skipped, and runs if its condition now holds.")
        if row.status != Status.SUCCEEDED:
            why = "It wasn't reached." if row.status == Status.PENDING else _ENDINGS[row.status]
            return Verdict(Fate.RUN, why + " The child run reuses what it can." * bool(row.child))
        only_looks = row.kind == "step" and not row.result and not is_used_up(self._run.id, row)
        if row.kind in _ALWAYS or only_looks:
            return Verdict(Fate.RUN, _ALWAYS.get(row.kind, "It always runs."))
        if not row.is_item and (cause := reuse.why_not_kept(row, self._is_undone)):
            return Verdict(Fate.RUN, cause)
        if not row.is_item and self._is_still and self._earlier.is_lost(self._run, row):
            return Verdict(Fate.RUN, "Another step has replaced what it staged.")
        if self._is_still and self._earlier.is_stale(row):
            return Verdict(Fate.RUN, "A file that was loaded into its target has gone or changed.")
        return self._changes.get(row.position, Verdict())


_ENDINGS = {
    Status.FAILED: "It failed.",
    Status.CANCELLED: "It was cancelled.",
    Status.INTERRUPTED: "It was interrupted.",
    Status.RUNNING: "It didn't end.",
}
_ALWAYS = {"listing": "A listing always runs.", "clean-up": "A clean-up always runs."}


def _what_has_changed(run: RunRecord, steps: list[Item]) -> dict[str, Verdict]:
    """By position: the steps that succeeded, but whose files or stores are not as they were."""
    here, found = store_locations(), {}
    done = [step for step in steps if step.status == Status.SUCCEEDED and not step.holds_steps]
    if sum(len(step.read or {}) for step in done) > MOST_FILES_CHECKED:
        unsure = Verdict(Fate.MAYBE, "Reused, unless a file that it read has changed.")
        found = {step.position: unsure for step in done if step.read}
        done = [step.model_copy(update={"read": {}}) if step.read else step for step in done]
    with ThreadPoolExecutor(reuse.FILE_CHECKS_AT_ONCE) as pool:
        causes = pool.map(lambda step: reuse.what_has_changed(step, run, here), done)
        pairs = zip(done, causes, strict=True)
        return found | {step.position: Verdict(Fate.RUN, why) for step, why in pairs if why}


def _effect(run: RunRecord, row: Item) -> Fate:
    """What becomes of the later steps if this one runs again."""
    if not (row.status.is_fine or (row.finished and not row.is_item)):
        return Fate.RUN
    if row.result in ("", row.input_hash):
        return Fate.REUSE
    return Fate.RUN if row.result == fingerprint(row.reused_from or run.id) else Fate.MAYBE


def _because_of(row: Item, fate: Fate) -> Verdict:
    causes = {
        Fate.RUN: f"It comes after {row.key}, which runs again.",
        Fate.MAYBE: f"Reused if {row.key} gives the same result as before.",
    }
    return Verdict(fate, causes.get(fate, ""))


def _worst(verdicts: list[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: verdict.fate)


def _format_1(items: list[Item]) -> dict[str, Any]:
    done = sum(item.status == Status.SUCCEEDED for item in items)
    fates = [
        _shown(Verdict(Fate.RUN, "They didn't succeed."), len(items) - done),
        _shown(Verdict(Fate.MAYBE, "Reused, unless their input has changed."), done),
    ]
    return {"name": "Items", "fates": [each for each in fates if each["items"]]}


def _shown(verdict: Verdict, items: int | None = None) -> dict[str, Any]:
    return {"fate": verdict.fate.name.lower(), "why": verdict.why, "items": items}
