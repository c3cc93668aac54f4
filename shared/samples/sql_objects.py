"""The shipped tables and procedures: creating those that are absent, and printing them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from shared.errors import PermanentError, UsageError
from shared.sql import sqlite_spellings
from shared.sql.base import Database, Dialect, Server
from shared.sql.names import database_name, fold, plain_name, quote
from shared.sql.sqlite_procedures import without_comments
from shared.sql.statements import batches

SCRIPTS = Path(__file__).parents[1] / "sql" / "scripts"
ROLE = "lakefeed_app"

_LOOKUP = "dbo.GetDatabaseName"
_REGISTRY = "dbo.InstituteDatabase"
LOG_EVENT = "dbo.LogEvent"
# As release 0.1 shipped it for SQLite, where it read every event of one start time for each call.
_SLOW_LOG_EVENT = "9631c55dcb6c340680c9b745c0abe8c4678e2dcb44512f7af077db8df36333c3"
_CREATE = re.compile(r"\s*CREATE (TABLE|PROCEDURE) (\S+)")
_GRANTS = {
    "dbo.LakefeedProgress": "SELECT, INSERT, UPDATE",
    "dbo.LakefeedLock": "SELECT, INSERT, UPDATE, DELETE",
    "dbo.StagingTable": "SELECT, INSERT, DELETE",
}


@dataclass(frozen=True)
class SqlObject:
    name: str
    is_procedure: bool
    batch: str


def objects(dialect: Dialect, scripts: Iterable[str]) -> Iterator[SqlObject]:
    for script in scripts:
        if dialect == "postgres":
            raise UsageError("events and institutes run on SQL Server or SQLite, not PostgreSQL.")
        for batch in batches((SCRIPTS / dialect / f"{script}.sql").read_text("utf-8")):
            created = _CREATE.match(without_comments(batch))
            assert created, f"Each batch of {script}.sql creates one object."
            yield SqlObject(created[2], created[1] == "PROCEDURE", batch)


def scripts_for(names: Iterable[str]) -> list[str]:
    """The scripts for a pipeline's database, where the pipeline uses objects of these names."""
    used = set(map(plain_name, names))
    return ["bookkeeping"] + [
        script
        for script in ("events", "staging")
        if any(plain_name(shipped.name) in used for shipped in objects("tsql", [script]))
    ]


def is_shipped(name: str) -> bool:
    """Whether SQLite creates this object by itself when a pipeline needs it."""
    known = objects("sqlite", scripts_for([name]))
    return any(plain_name(shipped.name) == plain_name(name) for shipped in known)


def create_absent(database: Database, scripts: Iterable[str]) -> list[str]:
    """Returns the names of the objects that it created. It replaces none of the user's."""
    created = []
    for shipped in objects(database.dialect, scripts):
        if not _is_wanted(database, shipped):
            continue
        with database.transaction():
            if _is_wanted(database, shipped):  # Another run may have been quicker.
                if (database.dialect, shipped.name) == ("sqlite", LOG_EVENT):
                    database.run_batch(sqlite_spellings.SET_UP)
                database.run_batch(shipped.batch)
                created.append(shipped.name)
    return created


def _is_wanted(database: Database, shipped: SqlObject) -> bool:
    kind = database.object_type(shipped.name)
    if (database.dialect, shipped.name, kind) != ("sqlite", LOG_EVENT, "procedure"):
        return kind is None
    query = "SELECT Definition FROM LakefeedProcedure WHERE Name = ?"
    (stored,) = database.select(query, [plain_name(LOG_EVENT)])
    return sha256(stored["Definition"].encode()).hexdigest() == _SLOW_LOG_EVENT


def prepare_embedded(server: Server, database: str, names: Iterable[str]) -> None:
    """SQLite sets itself up. On a real server that is `lakefeed init`'s job, or a DBA's."""
    if server.dialect == "sqlite":
        server.create(database)
        with server.connect(database) as opened:
            create_absent(opened, scripts_for(names))


def uses_registry(names: Iterable[str]) -> bool:
    return plain_name(_LOOKUP) in map(plain_name, names)


def check_institute(staging: Database, institute_id: int, database: str) -> None:
    """Two institutes in one database would overwrite each other's students."""
    if fold(database) == fold(staging.name):
        raise UsageError(f"{database} is the staging database. Give each institute its own.")
    others = (
        f"SELECT InstituteId AS id FROM {_REGISTRY} WHERE InstituteName = ? AND InstituteId <> ?"
    )
    for other in list(staging.select(others, [database, institute_id])):
        raise UsageError(f"{database} is institute {other['id']}'s. Give each institute its own.")


def register_institute(staging: Database, institute_id: int, database: str) -> None:
    with staging.transaction():
        staging.execute(f"DELETE FROM {_REGISTRY} WHERE InstituteId = ?", [institute_id])
        staging.execute(f"INSERT INTO {_REGISTRY} VALUES (?, ?)", [institute_id, database])
        if database not in staging.call(_LOOKUP, {"InstituteId": institute_id}, ["any"]).values():
            raise PermanentError(
                f"{database} is set up, but {_LOOKUP} in {staging.name} is your own and does not "
                f"read {_REGISTRY}. Add institute {institute_id} wherever it looks."
            )


def printed(database: str, scripts: Iterable[str], institutes: dict[int, str]) -> str:
    """T-SQL that does what `lakefeed init` would in one database, and grants what the app needs."""
    parts = [
        f"-- ===== Run this part in the database {quote(database_name(database))} =====\n"
        f"USE {quote(database)};",
        f"IF DB_NAME() <> {_literal(database)} SET NOEXEC ON;  -- If USE failed, skip this part.",
        f"IF DATABASE_PRINCIPAL_ID(N'{ROLE}') IS NULL CREATE ROLE {ROLE};",
    ]
    for shipped in objects("tsql", scripts):
        # CREATE PROCEDURE must open a batch, so under IF it needs EXEC.
        body = f"EXEC ({_literal(shipped.batch)});" if shipped.is_procedure else shipped.batch
        parts.append(f"IF OBJECT_ID({_literal(shipped.name)}) IS NULL\nBEGIN\n{body}\nEND;")
        if rights := "EXECUTE" if shipped.is_procedure else _GRANTS.get(shipped.name):
            parts.append(f"GRANT {rights} ON {shipped.name} TO {ROLE};")
        if "TRUNCATE TABLE" in shipped.batch:
            parts.append(f"-- TRUNCATE needs this.\nGRANT ALTER ON dbo.StagingTable TO {ROLE};")
    parts += [
        f"DELETE FROM {_REGISTRY} WHERE InstituteId = {number:d};\n"
        f"INSERT INTO {_REGISTRY} VALUES ({number:d}, {_literal(database_name(name))});"
        for number, name in institutes.items()
    ]
    member = (
        "-- Then let the app in, by the name of its managed identity:\n"
        "-- CREATE USER [IDENTITY_NAME] FROM EXTERNAL PROVIDER;\n"
        f"-- ALTER ROLE {ROLE} ADD MEMBER [IDENTITY_NAME];\n"
    )
    return "".join(f"{part}\nGO\n\n" for part in [*parts, "SET NOEXEC OFF;"]) + member


def _literal(text: str) -> str:
    return "N'" + text.replace("'", "''") + "'"
