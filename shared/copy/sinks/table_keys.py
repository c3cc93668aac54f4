"""The keys of a batch's entities, and the check that tidying one gives no entity a twin.

This imports pyarrow.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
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
from shared.copy.upserts.untidy_targets import Rows
from shared.data.batches import UNTIDY
from shared.data.json_values import Number, text_of
from shared.data.names import matching, tidy
from shared.errors import PermanentError
from shared.tables import TableStore, decode_key, encode_key

_WHOLE_WITH_POINT = re.compile(WHOLE_WITH_POINT)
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
        paths = key_columns(self._params, "key") | key_columns(self._params, "partition")
        return [self._spellings(batch, at, *each) for at, each in enumerate(paths.items())]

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


def _tidied(key: str, columns: Sequence[str]) -> str:
    """A stored key, as it would be had each of its columns been tidied."""
    if key.isascii() and " " not in key and "%" not in key:
        return key
    parts = key.split("|") if len(columns) > 1 else [key]
    texts = ((part, decode_key(part)) for part in parts)
    return "|".join(part if tidy(text) == text else encode_key(tidy(text)) for part, text in texts)


def _whole(part: Any) -> re.Match[str] | None:
    text = text_of(part) if isinstance(part, str | Number) else None
    return _WHOLE_WITH_POINT.fullmatch(text or "")
