import base64
import json
import logging
import time
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest
from azure.core.credentials import AccessToken
from hypothesis import given
from hypothesis import strategies as st
from werkzeug import Request

from shared import storage_account, stores
from shared.copy import reading
from shared.errors import PermanentError, UsageError
from shared.redaction import redact, secret_pattern
from shared.rest import client, credentials
from shared.rest.api import named_api
from shared.runs.ledger import ITEMS_TABLE, RUNS_TABLE
from tests.support.fake_api import FakeApi, numbered, reply
from tests.support.helpers import items, paths, read

CORE = "s3cr3tvalue"
SECRET = f"{CORE}/+= x"
LOGIN = base64.b64encode(f"ann:{SECRET}".encode()).decode()

# The settings of each kind, and how the API knows a request that has them.
KINDS = {
    "header key": ({"AUTH": "key", "KEY": SECRET}, lambda r: r.headers.get("X-Api-Key") == SECRET),
    "query key": (
        {"AUTH": "key", "KEY": SECRET, "KEY_NAME": "k", "KEY_IN": "query"},
        lambda r: r.args.getlist("k") == [SECRET],
    ),
    "bearer": ({"AUTH": "Bearer", "TOKEN": SECRET}, lambda r: sent(r) == f"Bearer {SECRET}"),
    "basic": (
        {"AUTH": "basic", "USERNAME": "ann", "PASSWORD": SECRET},
        lambda r: sent(r) == f"Basic {LOGIN}",
    ),
    "login in the URL": (
        {"URL": f"http://ann:{quote(SECRET, safe='')}@HOST"},
        lambda r: sent(r) == f"Basic {LOGIN}",
    ),
    "key in the URL": (
        {"URL": f"http://HOST/v1?appid={quote_plus(SECRET)}"},
        lambda r: r.args.getlist("appid") == [SECRET] and r.path == "/v1/orders",
    ),
    "headers": (
        {"HEADERS": json.dumps({"X-Shop": SECRET})},
        lambda r: r.headers.get("X-Shop") == SECRET,
    ),
    "oauth": (
        {"AUTH": "oauth", "CLIENT_ID": "app", "CLIENT_SECRET": SECRET, "SCOPE": "read"},
        lambda r: sent(r).startswith(f"Bearer {CORE}-issued"),
    ),
    "identity": (
        {"AUTH": "identity", "SCOPE": "api://shop"},
        lambda r: sent(r) == f"Bearer {CORE}-for-api://shop/.default",
    ),
}


def sent(request):
    return request.headers.get("Authorization", "")


class TokenService:
    def __init__(self):
        self.issued, self.wants_header, self.now = {}, False, time.time()

    @Request.application
    def __call__(self, request):
        login = request.authorization if self.wants_header else None
        secret = login.password if login else request.form.get("client_secret")
        if secret != (quote_plus(SECRET) if self.wants_header else SECRET):
            return reply({"error": "invalid_client", "got": secret}, 401)
        assert request.form["grant_type"] == "client_credentials"
        token = f"{CORE}-issued-{len(self.issued)}"
        self.issued[f"Bearer {token}"] = self.now + 60
        return reply({"access_token": token, "expires_in": "60"})


@pytest.fixture
def tokens():
    return TokenService()


@pytest.fixture
def sign_in(api, serve, tokens, monkeypatch):
    """Sets up one kind of credential, and has the API refuse requests without it."""
    identity = SimpleNamespace(get_token=lambda scope: AccessToken(f"{CORE}-for-{scope}", 2**40))
    monkeypatch.setattr(storage_account, "identity", lambda client_id: identity)

    def choose(kind):
        fields, accepts = KINDS[kind]
        if kind == "oauth":
            fields = fields | {"TOKEN_URL": serve(tokens, threads=1)}
        for name, value in fields.items():
            value = value.replace("HOST", api.url.removeprefix("http://"))
            monkeypatch.setenv(f"API__SHOP__{name}", value)
        api.before = lambda request: None if accepts(request) else reply({}, 401)

    return choose


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_sent_with_every_page(api, sign_in, copy, landed, monkeypatch, kind):
    monkeypatch.setattr(reading, "ACTIVITY_SECONDS", -1)
    sign_in(kind)
    api.on_request(2, reply({}, 503))
    assert copy().status == "Succeeded"
    assert landed() == numbered(7)


