"""Mocks and stand-ins: what runs in an activity's place."""

from collections.abc import Collection
from typing import Any

from shared.adf.activity import Activity
from shared.adf.expressions import references
from shared.adf.secrets import holds_secrets
from shared.errors import PermanentError
from shared.graph.model import Node

FAILURE = "$fail"
"""The key of a mock that fails: `{"$fail": "message"}`, perhaps with an `errorCode` beside it."""
MOCK = "adf_mock"
_READ_ELSEWHERE = ("foreach", "until", "ifcondition", "switch", "filter")


def mocked(activity: Activity) -> Node:
    """Its expressions are still evaluated, so that a test sees what it would have been given."""
    if activity.type.lower() in ("setvariable", "appendvariable"):
        raise PermanentError("it sets a variable, so it can't be mocked. Mock what it reads.")
    activity.has_policy = False
    given = {} if activity.type.lower() in _READ_ELSEWHERE else _options(activity)
    usable = {n: v for n, v in given.items() if not (references(v).errors or holds_secrets(v))}
    return activity.step(MOCK, activity=activity.name, given=usable)


def stood_in(activity: Activity, step: str, wanted: Collection[str] | None) -> Node:
    """The step gets the `typeProperties` that it names, in any case and with any underscores."""
    given = _options(activity)
    if wanted is not None:
        names = {name.replace("_", "").lower(): name for name in wanted}
        plain = {name.replace("_", "").lower(): value for name, value in given.items()}
        given = {names[name]: value for name, value in plain.items() if name in names}
    return activity.step(step, **given)


def _options(activity: Activity) -> dict[str, Any]:
    return {name: activity.options.get(name) for name in activity.options}
