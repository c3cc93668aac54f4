"""The T-SQL that `lakefeed init --print-sql` prints for a DBA."""

from collections.abc import Iterable

from shared.samples.institutes import registry
from shared.samples.sql_objects import objects
from shared.sql.names import database_name, quote

ROLE = "lakefeed_app"
_GRANTS = {
    "dbo.LakefeedProgress": "SELECT, INSERT, UPDATE",
    "dbo.LakefeedLock": "SELECT, INSERT, UPDATE, DELETE",
    "dbo.StagingTable": "SELECT, INSERT, DELETE",
}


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
        f"DELETE FROM {registry.TABLE} WHERE InstituteId = {number:d};\n"
        f"INSERT INTO {registry.TABLE} VALUES ({number:d}, {_literal(database_name(name))});"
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
