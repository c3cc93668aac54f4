"""Conditions on a table's rows: ranges of its key, and its watermark."""

import math
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from shared.copy.incremental.watermark import rank
from shared.data.columns import Column
from shared.errors import UsageError
from shared.sql.base import Database, Dialect

RANGE_ROWS = 250_000
_RANGES_OF_ONE_SIZE = 32  # Then they double, so that a billion rows are about 220 ranges.
_PLANNING_SECONDS = 120
_BIGINT = 2**63

Key = list[str]
"""A value of the key, as text."""


class Condition(NamedTuple):
    text: str
    values: list[Any]


def where(conditions: list[Condition]) -> Condition:
    text = " AND ".join(f"({each.text})" for each in conditions)
    return Condition(text and f" WHERE {text}", [v for each in conditions for v in each.values])


@dataclass
class KeyRanges:
    database: Database
    table: str
    key: list[Column]

    @property
    def order(self) -> str:
        return f" ORDER BY {self.database.bulk.listed([c.name for c in self.key], 't.')}"

    @property
    def selected(self) -> list[str]:
        return [
            f"{self.database.bulk.key_text(c)} AS lakefeed_key{n}" for n, c in enumerate(self.key)
        ]

    def between(self, after: Key | None, through: Key | None) -> list[Condition]:
        edges = [(after, ">", ">"), (through, "<", "<=")]
        return [self._compared(key, strict, last) for key, strict, last in edges if key]

    def _compared(self, key: Key, strict: str, last: str) -> Condition:
        """(a, b) > (1, 2), which T-SQL lacks, as a >= 1 AND (a > 1 OR b > 2)."""
        text, values = "", list[str]()
        for column, value in reversed(list(zip(self.key, key, strict=True))):
            name = self.database.quote_column(column.name)
            mark = self.database.bulk.key_mark(self.table, column)
            if text:
                text = f"{name} {strict}= {mark} AND ({name} {strict} {mark} OR {text})"
                values = [value, value, *values]
            else:
                text, values = f"{name} {last} {mark}", [value]
        return Condition(text, values)

    def ends(self, conditions: list[Condition]) -> list[Key]:
        """The last key of each range but the final one, found by stepping along the index."""
        ends: list[Key] = []
        deadline = time.monotonic() + _PLANNING_SECONDS
        quoted = [self.database.quote_column(column.name) for column in self.key]
        names = ", ".join(f"{name} AS {name}" for name in quoted)  # SQLite would rename its rowid.
        while time.monotonic() < deadline:
            skipped = (RANGE_ROWS << len(ends) // _RANGES_OF_ONE_SIZE) - 1
            rest = where([*conditions, *self.between(ends[-1] if ends else None, None)])
            step = f"LIMIT 2 OFFSET {skipped}"
            if self.database.dialect == "tsql":
                step = f"OFFSET {skipped} ROWS FETCH NEXT 2 ROWS ONLY"
            found = (
                f"SELECT {names} FROM {self.database.quote(self.table)} t{rest.text}{self.order}"
            )
            query = f"SELECT {', '.join(self.selected)} FROM ({found} {step}) t{self.order}"
            if len(rows := list(self.database.select(query, rest.values))) < 2:
                break
            ends.append(list(rows[0].values()))
        return ends


def is_rowversion(column: Column) -> bool:
    return column.kind == "binary" and column.size == 8 and column.dialect == "tsql"


def is_numbered(column: Column, dialect: Dialect) -> bool:
    """Whether the database can compare it exactly with a number."""
    is_decimal = column.kind == "decimal" and dialect != "sqlite"
    return column.kind == "integer" or is_decimal or is_rowversion(column)


def at_least(database: Database, column: Column, since: str) -> list[Condition]:
    """It may let more through, and for text it does: text doesn't sort as its values do."""
    if column.kind not in ("date", "datetime") and not is_numbered(column, database.dialect):
        return []
    name, value = database.quote_column(column.name), bound_value(column, since, database.dialect)
    # Without the cast, Babelfish compares the two as text.
    mark = "CAST(? AS datetimeoffset(7))" if column.zoned and database.dialect == "tsql" else "?"
    return [Condition(f"{name} >= {mark} OR {name} IS NULL", [value])]


def has_older_values(
    database: Database, table: str, name: str, watermark: Column, since: str
) -> bool:
    """Whether the column `name` may have a value in a row that is below `since`."""
    conditions = [Condition(f"{database.quote_column(name)} IS NOT NULL", [])]
    if database.dialect != "sqlite" or watermark.kind == "integer":  # Its times are inexact.
        newer = at_least(database, watermark, since)
        conditions += [Condition(f"NOT ({each.text})", each.values) for each in newer]
    only = where(conditions)
    query = database.limited(f"SELECT 1 AS n FROM {database.quote(table)}{only.text}", 1)
    return bool(database.bulk.values(query, only.values))


def at_most(database: Database, column: Column, highest: str) -> Condition:
    name, value = database.quote_column(column.name), bound_value(column, highest, database.dialect)
    return Condition(f"{name} <= ? OR {name} IS NULL", [value])


def bound_value(column: Column, since: str | None, dialect: Dialect) -> Any:
    """`since` as the column compares it, and never higher. None is below every value."""
    is_time = column.kind in ("date", "datetime")
    if since is None and column.kind in ("text", "null"):
        return "" if dialect != "sqlite" else -math.inf
    if since is None:
        is_old = dialect == "tsql" and column.declared in ("datetime", "smalldatetime")
        year = "1900" if column.declared == "smalldatetime" else "1753" if is_old else "0001"
        since = f"{year}-01-01" if is_time else str(-_BIGINT)
    if column.kind in ("text", "null"):
        return _days_before(since) if dialect == "sqlite" and rank(since)[0] else since
    if rank(since)[0] != is_time:
        raise UsageError(
            f"The watermark is at {since}, but {column.name} is {column.declared}. Correct `since` "
            "or `watermark`."
        )
    if is_time:
        return _days_before(since) if dialect == "sqlite" else _timestamp(column, since)
    if is_rowversion(column):
        return max(math.floor(Decimal(since)), 0).to_bytes(8)
    if column.kind == "integer" or dialect == "sqlite":
        return min(max(math.floor(Decimal(since)), -_BIGINT), _BIGINT - 1)
    return Decimal(since)


def _days_before(since: str) -> str:
    """SQLite compares times as text, whose separators and zones may differ."""
    return (max(datetime.fromisoformat(since).date(), date(1, 1, 3)) - timedelta(2)).isoformat()


def _timestamp(column: Column, since: str) -> str:
    moment = datetime.fromisoformat(since)
    if moment.tzinfo and moment.year > 1:
        moment = moment.astimezone(UTC)
    if column.kind == "date":
        return moment.date().isoformat()
    if column.dialect == "tsql" and column.declared in ("datetime", "smalldatetime"):
        moment = moment.replace(year=max(moment.year, 1753 if column.scale else 1900))
        moment = moment.replace(second=moment.second if column.scale else 0)  # It would round.
    if column.zoned:  # As the server writes it, for a query's own {watermark} on Babelfish.
        return moment.replace(tzinfo=UTC).isoformat(" ", "seconds")
    return moment.replace(tzinfo=None).isoformat(timespec="seconds")
