"""A sender pauses at the end of a line, and only its marker file says when it has finished."""

import json
import os
import time
from pathlib import Path

import pytest
from azure.functions.timer import TimerRequest
from azure.storage.blob import BlobClient

from local.checks import findings
from local.functions import load_triggers
from shared import settings, stores
from shared.lake import find
from shared.runs import ledger
from tests.support.adf_copies import text as delimited
from tests.support.adf_copies import write_copy
from tests.support.file_stores import contents
from tests.support.helpers import paths, put, read


def send(path, text="", seconds_ago=0):
    (file := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    os.utime(file, (time.time() - seconds_ago,) * 2)


def in_lake(path):
    return settings.home() / "lake" / path


@pytest.fixture
def markers(monkeypatch):
    return lambda text: monkeypatch.setenv("MARKER_FILES", text)


def test_each_day_s_upload_waits_for_its_own_marker_and_for_nothing_else(run, add_store, markers):
    add_store("sftp", SETTLE_SECONDS="20")
    markers("lake:raw/spark/_SUCCESS, files:Partner/in/{stem}.ok")
    given = {"source": "files:partner/in", "target": "lake:cleansed/all.csv"}
    send("partner/in/a.csv", "id,qty\n1,10\n", 90_000)
    assert "no marker in/a.ok" in run("copy", **given).error
    send("partner/in/a.ok", "1 row", 89_000)
    ended = run("copy", **given)
    assert (ended.rows_written, "passed over" in ended.model_dump_json()) == (1, False)
    send("partner/in/a.csv", "id,qty\n2,20\n", 100)
    assert "in/a.ok is older" in run("copy", **given).error
    send("partner/in/a.csv", "id,qty\n2,20\n3,3")
    send("partner/in/a.ok")
    assert run("copy", **given).error is None
    assert read("cleansed/all.csv") == b"id,qty\r\n2,20\r\n3,3\r\n"


EVENTS = json.dumps({"events": [{"process": "a", "start_time": "2027-01-31T06:00:00Z"}]})


@pytest.mark.parametrize("pipeline", ["json_to_csv", "events"])
def test_every_reader_waits_and_none_reads_the_marker(run, markers, pipeline):
    markers("lake:raw/in/{stem}_ready.json")
    put("raw/in/a.json", EVENTS)
    assert "no marker raw/in/a_ready.json" in run(pipeline, source="raw/in").error
    put("raw/in/a_ready.json", EVENTS)
    ended = run(pipeline, source="raw/in")
    assert (ended.error, ended.rows_written) == (None, 1)


def test_so_does_a_factory(scratch, markers):
    markers("lake:raw/in/{name}.ok")
    source = delimited("")
    source["typeProperties"]["location"] |= {"container": "raw", "folderPath": "in"}
    write_copy(source, delimited("out/all.csv"))
    put("raw/in/a.csv", "n\n1\n")
    assert "no marker raw/in/a.csv.ok" in scratch.run_adf("Main").error
    put("raw/in/a.csv.ok", "n\n2\n")
    ended = scratch.run_adf("Main")
    assert (ended.error, ended.rows_written) == (None, 1)


def test_a_job_s_marker_stands_for_all_its_partitions(markers, monkeypatch):
    markers("lake:raw/spark/_SUCCESS")
    lake, names = stores.lake(), ["raw/spark/monday/a=1/0.csv", "raw/spark/monday/a=2/0.csv"]
    put(names[0], "n\n1\n")

    def ends_meanwhile(*arguments, listing=lake.list):
        found = list(listing(*arguments))
        if len(found) == 1:
            put(names[1], "n\n2\n")
            put("raw/spark/monday/_SUCCESS", "")
        return found

    monkeypatch.setattr(lake, "list", ends_meanwhile)
    assert [file.path for file in find(lake, "raw/spark")] == names


@pytest.mark.parametrize(
    ("step", "target"),
    [
        ('"move"', "files:partner/next/"),
        ('"copy"\narchive = "files:partner/old/"', "lake:raw/next/"),
    ],
)
def test_a_file_takes_its_marker_along_and_our_own_gets_one(
    scratch, add_store, markers, step, target
):
    store = add_store("sftp")
    markers(f"files:partner/in/{{name}}.ok, {target}_SUCCESS")
    Path("pipelines.toml").write_text(
        f'[p.steps.get]\nuses = {step}\nsource = "files:partner/in"\ntarget = "{target}"\n'
        f'[p.steps.load]\nuses = "copy"\nsource = "{target}"\ntarget = "lake:cleansed/a.jsonl"\n'
        f'[p.steps.tidy]\nuses = "delete"\nsource = "{target}"'
    )
    send("partner/in/a.csv", "n\n1\n", 100)
    send("partner/in/a.csv.ok")
    ended = scratch.run("p")
    assert (ended.error, read("cleansed/a.jsonl")) == (None, b'{"n":1}\n')
    assert (contents(store).keys() - {"old/a.csv"}, paths("raw")) == (set(), [])


def test_a_delete_after_a_copy_takes_the_markers_that_it_saw(scratch, markers):
    markers("lake:raw/in/{stem}.ok")
    Path("pipelines.toml").write_text(
        '[p.steps.load]\nuses = "copy"\nsource = "lake:raw/in"\ntarget = "lake:cleansed/a.jsonl"\n'
        '[p.steps.tidy]\nuses = "delete"\nsource = "lake:raw/in"'
    )
    put("raw/in/a.csv", "n\n1\n")
    put("raw/in/a.ok", "")
    assert (scratch.run("p").error, paths("raw")) == (None, [])


WATCHES = {
    "copy": 'params = { target = "lake:cleansed/all.csv" }',
    "json_to_csv": 'params = { target = "cleansed/out" }',
}


@pytest.mark.parametrize("uses", WATCHES)
def test_a_marker_that_lands_long_after_a_watched_file_gets_it_loaded(host, markers, uses):
    def after(function, trigger):
        host.invoke(function, trigger)
        host.wait_until_idle()
        return [run.status for run in ledger.list_runs()][::-1]

    markers("lake:raw/in/{name}.ok")
    Path("pipelines.toml").write_text(
        f'samples = false\n[p]\nuses = "{uses}"\nwatch = "raw/in"\n{WATCHES[uses]}'
    )
    host.functions = {**host.functions, **load_triggers()}
    send(in_lake("raw/in/a.jsonl"), '{"n":1}\n', 3600)
    assert [after("tick", TimerRequest()) for _ in range(2)] == [["Failed"]] * 2
    put("raw/in/a.jsonl.ok", "")
    landed = BlobClient("http://127.0.0.1/a", "raw", "in/a.jsonl.ok")
    assert after("p_blob", landed) == after("tick", TimerRequest()) == ["Failed", "Succeeded"]
    assert read(*paths("cleansed")) == b"n\r\n1\r\n"


MISTAKES = [
    *("raw/in/{name}.ok", "lake:raw/in/", "lake:raw/in/{nmae}.ok", "lake:raw/in/{name}"),
    *("lake:raw/in/*.ok", "lake:raw", "lake:Raw/_SUCCESS", "files:bnak/{name}.ok"),
    *("lake:raw/{run_date}/_SUCCESS", "lake:raw/a/_SUCCESS;lake:raw/in/_SUCCESS"),
]


def test_a_mistake_in_the_setting_lets_nothing_load(run, markers):
    send(in_lake("raw/in/a.json"), "[]", 100)
    for mistake in MISTAKES:
        markers(mistake)
        assert f"MARKER_FILES is wrong at {mistake!r}" in run("json_to_csv", source="raw/in").error


def test_check_finds_a_mistake_or_a_misspelt_folder(markers):
    def found(text):
        markers(text)
        every = findings(alert=False, built_in=False)
        return next(each.result for each in every if each.subject == "MARKER_FILES")

    put("raw/in/a.json", "[]")
    given = ("lake:raw/in/{name}.ok", "lake:raw/ni/{name}.ok", MISTAKES[0])
    assert list(map(found, given)) == ["ok", "doubtful", "failed"]
