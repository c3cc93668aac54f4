"""A CSV file that Lakefeed wrote reads back exactly, with none of the tidying of other files."""

import json
from pathlib import Path

import pytest

from shared import settings
from shared.convert.csv_text import CsvForm
from shared.copy.preview import preview, preview_rows
from shared.data.digests import digest_of
from shared.documents import Documents
from tests.support.helpers import paths

TEXTS = ["=1+1", "'=1+1", '="001"', "@SUM(A1)", "'tis", "-5", None]
ROWS = [{"id": number, "=name": text} for number, text in enumerate(TEXTS)]


@pytest.fixture
def copy(scratch):
    def run(source, target, **params):
        target = target if ":" in target else f"lake:raw/{target}"
        assert not scratch.run("copy", source=f"lake:raw/{source}", target=target, **params).error

    scratch.write("raw/a.json", json.dumps(ROWS))
    return run


@pytest.mark.parametrize("ending", ["csv", "tsv.gz"])
def test_a_round_trip_is_exact_wherever_the_file_has_moved(scratch, copy, table, ending):
    copy("a.json", f"b.{ending}")
    scratch.write(f"raw/moved.{ending}", scratch.read(f"raw/b.{ending}"))
    copy(f"moved.{ending}", "sql:dw/t")
    assert table() == ROWS


def test_a_long_file_is_known_too(scratch, copy, table):
    rows = [{"id": n, "text": "=A1" if n == 299 else "x" * 999} for n in range(300)]
    scratch.write("raw/a.json", json.dumps(rows))
    copy("a.json", "b.csv")
    copy("b.csv", "sql:dw/t")
    assert table() == rows


def test_a_second_copy_adds_no_second_guard(scratch, copy):
    copy("a.json", "b.csv")
    copy("b.csv", "c.csv")
    assert scratch.read("raw/c.csv") == scratch.read("raw/b.csv")
    assert b"'=1+1" in scratch.read("raw/c.csv")


def test_a_converted_file_is_lakefeed_s_own(scratch, copy, table):
    assert not scratch.run("json_to_csv", source="raw/a.json", target="raw/out").error
    copy("out", "sql:dw/t")
    assert table() == ROWS


@pytest.mark.parametrize(("choice", "text"), [("keep", "'=1+1"), ("remove", "=1+1")])
def test_any_other_file_needs_to_be_told_what_the_apostrophe_is(scratch, copy, table, choice, text):
    scratch.write("raw/theirs.csv", "id,text\r\n1,'=1+1\r\n2,'tis\r\n")
    run = scratch.run("copy", source="lake:raw/theirs.csv", target="sql:dw/t")
    assert "formula_guards" in run.error
    copy("theirs.csv", "sql:dw/t", formula_guards=choice)
    assert table() == [{"id": 1, "text": text}, {"id": 2, "text": "'tis"}]


def test_a_preview_shows_such_a_file_and_says_what_a_load_would_ask(scratch):
    scratch.write("raw/theirs.csv", "id,text\r\n1,'=1+1\r\n")
    found = preview("lake:raw/theirs.csv", 0, note=(notes := []).append)
    assert found.rows == [{"id": "1", "text": "'=1+1"}]
    assert ["formula_guards" in note for note in notes] == [True]


def rows_of(*rows):
    return [dict(zip("ab", row, strict=True)) for row in rows]


def in_order(scratch):
    return scratch.query("dw", "SELECT * FROM t ORDER BY rowid")


EMPTY = (None, None)
LIKE_NO_DATA = {
    "empty rows": rows_of(EMPTY, (1, 2), EMPTY, (3, 4), EMPTY),
    "a total": rows_of(("x", 1), ("y", 2), ("Total", 3)),
    "a sum": rows_of(("x", 1), ("y", 2), ("z", 3), (None, 6)),
    "the header": rows_of(("x", "y"), ("a", "b"), ("z", "w")),
    "an underline": rows_of(("--", "--"), ("x", "y")),
    "a note": rows_of(("x", 1), ("y", 2), EMPTY, ("Source: ERP", None)),
    "the header reversed": rows_of(("x", "y"), ("b", "a")),
    "empty text": rows_of(("x", "y"), ("", ""), (" ", None)),
}


@pytest.mark.parametrize("ending", ["csv", "tsv"])
@pytest.mark.parametrize("case", LIKE_NO_DATA)
def test_every_row_comes_back(scratch, copy, case, ending):
    scratch.write("raw/a.json", json.dumps(rows := LIKE_NO_DATA[case]))
    copy("a.json", f"b.{ending}")
    copy(f"b.{ending}", "sql:dw/t")
    assert in_order(scratch) == rows
    assert len(preview_rows(f"lake:raw/b.{ending}", 0)) == len(rows)


@pytest.mark.parametrize("case", LIKE_NO_DATA)
def test_every_row_of_another_file_can_be_asked_for(scratch, copy, case):
    scratch.write("raw/a.json", json.dumps(rows := LIKE_NO_DATA[case]))
    copy("a.json", "b.csv")
    scratch.write("raw/theirs.csv", scratch.read("raw/b.csv").replace(b",", b";") + b"\r\n")
    copy("theirs.csv", "sql:dw/t", every_row=True)
    assert in_order(scratch) == rows


