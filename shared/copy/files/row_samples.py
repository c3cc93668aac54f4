"""Short digests of a file's first and last rows, by which they are known once it has gone."""

import pyarrow as pa

from shared.copy.upserts.order_conflicts import row_digests
from shared.data.batches import visible

END_ROWS = 12
_BYTES_KEPT = 4  # Each loaded file has them in the stream's state.


def sample_with(sample: list[str], rows: pa.RecordBatch) -> list[str]:
    """Of a file that goes on with `rows`."""
    if (count := rows.num_rows) > 2 * END_ROWS:
        rows = rows.take([*range(END_ROWS), *range(count - END_ROWS, count)])
    joined = sample + short_digests(rows) if count else sample
    return joined[:END_ROWS] + joined[END_ROWS:][-END_ROWS:]


def short_digests(rows: pa.RecordBatch) -> list[str]:
    return [digest[:_BYTES_KEPT].hex() for digest in row_digests(visible(rows))]
