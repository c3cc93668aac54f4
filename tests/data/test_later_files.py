"""A file that is spelt differently from the clean one before it, or from a clean one at all."""

import io
import unicodedata

import pyarrow.parquet as pq
import pytest

from shared.copy.preview import preview


def decomposed(text):
    return unicodedata.normalize("NFD", text)


every_format = pytest.mark.parametrize("ending", ["csv", "json", "xlsx"])


@every_format
def test_names_are_tidied_and_free_text_is_not(deliver, table, ending):
    text = decomposed(" é\xa0x ")
    deliver(ending, [["id ", decomposed("prénom"), "unit\xa0price"], [1, text, 2]])
    assert table() == [{"id": 1, "prénom": text, "unit price": 2}]


def test_a_preview_has_the_names_that_a_copy_gives(scratch):
    scratch.write("raw/a.csv", "id ,name\n1,Ada\n")
    found = preview("lake:raw/a.csv", 5)
    assert list(found.types) == list(found.rows[0]) == ["id", "name"]


def test_names_that_differ_only_in_spaces_stay_apart(deliver, table):
    deliver("json", [["a ", "a"], [1, 2]])
    assert table() == [{"a ": 1, "a": 2}]


@every_format
def test_a_key_does_not_upsert_beside_its_twin(deliver, table, ending):
    deliver(ending, [["code", "n"], ["abc", 1], ["café", 1], [" x y", 1]], key="code")
    later = [["CODE", "N"], ["abc ", 2], [decomposed("café"), 2], ["x\xa0y", 2]]
    assert not deliver(ending, later, key="code").error
    assert table() == [{"code": code, "n": 2} for code in ("abc", "café", "x y")]


def test_a_json_key_among_numbers_is_tidied_too(deliver, table):
    deliver("json", [["code", "n"], [1, 1], ["a", 2], ["a ", 2]], key="code")
    assert table() == [{"code": "1", "n": 1}, {"code": "a", "n": 2}]


def test_an_entity_does_not_upsert_beside_its_twin(deliver, scratch):
    deliver("csv", [["code"], ["a"]], [["code", "n"], ["a ", 2]], key="code", target="table:codes")
    assert [(e["RowKey"], e["n"]) for e in scratch.entities("codes")] == [("a", 2)]


@pytest.mark.parametrize("ending", ["csv", "json"])
@pytest.mark.parametrize("keys", [(1, 1.0), (1.0, 1)])
def test_a_whole_number_is_one_entity_with_or_without_a_point(deliver, scratch, ending, keys):
    params = {"key": "id", "partition_key": "year", "target": "table:codes"}
    for n, key in enumerate(keys):
        assert not deliver(ending, [["id", "year", "n"], [key, key * 2020, n]], **params).error
    stored = [(e["PartitionKey"], e["RowKey"], e["n"]) for e in scratch.entities("codes")]
    assert stored == [("2020", "1", 1)]


def test_entities_whose_keys_are_text_keep_their_points(deliver, scratch):
    deliver("csv", [["v"], ["1"], ["1.0"], ["1.0.1"]], key="v", target="table:codes")
    assert [entity["RowKey"] for entity in scratch.entities("codes")] == ["1", "1.0", "1.0.1"]


@pytest.mark.parametrize("key", [" a", decomposed("é"), "1.0"])
@pytest.mark.parametrize("role", ["key", "partition_key"])
def test_an_entity_with_an_untidy_key_needs_exact_keys(deliver, scratch, key, role):
    params = {"key": "x", role: "code", "target": "table:codes"}
    deliver("csv", [["code", "x", "n"], [key, "x", 1]], exact_keys=True, **params)
    assert "exact_keys" in deliver("csv", [["code", "x", "n"], [key, "x", 2]], **params).error
    assert not deliver("csv", exact_keys=True, **params).error
    assert [entity["n"] for entity in scratch.entities("codes")] == [2]


