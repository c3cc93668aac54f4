"""The keys of a batch's entities, and the check that tidying one gives no entity a twin.

This imports pyarrow.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product, repeat
from typing import Any

import pyarrow as pa

from shared.copy.entities import LAST_SEGMENT, EntityMaker, UnfitRowError
from shared.copy.model import Load
from shared.copy.parameters import CopyParameters
from shared.copy.selection import matching
from shared.copy.sinks.table_values import key_values
from shared.data.batches import HIDDEN, origin_of
from shared.data.json_values import Number, text_of
from shared.data.names import tidy
from shared.errors import PermanentError
from shared.tables import TableStore

_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+", re.ASCII)
_LOOKUPS_PER_CHUNK = 20


class EntityKeys:
    """A key is spelt as it was read, so that no type changes it, but a file's 1.0 is 1."""

    def __init__(self, params: CopyParameters, load: Load) -> None:
        self._params = params
        self._kinds = {column.name: column.kind for column in load.columns}
        self._as_written = {tidy(key): key for _, key in load.tidied_keys}
        self._lookups = 0

    def parts(self, batch: pa.RecordBatch) -> Iterator[tuple[Sequence[Any], Sequence[Any]]]:
        """Each row's parts of its partition key, and those of its row key."""
        partitions = self._parts(batch, "partition", self._params.partition_key)
        return zip(partitions, self._parts(batch, "key", self._params.key), strict=True)

    def refuse_twin(
        self,
        tables: TableStore,
        table: str,
        maker: EntityMaker,
        partition: Sequence[Any],
        key: Sequence[Any],
    ) -> None:
        """Where the table spells a key as the file does, the tidied key would land beside it."""
        if not self._as_written or self._lookups >= _LOOKUPS_PER_CHUNK:
            return
        _, *others = product(*map(self._spellings, [*partition, *key]))
        for other in others:
            self._lookups += 1
            with suppress(UnfitRowError):
                twin = maker.entity(other[: len(partition)], other[len(partition) :], {})
                if tables.get(table, twin.partition, twin.row):
                    raise PermanentError(
                        f"{table} has the key {twin.row!a} in the partition {twin.partition!a}, "
                        "and the file's row would land beside it with its key tidied. Set "
                        "exact_keys, or correct the table's keys."
                    )

    def _spellings(self, part: Any) -> list[Any]:
        written = self._as_written.get(part) if isinstance(part, str) else None
        return [part] if written is None else [part, written]

    def _parts(self, batch: pa.RecordBatch, role: str, paths: Sequence[str]) -> Iterator[Any]:
        """From the source's hidden columns; or else from the row, which has the added ones."""
        columns = []
        for number, path in enumerate(paths):
            values: list[Any] = [None] * batch.num_rows
            for wanted in (f"{HIDDEN}{role}_{number}", path.removesuffix(LAST_SEGMENT)):
                if None in values and (name := matching(wanted, batch.schema.names)):
                    found = key_values(field := batch.schema.field(name), batch.column(name))
                    if self._drops_points(path, field):
                        found = list(map(self._without_point, found))
                    values = [b if a is None else a for a, b in zip(values, found, strict=True)]
            columns.append(values)
        return zip(*columns, strict=True) if columns else repeat((), batch.num_rows)

    def _drops_points(self, path: str, field: pa.Field) -> bool:
        params, origin = self._params, origin_of(field)
        if params.exact_keys or not params.source_address.holds_files or origin == "typed":
            return False
        names = [path, *(new for new, old in params.columns.items() if matching(path, [old]))]
        name = next(filter(None, (matching(name, list(self._kinds)) for name in names)), None)
        if name is None:  # It is not copied, so only its own spelling tells.
            return origin != "string"
        return self._kinds[name] in ("integer", "decimal", "float")

    def _without_point(self, part: Any) -> Any:
        text = text_of(part) if isinstance(part, str | Number) else None
        if not (text and (whole := _WHOLE_WITH_POINT.fullmatch(text))):
            return part
        if len(self._as_written) < _LOOKUPS_PER_CHUNK:
            self._as_written.setdefault(whole[1], text)
        return whole[1]
