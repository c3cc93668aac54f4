"""A value means the same whichever file or load it comes in."""

import pytest

PARQUET = "lake:raw/out/t.parquet"


def priced(number, price):
    return [["id", "price"], [number, price]]


def column(table, name):
    return [row[name] for row in table()]


@pytest.mark.parametrize(
    "params",
    [{"key": "id"}, {"mode": "append", "target": PARQUET}, {"key": "id", "target": "table:prices"}],
)
def test_a_later_load_in_another_currency_fails(deliver, params):
    deliver("csv", priced(1, "$10"), **params)
    assert not deliver("csv", priced(2, "10"), priced(3, "$11"), **params).error
    error = deliver("csv", priced(4, "€10"), **params).error
    assert "price is in €, but earlier loads had $" in error
    assert "allow_mixed_units" in error
    assert not deliver("csv", allow_mixed_units=True, **params).error


def test_as_text_amounts_keep_their_currencies(deliver, table):
    deliver("csv", priced(1, "$10"), key="id")
    assert deliver("csv", priced(2, "€10"), key="id").error
    assert not deliver("csv", mode="replace", types="price=text").error
    assert column(table, "price") == ["$10", "€10"]


@pytest.mark.parametrize("types", ["", "price=integer"])
def test_two_currencies_in_one_load_do_not_join_a_column_of_numbers(deliver, table, types):
    deliver("csv", priced(1, "5"), key="id", types=types)
    error = deliver("csv", priced(2, "$10"), priced(3, "€10"), key="id", types=types).error
    assert "other files have" in error
    assert column(table, "price") == [5]


def test_another_currency_leaves_out_only_its_own_file(deliver, table):
    deliver("csv", priced(1, "€10"), mode="append")
    assert deliver("csv", priced(2, "£10"), priced(3, "11 EUR"), mode="append").error
    assert column(table, "price") == [10, 11]


def test_a_replaced_table_may_change_its_currency(scratch, table):
    for price in ("$10", "€11"):
        scratch.write("raw/a.csv", f"id,price\n1,{price}\n")
        assert not scratch.run("copy", source="lake:raw/a.csv", target="sql:dw/t").error
    assert column(table, "price") == [11]


def test_dates_share_their_currency(scratch):
    ends = {"source": "lake:raw/{run_date}.csv", "target": "lake:raw/out/{run_date}.parquet"}
    for day, price in (("2025-03-01", "$10"), ("2025-03-02", "€10")):
        scratch.write(f"raw/{day}.csv", f"id,price\n1,{price}\n")
        ended = scratch.run("copy", run_date=day, **ends)
    assert "earlier loads had $" in ended.error


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_row_of_units_counts_as_a_currency_does(deliver, table, ending):
    def weighed(unit):
        return [["name", "weight"], ["", unit], [f"in {unit}", 10], ["other", 11]]

    assert not deliver(ending, weighed("kg"), weighed("(kg)"), mode="append").error
    assert "is in g, but earlier loads had kg" in deliver(ending, weighed("g"), mode="append").error
    assert len(table()) == 4


def test_the_members_of_a_zip_file_must_agree_in_their_units(deliver):
    members = [[["name", "weight"], ["", unit], ["a", 10], ["b", 11]] for unit in ("g", "kg")]
    assert "is in g, but other files have kg" in deliver("zip", members).error


@pytest.mark.parametrize("ending", ["csv", "json"])
@pytest.mark.parametrize("code", ["1E3", "601 123 456", "SAR100", "10.100.100.200", "-007", "2."])
def test_a_later_code_is_no_integer(deliver, table, ending, code):
    deliver("csv", [["id", "n"], [1000, 1]], key="id")
    error = deliver(ending, [["id", "n"], [code, 2], ["5", 2]], key="id").error
    assert (f"'{code}'" in error, "`types`" in error) == (True, True)
    assert table() == [{"id": 5, "n": 2}, {"id": 1000, "n": 1}]


@pytest.mark.parametrize("first", ["1 234", "-5", "2.5"])
def test_among_plain_numbers_those_are_numbers_in_any_file(deliver, table, first):
    for number, price in enumerate([first, "7", "601 123 456", "1E3"]):
        assert not deliver("csv", priced(number, price), key="id").error
    assert [float(price) for price in column(table, "price")[2:]] == [601123456, 1000]


def test_a_named_type_makes_them_numbers(deliver, table):
    deliver("csv", priced(1, "7"), key="id")
    assert not deliver("csv", priced(2, "1E3"), key="id", types="price=integer").error
    assert column(table, "price") == [7, 1000]


@pytest.mark.parametrize(
    ("cells", "landed"),
    [
        ("1.1|1.10|20|-0.500|1e-1", "1.1|1.10|20|-0.500|0.1"),
        ("1,1|1,10|1.000|(2,125)|3,50 €", "1.1|1.10|1000|-2.125|3.50"),
    ],
)
def test_a_decimal_keeps_its_own_digits_in_table_storage(scratch, cells, landed):
    lines = [f"{number};{cell}" for number, cell in enumerate([*cells.split("|"), ""])]
    scratch.write("raw/a.csv", "\n".join(["id;v", *lines, ""]))
    scratch.run("copy", source="lake:raw/a.csv", target="table:versions", key="id")
    assert [e.get("v") for e in scratch.entities("versions")] == [*landed.split("|"), None]


def test_a_named_decimal_has_its_type_s_digits(deliver, scratch):
    deliver("csv", priced(1, "1.1"), key="id", target="table:prices", types="price=decimal(9,2)")
    assert [entity["price"] for entity in scratch.entities("prices")] == ["1.10"]
