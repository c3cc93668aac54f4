"""JSON records that are arrays, of which the first names the columns."""

import re
from collections.abc import Iterator
from typing import Any

from shared.errors import PermanentError

_NOT_A_NAME = re.compile(r"\s*$|[-+$.(]?\d")


def is_header(rows: list[Any]) -> bool:
    """Whether the first of some arrays names the columns of the rest: [["NAME"], ["Ash"]]."""
    names = rows[0] if rows else None
    if not (isinstance(names, list) and names and all(isinstance(n, str) for n in names)):
        return False
    if len(set(names)) < len(names) or any(map(_NOT_A_NAME.match, names)):
        return False
    return all(
        isinstance(row, list) and len(row) == len(names) and not any(map(_same, names, row))
        for row in rows[1:2]
    )


def _same(name: str, value: Any) -> bool:
    return isinstance(value, str) and name == value


def under_header(names: list[str], rows: list[Any], first: int = 2) -> Iterator[dict[str, Any]]:
    """Arrays as records. `first` is the number of the first row, where the header's is 1."""
    for number, row in enumerate(rows, first):
        if not isinstance(row, list) or len(row) > len(names):
            raise PermanentError(
                f"Row {number:,} doesn't fit the {len(names)} names in the first row. If that "
                "row is no header, set `records` to $."
            )
        yield dict(zip(names, row, strict=False))
