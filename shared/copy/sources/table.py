"""The entities of a table in Table Storage, in the order of their keys."""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from shared import stores
from shared.batching import in_batches
from shared.copy.model import Batch, Copy, Part, Plan, Window
from shared.data.column_types import plain_column
from shared.data.json_values import Number, is_json, parse
from shared.data.names import loose, matching
from shared.errors import NotFoundError
from shared.tables import (
    EdmValue,
    Entity,
    TableStore,
    Value,
    check_table_name,
    decode_key,
    encode_key,
)

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ENTITIES = 5000
_BATCH_CHARACTERS = 4_000_000
_TIMESTAMP = "Timestamp"


def open_source(copy: Copy) -> "TableSource":
    return TableSource(copy)


class TableSource:
    applies_since = False

    def __init__(self, copy: Copy, tables: TableStore | None = None) -> None:
        self._tables = tables or stores.tables()
        self._params = params = copy.params
        self._table = check_table_name(copy.placeholders.in_names(params.source_address.name))
        self.identity: Any = None
        self.variant: Any = self._table if "{" in params.source else None
        named = [params.watermark or "", *params.columns.values()]
        self._has_timestamp = loose(_TIMESTAMP) in map(loose, named)

    def plan(self, window: Window) -> Plan:
        if not self._params.allow_empty:
            self.check()
        key = [*self._params.key, *self._params.partition_key]
        is_unique = "PartitionKey" in key and "RowKey" in key
        return Plan(parts=[Part(name=self._table)], is_unordered=not is_unique)

    def read(self, part: Part, window: Window, resume: bytes | None) -> Iterator[Batch]:
        sized = (
            (entity, sum(len(str(value)) for value in entity.values.values()))
            for entity in self._entities(resume)
        )
        yield from map(self._batch, in_batches(sized, count=BATCH_ENTITIES, size=_BATCH_CHARACTERS))

    def remember(self, window: Window, loaded: list[tuple[Part, dict[str, Any]]]) -> dict[str, Any]:
        return {}

    def after_commit(self, memory: dict[str, Any]) -> None:
        """A table is left as it is."""

    def check(self) -> str:
        if not self._tables.exists(self._table):
            raise NotFoundError(f"There is no table {self._table}. Correct the source.")
        return f"the table {self._table} exists"

    def _entities(self, resume: bytes | None) -> Iterator[Entity]:
        scan = partial(self._tables.scan, self._table)
        if resume is None:
            return scan()
        partition, row = json.loads(resume)
        rest = (entity for entity in scan(partition, start=row) if entity.row != row)
        return chain(rest, scan(after_partition=partition))

    def _batch(self, page: list[Entity]) -> Batch:
        from shared.copy.selection import batch_for, json_columns

        rows = list(map(self._row, page))
        records = [{name: _as_json(value) for name, value in row.items()} for row in rows]
        params = self._params
        _parse_documents(records, json_columns(params), params.columns)
        batch = batch_for(records, params)
        sources = params.columns or {name: name for name in batch.schema.names}
        for name, source in sources.items() if params.flatten else ():
            if name in batch.schema.names:
                batch = _with_azure_type(batch, name, [row.get(source) for row in rows])
        last = json.dumps([page[-1].partition, page[-1].row]).encode()
        return Batch(batch, {"table": self._table}, checkpoint=lambda: last)

    def _row(self, entity: Entity) -> dict[str, Value]:
        row: dict[str, Value] = {
            "PartitionKey": _decoded(entity.partition),
            "RowKey": _decoded(entity.row),
        }
        if self._has_timestamp and entity.modified:
            row[_TIMESTAMP] = EdmValue("DateTime", entity.modified)
        return row | dict(entity.values)


def _decoded(key: str) -> str:
    """Another program's key may hold a % that is no encoding of ours."""
    return text if encode_key(text := decode_key(key)) == key else key


def _parse_documents(
    records: list[dict[str, Any]], wanted: list[str], columns: Mapping[str, str]
) -> None:
    """Azure has no type for JSON, so the text of a property that is `wanted` as JSON is parsed."""
    sources = columns or {name: name for name in (set().union(*records) if wanted else ())}
    for source in {source for name, source in sources.items() if matching(name, wanted)}:
        for record in records:
            if isinstance(text := record.get(source), str) and is_json(text.encode()):
                record[source] = parse(text.encode())


def _as_json(value: Value) -> Any:
    if isinstance(value, EdmValue):
        is_binary = value.kind == "Binary"
        return f"0x{base64.b64decode(value.text).hex()}" if is_binary else value.text
    if isinstance(value, float):
        return Number(repr(value) if math.isfinite(value) else json.dumps(value))
    return value


def _with_azure_type(
    batch: "pa.RecordBatch", name: str, values: list[Value | None]
) -> "pa.RecordBatch":
    """A column whose values are all of one of Azure's own types gets that type."""
    import pyarrow as pa

    from shared.data.batches import typed_field

    kinds = {getattr(value, "kind", None) for value in values if value is not None}
    if len(kinds) != 1 or None in kinds:
        return batch
    array = batch.column(name)
    if kinds == {"Binary"}:
        column = plain_column(name, "binary")
        data = [base64.b64decode(v.text) if isinstance(v, EdmValue) else None for v in values]
        array = pa.array(data, pa.binary())
    elif kinds == {"Guid"}:
        column = plain_column(name, "uuid")
    else:
        column = plain_column(name, "datetime", None, 7, zoned=True)
    return batch.set_column(batch.schema.names.index(name), typed_field(column, array.type), array)
