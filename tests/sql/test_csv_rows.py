from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared import stores
from shared.copy.spool import temporary_spool
from shared.copy.upserts.keyed_rows import keyed_rows
from shared.data.columns import Column
from shared.errors import PermanentError
from shared.samples.institutes.load_order import load_order
from shared.samples.institutes.plan import StagingPlan
from shared.samples.institutes.rows import StagingRows
from shared.samples.institutes.sender_formats import SenderFormats
from shared.sql.sqlite_procedures import as_in_sql_server
from tests.support.helpers import put

MONEY = "DECIMAL_TEXT(12,3)"


def load(declared, *cells, separator=";", **options):
    """The column's stored values, and the reasons for rejection."""
    column = declared if isinstance(declared, Column) else as_in_sql_server("V", declared)
    text = f"n{separator}v\n" + "".join(f'1{separator}"{cell}"\n' for cell in cells)
    columns = [replace(c, dialect="sqlite") for c in (as_in_sql_server("n", "INT"), column)]
    put("raw/a.csv", text)
    reasons = []
    rejects = SimpleNamespace(add=lambda row, place, reason: reasons.append(reason))
    with temporary_spool("table", "run") as spool, keyed_rows() as keyed:
        plan, file = StagingPlan(key=[], **options), stores.lake().stat("raw/a.csv")
        rows = StagingRows(plan, columns, [], spool, keyed, SenderFormats("table"))
        rows.survey(file)
        rows.add(0, file, rejects)
        parts = rows.winners(load_order("table", []))
        return [value for _, part in parts for _, value in part], reasons


@pytest.mark.parametrize(
    ("declared", "cells", "options", "stored"),
    [
        (MONEY, ["1,234", "0,5"], {}, ["1.234", "0.500"]),
        (MONEY, ["1,234", "1,000,000"], {}, ["1234.000", "1000000.000"]),
        (MONEY, ["1.234", "9.999,5"], {"separator": ","}, ["1234.000", "9999.500"]),
        (MONEY, ["1.234", "", "-0"], {"separator": ","}, ["1.234", None, "0.000"]),
        (MONEY, ["1,234"], {"decimal_mark": ","}, ["1.234"]),
        (MONEY, ["$1,250.00", "($20.50)", "3"], {}, ["1250.000", "-20.500", "3.000"]),
        (MONEY, ["-$5", "$(6)", " $-   ", "$ -7"], {}, ["-5.000", "-6.000", "0.000", "-7.000"]),
        (MONEY, ["1.250 €", "-20,50\u00a0€"], {}, ["1250.000", "-20.500"]),
        (MONEY, ["$1,250"], {"separator": ","}, ["1250.000"]),
        (MONEY, ["1.234", "0.5"], {"decimal_mark": ","}, ["1.234", "0.500"]),
        ("REAL", ["0.1"], {}, [0.1]),
        ("INT", ["CHF 1'250"], {}, [1250]),
        ("FLOAT", ["1.23457E+15", "0.30000000000000004"], {}, [1.23457e15, 0.1 + 0.2]),
        ("BIGINT", ["1.5E+03", "1.23456789012E+11"], {}, [1500, 123456789012]),
        ("INT", ["7.0", "1e3", "007", "(2)"], {}, [7, 1000, 7, -2]),
        ("DATE", ["03/04/2025", "13/04/2025"], {}, ["2025-04-03", "2025-04-13"]),
        ("DATE", ["03/04/2025", "4/13/2025 0:00"], {}, ["2025-03-04", "2025-04-13"]),
        ("DATE", ["03/04/2025"], {"date_order": "mdy"}, ["2025-03-04"]),
        ("DATE", ["03/03/2025"], {}, ["2025-03-03"]),
        ("DATETIME2", ["2025-03-14T00:30+01:00"], {}, ["2025-03-13T23:30:00"]),
        ("TIME", ["9:30 pm"], {}, ["21:30:00"]),
        ("INT", ["NULL", r"\N", '=""7""'], {}, [None, None, 7]),
        ("DATE", ["NULL", "03/04/2025", '=""13/04/2025""'], {}, [None, "2025-04-03", "2025-04-13"]),
        ("NVARCHAR(5)", ['=""001""', '=""a""b'], {}, ["001", '="a"b']),
        ("BIT", ["TRUE", "no"], {}, [1, 0]),
        ("NVARCHAR(5)", ["007", "1e5", "NULL", "=1+1"], {}, ["007", "1e5", "NULL", "=1+1"]),
    ],
)
def test_a_column_is_read_as_it_is_written(declared, cells, options, stored):
    assert load(declared, *cells, **options) == (stored, [])


