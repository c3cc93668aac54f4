"""Web and Azure Function activities, and what they carry: secrets, and work not to repeat."""

import base64
import json
import logging
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

import pytest
import requests
from werkzeug import Request, Response

from local.http_host import http_app
from local.instances import Instance
from shared import settings
from shared.monitor.overview import overviews
from shared.monitor.run_json import whole_run
from shared.runs import catalog, ledger
from tests.support.factories import (
    activity,
    append,
    execute,
    expression,
    pipeline,
    set_to,
    write_factory,
)
from tests.support.helpers import eventually

SHOP = "https://shop.example/v1"
TEXT = {"a": "String", "b": "String"}


def web(name, path, after=(), method="GET", policy=None, **more):
    url = path if "://" in path else SHOP + path
    return activity(name, "WebActivity", after, policy, url=url, method=method, **more)


@pytest.fixture
def shop(serve, monkeypatch):
    """Stands for SHOP. `answers` has a list for each path, whose last is given for ever."""

    class Shop:
        def __init__(self):
            self.answers, self.requests = {}, []

        def paths(self):
            return [request.path for request in self.requests]

    @Request.application
    def app(request):
        request.get_data()
        found.requests.append(request)
        answers = found.answers.get(request.path, [{}])
        answer = answers.pop(0) if answers[1:] else answers[0]
        answer = (
            answer(request) if callable(answer) and not isinstance(answer, Response) else answer
        )
        if isinstance(answer, int):
            return Response("No.", answer)
        is_whole = isinstance(answer, Response)
        return answer if is_whole else Response(json.dumps(answer), mimetype="application/json")

    found = Shop()
    monkeypatch.setenv("API__SHOP__URL", serve(app))
    monkeypatch.setenv("API__SHOP__REPLACES", SHOP)
    return found


def test_a_response_has_the_shape_that_adf_gives_it(scratch, shop):
    shop.answers = {"/orders": [{"id": 7}], "/list": [[1, 2]]}
    body = {"n": "@add(1, 1)"}
    headers = "activity('Post').output.ADFWebActivityResponseHeaders['content-type']"
    steps = (
        web("Post", "/orders?x=a b", method="post", body=body, headers={"X-N": "@string(3)"}),
        web("List", "/list", ["Post"], body="ignored"),
        set_to("a", f"@{{activity('Post').output.id}} @{{{headers}}}", ["List"]),
        set_to("b", "@activity('List').output.Response", ["List"]),
    )
    write_factory({"Main": pipeline(*steps, variables=TEXT)})
    assert scratch.variables(scratch.run_adf("Main")) == {"a": "7 application/json", "b": "[1, 2]"}
    post, get = shop.requests
    assert (post.json, post.headers["X-N"], post.args["x"], get.data) == ({"n": 2}, "3", "a b", b"")


def test_no_host_is_contacted_until_a_setting_names_it(scratch, shop, serve):
    called = []
    other = serve(lambda environ, start: called.append(1) or Response()(environ, start))
    shop.answers = {
        "/moved": [Response(status=307, headers={"Location": other})],
        "/later": [Response(status=202, headers={"Location": other})],
    }
    steps = web("Direct", other), web("Moved", "/moved"), web("Later", "/later"), web("Up", "/../x")
    write_factory({"Main": pipeline(*steps, web("Beside", "0/orders"))})
    assert list(catalog.pipeline("Main").findings().settings) == [
        "API__127_0_0_1__URL",
        "API__SHOP_EXAMPLE__URL",
    ]
    ended = scratch.steps(scratch.run_adf("Main"))
    assert {step.status for step in ended.values()} == {"Failed"}
    assert f"Set API__127_0_0_1__URL={other}" in ended["Direct"].error
    assert (called, sorted(shop.paths())) == ([], ["/later", "/moved"])


@pytest.mark.parametrize(("retry", "status"), [(0, "Failed"), ("@add(1, 1)", "Succeeded")])
def test_a_post_is_repeated_only_by_its_policy(scratch, shop, retry, status):
    shop.answers = {"/pay": [503, 400, {}]}
    write_factory({"Main": pipeline(web("Pay", "/pay", method="POST", policy={"retry": retry}))})
    assert (scratch.run_adf("Main").status, len(shop.requests)) == (status, 3 if retry else 1)


def test_an_accepted_request_is_polled_to_its_end(scratch, shop):
    accepted = Response(status=202, headers={"Location": f"{SHOP}/status?code=k3y-of-the-job"})
    shop.answers = {"/job": [accepted], "/status": [Response(status=202), {"done": True}]}
    write_factory({"Main": pipeline(web("Job", "/job", method="POST"))})
    assert scratch.steps(scratch.run_adf("Main"))["Job"].output["done"] is True
    assert shop.paths() == ["/job", "/status", "/status"]
    assert b"k3y-of-the-job" not in everything_stored()


