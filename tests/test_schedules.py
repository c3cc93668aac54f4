"""The real timer functions, the real Durable client, and a clock that the test sets."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import islice, pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from azure.functions.timer import TimerRequest
from werkzeug import Response

from shared import settings
from shared.errors import UsageError
from shared.runs import ledger
from shared.runs.schedules import check_schedule, occurrences
from shared.scheduling import claims
from tests.support.alert_servers import Webhook
from tests.support.helpers import paths, read


@pytest.fixture
def fire(host, open_meteo, monkeypatch):
    """Fires timers at once at a UTC time, and returns every weather run's id, oldest first."""

    def fire_at(moment, *timers):
        start, began = datetime.fromisoformat(f"{moment}Z"), datetime.now()
        monkeypatch.setattr(settings, "now", lambda: start + (datetime.now() - began) / 1000)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: host.invoke(name, TimerRequest()), timers or ["tick"]))
        host.wait_until_idle()
        return sorted(run.id for run in ledger.list_runs("weather"))

    return fire_at


def schedule_weather(monkeypatch, schedule, zone):
    Path("pipelines.toml").write_text(f'[weather]\nschedule = "{schedule}"')
    monkeypatch.setenv("TIME_ZONE", zone)


def test_the_timers_are_the_promised_ones(host):
    assert host.functions["weather_timer"].trigger["schedule"] == "0 0 6 * * *"
    assert host.functions["tick"].trigger["schedule"] == "0 */15 * * * *"


def test_one_run_at_six_in_india_whatever_the_hosts_zone(storage, fire):
    assert fire("2027-01-05T00:15") == []
    once = ["weather-20270105T003000Z"]
    assert fire("2027-01-05T00:30", "tick", "weather_timer", "tick") == once
    assert fire("2027-01-05T06:00", "tick", "weather_timer") == once  # A UTC host's 06:00.
    run = ledger.get_run(once[0])
    assert (run.status, run.trigger) == ("Succeeded", "schedule")
    assert paths("raw/weather") == [
        f"raw/weather/date=2027-01-05/weather_{city}_20270105.json"
        for city in ("bangalore", "delhi", "mumbai")
    ]


def test_the_timer_lands_a_real_answer_unchanged(storage, fire, open_meteo, public_data):
    recorded = (public_data / "open-meteo" / "forecast_daily_chennai.json").read_bytes()
    open_meteo.script["13.05"].append(Response(recorded))
    Path("pipelines.toml").write_text(
        '[weather.params]\ndays = 7\ncities = [{ name = "Chennai", lat = 13.05, lon = 80.15 }]'
    )
    fire("2026-02-03T00:30", "weather_timer")
    assert read("raw/weather/date=2026-02-03/weather_chennai_20260203.json") == recorded


def test_a_first_deployment_starts_no_past_occurrence(fire):
    assert fire("2027-01-05T00:45") == []
    assert fire("2027-01-06T00:30") == ["weather-20270106T003000Z"]


def test_the_first_timer_ever_may_be_the_schedules_own(fire):
    assert fire("2027-01-05T00:30:02", "weather_timer") == ["weather-20270105T003000Z"]


def test_a_changed_schedule_starts_no_past_occurrence(fire, monkeypatch):
    fire("2027-01-05T00:45")
    schedule_weather(monkeypatch, "0 0 * * * *", "UTC")
    assert fire("2027-01-05T09:15") == []


def test_a_schedule_that_is_turned_back_on_starts_no_past_occurrence(storage, fire, monkeypatch):
    for moment, schedule in (("05", "0 0 6 * * *"), ("06", ""), ("20", "0 0 6 * * *")):
        schedule_weather(monkeypatch, schedule, "UTC")
        assert fire(f"2027-01-{moment}T07:00") == []


def test_a_new_frequent_schedule_starts_with_one_run(fire, monkeypatch):
    schedule_weather(monkeypatch, "*/10 * * * * *", "UTC")
    assert fire("2027-01-05T09:15:01") == ["weather-20270105T091500Z"]


def test_after_an_outage_the_last_31_are_run_one_at_a_time(fire, open_meteo):
    fire("2027-01-01T00:00")
    runs = [ledger.get_run(run_id) for run_id in fire("2027-02-09T03:00")]
    dates = [ledger.run_parameters(run.id)["run_date"] for run in runs]
    assert (len(dates), dates[0], dates[-1]) == (31, "2027-01-10", "2027-02-09")
    assert all(earlier.ended <= later.started for earlier, later in pairwise(runs))
    assert len(paths("raw/weather")) == 93
    assert len(fire("2027-02-09T03:15")) == 31


