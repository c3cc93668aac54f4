from dataclasses import replace

import pyarrow as pa
import pytest

from shared.data.column_types import arrow_type, column_of, named_type, parse_column, type_text
from shared.data.columns import Column
from shared.data.profiles import Profile
from shared.data.widening import wider
from shared.errors import UsageError


@pytest.fixture
def found(csv_batch):
    def find(*cells):
        profile = Profile()
        profile.observe(csv_batch(cells))
        return profile.columns()[0]

    return find


@pytest.mark.parametrize(
    ("old", "new", "both"),
    [
        ("null", "date", "date"),
        ("date", "null", "date"),
        ("int16", "int32", "int32"),
        ("integer", "decimal(4,2)", "decimal(21,2)"),
        ("decimal(10,0)", "decimal(5,4)", "decimal(14,4)"),
        ("decimal(38,0)", "decimal(2,1)", None),
        ("text(5)", "text(9)", "text(9)"),
        ("text(5)", "text", "text"),
        ("text(5)", "date", "text(10)"),
        ("text(5)", "json", "text"),
        ("real", "float", "float"),
        ("date", "timestamp", "timestamp"),
        ("timestamp", "date", "timestamp"),
        ("timestamp(3)", "timestamp(7)", "timestamp(7)"),
        ("time(0)", "time", "time"),
        ("timestamp", "timestamptz", None),
        ("integer", "text", None),
        ("integer", "float", None),
        ("boolean", "integer", None),
    ],
)
def test_a_type_widens_only_where_nothing_is_lost(old, new, both):
    widened = wider(parse_column("a", old), parse_column("b", new))
    assert widened == (both and parse_column("a", both))


def test_a_column_that_holds_the_load_is_left_as_it_is(found):
    money = Column("Total", "numeric(9,2)", "decimal", 9, 2, nullable=False, dialect="postgres")
    assert wider(money, found("3")) == wider(money, found("1234567.5")) == money
    assert wider(money, found("12345678")).declared == "decimal(18,2)"
    assert wider(found("1"), found("0.5")).declared == "decimal(38,1)"


def test_text_is_sized_for_values_as_they_were_written(found):
    assert wider(found("x"), found(" $1,250.00")).size == 10
    assert wider(found("x"), found("   ")).size == 3
    assert named_type("a", "text", found("12345")).size == 5
    assert named_type("a", "varchar(max)", found("12345")).size is None


def test_nanoseconds_give_way_to_a_year_that_they_lack(found):
    nanoseconds = column_of(pa.field("a", pa.timestamp("ns")))
    assert arrow_type(wider(nanoseconds, found("2025-03-14"))) == pa.timestamp("ns")
    assert arrow_type(wider(nanoseconds, found("9999-12-31"))) == pa.string()


@pytest.mark.parametrize(
    "name", ["", "money", "decimal", "decimal(39,0)", "decimal(2,3)", "date(1)", "text(0)"]
)
def test_an_unknown_type_lists_the_known_ones(name):
    with pytest.raises(UsageError, match="Use text, integer"):
        parse_column("a", name)


@pytest.mark.parametrize(
    ("held", "name"),
    [
        (pa.int8(), "int16"),
        (pa.uint32(), "integer"),
        (pa.uint64(), "decimal(20,0)"),
        (pa.float32(), "real"),
        (pa.dictionary(pa.int8(), pa.large_string()), "text"),
        (pa.timestamp("ms", "Europe/Oslo"), "timestamptz"),
        (pa.list_(pa.binary()), "json"),
        (pa.binary(4), "binary"),
        (pa.uuid(), "uuid"),
    ],
)
def test_an_arrow_type_has_a_name_that_can_be_given_back(held, name):
    column = column_of(pa.field("a", held))
    assert (type_text(column), replace(parse_column("b", name), name="a")) == (name, column)
