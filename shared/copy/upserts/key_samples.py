"""A few keys of a load, each with a digest of its row, to compare with another load's rows."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.keys import joined_keys, shown_key
from shared.copy.parameters import CopyParameters
from shared.data.batches import visible
from shared.data.column_texts import cell_texts
from shared.data.digests import fingerprint

_SAMPLED = 100
_LONGEST_KEY = 100

Sample = dict[str, str]
"""By the key's bytes in hexadecimal."""


def sample_of_keys(params: CopyParameters, batches: Iterable[pa.RecordBatch], rows: int) -> Sample:
    """Evenly spread over its `rows`."""
    every, sample, offset = -(-rows // _SAMPLED) or 1, Sample(), 0
    for batch in batches:
        chosen = batch.take(pa.arange(min(-offset % every, len(batch)), len(batch), every))
        sample |= {k.hex(): row for k, row in _digests(params, chosen) if len(k) <= _LONGEST_KEY}
        offset += len(batch)
    return sample


def key_with_another_row(
    params: CopyParameters, batches: Iterable[pa.RecordBatch], samples: dict[str, Sample]
) -> tuple[str, str] | None:
    """The name of a sample that has another row for one of these keys, and that key."""
    theirs = {bytes.fromhex(k): (name, row) for name, s in samples.items() for k, row in s.items()}
    keys = pa.array(theirs, pa.binary())
    for batch in batches if theirs else ():
        shared = batch.filter(pc.is_in(joined_keys(batch, params), keys))
        for key, row in _digests(params, shared):
            if row != theirs[key][1]:
                return theirs[key][0], shown_key(key)
    return None


def _digests(params: CopyParameters, batch: pa.RecordBatch) -> Iterator[tuple[bytes, str]]:
    shown = visible(batch)
    texts = {f.name.lower(): cell_texts(f, shown.column(f.name)).to_pylist() for f in shown.schema}
    for at, key in enumerate(joined_keys(batch, params).to_pylist()):
        values = sorted((name, each[at]) for name, each in texts.items() if each[at] is not None)
        if key is not None:
            yield key, fingerprint(values)
