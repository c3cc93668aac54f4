"""A dataset or a linked service, as one activity refers to it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shared.adf.properties import ByName, Properties, member

SCOPED = "$scoped"
"""Marks a value in a node's arguments whose expressions read `dataset()` or `linkedService()`."""


@dataclass(frozen=True)
class Linked:
    function: str
    """`dataset` or `linkedService`."""
    name: str
    properties: Properties
    """What is left unread of a dataset blocks the pipeline. A setting stands for a service."""
    given: dict[str, Any]
    """The reference's parameters, unevaluated."""
    dataset: "Linked | None" = None
    """The dataset through which a linked service was reached."""

    @cached_property
    def type(self) -> str:
        return str(self.properties.get("type", ""))

    @property
    def options(self) -> Properties:
        return self.properties.child("typeProperties")

    def each_scoped(self, given: dict[str, Any]) -> dict[str, Any]:
        return {name: self.scoped(value) for name, value in given.items() if value is not None}

    def scoped(self, value: Any) -> dict[str, Any]:
        """Any JSON made of its properties, to put in a node's arguments.

        The step gets that JSON, evaluated with this reference's parameters and their defaults.
        Only what is put here is evaluated, so a connection string that nothing uses needs no
        value. One `scoped` may stand inside another.
        """
        declared = self.properties.get("parameters", {})
        declared = declared if isinstance(declared, dict) else {}
        given = ByName(self.given.items())
        defaults = {name: member(each, "defaultValue") for name, each in declared.items()}
        scope = {
            "function": self.function,
            "name": self.name,
            "given": self.given,
            "defaults": {n: v for n, v in defaults.items() if v is not None and n not in given},
            "value": value,
        }
        return self.dataset.scoped({SCOPED: scope}) if self.dataset else {SCOPED: scope}
