"""Reading text in a dialect that is stated: nothing is detected, trimmed or left out.

It has the blocks of `blocks`, and `regular` parses those in which the dialect makes no difference.
Only the cutting of the others is not that of `rows`, whose csv module can't read a delimiter of
several characters, a row end of the user's own, or an escape that protects only some characters.
Here a row with text after its closing quote is just one bad row, and rows are counted, not lines.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, NamedTuple

import pyarrow as pa

from shared.csvfile.batches import LeftOut, text_columns
from shared.csvfile.blocks import lines_of, read_blocks
from shared.csvfile.regular import parse_cells
from shared.data.limits import MAX_RECORD_BYTES
from shared.errors import PermanentError

BLOCK_BYTES = 2_000_000


class Dialect(NamedTuple):
    delimiter: str
    """Of any length. Empty makes each row one cell."""
    row_end: str
    """Empty reads CRLF, CR or LF, and writes CRLF."""
    quote: str
    escape: str
    """Inside quotes it protects a quote or itself. With no quote, it protects delimiters."""


def read_stated(
    stream: IO[bytes], dialect: Dialect, encoding: str | None = None, skip_lines: int = 0
) -> Iterator[tuple[list[pa.Array], list[LeftOut]]]:
    """Blocks of columns, as many as the first row has. Only lines with text count as skipped."""
    parser, rest = _Parser(dialect, skip_lines), ""
    for block in chain(read_blocks(stream, encoding, BLOCK_BYTES), [b""]):
        if block and not rest and (columns := parser.regular(block)):
            yield columns, []
            continue
        rows, bad, rest = parser.rows(rest + "".join(lines_of([block])), is_last=not block)
        if len(rest) > MAX_RECORD_BYTES:
            raise parser.unclosed()
        if parser.width and (rows or bad):
            yield text_columns(rows, parser.width), bad


class _Parser:
    def __init__(self, dialect: Dialect, skip_lines: int) -> None:
        self._dialect, self._to_skip, self.width, self._count = dialect, skip_lines, 0, 0
        delimiter, row_end, quote, escape = map(re.escape, dialect)
        self._end = end = row_end or r"\r\n|\r|\n"
        stop = f"{delimiter}|{end}" if delimiter else end
        firsts = re.escape(dialect.delimiter[:1] + (dialect.row_end[:1] or "\r\n"))
        if quote:
            escape = escape or quote
            pair = f"{escape}[{quote}{escape}]|{quote}{quote}"
            quoted = f"(?:{quote}((?:[^{quote}{escape}]++|{pair}|[^{quote}])*+){quote})?+"
            plain = f"[^{firsts}]++|(?!{stop})."
        else:
            pair = f"{escape}(?:{escape}|{stop})" if escape else "(?!)"
            quoted, plain = "((?!))?", f"[^{firsts}{escape}]++|{pair}|(?!{stop})."
        after = f"(?:({end})|({delimiter or '(?!)'})|\\Z)"
        self._cell = re.compile(f"{quoted}((?:{plain})*+){after}", re.DOTALL)
        self._pair = re.compile(pair)

    def regular(self, block: bytes) -> list[pa.Array] | None:
        """Arrow reads a block in which the dialect makes no difference."""
        delimiter, row_end, quote, escape = self._dialect
        if self._to_skip or len(delimiter) != 1 or quote not in ('"', ""):
            return None
        special = {escape, '"' * (not quote)} - {quote, ""}
        returns = block.count(b"\r")
        has_ends = {"": True, "\n": not returns, "\r\n": returns == block.count(b"\n")}
        if not has_ends.get(row_end) or any(mark.encode() in block for mark in special):
            return None
        if re.search(rb"(?:\A|\n)\r?\n|\r(?!\n)", block):
            return None
        width = self.width or block.count(delimiter.encode(), 0, block.find(b"\n")) + 1
        if (columns := parse_cells(block, delimiter, width)) is None:
            return None
        self.width, self._count = width, self._count + len(columns[0])
        return [column.fill_null("") for column in columns]

    def rows(self, text: str, *, is_last: bool) -> tuple[list[list[str]], list[LeftOut], str]:
        """The good rows, the bad ones, and the start of a row that the next block ends."""
        rows, bad, start = [], [], self._skipped(text)
        while start < len(text) and not self._to_skip:
            if (found := self._row(text, start, is_last)) is None:
                break
            cells, fault, end = found
            line, start = text[start:end].rstrip("\r\n"), end
            if cells == [""] and not line.removesuffix(self._dialect.row_end) and self.width != 1:
                continue
            self._count += 1
            if fault and not self.width:
                raise PermanentError(f"The first row can't be read. {fault}")
            self.width = self.width or len(cells)
            if len(cells) != self.width:
                fault = fault or f"It has {len(cells)} columns, and the first row has {self.width}."
            if fault:
                bad.append(LeftOut(self._count, line, fault))
            else:
                rows.append(cells)
        return rows, bad, text[start:]

    def unclosed(self) -> PermanentError:
        return PermanentError(
            f"Row {self._count + 1:,} has a quote that is never closed. Check the file, and the "
            "quote and escape characters."
        )

    def _skipped(self, text: str) -> int:
        start = 0
        for end in re.finditer(self._end, text) if self._to_skip else ():
            self._to_skip -= end.start() > start
            start = end.end()
            if not self._to_skip:
                break
        return start

    def _row(self, text: str, at: int, is_last: bool) -> tuple[list[str], str, int] | None:
        cells, fault, (_, _, quote, escape) = [], "", self._dialect
        while found := self._cell.match(text, at):
            quoted, cell, row_end, delimiter = found.groups()
            if quoted is None and quote and cell.startswith(quote):
                if is_last:
                    raise self.unclosed()
                break
            if quoted is not None and cell:
                fault = "It has text after a closing quote. Check the escape character."
            if quoted is not None or not quote:
                cell = cell if quoted is None else quoted
                if (quote and quote in cell) or (escape and escape in cell):
                    cell = self._pair.sub(lambda pair: pair[0][1:], cell)
            cells.append(cell)
            at = found.end()
            if delimiter is None:
                return (cells, fault, at) if row_end or is_last else None
        return None
