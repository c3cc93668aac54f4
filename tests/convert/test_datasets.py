"""A plain `read_parquet` over a target's files gives the exact values."""

import base64
import json
import math
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from local.converting import convert_files
from orchestrators.json_to_csv import JsonToCsvParameters
from shared import stores
from shared.convert import ConvertOptions
from shared.errors import TransientError, UsageError
from shared.formats import footers, parquet
from tests.support.helpers import items, paths, put, read

RELEASED = json.loads((Path(__file__).parent / "released_parquet.json").read_text())
"""What release 0.1 made of each `source`, in base64."""

PARQUET = {"source": "raw/in", "target": "cleansed/out", "format": "parquet"}


def query(pattern="*", columns="*"):
    found = duckdb.connect().sql(f"SELECT {columns} FROM read_parquet('out/{pattern}.parquet')")
    return [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]


def download():
    shutil.rmtree("out", ignore_errors=True)
    for path in paths("cleansed/out"):
        (file := Path(path.removeprefix("cleansed/"))).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(read(path))


def versions():
    return [file.version for file in stores.lake().list("cleansed")]


@pytest.fixture(params=["command", "embedded", "azurite"])
def deliver(request, capsys):
    """Converts some files, by name, into `out`. Returns the errors, as text."""

    def by_command(files, earlier=(), **options):
        Path("out").mkdir(exist_ok=True)
        for name in earlier:
            Path(f"out/{name}.parquet").write_bytes(earlier[name])
        for name, text in files.items():
            Path(f"{name}.json").write_text(text)
        sources = [Path(f"{name}.json") for name in files]
        convert_files(sources, Path("out"), ConvertOptions(format="parquet", **options), True)
        return " ".join(r["error"] for r in json.loads(capsys.readouterr().out) if r["error"])

    def by_pipeline(files, earlier=(), **options):
        for name in earlier:
            put(f"cleansed/out/{name}.parquet", earlier[name])
        for name, text in files.items():
            put(f"raw/in/{name}.json", text)
        one = {"source": f"raw/in/{name}.json"} if len(files) == 1 else {}
        ended = run("json_to_csv", **PARQUET | one | options)
        download()
        return " ".join(item.error for item in items(ended).values() if item.error)

    if request.param == "command":
        return by_command
    if request.param == "azurite":
        request.getfixturevalue("azurite")
    run = request.getfixturevalue("run")
    return by_pipeline


@pytest.mark.parametrize("together", [True, False])
def test_earlier_files_widen_for_fractions_nulls_and_new_columns(deliver, together):
    files = {
        "a": '[{"price":10,"note":null},{"price":20,"note":null}]',
        "b": '[{"price":10.49,"note":7},{"price":0.4,"new":true}]',
        "c": "[]",
        "later": '[{"price":null},{"price":9223372036854775807}]',
    }
    for delivery in [files] if together else ({name: text} for name, text in files.items()):
        assert deliver(delivery) == ""
    assert [tuple(row[name] for name in ("price", "note", "new")) for row in query()] == [
        (10, None, None),
        (20, None, None),
        (Decimal("10.49"), 7, None),
        (Decimal("0.4"), None, True),
        (None, None, None),
        (2**63 - 1, None, None),
    ]


def test_child_tables_agree_too(deliver):
    files = {"a": '[{"id":1,"lines":[{"n":1}]}]', "b": '[{"id":2,"lines":[{"n":0.5}]}]'}
    assert deliver(files, arrays="tables") == ""
    assert query("*/lines", "n") == [{"n": 1}, {"n": Decimal("0.5")}]
    assert query() == [{"_row": 1, "id": 1}, {"_row": 1, "id": 2}]


def test_types_that_disagree_fail_and_change_nothing_until_one_is_chosen(deliver):
    deliver({"a": '[{"id":1,"day":"2024-01-31"}]'})
    before = Path("out/a.parquet").read_bytes()
    second = {"b": '[{"id":"007","day":"2024-02-01"}]'}
    error = deliver(second)
    assert all(part in error for part in ("a.parquet and b.parquet", "'id'", "`types`"))
    assert "'007', which date can't hold" in deliver(second, types="id=date")
    assert [file.read_bytes() for file in Path("out").iterdir()] == [before]
    assert deliver(second, types="id=text, day=date") == ""
    assert [(row["id"], row["day"].day) for row in query()] == [("1", 31), ("007", 1)]


def test_a_nan_makes_floats_only_where_no_digit_is_lost(deliver):
    deliver({"a": '[{"x":10.49}]'})
    assert deliver({"b": '[{"x":NaN}]'}) == ""
    first, second = query()
    assert (first["x"], math.isnan(second["x"])) == (10.49, True)
    assert "`types`" in deliver({"c": '[{"x":9007199254740993}]'})


def test_unrelated_files_keep_their_own_columns_and_types(deliver):
    files = {"orders_1": '[{"id":1,"total":2}]', "customers": '[{"id":"C1","name":"Ann"}]'}
    assert deliver(files) == deliver({"orders_2": '[{"id":2,"tax":0.5}]'}) == ""
    assert query("customers") == [{"id": "C1", "name": "Ann"}]
    assert query("orders*") == [
        {"id": 1, "total": 2, "tax": None},
        {"id": 2, "total": None, "tax": Decimal("0.5")},
    ]


def test_a_corrected_file_is_not_held_to_its_own_old_schema(deliver):
    deliver({"a": '[{"id":1,"old":1}]'})
    assert deliver({"a": '[{"id":"x"}]'}) == ""
    assert query() == [{"id": "x"}]


