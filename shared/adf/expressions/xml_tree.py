"""XML as a tree for XPath, and its conversion to and from JSON as Json.NET does it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.values import as_text, joined

MAX_XML_CHARACTERS = 16_000_000
MAX_XML_DEPTH = 100

_NAME = re.compile(r"[^\W\d][\w.:-]*")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#xD;"})
_ATTRIBUTE_ESCAPES = _ESCAPES | str.maketrans({'"': "&quot;", "\n": "&#xA;", "\t": "&#x9;"})


@dataclass(eq=False, slots=True)
class XmlNode:
    kind: str
    """document, element, attribute, text, comment or processing-instruction."""
    order: int
    parent: "XmlNode | None" = None
    name: str = ""
    value: str = ""
    children: list["XmlNode"] = field(default_factory=list)
    attributes: list["XmlNode"] = field(default_factory=list)
    declared: dict[str, str] = field(default_factory=dict)
    """An element's xmlns attributes, or the document's XML declaration."""
    _text: str | None = None

    def ancestors(self) -> Iterator["XmlNode"]:
        node = self
        while node.parent:
            yield (node := node.parent)

    def descendants(self) -> Iterator["XmlNode"]:
        waiting = self.children[::-1]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.children)

    def text(self) -> str:
        if self._text is None:  # A predicate may ask for it once for each node.
            texts = (node.value for node in self.descendants() if node.kind == "text")
            self._text = self.value or "".join(texts)
        return self._text

    def declaration(self) -> str:
        """The attribute that would declare its namespace, if it can have one."""
        prefix = self.name.rpartition(":")[0]
        return f"xmlns:{prefix}" if prefix else "xmlns" * (self.kind == "element")

    def namespace(self) -> str:
        key = self.declaration()
        return next((n.declared[key] for n in (self, *self.ancestors()) if key in n.declared), "")


class _XmlBuilder:
    def __init__(self) -> None:
        self.order = itertools.count(1)
        self.open = [XmlNode("document", 0)]
        self.pieces: list[str] = []

    def add(self, kind: str, name: str = "", value: str = "") -> XmlNode:
        self.end_text()
        node = XmlNode(kind, next(self.order), self.open[-1], name, value)
        self.open[-1].children.append(node)
        return node

    def end_text(self) -> None:
        text = "".join(self.pieces)
        self.pieces.clear()
        if text.strip(" \t\r\n"):  # .NET drops the white space between elements.
            self.add("text", value=text)

    def start(self, name: str, attributes: dict[str, str]) -> None:
        if len(self.open) > MAX_XML_DEPTH:
            raise ExpressionError(f"The XML is nested more than {MAX_XML_DEPTH} levels deep.")
        self.open.append(node := self.add("element", name))
        for key, value in attributes.items():
            if key.partition(":")[0] == "xmlns":
                node.declared[key] = value
            else:
                node.attributes.append(XmlNode("attribute", next(self.order), node, key, value))

    def end(self, _name: str) -> None:
        self.end_text()
        self.open.pop()

    def declare(self, version: str, encoding: str | None, standalone: int) -> None:
        alone = {0: "no", 1: "yes"}.get(standalone)
        given = {"version": version, "encoding": encoding, "standalone": alone}
        self.open[0].declared = {name: value for name, value in given.items() if value}


def _refuse_doctype(*_parts: Any) -> None:
    raise ExpressionError("The XML has a DOCTYPE, whose entities are never expanded. Remove it.")


def parse_xml(text: str) -> XmlNode:
    if len(text) > MAX_XML_CHARACTERS:
        raise ExpressionError(f"The XML is longer than {MAX_XML_CHARACTERS:,} characters.")
    builder = _XmlBuilder()
    parser = expat.ParserCreate("utf-8")
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.XmlDeclHandler = builder.declare
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.pieces.append
    parser.CommentHandler = lambda comment: builder.add("comment", value=comment)
    parser.ProcessingInstructionHandler = lambda *it: builder.add("processing-instruction", *it)
    try:
        parser.Parse(text.lstrip().encode(errors="replace"), True)
    except expat.ExpatError as error:
        raise ExpressionError(f"The text is not XML: {error}.") from None
    return builder.open[0]


def xml_text(node: XmlNode) -> str:
    """The node as a document of its own, so with the namespaces that it inherits and uses."""
    elements = (node, *node.descendants())
    used = {each.declaration() for element in elements for each in (element, *element.attributes)}
    inherited = {
        key: uri
        for ancestor in reversed(list(node.ancestors()))
        for key, uri in ancestor.declared.items()
        if key in used
    }
    return _markup(node, inherited)


def _markup(node: XmlNode, inherited: dict[str, str]) -> str:
    inner = "".join(_markup(child, {}) for child in node.children)
    if node.kind == "element":
        attributes = {each.name: each.value for each in node.attributes}
        return _element(node.name, attributes | inherited | node.declared, inner)
    return {
        "document": inner,
        "text": node.value.translate(_ESCAPES),
        "comment": f"<!--{node.value}-->",
    }.get(node.kind, f"<?{node.name} {node.value}?>")


def _element(name: str, attributes: dict[str, str], inner: str) -> str:
    start = name + _attributes(attributes)
    return f"<{start}>{inner}</{name}>" if inner else f"<{start} />"


def _attributes(values: dict[str, str]) -> str:
    return "".join(f' {_name(k)}="{v.translate(_ATTRIBUTE_ESCAPES)}"' for k, v in values.items())


def xml_to_json(node: XmlNode) -> Any:
    """Attributes become `@name`, repeated elements an array, and text beside them `#text`."""
    attributes = {f"@{key}": value for key, value in node.declared.items()}
    attributes |= {f"@{each.name}": each.value for each in node.attributes}
    if node.kind == "document" and attributes:
        members: dict[str, Any] = {"?xml": attributes}
    else:
        members = dict(attributes)
    groups: dict[str, list[Any]] = {}
    for child in node.children:
        if child.kind == "element":
            groups.setdefault(child.name, []).append(xml_to_json(child))
        elif child.kind == "text":
            groups.setdefault("#text", []).append(child.value)
    members |= {name: values if len(values) > 1 else values[0] for name, values in groups.items()}
    return members["#text"] if list(members) == ["#text"] else members or None


def json_to_xml(value: dict[str, Any]) -> str:
    roots = [(name, each) for name, each in value.items() if name != "?xml"]
    if len(roots) != 1 or isinstance(roots[0][1], list):
        raise ExpressionError("To become XML, an object needs one property, which is not an array.")
    declared = _attributes_in(value.get("?xml"))
    return (f"<?xml{_attributes(declared)}?>" if declared else "") + _from_json(*roots[0])


def _from_json(name: str, value: Any) -> str:
    if isinstance(value, list):
        return joined(_from_json(name, each) for each in value)
    if name in ("#text", "#cdata-section"):
        return _scalar(value).translate(_ESCAPES)
    members = value if isinstance(value, dict) else {"#text": value}
    inner = joined(_from_json(key, each) for key, each in members.items() if key[:1] != "@")
    return _element(_name(name), _attributes_in(members), inner)


def _attributes_in(value: Any) -> dict[str, str]:
    members = value.items() if isinstance(value, dict) else ()
    return {key[1:]: _scalar(each) for key, each in members if key[:1] == "@"}


def _scalar(value: Any) -> str:
    return as_text(value).lower() if isinstance(value, bool) else as_text(value)


def _name(name: str) -> str:
    """Characters that a name can't have are written as .NET writes them: `a b` is `a_x0020_b`."""
    if _NAME.fullmatch(name):
        return name
    return re.sub(r"^[\d.:-]|[^\w.:-]", lambda found: f"_x{ord(found[0]):04X}_", name)
