"""Lakefeed's own settings, and the names that only look like one."""

import os
import re
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches

from shared.lake.store_settings import StoreSettings
from shared.rest.api import Api
from shared.wording import nearest

SETTINGS = (
    "LAKEFEED_HOME",
    "LAKEFEED_APP_KEY",
    "LAKE_STORAGE",
    "LAKE_STORAGE__blobServiceUri",
    "LAKE_STORAGE__tableServiceUri",
    "LAKE_STORAGE__accountName",
    "LAKE_STORAGE__clientId",
    "SQL_CONNECTION",
    "TIME_ZONE",
    "RETRY_SECONDS",
    "RETENTION_DAYS",
    "JSON_REPEATED_KEYS",
    "CSV_LAST_LINE_BREAK",
    "MARKER_FILES",
    "BLOB_TRIGGER_SOURCE",
    "ALERT_URLS",
    "MONITOR_URL",
)
FIELDS = {
    "API": [name.upper() for name in Api.model_fields if name != "name"],
    "FILES": [name.upper() for name in StoreSettings.model_fields if name != "name"],
    "SQL": ["CONNECTION"],
    "SECRET": [],
}
"""Of the settings named `PREFIX__<NAME>__FIELD`. A secret's is just `SECRET__<NAME>`."""

_OF_THE_HOST = re.compile(
    r"(?i)LAKE_STORAGE__(queueServiceUri|serviceUri|credential|tenantId|clientSecret"
    r"|managedIdentityResourceId)"
)
_ALIKE = 0.85


def near_misses() -> Iterator[tuple[str, str]]:
    """Each variable that is nearly a setting, and a sentence that says which."""
    given = sorted(name for name, value in os.environ.items() if value.strip())
    for name in given:
        if not _OF_THE_HOST.fullmatch(name) and (hint := _hint(name, given)):
            yield name, f"{name} is not a setting, so it has no effect.{hint}"


def _hint(name: str, given: list[str]) -> str | None:
    if name in SETTINGS or name in map(str.upper, SETTINGS):
        return None
    alike = {setting: _likeness(name, setting) for setting in SETTINGS}
    if max(alike.values()) >= _ALIKE:
        return f" Did you mean {max(alike, key=alike.__getitem__)}?"
    prefix, *rest = re.split("_+", name.upper(), maxsplit=1)
    close = get_close_matches(prefix, FIELDS, n=1, cutoff=_ALIKE)
    if not (rest and close and close[0][0] == prefix[0]):
        return None
    return _hint_for_named(name.upper(), close[0], rest[0], [each.upper() for each in given])


def _likeness(name: str, setting: str) -> float:
    """One with a word more, such as GITHUB_RETENTION_DAYS or MYSQL_CONNECTION, is another's."""
    theirs, ours = (re.sub("[^A-Z0-9]", "", each.upper()) for each in (name, setting))
    is_another = theirs[:1] != ours[0] or len(theirs) > len(ours) + 1
    return 0 if is_another else SequenceMatcher(None, theirs, ours).ratio()


def _hint_for_named(name: str, prefix: str, rest: str, given: list[str]) -> str | None:
    fields, is_ours = FIELDS[prefix], name.startswith(f"{prefix}__")
    if not fields:
        return None
    own, _, field = rest.rpartition("__")
    if is_ours and own:
        close = get_close_matches(field, fields, n=1, cutoff=0.5)
        hint = f" Did you mean {prefix}__{own}__{close[0]}?" if close else nearest(field, fields)
        return None if field in fields else hint
    for field in sorted(fields, key=len, reverse=True):
        if rest.endswith(f"_{field}"):
            start = f"{prefix}__{rest.removesuffix(field).rstrip('_')}__"
            # API_GATEWAY_URL is anyone's, unless there is an API of that name that lacks it.
            is_lacking = start + field not in given and any(g.startswith(start) for g in given)
            return f" Did you mean {start}{field}?" if "__" in name or is_lacking else None
    return f" Did you mean {name}__{fields[0]}?" if is_ours and rest not in fields else None
