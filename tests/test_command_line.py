"""The `lakefeed` command, in a process of its own."""

import json
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from shared import settings, stores
from shared.runs import ledger
from tests.support.helpers import LAKEFEED, PROJECT, eventually, paths, read
from tests.support.open_meteo import BANGALORE, DELHI, MUMBAI, refusal


def test_run_runs_and_rerun(lakefeed, open_meteo):
    open_meteo.script[DELHI].append(refusal(400, "No [bold]such\x1b[2J place"))
    first = lakefeed("run", "weather", "-p", "days=2", "--json")
    run = json.loads(first.stdout)
    assert (first.returncode, run["status"], run["pipeline"]) == (1, "Failed", "weather")
    assert (run["rows_read"], run["rows_written"], run["rows_rejected"]) == (4, 4, 0)
    assert run["parameters"]["run_date"] == str(settings.today())
    assert [(i["status"], i["attempts"]) for i in run["items"]] == [
        ("Failed", 1),
        *[("Succeeded", 1)] * 2,
    ]
    (stores_in_use,) = first.stderr.splitlines()
    assert str(settings.home()) in stores_in_use

    shown = lakefeed("runs", run["id"]).stdout
    assert "No [bold]such\ufffd[2J place" in shown
    assert f"lakefeed rerun {run['id']}" in shown
    assert lakefeed("rerun", run["id"]).returncode == 0
    listed = json.loads(lakefeed("runs", "--json").stdout)
    assert [each["status"] for each in listed] == ["Succeeded", "Failed"]


def test_values_as_json_and_from_files(lakefeed, open_meteo):
    Path("cities.csv").write_text("name,lat,lon\nSão Paulo,-23.55,-46.63\n", "utf-8-sig")
    as_json = '[{"name": "New Delhi", "lat": "28.6", "lon": 77.2}]'
    for cities in ("@cities.csv", as_json):
        assert lakefeed("run", "weather", "-p", f"cities={cities}").returncode == 0
    assert [path.split("/")[3][:-14] for path in paths("raw/weather")] == [
        "weather_new_delhi",
        "weather_sao_paulo",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "wether"], "There is no pipeline 'wether'"),
        (["run", "weather", "-p", "days"], "Write -p NAME=VALUE"),
        (["run", "weather", "-p", "day=2"], "did you mean days"),
        (["run", "weather", "-p", "cities=[{name: a}]"], "cities is not valid JSON"),
        (["run", "weather", "-p", "cities=@none.csv"], "Can't read none.csv (for cities)"),
        (["rerun", "none"], "There is no run 'none'"),
    ],
)
def test_a_wrong_call_exits_with_2_and_leaves_no_run(lakefeed, open_meteo, arguments, message):
    done = lakefeed(*arguments)
    assert (done.returncode, open_meteo.asked, list(ledger.list_runs())) == (2, [], [])
    assert message in done.stderr


def test_settings_come_from_the_environment_then_the_file(lakefeed, open_meteo, monkeypatch):
    Path("local.settings.json").write_text(json.dumps({"Values": {"TIME_ZONE": "Mars"}}))
    done = lakefeed("run", "weather")
    assert (done.returncode, "TIME_ZONE is 'Mars'" in done.stderr) == (2, True)
    monkeypatch.setenv("TIME_ZONE", "Tokyo Standard Time")
    assert lakefeed("run", "weather").returncode == 0
    assert {query["timezone"] for _, query in open_meteo.asked} == {"Asia/Tokyo"}


def test_an_unresolved_key_vault_reference_is_not_sent_as_a_key(run, open_meteo, monkeypatch):
    monkeypatch.setenv("API__OPENMETEO__KEY", "@Microsoft.KeyVault(VaultName=a;SecretName=b)")
    assert "API__OPENMETEO__KEY names a Key Vault secret" in run("weather").error
    assert open_meteo.asked == []


def test_the_example_settings_name_azurite(monkeypatch):
    values = json.loads((PROJECT / "local.settings.json.example").read_text())["Values"]
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    assert stores.lake().blobs.url == "http://127.0.0.1:10000/devstoreaccount1/"
    assert stores.lake()._data_lake._blob_account_url == "http://127.0.0.1:10000/devstoreaccount1"
    assert stores.tables()._service.url == "http://127.0.0.1:10002/devstoreaccount1"
    assert settings.time_zone().key == "Asia/Kolkata"


