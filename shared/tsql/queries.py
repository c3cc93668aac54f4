"""Translates a SELECT. Each table gets an alias of ours, so SQLite resolves no name itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeGuard

from sqlglot import exp

from shared.data.columns import Column
from shared.errors import PermanentError
from shared.tsql.catalog import SqliteCatalog
from shared.tsql.expressions import ExpressionTranslator
from shared.tsql.functions import AGGREGATES, WITH_UNIT
from shared.tsql.parsing import only, refusal
from shared.tsql.terms import Callbacks, Term, constant
from shared.tsql.values import BIGINT, TEMPORAL, common_type, from_stored

_CLAUSES = ("with_", "order", "limit", "offset", "options")
ROWID = "lakefeed rowid"
"""A column that names the rowid of a query's one table."""


class Relation(NamedTuple):
    """Something in a FROM clause."""

    name: str
    """As the query calls it, in lower case."""
    alias: str
    sql: str
    terms: list[Term]
    table: str = ""
    """If it is a stored one."""
    is_partial: bool = False
    schema: str = ""
    """In lower case. Empty if it has an alias, which hides its schema."""

    @property
    def rowid(self) -> Term:
        selected = (term for term in self.terms if term.type.name == ROWID)
        return next(selected, Term(f"{self.alias}._rowid_", BIGINT).named(ROWID))

    def is_called(self, schema: str, name: str) -> bool:
        return name.lower() in ("", self.name) and schema.lower() in ("", self.schema)


