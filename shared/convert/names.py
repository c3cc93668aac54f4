"""File names for child tables, safe and distinct on Windows, macOS, Linux and Blob Storage."""

import re
from collections import Counter

from shared.convert.tables import OutputTable
from shared.data.paths import ANY_KEY
from shared.disk import folded
from shared.wording import percent_encoded

_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*%~.]|^ | $|^(?=(?:con|prn|aux|nul|com\d|lpt\d)$).',
    re.IGNORECASE,
)
_MAX_BYTES = 150


def table_names(tables: list[OutputTable]) -> dict[OutputTable, str]:
    """Each table's keys, dotted. Of two alike one gets `~2`, whichever the file has first."""
    names = dict.fromkeys(tables, "")
    uses: Counter[str] = Counter()
    for table in sorted(tables, key=lambda table: repr(table.route)):
        name = ".".join(map(_safe, table.path)).encode()[:_MAX_BYTES].decode(errors="ignore")
        uses[key := folded(name)] += 1
        names[table] = name if uses[key] == 1 else f"{name}~{uses[key]}"
    return names


def _safe(key: str | None) -> str:
    if key is ANY_KEY:
        return "_key"
    return percent_encoded(key, _UNSAFE) or "_"
