import os
import subprocess
import sys
from datetime import datetime
from itertools import islice
from pathlib import Path

import pytest
from azure.functions.timer import TimerRequest

from infra import subscribe
from shared import settings
from shared.monitor.overview import overviews
from shared.runs import catalog, ledger
from shared.scheduling.pausing import set_paused
from tests.support.factories import activity, pipeline, set_to, write_factory
from tests.support.helpers import put

NAME = "Load sales / EU"
ECHO = pipeline(
    set_to("seen", "@{pipeline().TriggerName} @{pipeline().parameters.given}"),
    parameters={"given": "String"},
    variables={"seen": "String"},
    folder={"name": "Sales/Daily"},
)


def trigger(kind, given, state="Started", **options):
    target = {"pipelineReference": {"referenceName": NAME}, "parameters": {"given": given}}
    targets = {"pipeline": target} if kind == "TumblingWindowTrigger" else {"pipelines": [target]}
    return {"type": kind, "runtimeState": state, "typeProperties": options} | targets


def schedule(frequency, interval=1, start="2027-01-01T06:30:00", state="Started", **more):
    recurrence = {"frequency": frequency, "interval": interval, "startTime": start} | more
    return trigger("ScheduleTrigger", "@trigger().scheduledTime", state, recurrence=recurrence)


def windows(**more):
    edges = "@{trigger().outputs.windowStartTime} @{trigger().outputs.windowEndTime}"
    every = {"frequency": "Hour", "interval": 1, "startTime": "2020-01-01T00:00:00Z"}
    return trigger("TumblingWindowTrigger", edges, **every, **more)


def files(**more):
    path = "@{triggerBody().folderPath}|@{triggerBody().fileName}"
    wanted = {"blobPathBeginsWith": "/raw/blobs/in/s", "blobPathEndsWith": ".csv"}
    events = {"events": ["Microsoft.Storage.BlobCreated"], "ignoreEmptyBlobs": True}
    return trigger("BlobEventsTrigger", path, **wanted | events | more)


@pytest.fixture
def tick(scratch, host, monkeypatch):
    """Ticks at a UTC time, and gives what the new runs saw, oldest first."""
    told = set()

    def at(moment=None):
        if moment:
            start, began = datetime.fromisoformat(f"{moment}Z"), datetime.now()
            monkeypatch.setattr(settings, "now", lambda: start + (datetime.now() - began) / 10)
        host.invoke("tick", TimerRequest())
        host.wait_until_idle()
        new = [run for run in ledger.list_runs(NAME) if run.id not in told]
        told.update(run.id for run in new)
        return [scratch.variables(run)["seen"].replace(":00.0000000Z", "") for run in new[::-1]]

    return at


@pytest.mark.parametrize(
    ("given", "times"),
    [
        (schedule("Minute", 7), "01-01T06:30 01-01T06:37 01-01T06:44"),
        (schedule("Hour", 5, schedule={"minutes": [45]}), "01-01T06:45 01-01T11:45 01-01T16:45"),
        (schedule("Day", 2, endTime="2027-01-04T00:00:00Z"), "01-01T06:30 01-03T06:30"),
        (schedule("Day", schedule={"hours": [5, 17]}), "01-01T17:30 01-02T05:30 01-02T17:30"),
        (schedule("Day", schedule={"minutes": [15]}), "01-01T07:15 01-01T08:15 01-01T09:15"),
        (
            schedule("Week", 3, schedule={"weekDays": ["Monday", "Saturday"]}),
            "01-02T06:30 01-18T06:30 01-23T06:30",
        ),
        (schedule("Month", schedule={"monthDays": [-1]}), "01-31T06:30 02-28T06:30 03-31T06:30"),
        (
            schedule(
                "Month", schedule={"monthlyOccurrences": [{"day": "Friday", "occurrence": -1}]}
            ),
            "01-29T06:30 02-26T06:30 03-26T06:30",
        ),
        (
            schedule("Day", start="2027-03-27T06:00:00", timeZone="W. Europe Standard Time"),
            "03-27T05:00 03-28T04:00 03-29T04:00",
        ),
    ],
)
def test_the_times_of_a_schedule(given, times):
    write_factory({NAME: ECHO}, trigger={"T": given})
    coming = (
        catalog.pipeline(NAME).triggers[0].occurrences(datetime.fromisoformat("2026-06-01T00Z"))
    )
    assert " ".join(f"{moment:%m-%dT%H:%M}" for moment in islice(coming, 3)) == times


def test_each_started_trigger_runs_its_pipeline_once_for_each_time(storage, tick):
    stopped = schedule("Minute", state="Stopped")
    write_factory({NAME: ECHO}, trigger={"A": schedule("Day"), "B": schedule("Hour"), "C": stopped})
    assert tick("2027-01-02T06:00") == []
    assert sorted(tick("2027-01-02T06:30")) == ["A 2027-01-02T06:30", "B 2027-01-02T06:30"]
    assert tick("2027-01-02T06:31") == []
    assert tick("2027-01-02T08:45") == ["B 2027-01-02T07:30", "B 2027-01-02T08:30"]


