"""Where a file gives a sign that the usual reading is wrong, it is read rightly or fails."""

from datetime import UTC, datetime

import pytest

from shared.data.dates import LAST_TWO_DIGIT_YEAR

THIS_YEAR = datetime.now(UTC).year
TENTHS = " ".join(f"1.{n}" for n in range(1, 10))


def file_of(name, cells):
    return [["id", name], *enumerate(cells.split(), 1)]


@pytest.fixture
def landed(deliver, table):
    def values(*files, **params):
        assert not deliver("csv", *files, **params).error
        return " ".join(str(list(row.values())[1]) for row in table())

    return values


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("PatientDOB", "14-Mar-49 02-Jan-85 3-Jan-05", "1949-03-14 1985-01-02 2005-01-03"),
        ("expiry", "14-Mar-49", "2049-03-14"),
        ("day", "14/03/25 02/04/25", "2025-03-14 2025-04-02"),
        ("day", "26/03/25", "2025-03-26"),
        ("day", "25/03/14 25/04/85", "2014-03-25 1985-04-25"),
        ("app_version", "1.9 1.10", "1.9 1.10"),
        ("acct", "40.10 40.1", "40.10 40.1"),
        ("account", "40.10 40.2", "40.10 40.20"),
        ("price", "1.10 1.1", "1.10 1.10"),
        ("topic", f"{TENTHS} 1.10 2.1", f"{TENTHS} 1.10 2.1"),
        ("price", f"{TENTHS} 1.10 1.50", TENTHS.replace(" ", "0 ") + "0 1.10 1.50"),
        ("kg", "1.234 12.500 0", "1.234 12.500 0.000"),
        ("kg", "1.234 950", "1.234 950.000"),
    ],
)
def test_a_column_that_leaves_no_real_doubt_loads(landed, name, cells, expected):
    assert landed(file_of(name, cells)) == expected


@pytest.mark.parametrize(
    ("name", "cells", "remedy", "expected"),
    [
        ("day", "25/03/14 25/04/01", {"date_order": "ymd"}, "2025-03-14 2025-04-01"),
        ("day", "25/03/14", {"date_order": "dmy"}, "2014-03-25"),
        ("maturity", "1/15/55", {"year_cutoff": 2099}, "2055-01-15"),
        pytest.param(
            *("hired", "14-Mar-49", {"year_cutoff": 2030}, "1949-03-14"),
            marks=pytest.mark.skipif(THIS_YEAR + 10 >= LAST_TWO_DIGIT_YEAR, reason="2049 is near"),
        ),
        ("people", "1.234 12.500 950", {"decimal_mark": ","}, "1234 12500 950"),
    ],
)
def test_a_doubtful_column_fails_until_a_parameter_settles_it(
    deliver, landed, name, cells, remedy, expected
):
    assert f"parameter {min(remedy)}" in deliver("csv", file_of(name, cells)).error
    assert landed(**remedy) == expected


def test_an_earlier_load_may_show_that_the_year_comes_last(landed):
    landed(file_of("day", "14/03/85"), key="id")
    assert landed(file_of("day", "25/03/14"), key="id") == "2014-03-25"


def test_a_doubtful_year_leaves_out_only_its_own_file(deliver, table):
    files = file_of("due", "1/15/25"), file_of("due", "1/15/55")
    assert "year_cutoff" in deliver("csv", *files, mode="append").error
    assert table() == [{"id": 1, "due": "2025-01-15"}]


def test_a_later_version_does_not_join_a_column_of_numbers(deliver, landed):
    landed(file_of("version", "1.0 2.0"), key="id")
    assert "may be a code" in deliver("csv", file_of("version", "1.10"), key="id").error


@pytest.mark.parametrize("later", ["4/3/2026", "04-03-2026"])
def test_a_remembered_order_is_not_for_dates_that_are_spelt_otherwise(deliver, landed, later):
    landed(file_of("day", "14/03/2026"), key="id")
    assert "date_order" in deliver("csv", file_of("day", later), key="id").error


def test_nor_for_a_file_whose_other_dates_have_the_opposite_order(deliver):
    british = [["ordered", "sent"], ["14/03/2026", "15/03/2026"]]
    american = [["ordered", "sent"], ["04/03/2026", "04/15/2026"]]
    assert "ordered is ambiguous" in deliver("csv", british, american).error


@pytest.mark.parametrize(
    ("name", "cells", "day"),
    [
        ("us_2026-03-04", "03/04/2026,", None),
        ("uk_2026-04-03", "03/04/2026,", "2026-04-03"),
        ("uk_2026-03-04", "03/04/2026,04/03/2026", "2026-04-03"),
        ("uk_2026-03-04", "03/04/2026,25/02/2026", "2026-04-03"),
    ],
)
def test_no_date_order_is_lent_to_a_file_whose_name_contradicts_it(
    scratch, table, name, cells, day
):
    given = {"source": "lake:raw/in", "target": "sql:dw/t", "mode": "append"}
    for file, row in (("a", "1,14/03/2026,13/03/2026"), (name, f"2,{cells}")):
        scratch.write(f"raw/in/{file}.csv", f"id,day,sent\n{row}\n")
        error = scratch.run("copy", **given).error
    assert not error if day else "date_order" in error
    assert [str(row["day"]) for row in table()[1:]] == ([day] if day else [])