HARD_TO_READ = LIKE_NO_DATA | {
    "pipes": [{"a|b|c": "1|2|3", "d": "x"}, {"a|b|c": "4|5|6", "d": "y"}],
    "a line that names a delimiter": [{"sep=;": "a;b"}, {"sep=;": "c;d"}],
    "formulas": ROWS,
    "the word for null": rows_of(("NULL", "NULL"), ("NULL", "12"), (None, "3")),
}


def test_every_file_of_the_command_convert_comes_back(scratch, lakefeed):
    for number, rows in enumerate(HARD_TO_READ.values()):
        Path(f"{number}.json").write_text(json.dumps(rows))
    lakefeed("convert", "*.json", "--out", "out")
    for number, (case, rows) in enumerate(HARD_TO_READ.items()):
        scratch.write(f"raw/{number}.csv", Path(f"out/{number}.csv").read_bytes())
        source = f"lake:raw/{number}.csv"
        assert not scratch.run("copy", source=source, target=f"sql:dw/t{number}").error, case
        assert scratch.query("dw", f"SELECT * FROM t{number} ORDER BY rowid") == rows, case
        assert [list(row) for row in preview_rows(source, 0)] == list(map(list, rows)), case


def test_convert_needs_no_app_and_any_of_the_user_s_apps_knows_its_file(lakefeed, monkeypatch):
    monkeypatch.delenv("LAKEFEED_HOME")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path("me").absolute()))
    Path("a.json").write_text(json.dumps(rows := LIKE_NO_DATA["a total"]))
    with monkeypatch.context() as other_app:
        other_app.setenv("LAKE_STORAGE", "not a connection string")
        assert lakefeed("convert", "a.json", "--out", "out").stderr == ""
    assert not Path("lakefeed-data").exists()
    lakefeed("copy", "out/a.csv", "b.jsonl")
    assert list(map(json.loads, Path("b.jsonl").read_text().splitlines())) == rows


def test_convert_says_so_if_it_cannot_record_a_file(lakefeed, monkeypatch):
    Path("a.json").write_text('[{"a": 1}]')
    monkeypatch.setenv("LAKEFEED_HOME", "a.json/home")
    done = lakefeed("convert", "a.json", "--out", "out")
    assert (done.returncode, Path("out/a.csv").read_text()) == (0, "a\n1\n")
    assert "will not know this file" in done.stderr


@pytest.mark.parametrize("ending", ["csv", "csv.gz"])
def test_a_long_file_that_was_added_to_is_no_longer_lakefeed_s(scratch, copy, ending):
    rows = rows_of(*((n, "x" * 999) for n in range(100)), EMPTY)
    scratch.write("raw/a.json", json.dumps(rows))
    copy("a.json", f"b.{ending}")
    copy(f"b.{ending}", "sql:dw/t")
    assert in_order(scratch) == rows
    scratch.write(f"raw/b.{ending}", scratch.read(f"raw/b.{ending}") * 2)
    copy(f"b.{ending}", "sql:dw/t")
    assert in_order(scratch) == rows[:-1] * 2


def test_a_file_that_then_grows_loses_no_new_row(scratch, copy):
    scratch.write("raw/a.json", json.dumps(rows_of((1, 2), EMPTY, (3, 4))))
    copy("a.json", "b.csv")
    copy("b.csv", "sql:dw/t", mode="append")
    scratch.write("raw/b.csv", scratch.read("raw/b.csv") + b"5,6\r\n")
    copy("b.csv", "sql:dw/t", mode="append")
    assert in_order(scratch) == rows_of((1, 2), EMPTY, (3, 4), (5, 6))


def test_an_apostrophe_stays_in_a_file_that_was_not_guarded(scratch, copy, table):
    copy("a.json", "b.csv", formulas="keep")
    copy("b.csv", "sql:dw/t")
    assert table() == ROWS


@pytest.mark.parametrize(
    "rows",
    [rows_of(("NULL", "NULL"), ("NULL", "12"), (None, "3")), [{"a": "x"}, {"a": None}]],
)
@pytest.mark.parametrize("by_copy", [True, False])
def test_nulls_and_the_word_for_them_stay_apart(scratch, copy, rows, by_copy):
    scratch.write("raw/a.json", json.dumps(rows))
    if by_copy:
        copy("a.json", "out/a.csv")
    else:
        scratch.run("json_to_csv", source="raw/a.json", target="raw/out")
    copy("out", "sql:dw/t")
    assert in_order(scratch) == rows


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('NULL,"NULL"\n5,x', [(None, "NULL"), (5, "x")]),
        ("NULL,NULL\n5,x", [EMPTY, (5, "x")]),
        ('"NULL","NULL"\n"5","x"', [EMPTY, (5, "x")]),
    ],
)
def test_an_export_s_word_for_null_means_the_same_after_a_copy(scratch, copy, text, rows):
    scratch.write("raw/a.csv", f"a,b\n{text}\n")
    copy("a.csv", "b.csv", header=True)
    copy("b.csv", "sql:dw/t")
    assert in_order(scratch) == rows_of(*rows)


