"""A Copy's SQL sink, with its pre-copy script or its stored procedure."""

from contextlib import suppress

from shared.adf.copying.sql import SqlWriting
from shared.adf.databases.calls import SqlCall, procedure_name, run_call, server_cursor
from shared.copy.model import Chunk, Copy, Load, Target, Written
from shared.copy.sinks.sql import SqlSink
from shared.copy.sinks.sql_commit import TableCommit
from shared.copy.sinks.sql_receipts import LoadRecords, LoadRow
from shared.copy.sinks.sql_staging import ROW
from shared.copy.sinks.sql_tables import read_target
from shared.data.columns import Column
from shared.errors import NotFoundError, PermanentError
from shared.sql.base import Database
from shared.sql.odbc_cursors import first_rows
from shared.sql.pool import pooled
from shared.sql.sqlserver_columns import column_of_description


class _Rehearsed(Exception):  # noqa: N818
    pass


class _LastingRecords(LoadRecords):
    """A script may drop the table in every run, and the record must still say which committed."""

    def last_load(self, stream: str) -> LoadRow | None:
        return self._get(stream)

    def forget_dropped_table(self) -> None:
        """Each load reads all of its source, so there is no watermark to forget."""


class AdfSqlSink(SqlSink):
    def __init__(self, copy: Copy, writing: SqlWriting, script: str) -> None:
        """`script` is to run in the transaction that commits the rows."""
        super().__init__(copy)
        self._writing, self._script = writing, script
        if writing.pre_copy_script or writing.procedure:
            self.records = _LastingRecords
        self._found: list[Target | None] = []

    def target(self) -> Target | None:
        if self._script and self._server.dialect == "sqlite":
            self._server.create(self._name)
        found = super().target()
        return found and found._replace(made_by=None)  # ADF alters no table, even its own.

    def _read_target(self, database: Database) -> Target | None:
        """As it will be after the script, which a rehearsal that is rolled back shows."""
        if self._writing.procedure:
            return Target(_table_type(database, self._writing), False, None)
        if not (self._script and self._writing.may_change_tables):
            return read_target(database, self._table)
        if not self._found:
            with suppress(_Rehearsed), database.transaction():
                _run_script(database, self._script)
                self._found.append(read_target(database, self._table))
                raise _Rehearsed
        return self._found[0]

    def prepare(self, load: Load) -> list[Column]:
        if not self._writing.creates_table and self.target() is None:
            raise NotFoundError(
                f"There is no table {self._writing.dataset.address}. Create it, or set the sink's "
                "tableOption to autoCreate."
            )
        load.creates_empty = bool(load.columns)
        return super().prepare(load)

    def commit(self, load: Load, chunks: list[Chunk], rows: int, state: bytes) -> Written:
        if self.records is LoadRecords:
            return super().commit(load, chunks, rows, state)
        with pooled(self._name) as database:
            commit = _AdfCommit(database, self._table, load, chunks, rows)
            commit.writing, commit.script = self._writing, self._script
            return commit.run(state)._replace(files=self._files)


class _AdfCommit(TableCommit):
    records = _LastingRecords
    writing: SqlWriting
    script: str

    def _fill(self, through: int | None) -> Written:
        _run_script(self._database, self.script)
        if self.writing.procedure:
            return self._through_procedure()
        return super()._fill(through)

    def _name_the_row(self, error: Exception) -> str:
        """Its trials would run the script or the procedure again and again."""
        is_users = self.script or self.writing.procedure
        return str(error) if is_users else super()._name_the_row(error)  # type: ignore[arg-type]

    def _through_procedure(self) -> Written:
        """One call with all the rows, where ADF makes one for each batch."""
        if not self._rows:
            return Written(0)
        self._count_back()
        writing, names = self.writing, self._bulk.listed(self._names)
        given = [each.bound() for each in writing.procedure_parameters]
        passed = [f"@{writing.table_parameter} = @rows", *(f"@{p.name} = @{p.name}" for p in given)]
        batch = (
            f"DECLARE @rows {procedure_name(writing.table_type)}; INSERT INTO @rows ({names}) "
            f"SELECT {names} FROM {self._staging.quoted} ORDER BY {ROW}; "
            f"EXEC {procedure_name(writing.procedure)} {', '.join(passed)}"
        )
        run_call(self._database, SqlCall(batch, given))
        return Written(self._rows)


def _run_script(database: Database, script: str) -> None:
    if not script:
        return
    database.is_reusable = False
    try:
        run_call(database, SqlCall(script))
    except PermanentError as error:
        raise PermanentError(f"The preCopyScript failed. {error}") from None
    if database.dialect == "tsql":  # Or the commit could not count its rows.
        database.execute("SET NOCOUNT OFF")


def _table_type(database: Database, writing: SqlWriting) -> list[Column]:
    if database.dialect != "tsql":
        raise PermanentError(
            "sqlWriterStoredProcedureName needs a SQL Server, which has table types. Point the "
            "database's SQL__<NAME>__CONNECTION at one, or mock the activity."
        )
    query = f"DECLARE @rows {procedure_name(writing.table_type)}; SELECT * FROM @rows"
    with server_cursor(database, SqlCall(), query) as cursor:
        while cursor.description is None and cursor.nextset():
            pass
        columns = list(map(column_of_description, cursor.description))
        first_rows(cursor)
    return columns
