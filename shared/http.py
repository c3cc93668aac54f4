"""One HTTP request: kept-alive, timed out, capped in size, and with TLS always verified."""

import http.client
import io
import ipaddress
import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from http.cookiejar import DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from shared.errors import LakefeedError, PermanentError, TransientError
from shared.redaction import MASK, redact, secret_pattern

CONNECT_SECONDS = 10
SILENCE_SECONDS = 60
RESPONSE_SECONDS = 300
MAX_RESPONSE_BYTES = 256 * 1024 * 1024
_TRANSIENT_STATUSES = {408, 425, 500, 502, 503, 504, *range(520, 525)}
_HTML = re.compile(
    rb"(?i)[\s\xef\xbb\xbf]*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|!--|html|head|body|h1|title)"
)
_TITLE = re.compile(r"(?i)<(?:title|h1)[^<>]*>([^<]*)")
_SHORTEST_PRIVATE_PATH = 8  # A shorter one, such as /api/v1, holds no token.

logging.getLogger("urllib3").setLevel(logging.ERROR)  # Below this, it logs whole URLs.
_own_silence_seconds: ContextVar[float | None] = ContextVar("silence", default=None)


@contextmanager
def waiting_up_to(seconds: float) -> Iterator[None]:
    """For a caller that knows how long its server may take to begin a response."""
    token = _own_silence_seconds.set(seconds)
    try:
        yield
    finally:
        _own_silence_seconds.reset(token)


class NotSentError(TransientError):
    """No connection was made, so even a POST may be tried again."""


class NoResponseError(TransientError):
    """The request was sent, and the server stayed silent."""


