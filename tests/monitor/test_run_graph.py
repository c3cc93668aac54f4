"""A run as a graph, and what an open step shows."""

import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from shared import settings
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.ledger.model import position, step_position
from tests.monitor.runs import box, opened, row, status, tile, visit
from tests.support import format_1
from tests.support.factories import (
    activity,
    execute,
    expression,
    fail,
    pipeline,
    set_to,
    wait,
    write_factory,
)
from tests.support.helpers import put
from tests.support.open_meteo import DELHI

NIGHTLY = """
[nightly.steps.export]
uses = "copy"
for_each = ["orders", "lost", "stock"]
source = "lake:raw/{item}.csv"
target = "lake:out/{item}.csv"

[nightly.steps.mart]
uses = "wait"
seconds = 0

[nightly.steps.tell]
uses = "wait"
seconds = 0
after = ["export"]
on = "failure"
"""
CHILD_FIRST = """
[p.steps.first]
uses = "weather"

[p.steps.then]
uses = "wait"
seconds = 0
"""
ORDERS = """
[orders]
uses = "copy"

[orders.params]
source = "lake:raw/orders/*.csv"
target = "table:orders"
key = "id"
watermark = "id"
expect = { min_rows = 2, not_null = ["name"] }
"""


def test_a_failed_loop_opens_at_its_failure_and_the_address_keeps_the_place(
    storage, page, api, run
):
    Path("pipelines.toml").write_text(NIGHTLY)
    put("raw/orders.csv", "id\n1\n2\n")
    put("raw/stock.csv", "id\n3\n")
    failed = run("nightly")
    visit(page, api, failed.id)
    expect(box(page, "export")).to_contain_text("Failed · 2 / 3 done")
    expect(box(page, "mart")).to_contain_text("Skipped")
    expect(box(page, "tell")).to_contain_text("Succeeded")
    expect(page.locator(".arrow.failure")).to_have_text("on failure")
    error = next(ledger.list_items(failed.id, Status.FAILED)).error
    assert "raw/lost.csv" in error
    expect(opened(page, "export").locator(".item").first).to_contain_text("lost")
    expect(opened(page, "lost")).to_contain_text(error.removeprefix("export[lost]/copy: "))

    row(page, "orders").click()
    expect(opened(page, "orders").locator(".scroller td")).to_have_text(["1", "2"])
    page.get_by_role("button", name="List and timeline").click()
    page.reload()
    expect(opened(page, "orders")).to_contain_text("lake:out/orders.csv")
    expect(row(page, "tell")).to_contain_text("after export (on failure)")
    expect(row(page, "export").locator(".track .Failed")).to_be_visible()
    expect(box(page, "export")).to_have_count(0)


def test_boxes_change_as_the_run_goes_and_a_child_in_python_opens_in_place(page, api, open_meteo):
    Path("pipelines.toml").write_text(CHILD_FIRST)
    release = threading.Event()
    open_meteo.script[DELHI] = [lambda: release.wait(30) and None]
    run_id = api.start("p")["id"]
    visit(page, api, run_id)
    expect(box(page, "first")).to_contain_text("Running")
    expect(box(page, "then")).to_contain_text("Pending")
    box(page, "first").click()
    child = opened(page, "first")
    expect(child.locator(".box strong")).to_have_text(
        ["weather_lanes", "plan_weather", "land_weather"]
    )
    expect(child.locator(".arrow")).to_have_count(2)
    expect(box(child, "land_weather")).to_contain_text("Running · 2 / 3 done")
    release.set()
    expect(box(page, "then")).to_contain_text("Succeeded")
    expect(box(page, "first")).to_be_focused()
    child_id = ledger.get_item(run_id, step_position("", "first")).child
    expect(child.get_by_role("link", name=child_id)).to_be_visible()


def test_a_copy_shows_its_parts_types_watermark_and_expectations(page, api, run):
    Path("pipelines.toml").write_text(ORDERS)
    put("raw/orders/1.csv", "id,name\n1,a\n2,b\n")
    run("orders")
    put("raw/orders/2.csv", "id,name,paid\n3,c,true\n")
    put("raw/orders/3.csv", "id,name,paid\n4,d,false\n")
    second = run("orders")
    [step] = ledger.list_items(second.id)
    assert step.output["expectations"] == {"min_rows": None, "not_null": None}
    visit(page, api, second.id)
    copy = opened(page, "copy")
    expect(page.locator(".box")).to_have_count(1)
    expect(copy.locator(".item", has_text=".csv").last).to_contain_text("3.csv")
    expect(copy.locator(".types li").last).to_have_text(f"paid {step.output['types']['paid']} new")
    expect(copy.locator(".facts", has_text="left at").locator("dd")).to_have_text(
        [step.output["since"], "4"]
    )
    expect(copy.locator(".verdicts li")).to_have_text(["Met min_rows", "Met not_null"])
    expect(copy).to_contain_text("1 attempt")
    expect(copy).to_contain_text("targettable:orders")

    put("raw/orders/4.csv", "id,name,paid\n5,,true\n6,f,true\n")
    visit(page, api, run("orders").id)
    expect(page.locator(".verdicts li")).to_have_text(
        ["Met min_rows", "Not met not_null name is empty in 1 row."]
    )


