"""Addresses within an API: building them, trusting those it sends, and keeping them safely."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import SplitResult, quote, unquote, unquote_plus, urlencode, urljoin, urlsplit

from shared.data.json_values import text_of
from shared.errors import PermanentError, UsageError
from shared.http import Endpoint
from shared.redaction import SHORTEST_SECRET, redact, secret_pattern
from shared.rest import credentials
from shared.rest.api import Api
from shared.setting_secrets import secret_values, tokens_in_path

DEFAULT_PORTS = {"http": 80, "https": 443}
_NOT_RELATIVE = re.compile(r"^[a-z][a-z0-9+.-]*:/|^//|(^|/)\.\.?(/|;|$)|[\\\x00-\x1f]", re.I)


def check_relative(path: str) -> str:
    """`path`, if it stays under the API's URL, so that a parameter can't aim a request."""
    if _NOT_RELATIVE.search(unquote(path.partition("?")[0])) or "#" in path:
        raise UsageError(
            "give a path under the API's URL, such as orders/recent, with no host, `..`, `#` "
            "or backslash. The host belongs in the setting API__<NAME>__URL"
        )
    return path


def url_of(api: Api, path: str, query: Mapping[str, Any]) -> str:
    base = _base(api)
    route, mark, given = check_relative(path).partition("?")
    url = f"{base.rstrip('/')}/{route.lstrip('/')}" if route else base
    return with_query(url + mark + given, query)


def endpoint(api: Api, url: str) -> Endpoint:
    """The API's name, and the path of `url` under the API's own."""
    base_path = urlsplit(api.url).path.rstrip("/")
    path = _after(base_path, urlsplit(url).path)
    name = f"api:{api.name}{'/…' if path is None else redact(path)}"
    return Endpoint(name, f"{api.setting}__URL", unquote(base_path))


def with_query(url: str, query: Mapping[str, Any], *, replace: bool = True) -> str:
    """`url` with these parameters. A list repeats one, and null leaves it out."""
    start, _, old = url.partition("?")
    # The others stay written as they were, since a link may be signed.
    pairs = [(unquote_plus(pair.partition("=")[0]), pair) for pair in old.split("&") if pair]
    kept = [(name, pair) for name, pair in pairs if not (replace and name in query)]
    added = [
        (name, text_of(each))
        for name, value in query.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None and name not in dict(kept)
    ]
    new = urlencode(added, safe=",/$", quote_via=quote)
    joined = "&".join(filter(None, [*(pair for _, pair in kept), new]))
    return f"{start}?{joined}" if joined else start


def follow(api: Api, current: str, link: str, what: str) -> str:
    """Where `link` leads from `current`, if that is the API's own host; never in the clear."""
    try:
        home, there = urlsplit(current), urlsplit(urljoin(current, link))._replace(fragment="")
        same_host = there.scheme in DEFAULT_PORTS and there.hostname == home.hostname
        same_port = _port(there) == _port(home) or _is_usual(there, home)
    except ValueError:
        raise PermanentError(f"The API's {what} is not an address.") from None
    if not (same_host and same_port):
        raise PermanentError(
            f"The API's {what} leads to another host, {there.netloc.rpartition('@')[2]}, and was "
            f"not followed. If the API has moved there, change {api.setting}__URL."
        )
    if home.scheme == "http" and there.scheme == "https":
        return there._replace(netloc=there.netloc.rpartition("@")[2]).geturl()
    # An API behind a proxy often writes http:// for itself.
    return there._replace(scheme=home.scheme, netloc=home.netloc).geturl()


def seal(api: Api, url: str) -> str:
    """`url` with a placeholder for the API's URL and for each credential, fit to be stored."""
    rest = _after(_base(api).rstrip("/"), url)
    start = f"api:{api.name}"
    if rest is None:
        parts = urlsplit(url)
        start = f"{parts.scheme}://{parts.netloc}"
        rest = url[len(start) :]
    for name, secret in sorted(_secrets(api).items(), key=lambda each: -len(each[1])):
        rest = secret_pattern(secret).sub(name, rest)
    return start + rest


def unseal(api: Api, url: str) -> str:
    """The reverse, with the credentials as they are now: a token may have been renewed."""
    if "<" in url:
        for name, secret in _secrets(api).items():
            safe = ":@" if secret in tokens_in_path(api.url) else ""
            url = url.replace(name, quote(secret, safe=safe))
    rest = _after(f"api:{api.name}", url)
    return url if rest is None else _base(api).rstrip("/") + rest


def _base(api: Api) -> str:
    return urlsplit(api.url)._replace(query="", fragment="").geturl()


def _after(base: str, url: str) -> str | None:
    """The rest of `url`, if it lies under `base`."""
    rest = url[len(base) :]
    return rest if url.startswith(base) and rest[:1] in ("", "/", "?") else None


def _secrets(api: Api) -> dict[str, str]:
    values = [
        credentials.current_token(api),
        api.key.get_secret_value() if api.key else "",
        api.password.get_secret_value() or api.username or "",
        *secret_values([*credentials.query(api).items(), *api.headers.items()]),
        *tokens_in_path(api.url),
    ]
    return {f"<{n}>": value for n, value in enumerate(values) if len(value) >= SHORTEST_SECRET}


def _port(url: SplitResult) -> int | None:
    return url.port or DEFAULT_PORTS.get(url.scheme)


def _is_usual(*urls: SplitResult) -> bool:
    return all(_port(url) == DEFAULT_PORTS.get(url.scheme) for url in urls)
