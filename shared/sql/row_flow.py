"""Where each statement of a script takes rows from, and what it does with them.

It goes by keywords and brackets, as a procedure need be in no grammar that a parser knows.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from shared import sql
from shared.errors import PermanentError
from shared.sql.emptying import has_condition, table_keys
from shared.sql.names import split_table_address, table_address
from shared.sql.statements import without_text

Verb = Literal["select", "insert", "merge", "replace", "update", "delete", "call"]
"""`merge` is any insert that allows for the rows that are there. A `call` runs unreadable code."""
Words = list[Any]
"""Of SQL. What stands in brackets is a list within it."""

_PART = r'(?:\[[^\]]+\]|"[^"]+"|[\w#@][\w#@$]*)'
_WORD = re.compile(rf"{_PART}(?:\.+{_PART})*|\{{[^{{}}]*\}}|\S")
_CALLS = {"exec", "execute", "call"}
_VERBS = {"select", "insert", "update", "delete", "merge", "replace", "truncate", "drop", "create"}
_OTHER_STARTS = {"if", "elsif", "while", "loop", "declare", "begin", "alter", "return", "go"}
_STARTS = _VERBS | _CALLS | _OTHER_STARTS | {"with", "set"}
_BEFORE_TARGET = {"into", "from", "table", "or", "ignore", "replace", "top", "only", "if", "not"}
_BEFORE_TARGET |= {"exists", "temp", "temporary", "unlogged"}
_AFTER_TABLES = {"where", "group", "order", "having", "set", "when", "returning", "output"}
_SET_OPERATORS = {"union", "all", "except", "intersect"}
_AGGREGATES = {"count", "count_big", "min", "max", "sum", "avg"}
_CLOCK = r"\b(?:current_(?:date|time)|localtime|(?:\w*(?:date|time)\w*|now|unixepoch) \( [, ]*\))"
_VARIES = re.compile(rf"[{{@?]|{_CLOCK}")
_MAY_FILTER = re.compile(r"\b(?:select|case)\b|\bjoin\b.*(?:\bwhere\b|[<>])|^[\w ]*,")
_LOOP = re.compile(r"(?i)\b(?:CURSOR|LOOP)\b")
_DEEPEST_VIEW = 4


@dataclass(frozen=True)
class Table:
    """Two are equal however they were spelt."""

    key: tuple[str, str, str]
    address: str = field(default="", compare=False)


FETCHED = Table(("", "", ""))
"""Stands for the rows that a program or a loop holds."""


def table_at(address: str) -> Table:
    database, name = split_table_address(address.lower())
    return Table(next(iter(table_keys([address])), (f"sql:{database}", "", name)), address)


@dataclass
class Statement:
    verb: Verb
    target: Table
    """Of a `call`, it tells only the database."""
    sources: set[Table] = field(default_factory=set)
    """Those that it takes rows of. A count or a total takes none."""
    joined: set[Table] = field(default_factory=set)
    consulted: set[Table] = field(default_factory=set)
    """Those in the subqueries of its conditions."""
    has_stamp: bool = False
    """Whether a column has the time, a variable or a placeholder."""
    may_filter: bool = False
    """Whether it may take other rows of the same sources from one run to the next."""

    @property
    def reads(self) -> set[Table]:
        return self.sources | self.joined | self.consulted


def statements_in(database: str, code: str, *, by_row: bool = False) -> list[Statement]:
    """Of what `with_procedures` gives. With `by_row`, its VALUES may be rows that were fetched."""
    found = [each for words in _split(_nested(code)) for each in _parsed(database, words)]
    selected = {table for each in found if each.verb == "select" for table in each.reads}
    is_conditional, has_loop = has_condition(code), bool(_LOOP.search(code))
    for each in found:
        each.may_filter |= is_conditional
        if (by_row or has_loop) and each.verb == "insert" and not (each.sources or each.joined):
            each.sources, each.may_filter = {FETCHED}, True
            each.consulted |= selected
    return found


def see_through_views(statement: Statement) -> None:
    """Adds the tables behind the views that it reads."""
    known: set[Table] = {FETCHED}
    for _ in range(_DEEPEST_VIEW):
        new, known = statement.reads - known, known | statement.reads
        for view, query in [(each, query) for each in new for query in _queries_of(each)]:
            is_source = view in statement.sources
            if is_source or view in statement.joined:
                (statement.sources if is_source else statement.joined).update(query.sources)
                statement.joined |= query.joined
            statement.consulted |= query.consulted if is_source else query.reads
            statement.has_stamp |= query.has_stamp
            statement.may_filter |= query.may_filter


def _queries_of(view: Table) -> list[Statement]:
    database, name = split_table_address(view.address)
    with suppress(PermanentError), sql.connect(database) as connection:
        return statements_in(database, without_text(connection.view_definition(name)))
    return []


def _nested(code: str) -> Words:
    """In lower case, but for quoted names."""
    stack: list[Words] = [[]]
    for word in _WORD.findall(code.replace("`", '"')):
        if word == "(":
            stack.append([])
            stack[-2].append(stack[-1])
        elif word == ")":
            del stack[max(len(stack) - 1, 1) :]
        else:
            stack[-1].append(word if '"' in word or "[" in word else word.lower())
    return stack[0]


def _text(words: Words) -> str:
    return " ".join(each if isinstance(each, str) else f"( {_text(each)} )" for each in words)


def _outline(words: Words) -> list[str]:
    return [each if isinstance(each, str) else "()" for each in words]


def _split(words: Words) -> Iterator[Words]:
    """T-SQL needs no semicolons."""
    outline, start = _outline(words), 0
    for at, word in enumerate(outline):
        if word == ";" or (word in _STARTS and _starts(outline[start:at], outline[at : at + 5])):
            yield words[start:at]
            start = at + (word == ";")
    yield words[start:]


def _starts(before: list[str], ahead: list[str]) -> bool:
    """Whether the keyword `ahead[0]` ends the statement `before` it."""
    if not before:
        return False
    word, last, verb = ahead[0], before[-1], next((w for w in before if w in _VERBS), "")
    awaits_rows = verb in ("insert", "replace") and not {"select", "values"} & set(before)
    awaits_rows |= verb == "create" and last == "as" and "table" in before
    if word == "select":
        return not (awaits_rows or last in _SET_OPERATORS or (before[0] == "with" and not verb))
    if word == "with":
        return not awaits_rows and "as" in ahead[2:4] and ahead[1] != "()"
    if word == "set":
        return last != "update" and not (verb == "update" and "set" not in before)
    if word == "replace" and (ahead[1:2] != ["into"] or last == "or"):
        return False
    if before[0] == "with" and not verb:
        return False
    is_clause = (verb, last) in (("merge", "then"), ("create", "on"))
    return not (is_clause or last in ("for", "do", "table"))


def _parsed(database: str, words: Words) -> Iterator[Statement]:
    outline = _outline(words)
    for inner in (each for each in words if isinstance(each, list)):
        if inner and inner[0] in ("insert", "update"):  # In PostgreSQL's WITH.
            yield from _parsed(database, inner)
    if outline and outline[0] in _CALLS and outline[1:2] != ["as"]:
        yield Statement("call", _table(database, ""))
    elif outline and outline[0] in ("truncate", "drop"):
        names = [word for word in outline[1:] if word not in _BEFORE_TARGET]
        listed = names[:1] + [name for last, name in pairwise(names) if last == ","]
        yield from (Statement("delete", _table(database, name)) for name in listed)
    elif (at := next((n for n, word in enumerate(outline) if word in _VERBS), None)) is not None:
        verb, target = _verb_and_target(outline[at:])
        found = Statement(verb, _table(database, target) if target else FETCHED)
        _add_tables(found, database, words, found.sources)
        columns, _, rest = _text(words).partition(" from ")
        own_columns = _text(words[at:]).partition(" from ")[0]  # After a WITH.
        found.has_stamp = bool(_VARIES.search(columns + own_columns))
        found.may_filter = bool(_VARIES.search(rest) or _MAY_FILTER.search(rest))
        if verb == "insert" and not {"select", "values"} & set(_text(words).split()):
            found.sources.add(FETCHED)  # INSERT … EXEC
        yield found


def _verb_and_target(words: list[str]) -> tuple[Verb, str]:
    first, into = words[0], words[words.index("into") + 1 :][:1] if "into" in words else []
    if first == "select":
        return ("replace", into[0]) if into else ("select", "")
    if first == "delete" and into:  # DELETE … OUTPUT … INTO
        return "insert", into[0]
    at = next((n for n, w in enumerate(words) if n and w not in {*_BEFORE_TARGET, "()"}), 0)
    target = words[at]
    if first in ("update", "delete"):
        target = _unaliased(target, words)
        return "update" if first == "update" else "delete", target
    if first == "insert" and not ({"replace", "ignore"} & set(words[:at]) or "conflict" in words):
        return "insert", target
    if first in ("insert", "merge", "replace"):
        return "merge", target
    if first == "create":
        return ("replace", target) if "table" in words[:at] and "as" in words else ("select", "")
    return "delete", target


def _unaliased(name: str, words: list[str]) -> str:
    """As in UPDATE f SET … FROM final AS f."""
    plain = [word for word in words if word != "as"]
    for word, table, alias in zip(plain, plain[1:], plain[2:], strict=False):
        if word in ("from", "join") and alias == name:
            return table
    return name


def _add_tables(found: Statement, database: str, words: Words, first: set[Table]) -> None:
    """Of a query. The first table after each FROM goes to `first`."""
    outline, clause = _outline(words), ""
    others = found.joined if first is not found.consulted else first
    rows, joined = first, others
    for at, word in enumerate(words):
        last = outline[at - 1] if at else ""
        if word == "select":
            gives_rows = not (_is_total(words[at:]) or last == "except")
            rows, joined = (first, others) if gives_rows else (found.consulted, found.consulted)
            clause = "columns"
        elif word in ("from", "using") and last != "distinct":
            clause = "tables"
        elif outline[at] in _AFTER_TABLES:
            clause = word
        elif clause == "tables" and last in ("from", "using", "join", "apply", ","):
            kind = rows if last in ("from", "using") else joined
            if isinstance(word, str):
                kind.add(_table(database, word))
            elif word and (last != "using" or "select" in word):
                is_query = word[0] in ("select", "with", "values") or isinstance(word[0], list)
                _add_tables(found, database, word if is_query else ["from", *word], kind)
        elif isinstance(word, list) and clause != "columns" and "select" in _text(word).split():
            gives_rows = (clause in ("", "set") and last != "values") or last in ("union", "all")
            _add_tables(found, database, word, first if gives_rows else found.consulted)
        elif isinstance(word, list) and word[:1] == ["delete"]:  # In PostgreSQL's WITH.
            _add_tables(found, database, word, first)


def _is_total(query: Words) -> bool:
    """Whether a SELECT gives one row of counts or totals."""
    outline = _outline(query)
    end = next((n for n, word in enumerate(outline) if word in _SET_OPERATORS - {"all"}), None)
    columns = _text(query[:end]).partition(" from ")[0].split(" select ")[0]
    has_aggregate = any(f" {name} (" in columns for name in _AGGREGATES)
    return has_aggregate and " over " not in columns and "group" not in outline[:end]


def _table(database: str, name: str) -> Table:
    parts = re.findall(_PART, name)
    if len(parts) > 2 or ".." in name:  # It names its database.
        database, name = parts[0].strip('[]"'), ".".join(parts[1:][-2:])
    return table_at(table_address(database, name))
