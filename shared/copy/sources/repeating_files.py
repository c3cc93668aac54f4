"""New files that repeat another's bytes: a second download, or an export of the month to date."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from shared.copy.files.file_digests import digest_of_file
from shared.copy.files.loaded_files import LoadedFile, begins_with
from shared.copy.files.series import deliveries_of, original_of
from shared.errors import ConflictError, NotFoundError
from shared.lake import File, Lake
from shared.lake.ranges import starts_with

_FEWEST_ROWS = 3
"""Two files may start with fewer by chance."""
_START_BYTES = 65536


def second_copies(lake: Lake, files: Sequence[File], record: Mapping[str, LoadedFile]) -> set[str]:
    """Such as `sales (1).csv`, if it has the bytes of `sales.csv` or of another copy of it."""
    new = {file.path: file for file in files}
    families, copies = defaultdict[str, list[str]](list), set[str]()
    for path in sorted({*record, *new}, key=lambda p: (len(p), p)):
        families[original_of(path)].append(path)
    for original, paths in families.items():
        if len(paths) == 1 or original not in paths:
            continue
        seen = {record[path].digest for path in paths if path not in new}
        for file in (new[path] for path in paths if path in new):
            old, digest = record.get(file.path), digest_of_file(lake, file)
            if digest in seen and (old is None or old.has_left):
                copies.add(file.path)
            seen.add(digest)
    return copies


def cumulative_files(
    lake: Lake, files: Sequence[File], record: Mapping[str, LoadedFile]
) -> dict[str, str]:
    """By path, those that are the previous file of their series with more rows, and that file."""
    in_turn = sorted(record.items(), key=lambda each: each[1].place)
    last = {deliveries_of(path): old.at(path) for path, old in in_turn if old.rows}
    found = {}
    for file in (file for file in files if file.path not in record):
        before = last.get(series := deliveries_of(file.path))
        with suppress(ConflictError, NotFoundError):  # Its load will say so.
            if before and _continues(lake, file, before, record.get(before.path)):
                found[file.path] = before.path
        last[series] = file
    return found


def _continues(lake: Lake, file: File, before: File, loaded: LoadedFile | None) -> bool:
    if loaded:
        return loaded.rows >= _FEWEST_ROWS and begins_with(lake, file, loaded)
    if file.size <= before.size:
        return False
    with lake.open(file.path, file.version) as later, lake.open(before.path) as earlier:
        start = earlier.read(_START_BYTES)
        is_alike = start.count(b"\n") > _FEWEST_ROWS and later.read(len(start)) == start
        return is_alike and starts_with(later, earlier)
