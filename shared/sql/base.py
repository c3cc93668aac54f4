"""The interface that every back end gives."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal

from shared import usage
from shared.data.columns import Column, Value, find
from shared.data.fitting import refitter
from shared.data.names import column_key
from shared.errors import NotFoundError, PermanentError, TransientError
from shared.sql.names import argument_name, plain_name
from shared.sql.results import Results

if TYPE_CHECKING:
    from shared.sql.bulk import Bulk

SHARED_SETTING = "SQL_CONNECTION"
"""The server of every database that has no connection of its own."""

LOCK_WAIT_MILLISECONDS = 120_000

Dialect = Literal["tsql", "postgres", "sqlite"]
Row = Sequence[Value]
ReturnValues = Sequence[int | Literal["any"]]
"""What a procedure may RETURN, besides 0, without its call having failed."""


class RefusedError(PermanentError):
    """The database refused these values, and might take others."""


class DuplicateKeyError(RefusedError):
    """A row with this key is there already."""


class BusyError(TransientError):
    """Another connection's transaction outlasted the wait for it."""


class Database(ABC):
    """One connection. Make every change inside `transaction`."""

    name: str
    dialect: Dialect
    unix_time: str
    """An expression for the database's own clock, in seconds."""
    is_reusable = True
    """Whether other work may go on with it. Not so once a user's script has set its options."""

    @property
    @abstractmethod
    def bulk(self) -> "Bulk":
        """What Copy needs of this connection. It imports pyarrow."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Commits if the block ends well, and otherwise rolls back."""

    def reset(self) -> None:  # noqa: B027
        """Leaves nothing of the work so far, neither a lock nor a cached name, to the next."""

    @abstractmethod
    def quote(self, name: str) -> str:
        """A table's name, checked and ready to stand in a statement."""

    @abstractmethod
    def quote_column(self, name: str) -> str: ...

    def limited(self, query: str, rows: int) -> str:
        """A query that starts with SELECT, for only its first rows."""
        if self.dialect == "tsql":
            return f"SELECT TOP ({rows:d}){query.removeprefix('SELECT')}"
        return f"{query} LIMIT {rows:d}"

    @abstractmethod
    def execute(self, statement: str, values: Row = ()) -> None:
        """Runs one statement, with a value for each `?`."""

    @abstractmethod
    def select(self, statement: str, values: Row = ()) -> Generator[dict[str, Any], None, None]:
        """Streams a query's rows. Finish or close the stream before the next statement."""

    @abstractmethod
    def read(
        self, table: str, columns: Sequence[Column], where: Mapping[str, Value]
    ) -> Generator[Row, None, None]:
        """Streams the rows that have these values, in a form that `insert` stores unchanged."""

    @abstractmethod
    def insert(self, table: str, columns: Sequence[Column], rows: Iterable[Row]) -> int:
        """Bulk-loads rows, and returns how many."""

    @abstractmethod
    def clear(self, table: str) -> None:
        """Deletes every row. Another connection's `clear` waits until this transaction ends."""

    @abstractmethod
    def object_type(self, name: str) -> Literal["table", "external", "procedure"] | None:
        """`external` is whatever shows rows kept elsewhere: an external table, view or synonym."""

    @abstractmethod
    def columns(self, table: str) -> list[Column]: ...

    @abstractmethod
    def arguments(self, procedure: str) -> list[Column]: ...

    def definition(self, procedure: str) -> str:
        """Its code. Empty if there is no such procedure, or the login may not see it."""
        if self.dialect == "postgres":
            query = "SELECT prosrc AS code FROM pg_proc WHERE oid = to_regproc(?)"
        elif self.dialect == "tsql":
            query = "SELECT OBJECT_DEFINITION(OBJECT_ID(?)) AS code"
        else:
            query = "SELECT Definition AS code FROM LakefeedProcedure WHERE Name = ?"
        name = plain_name(procedure) if self.dialect == "sqlite" else self.quote(procedure)
        return "".join(row["code"] or "" for row in self.select(query, [name]))

    def view_definition(self, view: str) -> str:
        """Its code. Empty if it is no view, or the login may not see it."""
        if self.dialect == "tsql":
            return self.definition(view)
        if self.dialect == "postgres":
            query, name = "SELECT pg_get_viewdef(to_regclass(?)) AS code", self.quote(view)
        else:
            query = "SELECT sql AS code FROM sqlite_master WHERE type = 'view' AND name = ?"
            query, name = f"{query} COLLATE NOCASE", self.quote(view)[1:-1]
        return "".join(row["code"] or "" for row in self.select(query, [name]))

    def unique_columns(self, table: str) -> list[str]:
        """Those that ON CONFLICT may find equal. An expression or a computed column is ""."""
        return []  # T-SQL has no such clause.

    def call(
        self, procedure: str, arguments: Mapping[str, Value], ok_return_values: ReturnValues = ()
    ) -> dict[str, Any]:
        """Returns the OUTPUT arguments and the first row, by name."""
        results = Results(keeps_all_rows=False)
        self.run_procedure(procedure, arguments, ok_return_values, results)
        check_caught_error(procedure, results, ok_return_values)
        return results.outputs | next((rows[0] for rows in results.sets if rows), {})

    @abstractmethod
    def run(self, statement: str, values: Row, results: Results) -> None:
        """As `execute`, but it adds all that the statement gives to `results`."""

    @abstractmethod
    def run_procedure(
        self, procedure: str, arguments: Mapping[str, Value], ok: ReturnValues, results: Results
    ) -> None:
        """Adds its rows and its OUTPUT arguments to `results`."""

    def _fitted(
        self, procedure: str, arguments: Mapping[str, Value]
    ) -> tuple[dict[str, Value], list[Column]]:
        """The values as their arguments take them, and the OUTPUT arguments."""
        usage.note_statement(self.name, f"CALL {procedure}")
        declared, values = self.arguments(procedure), {}
        for name, value in arguments.items():
            argument = find(declared, argument_name(name), procedure, "Check the argument's name.")
            values[argument.name] = refitter(argument)(value)
        return values, [a for a in declared if a.output]

    @abstractmethod
    def call_many(
        self,
        procedure: str,
        arguments: Sequence[Column],
        rows: Sequence[Row],
        ok_return_values: ReturnValues = (),
    ) -> None:
        """One call for each row, in order. The first error ends it."""

    @abstractmethod
    def run_batch(self, batch: str) -> None:
        """Runs the part of a script that stands between two GO lines."""


