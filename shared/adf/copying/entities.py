"""Table Storage as ADF reads and writes it: keys and names as they are, and merging by default."""

import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from shared import stores
from shared.adf.copying.entity_filter import entity_filter
from shared.adf.copying.spec import CopyPlan, EntityTable
from shared.copy.entities import EntityMaker
from shared.copy.model import Batch, Chunk, Copy, Load, Part, Plan, Window
from shared.copy.sinks.table import TableSink
from shared.copy.sinks.table_values import property_values
from shared.copy.sources.table import TableSource
from shared.data.batches import HIDDEN, text_field, visible
from shared.data.column_texts import cell_texts
from shared.data.names import matching
from shared.errors import UsageError
from shared.tables import EdmValue, Entity, TableStore, Value
from shared.tables.rules import RESERVED_PROPERTIES, entity_fault

_ROW_KEY = f"{HIDDEN}row_key"
_DEFAULT_PARTITION = "DefaultPartitionKey"


def _store(table: EntityTable) -> TableStore:
    name = table.service.setting_name(table.table_name)
    return stores.account_tables(name) if name else stores.tables()


class EntitySource(TableSource):
    def __init__(self, copy: Copy, table: EntityTable) -> None:
        super().__init__(copy, _store(table))
        self._given, self._test = table, entity_filter(table.azure_table_source_query)

    def plan(self, window: Window) -> Plan:
        if not self._given.azure_table_source_ignore_table_not_found:
            self.check()
        return Plan(parts=[Part(name=self._given.table_name)])

    def _entities(self, resume: bytes | None) -> Iterator[Entity]:
        return (each for each in super()._entities(resume) if self._test(self._row(each)))

    def _row(self, entity: Entity) -> dict[str, Value]:
        row: dict[str, Value] = {"PartitionKey": entity.partition, "RowKey": entity.row}
        if entity.modified:
            row["Timestamp"] = EdmValue("DateTime", entity.modified)
        return row | dict(entity.values)


def with_row_keys(plan: CopyPlan, part: Part, batches: Iterator[Batch]) -> Iterator[Batch]:
    """ADF gives each row a new GUID. Ours are the same in a retry, so that it adds no row twice."""
    origin, count = uuid.UUID(plan.origin), 0
    for batch in batches:
        first, count = count, count + batch.rows.num_rows
        keys = [str(uuid.uuid5(origin, f"{part.name}/{n}")) for n in range(first, count)]
        if keys:
            field = text_field(_ROW_KEY, "string")
            batch.rows = batch.rows.append_column(field, pa.array(keys))
        batch.checkpoint = None  # The count would start again.
        yield batch


class EntitySink(TableSink):
    def __init__(self, copy: Copy, table: EntityTable) -> None:
        super().__init__(copy, _store(table))
        self._given, self.merges = table, table.azure_table_insert_type != "replace"

    def _entities(self, load: Load, chunk: Chunk, maker: EntityMaker) -> Iterator[Entity | str]:
        given = self._given
        partition = given.azure_table_default_partition_key_value or _DEFAULT_PARTITION
        for batch in (batch for batch in chunk.batches() if batch.num_rows):
            shown, name = visible(batch), given.azure_table_partition_key_name
            columns = {
                field.name: property_values(field, array)
                for field, array in zip(shown.schema, shown.columns, strict=True)
                if field.name not in RESERVED_PROPERTIES
            }
            partitions = _keys(batch, name) if name else [partition] * batch.num_rows
            rows = _keys(batch, given.azure_table_row_key_name or _ROW_KEY)
            for at, keys in enumerate(zip(partitions, rows, strict=True)):
                values = {n: v for n, each in columns.items() if (v := each[at]) is not None}
                entity = Entity(*keys, values)
                fault = "a key is null" if None in keys else entity_fault(entity)
                yield f"Table Storage can't hold it: {fault}." if fault else entity


def _keys(batch: pa.RecordBatch, name: str) -> list[Any]:
    if (found := matching(name, batch.schema.names)) is None:
        known = ", ".join(visible(batch).schema.names)
        raise UsageError(f"The sink's key {name} is none of the columns after mapping: {known}.")
    return list(cell_texts(batch.schema.field(found), batch.column(found)).to_pylist())
