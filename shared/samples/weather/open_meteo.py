"""Asking Open-Meteo for a span of days: from the right host, within its limits."""

import time
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import msgspec

from shared import settings
from shared.errors import LakefeedError, PermanentError, TransientError, UsageError
from shared.http import Response
from shared.redaction import redact
from shared.rest import client
from shared.rest.api import named_api
from shared.samples.weather.cities import City

FIRST_DATE = date(1940, 1, 1)
FREE_CONCURRENCY = 5
_FREE_CALLS_PER_SECONDS = {60: 600, 3600: 5000}
_FREE_CALLS_A_DAY = 10_000
_DAYS_AHEAD = 15
# Both hosts accept older dates than these, and answer them with nulls.
_DAYS_ON_FORECAST_HOST = 60
_FIRST_HISTORICAL_FORECAST = date(2022, 1, 1)


@dataclass
class _DailyResponse:
    daily: dict[str, list[Any]]


def last_date() -> date:
    return settings.now().date() + timedelta(_DAYS_AHEAD)  # Its "today" is UTC's, in any zone.


def is_free() -> bool:
    return named_api("openmeteo").key is None


def seconds_between_calls(requests: int, variables: int, days: int) -> float:
    """The pace that keeps so many requests within the free quotas."""
    weight = max(1, variables / 10 * max(1, days / 14))
    if requests * weight > _FREE_CALLS_A_DAY:
        raise UsageError(
            f"This needs {requests * weight:,.0f} calls, and Open-Meteo's free tier allows "
            f"{_FREE_CALLS_A_DAY:,} a day. Bring end_date closer, or set API__OPENMETEO__KEY."
        )
    quotas = _FREE_CALLS_PER_SECONDS.items()
    return max(
        (weight * span / most for span, most in quotas if requests * weight > most), default=0
    )


def fetch(city: City, first: date, days: int, daily: list[str]) -> bytes:
    """The response as it came, once it is known to hold weather for exactly these days."""
    dates = [str(first + timedelta(offset)) for offset in range(days)]
    query = {
        "latitude": f"{city.lat:f}".rstrip("0").rstrip("."),
        "longitude": f"{city.lon:f}".rstrip("0").rstrip("."),
        "daily": ",".join(daily),
        "timezone": settings.time_zone().key,
        "start_date": dates[0],
        "end_date": dates[-1],
    }
    api, path = _host(first)
    response = client.get(named_api(api), path, query)
    if response.status != 200:
        raise _refusal(response)
    _check(response, dates)
    return response.body


def coverage(landed: bytes, first: date) -> tuple[int, list[str]]:
    """The days from `first` on, and the variables, of a landed file. A broken one has none."""
    try:
        daily = msgspec.json.decode(landed, type=_DailyResponse).daily
        last = min(date.fromisoformat(daily.pop("time")[-1]), last_date())
    except (ValueError, TypeError, LookupError):
        return 0, []
    return (last - first).days + 1, list(daily)


def _host(first: date) -> tuple[str, str]:
    if (settings.now().date() - first).days <= _DAYS_ON_FORECAST_HOST:
        return "openmeteo", "v1/forecast"
    if first >= _FIRST_HISTORICAL_FORECAST:
        return "openmeteo_history", "v1/forecast"
    return "openmeteo_archive", "v1/archive"


def _check(response: Response, dates: list[str]) -> None:
    if b"Unexpected error while streaming" in response.body:
        raise TransientError(f"Open-Meteo broke off its response: {response.excerpt()}")
    try:
        daily = msgspec.json.decode(response.body, type=_DailyResponse).daily
    except ValueError:
        raise PermanentError(
            f"The response is not Open-Meteo's JSON. Check the API's URL. "
            f"It began: {response.excerpt()}"
        ) from None
    received = daily.pop("time", [])
    if received != dates:
        raise PermanentError(
            f"Asked for {dates[0]} to {dates[-1]}, Open-Meteo answered for "
            f"{', '.join(map(str, received[:16])) or 'no dates'}."
        )
    if all(value is None for values in daily.values() for value in values):
        raise PermanentError(
            f"Open-Meteo has only nulls for {dates[0]}. Rerun later, or ask for other variables."
        )


def _refusal(response: Response) -> LakefeedError:
    try:
        reason = redact(str(msgspec.json.decode(response.body)["reason"]))
    except (ValueError, TypeError, KeyError):
        return response.failure()
    message = str(response.failure(reason))
    # It sends no Retry-After. Its windows are fixed, and reset on the minute and on the hour.
    for kind, window in (("Minutely", 60), ("Hourly", 3600)):
        if response.status == 429 and reason.startswith(kind):
            return TransientError(message, window - time.time() % window + 1)
    if response.status == 429 and reason.startswith("Daily"):
        return PermanentError(f"{message} Rerun after 00:00 UTC, or set API__OPENMETEO__KEY.")
    if response.status in (401, 403):
        return PermanentError(
            f"{message} Check API__OPENMETEO__KEY, and that its plan covers this."
        )
    return response.failure(reason)