@pytest.mark.parametrize("null", ["NULL", r"\N"])
def test_a_database_s_word_for_null_fits_a_column_of_any_type(deliver, table, null):
    names = ["id", "n", "day", "ok", "name", "later"]
    deliver("csv", [names, [1, *[null] * 5], [2, 5, "2025-03-14", "true", "Ada", null]], key="id")
    assert not deliver("csv", [names, [3, null, null, null, null, 7]], key="id").error
    assert [list(row.values()) for row in table()] == [
        [1, None, None, None, None, None],
        [2, 5, "2025-03-14", True, "Ada", None],
        [3, None, None, None, None, 7],
    ]


def test_not_null_goes_by_what_the_word_null_becomes(deliver):
    rows = [["n", "name"], [1, "Ada"], ["NULL", "NULL"]]
    error = deliver("csv", rows, expect={"not_null": ["n", "name"]}, null_in_text=False).error
    assert ("n is empty in 1 row" in error, "name is empty" in error) == (True, False)


def test_a_table_that_holds_an_untidy_key_needs_exact_keys(deliver, db):
    db.script("CREATE TABLE t (code varchar(9) PRIMARY KEY, n int)")
    db.script("INSERT INTO t VALUES (' a', 1)")
    params = {"key": "code", "target": db.at("t")}
    assert "exact_keys" in deliver("csv", [["code", "n"], [" a", 2], ["a", 3]], **params).error
    assert not deliver("csv", exact_keys=True, **params).error
    assert db.text("t") == [(" a", "2"), ("a", "3")]


@pytest.mark.parametrize("stored", ["p  ", "  p"])
def test_a_key_that_the_table_pads_differently_is_not_added_beside_it(deliver, db, stored):
    db.script("CREATE TABLE t (code varchar(9) PRIMARY KEY, n int)")
    db.script(f"INSERT INTO t VALUES ('{stored}', 1), (' q', 1)")
    run = deliver("csv", [["code", "n"], ["p ", 2]], key="code", target=db.at("t"))
    if db.dialect == "tsql" and stored == "p  ":  # There the two are one key.
        assert run.error is None
    else:
        assert f"has the key '{stored}'" in run.error
    assert len(db.text("t")) == 2


def padded(count):
    return [["code", "n"], *([f" k{n:03}  ", n] for n in range(count))]


@pytest.mark.parametrize("declared", ["varchar(9)", "char(9)"])
def test_every_key_of_a_padded_file_is_looked_for_in_the_table(deliver, db, declared):
    db.script(f"CREATE TABLE t (code {declared} PRIMARY KEY, n int)")
    db.script("INSERT INTO t VALUES (' k150  ', 0), ('k001', 0)")
    params = {"key": "code", "target": db.at("t")}
    assert not deliver("csv", padded(150), **params).error
    assert "has the key ' k150" in deliver("csv", padded(151), **params).error
    assert len(db.text("t")) == 151


@pytest.mark.parametrize("ending", ["csv", "json"])
@pytest.mark.parametrize("last", [" k150  ", 150.0])
def test_every_key_of_a_file_is_looked_for_among_the_entities(deliver, scratch, ending, last):
    rows = padded(151) if isinstance(last, str) else [["code"], *([n + 0.0] for n in range(151))]
    params = {"key": "code", "target": "table:codes"}
    deliver(ending, [rows[0], rows[-1]], exact_keys=True, **params)
    assert not deliver(ending, rows[:-1], **params).error
    assert f"has the key '{last}'" in deliver(ending, rows, **params).error
    assert len(scratch.entities("codes")) == 151


@pytest.mark.parametrize("ending", ["csv", "json"])
@pytest.mark.parametrize("in_one_load", [False, True])
def test_whole_numbers_with_a_point_leave_a_column_of_integers(deliver, table, ending, in_one_load):
    first, later = [["id", "n"], [1, 5]], [["id", "n"], [1.0, 6.0], [20.0, 6.5]]
    for files in [[first, later]] if in_one_load else [[first], [later]]:
        ended = deliver(ending, *files, key="id")
    assert not ended.error
    assert table() == [{"id": 1, "n": "6.0"}, {"id": 20, "n": "6.5"}]


