"""Parquet files, read and written a batch at a time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from shared.data.arrow_types import cast_exactly
from shared.data.batches import shown_name, typed_field
from shared.data.column_texts import plain_array
from shared.data.column_types import column_of
from shared.disk import damage_as
from shared.errors import PermanentError

ROW_GROUP_BYTES = 16_000_000
"""A row group is held in memory until it is written."""

_BATCH_ROWS = 10_000
_SAMPLE_ROWS = 10_000


class NotParquetError(PermanentError):
    """The file is cut short, damaged or in another format."""


def write_batches(out: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """`out` need not be seekable."""
    write_groups(out, schema, row_groups(schema, batches))


def row_groups(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.nbytes
        if size >= ROW_GROUP_BYTES:
            yield pa.Table.from_batches(group, schema)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group, schema)


def write_groups(
    out: IO[bytes], schema: pa.Schema, groups: Iterator[pa.Table], codec: str = "snappy"
) -> None:
    group = next(groups, None)
    with pq.ParquetWriter(
        out,
        schema,
        compression=codec,
        use_dictionary=group is not None and _repetitive(group),
        store_decimal_as_integer=True,
    ) as writer:
        while group is not None:
            writer.write_table(group)
            group = next(groups, None)


def _repetitive(rows: pa.Table) -> list[str]:
    """The columns worth a dictionary. Trying one on the others is slow, and saves nothing."""
    sample = rows.slice(0, _SAMPLE_ROWS)
    return [
        name
        for name, values in zip(sample.schema.names, sample.columns, strict=True)
        if len(values.unique()) <= 0.8 * len(values)
    ]


def read_footer(file: IO[bytes], name: str) -> tuple[pa.Schema, str]:
    """The file's schema, and the program that wrote it. `name` is for messages."""
    with _opened(file, name) as parquet:
        return parquet.schema_arrow, parquet.metadata.created_by or ""


def read_batches(file: IO[bytes], name: str) -> Iterator[pa.RecordBatch]:
    with _opened(file, name) as parquet:
        yield from parquet.iter_batches(_BATCH_ROWS, use_threads=False)


def read_typed(file: IO[bytes], name: str) -> Iterator[pa.RecordBatch]:
    """As a copy's source gives them: a few megabytes each, and one even if there are no rows."""
    # Spark's old timestamps overflow as nanoseconds after the year 2262, with no error.
    options = {"buffer_size": 256_000, "coerce_int96_timestamp_unit": "us"}
    with _opened(file, name, **options) as parquet:
        about, schema = parquet.metadata, parquet.schema_arrow
        if len(set(schema.names)) < len(schema):
            raise PermanentError(f"Two columns of {name} have one name. Have one renamed.")
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        count = min(max(4_000_000 * about.num_rows // (size or 1), 1), 500_000 // len(schema) + 1)
        batches = parquet.iter_batches(count, use_threads=False)
        for batch in batches if about.num_rows else [pa.RecordBatch.from_pylist([], schema)]:
            arrays = list(map(plain_array, batch.columns))
            fields = [
                typed_field(column_of(pa.field(shown_name(field.name), field.type)), array.type)
                for field, array in zip(schema, arrays, strict=True)
            ]
            yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def widen(file: IO[bytes], name: str, out: IO[bytes], schema: pa.Schema) -> None:
    """Write the file again with `schema`. It fails rather than change or drop a value."""
    write_batches(out, schema, (conform(batch, schema) for batch in read_batches(file, name)))


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch with the columns and types of `schema`. A column that it lacks is null."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    nulls = pa.nulls(batch.num_rows)
    arrays = [_as_stored(columns.pop(field.name, nulls), field) for field in schema]
    for name, left_out in columns.items():
        if left_out.null_count < len(left_out):
            raise PermanentError(
                f"The column {name!r} has values, and the target has no such column."
            )
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _as_stored(values: pa.Array, field: pa.Field) -> pa.Array:
    if pa.types.is_integer(values.type) and field.type == pa.int64():
        return values.cast(field.type)
    return cast_exactly(values, field.type, field.name)


@contextmanager
def _opened(file: IO[bytes], name: str, **options: Any) -> Iterator[pq.ParquetFile]:
    with damage_as(NotParquetError, f"Can't read {name} as Parquet: {{why}}.", pa.ArrowException):
        yield pq.ParquetFile(file, pre_buffer=False, **options)
