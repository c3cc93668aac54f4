"""Under upsert, the checks that the table takes the staged keys as their source means them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

from shared.copy.keys import ask_about_spellings
from shared.copy.model import Chunk, Load
from shared.copy.sinks.sql_staging import CHUNK_ROWS, ROW, untidy_columns
from shared.copy.sinks.sql_tables import read_target
from shared.data.columns import Column
from shared.data.names import tidy
from shared.errors import PermanentError
from shared.sql.base import Database

_ROWS_SEARCHED_QUICKLY = 20_000


def same_key(database: Database, load: Load) -> str:
    """Pairs the staged rows, `s`, with `t`. SQLite takes the collation from the left."""
    return " AND ".join(f"s.{name} = t.{name}" for name in map(database.quote_column, load.key))


def has_repeated_key(database: Database, staging: str, load: Load) -> bool:
    key = database.bulk.listed(load.key)
    repeats = f"SELECT 1 AS n FROM {staging} GROUP BY {key} HAVING COUNT(*) > 1"
    return bool(database.bulk.values(f"SELECT MAX(n) AS n FROM ({repeats}) d")[0])


def has_untidy_keys(database: Database, table: str, load: Load, is_quick: bool) -> bool:
    target = read_target(database, table) if _text_keys(load) else None
    # As the table has them now, since the commit may yet add one.
    columns = [c for c in (target.columns if target else []) if c.name in _text_keys(load)]
    if not (texts := [column for column in columns if column.kind == "text"]):
        return False
    keys = f"SELECT {database.bulk.listed([c.name for c in texts])} FROM {database.quote(table)}"
    keys = database.limited(keys, _ROWS_SEARCHED_QUICKLY) if is_quick else keys
    untidy = " OR ".join(f"({database.bulk.is_untidy(_as_text(database, 't', c))})" for c in texts)
    query = database.limited(f"SELECT 1 AS n FROM ({keys}) t WHERE {untidy}", 1)
    return bool(database.bulk.values(query))


def refuse_untidy_keys(database: Database, staging: str, table: str, load: Load) -> None:
    """Where the table has a key untidily, the file's tidy one would land beside it."""
    for name, found in _untidy_twins(database, staging, database.quote(table), load):
        # Asked for only a first row, a planner expects to meet one soon and may pair every two.
        (key,) = database.bulk.values(f"SELECT MIN({name}) AS k, COUNT(*) AS n FROM {found}")
        if key is not None:
            raise PermanentError(
                f"{table} has the key {key!a}, and the file's row would land beside it as "
                f"{tidy(key)!a}. Correct the table's keys or, if those are two keys, set "
                "exact_keys=true."
            )


def _untidy_twins(
    database: Database, staging: str, table: str, load: Load
) -> Iterator[tuple[str, str]]:
    """Queries for the table's such keys, each as the value to show and what follows FROM."""
    for untidy, column in untidy_columns(load).items():  # Just as the file spelt them.
        ours, theirs = (_as_text(database, alias, column) for alias in "st")
        spelt = f"s.{database.quote_column(untidy)}"
        if column.is_postgres and re.match(r"char(acter)?\(", column.declared):
            spelt = f"rtrim({spelt})"  # A char(n) loses its padding as text.
        changed = f"SELECT {spelt} FROM {staging} s WHERE {spelt} <> {ours}"
        yield theirs, f"{table} t WHERE {theirs} IN ({changed})"
    if not (load.is_target_untidy or load.untidy_keys):
        return
    texts = [column for column in load.columns if column.name in _text_keys(load)]
    pairs = {name: "s.{0} = t.{0}".format(database.quote_column(name)) for name in load.key}
    for column in texts:
        ours, theirs = (_as_text(database, alias, column) for alias in "st")
        pairs[column.name] = f"{ours} = {database.bulk.tidied(theirs)}"
    is_new = f"NOT EXISTS (SELECT 1 FROM {table} t WHERE {same_key(database, load)})"
    for theirs in (_as_text(database, "t", column) for column in texts):
        # Few of the table's keys are untidy, and the limit has the planner find those first.
        keys = f"SELECT {database.bulk.listed(load.key)} FROM {table} t"
        untidy = database.limited(f"{keys} WHERE {database.bulk.is_untidy(theirs)}", 2**31 - 1)
        joined = f"({untidy}) t JOIN {staging} s ON {' AND '.join(pairs.values())}"
        yield theirs, f"{joined} WHERE {is_new}"


def _as_text(database: Database, alias: str, column: Column) -> str:
    """In PostgreSQL it may be an enum, and in SQLite a column with no type may hold numbers."""
    name = f"{alias}.{database.quote_column(column.name)}"
    if re.match(r"(?i)n?varchar", column.declared):
        return name
    return f"CAST({name} AS {'nvarchar(4000)' if database.dialect == 'tsql' else 'text'})"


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


def refuse_merged_keys(
    database: Database, staging: str, table: str, load: Load, chunks: Sequence[Chunk]
) -> None:
    """Two different rows of one delivery, whose keys the table's collation equates."""
    if not (load.has_exact_keys and _may_equate(database, table, load)):
        return
    others = [column.name for column in load.columns if column.name not in load.key]
    listed, by_key = database.bulk.listed([*load.key, *others]), database.bulk.listed(load.key)
    query = (
        f"SELECT {ROW}_group, {ROW}, {listed} FROM (SELECT {listed}, {ROW}, MIN({ROW}) OVER "
        f"(PARTITION BY {by_key}) AS {ROW}_group, COUNT(*) OVER (PARTITION BY {by_key}) AS {ROW}s "
        f"FROM {staging}) d WHERE {ROW}s > 1 ORDER BY {ROW}_group, {ROW}"
    )
    files, width = {c.number: c.part for c in chunks if load.is_of_files}, len(load.key)
    with closing(database.select(query)) as found:
        rows = (list(row.values()) for row in found)
        placed = (((group, files.get(n // CHUNK_ROWS)), row) for group, n, *row in rows)
        for _, alike in groupby(placed, itemgetter(0)):
            last: dict[str, list[Any]] = {repr(row[:width]): row for _, row in alike}
            one, *rest = last.values()
            for other in (row for row in rest if repr(row[width:]) != repr(one[width:])):
                remedy = "give the key a collation that tells them apart"
                raise PermanentError(ask_about_spellings(one[:width], other[:width], table, remedy))


def _may_equate(database: Database, table: str, load: Load) -> bool:
    texts = [column for column in load.columns if column.name in _text_keys(load)]
    if not texts or database.dialect == "tsql":
        return bool(texts)
    collations = database.bulk.collations(table)
    return any(
        "BINARY" not in collations.get(c.name, "BINARY").upper()
        or (c.is_postgres and not re.match("text$|character varying|varchar", c.declared))
        for c in texts
    )


def _text_keys(load: Load) -> list[str]:
    return [c.name for c in load.columns if c.name in load.key and c.kind == "text"]
