"""A key that an object has twice must not cost it a value."""

import io
import json
import random

import pytest

from shared.convert import cursor
from shared.convert.records import read_records
from shared.errors import PermanentError

LAYOUTS = {
    "array": ("[", ",\n", "]"),
    "wrapped": ('{"rows":[', ",\n", "]}"),
    "lines": ("", "\n", ""),
}
USUAL = '{"id":1,"at":"12:30","tag":null,"in":{"n":1},"items":[{"n":1}]}'


def among_usual(record, layout):
    """On line 61, by when the reader has learnt the shape of the others."""
    opening, joint, closing = LAYOUTS[layout]
    return opening + joint.join([*[USUAL] * 60, record, *[USUAL] * 9]) + closing


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ('"id":1', '"id":1,"id":2', "id"),
        ('"id":1', '"id":true, "id" : 1', "id"),
        ('"id":1', r'"id":1,"\u0069d":2', "id"),
        ('"tag":null', '"tag":"a","tag":null', "tag"),
        ('"tag":null', '"tag":null,"tag":"a"', "tag"),
        ('"tag":null', r'"tag":1,"tag":"\u003A"', "tag"),
        ('"tag":null', '"tag":NaN,"tag":-0', "tag"),
        ('"in":{"n":1}', '"in":{"n":1,"n":2}', "n"),
        ('[{"n":1}]', '[{"n":1,"n":2}]', "n"),
    ],
)
def test_different_values_fail_the_file_with_the_key_and_line(
    converted, monkeypatch, layout, old, new, key
):
    monkeypatch.setattr(cursor, "RUN_BYTES", 400)
    text = among_usual(USUAL.replace(old, new), layout)
    with pytest.raises(PermanentError, match=f"line 61, .* key '{key}' twice"):
        converted(text, arrays="tables")
    with pytest.raises(PermanentError, match=f"line 61, .* key '{key}' twice"):
        list(read_records(io.BytesIO(text.encode())))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_equal_values_pass(converted, any_run_size, layout):
    record = USUAL.replace('"id":1', r'"in": {"n": 1},"at":"12\u003a30","id":1,"id":1')
    assert (
        converted(among_usual(record, layout)).rows() == converted([json.loads(USUAL)] * 70).rows()
    )


def test_the_two_may_be_far_apart_in_a_file_of_one_object(converted, any_run_size):
    between = "".join(f'"k{n}":{n},\n' for n in range(30))
    with pytest.raises(PermanentError, match=r"line 32, column 1: .* key 'a' twice"):
        converted(f'{{"a":1,\n{between}"a":2,"z":0}}')
    assert converted(f'{{"a":1,\n{between}"a":1}}').rows()[0]["a"] == "1"


def test_a_file_fails_exactly_when_a_value_would_be_lost(converted, monkeypatch):
    monkeypatch.setattr(cursor, "RUN_BYTES", 200)
    rng = random.Random(1)
    values = ["1", "null", '"}"', r'"\":"', r'"\\"', '"é"', "[]", '{"a":1}', "1.5"]
    for _ in range(200):
        records = [[("id", "1"), (rng.choice("ab"), rng.choice(values))] for _ in range(30)]
        rng.choice(records).append((rng.choice("ab"), rng.choice(values)))
        colon, comma = rng.choice([(":", ","), (": ", ", ")])
        texts = ["{" + comma.join(f'"{k}"{colon}{v}' for k, v in r) + "}" for r in records]
        opening, joint, closing = rng.choice(list(LAYOUTS.values()))
        text = opening + joint.join(texts) + closing
        if any(len(set(pairs)) > len(dict(pairs)) for pairs in records):
            with pytest.raises(PermanentError, match="twice"):
                converted(text)
        else:
            assert converted(text).result.rows == 30


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_setting_keeps_the_last_value_but_drops_no_array(monkeypatch, layout):
    def read(old, new):
        return list(read_records(io.BytesIO(among_usual(USUAL.replace(old, new), layout).encode())))

    with pytest.raises(PermanentError, match="set JSON_REPEATED_KEYS=last"):
        read('"id":1', '"id":1,"id":2')
    monkeypatch.setenv("JSON_REPEATED_KEYS", "last")
    assert [record["id"] for record in read('"id":1', '"id":1,"id":2')] == [1] * 60 + [2] + [1] * 9
    with pytest.raises(PermanentError, match="'items' twice"):
        read('"items":', '"items":[1],"items":')
    with pytest.raises(PermanentError, match="'page' twice"):
        read('"id":1', '"id":1,"page":{"of":{"rows":[{"a":1}]}},"page":{}')
    assert read('"id":1', '"id":1,"o":{"a":"[1]"},"o":2')[60]["o"] == 2
