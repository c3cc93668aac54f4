"""Pydantic models kept in the table store: the ledger's rows, and state that outlives runs."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Generic, TypeVar

from pydantic import BaseModel

from shared import stores
from shared.errors import ConflictError, PermanentError
from shared.retrying import retried
from shared.stores import STATE_TABLE
from shared.tables import Change, Entity, Value, encode_key

MAX_CHARACTERS = 480_000  # An entity holds 1 MiB, as UTF-16.
_PART_CHARACTERS = 16_000  # A property holds 32,768 units, and a character may take two.
_LONGEST_PLAIN_KEY = 200
_TRIES = 50

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")


def pack(model: BaseModel, sparse: bool = False, /, **searchable: Value) -> dict[str, Value]:
    """Properties that hold `model` as JSON, with some beside it for a scan to filter on.

    `sparse` leaves out the fields that have their defaults, so those must never change.
    """
    text = model.model_dump_json(exclude_defaults=sparse)
    if len(text) > MAX_CHARACTERS:
        raise PermanentError(
            f"{len(text):,} characters are too many for one record (the limit is "
            f"{MAX_CHARACTERS:,}). Put the data in a lake file, and pass its path."
        )
    starts = range(0, len(text), _PART_CHARACTERS)
    parts = {f"json{n}": text[start : start + _PART_CHARACTERS] for n, start in enumerate(starts)}
    return searchable | parts


def unpack(model: type[M], entity: Entity) -> M:
    count = sum(name.startswith("json") for name in entity.values)
    return model.model_validate_json("".join(str(entity.values[f"json{n}"]) for n in range(count)))


def retry_on_conflict(attempt: Callable[[], T]) -> T:
    """Repeat a read and its conditional write until no other writer came between them."""
    return retried(attempt, ConflictError, repeat(0, _TRIES - 1))


@dataclass(frozen=True)
class Documents(Generic[M]):
    """Documents of one kind, by any text as the key: watermarks, locks, claims. Never purged."""

    kind: str
    model: type[M]

    def get(self, key: str) -> M | None:
        entity = stores.tables().get(STATE_TABLE, self.kind, _row(key))
        return unpack(self.model, entity) if entity else None

    def update(self, key: str, change: Callable[[M | None], M | None]) -> M | None:
        """Atomically store what `change` makes of the document, and return that. None deletes it.

        `change` may be called again, even on its own result when an acknowledgement was lost.
        """

        def attempt() -> M | None:
            old = stores.tables().get(STATE_TABLE, self.kind, _row(key))
            new = change(unpack(self.model, old) if old else None)
            values = pack(new, key=key) if new else None
            if values != (old.values if old else None):
                entity = Entity(self.kind, _row(key), values or {}, old.etag if old else None)
                write = Change("replace" if old else "insert", entity)
                stores.tables().commit(STATE_TABLE, [write if new else Change("delete", entity)])
            return new

        return retry_on_conflict(attempt)

    def scan(self, prefix: str = "") -> Iterator[tuple[str, M]]:
        """Each key that starts with `prefix`, with its document."""
        start = encode_key(prefix)[:_LONGEST_PLAIN_KEY]
        for entity in stores.tables().scan(STATE_TABLE, self.kind, start=start):
            if not entity.row.startswith(start):
                return
            if (key := str(entity.values["key"])).startswith(prefix):
                yield key, unpack(self.model, entity)


def _row(key: str) -> str:
    row = encode_key(key)
    if len(row) <= _LONGEST_PLAIN_KEY:
        return row
    return row[:_LONGEST_PLAIN_KEY] + hashlib.sha256(key.encode()).hexdigest()
