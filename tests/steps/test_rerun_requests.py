"""When a rerun is refused, and when it must wait."""

import threading
import time

import pytest

from shared import sql
from shared.errors import UsageError
from shared.runs import ledger
from shared.runs.requests import rerun_request
from tests.steps.support import in_background, running
from tests.support.helpers import eventually


def test_an_outdated_rerun_is_refused_unless_forced_and_reruns_form_one_chain(app, reload):
    flow, table = reload
    first = app.run(flow)
    second = app.host.run(rerun_request(first.id))
    with pytest.raises(UsageError, match=f"already been rerun, as {second.id}"):
        rerun_request(first.id)
    app.broken = set()
    later = app.run(flow)
    with pytest.raises(UsageError, match=f"A later run, {later.id}, has succeeded"):
        rerun_request(second.id)
    third = app.rerun(first, force=True)
    assert sorted(table) == ["a", "b", "c"]
    for run in (first, second, third):
        chain = ledger.whole_chain(ledger.get_run(run.id))
        assert [each.id for each in chain] == [first.id, second.id, third.id]


def test_of_two_reruns_at_once_one_is_refused(storage, app, reload):
    failed = app.run(reload[0])
    app.broken, app.done = set(), []
    both = [in_background(app.host.run, r) for r in [rerun_request(failed.id) for _ in "12"]]
    errors = sorted(str(each.exception()) for each in both)
    assert ("already been rerun" in errors[1], errors[0], app.done) == (True, "None", ["load b"])
    assert len(list(ledger.list_runs())) == 2


def test_a_rerun_with_another_database_is_refused(app, monkeypatch):
    def flow(run):
        yield from run.call(app.do, what="load")

    app.broken = {"load"}
    with monkeypatch.context() as production:
        production.setenv("SQL_CONNECTION", "Server=127.0.0.1,1;UID=app;PWD=unused")
        failed = app.run(flow)
    with pytest.raises(UsageError, match=r"stores differ.* SQL Server at 127.0.0.1,1.* SQLite"):
        rerun_request(failed.id)


def test_a_forced_rerun_reuses_nothing_that_went_to_another_store(app, monkeypatch):
    def insert(job):
        with pytest.raises(UsageError), sql.connect("not/a/name"):
            pass

    def flow(run):
        yield from run.parallel(a=run.call(app.do, what="sql"), b=run.call(app.do, what="other"))

    app.behave = {"sql": insert}
    first = app.run(flow)
    monkeypatch.setenv("SQL_CONNECTION", "Server=127.0.0.1,1;UID=app;PWD=unused")
    assert (app.rerun(first, force=True).status, app.done) == ("Succeeded", ["sql"])


def test_a_rerun_waits_for_the_items_that_a_cancel_left_under_way(storage, app):
    began, go_on = threading.Event(), threading.Event()

    def flow(run):
        yield from run.for_each((yield from run.list(app.list)), app.do, 1, what="load")

    app.behave = {"load a": lambda job: began.set() or go_on.wait(60)}
    first = in_background(app.run, flow)
    began.wait(60)
    cancelled = ledger.cancel_run(running().id)
    rerun = in_background(app.host.run, rerun_request(cancelled.id))
    eventually(lambda: running().rerun_of)
    time.sleep(0.3)
    assert app.done == []
    go_on.set()
    assert (first.result().status, rerun.result().status) == ("Cancelled", "Succeeded")
    assert app.done == ["load a", "load b", "load c"]
