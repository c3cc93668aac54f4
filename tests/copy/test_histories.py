"""Later loads, after a copy's parameters or its source's columns have changed."""

import io
import json

import pytest

TABLE = {"source": "sql:src/t", "target": "sql:dw/t"}
INCREMENTAL = TABLE | {"watermark": "day"}


@pytest.fixture(autouse=True)
def source(scratch):
    scratch.execute(
        "src",
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, day DATE);"
        "INSERT INTO t VALUES (1, 5, '2026-01-01'), (2, 5, '2026-01-09')",
    )


@pytest.fixture
def load(scratch):
    def run(status="Succeeded", **parameters):
        done = scratch.run("copy", **parameters)
        assert done.status == status, done.error
        return done.error

    return run


@pytest.fixture
def landed(scratch):
    return lambda name="id": sorted(row[name] for row in scratch.query("dw", "SELECT * FROM t"))


def test_another_spelling_of_an_address_is_the_same_stream(scratch, load, landed):
    scratch.write("raw/in/a.csv", "id\n9\n")
    for source, target in [("raw/in", "dw/t"), ("raw/in/", "dw/dbo.T"), ("raw/in", "DW/[t]")]:
        load(source=f"lake:{source}", target=f"sql:{target}", mode="append")
    for source in ["sql:src/t", "sql:SRC/dbo.T"]:
        load(**INCREMENTAL | {"source": source})
    assert landed() == [1, 2, 9]


def test_another_sheet_is_another_stream_but_naming_the_only_one_is_not(scratch, load, landed):
    book, saved = pytest.importorskip("openpyxl").Workbook(), io.BytesIO()
    for row in [["id", "n"], [1, 5]]:
        book.active.append(row)
    hidden = book.create_sheet("West")
    for row in [["id", "n"], [2, 5]]:
        hidden.append(row)
    hidden.sheet_state = "hidden"
    book.save(saved)
    scratch.write("raw/a.xlsx", saved.getvalue())
    for sheet in [None, "Sheet", "West", "Sheet", "West", "sheet", "WEST"]:
        load(source="lake:raw/a.xlsx", target="sql:dw/t", mode="append", sheet=sheet)
    assert landed() == [1, 2]


def test_an_export_that_is_reloaded_is_not_appended_again_downstream(scratch, load, landed):
    export = INCREMENTAL | {"target": "lake:out/t.parquet"}
    onward = {"source": "lake:out", "target": "sql:dw/t", "mode": "append"}
    load(**export), load(**onward), load(**export, reload=True)
    assert "reload" in load("Failed", **onward)
    load(**onward, reload=True), load(**onward)
    assert landed() == [1, 2]


def test_a_full_load_that_becomes_incremental_doubles_nothing(scratch, load, landed):
    for parameters in [TABLE, INCREMENTAL, INCREMENTAL]:
        load(**parameters)
        load(**parameters | {"target": "lake:out/t.csv"})
    assert landed() == [1, 2]
    assert [len(scratch.read(path).split()) for path in scratch.files("out")] == [3]


def test_snapshots_that_become_incremental_ask_where_to_start(scratch, load, landed):
    load(**TABLE, mode="append")
    assert "since" in load("Failed", **INCREMENTAL)
    scratch.execute("src", "INSERT INTO t VALUES (3, 5, '2026-01-10')")
    load(**INCREMENTAL, since="2026-01-10")
    load(**INCREMENTAL)
    assert landed() == [1, 2, 3]


def test_a_forgotten_key_does_not_drop_the_rows_of_earlier_loads(scratch, load, landed):
    load(**TABLE, key="id")
    scratch.execute("src", "DELETE FROM t WHERE id = 1")
    assert "mode=replace" in load("Failed", **TABLE)
    assert landed() == [1, 2]
    load(**TABLE, mode="replace")
    load(**TABLE)
    assert landed() == [2]


def test_a_default_replace_does_not_drop_the_rows_of_another_copy(scratch, load, landed):
    load(**TABLE)
    scratch.write("raw/a.csv", "id\n9\n")
    load(source="lake:raw/a.csv", target="sql:dw/t", mode="append")
    assert "rows from elsewhere" in load("Failed", **TABLE)
    assert landed() == [1, 2, 9]


def test_an_upsert_reads_its_file_again_when_it_is_told_to_read_it_otherwise(scratch, load, landed):
    scratch.write("raw/a.csv", "id,day\n1,03/04/2025\n")
    for order, day in [("mdy", "2025-03-04"), ("dmy", "2025-04-03")]:
        load(source="lake:raw/a.csv", target="sql:dw/t", key="id", date_order=order)
        assert list(map(str, landed("day"))) == [day]


