"""Where the records are, in a file and in an API's response alike."""

import gzip
import io
import json

import pytest

from shared.convert import read_records
from shared.data.json_values import to_json
from shared.data.paths import keys_of, value_at
from shared.errors import PermanentError, TransientError
from shared.http import Response
from shared.rest.records import read_page
from shared.rest.source import RestSource

pytestmark = pytest.mark.usefixtures("any_run_size")

THREE = [{"n": 1}, {"n": 2}, {"n": 3}]


def as_bytes(document):
    if isinstance(document, bytes):
        return document
    return (document if isinstance(document, str) else json.dumps(document)).encode()


def from_file(document, records=None, **options):
    return list(read_records(io.BytesIO(as_bytes(document)), records, **options))


def from_api(document, records=None, **headers):
    response = Response("http://127.0.0.1/orders", 200, headers, as_bytes(document))
    return read_page(response, RestSource(api="shop", path="orders", records=records), None).records


@pytest.fixture(params=[from_file, from_api])
def records_of(request):
    return request.param


@pytest.mark.parametrize("rows", [THREE, []])
@pytest.mark.parametrize("name", ["data", "orders"])
@pytest.mark.parametrize(
    "beside",
    [
        {"errors": []},
        {"warnings": [{"code": 1}], "links": [{"rel": "self"}]},
        {"included": [{"id": 9}], "meta": {"sort": []}},
        {"tags": []},
        {"tags": ["new"]},
    ],
)
def test_what_lies_beside_the_records_does_not_change_them(records_of, name, rows, beside):
    assert records_of(beside | {name: rows}) == rows


@pytest.mark.parametrize("errors", [[], [{"code": 1}]])
def test_a_files_errors_get_a_table_and_do_not_change_its_rows(converted, errors):
    output = converted({"data": THREE, "errors": errors})
    assert (output.lines(), len(output.rows("errors"))) == (["n", "1", "2", "3"], len(errors))


@pytest.mark.parametrize("items", [[], [{"sku": "A"}]])
def test_a_usual_name_does_not_win_over_other_records(records_of, items):
    document = {"orders": THREE, "items": items}
    with pytest.raises(PermanentError, match="`records` to one of: orders, items"):
        records_of(document)
    assert records_of(document, "orders") == THREE


@pytest.mark.parametrize("orders", [THREE, []])
@pytest.mark.parametrize("beside", [{}, {"shop": "Verde"}])
def test_an_emptied_list_beside_the_records_does_not_make_one_row(records_of, orders, beside):
    assert records_of(beside | {"orders": orders, "colours": ["red"]}) == orders
    for document in ({"orders": orders, "colours": []}, {"colours": [], "orders": orders}):
        with pytest.raises(PermanentError, match="Set `records` to one of"):
            records_of(beside | document)
        assert records_of(beside | document, "orders") == orders


@pytest.mark.parametrize("name", ["orders", "data"])
def test_nor_does_it_in_a_wrapper_with_an_id(name):
    assert from_file({"batch_id": 1, name: THREE, "colours": ["red"]}) == THREE
    with pytest.raises(PermanentError, match="Set `records` to one of"):
        from_file({"batch_id": 1, name: THREE, "colours": []})


@pytest.mark.parametrize(
    "document",
    [
        {"orders": THREE, "refunds": THREE, "colours": []},
        {"order_id": 1, "lines": [], "notes": []},
        {"id": 1, "lines": THREE, "notes": []},
    ],
)
def test_an_object_with_no_one_array_of_records_is_a_row_of_a_file(document):
    assert from_file(document) == [document]
    with pytest.raises(PermanentError, match="Can't tell"):
        from_api(document)


@pytest.mark.parametrize(
    ("document", "records", "message"),
    [
        ({"events": None, "error": "export failed"}, "events", "export failed"),
        ({"message": "Unauthorized", "statusCode": 401}, None, "Unauthorized"),
        ({"events": None, "error": "export failed"}, None, "export failed"),
        ({"events": [], "error": {"message": "export failed"}}, None, "export failed"),
        ({"events": [], "errors": [{"message": "export failed"}]}, "events", "export failed"),
        ({"errors": [{"message": "export failed"}]}, None, "export failed"),
        ({"error": "export failed", "code": 500}, "events", "export failed"),
        ({"reply": {"events": [], "success": False}}, "reply.events", "reports an error"),
        ({"events": None}, "events", "null"),
        ({"data": None}, "data.events", "null|no records"),
        ({"data": None, "message": "Try later"}, None, "null|Can't tell"),
    ],
)
def test_a_failed_export_is_not_an_empty_one(records_of, document, records, message):
    with pytest.raises(PermanentError, match=message):
        records_of(document, records)


