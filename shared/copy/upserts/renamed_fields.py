"""Telling a JSON field that was renamed from one that is optional.

An absent field is a null, so an upsert would empty the old column. A field counts as renamed only
if every record so far has had it, and now none has it, while all have a field that is new. One
or two records show neither.
"""

from shared.copy.opening import Opened
from shared.copy.parameters import CopyParameters
from shared.copy.reading import PartRead
from shared.copy.stream_state import TELLING_RECORDS, StreamState
from shared.data.columns import Column
from shared.data.names import column_key, matching
from shared.errors import PermanentError


def refuse_renamed_fields(opened: Opened, reads: list[PartRead], table: list[Column]) -> None:
    params, steady = opened.copy_.params, opened.state.steady_fields or set()
    if params.new_columns == "add" or opened.state.steady_records < TELLING_RECORDS:
        return
    in_table = [column.name for column in table]
    filled = [column.name for column in opened.state.columns if column.kind != "null"]
    reads = [read for read in reads if read.steady_fields is not None]
    for group in [*([read] for read in reads), reads]:  # Small files may tell together.
        if sum(read.rows for read in group) < TELLING_RECORDS:
            continue
        fields = set.intersection(*(read.steady_fields or set() for read in group))
        if not fields or steady <= fields:
            continue
        columns = [column for read in group for column in read.profile.columns()]
        with_values = {column_key(c.name) for c in columns if c.kind != "null"}
        lost = [
            path
            for path in sorted(steady - fields)
            if (name := _column_of(path, params)) and column_key(name) not in with_values
            if matching(name, in_table) and matching(name, filled)
            if params.columns or all(name not in read.origins for read in group)
        ]
        gained = [
            path
            for path in sorted(fields - steady)
            if not matching(_column_of(path, params) or "", in_table)
            if not any(old.startswith(f"{path}.") for old in steady)  # An object that is null.
        ]
        if lost and gained:
            remedy = "give it in `columns`" if params.columns else "rename the column there too"
            raise PermanentError(
                f"The records have {', '.join(gained)} in place of {', '.join(lost)}, which would "
                f"be emptied in {params.target}. If that is a new name, {remedy}. If it is another "
                "field, set new_columns to add."
            )


def note_steady_fields(state: StreamState, reads: list[PartRead]) -> None:
    for read in reads:
        if read.steady_fields is None:
            continue
        if state.steady_fields is None:
            state.steady_fields, state.steady_records = read.steady_fields, 0
        state.steady_fields = state.steady_fields & read.steady_fields
        state.steady_records = min(state.steady_records + read.rows, TELLING_RECORDS)


def _column_of(path: str, params: CopyParameters) -> str | None:
    """None if `columns` leaves it out."""
    for new, old in params.columns.items():
        if path == old or path.startswith(f"{old}."):
            return new + path.removeprefix(old)
    return None if params.columns else path
