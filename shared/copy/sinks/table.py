"""Rows into Table Storage: upserts by key, which are safe to repeat, and then the watermark."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import repeat
from typing import TYPE_CHECKING, Any

import msgspec

from shared import stores
from shared.batching import batched
from shared.copy import receipts
from shared.copy.entities import EntityMaker, UnfitRowError
from shared.copy.model import Chunk, Copy, Load, Receipt, Target, Written
from shared.copy.sinks.table_stale_rows import without_stale
from shared.data.columns import Column
from shared.data.digests import Digests, digest_of
from shared.errors import ConflictError, UsageError
from shared.lake import ABSENT
from shared.redaction import redact
from shared.tables import Entity, TableStore, check_table_name
from shared.tables.writer import TableWriter

if TYPE_CHECKING:
    import pyarrow as pa

_RENAMED_SHOWN = 100
_COMPARED_AT_A_TIME = 4000
_DIGEST_BYTES = len(digest_of(b""))


class _Upserted(msgspec.Struct):
    """What one chunk put in the table. It is kept in the load's folder once all of it is there."""

    keys: bytes
    """The digest of each row's keys."""
    refused: list[tuple[int, str]]
    renamed: dict[str, str]
    stale: int = 0


def open_sink(copy: Copy) -> "TableSink":
    return TableSink(copy)


class TableSink:
    stages = True
    in_order = True
    merges = False

    def __init__(self, copy: Copy, tables: TableStore | None = None) -> None:
        self._tables = tables or stores.tables()
        self._params = copy.params
        self._table = check_table_name(copy.placeholders.in_names(copy.params.target_address.name))
        if not copy.params.flatten:
            raise UsageError("flatten=false needs a .jsonl target.")

    def keeps_text(self, origin: str) -> bool:
        return origin == "json"

    def target(self) -> Target | None:
        return None

    def last_commit(self, stream: str) -> Receipt | None:
        if (last := receipts.last(stream)) and not self._tables.exists(self._table):
            receipts.forget(stream)
            return None
        return last.receipt if last else None

    def prepare(self, load: Load) -> list[Column]:
        self._tables.create(self._table)
        return load.columns

    def stage(self, load: Load, chunk: Chunk) -> list[tuple[int, str]]:
        lake, path = stores.lake(), _path(load, chunk)

        if not lake.stat(path):
            receipts.check_is_next(load)
            check_is_ours = _take_over(load)
            with suppress(ConflictError):
                if not lake.stat(path):  # A duplicate may have finished meanwhile.
                    writer = TableWriter(
                        self._tables, self._table, check_is_ours, merges=self.merges
                    )
                    upserted = self._upsert(load, chunk, writer)
                    with lake.create(path, ABSENT) as file:
                        file.write(msgspec.msgpack.encode(upserted))
                        check_is_ours()
        if not lake.stat(path):
            raise ConflictError(f"Another writer came between this load and {self._table}.")
        return _upserted(path).refused

    def commit(self, load: Load, chunks: list[Chunk], rows: int, state: bytes) -> Written:
        sweeps, seen = receipts.check_is_next(load), Digests()
        distinct = total = 0
        renamed: dict[str, str] = {}
        for upserted in (_upserted(_path(load, chunk)) for chunk in chunks):
            starts = range(0, len(upserted.keys), _DIGEST_BYTES)
            distinct += sum(seen.add(upserted.keys[at : at + _DIGEST_BYTES]) for at in starts)
            total += len(starts) + upserted.stale
            renamed |= upserted.renamed
        shown = dict(list(renamed.items())[:_RENAMED_SHOWN])
        output = {"properties": shown} if shown else {}
        written = Written(distinct, total - distinct, [f"table:{self._table}"], output)
        if total == rows:  # Or the engine fails the load, and the watermark must stay.
            receipts.record(load, state, written, sweeps)
        return written

    def clear(self, load: Load) -> None:
        receipts.sweep(load)

    def check(self) -> str:
        state = "exists" if self._tables.exists(self._table) else "will be created"
        return f"the table {self._table} {state}"

    def _upsert(self, load: Load, chunk: Chunk, writer: TableWriter) -> _Upserted:
        maker = EntityMaker(self._table, self._params.key, self._params.partition_key)
        keys, refused, stale = bytearray(), [], 0
        numbered = enumerate(self._entities(load, chunk, maker))
        with writer:
            for group in batched(numbered, _COMPARED_AT_A_TIME):
                refused += [(index, each) for index, each in group if isinstance(each, str)]
                entities = [each for _, each in group if not isinstance(each, str)]
                stale += len(entities)
                if name := maker.properties.get(load.version_column or ""):
                    entities = without_stale(
                        self._tables, self._table, entities, name, load.future_from
                    )
                stale -= len(entities)
                for entity in entities:
                    writer.put(entity)
                    keys += digest_of(f"{entity.partition}/{entity.row}".encode())
        # A name that holds a secret is left out: once renamed, it could not be masked.
        names = maker.properties.items()
        renamed = {column: name for column, name in names if name != column == redact(column)}
        return _Upserted(bytes(keys), refused, renamed, stale)

    def _entities(self, load: Load, chunk: Chunk, maker: EntityMaker) -> Iterator[Entity | str]:
        """Each row's entity, or why it can't be one."""
        from shared.copy.sinks.table_keys import EntityKeys

        keys = EntityKeys(self._params, load, self._tables, self._table)
        for batch in chunk.batches():
            for (partition, key), cells in zip(keys.parts(batch), self._cells(batch), strict=True):
                try:
                    yield maker.entity(partition, key, cells)
                except UnfitRowError as unfit:
                    yield str(unfit)

    def _cells(self, batch: "pa.RecordBatch") -> Iterator[dict[str, Any]]:
        """Each row's values, without its nulls."""
        from shared.copy.sinks.table_values import property_values
        from shared.data.batches import visible

        params, shown = self._params, visible(batch)
        # From one table to another, a key that stays the key is not a property as well.
        own = {"PartitionKey": params.partition_key, "RowKey": params.key}
        columns = {
            field.name: property_values(field, array)
            for field, array in zip(shown.schema, shown.columns, strict=True)
            if params.source_address.kind != "table" or own.get(field.name) != [field.name]
        }
        values = zip(*columns.values(), strict=True) if columns else repeat((), batch.num_rows)
        return (
            {n: v for n, v in zip(columns, row, strict=True) if v is not None} for row in values
        )


def _take_over(load: Load) -> Callable[[], None]:
    """Stop any duplicate of this activity, which could put a key's earlier row over its later.

    Gives a check that raises once another has taken over in turn, or the load has been cleared.
    """
    lake, path, token = stores.lake(), f"{load.folder}/writer", uuid.uuid4().bytes
    with lake.create(path) as file:
        file.write(token)
    ours = lake.stat(path)
    with lake.open(path, ours.version if ours else None) as file:
        was_taken = file.read() != token

    def check() -> None:
        if was_taken or lake.stat(path) != ours:
            raise ConflictError("A duplicate of this activity has taken over.")

    return check


def _path(load: Load, chunk: Chunk) -> str:
    return f"{load.folder}/upserted-{load.began:%Y%m%dT%H%M%S%f}-{chunk.number}"


def _upserted(path: str) -> _Upserted:
    with stores.lake().open(path) as file:
        return msgspec.msgpack.decode(file.read(), type=_Upserted)
