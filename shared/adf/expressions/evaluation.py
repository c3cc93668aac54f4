"""Evaluates the expressions in a JSON value."""

from collections.abc import Mapping
from typing import Any

from shared.adf.expressions.context import Context
from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.functions import function_of
from shared.adf.expressions.syntax import (
    Access,
    Accessor,
    Constant,
    Invocation,
    Term,
    is_plain_text,
    parse_string,
)
from shared.adf.expressions.values import admitted, as_text, is_number, kind_of, plain, too_deep
from shared.adf.properties import expression_key, key_of
from shared.data.limits import MAX_DEPTH
from shared.wording import count_of, suggestion


def evaluate(value: Any, context: Context, *, keep_decimals: bool = False) -> Any:
    """`value` with each expression, at any depth, replaced by its result.

    What an expression reads is data, and is never evaluated in its turn. A `Decimal` comes out as
    a JSON number if one spells it exactly, and else as its digits, unless `keep_decimals`.
    """

    def resolve(each: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(each, str):
            return each if is_plain_text(each) else _result(each, context, keep_decimals)
        if isinstance(each, list):
            return [resolve(item, depth + 1) for item in each]
        if not isinstance(each, dict):
            return plain(each, keep_decimals)
        if key := expression_key(each):
            return resolve(each[key], depth + 1)
        return {name(key): resolve(item, depth + 1) for key, item in each.items()}

    def name(key: str) -> str:
        # A key such as @odata.type is not an expression.
        return as_text(_result(key, context, True)) if "@{" in key else key

    return resolve(value, 0)


def _result(text: str, context: Context, keep_decimals: bool) -> Any:
    try:
        return plain(_value(parse_string(text), text, context), keep_decimals)
    except RecursionError:
        raise ExpressionError(too_deep().reason, text) from None
    except ExpressionError as error:
        raise _located(error, text, text) from None


def _value(term: Term, text: str, context: Context) -> Any:
    if isinstance(term, Constant):
        return term.value
    if isinstance(term, Access):
        value = _value(term.target, text, context)
        for step in term.steps:
            try:
                value = admitted(step_into(value, _value(step.key, text, context), step))
            except ExpressionError as error:
                raise _located(error, text, text[term.start : step.end]) from None
        return value
    try:
        return _call(term, text, context)
    except ExpressionError as error:
        raise _located(error, text, text[term.start : term.end]) from None


def _call(call: Invocation, text: str, context: Context) -> Any:
    function = function_of(call)
    if function.name == "if":
        condition = function.argument(0, _value(call.arguments[0], text, context))
        return _value(call.arguments[1 if condition else 2], text, context)
    arguments = []
    for argument in call.arguments:
        arguments.append(_value(argument, text, context))
        if function.name in ("and", "or") and arguments[-1] is (function.name == "or"):
            break
    return function.call(arguments, context)


def step_into(value: Any, key: Any, step: Accessor) -> Any:
    """The property or the item that `key` names."""
    if isinstance(value, Mapping) and isinstance(key, str):
        if (found := key_of(value, key)) is not None:
            return value[found]
        if step.optional:
            return None
        if not isinstance(step.key, Constant):  # Then the name is data, and may be a secret.
            raise ExpressionError("The object has no property of that name.")
        remedy = suggestion(key, value) or " Write ?. before a property that may be missing."
        raise ExpressionError(f"There is no property {key}.{remedy}")
    if isinstance(value, list) and is_number(key) and key == int(key):
        if 0 <= key < len(value):
            return value[int(key)]
        if step.optional:
            return None
        raise ExpressionError(f"The index is outside an array of {count_of(len(value), 'item')}.")
    if value is None and step.optional:
        return None
    remedy = {
        type(None): " Write ?. after a value that may be null.",
        str: " If it holds JSON, pass it to json() first.",
        list: " Choose an item first, as with [0].",
    }.get(type(value), "")
    wanted = "property" if isinstance(key, str) else f"item whose index is {kind_of(key)}"
    raise ExpressionError(f"The value is {kind_of(value)}, which has no {wanted}.{remedy}")


def _located(error: ExpressionError, text: str, part: str) -> ExpressionError:
    return error if error.expression else ExpressionError(error.reason, text, part)