@pytest.mark.parametrize("trouble", [None, "channel is down", "timer dies"])
def test_times_that_are_too_old_to_catch_up_send_one_alert(fire, serve, monkeypatch, trouble):
    webhook = Webhook(serve)
    monkeypatch.setenv("ALERT_URLS", f"{webhook.url}/hook")
    monkeypatch.setattr("shared.alerts.channels._RETRY_WAITS", ())
    monkeypatch.setattr(claims, "MAX_MISSED", 2)
    fire("2027-01-01T00:00")
    assert len(fire("2027-01-02T03:00")) == 2
    assert not webhook.received

    webhook.statuses["/hook"] = [503] * (trouble == "channel is down")
    if trouble == "timer dies":
        claims.claims_to_start(
            "weather", "0 0 6 * * *", datetime.fromisoformat("2027-01-07T03:00Z")
        )
    for moment in ("03:00", "03:15", "03:45"):
        assert len(fire(f"2027-01-07T{moment}")) in (2, 4)
    (alert,) = webhook.received["/hook"]
    assert (alert["kind"], alert["pipeline"]) == ("pipeline", "weather")
    assert "from 2027-01-03 06:00:00+05:30 to 2027-01-05 06:00:00+05:30" in alert["text"]


def test_the_tick_restarts_a_claim_that_never_started(storage, fire):
    fire("2027-01-05T00:15")
    claims.claims_to_start("weather", "0 0 6 * * *", datetime.fromisoformat("2027-01-05T00:30Z"))
    assert fire("2027-01-05T00:31") == []
    assert fire("2027-01-05T00:45") == ["weather-20270105T003000Z"]


def test_starting_an_ended_id_again_does_no_work(fire, host, open_meteo):
    (run_id,) = fire("2027-01-05T00:30")
    first = ledger.get_run(run_id)
    host.scheduler.start("weather", run_id, None).ended.wait()
    assert (len(open_meteo.asked), ledger.get_run(run_id)) == (3, first)


@pytest.mark.parametrize(
    ("due", "monday"), [("2027-01-19T04:00", "2027-01-18"), ("2027-07-20T03:00", "2027-07-19")]
)
def test_a_local_schedule_that_utc_cannot_express(fire, monkeypatch, due, monday):
    schedule_weather(monkeypatch, "0 0 20 * * Mon", "Pacific Standard Time")
    assert fire((datetime.fromisoformat(due) - timedelta(minutes=15)).isoformat()) == []
    assert len(fire(due)) == 1
    assert {path.split("/")[2] for path in paths("raw/weather")} == {f"date={monday}"}


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2027-03-27T23:00", ["20270328T013000Z", "20270329T003000Z"]),
        ("2027-10-30T23:00", ["20271031T003000Z", "20271101T013000Z"]),
    ],
)
def test_one_run_a_day_across_a_clock_change(fire, monkeypatch, start, expected):
    schedule_weather(monkeypatch, "0 30 2 * * *", "Europe/Berlin")
    for quarter in (*range(16), *range(96, 112)):
        runs = fire((datetime.fromisoformat(start) + quarter * timedelta(minutes=15)).isoformat())
    assert runs == [f"weather-{moment}" for moment in expected]


@pytest.mark.parametrize("start", ["2027-03-27T23:00Z", "2027-10-30T23:00Z"])
def test_a_frequent_schedule_goes_on_through_a_clock_change(start):
    zone, quarter = ZoneInfo("Europe/Berlin"), timedelta(minutes=15)
    for after in (datetime.fromisoformat(start) + n * quarter for n in range(20)):
        assert next(occurrences("0 */15 * * * *", zone, after)) == after + quarter


def test_day_and_weekday_must_both_match():
    after = datetime.fromisoformat("2027-01-01T00:00Z")
    first_sundays = islice(occurrences("0 0 9 1-7 * 0", ZoneInfo("UTC"), after), 2)
    assert [str(moment.date()) for moment in first_sundays] == ["2027-01-03", "2027-02-07"]


@pytest.mark.parametrize("schedule", ["0 6 * * *", "0 0 25 * * *", "0 0 6 L * *", "daily"])
def test_a_wrong_schedule_is_explained(schedule):
    with pytest.raises(UsageError, match="second, minute, hour"):
        check_schedule(schedule)


@pytest.mark.parametrize(
    ("weekday", "for_azure"),
    [("7", "0"), ("5-7", "0,5,6"), ("0,7", "0"), ("1/2", "0,1,3,5"), ("Mon-Fri", "Mon-Fri")],
)
def test_azures_timer_is_given_sunday_as_zero(extended_app, monkeypatch, weekday, for_azure):
    from triggers import blueprint, timers

    monkeypatch.setattr(blueprint, "_function_builders", list(blueprint._function_builders))
    timers._add_timer(timers.blueprint, "weekly_timer", f"0 7 7 * * {weekday}", [])
    assert extended_app()["weekly_timer"].trigger["schedule"] == f"0 7 7 * * {for_azure}"
