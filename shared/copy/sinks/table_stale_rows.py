"""Under upsert, leaving out the entities whose key has a higher watermark in the table."""

import base64

from shared.copy.incremental.watermark import is_stale
from shared.copy.sinks.table_lookups import stored_entities
from shared.tables import EdmValue, Entity, TableStore, Value


def without_stale(
    tables: TableStore,
    table: str,
    entities: list[Entity],
    name: str,
    future_from: str | None,
) -> list[Entity]:
    """`name` is the watermark's property."""
    found = stored_entities(tables, table, ((each.partition, each.row) for each in entities))
    stored = {(each.partition, each.row): _text(each.values.get(name)) for each in found}
    return [
        entity
        for entity in entities
        if (kept := stored.get((entity.partition, entity.row))) is None
        or not is_stale(_text(entity.values.get(name)), kept, future_from)
    ]


def _text(value: Value | None) -> str:
    if not isinstance(value, EdmValue):
        return str(value)
    is_rowversion = value.kind == "Binary"
    return str(int.from_bytes(base64.b64decode(value.text))) if is_rowversion else value.text
