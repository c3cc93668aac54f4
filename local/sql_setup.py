"""The SQL half of `lakefeed init`."""

from pathlib import Path

from local.functions import project_catalog
from local.sql_scripts import run_once
from local.step_checks import databases_named
from local.terminal import note, say
from shared import sql
from shared.errors import UsageError
from shared.samples import setup_script, sql_objects
from shared.samples.institutes.registry import check_institute, register_institute, uses_registry
from shared.sql.names import database_name, fold
from shared.sql.needs import SqlParameters
from shared.sql.sqlite_files import SqliteServer

_INT = range(-(2**31), 2**31)


def parse_institutes(pairs: list[str]) -> dict[int, str]:
    institutes: dict[int, str] = {}
    for pair in pairs:
        number, _, name = (part.strip() for part in pair.partition("="))
        if not (name and number.removeprefix("-").isdecimal() and int(number) in _INT):
            raise UsageError(f"Write --institute ID=DATABASE, as in 7=NorthCollege, not {pair!r}.")
        if institutes.setdefault(int(number), database_name(name)) != name:
            raise UsageError(f"Institute {number} is given two databases.")
    return institutes


def as_tsql(institutes: dict[int, str]) -> str:
    needs, registry = _needs(institutes)
    parts = [
        setup_script.printed(name, scripts, institutes if name == registry else {})
        for name, scripts in needs.items()
    ]
    return "\n".join(
        parts + [setup_script.printed(n, ["institute"], {}) for n in institutes.values()]
    )


def apply(scripts: list[tuple[str, Path, str]], institutes: dict[int, str]) -> None:
    needs, registry = _needs(institutes)
    for database, file, text in scripts:
        run_once(database, file, text)
    for database, needed in needs.items():
        _create_absent(database, needed)
    _create_for_steps()
    for number, database in institutes.items():
        with sql.connect(registry) as staging:
            check_institute(staging, number, database)
            _create_absent(database, ["institute"])
            register_institute(staging, number, database)
        say(f"Institute {number} is registered: its rows go to {database}.")


def _create_for_steps() -> None:
    """Only SQLite's. A source whose setting names a file is someone else's to make."""
    for pipeline in project_catalog().pipelines.values():
        if not (pipeline.enabled and pipeline.steps and (graph_of := pipeline.orchestrator.graph)):
            continue
        parameters = pipeline.resolve({})
        for name, is_written in databases_named(graph_of(parameters), parameters):
            server = sql.server(name)
            is_ours = is_written or isinstance(server, SqliteServer)
            if server.dialect == "sqlite" and is_ours and server.create(name):
                say(f"New database {name}: empty, for the steps of {pipeline.name}")


def _sql_pipelines() -> dict[str, SqlParameters]:
    """By name, each with its parameters from pipelines.toml."""
    known, found = project_catalog(), {}
    for name, error in known.errors.items():
        note(f"Nothing is set up for {name}, which is in error. {error}", "yellow")
    for name, pipeline in known.pipelines.items():
        if pipeline.enabled and issubclass(model := pipeline.orchestrator.model, SqlParameters):
            found[name] = model.model_validate(pipeline.resolve({}))
    return found


def _needs(institutes: dict[int, str]) -> tuple[dict[str, list[str]], str]:
    """The shipped scripts that each pipeline's database needs, and where institutes are listed."""
    pipelines = _sql_pipelines()
    names_as_written: dict[str, str] = {}
    objects: dict[str, list[str]] = {}
    for params in pipelines.values():
        database = names_as_written.setdefault(fold(params.database), params.database)
        objects.setdefault(database, []).extend(params.sql_objects())
    listing = pipelines.get("institutes")
    if institutes and not (listing and uses_registry(listing.sql_objects())):
        raise UsageError(
            "--institute registers with dbo.GetDatabaseName, which [institutes] in pipelines.toml "
            "does not use, or there is no such entry. Add the entry, or add the institute wherever "
            "its lookup_procedure looks."
        )
    needs = {database: sql_objects.scripts_for(names) for database, names in objects.items()}
    return needs, names_as_written[fold(listing.database)] if listing else ""


def _create_absent(name: str, scripts: list[str]) -> None:
    is_new = sql.server(name).create(name)
    with sql.connect(name) as database:
        created = sql_objects.create_absent(database, scripts)
    done = f"created {', '.join(created)}" if created else "nothing to create"
    say(f"{'New database' if is_new else 'Database'} {name}: {done}")
