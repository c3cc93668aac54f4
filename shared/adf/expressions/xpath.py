"""XPath 1.0. A path is compiled to a function of the node that it starts from."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.xml_tree import XmlNode
from shared.adf.expressions.xpath_functions import (
    OF_CURRENT_NODE,
    OPERATORS,
    XPATH_FUNCTIONS,
    XPathValue,
    boolean,
    nodes,
    number,
)

MAX_NODES_VISITED = 10_000_000

_NAME = r"[^\W\d][\w.-]*"
_TOKEN = re.compile(
    rf"""'[^']*'|"[^"]*"|[0-9]+\.?[0-9]*|\.[0-9]+|{_NAME}(?::(?:{_NAME}|\*))?|::|//|\.\.|[!<>]=|\S"""
)
_NODE_TYPES = ("node", "text", "comment", "processing-instruction")


class Focus(NamedTuple):
    node: XmlNode
    position: int = 1
    size: int = 1


Compiled: TypeAlias = Callable[[Focus], XPathValue]
PathStep: TypeAlias = Callable[[XmlNode], list[XmlNode]]


def select(document: XmlNode, path: str) -> XPathValue:
    compiler = _XPathCompiler(path)
    compiled = compiler.expression()
    compiler.expect("")
    return compiled(Focus(document))


def _root(node: XmlNode) -> XmlNode:
    return [node, *node.ancestors()][-1]


def _siblings(node: XmlNode) -> list[XmlNode]:
    return node.parent.children if node.parent and node.kind != "attribute" else []


def _outside(node: XmlNode, *, after: bool) -> list[XmlNode]:
    related = {node, *node.ancestors(), *node.descendants()}
    others = (each for each in _root(node).descendants() if each not in related)
    return [each for each in others if (each.order > node.order) == after]


# Each gives the nearest node first.
_AXES: dict[str, Callable[[XmlNode], Iterable[XmlNode]]] = {
    "child": lambda node: node.children,
    "attribute": lambda node: node.attributes,
    "self": lambda node: [node],
    "parent": lambda node: [node.parent] if node.parent else [],
    "ancestor": XmlNode.ancestors,
    "ancestor-or-self": lambda node: [node, *node.ancestors()],
    "descendant": XmlNode.descendants,
    "descendant-or-self": lambda node: [node, *node.descendants()],
    "following-sibling": lambda node: [n for n in _siblings(node) if n.order > node.order],
    "preceding-sibling": lambda node: [n for n in _siblings(node) if n.order < node.order][::-1],
    "following": lambda node: _outside(node, after=True),
    "preceding": lambda node: _outside(node, after=False)[::-1],
}


def _in_order(found: Iterable[XmlNode]) -> list[XmlNode]:
    return sorted(set(found), key=lambda node: node.order)


def _filtered(found: list[XmlNode], predicates: list[Compiled]) -> list[XmlNode]:
    for predicate in predicates:
        results = [predicate(Focus(node, at, len(found))) for at, node in enumerate(found, 1)]
        found = [
            node
            for at, (node, result) in enumerate(zip(found, results, strict=True), 1)
            if (result == at if isinstance(result, float) else boolean(result))
        ]
    return found


def _combined(combine: Callable[..., XPathValue], *operands: Compiled) -> Compiled:
    return lambda focus: combine(*[operand(focus) for operand in operands])


def _invalid() -> ExpressionError:
    return ExpressionError("The path is not valid XPath 1.0.")


