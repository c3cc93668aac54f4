"""A context that is written out as JSON, as for `lakefeed adf eval --context`."""

from dataclasses import replace
from typing import Any

from shared.adf.expressions.context import Context
from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.timestamps import read_timestamp
from shared.adf.properties import ByName
from shared.errors import UsageError
from shared.wording import suggestion

_OBJECTS = (
    *("parameters", "globalParameters", "system", "variables", "activities"),
    *("dataset", "linkedService", "trigger", "triggerBody"),
)


def context_of(given: Any) -> Context:
    _check(given)
    pipeline = {name: given.get(name, {}) for name in ("parameters", "globalParameters")}
    context = Context(
        pipeline=lambda: given.get("system", {}) | pipeline,
        variables=ByName(given.get("variables", {}).items()).__getitem__,
        activity=ByName(given.get("activities", {}).items()).__getitem__,
        item=lambda: given["item"],
        dataset=lambda: given["dataset"],
        linked_service=lambda: given["linkedService"],
        trigger=lambda: given["trigger"],
        trigger_body=lambda: given["triggerBody"],
    )
    if "now" not in given:
        return context
    try:
        now = read_timestamp(str(given["now"])).as_datetime()
    except ExpressionError:
        raise UsageError("`now` must be a timestamp, such as 2024-03-15T06:00:00Z.") from None
    return replace(context, now=lambda: now)


def _check(given: Any) -> None:
    if not isinstance(given, dict):
        raise UsageError("A context is a JSON object.")
    known = (*_OBJECTS, "item", "now")
    for name, value in given.items():
        if name not in known:
            remedy = suggestion(name, known) or f" It may have {', '.join(known)}."
            raise UsageError(f"A context has no `{name}`.{remedy}")
        if name in _OBJECTS and not isinstance(value, dict):
            raise UsageError(f"The context's `{name}` must be an object.")
