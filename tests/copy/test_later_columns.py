"""A table that Copy made follows its files, as their columns and values change."""

from decimal import Decimal

import pytest


@pytest.fixture
def load(scratch, db):
    """Adds a file to the folder for each text, and upserts the folder."""

    def load(*texts, **given):
        for text in texts:
            scratch.write(f"raw/in/{len(scratch.files('raw/in'))}.csv", text)
        return scratch.run(
            "copy", **{"source": "lake:raw/in", "target": db.at("t"), "key": "id"} | given
        )

    return load


def amounts(db):
    return [Decimal(n) for (n,) in db.rows("SELECT CAST(n AS varchar(50)) FROM t ORDER BY id")]


def test_a_number_gains_decimals_load_after_load(load, db):
    values = ["-500", "5.5", "5.25", "0.00012345678901234567"]
    for key, value in enumerate(values):
        assert load(f"id,n\n{key},{value}\n").error is None
    assert amounts(db) == list(map(Decimal, values))


def test_decimals_never_take_the_digits_that_the_table_s_values_need(load, db, scratch):
    long, fine = "-" + "9" * 30 + ".5", "id,n\n2,0.1234567891\n"
    load(f"id,n\n1,{long}\n")
    assert load(fine).rows_rejected == 1
    scratch.write("raw/other.csv", fine)
    assert "n in t has values too large" in load(source="lake:raw/other.csv").error
    assert amounts(db) == [Decimal(long)]


def test_json_that_lacks_a_column_nulls_it_even_beside_a_csv_file_that_lacks_it(load, db, scratch):
    load("id,a,b\n1,a1,b1\n2,a2,b2\n")
    scratch.write("raw/in/1.json", '[{"id":1,"a":"A1"}]')
    assert load("id,a\n2,A2\n").error is None
    assert db.rows("SELECT id, a, b FROM t ORDER BY id") == [(1, "A1", None), (2, "A2", "b2")]


def test_files_with_different_columns_load_together_as_they_would_one_by_one(load, db):
    load("id,a,b\n1,a1,b1\n2,a2,b2\n3,a3,b3\n")
    files = ["id,a\n1,A1\n3,x\n", "id,b,c\n2,B2,C2\n3,B3,C3\n", "id,a\n3,A3\n4,A4\n"]
    expected = [
        (1, "A1", "b1", None),
        (2, "a2", "B2", "C2"),
        (3, "A3", "B3", "C3"),
        (4, "A4", None, None),
    ]
    for run in (lambda: load(*files, new_columns="add"), lambda: load(reload=True)):
        assert run().error is None
        assert db.rows("SELECT id, a, b, c FROM t ORDER BY id") == expected


def test_such_files_empty_no_column_of_someone_else_s_table(load, db):
    db.script("CREATE TABLE t (id int PRIMARY KEY, a varchar(9), b varchar(9))")
    load("id,a,b\n1,a1,b1\n")
    assert "Load them apart" in load("id,a\n1,A1\n", "id,b\n2,B2\n").error
    assert db.rows("SELECT * FROM t") == [(1, "a1", "b1")]


@pytest.fixture
def follow(scratch, db):
    """Changes the table `s`, and upserts what is new in it."""
    db.script(
        "CREATE TABLE s (id int PRIMARY KEY, v int, a varchar(9));"
        "INSERT INTO s VALUES (1, 10, 'a1'), (2, 20, 'a2'), (3, 30, 'a3')"
    )

    def follow(*changes, **given):
        for change in changes:
            db.script(change)
        ends = {"source": db.at("s"), "target": db.at("t"), "key": "id", "watermark": "v"}
        run = scratch.run("copy", **ends | given)
        assert run.error is None
        return run.rows_read

    return follow


def test_an_updated_row_has_no_value_in_a_column_that_its_source_table_has_lost(follow, db):
    follow()
    follow("ALTER TABLE s DROP COLUMN a", "UPDATE s SET v = 40 WHERE id > 1")
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1, 10, "a1"), (2, 40, None), (3, 40, None)]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_column_that_is_no_longer_chosen_or_needs_a_value_is_left_alone(follow, db):
    db.script("CREATE TABLE own (id int PRIMARY KEY, v int, a varchar(9) NOT NULL)")
    follow()
    follow(target=db.at("own"))
    follow("UPDATE s SET v = 40", columns="id,v")
    follow("ALTER TABLE s DROP COLUMN a", target=db.at("own"))
    assert db.text("t") == db.text("own") == [(f"{n}", "40", f"a{n}") for n in (1, 2, 3)]


@pytest.mark.parametrize("is_query", [False, True])
def test_a_renamed_column_has_the_values_of_the_unchanged_rows_too(follow, db, is_query):
    given = {"source": f"sql:{db.name}", "query": "SELECT * FROM s"} if is_query else {}
    follow(**given)
    rename = "ALTER TABLE s ADD b varchar(9)", "UPDATE s SET b = a", "ALTER TABLE s DROP COLUMN a"
    assert (follow(*rename, **given), follow(**given)) == (3, 1)
    assert db.rows("SELECT a, b FROM t ORDER BY id") == [(None, f"a{n}") for n in (1, 2, 3)]


def test_a_column_that_only_new_rows_have_takes_no_full_load(follow, db):
    follow()
    assert follow("ALTER TABLE s ADD b int", "INSERT INTO s VALUES (4, 40, 'a4', 1)") == 2


