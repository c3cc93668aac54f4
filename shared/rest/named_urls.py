"""Which named API a written-out URL belongs to. No host is contacted until a setting names it."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from shared import settings
from shared.errors import UsageError
from shared.rest.api import Api, named_api
from shared.rest.links import DEFAULT_PORTS, check_relative
from shared.setting_secrets import split_urls

Origin = tuple[str, str, int]


def api_for(url: str, prefer: str = "") -> tuple[Api, str]:
    """The API whose URL or REPLACES `url` lies under, and the rest of `url`, for `links.url_of`.

    The longest match wins. Among equals it is the API named `prefer`, such as a linked service.
    """
    if (found := _match(url, prefer)) is None:
        setting, origin = setting_for(url, prefer)
        raise UsageError(
            f"No setting names {origin}, so it was not contacted. Set {setting}={origin}. To send "
            f"the request elsewhere, set that to the other address, and "
            f"{setting.removesuffix('URL')}REPLACES={origin}."
        )
    return named_api(found[0]), check_relative(found[1])


def is_named(url: str) -> bool:
    return _match(url, "") is not None


def setting_for(url: str, name: str = "") -> tuple[str, str]:
    """A setting, and the value with which it would name the host of `url`."""
    if _split(url) is None:
        raise UsageError("The URL must be an address such as https://api.example.com/v1.")
    parts = urlsplit(url.strip())
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return f"{settings.prefix_of('API', name or parts.hostname or '')}__URL", origin


def _match(url: str, prefer: str) -> tuple[str, str] | None:
    if (wanted := _split(url)) is None:
        return None
    origin, path, query = wanted
    matches = []
    for name in settings.names("API", "URL"):
        fields = settings.named("API", name)
        is_preferred = settings.prefix_of("", name) == settings.prefix_of("", prefer)
        for base in filter(
            None, map(_split, [fields["url"], *split_urls(fields.get("replaces", ""))])
        ):
            start = base[1].rstrip("/")
            if base[0] == origin and f"{path}/".startswith(f"{start}/"):
                rest = re.sub("^/+", "/", path[len(start) :]) + query
                matches.append((len(start), is_preferred, name, rest))
    return max(matches)[2:] if matches else None


def _split(url: str) -> tuple[Origin, str, str] | None:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in DEFAULT_PORTS and parts.hostname:
            origin = parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme]
            return origin, parts.path, parts.query and f"?{parts.query}"
    return None
