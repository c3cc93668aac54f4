import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shared import stores
from shared.convert import ConvertOptions, convert
from shared.copy.preview import preview, preview_rows
from shared.data.json_values import to_json
from shared.errors import NotFoundError, PermanentError, UsageError
from shared.monitor.item_rows import written_rows
from shared.tables import Change, Entity, encode_key
from tests.support.helpers import items, put

ORDERS = b'[{"id":1,"ship":{"zone":"N"},"price":1.25},{"id":2,"ship":{"zone":"S"},"price":3.5}]'


def test_json_and_parquet_show_the_same_rows(storage):
    put("raw/orders.json", ORDERS)
    create = lambda table: stores.lake().create("raw/orders.parquet")  # noqa: E731
    convert(io.BytesIO(ORDERS), create, ConvertOptions(format="parquet"))
    for name in ("orders.json", "orders.parquet"):
        rows = preview_rows(f"lake:raw/{name}", 1)
        assert to_json(rows) == '[{"id":1,"ship.zone":"N","price":1.25}]'
        assert len(preview_rows(f"lake:raw/{name}", 0)) == 2


@pytest.mark.parametrize(
    "content",
    [
        'name,mass\r\nJabba,"1,358"\r\nPadmé,45\r\n',
        "\ufeffname;mass\nJabba;1,358\n\n;\nPadmé;45",
        "sep=;\nStaff list;\n\nname;mass;\nJabba;1,358;\nPadmé;45;\n",
        "name\tmass\nJabba\t1,358\nPadmé\t45\n".encode("utf-16"),
    ],
)
def test_csv_as_people_save_it(content):
    put("raw/a.csv", content)
    assert preview_rows("lake:raw/a.csv", 0) == [
        {"name": "Jabba", "mass": "1,358"},
        {"name": "Padmé", "mass": "45"},
    ]


def test_no_cell_is_hidden_by_a_repeated_or_missing_name():
    put("raw/a.csv", "a,a\n1,2\n3,4,5\n")
    assert [list(row.values()) for row in preview_rows("lake:raw/a.csv", 0)] == [
        ["1", "2"],
        ["3", "4", "5"],
    ]


def converted(records):
    """The preview of our own CSV of these records."""
    create = lambda table: stores.lake().create("raw/own.csv")  # noqa: E731
    convert(io.BytesIO(json.dumps(records).encode()), create, ConvertOptions(formulas="keep"))
    return preview_rows("lake:raw/own.csv", 0)


@pytest.mark.parametrize(
    "records",
    [
        [{"to": "a@x.org;b@x.org"}, {"to": "c@x.org;d@x.org"}],
        [{"tags": "red|blue"}, {"tags": "green|red"}],
        [{"a": "  x", "b": "y "}, {"a": " ", "b": ' "z"'}],
        [{"a": "1", "b": ""}, {"a": None, "b": None}, {"a": "", "b": None}],
        [{"a": None, "b": None, "c": None}, {"a": "x", "b": None, "c": None}],
        [{"n": "a", "v": "1"}, {"n": "b", "v": "2"}, {"n": "Total", "v": "3"}],
        [{"2024": "1", "2025": "2"}, {"2024": "none", "2025": "unknown"}],
        [{"0": "x", "1": "y"}, {"0": "z", "1": "w"}],
        [{"a": "a", "b": "b"}],
        [{"a": "", "b": None}, {"a": None, "b": None}],
    ],
)
def test_our_own_csv_reads_back_exactly(records):
    assert converted(records) == records


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from(["a", "ab", "abc"]))
def test_any_text_in_our_own_csv_reads_back(data, names):
    text = st.text(' ,;|\t"\n1x', min_size=len(names) == 1, max_size=6)
    record = st.fixed_dictionaries(dict.fromkeys(names, text | st.none() if names[1:] else text))
    records = data.draw(st.lists(record, min_size=1, max_size=4))
    assert converted(records) == records


