"""A SQLite database's tables, as SQL Server's names and catalog views would show them."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple
from zlib import crc32

from sqlglot import exp

from shared.data.columns import Column
from shared.errors import NotFoundError, PermanentError, UsageError
from shared.sql.names import join_name, split_name
from shared.sql.sqlite import SqliteDatabase, table_name
from shared.tsql.parsing import refusal
from shared.tsql.terms import Term
from shared.tsql.values import INT, TEXT, sql_type

_OURS = re.compile(r"(?i)sqlite_|lakefeed")
_AS_ON_A_SERVER = {"text": "nvarchar", "double": "float", "boolean": "bit", "integer": "int"}
_AS_ON_A_SERVER |= {"uuid": "uniqueidentifier", "blob": "varbinary", "json_text": "nvarchar"}
_OBJECTS = "name, object_id int, schema_id int, type"
_TABLE = "TABLE_CATALOG, TABLE_SCHEMA, TABLE_NAME"
_VIEWS = {
    "information_schema.tables": f"{_TABLE}, TABLE_TYPE",
    "information_schema.columns": f"{_TABLE}, COLUMN_NAME, ORDINAL_POSITION int, IS_NULLABLE, "
    "DATA_TYPE, CHARACTER_MAXIMUM_LENGTH int, NUMERIC_PRECISION int, NUMERIC_SCALE int",
    "sys.objects": f"{_OBJECTS}, is_ms_shipped bit",
    "sys.tables": f"{_OBJECTS}, is_ms_shipped bit",
    "sys.schemas": "name, schema_id int",
    "sys.columns": "object_id int, name, column_id int, is_nullable bit",
}


class Entry(NamedTuple):
    schema: str
    name: str
    type: str
    """U, V or P: a table, a view or a procedure."""

    @property
    def full(self) -> str:
        return join_name(self.schema, self.name)

    @property
    def id(self) -> int:
        return _id(self.full)


def _id(name: str) -> int:
    return crc32(name.lower().encode()) >> 1


class SqliteCatalog:
    """For one statement, since the next may find other tables."""

    def __init__(self, database: SqliteDatabase) -> None:
        self.database = database

    def name_of(self, table: exp.Expr) -> str:
        """As Copy takes a table's name."""
        if not (isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)):
            raise refusal(table)
        if table.catalog.lower() not in ("", self.database.name.lower()):
            raise refusal(f"a table of the other database {table.catalog}")
        return join_name("" if table.name.startswith("#") else table.db, table.name)

    def _rows(self, query: str, *values: str) -> list[dict[str, Any]]:
        return list(self.database.select(query, values))

    def definition(self, name: str) -> str:
        """Empty if there is no such table."""
        tables = (
            "SELECT name, sql FROM sqlite_master UNION SELECT name, sql FROM sqlite_temp_master"
        )
        query = f"SELECT sql FROM ({tables}) WHERE name = ? COLLATE NOCASE"
        return "".join(row["sql"] for row in self._rows(query, table_name(name)))

    def columns(self, name: str) -> list[Column]:
        """An identity column is `generated`."""
        if not (definition := self.definition(name)):
            raise NotFoundError(
                f"{self.database.name} has no table {table_name(name)}. Create it with a Copy, a "
                f"Script or `lakefeed init --script {self.database.name}=FILE.sql`."
            )
        rows = self._rows("SELECT * FROM pragma_table_xinfo(?)", table_name(name))
        columns = []
        for row, found in zip(rows, self.database.bulk.columns(name), strict=True):
            declared = row["type"].lower()
            is_identity = "identity" in declared or (row["pk"] and "AUTOINCREMENT" in definition)
            is_as_declared = declared and (declared != "timestamp") and not found.zoned
            type = sql_type(declared if is_as_declared else found.declared)
            generated = found.generated or bool(is_identity)
            nullable = not (row["notnull"] or row["pk"])
            columns.append(replace(type, name=found.name, nullable=nullable, generated=generated))
        return columns

    def default(self, table: str, column: Column) -> Term:
        """As it is stored."""
        if column.generated:
            raise PermanentError(f"{column.name} takes no value, not even DEFAULT.")
        query = "SELECT dflt_value FROM pragma_table_xinfo(?) WHERE name = ?"
        (row,) = self._rows(query, table_name(table), column.name)
        return Term(f"({row['dflt_value'] or 'NULL'})", column)

    @cached_property
    def _entries(self) -> list[Entry]:
        found = []
        for row in self._rows(
            "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"
        ):
            schema, dot, bare = row["name"].partition(".")
            if not _OURS.match(bare or schema):
                kind = "U" if row["type"] == "table" else "V"
                found.append(Entry(schema, bare, kind) if dot else Entry("dbo", schema, kind))
        if self.definition("LakefeedProcedure"):
            names = self._rows("SELECT Name FROM LakefeedProcedure")
            found += [Entry(*row["Name"].split(".", 1), "P") for row in names]  # type: ignore[call-arg]
        return found

    @property
    def _schemas(self) -> dict[int, str]:
        return {_id(each): each for each in ["dbo", *(entry.schema for entry in self._entries)]}

    def function(self, name: str) -> tuple[Callable[..., Any], Column] | None:
        if name not in ("OBJECT_ID", "OBJECT_NAME", "SCHEMA_ID", "SCHEMA_NAME", "DB_NAME"):
            return None
        schemas = self._schemas
        names = {entry.id: entry.name for entry in self._entries}
        found: dict[str, tuple[Callable[..., Any], Column]] = {
            "OBJECT_ID": (self._object_id, INT),
            "OBJECT_NAME": (names.get, TEXT),
            "SCHEMA_ID": (lambda schema: _id(schema) if _id(schema) in schemas else None, INT),
            "SCHEMA_NAME": (lambda number=None: schemas.get(number or _id("dbo")), TEXT),
            "DB_NAME": (lambda: self.database.name, TEXT),
        }
        return found[name]

    def _object_id(self, name: str, type: str = "") -> int | None:
        if temporary := re.fullmatch(r"(?i)tempdb\.\w*\.(#+\w+)", name):
            return _id(name) if self.definition(join_name("", temporary[1])) else None
        try:
            wanted = _id(join_name(*split_name(name)))
        except UsageError:
            raise refusal(f"OBJECT_ID of {name!r}") from None
        kinds = (entry.type for entry in self._entries if entry.id == wanted)
        return wanted if any(type.strip().upper() in ("", kind) for kind in kinds) else None

    def view(self, table: exp.Table) -> tuple[list[Column], list[tuple[Any, ...]]] | None:
        """The columns and the rows of a catalog view. Only its most used columns are there."""
        name = f"{table.db}.{table.name}".lower()
        if table.db.lower() not in ("sys", "information_schema"):
            return None
        if name not in _VIEWS:
            raise refusal(table)
        parts = (each.partition(" ") for each in _VIEWS[name].split(", "))
        columns = [replace(sql_type(type or "nvarchar(128)"), name=own) for own, _, type in parts]
        return columns, self._view_rows(name)

    def _view_rows(self, view: str) -> list[tuple[Any, ...]]:
        tables, database = [e for e in self._entries if e.type != "P"], self.database.name
        if view == "sys.schemas":
            return [(name, number) for number, name in self._schemas.items()]
        if view in ("sys.objects", "sys.tables"):
            chosen = [e for e in self._entries if view == "sys.objects" or e.type == "U"]
            return [(e.name, e.id, _id(e.schema), f"{e.type} ", 0) for e in chosen]
        if view == "information_schema.tables":
            kinds = {"U": "BASE TABLE", "V": "VIEW"}
            return [(database, e.schema, e.name, kinds[e.type]) for e in tables]
        columns = [(e, n, c) for e in tables for n, c in enumerate(self.columns(e.full), 1)]
        if view == "sys.columns":
            return [(e.id, c.name, n, int(c.nullable)) for e, n, c in columns]
        return [(database, e.schema, e.name, c.name, n, *_facts(c)) for e, n, c in columns]


def _facts(column: Column) -> tuple[Any, ...]:
    type = column.declared.partition("(")[0]
    length = column.size or -1 if column.kind in ("text", "binary") else None
    is_number = column.kind in ("integer", "decimal", "float")
    digits = (column.size, column.scale) if is_number else (None, None)
    return "YES" if column.nullable else "NO", _AS_ON_A_SERVER.get(type, type), length, *digits
