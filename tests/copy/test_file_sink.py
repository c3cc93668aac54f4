"""Files as a copy's target: what they hold, what they are called, and which give way."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shared import settings
from shared.convert.csv_batches import CsvLines
from shared.convert.csv_text import write_csv
from tests.support.file_stores import contents, write
from tests.support.helpers import items, paths, put, read

ORDERS = 'id,code,price,note\r\n1,007,1.10,"a,b"\r\n2,008,20,\r\n3,009,-3.5,""\r\n'


def copied(run, source="lake:raw/in", target="lake:out/orders.csv", **parameters):
    ended = run("copy", source=source, target=target, **parameters)
    assert ended.status == "Succeeded", step(ended).error
    return step(ended)


def step(ended):
    return next(iter(items(ended).values()))


def ids(folder="out"):
    """In the order of the files' names."""
    tables = (csv.DictReader(io.StringIO(read(path).decode())) for path in paths(folder))
    return [int(row["id"]) for table in tables for row in table]


def deliver(name, *numbers):
    put(f"raw/in/{name}.csv", "id,name\n" + "".join(f"{n},n{n}\n" for n in numbers))


def test_csv_keeps_its_text(storage, run):
    put("raw/in/a.csv", ORDERS)
    assert copied(run).files == ["out/orders.csv"]
    assert read("out/orders.csv").decode() == ORDERS


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "o.tsv",
            'id\tcode\tprice\tnote\r\n1\t007\t1.10\ta,b\r\n2\t008\t20\t\r\n3\t009\t-3.5\t""\r\n',
        ),
        ("o.CSV.gz", ORDERS),
        (
            "o.ndjson.gz",
            '{"id":1,"code":"007","price":1.10,"note":"a,b"}\n'
            '{"id":2,"code":"008","price":20.00,"note":null}\n'
            '{"id":3,"code":"009","price":-3.50,"note":""}\n',
        ),
    ],
)
def test_the_ending_gives_the_format(run, name, expected):
    put("raw/in/a.csv", ORDERS)
    copied(run, target=f"lake:out/{name}")
    data = read(f"out/{name}")
    assert (gzip.decompress(data) if name.endswith("gz") else data).decode() == expected


def test_json_keeps_its_numbers_and_timestamps_as_they_came(run):
    lines = [
        '{"n":1.10,"at":"2026-01-01T10:00:00.500+05:30","ship":{"zone":"é\\n"},"tags":[1e400]}\n',
        '{"n":"7","at":"2026-01-02T00:00:00Z","ship":{"zone":null},"tags":[]}\n',
    ]
    put("raw/in/a.jsonl", "".join(lines))
    copied(run, target="lake:out/nested.jsonl", flatten=False)
    assert read("out/nested.jsonl").decode() == "".join(lines)
    copied(run, target="lake:out/flat.jsonl")
    flat = "".join(lines).replace('ship":{"', "ship.").replace('},"tags', ',"tags')
    assert read("out/flat.jsonl").decode() == flat
    copied(run, target="lake:out/more.jsonl", flatten=False, add_columns={"shop": "a"})
    assert read("out/more.jsonl").decode() == "".join('{"shop":"a",' + line[1:] for line in lines)


@pytest.mark.parametrize("guard", [True, False])
def test_csv_from_arrow_is_the_converter_s(guard):
    pick = random.Random(1)
    pieces = [*"=+-@'\t\r\n\",|( aé1", "SUM(", " (A1", "\r\n", "12.5"]
    for _ in range(300):
        width, alphabet = pick.randint(1, 3), pick.sample(pieces, pick.randint(1, 8))

        def cell(alphabet=alphabet):
            return "".join(pick.choices(alphabet, k=pick.randint(0, 4)))

        header = [cell() for _ in range(width)]
        rows = [[pick.choice([None, cell(), cell()]) for _ in header] for _ in range(12)]
        if width == 1 and [None] in rows:
            rows = [[text or None] for (text,) in rows]
        expected, lines = io.BytesIO(), CsvLines(guard=guard)
        guarded = write_csv(expected, header, rows[2:], guard=guard)
        columns = [pa.array(texts, pa.string())[2:] for texts in zip(*rows, strict=True)]
        assert bytes(lines.header(header)) + bytes(lines.rows(columns)) == expected.getvalue()
        assert lines.guarded == guarded