def test_the_files_of_the_first_release_are_widened_and_other_programs_are_left_alone(deliver):
    duckdb.connect().sql("COPY (SELECT 1 AS price) TO 'theirs.parquet'")
    theirs = Path("theirs.parquet").read_bytes()
    earlier = {name: base64.b64decode(made["parquet"]) for name, made in RELEASED.items()}
    earlier |= {"theirs": theirs, "emptied": b""}
    assert deliver({"d": '[{"price":0.125,"n":3}]'}, earlier) == ""
    assert [(row["price"], row["n"]) for row in query("?")] == [
        (10, None),
        (20, None),
        (Decimal("10.49"), 1),
        (Decimal("0.0000004"), 2),
        (Decimal("0.125"), 3),
    ]
    assert len(query("?")[0]) == 2
    assert Path("out/theirs.parquet").read_bytes() == theirs


def test_a_key_with_a_zero_byte_converts(deliver):
    assert deliver({"a": r'[{"k\u0000ey":1}]', "other": '[{"n":2}]'}) == ""
    with Path("out/a.parquet").open("rb") as file:
        assert next(parquet.read_batches(file, "a")).to_pylist() == [{"k\0ey": 1}]
    assert query("other") == [{"n": 2}]


def test_a_run_for_each_watched_file_at_once_agrees_across_sub_folders(storage, run):
    watch = JsonToCsvParameters(**PARQUET)
    prices = [Decimal(7).scaleb(-n) for n in range(6)]
    sources = [f"raw/in/day={n}/sales.json" for n in range(6)]
    for n, source in enumerate(sources):
        put(source, f'[{{"price":{prices[n]},"only{n}":1}}]')
    with ThreadPoolExecutor(6) as pool:
        ended = list(pool.map(lambda s: run("json_to_csv", **PARQUET | watch.for_file(s)), sources))
    assert {each.status for each in ended} == {"Succeeded"}
    download()
    assert [(r["price"], r[f"only{n}"]) for n, r in enumerate(query("*/*"))] == [
        (price, 1) for price in prices
    ]
    before = versions()
    assert (run("json_to_csv", **PARQUET).rows_skipped, versions()) == (6, before)


def test_files_that_fit_read_no_footers_and_rewrite_nothing(run, monkeypatch):
    put("raw/in/0.json", '[{"n":0.5}]')
    run("json_to_csv", **PARQUET)
    before = versions()
    monkeypatch.setattr(footers, "read", pytest.fail)
    for n in range(1, 6):
        put(f"raw/in/{n}.json", f'[{{"n":{10**n}.5}}]')
    assert (run("json_to_csv", **PARQUET).rows_written, versions()[:1]) == (5, before)


def test_a_widening_that_is_cut_off_is_finished(storage, run, monkeypatch):
    for name in "ab":
        put(f"raw/in/{name}.json", '[{"n":1}]')
    run("json_to_csv", **PARQUET)
    faults, widen = [TransientError("Storage is away.")], parquet.widen

    def failing(file, name, out, schema):
        if name == "b.parquet" and faults:
            raise faults.pop()
        widen(file, name, out, schema)

    monkeypatch.setattr(parquet, "widen", failing)
    put("raw/in/c.json", '[{"n":0.5}]')
    assert (run("json_to_csv", **PARQUET).status, faults) == ("Succeeded", [])
    download()
    assert query("[bc]") == [{"n": 1}, {"n": Decimal("0.5")}]


@pytest.mark.parametrize("seed", range(8))
def test_any_series_of_numbers_reads_back_exactly(seed):
    rng, expected = random.Random(seed), {}
    numbers = ["null", "-0", "7", "-129", "0.5", "1.250", "-3e-9", "12e11", "4294967296.01"]
    for _ in range(6):
        texts = {}
        for name in rng.sample("abcde", 2):
            rows = [
                ",".join(f'"{key}":{rng.choice(numbers)}' for key in rng.sample("xyz", 2))
                for _ in range(rng.randrange(3))
            ]
            texts[name] = "[" + ",".join(f"{{{row}}}" for row in rows) + "]"
            Path(f"{name}.json").write_text(texts[name])
            expected[name] = json.loads(texts[name], parse_float=Decimal)
        sources = [Path(f"{name}.json") for name in texts]
        assert convert_files(sources, Path("out"), ConvertOptions(format="parquet"), True)
        assert list(map(filled, query())) == [
            filled(row) for name in sorted(expected) for row in expected[name]
        ]


def filled(row):
    return {key: value for key, value in row.items() if value is not None}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"types": "a=money"}, "'money' is not a type"),
        ({"types": "a"}, "COLUMN=TYPE"),
        ({"types": {"a": "text"}, "format": "csv"}, "needs format=parquet"),
        ({"schema_folder": "cleansed/ou"}, "a folder above it"),
    ],
)
def test_wrong_parameters(run, given, message):
    with pytest.raises(UsageError, match=message):
        run("json_to_csv", **PARQUET | given)


def test_a_misspelt_column_in_types_fails_but_one_that_a_later_file_lacks_does_not(deliver):
    assert "no column 'prise'" in deliver({"a": '[{"id":1,"price":2}]'}, types="prise=float")
    assert deliver({"a": '[{"id":1,"price":2}]'}, types="price=float") == ""
    assert deliver({"b": '[{"id":2}]', "c": "[]"}, types="price=float") == ""
