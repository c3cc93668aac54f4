"""The tables and views that a query reads, as far as its text tells."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from shared.errors import PermanentError
from shared.tsql.parsing import commands

_VERBS = ("SELECT", "WITH", "(", "INSERT", "DECLARE", "SET")
_READ_NO_TABLE = ("STRING_SPLIT", "NODES")


class NamedTables(NamedTuple):
    tables: dict[str, bool]
    """By its name as written, whether each is named with its database."""
    is_complete: bool
    """False if a procedure or a function may read others."""
    aliases: set[str] | None
    """In lower case, the columns that it names itself. None if it may rename any."""


def named_tables(query: str) -> NamedTables:
    try:
        statements = commands(query)
        trees = [
            sqlglot.parse_one(each.text, read="tsql")
            for each in statements
            if each.verb in _VERBS and (each.verb != "SET" or "(" in each.text)
        ]
    except (SqlglotError, PermanentError):
        return NamedTables({}, False, None)
    sources = [source for tree in trees for source in _sources(tree)]
    named = [s for s in sources if isinstance(s, exp.Table) and _is_a_name(s)]
    is_understood = all(each.verb in _VERBS for each in statements)
    aliases = {alias.alias.lower() for tree in trees for alias in tree.find_all(exp.Alias)}
    by_position = len(trees) > 1 or any(
        alias.columns for tree in trees for alias in tree.find_all(exp.TableAlias)
    )
    return NamedTables(
        {written_name(table): bool(table.catalog) for table in named},
        is_understood and len(named) == len(sources),
        None if by_position else aliases,
    )


def _sources(tree: exp.Expr) -> Iterator[exp.Expr]:
    """All that it takes rows from, but for its own values, subqueries and temporary tables."""
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    yield from tree.find_all(exp.Command)
    for node in tree.find_all(exp.Table, exp.Lateral):
        inner = node.this.expression if isinstance(node.this, exp.Dot) else node.this
        if isinstance(inner, exp.Anonymous) and inner.name.upper() not in _READ_NO_TABLE:
            yield node
        elif isinstance(inner, exp.Identifier) and not inner.args.get("temporary"):
            yield from [node] * bool(node.text("db") or inner.name.lower() not in own)


def _is_a_name(table: exp.Table) -> bool:
    return all(isinstance(part, exp.Identifier) for part in table.parts)


def written_name(table: exp.Table) -> str:
    bare = table.copy()
    bare.args = {part: bare.args.get(part) for part in ("this", "db", "catalog")}
    return bare.sql("tsql")