def test_a_function_is_called_at_its_linked_services_setting(scratch, shop, monkeypatch):
    key = {"type": "AzureKeyVaultSecret", "secretName": "fn-key"}
    service = {"typeProperties": {"functionAppUrl": "https://app.example", "functionKey": key}}
    call = activity("Call", "AzureFunctionActivity", functionName="Sum", method="POST", body="{}")
    call["linkedServiceName"] = {"referenceName": "shop"}
    write_factory({"Main": pipeline(call)}, linkedService={"Shop": service})
    monkeypatch.setenv("SECRET__FN_KEY", "function-key")
    shop.answers = {"/api/Sum": [{"sum": 3}]}
    assert scratch.steps(scratch.run_adf("Main"))["Call"].output["sum"] == 3
    assert shop.requests[0].headers["x-functions-key"] == "function-key"


def everything_stored():
    return b"".join(file.read_bytes() for file in settings.home().rglob("*") if file.is_file())


def test_secrets_reach_later_activities_and_are_nowhere_in_clear(
    scratch, shop, monkeypatch, caplog
):
    kinds = ("vault", "parameter", "default", "token", "output", "input", "written")
    secrets = {kind: f"{kind} plum".replace(" ", "~") for kind in kinds}
    history, event = [], Instance.event
    monkeypatch.setattr(Instance, "event", lambda *a, **f: history.append(str(f)) or event(*a, **f))
    caplog.set_level(logging.DEBUG, "lakefeed")
    monkeypatch.setenv("SECRET__DB_PASSWORD", secrets["vault"])
    shop.answers = {
        "/login": [{"data": {"access_token": secrets["token"]}}],
        "/private": [{"rows": [{"v": secrets["output"]}]}],
        "/echo": [lambda request: {"got": request.get_data(as_text=True)}],
        "/refuse": [lambda request: Response(f"Bad: {request.get_data(as_text=True)}", 400)],
    }
    joined = (
        "@{activity('Vault').output.value} @{pipeline().parameters.p} @{pipeline().parameters.d} "
        "@{activity('Login').output.data.access_token} @{activity('Private').output.rows[0].v}"
    )
    first = ["Vault", "Login", "Private"]
    main = pipeline(
        web("Vault", "https://my.vault.azure.net/secrets/db-password?api-version=7.0"),
        web("Login", "/login", headers={"Authorization": f"Bearer {secrets['written']}"}),
        web("Private", "/private", policy={"secureOutput": True}),
        web("Quiet", "/echo", method="PUT", body=secrets["input"], policy={"secureInput": True}),
        set_to("a", joined, first),
        activity(
            "Keep", "Filter", first, items="@activity('Private').output.rows", condition="@true"
        ),
        activity(
            "Each",
            "ForEach",
            ["Keep"],
            items="@activity('Keep').output.value",
            activities=[append("list", "@item().v")],
        ),
        execute("Call", "Child", ["Set a"], given=expression("@variables('a')")),
        execute("Start", "Child", ["Call"], waits=False, given=expression("@variables('a')")),
        web(
            "Back", "/back", ["Call"], "POST", body="@activity('Call').output.pipelineReturnValue.r"
        ),
        web("Refused", "/refuse", ["Set a"], "POST", body="@base64(variables('a'))"),
        activity("Stop", "Fail", ["Set a"], message="@variables('a')", errorCode="1"),
        parameters={"p": "SecureString", "d": ("SecureString", secrets["default"])},
        variables={"a": "String", "list": "Array"},
    )
    returned = [
        {"key": "r", "value": {"type": "Expression", "content": "@pipeline().parameters.given"}}
    ]
    child = pipeline(
        web("Echo", "/echo", method="POST", body="@pipeline().parameters.given"),
        set_to("pipelineReturnValue", returned, setSystemVariable=True),
        parameters={"given": "String"},
    )
    write_factory({"Main": main, "Child": child})
    run = scratch.run_adf("Main", {"p": secrets["parameter"]})
    scratch.rerun(run)

    whole = " ".join(secrets[kind] for kind in kinds[:5]).encode()
    bodies = {(request.path, request.data) for request in shop.requests}
    assert {("/echo", whole), ("/back", whole), ("/refuse", base64.b64encode(whole))} <= bodies
    failed = [path for path, step in scratch.steps(run).items() if step.status != "Succeeded"]
    assert sorted(failed) == ["Refused", "Stop"]
    places = {
        "stores": everything_stored().decode("latin-1"),
        "history": "".join(history),
        "log": caplog.text,
        "monitor": str([*map(whole_run, ledger.list_runs()), overviews()]),
    }
    assert all("Child" in text or "Refused" in text for text in places.values())
    for place, text in places.items():
        wanted = [*secrets.values(), base64.b64encode(whole).decode()]
        assert (place, [secret for secret in wanted if secret in text]) == (place, [])


