"""Whether a CSV file stops in the middle of a line, in a store that can't show an open writer.

Many finished files lack their last line end, so it takes a second sign.
"""

import re

from shared.errors import ConflictError, NotFoundError
from shared.lake.base import LONGEST_STALL_SECONDS, File, Lake, quiet_in

_BUFFER_BYTES = 4096  # Buffers and upload blocks are multiples of this.
_END_BYTES = 65536
_FEWEST_ROWS, _MOST_ROWS = 3, 200
_MOST_REMEMBERED = 100_000

_seen_whole: set[tuple[str, File]] = set()  # Each run lists the day's files again.


def stops_mid_line(lake: Lake, file: File) -> bool:
    is_csv = file.path.lower().endswith((".csv", ".tsv", ".txt"))
    if not (is_csv and file.size and quiet_in(file, LONGEST_STALL_SECONDS)):
        return False
    try:
        if (lake.address, file) not in _seen_whole and _looks_cut(lake, file):
            return True
    except (ConflictError, NotFoundError):  # It has changed since it was listed.
        return True
    if len(_seen_whole) > _MOST_REMEMBERED:
        _seen_whole.clear()
    _seen_whole.add((lake.address, file))
    return False


def _looks_cut(lake: Lake, file: File) -> bool:
    with lake.open(file.path, file.version) as stream:
        stream.seek(max(file.size - _END_BYTES, 0))
        end = stream.read().replace(b"\0", b"")  # The zeros are UTF-16's.
    if end.endswith((b"\n", b"\r", b"\x1a")):
        return False
    # The first line is the header, or only part of a line.
    return file.size % _BUFFER_BYTES == 0 or _is_last_cell_cut(end.splitlines()[1:][-_MOST_ROWS:])


def _is_last_cell_cut(lines: list[bytes]) -> bool:
    """As 12 is, under 1250.00, 80.50 and 3.25."""
    if len(lines) <= _FEWEST_ROWS or lines[-1].endswith(b'"'):
        return False
    delimiter = next((d for d in (b"\t", b";", b"|") if all(d in line for line in lines)), b",")
    *above, last = (_shape(line.rpartition(delimiter)[2].strip(b'"')) for line in lines)
    values = list(filter(None, above))
    is_regular = len(values) >= _FEWEST_ROWS and len(set(values)) == 1
    return is_regular and last not in above and values[0].startswith(last)


def _shape(cell: bytes) -> bytes:
    """-1250.00 is 9.99, and 2026-03-01 is 9-99-99."""
    digits = re.sub(rb"\d", b"9", re.sub(rb"^-?\d+", b"9", cell))
    return re.sub(rb"[^\d.,:/-]+", b"a", digits)