def test_a_failed_page_among_good_ones_fails_the_file():
    pages = [{"rows": THREE}, {"rows": None, "error": "timed out"}]
    for text in (pages, "\n".join(map(json.dumps, pages))):
        with pytest.raises(PermanentError, match="timed out"):
            from_file(text, "rows")


def test_records_that_speak_of_errors_are_records(records_of):
    job = {"id": 7, "status": "error", "error": "disk full", "ended": None}
    assert from_file(job) == records_of(job, "$") == records_of([job]) == [job]
    assert records_of({"errors": THREE}, "errors") == THREE
    assert records_of({"events": [], "error": None, "errors": []}) == []
    assert from_file([job | {"rows": None}, {"id": 8, "rows": THREE}], "rows") == THREE


@pytest.mark.parametrize("records", [None, "orders"])
@pytest.mark.parametrize("second", ['[{"n":2}]', "[]", "null"])
@pytest.mark.parametrize(
    "between", ["", '"pad":"' + "x" * 60_000 + '",', r'"q":"\u0022\u0022",'], ids=len
)
def test_a_wrapper_with_a_key_twice_fails(records_of, records, second, between):
    with pytest.raises(PermanentError, match="key 'orders' twice"):
        records_of('{"orders":[{}],' + between + f'"orders":{second}}}', records)


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ('{"a":{"rows":[{"n":1}],"rows":[{"n":2}]}}', None),
        ('[{"rows":[]},{"rows":[{"n":1}],"rows":[{"n":2}]}]', "rows"),
        ('{"rows":[]}\n{"rows":[{"n":1}],"rows":[{"n":2}]}\n', "rows"),
        ("{" + ",".join(f'"id{n % 25}":{{"n":{n}}}' for n in range(26)) + "}", None),
    ],
)
def test_no_repeated_key_drops_records(text, records):
    with pytest.raises(PermanentError, match="twice"):
        from_file(text, records)


def test_a_file_or_response_fails_if_a_repeated_key_would_lose_a_value(records_of):
    for text in ('{"v":1,"v":2,"rows":[{"a":1}]}', '{"rows":[{"v":1,"v":2}]}', '[{"v":1,"v":2}]'):
        with pytest.raises(PermanentError, match="key 'v' twice"):
            records_of(text)
    assert records_of('{"v":1,"v":1,"rows":[{"a":[1],"a":[ 1 ]}]}') == [{"a": [1]}]


@pytest.mark.parametrize("layout", ["[{}]", '{{"rows":[{}]}}'])
def test_nan_and_infinity_are_kept_as_written(records_of, converted, layout):
    rows = ",".join(f'{{"x":{x},"t":"NaN"}}' for x in ["NaN", "1.10", "-Infinity", "Infinity"] * 3)
    assert to_json(records_of(layout.format(rows))) == f"[{rows}]"
    for text in (layout.format(rows), rows.replace("},", "}\n")):
        assert converted(text).lines()[1:4] == ["NaN,NaN", "1.10,NaN", "-Infinity,NaN"]


def test_a_first_row_of_names_is_a_header(records_of, converted):
    table = [["NAME", "POP"], ["Ash", "10"], ["Elm", "20"]]
    assert records_of(table) == [{"NAME": "Ash", "POP": "10"}, {"NAME": "Elm", "POP": "20"}]
    assert records_of(table, "$") == table
    for text in (table, "\n".join(map(json.dumps, table))):
        assert converted(text).lines() == ["NAME,POP", "Ash,10", "Elm,20"]
    with pytest.raises(PermanentError, match=r"Row 4 .* `records` to \$"):
        records_of([*table, ["Oak", "30", "surplus"]])


