"""What commit 266eb34 stored opens whole. tests/format_1/README.md says what the stores hold."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from azure.functions.timer import TimerRequest

from shared import settings, sql, stores
from shared.copy.incremental import legacy_watermarks
from shared.errors import UsageError
from shared.monitor.watermarks import WatermarkChange, change_watermarks, watermarks_of
from shared.runs import ledger
from shared.runs.requests import rerun_request
from shared.runs.run_request import RunRequest
from shared.samples import sql_objects
from shared.samples.institutes.registry import register_institute
from tests.support import format_1
from tests.support.alert_servers import Webhook
from tests.support.fake_api import FakeApi, reply
from tests.support.helpers import items, paths, put, read
from tests.support.open_meteo import BANGALORE

ORDERS = ("api:shop/orders", "lake:raw/orders/orders.csv", "updated")
OLD_MARK = "2025-03-03T09:00:00Z"


@pytest.fixture
def shop(serve, monkeypatch):
    def respond(request):
        if request.path == "/products":
            return reply([{"id": "TEA-1", "unit price": 5.5}])
        return reply([o for o in api.records if o["updated"] > request.args.get("after", "")])

    api = FakeApi()
    api.records = [{"id": n, "updated": f"2025-03-0{n}T09:00:00Z"} for n in (1, 2, 3)]
    api.before, api.url = respond, serve(api)
    monkeypatch.setenv("API__SHOP__URL", api.url)
    return api


@pytest.fixture
def clock(monkeypatch):
    """`clock(days=1)` sets the time to that long after the stores were written."""

    def set_to(**later):
        shift = format_1.MADE_AT + timedelta(**later) - datetime.now(UTC)
        monkeypatch.setattr(settings, "now", lambda: datetime.now(UTC) + shift)

    return set_to


@pytest.fixture(autouse=True)
def old_stores(isolated, storage, shop, clock, monkeypatch):
    monkeypatch.setenv("TIME_ZONE", "UTC")
    format_1.restore(shop.url)
    clock(hours=1)


def latest(pipeline):
    return next(iter(ledger.list_runs(pipeline)))


def tick(host):
    """The runs that it starts, once they have ended."""
    before = {run.id for run in ledger.list_runs()}
    host.invoke("tick", TimerRequest())
    host.wait_until_idle()
    return [run for run in ledger.list_runs() if run.id not in before]


def versions(*folders):
    return {file.path: file.version for each in folders for file in stores.lake().list(each)}


def column(database, query):
    with sql.connect(database) as opened:
        return [value for row in opened.select(query) for value in row.values()]


def change(database, statement):
    with sql.connect(database) as opened, opened.transaction():
        opened.execute(statement)


def test_the_history_and_the_lake_are_whole():
    runs = list(ledger.list_runs())
    assert sorted((run.pipeline, run.trigger, run.status, run.rows_written) for run in runs) == [
        ("events", "sweep", "Succeeded", 2),
        ("institutes", "manual", "Failed", 2),
        ("json_to_csv", "sweep", "Succeeded", 1),
        ("orders", "manual", "Succeeded", 3),
        ("products", "schedule", "Succeeded", 1),
        ("weather", "manual", "Failed", 1),
        ("weather", "rerun", "Failed", 1),
    ]
    rerun, first = ledger.list_runs("weather")
    assert (rerun.rerun_of, ledger.run_parameters(first.id)["days"]) == (first.id, 1)
    assert [item.status for item in items(first).values()] == ["Succeeded", "Failed", "Failed"]
    assert "Not now" in list(items(first).values())[-1].error
    for path, file in format_1.LAKE.items():
        assert read(path).decode() == file["text"]


def test_the_old_failure_reruns_only_its_failed_item(host, open_meteo):
    before = versions("raw/weather", "cleansed/weather")
    assert host.run(rerun_request(latest("weather").id)).status == "Succeeded"
    assert open_meteo.latitudes() == [BANGALORE]
    after = versions("raw/weather", "cleansed/weather")
    assert before.items() < after.items()
    assert ["bangalore" in path for path in after.keys() - before.keys()] == [True, True]


def test_the_old_institutes_run_merges_only_the_institute_that_failed(host):
    change("North", "UPDATE dbo.Institute SET FullName = 'Changed since'")
    sql.server().create("South")
    with sql.connect("South") as south, sql.connect("StagingDB") as staging:
        sql_objects.create_absent(south, ["institute"])
        register_institute(staging, 8, "South")
    assert host.run(rerun_request(latest("institutes").id)).status == "Succeeded"
    assert column("North", "SELECT FullName FROM dbo.Institute") == ["Changed since"]
    assert column("South", "SELECT FullName FROM dbo.Institute") == ["Li Wei"]


def test_no_file_is_run_or_converted_again(host, run):
    before = versions("raw", "cleansed")
    assert tick(host) == []
    assert run("json_to_csv").status == "Succeeded"
    assert versions("raw", "cleansed") == before
    put("raw/Verde/sales.json", '[{"id": "008"}]')
    assert [run.status for run in tick(host)] == ["Succeeded"]
    assert read("cleansed/Verde/sales.csv").decode("utf-8-sig").split() == ["id", "008"]


def test_only_new_events_are_called(run):
    change("StagingDB", "DELETE FROM dbo.Event")  # A repeated call would bring its row back.
    assert run("events").status == "Succeeded"
    assert column("StagingDB", "SELECT Process FROM dbo.Event") == []
    day = json.loads(read("raw/events/day.json"))
    day["events"].append({"process": "new", "start_time": "2025-03-14T02:00:00Z"})
    put("raw/events/day.json", json.dumps(day))
    assert run("events").status == "Succeeded"
    assert column("StagingDB", "SELECT Process FROM dbo.Event") == ["new"]


def test_the_watermark_holds(run, shop):
    shop.records.append({"id": 4, "updated": "2025-03-04T09:00:00Z"})
    assert [run("orders").status, run("orders").status] == ["Succeeded"] * 2
    assert order_ids() == [1, 2, 3, 4]


def test_the_schedule_goes_on_from_its_last_occurrence(host, clock):
    last = datetime.fromisoformat(latest("products").id.removeprefix("products-"))
    clock(days=2, hours=1)
    assert sorted((run.id, run.status) for run in tick(host)) == [
        (f"products-{last + timedelta(days):%Y%m%dT%H%M%SZ}", "Succeeded") for days in (1, 2)
    ]
    [entity] = stores.tables().scan("products")
    assert (entity.row, str(entity.values["unit_price"])) == ("TEA-1", "5.5")


def test_the_owed_alert_is_delivered_once(host, serve, monkeypatch):
    webhook = Webhook(serve)
    monkeypatch.setenv("ALERT_URLS", f"{webhook.url}/hook")
    tick(host)
    tick(host)
    [alert] = webhook.received["/hook"]
    assert [run["id"] for run in alert["runs"]] == [latest("weather").id]
    assert "Not now" in alert["text"]


def order_ids():
    texts = [read(path).decode("utf-8-sig") for path in paths("raw/orders")]
    return sorted(int(row["id"]) for text in texts for row in csv.DictReader(io.StringIO(text)))


def marks():
    shown = ("source", "target", "column", "watermark", "changed_from")
    return [tuple(mark[name] for name in shown) for mark in watermarks_of("orders")]


@pytest.mark.parametrize(
    ("change", "shown", "ids"),
    [
        ({"keep": True}, (OLD_MARK, None), [1, 2, 3, 4, 5]),
        ({"reset": True}, (None, OLD_MARK), [1, 2, 3, 4, 5]),
        ({"set": OLD_MARK}, (OLD_MARK, None), [1, 2, 3, 4, 5]),
        ({"set": "2025-03-05T00:00:00Z"}, ("2025-03-05T00:00:00Z", OLD_MARK), [1, 2, 3, 5]),
    ],
)
@pytest.mark.parametrize("query", [{}, {"status": "any"}])
def test_the_watermark_is_listed_and_moved_before_any_load(run, shop, change, shown, ids, query):
    assert marks() == [(*ORDERS, OLD_MARK, None)]
    change_watermarks("orders", WatermarkChange(**change))
    assert marks() == [(*ORDERS, *shown)]
    for new in ([], [4, 5], []):
        shop.records += [{"id": n, "updated": f"2025-03-0{n}T09:00:00Z"} for n in new]
        assert run("orders", query=query).status == "Succeeded"
    assert order_ids() == ids
    assert marks() == [(*ORDERS, "2025-03-05T09:00:00Z", None)]


@pytest.mark.parametrize(
    ("change", "others"), [("keep", 0), ("reset", 0), ("reset", 1), ("reload", 0)]
)
def test_a_watermark_whose_run_is_purged_doubles_no_row_of_changed_parameters(
    run, shop, change, others
):
    for key, mark in legacy_watermarks.watermarks_in("orders").items():
        mark.run_id = "purged"
        for each in [key, *["orders/of-earlier-parameters"] * others]:
            legacy_watermarks._marks.update(each, lambda _, mark=mark: mark)
    file = Path("pipelines.toml")
    file.write_text(file.read_text().replace('"after"', '"after"\nquery = { status = "any" }'))
    if change != "reload":
        change_watermarks("orders", WatermarkChange(**{change: True}))
    for new in (4, 5):
        shop.records.append({"id": new, "updated": f"2025-03-0{new}T09:00:00Z"})
        assert run("orders", reload=change == "reload" and new == 4).status == "Succeeded"
    assert order_ids() == [1, 2, 3, 4, 5]


def test_the_watermark_of_appended_files_is_not_set_back(run):
    with pytest.raises(UsageError, match="twice"):
        change_watermarks("orders", WatermarkChange(set="2025-03-01T00:00:00Z"))
    assert (run("orders").status, order_ids()) == ("Succeeded", [1, 2, 3])


def test_a_reset_waits_through_a_backfill(host, run, shop):
    change_watermarks("orders", WatermarkChange(reset=True))
    request = RunRequest(pipeline="orders", trigger="backfill", backfill=True)
    assert (host.run(request).status, order_ids()) == ("Succeeded", [1, 2, 3])
    assert marks() == [(*ORDERS, None, OLD_MARK)]
    del shop.records[0]
    assert (run("orders").status, order_ids()) == ("Succeeded", [2, 3])
