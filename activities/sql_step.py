"""The step `sql`: a query, a script or a procedure, in a transaction."""

import re
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from activities.arguments import checked_arguments
from activities.job import Job
from activities.steps import step
from shared.copy.addresses import Address
from shared.copy.sources.sql_query import bound_query
from shared.copy.sql_addresses import database_and_table
from shared.data.outputs import rows_output
from shared.data.text import read_text_file
from shared.errors import PermanentError, UsageError
from shared.graph.placeholder_mistakes import placeholder_as_table
from shared.parameters import CommaList, Parameters, RunDate
from shared.rest.placeholders import Placeholders
from shared.runs import catalog
from shared.runs.shared_tables import refuse_filling_twice
from shared.sql.base import Dialect
from shared.sql.results import Results
from shared.sql.running import call_procedure, run_script
from shared.tsql.table_use import emptied_tables, filled_tables

_FILE = re.compile(r"[\w./\\-][\w./\\ -]*\.sql", re.IGNORECASE)


class SqlStepParameters(Parameters):
    database: str
    """Its name, as in the setting SQL__<NAME>__CONNECTION."""
    query: str | None = None
    """A statement. Its placeholders are bound as values."""
    script: str | None = None
    """Several statements, perhaps with GO lines; or a file of them, as pipelines/NAME.sql."""
    procedure: str | None = None
    """The name of a stored procedure."""
    arguments: dict[str, Any] | str = {}
    """The procedure's arguments, by name."""
    ok_return_values: Annotated[list[int | Literal["any"]], CommaList] = []
    """What the procedure may RETURN, besides 0, without having failed; or ["any"]."""
    run_date: RunDate
    """The date for {run_date}. Default: the run's."""

    @model_validator(mode="after")
    def _names_one_thing_to_run(self) -> Self:
        if sum(map(bool, [self.query, self.script, self.procedure])) != 1:
            raise ValueError("give one of query, script and procedure")
        if (self.arguments or self.ok_return_values) and not self.procedure:
            raise ValueError(
                "arguments and ok_return_values are for a procedure. In a query or a script, "
                "write a placeholder where the value goes"
            )
        return self


@step
def run_sql_step(job: Job, row: dict[str, Any] | None = None, **parameters: Any) -> dict[str, Any]:
    """Gives the last result's `rows`, `first` and `count`, with `outputs` and `rows_affected`."""
    params = checked_arguments(job, "sql", SqlStepParameters, with_script_read(parameters))
    names = Placeholders(job.first_run_id, params.run_date, row or {})
    values = Placeholders(job.first_run_id, params.run_date, row or {}, allow_empty=True)
    database, procedure = database_and_table(
        Address("sql", params.database, params.procedure or ""), names
    )
    script = params.query or params.script or ""
    if procedure:
        if not isinstance(arguments := values.in_json(params.arguments), dict):
            raise UsageError('Write arguments as a table, such as { day = "{run_date}" }.')
        ok = params.ok_return_values
        results = call_procedure(database, procedure, arguments, ok, job.about_to)
    else:
        refuse_filling_twice(job.run.id, job.run.rerun_of, job.position)
        results = _run(job, database, script, values)
    job.has_acted = True
    last = results.sets[-1] if results.sets else []
    output = {"outputs": results.outputs, "rows_affected": results.rows_affected}
    tables = {
        "tables_emptied": emptied_tables(database, script),
        "tables_filled": filled_tables(database, script),
    }
    return rows_output(last) | output | {name: found for name, found in tables.items() if found}


sql = run_sql_step.options(name="sql")


def _run(job: Job, database: str, script: str, placeholders: Placeholders) -> Results:
    try:
        return run_script(database, script, job.about_to, partial(_bound, placeholders))
    except PermanentError as error:
        if not (hint := placeholder_as_table(script)):
            raise
        raise PermanentError(f"{str(error).rstrip('.')}. {hint}") from None


def _bound(placeholders: Placeholders, statement: str, dialect: Dialect) -> tuple[str, list[Any]]:
    bound = bound_query(statement, dialect, placeholders, is_one_select=False)
    return (bound.text, bound.values(placeholders)) if bound.templates else (statement, [])


def with_script_read(parameters: dict[str, Any]) -> dict[str, Any]:
    """A script that names a file becomes that file's text."""
    name = parameters.get("script")
    if not (isinstance(name, str) and _FILE.fullmatch(name)):
        return parameters
    folder = (catalog.project_folder / "pipelines").resolve()
    file = (catalog.project_folder / name.replace("\\", "/")).resolve()
    if not file.is_relative_to(folder):
        raise UsageError(f"Move {name} into pipelines/, the folder that is deployed.")
    return parameters | {"script": read_text_file(file, name)}
