import json
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.redaction import redact, redact_json
from tests.support.fake_api import FakeApi, reply

SECRET = "s3cr3t/value"


def test_a_secret_is_masked_at_any_depth_and_in_keys(monkeypatch):
    monkeypatch.setenv("API__SHOP__TOKEN", SECRET)
    value = {"a": [{"b": f"Bearer {SECRET}"}, 7, None], SECRET: ("?t=s3cr3t%2Fvalue", 1.5)}
    assert redact_json(value) == {"a": [{"b": "Bearer ***"}, 7, None], "***": ["?t=***", 1.5]}
    assert SECRET in value


def test_a_credential_that_no_setting_holds_is_found_by_its_name():
    request = {
        "token": "hush1",
        "path": "orders?limit=5&private_token=hush2",
        "query": "apiKey=hush3&page_token=abc",
        "body": {"login": [{"password": "hush4", "user": "ann"}]},
    }
    assert redact_json(request) == {
        "token": "***",
        "path": "orders?limit=5&private_token=***",
        "query": "apiKey=***&page_token=abc",
        "body": {"login": [{"password": "***", "user": "ann"}]},
    }


def test_data_is_not_masked_for_its_column_names():
    value = {"key": "9f86d081884c7d659a2feaa0c55ad015", "row": {"token": "word", "secret": "no"}}
    assert redact_json(value) == value


ECHOES = [
    '{"error": "bad", "access_token": "Zq8hush1234x"}',
    '{"detail": "{\\"refreshToken\\":\\"hush\\"}"}',
    '{"got": {"password": "a \\" hush", "user": "ann"}}',
    '{"headers": {"Authorization": ["Basic hush"]}}',
    '{"client_secret": "hush, and the response is cut',
    "{'api_key': 'hush'}",
    "access_token=hush&expires_in=5",
    "Can't parse grant_type=x&client_secret=hush",
    'Bad option id_token="hush"',
    "<error><AccessToken>hush</AccessToken></error>",
    "access_token: Zq8hush1234x",
    "The access_token 'Zq8hush1234x' has expired",
    "Refused Bearer Zq8hush1234x",
    "Can't verify eyJhbGciOiJub25lIn0.eyJhushIjoxfQ.hush",
]


@pytest.mark.parametrize("text", ECHOES)
def test_a_credential_that_a_server_echoes_is_masked(text):
    assert "hush" not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "Invalid token: expired",
        "password: Field required",
        "Bearer authentication is required",
        '{"token": null, "page_token": "Zq8abcd1234x", "code": "E400", "has_password": true}',
        "Set next_path=meta.token, or key=id",
        "Unexpected token '<' at line 1",
    ],
)
def test_words_about_credentials_are_not_masked(text):
    assert redact(text) == text


def test_the_http_step_shows_no_token_from_a_refusal(run, serve, monkeypatch):
    api = FakeApi()
    api.before = lambda request: reply({"error": "No such order", "access_token": "hush"}, 400)
    monkeypatch.setenv("API__SHOP__URL", serve(api, threads=1))
    Path("pipelines.toml").write_text('[ask.steps.one]\nuses = "http"\nurl = "api:shop/orders"')
    assert '"No such order", "access_token": "***"' in run("ask").error


@pytest.mark.parametrize("piece", ["a", "token=", '"token":"', "token ", "eyJ", "\\", "<token>"])
def test_masking_a_long_text_is_quick(piece):
    began = time.process_time()
    redact(piece * 30_000)
    assert time.process_time() - began < 1


TEXT = st.text('ab ?&=é\\"', max_size=8)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | TEXT,
        lambda each: st.lists(each, max_size=3) | st.dictionaries(TEXT, each, max_size=3),
        max_leaves=6,
    )
)
def test_a_value_with_no_secret_is_unchanged(value):
    assert json.dumps(redact_json({"body": value})) == json.dumps({"body": value})
