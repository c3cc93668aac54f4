"""A row as a table's entity: its keys, legal property names, and values that lose nothing."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from itertools import count
from typing import Any

from pydantic import BaseModel

from shared.data.json_values import Number, text_of, to_json
from shared.documents import Documents
from shared.tables import Entity, Value, encode_key
from shared.tables.rules import MAX_PROPERTIES, RESERVED_PROPERTIES, entity_fault

DEFAULT_PARTITION = "default"
LAST_SEGMENT = ":last_segment"
_LONGEST_NAME = 245  # Azure's 255, less room for a number.


class UnfitRowError(Exception):
    """The table can't hold this row."""


class _Owner(BaseModel):
    column: str


_owners = Documents("property", _Owner)


class EntityMaker:
    def __init__(self, table: str, row_key: Sequence[str], partition_key: Sequence[str]) -> None:
        self._table = table.lower()
        self._row_key, self._partition_key = Key(row_key), Key(partition_key)
        self.properties: dict[str, str] = {}
        """Each column's property."""

    def entity(
        self, partition_parts: Sequence[Any], key_parts: Sequence[Any], cells: Mapping[str, Value]
    ) -> Entity:
        """`cells` has no nulls."""
        partition = self._partition_key.joined(partition_parts) or DEFAULT_PARTITION
        key = self._row_key.joined(key_parts)
        if len(cells) > MAX_PROPERTIES:
            raise UnfitRowError(
                f"It has {len(cells)} values, and a table holds {MAX_PROPERTIES}. Set `columns`."
            )
        if new := [name for name in cells if name not in self.properties]:
            # A name that is legal as it stands has first claim to itself.
            for name in sorted(new, key=lambda name: name != _legal(name)):
                self.properties[name] = self._claim(name)
        values = {self.properties[name]: value for name, value in cells.items()}
        entity = Entity(partition, key, values)
        if fault := entity_fault(entity):
            raise UnfitRowError(f"Table Storage can't hold it: {fault}.")
        return entity

    def _claim(self, column: str) -> str:
        """A property is its first column's for good, so no later run can give it to another."""
        ours, legal = _Owner(column=column), _legal(column)
        names = (f"{legal}_{n}" if n > 1 else legal for n in count(1))
        return next(
            name
            for name in names
            if name not in RESERVED_PROPERTIES
            and _owners.update(f"{self._table}.{name}", lambda owner: owner or ours) == ours
        )


class Key:
    def __init__(self, parts: Sequence[str]) -> None:
        self._parts = parts

    def joined(self, values: Sequence[Any]) -> str:
        return joined_key(list(map(_key_text, self._parts, values)))


def joined_key(texts: Sequence[str]) -> str:
    if len(texts) == 1:
        return encode_key(texts[0])
    return "|".join(encode_key(text).replace("|", "%7C") for text in texts)


def _key_text(part: str, value: Any) -> str:
    if isinstance(value, dict | list):
        raise UnfitRowError(f"Its key, {part}, is not a single value.")
    text = text_of(value) or ""
    if part.endswith(LAST_SEGMENT):
        text = last_segment(text)
    if not text.strip():
        raise UnfitRowError(f"It has no key: nothing is at {part}.")
    return text


def last_segment(url: str) -> str:
    return re.split("[?#]", url)[0].rstrip("/").rpartition("/")[2]


def _legal(column: str) -> str:
    name = "".join(c if c.isalpha() or c.isdecimal() else "_" for c in column.replace("\\", ""))
    name = "".join(c if c < "\U00010000" and f"_{c}".isidentifier() else "_" for c in name)
    return (name if name.isidentifier() else f"_{name}")[:_LONGEST_NAME]


def property_value(value: Any) -> Value:
    """A number that neither 64 bits nor a double would hold exactly is kept as its text."""
    if isinstance(value, str | bool) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    text = to_json(value)
    try:
        if isinstance(value, Number) and Decimal(repr(float(text))) == Decimal(text):
            return float(text)
    except InvalidOperation:  # An exponent beyond even Decimal.
        pass
    return text
