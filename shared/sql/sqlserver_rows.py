"""An Arrow batch as rows for SQL Server, so that as many as possible can travel as JSON.

`row_sources` binds a row value by value if JSON would escape any of it, which is ten times slower.
So the common such characters travel as private-use ones, and the server changes them back.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.columns import Column
from shared.sql.arrow_text import to_text
from shared.sql.base import Row
from shared.sql.sqlserver_types import JSON_TEXT

EXACT_COLLATION = "COLLATE Latin1_General_100_BIN2"
_STAND_INS = dict(zip('"\\\n\r\t', "\ue000\ue001\ue002\ue003\ue004", strict=True))
_PYTHON_ROWS = 2000  # At a time, since as objects they take ten times the memory.
_ESCAPED = r'["\\\n\r\t]'
_NEVER_JSON = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{e000}-\x{e004}]"


def row_groups(
    columns: Sequence[Column], rows: pa.RecordBatch
) -> Iterator[tuple[Iterator[Row], list[str]]]:
    """The rows in groups, each with the expressions that give back its values."""
    arrays = [
        values if column.kind == "binary" else to_text(column, values)
        for column, values in zip(columns, rows.columns, strict=True)
    ]
    texts = [n for n, column in enumerate(columns) if column.kind == "text"]
    none = pa.repeat(False, rows.num_rows)
    is_bound = reduce(pc.or_, map(_needs_binding, columns, arrays), none)
    is_escaped = reduce(pc.or_, (_has(arrays[n], _ESCAPED) for n in texts), none)
    is_plain = pc.invert(pc.or_(is_bound, is_escaped))
    groups = [(is_plain, []), (pc.and_not(is_escaped, is_bound), texts), (is_bound, [])]
    for wanted, disguised in groups:
        chosen = [values.filter(wanted) for values in arrays]
        expressions = [f"v{n}" for n in range(len(columns))]
        for n in disguised:
            chosen[n], expressions[n] = _disguised(chosen[n], expressions[n])
        yield _rows(chosen), expressions


def _rows(arrays: list[pa.Array]) -> Iterator[Row]:
    for at in range(0, len(arrays[0]), _PYTHON_ROWS):
        yield from zip(*(each.slice(at, _PYTHON_ROWS).to_pylist() for each in arrays), strict=True)


def _has(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern).fill_null(False)


def _needs_binding(column: Column, values: pa.Array) -> pa.Array:
    if column.kind != "text":
        return pc.and_(values.is_valid(), column.kind == "binary")
    is_long = pc.greater_equal(pc.utf8_length(values), JSON_TEXT // 2).fill_null(False)
    return pc.or_(is_long, _has(values, _NEVER_JSON))


def _disguised(texts: pa.Array, expression: str) -> tuple[pa.Array, str]:
    for character, stand_in in _STAND_INS.items():
        if pc.match_substring(texts, character).true_count:
            texts = pc.replace_substring(texts, character, stand_in)
            expression = f"REPLACE({expression} {EXACT_COLLATION}, N'{stand_in}', N'{character}')"
    return texts, expression
