"""A folder of JSON mirrored to a folder of tables: which files count, and where each goes."""

from pathlib import PurePosixPath

from shared.data.text import unpacked_name
from shared.lake import fixed_part, matches

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".geojson"}
_OUTPUT_SUFFIXES = {".csv", ".parquet"}


def is_json_source(source: str, path: str) -> bool:
    """Whether `source` names this file, and it is named as JSON or `source` spells its ending."""
    if PurePosixPath(path).name.startswith("._"):  # What macOS puts beside each file it copies.
        return False
    suffix = unpacked_name(path).suffix.lower()
    spelt_out = source == path or (
        bool(suffix) and source.lower().removesuffix(".gz").endswith(suffix)
    )
    wanted = suffix in _JSON_SUFFIXES or (spelt_out and suffix not in _OUTPUT_SUFFIXES)
    return wanted and matches(source, path)


def target_stem(source: str, target: str, path: str) -> str:
    """Where the file at `path` goes, less its extension. Folders below `source` are kept."""
    file = unpacked_name(path)
    folder = file.parent if source == path else fixed_part(source)
    return str(PurePosixPath(target, file.relative_to(folder).with_suffix("")))
