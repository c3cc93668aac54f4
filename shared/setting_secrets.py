"""Which parts of the settings are secrets. `redaction` masks them."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

_PREFIXES = ("API__", "FILES__", "SQL_", "SECRET__", "ALERT_URLS", "LAKE_STORAGE__")
_SHORTEST_UNNAMED_SECRET = 12  # For a part of a URL, or a header, that its name doesn't give away.

_SECRET_SETTING = re.compile(r"API__.+__(TOKEN|KEY|PASSWORD|CLIENT_SECRET)", re.IGNORECASE)
_STORE_SECRET_SETTING = re.compile(
    r"FILES__.+__(PASSWORD|KEY|PRIVATE_KEY|PASSPHRASE|SECRET_ACCESS_KEY|SESSION_TOKEN)|SECRET__.+",
    re.IGNORECASE,
)
# In a store's URL, SAS or connection string. An SFTP user's name is no secret.
_STORE_SECRET = re.compile(r"://[^/:@]*:(.+)@|\bsig=([^&;]+)|AccountKey=([^;]+)", re.IGNORECASE)
_SQL_SECRET = re.compile(
    r"(?i)://[^/:@]*:(.+)@|(?:pwd|password)\s*=\s*(?:\{((?:[^}]|\}\})*)\}|([^;&]+))"
)
_URL_SETTING = re.compile(r"API__.+__(TOKEN_)?URL|LAKE_STORAGE__.+URI", re.IGNORECASE)
_API_URL_SETTING = re.compile(r"API__.+__(TOKEN_)?URL", re.IGNORECASE)
_HEADERS_SETTING = re.compile(r"API__.+__HEADERS", re.IGNORECASE)
_SECRET_NAME = re.compile(r"key|token|secret|pass|auth|sig|code|cookie|session", re.IGNORECASE)
_PUBLIC_NAME = re.compile(r"accept.*|content-type|user-agent|prefer|.*version", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://(?:[^/:@\s]*:)?([^/\s]+)@")
_URL_PARAMETER = re.compile(r"[?&]([^=&]+)=([^&#]+)")
_VERSION = re.compile(r"(?i)(?:v\d{1,2}(?:\.\d+)?(?:(?:alpha|beta)\d?)?|[-_][\d-]{1,10})$")
_RANDOM_SEGMENT = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{8,}|.*[A-Za-z0-9]{24}.*")


def secrets_in_settings(*, url_paths: bool) -> Iterator[str]:
    """With `url_paths`, also what looks like a token in the path of an API's URL."""
    for name in list(os.environ):
        if name.upper().startswith(_PREFIXES):
            value = os.environ.get(name, "").strip()
            yield from _secrets_in_setting(name, value)
            if url_paths and _API_URL_SETTING.fullmatch(name):
                yield from tokens_in_path(value)


def _secrets_in_setting(name: str, value: str) -> Iterator[str]:
    if _SECRET_SETTING.fullmatch(name) or _STORE_SECRET_SETTING.fullmatch(name):
        yield value
    elif name.upper().startswith("FILES__"):
        yield from (unquote("".join(found)) for found in _STORE_SECRET.findall(value))
    elif name.upper().startswith("SQL_"):
        for in_url, in_braces, plain in _SQL_SECRET.findall(value):
            yield from (in_braces.replace("}}", "}"), plain.strip(), unquote(in_url or plain))
    elif _URL_SETTING.fullmatch(name):
        yield from _secrets_in_url(value)
    elif _HEADERS_SETTING.fullmatch(name):
        yield value if len(value) >= _SHORTEST_UNNAMED_SECRET else ""
        with suppress(ValueError, AttributeError):
            yield from secret_values(json.loads(value).items())
    elif name.upper() == "ALERT_URLS":
        for url in split_urls(value):
            # A webhook's address is itself the key, and a service may quote any part of it.
            parts = re.split(r"[/?&=@:]", url)
            yield from (url, *_secrets_in_url(url))
            yield from (p for p in parts if len(p) >= _SHORTEST_UNNAMED_SECRET and "." not in p)


def split_urls(text: str) -> list[str]:
    """At white space, or at a comma or semicolon that comes before the next URL."""
    return [url for url in re.split(r"[,;]*(?:\s+|$)|[,;]+(?=[\w+]+://)", text) if url]


def _secrets_in_url(url: str) -> Iterator[str]:
    yield from map(unquote, _URL_PASSWORD.findall(url))
    yield from secret_values((n, unquote_plus(v)) for n, v in _URL_PARAMETER.findall(url))


@lru_cache(maxsize=256)
def tokens_in_path(url: str) -> tuple[str, ...]:
    """The segments of a URL's path that look random, as words and versions don't."""
    segments = map(unquote, re.split("[?#]", url)[0].split("/")[3:])
    return tuple(each for each in segments if _RANDOM_SEGMENT.fullmatch(_VERSION.sub("", each)))


def secret_values(pairs: Iterable[tuple[str, object]]) -> Iterator[str]:
    """The values of those headers or query parameters that could be credentials."""
    for name, value in pairs:
        text = str(value).strip()
        long = len(text) >= _SHORTEST_UNNAMED_SECRET and not _PUBLIC_NAME.fullmatch(name)
        if long or _SECRET_NAME.search(name):
            yield text
            yield text.rpartition(" ")[2]  # The token of `Bearer TOKEN`.
