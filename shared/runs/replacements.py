"""Which step last replaced or emptied each table and file, whatever its run or pipeline."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import accumulate

from pydantic import BaseModel

from shared import settings
from shared.copy.files.file_stores import noted_file
from shared.documents import Documents
from shared.errors import ConflictError
from shared.runs import ledger
from shared.runs.ledger import Item
from shared.runs.shared_tables import emptied_addresses
from shared.runs.written import is_as_left
from shared.sql.names import table_keys


class Replacement(BaseModel):
    run_id: str
    path: str
    position: str
    at: datetime

    def is_by(self, run_id: str, step: Item) -> bool:
        return (self.run_id, self.path) == (step.reused_from or run_id, step.path)


_replacements = Documents("last-replacement", Replacement)


def targets_of(step: Item) -> dict[str, str]:
    """The tables and files that it emptied or filled afresh, by `target_key`."""
    if step.kind != "step" or step.status != ledger.Status.SUCCEEDED:
        return {}
    only_files = not any(store.startswith("sql") for store in step.stores)
    made = (path for path in step.made if only_files and path not in (step.read or {}))
    whole = step.files if "filesWritten" in step.output_fields or is_whole_copy(step) else ()
    cleared = (table for table, emptying in step.tables.items() if emptying)
    found = [*emptied_addresses(step), *cleared, *step.replaced, *made, *whole]
    return {target_key(address): address for address in found}


def is_whole_copy(step: Item) -> bool:
    """It copied or moved files byte for byte."""
    return {"files", "bytes"} <= step.output_fields.keys()


def target_key(address: str) -> str:
    """One spelling for each table or file."""
    return "/".join(next(iter(table_keys([address])), [address.removeprefix("lake:")]))


def note_replacement(
    address: str,
    run_id: str,
    step: Item,
    check: Callable[[Replacement, Replacement], None] | None = None,
) -> None:
    """`check` is given the one before and this one, and may raise."""
    new = Replacement(run_id=run_id, path=step.path, position=step.position, at=settings.now())

    def change(old: Replacement | None) -> Replacement:
        if old and check:
            check(old, new)
        return new

    _replacements.update(target_key(address), change)


def is_replaced_since(step: Item, address: str) -> bool:
    last = _replacements.get(target_key(address))
    return bool(last and step.ended and last.at > step.ended)


def note_whole_files(place: str, run_id: str, step: Item) -> None:
    """Before they are written to that file or folder. A note for each would slow a large copy."""
    with suppress(ConflictError):  # A loop's other items have just noted the same folder.
        note_replacement(f"{place.rstrip('/')}/*", run_id, step)


def overwritten(run_id: str, step: Item) -> dict[str, Replacement]:
    """Its targets that another step has replaced since, by address."""
    last = {address: _last(run_id, step, address) for address in targets_of(step).values()}
    return {address: by for address, by in last.items() if by and not by.is_by(run_id, step)}


def _last(run_id: str, step: Item, address: str) -> Replacement | None:
    own = _replacements.get(key := target_key(address))
    if not (own and own.is_by(run_id, step)) or address.startswith(("sql:", "table:")):
        return own
    places = accumulate(f"{name}/" for name in key.split("/"))
    later = [by for place in places if (by := _replacements.get(f"{place}*")) and by.at > own.at]
    has_changed = later and (file := noted_file(key)) and not is_as_left(step, key, file)
    return later[-1] if has_changed else own
