"""New files that are only a second download of another."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from shared.copy.files.file_digests import digest_of_file
from shared.copy.files.loaded_files import LoadedFile
from shared.copy.files.series import original_of
from shared.lake import File, Lake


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