@pytest.mark.parametrize("filled", ["id > 0", "id = 3"])
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_column_that_was_ignored_gets_its_values_once_the_table_has_it(
    follow, db, by_hand, filled
):
    follow()
    changes = "ALTER TABLE s ADD b int", f"UPDATE s SET b = id WHERE {filled}"
    assert follow(*changes, new_columns="ignore") == follow(new_columns="ignore") == 1
    given = {"new_columns": "ignore" if by_hand else "add"}
    follow(*["ALTER TABLE t ADD b int"] * by_hand, **given)
    assert db.rows("SELECT b FROM t ORDER BY id") == db.rows("SELECT b FROM s ORDER BY id")
    assert follow(**given) == 1


def test_a_file_s_column_that_may_be_renamed_leaves_none_stale_unasked(load, db):
    load("id,price\n1,10\n")
    assert "has cost in place of price" in load("id,cost\n1,11\n").error
    assert db.rows("SELECT * FROM t") == [(1, 10)]
    assert load(new_columns="add").error is None
    assert db.rows("SELECT * FROM t") == [(1, 10, 11)]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_column_that_is_renamed_in_the_table_too_is_updated(load, db):
    load("id,price\n1,10\n2,20\n")
    assert load("id,cost\n1,11\n").error
    db.script("ALTER TABLE t RENAME COLUMN price TO cost")
    assert load().error is None
    assert db.rows("SELECT id, cost FROM t ORDER BY id") == [(1, 11), (2, 20)]


RENAMED = {
    "in the first load": ([], ["id,price\n1,10\n", "id,cost\n1,11\n"]),
    "and moved": (["id,price,note\n1,10,a\n"], ["note,id,cost\na,1,11\n"]),
    "after another was lost": (["id,price,note\n1,9,a\n", "id,price\n1,10\n"], ["id,cost\n1,11\n"]),
    "beside a new one": (["id,price\n1,10\n"], ["id,cost,note\n1,11,a\n"]),
    "in the load that adds it": (["id\n1\n"], ["id,price\n1,10\n", "id,cost\n1,11\n"]),
}


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("earlier", "new"), RENAMED.values(), ids=RENAMED)
def test_any_file_that_both_gains_and_lacks_a_column_is_asked_about(load, db, earlier, new):
    assert [load(text).error for text in earlier] == [None] * len(earlier)
    error = load(*new).error
    assert "has cost" in error
    assert "in place of price" in error
    assert load(new_columns="add").error is None
    assert db.rows("SELECT price, cost FROM t") == [(10, 11)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,n\n"",1\n"  ",2\nx,3\n'),
        ("a.json", '[{"id":"","n":1},{"id":" ","n":2},{"id":"x","n":3}]'),
        ("a.json", '[{"id":"","n":1},{"id":" ","n":2},{"id":7,"n":3}]'),
    ],
)
def test_rows_with_a_blank_key_are_rejected_and_not_merged_into_one(scratch, name, text):
    scratch.write(f"raw/in/{name}", text)
    run = scratch.run("copy", source="lake:raw/in", target="sql:dw/t", key="id")
    assert (run.status, run.rows_rejected) == ("Failed", 2)
    assert scratch.query("dw", "SELECT n FROM t") == [{"n": 3}]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("first", "last"), [("1.10", "1.1"), ("1.1", "1.10")])
def test_a_key_s_spelling_is_remembered_whatever_came_beside_it(load, db, first, last):
    assert load(f"id,n\n{first},1\n1.25,1\n").error is None
    assert load("id,n\n2.75,1\n").error is None
    assert "set types to id=text" in load(f"id,n\n{last},2\n").error
    assert db.rows("SELECT n FROM t") == [(1,)] * 3


def test_two_keys_of_a_table_that_are_one_number_in_the_target_fail(load, db):
    db.script("CREATE TABLE s (id varchar(9) PRIMARY KEY, n int)")
    db.script("CREATE TABLE t (id int PRIMARY KEY, n int)")
    db.script("INSERT INTO s VALUES ('7', 1), ('007', 2)")
    assert "'007' and '7'" in load(source=db.at("s")).error
    assert db.rows("SELECT n FROM t") == []


@pytest.mark.parametrize(
    "files", [["id,n\n1.1,1\n1.10,2\n"], ["id,n\n1.1,1\n", "id,n\n1.10,2\n"]], ids=["one", "two"]
)
def test_keys_that_are_equal_only_as_numbers_are_not_merged_unasked(load, db, files):
    assert [load(text).error for text in files[:-1]] == [None] * len(files[:-1])
    assert "set types to id=text" in load(files[-1]).error
    db.script("DROP TABLE IF EXISTS t")
    assert load(types={"id": "text"}).error is None
    assert db.rows("SELECT id, n FROM t ORDER BY n") == [("1.1", 1), ("1.10", 2)]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize("given", [{"types": {"id": "text"}}, {"exact_keys": False}])
def test_json_numbers_that_are_equal_keys_are_not_merged_unasked(load, db, scratch, given):
    scratch.write("raw/in/a.json", '[{"id": 1.1, "n": 1}]')
    assert load().error is None
    scratch.write("raw/in/b.json", '[{"id": 1.10, "n": 2}]')
    assert "set types to id=text" in load().error
    db.script("DROP TABLE t")
    assert load(**given).error is None
    assert db.rows("SELECT n FROM t ORDER BY n") == [(1,)] * ("types" in given) + [(2,)]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_two_keys_do_not_become_one_number_in_a_table_that_is_replaced(load):
    assert "set types to id=text" in load("id,n\n1.1,1\n1.10,2\n", mode="replace").error


@pytest.mark.parametrize("keys", ["1.10 1.25 3", "1.1 1.25 3.0"])
def test_a_key_of_ordinary_fractions_needs_no_type(load, db, keys):
    assert load("id,n\n" + "".join(f"{key},1\n" for key in keys.split())).error is None
    assert len(db.rows("SELECT n FROM t")) == 3
