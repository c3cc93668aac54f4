"""Refusing a file that overlaps an earlier one, as an export of the last seven days does.

Rows may be equal by chance, so it takes a run of them: those that the earlier file ends with,
followed by more, or, where the newest rows come first, those that it starts with, after others.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import pyarrow as pa

from shared.copy.files.loaded_files import files_in
from shared.copy.files.row_samples import END_ROWS, short_digests
from shared.copy.files.series import deliveries_of
from shared.copy.opening import Opened
from shared.copy.reading import PartRead
from shared.copy.spool import numbered_batches
from shared.errors import PermanentError

_FEWEST_ROWS = 3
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
        self._latest: dict[str, tuple[str, Digests]] = {}
        self._starts: dict[Digests, str] = {}
        self._ends: dict[Digests, str] = {}
        self._rows: set[str] = set()
        self._samples: set[Digests] = set()

    def add(self, path: str, sample: Digests) -> None:
        if _can_tell(sample):
            self._latest[deliveries_of(path)] = path, sample
            self._samples.add(sample)
        if len(sample) >= END_ROWS:
            self._starts[sample[:END_ROWS]] = self._ends[sample[-END_ROWS:]] = path
            self._rows.update(sample)

    def overlapped(self, path: str, sample: Digests, read: PartRead) -> str | None:
        """A short run counts only with the last file of its series, or chance would find one."""
        if sample in self._samples:  # Another delivery, such as an unchanged stock list.
            return None
        last, theirs = self._latest.get(deliveries_of(path), ("", ()))
        for count in range(_FEWEST_ROWS, min(len(theirs), len(sample) - 1, END_ROWS) + 1):
            runs = (sample[:count], theirs[-count:]), (sample[-count:], theirs[:count])
            if any(own == other and _can_tell(own) for own, other in runs):
                return last
        return self._long_run(read) if self._may_have_a_long_run(sample, read) else None

    def _may_have_a_long_run(self, sample: Digests, read: PartRead) -> bool:
        """Digests are slow, and any such run has one of every twelfth row."""
        if not self._rows or read.rows == len(sample):
            return not self._rows.isdisjoint(sample)
        return not self._rows.isdisjoint(self._digests(read, every=END_ROWS))

    def _long_run(self, read: PartRead) -> str | None:
        recent = deque[str](maxlen=END_ROWS)
        for count, digest in enumerate(self._digests(read), 1):
            recent.append(digest)
            if digest in self._rows and _can_tell(run := tuple(recent)):
                if count < read.rows and run in self._ends:
                    return self._ends[run]
                if count > END_ROWS and run in self._starts:
                    return self._starts[run]
        return None

    def _digests(self, read: PartRead, every: int = 1) -> Iterator[str]:
        before = 0
        for _, _, rows in numbered_batches(chunk.path for chunk in read.chunks):
            chosen = rows.take(pa.arange(-before % every, rows.num_rows, every))
            yield from short_digests(chosen.drop_columns(self._added))
            before += rows.num_rows


def _can_tell(run: Sequence[str]) -> bool:
    return len(set(run)) >= _FEWEST_ROWS
