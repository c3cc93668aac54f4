import csv
import json
import sys
from pathlib import Path

import pytest


def test_one_bad_file_does_not_stop_the_others(lakefeed):
    Path("bad.json").write_text('[{"a":1},\n{"a":}]')
    Path("good.JSON").write_text('{"v":1,"rows":[{"a":"=1","t":[1]}]}')
    Path("out").mkdir()
    Path("out/bad.csv").write_text("old")
    done = lakefeed("convert", "bad.json", "good.JSON", "--out", "out", "--arrays", "tables")
    assert done.returncode == 1
    assert "bad.json: Broken JSON at line 2, column 6" in done.stderr
    assert "Rows: rows" in done.stdout
    assert {p.as_posix(): p.read_text() for p in Path("out").rglob("*") if p.is_file()} == {
        "out/bad.csv": "old",
        "out/good.csv": "_row,a,_root.v\n1,'=1,1\n",
        "out/good/t.csv": "_row,_parent_row,_position,value\n1,1,0,1\n",
    }
    assert "not part of this result" in lakefeed("convert", "good.JSON", "--out", "out").stderr


def test_nothing_overwrites_an_input_or_another_inputs_table(lakefeed):
    for name in ["a.json", "a.jsonl", "b.csv"]:
        Path(name).write_text(f'[{{"from":"{name}"}}]')
    done = lakefeed("convert", "a.json*", "a.json", "b.csv", "--out", ".", "--json")
    first, second, third = json.loads(done.stdout)
    assert (first["error"], first["rows"]) == (None, 1)
    assert "is made from a.json" in second["error"]
    assert "is an input" in third["error"]
    assert Path("a.csv").read_text() == "from\na.json\n"


def test_no_table_leaves_the_output_folder(lakefeed):
    Path("...json").write_text('[{"a":[1]}]')
    assert "Rename" in lakefeed("convert", "...json", "--out", "out", "--arrays", "tables").stderr
    assert not Path("a.csv").exists()


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS shows a writer only after a pause")
def test_a_file_that_is_still_being_written_is_not_converted(lakefeed):
    with Path("a.jsonl").open("w") as file:
        print('{"a":1}', file=file, flush=True)
        done = lakefeed("convert", "a.jsonl", "--out", "out")
        assert done.returncode == 1
        assert "still writing" in done.stderr
        assert not Path("out/a.csv").exists()
        print('{"a":2}', file=file)
    lakefeed("convert", "a.jsonl", "--out", "out")
    assert Path("out/a.csv").read_text() == "a\n1\n2\n"


def test_a_wrong_call_is_status_2(lakefeed):
    Path("a.json").write_text("[]")
    assert lakefeed("convert", "missing.json", "--out", "out").returncode == 2
    assert lakefeed("convert", "a.json", "--out", "out", "--explode", "*").returncode == 2


def test_real_files_convert_with_no_options(lakefeed, public_data):
    expected = {
        "bike_stations": (23, "name", '[{"language":"en","text":"2 ROUES"}]'),
        "evolution_chain": (1, "chain.species.name", "eevee"),
        "japan_municipalities": (1895, "_key", "北海道"),
        "mime_types_by_id": (2601, "_key", "application/1d-interleaved-parityfec"),
        "shop_catalog": (101, "Name", "Wanderer Black Hiking Boots"),
        "singer_countries": (261, "type", "SCHEMA"),
        "sql_rules_bom": (1, "schemaVersion", "1.0"),
        "swapi_planets": (60, "fields.name", "Tatooine"),
        "table_metadata_big_ints": (1, "current-snapshot-id", "3059729675574597004"),
        "weather_stations": (41, "geometry.type", "Point"),
    }
    assert lakefeed("convert", *(public_data / "json").iterdir(), "--out", "out").returncode == 0
    for name, (count, column, first) in expected.items():
        with Path(f"out/{name}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        assert (len(rows), rows[0][column]) == (count, first)
