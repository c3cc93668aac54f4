"""The statements of `row_flow`, from a script's code. This imports sqlglot."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from shared.sql.called_code import OBJECT_NAME
from shared.sql.names import table_address
from shared.sql.statements import GO_LINE, without_text
from shared.tsql.named_tables import written_name
from shared.tsql.parsing import flat_statements
from shared.tsql.row_flow import FETCHED, RowFlow, Table, Verb, table_at
from shared.tsql.row_flow_matching import TODAY, note_matching

_RESPELT = {
    r"\{run_date(?:\s*\+[^{}]*|:[^{}]*)?\}": f":{TODAY}",
    r"\{[^{}]*\}": "?",
    r"\bWHERE\s+(?:1\s*=\s*1|true)\s*(?=;|$)": "",
    r"`": '"',
    r"(?<=\bFROM)\s+ONLY(?=\s+[\w\"])|\bUPDATE(?=\s*\()": " ",  # A trigger's IF UPDATE(column).
    r"(?<![\w@.\[])((?:[\w\[\]]++\.?)++)\s*([-+])=": r"\1 = \1 \2",
    GO_LINE.pattern: ";",
    r"\bVALUES(?:[\s,]*\((?:[-\d\s,.'N]|ULL)*\))+": "VALUES (0)",  # There may be thousands.
    r"\bFOR\s+UPDATE\b(?:\s+SKIP\s+LOCKED)?": " ",
    r"\bUPDATE\s+STATISTICS\b|\bEXEC\w*\s+(?:sys\.)?sp_(?:updatestats|\w+applock)\b": ";PRINT",
    r"(?<!\bOR\s)\bREPLACE\s+INTO\b": ";INSERT OR REPLACE INTO",
    r"\$\w*\$|\bLOOP\b|\bAS(?=\s+WITH\b)": ";",  # What ends a routine's or a loop's heading.
}
_CALL = re.compile(r"(?i)(?:EXEC(?:UTE)?(?!\s+AS\b)|CALL)\b|DELETE\b.*\sINTO\s", re.DOTALL)
_CHANGE = re.compile(r"(?i)\b(?:INSERT|UPDATE|DELETE|MERGE|TRUNCATE)\b")
# Of a cursor, a view or a procedure's heading, only the query matters.
_WITH_ROWS = re.compile(
    r"(?is)\A(?:INSERT|UPDATE|DELETE|MERGE|WITH|TRUNCATE|DROP\s+TABLE)\b.*"
    r"|\ACREATE\s+(?:\w+\s+)?TABLE\b.*\bSELECT\b.*|\bSELECT\b.*"
)
_TOP = re.compile(r"(?i)(?<=\bDELETE|\bUPDATE)\s+TOP\s*\([^()]*\)")
_NAMED = re.compile(rf"(?i)\b(?:FROM|JOIN|USING|TABLE)\s+{OBJECT_NAME}")
_FILLED = re.compile(rf"(?i)\bINSERT\s+INTO\s+{OBJECT_NAME}")
_CLOCK = re.compile(r"(?i)date|time|now|epoch|julianday")

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # It would log the SQL that it can't parse.


def parsed_statements(database: str, code: str, having: str) -> Iterator[RowFlow]:
    """A change that can't be parsed is as a call that can't be read."""
    code = without_text(code, "''")
    for pattern, spelling in _RESPELT.items():
        code = re.sub(pattern, spelling, code, flags=re.IGNORECASE)
    for text in filter(re.compile(having).search, flat_statements(code)):
        found = None if _CALL.match(text) else _WITH_ROWS.search(text)
        if found and (tree := tree_of(_TOP.sub("", found[0]))):
            for each in _of_tree(database, tree):
                each.empties &= not _TOP.search(text)
                yield each
        elif found or _CALL.match(text):
            yield _unparsed(database, text, is_query=bool(found and not _CHANGE.search(found[0])))


def _unparsed(database: str, text: str, *, is_query: bool) -> RowFlow:
    """It may read any table that it names."""
    named = {table_at(table_address(database, name)) for name in _NAMED.findall(text)}
    if is_query:
        return RowFlow("select", FETCHED, consulted=named)
    filled = next(iter(_FILLED.findall(text)), "")
    return RowFlow("call", table_at(table_address(database, filled)), consulted=named)


@lru_cache(256)
def tree_of(text: str) -> exp.Expr | None:
    for dialect in ("tsql", "postgres", "sqlite"):
        with suppress(SqlglotError, RecursionError):
            return sqlglot.parse_one(text, read=dialect)
    return None


def _of_tree(database: str, tree: exp.Expr) -> Iterator[RowFlow]:
    if isinstance(tree, exp.TruncateTable | exp.Drop):
        tables = (_table(database, each) for each in tree.find_all(exp.Table))
        is_whole = not tree.args.get("partition")
        yield from (RowFlow("delete", table, empties=is_whole) for table in tables)
        return
    own = {cte.alias.lower(): cte.this for cte in tree.find_all(exp.CTE)}
    in_with = [each.copy() for each in own.values() if isinstance(each, exp.DML)]
    yield from (_statement(database, each, set(own)) for each in [*in_with, tree])


def _change(tree: exp.Expr) -> tuple[Verb, exp.Expr | None]:
    if isinstance(tree, exp.Insert):
        may_find_rows = tree.args.get("conflict") or tree.args.get("alternative")
        return "merge" if may_find_rows else "insert", tree.this
    if isinstance(tree, exp.Merge | exp.Update):
        return "merge" if isinstance(tree, exp.Merge) else "update", tree.this
    if isinstance(tree, exp.Delete):
        return "delete", (tree.args.get("tables") or [tree.this])[0]
    made = tree if isinstance(tree, exp.Create) else tree.find(exp.Into)
    return ("replace", made.this) if made else ("select", None)


def _statement(database: str, tree: exp.Expr, own_names: set[str]) -> RowFlow:
    verb, change = _change(tree)
    written = change.find(exp.Table) if change else None
    tables = [
        each
        for each in tree.find_all(exp.Table)
        if each is not written and not isinstance(each.this, exp.Func)
        if each.db or each.name.lower() not in own_names
    ]
    target = written and _changed_table(tree, written)
    found = RowFlow(verb, _table(database, target) if target else FETCHED)
    roles = {"source": found.sources, "joined": found.joined, "consulted": found.consulted}
    for table in tables:
        roles[_role(table)].add(_table(database, table))
    found.counted = found.reads - {_table(database, t) for t in tables if not _is_counted(t)}
    if isinstance(tree, exp.Delete | exp.Update | exp.Merge):
        others = {_table(database, each) for each in tables if not _is_sought_absent(tree, each)}
        found.keeps_only = found.reads - others - {found.target}
    found.is_narrowed = tree.find(exp.Where, exp.Join) is not None
    if verb == "delete":
        found.sources.add(found.target)
        if tree.find(exp.Window):  # It ranks the rows, to remove doubles.
            found.consulted.add(found.target)
        is_partial = found.is_narrowed or tree.find(exp.Limit, exp.With)
        found.empties = not is_partial and found.reads == {found.target}
    if target:
        note_matching(found, tree, target)
    in_conditions = [_role(each) == "consulted" for each in tree.walk() if _varies(each)]
    limits = tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE)
    found.goes_by_age = any(_varies(call) for each in limits for call in each.find_all(exp.Func))
    found.has_stamp = not all(in_conditions)
    found.may_filter = any(in_conditions) or bool(found.consulted) or _has_sifting_join(tree)
    found.may_filter |= bool(tree.find(exp.Limit) or (tree.find(exp.Group) and not found.adds_up))
    return found


def _changed_table(tree: exp.Expr, written: exp.Table) -> exp.Table:
    """It may be named by an alias, or be behind a WITH query or a subquery."""
    if written.db or not isinstance(tree, exp.Update | exp.Delete):
        return written
    named = tree.find_all(exp.Table, exp.Subquery)
    found = next((each for each in named if each.alias == written.name), written)
    queries = {} if found.text("db") else {c.alias.lower(): c for c in tree.find_all(exp.CTE)}
    query = found if isinstance(found, exp.Subquery) else queries.get(found.name.lower())
    source = query and query.find(exp.From)
    return (source or found).find(exp.Table) or written


def _table(database: str, table: exp.Table) -> Table:
    local = table.copy()
    local.set("catalog", None)
    local.set("db", local.args.get("db") or None)  # As in other..Orders.
    return table_at(table_address(table.catalog or database, written_name(local)))


def _role(node: exp.Expr) -> Literal["source", "joined", "consulted"]:
    """Whether its statement takes rows from there, looks them up, or only tests or counts them."""
    is_joined, is_table = False, isinstance(node, exp.Table)
    while parent := node.parent:
        is_condition = node.arg_key in ("where", "having", "on")
        is_left_out = isinstance(parent, exp.Except) and node.arg_key == "expression"
        is_a_value = isinstance(parent, exp.Select | exp.Values) and node.arg_key == "expressions"
        if is_condition or is_left_out or (is_table and (is_a_value or _is_total(parent))):
            return "consulted"
        is_joined, node = is_joined or isinstance(parent, exp.Join), parent
    return "joined" if is_joined else "source"


def _is_sought_absent(tree: exp.Expr, table: exp.Table) -> bool:
    """Whether the statement acts on its target's rows that have no match in that table."""
    if isinstance(tree, exp.Merge):
        whens = (when for when in tree.find_all(exp.When) if when.args.get("source"))
        return any(not when.find(exp.Select) for when in whens)
    join, where = table.find_ancestor(exp.Join), tree.args.get("where")
    nulls = where.find_all(exp.Is) if where and join and join.side == "LEFT" else ()
    plain = (each for each in nulls if not (each.args.get("negate") or each.find_ancestor(exp.Not)))
    is_anti_join = any(each.this.text("table") == table.alias_or_name for each in plain)
    return is_anti_join or table.find_ancestor(exp.Not) is not None


def _is_total(query: exp.Expr) -> bool:
    """Whether it is a SELECT that gives one row of counts or totals."""
    if not isinstance(query, exp.Select) or query.args.get("group"):
        return False
    totals = (call for column in query.expressions for call in column.find_all(exp.AggFunc))
    return any(call.find_ancestor(exp.Select, exp.Window) is query for call in totals)


def _is_counted(table: exp.Table) -> bool:
    query = table.find_ancestor(exp.Select)
    columns = [each.unalias() for each in query.expressions] if query else []
    return [type(each) for each in columns] == [exp.Count] and bool(columns[0].find(exp.Star))


def _varies(node: exp.Expr) -> bool:
    """Whether it is a placeholder, a variable or the time."""
    if not isinstance(node, exp.Func) or node.find(exp.Column):
        is_variable = isinstance(node, exp.Placeholder | exp.Parameter)
        return is_variable and not isinstance(node.parent, exp.Table)
    return bool(_CLOCK.search(node.name if isinstance(node, exp.Anonymous) else node.key))


def _has_sifting_join(tree: exp.Expr) -> bool:
    return bool(tree.find(exp.Join) and tree.find(exp.Where, exp.GT, exp.GTE, exp.LT, exp.LTE))
