"""What a column's values need of a type, and the type that is then stored.

A file is stored with room to spare, as 64-bit integers or 38-digit decimals, so that few later
files make it widen. Its footer keeps what it really needs, which says how far it can widen.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from shared.data.arrow_types import (
    TypeConflictError,
    common_type,
    parse_type,
    type_name,
)
from shared.data.column_types import MAX_DIGITS
from shared.data.guessing import Guess
from shared.data.paths import VALUE_COLUMN

_INTEGERS = ((2, "int8"), (4, "int16"), (9, "int32"))  # The digits that always fit each.
IN_NANOSECONDS = {type_name(t): t for t in (pa.timestamp("ns"), pa.timestamp("ns", "UTC"))}
"""A user can't name these, as they hold only some years."""


class Need(NamedTuple):
    type: str
    """The name of the narrowest type that holds the values."""
    fits_float: bool = False
    """Whether a float would give each of them back unchanged."""
    is_given: bool = False
    """Whether the user chose the type, which is then stored as it is."""
    fits_ns: bool = False
    """Whether its timestamps lie in the years that nanoseconds can count: 1678 to 2261."""

    @property
    def stored(self) -> pa.DataType:
        needed = _parsed(self.type)
        if pa.types.is_null(needed):
            return pa.string()  # Not every reader takes Parquet's own type for null.
        if self.is_given:
            return needed
        if pa.types.is_decimal(needed):
            return pa.decimal128(MAX_DIGITS, needed.scale)
        return pa.int64() if pa.types.is_integer(needed) else needed


Needs: TypeAlias = dict[str, Need]
"""By column, in order."""

NULL = Need("null", fits_float=True)
TEXT = Need("text")


def given_needs(types: Mapping[str, str]) -> Needs:
    return {column: exact_need(_parsed(name)) for column, name in types.items()}


def exact_need(data_type: pa.DataType) -> Need:
    return NULL if pa.types.is_null(data_type) else Need(type_name(data_type), is_given=True)


def _parsed(name: str) -> pa.DataType:
    return IN_NANOSECONDS.get(name) or parse_type(name)


def schema_of(needs: Needs) -> pa.Schema:
    columns = needs or {VALUE_COLUMN: NULL}  # Readers refuse a file with no column.
    return pa.schema([(name, need.stored) for name, need in columns.items()])


def both(one: Need, other: Need, column: str) -> Need:
    """What the values of two files need together."""
    fits_float = all(need.fits_float or need.type == "float" for need in (one, other))
    try:
        name = type_name(common_type(_parsed(one.type), _parsed(other.type), column))
    except TypeConflictError:
        if not fits_float:
            raise
        name = "float"
    return Need(name, fits_float, any(n.is_given and n.type == name for n in (one, other)))


def found_need(guess: Guess) -> Need:
    """For JSON's own values, as `scanning.guess_literals` finds them."""
    digits = guess.whole_digits + guess.scale
    if guess.kind == "integer" and not guess.has_exponent:
        name = next((name for most, name in _INTEGERS if digits <= most), "integer")
        return Need(name, guess.fits_float)
    if guess.kind in ("integer", "decimal") and digits <= MAX_DIGITS:
        return Need(f"decimal({max(digits, 1)},{guess.scale})", guess.fits_float)
    if guess.kind in ("decimal", "float") and guess.fits_float:
        return Need("float", True)
    return {"null": NULL, "boolean": Need("boolean")}.get(guess.kind, TEXT)
