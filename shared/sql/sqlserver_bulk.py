"""Copy's reading and writing on SQL Server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import pyarrow as pa

from shared.data.column_types import MAX_DIGITS
from shared.data.columns import Column
from shared.data.names import PLAIN_CHARACTERS
from shared.errors import LakefeedError, PermanentError
from shared.sql import postgres_transactions, sqlserver_transactions
from shared.sql import sqlserver_columns as types
from shared.sql.base import BusyError, distinct_names
from shared.sql.bulk import MADE_MARK, Bulk, ReadColumn, fetched
from shared.sql.names import join_name, split_name
from shared.sql.odbc_cursors import bind_and_run, first_rows
from shared.sql.sqlserver import SqlServerDatabase
from shared.sql.sqlserver_rows import EXACT_COLLATION, row_groups
from shared.sql.sqlserver_types import as_value, code_page_encoding
from shared.sql.statements import with_marks

_STAND_INS = {int: "CAST(0 AS bigint)", bool: "CAST(0 AS bit)", float: "0e0", type(None): "NULL"}
_FAMILIES = ({"integer", "decimal", "float"}, {"date", "datetime"})
_PRIMARY_KEY = """
SELECT c.name, i.name AS [constraint] FROM sys.indexes i
JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
JOIN sys.columns c ON c.object_id = i.object_id AND c.column_id = k.column_id
WHERE i.is_primary_key = 1 AND k.key_ordinal > 0 AND i.object_id = OBJECT_ID(?)
ORDER BY k.key_ordinal
"""


class SqlServerBulk(Bulk):
    database: SqlServerDatabase

    @cached_property
    def is_babelfish(self) -> bool:  # type: ignore[override]
        return bool(self.values("SELECT CAST(SERVERPROPERTY('Babelfish') AS int) AS b")[0])

    def _code_page(self, collation: str | None) -> int | None:
        query = "SELECT CAST(COLLATIONPROPERTY(?, 'CodePage') AS int) AS page"
        return self.values(query, [collation])[0] if collation else None

    @cached_property
    def _encoding(self) -> str:
        query = "SELECT CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS nvarchar(128)) AS c"
        return code_page_encoding(self._code_page(self.values(query)[0]))

    def exists(self, table: str) -> bool:
        query = "SELECT OBJECT_ID(?) AS anything, OBJECT_ID(?, 'P') AS callable"
        (found,) = self.database.select(query, [self.database.quote(table)] * 2)
        return found["anything"] is not None and found["callable"] is None

    def columns(self, table: str) -> list[Column]:
        return [
            types.column_of_row(
                row,
                nullable=row["is_nullable"],
                has_default=bool(row["default_object_id"] or row["is_identity"]),
                generated=bool(
                    row["is_computed"] or row["is_generated"] or row["type"] == "timestamp"
                ),
            )
            for row in self.database.column_facts(table)
        ]

    def describe(self, query: str, values: Sequence[Any]) -> list[Column]:
        stand_ins = [
            _STAND_INS.get(type(value), "CAST(NULL AS nvarchar(4000))") for value in values
        ]
        unbound = with_marks(query, "tsql", stand_ins.__getitem__)
        try:
            rows = list(self.database.select("EXEC sp_describe_first_result_set ?", [unbound]))
        except PermanentError as error:
            if "specified more than once" in str(error):  # Babelfish describes it as a view.
                raise PermanentError(f"{error}. Name each apart, with AS.") from None
            raise
        if rows:
            columns = [types.column_of_row(self._as_in_catalog(row)) for row in rows]
        else:  # Babelfish says nothing of a query that starts with WITH.
            with self.database.cursor() as cursor:
                found = cursor.execute(unbound).description or ()
                columns = list(map(types.column_of_description, found))
        if not columns or not all(distinct_names([column.name for column in columns])):
            raise PermanentError("The query must give rows, with a name for each column. Use AS.")
        return columns

    def _as_in_catalog(self, row: dict[str, Any]) -> dict[str, Any]:
        name = (row["system_type_name"] or "").partition("(")[0]
        is_narrow = name in ("char", "varchar", "text")
        page = self._code_page(row["collation_name"]) if is_narrow else None
        if row["scale"] == MAX_DIGITS:  # So Babelfish describes a decimal that it calculates.
            row = row | {"precision": None, "scale": None}
        return row | {"name": row["name"] or "", "type": name, "code_page": page}

    def selected(self, column: Column) -> str:
        """The driver can't read a sql_variant, a hierarchyid or a geography."""
        name = self.listed([column.name])
        return f"CAST({name} AS nvarchar(max))" if column.declared == "sql_variant" else name

    def read(
        self, query: str, values: Sequence[Any], columns: Sequence[Column]
    ) -> Iterator[list[ReadColumn]]:
        with self.database.exact_cursor() as cursor:
            bind_and_run(cursor, query, values)
            while cursor.description is None and cursor.nextset():
                pass
            for cells in fetched(cursor):
                yield [types.read_column(*pair) for pair in zip(columns, cells, strict=True)]
            first_rows(cursor)

    def primary_key(self, table: str) -> list[str]:
        return self._of(table, _PRIMARY_KEY)

    def range_key(self, table: str) -> list[Column]:
        key = super().range_key(table)
        is_inexact = any(c.kind in ("float", "binary") or c.declared == "sql_variant" for c in key)
        return [] if is_inexact else key

    def key_text(self, column: Column) -> str:
        return f"CAST({as_value(column, self.listed([column.name]))} AS nvarchar(900))"

    def key_mark(self, table: str, column: Column) -> str:
        """As its own type and collation: varchar does not sort as nvarchar does."""
        collation = self.collations(table).get(column.name, "") if column.kind == "text" else ""
        return f"CAST(CAST(? AS nvarchar(900)) {collation} AS {column.declared})"

    def highest(self, table: str, column: Column) -> Any:
        """A transaction that is still open may commit a lower rowversion than one already seen."""
        if column.kind != "binary":
            return super().highest(table, column)
        if self.is_babelfish or column.declared != "rowversion":
            name = self.listed([column.name])
            query = f"SELECT TOP (1) {name} FROM {self.database.quote(table)} ORDER BY {name} DESC"
            return next((int.from_bytes(each) for each in self.values(query) if each), None)
        return int.from_bytes(self.values("SELECT MIN_ACTIVE_ROWVERSION() AS v")[0]) - 1

    def counter(self, table: str, column: Column) -> int | None:
        if column.declared == "rowversion" and not self.is_babelfish:
            return int(self.highest(table, column))
        if column.name not in self.identities(table):
            return None
        [last] = self.values("SELECT IDENT_CURRENT(?) AS n", [self.database.quote(table)])
        return None if last is None else int(last)

    def open_transactions(self) -> dict[str, float | None] | None:
        if self.is_babelfish:
            return postgres_transactions.open_transactions(self.database)
        return sqlserver_transactions.open_transactions(self.database)

    def has_writer(self, table: str, column: str, where: str, values: Sequence[Any]) -> bool | None:
        if self.is_babelfish:
            return postgres_transactions.has_writer(self.database, table)
        quoted = self.database.quote(table)
        return sqlserver_transactions.has_locked_row(self.database, quoted, column, where, values)

    def stored(self, column: Column, key: Sequence[str]) -> Column:
        shares = len(key) * (column.name in key)
        is_sized_key = shares and column.kind in ("text", "binary")
        if not is_sized_key and types.is_kept(column, self._encoding):
            return column
        return types.stored(column, shares)

    def write(self, table: str, columns: Sequence[Column], rows: pa.RecordBatch) -> None:
        for cells, expressions in row_groups(columns, rows):
            self.database.insert_as(table, columns, cells, expressions)

    def change(self, statement: str) -> int:
        with self.database.cursor() as cursor:
            return int(first_rows(cursor.execute(f"{statement}; SELECT @@ROWCOUNT AS n"))[-1]["n"])

    def lock(self, name: str) -> None:
        # The driver begins its transaction only at a statement that reads a table.
        self.database.execute("SELECT TOP (0) 1 AS n FROM sys.schemas")
        statement = (
            "DECLARE @got int; EXEC @got = sp_getapplock ?, 'Exclusive', 'Transaction'; "
            "SELECT @got AS got"
        )
        if self.values(statement, [name[:255]])[0] < 0:
            raise BusyError(f"{self.database.name}: another load is still writing this table.")

    def lock_table(self, table: str) -> None:
        query = f"SELECT TOP (1) 1 AS n FROM {self.database.quote(table)} WITH (TABLOCKX, HOLDLOCK)"
        self.database.execute(query)

    def alter(self, table: str, old: Column, new: Column) -> None:
        altering, name = f"ALTER TABLE {self.database.quote(table)}", self.listed([old.name])
        key = list(self.database.select(_PRIMARY_KEY, [self.database.quote(table)]))
        names = [row["name"] for row in key]
        if old.kind != new.kind == "binary":  # It has no values, and text can't be altered to that.
            self.database.execute(f"{altering} DROP COLUMN {name}")
            self.database.execute(f"{altering} ADD {name} {new.declared} NULL")
            return
        constraint = self.listed([key[0]["constraint"]]) if old.name in names else ""
        if constraint:
            self.database.execute(f"{altering} DROP CONSTRAINT {constraint}")
        collation = self.collations(table).get(old.name, self.key_collation(new) * bool(constraint))
        collation *= new.kind == "text"
        # Babelfish takes neither clause, and keeps NOT NULL by itself.
        clauses = f"{collation} {'NULL' if old.nullable else 'NOT NULL'}" * (not self.is_babelfish)
        kinds = {old.kind, new.kind}
        if not (
            kinds & {"null", "text"} or any(kinds <= each for each in (*_FAMILIES, {old.kind}))
        ):
            # Even an empty int can't be altered to a date, but text can.
            self.database.execute(f"{altering} ALTER COLUMN {name} nvarchar(max)")
        self.database.execute(f"{altering} ALTER COLUMN {name} {new.declared} {clauses}")
        if (
            constraint
            and self.is_babelfish
            and "bin2" not in self.collations(table).get(old.name, "bin2").lower()
        ):
            raise PermanentError(
                f"The key {old.name} must become {new.declared}. Change it in {table}."
            )
        if constraint:
            self.database.execute(
                f"{altering} ADD CONSTRAINT {constraint} PRIMARY KEY ({self.listed(names)})"
            )

    @contextmanager
    def identity_insert(self, table: str, names: list[str]) -> Iterator[str]:
        if set(self.identities(table)).isdisjoint(names):
            yield ""
            return
        setting = f"SET IDENTITY_INSERT {self.database.quote(table)}"
        self.database.execute(f"{setting} ON")
        try:
            yield ""
        finally:
            with suppress(LakefeedError):  # It must not hide the INSERT's own error.
                self.database.execute(f"{setting} OFF")

    def may_be_untidy(self, text: str) -> str:
        """Trailing spaces make no other key here. Babelfish's LIKE misreads these ranges."""
        exact = f"CAST({text} AS nvarchar(4000)) {EXACT_COLLATION}"
        return f"{exact} LIKE N' %' OR PATINDEX(N'%[^{PLAIN_CHARACTERS}]%', {exact}) > 0"

    def key_collation(self, column: Column) -> str:
        return EXACT_COLLATION if column.kind == "text" else ""

    def tables_beside(self, table: str) -> list[str]:
        query = "SELECT name FROM sys.tables WHERE schema_id = SCHEMA_ID(?) AND name LIKE ?"
        return self.values(query, [split_name(table)[0], "lakefeed_stage%"])

    def create_schema(self, table: str) -> None:
        schema = split_name(table)[0]
        if self.values("SELECT SCHEMA_ID(?) AS id", [schema])[0] is None:
            self.database.execute(f"CREATE SCHEMA {self.listed([schema])}")

    def mark(self, table: str) -> str:
        query = "SELECT name FROM sys.check_constraints WHERE parent_object_id = OBJECT_ID(?)"
        marks = [name for name in self._of(table, query) if name.startswith(MADE_MARK)]
        return str((marks or self._of(table, "SELECT OBJECT_ID(?) AS id"))[0])

    def collations(self, table: str) -> dict[str, str]:
        rows = self.database.select(
            "SELECT name, collation_name FROM sys.columns WHERE object_id = OBJECT_ID(?)",
            [self.database.quote(table)],
        )
        return {r["name"]: f"COLLATE {r['collation_name']}" for r in rows if r["collation_name"]}

    def identities(self, table: str) -> list[str]:
        query = "SELECT name FROM sys.columns WHERE object_id = OBJECT_ID(?) AND is_identity = 1"
        return self._of(table, query)

    def triggers(self, table: str) -> list[str]:
        return self.values(
            "SELECT COALESCE(OBJECT_DEFINITION(object_id), '') AS code FROM sys.triggers "
            "WHERE parent_id = OBJECT_ID(?) AND is_disabled = 0",
            [self.database.quote(table)],
        )

    def cascades(self, table: str) -> list[str]:
        rows = self.database.select(
            "SELECT DISTINCT SCHEMA_NAME(t.schema_id) AS owner, t.name FROM sys.foreign_keys k "
            "JOIN sys.tables t ON t.object_id = k.parent_object_id "
            "WHERE k.referenced_object_id = OBJECT_ID(?) AND k.delete_referential_action <> 0 "
            "AND k.parent_object_id <> k.referenced_object_id",
            [self.database.quote(table)],
        )
        return [join_name(*row.values()) for row in rows]
