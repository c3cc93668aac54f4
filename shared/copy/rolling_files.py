"""Refusing a file that overlaps an earlier one, as an export of the last seven days does.

Rows may be equal by chance. But chance gives no run of them from one file's end into the next,
and where it gives ten rows of a sample, it gives some of those twice.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import pyarrow as pa

from shared.copy.files.loaded_files import files_in
from shared.copy.files.row_samples import END_ROWS, short_digests
from shared.copy.files.series import deliveries_of
from shared.copy.opening import Opened
from shared.copy.reading import PartRead
from shared.copy.spool import numbered_batches
from shared.errors import PermanentError

_FEWEST_IN_A_RUN, _FEWEST_SCATTERED = 3, 10
_FIRST_LOOK = END_ROWS // 2
Digests = tuple[str, ...]


def without_rolling_files(opened: Opened, reads: list[PartRead]) -> list[PartRead]:
    """One that stands alone is left out with its error. Any other fails the load."""
    params = opened.copy_.params
    is_settled = params.changed_files == "new" or "{run_" in str(params.add_columns)
    if is_settled or not any(read.facts.get("_sample") for read in reads):
        return reads
    earlier, kept = _EarlierFiles(list(params.add_columns)), []
    loaded = files_in(opened.window.memory)
    for path, old in sorted(loaded.items(), key=lambda each: each[1].place):
        earlier.add(path, tuple(old.sample.split()))
    names = {old.name for old in loaded.values() if old.rows}
    for part, read in zip(opened.plan.parts, reads, strict=True):
        path, sample = part.spec["path"], tuple(read.facts.get("_sample", "").split())
        other = read.rows and part.name not in names and earlier.overlapped(path, sample, read)
        error = other and (
            f"It repeats rows of {other}, which would be doubled. If each file repeats some of "
            "the last, give key, or give watermark and reload once. If its rows are its own, set "
            "changed_files to new."
        )
        if error and not part.stands_alone:
            raise PermanentError(f"{part}: {error}")
        kept.append(PartRead(is_whole=True, error=error) if error else read)
        earlier.add(path, sample)
    return kept


class _EarlierFiles:
    def __init__(self, added_columns: list[str]) -> None:
        self._added = added_columns
        self._samples = set[Digests]()
        self._by_series: dict[str, tuple[str, Digests]] = {}
        self._by_row: dict[str, tuple[str, Digests]] = {}
        """Like `_by_series`, it has the latest file's path and sample."""

    def add(self, path: str, sample: Digests) -> None:
        if _can_tell(sample):
            self._samples.add(sample)
            self._by_series[deliveries_of(path)] = path, sample
        if len(set(sample)) >= _FEWEST_SCATTERED:
            self._by_row |= dict.fromkeys(sample, (path, sample))

    def overlapped(self, path: str, sample: Digests, read: PartRead) -> str | None:
        if sample in self._samples:  # Another delivery, such as an unchanged stock list.
            return None
        return self._continued(path, sample) or self._repeated(sample, read)

    def _continued(self, path: str, sample: Digests) -> str | None:
        """At its end or, where the newest rows come first, at its start."""
        last, theirs = self._by_series.get(deliveries_of(path), ("", ()))
        for count in range(_FEWEST_IN_A_RUN, min(len(theirs), len(sample) - 1, END_ROWS) + 1):
            runs = (sample[:count], theirs[-count:]), (sample[-count:], theirs[:count])
            if any(own == other and _can_tell(own) for own, other in runs):
                return last
        return None

    def _repeated(self, sample: Digests, read: PartRead) -> str | None:
        """Digests are slow, so a few of the rows must first show that it is worth taking all."""
        known, is_whole = self._by_row.keys(), read.rows == len(sample)
        few = chain(sample, () if is_whole else self._digests(read, every=_FIRST_LOOK))
        if not known or known.isdisjoint(few):
            return None
        again = Counter(filter(known.__contains__, sample if is_whole else self._digests(read)))
        for path, theirs in dict.fromkeys(self._by_row[row] for row in again):
            shared = {row for row in theirs if row in again}
            is_chance = any(again[row] != theirs.count(row) for row in shared)
            if len(shared) < _FEWEST_SCATTERED or is_chance:
                continue
            if _goes_on(sample, theirs, shared) or self._has_dates(read):
                return path
        return None

    def _has_dates(self, read: PartRead) -> bool:
        """Rows without one may well come again, as a price does in each shop's list."""
        own = (column for column in read.profile.columns() if column.name not in self._added)
        return any(column.kind in ("date", "datetime") for column in own)

    def _digests(self, read: PartRead, every: int = 1) -> Iterator[str]:
        for _, _, rows in numbered_batches(chunk.path for chunk in read.chunks):
            chosen = rows.take(pa.arange(0, rows.num_rows, every))
            yield from short_digests(chosen.drop_columns(self._added))


def _goes_on(sample: Digests, theirs: Digests, shared: set[str]) -> bool:
    """Whether it has all of one end of that file, and does not itself end there."""
    ends = (theirs[-END_ROWS:], sample[-1]), (theirs[:END_ROWS], sample[0])
    return any(shared.issuperset(end) and own not in theirs for end, own in ends)


def _can_tell(run: Sequence[str]) -> bool:
    return len(set(run)) >= _FEWEST_IN_A_RUN
