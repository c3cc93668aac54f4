import io
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from shared.data.arrow_types import cast_exactly, parse_type
from shared.errors import PermanentError, TransientError
from shared.formats import parquet
from shared.formats.footers import given_needs


@pytest.mark.parametrize(
    ("one", "other", "common"),
    [
        ("null", "date", "date"),
        ("int8", "bigint", "integer"),
        ("integer", "Decimal(4, 2)", "decimal(21,2)"),
        ("decimal(10,0)", "decimal(5,4)", "decimal(14,4)"),
        ("decimal(38,0)", "decimal(2,1)", "text"),
        ("integer", "float", "text"),
        ("integer", "text", "text"),
    ],
)
def test_the_common_type_loses_nothing(one, other, common):
    first, second = given_needs({"a": one, "b": other}).values()
    assert (first | second).type == (second | first).type == common


@pytest.mark.parametrize(
    ("name", "good", "value", "bad"),
    [
        ("integer", "10.0", 10, "10.5"),
        ("integer", "-7", -7, "0x10"),
        ("integer", "7", 7, str(2**63)),
        ("decimal(18,2)", "1.230", Decimal("1.23"), "1.234"),
        ("decimal(38,0)", "1e3", 1000, "9" * 39),
        ("decimal(38,20)", "1e-20", Decimal("1e-20"), "9" * 20),
        ("float", "-Infinity", float("-inf"), "1e400"),
        ("boolean", "true", True, "maybe"),
        ("timestamp", "2024-01-31T10:00:00", datetime(2024, 1, 31, 10), "2024-01-31T10:00:00Z"),
        ("timestamptz", "2024-01-31T10:00+01:00", datetime(2024, 1, 31, 9, tzinfo=UTC), "2024"),
    ],
)
def test_a_cast_changes_no_value(name, good, value, bad):
    assert cast_exactly(pa.array([good, None]), parse_type(name), "a").to_pylist() == [value, None]
    with pytest.raises(PermanentError, match=f"holds '{bad}'"):
        cast_exactly(pa.array([good, None, good, bad, good]), parse_type(name), "a")


class Away(io.BytesIO):
    def read(self, *_):
        raise TransientError("Storage is away.")

    write = read


def test_a_storage_fault_is_not_taken_for_a_damaged_file():
    batch = pa.record_batch({"n": [1]})
    with pytest.raises(TransientError):
        parquet.write_batches(Away(), batch.schema, [batch])
    with pytest.raises(TransientError):
        parquet.read_footer(Away(b"x" * 100), "a")


def test_widening_drops_no_column():
    batch, file = pa.record_batch({"n": [1], "m": [2]}), io.BytesIO()
    parquet.write_batches(file, batch.schema, [batch])
    with pytest.raises(PermanentError, match="'m' has values"):
        parquet.widen(file, "a", io.BytesIO(), pa.schema([("n", pa.int64())]))
