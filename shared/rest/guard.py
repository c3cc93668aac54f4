"""Keeping credentials out of a request's parameters, which the ledger and the monitor show."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qs

from shared import settings
from shared.data.paths import format_path
from shared.errors import UsageError
from shared.redaction import is_credential


def refuse_credentials(
    api: str, path: str, query: Mapping[str, Any], body: Any, *, cursor: str | None = None
) -> None:
    """`cursor` is the parameter that takes a page's cursor, which some APIs call `token`."""
    setting = settings.prefix_of("API", api)
    for parameter, place, values in (
        ("path", "query", parse_qs(path.partition("?")[2])),
        ("query", "query", query),
        ("body", "body", body),
    ):
        for keys in _credentials(values, ()):
            name = keys[0] if place == "query" else format_path(keys)
            if name != cursor:
                raise UsageError(
                    f"{name} in `{parameter}` is a credential, and a run's parameters are stored "
                    f"in the ledger. Move its value to the setting {setting}__KEY, and set "
                    f"{setting}__KEY_NAME={name} and {setting}__KEY_IN={place}."
                )


def _credentials(value: Any, keys: tuple[str, ...], name: str = "") -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _credentials(member, (*keys, key), key)
    elif isinstance(value, list):
        for index, member in enumerate(value):
            yield from _credentials(member, (*keys, str(index)), name)
    elif is_credential(name, value):
        yield keys
