"""Each date's file has a record of its own, but its columns are read as the other dates' were."""

import pytest


@pytest.fixture
def load(scratch):
    days = iter(range(1, 10))

    def load(text, ending="csv", **given):
        day = f"2025-03-0{next(days)}"
        scratch.write(f"raw/{day}.{ending}", text)
        params = {"source": f"lake:raw/{{run_date}}.{ending}", "target": "sql:dw/t", "key": "id"}
        return scratch.run("copy", run_date=day, **params | given).error

    return load


def rows(scratch):
    return [tuple(row.values()) for row in scratch.query("dw", "SELECT * FROM t ORDER BY id")]


def test_a_column_that_a_later_date_may_have_renamed_is_asked_about(load, scratch):
    assert load("id,price,note\n1,10,a\n") is None
    assert load("id,note\n1,b\n") is None
    assert "has cost in place of price" in load("id,cost,note\n1,11,c\n")
    assert rows(scratch) == [(1, 10, "b")]
    scratch.execute("dw", "DROP TABLE t")
    assert load("id,cost\nx,12\n") is None
    assert rows(scratch) == [("x", 12)]


def test_a_field_that_no_record_of_a_later_date_has_is_null(load, scratch):
    load('[{"id": 1, "n": 1, "hold": "credit"}]', "json")
    assert load('[{"id": 1, "n": 2}]', "json") is None
    assert rows(scratch) == [(1, 2, None)]


def test_the_formats_that_one_date_has_proved_hold_for_the_next(load, scratch):
    load('id,day,n\n1,14/02/2025,"1.234,50"\n')
    assert load("id,day,n\n2,03/04/2025,1.234\n") is None
    assert [(day, float(n)) for _, day, n in rows(scratch)] == [
        ("2025-02-14", 1234.5),
        ("2025-04-03", 1234),
    ]
    assert "earlier loads had 'dmy'" in load("id,day,n\n3,04/14/2025,1\n")


def test_files_of_dates_that_go_to_files_share_their_formats_too(load):
    given = {"target": "lake:cleansed/{run_date}.parquet", "key": []}
    assert load("id,day\n1,14/02/2025\n", **given) is None
    assert load("id,day\n2,03/04/2025\n", **given) is None


def test_a_later_date_s_key_is_not_merged_with_one_that_is_equal_only_as_a_number(load, scratch):
    load("id,n\n1.1,1\n")
    assert "set types to id=text" in load("id,n\n1.10,2\n")


@pytest.mark.parametrize("watermark", [None, "n"])
@pytest.mark.parametrize("order", ["12", "21", "312"])
def test_every_date_loads_again_into_a_table_that_was_emptied_by_hand(scratch, order, watermark):
    params = {"source": "lake:raw/{run_date}.csv", "target": "sql:dw/t", "key": "id"}
    params |= {"watermark": watermark} if watermark else {}

    def written(days):
        runs = [scratch.run("copy", run_date=f"2025-03-0{day}", **params) for day in days]
        assert [run.error for run in runs] == [None] * len(days)
        return sum(run.rows_written for run in runs)

    for day in "123":
        scratch.write(f"raw/2025-03-0{day}.csv", f"id,n\n0,{day}\n{day},{day}\n")
    written("12")
    scratch.execute("dw", "DELETE FROM t")
    written(order)
    assert rows(scratch) == [(0, len(order)), *((n, n) for n in range(1, len(order) + 1))]
    assert written(order) == 0
