"""What the footer of one of our Parquet files says: its table, and what its own values need.

A file is stored with room to spare, as 64-bit integers or 38-digit decimals, so that few later
files make it widen. Its footer keeps what it really needs, which says how far it can widen.
`guessing` finds those types and `widening` joins them: a `Need` is only how one is written down.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import IO, NamedTuple, TypeAlias

import pyarrow as pa

from shared.data.arrow_types import parse_type, type_name
from shared.data.column_types import MAX_DIGITS, NANOSECONDS, arrow_type, as_timestamp, parse_column
from shared.data.columns import Column
from shared.data.guessing import NOTHING, TEXT, Guess
from shared.data.numbers import FLOAT_DIGITS
from shared.data.paths import VALUE_COLUMN
from shared.data.scanning import guess_literals
from shared.data.widening import holding_both
from shared.formats import parquet

_INTEGERS = ((2, "int8"), (4, "int16"), (9, "int32"))  # The digits that always fit each.
_KEY = b"lakefeed"
_FIRST_WRITER = "parquet-rs"  # Release 0.1 wrote through it, and left no note of its own.
_FIRST_TYPES = (pa.bool_(), pa.int64(), pa.float64(), pa.string())


class Need(NamedTuple):
    """Stored in footers and folder records as an array, so its fields keep their order."""

    type: str
    """The name of the narrowest type that holds the values."""
    fits_float: bool = False
    """Whether a float would give each of them back unchanged."""
    is_given: bool = False
    """Whether the user or the source chose the type, which is then stored as it is."""
    fits_ns: bool = False
    """Whether its timestamps lie in the years that nanoseconds can count: 1678 to 2261."""

    @property
    def column(self) -> Column:
        column = parse_column("", self.type)
        fits_ns = self.fits_ns or (column.kind == "datetime" and column.scale == NANOSECONDS)
        fits_float = self.fits_float or self.type == "float"
        return as_timestamp(replace(column, fits_float=fits_float, fits_ns=fits_ns))

    @property
    def stored(self) -> pa.DataType:
        needed = arrow_type(self.column)
        if pa.types.is_null(needed):
            return pa.string()  # Not every reader takes Parquet's own type for null.
        if self.is_given:
            return needed
        if pa.types.is_decimal(needed):
            return pa.decimal128(MAX_DIGITS, needed.scale)
        return pa.int64() if pa.types.is_integer(needed) else needed

    def __or__(self, other: "Need") -> "Need":
        """What the values of both need, which at worst is text."""
        both = holding_both(self.column, other.column)
        name = type_name(arrow_type(as_timestamp(both)))
        is_given = any(each.is_given and each.type == name for each in (self, other))
        return Need(name, both.fits_float, is_given, both.fits_ns)


Needs: TypeAlias = dict[str, Need]
"""By column, in order."""

NULL = Need("null", fits_float=True)


def given_needs(types: Mapping[str, str]) -> Needs:
    return {column: exact_need(parse_type(name)) for column, name in types.items()}


def exact_need(data_type: pa.DataType) -> Need:
    return NULL if pa.types.is_null(data_type) else Need(type_name(data_type), is_given=True)


def column_need(column: Column) -> Need:
    """For a copy, whose columns already have room to spare."""
    if (need := exact_need(arrow_type(column))) == NULL:
        return need
    if column.whole_digits is None or column.kind not in ("integer", "decimal"):
        return need._replace(fits_float=column.fits_float, fits_ns=column.fits_ns)
    if column.size == MAX_DIGITS and not column.dialect:  # Stored so too, but can yet widen.
        need = Need(_narrowest(column))
    return need._replace(fits_float=column.whole_digits + (column.scale or 0) <= FLOAT_DIGITS)


def found_need(guess: Guess) -> Need:
    """For a conversion. There 1e3 is a decimal, and a float may stand in for any long number."""
    kind = "decimal" if guess.kind == "integer" and guess.has_exponent else guess.kind
    column = guess._replace(kind=kind, has_exponent=True).column("", 0)
    if column.kind in ("text", "boolean"):
        return Need(column.kind)
    return Need(_narrowest(column), guess.fits_float)


def _narrowest(column: Column) -> str:
    digits = max((column.whole_digits or 0) + (column.scale or 0), 1)
    if column.kind == "integer":
        return next((name for most, name in _INTEGERS if digits <= most), "integer")
    return f"decimal({digits},{column.scale or 0})" if column.kind == "decimal" else column.kind


def schema_of(needs: Needs) -> pa.Schema:
    columns = needs or {VALUE_COLUMN: NULL}  # Readers refuse a file with no column.
    return pa.schema([(name, need.stored) for name, need in columns.items()])


@dataclass
class Footer:
    stored: pa.Schema
    table: str | None = None
    """The name of a child table, or empty for a main one. None in a file of release 0.1."""
    needs: Needs | None = None
    """None in a file of release 0.1: see `measure`."""


def labelled(shared: Needs, table: str, own: Needs, fields: Iterable[pa.Field] = ()) -> pa.Schema:
    """The schema for a file that is stored as `shared` says, and itself needs only `own`.

    A column that is stored just as one of `fields` keeps its notes, such as its length in SQL.
    """
    notes = {(field.name, field.type): field.metadata or {} for field in fields}
    noted = [f.with_metadata(notes.get((f.name, f.type), {})) for f in schema_of(shared)]
    return pa.schema(noted, {_KEY: json.dumps({"table": table, "needs": own})})


def read(file: IO[bytes], name: str) -> Footer | None:
    """None for a file that is damaged, or that another program wrote."""
    try:
        schema, writer = parquet.read_footer(file, name)
    except parquet.NotParquetError:
        return None
    if label := (schema.metadata or {}).get(_KEY):
        said = json.loads(label)
        needs = {column: Need(*need) for column, need in said["needs"].items()}
        # Some tools carry a footer's notes over to the files that they derive.
        is_ours = needs.keys() <= set(schema.names)
        return Footer(schema, said["table"], needs) if is_ours else None
    has_our_types = all(kind in _FIRST_TYPES or pa.types.is_decimal(kind) for kind in schema.types)
    return Footer(schema) if writer.startswith(_FIRST_WRITER) and has_our_types else None


def measure(file: IO[bytes], name: str, stored: pa.Schema) -> Needs:
    """What a file of release 0.1 needs. Its floats all print as the numbers that they were."""
    guesses = dict.fromkeys(stored.names, NOTHING)
    for batch in parquet.read_batches(file, name):
        for column, values in zip(stored.names, batch.columns, strict=True):
            if len(values := values.drop_null()):
                is_text = values.type == pa.string()
                guesses[column] |= TEXT if is_text else guess_literals(values.cast(pa.string()))
    return {column: found_need(guess) for column, guess in guesses.items()}
