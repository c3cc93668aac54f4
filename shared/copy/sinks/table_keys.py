"""The keys of a batch's entities. This imports pyarrow."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.entities import EntityMaker, UnfitRowError
from shared.copy.keys import entity_parts
from shared.copy.model import Load
from shared.copy.parameters import CopyParameters
from shared.copy.sinks.table_lookups import stored_entities
from shared.data.batches import UNTIDY
from shared.errors import PermanentError
from shared.tables import Entity, TableStore

Parts = tuple[Sequence[Any], Sequence[Any]]
"""Of a row's partition key, and of its row key."""


class EntityKeys:
    def __init__(self, params: CopyParameters, load: Load, tables: TableStore, table: str) -> None:
        self._params, self._load, self._tables, self._table = params, load, tables, table
        self._maker = EntityMaker(table, params.key, params.partition_key)

    def parts(self, batch: pa.RecordBatch) -> Iterator[Parts]:
        """Each row's, once it is known that the table spells none of them as the file does."""
        columns = self._columns(batch)
        if any(len(spellings) > 1 for spellings in columns):
            for twin in stored_entities(self._tables, self._table, self._other_keys(columns)):
                raise twin_error(self._table, twin)
        return map(self._split, zip(*(spellings[0] for spellings in columns), strict=True))

    def whole(self, batch: pa.RecordBatch) -> Iterator[tuple[str, str]]:
        """The partition key and the row key of each row that has them."""
        return self._joined(zip(*(own for own, *_ in self._columns(batch)), strict=True))

    def _columns(self, batch: pa.RecordBatch) -> list[list[list[Any]]]:
        """For each part: each row's, then its other spellings, with None where it has none."""
        columns = []
        for at, part in enumerate(entity_parts(batch, self._params, self._load)):
            values = part.stored.to_pylist()
            for index in pc.indices_nonzero(part.is_nested).to_pylist():
                values[index] = []  # For which the row is rejected.
            others = [pc.if_else(pc.equal(part.read, part.stored), None, part.read)]
            if (untidy := f"{UNTIDY}{at}") in batch.schema.names:
                others.append(batch.column(untidy))
            columns.append([values, *(o.to_pylist() for o in others if o.null_count < len(o))])
        return columns

    def _split(self, parts: Sequence[Any]) -> Parts:
        return parts[len(self._params.key) :], parts[: len(self._params.key)]

    def _joined(self, rows: Iterable[Sequence[Any]]) -> Iterator[tuple[str, str]]:
        for parts in rows:
            with suppress(UnfitRowError):
                entity = self._maker.entity(*self._split(parts), {})
                yield entity.partition, entity.row

    def _other_keys(self, columns: list[list[list[Any]]]) -> Iterator[tuple[str, str]]:
        for row in zip(*(zip(*spellings, strict=True) for spellings in columns), strict=True):
            choices = [[ours, *(o for o in others if o is not None)] for ours, *others in row]
            yield from self._joined(islice(product(*choices), 1, None))


def twin_error(table: str, twin: Entity) -> PermanentError:
    return PermanentError(
        f"{table} has the key {twin.row!a} in the partition {twin.partition!a}, and the file's row "
        "would land beside it with its key tidied. Correct the table's keys or, if those are "
        "two keys, set exact_keys=true."
    )
