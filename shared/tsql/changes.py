"""Translates INSERT, UPDATE, DELETE and MERGE into statements that run as one."""

from typing import Any

from sqlglot import exp

from shared.data.columns import Column
from shared.errors import PermanentError
from shared.sql.base import RefusedError
from shared.sql.names import join_name
from shared.tsql.parsing import only, refusal
from shared.tsql.queries import ROWID, QueryTranslator, Relation, selecting
from shared.tsql.terms import Term
from shared.tsql.values import BIGINT

Pair = tuple[Column, Term]
NUMBERS_ROWS = " /* identity */"
"""It ends an INSERT whose last rowid is SCOPE_IDENTITY()."""


def insert(to: QueryTranslator, node: exp.Insert) -> list[str]:
    only(node, "this", "expression", "default", "with_")
    to.name_queries(node)
    has_names = isinstance(node.this, exp.Schema)
    target = _stored(to.relation(node.this.this if has_names else node.this))
    columns = _columns(target, node.this.expressions if has_names else [])
    if node.args.get("default"):
        return [_inserting(to, target.table, [], "DEFAULT VALUES")]
    if isinstance(node.expression, exp.Values):  # Each value goes straight to its column's type.
        rows = [
            _assigned(to, target, columns, row.expressions) for row in node.expression.expressions
        ]
        values = ", ".join(f"({', '.join(term.sql for term in row)})" for row in rows)
        return [_inserting(to, target.table, columns, f"VALUES {values}")]
    return [insert_rows(to, target.table, columns, *to.subquery(node.expression))]


def insert_rows(
    to: QueryTranslator, table: str, columns: list[Column], query: str, types: list[Column]
) -> str:
    pairs = _paired(columns, (Term(f"c{n}", type) for n, type in enumerate(types)))
    return _inserting(to, table, columns, f"{selecting(_as_stored(to, pairs))} FROM ({query})")


def update_or_delete(to: QueryTranslator, node: exp.Update | exp.Delete) -> list[str]:
    only(node, "this", "tables", "expressions", "from_", "where", "with_")
    if isinstance(node, exp.Update):
        named, clause = node.this, node.args.get("from_")
    else:
        named, clause = (node.args.get("tables") or [node.this])[0], exp.From(this=node.this)
    behind = _table_behind(to, node, named) if isinstance(node, exp.Delete) else ""
    to.name_queries(node)
    with to.scope() as relations:
        source = to.source(clause if clause and clause.this else exp.From(this=named))
        table = to.catalog.name_of(named)
        found = [each for each in relations if each.is_called(named.db, named.alias_or_name)]
        found = found or [each for each in relations if _is_table(to, each, table)]
        if len(found) > 1:
            raise PermanentError(f"The table {named.name!r} is ambiguous.")
        if not found:
            found = [to.relation(named)]
            relations += found
            source += f", {found[0].sql}"
        target = found[0]._replace(table=behind) if behind else _stored(found[0])
        return _changing(to, target, node.expressions, source + to.where(node), 0)


def _table_behind(to: QueryTranslator, node: exp.Delete, named: exp.Table) -> str:
    """If it deletes from a query of one table's rows: the table. The query then gives its rowid."""
    clause = node.args.get("with_")
    queries = {each.alias.lower(): each for each in (clause.expressions if clause else [])}
    source = node.this if node.this and node.this.alias.lower() == named.name.lower() else named
    query = queries.get(source.name.lower()) if isinstance(source, exp.Table) else source
    if source.text("db") or not query or not isinstance(select := query.this, exp.Select):
        return ""
    only(select, "expressions", "from_", "where", "order", "limit", "offset")
    table = select.args["from_"].this if select.args.get("from_") else None
    is_stored = isinstance(table, exp.Table) and (table.db or table.name.lower() not in queries)
    if not (table and is_stored):
        return ""
    select.append("expressions", exp.column(ROWID))
    if query.alias_column_names:
        query.args["alias"].append("columns", exp.to_identifier(ROWID))
    return to.catalog.name_of(table)


def merge(to: QueryTranslator, node: exp.Merge) -> list[str]:
    """Every clause chooses its rows before any is changed."""
    only(node, "this", "using", "on", "whens", "with_")
    to.name_queries(node)
    target, source = _stored(to.relation(node.this)), to.relation(node.args["using"])
    whens, plans, earlier = node.args["whens"].expressions, [], dict[str, str]()
    with to.scope(target, source):
        on = to.test(node.args["on"])
        pairs = f"{target.sql} JOIN {source.sql} ON {on}"
        once = to.calls.call(_more_than_once, BIGINT, Term(f"min({target.alias}._rowid_)", BIGINT))
    for number, when in enumerate(whens):
        own, other = (target, source) if when.args.get("source") else (source, target)
        is_matched = when.args.get("matched")
        alone = f"{own.sql} WHERE NOT EXISTS (SELECT 1 FROM {other.sql} WHERE {on})"
        rows = f"{pairs} WHERE 1" if is_matched else alone
        with to.scope(*([target, source] if is_matched else [own])):
            test = to.test(when.args["condition"]) if when.args.get("condition") else "1"
            chosen = f" FROM {rows} AND {test}{earlier.get(rows, '')}"
            earlier[rows] = f"{earlier.get(rows, '')} AND {test} IS NOT TRUE"
            plans.append(_merging(to, target, when.args["then"], chosen, number))
    choosing = [statement for plan in plans for statement in plan[:-2]]
    if any(w.args.get("matched") and isinstance(w.args["then"], exp.Update) for w in whens):
        changed = f"{pairs} WHERE NOT (1{earlier[f'{pairs} WHERE 1']})"
        repeated = f"GROUP BY {target.alias}._rowid_ HAVING count(*) > 1"
        choosing.insert(0, f"SELECT {once.sql} FROM {changed} {repeated}")
    return choosing + [statement for plan in plans for statement in plan[-2:]]