class Server(ABC):
    dialect: Dialect
    description: str
    """Where it is, with no secret."""

    @abstractmethod
    def connect(self, database: str) -> AbstractContextManager[Database]: ...

    @abstractmethod
    def create(self, database: str) -> bool:
        """Makes the database unless it is there, and says whether it did."""


def missing(database: str, what: str, name: str) -> NotFoundError:
    return NotFoundError(
        f"{database} has no {what} {name}, or this login may not see it. "
        "Check the name; `lakefeed init` creates the shipped tables and procedures."
    )


def check_caught_error(procedure: str, results: Results, ok: ReturnValues) -> None:
    """A CATCH block often selects ERROR_MESSAGE() and its like, and raises nothing."""
    for row in (rows[0] for rows in results.sets if len(rows) == 1 and "any" not in ok):
        cells = {column_key(name): value for name, value in row.items()}
        is_error = all(name.startswith("error") for name in cells) and cells.get("errornumber")
        if is_error and (message := cells.get("errormessage")):
            raise RefusedError(
                f"{procedure} caught an error, and gave it as a row: {message} If that does not "
                'mean a failure, set ok_return_values to ["any"].'
            )


def check_returned(procedure: str, value: int | None, ok: ReturnValues) -> None:
    if value and value not in ok and "any" not in ok:
        raise RefusedError(
            f"{procedure} returned {value}. If that does not mean a failure, add it to the "
            "parameter ok_return_values."
        )


def distinct_names(names: Sequence[str]) -> Sequence[str]:
    """Rows are returned by column name, so a repeated name would hide a value."""
    if len(set(names)) < len(names):
        raise PermanentError(
            f"The query's columns are {', '.join(map(repr, names))}. Name each apart, with AS."
        )
    return names
