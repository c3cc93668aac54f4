"""Which files a copy reads, and as what."""

from shared.copy.parameters import CopyParameters
from shared.data.text import unpacked_name

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".json", ".geojson"], "json"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    ".parquet": "parquet",
}


def is_zip(path: str) -> bool:
    return path.lower().endswith(".zip")


def format_of(path: str, params: CopyParameters, *, is_named: bool) -> str | None:
    """A .txt file is a table only if it `is_named`, and not just found beside others."""
    ending = unpacked_name(path).suffix.lower()
    is_text = is_named and (ending == ".txt" or bool(params.delimiter))
    return params.format or _FORMATS.get(ending) or ("csv" if is_text else None)


def is_readable(path: str, source: str, params: CopyParameters) -> bool:
    """A file whose ending `source` spells out is never passed over: it loads, or it fails."""
    ending = unpacked_name(path).suffix.lower()
    is_named = path == source or (bool(ending) and unpacked_name(source).suffix.lower() == ending)
    return is_named or is_zip(path) or format_of(path, params, is_named=False) is not None
