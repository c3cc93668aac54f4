"""Stored procedures for SQLite, which has none: a T-SQL heading over SQLite statements.

CREATE PROCEDURE dbo.AddVisit @page NVARCHAR(200), @seen DATETIME2 = NULL AS
INSERT INTO Visit VALUES (@page, @seen);
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from shared.data.columns import Column, Value, kind_of
from shared.errors import PermanentError
from shared.sql.base import Row
from shared.sql.sqlite_scripts import split_statements
from shared.sql.statements import pieces, without_comments

_HEADING = re.compile(
    r"\s*CREATE\s+(?:OR\s+ALTER\s+)?PROC(?:EDURE)?\s+(?P<name>(?:\[[^\]]+\]|[\w.])+)"
    r"(?P<arguments>(?:'[^']*'|[^'])*?)(?<!@)\bAS\b(?:\s+BEGIN\b(?P<block>.*)\bEND[\s;]*|(?P<rest>.*))",
    re.IGNORECASE | re.DOTALL,
)
_ARGUMENT = re.compile(
    r"@(\w+)\s+(\w+(?:\s*\([^)]*\))?)(?:\s*=\s*('(?:[^']|'')*'|[\w.-]+))?(\s+OUT(?:PUT)?\b)?",
    re.IGNORECASE,
)
_RETURN = re.compile(r"RETURN\b\s*(?P<no_value>(?=;|WHERE\b))?", re.IGNORECASE)


@dataclass(frozen=True)
class Statement:
    sql: str
    names: list[str]
    """The arguments that ?1, ?2… stand for. To bind by position is much quicker than by name."""
    returns: bool
    """It is a RETURN: if it selects a row, the call ends with that value."""


@dataclass(frozen=True)
class Procedure:
    name: str
    arguments: list[Column]
    defaults: dict[str, Value]
    statements: list[Statement]

    def binder(self, statement: Statement, given: list[str]) -> Callable[[Row], Row]:
        """From the values of the `given` arguments to those that `statement` binds."""
        for argument in self.arguments:
            if argument.name not in given and argument.name not in self.defaults:
                raise PermanentError(f"{self.name} expects @{argument.name}, which was not given.")
        if statement.names == given:
            return tuple
        names, defaults = [*given, *self.defaults], list(self.defaults.values())
        positions = [names.index(name) for name in statement.names]
        return lambda row: list(map([*row, *defaults].__getitem__, positions))


def as_in_sql_server(name: str, declared: str, **facts: Any) -> Column:
    """SQLite enforces no type, so a declaration is taken to mean what it does in SQL Server."""
    declared = declared.lower().replace(" ", "")
    kind = kind_of(declared)
    numbers = [int(number) for number in re.findall(r"(?<=[(,])\d+", declared)]
    size = numbers[0] if numbers else None
    scale = None
    if kind in ("datetime", "time"):
        size, scale = None, size
    elif declared.endswith("money"):
        size, scale = 19, 4
    elif kind == "decimal":
        scale = [*numbers, 0][1] if numbers else None
    as_float = kind == "decimal" and "text" not in declared
    declared = declared.replace("decimal_text", "decimal") or "text"
    return Column(name, declared, kind, size, scale, "utf-16-le", as_float, **facts)


@lru_cache(100)
def parse_procedure(batch: str) -> Procedure | None:
    """None if the batch is anything but a CREATE PROCEDURE."""
    heading = _HEADING.fullmatch(without_comments(batch))
    if not heading:
        return None
    if _ARGUMENT.sub("", heading["arguments"]).strip(" \t\r\n,()"):
        raise PermanentError(
            f"The arguments of {heading['name']} cannot be read. "
            "Write each as @name TYPE or @name TYPE = default."
        )
    found = _ARGUMENT.findall(heading["arguments"])
    declared = {name.lower(): name for name, *_ in found}
    body = heading["block"] or heading["rest"] or ""
    return Procedure(
        heading["name"],
        [as_in_sql_server(name, type_, output=bool(output)) for name, type_, _, output in found],
        {name: _literal(default) for name, _, default, output in found if default or output},
        [_numbered(sql, declared) for sql in split_statements(body)],
    )


def _numbered(sql: str, declared: dict[str, str]) -> Statement:
    numbers: dict[str, int] = {}

    def number(match: re.Match[str]) -> str:
        if match[1].lower() not in declared:
            raise PermanentError(f"{match[0]} is not among the procedure's arguments.")
        return f"?{numbers.setdefault(declared[match[1].lower()], len(numbers) + 1)}"

    if returns := _RETURN.match(sql):
        sql = ("SELECT " if returns["no_value"] is None else "SELECT 0 ") + sql[returns.end() :]
    sql = "".join(
        re.sub(r"@(\w+)", number, text) if kind == "code" else text
        for kind, text in pieces(sql, "sqlite")
    )
    return Statement(sql, list(numbers), returns=bool(returns))


def _literal(text: str) -> Value:
    if text.startswith("'"):
        return text[1:-1].replace("''", "'")
    if text.removeprefix("-").isdigit():
        return int(text)
    return None if text.upper() in ("", "NULL") else text
