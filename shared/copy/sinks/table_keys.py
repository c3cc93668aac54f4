"""The keys of a batch's entities, and the check that tidying one gives no entity a twin.

This imports pyarrow.
"""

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
from shared.copy.sinks.table_stale_rows import stored_entities
from shared.copy.upserts.untidy_targets import Rows
from shared.data.batches import UNTIDY
from shared.data.names import tidy
from shared.errors import PermanentError
from shared.tables import TableStore, decode_key, encode_key

_SEARCHED_QUICKLY = 1000  # One request.
_MOST_SEARCHED = 500_000  # A table is read at some thousands a second, and an activity must end.

Parts = tuple[Sequence[Any], Sequence[Any]]
"""Of a row's partition key, and of its row key."""


class EntityKeys:
    """A key is spelt as it was read, so that no type changes it, but a file's 1.0 is 1."""

    def __init__(
        self, params: CopyParameters, load: Load, tables: TableStore, table: str, maker: EntityMaker
    ) -> None:
        self._params, self._tables, self._table, self._maker = params, tables, table, maker
        self._load = load

    def parts(self, batch: pa.RecordBatch) -> Iterator[Parts]:
        """Each row's, once it is known that the table spells none of them as the file does."""
        columns = self._columns(batch)
        if any(len(spellings) > 1 for spellings in columns):
            for twin in stored_entities(self._tables, self._table, self._other_keys(columns)):
                raise self._twin_error(twin.partition, twin.row)
        return map(self._split, zip(*(spellings[0] for spellings in columns), strict=True))

    def search_table(self, rows: Rows, is_quick: bool) -> bool:
        """Whether it has untidy keys. It fails if one of `rows` would be added beside one."""
        params, untidy = self._params, {}
        limit = _SEARCHED_QUICKLY if is_quick else _MOST_SEARCHED
        for each in islice(self._tables.scan(self._table), limit):
            tidied = _tidied(each.partition, params.partition_key), _tidied(each.row, params.key)
            if tidied != (each.partition, each.row):
                untidy[tidied] = each.partition, each.row
        for batch in rows() if untidy else ():
            columns = (spellings[0] for spellings in self._columns(batch))
            twins = untidy.keys() & self._joined(zip(*columns, strict=True))
            there = stored_entities(self._tables, self._table, twins)
            if new := twins - {(each.partition, each.row) for each in there}:
                raise self._twin_error(*untidy[min(new)])
        return bool(untidy)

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
        """The partition key and the row key of each that has them."""
        for parts in rows:
            with suppress(UnfitRowError):
                entity = self._maker.entity(*self._split(parts), {})
                yield entity.partition, entity.row

    def _twin_error(self, partition: str, row: str) -> PermanentError:
        return PermanentError(
            f"{self._table} has the key {row!a} in the partition {partition!a}, and the file's row "
            "would land beside it with its key tidied. Correct the table's keys or, if those are "
            "two keys, set exact_keys=true."
        )

    def _other_keys(self, columns: list[list[list[Any]]]) -> Iterator[tuple[str, str]]:
        for row in zip(*(zip(*spellings, strict=True) for spellings in columns), strict=True):
            choices = [[ours, *(o for o in others if o is not None)] for ours, *others in row]
            yield from self._joined(islice(product(*choices), 1, None))


def _tidied(key: str, columns: Sequence[str]) -> str:
    """A stored key, as it would be had each of its columns been tidied."""
    if key.isascii() and " " not in key and "%" not in key:
        return key
    parts = key.split("|") if len(columns) > 1 else [key]
    texts = ((part, decode_key(part)) for part in parts)
    return "|".join(part if tidy(text) == text else encode_key(tidy(text)) for part, text in texts)
