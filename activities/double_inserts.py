"""A copy that would stage rows again, which a later step has inserted elsewhere already."""

from collections.abc import Iterator

from activities.onward_rows import blind_inserts, keeps_rows
from activities.surrounding_steps import OtherStep, StepsAround, is_in_a_loop
from shared.copy.files.file_stores import Place, locate_source
from shared.copy.model import Copy, Plan
from shared.copy.opening import Opened
from shared.copy.sources.picked_days import days_picked
from shared.copy.sql_addresses import target_table
from shared.copy.staged_files import StagedLoad, last_staged
from shared.errors import PermanentError
from shared.lake import File
from shared.runs.table_readers import selects_of
from shared.tsql.database_facts import trigger_statements
from shared.tsql.row_flow import table_at


def refuse_inserting_again(opened: Opened, around: StepsAround) -> None:
    if not opened.loads_again and (last := last_staged(opened)):
        (_refuse_same_rows if last.run_date else _refuse_same_files)(opened, around, last)


def _refuse_same_rows(opened: Opened, around: StepsAround, last: StagedLoad) -> None:
    """On another day, a query or an API may give other rows."""
    copy, params = opened.copy_, opened.copy_.params
    is_whole_table = params.source_address.kind != "api" and not params.query
    if not (is_whole_table or last.run_date == params.run_date):
        return
    if opened.load.mode != "replace" and keeps_rows(table_at(target_table(copy))):
        return  # `rows_left_behind` answers for a table that is not emptied.
    steps = _steps_after(copy, around, last)
    read = {table for each in selects_of(dict(params)) for table in each.reads}
    if any(each.target in read for step in steps for each in step.statements):
        return  # A step changes the source.
    may_be_snapshot = not (is_in_a_loop(copy) or days_picked(params))
    if danger := next(_dangers(copy, steps, may_be_snapshot), ""):
        raise PermanentError(
            f"{params.source} has been staged before, and {danger}. Make that step delete or skip "
            "the rows that it has had, or give this copy a watermark. If the step doubles nothing, "
            "or you mean it to, set allow_restaging = true."
        )


def _steps_after(copy: Copy, around: StepsAround, last: StagedLoad) -> list[OtherStep]:
    table = table_at(target_table(copy))
    trigger = OtherStep(f"a trigger on {table.name}", True, statements=trigger_statements(table))
    return [trigger, *around(last.loaded_by)]


def _refuse_same_files(opened: Opened, around: StepsAround, last: StagedLoad) -> None:
    copy, params = opened.copy_, opened.copy_.params
    if not last.files or not (known := list(last.alike(list(_read_whole(opened.plan))))):
        return
    steps = _steps_after(copy, around, last)
    place = locate_source(params.source_address, copy.placeholders)
    if not (danger := next(_dangers(copy, steps, _is_fixed_file(copy, place, known[0][0])), "")):
        return
    if params.changed_files == "new":  # An upload is then another delivery, whatever it holds.
        known = [(file, old) for file, old in known if file.version == old.version]
    if again := next((file for file, old in known if old.is_still_in(place.lake, file)), None):
        raise PermanentError(
            f"{place.name_of(again.path)} has been staged before, and {danger}. To stage each file "
            f'once, start with {params.target} empty, set mode = "append", and empty it after '
            "that step, not before the copy. If the step doubles nothing, or you mean it to, set "
            "allow_restaging = true."
        )


def _read_whole(plan: Plan) -> Iterator[File]:
    for spec in (part.spec for part in plan.parts if not part.spec.get("skip")):
        yield File(spec["path"], spec["size"], spec["version"], spec["modified"])


def _is_fixed_file(copy: Copy, place: Place, file: File) -> bool:
    """Not one that is named for its date, or that a loop may have found in a folder."""
    return file.path == place.path and not (is_in_a_loop(copy) or "{run_" in copy.params.source)


def _dangers(copy: Copy, steps: list[OtherStep], may_be_snapshot: bool) -> Iterator[str]:
    table = table_at(target_table(copy))
    unknown = [step for step in steps if step.is_unknown(table)]
    is_stamped = "{run_" in str(copy.params.add_columns)
    for step, statement, is_sure, has_stamp, is_tidied in blind_inserts(table, steps):
        is_sure &= not (unknown or is_tidied or copy.params.write_mode == "upsert")
        is_snapshot = may_be_snapshot and (is_stamped or has_stamp)
        if step.has_run and not is_snapshot and keeps_rows(statement.target):
            verb = "would" if is_sure and not step.is_cut_off else "may"
            yield f"{step.name} {verb} add its rows to {statement.target.name} again"
    if may_be_snapshot:  # The code that can't be read may stamp its rows.
        return
    for step in (step for step in unknown if step.is_later and step.has_run):
        yield f"Lakefeed can't see whether {step.name} would insert its rows again"
