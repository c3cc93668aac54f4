"""Running a user's script or procedure: in one transaction, and never twice by itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

from shared import usage
from shared.data.json_values import to_json
from shared.errors import LakefeedError, TransientError
from shared.sql.base import BusyError, Database, Dialect, ReturnValues, check_caught_error
from shared.sql.configured import connect, store_name
from shared.sql.results import Results
from shared.sql.sqlite_procedures import parse_procedure
from shared.sql.sqlite_scripts import split_statements
from shared.sql.statements import batches, code_of

AboutTo = Callable[[str | None], None]
"""As `Job.about_to`."""
Bind = Callable[[str, Dialect], tuple[str, Sequence[Any]]]
"""Given a statement, its text with a `?` for each value, and those values."""


def run_script(
    name: str, script: str, about_to: AboutTo = lambda action: None, bind: Bind | None = None
) -> Results:
    """One statement or many, perhaps with GO lines, in the database `name`."""
    results = Results()
    with connect(name) as database:
        dialect = database.dialect
        statements = [
            each for batch in batches(script, dialect) for each in _bound(batch, dialect, bind)
        ]
        with _once(database, f"run SQL in {name}", about_to):
            for text, values in statements:
                if dialect == "sqlite" and parse_procedure(text):
                    database.run_batch(text)
                else:
                    database.run(text, [_value(each, dialect) for each in values], results)
    return results


def call_procedure(
    name: str,
    procedure: str,
    arguments: Mapping[str, Any],
    ok_return_values: ReturnValues = (),
    about_to: AboutTo = lambda action: None,
) -> Results:
    results = Results()
    with connect(name) as database, _once(database, f"call {procedure} in {name}", about_to):
        values = {key: _value(each, database.dialect) for key, each in arguments.items()}
        database.run_procedure(procedure, values, ok_return_values, results)
        check_caught_error(procedure, results, ok_return_values)
    return results


@contextmanager
def _once(database: Database, action: str, about_to: AboutTo) -> Iterator[None]:
    about_to(action)
    is_committing = False
    try:
        with database.transaction():
            yield
            usage.note_store(store_name(database.name))  # A step that has timed out stops here.
            is_committing = True
    except Exception as error:
        is_unanswered = isinstance(error, TransientError) and not isinstance(error, BusyError)
        if not (is_committing and is_unanswered):
            with suppress(LakefeedError):  # If it still answers, it has rolled back.
                database.execute("SELECT 1")
                about_to(None)
        raise


def _bound(batch: str, dialect: Dialect, bind: Bind | None) -> list[tuple[str, Sequence[Any]]]:
    bind = bind or (lambda text, _: (text, ()))
    if dialect == "sqlite":
        if parse_procedure(batch):
            return [(batch, ())]
        return [bind(statement, dialect) for statement in split_statements(batch)]
    whole = bind(batch, dialect)
    if dialect == "tsql" or not whole[1]:
        return [whole]
    statements, start = [], 0  # PostgreSQL binds values only to a single statement.
    for code in code_of(batch, dialect).split(";"):
        statements += [batch[start : start + len(code)]] * bool(code.strip())
        start += len(code) + 1
    return [bind(statement, dialect) for statement in statements]


def _value(value: Any, dialect: Dialect) -> Any:
    """A server would take the float 0.1 for 0.1000000000000000055."""
    if isinstance(value, float) and dialect != "sqlite":
        return Decimal(repr(value))
    return to_json(value) if isinstance(value, dict | list) else value
