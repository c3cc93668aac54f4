import random
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from shared.data.casting import fit
from shared.data.column_texts import cell_texts
from shared.data.column_types import arrow_type, column_of, parse_column
from shared.data.columns import Column
from shared.data.fitting import converter
from shared.data.json_values import parse
from shared.data.profiles import Profile
from shared.data.record_batches import batch_of
from shared.data.value_format import ValueFormat


def tsql(declared, kind, size=None, scale=None, **facts):
    return Column("a", declared, kind, size, scale, **{"dialect": "tsql"} | facts)


def named(text):
    return parse_column("a", text)


DATETIME, SMALL = tsql("datetime", "datetime", scale=3), tsql("smalldatetime", "datetime", scale=0)
MOMENT = datetime(2025, 3, 14, 9, 30, 0, 123456)
SQLITE_DECIMAL = tsql("decimal(20,2)", "decimal", 20, 2, as_float=True, dialect="sqlite")


@pytest.mark.parametrize(
    ("column", "good", "bad", "reason"),
    [
        (tsql("nvarchar(2)", "text", 2), "🙂", "🙂a", "length of 3"),
        (tsql("varchar(2)", "text", 2, dialect="postgres"), "🙂🙂", "abc", "length of 3"),
        (tsql("varchar(2)", "text", 2, encoding="utf-8"), "é", "éa", "length of 3"),
        (tsql("varchar(2)", "text", 2, encoding="cp1252"), "éé", "李", "cannot hold"),
        (tsql("nvarchar(max)", "text"), "", "a\0", "NUL"),
        (named("text(2)"), "a\0", "abc", "too long"),
        (tsql("tinyint", "integer", 3), "255", "-1", "out of range"),
        (tsql("integer", "integer", 10, dialect="postgres"), str(2**31 - 1), str(2**31), "range"),
        (tsql("integer", "integer", dialect="sqlite"), str(2**31), "0x10", "not a number"),
        (named("decimal(38,20)"), f"1.{'0' * 20}", "9" * 20, "out of range"),
        (named("decimal(5,2)"), "999.99", "0.125", "more decimals"),
        (SQLITE_DECIMAL, "1234567890123.45", "12345678901234.56", "more digits"),
        (tsql("smallmoney", "decimal", 10, 4), "214748.3647", "214749", "out of range"),
        (tsql("real", "float", 24), "0.1", "16777217", "more digits"),
        (tsql("float", "float", 53), "0.1", "NaN", "not a number"),
        (named("float"), "5e-324", "1e400", "out of range"),
        (DATETIME, "2025-03-14T09:30:00.003", "2025-03-14T09:30:00.001", "rounded"),
        (DATETIME, "1753-01-01T00:00:00", "1752-12-31", "out of range"),
        (named("date"), "2025-02-28", "2025-02-30", "not a date"),
        (named("time(0)"), "09:30:00", "09:30:00.5", "decimals of a second"),
        (named("binary(2)"), "0x1f8b", "0x1f8b00", "too long"),
        (named("uuid"), "0f8fad5b-d9cb-469f-a165-70867728950e", "0f8f", "not a GUID"),
        (tsql("jsonb", "json", dialect="postgres"), '{"a":1.0}', "{a}", "not JSON"),
        (replace(named("integer"), nullable=False), "1", "", "is empty"),
    ],
)
def test_a_value_fits_whole_or_is_rejected(load, csv_batch, column, good, bad, reason):
    _, texts, faults = load(csv_batch([good, bad, good]), column=column)
    assert (texts[0], texts[2], len(faults)) == (good, good, 1)
    assert reason in faults[0]


@pytest.mark.parametrize(
    ("value", "column", "text"),
    [
        (7, named("text(1)"), "7"),
        (77, named("text(1)"), None),
        (300, tsql("tinyint", "integer", 3), None),
        (2**53 + 1, named("float"), None),
        (1, named("boolean"), "true"),
        (True, named("integer"), "1"),
        (Decimal("2.00"), named("integer"), "2"),
        (Decimal("2.50"), named("integer"), None),
        (Decimal("1.234"), named("decimal(9,4)"), "1.2340"),
        (Decimal("1.234"), named("decimal(9,2)"), None),
        (Decimal("1e-8"), named("text"), "0.00000001"),
        (Decimal("9" * 45), named("text"), "9" * 45),
        (0.1, named("decimal(9,2)"), "0.10"),
        (float("nan"), tsql("float", "float", 53), None),
        (date(2025, 3, 14), named("timestamp"), "2025-03-14T00:00:00"),
        (MOMENT, named("date"), None),
        (MOMENT, named("timestamp(3)"), None),
        (MOMENT, DATETIME, None),
        (MOMENT, named("timestamptz(7)"), "2025-03-14T09:30:00.123456Z"),
        (
            pa.scalar(MOMENT.replace(tzinfo=UTC), pa.timestamp("us", "+02:00")),
            named("timestamp"),
            MOMENT.isoformat(),
        ),
        (pa.scalar(1, pa.timestamp("ns")), named("timestamp"), None),
        (time(9, 30), named("text"), "09:30:00"),
        (b"\0\xff", named("text"), "0x00ff"),
        ([1, None], named("json"), "[1,null]"),
        ("x", named("null"), None),
    ],
)
def test_every_kind_goes_to_every_kind_that_holds_it(load, value, column, text):
    _, texts, faults = load(pa.record_batch({"a": pa.array([value, None])}), column=column)
    assert (texts, len(faults)) == ([text, None], text is None)


