"""Which values become rows."""

import io
import json

import pytest

from shared.convert import read_records
from shared.errors import PermanentError

pytestmark = pytest.mark.usefixtures("any_run_size")

IDS = [f"id{number}" for number in range(20)]


@pytest.mark.parametrize(
    "text",
    [
        '[{"a":1},{"a":2}]',
        '{"a":1}\n{"a":2}',
        '\r\n{"a":1}\r\n\r\n{"a":2}\r\n\r\n',
        '{\n  "a": 1\n}\n{\n  "a": 2\n}\n',
        '{"a":1}{"a":2}',
        '[\r\n  {\r\n    "a" : 1\r\n  } ,\r\n  { "a": 2 }\r\n]\r\n',
        '{"rows":[{"a":1},{"a":2}]}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_every_layout_and_encoding_gives_the_same_table(converted, text, encoding):
    assert converted(text.encode(encoding)).files == {"": b"a\r\n1\r\n2\r\n"}


def test_an_empty_array_is_zero_rows(converted):
    output = converted(" [ ] ")
    assert (output.result.rows, output.files) == (0, {"": b""})


def test_one_line_of_json_lines_is_read_as_many_would_be(converted):
    line = '{"id":1,"items":[{"sku":"A"}]}\n'
    assert converted(line, lines=True).lines() == converted(line * 2).lines()[:2]
    assert converted("", lines=True).result.rows == 0


def test_lines_that_are_arrays_are_rows(converted):
    line = json.dumps(list(range(50)), separators=(",", ":"))
    assert converted(f"{line}\n[]\n").rows() == [{"value": line}, {"value": "[]"}]


def test_a_wrapper_repeats_its_plain_values_and_gives_its_other_arrays_tables(converted):
    output = converted(
        {"v": 2, "data": {"rows": [{"a": 1}, {"a": 2}], "ids": [7, 8]}, "page": {"next": None}}
    )
    assert output.lines() == ["a,_root.v,_root.page.next", "1,2,", "2,2,"]
    assert output.lines("data.ids") == ["value", "7", "8"]
    assert (output.result.records, output.result.other_records) == ("data.rows", ["$"])


def test_a_wrapper_with_no_records_is_zero_rows_and_keeps_its_values(converted):
    output = converted({"count": 0, "results": []})
    assert output.result.rows == 0
    assert output.lines("_root") == ["path,value", "count,0"]


def test_a_wrappers_long_values_are_not_repeated(converted):
    output = converted({"v": 1, "rows": [{"a": 1}] * 100, "terms": "x" * 20_000})
    assert output.lines() == ["a"] + ["1"] * 100
    assert output.lines("_root") == ["path,value", "v,1", "terms," + "x" * 20_000]


def test_twenty_objects_are_keyed_by_id_and_nineteen_are_not(converted):
    keyed = {key: {"n": 1, "parts": [{"p": 1}]} for key in IDS}
    assert [row["_key"] for row in converted(keyed).rows()] == IDS
    assert converted(keyed | {"total": 20}).result.rows == 1
    del keyed["id0"]
    assert converted(keyed).result.rows == 1


def test_arrays_keyed_by_id_give_a_row_per_element_and_keep_an_empty_one(converted):
    lines = converted({key: ["x", "y"] for key in IDS} | {"none": []}).lines()
    assert lines[:3] == ["_key,value", "id0,x", "id0,y"]
    assert lines[41:] == ["none,"]


def test_records_chooses_outright(converted):
    document = {"a": [{"x": 1}], "b": [{"y": 2}], "v": 3}
    output = converted(document, records="$.b")
    assert (output.lines(), output.lines("a")) == (["y,_root.v", "2,3"], ["x", "1"])
    assert converted({"a": [{"x": 1}]}, records="$").rows() == [{"a": '[{"x":1}]'}]


def test_a_star_matches_any_key(converted):
    shops = {"n": {"rows": [{"a": 1}], "boss": "Ann"}, "s": {"rows": [{"a": 2}], "tags": ["t"]}}
    output = converted({"shops": shops, "v": 1}, records="shops.*.rows")
    assert output.lines() == ["_key,a,_root.v,_root.shops.*.boss", "n,1,1,Ann", "s,2,1,"]
    assert output.lines("shops._key.tags") == ["_key,value", "s,t"]
    assert converted({"a": {"b": 1, "c": None}}, records="*.*").lines() == [
        "_key,_key2,value",
        "a,b,1",
        "a,c,",
    ]


@pytest.mark.parametrize("layout", ["[{},{}]", "{}\n{}"])
def test_records_looks_inside_each_page(converted, layout):
    pages = layout.format('{"page":1,"rows":[{"a":1},{"a":2}]}', '{"page":2,"rows":[{"a":3}]}')
    assert converted(pages, records="rows").lines() == [
        "_position,a,_root.page",
        "0,1,1",
        "0,2,1",
        "1,3,2",
    ]


def test_a_path_that_matches_nothing_names_the_choices(converted):
    with pytest.raises(PermanentError, match=r"path Orders\. The records could be at: orders\."):
        converted({"orders": [{"a": 1}]}, records="Orders")


def test_read_records_gives_the_records_alone_and_reads_no_further_than_asked():
    wrapped = io.BytesIO(b'{"n":[1],"rows":[{"a":1},{"a":2}]}')
    assert list(read_records(wrapped)) == [{"a": 1}, {"a": 2}]
    long = io.BytesIO(b"[\n" + b'{"a":1},\n' * 200_000 + b"{}]")
    assert next(read_records(long)) == {"a": 1}
    assert long.tell() < 500_000
