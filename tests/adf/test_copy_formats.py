"""The Copy activity between files: formats, mappings and types."""

import codecs
import io
import json
import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shared.adf.copying.text_writing import stated_lines
from shared.csvfile import stated
from tests.support.adf_copies import dataset, files, json_lines, mapped, text
from tests.support.factories import expression

JSON_OUT, PARQUET_OUT = files("Json", "out/a.json"), files("Parquet", "out/a.parquet")
QUOTED = {"formatSettings": {"type": "DelimitedTextWriteSettings", "quoteAllText": True}}


def parquet_in(scratch, **columns):
    pq.write_table(pa.table(columns), data := io.BytesIO())
    scratch.write("raw/in/a.parquet", data.getvalue())
    return files("Parquet", "in/a.parquet")


@pytest.mark.parametrize(
    ("data", "options", "rows"),
    [
        (b"007, b \n", {}, [["007", " b "]]),
        (b'"a\\"b","c\\\\",C:\\tmp\r\n', {}, [['a"b', "c\\", "C:\\tmp"]]),
        (b'"a""b","c\\"\n', {"escapeChar": '"'}, [['a"b', "c\\"]]),
        (b'a,""\rTotal,\n\n"x\ny",2', {}, [["a", None], ["Total", None], ["x\ny", "2"]]),
        (b"NULL,\n", {"nullValue": "NULL"}, [[None, ""]]),
        (b'"a\\,b,c\n', {"quoteChar": ""}, [['"a,b', "c"]]),
        (
            b"a||b|c~d||e~",
            {"columnDelimiter": "||", "rowDelimiter": "~"},
            [["a", "b|c"], ["d", "e"]],
        ),
        (b"a;b\n", {}, [["a;b"]]),
        ("é,€\n".encode("cp1252"), {"encodingName": "WINDOWS-1252"}, [["é", "€"]]),
        ("é,b\n".encode("utf-16"), {}, [["é", "b"]]),
    ],
)
def test_text_is_read_as_its_dataset_says(scratch, copied, data, options, rows):
    scratch.write("raw/in/a.csv", data)
    copied(files("DelimitedText", "in/a.csv", **options), JSON_OUT)
    expected = [{f"Prop_{at}": cell for at, cell in enumerate(row)} for row in rows]
    assert json_lines(scratch.read("raw/out/a.json")) == expected


def test_skipped_lines_are_those_with_text_and_come_before_the_header(scratch, copied):
    scratch.write("raw/in/a.csv", 'A "report\n\nof today\nid,\n1,x\n')
    copied(text("in/a.csv"), JSON_OUT, source={"formatSettings": {"skipLineCount": "2"}})
    assert scratch.read("raw/out/a.json") == codecs.BOM_UTF8 + b'{"id":"1","Prop_1":"x"}\r\n'


@pytest.mark.parametrize("seed", range(30))
def test_any_cells_survive_any_dialect(seed, monkeypatch):
    monkeypatch.setattr(stated, "BLOCK_BYTES", 40)
    pick = random.Random(seed)
    quote, escape = pick.choice([('"', "\\"), ('"', '"'), ("'", "/"), ("", "\\")])
    dialect = stated.Dialect(
        pick.choice([",", "\t", "<>"]), pick.choice(["", "\n", "~"]), quote, escape
    )
    letters = pick.choice(["ab", 'ab", \n', "a,\t'\"\\/~\r\né"])
    columns = [
        ["".join(pick.choices(letters, k=pick.randrange(5))) for _ in range(40)] for _ in "abc"
    ]
    data = stated_lines([(pa.array(each), seed % 2 == 0) for each in columns], dialect)
    blocks = list(stated.read_stated(io.BytesIO(data), dialect))
    assert [bad for _, bad in blocks if bad] == []
    assert [[v for block, _ in blocks for v in block[n].to_pylist()] for n in range(3)] == columns


def test_a_quote_that_is_never_closed_fails(scratch, copied):
    scratch.write("raw/in/a.csv", 'a,b\n1,"x\n2,y\n')
    assert "in/a.csv: Row 2 has a quote" in copied(text("in/a.csv"), JSON_OUT, fails=True)


