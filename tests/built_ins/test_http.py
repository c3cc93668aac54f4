"""The step `http`."""

import json

import pytest
from werkzeug import Response

from shared.errors import UsageError
from shared.runs import ledger
from tests.support.azurite import free_port

POST = '\n[tell]\nuses = "http"\nurl = "api:hooks/done"\nmethod = "post"\n'
THEN = '[then]\nuses = "http"\nurl = "api:hooks/then"\nmethod = "PUT"\nbody = "{tell.body}"\n'


def as_json(text, status=200):
    return Response(text, status, mimetype="application/json")


def test_it_sends_its_query_headers_and_body_with_the_apis_credentials(steps, hooks, monkeypatch):
    monkeypatch.setenv("API__HOOKS__TOKEN", "s3cr3t-token")
    run = steps(
        POST.replace("done", "done/{params.name}")
        + """query = { day = "{run_date}", n = "{params.n}" }
        headers = { X-Count = "{params.n}" }
        body = { n = "{params.n}", text = "{params.name}!", empty = "{params.empty}" }""",
        '{ n = 5, name = "a/b?{run_id}", empty = "" }',
        run_date="2026-03-01",
    )
    (sent,) = hooks.requests
    assert (run.error, sent.path) == (None, "/done/a%2Fb?{run_id}")
    assert sent.args.to_dict() == {"day": "2026-03-01", "n": "5"}
    assert (sent.headers["X-Count"], sent.headers["Authorization"]) == ("5", "Bearer s3cr3t-token")
    assert sent.get_json() == {"n": 5, "text": "a/b?{run_id}!", "empty": ""}


@pytest.mark.parametrize(
    ("reply", "body"),
    [
        (Response(status=204), None),
        (as_json("", 202), None),
        (Response("1", 200), "1"),
        (Response("café".encode("cp1252"), 201, content_type="text/plain; charset=cp1252"), "café"),
        (as_json("{broken"), "{broken"),
        (as_json("[1.50, 12345678901234567.891, 2]"), [1.5, "12345678901234567.891", 2]),
    ],
)
def test_any_2xx_will_do(steps, hooks, reply, body):
    hooks.replies["/done"] = [reply]
    run = steps(POST)
    assert run.outputs["tell"] == {"status_code": reply.status_code, "body": body}


@pytest.mark.parametrize(
    ("method", "text", "fails"),
    [
        ("post", '{"ok": false, "error": "channel_not_found"}', True),
        ("put", '{"success": false, "message": "channel_not_found"}', True),
        ("post", '{"data": null, "errors": [{"message": "channel_not_found"}]}', True),
        ("post", '{"success": true, "errors": []}', False),
        (
            "post",
            '{"id": 7, "success": false, "status": "failed", "error": "ours"}',
            False,
        ),
        ("get", '{"ok": false}', False),
    ],
)
def test_a_refusal_with_status_200_fails_all_but_a_get(steps, hooks, method, text, fails):
    hooks.replies["/done"] = [as_json(text)]
    run = steps(POST.replace("post", method) + THEN)
    assert ("channel_not_found" in (run.error or ""), len(hooks.requests)) == (fails, 2 - fails)


def test_a_later_step_sends_the_body_on_as_it_came(steps, hooks):
    hooks.replies["/done"] = [as_json('{"a": [0.1, null], "b": "{run_id} {run_dat}"}')]
    assert steps(POST + THEN).error is None
    assert hooks.requests[1].get_json() == {"a": [0.1, None], "b": "{run_id} {run_dat}"}


@pytest.mark.parametrize("text", ['x", "admin": true, "y": "', "C:\\new\nline {run_id}"])
def test_a_value_stays_one_value_in_a_body_of_json_text(steps, hooks, text):
    body = (
        r'{"a": "Hi {params.text}", "b": {params.text}, "n": [{params.n}, "{params.n}", 1.10], '
        r'"digits": {params.digits}, "query": "{find(q: \"{params.n}\")} {id}"}'
    )
    run = steps(f"{POST}body = '{body}'", '{ text = "", n = 5, digits = "2.50" }', text=text)
    (sent,) = hooks.requests
    assert (run.error, b"1.10" in sent.data) == (None, True)
    expected = {"a": f"Hi {text}", "b": text, "n": [5, "5", 1.1], "digits": 2.5}
    assert sent.get_json() == expected | {"query": '{find(q: "5")} {id}'}


def test_text_is_sent_as_it_is(steps, hooks):
    steps(POST + 'body = "Done: {params.n}"', "{ n = 5 }")
    assert (hooks.requests[0].data, hooks.requests[0].mimetype) == (b"Done: 5", "text/plain")


