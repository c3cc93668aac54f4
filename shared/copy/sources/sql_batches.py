"""The columns that a database gave, as a copy's batch with its rejected rows."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.incremental.watermark import rank
from shared.copy.incremental.watermark_columns import at_least, row_ranks
from shared.copy.model import Batch, Rejected
from shared.copy.parameters import CopyParameters
from shared.copy.selection import chosen_columns
from shared.copy.sources.sql_ranges import is_rowversion
from shared.data.batches import WATERMARK, typed_field
from shared.data.column_types import type_text
from shared.data.columns import Column
from shared.data.fitting import shown
from shared.sql.arrow_text import field_of
from shared.sql.bulk import ReadColumn


def checked_batch(
    columns: list[Column],
    read: list[ReadColumn],
    params: CopyParameters,
    watermark: Column | None = None,
    since: str | None = None,
) -> Batch:
    """Without the rows that have a misfit, or that the database could not tell were old."""
    whole = record_batch(columns, read)
    rows = chosen_columns(whole, params)
    if watermark and is_rowversion(watermark):
        rows = _with_numbered_versions(rows)
    wanted = pa.repeat(True, rows.num_rows)
    if watermark and since is not None:
        wanted = at_least(row_ranks(rows), rank(since)[1])
    misfits = {at: n for n, each in reversed(list(enumerate(read))) for at in each.misfits}
    rejected = [
        _rejected(columns, read, at, n) for at, n in sorted(misfits.items()) if wanted[at].as_py()
    ]
    if misfits:
        has_misfit = pc.is_in(pa.arange(0, rows.num_rows), pa.array(list(misfits)))
        wanted = pc.and_not(wanted, has_misfit)
    return Batch(rows.filter(wanted) if wanted.false_count else rows, rejected=rejected)


def record_batch(columns: list[Column], read: list[ReadColumn]) -> pa.RecordBatch:
    schema = pa.schema(map(field_of, columns))
    arrays = [each.values for each in read] or [pa.array([], field.type) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _with_numbered_versions(rows: pa.RecordBatch) -> pa.RecordBatch:
    numbers = [each and int.from_bytes(each) for each in rows.column(WATERMARK).to_pylist()]
    field = typed_field(Column(WATERMARK, "bigint", "integer", 19), pa.int64())
    at = rows.schema.get_field_index(WATERMARK)
    return rows.set_column(at, field, pa.array(numbers, pa.int64()))


def _rejected(columns: list[Column], read: list[ReadColumn], at: int, misfit: int) -> Rejected:
    row = {
        column.name: _plain(each.misfits[at] if at in each.misfits else each.values[at].as_py())
        for column, each in zip(columns, read, strict=True)
    }
    column = columns[misfit]
    return Rejected(
        row,
        {"column": column.name},
        f"{column.name}: {shown(str(row[column.name]))} can't be copied as {type_text(column)}. "
        f"Correct it, convert it in a query, or set types to {column.name}=text.",
    )


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.hex()
    return value if isinstance(value, str | int | None) else str(value)