def test_the_time_while_a_schedule_is_paused_or_stopped_is_not_caught_up(tick):
    write_factory({NAME: ECHO}, trigger={"T": schedule("Hour")})
    tick("2027-01-02T06:00")
    set_paused(NAME.lower(), True)
    assert tick("2027-01-02T07:00") == []
    set_paused(NAME, False)
    assert tick("2027-01-02T09:00") == []
    write_factory({NAME: ECHO}, trigger={"T": schedule("Hour", state="Stopped")})
    assert tick("2027-01-02T10:00") == []
    write_factory({NAME: ECHO}, trigger={"T": schedule("Hour")})
    assert tick("2027-01-02T12:00") + tick("2027-01-02T12:30") == ["T 2027-01-02T12:30"]


def test_no_window_is_dropped_by_a_pause_or_a_long_outage(tick, monkeypatch):
    monkeypatch.setattr("shared.scheduling.claims.MAX_MISSED", 2)
    write_factory({NAME: ECHO}, trigger={"W": windows(delay="00:10:00")})
    assert tick("2027-01-02T06:05") == []
    assert tick("2027-01-02T06:10") == ["W 2027-01-02T05:00 2027-01-02T06:00"]
    set_paused(NAME, True)
    assert tick("2027-01-02T08:00") == []
    set_paused(NAME, False)
    seen = tick("2027-01-02T09:15") + tick("2027-01-02T09:30")
    assert seen == [f"W 2027-01-02T0{h}:00 2027-01-02T0{h + 1}:00" for h in (6, 7, 8)]


def test_each_new_file_starts_a_run_and_older_files_start_none(tick):
    write_factory({NAME: ECHO}, trigger={"F": files()})
    for path in ("raw/in/stale.csv", "raw/in/sales/a.csv", "raw/in/other.csv", "raw/in/s.txt"):
        put(path, b"a\n")
    put("raw/in/short.csv", b"")
    os.utime(settings.home() / "lake/raw/in/stale.csv", (1e9, 1e9))
    assert tick() == ["F raw/in/sales|a.csv"]
    assert tick() == []


@pytest.mark.parametrize(("ending", "fired"), [("", "a.csv"), ("_SUCCESS", "_SUCCESS")])
def test_a_marker_starts_a_run_only_if_the_ending_names_it(tick, monkeypatch, ending, fired):
    monkeypatch.setenv("MARKER_FILES", "lake:raw/in/_SUCCESS, lake:raw/in/{name}.ok")
    trigger = files()
    trigger["typeProperties"]["blobPathEndsWith"] = ending
    write_factory({NAME: ECHO}, trigger={"F": trigger})
    for name in ("a.csv", "a.csv.ok", "_SUCCESS"):
        put(f"raw/in/sales/{name}", b"a\n")
    assert tick() == [f"F raw/in/sales|{fired}"]


def test_the_app_has_a_function_for_each_trigger_and_event_grid_is_told():
    write_factory(
        {NAME: ECHO}, trigger={"New file": files(), "T": schedule("Hour", start="2020-01-01T00:07")}
    )
    script = (
        "from local.functions import *; print({n: f.trigger for n, f in load_functions().items()})"
    )
    found = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    [watch] = subscribe.watches(Path("pipelines.toml"), "app")
    assert watch["subject"] == "/blobServices/default/containers/raw/blobs/in/"
    assert f"'{watch['function']}'" in found.stdout
    assert "'raw/in/{name}'" in found.stdout
    assert "0 7,22,37,52 * * * *" in found.stdout


def test_what_cannot_run_is_listed_in_error_and_stops_nothing_else(tick):
    flow = pipeline(activity("Flow", "ExecuteDataFlow"), folder={"name": "Old"})
    chained = windows(dependsOn=[{"type": "SelfDependencyTumblingWindowTriggerReference"}])
    write_factory({NAME: ECHO, "Flows": flow}, trigger={"T": schedule("Day"), "W": chained})
    shown = {each.name: each for each in overviews()}
    assert (shown[NAME].folder, shown[NAME].error) == ("Sales/Daily", None)
    assert shown[NAME].triggers == ["T: every day from 2027-01-01 06:30 in UTC"]
    assert shown["Flows"].folder == "Old"
    assert "Flow: the activity type ExecuteDataFlow is not supported." in shown["Flows"].error
    assert "typeProperties.dependsOn is not supported" in shown["trigger W"].error
    assert tick("2027-01-02T06:30") == ["T 2027-01-02T06:30"]