def test_values_are_written_as_adf_writes_them(scratch, copied, storage):
    source = parquet_in(
        scratch,
        name=['=say "a\\b"', None],
        n=[Decimal("1.50"), None],
        ok=[True, False],
        at=[datetime(2024, 1, 2, 3, 4, 5, 600000), None],
        day=[date(2024, 1, 2), None],
    )
    output = copied(source, text("out/a.csv"), sink=QUOTED)
    data = scratch.read("raw/out/a.csv")
    assert data == (
        b"name,n,ok,at,day\r\n"
        b'"=say \\"a\\\\b\\"",1.50,True,2024-01-02 03:04:05.6000000,2024-01-02 00:00:00.0000000\r\n'
        b",,False,,\r\n"
    )
    counts = [output[n] for n in ("rowsRead", "rowsCopied", "filesRead", "filesWritten")]
    assert (counts, output["dataWritten"]) == ([2, 2, 1, 1], len(data))
    assert output["executionDetails"][0]["sink"] == {"type": "AzureBlobStorage"}


def test_a_sink_has_its_own_encoding_null_and_formats(scratch, copied):
    source = parquet_in(scratch, s=["é;", None], ok=[True, None], day=[date(2024, 1, 2), None])
    settings = {"treatBooleanAsNumber": True, "dateTimeFormat": "dd/MM/yyyy"}
    options = {"encodingName": "ISO-8859-1", "nullValue": "-", "columnDelimiter": ";"}
    sink = files("DelimitedText", "out/a.csv", **options)
    copied(source, sink, translator=mapped(typeConversion=True, typeConversionSettings=settings))
    assert scratch.read("raw/out/a.csv") == b'"\xe9;";1;02/01/2024\r\n-;-;-\r\n'


def test_text_stays_text_in_parquet_unless_a_mapping_types_it(scratch, copied):
    scratch.write("raw/in/a.csv", "007,1.9,13.01.24 02:30 PM,x\n")
    translator = mapped(
        ({"ordinal": "1"}, "code"),
        ({"ordinal": 2}, {"name": "n", "type": "Int32"}),
        ({"ordinal": 3, "type": "DateTime"}, "at"),
        typeConversion=True,
        typeConversionSettings={"dateTimeFormat": "dd.MM.yy hh:mm tt"},
    )
    sink = files("Parquet", "out/a.parquet", compressionCodec="gzip")
    output = copied(files("DelimitedText", "in/a.csv"), sink, translator=translator)
    written = pq.ParquetFile(io.BytesIO(scratch.read("raw/out/a.parquet")))
    at = datetime(2024, 1, 13, 14, 30)
    assert written.read().to_pylist() == [{"code": "007", "n": 1, "at": at}]
    assert written.metadata.row_group(0).column(0).compression == "GZIP"
    assert "truncated or rounded to fit their columns: 1." in output["note"]


@pytest.mark.parametrize(
    "translator",
    [
        mapped(("b", "y")),
        {"type": "TabularTranslator", "columnMappings": "b: y"},
        {"type": "TabularTranslator", "columnMappings": {"b": "y"}},
        expression(f"@json('{json.dumps(mapped(('b', 'y')))}')"),
        json.dumps({"Type": "TabularTranslator", "Mappings": mapped(("b", "y"))["mappings"]}),
    ],
)
def test_each_form_of_translator_copies_only_its_columns(scratch, copied, translator):
    scratch.write("raw/in/a.csv", "a,b\n1,2\n")
    copied(text("in/a.csv"), text("out/a.csv"), translator=translator)
    assert scratch.read("raw/out/a.csv") == b"y\r\n2\r\n"


def test_a_mapping_of_a_column_that_the_file_lacks_fails(scratch, copied):
    scratch.write("raw/in/a.csv", "a,b\n1,2\n")
    error = copied(text("in/a.csv"), JSON_OUT, translator=mapped(("c", "y")), fails=True)
    assert "no column c (it has a, b)" in error