LONG = [{"a": "x" * 999}] * 70
TWINS = {
    "quoted_empty": {"null": ("x", None, {}), "text": ("x", "", {})},
    "formula_guards": {"remove": ("x", "=1", {}), "keep": ("x", "'=1", {"formulas": "keep"})},
}
"""For each parameter, the files with the same bytes that its values tell apart."""


def loaded(scratch, source, **given):
    """The last value, or the error."""
    ended = scratch.run("copy", source=source, target="lake:cleansed/all.jsonl", **given)
    return ended.error or json.loads(scratch.read("cleansed/all.jsonl").splitlines()[-1])["a"]


@pytest.mark.parametrize(
    ("writer", "parameter", "above"),
    [
        ("json_to_csv", "quoted_empty", []),
        ("json_to_csv", "formula_guards", LONG),
        ("replace", "formula_guards", []),
        ("append", "quoted_empty", LONG),
    ],
)
def test_files_with_the_same_bytes_keep_their_own_meanings(scratch, writer, parameter, above):
    twins = TWINS[parameter]
    for name, (*values, given) in twins.items():
        scratch.write(f"raw/{name}.json", json.dumps(above + [{"a": value} for value in values]))
        ends = {"source": f"raw/{name}.json", "target": f"raw/{name}"}
        if writer != "json_to_csv":
            ends = {"source": f"lake:raw/{name}.json", "target": f"lake:raw/{name}/a.csv"}
            ends["mode"] = writer
        assert not scratch.run("copy" if "mode" in ends else writer, **ends, **given).error
    first, second = (paths(f"raw/{name}")[0] for name in twins)
    assert scratch.read(first) == scratch.read(second)
    for name, (_, value, _) in twins.items():
        assert loaded(scratch, f"lake:raw/{name}") == value
    scratch.write(first, scratch.read(second))
    assert f"Set {parameter}" in loaded(scratch, f"lake:{first}")
    for name, (_, value, _) in twins.items():
        assert loaded(scratch, f"lake:{first}", **{parameter: name}) == value


def test_so_do_those_of_the_command_convert(scratch, lakefeed, add_store):
    add_store("file", "out")
    for name, (*values, _) in TWINS["quoted_empty"].items():
        Path(f"{name}.json").write_text(json.dumps([{"a": value} for value in values]))
    Path("both.json").write_text(json.dumps([{"a": None}, *LONG * 3, {"a": ""}]))
    done = lakefeed("convert", "*.json", "--out", "out")
    assert ("both nulls and empty" in done.stderr, Path("out/both.csv").exists()) == (True, False)
    assert [loaded(scratch, f"files:out/{name}.csv") for name in ("null", "text")] == [None, ""]
    Path("out/text.csv").replace("out/null.csv")
    assert "Set quoted_empty" in loaded(scratch, "files:out/null.csv")


def test_a_word_for_null_is_asked_about_only_in_a_file_that_has_it(scratch, copy):
    for word, answer in (("ANNULLED", "ANNULLED"), ("NULL", "Set null_in_text")):
        scratch.write("raw/a.json", json.dumps([{"a": "x"}, {"a": word}]))
        scratch.write("raw/a.csv", f"a\nx\n{word}\n")
        copy("a.json", "b.csv")
        copy("a.csv", "c.csv", header=True)
        scratch.write("raw/moved.csv", scratch.read("raw/b.csv"))
        assert answer in loaded(scratch, "lake:raw/moved.csv")
    assert loaded(scratch, "lake:raw/moved.csv", null_in_text=False) == "NULL"
    assert loaded(scratch, "lake:raw/moved.csv", null_in_text=True) is None


def test_long_files_that_share_only_their_start_and_size_are_told_apart(scratch, copy):
    for name, value, formulas in (("b", "=1", "guard"), ("c", "'=2", "keep")):
        scratch.write("raw/a.json", json.dumps([*LONG, {"a": value}]))
        copy("a.json", f"{name}.csv", formulas=formulas)
    guarded = scratch.read("raw/b.csv")
    scratch.write("raw/moved.csv", guarded)
    assert loaded(scratch, "lake:raw/moved.csv") == "=1"
    scratch.write("raw/theirs.csv", guarded.replace(b"=1", b"=3"))
    assert "Set formula_guards" in loaded(scratch, "lake:raw/theirs.csv")


@pytest.mark.parametrize("by_convert", [False, True])
def test_a_record_with_one_form_and_no_checksum_still_opens(scratch, by_convert):
    data = b"a\r\n" + b"x\r\n" * 30_000 + b"'=1\r\n"
    start, form = digest_of(data[:64_000]).hex(), CsvForm(has_guards=True)
    (folder := settings.users_home() / "converted").mkdir(parents=True)
    for key in (start, f"{start}/{len(data)}"):
        if by_convert:
            (folder / key.replace("/", "-")).write_text(form.model_dump_json())
        else:
            Documents("own-csv", CsvForm).update(key, lambda _: form)
    scratch.write("raw/a.csv", data)
    assert loaded(scratch, "lake:raw/a.csv") == "=1"
