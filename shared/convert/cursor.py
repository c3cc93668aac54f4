"""Read a JSON stream of any size, a run of whole values at a time.

The parser is fast only on complete texts, so the cursor cuts the stream between two values and
parses what lies before the cut. It first guesses: the next cut probably looks like the last one
(`},{"id"`, say). A run that parses proves the guess right. Otherwise it measures the values one
by one, which is slower and always right.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any

import msgspec

from shared.data import limits
from shared.data.json_values import BrokenJsonError, encode, explain, parse
from shared.data.repeats import parse_strictly, try_lines_strictly
from shared.data.text import utf8_converter

RUN_BYTES = 48 * 1024
"""Small enough for a run's values to stay in the processor's cache."""

ARRAY, OBJECT, LINES = b"[]", b"{}", b""
"""What encloses a sequence of values."""

_SPACE = re.compile(rb"[ \t\r\n]*")
_TEXT_SPACE = re.compile(r"[ \t\r\n]*")
_RUNS_ON = re.compile(r"\w[-+.\w]", re.ASCII)  # 007 is not three numbers.
_JOINT = re.compile(rb',\s*(?:\{\s*"[^"]{0,40}"|["\[])?')
_TOO_SOON = "the file ends too soon"
_LONGEST_TOKEN = 16  # An error this close to the end of a window may be only the window's fault.

# Finds where a value ends, and keeps nothing of it.
_measure = json.JSONDecoder(object_pairs_hook=bool, parse_int=bool, parse_float=bool).raw_decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def skim(data: bytes) -> list[msgspec.Raw]:
    """An array's elements, unparsed: several times quicker than `parse`."""
    try:
        return _split_array(data)
    except (ValueError, RecursionError):
        # `parse` reads NaN, or else says what is wrong and where.
        return [msgspec.Raw(encode(element)) for element in parse(data)]


