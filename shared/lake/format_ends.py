"""Whether a file's bytes show that it has the end which its format calls for."""

import gzip
import re
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO
from xml.parsers import expat

_CLOSING_MARKS = {b"%PDF-": b"%%EOF", b"PAR1": b"PAR1", b"PK\x03\x04": b"PK\x05\x06"}
"""By a format's first bytes. Workbooks are zip files."""
_END_BYTES = 66_000  # A zip file may end in a long comment.
_BLOCK_BYTES = 1_000_000
_ESCAPE = re.compile(rb"(?s)\\.")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def lacks_its_end(stream: IO[bytes], size: int, kind: str) -> bool:
    """`kind` is gz, json or xml where a name says so. A format that we don't know lacks nothing."""
    start = stream.read(8)
    for opening, closing in _CLOSING_MARKS.items():
        if start.startswith(opening):
            stream.seek(max(size - _END_BYTES, len(start)))
            return closing not in stream.read()
    stream.seek(0)
    try:
        if kind == "gz" or start.startswith(b"\x1f\x8b"):
            for _ in _blocks(gzip.GzipFile(fileobj=stream, mode="rb")):
                pass
        elif kind == "xml":
            expat.ParserCreate().ParseFile(stream)
        elif kind == "json":
            return not _is_one_closed_value(stream)
    except (gzip.BadGzipFile, EOFError, zlib.error, expat.ExpatError, ValueError, LookupError):
        return True
    return False


def _is_one_closed_value(stream: IO[bytes]) -> bool:
    """Several values are JSON Lines, which more may follow."""
    depth, closed, is_in_text, escape = 0, 0, False, b""
    for block in _blocks(stream):
        plain = _ESCAPE.sub(b"", escape + block.replace(b"\0", b""))  # The zeros are UTF-16's.
        escape, parts = b"\\" * plain.endswith(b"\\"), plain.split(b'"')
        for bracket in b"".join(parts[is_in_text::2]).translate(None, _NOT_BRACKETS):
            depth += 1 if bracket in b"[{" else -1
            closed += not depth
        is_in_text ^= len(parts) % 2 == 0
    return (depth, closed) == (0, 1)


def _blocks(stream: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return iter(partial(stream.read, _BLOCK_BYTES), b"")
