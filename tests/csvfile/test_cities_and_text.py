"""The cities file, and the other text files that people hand over."""

from pathlib import Path

import pytest

from local.assignments import parse_assignments
from local.sql_scripts import read_scripts
from shared.errors import UsageError
from shared.parameters import Parameters
from shared.samples.weather.cities import read_cities
from tests.support.helpers import items, put

CITIES = "name,lat,lon\r\nPune,18.5,73.8\r\nZürich,47.4,8.5\r\n"


@pytest.mark.parametrize("total", ["Total,65.9,82.3", "Total,,"])
@pytest.mark.parametrize("in_lake", [True, False])
def test_a_totals_row_is_no_city(run, open_meteo, total, in_lake):
    put("raw/cities.csv", CITIES + total)
    ended = run("weather", cities="raw/cities.csv" if in_lake else CITIES + total)
    assert [key.split()[0] for key in items(ended)] == ["pune", "zurich"]
    assert "1 row of totals" in ended.note


def test_a_cities_file_is_read_by_its_byte_order_mark(run, open_meteo):
    put("raw/cities.csv", CITIES.encode("utf-16"))
    assert len(items(run("weather", cities="raw/cities.csv"))) == 2
    put("raw/cities.csv", CITIES.encode("cp1252"))
    assert "Save it as CSV UTF-8" in run("weather", cities="raw/cities.csv").error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_parameters_file_and_a_script_are_read_by_their_byte_order_mark(encoding):
    Path("a.txt").write_bytes("Zürich\r\nGO\r\n".encode(encoding))
    assert parse_assignments(["a=@a.txt"], Parameters) == {"a": "Zürich\nGO"}
    assert read_scripts(["Shop=a.txt"])[0][2] == "Zürich\nGO\n"


def test_a_cities_file_is_offered_no_parameter_that_weather_lacks():
    with pytest.raises(UsageError, match="semicolons") as failure:
        read_cities("name^lat^lon\nKochi^9.93^76.27\n")
    assert "`delimiter`" not in str(failure.value)
