"""A CSV file as blocks of whole lines in UTF-8, for a parser that takes many rows at once."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import IO

from shared.csvfile.rows import END_OF_FILE
from shared.data.limits import MAX_RECORD_BYTES, LimitError
from shared.data.text import not_in_encoding, utf8_converter

_LINES_IN_A_CELL = 200


def read_blocks(stream: IO[bytes], encoding: str | None, size: int) -> Iterator[bytes]:
    """From the start of a seekable stream. A block nearly always ends where a row does."""
    stream.seek(0)
    piece = stream.read(max(size, 4))
    convert = utf8_converter(piece, encoding)
    rest = convert(piece).removeprefix(codecs.BOM_UTF8)
    while piece := stream.read(size):
        if cut := _last_row_end(rest):
            yield rest[:cut]
        elif len(rest) > MAX_RECORD_BYTES:
            raise LimitError(
                f"A line is longer than {MAX_RECORD_BYTES // 1_000_000} MB. If the file is not "
                "CSV, set `format`."
            )
        rest = rest[cut:] + convert(piece)
    if rest := (rest + convert(b"")).rstrip(END_OF_FILE.encode()):
        yield rest


def lines_of(blocks: Iterable[bytes]) -> Iterator[str]:
    for block in blocks:
        try:
            yield from io.TextIOWrapper(io.BytesIO(block), "utf-8", newline="")
        except UnicodeError:
            raise not_in_encoding("utf-8") from None


def after_lines(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    """The blocks without their first `count` lines."""
    for block in blocks:
        start, lines = 0, lines_of([block])
        while count and (line := next(lines, None)):
            start, count = start + len(line.encode()), count - 1
        if start < len(block):
            yield block[start:]


def _last_row_end(data: bytes) -> int:
    """The last line end that no quote leaves open, or else the last of all. 0 if there is none."""
    last = cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
    quotes = data.count(b'"', 0, cut) if b'"' in data else 0
    for _ in range(_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return cut or last
        cut, end = data.rfind(b"\n", 0, cut - 1) + 1, cut
        quotes -= data.count(b'"', cut, end)
    return last
