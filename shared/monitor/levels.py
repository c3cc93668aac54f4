"""A run as its page shows it: its steps, what the open one holds, and so on inwards.

Each level is a graph of boxes or a page of items. Only what is open is read from the ledger.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from pydantic import BaseModel

from shared.graph.model import Node
from shared.graph.stored import find_graph
from shared.monitor.diagram import Box, boxes_of
from shared.monitor.pages import FAILURES_FIRST
from shared.monitor.step_views import details_of, summary_of
from shared.monitor.tree import tree_of
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.ledger.model import POSITION, REUSED, step_position

PAGE = 50
MOST_BOXES = 150
"""A Python pipeline with more steps in one place, as one that polls may have, gets a list."""

_FAILURES = (Status.FAILED, Status.INTERRUPTED)
_ORDER = [*FAILURES_FIRST[:-1], REUSED, Status.SKIPPED, Status.PENDING]
_CHOICE = rf"(-|{POSITION})(?:~({'|'.join(_ORDER)}|)~([0-9]{{1,7}}))?"


class Choice(NamedTuple):
    open: str | None = None
    """A position, or `-` for none. None leaves it to us."""
    status: str = ""
    offset: int = 0


class LevelsQuery(BaseModel, extra="forbid"):
    open: str = ""
    """For each level, `POSITION` or `POSITION~STATUS~OFFSET`."""

    def choices(self) -> Iterator[Choice]:
        """As far as they make sense, since a shared address may have been cut short."""
        for text in self.open.split(","):
            if not (found := re.fullmatch(_CHOICE, text)):
                return
            position, status, offset = found.groups("")
            yield Choice(position, status, int(offset or 0))


@dataclass(frozen=True)
class Interior:
    """The inside of a run, or of one of its steps."""

    run: RunRecord
    holder: Item | None = None
    node: Node | None = None
    """What the pipeline says of the holder, unless it is written in Python."""

    @property
    def python_loop(self) -> Item | None:
        return self.holder if self.holder and self.holder.loop and not self.node else None


def levels_of(run: RunRecord, query: LevelsQuery) -> list[dict[str, Any]]:
    levels: list[dict[str, Any]] = []
    place: Interior | None = _whole(run)
    choices = query.choices()
    while place:
        level, place = _level(place, next(choices, Choice()), is_outermost=not levels)
        levels.append(level)
    return levels


def _whole(run: RunRecord) -> Interior:
    graph = find_graph(run.id)
    return Interior(run, node=Node(name="", kind="group", body=graph.nodes) if graph else None)


def _level(
    place: Interior, choice: Choice, is_outermost: bool
) -> tuple[dict[str, Any], Interior | None]:
    """The level, and the place that is open in it."""
    run, path = place.run, place.holder.path if place.holder else ""
    has_items = place.holder is not None and place.holder.kind != "group"
    rows = [] if has_items else tree_of(ledger.named_steps(run.id, path)).get(path, [])
    for loop in (row for row in rows if row.kind == "loop" and not row.tally):
        loop.tally = ledger.tally(run.id, loop.loop)  # One that has ended has stored it.
    nodes = _nodes(place, rows)
    if has_items or not (rows or nodes or place.holder):  # A run of format 1 has only items.
        rows, level = _page_of_items(place, choice)
    elif not nodes and (len(rows) > MOST_BOXES or place.node):
        rows, level = _page_of_steps(rows, choice)
    else:
        level = {"boxes": _boxes(run, path, nodes, rows)}
    position = choice.open or _worth_opening(rows, nodes, is_outermost)
    step = _opened(run, path, position, rows)
    if "boxes" not in level:
        # An open item stays in view when a change of status takes it to another page.
        rows = rows if step is None or step in rows else [step, *rows]
        level["items"] = [summary_of(run, row) for row in rows]
    level |= {
        "run": run.model_dump(mode="json", include={"id", "status", "started", "ended"}),
        "open": position,
        "step": step and details_of(run, step, place.python_loop),
    }
    return level, _inside(place, step, nodes) if step else None


def _nodes(place: Interior, rows: list[Item]) -> list[Node]:
    """Of a switch, those of the case that ran. An `until` holds rounds, which hold its nodes."""
    node = place.node
    if node is None or node.kind in ("until", "for_each"):
        return []
    names = {row.key for row in rows}
    ran = (body for body in node.bodies.values() if any(each.name in names for each in body))
    return next(ran, []) if node.kind == "switch" else node.body


def _opened(run: RunRecord, path: str, position: str | None, rows: list[Item]) -> Item | None:
    listed = next((row for row in rows if row.position == position), None)
    step = listed or ledger.find_step(run.id, position or "")
    return step if step and step.parent == path else None


def _inside(place: Interior, step: Item, nodes: list[Node]) -> Interior | None:
    if step.child:
        child = ledger.find_run(step.child)
        return _whole(child) if child else None
    if not (step.holds_steps or (step.parts and not step.reused_from)):
        return None
    if place.node and not nodes:  # An item of a loop, or a round.
        return replace(place, holder=step, node=place.node.model_copy(update={"kind": "group"}))
    node = next((each for each in nodes if each.name == step.key and each.bodies), None)
    return Interior(place.run, step, node)


def _worth_opening(rows: list[Item], nodes: list[Node], is_outermost: bool) -> str | None:
    """The first failure, the only step, or else the loop that the run came to last."""
    failed = [row for row in rows if row.status in _FAILURES and not row.handled]
    only = rows if max(len(rows), len(nodes)) == 1 else []
    loops = [row for row in reversed(rows) if row.kind == "loop" and is_outermost]
    return next((row.position for row in failed or only or loops), None)


def _boxes(run: RunRecord, path: str, nodes: list[Node], rows: list[Item]) -> list[Box]:
    reached = {row.key: summary_of(run, row) for row in rows}
    planned = boxes_of(nodes) or list(map(box_of_row, rows))
    return [
        box | {"id": step_position(path, box["name"])} | reached.get(box["name"], _NOT_REACHED)
        for box in planned
    ]


_NOT_REACHED = {"status": Status.PENDING}


def box_of_row(row: Item) -> Box:
    on = [] if row.kind == "clean-up" else ["success"]
    after = [{"name": name, "on": on} for name in row.after]
    return {"name": row.key, "label": "step" if row.single else row.kind, "after": after}


def _page_of_items(place: Interior, choice: Choice) -> tuple[list[Item], dict[str, Any]]:
    run, holder = place.run, place.holder
    loops: list[int | None] = [holder.loop if holder else None]
    if holder and holder.parts:
        loops = [*holder.parts]
    counts = [(holder and holder.tally) or ledger.tally(run.id, loop) for loop in loops]
    level = _paging(sum(map(Counter, counts), Counter()), choice)
    skip, rows = level["offset"], list[Item]()
    for status in [choice.status] if choice.status else _ORDER:
        for loop, count in zip(loops, (each.get(status, 0) for each in counts), strict=True):
            if (wanted := min(count - skip, PAGE - len(rows))) > 0:
                rows += islice(ledger.items_that_are(run.id, loop, status, skip), wanted)
            skip = max(skip - count, 0)
    # An item may move on to a later status while we read.
    return list({row.position: row for row in rows}.values()), level


def _page_of_steps(rows: list[Item], choice: Choice) -> tuple[list[Item], dict[str, Any]]:
    level = _paging(Counter(row.listed_as for row in rows), choice)
    kept = [row for row in rows if choice.status in ("", row.listed_as)]
    kept.sort(key=lambda row: _ORDER.index(row.listed_as))
    return kept[level["offset"] : level["offset"] + PAGE], level


def _paging(counts: Counter[str], choice: Choice) -> dict[str, Any]:
    """By offset, and not by cursor, as the items of a running loop keep changing places."""
    total = counts[choice.status] if choice.status else counts.total()
    return {
        "counts": {status: counts[status] for status in _ORDER if counts[status]},
        "status": choice.status,
        "total": total,
        "offset": min(choice.offset, max(total - 1, 0) // PAGE * PAGE),
        "page": PAGE,
    }
