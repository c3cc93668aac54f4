import json
import time
from datetime import date, timedelta

import pytest
from werkzeug import Response

from shared import settings
from shared.errors import UsageError
from shared.rest.api import named_api
from shared.runs import ledger
from shared.runs.requests import checked_request, rerun_request
from shared.samples.weather import open_meteo as weather_api
from shared.samples.weather.cities import City, file_name, read_cities
from tests.support.helpers import items, paths, put, read
from tests.support.open_meteo import BANGALORE, DELHI, MUMBAI, refusal

pytestmark = pytest.mark.usefixtures("open_meteo")
ONE_CITY = [{"name": "delhi", "lat": DELHI, "lon": 77.209}]


def raw_path(city, day):
    return f"raw/weather/date={day}/weather_{city}_{day:%Y%m%d}.json"


def days_ago(days):
    return settings.today() - timedelta(days)


def test_the_default_request(run, open_meteo):
    assert run("weather").status == "Succeeded"
    today = settings.today()
    assert paths("raw/weather") == [raw_path(c, today) for c in ("bangalore", "delhi", "mumbai")]
    assert sorted(open_meteo.latitudes()) == [BANGALORE, MUMBAI, DELHI]
    assert (
        "forecast",
        {
            "latitude": "28.6139",
            "longitude": "77.209",
            "daily": "temperature_2m_max,temperature_2m_min,precipitation_sum,weathercode",
            "timezone": "Asia/Kolkata",
            "start_date": str(today),
            "end_date": str(today),
        },
    ) in open_meteo.asked


@pytest.mark.parametrize(
    "name",
    [
        "forecast_daily_chennai",
        "forecast_daily_hourly_toronto",
        "forecast_daily_past7",
        "historical_forecast_daily",
    ],
)
def test_real_answers_land_byte_for_byte(storage, run, open_meteo, public_data, name):
    recorded = (public_data / "open-meteo" / f"{name}.json").read_bytes()
    dates = json.loads(recorded)["daily"]["time"]
    open_meteo.script[DELHI].append(Response(recorded))
    ended = run("weather", cities=ONE_CITY, run_date=dates[0], days=len(dates))
    assert ended.status == "Succeeded"
    assert read(raw_path("delhi", date.fromisoformat(dates[0]))) == recorded


def test_the_real_refusal_is_reported(run, open_meteo, public_data):
    recorded = (public_data / "open-meteo" / "error_400_date_out_of_range.json").read_bytes()
    open_meteo.script[DELHI].append(Response(recorded, 400))
    assert "400: Parameter 'start_date' is out of allowed" in run("weather", cities=ONE_CITY).error


def test_one_city_fails_one_recovers_and_rerun_asks_for_the_one(
    storage, run, host, open_meteo, monkeypatch
):
    open_meteo.script[DELHI].append(refusal(400, "No such place"))
    open_meteo.script[MUMBAI] += [refusal(503, "Overloaded")] * 2
    today, failed = settings.today(), run("weather")
    assert failed.status == "Failed"
    assert "delhi" in failed.error
    assert "No such place" in failed.error
    assert [item.attempts for item in items(failed).values()] == [1, 3, 1]
    assert paths("raw/weather") == [raw_path("bangalore", today), raw_path("mumbai", today)]

    open_meteo.asked.clear()
    monkeypatch.setattr(settings, "today", lambda: today + timedelta(1))
    assert host.run(rerun_request(failed.id)).status == "Succeeded"
    assert [(q["latitude"], q["start_date"]) for _, q in open_meteo.asked] == [(DELHI, str(today))]


@pytest.mark.parametrize(
    ("age", "host_name"), [(-14, "forecast"), (50, "forecast"), (94, "history"), (9000, "archive")]
)
def test_a_date_is_asked_of_the_host_that_serves_it(run, open_meteo, age, host_name):
    assert run("weather", cities=ONE_CITY, run_date=days_ago(age)).status == "Succeeded"
    assert [host for host, _ in open_meteo.asked] == [host_name]
    assert json.loads(read(raw_path("delhi", days_ago(age))))["daily"]["time"] == [
        str(days_ago(age))
    ]