@pytest.mark.parametrize("how", ["kill", "ctrl-c"] if os.name == "posix" else ["kill"])
def test_a_stopped_run_is_interrupted_and_rerun_finishes_it(storage, lakefeed, open_meteo, how):
    stopped = threading.Event()
    open_meteo.script[MUMBAI].append(lambda: stopped.wait(60) and refusal(503, "Busy"))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Under a shell's `&` it is ignored.
    command = [*LAKEFEED, "run", "weather", "-p", "concurrency=1"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE)
    eventually(lambda: MUMBAI in open_meteo.latitudes())
    (run,) = json.loads(lakefeed("runs", "--json").stdout)
    assert run["status"] == "Running"
    assert "still running" in lakefeed("rerun", run["id"]).stderr
    if how == "kill":
        process.kill()
    else:
        process.send_signal(signal.SIGINT)
        assert any(b"Stopping" in line for line in process.stderr)
    stopped.set()
    process.communicate()
    assert process.returncode != 0

    run = json.loads(lakefeed("runs", run["id"], "--json").stdout)
    assert run["status"] == "Interrupted"
    assert [item["status"] for item in run["items"]] == ["Succeeded", "Interrupted", "Pending"]
    assert [json.loads(read(path))["latitude"] for path in paths("raw")] == [float(DELHI)]
    open_meteo.asked.clear()
    assert lakefeed("rerun", run["id"]).returncode == 0
    assert (open_meteo.latitudes(), len(paths("raw"))) == ([MUMBAI, BANGALORE], 3)


def test_with_no_network_it_says_so(lakefeed, monkeypatch):
    monkeypatch.setenv("RETRY_SECONDS", "1")
    done = lakefeed("run", "weather")
    assert done.returncode == 1
    assert "Check the network" in done.stdout
    assert done.stderr.count("Trying again") == 1


def test_list(lakefeed):
    weather = {p["name"]: p for p in json.loads(lakefeed("list", "--json").stdout)}["weather"]
    assert weather["next_run"].endswith("T00:30:00Z")
    shown = lakefeed("list", "weather").stdout
    assert "06:00 IST" in shown
    assert "Days in each file" in shown


def test_init_is_safe_to_repeat(storage, lakefeed):
    assert [lakefeed("init").returncode for _ in range(2)] == [0, 0]
    assert stores.tables().exists(ledger.RUNS_TABLE)


def test_init_makes_only_the_containers_that_enabled_pipelines_name(lakefeed):
    Path("pipelines.toml").write_text("""
        samples = false
        [drop]
        uses = "copy"
        watch = "inbox/sales"
        params = { target = "sql:dw/Sales", archive = "lake:archive/sales" }
        [tables]
        uses = "json_to_csv"
        params = { source = "/landing/*.json" }
        [orders]
        uses = "rest_copy"
        params = { api = "shop", path = "orders", target = "orders/{run_date}.csv" }
        [export.steps.each]
        uses = "copy"
        for_each = ["a", "b"]
        source = "lake:{item}-in/rows.csv"
        target = "lake:exports/{item}.csv"
        [off]
        uses = "copy"
        enabled = false
        params = { source = "lake:unused/a.csv", target = "lake:unused/b.csv" }
    """)
    made = lakefeed("init")
    assert (made.returncode, "in error" in made.stderr) == (0, False)
    containers = sorted(path.name for path in (settings.home() / "lake").iterdir())
    assert containers == ["archive", "cleansed", "exports", "inbox", "landing", "orders"]


def test_the_demo_keeps_to_its_own_folder(lakefeed, monkeypatch):
    monkeypatch.setenv("LAKE_STORAGE", "the user's real lake")
    monkeypatch.setenv("SQL_CONNECTION", "the user's real server")
    Path("pipelines.toml").write_text("[weather]\nparams = { cities = [] }")
    Path("lakefeed-demo").mkdir()
    Path("lakefeed-demo/mine.txt").touch()
    assert lakefeed("demo").returncode == 2
    Path("lakefeed-demo/mine.txt").unlink()

    done = lakefeed("demo")
    assert (done.returncode, "made up" in done.stdout, settings.home().exists()) == (0, True, False)
    lake = Path("lakefeed-demo/lake")
    landed = [file.relative_to(lake).as_posix() for file in lake.rglob("*.*")]
    assert sum(path.startswith("raw/weather/") for path in landed) == 3
    assert sum(path.startswith("cleansed/adf/") for path in landed) == 4
    assert all(path in done.stdout for path in landed)
    orders = [len(file.read_text().splitlines()) - 1 for file in lake.glob("raw/orders/*.csv")]
    assert sorted(orders) == [5, 120]
    invoices = [pq.read_metadata(file).num_rows for file in sorted(lake.glob("raw/invoices/*"))]
    assert (invoices, len(list(lake.glob("raw/partner/done/*.csv")))) == ([200, 3], 3)
    assert re.search(r"007 .*2025-03-17 .*1234\.5(?s:.*)012 .*SPRING", done.stdout)


def test_copy_sends_postgres_a_whole_number(lakefeed, new_connection):
    db = new_connection("postgres")
    db.script("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    done = lakefeed("copy", db.at("t"), "lake:raw/t.csv", "-p", "watermark=id")
    assert done.returncode == 0, done.stdout
    assert [read(path).split() for path in paths("raw")] == [[b"id", b"1", b"2"]]