def _more_than_once(row: int) -> None:
    raise RefusedError("The MERGE would change the same row more than once.")


def _merging(to: QueryTranslator, target: Relation, then: Any, rows: str, number: int) -> list[str]:
    if not isinstance(then, exp.Insert):
        return _changing(to, target, then.expressions, rows, number)
    columns = _columns(target, then.this.expressions if then.this else [])
    terms = _assigned(to, target, columns, then.expression.expressions)
    held = f"temp.lakefeed_change_{number}"
    return _through(
        held, terms, rows, _inserting(to, target.table, columns, f"SELECT * FROM {held}")
    )


def _changing(
    to: QueryTranslator, target: Relation, assignments: list[Any], rows: str, number: int
) -> list[str]:
    """With no assignments, it deletes."""
    database, held = to.catalog.database, f"temp.lakefeed_change_{number}"
    if not all(
        isinstance(each, exp.EQ) and isinstance(each.this, exp.Column) for each in assignments
    ):
        raise refusal("an UPDATE that sets a variable")
    for name in (each.this for each in assignments if each.this.table):
        is_by_own_name = _is_table(to, target, join_name(name.db, name.table))
        if not (is_by_own_name or target.is_called(name.db, name.table)):
            raise PermanentError(f"{name.sql('tsql')} is no column of the table to be changed.")
    columns = _columns(target, [each.this for each in assignments]) if assignments else []
    values = _assigned(to, target, columns, [each.expression for each in assignments])
    table = database.quote(target.table)
    change = f"DELETE FROM {table} WHERE _rowid_ IN (SELECT c0 FROM {held})"
    if assignments:
        sets = ", ".join(
            f"{database.quote_column(c.name)} = s.c{n}" for n, c in enumerate(columns, 1)
        )
        change = f"UPDATE {table} AS t SET {sets} FROM {held} AS s WHERE t._rowid_ = s.c0"
    return _through(held, [target.rowid, *values], rows, change)


def _through(held: str, terms: list[Term], rows: str, change: str) -> list[str]:
    plain = ", ".join(f"{term.sql} COLLATE BINARY AS c{n}" for n, term in enumerate(terms))
    return [f"CREATE TABLE {held} AS SELECT {plain}{rows}", change, f"DROP TABLE {held}"]


def _inserting(to: QueryTranslator, table: str, columns: list[Column], rows: str) -> str:
    database = to.catalog.database
    known = to.catalog.columns(table) if to.catalog.definition(table) else []
    if any("identity" in column.declared for column in known):
        raise PermanentError(
            f"SQLite doesn't number the IDENTITY column of {table}. In the script for `lakefeed "
            "init`, declare it as INTEGER PRIMARY KEY AUTOINCREMENT."
        )
    names = ", ".join(database.quote_column(column.name) for column in columns)
    ending = NUMBERS_ROWS * any(column.generated for column in known)
    return f"INSERT INTO {database.quote(table)} {names and f'({names})'} {rows}{ending}"


def _stored(relation: Relation) -> Relation:
    if not relation.table:
        raise refusal(f"a change through {relation.name}, which is not a table,")
    return relation


def _is_table(to: QueryTranslator, relation: Relation, table: str) -> bool:
    quote = to.catalog.database.quote
    return bool(relation.table) and quote(relation.table).lower() == quote(table).lower()


def _columns(target: Relation, names: list[exp.Expr]) -> list[Column]:
    known = {term.type.name.lower(): term.type for term in target.terms}
    for name in (each.name for each in names if each.name.lower() not in known):
        raise PermanentError(f"Invalid column name {name!r}.")
    if len({each.name.lower() for each in names}) < len(names):
        raise PermanentError("A column is given a value more than once.")
    return [known[n.name.lower()] for n in names] or [c for c in known.values() if not c.generated]


def _assigned(
    to: QueryTranslator, target: Relation, columns: list[Column], values: list[Any]
) -> list[Term]:
    return [
        to.catalog.default(target.table, column)
        if _is_default(value)
        else to.calls.stored(to.term(value), column)
        for column, value in _paired(columns, values)
    ]


def _is_default(value: exp.Expr) -> bool:
    is_word = isinstance(value, exp.Var | exp.Column) and value.name.upper() == "DEFAULT"
    return is_word and value.sql("tsql") == value.name


def _paired(columns: list[Column], terms: Any) -> list[tuple[Column, Any]]:
    given = list(terms)
    if len(given) != len(columns):
        raise PermanentError(f"There are {len(given)} values for {len(columns)} columns.")
    return list(zip(columns, given, strict=True))


def _as_stored(to: QueryTranslator, pairs: list[Pair]) -> list[Term]:
    return [to.calls.stored(term, column) for column, term in pairs]
