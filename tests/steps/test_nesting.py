"""Branches, loop bodies and child runs."""

import json
import threading
import time
from collections import Counter
from dataclasses import replace

import pytest

from activities.job import Outcome
from local.run_views import show_run
from shared.runs import ledger
from tests.steps.support import Anything, running, statuses, steps
from tests.support.helpers import items


def test_branches_run_side_by_side_and_the_next_step_waits_for_all(storage, app):
    together = threading.Barrier(3, timeout=60)
    app.behave = {name: lambda job: together.wait() * 0 for name in ("one", "check a", "many c")}

    def flow(run):
        listed = yield from run.list(app.list)
        ends = yield from run.parallel(
            one=run.call(app.do, what="one"),
            two=run.call(app.export, key="a"),
            many=run.for_each(listed, app.do, 1, what="many"),
        )
        yield from run.call(app.do.options(name="last"), what="last", value=ends)

    run = app.run(flow)
    assert (run.status, app.done[-1]) == ("Succeeded", "last")
    assert steps(run)["last"].output == {"one": 0, "two": {"key": "a"}, "many": 0}
    assert steps(run)["last"].after == ["one", "two", "many"]
    assert {"two/copy", "two/check", "many[c]"} < steps(run).keys()


def test_a_failed_branch_lets_the_others_end_and_is_rerun_alone(app):
    def flow(run):
        yield from run.parallel(a=run.call(app.export, key="a"), b=run.call(app.export, key="b"))
        yield from run.call(app.do, what="last")

    app.broken, app.behave = {"check a"}, {"copy b": lambda job: time.sleep(0.2)}
    failed = app.run(flow)
    assert (failed.error, sorted(app.done)) == (
        "a: Can't check a.",
        ["check b", "copy a", "copy b"],
    )
    again = app.rerun(failed)
    assert (again.status, app.done, statuses(again)["b"]) == (
        "Succeeded",
        ["check a", "last"],
        "Reused",
    )


def test_a_body_of_several_steps_is_rerun_from_the_step_that_failed(storage, app, capsys):
    def flow(run):
        app.failed = yield from run.for_each((yield from run.list(app.list)), app.export, 2)

    app.broken = {"check b"}
    app.behave = {f"copy {k}": lambda job: Outcome(rows_read=2, rows_written=2) for k in "abc"}
    failed = app.run(flow)
    assert (failed.error, failed.rows_written) == ("1 of 3 items failed.\nb: Can't check b.", 6)
    assert app.failed == 1
    again = app.rerun(failed)
    assert (app.done, list(items(again)), again.rows_written) == (["check b"], ["b"], 0)
    assert steps(again)["export"].rows_written == 6
    show_run(again)
    assert capsys.readouterr().out.splitlines()[5:8] == [
        "    Succeeded b; rows: 2 read, 2 written",
        "      Reused copy; rows: 2 read, 2 written",
        "      Succeeded check",
    ]
    show_run(again, as_json=True)
    shown = json.loads(capsys.readouterr().out)
    assert [each["path"] for each in shown["steps"]][:5] == [
        "keys",
        "export",
        "export[a]",
        "export[a]/copy",
        "export[a]/check",
    ]
    assert [each["id"] for each in shown["chain"]] == [failed.id, again.id]


def test_loops_nest(app):
    def flow(run):
        app.failed = yield from run.for_each((yield from run.list(app.list)), app.each_pair, 3)

    app.broken = {"b c"}
    failed = app.run(flow)
    assert (len(set(app.done)), app.failed) == (8, 1)
    assert statuses(failed)["each_pair[b]/do[c]"] == statuses(failed)["each_pair[b]"] == "Failed"
    assert (app.rerun(failed).status, app.done) == ("Succeeded", ["b c"])


@pytest.mark.parametrize("how", ["by name", "as a function"])
def test_a_failed_child_stops_what_follows_and_a_rerun_finishes_it(app, reload, how):
    app.child, table = reload

    def flow(run):
        yield from run.pipeline("child") if how == "by name" else app.call_child(run, Anything())
        yield from run.call(app.do, what="procedure")

    failed = app.run(flow)
    child = ledger.get_run(steps(failed)["child"].child)
    assert (failed.status, child.parent, "procedure" in app.done) == ("Failed", failed.id, False)
    assert child.id in failed.error
    again = app.rerun(failed)
    assert (app.done, sorted(table)) == (["load b", "procedure"], ["a", "b", "c"])
    assert ledger.get_run(steps(again)["child"].child).rerun_of == child.id
    assert (statuses(app.rerun(again))["child"], app.done) == ("Reused", [])


def test_a_child_that_cannot_start_fails_its_step(app):
    def wrong(run):
        yield from run.pipeline("child", lable="x")

    def endless(run):
        yield from run.pipeline("parent")

    assert "did you mean label?" in steps(app.run(wrong))["child"].error
    assert app.run(endless).status == "Failed"
    assert "Does one run itself?" in running().error


def test_a_cancel_reaches_the_child(app):
    def child(run):
        yield from run.for_each((yield from run.list(app.list)), app.do, 1, what="load")

    def flow(run):
        yield from run.pipeline("child")

    app.child, app.behave = child, {"load a": lambda job: ledger.cancel_run(running().id).id}
    assert (app.run(flow).status, app.done) == ("Cancelled", ["load a"])
    assert next(ledger.list_runs("child")).status == "Cancelled"


def test_every_activity_of_a_whole_pipeline_may_run_twice(storage, app, reload):
    for name, real in list(app.functions.items()):
        if real.trigger["type"] == "activityTrigger":
            app.functions[name] = replace(real, call=lambda call, f=real.call: f(call) and f(call))

    def flow(run):
        listed = yield from run.list(app.list)
        yield from run.parallel(a=run.for_each(listed, app.each_pair, 2), b=run.pipeline("child"))

    app.child, app.broken, app.keys = reload[0], set(), "ab"
    assert (app.run(flow).status, len(app.done)) == ("Succeeded", 7)
    assert set(Counter(app.done).values()) == {1}
