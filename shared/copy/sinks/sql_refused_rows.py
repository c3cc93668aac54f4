"""Which staged row a table's constraint or trigger refuses."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from shared.copy.model import Chunk, Load
from shared.copy.sinks.sql_staging import CHUNK_ROWS, ROW, refusal_of
from shared.data.fitting import shown
from shared.sql.base import Database, RefusedError

_COLUMNS_SHOWN = 8


@dataclass(frozen=True)
class StagedRows:
    database: Database
    quoted: str
    """Their staging table."""
    load: Load
    chunks: list[Chunk]
    count: int


def first_refused(rows: StagedRows, publish: Callable[[int], object]) -> str | None:
    """The first row that can't be added to those before it, and why. None if no row is the cause.

    `publish` commits the rows up to a number, in a trial that is undone.
    """

    def refusal(through: int) -> RefusedError | None:
        return refusal_of(rows.database, lambda: publish(through))

    last = rows.count - 1
    # Such as a foreign key that forbids emptying the table, or is checked only at the commit.
    if not rows.count or refusal(-1) or not (error := refusal(_number_at(rows, last))):
        return None
    at = bisect_left(range(last), True, key=lambda n: bool(refusal(_number_at(rows, n))))
    number = _number_at(rows, at)
    return f"{_described(rows, number)}. {refusal(number) or error}"


def _number_at(rows: StagedRows, index: int) -> int:
    chunks = ", ".join(f"{chunk.number:d}" for chunk in rows.chunks)
    (number,) = rows.database.bulk.values(
        f"SELECT {ROW} FROM (SELECT {ROW}, ROW_NUMBER() OVER (ORDER BY {ROW}) AS n FROM "
        f"{rows.quoted} WHERE {ROW} / CAST({CHUNK_ROWS} AS bigint) IN ({chunks})) d "
        f"WHERE n = {index + 1:d}"
    )
    return int(number)


def _described(rows: StagedRows, number: int) -> str:
    first = [column.name for column in rows.load.columns[:_COLUMNS_SHOWN]]
    names = rows.database.bulk.listed(rows.load.key or first)
    (row,) = rows.database.select(f"SELECT {names} FROM {rows.quoted} WHERE {ROW} = {number:d}")
    values = (f"{name}={'null' if v is None else shown(str(v))}" for name, v in row.items())
    part = next(chunk.part for chunk in rows.chunks if chunk.number == number // CHUNK_ROWS)
    return f"the row of {part} with {', '.join(values)}"
