"""Runs T-SQL batches on a SQLite connection: their variables, branches and transactions."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqlglot import exp

from shared import usage
from shared.data.columns import Column
from shared.data.fitting import shown
from shared.errors import LakefeedError, PermanentError
from shared.sql.base import RefusedError
from shared.sql.configured import store_name
from shared.sql.sqlite import SqliteDatabase
from shared.tsql import changes, definitions
from shared.tsql.catalog import SqliteCatalog
from shared.tsql.expressions import type_named, variable_name
from shared.tsql.parsing import Command, commands, listed, parse, parse_value, refusal
from shared.tsql.queries import QueryTranslator
from shared.tsql.terms import Callbacks, Term, constant
from shared.tsql.values import BIGINT, INT, TEXT, convert

_TRANSLATORS: dict[type, Callable[[QueryTranslator, Any], list[str]]] = {
    exp.Insert: changes.insert,
    exp.Update: changes.update_or_delete,
    exp.Delete: changes.update_or_delete,
    exp.Merge: changes.merge,
    exp.Create: definitions.create,
    exp.Alter: definitions.alter,
    exp.TruncateTable: definitions.truncate,
    exp.Drop: definitions.drop,
}
_CHANGES_NO_RESULT = re.compile(
    r"(?is)DROP\s+INDEX\b.*|UPDATE\s+STATISTICS\b.*|SET\s+(XACT_ABORT\s+\w+|(ANSI_\w+"
    r"|QUOTED_IDENTIFIER|ARITHABORT|IDENTITY_INSERT\s.*)\s+ON|IDENTITY_INSERT\s.*|TRANSACTION\s.*"
    r"|(LOCK_TIMEOUT|DEADLOCK_PRIORITY)\s.*)"
)
_DECLARATION = re.compile(r"(?is)(@\w+)\s+(?:AS\s+)?(\[?\w+\]?\s*(?:\([^()]*\))?)\s*(?:=(.*))?")
_ASSIGNMENT = re.compile(r"(?is)SET\s+(@\w+)\s*([-+*/%&|^]?)=(.*)")
_CALL = re.compile(r"(?is)EXEC(?:UTE)?\s+((?:\[[^]]+\]|[\w.])+)(.*)")
_ARGUMENT = re.compile(r"(?is)(?:(@\w+)\s*=)?(.*)")

OnRows = Callable[[list[Column], sqlite3.Cursor], None]
OnCall = Callable[[str, dict[str, Any]], None]


class Listener(NamedTuple):
    on_rows: OnRows
    """Given each SELECT's columns, and a cursor to read to its end."""
    on_call: OnCall
    """Given a procedure's name and arguments, runs it."""
    on_print: Callable[[str], None]


class _Jump(Exception):  # noqa: N818
    """RETURN, BREAK or CONTINUE."""


