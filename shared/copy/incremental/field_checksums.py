"""A checksum of each of a record's fields, by which it is still known once it has lost some."""

import base64
import struct
import zlib
from collections.abc import Callable
from typing import Any

from shared.data.digests import fingerprint

_LAYOUT_ID = 6


def encode(values: dict[str, list[Any]], layout: list[str], count: int) -> list[str]:
    """For each of `count` records: which layout it has, then four bytes a field. A null is 0."""
    columns = [
        [0 if value is None else _checksum(value) for value in values[name]]
        if name in values
        else [0] * count
        for name in layout
    ]
    start, pack = id_of(layout), struct.Struct(f"<{len(layout)}I").pack
    return [start + base64.b64encode(pack(*row)).decode() for row in zip(*columns, strict=True)]


def decoder(layouts: list[list[str]]) -> Callable[[str], dict[str, int]]:
    """It gives the checksums of the fields that had a value, or none if the layout is unknown."""
    known = {id_of(layout): layout for layout in layouts}

    def decode(text: str) -> dict[str, int]:
        if (layout := known.get(text[:_LAYOUT_ID])) is None:
            return {}
        numbers = struct.unpack(f"<{len(layout)}I", base64.b64decode(text[_LAYOUT_ID:]))
        return {name: number for name, number in zip(layout, numbers, strict=True) if number}

    return decode


def _checksum(value: Any) -> int:
    """A JSON number, which comes in a tuple, is like the same digits in a CSV file."""
    return zlib.crc32(repr(value[0] if isinstance(value, tuple) else value).encode())


def id_of(layout: list[str]) -> str:
    return fingerprint(layout)[:_LAYOUT_ID]
