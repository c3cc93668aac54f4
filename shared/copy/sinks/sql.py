"""A SQL table as a target. Rows are staged in a table of the load's own, then committed at once."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context

import pyarrow as pa

from shared import sql
from shared.copy.model import Chunk, Copy, Load, Receipt, Target, Written
from shared.copy.sinks.sql_commit import TableCommit
from shared.copy.sinks.sql_keys import caseless_keys
from shared.copy.sinks.sql_receipts import LoadRecords
from shared.copy.sinks.sql_staging import Refusals, StagingTable, batches_to_stage, drop_staging
from shared.copy.sinks.sql_tables import can_adopt, key_collations, read_target, stored_columns
from shared.copy.sql_addresses import database_and_table
from shared.data.columns import Column
from shared.errors import NotFoundError, PermanentError
from shared.sql.names import table_address
from shared.sql.pool import pooled, pooling
from shared.wording import count_of

_BYTES_WORTH_A_LOGIN = 500_000


def open_sink(copy: Copy) -> "SqlSink":
    return SqlSink(copy)


class SqlSink:
    stages = True
    records = LoadRecords

    def __init__(self, copy: Copy) -> None:
        self._name, self._table = database_and_table(copy.params.target_address, copy.placeholders)
        self._files = [table_address(self._name, self._table)]
        self._server = sql.server(self._name)
        self.in_order = self._server.dialect == "sqlite"  # It has one writer at a time.
        # OPENJSON keeps one of the server's cores busy, for far longer than we take to feed it.
        self._stages_in_pairs = self._server.dialect == "tsql" and copy.params.concurrency > 1

    @contextmanager
    def _if_there(self) -> Iterator[sql.Database | None]:
        """None for a SQLite database that `prepare` has yet to create."""
        with ExitStack() as stack:
            try:
                database = stack.enter_context(pooled(self._name))
            except NotFoundError:
                if self._server.dialect != "sqlite":
                    raise
                database = None
            yield database

    def keeps_text(self, origin: str) -> bool:
        return False

    def target(self) -> Target | None:
        with self._if_there() as database:
            return self._read_target(database) if database else None

    def _read_target(self, database: sql.Database) -> Target | None:
        return read_target(database, self._table)

    def last_commit(self, stream: str) -> Receipt | None:
        with self._if_there() as database:
            row = self.records(database, self._table).last_load(stream) if database else None
        if row is None:
            return None
        return Receipt(
            row.load_id, row.state_bytes, Written(row.written, row.superseded, self._files)
        )

    def prepare(self, load: Load) -> list[Column]:
        if self._server.dialect == "sqlite":
            self._server.create(self._name)
        with pooled(self._name) as database:
            target = self._read_target(database)
            if load.replaces and not load.starts_afresh and target and not target.is_empty:
                raise PermanentError(
                    f"{load.replaces[0]} was corrected, but without a key its earlier rows can't "
                    f"be told from the others in {self._table}. Give key to upsert, or load every "
                    "file again with reload=true."
                )
            load = load.model_copy(
                update={"columns": stored_columns(database, self._table, load, target)}
            )
            records = self.records(database, self._table)
            records.create()
            last = records.last_load(load.stream)
            if load.columns and not (last and last.load_number >= load.number):  # A late duplicate.
                staging = StagingTable(database, self._table, load)
                staging.create(
                    lambda: key_collations(database, self._table, load, target),
                    is_adopted=can_adopt(database, load, target),
                )
        return load.columns

    def caseless_keys(self, load: Load) -> list[str]:
        """The columns of the key in which the table ignores letter case."""
        with pooled(self._name) as database:
            is_there = self._read_target(database) is not None
            return caseless_keys(database, self._table, load) if is_there else []

    def stage(self, load: Load, chunk: Chunk) -> Refusals:
        batches = batches_to_stage(load, chunk)
        if self._stages_in_pairs:
            with pooling():
                return list(self._stage_in_pairs(load, batches))
        with pooled(self._name) as database:
            staging = StagingTable(database, self._table, load)
            return [refusal for rows in batches for refusal in staging.add(rows)]

    def _stage_in_pairs(
        self, load: Load, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[tuple[int, str]]:
        def add(rows: pa.RecordBatch) -> Refusals:
            with pooled(self._name) as database:
                return StagingTable(database, self._table, load).add(rows)

        running: deque[Future[Refusals]] = deque()
        with ThreadPoolExecutor(2, "stage") as threads:
            for rows in batches:
                others = 1 if rows.nbytes > _BYTES_WORTH_A_LOGIN else 0
                while len(running) > others:
                    yield from running.popleft().result()
                running.append(threads.submit(copy_context().run, add, rows))
            for each in running:
                yield from each.result()

    def commit(self, load: Load, chunks: list[Chunk], rows: int, state: bytes) -> Written:
        with pooled(self._name) as database:
            written = TableCommit(database, self._table, load, chunks, rows).run(state)
        return written._replace(files=self._files)

    def clear(self, load: Load) -> None:
        with self._if_there() as database:
            if database:
                drop_staging(database, self._table, load)

    def check(self) -> str:
        target = self.target()
        state = f"has {count_of(len(target.columns), 'column')}" if target else "will be created"
        return f"{self._table} in {self._name} ({self._server.description}) {state}"
