"""A load's rows between reading and writing: Arrow files in the lake, each a chunk of one part.

Types need every row, and expectations the whole load, before anything is written. The next
activity may run on another machine, so the rows can't wait on local disk.
"""

import json
import struct
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from itertools import islice
from typing import IO, Any, TypeVar

import pyarrow as pa
from pydantic import BaseModel

from shared import stores
from shared.data.digests import fingerprint
from shared.storage_account import configured_account

CHUNK_BYTES = 48_000_000
_LENGTHS = struct.Struct("<II")

T = TypeVar("T")
Batches = Callable[[], Iterator[tuple[int, int, pa.RecordBatch]]]
"""Each call reads them again, as `numbered_batches` gives them."""


class Spooled(BaseModel):
    path: str
    rows: int = 0
    bytes: int = 0


class SpoolWriter(ExitStack):
    """Each batch is a stream of its own, since its columns may differ from the last one's."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.chunks: list[Spooled] = []
        self._folder = folder
        self._file: IO[bytes] | None = None
        # A network is slower than compression, and a local disk is faster.
        self._options = pa.ipc.IpcWriteOptions(compression="lz4" if configured_account() else None)

    def add(self, rows: pa.RecordBatch, where: dict[str, Any]) -> None:
        if self._file is None or self.chunks[-1].bytes > CHUNK_BYTES:
            self.end_chunk()
            self.chunks.append(Spooled(path=f"{self._folder}/{uuid.uuid4().hex}.arrows"))
            self._file = self.enter_context(stores.lake().create(self.chunks[-1].path))
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema, options=self._options) as writer:
            writer.write_batch(rows)
        about, data = json.dumps(where).encode(), sink.getvalue()
        self._file.write(_LENGTHS.pack(len(about), len(data)) + about)
        self._file.write(memoryview(data))
        self.chunks[-1].rows += rows.num_rows
        self.chunks[-1].bytes += len(data)

    def end_chunk(self) -> None:
        self.close()
        self._file = None


@contextmanager
def temporary_spool(target: str, run_id: str) -> Iterator[SpoolWriter]:
    """For one activity of the run that has locked `target`. A crash left any other run's there."""
    lake, folder = stores.lake(), f"lakefeed-staging/locked/{fingerprint(target)}"
    spool = SpoolWriter(own := f"{folder}/{fingerprint(run_id)}")
    for file in list(lake.list(folder)):
        if not file.path.startswith(own):  # A duplicate of this activity may be using those.
            lake.delete(file.path)
    try:
        with spool:
            yield spool
    finally:
        for chunk in spool.chunks:
            lake.delete(chunk.path)


def read_chunk(path: str) -> Iterator[tuple[pa.RecordBatch, dict[str, Any]]]:
    """Each batch, with its place in the source."""
    with stores.lake().open(path) as file:
        while lengths := file.read(_LENGTHS.size):
            about, size = _LENGTHS.unpack(lengths)
            where = json.loads(file.read(about))
            # As `bytes`, they would stay in the C heap of each thread that ever read a chunk.
            data = pa.allocate_buffer(size)
            filled = file.readinto(data)  # type: ignore[attr-defined]
            yield pa.ipc.open_stream(data[:filled]).read_next_batch(), where


def numbered_batches(paths: Iterable[str]) -> Iterator[tuple[int, int, pa.RecordBatch]]:
    """Each with its chunk's number, and its offset in the chunk."""
    for number, path in enumerate(paths):
        offset = 0
        for rows, _ in read_chunk(path):
            yield number, offset, rows
            offset += rows.num_rows


def ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items, each made in another thread while the one before is in use."""
    remaining, context = iter(items), copy_context()

    def take() -> list[T]:
        return context.run(lambda: list(islice(remaining, 1)))

    with ThreadPoolExecutor(1, "ahead") as pool:
        coming = pool.submit(take)
        while made := coming.result():
            coming = pool.submit(take)
            yield made[0]
