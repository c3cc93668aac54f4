"""Translates an expression, knowing the type of each column and variable in it."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from sqlglot import exp

from shared import settings
from shared.data.columns import Column
from shared.errors import PermanentError
from shared.sql.base import RefusedError
from shared.tsql import dates, functions
from shared.tsql.catalog import SqliteCatalog
from shared.tsql.operators import arithmetic, is_like
from shared.tsql.parsing import OPERATORS, only, refusal
from shared.tsql.terms import Callbacks, Term, constant
from shared.tsql.values import (
    BIT,
    DATETIME,
    DATETIME2,
    FLOAT,
    INT,
    NULL,
    TEXT,
    convert,
    decimal_type,
    sql_type,
    text_key,
    text_type,
)

_SIGNS = {node: sign for sign, node in OPERATORS.items()}
_TESTS = {exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}
CLOCKS = dict.fromkeys(("GETDATE", "GETUTCDATE", "CURRENT_TIMESTAMP"), DATETIME)
CLOCKS |= dict.fromkeys(("SYSDATETIME", "SYSUTCDATETIME"), DATETIME2)
CLOCKS |= {"SYSDATETIMEOFFSET": sql_type("datetimeoffset")}


def type_named(node: exp.Expr, default_length: int) -> Column:
    declared = node.sql("tsql").lower().replace("integer", "int").replace("numeric", "decimal")
    if declared in ("varchar", "nvarchar", "char", "nchar"):
        declared += f"({default_length})"
    if declared in ("rowversion", "timestamp"):
        raise refusal(f"the type {declared}")
    return sql_type("decimal(18,0)" if declared == "decimal" else declared)


def variable_name(node: exp.Expr) -> str:
    inner = node.this
    return "@" + (variable_name(inner) if isinstance(inner, exp.Parameter) else inner.name.lower())


class ExpressionTranslator(ABC):
    def __init__(
        self, calls: Callbacks, catalog: SqliteCatalog, variables: dict[str, Term]
    ) -> None:
        self.calls, self.catalog, self.variables = calls, catalog, variables
        self._now = settings.now().strftime("%Y-%m-%dT%H:%M:%S.%f")  # Azure SQL's clock is on UTC.

    @abstractmethod
    def column(self, node: exp.Column) -> Term: ...

    @abstractmethod
    def subquery(self, node: exp.Expr) -> tuple[str, list[Column]]:
        """Its columns are named c0, c1 and so on."""

    def term(self, node: Any) -> Term:
        if type(node) in _SIGNS:
            return self._calculated(_SIGNS[type(node)], node)
        match node:
            case exp.Paren():
                return self.term(node.this)
            case exp.Column():
                return self.column(node)
            case exp.Neg():
                return self._negated(self.term(node.this))
            case exp.Parameter():
                if variable_name(node) not in self.variables:
                    raise refusal(f"{node.sql('tsql')}, which is not declared,")
                return self.variables[variable_name(node)]
            case exp.Cast() | exp.Convert():
                return self._cast(node)
            case exp.Case():
                return self._case(node.this, node.args["ifs"], node.args.get("default"))
            case exp.Subquery():
                return self._only_value(node)
        return self._literal(node) or self._function(node, "")

    def _calculated(self, sign: str, node: exp.Expr) -> Term:
        if sign in "&|^" and isinstance(node.expression, exp.Add | exp.Sub):
            raise refusal(node)  # SQL Server goes from left to right, and sqlglot does not.
        return arithmetic(self.calls, sign, self.term(node.this), self.term(node.expression))

    def _negated(self, term: Term) -> Term:
        if term.type.kind == "integer":
            return Term(f"(-{term.sql})", INT if term.type.declared == "tinyint" else term.type)
        return Term(arithmetic(self.calls, "-", constant(0, INT), term).sql, term.type)

    def _literal(self, node: exp.Expr) -> Term | None:
        if isinstance(node, exp.Null):
            return constant(None, NULL)
        if isinstance(node, exp.National) or node.is_string:
            size = len(node.name.encode("utf-16-le", "surrogatepass")) // 2
            return constant(node.name, text_type(size, *[TEXT] * isinstance(node, exp.National)))
        if not isinstance(node, exp.Literal):
            return None
        if "e" in node.name.lower():
            return constant(float(node.name), FLOAT)
        number, scale = Decimal(node.name), len(node.name.partition(".")[2])
        digits = max(len(number.as_tuple().digits), scale)
        if "." not in node.name and number < 2**31:  # Its digits decide a quotient's decimals.
            return Term(str(int(number)), replace(INT, size=digits))
        return constant(f"{number:f}", decimal_type(digits, scale))

    def _cast(self, node: exp.Expr) -> Term:
        only(node, "this", "to", "expression", "style", "safe")
        is_cast = isinstance(node, exp.Cast)
        value = self.term(node.this if is_cast else node.expression)
        target = type_named(node.args["to"] if is_cast else node.this, 30)
        given = node.args.get("style")
        if given and not given.is_int:
            raise refusal(node)
        style = int(given.name) if given else None
        if not node.args.get("safe"):
            return self.calls.cast(value, target, style)

        def tried(each: Any) -> Any:
            with suppress(RefusedError):
                return convert(each, value.type, target, style)

        return self.calls.call(tried, target, value)

    def _case(self, subject: Any, branches: list[Any], default: Any) -> Term:
        results = [*(each.args["true"] for each in branches), default or exp.Null()]
        *thens, otherwise = self.calls.alike(*map(self.term, results))
        tests = [
            self._compared(subject, "=", each.this) if subject else self.test(each.this)
            for each in branches
        ]
        whens = " ".join(f"WHEN {a} THEN {b.sql}" for a, b in zip(tests, thens, strict=True))
        return Term(f"(CASE {whens} ELSE {otherwise.sql} END)", otherwise.type)

    def _one_column(self, node: exp.Expr) -> tuple[str, Column]:
        query, columns = self.subquery(node)
        if len(columns) != 1:
            raise PermanentError("A subquery that stands for a value must select one column.")
        return query, columns[0]

    def _only_value(self, node: exp.Expr) -> Term:
        def single(count: int, value: Any) -> Any:
            if count > 1:
                raise RefusedError("Subquery returned more than 1 value.")
            return value

        query, type = self._one_column(node)
        value = self.calls.call(single, type, Term("count(*)", INT), Term("min(c0)", type))
        return Term(f"(SELECT {value.sql} FROM ({query}))", type)

    def _function(self, node: exp.Expr, over: str) -> Term:
        if isinstance(node, exp.Window):
            return self._function(node.this, self._over(node))
        if isinstance(node, exp.GroupConcat) and not over:
            return self._joined(node)
        if isinstance(node, exp.If):
            return self._case(None, [node], node.args.get("false"))
        if not isinstance(node, exp.Anonymous | exp.CurrentTimestamp):
            raise refusal(node)
        name, given = node.name.upper() or "CURRENT_TIMESTAMP", node.expressions
        if name in functions.AGGREGATES and len(given) == 1:
            is_distinct = isinstance(given[0], exp.Distinct)
            inner = given[0].expressions[0] if is_distinct else given[0]
            value = constant(1, INT) if isinstance(inner, exp.Star) else self.term(inner)
            return functions.aggregate(self.calls, name, value, "DISTINCT " * is_distinct, over)
        if over:
            return functions.windowed(self.calls, name, list(map(self.term, given)), over)
        return self._scalar(name, given)

    def _scalar(self, name: str, given: list[Any]) -> Term:
        if name in CLOCKS:
            return constant(convert(self._now, DATETIME2, CLOCKS[name]), CLOCKS[name])
        if name == "IIF" and len(given) == 3:
            return self._case(None, [exp.If(this=given[0], true=given[1])], given[2])
        if name in functions.WITH_UNIT and given:
            unit, rest = dates.unit_of(given[0].name), list(map(self.term, given[1:]))
            return functions.with_unit(self.calls, name, unit, rest)
        if name in self.variables:  # ERROR_MESSAGE and SCOPE_IDENTITY.
            return self.variables[name]
        terms = list(map(self.term, given))
        if found := self.catalog.function(name):
            return self.calls.call(*found, *terms)
        return functions.scalar(self.calls, name, terms)

    def _over(self, node: exp.Window) -> str:
        only(node, "this", "partition_by", "order", "spec", "over")
        parts = ", ".join(self.term(each).key for each in node.args.get("partition_by") or [])
        order = node.args.get("order")
        keys = ", ".join(
            self.term(each.this).key + " DESC" * bool(each.args.get("desc"))
            for each in (order.expressions if order else [])
        )
        frame = node.args["spec"].sql("sqlite") if node.args.get("spec") else ""
        return f" OVER ({parts and 'PARTITION BY '}{parts} {keys and 'ORDER BY '}{keys} {frame})"

    def _joined(self, node: exp.GroupConcat) -> Term:
        """STRING_AGG."""
        is_ordered = isinstance(node.this, exp.Order)
        order = node.this.expressions if is_ordered else []
        value = self.calls.cast(self.term(node.this.this if is_ordered else node.this), TEXT)
        keys = [self.term(each.this) for each in order]

        def joined(rows: list[Any]) -> str | None:
            for at, each in reversed(list(enumerate(order))):
                ranks: dict[str, Any] = {"text": text_key, "decimal": Decimal}
                rank = ranks.get(keys[at].type.kind, lambda key: key)
                rows.sort(
                    key=lambda row: () if row[at + 2] is None else (rank(row[at + 2]),),
                    reverse=bool(each.args.get("desc")),
                )
            texts = [row[0] for row in rows if row[0] is not None]
            return str(rows[0][1] or "").join(texts) if texts else None

        given = value, self.term(node.args["separator"]), *keys
        return self.calls.call_with_nulls(joined, TEXT, *given, through="tsql_gather")

    def test(self, node: Any) -> str:
        """A condition."""
        found = self._test(node)
        return f"(NOT {found})" if node.args.get("negate") else found

    def _test(self, node: Any) -> str:
        if type(node) in _TESTS:
            return self._compared(node.this, _TESTS[type(node)], node.expression)
        match node:
            case exp.Paren():
                return self.test(node.this)
            case exp.And() | exp.Or():
                return f"({self.test(node.this)} {node.key} {self.test(node.expression)})"
            case exp.Not():
                return f"(NOT {self.test(node.this)})"
            case exp.Is() if isinstance(node.expression, exp.Null):
                return f"({self.term(node.this).sql} IS NULL)"
            case exp.Between():
                low = self._compared(node.this, ">=", node.args["low"])
                return f"({low} AND {self._compared(node.this, '<=', node.args['high'])})"
            case exp.In():
                return self._among(node)
            case exp.Exists() | exp.Anonymous() if (
                node.key == "exists" or node.name.upper() == "EXISTS"
            ):
                return f"EXISTS ({self.subquery((node.expressions or [node.this])[0])[0]})"
        return self._like(node)

    def _like(self, node: Any) -> str:
        like, escape = (
            (node.this, [node.expression]) if isinstance(node, exp.Escape) else (node, [])
        )
        if not isinstance(like, exp.Like):
            raise refusal(node)
        given = [self.calls.cast(self.term(n), TEXT) for n in (like.this, like.expression, *escape)]
        found = self.calls.call(is_like, BIT, *given).sql
        return f"(NOT {found})" if escape and like.args.get("negate") else found

    def _compared(self, left: exp.Expr, sign: str, right: exp.Expr) -> str:
        first, second = self.calls.alike(self.term(left), self.term(right))
        return f"({first.key} {sign} {second.key})"

    def _among(self, node: exp.In) -> str:
        only(node, "this", "expressions", "query", "negate")
        if not node.args.get("query"):
            value, *others = self.calls.alike(*map(self.term, [node.this, *node.expressions]))
            return f"({value.key} IN ({', '.join(each.sql for each in others)}))"
        query, type = self._one_column(node.args["query"])
        value, other = self.calls.alike(self.term(node.this), Term("c0", type))
        return f"({value.key} IN (SELECT {other.key} FROM ({query})))"
