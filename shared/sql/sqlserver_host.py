"""A SQL Server, or an Azure SQL server: connecting to its databases, and creating them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from shared.errors import NotFoundError, UsageError
from shared.sql import odbc, odbc_errors
from shared.sql.base import SHARED_SETTING, Server
from shared.sql.sqlserver import SqlServerDatabase


class SqlServer(Server):
    dialect = "tsql"

    def __init__(
        self, connection: str, get_token: odbc.GetToken, setting: str = SHARED_SETTING
    ) -> None:
        self._settings = odbc.parse_settings(connection, setting)
        self._get_token, self._setting = get_token, setting
        named = self._settings.get("database", "") if setting != SHARED_SETTING else ""
        self._database = named.strip().removeprefix("{").removesuffix("}")
        self.description = f"SQL Server at {self._settings.get('server', 'its data source')}"
        self.description += f", database {self._database}" * bool(self._database)

    def connect(self, database: str) -> AbstractContextManager[SqlServerDatabase]:
        return self._connect(self._database or database)

    @contextmanager
    def _connect(self, database: str) -> Iterator[SqlServerDatabase]:
        connection = odbc.connect(self._settings, database, self._get_token, self._setting)
        import pyodbc  # type: ignore[import-not-found]

        try:
            yield SqlServerDatabase(database, connection)
        finally:
            with suppress(pyodbc.Error):
                connection.close()

    def create(self, database: str) -> bool:
        # A login that may use the database need not be let into master.
        with suppress(odbc_errors.CannotOpenError, NotFoundError), self.connect(database):
            return False
        if ".database." in self._settings.get("server", "").lower():
            raise UsageError(
                f"Cannot open the database {database}. If it is absent, create it in Azure first: "
                "that is where its pricing tier is chosen. Else give this login a user in it."
            )
        with self._connect("master") as master:
            master.create_database(self._database or database)
        return True
