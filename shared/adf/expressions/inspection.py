"""What the expressions in a JSON value refer to, found without evaluating them."""

from dataclasses import dataclass, field
from typing import Any

from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.functions import function_of
from shared.adf.expressions.syntax import Access, Constant, Invocation, Term, parse_string
from shared.adf.properties import Unset


@dataclass
class References:
    """Names are spelled as in the expressions, so compare them in any letter case."""

    activities: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    parameters: set[str] = field(default_factory=set)
    global_parameters: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    """Every known function that is called, spelled as in ADF's reference."""
    constant: bool = True
    """Whether an empty `Context` will do, and every evaluation gives the same."""
    errors: list[ExpressionError] = field(default_factory=list)
    """Syntax errors, unknown functions, wrong numbers of arguments and unset ARM parameters."""


def references(value: Any) -> References:
    found = References()
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict):
            waiting += [*reversed(each.values()), *(key for key in each if "@{" in key)]
        elif isinstance(each, list):
            waiting += reversed(each)
        elif isinstance(each, Unset):
            found.errors.append(ExpressionError(f"It needs {each}."))
        elif isinstance(each, str):
            try:
                _visit(parse_string(each), each, found)
            except ExpressionError as error:
                found.errors.append(error)
    found.constant &= not found.errors
    return found


def _visit(term: Term, text: str, found: References) -> None:
    keys: list[Term] = []
    if isinstance(term, Access):
        keys = [step.key for step in term.steps]
        term = term.target
    if isinstance(term, Invocation):
        try:
            function = function_of(term)
        except ExpressionError as error:
            found.errors.append(ExpressionError(error.reason, text, text[term.start : term.end]))
        else:
            found.functions.add(function.name)
            found.constant &= not function.takes_context
            _note_names(function.name, term, keys, found)
        keys = [*term.arguments, *keys]
    for inner in keys:
        _visit(inner, text, found)


def _note_names(function: str, call: Invocation, keys: list[Term], found: References) -> None:
    first, second = [*map(_literal, [*call.arguments, *keys]), "", ""][:2]
    if function == "pipeline":
        known = {"parameters": found.parameters, "globalparameters": found.global_parameters}
        names, name = known.get(first.lower()), second
    else:
        known = {"activity": found.activities, "variables": found.variables}
        names, name = known.get(function), first
    if names is not None and name:
        names.add(name)


def _literal(term: Term) -> str:
    """Empty if it is computed."""
    return term.value if isinstance(term, Constant) and isinstance(term.value, str) else ""