@pytest.mark.parametrize(
    ("method", "status", "more", "calls", "error"),
    [
        ("POST", 503, "", 1, "Outcome unknown: it had begun to send a POST to api:hooks/done"),
        ("PATCH", 500, "", 1, "Outcome unknown"),
        ("POST", 400, "", 1, "tell: api:hooks/done answered 400"),
        ("POST", 302, "", 1, "not sent again"),
        ("POST", 429, "", 2, ""),
        ("POST", 307, "", 2, ""),
        ("POST", 503, "retries = 1", 2, ""),
        ("PUT", 503, "", 2, ""),
        ("GET", 503, "", 2, ""),
    ],
)
def test_a_post_is_repeated_only_if_it_surely_did_nothing(
    steps, hooks, method, status, more, calls, error
):
    hooks.replies["/done"] = [Response("No", status, {"Location": "/done"})]
    run = steps(POST.replace("post", method) + more)
    assert hooks.calls() == [f"{method} /done"] * calls
    assert error in run.error if error else run.status == "Succeeded"


def test_after_a_303_it_gets_the_result(steps, hooks):
    hooks.replies["/done"] = [Response(status=303, headers={"Location": "/result"})]
    assert (steps(POST).error, hooks.calls()) == (None, ["POST /done", "GET /result"])


def test_a_post_that_found_no_server_is_tried_again(steps, monkeypatch):
    monkeypatch.setenv("API__HOOKS__URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("RETRY_SECONDS", "3")
    run = steps(POST)
    (tell,) = ledger.list_steps(run.id)
    assert (tell.attempts > 1, tell.error[:11]) == (True, "Can't reach")


@pytest.mark.parametrize("text", ["plain", "https://jobs.example/7?sig=Zm9vYmFyYmF6"])
def test_a_rerun_posts_once_even_if_the_response_held_a_secret(steps, hooks, scratch, text):
    hooks.replies["/done"] = [as_json(json.dumps({"link": text}))]
    hooks.replies["/then"] = [Response(status=400), Response(status=400)]
    again = scratch.rerun(scratch.rerun(steps(POST + THEN)))
    assert (again.status, hooks.calls()) == ("Succeeded", ["POST /done", *["PUT /then"] * 3])
    assert hooks.requests[-1].get_json() == {"link": text}
    assert "Zm9v" not in str(scratch.steps(again))


def test_a_token_from_an_earlier_step_is_sent_and_not_shown(steps, hooks, scratch):
    hooks.replies["/done"] = [as_json('{"access_token": "t0ken-t0ken"}')]
    run = steps(POST + THEN + 'headers = { Authorization = "Bearer {tell.body.access_token}" }')
    assert hooks.requests[1].headers["Authorization"] == "Bearer t0ken-t0ken"
    assert "t0ken" not in str(scratch.steps(run))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('url = "https://example.com/x"', "a host goes in the setting"),
        ('url = "api:hoks/x"', "Set API__HOKS__URL"),
        ('url = "api:hooks/../x"', "give a path under"),
        ('url = "api:hooks/x"\nbody = { a = "{params.n}" }', "a body needs another method"),
        ('url = "api:hooks/x"\nquery = { api_key = "abc" }', "is a credential"),
        ('url = "api:hooks/{params.n}"\nheaders = { Authorization = "Bearer abc" }', "__HEADERS"),
    ],
)
def test_a_wrong_request_is_refused_before_the_run(steps, hooks, keys, message):
    with pytest.raises(UsageError, match=message):
        steps(f'\n[a]\nuses = "http"\n{keys}', "{ n = 1 }")


@pytest.mark.parametrize(
    ("kind", "body", "sent"),
    [
        ("application/x-www-form-urlencoded", "a={params.v}&b=1", "a=A%26B%20%2B%3C%27&b=1"),
        ("text/xml", "<a>{params.v}</a>", "<a>A&amp;B +&lt;&#x27;</a>"),
        ("text/xml", "<a><![CDATA[{params.v}]]></a>", "<a><![CDATA[A&B +<']]></a>"),
        ("text/xml", "{params.v}", "A&B +<'"),
        ("text/plain", "<{params.v}>", "<A&B +<'>"),
    ],
)
def test_a_value_stays_one_value_in_a_form_or_xml(steps, hooks, kind, body, sent):
    steps(POST + f'headers = {{ content-type = "{kind}" }}\nbody = "{body}"', '{ v = "A&B +<\'" }')
    assert hooks.requests[0].get_data(as_text=True) == sent
