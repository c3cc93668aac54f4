"""What a file's name says of its format and its packing."""

from pathlib import PurePosixPath

FORMATS = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".json", ".geojson"], "json"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    ".parquet": "parquet",
}


def is_gzip(path: str) -> bool:
    return path.lower().endswith(".gz")


def is_zip(path: str) -> bool:
    return path.lower().endswith(".zip")


def is_packed(path: str) -> bool:
    return is_gzip(path) or is_zip(path)


def unpacked_name(path: str) -> PurePosixPath:
    """`a/orders.json` for `a/orders.json.gz`."""
    file = PurePosixPath(path)
    return file.with_suffix("") if is_gzip(path) else file


def ending_of(path: str) -> str:
    """`.json` for `a/orders.JSON.gz`."""
    return unpacked_name(path).suffix.lower()


def is_lines_name(path: str) -> bool:
    """Whether a file is named as JSON Lines."""
    return FORMATS.get(ending_of(path)) == "jsonl"