def test_formulas_and_a_single_column_s_nulls_are_counted(run):
    put("raw/in/a.json", json.dumps([{"a": "=1+1"}, {"a": None}, {"a": "-5"}]))
    output = copied(run).output
    assert read("out/orders.csv") == b'a\r\n\'=1+1\r\n""\r\n-5\r\n'
    assert (output["formulas_guarded"], output["nulls_quoted"]) == (1, 1)
    copied(run, formulas="keep")
    assert read("out/orders.csv").startswith(b"a\r\n=1+1\r\n")


def test_a_single_column_with_nulls_and_empty_strings_is_refused(run):
    put("raw/in/a.json", json.dumps([{"a": ""}, {"a": None}, {"a": "x"}]))
    failed = run("copy", source="lake:raw/in/a.json", target="lake:out/orders.csv")
    assert "both nulls and empty strings" in failed.error
    assert paths("out") == []
    copied(run, add_columns={"b": "1"})
    assert read("out/orders.csv") == b'a,b\r\n"",1\r\n,1\r\nx,1\r\n'


@pytest.mark.parametrize("written_by_this_stream", [True, False])
def test_an_empty_load_keeps_the_columns(run, written_by_this_stream):
    if written_by_this_stream:
        put("raw/in/a.json", '[{"id":1,"a,b":2}]')
        copied(run)
    else:
        put("out/orders.csv", 'id,"a,b"\r\n1,2\r\n')
    put("raw/in/a.json", "[]")
    refused = run("copy", source="lake:raw/in", target="lake:out/orders.csv")
    assert ("allow_empty" in step(refused).error, ids()) == (True, [1])
    copied(run, allow_empty=True)
    assert read("out/orders.csv") == b'id,"a,b"\r\n'


@pytest.mark.parametrize("name", ["orders.csv", "{run_id}.csv", "{run_id}/orders.csv"])
def test_names_sort_in_the_order_of_loading_though_the_clock_goes_back(run, monkeypatch, name):
    for number, hour in enumerate([12, 9, 9, 13]):
        monkeypatch.setattr(settings, "now", lambda h=hour: datetime(2030, 1, 1, h, tzinfo=UTC))
        deliver(f"f{number}", number)
        copied(run, target=f"lake:out/{name}", mode="append")
    assert copied(run, target=f"lake:out/{name}", mode="append").files == []
    assert (ids(), len(paths("out"))) == ([0, 1, 2, 3], 4)


@pytest.mark.parametrize("name", ["orders_{run_id}.csv", "orders.csv"])
def test_new_files_follow_those_named_by_run_id_and_a_reload_replaces_them(run, name):
    put("out/orders_copy-20260101-120000-abc123.csv", "id\r\n1\r\n")
    put("out/orders_copy-20260102T020000Z.csv", "id\r\n2\r\n")
    put("out/orders_items_copy-20260102T020000Z.csv", "id\r\n99\r\n")
    for number in (3, 4):
        deliver(f"f{number}", number)
        copied(run, target=f"lake:out/{name}", mode="append")
    assert ids() == [1, 2, 99, 3, 4]
    copied(run, target=f"lake:out/{name}", mode="append", reload=True)
    assert (ids(), sorted(ids("lakefeed-replaced"))) == ([99, 3, 4], [1, 2, 3, 4])


