"""A target table's columns: reading them, and making the table hold a load's."""

from dataclasses import replace
from functools import cache

from shared.copy.model import Load, Target
from shared.copy.sinks.sql_receipts import LoadRecords
from shared.data.columns import Column
from shared.data.digests import fingerprint
from shared.data.numbers import FLOAT_DIGITS
from shared.data.widening import as_text, wider, with_more_decimals
from shared.errors import PermanentError
from shared.sql.base import Database
from shared.sql.bulk import MADE_MARK


def read_target(database: Database, table: str) -> Target | None:
    if not database.bulk.exists(table):
        return None
    maker = LoadRecords(database, table).maker()
    untyped = maker.untyped if maker else []
    columns = [
        _as_target(column, column.name in untyped) for column in database.bulk.columns(table)
    ]
    return Target(columns, not database.bulk.has_rows(table), maker.owner if maker else None)


def _as_target(column: Column, is_untyped: bool) -> Column:
    """A SQLite column with no type and no values yet takes text."""
    if column.kind in ("text", "null") and column.size is None:
        return replace(column, kind="null" if is_untyped else "text")
    return column


def stored_columns(
    database: Database, table: str, load: Load, target: Target | None
) -> list[Column]:
    known = {column.name: column for column in target.columns} if target else {}

    @cache
    def key() -> list[str]:
        return _table_key(database, table) if target else load.key * (load.mode == "upsert")

    def stored(column: Column) -> Column:
        old = known.get(column.name)
        if old and (old.declared, old.kind, old.dialect) == (
            column.declared,
            column.kind,
            column.dialect,
        ):
            return old
        return replace(database.bulk.stored(column, key()), nullable=old.nullable if old else True)

    names = [column.name for column in load.columns]
    if database.dialect != "postgres" and len({name.lower() for name in names}) < len(names):
        raise PermanentError(
            f"Two of the columns differ only in case ({', '.join(names)}), which this database "
            "ignores. Rename one with `columns`."
        )
    return list(map(stored, load.columns))


def key_collations(
    database: Database, table: str, load: Load, target: Target | None
) -> dict[str, str]:
    if target:  # It may be one that the commit will first create, with a script of the user's.
        return database.bulk.collations(table) if database.bulk.exists(table) else {}
    key = [c for c in load.columns if c.name in load.key and load.mode == "upsert"]
    return {column.name: database.bulk.key_collation(column) for column in key}


def can_adopt(database: Database, load: Load, target: Target | None) -> bool:
    """Whether the staging table is all that a new table would be, which saves copying its rows."""
    is_alike = all(database.bulk.staged_type(c) == c.declared for c in load.columns)
    return target is None and load.mode != "upsert" and is_alike


def made_constraint(load: Load) -> str:
    return f"CONSTRAINT {MADE_MARK}{_token(load)} CHECK (1 = 1)"


def _token(load: Load) -> str:
    return fingerprint(load.id, load.began.timestamp())


def create_table(database: Database, table: str, load: Load) -> None:
    """Only a key is NOT NULL, so that a later null needs no change."""
    collations = key_collations(database, table, load, None)
    parts = [
        f"{database.quote_column(column.name)} {column.declared}"
        + (f" {collations[column.name]} NOT NULL" if column.name in collations else " NULL")
        for column in load.columns
    ]
    parts.append(made_constraint(load))
    if collations:
        parts.append(
            f"CONSTRAINT lakefeed_key_{_token(load)} PRIMARY KEY ({database.bulk.listed(load.key)})"
        )
    database.execute(f"CREATE TABLE {database.quote(table)} ( {', '.join(parts)})")


def fit_table(database: Database, table: str, load: Load, target: Target) -> None:
    """Adds and widens columns. The engine has asked for only what this table may be given."""
    known = {column.name: column for column in target.columns}
    for column in load.columns:
        old = known.get(column.name)
        if old is None:
            added = f"{database.quote_column(column.name)} {column.declared} NULL"
            database.execute(f"ALTER TABLE {database.quote(table)} ADD {added}")
        elif old.declared != column.declared:
            if not (target.made_by and (load.empties or _holds(database, table, column, old))):
                raise PermanentError(
                    f"{column.name} in {table} became {old.declared} during the load. Run again."
                )
            database.bulk.alter(table, old, column)


def _table_key(database: Database, table: str) -> list[str]:
    return database.bulk.primary_key(table) if database.bulk.exists(table) else []


def _holds(database: Database, table: str, new: Column, old: Column) -> bool:
    both, key = wider(old, new) or as_text(old, new), _table_key(database, table)
    if (old.kind, new.kind) == ("integer", "float"):
        _refuse_large_values(database, table, both := new)
    elif both is None and (both := with_more_decimals(old, new, 0)):
        _refuse_large_values(database, table, both)
    return both is not None and database.bulk.stored(both, key).declared == new.declared


def _refuse_large_values(database: Database, table: str, new: Column) -> None:
    name = database.quote_column(new.name)
    digits = FLOAT_DIGITS if new.kind == "float" else (new.size or 0) - (new.scale or 0)
    large = f"FROM {database.quote(table)} WHERE abs(CAST({name} AS float)) >= 1e{digits:d}"
    if database.bulk.values(database.limited(f"SELECT 1 AS n {large}", 1)):
        raise PermanentError(
            f"{new.name} in {table} has values too large for {new.declared}, which the new rows "
            "need. Name its present type in `types`, and set allow_rounding."
        )