class JsonCursor:
    """A position in a seekable stream of JSON, seen as UTF-8."""

    def __init__(self, stream: IO[bytes], encoding: str | None = None) -> None:
        self._stream, self._encoding = stream, encoding
        self._open()

    def _open(self) -> None:
        head = self._stream.read(max(RUN_BYTES, 4))
        self._as_utf8 = utf8_converter(head, self._encoding)
        self._start = 0  # The offset of the buffer's first byte.
        self._at = 0  # The position in the buffer.
        self._ended = False
        self._buffer = self._as_utf8(head).removeprefix(codecs.BOM_UTF8)

    @property
    def offset(self) -> int:
        return self._start + self._at

    def rewind(self) -> None:
        """Go back to the start. A small file is still in the buffer, and is not read again."""
        self._at = 0
        if self._start:
            self._stream.seek(0)
            self._open()

    def peek(self) -> bytes:
        """Pass over white space and return the next byte, or nothing at the end."""
        while True:
            self._at = _end_of(_SPACE.match(self._buffer, self._at))
            if self._at < len(self._buffer) or not self.window(RUN_BYTES):
                return self._buffer[self._at : self._at + 1]

    def window(self, size: int) -> bytes:
        """The next `size` bytes, or all that are left, without moving."""
        while len(self._buffer) - self._at < size and not self._ended:
            more = self._stream.read(max(size, 4 * RUN_BYTES))
            self._ended = not more
            if more := self._as_utf8(more):
                self._buffer = self._buffer[self._at :] + more
                self._start, self._at = self.offset, 0
        return self._buffer[self._at : self._at + size]

    def fits(self) -> bool:
        """Whether the next value is small enough to parse in one go."""
        return bool(self._ends(RUN_BYTES, LINES, most=1))

    def value(self) -> Any:
        """Parse the next value whole."""
        self.peek()
        size = RUN_BYTES
        while not (ends := self._ends(size, LINES, most=1)):
            if size > limits.MAX_RECORD_BYTES:
                raise limits.too_large()
            size = min(4 * size, limits.MAX_RECORD_BYTES + _LONGEST_TOKEN)
        return self._take(ends[0], b"", parse_strictly)

    def key(self) -> str:
        """Read a member's key and its colon."""
        if self.peek() != b'"':
            raise self._unexpected("a key in double quotes")
        key: str = self.value()
        self._expect(b":")
        return key

    def runs(self, brackets: bytes, read: Callable[[bytes], Any] = parse_strictly) -> Iterator[Any]:
        """The array or object here, as a series of smaller ones.

        None stands for an element or member too large for a run. The cursor is then at its
        start, and the caller must read it.
        """
        opening, closing = brackets[:1], brackets[1:]
        self._expect(opening)
        joint = b""
        more = self.peek() != closing
        while more:
            self.peek()
            run = self._guess(joint, brackets, read) if joint else None
            if run is None and (ends := self._ends(RUN_BYTES, brackets)):
                run = self._take(ends[-1], brackets, read)
                joint = self._joint()
            yield run
            if more := self.peek() != closing:
                self._expect(b",", f"',' or '{closing.decode()}'")
        self._at += 1

    def lines(self, read: Callable[[bytes], Any] = try_lines_strictly) -> Iterator[list[Any]]:
        """The values from here to the end, in runs. One may span lines, or share a line."""
        while self.peek():
            window = self.window(RUN_BYTES)
            cut = max(window.rfind(b"\n"), 0)
            run = read(window[:cut])
            if run:
                self._at += cut
                yield run
            else:
                ends = self._ends(RUN_BYTES, LINES)
                sizes = [end - start for start, end in zip([0, *ends], ends, strict=False)]
                yield [self._take(size, b"", parse_strictly) for size in sizes] or [self.value()]

    def expect_end(self) -> None:
        if self.peek():
            raise self._unexpected("the end of the file")

    def locate(self, error: BrokenJsonError) -> BrokenJsonError:
        """The same error with a line and a column, which are counted only when needed."""
        self.rewind()
        line = column = 1
        while passed := self.window(min(RUN_BYTES, error.offset - self.offset)):
            self._at += len(passed)
            _, newline, last = passed.rpartition(b"\n")
            line += passed.count(b"\n")
            column = (1 if newline else column) + len(last.decode(errors="ignore"))
        return BrokenJsonError(error.reason, error.offset, f"line {line:,}, column {column:,}")

    def _guess(self, joint: bytes, brackets: bytes, read: Callable[[bytes], Any]) -> Any:
        cut = self.window(RUN_BYTES).rfind(joint)
        try:
            return self._take(cut + joint.index(b","), brackets, read) if cut > 0 else None
        except BrokenJsonError:
            return None

    def _joint(self) -> bytes:
        """The bytes around the comma here, as far as they are likely to be the same next time."""
        found = _JOINT.match(self._buffer, self._at)
        before = self._buffer[self._at - 1 : self._at]
        return (before if before in b'}]"' else b"") + found[0] if found else b""

    def _take(self, size: int, brackets: bytes, read: Callable[[bytes], Any]) -> Any:
        opening, closing = brackets[:1], brackets[1:]
        text = memoryview(self._buffer)[self._at : self._at + size]
        try:
            value = read(b"".join((opening, text, closing)))
        except BrokenJsonError as error:
            offset = self.offset + error.offset - len(opening)
            raise BrokenJsonError(error.reason, offset) from None
        self._at += size
        return value

    def _ends(self, size: int, brackets: bytes, most: int | None = None) -> list[int]:
        """Where each whole value, element or member ends within the next `size` bytes."""
        text = self.window(size).decode("latin-1")  # So that a character is a byte.
        is_all = len(text) < size
        sure = len(text) if is_all else len(text) - _LONGEST_TOKEN
        ends: list[int] = []
        try:
            for end in islice(_value_ends(text, brackets), most):
                if end <= sure:
                    ends.append(end)
        except RecursionError:
            raise limits.too_deep() from None
        except json.JSONDecodeError as error:
            cut_short = error.pos >= sure or error.msg.startswith("Unterminated")
            if is_all or not cut_short:
                raise self._broken(_TOO_SOON if cut_short else error.msg, error.pos) from None
        return ends

    def _expect(self, byte: bytes, wanted: str = "") -> None:
        if self.peek() != byte:
            raise self._unexpected(wanted or f"'{byte.decode()}'")
        self._at += 1

    def _unexpected(self, wanted: str) -> BrokenJsonError:
        return self._broken(f"expecting {wanted}" if self.peek() else _TOO_SOON)

    def _broken(self, reason: str, ahead: int = 0) -> BrokenJsonError:
        at = self._at + ahead
        return BrokenJsonError(
            explain(reason, self._buffer[:at], self._buffer[at:]), self._start + at
        )


def _value_ends(text: str, brackets: bytes) -> Iterator[int]:
    at = 0
    while True:
        if brackets == OBJECT:
            if not text.startswith('"', at):
                raise json.JSONDecodeError("Expecting a key in double quotes", text, at)
            at = _after_space(text, _measure(text, at)[1])
            if not text.startswith(":", at):
                raise json.JSONDecodeError("Expecting ':'", text, at)
            at = _after_space(text, at + 1)
        at = _measure(text, at)[1]
        if _RUNS_ON.match(text, at - 1):
            raise json.JSONDecodeError("Invalid number or word", text, at)
        yield at
        at = _after_space(text, at)
        if brackets != LINES:
            if not text.startswith(",", at):
                return
            at = _after_space(text, at + 1)
        elif at == len(text):
            return


def _after_space(text: str, at: int) -> int:
    return _end_of(_TEXT_SPACE.match(text, at))


def _end_of(match: re.Match[Any] | None) -> int:
    assert match  # The pattern matches the empty string.
    return match.end()