@pytest.mark.parametrize(
    ("declared", "cells", "parameter"),
    [
        (MONEY, ["12", "1,234"], "decimal_mark"),
        (MONEY, ["1.234"], "decimal_mark"),
        (MONEY, ["1.5", "1,5", "1,234"], "decimal_mark"),
        ("DATE", ["2025-01-31", "03/04/2025"], "date_order"),
        ("DATE", ["13/04/2025", "04/13/2025", "03/04/2025"], "date_order"),
    ],
)
def test_an_ambiguous_column_fails_the_file(declared, cells, parameter):
    with pytest.raises(PermanentError, match=f"column V is ambiguous.*parameter {parameter}"):
        load(declared, *cells)


@pytest.mark.parametrize(
    ("declared", "cell", "reason"),
    [
        ("NVARCHAR(3)", "a😀b", "length of 4"),
        (Column("V", "varchar(9)", "text", 9, encoding="cp1252"), "é漢", "has '漢'"),
        (Column("V", "varchar(3)", "text", 3, encoding="utf-8"), "éé", "length of 4"),
        ("DECIMAL(4,2)", "0.073", "more decimals"),
        ("DECIMAL(4,2)", "100.00", "out of range"),
        ("DECIMAL(20,2)", "12345678901234567.89", "more digits"),
        ("DECIMAL_TEXT(38,0)", "1e999", "out of range"),
        ("MONEY", "0.12345", "more decimals"),
        ("INT", "2147483648", "out of range"),
        ("INT", "1.5", "not a whole number"),
        ("INT", "9" * 5000, "out of range"),
        ("FLOAT", "1e999", "out of range"),
        ("FLOAT", "NaN", "not a number"),
        ("DATE", "2025-03-14 09:00", "time of day"),
        ("DATE", "45730", "Excel's number for a day"),
        ("DATETIME2(0)", "2025-03-14T09:00:00.5", "decimals of a second"),
        ("BIGINT", "1.23457E+15", "Excel has dropped"),
        ("NVARCHAR(20)", "9,19876E+11", "Excel has dropped"),
        ("INT", "100 KGS", "not a number"),
        ("INT", "$5€", "not a number"),
        ("DATETIME", "1700-01-01", "out of range"),
        (as_in_sql_server("V", "INT", nullable=False), "", "is empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_nothing_is_cut_or_rounded(declared, cell, reason):
    stored, (why,) = load(declared, cell)
    assert stored == []
    assert why.startswith("V: ")
    assert reason in why


@pytest.mark.parametrize("separator", "\t|")
def test_only_commas_between_cells_imply_a_decimal_point(separator):
    with pytest.raises(PermanentError, match="ambiguous"):
        load(MONEY, "1.234", separator=separator)


def test_a_shortened_number_is_rejected_beside_fractions_too():
    stored, (why,) = load("DECIMAL_TEXT(30,1)", "1.5", "1.23457E+15")
    assert (stored, "Excel has dropped" in why) == (["1.5"], True)


def test_amounts_in_several_currencies_are_rejected():
    stored, reasons = load(MONEY, "$5", "€5", "5")
    assert stored == ["5.000"]
    assert ["mixes currencies ($, €)" in reason for reason in reasons] == [True, True]


@settings(max_examples=40)
@given(st.decimals(allow_nan=False, allow_infinity=False), st.integers(0, 6), st.integers(1, 30))
def test_a_decimal_is_stored_exactly_or_rejected(number, scale, whole_digits):
    declared = f"DECIMAL_TEXT({whole_digits + scale},{scale})"
    stored, _ = load(declared, f"{number:f}", decimal_mark=".")
    whole, _, fraction = f"{number:f}".lstrip("-0").partition(".")
    fits = len(whole) <= whole_digits and len(fraction.rstrip("0")) <= scale
    assert list(map(Decimal, stored)) == ([number] if fits else [])