@pytest.mark.parametrize(
    ("column", "cell", "text"),
    [
        (named("decimal(5,2)"), "-0.125", "-0.13"),
        (named("decimal(38,2)"), f"{'1' * 35}.005", f"{'1' * 35}.01"),
        (named("decimal(5,2)"), "999.999", None),
        (named("integer"), "2,5", "3"),
        (tsql("real", "float", 24), "16777217", "16777216"),
        (named("float"), "1e400", None),
        (named("timestamp(0)"), "2025-12-31T23:59:59.5", "2026-01-01T00:00:00"),
        (named("timestamp"), "9999-12-31T23:59:59.9999999", None),
        (DATETIME, "2025-03-14T09:30:00.005", "2025-03-14T09:30:00.007"),
        (SMALL, "2025-03-14T09:30:31", "2025-03-14T09:31:00"),
        (named("time(1)"), "09:30:00.25", "09:30:00.3"),
        (named("time(0)"), "23:59:59.9", None),
        (named("text(1)"), "ab", None),
    ],
)
def test_rounding_is_counted_and_never_cuts_or_overflows(csv_batch, column, cell, text):
    fitted = fit(csv_batch([cell, cell]), [("a", column)], Profile(), allow_rounding=True)
    assert cell_texts(*fitted.columns["a"]).to_pylist() == [text] * 2
    assert (fitted.rounded, len(fitted.rejected)) == ((2, 0) if text else (0, 2))


def test_a_json_number_has_a_point_whatever_the_decimal_mark(load):
    rows = batch_of(parse(b'[{"a":1.234},{"a":"1.234"},{"a":true}]'))
    texts = load(rows, column=named("decimal(9,3)"), decimal_mark=",")[1]
    assert texts == ["1.234", "1234.000", "1.000"]


def test_a_column_that_the_batch_lacks_is_null_and_may_be_required(csv_batch):
    required = replace(named("date"), name="b", nullable=False)
    fitted = fit(csv_batch(["x"]), [(None, named("integer")), (None, required)], Profile())
    field, values = fitted.columns["a"]
    assert (column_of(field), values.to_pylist()) == (named("integer"), [None])
    assert fitted.rejected == {0: ("b", "b: the cell is empty.")}


def digits(pick, most):
    return "".join(pick.choices("0012599", k=pick.randint(1, most)))


def a_number(pick):
    whole = pick.choice([digits(pick, 3), digits(pick, 21), f"{int(digits(pick, 9)):,}", "1.000"])
    fraction = pick.choice(
        ["", "", f".{digits(pick, 5)}", f",{digits(pick, 3)}", f".{digits(pick, 18)}"]
    )
    return (
        pick.choice(["", "", "-"])
        + whole
        + fraction
        + pick.choice([""] * 6 + [f"e{pick.randint(-45, 45)}"])
    )


def a_time(pick):
    seconds = pick.choice(["00", "00", "59", "60"])
    return f"{pick.choice(['00', '09', '23'])}:30:{seconds}" + pick.choice(
        ["", f".{digits(pick, 4)}", f".{digits(pick, 10)}"]
    )


def a_moment(pick):
    day = pick.choice(
        [
            "0001-01-01",
            "1752-12-31",
            "1800-01-01",
            "1900-01-01",
            "2024-02-29",
            "2079-01-01",
            "9999-12-31",
        ]
    )
    zone = pick.choice(["", "", "Z", "+00:00", "+05:30", "-11"])
    return day + pick.choice(["", f"T{a_time(pick)}{zone}", f" {a_time(pick)}{zone}"])


def a_text(pick):
    return "".join(pick.choices("aaé李🙂\0 ", k=pick.randint(0, 5)))


NUMBERS = ["int16", "integer", "decimal(4,4)", "decimal(18,2)", "decimal(38,20)", "float", "real"]
MOMENTS = ["date", "timestamp(0)", "timestamp", "timestamptz", "timestamp(7)", "timestamptz(7)"]
COLUMNS = [
    *((named(name), a_number) for name in NUMBERS),
    *((named(name), a_moment) for name in MOMENTS),
    *(
        (tsql("varchar(4)", "text", 4, encoding=e), a_text)
        for e in ("utf-8", "utf-16-le", "cp1252")
    ),
    (tsql("varchar(4)", "text", 4, dialect="postgres"), a_text),
    (tsql("numeric", "decimal", dialect="postgres"), a_number),
    (tsql("tinyint", "integer", 3), a_number),
    (tsql("money", "decimal", 19, 4), a_number),
    (SQLITE_DECIMAL, a_number),
    (DATETIME, a_moment),
    (SMALL, a_moment),
    (named("time(3)"), a_time),
    (named("time(7)"), a_time),
]


@pytest.mark.parametrize(("column", "make"), COLUMNS, ids=[c.declared for c, _ in COLUMNS])
@pytest.mark.parametrize("seed", range(4))
def test_arrow_and_the_scalar_converter_agree(csv_batch, column, make, seed):
    pick, mark = random.Random(seed), ".,"[seed % 2]
    cells = [make(pick) for _ in range(400)]
    fitted = fit(csv_batch(cells), [("a", column)], Profile(), decimal_mark=mark)
    assert fitted.columns["a"][1].type == arrow_type(column)
    convert = converter(column, ValueFormat(mark, None, str, str))
    for row, text in enumerate(cell_texts(*fitted.columns["a"]).to_pylist()):
        try:
            expected = convert(cells[row])
        except ValueError as fault:
            expected = fault
        if isinstance(expected, ValueError):
            assert fitted.rejected.get(row, ["", ""])[1].endswith(f"{expected}."), cells[row]
        elif column.kind == "float":
            assert pa.scalar(expected, arrow_type(column)) == fitted.columns["a"][1][row], cells[
                row
            ]
        else:
            assert text == f"{expected}{'Z' * column.zoned}", cells[row]
    assert len(fitted.rejected) < len(cells)
