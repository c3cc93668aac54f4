"""What the steps after a copy will do with its target."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from activities.job import Job
from activities.sql_step import with_script_read
from shared.copy.model import Copy
from shared.copy.sql_addresses import target_table
from shared.data.json_values import strings_in
from shared.graph.model import Node, every_node
from shared.graph.order import ancestors_of
from shared.graph.stored import find_graph
from shared.runs import catalog, ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.shared_tables import calling_path
from shared.runs.table_readers import code_of
from shared.sql.emptying import may_take_rows, table_keys

_RUN_NO_SQL = ("copy", "lookup", "http", "list_files", "move", "delete", "wait")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")


def is_read_later(job: Job, copy: Copy) -> bool:
    """Whether its target may be a staging table or file, of its run or of a parent."""
    run, path = ledger.get_run(job.run.id), job.path
    while not any(_may_read(node, copy) for node in _steps_after(run, path)):
        if not run.parent:
            return False
        path = calling_path(run.parent, run.id)
        run = ledger.get_run(run.parent)
    return True


def _steps_after(run: RunRecord, path: str) -> Iterator[Node]:
    if graph := find_graph(run.id):
        yield from nodes_after(graph.nodes, path)
    elif not catalog.pipeline(run.pipeline).orchestrator.is_built_in:
        yield from _followed_last_time(run.pipeline, path)


def nodes_after(nodes: list[Node], path: str) -> Iterator[Node]:
    name, *inside = re.split(r"\[.*?\](?:#\d+)?/|/", path, maxsplit=1)
    ancestors = ancestors_of(nodes)
    yield from every_node([node for node in nodes if name in ancestors[node.name]])
    for holder in (node for node in nodes if node.name == name and inside):
        yield from nodes_after(holder.body, inside[0])


def _followed_last_time(pipeline: str, path: str) -> Iterator[Node]:
    """Python shows its steps only as it runs them. Until it has, any step may follow."""
    last = next(ledger.list_runs(pipeline, Status.SUCCEEDED), None)
    steps = [step for step in ledger.list_steps(last.id) if not step.holds_steps] if last else []
    ends = [s.ended for s in steps if s.ended and _without_keys(s.path) == _without_keys(path)]
    if not ends:
        yield Node(name="", kind="pipeline")
    yield from (_as_node(s) for s in steps if ends and s.started and s.started >= min(ends))


def _without_keys(path: str) -> str:
    return re.sub(r"\[.*?\]", "", path)


def _as_node(step: Item) -> Node:
    is_sql = "rows_affected" in step.output_fields
    uses_sql = step.child or any(store.startswith("sql") for store in step.stores)
    label = "sql" if is_sql else "" if uses_sql and "source" not in step.input else "copy"
    return Node(name=step.key, label=label, arguments=step.input)


def _may_read(node: Node, copy: Copy) -> bool:
    if copy.params.target_address.kind == "sql":
        return _may_read_table(node, target_table(copy))
    return any(_may_name(text, copy.params.target) for text in _inputs(node))


def may_read_table(node: Node, table: str) -> bool:
    """It, or a step in it."""
    return any(_may_read_table(each, table) for each in every_node([node]))


def _may_read_table(node: Node, table: str) -> bool:
    if is_opaque(node):
        return True
    names = [name for *_, name in table_keys([table])]
    if node.label == "sql":
        return any(may_take_rows(sql_of(node), name) for name in names)
    words = "|".join(map(re.escape, names))
    return str(node.arguments.get("source", node.subject)).startswith(("sql:", "{")) and any(
        re.search(rf"(?i)\b(?:{words})\b", text) or ("/" in text and _may_name(text, table))
        for text in _inputs(node)
    )


def _inputs(node: Node) -> Iterator[str]:
    given = {name: value for name, value in node.arguments.items() if name != "target"}
    return strings_in([given, node.subject])


def _may_name(text: str, target: str) -> bool:
    """Whether it is that address, a folder or a pattern that holds it, or a step's files."""
    pattern = _PLACEHOLDER.sub("*", text).rstrip("/")
    if ":" not in pattern:
        return text.endswith(".files}") or text == target.removeprefix("lake:")
    return fnmatchcase(target, pattern) or fnmatchcase(target, f"{pattern}/*")


def is_opaque(node: Node) -> bool:
    """A pipeline, a step of the user's own, or SQL that only a run can spell."""
    if node.label == "sql":
        return not sql_of(node)
    return node.kind == "pipeline" or (node.kind == "step" and node.label not in _RUN_NO_SQL)


def sql_of(node: Node) -> str:
    return code_of(with_script_read(node.arguments))