class QueryTranslator(ExpressionTranslator):
    def __init__(
        self, calls: Callbacks, catalog: SqliteCatalog, variables: dict[str, Term]
    ) -> None:
        super().__init__(calls, catalog, variables)
        self._scopes: list[list[Relation]] = []
        self._named: dict[str, tuple[str, list[Column]] | None] = {}
        self._aliases = (f"t{number}" for number in count())

    @contextmanager
    def scope(self, *relations: Relation) -> Iterator[list[Relation]]:
        self._scopes.append(list(relations))
        yield self._scopes[-1]
        self._scopes.pop()

    def column(self, node: exp.Column) -> Term:
        if (name := node.name.lower()) == ROWID:
            return self._scopes[-1][0].rowid
        for scope in reversed(self._scopes):
            relations = [each for each in scope if each.is_called(node.db, node.table)]
            found = [t for each in relations for t in each.terms if t.type.name.lower() == name]
            if len(found) > 1:
                raise PermanentError(f"Ambiguous column name {node.name!r}.")
            if found:
                return found[0]
            if any(each.is_partial for each in relations):
                raise refusal(f"the catalog column {node.name}")
            if relations and node.table:  # It hides an outer table of its name.
                break
        raise PermanentError(f"Invalid column name {node.sql('tsql')!r}.")

    def name_queries(self, node: exp.Expr) -> None:
        """Its WITH clause."""
        for each in node.args["with_"].expressions if node.args.get("with_") else []:
            self._named[each.alias.lower()] = None
            query, columns = self.subquery(each.this)
            self._named[each.alias.lower()] = query, _renamed(columns, each)

    def subquery(self, node: exp.Expr) -> tuple[str, list[Column]]:
        if isinstance(node, exp.Subquery):
            only(node, "this", "alias")
            return self.subquery(node.this)
        if isinstance(node, exp.Values):
            rows = [list(map(self.term, row.expressions)) for row in node.expressions]
            if len(set(map(len, rows))) > 1:
                raise PermanentError("Each row of VALUES needs the same number of columns.")
            types = [common_type(*(t.type for t in each)) for each in zip(*rows, strict=True)]
            rows = [list(map(self.calls.cast, row, types)) for row in rows]
            return self.listed(rows, list(map(_computed, types)))
        self.name_queries(node)
        if isinstance(node, exp.SetOperation):
            return self._combined(node)
        if not isinstance(node, exp.Select):
            raise refusal(node)
        only(
            node, "expressions", "from_", "joins", "where", "group", "having", "distinct", *_CLAUSES
        )
        with self.scope() as relations:
            source = self.source(node.args.get("from_"), node.args.get("joins"))
            terms = [term for each in node.expressions for term in self._selected(each)]
            self._check_grouped(node, terms)
            query = selecting(terms, "DISTINCT " * bool(node.args.get("distinct")))
            query += source + self.where(node) + self._grouping(node) + self._ending(node, terms)
        is_plain = len(relations) == 1 and not node.args.get("group")
        return query, [term.type if is_plain else _computed(term.type) for term in terms]

    def listed(self, rows: list[list[Term]], columns: list[Column]) -> tuple[str, list[Column]]:
        terms = [Term(f"column{n}" if rows else "NULL", c) for n, c in enumerate(columns, 1)]
        values = ", ".join(f"({', '.join(term.sql for term in row)})" for row in rows)
        return selecting(terms) + (f" FROM (VALUES {values})" if rows else " WHERE 0"), columns

    def _combined(self, node: exp.SetOperation) -> tuple[str, list[Column]]:
        only(node, "this", "expression", "distinct", *_CLAUSES)
        if isinstance(node, exp.Intersect) and isinstance(node.this, exp.Union | exp.Except):
            raise refusal("INTERSECT after UNION or EXCEPT, with no brackets,")
        if node.args.get("limit") and not node.args.get("offset"):  # sqlglot lifts the last TOP.
            node.expression.set("limit", node.args.pop("limit"))
        sides = [self._derived("", *self.subquery(each)) for each in (node.this, node.expression)]
        if len(sides[0].terms) != len(sides[1].terms):
            raise PermanentError(
                f"Both sides of {node.key.upper()} need the same number of columns."
            )
        pairs = [self.calls.alike(*two) for two in zip(sides[0].terms, sides[1].terms, strict=True)]
        halves = [f"{selecting([p[n] for p in pairs])} FROM {sides[n].sql}" for n in (0, 1)]
        sign = f" {node.key} " + "ALL " * (not node.args.get("distinct"))
        columns = [p[0].named(t.type.name).type for p, t in zip(pairs, sides[0].terms, strict=True)]
        columns = list(map(_computed, columns))
        whole = self._derived("", sign.join(halves), columns)
        with self.scope(whole):
            ending = self._ending(node, whole.terms)
        return f"{selecting(whole.terms)} FROM {whole.sql}{ending}", columns

    def source(self, clause: Any, joins: Any = None) -> str:
        """A FROM clause, whose relations join the present scope."""
        if not clause:
            return ""
        text, has_comma = f" FROM {self._added(clause.this)}", False
        for join in [*(clause.this.args.get("joins") or []), *(joins or [])]:
            only(join, "this", "on", "side", "kind")
            has_comma |= not (join.kind or join.args.get("on"))
            if has_comma and join.side in ("RIGHT", "FULL"):  # SQLite would join the comma first.
                raise refusal(f"a {join.side} JOIN after a comma")
            text += f" {join.side} JOIN {self._added(join.this)}"
            text += f" ON {self.test(join.args['on'])}" if join.args.get("on") else ""
        return text

    def _added(self, node: exp.Expr) -> str:
        relation = self.relation(node)
        self._scopes[-1].append(relation)
        return relation.sql

    def relation(self, node: exp.Expr) -> Relation:
        if isinstance(node, exp.Subquery | exp.Values):
            query, columns = self.subquery(node.this if isinstance(node, exp.Subquery) else node)
            only(node, "this", "expressions", "alias", "joins")
            return self._derived(node.alias, query, _renamed(columns, node))
        table, name = self.catalog.name_of(node), node.alias_or_name.lower()
        assert isinstance(node, exp.Table)
        only(node, "this", "db", "catalog", "alias", "hints", "joins")
        if not node.db and node.name.lower() in self._named:
            if (named := self._named[node.name.lower()]) is None:
                raise refusal("a recursive WITH")
            return self._derived(name, *named)
        schema = "" if node.alias else node.db.lower() or "dbo"
        if view := self.catalog.view(node):
            rows = [list(map(constant, row, view[0])) for row in view[1]]
            is_partial = (node.db.lower(), node.name.lower()) != ("information_schema", "tables")
            listed = self._derived(name, *self.listed(rows, view[0]))
            return listed._replace(is_partial=is_partial, schema=schema)
        alias, database = next(self._aliases), self.catalog.database
        terms = [
            self._read(Term(f"{alias}.{database.quote_column(column.name)}", column))
            for column in self.catalog.columns(table)
        ]
        sql = f"{database.quote(table)} AS {alias}"
        return Relation(name, alias, sql, terms, table, schema=schema)

    def _read(self, term: Term) -> Term:
        type = term.type
        if type.kind in (*TEMPORAL, "decimal", "uuid") or type.declared.startswith(
            ("char", "nchar")
        ):
            return self.calls.call(partial(from_stored, type=type), type, term)
        return term

    def _derived(self, name: str, query: str, columns: list[Column]) -> Relation:
        alias = next(self._aliases)
        terms = [Term(f"{alias}.c{n}", column) for n, column in enumerate(columns)]
        return Relation(name.lower(), alias, f"({query}) AS {alias}", terms)

    def _selected(self, node: exp.Expr) -> list[Term]:
        if not isinstance(node.this if isinstance(node, exp.Column) else node, exp.Star):
            name = node.alias_or_name if isinstance(node, exp.Alias | exp.Column) else ""
            sql, type = self.term(node.unalias()).named(name)
            is_column = isinstance(node.unalias().unnest(), exp.Column)
            return [Term(sql, type if is_column else _computed(type))]
        called = node.text("db"), node.text("table")
        relations = [each for each in self._scopes[-1] if each.is_called(*called)]
        is_shown = not (len(self._scopes) > 1 or _is_in_exists(node))
        if is_shown and any(each.is_partial for each in relations):
            raise refusal("SELECT * from that catalog view")
        if not relations:
            raise PermanentError(f"{node.sql('tsql')} names no table of the query.")
        return [term for each in relations for term in each.terms]

    def where(self, node: exp.Expr) -> str:
        return f" WHERE {self.test(node.args['where'].this)}" if node.args.get("where") else ""

    def _check_grouped(self, node: exp.Expr, selected: list[Term]) -> None:
        """SQLite would take such a column from any one row."""

        def is_aggregate(each: Any) -> bool:
            is_call = isinstance(each, exp.Anonymous) and each.name.upper() in AGGREGATES
            is_windowed = isinstance(each.parent, exp.Window) and each.arg_key == "this"
            return (is_call or isinstance(each, exp.GroupConcat)) and not is_windowed

        def is_closed(each: Any) -> bool:
            return is_aggregate(each) or isinstance(each, exp.Query)

        order, having = node.args.get("order"), node.args.get("having")
        keys = [k.this for k in order.expressions] if order else []
        keys = [key for key in keys if not _position(key, selected)]
        if node.args.get("distinct"):
            for key in (each for each in keys if _is_column(each)):
                if self.column(key).sql not in (term.sql for term in selected):
                    raise PermanentError(f"With DISTINCT, ORDER BY needs {key.name} selected.")
        items = [*node.expressions, *keys, *([having] if having else [])]
        found = [each for item in items for each in item.walk(prune=is_closed)]
        if not ((group := node.args.get("group")) or any(map(is_aggregate, found))):
            return
        grouped = [self.column(n) for n in group.walk() if _is_column(n)] if group else []
        own = [term for each in self._scopes[-1] for term in (*each.terms, each.rowid)]
        used = [self.column(n) for n in found if _is_column(n)]
        used += [] if _is_in_exists(node) else selected  # Those of a *.
        for term in (each for each in used if each in own and each not in grouped):
            raise PermanentError(f"{term.type.name} is in neither an aggregate nor the GROUP BY.")

    def _grouping(self, node: exp.Expr) -> str:
        text = ""
        if group := node.args.get("group"):
            only(group, "expressions")
            text = " GROUP BY " + ", ".join(self.term(each).key for each in group.expressions)
        having = node.args.get("having")
        return text + (f" HAVING {self.test(having.this)}" if having else "")

    def _ending(self, node: exp.Expr, selected: list[Term]) -> str:
        order, limit, offset = map(node.args.get, ("order", "limit", "offset"))
        keys = [self._sort_key(each, selected) for each in order.expressions] if order else []
        text = f" ORDER BY {', '.join(keys)}" * bool(keys)
        if not (limit or offset):
            return text
        if limit and (options := limit.args.get("limit_options")):
            only(options, "rows")
        most = limit and (limit.args.get("count") or limit.expression)
        rows, skipped = (
            self.calls.cast(self.term(each), BIGINT).sql if each else absent
            for each, absent in ((most, "-1"), (offset and offset.expression, "0"))
        )
        return f"{text} LIMIT {rows} OFFSET {skipped}"

    def _sort_key(self, node: exp.Expr, selected: list[Term]) -> str:
        text = _position(node.this, selected) or f"coalesce({self.term(node.this).key}, NULL)"
        return text + " DESC" * bool(node.args.get("desc"))


