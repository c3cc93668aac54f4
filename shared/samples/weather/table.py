"""A landed forecast's parallel arrays as a table: a row for each day."""

import re
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

from shared.convert import read_records
from shared.data.json_values import BrokenJsonError, Number, to_json
from shared.errors import PermanentError

CSV_FOLDER = "cleansed/weather"

WMO_CODES = {
    0: "Clear",
    1: "Mainly clear",
    2: "Partly cloudy",
    3: "Overcast",
    45: "Fog",
    48: "Rime fog",
    51: "Light drizzle",
    53: "Moderate drizzle",
    55: "Dense drizzle",
    56: "Light freezing drizzle",
    57: "Dense freezing drizzle",
    61: "Slight rain",
    63: "Moderate rain",
    65: "Heavy rain",
    66: "Light freezing rain",
    67: "Heavy freezing rain",
    71: "Slight snow",
    73: "Moderate snow",
    75: "Heavy snow",
    77: "Snow grains",
    80: "Slight rain showers",
    81: "Moderate rain showers",
    82: "Violent rain showers",
    85: "Slight snow showers",
    86: "Heavy snow showers",
    95: "Thunderstorm",
    96: "Thunderstorm with slight hail",
    99: "Thunderstorm with heavy hail",
}

# The India Meteorological Department's classes, by their least millimetres in a day. Its own
# ranges have one decimal and Open-Meteo has two, so only lower bounds leave no gap.
RAINFALL_CLASSES = {
    Decimal("204.5"): "Extremely heavy",
    Decimal("115.6"): "Very heavy",
    Decimal("64.5"): "Heavy",
    Decimal("15.6"): "Moderate",
    Decimal("2.5"): "Light",
    Decimal("0.1"): "Very light",
}
_MM_IN_AN_INCH = Decimal("25.4")
_FILE_NAME = re.compile(r"(?:.*/)?weather_([^/]+)_(\d{8})\.json", re.IGNORECASE)


class NotAForecastError(PermanentError):
    """The fault is in the landed file's content."""


class Forecast(NamedTuple):
    header: list[str]
    rows: list[list[Any]]


def is_forecast_name(path: str) -> bool:
    try:
        return bool(_city_and_date(path))
    except PermanentError:
        return False


def csv_path(target: str, path: str) -> str:
    return f"{target}/date={_city_and_date(path)[1]}/{PurePosixPath(path).stem}.csv"


def read_forecast(path: str, stream: IO[bytes]) -> Forecast:
    """The table of one response from Open-Meteo. Its file's name gives the city and the date."""
    city, issued = _city_and_date(path)
    try:
        responses = list(islice(read_records(stream, lines=True), 2))
    except BrokenJsonError as error:
        raise NotAForecastError(str(error)) from None
    try:
        [response] = responses
        variables = dict(response["daily"])
        days = list(map(date.fromisoformat, variables.pop("time")))
        in_inches = response.get("daily_units", {}).get("precipitation_sum") == "inch"
        rows = []
        for day, *values in zip(days, *variables.values(), strict=True):
            named = dict(zip(variables, values, strict=True))
            code = named.get("weather_code", named.get("weathercode"))
            words = describe(code), rainfall_class(named.get("precipitation_sum"), in_inches)
            rows.append([city, str(day), (day - issued).days, *values, *words])
    except (TypeError, KeyError, ValueError, AttributeError):
        raise NotAForecastError(
            f"{path} is not one city's daily forecast. It should hold `daily`, "
            "with `time` and each variable as arrays of one length."
        ) from None
    # No column is called `date`: readers of a date=… folder would overwrite it.
    header = ["city", "forecast_date", "lead_days", *variables, "weather", "rainfall_class"]
    return Forecast(header, rows)


def describe(code: Any) -> str | None:
    if code is None:
        return None
    number = _number(code)
    return WMO_CODES.get(int(number), f"Code {number}")


def rainfall_class(amount: Any, in_inches: bool = False) -> str | None:
    if amount is None:
        return None
    mm = _number(amount) * (_MM_IN_AN_INCH if in_inches else 1)
    return next((name for least, name in RAINFALL_CLASSES.items() if mm >= least), "No rain")


def _number(value: Any) -> Decimal:
    if type(value) not in (int, Number):
        raise TypeError(value)
    return Decimal(to_json(value))


def _city_and_date(path: str) -> tuple[str, date]:
    if found := _FILE_NAME.fullmatch(path):
        with suppress(ValueError):
            return found[1], date.fromisoformat(found[2])
    raise PermanentError(f"{path} is not named weather_<city>_YYYYMMDD.json.")
