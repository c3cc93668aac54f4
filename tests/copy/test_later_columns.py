"""A table that Copy made follows its files, as their columns and values change from load to load."""

from decimal import Decimal

import pytest

from tests.support.databases import DIALECTS


@pytest.fixture(params=DIALECTS)
def db(request, new_connection):
    return new_connection(request.param)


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
