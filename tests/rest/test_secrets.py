"""Secrets that arrive by other ways than a credential's setting: URLs, parameters and records."""

import base64
import json
import logging
import re
import zlib
from pathlib import Path

import msgspec
import pytest

from activities.rest import land_response
from local.checks import findings
from local.host import embedded_host
from orchestrators.frame import Run, pipeline
from shared import stores
from shared.copy import reading
from shared.copy.preview import preview, preview_rows
from shared.copy.rest_plan import RestCopyParameters
from shared.data.rejects import Rejects
from shared.errors import LakefeedError, UsageError
from shared.monitor.item_rows import rejected_rows
from shared.monitor.overview import overview
from shared.parameters import Parameters
from shared.redaction import redact
from shared.rest import client
from shared.rest.api import named_api
from shared.runs import catalog, ledger
from shared.runs.ledger import ITEMS_TABLE, RUNS_TABLE
from shared.runs.requests import checked_request
from shared.runs.run_request import RunRequest
from tests.support.alert_servers import Webhook
from tests.support.azurite import free_port
from tests.support.fake_api import numbered, reply
from tests.support.helpers import items, paths, read

TOKEN = "Zq81hHs77PqL2x"


def stored():
    """The ledger, the staged pages and the rejected rows."""
    rows = [repr(list(stores.tables().scan(table))) for table in (RUNS_TABLE, ITEMS_TABLE)]
    files = [read(path).decode("latin-1") for path in paths("lakefeed-staging") + paths("rejected")]
    checkpoints = re.findall(r'"resume":"(.*?)"', "".join(files))
    files += [zlib.decompress(base64.b64decode(each)).decode("latin-1") for each in checkpoints]
    return "\n".join(rows + files)


FAILURES = {
    "refusal": lambda request: reply(f"Cannot GET {request.path}", 404),
    "outage": lambda request: reply({"url": request.url}, 503),
    "web page": lambda request: reply("<html><title>Sign in</title>"),
    "not JSON": lambda request: reply("nope"),
    "no records": lambda request: reply({"a": 1}),
    "error under 200": lambda request: reply({"errors": [request.path]}),
    "endless redirect": lambda request: reply("", 302, Location=request.url),
}


@pytest.mark.parametrize("token", [TOKEN, "correcthorse"])
@pytest.mark.parametrize("failure", FAILURES)
def test_an_error_names_the_api_and_the_path_under_it(api, monkeypatch, failure, token):
    monkeypatch.setenv("API__SHOP__URL", f"{api.url}/{token}/v1")
    api.before = FAILURES[failure]
    with pytest.raises(LakefeedError, match="api:shop/orders/recent") as raised:
        preview_rows("api:shop/orders/recent", 1)
    assert token not in str(raised.value)


def test_nor_is_the_url_shown_of_an_api_or_token_service_that_is_down(monkeypatch):
    nowhere = f"http://127.0.0.1:{free_port()}/correcthorse"
    monkeypatch.setenv("API__SHOP__URL", nowhere)
    with pytest.raises(LakefeedError, match="Can't reach api:shop/orders: "):
        client.get(named_api("shop"), "orders", {})
    for name, value in {"TOKEN_URL": nowhere, "CLIENT_ID": "a", "CLIENT_SECRET": "hush"}.items():
        monkeypatch.setenv(f"API__SHOP__{name}", value)
    with pytest.raises(LakefeedError, match="Can't reach API__SHOP__TOKEN_URL: "):
        client.get(named_api("shop"), "orders", {})


