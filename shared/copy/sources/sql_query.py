"""A user's query: its placeholders as bound values, and what it can be made part of."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from shared.data.json_values import to_json
from shared.errors import UsageError
from shared.rest.placeholders import PLACEHOLDER, Placeholders
from shared.sql.base import Dialect
from shared.sql.statements import code_of, pieces

WATERMARK_MARK = "{watermark}"
_IN_CODE = re.compile(r"\?|\{(?!(?:fn|d|t|ts|oj|escape)\s)\w[^{}]*\}")  # The others are ODBC's.
_SURELY_OURS = re.compile(r"\{(?:(?:item|params|parent)\.[^{}]*|watermark(?::[^{}]*)?)\}")
_NUMBERS = re.compile(r"\d+(?:, ?\d+)+")
_MARKS_AND_BRACKETS = re.compile(r"\?\??|\)|(?:\bIN\s*)?\((?:\s*(?:SELECT|WITH)\b)?", re.I)
_SORT_COLUMN = re.compile(
    r'\s*(?:\w+\.)?["\[`]?(\w[\w ]*?)["\]`]?(?:\s+(?:ASC|DESC))?(?:\s+NULLS\s+\w+)?[\s;]*', re.I
)

Template = str | tuple[str, int]
"""A placeholder, or one with the index of an element of its list."""


class BoundQuery(NamedTuple):
    text: str
    templates: list[Template]
    """What fills each `?`."""

    def values(self, placeholders: Placeholders, watermark: Any = None) -> list[Any]:
        return [
            watermark if template == WATERMARK_MARK else _value(placeholders, template)
            for template in self.templates
        ]


def bound_query(
    query: str, dialect: Dialect, placeholders: Placeholders, *, is_one_select: bool = True
) -> BoundQuery:
    templates: list[str] = []

    def mark(template: str) -> str:
        templates.append(template)
        return "?"

    def in_code(found: re.Match[str]) -> str:
        if found[0] != "?":
            return mark(found[0])
        if dialect != "postgres":
            raise UsageError("The query has a ?. Write a placeholder, such as {run_date}, instead.")
        return "??"

    text = "".join(
        _IN_CODE.sub(in_code, piece) if kind == "code" else _quoted(kind, piece, placeholders, mark)
        for kind, piece in pieces(query, dialect)
    )
    bound = _with_lists_spread(text, templates, dialect, placeholders)
    if not is_one_select:
        return bound
    text = bound.text
    code = code_of(text, dialect)
    start, end = len(code) - len(code.lstrip("; \t\r\n")), len(code.rstrip("; \t\r\n"))
    if ";" in code[start:end] and dialect != "tsql":
        raise UsageError("The query must be one SELECT, and this has several statements.")
    return BoundQuery(text[start:end], bound.templates)


def _with_lists_spread(
    text: str, templates: list[str], dialect: Dialect, placeholders: Placeholders
) -> BoundQuery:
    """A list in `IN (…)` gets a `?` for each element. As one value, it would match no row."""
    parts, start, remaining = [], 0, iter(templates)
    spread: list[Template] = []
    is_in_list = [False]
    for found in _MARKS_AND_BRACKETS.finditer(code_of(text, dialect)):
        if "(" in found[0]:
            is_in_list.append(found[0][0] != "(" and found[0][-1] == "(")
        elif found[0] == ")":
            is_in_list = is_in_list[:-1] or [False]
        elif found[0] == "?" and (template := next(remaining, None)):
            value = placeholders.fields.get(template[1:-1])
            if is_in_list[-1] and isinstance(value, str) and _NUMBERS.fullmatch(value):
                raise UsageError(
                    f"In IN ({template}), {value[:40]!r} is one text, which would match no number. "
                    "Give it as a list, such as [1, 2]."
                )
            if not (is_in_list[-1] and isinstance(value, list)):
                spread.append(template)
                continue
            if not value:
                raise UsageError(
                    f"In IN ({template}), the list is empty. To skip the step then, add "
                    f'when = "{template}".'
                )
            spread += [(template, index) for index in range(len(value))]
            parts += [text[start : found.start()], ", ".join("?" * len(value))]
            start = found.end()
    return BoundQuery("".join([*parts, text[start:]]), spread)


def _quoted(kind: str, piece: str, placeholders: Placeholders, mark: Callable[[str], str]) -> str:
    """A string that has placeholders is bound as a whole. Other braces are JSON or an array."""
    if kind == "comment":
        return piece
    ours = [
        braces
        for braces in (found[0] for found in PLACEHOLDER.finditer(piece))
        if _SURELY_OURS.fullmatch(braces) or placeholders.in_json(braces) != braces
    ]
    if not ours:
        return piece
    if kind == "name":
        raise UsageError(
            f"In a query, {ours[0]} is a value, and can't be part of a name. To choose a table, "
            "put it in the address: sql:NAME/{…}."
        )
    content = piece[piece.find("'") + 1 : -1].replace("''", "'")
    is_plain = piece[0] in "'Nn" and (content == WATERMARK_MARK or "{watermark" not in content)
    if not is_plain or len(ours) < len(PLACEHOLDER.findall(content)):
        raise UsageError(f"Write {ours[0]} outside the quotes: it is bound as a value.")
    return mark(content)


def _value(placeholders: Placeholders, template: Template) -> Any:
    if not isinstance(template, str):
        return _element(placeholders, *template)
    value = placeholders.in_json(template, strict=True)
    return to_json(value) if isinstance(value, dict | list) else value


def _element(placeholders: Placeholders, template: str, index: int) -> Any:
    value = placeholders.in_json(template)[index]
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    if isinstance(value, dict | list):
        raise UsageError(
            f"IN ({template}) needs single values, or rows of one column. "
            "Choose the column with a lookup's `columns`."
        )
    return value


def can_be_filtered(query: str, dialect: Dialect) -> bool:
    """Whether it can be a subquery. T-SQL's can't have WITH, ORDER BY and the like."""
    code = _outer_code(query, dialect)
    is_plain = re.match(r"(?i)\s*SELECT\b", code) and not re.search(
        r"(?i);|\b(ORDER|OPTION|FOR)\b", code
    )
    return dialect != "tsql" or bool(is_plain)


def sort_columns(query: str, dialect: Dialect) -> list[str]:
    """The terms of its ORDER BY. One that is a plain column is given as its name or number."""
    code = _outer_code(query, dialect)
    if not (found := re.search(r"(?is)\bORDER\s+BY\b(.*?)(?=\b(?:LIMIT|OFFSET|FETCH)\b|$)", code)):
        return []
    terms = query[found.start(1) : found.end(1)].split(",")
    return [plain[1] if (plain := _SORT_COLUMN.fullmatch(term)) else term for term in terms]


def _outer_code(query: str, dialect: Dialect) -> str:
    """With all in brackets blanked out too."""
    code = code_of(query, dialect)
    while (outer := re.sub(r"\([^()]*\)", lambda m: "~" * len(m[0]), code)) != code:
        code = outer
    return code
