"""The keys of a batch's entities, and the check that tidying one gives no entity a twin.

This imports pyarrow.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any

import pyarrow as pa

from shared.copy.entities import LAST_SEGMENT, EntityMaker, UnfitRowError
from shared.copy.keys import WHOLE_WITH_POINT, drops_points, key_columns
from shared.copy.model import Load
from shared.copy.parameters import CopyParameters
from shared.copy.sinks.table_stale_rows import stored_entities
from shared.copy.sinks.table_values import key_values
from shared.data.batches import UNTIDY
from shared.data.json_values import Number, text_of
from shared.data.names import matching
from shared.errors import PermanentError
from shared.tables import TableStore

_WHOLE_WITH_POINT = re.compile(WHOLE_WITH_POINT)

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
        """Each row's, once it is known that none would land beside its twin."""
        paths = key_columns(self._params, "key") | key_columns(self._params, "partition")
        columns = [self._spellings(batch, at, *each) for at, each in enumerate(paths.items())]
        if any(len(spellings) > 1 for spellings in columns):
            self._refuse_twins(columns)
        return map(self._split, zip(*(spellings[0] for spellings in columns), strict=True))

    def _split(self, parts: Sequence[Any]) -> Parts:
        return parts[len(self._params.key) :], parts[: len(self._params.key)]

    def _refuse_twins(self, columns: list[list[list[Any]]]) -> None:
        """Where the table spells a key as the file does, the tidied key would land beside it."""
        for twin in stored_entities(self._tables, self._table, self._other_keys(columns)):
            raise PermanentError(
                f"{self._table} has the key {twin.row!a} in the partition {twin.partition!a}, and "
                "the file's row would land beside it with its key tidied. Set exact_keys=true, or "
                "correct the table's keys."
            )

    def _other_keys(self, columns: list[list[list[Any]]]) -> Iterator[tuple[str, str]]:
        for row in zip(*(zip(*spellings, strict=True) for spellings in columns), strict=True):
            choices = [[ours, *(o for o in others if o is not None)] for ours, *others in row]
            with suppress(UnfitRowError):
                for parts in islice(product(*choices), 1, None):
                    twin = self._maker.entity(*self._split(parts), {})
                    yield twin.partition, twin.row

    def _spellings(self, batch: pa.RecordBatch, at: int, hidden: str, path: str) -> list[list[Any]]:
        """Each row's part, and then any lists of other spellings, with None where it has none.

        It comes from the source's hidden column; or else from the row, which has the added ones.
        """
        values: list[Any] = [None] * batch.num_rows
        names, others = batch.schema.names, []
        for wanted in (hidden, path.removesuffix(LAST_SEGMENT)):
            if None in values and (name := matching(wanted, names)):
                found = key_values(field := batch.schema.field(name), batch.column(name))
                is_number = drops_points(self._params, self._load, path, field)
                if is_number and any(wholes := list(map(_whole, found))):
                    others.append([whole and whole[0] for whole in wholes])
                    found = [w[1] if w else each for w, each in zip(wholes, found, strict=True)]
                values = [b if a is None else a for a, b in zip(values, found, strict=True)]
        if (untidy := f"{UNTIDY}{at}") in names:
            others.append(batch.column(untidy).to_pylist())
        return [values, *others]


def _whole(part: Any) -> re.Match[str] | None:
    text = text_of(part) if isinstance(part, str | Number) else None
    return _WHOLE_WITH_POINT.fullmatch(text or "")
