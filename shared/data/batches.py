"""Batches of rows as Arrow holds them, and what each column's field says of its values.

A source that knows its types gives `typed` columns. One that doesn't gives text, with its origin,
and the types are found once every row has been seen. This imports pyarrow.
"""

import json
from collections.abc import Collection
from typing import Literal

import pyarrow as pa

from shared.data.columns import Column
from shared.data.numbers import unit_name

Origin = Literal["typed", "csv", "string", "literal"]
"""`csv` is text that may be a number, a date or a boolean. `string` is the content of JSON
strings, which may be ISO dates. `literal` is JSON text: numbers, booleans, arrays, objects and, in
a batch where strings are mixed with those, quoted strings. A null is always Arrow's null."""

HIDDEN = "_lakefeed_"
"""A column named so is for the engine or the sink, and is not one of the target's."""
NUMBER = f"{HIDDEN}number"
"""Each row's line, where that is not simply its count within the part."""
UNTIDY = f"{HIDDEN}untidy_"
"""With a number: that column of the key as its file spelt it, or null where that was tidy."""
WATERMARK = f"{HIDDEN}watermark"
"""The watermark's value, which need not be among the chosen columns."""
NEVER_LOADED = f"{HIDDEN}never_loaded"
"""True for a row that no load can have had, however low its watermark."""
WHOLE_RECORD = "$"
"""The one column of records that are not flattened."""


Mark = Literal["semicolons", "from_file", "only_text", "decimal", "quoted_nulls", "no_null_words"]
"""What else is known of a text column. A file delimited by `semicolons` may write a thousand as
1.000. JSON strings `from_file` may spell dates as people do. `only_text` has no other type.
A `decimal` is declared as one, with no size. With `quoted_nulls`, each NULL was in quotes. With
`no_null_words`, it is known to be text."""


def text_field(name: str, origin: Origin, delimiter: str = ",") -> pa.Field:
    field = pa.field(name, pa.string(), metadata={"origin": origin})
    return marked(field, "semicolons") if delimiter == ";" else field


def marked(field: pa.Field, mark: Mark) -> pa.Field:
    return field.with_metadata(field.metadata | {mark.encode(): b"true"})


def is_marked(field: pa.Field, mark: Mark) -> bool:
    return mark.encode() in (field.metadata or {})


def with_unit(field: pa.Field, unit: str | None) -> pa.Field:
    """As a row of units below the header states it."""
    return field.with_metadata(field.metadata | {b"unit": unit_name(unit)}) if unit else field


def unit_of(field: pa.Field) -> str:
    return str((field.metadata or {}).get(b"unit", b"").decode())


def typed_field(column: Column, data_type: pa.DataType) -> pa.Field:
    """`data_type` may be text, in ISO form, for values that no Arrow type holds."""
    metadata = {"origin": "typed", "column": json.dumps(vars(column))}
    return pa.field(column.name, data_type, metadata=metadata)


def origin_of(field: pa.Field) -> str:
    return str((field.metadata or {}).get(b"origin", b"typed").decode())


def declared_column(field: pa.Field) -> Column | None:
    """What a typed source declares. The field's own name counts, as it may have been renamed."""
    text = (field.metadata or {}).get(b"column")
    return Column(**json.loads(text) | {"name": field.name}) if text else None


def visible(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = batch.schema.names
    return batch.select([at for at, name in enumerate(names) if not name.startswith(HIDDEN)])


def without_rows(batch: pa.RecordBatch, lost: Collection[int]) -> pa.RecordBatch:
    return batch.filter([at not in lost for at in range(batch.num_rows)]) if lost else batch


def shown_name(name: str) -> str:
    """A file's own column must not pass for a hidden one."""
    return f"\\{name}" if name.startswith(HIDDEN) else name