def test_a_backfill_fills_only_the_gaps_unless_told_to_overwrite(run, open_meteo):
    span = {"cities": ONE_CITY, "run_date": days_ago(2), "end_date": days_ago(0)}
    run("weather", cities=ONE_CITY, run_date=days_ago(1), daily="precipitation_sum")
    as_it_stood = read(raw_path("delhi", days_ago(1)))
    open_meteo.asked.clear()
    assert run("weather", **span).status == "Succeeded"
    assert sorted(q["start_date"] for _, q in open_meteo.asked) == [
        str(days_ago(n)) for n in (2, 0)
    ]
    assert read(raw_path("delhi", days_ago(1))) == as_it_stood
    run("weather", **span, overwrite=True)
    assert read(raw_path("delhi", days_ago(1))) != as_it_stood


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("<html>Sign in to the Wi-Fi</html>", "not Open-Meteo's JSON"),
        ('{"daily": {"time": ["TODAY"], "weathercode": [null]}}', "only nulls"),
        ('{"daily": {"time": ["2001-01-01"], "weathercode": [3]}}', "answered for 2001-01-01"),
        ('{"daily": {"time": [Unexpected error while streaming data', "broke off"),
    ],
)
def test_a_bad_200_is_not_landed(run, open_meteo, body, reason):
    open_meteo.script[DELHI] += [Response(body.replace("TODAY", str(settings.today())))] * 30
    assert reason in run("weather", cities=ONE_CITY).error
    assert paths("raw") == []


def test_a_minutely_429_is_waited_out_even_with_no_patience(run, host, open_meteo, monkeypatch):
    monkeypatch.setenv("RETRY_SECONDS", "0")
    open_meteo.script[DELHI].append(refusal(429, "Minutely API request limit exceeded."))
    minute = time.time() // 60
    ended = run("weather", cities=ONE_CITY)
    assert (ended.status, len(open_meteo.asked)) == ("Succeeded", 2)
    assert host.scheduler.instances[f"{ended.id}:1:0"].now().timestamp() // 60 > minute


def test_a_daily_429_is_not_retried(run, open_meteo):
    open_meteo.script[DELHI].append(refusal(429, "Daily API request limit exceeded."))
    assert "Rerun after 00:00 UTC" in run("weather", cities=ONE_CITY).error


def test_the_free_limits_are_kept(run, host, open_meteo):
    ended = run("weather", run_date=days_ago(200), end_date=days_ago(0), concurrency=20)
    assert (ended.status, len(open_meteo.asked)) == ("Succeeded", 603)
    assert open_meteo.most_in_flight <= 5
    assert host.scheduler.instances[f"{ended.id}:1:0"].skipped > timedelta(seconds=45)
    assert "10,000 a day" in run("weather", run_date="2000-01-01", end_date="2020-01-01").error
    assert len(open_meteo.asked) == 603


def test_a_paid_key_is_sent_and_never_recorded(run, open_meteo, monkeypatch):
    monkeypatch.setenv("API__OPENMETEO__KEY", "s3cret-key")
    open_meteo.key = "s3cret-key"
    open_meteo.script[MUMBAI].append(refusal(403, "s3cret-key may not"))
    ended = run("weather")
    assert ended.item_counts == {"Succeeded": 2, "Failed": 1}
    assert "s3cret" not in str([ended, *ledger.list_items(ended.id)])


def test_a_paid_key_chooses_the_paid_hosts(monkeypatch):
    monkeypatch.setenv("API__OPENMETEO__KEY", "s3cret-key")
    monkeypatch.delenv("API__OPENMETEO_ARCHIVE__URL")
    assert named_api("openmeteo_archive").url == "https://customer-archive-api.open-meteo.com"
    assert named_api("openmeteo_history").key is None  # Its URL is the user's own.


def city(name, lat=1, lon=2):
    return {"name": name, "lat": lat, "lon": lon}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"run_date": "2027-02-30"}, "run_date: '2027-02-30' is not a date"),
        ({"run_date": 86400}, "run_date"),
        ({"run_date": "1900-01-01"}, "run_date"),
        ({"run_date": "9999-12-31"}, "run_date 9999-12-31 with days=1 goes past"),
        ({"run_date": "2026-02-02", "end_date": "2026-02-01"}, "end_date is before"),
        ({"days": 17}, "days"),
        ({"rundate": "2026-01-01"}, r"rundate is not known \(did you mean run_date"),
        ({"daily": "a&b=c"}, "daily"),
        ({"cities": [city("a", lat="91")]}, r"cities\[0\].lat"),
        ({"cities": [city("a", lon="nan")]}, r"cities\[0\].lon"),
        ({"cities": [city("New Delhi"), city("new_delhi")]}, "cities: .* would share a file"),
        (
            {"cities": [city("../up")]},
            r"cities\[0\].name: .* folder. Take out the '\.\.'",
        ),
        ({"cities": [city("a\tb")]}, r"cities\[0\].name: .* holds a control character"),
        ({"cities": [city("a", lat="73.8 E")]}, r"cities\[0\].lat"),
        ({"cities": [city("a", lat="-5 S")]}, r"cities\[0\].lat"),
        ({"cities": "name,city,lat,lon\nStore 1,Pune,1,2"}, "name and city mean the same"),
        ({"cities": [city("!")]}, r"cities\[0\].name"),
        ({"cities": []}, "cities: give at least one"),
        ({"cities": "\r\n"}, "cities: the file is empty. It needs the columns name"),
        ({"cities": "cities.csv"}, "cities=@FILE"),
        ({"cities": "name,lat,lon\na,1,2\nb,north,2"}, "cities: line 3: lat"),
    ],
)
def test_mistakes_are_refused_by_name(parameters, message):
    with pytest.raises(UsageError, match=message):
        checked_request("weather", parameters, "manual")


