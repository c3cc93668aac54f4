"""The graph that is stored with a run, and its variables."""

from typing import Any

from shared.errors import NotFoundError
from shared.graph.model import Graph
from shared.redaction import MASK, redact_json
from shared.runs import ledger

_GRAPH = "graph"


def store_graph(run_id: str, graph: Graph) -> None:
    value = graph.model_dump(mode="json", exclude_defaults=True)
    ledger.save_value(run_id, _GRAPH, value, sealed=graph.holds_secrets)


def stored_graph(run_id: str) -> Graph:
    return Graph.model_validate(ledger.load_value(run_id, _GRAPH))


def find_graph(run_id: str) -> Graph | None:
    """None for a pipeline that is written in Python."""
    try:
        return stored_graph(run_id)
    except NotFoundError:
        return None


def shown_variables(run_id: str) -> dict[str, Any]:
    """As they are now, with the secure ones masked."""
    first = graph.variables if (graph := find_graph(run_id)) else {}
    found = {name: ledger.get_variable(run_id, name, first[name]) for name in first}
    return {n: MASK if secret else redact_json([value])[0] for n, (value, secret) in found.items()}
