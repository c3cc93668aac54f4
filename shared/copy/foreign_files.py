"""Refusing a file whose columns show it to be of another kind: an error page, or another table."""

from shared.copy import dated_loads
from shared.copy.model import Target
from shared.copy.opening import Opened
from shared.copy.reading import PartRead, SpooledRows
from shared.copy.sources.one_table import OneTable
from shared.data.names import column_key
from shared.data.wrappers import is_from_wrapper
from shared.errors import PermanentError
from shared.redaction import redact

_NAMED = 5
_NAME_CHARACTERS = 40
_CHOOSE_FILES = "Narrow `source` to one table's files or, if they are one, set new_columns to add."


def without_foreign_files(
    opened: Opened, reads: list[PartRead], target: Target | None
) -> list[PartRead]:
    """One that stands alone is left out with its error. Any other fails the load."""
    copy, params = opened.copy_, opened.copy_.params
    is_settled = params.columns or params.new_columns == "add" or copy.extension
    if is_settled or not params.source_address.holds_files:
        return reads
    known = _known_columns(opened, target)
    has_history, kept = bool(known), []  # With none, the first file may be the foreign one.
    is_shaped = params.new_columns or (target and not target.made_by)  # That refuses new columns.
    loaded = () if opened.load.empties else opened.state.memory.get("files", ())
    table = OneTable(loaded, known.values() if loaded else ())
    for part, read in zip(opened.plan.parts, reads, strict=True):
        error = None
        for file in [read] if params.members else read.layouts:
            own = _own_columns(opened, file)
            if own and known and known.keys().isdisjoint(own):
                error = _question(own, known, params.target if has_history else "the files before")
                break
            known |= own
        if read.has_header and not (error or is_shaped):
            doubt = table.doubt(part.spec["path"], _own_columns(opened, read).values())
            error = doubt and f"{doubt} {_CHOOSE_FILES}"
        if error and not (part.stands_alone and has_history):
            raise PermanentError(f"{part}: {error}")
        kept.append(PartRead(is_whole=True, error=redact(error)) if error else read)
    return kept


def _known_columns(opened: Opened, target: Target | None) -> dict[str, str]:
    read_as = opened.state.memory.get("read_as")
    if opened.load.empties and read_as not in (None, opened.window.memory.get("read_as")):
        return {}  # Such as a new `delimiter`: it is the earlier load that was wrong.
    names = [column.name for column in (target.columns if target else opened.state.columns)]
    if not names and opened.copy_.params.target_address.kind != "sql":
        last = dated_loads.other_date(opened.copy_, opened.stream)
        names = last.column_names if last else []
    return _by_key(opened, names)


def _own_columns(opened: Opened, file: SpooledRows) -> dict[str, str]:
    return _by_key(opened, list(file.origins))


def _by_key(opened: Opened, names: list[str]) -> dict[str, str]:
    added = set(map(column_key, opened.copy_.params.add_columns))
    own = {column_key(name): name for name in names if not is_from_wrapper(name)}
    return {key: name for key, name in own.items() if key not in added}


def _question(own: dict[str, str], known: dict[str, str], others: str) -> str:
    def some(names: dict[str, str]) -> str:
        shown = [repr(name[:_NAME_CHARACTERS]) for name in list(names.values())[:_NAMED]]
        return ", ".join(shown + ["…"] * (len(names) > _NAMED))

    return (
        f"It has {some(own)}, and none of the columns of {others} ({some(known)}). It may be "
        "another kind of file, or lack its header. If it belongs there, rename its columns with "
        "`columns`, or set new_columns to add."
    )
