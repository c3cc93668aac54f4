import io

import pytest
from pydantic import ValidationError

from shared.convert import ConvertOptions, convert
from shared.data import limits
from shared.data.json_values import BrokenJsonError
from shared.errors import PermanentError

GOOD = b'{"name":"Zo\xc3\xab","n":1}'


@pytest.mark.usefixtures("any_run_size")
@pytest.mark.parametrize(
    ("opening", "separator", "closing"),
    [(b"[", b",\n", b"]"), (b'{"rows":[', b",\n", b"]}"), (b"", b"\n", b"\n")],
)
@pytest.mark.parametrize(
    ("bad", "column", "reason"),
    [
        ('{"é":tru}'.encode(), 6, "expecting value"),
        (b'{"a":1 "b":2}', 8, "expecting ','"),
        (b"{'a':1}", 2, "double quotes"),
        (b'{"a":NaN,"b":"\xe9"}', 15, "not UTF-8"),
        (b'{"a":1 /* one */}', 8, "no comments"),
        (b'{"a":007}', 7, "expecting ','"),
        (b'{"a":"caf\xe9"}', 10, "not UTF-8"),
        (b'{"a":"\\ud83d and more"}', 13, "surrogate"),
        (b'{"a":"x\ty"}', 8, "control character"),
    ],
)
def test_broken_json_fails_with_its_position(
    converted, opening, separator, closing, bad, column, reason
):
    text = opening + separator.join([GOOD] * 30 + [bad] + [GOOD] * 3) + closing
    with pytest.raises(BrokenJsonError, match=f"line 31, column {column}: .*{reason}"):
        converted(text)


@pytest.mark.usefixtures("any_run_size")
def test_a_file_cut_short_anywhere_writes_nothing():
    whole = b'{"v":1.5e3,"rows":[' + b",".join([GOOD] * 5) + b'],"end":"\\u00e9"}'
    for size in range(len(whole)):
        with pytest.raises(PermanentError, match=r"Broken JSON|is empty"):
            convert(io.BytesIO(whole[:size]), pytest.fail, ConvertOptions())


@pytest.mark.usefixtures("any_run_size")
@pytest.mark.parametrize(
    "text", ["2024-01-01", "007\n", "12-13\n14\n", "a,b\n1,2", "[1]]", "{},{}"]
)
def test_other_text_is_not_mistaken_for_json(converted, text):
    with pytest.raises(BrokenJsonError):
        converted(text)


@pytest.mark.usefixtures("any_run_size")
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b"PK\x03\x04", "compressed"),
        ("<!doctype html><title>502</title>", "HTML or XML"),
        ('[{"a": None}]', "are Python"),
        ('{"a":1},\n{"a":2}', r"need \[ and \]"),
        ('\ufeff{"a":1}\n' * 2, "line 2, column 1: a byte-order mark"),
        ('[{"a":"cut \\ud83d"}]', "half a surrogate pair"),
    ],
)
def test_a_common_mistake_is_named(converted, text, reason):
    with pytest.raises(BrokenJsonError, match=reason):
        converted(text)


def test_an_early_fault_stops_the_reading_early():
    source = io.BytesIO(b'[{"a":"unclosed},\n' + b'{"a":1},\n' * 1_000_000 + b"{}]")
    with pytest.raises(BrokenJsonError, match="line 1,"):
        convert(source, pytest.fail, ConvertOptions())
    assert source.tell() < 1_000_000


@pytest.mark.parametrize("arrays", ["json", "tables"])
@pytest.mark.parametrize(("opening", "closing"), [('{"a":', "}"), ("[", "]"), ('{"a":[', "]}")])
def test_nesting(converted, arrays, opening, closing):
    def nested(depth):
        return f"[{opening * depth}1{closing * depth}]"

    assert converted(nested(95), arrays=arrays).result.rows == 1
    with pytest.raises(limits.LimitError, match="nested more than 200"):
        converted(nested(100_000), arrays=arrays)


def test_too_many_columns_names_the_option_that_helps(converted):
    document = {"users": {f"u{n}": {"age": n} for n in range(10_001)}}
    with pytest.raises(limits.LimitError, match=r"10,000 columns.*could be at: users\.\*"):
        converted(document)
    assert converted(document, records="users.*").result.rows == 10_001


def test_too_many_tables(converted):
    with pytest.raises(limits.LimitError, match="1,000 tables"):
        converted([{f"k{n}": [1] for n in range(1001)}], arrays="tables")


def test_too_large_a_record_names_the_arrays_inside_it(converted, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1_000_000)
    document = {"a": [{"n": 1}] * 150_000, "b": [{}]}
    with pytest.raises(limits.LimitError, match=r"larger than 1 MB.*could be at: .*a, b"):
        converted(document)
    assert converted(document, records="a").result.rows == 150_000


@pytest.mark.parametrize("options", [{"records": "a\\"}, {"explode": "*"}, {"arrays": "rows"}])
def test_wrong_options(options):
    with pytest.raises(ValidationError):
        ConvertOptions(**options)


@pytest.mark.usefixtures("any_run_size")
@pytest.mark.parametrize(("first", "last"), [(None, ""), ("", None)])
def test_a_single_column_with_nulls_and_empty_strings_needs_parquet(converted, first, last):
    records = [{"a": value} for value in [first, *['x\r\n""\r\n\r\n'] * 20, last]]
    with pytest.raises(PermanentError, match=r"both nulls and empty strings.*Parquet"):
        converted(records)
    assert len(converted(records[1:]).rows()) == 21
    assert converted(records, format="parquet").files
