"""Under upsert, the checks that the table takes the staged keys as their source means them."""

import re
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

from shared.copy.keys import ask_about_spellings
from shared.copy.model import Chunk, Load
from shared.copy.sinks.sql_staging import CHUNK_ROWS, ROW
from shared.data.columns import Column
from shared.errors import PermanentError
from shared.sql.base import Database


def same_key(database: Database, key: Sequence[str]) -> str:
    """Pairs the staged rows, `s`, with `t`. SQLite takes the collation from the left."""
    return " AND ".join(f"s.{name} = t.{name}" for name in map(database.quote_column, key))


def new_rows(database: Database, staging: str, table: str, load: Load) -> str:
    """To follow FROM: the staged rows, `s`, whose keys the table lacks."""
    joined = f"{staging} s LEFT JOIN {database.quote(table)} t ON {same_key(database, load.key)}"
    return f"{joined} WHERE t.{database.quote_column(load.key[0])} IS NULL"


def text_keys(load: Load) -> list[Column]:
    return [column for column in load.columns if column.name in load.key and column.kind == "text"]


def any_value(database: Database, value: str, source: str) -> Any:
    """From a join that seldom has rows, or None. `source` follows FROM."""
    # Asked for only a first row, a planner expects to meet one soon and may pair every two.
    return database.bulk.values(f"SELECT MIN({value}) AS v, COUNT(*) AS n FROM {source}")[0]


def has_repeated_key(database: Database, staging: str, load: Load) -> bool:
    key = database.bulk.listed(load.key)
    repeats = f"SELECT 1 AS n FROM {staging} GROUP BY {key} HAVING COUNT(*) > 1"
    return bool(database.bulk.values(f"SELECT MAX(n) AS n FROM ({repeats}) d")[0])


def refuse_padded_keys(database: Database, staging: str, table: str, load: Load) -> None:
    """No collation of SQL Server's tells 'a' from 'a ', and nobody chose that for our table."""
    for column in text_keys(load) if database.dialect == "tsql" else ():
        name = database.quote_column(column.name)
        for other in (staging, database.quote(table)):
            joined = f"{staging} s JOIN {other} t ON {same_key(database, load.key)}"
            padded = f"{joined} WHERE DATALENGTH(s.{name}) <> DATALENGTH(t.{name})"
            if (found := any_value(database, f"s.{name}", padded)) is not None:
                raise PermanentError(
                    f"The key {found!r} differs from another only in trailing spaces, which "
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


def caseless_keys(database: Database, table: str, load: Load) -> list[str]:
    collations = database.bulk.collations(table)
    declared = ((c.name, f"{c.declared} {collations.get(c.name, '')}") for c in text_keys(load))
    return [name for name, text in declared if re.search(r"(?i)^citext|NOCASE|_CI(?:_|\b)", text)]


def _may_equate(database: Database, table: str, load: Load) -> bool:
    texts = text_keys(load)
    if not texts or database.dialect == "tsql":
        return bool(texts)
    collations = database.bulk.collations(table)
    return any(
        "BINARY" not in collations.get(c.name, "BINARY").upper()
        or (c.is_postgres and not re.match("text$|character varying|varchar", c.declared))
        for c in texts
    )
