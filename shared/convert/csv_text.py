"""CSV as RFC 4180 has it, in UTF-8, safe to open in a spreadsheet.

Null is an empty cell and an empty string is `""`, but no row is a blank line, which most readers
skip. Cells are made a column at a time, so that a column with nothing to quote costs a few calls
and no loop.
"""

import io
import re
import zlib
from collections.abc import Iterable, Sequence
from itertools import groupby
from types import NoneType
from typing import IO, Any, NamedTuple

from pydantic import BaseModel

from shared.batching import batched
from shared.data.json_values import Number, encode, text_of
from shared.errors import PermanentError

QUOTED_FOR = '"\r\n'
"""A cell is quoted if it is empty, or holds one of these or the delimiter."""
MAY_BE_FORMULA = r"(?s)^'*[\t\r\n]*(=|[-+@].*[|(])"
"""All that `is_formula` takes and a little more, in a pattern that Arrow can run."""
START_BYTES = 64_000
"""`own_csv` looks a file up by this much of it, before it reads the rest."""

_UNQUOTED_KINDS = frozenset({int, Number, bool, NoneType})
_TEXT_KINDS = frozenset({str, NoneType})

# Quotes already in front count too, so that taking one off always gives the text back.
_FORMULA = re.compile(
    r"""'* [\t\r\n]* (?: = | [-+@] .*? (?:
        \|
      | [^\W\d][\d.]* (?: \( | \s+\(\s* (?: " | \$?[A-Z]{1,3}\$?\d ) )  # SUM(, LOG10(, SUM (A1
    ))""",
    re.VERBOSE | re.DOTALL,
)
_FORMULA_STARTS = "=+-@'\t"
_NEEDS_CARE = re.compile(r"""[",\r\n]|^[-=+@'\t]|^$""")
_NEEDS_QUOTES = re.compile(f"[{QUOTED_FOR},]|^$")
_CELL = re.compile(r'((?:"[^"]*")+|[^,\r]*)(?:,|\r\n)')


def is_formula(text: str) -> bool:
    """Whether this text is written with a `'` in front."""
    return _FORMULA.match(text) is not None


def write_csv(
    out: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[Any]], *, guard: bool = True
) -> int:
    """Write a header and rows of parsed values. Return how many formulas got a `'`."""
    cells = Cells(guard)
    out.write(cells.header(header))
    only = OnlyColumn()
    for batch in batched(rows, 500):
        columns = zip(*batch, strict=True)
        data = cells.rows((values, set(map(type, values))) for values in columns)
        out.write(only.without_blank_lines(data) if len(header) == 1 else data)
    return cells.guarded


class CsvForm(BaseModel):
    """What only its writer knows of a file."""

    delimiter: str = ","
    has_guards: bool = False
    quotes_nulls: bool = False
    """It has one column, in which `""` is a null."""
    may_spell_nulls: bool = False
    """A NULL in it may be another CSV file's word for null. Otherwise it is text."""


class WrittenCsv(io.RawIOBase):
    """Passes on what is written to it, and keeps what `own_csv` knows the file by."""

    def __init__(self, out: IO[bytes] | io.BufferedIOBase) -> None:
        self._out, self.start, self.size, self.checksum = out, b"", 0, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.start += bytes(data[: START_BYTES - len(self.start)])
        self.size += len(data)
        self.checksum = zlib.crc32(data, self.checksum)
        self._out.write(data)
        return len(data)


class OwnCsv(NamedTuple):
    file: WrittenCsv
    form: CsvForm


class Cells:
    """Makes rows of cells, and counts the formulas that it guards."""

    def __init__(self, guard: bool) -> None:
        self._guard = guard
        self.guarded = 0

    def header(self, names: Sequence[str]) -> bytes:
        line = (",".join(self._careful(names)) + "\r\n").encode() if names else b""
        return lone_name(line) if len(names) == 1 else line

    def rows(self, columns: Iterable[tuple[Sequence[Any], set[type]]]) -> bytes:
        """The lines for some columns, each given as its values and their types."""
        parts: list[Sequence[str]] = []
        for unquoted, group in groupby(columns, lambda column: column[1] <= _UNQUOTED_KINDS):
            if unquoted:
                parts.append(_unquoted(*group))
            else:
                parts += (self._text(values, kinds) for values, kinds in group)
        return join_rows(parts)

    def _text(self, values: Sequence[Any], kinds: set[type]) -> Sequence[str]:
        if not kinds <= _TEXT_KINDS:
            return self._careful(list(map(text_of, values)))
        if NoneType not in kinds:
            return values if _is_plain(values) else self._careful(values)
        if _is_plain([text for text in values if text is not None]):
            return [text or "" for text in values]
        return self._careful(values)

    def _careful(self, texts: Sequence[Any]) -> list[str]:
        changed: dict[str | None, str] = {None: ""}
        formulas = set()
        for text in filter(_NEEDS_CARE.search, set(texts) - {None}):
            cell = text
            if self._guard and is_formula(text):
                formulas.add(text)
                cell = "'" + text
            changed[text] = _quoted(cell) if _NEEDS_QUOTES.search(cell) else cell
        if formulas:
            self.guarded += sum(map(formulas.__contains__, texts))
        return list(map(changed.get, texts, texts))


def lone_name(line: bytes) -> bytes:
    """The header of one column, in quotes if a reader could take a sign in it for the delimiter."""
    return b'"%b"\r\n' % line[:-2] if re.match(rb'[^"]*[,;|\t]', line) else line


def join_rows(columns: Sequence[Sequence[str]]) -> bytes:
    return "\r\n".join(map(",".join, zip(*columns, strict=True))).encode() + b"\r\n"


def cells_by_column(rows: bytes, width: int) -> list[list[str]]:
    """The inverse of `join_rows`."""
    cells = _CELL.findall(rows.decode())
    return [cells[start::width] for start in range(width)]


class OnlyColumn:
    """The column of a file that has no other. A null is `""` there, so it can't also hold that."""

    def __init__(self) -> None:
        self.has_null = self._has_empty = False

    def note(self, *, has_null: bool, has_empty: bool) -> None:
        self.has_null |= has_null
        self._has_empty |= has_empty
        if self.has_null and self._has_empty:
            raise PermanentError(
                "The only column has both nulls and empty strings, which a CSV file of one column "
                "can't tell apart. Write Parquet instead, or add a column."
            )

    def without_blank_lines(self, rows: bytes) -> bytes:
        if not (rows.startswith(b"\r\n") or b"\r\n\r\n" in rows or b'""\r\n' in rows):
            return rows
        cells = cells_by_column(rows, 1)[0]
        self.note(has_null="" in cells, has_empty='""' in cells)
        return join_rows([[cell or '""' for cell in cells]])


def _is_plain(texts: Sequence[str]) -> bool:
    """Whether every text is its own cell. Looking for one character is quickest of all."""
    joined = "\0" + "\0".join(texts)
    if '"' in joined or "," in joined or "\n" in joined or "\r" in joined:
        return False
    for start in _FORMULA_STARTS:
        if start in joined and "\0" + start in joined:
            return False
    return all(texts)


def _unquoted(*columns: tuple[Sequence[Any], set[type]]) -> list[str]:
    """For each row, its cells of neighbouring columns of numbers: JSON spells them as CSV does."""
    if len(columns) == 1:
        text, delimiter = encode(columns[0][0]).decode()[1:-1], ","
    else:
        rows = list(zip(*(values for values, _ in columns), strict=True))
        text, delimiter = encode(rows).decode()[2:-2], "],["
    return (text.replace("null", "") if "u" in text else text).split(delimiter)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