class _XPathCompiler:
    def __init__(self, path: str) -> None:
        self.tokens = ["", "", *reversed(_TOKEN.findall(path))]
        self.visited = 0

    def take(self, *wanted: str) -> str:
        return self.tokens.pop() if self.tokens[-1] in wanted else ""

    def expect(self, token: str) -> None:
        if self.tokens.pop() != token:
            raise _invalid()

    def expression(self, level: int = 0) -> Compiled:
        if level == len(OPERATORS):
            return self._unary()
        left = self.expression(level + 1)
        while sign := self.take(*OPERATORS[level]):
            left = _combined(OPERATORS[level][sign], left, self.expression(level + 1))
        return left

    def _unary(self) -> Compiled:
        if self.take("-"):
            return _combined(lambda value: -number(value), self._unary())
        left = self._path()
        while self.take("|"):
            left = _combined(lambda a, b: _in_order(nodes(a) + nodes(b)), left, self._path())
        return left

    def _path(self) -> Compiled:
        steps: list[PathStep] = []
        if start := self._primary():
            if predicates := self._predicates():
                start = _combined(lambda value: _filtered(nodes(value), predicates), start)
        elif self.tokens[-1] in ("/", "//"):
            steps.append(lambda node: [_root(node)])
            if self.tokens[-1] == "/" and not re.match(r"[\w.*@]", self.tokens[-2]):
                self.tokens.pop()
        else:
            steps.append(self._step())
        while slashes := self.take("/", "//"):
            if slashes == "//":
                steps.append(self._along("descendant-or-self", lambda node: True, []))
            steps.append(self._step())

        def follow(focus: Focus) -> XPathValue:
            found = start(focus) if start else [focus.node]
            for step in steps:
                found = _in_order(each for node in nodes(found) for each in step(node))
            return found

        return follow

    def _primary(self) -> Compiled | None:
        token = self.tokens[-1]
        if self.take("("):
            inner = self.expression()
            self.expect(")")
            return inner
        quoted = len(token) > 1 and token[0] in "'\""
        if quoted or re.match(r"\.?[0-9]", token):
            self.tokens.pop()
            return lambda focus: token[1:-1] if quoted else float(token)
        if self.tokens[-2] != "(" or token in _NODE_TYPES or not re.match(_NAME, token):
            return None
        del self.tokens[-2:]
        arguments: list[Compiled] = []
        while not self.take(")"):
            if arguments:
                self.expect(",")
            arguments.append(self.expression())
        return _xpath_call(token, arguments)

    def _step(self) -> PathStep:
        if dots := self.take(".", ".."):
            return self._along("self" if dots == "." else "parent", lambda node: True, [])
        axis = "attribute" if self.take("@") else "child"
        if self.tokens[-2] == "::":
            axis, _ = self.tokens.pop(), self.tokens.pop()
        if axis not in _AXES:
            raise _invalid()
        test = self._test("attribute" if axis == "attribute" else "element")
        return self._along(axis, test, self._predicates())

    def _test(self, kind: str) -> Callable[[XmlNode], bool]:
        name = self.tokens.pop()
        if name in _NODE_TYPES and self.take("("):
            self.expect(")")
            return lambda node: name in ("node", node.kind)
        if name == "*":
            return lambda node: node.kind == kind
        if not re.match(_NAME, name):
            raise _invalid()
        if ":" in name:
            raise ExpressionError("XPath knows no prefixes here. Write *[local-name()='NAME'].")
        return lambda node: node.name == name and node.kind == kind and not node.namespace()

    def _predicates(self) -> list[Compiled]:
        predicates = []
        while self.take("["):
            predicates.append(self.expression())
            self.expect("]")
        return predicates

    def _along(
        self, axis: str, test: Callable[[XmlNode], bool], predicates: list[Compiled]
    ) -> PathStep:
        def step(node: XmlNode) -> list[XmlNode]:
            found = list(_AXES[axis](node))
            self.visited += len(found) + 1
            if axis in ("following", "preceding"):  # It has looked at the other side too.
                self.visited += len(_outside(node, after=axis == "preceding"))
            if self.visited > MAX_NODES_VISITED:
                raise ExpressionError(
                    f"The path visits more than {MAX_NODES_VISITED:,} nodes. Use fewer // in it."
                )
            return _filtered(list(filter(test, found)), predicates)

        return step


def _xpath_call(name: str, arguments: list[Compiled]) -> Compiled:
    if name in ("position", "last") and not arguments:
        return lambda focus: float(focus.size if name == "last" else focus.position)
    if name in OF_CURRENT_NODE and not arguments:
        arguments = [lambda focus: [focus.node]]
    try:
        inspect.signature(XPATH_FUNCTIONS[name]).bind(*arguments)
    except (KeyError, TypeError):
        raise ExpressionError("The path calls a function that XPath lacks, or wrongly.") from None
    return _combined(XPATH_FUNCTIONS[name], *arguments)