def selecting(terms: list[Term], distinct: str = "") -> str:
    return f"SELECT {distinct}" + ", ".join(f"{t.key} AS c{n}" for n, t in enumerate(terms))


def _is_in_exists(node: exp.Expr) -> bool:
    return bool(node.find_ancestor(exp.Exists, exp.Anonymous))


def _is_column(node: Any) -> TypeGuard[exp.Column]:
    """sqlglot also reads `t.*` as one, and the `day` of DATEADD(day, …)."""
    call = node.parent
    is_unit = isinstance(call, exp.Anonymous) and call.name.upper() in WITH_UNIT and node.index == 0
    return isinstance(node, exp.Column) and not (node.is_star or is_unit)


def _position(key: exp.Expr, selected: list[Term]) -> str:
    """Of the selected column that a key of ORDER BY names or numbers. Else empty."""
    names = [term.type.name.lower() for term in selected]
    if isinstance(key, exp.Column) and not key.table and key.name.lower() in names:
        return str(names.index(key.name.lower()) + 1)
    return key.name if key.is_int else ""


def _computed(column: Column) -> Column:
    """SELECT INTO copies IDENTITY and NOT NULL only with a plain column of a single table."""
    return replace(column, generated=False, nullable=True)


def _renamed(columns: list[Column], node: exp.Expr) -> list[Column]:
    if not (names := node.alias_column_names):
        return columns
    if len(names) != len(columns):
        raise PermanentError(f"{node.alias} names {len(names)} columns, and has {len(columns)}.")
    return [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
