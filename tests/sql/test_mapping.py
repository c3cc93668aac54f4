"""The quick ways to read a value give what the plain way does."""

import random
from datetime import UTC, datetime

import pytest

from shared.data.dates import parse_iso, parse_timestamp
from shared.samples.events.mapping import Argument, ElementMapper
from shared.sql.sqlite_procedures import as_in_sql_server

TIMES = ["2025-03-14T01:00:00Z", "2024-02-29T23:59:59", "1700-01-01T00:00:00"]
ODD = [
    *("2025-02-29T01:00:00", "2025-03-14T24:00:00", "2025-03-14 01:00:00", "2025-03-14t01:00:00z"),
    *("2025-03-14T01:00:00+05:30", "2025-03-14T01:00:00.123456", "2025-03-14T01:00:00ZZ"),
    *("0000-01-01T00:00:00", "", "x" * 21, "😀" * 11, "a\0", None, 7, True, [1]),
]


def outcome(read):
    try:
        return [tuple(row) for row in read()]
    except ValueError as fault:
        return str(fault)


@pytest.mark.parametrize("declared", ["nvarchar(20)", "datetime2(3)", "datetime", "smalldatetime"])
@pytest.mark.parametrize("rule", [{}, {"optional": True}, {"type": "json"}, {"type": "datetime"}])
def test_a_batch_is_mapped_as_its_elements_are(declared, rule):
    arguments = [as_in_sql_server("at", declared)]
    mapper = ElementMapper("P", arguments, {"at": Argument(**rule)}, datetime.now(UTC), None)
    usual = [{"at": time} for time in TIMES]
    for odd in [*usual, *({"at": value} for value in ODD), {}, {"A_T": TIMES[0]}, None]:
        for batch in ([odd], [*usual[:2], odd], [odd, *usual[:2]], [{}, odd]):
            together = outcome(lambda batch=batch: mapper.rows(batch))
            assert together == outcome(lambda batch=batch: map(mapper.row, batch))


def test_an_iso_time_is_read_as_any_other():
    pick = random.Random(1).choice
    for _ in range(2000):
        day = f"{pick(['0001', '2024', '9999'])}-{pick(['01-01', '02-29', '12-31', '13-01'])}"
        time = pick(["00:00:00", "23:59:59", "24:00:00", "12:60:00"])
        fraction = pick(["", ".000", ".120", ".1234567"])
        text = day + pick("T ") + time + fraction + pick(["", "Z", "+05:30", "-14:00", "+00:00"])
        assert parse_iso(text) == parse_timestamp(text, "dmy"), text