@pytest.mark.parametrize(
    "rows",
    [
        [["Ash", "10"], ["Elm", "20"]],
        [["Ash", 10], ["Elm", 20]],
        [["Ash", "open"], ["Elm", "open"]],
        [["red", "blue"], ["green"]],
    ],
)
def test_a_first_row_of_values_is_not_a_header(records_of, rows):
    assert records_of(rows) == rows


@pytest.mark.parametrize(
    ("document", "best", "rows"),
    [
        ({"groups": [{"parts": [{"rows": THREE}] * 2}]}, "groups.parts.rows", 6),
        ([{"p": [{}, {}]}], "p", 2),
        ([{"groups": [{"parts": [{"rows": THREE}] * 4}]}], "groups.parts.rows", 12),
        ([{"page": 1, "rows": THREE * 10}] * 3, "rows", 90),
        ([{"rows": THREE * 20_000}] * 2, "rows", 120_000),
        (
            {"regions": {"n": {"a": {"v": 1}, "b": {"v": 2}}, "s": {"c": {"v": 3}}}},
            "regions.*.*",
            3,
        ),
        ({"regions": {"n": {"a": THREE, "b": THREE}, "s": {"c": THREE}}}, "regions.*.*", 9),
        ({f"k{n}": [{}] for n in range(15)} | {"v": 1, "last": THREE}, "last", 3),
    ],
)
def test_the_hint_starts_with_the_path_that_gives_the_most_rows(converted, document, best, rows):
    assert f"could also be: {best}" in converted(document).result.remarks()[0]
    assert converted(document, records=best).result.rows == rows


def test_an_array_of_ordinary_records_gets_a_hint_only_with_an_error(converted):
    orders = [{"id": 1, "lines": THREE}] * 5
    assert converted(orders).result.remarks() == []
    with pytest.raises(PermanentError, match="could be at: lines"):
        converted(orders, records="line")


@pytest.mark.parametrize("path", ["pages.0.rows", "pages.-1.rows", "pages.1.rows", "by.0"])
def test_a_number_in_a_path_means_the_same_everywhere(records_of, converted, path):
    document = {"pages": [{"rows": THREE}, {"rows": [{"n": 4}, {"n": 5}]}], "by": {"0": THREE}}
    expected = value_at(document, keys_of(path))
    assert records_of(document, path) == expected
    exploded = converted([document], explode=path).rows()
    assert [{"n": int(row[f"{path}.n"])} for row in exploded] == expected
    written = b"".join(converted(document, records=path).files.values())
    assert all(str(n).encode() in written for n in range(1, 6))


def test_gzip_is_unpacked(converted):
    packed = gzip.compress(as_bytes({"rows": THREE * 50}), mtime=0)
    assert from_file(packed) == THREE * 50
    assert converted(packed, spool_bytes=0).result.rows == 150
    with pytest.raises(PermanentError, match="gzip file is damaged or cut short"):
        from_file(packed[:-6])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be"])
def test_text_with_no_mark_is_utf8_unless_told(converted, encoding):
    data = '[{"name":"Zoë"}]'.encode(encoding)
    with pytest.raises(PermanentError, match="`encoding`"):
        from_file(data)
    assert from_file(data, encoding=encoding) == [{"name": "Zoë"}]
    assert converted(data, encoding=encoding).lines() == ["name", "Zoë"]


def test_a_response_may_declare_utf16():
    declared = {"Content-Type": "application/json; charset=UTF-16LE"}
    assert from_api('[{"é":1}]'.encode("utf-16-le"), **declared) == [{"é": 1}]


def test_a_response_cut_short_anywhere_is_retried_and_a_malformed_one_is_not():
    whole = r'{"rows":[{"é日":-1.5e3,"t":true,"u":"\u00e9\ud83d\ude42","z":null}, {}]}'.encode()
    for size in range(len(whole)):
        with pytest.raises(TransientError):
            from_api(whole[:size])
    with pytest.raises(TransientError):
        from_api('[{"a":NaN},{"a":')
    for malformed in ['{"rows":[1,]}', '{"rows":[1}', "[1] x", '[{"a":NaN},]', r'["\ud83d"]']:
        with pytest.raises(PermanentError):
            from_api(malformed)
