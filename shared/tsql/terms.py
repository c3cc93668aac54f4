"""A translated expression with its type, and the Python functions that SQLite calls back."""

import sqlite3
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from shared.data.columns import Column
from shared.errors import LakefeedError
from shared.sql.base import RefusedError
from shared.tsql import values
from shared.tsql.values import EXACT, NULL, common_type

_COLLATIONS = {"text": " COLLATE tsql_text", "decimal": " COLLATE tsql_decimal"}


class Term(NamedTuple):
    sql: str
    type: Column

    @property
    def key(self) -> str:
        """For wherever it is compared, sorted or grouped."""
        return self.sql + _COLLATIONS.get(self.type.kind, "")

    def named(self, name: str) -> "Term":
        return Term(self.sql, replace(self.type, name=name))


def constant(value: Any, type: Column) -> Term:
    if isinstance(value, str):
        return Term("'" + value.replace("'", "''") + "'", type)
    if isinstance(value, bytes):
        return Term(f"x'{value.hex()}'", type)
    return Term("NULL" if value is None else f"({value!r})", type)


class Callbacks:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._functions: list[Callable[..., Any]] = []
        self.error: LakefeedError | None = None
        """sqlite3 drops a function's exception."""
        connection.create_function("tsql", -1, self._run, deterministic=True)
        connection.create_function("tsql_varying", -1, self._run)
        connection.create_aggregate("tsql_gather", -1, lambda: _GroupAggregate(self._run))
        connection.create_window_function("tsql_sum", 1, _ExactSum)
        connection.create_collation("tsql_text", values.compare_text)
        connection.create_collation("tsql_decimal", values.compare_decimals)

    def _run(self, number: int, *arguments: Any) -> Any:
        try:
            return self._functions[number](*arguments)
        except LakefeedError as error:
            self.error = error
            raise
        except (ValueError, ArithmeticError, TypeError):
            self.error = RefusedError(f"A function or an operator can't take {arguments!r:.200}.")
            raise

    def call(self, function: Callable[..., Any], type: Column, *arguments: Term) -> Term:
        """It gives NULL if any argument is NULL."""
        return self.call_with_nulls(
            lambda *given: None if None in given else function(*given), type, *arguments
        )

    def call_with_nulls(
        self, function: Callable[..., Any], type: Column, *arguments: Term, through: str = "tsql"
    ) -> Term:
        self._functions.append(function)
        given = "".join(f", {each.sql}" for each in arguments)
        return Term(f"{through}({len(self._functions) - 1}{given})", type)

    def cast(self, term: Term, type: Column, style: int | None = None) -> Term:
        source = term.type
        is_same = (source.declared, source.kind) == (type.declared, type.kind)
        fits = source.kind == type.kind and (
            type.declared in ("nvarchar(max)", "bigint", "integer")
            or (source.declared, type.declared) == ("smallint", "int")
            or ("varchar" in type.declared and 0 < (source.size or 0) <= (type.size or 0))
        )
        if is_same or fits or NULL.kind in (source.kind, type.kind):
            return Term(term.sql, type)
        return self.call(lambda value: values.convert(value, source, type, style), type, term)

    def alike(self, *terms: Term) -> list[Term]:
        type = common_type(*(term.type for term in terms))
        return [self.cast(term, type) for term in terms]

    def stored(self, term: Term, column: Column) -> Term:
        source = term.type
        return self.call(lambda value: values.to_stored(value, source, column), column, term)


class _GroupAggregate:
    """Gives a function all the rows of a group."""

    def __init__(self, run: Callable[..., Any]) -> None:
        self._run, self._number, self._rows = run, 0, list[Any]()

    def step(self, number: int, *row: Any) -> None:
        self._number = number
        self._rows.append(row)

    def finalize(self) -> Any:
        return self._run(self._number, self._rows) if self._rows else None


class _ExactSum:
    def __init__(self) -> None:
        self._total, self._count = Decimal(0), 0

    def step(self, value: Any, sign: int = 1) -> None:
        if value is not None:
            self._total = EXACT.fma(Decimal(value), sign, self._total)
            self._count += sign

    def inverse(self, value: Any) -> None:
        self.step(value, -1)

    def value(self) -> Any:
        return f"{self._total:f}" if self._count else None

    finalize = value
