"""What an expression can read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from random import Random, SystemRandom
from typing import Any, NoReturn

from shared import settings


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
