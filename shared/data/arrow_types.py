"""`column_types` and `casting`, for those who have only Arrow's types, as in a Parquet file.

This imports pyarrow, so import it only where it is used.
"""

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.casting import fit_array
from shared.data.column_texts import cell_texts
from shared.data.column_types import arrow_type, column_of, parse_column, type_text
from shared.data.columns import Column
from shared.data.scanning import have_zones
from shared.data.value_format import one_reading_only
from shared.errors import PermanentError, UsageError


def parse_type(name: str) -> pa.DataType:
    """The type that a user names, such as `decimal(18,2)`."""
    column = parse_column("", name)
    if type_name(data_type := arrow_type(column)) != column.declared:
        raise UsageError(f"{name!r} is not a type that Parquet keeps. Use {type_name(data_type)}")
    return data_type


def type_name(data_type: pa.DataType) -> str:
    """The inverse of `parse_type`. A type that it doesn't know gets Arrow's name."""
    column = _column(data_type)
    return type_text(column) if arrow_type(column) == data_type else str(data_type)


def cast_exactly(values: pa.Array, to: pa.DataType, column: str) -> pa.Array:
    """`values` as another type, or an error if one would change. Only a float may be rounded."""
    if values.type == to:
        return values
    field, wanted = pa.field(column, values.type), _column(to)
    fitted = fit_array(
        field, values, wanted, one_reading_only(), allow_rounding=wanted.kind == "float"
    )
    faults = list(fitted.faults)
    if wanted.kind == "datetime":
        is_zoned = have_zones(cell_texts(field, values))
        differs = pc.and_(pc.not_equal(is_zoned, wanted.zoned), fitted.values.is_valid())
        faults += pc.indices_nonzero(differs)[:1].to_pylist()
    if faults:
        text = cell_texts(field, values.slice(min(faults), 1))[0].as_py()
        raise PermanentError(
            f"The column {column!r} holds {text[:80]!r}, which {type_name(to)} can't hold "
            "exactly. Give it another type in `types`."
        )
    return fitted.values.cast(to)


def _column(data_type: pa.DataType) -> Column:
    if data_type == pa.int8():  # `column_of` widens it, for the sake of databases.
        return parse_column("", "int8")
    return column_of(pa.field("", data_type))
