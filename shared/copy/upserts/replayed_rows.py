"""Table Storage shows each write, so files that are read again must not replay a key's old rows."""

from functools import partial

import pyarrow as pa

from shared.copy.opening import Opened
from shared.copy.row_ranges import ranges_of, rows_in
from shared.copy.spool import numbered_batches
from shared.copy.upserts.older_versions import outranked
from shared.copy.upserts.partial_upserts import writes_as_it_goes
from shared.copy.writing import SpooledChunk


def skip_replayed_rows(opened: Opened, chunks: list[SpooledChunk]) -> None:
    params, loaded = opened.copy_.params, opened.state.memory.get("files", {})
    is_again = any(part.spec.get("path") in loaded for part in opened.plan.parts)
    # With allow_rejects, an earlier row stands in for a later one that is rejected.
    if params.watermark or params.allow_rejects or not writes_as_it_goes(opened.copy_):
        return
    if is_again and len(chunks) > 1:
        skipped = [rows_in(chunk.skipped) for chunk in chunks]
        batches = partial(numbered_batches, [chunk.path for chunk in chunks])
        for number, at in outranked(batches, params, lambda n, rows: pa.repeat(n, len(rows))):
            skipped[number].append(at)
        for chunk, rows in zip(chunks, skipped, strict=True):
            chunk.skipped = ranges_of(rows)