@dataclass(frozen=True)
class Endpoint:
    """What messages say in place of a URL, any part of which may be a secret."""

    name: str
    """Such as api:shop/orders."""
    setting: str = "the URL"
    base_path: str = field(default="", repr=False)
    """The path of the setting's URL, to mask where a server quotes it."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Response:
    url: str = field(repr=False)
    status: int
    headers: Mapping[str, str]
    body: bytes = field(repr=False)
    endpoint: Endpoint = Endpoint("The server")

    @property
    def retry_after(self) -> float | None:
        text = self.headers.get("Retry-After", "").strip()
        reset = self.headers.get("X-RateLimit-Reset", "")
        if not text and self._quota_is_spent and re.fullmatch("[0-9]{10}", reset):  # Unix time.
            return max(0, int(reset) - time.time())
        try:
            if text.isdecimal():
                return float(text)
            return max(0, parsedate_to_datetime(text).timestamp() - time.time())
        except ValueError:
            return None

    @property
    def next_link(self) -> str | None:
        """From the Link header."""
        links = requests.utils.parse_header_links(self.headers.get("Link", ""))
        return next((x["url"] for x in links if "next" in x.get("rel", "").lower().split()), None)

    @property
    def is_throttled(self) -> bool:
        """GitHub, among others, says so with a 403."""
        told_to_wait = self._quota_is_spent or "Retry-After" in self.headers
        return self.status == 429 or (self.status == 403 and told_to_wait)

    @property
    def _quota_is_spent(self) -> bool:
        return self.headers.get("X-RateLimit-Remaining") == "0"

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_html(self) -> bool:
        return bool(_HTML.match(self.body[:1000]))

    def excerpt(self) -> str:
        """The start of the body, on one line. It is masked before it is cut, or half would show."""
        text = self.body[:20_000].decode(errors="replace")
        if len(self.endpoint.base_path) >= _SHORTEST_PRIVATE_PATH:
            text = secret_pattern(self.endpoint.base_path).sub(f"/{MASK}", text)
        text = redact(text)
        if self.is_html:
            title = _TITLE.search(text)
            text = f"an HTML page, titled {title[1].strip()!r}" if title else "an HTML page"
        return " ".join(text.split())[:300] or "no explanation"

    def failure(self, reason: str | None = None) -> LakefeedError:
        """The error for a status that is not a success."""
        message = f"{self.endpoint} answered {self.status}: {reason or self.excerpt()}"
        if self.status in _TRANSIENT_STATUSES or self.is_throttled:
            return TransientError(message, self.retry_after)
        return PermanentError(message)


def address(url: str) -> str:
    """A storage account's `url`, without the query or a password. For an API, see `Endpoint`."""
    parts = urlsplit(url)
    return redact(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _TooSlowError(Exception):
    pass


class _Timed(io.RawIOBase):
    """A socket's bytes until a deadline. Its own time-out starts again with every byte."""

    def __init__(self, raw: Any) -> None:
        self._raw, self._deadline = raw, time.monotonic() + RESPONSE_SECONDS

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if time.monotonic() > self._deadline:
            raise _TooSlowError
        return int(self._raw.readinto(buffer))

    def close(self) -> None:
        self._raw.close()
        super().close()


class _TimedResponse(http.client.HTTPResponse):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.fp = io.BufferedReader(_Timed(self.fp.detach()))


class _TimedAdapter(requests.adapters.HTTPAdapter):
    def get_connection_with_tls_context(self, *arguments: Any, **named: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **named)
        pool.ConnectionCls = _timed(type(pool).ConnectionCls)
        return pool


@cache
def _timed(connection: type) -> type:
    return type(connection.__name__, (connection,), {"response_class": _TimedResponse})


class _HttpSession(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        self._environment: dict[str, Any] = {}

    def merge_environment_settings(self, url: Any, *options: Any, **named: Any) -> Any:
        """Once for each host: looking for proxy settings costs as much as the request."""
        host = urlsplit(url).netloc
        if host not in self._environment:
            self._environment[host] = super().merge_environment_settings(url, *options, **named)
            if is_loopback(url):  # A proxy would see a key that is meant to stay on this machine.
                self._environment[host]["proxies"] = {}
        return self._environment[host]

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Even when told not to follow a redirect, requests would read its body with no cap."""


def pooled_session(
    kind: type[requests.Session] = requests.Session,
    adapter: type[requests.adapters.HTTPAdapter] = requests.adapters.HTTPAdapter,
) -> requests.Session:
    session = kind()
    for scheme in ("http://", "https://"):
        session.mount(scheme, adapter(pool_maxsize=64))
    # A session serves every run, so it must not carry one run's cookies into another.
    session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    return session


_session = cache(lambda: pooled_session(_HttpSession, _TimedAdapter))


def send(
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    endpoint: Endpoint | None = None,
) -> Response:
    """The response, whatever its status. Redirects are the caller's, who knows whom to trust."""
    endpoint = endpoint or Endpoint(urlsplit(url).netloc.rpartition("@")[2])
    try:
        with _session().request(
            method,
            url,
            headers=headers,
            data=body,
            auth=lambda request: request,  # Or a .netrc file would replace our credentials.
            timeout=(CONNECT_SECONDS, _own_silence_seconds.get() or SILENCE_SECONDS),
            allow_redirects=False,
            stream=True,
        ) as response:
            content = _read(response, endpoint)
            return Response(url, response.status_code, response.headers, content, endpoint)
    except _TooSlowError:
        raise TransientError(f"{endpoint} took over {RESPONSE_SECONDS} s to respond.") from None
    except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
        raise _no_response(endpoint, error) from None


def _read(response: requests.Response, endpoint: Endpoint) -> bytes:
    body = io.BytesIO()  # It gives its bytes up without copying them.
    while chunk := response.raw.read1(1024 * 1024, decode_content=True):
        body.write(chunk)
        if body.tell() > MAX_RESPONSE_BYTES:
            raise PermanentError(
                f"{endpoint} sent more than {MAX_RESPONSE_BYTES // 2**20} MB "
                "in one response. Ask for smaller pages."
            )
    return body.getvalue()


def _no_response(endpoint: Endpoint, error: BaseException) -> LakefeedError:
    cause, kind = error, TransientError
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
        if isinstance(cause, urllib3.exceptions.ConnectTimeoutError):  # Or any failure to connect.
            kind = NotSentError
    if isinstance(error, requests.ReadTimeout):
        kind = NoResponseError
    certificate_error = getattr(cause, "verify_message", None)
    if certificate_error == "certificate has expired":
        return PermanentError(
            f"The TLS certificate of {endpoint} has expired. Its owner must renew it; "
            f"until then, point {endpoint.setting} at a mirror."
        )
    if certificate_error:
        return PermanentError(
            f"The TLS certificate of {endpoint} can't be trusted: {certificate_error}. Check "
            "the host's name; for a private authority, set REQUESTS_CA_BUNDLE."
        )
    if isinstance(error, ValueError):
        return PermanentError(f"Can't request {endpoint}: the address or a header is malformed.")
    detail = redact(getattr(cause, "strerror", None) or str(cause))
    return kind(f"Can't reach {endpoint}: {detail}. Check the network and {endpoint.setting}.")
