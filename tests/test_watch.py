"""Blob triggers and the sweep, through the app's real functions."""

import sys
from datetime import timedelta
from pathlib import Path

import pytest
from azure.functions.timer import TimerRequest
from azure.storage.blob import BlobClient

from shared import settings, stores
from shared.errors import UsageError
from shared.parameters import Parameters
from shared.runs import catalog, ledger
from shared.runs.ledger import RunRecord, Status
from shared.runs.pipeline import Orchestrator, known_orchestrators
from shared.scheduling import readiness, watch
from shared.scheduling.folders import WatchedFolder
from tests.support.helpers import items, paths, put, read

STOCK = "raw/Verde/north/stock.json"


@pytest.fixture(autouse=True)
def no_schedule(isolated):
    Path("pipelines.toml").write_text('[weather]\nschedule = ""\n')


def configure(text):
    with Path("pipelines.toml").open("a") as file:
        file.write(text)


def watched(pipeline):
    return WatchedFolder.of(catalog.pipeline(pipeline))


def fire(host, name, trigger):
    """The runs that the function starts, once they have ended."""
    before = {run.id for run in ledger.list_runs()}
    host.invoke(name, trigger)
    host.wait_until_idle()
    return [run for run in ledger.list_runs() if run.id not in before]


def event(host, path, pipeline="json_to_csv"):
    return fire(host, f"{pipeline}_blob", BlobClient("http://127.0.0.1/a", *path.split("/", 1)))


def tick(host):
    return fire(host, "tick", TimerRequest())


def test_each_watched_folder_has_a_trigger(host):
    trigger = host.functions["json_to_csv_blob"].trigger
    assert (trigger["type"], trigger["path"]) == ("blobTrigger", "raw/Verde/{name}")
    assert (trigger["connection"], trigger["source"]) == ("LAKE_STORAGE", "LogsAndContainerScan")
    assert host.functions["weather_to_csv_blob"].trigger["path"] == "raw/weather/{name}"


def test_event_grid_is_a_setting(monkeypatch):
    from triggers.blobs import _event_source

    monkeypatch.setenv("BLOB_TRIGGER_SOURCE", "eventgrid")
    assert _event_source().value == "EventGrid"
    monkeypatch.setenv("BLOB_TRIGGER_SOURCE", "push")
    with pytest.raises(UsageError, match="BLOB_TRIGGER_SOURCE"):
        _event_source()


def test_one_upload_with_several_events_is_one_run_for_each_version(storage, host):
    put("raw/Verde/another.json", "[]")
    put(STOCK, "")
    assert event(host, STOCK) == []
    put(STOCK, '[{"n":1}]')
    [run] = event(host, STOCK)
    assert (run.status, run.trigger, list(items(run))) == ("Succeeded", "blob", [STOCK])
    assert event(host, STOCK) == []
    put(STOCK, '[{"n":2}]')
    assert len(event(host, STOCK)) == 1
    assert paths("cleansed") == ["cleansed/Verde/north/stock.csv"]
    assert read("cleansed/Verde/north/stock.csv") == b"n\r\n2\r\n"


def test_the_sweep_loads_the_file_that_had_no_event_and_only_that(storage, host):
    for name in "abc":
        put(f"raw/Verde/{name}.json", '[{"n":1}]')
    event(host, "raw/Verde/a.json")
    event(host, "raw/Verde/b.json")
    [run] = tick(host)
    assert (run.trigger, list(items(run)), run.rows_written) == ("sweep", ["raw/Verde/c.json"], 1)
    assert tick(host) == event(host, "raw/Verde/c.json") == []


def test_folders_other_files_and_own_output_start_nothing(azurite, host):
    configure('[json_to_csv]\nparams = { target = "raw/Verde/out" }\n')
    folder = stores.lake().blobs.get_blob_client("raw", "Verde/folder.json")
    put("raw/Verde/notes.txt", "hello")
    folder.upload_blob(b"", metadata={"hdi_isfolder": "true"})
    put(STOCK, '[{"n":1}]')
    assert len(event(host, STOCK)) == 1
    for name in ["folder.json", "notes.txt", "out/north/stock.csv", "deleted.json"]:
        assert event(host, f"raw/Verde/{name}") == []
    assert tick(host) == []


def test_a_file_converted_by_hand_is_left_with_its_options(host, run):
    put(STOCK, '[{"tags":[1]}]')
    run("json_to_csv", arrays="tables")
    assert tick(host) == event(host, STOCK) == []
    assert len(paths("cleansed")) == 2


def test_a_bad_file_is_not_tried_again_until_it_changes(storage, host):
    put(STOCK, "[{")
    assert [run.status for run in tick(host)] == ["Failed"]
    assert tick(host) == tick(host) == event(host, STOCK) == []
    put(STOCK, "[{}]")
    assert [run.status for run in tick(host)] == ["Succeeded"]