@pytest.mark.parametrize(
    ("name", "filed_as"),
    [
        ("New Delhi", "new_delhi"),
        ("São Paulo", "sao_paulo"),
        ("St. John's", "st_john_s"),
        ("दिल्ली", "दिल्ली"),
    ],
)
def test_a_citys_file_name(name, filed_as):
    assert file_name(name) == filed_as


def test_cities_as_a_spreadsheet_saves_them():
    saved = "Our stores\r\n\r\nLongitude;City;Latitude\r\n-46,63;São Paulo;-23,55\r\n;;\r\n"
    assert read_cities(saved) == [City(name="São Paulo", lat=-23.55, lon=-46.63)]
    assert read_cities("City,Lat,Long\nSão Paulo,23.55° S,46.63w") == read_cities(saved)
    assert read_cities("City,Lat,Long\nPune,18.5 N,73.8°E") == [
        City(name="Pune", lat=18.5, lon=73.8)
    ]


def test_other_columns_of_a_cities_file_are_ignored():
    saved = "Remarks,name,lat,lon,Remarks,remarks\nnew,Pune,18.5,73.8,,shut\n"
    assert read_cities(saved) == [City(name="Pune", lat=18.5, lon=73.8)]


def test_cities_from_a_file_in_the_lake(run):
    put("raw/config/cities.csv", "\ufeffname,lat,lon\nNew Delhi,28.6,77.2\n")
    assert run("weather", cities="raw/config/cities.csv").status == "Succeeded"
    assert paths("raw/weather") == [raw_path("new_delhi", settings.today())]


@pytest.mark.parametrize("narrower", [{}, {"days": 7, "daily": "temperature_2m_mean"}])
def test_a_narrower_run_refreshes_todays_file_and_keeps_it_wide(storage, run, open_meteo, narrower):
    def landed():
        return json.loads(read(raw_path("delhi", settings.today())))["daily"]

    run("weather", cities=ONE_CITY, days=7)
    wide = landed()
    ended = run("weather", cities=ONE_CITY, **narrower)
    assert (ended.status, ended.rows_written, len(open_meteo.asked)) == ("Succeeded", 7, 2)
    assert landed()["time"] == wide["time"]
    assert landed().keys() == {*wide, narrower.get("daily", "time")}
    assert len(read(paths("cleansed")[0]).splitlines()) == 8
    run("weather", cities=ONE_CITY, daily="weathercode", overwrite=True)
    assert {name: len(values) for name, values in landed().items()} == {"time": 1, "weathercode": 1}


@pytest.mark.parametrize(("their_days", "requests"), [(7, 2), (1, 3)])
def test_a_run_that_is_overtaken_fetches_again_only_for_more(
    run, open_meteo, monkeypatch, their_days, requests
):
    fetch = weather_api.fetch

    def overtaken(city, day, days, daily):
        monkeypatch.setattr(weather_api, "fetch", fetch)
        put(raw_path("delhi", day), fetch(city, day, their_days, daily))
        return fetch(city, day, days, daily)

    monkeypatch.setattr(weather_api, "fetch", overtaken)
    assert run("weather", cities=ONE_CITY, days=7).status == "Succeeded"
    assert len(open_meteo.asked) == requests
    assert len(read(paths("cleansed")[0]).splitlines()) == 8


def test_todays_file_is_replaced_if_it_is_no_forecast(run):
    put(raw_path("delhi", settings.today()), "<html>")
    assert run("weather", cities=ONE_CITY).rows_written == 1
