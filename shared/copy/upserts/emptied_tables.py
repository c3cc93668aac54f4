"""A target that is found empty: a step empties a staging table, and a person one that is wrong."""

from pydantic import BaseModel

from shared.copy.model import Copy, Load, Target
from shared.copy.sources.sql_query import database_and_table
from shared.copy.streams import StreamState, owner_of
from shared.data.digests import fingerprint
from shared.documents import Documents
from shared.sql.emptying import table_keys


class _StagingTable(BaseModel):
    emptied_by: str


_staging_tables = Documents("staging-table", _StagingTable)


def note_emptied(addresses: list[str], step: str) -> None:
    for key in table_keys(addresses):
        _staging_tables.update(fingerprint(*key), lambda _: _StagingTable(emptied_by=step))


def was_emptied_by_hand(copy: Copy, load: Load, state: StreamState, target: Target | None) -> bool:
    """Only where it is safe to load everything again: an upsert, into the stream's own table."""
    params = copy.params
    if copy.extension or load.mode != "upsert" or params.archive:
        return False
    if not (target and target.is_empty and target.made_by in (load.owner, owner_of(copy))):
        return False
    address = "sql:{}/{}".format(*database_and_table(params.target_address, copy.placeholders))
    is_staging = any(_staging_tables.get(fingerprint(*key)) for key in table_keys([address]))
    return bool(state.delivered.rows or state.memory.get("files")) and not is_staging
