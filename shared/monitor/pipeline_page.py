"""A pipeline as its page shows it."""

from contextlib import suppress
from itertools import islice
from typing import Any

from shared.errors import PermanentError
from shared.monitor.diagram import boxes_of
from shared.monitor.history import listed
from shared.monitor.levels import MOST_BOXES, box_of_row
from shared.monitor.overview import Overview, overview, overviews
from shared.monitor.tree import tree_of
from shared.monitor.watermarks import watermarks_of
from shared.runs import catalog, ledger
from shared.runs.ledger import RunRecord
from shared.runs.pipeline import Pipeline

CHARTED_RUNS = 30


def overview_of(name: str) -> Overview:
    """Even if it is in error."""
    found = overviews(name, with_liveness=True)
    if not found and (pipeline := catalog.pipeline(name)):
        found = overviews(pipeline.name, with_liveness=True) or [overview(pipeline)]
    return found[0]


def pipeline_page(about: Overview, runs: list[RunRecord]) -> dict[str, Any]:
    page = about.model_dump() | {"runs": listed(runs), "watermarks": [], "graph": None}
    with suppress(PermanentError):  # The page shows its error, and what can be told despite it.
        pipeline = catalog.pipeline(about.name)
        page["watermarks"] = watermarks_of(about.name)
        page["graph"] = _graph(pipeline, runs)
    return page


def _graph(pipeline: Pipeline, runs: list[RunRecord]) -> dict[str, Any] | None:
    """Only a run can tell the steps of a pipeline that is written in Python."""
    if graph_of := pipeline.orchestrator.graph:
        return {"boxes": boxes_of(graph_of(pipeline.params).nodes), "run": None}
    for run in islice((run for run in runs if run.status.ended), 3):
        if steps := tree_of(ledger.named_steps(run.id, "")).get(""):
            boxes = [box_of_row(step) | {"status": step.status} for step in steps[:MOST_BOXES]]
            return {"boxes": boxes, "run": run.id}
    return None