class Session:
    def __init__(self, database: SqliteDatabase, listener: Listener) -> None:
        self._database, self._listener = database, listener
        with database.driver() as connection:
            self._connection, self._calls = connection, Callbacks(connection)
        self.variables: dict[str, Term] = {}
        self.rows_affected = 0
        self._is_counting, self._transactions = True, 0

    def begin_with(self, parameters: dict[str, tuple[Any, Column]]) -> None:
        """Variables last for one batch."""
        self.variables = {name.lower(): constant(*pair) for name, pair in parameters.items()}

    def run(self, batch: str) -> None:
        """Each statement commits by itself, unless the caller or the batch has a transaction."""
        self._set_rowcount(0)
        self._set_transactions(self._transactions)
        try:
            self._run_all(commands(batch))
        except _Jump:
            pass
        except RecursionError:
            raise refusal("SQL that is nested so deeply") from None

    @contextmanager
    def errors(self) -> Iterator[None]:
        self._calls.error = None
        try:
            with self._database.driver():
                yield
        except LakefeedError as error:
            raise self._calls.error or error from None

    def value(self, term: Term) -> Any:
        with self.errors():
            return self._connection.execute(f"SELECT {term.sql}").fetchone()[0]

    def _translator(self) -> QueryTranslator:
        return QueryTranslator(self._calls, SqliteCatalog(self._database), self.variables)

    def _evaluated(self, text: str, type: Column | None = None) -> Any:
        term = self._translator().term(parse_value(text))
        return self.value(self._calls.cast(term, type) if type else term)

    def _holds(self, text: str) -> bool:
        holds = self.value(Term(self._translator().test(parse_value(text)), INT))
        self._set_rowcount(0)
        return bool(holds)

    def _set_rowcount(self, rows: int) -> None:
        self.variables["@@rowcount"] = constant(rows, INT)

    def _set_identity(self, insert: str, rowid: int | None) -> None:
        """After a table with no IDENTITY, a use of either is refused."""
        for name in ("SCOPE_IDENTITY", "@@identity"):
            self.variables.pop(name, None)
            if insert.endswith(changes.NUMBERS_ROWS):
                self.variables[name] = constant(rowid, BIGINT)

    def _run_all(self, block: tuple[Command, ...]) -> None:
        for command in block:
            usage.note_store(store_name(self._database.name))  # A step that timed out stops here.
            if command.verb == "IF":
                self._run_all(command.body if self._holds(command.text) else command.otherwise)
            elif command.verb == "WHILE":
                self._loop(command)
            elif command.verb == "TRY":
                self._try(command)
            elif command.verb == "BLOCK":
                self._run_all(command.body)
            elif not _CHANGES_NO_RESULT.fullmatch(command.text):
                self._run_one(command.verb, command.text)

    def _loop(self, command: Command) -> None:
        while self._holds(command.text):
            try:
                self._run_all(command.body)
            except _Jump as jump:
                if jump.args[0] == "RETURN":
                    raise
                if jump.args[0] == "BREAK":
                    return

    def _try(self, command: Command) -> None:
        try:
            self._run_all(command.body)
        except RefusedError as error:
            self.variables["ERROR_MESSAGE"] = constant(str(error), TEXT)
            self._run_all(command.otherwise)

    def _run_one(self, verb: str, text: str) -> None:
        rest = text[len(verb) :].strip()
        match verb:
            case "RETURN" | "BREAK" | "CONTINUE":
                raise _Jump(verb)
            case "DECLARE":
                self._declare_all(rest)
            case "PRINT":
                self._listener.on_print(self._evaluated(rest, TEXT) or "")
                self._set_rowcount(0)
            case "SET":
                self._set(text)
            case "BEGIN" | "COMMIT" | "ROLLBACK":
                self._transact(verb)
                self._set_rowcount(0)
            case "RAISERROR" | "THROW":
                self._raise(verb, rest)
            case "EXEC" | "EXECUTE":
                self._execute(text, rest)
            case "DELETE" | "UPDATE" | "INSERT" if re.match(r"(?i)TOP\b", rest):
                raise refusal(f"{verb} TOP")
            case _:
                self._statement(parse(text))

    def _declare_all(self, text: str) -> None:
        for each in listed(text):
            self._declare(each)
        if "=" in text:
            self._set_rowcount(1)

    def _declare(self, text: str) -> None:
        if not (found := _DECLARATION.fullmatch(text)) or found[2].upper().startswith("TABLE"):
            raise refusal(f"DECLARE {shown(text)}")
        type = type_named(parse_value(f"CAST(NULL AS {found[2]})").this.to, 1)
        name = found[1].lower()
        if found[3] or name not in self.variables:  # In a loop, it keeps the last turn's value.
            self.variables[name] = constant(self._evaluated(found[3] or "NULL", type), type)

    def _declared(self, name: str) -> Column:
        if name not in self.variables:
            raise PermanentError(f"Must declare the scalar variable {name}.")
        return self.variables[name].type

    def _set(self, text: str) -> None:
        if counting := re.fullmatch(r"(?i)SET\s+NOCOUNT\s+(ON|OFF)", text):
            self._is_counting = counting[1].upper() == "OFF"
            self._set_rowcount(0)
            return
        if not (found := _ASSIGNMENT.fullmatch(text)):
            raise refusal(shown(text))
        name, sign, value = found[1].lower(), found[2], found[3]
        type = self._declared(name)
        value = self._evaluated(f"{name} {sign} ({value})" if sign else value, type)
        self.variables[name] = constant(value, type)
        self._set_rowcount(1)

    def _set_transactions(self, count: int) -> None:
        self._transactions, self.variables["@@trancount"] = count, constant(count, INT)

    def _transact(self, verb: str) -> None:
        if verb != "BEGIN" and not self._transactions:
            raise RefusedError(f"The {verb} has no corresponding BEGIN TRANSACTION.")
        count = 0 if verb == "ROLLBACK" else self._transactions + (1 if verb == "BEGIN" else -1)
        if not self._transactions:
            self._database.execute("SAVEPOINT tsql_transaction")
        if verb == "ROLLBACK":
            self._database.execute("ROLLBACK TO tsql_transaction")
        if not count:
            self._database.execute("RELEASE tsql_transaction")
        self._set_transactions(count)

    def _raise(self, verb: str, rest: str) -> None:
        if verb == "THROW":
            message = self._evaluated([*listed(rest), "", "ERROR_MESSAGE()"][1 if rest else -1])
            raise RefusedError(message)
        given = listed(rest[1 : rest.rfind(")")])
        if len(given) < 3:
            raise refusal(f"RAISERROR{shown(rest)}")
        if self._evaluated(given[1], INT) > 10:
            fills = (str(self._evaluated(each)) for each in given[3:])
            message = self._evaluated(given[0], TEXT) or ""
            raise RefusedError(re.sub("%[sdi]", lambda _: next(fills, "(null)"), message))

    def _execute(self, text: str, rest: str) -> None:
        found = _CALL.fullmatch(text)
        given = listed(found[2]) if found else [rest]
        is_dynamic = found[1].lower().endswith("sp_executesql") if found else rest.startswith("(")
        if is_dynamic and len(given) == 1:
            batch, outer = self._evaluated(given[0], TEXT), self.variables
            self.variables = {}
            try:
                self.run(batch or "")
            finally:
                self.variables = outer
            return
        if is_dynamic or not found or any(re.search(r"(?i)\sOUT(PUT)?$", each) for each in given):
            raise refusal(shown(text))
        self._listener.on_call(found[1], dict(map(self._argument, given, range(len(given)))))

    def _argument(self, text: str, position: int) -> tuple[str, Any]:
        found = _ARGUMENT.fullmatch(text)
        assert found
        return found[1] or str(position), self._evaluated(found[2])

    def _statement(self, node: exp.Expr) -> None:
        to = self._translator()
        if into := node.find(exp.Into):
            self._change(definitions.select_into(to, node, into), is_counted=True)
        elif isinstance(node, exp.Query):
            self._select(to, node)
        elif type(node) in _TRANSLATORS:
            self._change(_TRANSLATORS[type(node)](to, node), is_counted=isinstance(node, exp.DML))
        else:
            raise refusal(node)

    def _select(self, to: QueryTranslator, node: exp.Query) -> None:
        assigned = [each for each in node.expressions if isinstance(each, exp.EQ)]
        names = [variable_name(n.this) for n in assigned if isinstance(n.this, exp.Parameter)]
        if names:
            node.set("expressions", [each.expression for each in assigned])
            read = {variable_name(n) for e in node.expressions for n in e.find_all(exp.Parameter)}
            if read & set(names) and (node.args.get("from_") or len(names) > 1):
                raise refusal("a SELECT that reads the variable that it sets")
        query, columns = to.subquery(node)
        with self.errors():
            cursor = _CountingCursor(self._connection)
            cursor.execute(query)
            if not names:
                self._listener.on_rows(columns, cursor)
            last: list[Any] = []
            while rows := cursor.fetchmany(1000):
                last = rows[-1:] * bool(names)
            for row in last:
                for name, value, column in zip(names, row, columns, strict=True):
                    type = self._declared(name)
                    fitted = value if value is None else convert(value, column, type)
                    self.variables[name] = constant(fitted, type)
        self._set_rowcount(cursor.rows)

    def _change(self, statements: list[str], *, is_counted: bool) -> None:
        is_outermost, rows = not self._connection.in_transaction, 0
        self._database.execute("BEGIN IMMEDIATE" if is_outermost else "SAVEPOINT tsql_statement")
        try:
            with self.errors():
                for statement in statements:
                    cursor = self._connection.execute(statement)
                    cursor.fetchall()
                    rows += max(cursor.rowcount, 0) * is_counted
                    if statement.startswith("INSERT") and cursor.rowcount:
                        self._set_identity(statement, cursor.lastrowid)
        except BaseException:
            self._database.execute("ROLLBACK" if is_outermost else "ROLLBACK TO tsql_statement")
            raise
        self._database.execute("COMMIT" if is_outermost else "RELEASE tsql_statement")
        self.rows_affected += rows * self._is_counting
        self._set_rowcount(rows)


class _CountingCursor(sqlite3.Cursor):
    rows = 0

    def fetchmany(self, size: int | None = 1) -> list[Any]:
        found = super().fetchmany(size)
        self.rows += len(found)
        return found
