"""Under an upsert of each date's rows, a date that loads late undoes nothing of a later one.

Each load leaves its keys in a lake file just before it commits, and they count once it has. Both
the reading and the writing happen under the target's lock, so dates may load in any order.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shared import stores
from shared.copy.dated_targets import is_shared_by_dates, period_of
from shared.copy.files.dated_names import moment_of
from shared.copy.files.file_stores import locate_source
from shared.copy.files.order_questions import ask_for_date_order
from shared.copy.files.series import feed_of
from shared.copy.keys import joined_keys
from shared.copy.model import Copy, Load, Sink
from shared.copy.opening import Opened
from shared.copy.receipts import CONTAINER
from shared.copy.row_ranges import ranges_of
from shared.copy.sinks.sql import SqlSink
from shared.copy.sources.named_days import ends_of_any_date, is_other_source
from shared.copy.stream_state import state_of
from shared.copy.upserts.key_spellings import KeySpellings
from shared.copy.writing import SpooledChunk, wanted_rows
from shared.data.digests import fingerprint
from shared.data.settling import AmbiguousError
from shared.errors import PermanentError

_SCHEMA = pa.schema({"key": pa.binary()})


class _Dated(NamedTuple):
    folder: str
    """Of the keys of all its dates."""
    moment: str
    is_spelt: bool
    """Whether its source's path gives the moment, and not the run's date."""
    is_in_doubt: bool = False
    """Whether the moment is a number that may as well name a shop."""


class _KeyFile(NamedTuple):
    path: str
    moment: str
    stream: str
    number: int
    """Of the load that wrote it."""


class LoadKeys:
    """A key counts as its source spells it, and as the target has it. Either may vary by date."""

    def __init__(self, copy: Copy, load: Load, spellings: KeySpellings, sink: Sink) -> None:
        self._params, self._load, self._spellings, self._sink = copy.params, load, spellings, sink

    def of(self, rows: pa.RecordBatch, part: int) -> tuple[pa.Array, pa.Array]:
        spelt = joined_keys(rows, self._params)
        with suppress(AmbiguousError):  # Staging names its file.
            return spelt, self._spellings.landed(rows, part, self._caseless)
        return spelt, spelt

    @cached_property
    def _caseless(self) -> list[str]:
        return self._sink.caseless_keys(self._load) if isinstance(self._sink, SqlSink) else []


def skip_rows_of_later_dates(
    opened: Opened, chunks: Sequence[SpooledChunk], keys: LoadKeys, sink: Sink
) -> int:
    """Marks each row whose key a later date has written as skipped. Returns how many."""
    copy = opened.copy_
    if not (dated := _dated(opened)) or not (files := _key_files(dated)):
        return 0
    if _is_empty(copy, sink):
        _delete(files)
        return 0
    later = [file for file in files if file.moment > dated.moment]
    if not dated.is_spelt:
        later = [f for f in later if is_other_source(copy, date.fromisoformat(f.moment))]
    if copy.params.allow_earlier_dates or not later:
        return 0
    own = [keys.of(rows, chunk.part) for chunk in chunks for rows, _ in wanted_rows(chunk)]
    forms = [pa.chunked_array((pair[at] for pair in own), pa.binary()) for at in (0, 1)]
    is_beaten = pa.repeat(False, len(forms[0]))
    for file in later:
        if not is_beaten.false_count:
            break
        theirs = _read(file)
        shared = pc.or_(*(pc.is_in(f, theirs, skip_nulls=True) for f in forms)).combine_chunks()
        if shared.true_count and _is_committed(file, sink):
            if dated.is_in_doubt:
                other = "a loaded file with a higher number"
                raise PermanentError(ask_for_date_order("", opened.stream.source, other))
            is_beaten = pc.or_(is_beaten, shared)
    start = 0
    for chunk in chunks:  # With no watermark, none of their rows was skipped before.
        chunk.skipped = ranges_of(
            pc.indices_nonzero(is_beaten.slice(start, chunk.rows)).to_pylist()
        )
        start += chunk.rows
    return int(is_beaten.true_count)


def record_keys(
    opened: Opened, batches: Iterator[tuple[pa.RecordBatch, int]], keys: LoadKeys
) -> None:
    """`batches` are the spooled rows that the load is about to commit, each with its part."""
    if not (dated := _dated(opened)):
        return
    stream, number = opened.stream.id, opened.load.number
    path = f"{dated.folder}/{dated.moment}_{stream}_{number}"
    never_committed = (f for f in _key_files(dated) if f.stream == stream and f.number >= number)
    _delete(file for file in never_committed if file.path != path)
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with (
        stores.lake().create(path) as out,
        pa.ipc.new_stream(out, _SCHEMA, options=options) as writer,
    ):
        for spelt, landed in starmap(keys.of, batches):
            for each in (spelt, landed.filter(pc.not_equal(landed, spelt))):
                writer.write_batch(pa.record_batch([each], _SCHEMA))


def _dated(opened: Opened) -> _Dated | None:
    copy, stream, params = opened.copy_, opened.stream, opened.copy_.params
    if params.write_mode != "upsert" or params.watermark or not is_shared_by_dates(params.target):
        return None
    path = _spelt_path(copy)
    moment, may_be_id = moment_of(path, params.date_order)
    is_in_doubt = may_be_id and not params.file_order
    # A name that is used again doesn't count the deliveries.
    if may_be_id and (copy.days_moving or (is_in_doubt and opened.load.previous)):
        moment, is_in_doubt = "", False
    if moment:
        ends = [feed_of(path), *stream.ends[1:]]
    elif copy.days_moving:
        ends = ends_of_any_date(copy, stream.ends)
    else:
        return None
    period = period_of(params.target, params.run_date)
    name = fingerprint(ends, stream.section, params.key, params.partition_key, *period)
    folder = f"{CONTAINER}/dated-keys/{name}"
    return _Dated(folder, moment or str(params.run_date), bool(moment), is_in_doubt)


def _spelt_path(copy: Copy) -> str:
    """That of a source which a loop, a parameter or a person may have named for its date."""
    params = copy.params
    if copy.extension or params.file_order == "modified" or "{run_" in params.source:
        return ""
    source = params.source_address
    return locate_source(source, copy.placeholders).name if source.holds_files else ""


def _key_files(dated: _Dated) -> list[_KeyFile]:
    found = []
    for file in stores.lake().list(dated.folder):
        moment, stream, number = file.path.rpartition("/")[2].split("_")
        found.append(_KeyFile(file.path, moment, stream, int(number)))
    return found


def _is_empty(copy: Copy, sink: Sink) -> bool:
    if (address := copy.params.target_address).kind == "table":
        return not any(stores.tables().scan(copy.placeholders.in_names(address.name), page_size=1))
    return (target := sink.target()) is None or target.is_empty


def _is_committed(file: _KeyFile, sink: Sink) -> bool:
    return state_of(sink.last_commit(file.stream)).number >= file.number


def _read(file: _KeyFile) -> pa.ChunkedArray:
    with stores.lake().open(file.path) as stream:
        return pa.ipc.open_stream(stream).read_all()["key"]


def _delete(files: Iterable[_KeyFile]) -> None:
    for file in files:
        stores.lake().delete(file.path)
