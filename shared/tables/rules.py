"""Azure's rules for tables. Both back ends apply them, as SQLite and Azurite would allow more."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from shared.errors import PermanentError, UsageError
from shared.tables.base import Change, EdmValue, Entity, Value
from shared.wording import percent_encoded

MAX_BATCH_ENTITIES = 100
MAX_ENTITY_BYTES = 1024 * 1024
MAX_KEY_UNITS = 512
MAX_PROPERTIES = 252
MAX_TEXT_UNITS = 32_768
RESERVED_PROPERTIES = frozenset({"PartitionKey", "RowKey", "Timestamp"})

_FORBIDDEN_IN_KEY = r"/\\#?\x00-\x1f\x7f-\x9f"
_BAD_KEY = re.compile(f"[{_FORBIDDEN_IN_KEY}]")
_ENCODED_IN_KEY = re.compile(f"[%{_FORBIDDEN_IN_KEY}]")
_TABLE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]{2,62}")


def encode_key(text: str) -> str:
    """Percent-encode what a key may not hold, and `%` itself so that it can be undone."""
    return percent_encoded(text, _ENCODED_IN_KEY)


def decode_key(key: str) -> str:
    return unquote(key, encoding="latin-1")


def utf16_units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def check_table_name(name: str) -> str:
    if not _TABLE_NAME.fullmatch(name) or name.lower() == "tables":
        raise UsageError(
            f"{name!r} is not a table name. Use 3 to 63 letters and digits, starting with a letter."
        )
    return name


def check_batch(changes: Sequence[Change]) -> None:
    entities = [change.entity for change in changes]
    if not 1 <= len(entities) <= MAX_BATCH_ENTITIES:
        raise PermanentError(f"A batch holds 1 to {MAX_BATCH_ENTITIES} entities.")
    if len({entity.partition for entity in entities}) > 1:
        raise PermanentError("A batch holds one partition.")
    if len({entity.row for entity in entities}) < len(entities):
        raise PermanentError("A batch holds each entity once.")
    for entity in entities:
        if fault := entity_fault(entity):
            raise PermanentError(f"Table Storage can't hold {entity.row[:80]!r}: {fault}.")


def entity_fault(entity: Entity) -> str | None:
    """Why Azure would refuse `entity`, if it would."""
    for key in (entity.partition, entity.row):
        if _BAD_KEY.search(key):
            return "a key holds /, \\, #, ? or a control character"
        if utf16_units(key) > MAX_KEY_UNITS:
            return f"a key is longer than {MAX_KEY_UNITS} characters"
    if len(entity.values) > MAX_PROPERTIES:
        return f"it has {len(entity.values)} properties, and the limit is {MAX_PROPERTIES}"
    size = 4 + 2 * utf16_units(entity.partition + entity.row)
    for name, value in entity.values.items():
        if not name.isidentifier() or len(name) > 255 or name in RESERVED_PROPERTIES:
            return f"{name!r} is not a legal property name"
        units = utf16_units(value) if isinstance(value, str) else _other_units(value)
        if units > MAX_TEXT_UNITS:
            limit = f"{MAX_TEXT_UNITS:,} characters" if isinstance(value, str) else "64 KiB"
            return f"{name} is longer than {limit}"
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            return f"{name} does not fit in 64 bits"
        size += 12 + 2 * (len(name) + units)
    return "it is larger than 1 MiB" if size > MAX_ENTITY_BYTES else None


def _other_units(value: Value) -> int:
    """Pairs of bytes, as text is counted."""
    return (len(value.text.rstrip("=")) * 3 // 4 + 1) // 2 if isinstance(value, EdmValue) else 2
