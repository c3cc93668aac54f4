"""Decimals as text, each with the digits that its source gave it. This imports pyarrow."""

import pyarrow as pa
import pyarrow.compute as pc

from shared.data.column_texts import cell_texts
from shared.data.numbers import DecimalMark


def with_own_digits(
    field: pa.Field, decimals: pa.Array, spelt: pa.Array, mark: DecimalMark
) -> pa.Array:
    """1.1 and 1.10 stay apart, though a column gives both two decimals. 1,10 becomes 1.10."""
    if not decimals.type.scale:
        return decimals
    shortest = _shortest(cell_texts(field, decimals))
    fractions = pc.extract_regex(spelt, rf"[{mark}](?P<digits>\d*0)\D*$").flatten()[0]
    wholes = pc.list_element(pc.split_pattern(shortest, "."), 0)
    padded = pc.binary_join_element_wise(wholes, fractions, ".")
    return pc.if_else(pc.equal(_shortest(padded), shortest).fill_null(False), padded, shortest)


def _shortest(texts: pa.Array) -> pa.Array:
    """Of numbers that have a point."""
    return pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
