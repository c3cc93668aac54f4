"""A column's values as Table Storage holds them, with none changed. This imports pyarrow."""

import base64
import re
from typing import Any

import pyarrow as pa

from shared.copy.entities import property_value
from shared.data.batches import origin_of
from shared.data.column_texts import cell_texts, json_values, plain_array
from shared.data.column_types import column_of
from shared.tables import EdmValue, Value

_EDM_DATETIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d(?:\.\d{1,7})?)(?:Z|\+00:00)")
_FIRST_DAY = "1601-01-01"


def property_values(field: pa.Field, array: pa.Array) -> list[Value | None]:
    """Azure has no decimal, date or timestamp without a zone, so those are text."""
    origin = origin_of(field)
    if origin == "literal":
        return [v if v is None else property_value(v) for v in json_values(field, array)]
    kind = column_of(field).kind if origin == "typed" else "text"
    if kind in ("integer", "float", "boolean"):
        return list(plain_array(array).to_pylist())
    if kind == "binary":
        return _each(plain_array(array), _binary)
    texts = cell_texts(field, array)
    if kind == "uuid":
        return _each(texts, lambda text: EdmValue("Guid", text.lower()))
    return _each(texts, _timestamp) if kind == "datetime" else list(texts.to_pylist())


def _binary(data: bytes) -> Value:
    return EdmValue("Binary", base64.b64encode(data).decode())


def _timestamp(text: str) -> Value:
    found = _EDM_DATETIME.fullmatch(text)
    is_held = found is not None and found[1] >= _FIRST_DAY
    return EdmValue("DateTime", f"{found[1]}T{found[2]}Z") if found and is_held else text


def _each(array: pa.Array, convert: Any) -> list[Value | None]:
    return [value if value is None else convert(value) for value in array.to_pylist()]
