"""What an expression can read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from random import Random, SystemRandom
from typing import Any, NoReturn

from shared import settings
from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.timestamps import read_timestamp
from shared.adf.properties import ByName
from shared.errors import UsageError
from shared.wording import suggestion

_OBJECTS = (
    *("parameters", "globalParameters", "system", "variables", "activities"),
    *("dataset", "linkedService", "trigger", "triggerBody"),
)


def _absent(*_name: str) -> NoReturn:
    raise KeyError


@dataclass(frozen=True, kw_only=True)
class Context:
    """Each function is called only when an expression reaches it.

    It raises KeyError for what doesn't exist, or `ExpressionError(reason)` to say more. Names
    arrive as they were typed, so look them up in any letter case. Any `Mapping` serves as an
    object, and only the members that an expression names are read from it.
    """

    pipeline: Callable[[], Mapping[str, Any]] = _absent
    """The system variables, with `parameters` and `globalParameters`."""
    variables: Callable[[str], Any] = _absent
    activity: Callable[[str], Mapping[str, Any]] = _absent
    item: Callable[[], Any] = _absent
    dataset: Callable[[], Mapping[str, Any]] = _absent
    linked_service: Callable[[], Mapping[str, Any]] = _absent
    trigger: Callable[[], Mapping[str, Any]] = _absent
    trigger_body: Callable[[], Mapping[str, Any]] = _absent
    now: Callable[[], datetime] = lambda: settings.now()
    random: Random = field(default_factory=SystemRandom)
    """For `guid` and `rand`. Seed it where a replay must see the same values."""

    def with_dataset(self, parameters: Mapping[str, Any]) -> "Context":
        return replace(self, dataset=lambda: parameters)

    def with_linked_service(self, parameters: Mapping[str, Any]) -> "Context":
        return replace(self, linked_service=lambda: parameters)

    def with_item(self, item: Any) -> "Context":
        return replace(self, item=lambda: item)


def context_of(given: Any) -> Context:
    """A context that is written out as JSON, as for `lakefeed adf eval --context`."""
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
