"""NULL and \\N are nulls where a file shows that they are its spelling of one."""

import pytest

NAMES = ["id", "n", "name"]


@pytest.fixture
def names(table):
    return lambda: [row["name"] for row in table()]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("null", ["NULL", r"\N"])
def test_an_export_s_nulls_are_null_in_text_too(deliver, names, ending, null):
    deliver(ending, [NAMES, [1, 5, "Null"], [2, 6, null], [3, null, "null"]])
    assert names() == ["Null", None, "null"]


def test_with_no_such_proof_the_word_is_text(deliver, names):
    deliver("csv", [NAMES, [1, 5, "Ada"], [2, "", "NULL"], [3, r"\N", "Bo"]], key="id")
    deliver("csv", [NAMES, [4, 5, "NULL"]], key="id")
    assert names() == ["Ada", "NULL", "Bo", "NULL"]


@pytest.mark.parametrize("in_one_load", [False, True])
def test_one_file_s_proof_counts_for_the_next(deliver, names, in_one_load):
    first, later = [NAMES, [1, 5, "Ada"], [2, "NULL", "Bo"]], [NAMES, [3, 5, "NULL"], [4, 5, "Cy"]]
    for files in [[first, later]] if in_one_load else [[first], [later]]:
        deliver("csv", *files, key="id")
    assert names() == ["Ada", "Bo", None, "Cy"]


@pytest.mark.parametrize("params", [{"key": "id"}, {"mode": "append"}])
@pytest.mark.parametrize(
    ("answer", "word"),
    [({"null_in_text": True, "reload": True}, None), ({"null_in_text": False}, "NULL")],
)
def test_a_proof_that_comes_after_the_word_was_loaded_asks(deliver, names, params, answer, word):
    deliver("csv", [NAMES, [1, 5, "Ada"], [2, 6, "NULL"]], **params)
    error = deliver("csv", [NAMES, [3, "NULL", "Bo"], [4, 5, "NULL"]], **params).error
    assert "kept it as text, in the column name" in error
    assert names() == ["Ada", "NULL"]
    assert not deliver("csv", **params, **answer).error
    assert names() == ["Ada", word, "Bo", word]


def test_the_remedy_works_date_by_date(scratch, names):
    def load(day, **params):
        source = "lake:raw/{run_date}.csv"
        return scratch.run("copy", source=source, target="sql:dw/t", run_date=day, **params).error

    scratch.write("raw/2026-01-01.csv", "id,n,name\n1,5,NULL\n2,6,Ada\n")
    scratch.write("raw/2026-01-02.csv", "id,n,name\n3,NULL,NULL\n4,7,Bo\n")
    assert not load("2026-01-01", key="id")
    assert "null_in_text=true" in load("2026-01-02", key="id", reload=True)
    assert not load("2026-01-01", key="id", null_in_text=True, reload=True)
    assert not load("2026-01-02", key="id", null_in_text=True)
    assert names() == [None, "Ada", None, "Bo"]


def test_such_a_proof_is_in_time_for_a_load_that_replaces_the_rows(deliver, names):
    deliver("csv", [NAMES, [1, 5, "Ada"], [2, 6, "NULL"]])
    deliver("csv", [NAMES, [3, "NULL", "Bo"], [4, 5, "Cy"]])
    assert names() == ["Ada", None, "Bo", "Cy"]


@pytest.mark.parametrize("later", [[[2, 5, "NULL"], [3, 5, "NULL"]], [[2, "NULL", "NULL"]]])
def test_a_later_file_of_nulls_adds_no_words(deliver, names, later):
    deliver("csv", [NAMES, [1, 5, "Ada"]], key="id")
    deliver("csv", [NAMES, *later], key="id")
    assert names() == ["Ada", *[None] * len(later)]


@pytest.mark.parametrize("params", [{"columns": "id,name"}, {"types": "n=text"}])
def test_the_proof_need_not_be_copied_as_a_number(deliver, names, params):
    deliver("csv", [NAMES, [1, "NULL", "Ada"], [2, 5, "NULL"]], **params)
    assert names() == ["Ada", None]


def test_quotes_keep_the_word_where_nulls_have_none(deliver, names):
    rows = [[1, "NULL", '"NULL"'], [2, 5, "NULL"], [3, 5, '"a,""NULL"",b"']]
    deliver("csv", [NAMES, *rows], key="id")
    deliver("csv", [NAMES, [4, 5, '"NULL"'], [5, 5, "Ada"]], key="id")
    assert names() == ["NULL", None, 'a,"NULL",b', "NULL", "Ada"]


def test_quotes_keep_the_word_far_down_a_long_file(deliver, names):
    rows = [[number, "NULL", "x" * 9000] for number in range(2, 400)]
    deliver("csv", [NAMES, [1, 5, "NULL"], *rows, [400, 5, '"NULL"']])
    assert names()[::399] == [None, "NULL"]


def test_a_rejected_row_is_stored_as_it_was_written(deliver, scratch):
    deliver("csv", [NAMES, [1, 5, "Ada"], [2, 5, '"NULL"', "x"], [3, 5, "Bo"]])
    (path,) = scratch.files("rejected")
    assert rb"2,5,\"NULL\",x" in scratch.read(path)


@pytest.mark.parametrize(("is_null", "n", "name"), [(True, 5, None), (False, "NULL", "NULL")])
def test_a_parameter_overrules_the_files(deliver, names, is_null, n, name):
    deliver("csv", [NAMES, [1, 5, "Ada"], [2, n, "NULL"]], null_in_text=is_null)
    assert names() == ["Ada", name]


def test_an_export_may_quote_its_nulls(deliver, table):
    rows = [NAMES, [1, "NULL", "Ada"], [2, 5, "NULL"]]
    deliver("csv", [[f'"{cell}"' for cell in row] for row in rows])
    assert [list(row.values()) for row in table()] == [[1, None, "Ada"], [2, 5, None]]


def test_such_a_null_is_no_key_and_fails_not_null(deliver, names):
    rows = [NAMES, [1, "NULL", "Ada"], [2, 5, "NULL"]]
    assert "name is empty in 1 row" in deliver("csv", rows, expect={"not_null": ["name"]}).error
    assert "name: the cell is empty" in deliver("csv", key="name").error
    assert names() == ["Ada"]


def test_a_csv_target_keeps_the_spelling(deliver, scratch):
    deliver("csv", [NAMES, [1, "NULL", "Ada"], [2, 5, "NULL"]], target="lake:raw/out.csv")
    assert scratch.read("raw/out.csv").split()[1:] == [b"1,NULL,Ada", b"2,5,NULL"]
