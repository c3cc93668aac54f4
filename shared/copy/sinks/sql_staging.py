"""A load's staging table, and beside it a list of the batches that are in it.

A batch and its entry are one transaction, so staging it again, even at the same time, adds nothing.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

import pyarrow as pa

from shared.copy.model import Chunk, Load
from shared.data.batches import UNTIDY, without_rows
from shared.data.columns import Column
from shared.data.digests import fingerprint
from shared.errors import PermanentError
from shared.sql.base import Database, DuplicateKeyError, RefusedError

ROW = "lakefeed_row"
CHUNK_ROWS = 2**32
"""A row's number is its chunk's times this, plus its index: so they sort as the source did."""
_MOST_REFUSALS = 1000
ROW_COLUMN = Column(ROW, "bigint", "integer", 19)

Refusals = list[tuple[int, str]]


class _Undo(Exception):  # noqa: N818
    pass


def refusal_of(database: Database, attempt: Callable[[], object]) -> RefusedError | None:
    """Tries something in a transaction that is rolled back. T-SQL's errors can end a savepoint."""
    try:
        with suppress(_Undo), database.transaction():
            attempt()
            raise _Undo
    except RefusedError as error:
        return error
    return None


def drop_staging(database: Database, table: str, load: Load) -> None:
    for name in database.bulk.tables_beside(table):
        if name.startswith(_prefix(load)):
            with database.transaction():
                database.bulk.lock(_prefix(load))
                staging = database.quote(database.bulk.beside(table, name))
                database.execute(f"DROP TABLE IF EXISTS {staging}")


def batches_to_stage(load: Load, chunk: Chunk) -> Iterator[pa.RecordBatch]:
    """Those that have rows, each with the load's columns, its `untidy_columns` and ROW."""
    first = chunk.number * CHUNK_ROWS
    for batch in chunk.batches():
        if batch.num_rows:
            rows = batch.select(range(len(load.columns)))
            for name in untidy_columns(load):
                is_there = name in batch.schema.names
                texts = batch.column(name) if is_there else pa.nulls(batch.num_rows, pa.string())
                rows = rows.append_column(name, texts)
            yield rows.append_column(ROW, pa.arange(first, first + batch.num_rows))
            first += batch.num_rows


def untidy_columns(load: Load) -> dict[str, Column]:
    """By name, the staged columns that hold a key as its file spelt it, each with the key's own."""
    texts = {column.name: column for column in load.columns if column.kind == "text"}
    return {f"{UNTIDY}{n}": texts[load.key[n]] for n in load.untidy_keys if load.key[n] in texts}


def _prefix(load: Load) -> str:
    return f"lakefeed_stage_{load.id}_"


class StagingTable:
    def __init__(self, database: Database, table: str, load: Load) -> None:
        self._database, self._bulk, self._load = database, database.bulk, load
        # A step that begins again has the same load id, and must not find the old rows.
        shape = [(column.name, column.declared) for column in load.columns]
        self.bare = bare = _prefix(load) + fingerprint(load.began.timestamp(), shape)[:8]
        self.name = self._bulk.beside(table, bare)
        self.quoted = database.quote(self.name)
        self._batches = database.quote(self._bulk.beside(table, f"{bare}_batches"))

    @cached_property
    def _columns(self) -> list[Column]:
        untidy = (Column(name, "", "text") for name in untidy_columns(self._load))
        return [*self._load.columns, *(self._bulk.stored(column, []) for column in untidy)]

    def create(self, collations: Callable[[], dict[str, str]], *, is_adopted: bool) -> None:
        """With the target's types and collations, so that it refuses and compares as that does."""
        with self._database.transaction():
            self._bulk.lock(_prefix(self._load))
            if self._bulk.exists(self.name):
                return
            clauses, untidy = collations(), untidy_columns(self._load)
            clauses |= {name: clauses.get(key.name, "") for name, key in untidy.items()}
            columns = ", ".join(
                f"{self._bulk.listed([c.name])} {self._bulk.staged_type(c)} "
                f"{clauses.get(c.name, '') * (c.kind == 'text')} NULL"
                for c in self._columns
            )
            create = f"CREATE {'TABLE' if is_adopted else self._bulk.staging_table}"
            text = self._bulk.stored(Column("refusals", "", "text"), []).declared
            self._database.execute(
                f"{create} {self.quoted} ({columns}, {ROW} {self._bulk.row_number_type})"
            )
            self._database.execute(
                f"{create} {self._batches} (first_row bigint PRIMARY KEY, refusals {text})"
            )

    def add(self, rows: pa.RecordBatch) -> Refusals:
        """Stages one of `batches_to_stage`. A refused row is known by its index in the chunk."""
        first = rows.columns[-1][0].as_py()
        return [(first % CHUNK_ROWS + at, reason) for at, reason in self._add_batch(rows, first)]

    def _add_batch(self, rows: pa.RecordBatch, first: int) -> Refusals:
        with suppress(RefusedError):
            return self._insert_once(rows, first, [])
        refusals: Refusals = []
        for refusal in self._refused(rows, 0):
            refusals.append(refusal)
            if len(refusals) > _MOST_REFUSALS:
                raise PermanentError(
                    f"The database refuses over {_MOST_REFUSALS:,} rows of one batch. Check the "
                    f"target's types. The first: {refusals[0][1]}"
                )
        return self._insert_once(without_rows(rows, dict(refusals)), first, refusals)

    def _insert_once(self, rows: pa.RecordBatch, first: int, refusals: Refusals) -> Refusals:
        try:
            with self._database.transaction():
                entry = first, json.dumps(refusals)
                self._database.execute(f"INSERT INTO {self._batches} VALUES (?, ?)", entry)
                self._write(rows)
        except DuplicateKeyError:
            query = f"SELECT refusals FROM {self._batches} WHERE first_row = ?"
            return [(at, reason) for at, reason in json.loads(self._bulk.values(query, [first])[0])]
        return refusals

    def _write(self, rows: pa.RecordBatch) -> None:
        self._bulk.write(self.name, [*self._columns, ROW_COLUMN], rows)

    def _refused(self, rows: pa.RecordBatch, offset: int) -> Iterator[tuple[int, str]]:
        error = refusal_of(self._database, lambda: self._write(rows))
        if error is None or isinstance(error, DuplicateKeyError):  # A duplicate run staged it.
            return
        if rows.num_rows == 1:
            yield offset, str(error)
            return
        half = rows.num_rows // 2
        yield from self._refused(rows.slice(0, half), offset)
        yield from self._refused(rows.slice(half), offset + half)

    def keep_only(self, chunks: list[Chunk]) -> None:
        """A file that is left out of the load may have been staged in part."""
        firsts = self._bulk.values(f"SELECT first_row FROM {self._batches}")
        for number in {first // CHUNK_ROWS for first in firsts} - {c.number for c in chunks}:
            self._database.execute(
                f"DELETE FROM {self.quoted} WHERE {ROW} >= ? AND {ROW} < ?",
                [number * CHUNK_ROWS, (number + 1) * CHUNK_ROWS],
            )
