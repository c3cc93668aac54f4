import json
import random
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from shared.copy.parameters import CopyParameters
from shared.copy.selection import batch_for
from shared.data.batches import WATERMARK, WHOLE_RECORD
from shared.data.column_texts import json_texts, json_values
from shared.data.json_values import parse, to_json
from shared.data.record_batches import batch_of
from tests.support.helpers import flatten

RECORD = {"id": 7, "ship": {"zone": "N", "at": {"x": 1}}, "tags": ["a", "b"], "url": "/p/9"}


def rows_of(batch):
    columns = [json_values(*pair) for pair in zip(batch.schema, batch.columns, strict=True)]
    return [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


def test_columns_are_chosen_by_path_and_come_in_order():
    assert batch_of([RECORD, {"b": 1}]).schema.names == [*flatten(RECORD), "b"]
    chosen = {"tag": "tags.-1", "place": "ship.at", "gone": "x"}
    assert rows_of(batch_of([RECORD], chosen)) == [{"tag": "b", "place.x": 1, "gone": None}]
    whole = {"tag": "b", "place": {"x": 1}, "gone": None}
    assert rows_of(batch_of([RECORD], chosen, flatten=False)) == [{WHOLE_RECORD: whole}]


def test_no_record_and_no_key_is_lost():
    assert batch_of([{}, {}]).num_rows == 2
    assert batch_of([]).num_rows == 0
    assert batch_of([5, {"value": 1, WATERMARK: 2}]).schema.names == [
        "value",
        "\\value",
        f"\\{WATERMARK}",
    ]


def test_a_watermark_and_keys_are_found_in_the_record_or_else_in_its_columns():
    params = CopyParameters.model_construct(
        source="lake:a.json",
        target="table:Things",
        columns={"where": "ship"},
        watermark="id",
        key=["url:last_segment"],
        partition_key=["where.zone"],
    )
    assert rows_of(batch_for([RECORD], params)) == [
        {"where.zone": "N", "where.at.x": 1, WATERMARK: 7}
        | {"_lakefeed_key_0": "/p/9", "_lakefeed_partition_0": "N"}
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array(['a"\\\n', "é"]), ['a"\\\n', "é"]),
        (pa.array([1.5, float("nan")]), [1.5, "NaN"]),
        (pa.array([Decimal("1e-9"), None]), [1e-9, None]),
        (
            pa.array([{"d": date(2025, 3, 14), "l": [1]}, None]),
            [{"d": "2025-03-14", "l": [1]}, None],
        ),
        (pa.array([[1], None, [2, None], []])[1:], [None, [2, None], []]),
        (pa.array([[], [(1, "a")], None], pa.map_(pa.int8(), pa.string()))[1:], [{"1": "a"}, None]),
        (pa.array(["x", None]).dictionary_encode(), ["x", None]),
    ],
)
def test_any_column_can_be_json(values, expected):
    texts = json_texts(pa.field("a", values.type), values).to_pylist()
    assert [text and json.loads(text) for text in texts] == expected


@pytest.mark.parametrize("seed", range(20))
def test_a_batch_holds_what_flattening_each_record_gives(seed):
    pick = random.Random(seed)
    plain = parse(b'[null, true, -0, 1.10, 7, "", "null", "a,\\"b", [], [{"a": null}]]')

    def value(depth):
        if depth and pick.random() < 0.7:
            return pick.choice(plain)
        return {key: value(depth + 1) for key in pick.sample(["a", "b", "a.b"], pick.randrange(3))}

    def filled(row):
        return {name: to_json(each) for name, each in row.items() if each is not None}

    records = [value(0) for _ in range(pick.choice([2, 30]))]
    assert list(map(filled, rows_of(batch_of(records)))) == [filled(flatten(r)) for r in records]