def test_a_corrected_file_takes_the_place_of_its_own_rows_alone(storage, run):
    deliver("a", 1, 2)
    deliver("b", 3)
    copied(run, mode="append")
    deliver("a", 1, 20, 21)
    output = copied(run, mode="append", changed_files="corrected").output
    assert (ids(), ids("lakefeed-replaced"), output["files_replaced"]) == (
        [3, 1, 20, 21],
        [1, 2],
        1,
    )
    deliver("a")
    copied(run, mode="append", changed_files="corrected")
    assert ids() == [3]
    assert paths("lakefeed-state") == paths("lakefeed-staging") == []


def test_a_reload_leaves_other_streams_files(run):
    deliver("a", 1)
    put("raw/other/a.csv", "id,name\n2,b\n")
    copied(run, mode="append")
    copied(run, source="lake:raw/other", mode="append")
    copied(run, mode="append", reload=True)
    assert ids() == [2, 1]


def test_replace_takes_the_place_of_appended_files_but_not_of_other_days(run):
    deliver("a", 1)
    copied(run, mode="append")
    copied(run, mode="replace")
    assert (paths("out"), ids()) == (["out/orders.csv"], [1])
    for day in ("2026-01-01", "2026-01-02"):
        copied(run, target="lake:days/{run_date}.csv", run_date=day)
    assert ids("days") == [1, 1]


@pytest.mark.parametrize(
    ("source", "target", "mode"),
    [
        ("raw/in/a.csv", "raw/in/a.csv", "replace"),
        ("raw/in", "raw/in/all/a.csv", "replace"),
        ("raw/in/*.csv", "raw/in/all.csv", "append"),
    ],
)
def test_a_target_within_its_source_is_refused(run, source, target, mode):
    put("raw/in/a.csv", ORDERS)
    ended = run("copy", source=f"lake:{source}", target=f"lake:{target}", mode=mode)
    assert "part of its own source" in step(ended).error
    assert (paths("raw"), read("raw/in/a.csv").decode()) == (["raw/in/a.csv"], ORDERS)


def test_a_target_beside_its_source_is_not(run):
    put("raw/in/a.csv", ORDERS)
    assert copied(run, "lake:raw/in/*.csv", "lake:raw/in/a.jsonl").rows_written == 3


@pytest.mark.parametrize(
    ("parameters", "remedy"),
    [
        ({"target": "lake:out/a.parquet.gz"}, "must end in .csv"),
        ({"target": "lake:out/a.csv", "flatten": False}, "needs a .jsonl target"),
    ],
)
def test_a_format_that_cannot_be_written_is_refused(run, parameters, remedy):
    put("raw/in/a.json", '[{"id":1}]')
    assert remedy in step(run("copy", source="lake:raw/in", **parameters)).error


def test_every_store_takes_replaced_appended_and_widened_files(file_store, run):
    def prices():
        found = sorted(contents(file_store, "out").items())
        return [str(pq.read_table(io.BytesIO(data))["price"][0]) for _, data in found]

    target = {"target": "files:partner/out/{run_date}/o.parquet", "mode": "append"}
    for day, price in ((1, "10"), (2, "2.5")):
        put(f"raw/in/{day}.csv", f"id,price\n{day},{price}\n")
        (shown,) = copied(run, **target, run_date=f"2026-01-0{day}").files
    assert shown.startswith("files:partner/out/2026-01-02/o_")
    assert prices() == ["10.0", "2.5"]
    copied(run, **target, reload=True)
    assert (prices(), len(paths("lakefeed-replaced"))) == (["10.0", "2.5"], 2)
    for day in (1, 2):
        copied(run, f"lake:raw/in/{day}.csv", "files:partner/o.csv")
    assert contents(file_store)["o.csv"] == b"id,price\r\n2,2.5\r\n"


def test_a_source_is_known_under_another_address(add_store, run, tmp_path):
    write(add_store("file"), {"in/a.csv": ORDERS})
    (tmp_path / "link").symlink_to(tmp_path / "partner/in")
    add_store("file", "link")
    ended = run("copy", source="files:partner/in/a.csv", target="files:link/a.csv")
    assert "part of its own source" in step(ended).error