def test_a_factorys_run_shows_its_mocks_handled_failures_and_branches(page, api, scratch):
    branch = activity(
        "Any?",
        "IfCondition",
        ["Look"],
        expression=expression("@greater(activity('Look').output.count, 0)"),
        ifTrueActivities=[fail("Try"), wait("Recover", {"Try": "Failed"})],
        ifFalseActivities=[wait("Nothing")],
    )
    rounds = activity(
        "Poll", "Until", ["Any?"], expression=expression("@equals(1, 1)"), activities=[wait("Nap")]
    )
    steps = (
        activity("Look", "Lookup", firstRowOnly=False),
        branch,
        rounds,
        execute("Call", "child", ["Poll"]),
    )
    write_factory({"p": pipeline(*steps), "child": pipeline(wait("A"), wait("B", ["A"]))})
    ended = scratch.run_adf("p", mock={"Look": {"count": 7}})
    assert (ended.status, ended.mocked) == ("Succeeded", ["Look"])
    visit(page, api, ended.id)
    expect(page.locator("h1 .badge")).to_have_text(["Succeeded", "Mocked"])
    expect(box(page, "Look")).to_contain_text("Mocked")
    box(page, "Look").click()
    expect(opened(page, "Look").locator(".facts")).to_have_text(["firstRowOnlyfalse", "count7"])
    box(page, "Any?").click()
    expect(opened(page, "Any?").locator(".box strong")).to_have_text(["Try", "Recover"])
    expect(box(page, "Try")).to_contain_text("Failed, handled")
    box(page, "Poll").click()
    expect(opened(page, "round 1")).to_contain_text("Nap")
    box(page, "Call").click()
    expect(opened(page, "Call").locator(".box strong")).to_have_text(["A", "B"])


@pytest.mark.parametrize("kind", ["SetVariable", "Until"])
def test_a_failed_expression_is_shown_with_its_part_and_no_secret_is(page, api, scratch, kind):
    text = "@equals(1, int(pipeline().parameters.key))"
    broken = {
        "SetVariable": set_to("n", expression(text), ["Set v"], name="Bad"),
        "Until": activity(
            "Bad", "Until", ["Set v"], expression=expression(text), activities=[wait("Nap")]
        ),
    }
    steps = set_to("v", expression("@pipeline().parameters.key")), broken[kind]
    declared = {"parameters": {"key": "SecureString"}, "variables": {"v": "String", "n": "Boolean"}}
    write_factory({"p": pipeline(*steps, **declared)})
    failed = scratch.run_adf("p", {"key": "open-sesame-42"})
    stored = ledger.get_item(failed.id, step_position("", "Bad")).expression
    assert (stored.text, stored.part) == (text, "int(pipeline().parameters.key)")
    visit(page, api, failed.id)
    expect(page.locator(".expression")).to_have_text(text)
    expect(page.locator(".expression mark")).to_have_text(stored.part)
    box(page, "Set v").click()
    expect(opened(page, "Set v")).to_contain_text("***")
    shown = api.get(f"runs/{failed.id}/graph", open=step_position("", "Set v")).text
    assert "sesame" not in shown + page.content()
    assert "sealed:" not in shown


@pytest.fixture
def old_stores():
    format_1.restore("http://127.0.0.1:1")


def test_a_run_of_the_released_version_shows_its_items(old_stores, page, api):
    old = next(run for run in ledger.list_runs("weather", Status.FAILED))
    visit(page, api, old.id)
    expect(page.locator(".item")).to_have_count(len(list(ledger.list_items(old.id))))
    expect(page.locator(".item .badge").first).to_have_text("Failed")
    expect(page.get_by_role("button", name="Graph")).to_be_hidden()
    assert api.get(f"runs/{old.id}/rerun").json()["steps"][0]["fates"][0]["items"] == 1


def long_run(failed):
    record = RunRecord(id="r", pipeline="p", trigger="http", started=settings.now(), stores={})
    ledger.insert_run(record, {})
    loop = Item(position=step_position("", "each"), key="each", path="each", kind="loop", loop=1)
    items = (
        Item(position=position(1, n), key=f"n{n}", path=f"each[n{n}]", parent="each")
        for n in range(10_000)
    )
    ledger.insert_items("r", [loop.model_copy(update={"status": Status.RUNNING}), *items])
    set_status(failed, Status.FAILED)


def set_status(number, to):
    ledger.update_item("r", position(1, number), lambda old: old.model_copy(update={"status": to}))


def test_a_long_loop_comes_a_page_at_a_time_and_page_two_outlasts_its_changes(page, api):
    long_run(failed=9_999)
    assert len(api.get("runs/r/graph").content) < 30_000
    visit(page, api, "r")
    expect(page.locator(".item")).to_have_count(50)
    expect(page.locator(".item").first).to_contain_text("n9999")
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.locator(".item").first).to_contain_text("n49")
    for number in range(60):
        set_status(number, Status.SUCCEEDED)
    expect(page.locator(".item .badge").first).to_have_text("Succeeded")
    expect(page.get_by_role("button", name="Next")).to_be_focused()
    expect(tile(page, "Items done")).to_have_text("60 / 10,000")
    page.reload()
    expect(page.get_by_text("51–100 of 10,000")).to_be_visible()
    page.get_by_role("button", name="Succeeded 60").click()
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.locator(".item")).to_have_count(10)
    expect(page.get_by_role("button", name="Next")).to_be_focused()
    expect(status(page)).to_have_text("Running")


def test_a_copy_pipeline_is_one_step_with_the_parameters_that_are_set(api, run):
    Path("pipelines.toml").write_text(ORDERS)
    put("raw/orders/1.csv", "id,name\n1,a\n2,b\n")
    shown = api.get(f"runs/{run('orders').id}/graph").json()
    assert [box["label"] for box in shown["levels"][0]["boxes"]] == ["step"]
    assert shown["parameters"].keys() == {
        "source",
        "target",
        "key",
        "watermark",
        "expect",
        "run_date",
    }
