"""The ' that guards a formula is taken off again, but only in a file that Lakefeed wrote."""

import json

import pytest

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


def test_any_other_file_keeps_its_apostrophes(scratch, copy, table):
    copy("a.json", "b.csv")
    scratch.write("raw/theirs.csv", "id,text\r\n1,'=1+1\r\n")
    copy("theirs.csv", "kept.csv", formulas="keep")
    copy("kept.csv", "sql:dw/t")
    assert table() == [{"id": 1, "text": "'=1+1"}]
