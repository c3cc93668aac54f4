"""A failure in the shapes that a factory's error handlers read."""

from typing import Any

from shared.graph.model import Node
from shared.graph.stored import stored_graph
from shared.runs import ledger
from shared.runs.ledger import Item, Status

_COPY_FAILED = 2200
_NOTHING_COPIED = dict.fromkeys(
    ("dataRead", "dataWritten", "rowsRead", "rowsCopied", "copyDuration", "throughput"), 0
)


def is_copy(node: Node) -> bool:
    return node.label.lower() == "copy"


def failed_copy(output: Any, message: str) -> dict[str, Any]:
    """A Copy that fails still has an output. `output` is what it reported, if it got that far."""
    whole: dict[str, Any] = _NOTHING_COPIED | (output if isinstance(output, dict) else {})
    error = {"Code": _COPY_FAILED, "Message": message, "EventType": 0, "Category": 5, "Data": {}}
    details = [each | {"status": "Failed"} for each in whole.get("executionDetails") or [{}]]
    return whole | {"errors": [error], "executionDetails": details}


def error_code(node: Node, row: Item) -> str:
    """An ExecutePipeline has that of the activity that failed its child."""
    if "errorCode" in row.output_fields:
        return str(row.output["errorCode"])
    if (row.error or "").startswith("The expression"):
        return "InvalidTemplate"
    if row.child and (child := ledger.find_run(row.child)):
        for inner in ledger.named_steps(child.id, ""):
            if inner.status == Status.FAILED and (child.error or "").startswith(f"{inner.key}: "):
                nodes = {each.name: each for each in stored_graph(child.id).nodes}
                return error_code(nodes[inner.key], inner)
    return str(_COPY_FAILED) if is_copy(node) else "ActivityFailed"