@pytest.mark.parametrize(
    ("token", "link"),
    [
        ("correcthorse", "/{}/orders?n={}"),
        (f"bot7:{TOKEN}", "/{}/orders?n={}"),
        (f"bot7:{TOKEN}", "/v2/{}/orders?n={}"),
    ],
)
def test_a_token_in_the_urls_path_is_in_no_stored_link_log_or_alert(
    api, copy, serve, monkeypatch, caplog, token, link
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(reading, "ACTIVITY_SECONDS", -1)
    monkeypatch.setenv("API__SHOP__URL", f"{api.url}/{token}")
    monkeypatch.setenv("ALERT_URLS", f"{(webhook := Webhook(serve)).url}/json")
    seen = []

    def circling(request):
        seen.append(stored())
        number = len(api.requests)
        return reply({"items": [{"id": number}], "next": link.format(token, min(number, 2))})

    api.before = circling
    assert "would never end" in items(copy())["shop/orders"].error
    assert api.requests[2].environ["REQUEST_URI"] == link.format(token, 2)
    assert "orders?n=2" in seen[2]
    [alert] = webhook.received["/json"]
    assert token[-12:] not in "".join([*seen, stored(), caplog.text, json.dumps(alert)])


def test_check_names_the_api_and_not_its_url(api, monkeypatch):
    monkeypatch.setenv("API__SHOP__URL", f"{api.url}/correcthorse")
    told = {each.subject: each.detail for each in findings(alert=False, built_in=False)}
    assert told["API shop"] == "api:shop responds (200)."


def test_the_ordinary_words_of_a_urls_path_are_not_masked(monkeypatch):
    path = "organizations/CustomerOrdersV3/2024-01-01/v1beta1/sales-2025"
    monkeypatch.setenv("API__SHOP__URL", f"https://shop.invalid/{path}/{TOKEN}")
    assert redact(f"{path}/{TOKEN}") == f"{path}/***"


@pytest.mark.parametrize(
    ("url", "token", "key"),
    [
        ("https://shop.invalid/v1?tenant=a", "", "orders/5b93cc428bb90ae6"),
        ("https://shop.invalid/bot7:Zq81hHs77PqL2x/v1", "", "orders/76afcca3a0303113"),
        ("https://shop.invalid/Zq81hHs77PqL2x/v1", "Zq81hHs77PqL2x", "orders/8c7cd59181f06b96"),
    ],
)
def test_a_watermark_stored_by_the_first_release_keeps_its_key(monkeypatch, url, token, key):
    monkeypatch.setenv("API__SHOP__URL", url)
    monkeypatch.setenv("API__SHOP__TOKEN", token)
    request = {"api": "shop", "path": "orders", "query": {"limit": 5}, "target": "raw/o.jsonl"}
    plan = RestCopyParameters(**request, watermark="at", watermark_param="since")
    assert plan.watermark_key("orders") == key


@pytest.mark.parametrize(
    ("given", "place"),
    [
        ({"query": "limit=5&token=hush"}, "KEY_NAME=token and API__SHOP__KEY_IN=query"),
        ({"query": {"api-key": ["hush"]}}, "KEY_NAME=api-key and"),
        ({"query": {"key": "hushAb3dEf6hIj9kLm2nOp5qRs8t"}}, "KEY_NAME=key and"),
        ({"path": "orders?day={run_date}&accessToken=hush"}, "KEY_NAME=accessToken and"),
        (
            {"method": "POST", "body": {"login": {"password": "hush"}}},
            "KEY_NAME=login.password and API__SHOP__KEY_IN=body",
        ),
        ({"method": "POST", "body": [{"client_secret": "hush"}]}, "KEY_NAME=0.client_secret and"),
    ],
)
def test_a_credential_among_the_parameters_is_refused_before_a_run_is_recorded(copy, given, place):
    with pytest.raises(UsageError, match=f"API__SHOP__KEY, .*{place}") as refused:
        copy(**given)
    assert "hush" not in str(refused.value)
    assert list(stores.tables().scan(RUNS_TABLE)) == []


def test_ordinary_parameters_are_sent(api, copy):
    query = {"page_token": "Ab3dEf6hIj9kLm2nOp5qRs8t", "sort_key": "name", "key": "ABC-1"}
    query |= {"country_code": "INDIA", "author": "ann", "code": "EUR", "token": "ETH"}
    query |= {"nextToken": "abcdef", "has_password": "true", "secretary": "bo", "max_tokens": "99"}
    body = {"key": "123e4567-e89b-12d3-a456-426614174000", "sort": {"token": "desc"}}
    assert copy(query=query, method="POST", body=body).status == "Succeeded"
    assert (api.requests[0].args.to_dict(), api.requests[0].json) == (query, body)


def test_a_first_cursor_may_be_named_token(api, copy):
    api.before = lambda request: reply({"items": numbered(1), "after": None})
    paging = {"paging": "cursor", "next_path": "after", "page_param": "token"}
    assert copy(query="token=start", **paging).status == "Succeeded"


@pytest.mark.parametrize(
    ("name", "body", "sent"),
    [
        ("login.password", {"login": {"user": "a"}}, {"login": {"user": "a", "password": TOKEN}}),
        ("token", None, {"token": TOKEN}),
        ("0.secret", [{"id": 1}, {"id": 2}], [{"id": 1, "secret": TOKEN}, {"id": 2}]),
    ],
)
def test_a_key_can_go_in_the_body_of_every_page(api, copy, monkeypatch, name, body, sent):
    for field, value in {"KEY": TOKEN, "KEY_NAME": name, "KEY_IN": "body"}.items():
        monkeypatch.setenv(f"API__SHOP__{field}", value)
    assert copy(method="POST", body=body).rows_written == 7
    assert [request.json for request in api.requests] == [sent] * 8
    assert TOKEN not in stored()


def test_a_credential_in_pipelines_toml_fails_check_and_the_run(api, run):
    Path("pipelines.toml").write_text(
        '[orders]\nuses = "rest_copy"\n'
        'params = { api = "shop", target = "raw/o.csv", query = { token = "hush" } }\n'
    )
    told = {each.subject: each for each in findings(alert=False, built_in=False)}
    assert told["Pipeline orders"].result == "failed"
    assert "API__SHOP__KEY" in told["Pipeline orders"].detail
    with pytest.raises(UsageError, match="API__SHOP__KEY"):
        run("orders")
    assert "hush" not in overview(catalog.pipeline("orders")).model_dump_json()


def test_a_run_started_through_durable_is_recorded_without_its_credential(api, host):
    given = {"api": "shop", "target": "raw/o.csv", "query": "token=hush"}
    ended = host.run(RunRequest(pipeline="rest_copy", parameters=given))
    assert "API__SHOP__KEY" in ended.error
    assert "hush" not in stored()


def test_land_response_refuses_a_credential_but_not_an_items_field(api, extended_app):
    @pipeline
    def details(run: Run, params: Parameters):
        request = {"api": "shop", "path": "orders", "target": "raw/o.json", "row": {"id": "abcdef"}}
        yield from run.item("typed", land_response, **request, query={"token": "hush"})
        yield from run.item("filled", land_response, **request, query={"token": "{id}"})

    api.records = numbered(2)
    with embedded_host(functions=extended_app(), timer_scale=0) as host:
        ended = host.run(checked_request("details", {}, "manual"))
    [error] = [item.error for item in ledger.list_items(ended.id) if item.error]
    assert "API__SHOP__KEY" in error
    assert [request.args["token"] for request in api.requests] == ["abcdef"]
    assert "hush" not in stored()


def test_an_echoed_token_is_masked_in_rejected_rows_and_the_output(storage, api, copy, monkeypatch):
    monkeypatch.setenv("API__SHOP__TOKEN", TOKEN)
    echo = {"request": {"headers": [f"Bearer {TOKEN}"]}, "link": "?code=A1", "price": 1.5}
    api.records = [{"id": 1, f"seen-{TOKEN}": 1}, echo, {"id": TOKEN * 40}]
    ended = copy(table="orders")
    item = items(ended)["shop/orders"]
    assert (item.rows_written, item.rows_rejected) == (1, 2)
    masked = {"request.headers": ["Bearer ***"], "link": "?code=A1", "price": 1.5}
    assert json.loads(rejected_rows(item)["rows"][0]["row"]).items() >= masked.items()
    assert TOKEN[:6] not in stored()
    assert TOKEN not in repr(preview("api:shop/orders", 0))


@pytest.mark.parametrize(
    ("row", "kept"),
    [
        (f"7,{TOKEN}", b'"7,***"'),
        (msgspec.Raw(b'{"a": 1.10}'), b'{"a": 1.10}'),
        (msgspec.Raw(b'{"a": 1.10, "b": "%s"}' % TOKEN.encode()), b'{"a": 1.10, "b": "***"}'),
    ],
)
def test_a_rejected_line_of_a_file_is_masked_and_otherwise_as_it_came(monkeypatch, row, kept):
    monkeypatch.setenv("API__SHOP__TOKEN", TOKEN)
    with Rejects("rejected/a.jsonl") as rejects:
        rejects.add(row, {"line": 1}, "No id.")
    assert read("rejected/a.jsonl").endswith(b'"row":%s}\n' % kept)
