"""Running a statement on a pyodbc cursor: how its values are bound, and its results read."""

from typing import TYPE_CHECKING, Any

from shared.sql.base import Row

if TYPE_CHECKING:
    import pyodbc  # type: ignore[import-not-found]

_UNLIMITED_TEXT = (-9, 0, 0)  # SQL_WVARCHAR, with no length.
_BYTES = (-3, 0, 0)  # SQL_VARBINARY, likewise.
_SHORT_TEXT = 1000  # Characters that fit pyodbc's 4,000 bytes, even as surrogate pairs.


def bind_and_run(cursor: "pyodbc.Cursor", statement: str, values: Row) -> "pyodbc.Cursor":
    """Left to itself, pyodbc sends long text as ntext, which a _UTF8 or _SC collation refuses."""
    is_long = [isinstance(value, str) and len(value) > _SHORT_TEXT for value in values]
    cursor.setinputsizes([_UNLIMITED_TEXT if long else None for long in is_long])
    return cursor.execute(statement, *values)


def run_as_text(cursor: "pyodbc.Cursor", statement: str, values: Row) -> "pyodbc.Cursor":
    sent = [v if isinstance(v, bytes) else str(v) for v in values if v is not None]
    cursor.setinputsizes([_UNLIMITED_TEXT if isinstance(v, str) else _BYTES for v in sent])
    return cursor.execute(statement, *sent)


def first_rows(cursor: "pyodbc.Cursor") -> list[dict[str, Any]]:
    """Reads every result to its end: until then an error stays unseen, and would be committed."""
    firsts = []
    while True:
        if cursor.description and (row := cursor.fetchone()):
            firsts.append({c[0]: value for c, value in zip(cursor.description, row, strict=True)})
            while cursor.fetchmany(1000):
                pass
        if not cursor.nextset():
            return firsts
