"""Writes many entities quickly: in legal batches, several at a time, the later of two winning."""

import json
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from types import TracebackType
from typing import Self

from shared.batching import in_batches
from shared.errors import TransientError
from shared.retrying import retried
from shared.tables.base import Change, Entity, TableStore
from shared.tables.rules import MAX_BATCH_ENTITIES

BATCHES_AT_A_TIME = 8
MAX_BATCH_BYTES = 3_800_000  # Azure takes 4 MiB.
_RETRY_PAUSES = (0, 0.5, 2)
_WINDOW_ENTITIES = 20_000  # Enough to fill batches from 200 partitions that come interleaved.
_WINDOW_BYTES = 40_000_000


class TableWriter:
    """Gathers a window of entities while the one before is sent. A clean exit sends the rest."""

    def __init__(
        self,
        tables: TableStore,
        table: str,
        check: Callable[[], object] = tuple,
        *,
        merges: bool = False,
    ) -> None:
        """`check` is called before each batch, and raises if no more may be written."""
        self._tables, self._table, self._check = tables, table, check
        self._merges = merges
        self._window: defaultdict[str, dict[str, tuple[Change, int]]] = defaultdict(dict)
        self._entities = self._bytes = 0
        self._pool = ThreadPoolExecutor(BATCHES_AT_A_TIME)
        self._sending: list[Future[None]] = []

    def __enter__(self) -> Self:
        self._tables.create(self._table)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if kind is None:
                self._send()
                self._wait()
        finally:
            self._pool.shutdown(cancel_futures=True)

    def put(self, entity: Entity) -> None:
        waiting = self._window[entity.partition]
        if self._merges and entity.row in waiting:
            entity = replace(
                entity, values={**waiting[entity.row][0].entity.values, **entity.values}
            )
        size = _bytes_sent(entity)
        waiting[entity.row] = Change("merge" if self._merges else "put", entity), size
        self._entities += 1
        self._bytes += size
        if self._entities >= _WINDOW_ENTITIES or self._bytes >= _WINDOW_BYTES:
            self._send()

    def _send(self) -> None:
        self._wait()  # Or an earlier value of a key could land after a later one.
        self._sending = [
            self._pool.submit(self._commit, batch)
            for partition in self._window.values()
            for batch in in_batches(
                partition.values(), count=MAX_BATCH_ENTITIES, size=MAX_BATCH_BYTES
            )
        ]
        self._window.clear()
        self._entities = self._bytes = 0

    def _commit(self, batch: list[Change]) -> None:
        """The SDK won't resend a batch whose connection broke, but puts are safe to repeat."""
        self._check()
        retried(lambda: self._tables.commit(self._table, batch), TransientError, _RETRY_PAUSES)

    def _wait(self) -> None:
        for batch in self._sending:
            batch.result()


def _bytes_sent(entity: Entity) -> int:
    """At most: the JSON, each property's name again with its type, and the keys in an address."""
    keys = len(entity.partition) + len(entity.row)
    values = len(json.dumps(entity.values, default=vars))
    names = len(json.dumps(list(entity.values)))
    return values + names + 32 * len(entity.values) + 24 * keys + 800
