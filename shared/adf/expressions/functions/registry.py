"""The table of functions. A function's Python signature says which arguments it takes."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from shared.adf.expressions.context import Context
from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.syntax import Invocation
from shared.adf.expressions.values import Numeric, admitted, check_length, is_number, kind_of
from shared.wording import count_of, suggestion

F = TypeVar("F", bound=Callable[..., Any])

_TYPES: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    Any: ("any value", lambda value: True),
    str: ("a string", lambda value: isinstance(value, str)),
    bool: ("a Boolean", lambda value: isinstance(value, bool)),
    int: ("an integer", lambda value: is_number(value) and value == int(value)),
    int | None: ("an integer", lambda value: is_number(value) and value == int(value)),
    Numeric: ("a number", is_number),
    list[Any]: ("an array", lambda value: isinstance(value, list)),
    str | list[Any]: ("a string or an array", lambda value: isinstance(value, str | list)),
    Mapping[str, Any]: ("an object", lambda value: isinstance(value, Mapping)),
}
_CONVERTERS = {"a string": "string", "an integer": "int", "a number": "float", "a Boolean": "bool"}


@dataclass(frozen=True)
class Builtin:
    name: str
    body: Callable[..., Any]

    @cached_property
    def takes_context(self) -> bool:
        """Whether its result depends on more than its arguments."""
        return self.body.__annotations__.get("context") is Context

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.body).parameters.values())[self.takes_context :]

    @cached_property
    def counts(self) -> tuple[int, int | None]:
        """The fewest and the most arguments."""
        named = [each for each in self.parameters if each.kind != each.VAR_POSITIONAL]
        fewest = sum(each.default is each.empty for each in named)
        return fewest, len(named) if named == self.parameters else None

    def argument(self, at: int, value: Any) -> Any:
        annotation = self.parameters[min(at, len(self.parameters) - 1)].annotation
        wanted, accepts = _TYPES[annotation]
        if accepts(value):
            return int(value) if wanted == "an integer" else value
        converter = _CONVERTERS.get(wanted) if isinstance(value, str | int) else None
        raise ExpressionError(
            f"Argument {at + 1} of {self.name} must be {wanted}, but is {kind_of(value)}."
            + (f" Convert it with {converter}()." if converter else "")
        )

    def call(self, arguments: list[Any], context: Context | None = None) -> Any:
        checked = [self.argument(at, value) for at, value in enumerate(arguments)]
        result = self.body(context, *checked) if self.takes_context else self.body(*checked)
        if isinstance(result, str):
            check_length(len(result))
        return admitted(result)


FUNCTIONS: dict[str, Builtin] = {}
"""By their names in lower case."""


def function(*names: str) -> Callable[[F], F]:
    def register(body: F) -> F:
        FUNCTIONS.update({name.lower(): Builtin(name, body) for name in names})
        return body

    return register


def function_of(call: Invocation) -> Builtin:
    """The function that `call` names, if it takes that many arguments."""
    if not (found := FUNCTIONS.get(call.name.lower())):
        known = (each.name for each in FUNCTIONS.values())
        raise ExpressionError(f"There is no function {call.name}.{suggestion(call.name, known)}")
    fewest, most = found.counts
    given = len(call.arguments)
    if given >= fewest and (most is None or given <= most):
        return found
    start = "at least " if most is None else f"{fewest} to " * (fewest < most)
    raise ExpressionError(
        f"{found.name} takes {start}{count_of(most or fewest, 'argument')}, not {given}."
    )
