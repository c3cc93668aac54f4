"""The server that the settings choose."""

from contextlib import AbstractContextManager
from pathlib import Path

from shared import settings, stores, usage
from shared.errors import TransientError, UsageError
from shared.sql.base import SHARED_SETTING, Database, Server
from shared.storage_account import identity


def server(database: str | None = None) -> Server:
    """That of `SQL__<DATABASE>__CONNECTION`, or else the one that all other databases share."""
    if database and (connection := _own_connection(database)):
        return _named(connection, f"{settings.prefix_of('SQL', database)}__CONNECTION")
    if connection := settings.get(SHARED_SETTING):
        from shared.sql.sqlserver_host import SqlServer

        return SqlServer(connection, access_token)
    from shared.sql.sqlite_files import SqliteServer

    return SqliteServer(stores.local_home(SHARED_SETTING) / "sql")


def connect(database: str) -> AbstractContextManager[Database]:
    usage.note_store(store_name(database))  # Even if it is not set: it may be by the rerun.
    if not _own_connection(database):
        usage.note_store("sql")
    usage.note_connecting(database)
    return server(database).connect(database)


def store_name(database: str) -> str:
    """How a run's record names a connection."""
    return "sql:" + settings.prefix_of("SQL", database).removeprefix("SQL__").lower()


def _own_connection(database: str) -> str | None:
    return settings.named("SQL", database).get("connection")


def _named(connection: str, setting: str) -> Server:
    scheme, is_url, rest = connection.partition("://")
    if not is_url or "=" in scheme:
        from shared.sql.sqlserver_host import SqlServer

        return SqlServer(connection, access_token, setting)
    if scheme.lower().partition("+")[0] in ("postgresql", "postgres"):  # +psycopg is SQLAlchemy's.
        from shared.sql.postgres_host import PostgresServer

        return PostgresServer(f"postgresql://{rest}", setting)
    if scheme.lower() == "sqlite" and rest.startswith("/") and rest[1:] not in ("", ":memory:"):
        from shared.sql.sqlite_files import SqliteFile

        return SqliteFile(Path(rest[1:]).expanduser().absolute(), setting)
    raise UsageError(
        f"{setting} must be an ODBC connection string, postgresql://USER:PASSWORD@HOST/DATABASE "
        "or sqlite:///FILE."
    )


def access_token(scope: str) -> str:
    from azure.core.exceptions import AzureError

    try:
        return identity().get_token(scope).token
    except AzureError as error:
        raise TransientError(
            "The SQL connection has no UID and PWD, so it needs a managed identity or `az login`, "
            f"and neither gave a token: {str(error).splitlines()[0]}"
        ) from None