@pytest.mark.parametrize("kind", KINDS)
def test_no_secret_is_kept_or_shown(host, api, sign_in, copy, monkeypatch, caplog, kind):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(reading, "ACTIVITY_SECONDS", -1)
    sign_in(kind)
    kept = []

    def blabbing(request):
        stored = paths("lakefeed-staging")
        kept.extend(read(path).decode("latin-1") for path in stored)
        kept.append(repr(list(stores.tables().scan(ITEMS_TABLE))))
        told = {"url": request.url, "auth": sent(request), "key": request.headers.get("X-Api-Key")}
        told["header"] = request.headers.get("X-Shop")
        if len(api.requests) > 2:
            return reply(told, 500 if len(api.requests) == 3 else 403)
        token = sent(request).partition("Bearer ")[2]
        link = f"?n={len(api.requests)}&t={quote(token)}&{request.query_string.decode()}"
        return reply({"items": [{"id": len(api.requests)}], "next": link})

    api.before = blabbing
    history = []
    host.scheduler.on_replay = lambda instance: history.append(json.dumps(instance.history))
    ended = copy(table="orders")
    error = items(ended)["shop/orders"].error
    assert "answered 403" in error
    assert "***" in error
    assert any("?n=2&" in each for each in kept)
    assert any("answered 403" in each for each in history)
    ledger = [repr(list(stores.tables().scan(table))) for table in (RUNS_TABLE, ITEMS_TABLE)]
    for text in (*kept, *history, *ledger, caplog.text):
        assert CORE not in text
        assert LOGIN not in text


@pytest.mark.parametrize("clock_sees_it", [True, False])
def test_the_token_expires_during_a_back_off(
    api, sign_in, tokens, copy, landed, monkeypatch, clock_sees_it
):
    sign_in("oauth")
    if clock_sees_it:
        monkeypatch.setattr(credentials, "time", SimpleNamespace(time=lambda: tokens.now))

    def limited(request):
        if len(api.requests) == 2:
            tokens.now += 90
            return reply({}, 429, Retry_After="90")
        return reply({}, 401) if tokens.issued[sent(request)] < tokens.now else None

    api.before = limited
    assert (copy().status, landed(), len(tokens.issued)) == ("Succeeded", numbered(7), 2)
    assert len(api.requests) == (9 if clock_sees_it else 10)


def test_a_token_service_that_wants_a_header_or_refuses(api, sign_in, tokens, monkeypatch):
    sign_in("oauth")
    tokens.wants_header = True
    assert client.get(named_api("shop"), "orders", {}).status == 200
    monkeypatch.setenv("API__SHOP__CLIENT_SECRET", "another secret")
    with pytest.raises(PermanentError, match=r'"got": "\*\*\*".*API__SHOP__TOKEN_URL'):
        client.get(named_api("shop"), "orders", {})


@pytest.mark.parametrize("way", ["link", "header", "redirect"])
def test_nothing_is_sent_to_another_host(api, sign_in, serve, copy, way):
    sign_in("query key")
    other = FakeApi()
    there = serve(other, threads=1)
    answer = {
        "link": reply({"items": [{"id": 1}], "next": there}),
        "header": reply([{"id": 1}], Link=f'<{there}>; rel="next"'),
        "redirect": reply("", 307, Location=there),
    }
    api.on_request(1, answer[way])
    assert "leads to another host" in items(copy())["shop/orders"].error
    assert other.requests == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"AUTH": "bearer"}, "needs API__SHOP__TOKEN"),
        ({"CLIENT_SECRET": SECRET}, "API__SHOP__CLIENT_ID and API__SHOP__TOKEN_URL"),
        ({"SCOPE": "api://shop"}, "AUTH to oauth or identity"),
        ({"KEY": SECRET, "KEY_IN": "query"}, "KEY_NAME"),
        ({"TOKN": SECRET}, "did you mean token"),
        ({"HEADERS": f"X-Shop: {SECRET}"}, "Invalid JSON"),
        ({"URL": f"shop.invalid/?k={SECRET}"}, "such as https://"),
    ],
)
def test_wrong_settings_are_named_without_their_values(api, monkeypatch, fields, message):
    for name, value in fields.items():
        monkeypatch.setenv(f"API__SHOP__{name}", value)
    with pytest.raises(UsageError, match=message) as wrong:
        named_api("shop")
    assert CORE not in str(wrong.value)


def test_masking_spares_what_is_plainly_public(monkeypatch):
    monkeypatch.setenv("API__A__HEADERS", '{"Accept": "application/json", "X-Auth": "Key abcd"}')
    monkeypatch.setenv("API__A__URL", "https://a.invalid/?format=json&code=wxyz")
    monkeypatch.setenv("ALERT_URLS", "https://hooks.invalid/T0/Zq81hHs77PqL2x")
    text = "application/json abcd wxyz hooks.invalid Zq81hHs77PqL2x"
    assert redact(text) == "application/json *** *** hooks.invalid ***"


@given(st.text(min_size=4, max_size=12))
def test_a_secret_is_found_however_it_is_escaped(secret):
    for escaped in (secret, quote(secret), quote_plus(quote(secret)), json.dumps(secret)[1:-1]):
        assert secret_pattern(secret).fullmatch(escaped)
