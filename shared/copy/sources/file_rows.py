"""What a new file has in common with a loaded one, where their names and bytes don't tell."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Literal, TypeVar

import pyarrow as pa

from shared.copy.files.file_digests import digest_of_file
from shared.copy.files.loaded_files import LoadedFile
from shared.copy.files.row_samples import short_digests
from shared.copy.files.series import deliveries_of
from shared.copy.keys import joined_keys
from shared.copy.model import Copy
from shared.copy.selection import with_added_columns
from shared.copy.sources.file_archive import Archive
from shared.copy.sources.file_formats import FileReader
from shared.copy.upserts.order_conflicts import row_digests
from shared.data.batches import visible
from shared.data.digests import Digests, digest_of
from shared.errors import NotFoundError, PermanentError
from shared.lake import File, Lake

T = TypeVar("T")

_SAMPLE_ROWS = 1000


def _share(sample: Counter[T], rows: Iterable[T]) -> Literal["most", "few"]:
    again = sample & Counter(filter(sample.__contains__, rows))
    return "most" if again.total() * 2 > sample.total() else "few"


@dataclass
class FileRows:
    """A new file that can't be read has nothing in common with any. Its load will say why."""

    copy: Copy
    lake: Lake
    archive: Archive

    def repeats(self, file: File, old: LoadedFile) -> Literal["all", "most", "few"]:
        """Of the rows of an archived file. `all` means that it begins with them, in their order."""
        if not (archived := self.archive.find(old)):
            with suppress(PermanentError, NotFoundError):
                rows = self._read(self.lake, file, file.path, short_digests)
                return _share(Counter(old.sample.split()), rows) if old.sample else "most"
            return "few"
        ends = archived, (self.lake, file)

        def digests(at: int) -> Iterator[bytes]:
            return self._read(*ends[at], file.path, lambda rows: row_digests(visible(rows)))

        with suppress(PermanentError, NotFoundError):
            with closing(digests(0)) as earlier, closing(digests(1)) as now:  # type: ignore[type-var]
                if all(a == b for a, b in islice(zip_longest(earlier, now), old.rows)):
                    return "all"
            with closing(digests(0)) as earlier:  # type: ignore[type-var]
                sample = Counter(islice(earlier, _SAMPLE_ROWS))
            return _share(sample, digests(1))
        return "few"

    def may_share_a_key(self, file: File, path: str, old: LoadedFile) -> bool:
        """If the loaded file is neither at its `path` nor in the archive, their names must tell."""
        lake, loaded = self.lake, None if old.is_gone else self.lake.stat(path)
        if loaded and loaded.version != old.version and digest_of_file(lake, loaded) != old.digest:
            loaded = None
        if not (found := (lake, loaded) if loaded else self.archive.find(old)):
            return deliveries_of(file.path) == deliveries_of(path)
        with suppress(PermanentError, NotFoundError):
            keys = Digests()
            for key in self._read(self.lake, file, file.path, self._keys):
                keys.add(key)
            return any(key in keys for key in self._read(*found, path, self._keys))
        return False

    def _keys(self, rows: pa.RecordBatch) -> Iterable[bytes]:
        keys = joined_keys(with_added_columns(rows, self.copy), self.copy.params, loosely=True)
        return map(digest_of, keys.to_pylist())

    def _read(
        self, lake: Lake, file: File, name: str, of: Callable[[pa.RecordBatch], Iterable[T]]
    ) -> Iterator[T]:
        with lake.open(file.path, file.version) as stream:
            for batch in FileReader(self.copy.params, lake, file).batches(stream, name):
                yield from of(batch.rows) if batch.rows.num_rows else ()