def test_a_new_column_hides_no_new_row_of_the_same_day(scratch, load, landed):
    load(**INCREMENTAL)
    scratch.execute(
        "src", "ALTER TABLE t ADD z INT DEFAULT 1; INSERT INTO t VALUES (3, 5, '2026-01-09', 1)"
    )
    load(**INCREMENTAL)
    assert landed() == [1, 2, 3]


@pytest.mark.parametrize("overlap", ["1d", "30d"])
@pytest.mark.parametrize("change", ["ADD z INT DEFAULT 1", "DROP n", "RENAME n TO m"])
def test_a_longer_overlap_after_a_change_of_columns_doubles_nothing(
    scratch, load, landed, change, overlap
):
    load(**INCREMENTAL, overlap=overlap)
    scratch.execute("src", f"ALTER TABLE t {change}")
    load(**INCREMENTAL)
    scratch.execute("src", "INSERT INTO t (id, day) VALUES (3, '2026-01-09')")
    for _ in range(2):
        load(**INCREMENTAL, overlap="30d")
    assert landed() == [1, 2, 3]


@pytest.mark.parametrize(
    "change", ["INSERT INTO t VALUES (3, '2026-01-09')", "UPDATE t SET id = 3 WHERE id = 2"]
)
def test_a_lost_column_hides_no_new_row_among_loaded_ones(scratch, load, landed, change):
    load(**INCREMENTAL)
    scratch.execute("src", f"ALTER TABLE t DROP n; {change}")
    load(**INCREMENTAL)
    load(**INCREMENTAL)
    assert landed() == [1, 2, 3]


def test_a_wider_type_doubles_no_row(scratch, load, landed):
    load(**INCREMENTAL)
    scratch.execute(
        "src",
        "ALTER TABLE t RENAME TO old; CREATE TABLE t (id INT, n DECIMAL(9,3), day DATE);"
        "INSERT INTO t SELECT * FROM old",
    )
    load(**INCREMENTAL)
    assert landed() == [1, 2]


def test_a_field_that_every_record_gains_doubles_no_row(scratch, load, landed):
    for more in ["", ', "z": 1']:
        scratch.write("raw/a.json", f'[{{"id": 1, "day": "2026-01-09"{more}}}]')
        load(**INCREMENTAL | {"source": "lake:raw/a.json"})
    assert landed() == [1]


@pytest.mark.parametrize("columns", [{}, {"columns": "id,day,z"}])
def test_a_field_that_every_record_loses_doubles_no_row_and_hides_none(
    scratch, load, landed, columns
):
    for ids, more in [([1, 2], {"z": 1}), ([2, 3], {}), ([1, 2, 3], {}), ([1, 2, 4], {"z": 1})]:
        records = [{"id": n, "day": "2026-01-09"} | more for n in ids]
        scratch.write("raw/in/a.json", json.dumps(records))
        load(**INCREMENTAL | columns | {"source": "lake:raw/in/a.json"})
    assert landed() == [1, 2, 3, 4]


def test_a_renamed_field_doubles_no_row(scratch, load, landed):
    for ids, name in [([1], "z"), ([1, 2], "y")]:
        scratch.write("raw/a.json", json.dumps([{"id": n, "day": 9, name: 1} for n in ids]))
        load(**INCREMENTAL | {"source": "lake:raw/a.json"})
    assert landed() == [1, 2]


def test_on_postgresql_the_names_that_reach_one_table_are_one_stream(load, new_connection):
    db = new_connection("postgres")
    db.script(
        "CREATE TABLE s (id INT, day DATE); INSERT INTO s VALUES (1, '2026-01-09');"
        'CREATE TABLE "Other" (id INT, day DATE); CREATE TABLE other (id INT, day DATE)'
    )
    for source, target in [("s", "orders"), ("s", "Orders"), ("S", "PUBLIC.ORDERS")]:
        load(source=db.at(source), target=db.at(target), watermark="day")
    for target in ["Other", "other"]:
        load(source=db.at("s"), target=db.at(target), watermark="day")
    for target in ["whole", "Whole"]:
        load(source=db.at("s"), target=db.at(target))
    tables = ["orders", '"Other"', "other", "whole"]
    assert [db.rows(f"SELECT id FROM {table}") for table in tables] == [[(1,)]] * 4
