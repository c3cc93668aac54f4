"""Whether a CSV file stops in the middle of a line, in a store that can't show an open writer."""

import re
from functools import lru_cache

from shared import settings
from shared.errors import ConflictError, NotFoundError, PermanentError
from shared.lake.base import LONGEST_STALL_SECONDS, File, Lake, quiet_in

SETTING = "CSV_LAST_LINE_BREAK"

_BUFFER_BYTES = 4096  # Buffers and upload blocks are multiples of this.
_END_BYTES = 65536
_FEWEST_ROWS, _MOST_ROWS = 3, 200


def stops_mid_line(lake: Lake, file: File) -> str | None:
    """For a listing: the sign and its remedy, for a recent file that does or may."""
    if not (is_named_csv(file.path) and _is_recent(file)):
        return None
    try:
        return _sign(lake, file)
    except (ConflictError, NotFoundError):
        return "It has changed since it was listed."


def check_last_line(lake: Lake, file: File) -> None:
    """For a reader of CSV: refuse the files that a listing can't afford or can't know to check."""
    was_checked = is_named_csv(file.path) and _is_recent(file)
    is_packed = file.path.lower().endswith((".gz", ".zip"))
    if not (was_checked or is_packed) and (sign := _sign(lake, file)):
        raise PermanentError(f"{sign} Otherwise, run again once all of it has been sent.")


def is_named_csv(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv", ".txt"))


def _is_recent(file: File) -> bool:
    return bool(quiet_in(file, LONGEST_STALL_SECONDS))


def _sign(lake: Lake, file: File) -> str | None:
    is_optional = (settings.get(SETTING) or "").lower() == "optional"
    if not (file.size and lake.hides_writer(file)) or (is_optional and not _is_recent(file)):
        return None
    is_whole = _ends_whole(lake, file)
    remedy = f"If its sender ends whole files so, add the setting {SETTING}=optional."
    if is_whole is False and _is_recent(file):
        return "It seems to stop in the middle of a line. If it is whole, end that line."
    if is_whole is False:
        return f"It seems to have broken off in the middle of a line. {remedy}"
    if is_whole is None and _is_recent(file) and not is_optional:
        return (
            "It has no line break at its end, so its upload may have stalled in the middle of a "
            f"line. {remedy}"
        )
    return None


@lru_cache(maxsize=100_000)  # Each run lists the day's files again.
def _ends_whole(lake: Lake, file: File) -> bool | None:
    """None if its bytes don't tell."""
    with lake.open(file.path, file.version) as stream:
        stream.seek(max(file.size - _END_BYTES, 0))
        end = stream.read().replace(b"\0", b"")  # The zeros are UTF-16's.
    if end.endswith((b"\n", b"\r", b"\x1a")):
        return True
    if file.size % _BUFFER_BYTES == 0:
        return False
    rows = end.splitlines()[1:]  # The first line is the header, or only part of a line.
    is_a_marker = not rows and file.path.lower().endswith(".txt")  # Such as done.txt.
    return is_a_marker or end.endswith(b'"') or _is_last_cell_whole(rows[-_MOST_ROWS:])


def _is_last_cell_whole(rows: list[bytes]) -> bool | None:
    """Under 80.50, 3.25 and 100.00, 1250.00 is and 12 is not. A word or an integer can't tell."""
    if len(rows) <= _FEWEST_ROWS:
        return None
    delimiter = next((d for d in (b"\t", b";", b"|") if all(d in row for row in rows)), b",")
    *above, last = (_digit_pattern(row.rpartition(delimiter)[2].strip(b'"')) for row in rows)
    usual = list(filter(None, above))
    if len(usual) < _FEWEST_ROWS or len(set(usual)) > 1:
        return None
    if last == usual[0]:
        return True if last[1:].endswith(b"9") else None
    return False if last not in above and usual[0].startswith(last) else None


def _digit_pattern(cell: bytes) -> bytes:
    """-1250.00 is 9.99, and 2026-03-01 is 9-99-99: only a leading number may vary in length."""
    digits = re.sub(rb"\d", b"9", re.sub(rb"^-?\d+", b"9", cell))
    return re.sub(rb"[^\d.,:/-]+", b"a", digits)
