"""A lookup or a listing whose own run has used it up, as by marking its rows or moving its files.

To repeat it in a rerun would give the steps that are left another batch, or none.
"""

from shared import usage
from shared.data.json_values import strings_in
from shared.runs import ledger
from shared.runs.held_steps import leaves, steps_after
from shared.runs.ledger import Item, Status
from shared.runs.table_readers import changes, selects_of


def is_used_up(run_id: str, step: Item) -> bool:
    """Not if a loop has failed, since its list is then what the operator may have corrected."""
    if step.status != Status.SUCCEEDED:
        return False
    later = steps_after(step, list(ledger.named_steps(run_id, step.parent)))
    failed = [each for each in later if not each.status.is_fine]
    if not failed or any(each.kind == "loop" and not each.single for each in failed):
        return False
    if not (rows := _rows_of(run_id, step)):
        return False
    names = {each.key for failure in failed for each in steps_after(failure, later)}
    served, handlers = list[Item](), list[Item]()
    for each in (each for each in later if each.status == Status.SUCCEEDED):
        (handlers if each.key in names else served).extend(leaves(run_id, each))
    marks = set(map(usage.name_mark, strings_in(rows)))
    if any(marks.intersection(each.removed) for each in served):
        return True
    # A table is often changed just to take a lock or note a start, and then it must be read again.
    is_exported = any(not path.startswith("sql:") for each in served for path in each.files)
    return is_exported and _change_its_table(served, step) and not _change_its_table(handlers, step)


def _change_its_table(steps: list[Item], lookup: Item) -> bool:
    tables = {table.address for each in selects_of(lookup.input) for table in each.reads}
    return any(changes(step, table) for step in steps for table in tables)


def _rows_of(run_id: str, step: Item) -> object:
    value = ledger.load_value(run_id, step.position) if step.returns == "stored" else step.output
    return value.get("rows") if isinstance(value, dict) else None