def test_a_file_with_an_illegal_name_fails_alone(azurite, host):
    put(STOCK, "[]")
    stores.lake().blobs.get_blob_client("raw", "Verde/a./b.json").upload_blob(b"[]")
    assert sorted(run.status for run in tick(host)) == ["Failed", "Succeeded"]


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS can't tell that a file is open")
def test_a_file_still_being_copied_in_waits(host, monkeypatch):
    monkeypatch.setattr("shared.lake.folder.SETTLE_SECONDS", 0.1)
    put("raw/Verde/a.jsonl", "")
    with (stores.lake().root / "raw/Verde/a.jsonl").open("wb", buffering=0) as file:
        file.write(b'{"n":1}\n')
        assert tick(host) == []
        file.write(b'{"n":2}\n')
    assert [run.rows_written for run in tick(host)] == [2]


def test_a_claim_that_never_started_is_started_later(host, monkeypatch):
    put(STOCK, "[]")
    claim = watch.on_event(watched("json_to_csv"), STOCK)
    assert tick(host) == []
    later = settings.now() + timedelta(minutes=15)
    monkeypatch.setattr(settings, "now", lambda: later)
    assert [run.id for run in tick(host)] == [claim.run_id]


def test_a_file_that_keeps_killing_its_run_is_given_up():
    put(STOCK, "[]")
    tries = 0
    while due := watch.sweep(watched("json_to_csv")).due:
        start = watch.claim(watched("json_to_csv"), due[0], "sweep")
        assert (tries := tries + 1) <= 3
        run = RunRecord(id=start.run_id, pipeline="p", trigger="sweep", started=settings.now())
        ledger.close_run(ledger.insert_run(run, {}).id, Status.INTERRUPTED)
    assert tries == 3


def test_a_backlog_needs_one_tick_however_long_it_is(host, monkeypatch):
    monkeypatch.setattr(watch, "MAX_FILES_A_SWEEP", 2)
    for name in "abc":
        put(f"raw/Verde/{name}.json", "[]")
    assert [len(tick(host)) for _ in range(2)] == [3, 0]


def test_a_users_pipeline_takes_the_watched_folder_as_its_source(host):
    configure(
        '[partner]\nuses = "json_to_csv"\nwatch = "raw/partner"\n'
        'params = { target = "cleansed/partner", format = "parquet" }\n'
    )
    put("raw/partner/2027/a.json", '[{"n":1}]')
    assert [run.pipeline for run in tick(host)] == ["partner"]
    assert paths("cleansed") == ["cleansed/partner/2027/a.parquet"]


def test_a_run_by_hand_reads_the_watched_folder_and_not_the_samples_own(run):
    configure(
        '[partner]\nuses = "json_to_csv"\nwatch = "raw/partner"\n'
        'params = { target = "cleansed/partner" }\n'
    )
    put("raw/partner/a.json", '[{"n":1}]')
    put(STOCK, '[{"n":2}]')
    assert run("partner").status == Status.SUCCEEDED
    assert paths("cleansed") == ["cleansed/partner/a.csv"]


def test_a_source_outside_the_watched_folder_is_named_and_stops_no_other(host):
    configure('[odd]\nuses = "json_to_csv"\nwatch = "raw/a"\nparams = { source = "raw/b" }\n')
    put(STOCK, "[]")
    tick(host)
    assert "watches raw/a" in readiness.checked_catalog().errors["odd"]
    assert paths("cleansed") == ["cleansed/Verde/north/stock.csv"]


def test_any_pipeline_with_a_source_can_watch(monkeypatch):
    class Copy(Parameters):
        source: str = "raw/in/**/*.txt"
        target: str = "raw/in/done/{run_date}"

    monkeypatch.setitem(known_orchestrators, "copy", Orchestrator(Copy, ""))
    configure('[copy]\nwatch = "raw/in"\n')
    for name in ["a.txt", "b.csv", "done/2027-01-31/a.txt"]:
        put(f"raw/in/{name}", "text")
    [due] = watch.sweep(watched("copy")).due
    start = watch.claim(watched("copy"), due, "sweep")
    assert start.request.parameters == {"source": "raw/in/a.txt"}


def test_the_events_folder_is_watched(host):
    put("raw/events/a.json", '{"events":[{"process":"load","start_time":"2027-01-31T06:00:00Z"}]}')
    [run] = event(host, "raw/events/a.json", "events")
    assert (run.status, run.rows_written, tick(host)) == ("Succeeded", 1, [])


def test_a_landed_forecast_gets_its_csv_and_the_weather_run_needs_no_second(host, run, open_meteo):
    run("weather")
    assert tick(host) == []
    path = "raw/weather/date=2027-01-31/weather_pune_20270131.json"
    put(path, '{"daily":{"time":["2027-01-31"],"weather_code":[3]}}')
    assert [run.status for run in event(host, path, "weather_to_csv")] == ["Succeeded"]
    assert read("cleansed/weather/date=2027-01-31/weather_pune_20270131.csv").endswith(
        b"\r\npune,2027-01-31,0,3,Overcast,\r\n"
    )
