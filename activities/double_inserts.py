"""A copy that stages a file again, for an `INSERT … SELECT` that has had its rows already.

Only a sure case is refused. Most pipelines that stage every file go on to merge or replace.
"""

import re

from activities.job import Job
from activities.later_steps import is_opaque, nodes_after, sql_of
from shared.copy.files.file_stores import locate_source
from shared.copy.model import Copy, Plan
from shared.copy.sql_addresses import target_table
from shared.errors import PermanentError
from shared.graph.model import Node, every_node
from shared.graph.stored import find_graph
from shared.runs import ledger
from shared.runs.ledger import RunRecord, Status
from shared.runs.table_readers import has_rows
from shared.sql.emptying import deletes_from, plain_inserts, table_keys
from shared.sql.names import split_table_address


def refuse_inserting_again(job: Job, copy: Copy, plan: Plan) -> None:
    params = copy.params
    is_meant = params.mode == "replace" or params.reload or "{run_" in str(params.add_columns)
    if is_meant or params.watermark or params.target_address.kind != "sql":
        return
    if not (plan.parts and (graph := find_graph(job.run.id))):
        return
    table = target_table(copy)
    later = (node for node in nodes_after(graph.nodes, job.path) if node.label == "sql")
    last = next(ledger.list_runs(job.run.pipeline, Status.SUCCEEDED), None)
    if not (last and not last.parent and (file := _staged_again(job, copy, plan, last))):
        return
    for node in later:
        database = str(node.arguments["database"])
        for final in plain_inserts(database, sql_of(node), table):
            if _only_grows(graph.nodes, final) and _has_run(node, last) and has_rows(final):
                raise PermanentError(
                    f"{file} was loaded in run {last.id}, and {node.name} would add its rows to "
                    f"{split_table_address(final)[1]} again. To stage each file once, start with "
                    f'{params.target} empty, set mode = "append", and empty it after {node.name}, '
                    'not before the copy. To stage every file each time, set mode = "replace".'
                )


def _staged_again(job: Job, copy: Copy, plan: Plan, last: RunRecord) -> str | None:
    old = ledger.find_step(last.id, job.position)
    if not (old and old.read and old.rows_written):
        return None
    if old.input != ledger.get_item(job.run.id, job.position).input:
        return None
    place = locate_source(copy.params.source_address, copy.placeholders)
    files = ((place.name_of(part.spec["path"]), part.spec["version"]) for part in plan.parts)
    return next((name for name, version in files if old.read.get(name) == version), None)


def _only_grows(nodes: list[Node], table: str) -> bool:
    """Whether no step can delete its rows."""
    database, keys = split_table_address(table)[0], table_keys([table])
    return not any(
        is_opaque(node)
        or keys & table_keys([str(node.arguments.get("target"))])
        or (node.label == "sql" and re.search(r"(?i)\b(EXEC|EXECUTE|CALL)\b", sql_of(node)))
        or (node.label == "sql" and any(deletes_from(database, sql_of(node), n) for *_, n in keys))
        for node in every_node(nodes)
    )


def _has_run(node: Node, run: RunRecord) -> bool:
    steps = ledger.named_steps(run.id)
    return any(step.key == node.name and step.status == Status.SUCCEEDED for step in steps)