@pytest.mark.parametrize("in_one_load", [False, True])
def test_excel_s_day_numbers_do_not_join_a_column_of_dates(deliver, table, in_one_load):
    first, later = [["id", "day"], [1, "2025-03-14"]], [["id", "day"], [2, 45000], [3, ""]]
    for files in [[first, later]] if in_one_load else [[first], [later]]:
        ended = deliver("csv", *files, key="id")
    assert "'45000' may be Excel's number for a day" in ended.error
    assert table() == [{"id": 1, "day": "2025-03-14"}, {"id": 3, "day": None}]


@pytest.mark.parametrize("day", ["14.03.2025", "3/14/2025", "14 Mar 2025", " 2025-03-14 "])
def test_dates_in_a_json_file_are_read_as_in_csv(deliver, table, day):
    deliver("json", [["day"], [day]])
    assert table() == [{"day": "2025-03-14"}]


def test_a_json_string_of_spaces_is_kept(deliver, table):
    deliver("json", [["note"], [" "]])
    assert table() == [{"note": " "}]


def test_an_api_s_strings_need_no_date_order(scratch, table):
    scratch.api("shop", {"orders": [{"day": "03/04/2025"}]})
    scratch.run("copy", source="api:shop/orders", target="sql:dw/t")
    assert table() == [{"day": "03/04/2025"}]


def test_json_strings_of_digits_are_numbers_only_beside_numbers(deliver, table):
    deliver("json", [["id", "n", "m"], ["1", 5, 1], ["2", 5, "2"]], mode="append")
    assert not deliver("json", [["id", "n", "m"], ["3", "6.5", "3"]], mode="append").error
    assert [list(row.values()) for row in table()] == [
        ["1", "5.0", 1],
        ["2", "5.0", 2],
        ["3", "6.5", 3],
    ]


def test_numbers_stored_as_text_in_a_workbook_are_read_as_in_csv(deliver, table):
    deliver("xlsx", [["n", "code"], ["12", "007"], [" 13 ", "8"]])
    assert table() == [{"n": 12, "code": "007"}, {"n": 13, "code": "8"}]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "parquet"])
def test_a_file_with_ambiguous_dates_fails_alone(deliver, scratch, new_connection, kind):
    db = None if kind == "parquet" else new_connection(kind)
    target = db.at("t") if db else "lake:raw/out/t.parquet"
    files = [["id", "day"], [1, "2025-03-14"]], [["id", "day"], [2, "03/04/2025"]]

    def ids():
        outputs = (pq.read_table(io.BytesIO(scratch.read(p))) for p in scratch.files("raw/out"))
        stored = [n for each in outputs for n in each["id"].to_pylist()]
        return sorted([n for (n,) in db.rows("SELECT id FROM t")] if db else stored)

    error = deliver("csv", *files, mode="append", target=target).error
    assert ("1.csv: The column day is ambiguous" in error, ids()) == (True, [1])
    assert not deliver("csv", mode="append", target=target, date_order="dmy").error
    assert ids() == [1, 2]


def test_a_file_with_ambiguous_dates_is_named_when_files_commit_together(deliver):
    error = deliver("csv", [["day"], ["2025-03-14"]], [["day"], ["03/04/2025"]]).error
    assert "1.csv: The column day is ambiguous" in error


@pytest.mark.parametrize("mode", ["replace", "append", "upsert"])
def test_words_in_a_column_of_integers_get_one_remedy(deliver, table, mode):
    params = {"mode": mode} | ({"key": "id"} if mode == "upsert" else {})
    deliver("csv", [["id", "code"], [1, 7]], **params)
    error = deliver("csv", [["id", "code"], [2, "x7"], [3, 8]], **params).error
    assert ("'x7' is not a number" in error, error.count("`types`")) == (True, 1)
    assert "Correct them" not in error
    assert not deliver("csv", mode="replace", types="code=text").error
    assert [row["code"] for row in table()] == ["7", "x7", "8"]
