"""`lakefeed init`."""

from typing import Annotated

import typer

from local.commands import app


@app.command()
def init(
    institute: Annotated[
        list[str] | None,
        typer.Option(metavar="ID=DATABASE", help="Register an institute and set up its database."),
    ] = None,
    script: Annotated[
        list[str] | None,
        typer.Option(metavar="DATABASE=FILE", help="First run a SQL script of your own there."),
    ] = None,
    print_sql: Annotated[
        bool, typer.Option("--print-sql", help="Print the T-SQL and its grants; change nothing.")
    ] = False,
) -> None:
    """Create the containers, tables and SQL objects that are absent. Safe to repeat."""
    from local import sql_setup
    from local.environment import describe_stores
    from local.terminal import note

    institutes = sql_setup.parse_institutes(institute or [])
    scripts = sql_setup.read_scripts(script or [])
    if print_sql:
        print(sql_setup.as_tsql(institutes))
        return
    note(describe_stores())
    _create_storage()
    sql_setup.apply(scripts, institutes)


def _create_storage() -> None:
    from local.terminal import say
    from shared import stores
    from shared.data import rejects
    from shared.runs import ledger

    containers = ["raw", "cleansed", rejects.CONTAINER]
    for container in containers:
        stores.lake().create_container(container)
    say(f"Containers: {', '.join(containers)}")
    tables = [ledger.RUNS_TABLE, ledger.ITEMS_TABLE, stores.STATE_TABLE]
    for table in tables:
        stores.tables().create(table)
    say(f"Tables: {', '.join(tables)}")
