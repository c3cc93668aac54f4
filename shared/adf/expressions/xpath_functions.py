"""XPath 1.0's four types of value, its operators and its functions."""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.values import joined
from shared.adf.expressions.xml_tree import XmlNode

XPathValue: TypeAlias = list[XmlNode] | str | float | bool

_NUMBER = re.compile(r"\s*+-?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)\s*+", re.ASCII)


def nodes(value: XPathValue) -> list[XmlNode]:
    if not isinstance(value, list):
        raise ExpressionError("The XPath has a value where it needs nodes.")
    return value


def string(value: XPathValue) -> str:
    if isinstance(value, list):
        return value[0].text() if value else ""
    if isinstance(value, float):
        return f"{Decimal(repr(value + 0.0)).normalize():f}"
    return str(value).lower() if isinstance(value, bool) else value


def number(value: XPathValue) -> float:
    if isinstance(value, float | bool):
        return float(value)
    return float(text) if _NUMBER.fullmatch(text := string(value)) else math.nan


def boolean(value: XPathValue) -> bool:
    return bool(value) and not (isinstance(value, float) and math.isnan(value))


def _comparing(compare: Callable[[Any, Any], bool]) -> Callable[[XPathValue, XPathValue], bool]:
    """Nodes compare true if any one of them does."""

    def each_of(value: XPathValue, other: XPathValue) -> list[XPathValue]:
        if not isinstance(value, list):
            return [value]
        return [bool(value)] if isinstance(other, bool) else [*{node.text() for node in value}]

    def holds(left: XPathValue, right: XPathValue) -> bool:
        types = {type(left), type(right)}
        if compare not in (operator.eq, operator.ne) or (float in types and bool not in types):
            return compare(number(left), number(right))
        return compare(boolean(left), boolean(right)) if bool in types else compare(left, right)

    def result(left: XPathValue, right: XPathValue) -> bool:
        lefts, rights = each_of(left, right), each_of(right, left)
        if isinstance(left, list) and isinstance(right, list):  # Without trying every pair.
            if compare is operator.eq:
                return not set(lefts).isdisjoint(rights)
            if compare is not operator.ne:
                lefts, rights = _extremes(lefts), _extremes(rights)
        return any(holds(a, b) for a in lefts for b in rights)

    return result


def _extremes(values: list[XPathValue]) -> list[XPathValue]:
    numbers = [each for each in map(number, values) if not math.isnan(each)]
    return [min(numbers), max(numbers)] if numbers else []


def _numeric(calculate: Callable[[float, float], float]) -> Callable[..., float]:
    return lambda left, right: calculate(number(left), number(right))


OPERATORS: list[dict[str, Callable[[XPathValue, XPathValue], XPathValue]]] = [
    {"or": lambda left, right: boolean(left) or boolean(right)},
    {"and": lambda left, right: boolean(left) and boolean(right)},
    {"=": _comparing(operator.eq), "!=": _comparing(operator.ne)},
    {"<": _comparing(operator.lt), "<=": _comparing(operator.le)}
    | {">": _comparing(operator.gt), ">=": _comparing(operator.ge)},
    {"+": _numeric(operator.add), "-": _numeric(operator.sub)},
    {
        "*": _numeric(operator.mul),
        "div": _numeric(lambda a, b: a / b if b else a * math.copysign(math.inf, b)),
        "mod": _numeric(lambda a, b: math.fmod(a, b) if b and math.isfinite(a) else math.nan),
    },
]
"""From the loosest to the tightest."""


def _whole(rounding: Callable[[float], int]) -> Callable[[XPathValue], float]:
    return lambda value: float(rounding(n)) if math.isfinite(n := number(value)) else n


_round = _whole(lambda value: math.floor(value + 0.5))


def _substring(text: XPathValue, start: XPathValue, length: XPathValue | None = None) -> str:
    first = _round(start)
    end = math.inf if length is None else first + _round(length)
    return "".join(each for at, each in enumerate(string(text), 1) if first <= at < end)


def _before(text: XPathValue, part: XPathValue) -> str:
    return string(text)[: max(string(text).find(string(part)), 0)]


def _after(text: XPathValue, part: XPathValue) -> str:
    return string(text).partition(string(part))[2] if string(part) else string(text)


def _translate(text: XPathValue, old: XPathValue, new: XPathValue) -> str:
    replacements = string(new)
    pairs = [(ord(each), replacements[at : at + 1]) for at, each in enumerate(string(old))]
    return string(text).translate(dict(reversed(pairs)))


def _of_first(part: Callable[[XmlNode], str]) -> Callable[[XPathValue], str]:
    return lambda value: part(nodes(value)[0]) if nodes(value) else ""


OF_CURRENT_NODE: dict[str, Callable[[XPathValue], XPathValue]] = {
    "string": string,
    "number": number,
    "string-length": lambda text: float(len(string(text))),
    "normalize-space": lambda text: " ".join(re.findall(r"[^ \t\r\n]+", string(text))),
    "name": _of_first(lambda node: node.name),
    "local-name": _of_first(lambda node: node.name.rpartition(":")[2]),
    "namespace-uri": _of_first(XmlNode.namespace),
}
"""Those that take the current node when they are given no argument."""

XPATH_FUNCTIONS: dict[str, Callable[..., XPathValue]] = {
    **OF_CURRENT_NODE,
    "count": lambda value: float(len(nodes(value))),
    "sum": lambda value: float(sum(number(node.text()) for node in nodes(value))),
    "concat": lambda first, second, *others: joined(map(string, (first, second, *others))),
    "starts-with": lambda text, start: string(text).startswith(string(start)),
    "contains": lambda text, part: string(part) in string(text),
    "substring": _substring,
    "substring-before": _before,
    "substring-after": _after,
    "translate": _translate,
    "boolean": boolean,
    "not": lambda value: not boolean(value),
    "true": lambda: True,
    "false": lambda: False,
    "floor": _whole(math.floor),
    "ceiling": _whole(math.ceil),
    "round": _round,
}
