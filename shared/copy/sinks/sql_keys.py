"""Under upsert, the checks that the table takes the staged keys as their source means them."""

import re
from collections.abc import Iterable
from contextlib import closing
from itertools import pairwise
from typing import Any

from shared.copy.model import Load
from shared.copy.sinks.sql_staging import ROW, untidy_columns
from shared.data.names import tidy
from shared.errors import PermanentError
from shared.sql.base import Database


def same_key(database: Database, load: Load) -> str:
    """Pairs the staged rows, `s`, with `t`. SQLite takes the collation from the left."""
    return " AND ".join(f"s.{name} = t.{name}" for name in map(database.quote_column, load.key))


def refuse_untidy_keys(database: Database, staging: str, table: str, load: Load) -> None:
    """Where the table has a changed key untidily too, the tidied one would land beside it."""
    for untidy, column in untidy_columns(load).items():
        name = database.quote_column(column.name)
        ours, theirs, spelt = f"s.{name}", f"t.{name}", f"s.{database.quote_column(untidy)}"
        if column.is_postgres:  # It may be an enum. A char(n) loses its padding as text.
            ours, theirs = f"{ours}::text", f"{theirs}::text"
            spelt = f"rtrim({spelt})" if re.match(r"char(acter)?\(", column.declared) else spelt
        shown = f"CAST({theirs} AS nvarchar(4000))" if database.dialect == "tsql" else theirs
        if database.dialect == "sqlite":  # A column with no type may hold numbers.
            shown = f"CAST({theirs} AS text)"
        trimmed, changed = f"LTRIM(RTRIM({shown}))", f"FROM {staging} s WHERE {spelt} IS NOT NULL"
        for is_untidy in (
            f"{theirs} IN (SELECT {spelt} {changed} AND {spelt} <> {ours})",
            f"{shown} <> {trimmed} AND {trimmed} IN (SELECT {ours} {changed})",
        ):
            # Asked for only a first row, a planner expects to meet one soon and may pair every two.
            found = f"MIN({shown}) AS k, COUNT(*) AS n FROM {database.quote(table)} t"
            if (key := database.bulk.values(f"SELECT {found} WHERE {is_untidy}")[0]) is not None:
                raise PermanentError(
                    f"{table} has the key {key!a}, and the file's row would land beside it as "
                    f"{tidy(key)!a}. Set exact_keys, or correct the table's keys."
                )


def refuse_padded_keys(database: Database, staging: str, table: str, load: Load) -> None:
    """No collation of SQL Server's tells 'a' from 'a ', and nobody chose that for our table."""
    for name in map(database.quote_column, _text_keys(load) * (database.dialect == "tsql")):
        for other in (staging, database.quote(table)):
            query = (
                f"SELECT TOP (1) s.{name} FROM {staging} s JOIN {other} t ON "
                f"{same_key(database, load)} WHERE DATALENGTH(s.{name}) <> DATALENGTH(t.{name})"
            )
            if found := database.bulk.values(query):
                raise PermanentError(
                    f"The key {found[0]!r} differs from another only in trailing spaces, which "
                    "SQL Server ignores, so one row would replace the other."
                )


def refuse_merged_keys(database: Database, staging: str, table: str, load: Load) -> None:
    """Two different rows of the source, whose keys the table's type or collation equates."""
    if not (load.converts_distinct_keys or (load.has_exact_keys and _text_keys(load))):
        return
    names, group = [column.name for column in load.columns], f"{ROW}_group"
    listed, by_key = database.bulk.listed(names), f"PARTITION BY {database.bulk.listed(load.key)}"
    query = (
        f"SELECT {group}, {listed} FROM (SELECT {listed}, MIN({ROW}) OVER ({by_key}) AS {group}, "
        f"COUNT(*) OVER ({by_key}) AS {ROW}s FROM {staging}) d WHERE {ROW}s > 1 ORDER BY {group}"
    )
    with closing(database.select(query)) as rows:
        for one, other in pairwise(list(row.values()) for row in rows):
            pairs = dict(zip(names, zip(one[1:], other[1:], strict=True), strict=True))
            keys = [pairs.pop(name) for name in load.key]
            are_two = load.converts_distinct_keys or _differ(keys)
            if one[0] == other[0] and are_two and _differ(pairs.values()):
                first, second = (", ".join(map(repr, key)) for key in zip(*keys, strict=True))
                cause = (
                    f"The source's keys {first} and {second} are one key to {table}"
                    if _differ(keys)
                    else f"Two of the source's rows would have the key {first} in {table}"
                )
                raise PermanentError(
                    f"{cause}, so one row would replace the other. Give the key a type or "
                    "collation that tells them apart. If they are the same key, spell them alike "
                    "in a query. Nothing was written."
                )


def _text_keys(load: Load) -> list[str]:
    return [c.name for c in load.columns if c.name in load.key and c.kind == "text"]


def _differ(pairs: Iterable[tuple[Any, Any]]) -> bool:
    return any(one != other for one, other in pairs)