ORDERS = [
    {"id": 1, "to": {"city": "Pune"}, "lines": [{"sku": "a", "tags": [1]}, {"sku": "b"}]},
    {"id": 2, "to": {"city": "Goa"}, "lines": []},
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ORDERS),
        "\n".join(map(json.dumps, ORDERS)),
        "".join(json.dumps(o, indent=1) for o in ORDERS),
    ],
)
def test_a_collection_gives_a_row_for_each_element(scratch, copied, content):
    scratch.write("raw/in/a.json", content)
    translator = mapped(
        ({"path": "$['id']"}, "id"),
        ({"path": "$.to.city"}, "city"),
        ({"path": "['sku']"}, "sku"),
        ({"path": "tags"}, "tags"),
        ({"path": "$['File']"}, "file"),
        collectionReference="$['lines']",
    )
    added = {"additionalColumns": [{"name": "File", "value": "$$FILEPATH"}]}
    copied(files("Json", "in/a.json"), text("out/a.csv"), translator=translator, source=added)
    assert scratch.read("raw/out/a.csv") == (
        b"id,city,sku,tags,file\r\n1,Pune,a,[1],a.json\r\n1,Pune,b,,a.json\r\n"
    )


def test_a_collection_that_is_not_there_is_said(scratch, copied):
    scratch.write("raw/in/a.json", '{"data": [{"a": 1}]}')
    translator = mapped(({"path": "a"}, "a"), collectionReference="$.rows")
    output = copied(files("Json", "in/a.json"), text("out/a.csv"), translator=translator)
    assert scratch.read("raw/out/a.csv") == b"a\r\n"
    assert "nothing at collectionReference" in output["note"]


def test_a_saved_error_is_no_document_without_a_collection(scratch, copied):
    scratch.write("raw/in/a.json", '{"error": {"code": 401, "message": "Unauthorized"}}')
    translator = mapped(({"path": "a"}, "a"), collectionReference="$.rows")
    error = copied(files("Json", "in/a.json"), text("out/a.csv"), translator=translator, fails=True)
    assert ("reports an error" in error, scratch.files("raw/out")) == (True, [])


def test_unmapped_json_keeps_its_shape_or_is_flattened(scratch, copied):
    scratch.write("raw/in/a.json", '{"data": [{"a": 1.10}], "to": {"@odata.id": true}}')
    array = {"formatSettings": {"filePattern": "arrayOfObjects"}}
    copied(files("Json", "in/a.json"), JSON_OUT, sink=array)
    assert (
        scratch.read("raw/out/a.json")[3:] == b'[{"data":[{"a":1.10}],"to":{"@odata.id":true}}\r\n]'
    )
    copied(files("Json", "in/a.json"), text("out/a.csv", escapeChar='"'))
    assert scratch.read("raw/out/a.csv") == b'data,to.@odata.id\r\n"[{""a"":1.10}]",True\r\n'


def test_columns_map_to_paths_in_json(scratch, copied):
    scratch.write("raw/in/a.csv", "id,city\n1,Pune\n")
    translator = mapped(
        ({"name": "id", "type": "Int32"}, {"path": "$['id']"}), ("city", {"path": "$.to.city"})
    )
    copied(text("in/a.csv"), JSON_OUT, translator=translator)
    assert json_lines(scratch.read("raw/out/a.json")) == [{"id": 1, "to": {"city": "Pune"}}]


def test_a_column_may_change_its_type_from_run_to_run(scratch, copied):
    for value in (1, "n/a"):
        scratch.write("raw/in/a.json", json.dumps({"a": value}))
        copied(files("Json", "in/a.json"), PARQUET_OUT)
        assert pq.read_table(io.BytesIO(scratch.read("raw/out/a.parquet")))["a"][0].as_py() == value


@pytest.mark.parametrize("choice", [{"sheetName": "Data"}, {"sheetIndex": 1}])
def test_a_range_of_a_sheet_is_read(scratch, copied, choice):
    import openpyxl

    book = openpyxl.Workbook()
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], ["x", "id", "ok"], ["y", 1.5, True], ["z", None, False], ["", 9]):
        sheet.append(row)
    book.save(data := io.BytesIO())
    scratch.write("raw/in/a.xlsx", data.getvalue())
    source = files("Excel", "in/a.xlsx", range="B3:C5", firstRowAsHeader=True, **choice)
    copied(source, text("out/a.csv"))
    assert scratch.read("raw/out/a.csv") == b"id,ok\r\n1.5,True\r\n,False\r\n"


def test_older_datasets_have_their_own_defaults_and_structure(scratch, copied):
    scratch.write("raw/in/a.txt", '01|"x\n2|\\N\n')
    older = {"type": "TextFormat", "columnDelimiter": "|"}
    source = dataset("AzureBlob", "Blob", folderPath="raw/in", fileName="a.txt", format=older)
    source["structure"] = [{"name": "id", "type": "Int32"}, {"name": "name"}]
    sink = dataset("AzureBlob", "Blob", folderPath="raw/out", format={"type": "JsonFormat"})
    copied(source, sink, source={"type": "BlobSource"}, sink={"type": "BlobSink"})
    assert json_lines(scratch.read("raw/out/a.json")) == [
        {"id": 1, "name": '"x'},
        {"id": 2, "name": None},
    ]


