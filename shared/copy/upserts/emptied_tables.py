"""A target that is found empty: a step empties a staging table, and a person one that is wrong."""

from datetime import datetime

from pydantic import BaseModel

from shared import settings
from shared.copy.model import Copy, Load, Target
from shared.copy.sql_addresses import target_table
from shared.copy.streams import Stream, StreamState, owner_of
from shared.data.digests import fingerprint
from shared.documents import Documents
from shared.errors import PermanentError
from shared.sql.emptying import table_keys


class Emptying(BaseModel):
    emptied_by: str
    """The pipeline and the step."""
    at: datetime | None = None

    def is_since(self, time: datetime | None) -> bool:
        return not (self.at and time) or self.at >= time


class _FoundEmpty(BaseModel):
    at: datetime


_emptyings = Documents("staging-table", Emptying)
_found_empty = Documents("found-empty", _FoundEmpty)
"""Each date has its own record of its loads, and only the first to run sees the empty table."""


def note_emptied(addresses: list[str], step: str) -> None:
    now = Emptying(emptied_by=step, at=settings.now())
    for key in table_keys(addresses):
        _emptyings.update(fingerprint(*key), lambda _: now)


def last_emptied(address: str) -> Emptying | None:
    """By a step of any pipeline."""
    return next((_emptyings.get(fingerprint(*key)) for key in table_keys([address])), None)


def was_emptied_by_hand(
    copy: Copy, stream: Stream, load: Load, state: StreamState, target: Target | None
) -> bool:
    """Only where it is safe to load everything again: an upsert, into the stream's own table."""
    params = copy.params
    if copy.extension or load.mode != "upsert" or params.archive:
        return False
    if not (target and target.made_by in (load.owner, owner_of(copy))):
        return False
    has_loaded = bool(state.delivered.rows or state.memory.get("files"))
    if not target.is_empty:
        found = _found_empty.get(load.owner) if has_loaded else None
        return bool(found and state.filled and found.at > state.filled)
    if (last := last_emptied(target_table(copy))) is None:
        _found_empty.update(load.owner, lambda _: _FoundEmpty(at=load.began))
        return has_loaded
    if not has_loaded:
        return False
    if stream.accepts_change:
        state.filled = None
    if not last.is_since(state.filled):
        raise PermanentError(
            f"{params.target} is empty, but {last.emptied_by}, which has emptied it before, has "
            "not done so since the last load. To fill it again, run once with reload. If its rows "
            f"were merged, go on with `lakefeed watermark {copy.pipeline} --keep`."
        )
    return False
