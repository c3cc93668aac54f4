"""What the footer of one of our Parquet files says: its table, and what its own values need."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from shared.data.guessing import NOTHING, TEXT
from shared.data.scanning import guess_literals
from shared.formats import parquet
from shared.formats.needs import Need, Needs, found_need, schema_of

_KEY = b"lakefeed"
_FIRST_WRITER = "parquet-rs"  # Release 0.1 wrote through it, and left no note of its own.
_FIRST_TYPES = (pa.bool_(), pa.int64(), pa.float64(), pa.string())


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
