"""Telling an error that was sent in place of records, in a file or a response, from data."""

import re
from collections.abc import Iterable
from typing import Any

from shared.data.finder import USUAL_NAMES, has_own_id
from shared.data.paths import ANY_KEY, Pattern

_ABOUT_A_FAILURE = re.compile(
    r".*(error|message|status|code|request|trace|time).*|success|ok|details?|reason|path|type|title"
)
_ERROR_TEXTS = ("error", "error_message", "errorMessage", "errorMessages")
_NO_ERROR = ("0", "false", "no", "none", "null", "ok")


def reported_error(objects: Iterable[Any], records: Pattern, *, has_records: bool = False) -> Any:
    """The failure that a wrapper reports, if any. `objects` are those on the way to `records`."""
    for depth, (wrapper, key) in enumerate(zip(objects, records or [ANY_KEY], strict=False)):
        if not isinstance(wrapper, dict) or (depth and (has_records or has_own_id(wrapper))):
            continue
        names = ["errors"] if has_records else ["errors", *_ERROR_TEXTS]
        for error in (wrapper.get(name) for name in names if name != key):
            if error and not (isinstance(error, str) and error.lower() in _NO_ERROR):
                return error
        status = str(wrapper.get("status")).lower()
        is_denied = wrapper.get("success") is False or wrapper.get("ok") is False
        if is_denied and has_records and not has_own_id(wrapper):
            return {name: value for name, value in wrapper.items() if name != key}
        is_denied |= _is_http_refusal(wrapper)
        if not has_records and (is_denied or status in ("error", "fail", "failed", "failure")):
            return wrapper
    return None


def _is_http_refusal(wrapper: dict[str, Any]) -> bool:
    """A gateway's whole response: a message and a status. A log's entry has more."""
    if len(wrapper) != 2 or "message" not in map(str.lower, wrapper):
        return False
    texts = {key.lower().replace("_", ""): str(value)[:9] for key, value in wrapper.items()}
    status = texts.get("statuscode") or texts.get("status") or texts.get("code") or ""
    return bool(re.fullmatch(r"[45]\d\d", status))


def is_failure_notice(wrapper: dict[str, Any]) -> bool:
    """Whether an object with no array of records was sent in place of one, and is no record."""
    nulls = {key.lower() for key, value in wrapper.items() if value is None}
    has_data = any(
        value not in (None, []) and not _ABOUT_A_FAILURE.fullmatch(key.lower())
        for key, value in wrapper.items()
    )
    if has_own_id(wrapper):
        return False
    if reported_error([wrapper], ()):
        return bool(nulls) or not has_data
    return not has_data and bool(nulls & (USUAL_NAMES - {"value"}))
