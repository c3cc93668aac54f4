"""The rows of a load that share a key, found with only some of its keys in memory at a time."""

import tempfile
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

KEYS_IN_MEMORY = 500_000
_SAMPLED_EVERY = 500
_SCHEMA = pa.schema({"key": pa.binary(), "row": pa.int64()})

Keys = Callable[[], Iterable[pa.Array]]
T = TypeVar("T")


def repeated(
    batches: Callable[[], Iterable[T]], keys: Callable[[T], pa.Array]
) -> Iterator[tuple[T, pa.BooleanArray]]:
    """Each batch in which some row has another's key, with a mask of those rows."""
    if (marks := _marks(lambda: map(keys, batches()))) is None:
        return
    for batch in batches():
        size = len(keys(batch))
        chosen, marks = marks[:size], marks[size:]
        if chosen.true_count:
            yield batch, chosen


def sorted_keys(keys: Keys) -> Iterator[bytes]:
    """Each one once."""
    for _, share in _shares(keys):
        yield from share["key"].drop_null().unique().sort().to_pylist()


def _marks(keys: Keys) -> pa.BooleanArray | None:
    """For each row, whether another has its key. None if none has."""
    if rises(keys(), _is_before):
        return None
    count, marks = 0, bytearray()
    for count, share in _shares(keys):
        counts = share["key"].drop_null().value_counts()
        twice = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        if len(twice):
            marks = marks or bytearray(count)
            for row in share["row"].filter(pc.is_in(share["key"], twice)).to_pylist():
                marks[row] = 1
    if not marks:
        return None
    return pa.Array.from_buffers(pa.int8(), count, [None, pa.py_buffer(marks)]).cast(pa.bool_())


def _shares(keys: Keys) -> Iterator[tuple[int, pa.Table]]:
    """Ranges of the keys, in order. With each comes the number of rows in all."""
    count, held, sample = 0, list[pa.RecordBatch](), list[bytes]()
    for batch in _numbered(keys):
        count += batch.num_rows
        held = [*held, batch] if count <= KEYS_IN_MEMORY else []
        sampled = batch["key"].take(pa.arange(-count % _SAMPLED_EVERY, len(batch), _SAMPLED_EVERY))
        sample += sampled.drop_null().to_pylist()
    if count <= KEYS_IN_MEMORY:
        yield count, pa.Table.from_batches(held, _SCHEMA)
        return
    step = max(KEYS_IN_MEMORY // _SAMPLED_EVERY, 1)
    for share in _by_range(keys, sorted(sample)[step::step]):
        yield count, share


def _by_range(keys: Keys, edges: list[bytes]) -> Iterator[pa.Table]:
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(len(edges) + 1)]
        writers = [pa.ipc.new_stream(file, _SCHEMA) for file in files]
        for batch in _numbered(keys):
            rows = batch.drop_null().sort_by("key")
            cuts = [bisect_left(rows["key"], edge, key=lambda key: key.as_py()) for edge in edges]
            for writer, (start, end) in zip(writers, pairwise([0, *cuts, len(rows)]), strict=True):
                writer.write_batch(rows[start:end])
        for file, writer in zip(files, writers, strict=True):
            writer.close()
            file.seek(0)
            yield pa.ipc.open_stream(file).read_all()


def _numbered(keys: Keys) -> Iterator[pa.RecordBatch]:
    start = 0
    for batch in keys():
        yield pa.record_batch([batch, pa.arange(start, start + len(batch))], _SCHEMA)
        start += len(batch)


def rises(arrays: Iterable[pa.Array], in_order: Callable[..., pa.Array]) -> bool:
    last = None
    for array in arrays:
        values = pa.concat_arrays([last, array.drop_null()]) if last else array.drop_null()
        if len(values) > 1 and in_order(values[:-1], values[1:]).false_count:
            return False
        last = values[-1:]
    return True


def _is_before(one: pa.Array, other: pa.Array) -> pa.Array:
    """By length first, so that numbers in order are in order as text."""
    short, long = pc.binary_length(one), pc.binary_length(other)
    return pc.if_else(pc.equal(short, long), pc.less(one, other), pc.less(short, long))
