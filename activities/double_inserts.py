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
from shared.sql.emptying import has_rows, may_empty, plain_inserts, revises, table_keys
from shared.sql.names import split_table_address


def refuse_inserting_again(job: Job, copy: Copy, plan: Plan) -> None:
    params = copy.params
    is_meant = params.mode == "replace" or params.reload or "{run_" in str(params.add_columns)
    if is_meant or params.watermark or params.target_address.kind != "sql":
        return
    if not (plan.parts and (graph := find_graph(job.run.id))):
        return
    table, place = target_table(copy), locate_source(params.source_address, copy.placeholders)
    files = {place.name_of(part.spec["path"]): part.spec["version"] for part in plan.parts}
    is_folder = place.name not in files  # One file, stamped with each day, is a snapshot.
    for node in (node for node in nodes_after(graph.nodes, job.path) if node.label == "sql"):
        database = str(node.arguments["database"])
        for final in plain_inserts(database, sql_of(node), table, with_stamps=is_folder):
            last = _last_run_of(node, job.run.pipeline)
            if not (last and not last.parent and (file := _staged_again(job, files, last))):
                continue
            if has_rows(final) and not any(
                _may_prevent_doubles(each, table, final) for each in every_node(graph.nodes)
            ):
                raise PermanentError(
                    f"{file} was loaded in run {last.id}, and {node.name} would add its rows to "
                    f"{split_table_address(final)[1]} again. To stage each file once, start with "
                    f'{params.target} empty, set mode = "append", and empty it after {node.name}, '
                    'not before the copy. To stage every file each time, set mode = "replace".'
                )


def _last_run_of(node: Node, pipeline: str) -> RunRecord | None:
    """A run may have failed after its insert."""
    for run in ledger.list_runs(pipeline):
        steps = ledger.named_steps(run.id)
        if any(step.key == node.name and step.status == Status.SUCCEEDED for step in steps):
            return run
        if run.status == Status.SUCCEEDED:
            break
    return None


def _staged_again(job: Job, files: dict[str, str], last: RunRecord) -> str | None:
    old = ledger.find_step(last.id, job.position)
    if not (old and old.read and old.rows_written):
        return None
    if old.input != ledger.get_item(job.run.id, job.position).input:
        return None
    return next((name for name, version in files.items() if old.read.get(name) == version), None)


def _may_prevent_doubles(node: Node, staging: str, final: str) -> bool:
    """By deleting or retiring the final table's old rows, or by sifting the staged ones."""
    if is_opaque(node) or table_keys([final]) & table_keys([str(node.arguments.get("target"))]):
        return True
    code = sql_of(node) if node.label == "sql" else ""
    return (
        bool(re.search(r"(?i)\b(EXEC|EXECUTE|CALL)\b", code))
        or may_empty(code, final)
        or any(revises(code, name) for *_, name in table_keys([staging, final]))
    )