def test_a_null_in_our_own_csv_of_one_column_is_a_row():
    assert [row["a"] or None for row in converted([{"a": 1}, {"a": None}, {"a": 2}])] == [
        "1",
        None,
        "2",
    ]


@pytest.mark.parametrize("name", ["a;b", "a|b", "a\tb"])
def test_our_own_csv_of_one_column_stays_one_whatever_its_name(scratch, name):
    records = [{name: name.replace("a", str(n))} for n in range(3)]
    assert converted(records) == records
    put("raw/in.json", json.dumps(records).encode())
    scratch.run("copy", source="lake:raw/in.json", target="lake:raw/out.csv")
    assert preview_rows("lake:raw/out.csv", 0, {}) == records


def test_json_takes_its_records_and_encoding():
    put("raw/a.json", '{"a":[{"n":"Jörg"}],"b":[{"n":1}]}'.encode("cp1252"))
    options = {"records": "a", "encoding": "cp1252"}
    assert preview_rows("lake:raw/a.json", 0, options) == [{"n": "Jörg"}]


def test_the_monitor_shows_every_column(run):
    put("raw/wide/a.json", json.dumps([{f"c{n}": n for n in range(130)}]))
    (item,) = items(ended := run("json_to_csv", source="raw/wide")).values()
    assert written_rows(ended, item, 0)["rows"] == [[str(n) for n in range(130)]]


def test_the_command_takes_a_loads_options_and_says_what_it_would_not_load(lakefeed):
    put("raw/a.csv.gz", gzip.compress("name^n\nJörg^1\nLi^2\nTotal^3\n".encode("cp1252")))
    assert "`encoding`" in lakefeed("preview", "lake:raw/a.csv.gz").stderr
    options = ["-p", "encoding=cp1252", "-p", "delimiter=^", "--json"]
    done = lakefeed("preview", "lake:raw/a.csv.gz", *options)
    assert json.loads(done.stdout) == [{"name": "Jörg", "n": "1"}, {"name": "Li", "n": "2"}]
    assert "leave out line 4" in done.stderr


def test_a_table_shows_its_keys_decoded(storage):
    stores.tables().commit("bays", [Change("put", Entity("p", encode_key("bay/7"), {"n": 2**40}))])
    assert preview_rows("table:bays", 5) == [{"PartitionKey": "p", "RowKey": "bay/7", "n": 2**40}]


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("table:absent", NotFoundError, "no table absent"),
        ("lake:raw/absent.json", NotFoundError, "no file or folder raw/absent.json"),
        ("lake:raw/a.parquet", PermanentError, "as Parquet"),
        ("raw/a.parquet", UsageError, "A plain path works only at the command line"),
    ],
)
def test_mistakes_are_named(source, error, message):
    put("raw/a.parquet", "not Parquet")
    with pytest.raises(error, match=message):
        preview_rows(source, 5)


def test_the_types_come_from_every_row_of_every_file_as_in_a_copy(run):
    put("raw/in/a.csv", "n,code\n1,12\n")
    put("raw/in/b.csv", "n,code\n" + "2,13\n" * 500 + "2.5,007\n")
    found = preview("lake:raw/in", 1)
    (item,) = items(run("copy", source="lake:raw/in", target="lake:out/a.parquet")).values()
    assert found.rows == [{"n": "1", "code": "12"}]
    assert found.types == item.output["types"] == {"n": "decimal(18,1)", "code": "text(3)"}


@pytest.mark.parametrize(("given", "count"), [({}, 1), ({"types": "date=integer"}, 0)])
def test_day_numbers_that_would_fail_a_load_are_named(given, count):
    put("raw/a.csv", "amount,date\n45730,45730\n")
    notes = []
    assert preview("lake:raw/a.csv", 10, given, notes.append).types["date"] == "integer"
    assert ["would fail. The column date" in note for note in notes] == [True] * count
