"""An earlier date that would take the place of a later one, in the copy's target or beyond it."""

import re

from activities.onward_rows import is_carried_onward, keeps_rows, overwrites
from activities.surrounding_steps import OtherStep, StepsAround
from shared.copy import dated_loads
from shared.copy.model import Copy, Load, Target
from shared.copy.sources.picked_days import days_picked
from shared.copy.sql_addresses import target_table
from shared.copy.streams import Stream
from shared.errors import PermanentError
from shared.runs import catalog
from shared.tsql.database_facts import date_columns
from shared.tsql.row_flow import RowFlow, Table, table_at

_NAMED_FOR_A_DATE = re.compile(r"(?:^|[\W_])(?:date|day)(?:$|[\W_]|key|id)|datekey$")


def refuse_late_date(
    copy: Copy, around: StepsAround, stream: Stream, load: Load, old: Target | None
) -> None:
    params, has_rows = copy.params, not (old and old.is_empty)
    is_sql = params.target_address.kind == "sql"
    stages_it_alone = load.mode == "replace" or (is_sql and not (old and has_rows))
    if params.mode or "{run_" in params.target or not stages_it_alone:
        return
    last = dated_loads.last_load(copy, stream)
    if not last or last.run_date <= params.run_date:
        return
    if catalog.pipeline(copy.pipeline).uses == "rest_copy":
        return  # It has always taken any date, and has no `mode` to ask with.
    steps = around(last.loaded_by)
    staging = table_at(target_table(copy) if is_sql else stream.target)
    if load.follows and has_rows and not is_carried_onward(staging, steps):
        raise PermanentError(
            f"{params.target} has the rows of {last.run_date}, which those of {params.run_date} "
            "would replace. Put {run_date} in the target, give key to upsert, or set mode=replace."
        )
    # A bound such as `modified >= {run_date}` reads the rows as they are now.
    is_older = days_picked(params) and last.stream != stream.id
    if is_older and (danger := _danger(copy, staging, steps)):
        raise PermanentError(
            f"{danger} the values of {last.run_date} with those of {params.run_date}. Make it keep "
            "the newer row, as with `AND s.day >= t.day`, or match on the date. If it does, or "
            f'the earlier date is to win, set mode = "{load.mode}" in this copy.'
        )


def _danger(copy: Copy, staging: Table, steps: list[OtherStep]) -> str:
    for step, statement in overwrites(staging, steps):
        final = statement.target
        if (keeps_rows(final) or not final.is_sql) and not dates_matched(copy, staging, statement):
            return f"In {final.name}, {step.name} would overwrite"
    unknown = (step for step in steps if step.is_later and step.is_unknown(staging))
    return next((f"Lakefeed can't see whether {step.name} would overwrite" for step in unknown), "")


def dates_matched(copy: Copy, staging: Table, statement: RowFlow) -> set[str]:
    added = copy.params.add_columns.items()
    dates = {name.lower() for name, value in added if "{run_" in str(value)}
    dates = dates.union(*(date_columns(t) for t in (staging, statement.target) if t.is_sql))
    return {name for name in statement.matched if name in dates or _NAMED_FOR_A_DATE.search(name)}