def test_a_rerun_repeats_no_finished_work_and_gets_a_new_token(scratch, shop, storage):
    shop.answers = {
        "/login": [{"access_token": f"token-{n}", "expires_on": n} for n in (1, 2)],
        "/second": [500, {}],
        "/private": [{"n": 1}, {"n": 2}],
    }
    login = {"Authorization": "@variables('b')"}
    body = "@{variables('a')} @{pipeline().RunId} @{activity('Private').output.n}"
    child = pipeline(
        web("First", "/first", method="POST", body="@utcnow()"),
        web("Second", "/second", ["First"], "POST", body="@pipeline().parameters.given"),
        parameters={"given": "String"},
    )
    main = pipeline(
        web("Login", "/login", method="POST"),
        web("Private", "/private", ["Login"], policy={"secureOutput": True}),
        set_to("a", "@{guid()} @{utcnow()}", ["Private"]),
        set_to("b", "Bearer @{activity('Login').output.access_token}", ["Set a"]),
        web("Pay", "/pay", ["Set b"], "POST", headers=login, body=body),
        execute("Call", "Child", ["Pay"], given="@variables('b')"),
        web("Last", "/last", ["Call"], "POST", headers=login, body=body),
        variables=TEXT,
    )
    write_factory({"Main": main, "Child": child})
    first = scratch.run_adf("Main")
    paid = shop.requests[2]
    shop.requests.clear()
    assert scratch.rerun(first).status == "Succeeded"
    assert shop.paths() == ["/login", "/second", "/last"]
    _, second, last = shop.requests
    assert (second.data, last.headers["Authorization"]) == (b"Bearer token-2", "Bearer token-2")
    assert last.data == paid.data


def test_a_rerun_repeats_an_edited_activity_and_those_after_it(scratch, shop):
    def factory(value):
        use = web("Use", "/use", ["Set a"], "POST", body="@variables('a')")
        steps = web("Before", "/before"), set_to("a", value, ["Before"]), use
        write_factory({"Main": pipeline(*steps, web("End", "/end", ["Use"]), variables=TEXT)})

    shop.answers = {"/end": [500, {}]}
    factory("old")
    first = scratch.run_adf("Main")
    factory("newer")
    assert scratch.rerun(first).status == "Succeeded"
    assert [(r.path, r.data) for r in shop.requests[3:]] == [("/use", b"newer"), ("/end", b"")]


def test_a_post_that_was_cut_off_is_not_sent_again(scratch, shop, host, monkeypatch):
    """As when a worker dies after the request, and Durable delivers the activity again."""
    real = host.functions["adf_web"]

    def twice(call):
        with monkeypatch.context() as patched, suppress(SystemExit):
            patched.setattr("activities.adf_web.body_of", sys.exit)
            real.call(call=call)
        return real.call(call=call)

    monkeypatch.setitem(host.functions, "adf_web", replace(real, call=twice))
    write_factory({"Main": pipeline(web("Pay", "/pay", method="POST"))})
    assert "Outcome unknown" in scratch.run_adf("Main").error
    assert shop.paths() == ["/pay"]


def test_an_activity_times_out_by_its_policy(scratch, shop):
    release = threading.Event()
    shop.answers = {"/slow": [lambda request: release.wait(30) and {}]}
    write_factory({"Main": pipeline(web("Slow", "/slow", policy={"timeout": "0.00:00:00.2"}))})
    error = scratch.run_adf("Main").error
    release.set()
    assert "It timed out after 0.2 s." in error


def test_a_served_pipeline_is_started_cancelled_and_rerun_over_http(shop, host, serve):
    release, name = threading.Event(), "A long name with spaces, " * 3 + "ü"
    shop.answers = {"/slow": [lambda request: release.wait(30) and {}]}
    steps = web("First", "/first"), web("Slow", "/slow", ["First"]), web("End", "/end", ["Slow"])
    write_factory({name: pipeline(*steps)})
    api = f"{serve(http_app(host))}/api"

    def post(path):
        return requests.post(f"{api}/{path}", json={}, timeout=30).json()["id"]

    first = post(f"pipelines/{quote(name.lower())}/runs")
    eventually(lambda: "/slow" in shop.paths())
    post(f"runs/{first}/cancel")
    release.set()
    host.wait_until_idle()
    assert shop.paths() == ["/first", "/slow"]
    post(f"runs/{first}/rerun")
    host.wait_until_idle()
    listed = requests.get(f"{api}/runs", {"pipeline": name}, timeout=30).json()["runs"]
    assert [run["status"] for run in listed] == ["Succeeded", "Cancelled"]
    assert shop.paths() == ["/first", "/slow", "/end"]