@pytest.mark.parametrize(
    ("pattern", "written"),
    [("g", "3/4/2025 5:06 AM"), ("%d/MM/yyyy H:m", "4/03/2025 5:6"), ("s", "2025-03-04T05:06:00")],
)
def test_a_date_is_read_in_any_format_that_it_can_be_written_in(scratch, copied, pattern, written):
    scratch.write("raw/in/a.csv", f"{written}\n")
    translator = mapped(
        ({"ordinal": 1, "type": "DateTime"}, "at"),
        typeConversion=True,
        typeConversionSettings={"dateTimeFormat": pattern},
    )
    sink = files("Parquet", "out/a.parquet")
    copied(files("DelimitedText", "in/a.csv"), sink, translator=translator)
    rows = pq.read_table(io.BytesIO(scratch.read("raw/out/a.parquet"))).to_pylist()
    assert rows == [{"at": datetime(2025, 3, 4, 5, 6)}]


def column_in_parquet(scratch, name):
    return pq.read_table(io.BytesIO(scratch.read("raw/out/a.parquet")))[name].to_pylist()


def test_a_structures_date_format_holds_for_a_column_that_is_renamed(scratch, copied):
    scratch.write("raw/in/a.csv", "d\n03/04/2025\n")
    structure = [{"name": "d", "type": "DateTime", "format": "dd/MM/yyyy"}]
    source = text("in/a.csv") | {"structure": structure}
    copied(source, PARQUET_OUT, translator={"columnMappings": "d: day"})
    assert column_in_parquet(scratch, "day") == [datetime(2025, 4, 3)]


def test_a_date_that_misses_its_format_is_not_read_with_its_month_first(scratch, copied):
    scratch.write("raw/in/a.csv", "d\n03/04/2025\n3/4/2025\n03/04/25 2:00 PM\n2025-04-03\n")
    translator = mapped(
        ({"name": "d", "type": "DateTime"}, "d"),
        typeConversion=True,
        typeConversionSettings={"dateTimeFormat": "dd/MM/yyyy"},
    )
    copied(text("in/a.csv"), PARQUET_OUT, translator=translator)
    assert column_in_parquet(scratch, "d") == [datetime(2025, 4, 3, h) for h in (0, 0, 14, 0)]


@pytest.mark.parametrize("number", [1.9, Decimal("1.9"), "1,9", "1.001,9", "JSON"])
def test_a_number_is_truncated_and_not_rounded_in_any_culture(scratch, copied, number):
    translator = mapped(
        ("n", {"name": "n", "type": "Int32"}),
        typeConversion=True,
        typeConversionSettings={"culture": "de-DE"},
    )
    scratch.write("raw/in/a.json", '{"n": 1.9}')
    source = files("Json", "in/a.json") if number == "JSON" else parquet_in(scratch, n=[number])
    copied(source, PARQUET_OUT, translator=translator)
    assert column_in_parquet(scratch, "n") == [1001 if number == "1.001,9" else 1]


def test_an_additional_column_does_not_overwrite_a_documents_own(scratch, copied):
    scratch.write("raw/in/a.json", '{"id": 1, "source": "web"}')
    added = {"additionalColumns": [{"name": "source", "value": "$$FILEPATH"}]}
    error = copied(files("Json", "in/a.json"), JSON_OUT, source=added, fails=True)
    assert "has a column source" in error


@pytest.mark.parametrize("value", ["a,b", "a\nb"])
def test_a_value_that_would_split_its_row_needs_a_quote_or_an_escape(scratch, copied, value):
    sink = files("DelimitedText", "out/a.csv", quoteChar="", escapeChar="")
    error = copied(parquet_in(scratch, id=[1], s=[value]), sink, fails=True)
    assert ("Set the dataset's quoteChar" in error, scratch.files("raw/out")) == (True, [])
    copied(parquet_in(scratch, s=[value]), sink)  # People write whole documents in this way.
    assert scratch.read("raw/out/a.csv") == f"{value}\r\n".encode()
