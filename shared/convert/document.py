"""A document whose large arrays and objects stay in the stream until they are asked for.

`members`, `batches` and `whole` treat a parsed value and a `Large` one alike. A `Large` value
can be read once, and only until the next one is asked for; unread, it is passed over.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from msgspec import Raw

from shared.convert.cursor import ARRAY, OBJECT, JsonCursor, skim
from shared.data.digests import Digests, digest_of
from shared.data.json_values import encode, parse
from shared.data.paths import Pattern
from shared.data.repeats import key_twice, offset_of, parse_strictly
from shared.data.survey import SAMPLED_ELEMENTS, ArraySample, open_parsed, rows_by_path, survey

Read = Callable[[bytes], Any]


class Document:
    def __init__(self, stream: IO[bytes], encoding: str | None = None) -> None:
        self.cursor = JsonCursor(stream, encoding)

    def start(self) -> Any:
        """The first value in the stream."""
        self.cursor.rewind()
        return self.next_value()

    def next_value(self) -> Any:
        first = self.cursor.peek()
        if first not in (b"[", b"{") or self.cursor.fits():
            return self.cursor.value()
        return Large(self, ARRAY if first == b"[" else OBJECT, self.cursor.offset)


@dataclass(frozen=True)
class Large:
    document: Document
    brackets: bytes
    offset: int


def is_array(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, Large) and value.brackets == ARRAY)


def is_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, Large) and value.brackets == OBJECT)


def whole(value: Any) -> Any:
    return value.document.cursor.value() if isinstance(value, Large) else value


def batches(array: list[Any] | Large, read: Read = parse_strictly) -> Iterator[list[Any]]:
    """An array's elements, parsed, a list at a time."""
    if isinstance(array, Large):
        cursor = array.document.cursor
        for run in cursor.runs(ARRAY, read):
            yield [cursor.value()] if run is None else run
    elif array:
        yield array


def opened(value: Any) -> Any:
    """A value as a survey wants it. A large array is passed over."""
    if type(value) is not Large:
        return open_parsed(value)
    if is_object(value):
        return _distinct_members(value.document)
    first: list[Any] = []
    counted: list[Counter[Pattern]] = []

    def count(element: Any) -> None:
        if is_object(element) and len(counted) < SAMPLED_ELEMENTS:
            counted.append(survey(element, (), opened).rows)

    length, of_objects = 0, True
    for run in skim_elements(value, count):
        if not first and isinstance(run[0], Raw):
            first = [parse(bytes(element)) for element in run[:SAMPLED_ELEMENTS]]
        length += len(run)
        of_objects = of_objects and all(memoryview(element)[0] in b"{n" for element in run)
    return ArraySample(length, first, of_objects, counted)


def rows_at_start(array: list[Any] | Large) -> Counter[Pattern]:
    """The rows by path in an array's first elements. At `()` is the number of those."""
    if isinstance(array, list):
        return rows_by_path(array)
    run: list[Any] | None = next(array.document.cursor.runs(ARRAY), [])
    if run is not None:
        return rows_by_path(run)
    first = array.document.next_value()
    rows: Counter[Pattern] = survey(first, (), opened).rows if is_object(first) else Counter()
    rows[()] = 1
    return rows


def skim_elements(array: Large, on_large: Callable[[Any], object] = bool) -> Iterator[list[Any]]:
    """Pass over an array, giving the text of its elements. A large one is given as empty."""
    for run in array.document.cursor.runs(ARRAY, skim):
        if run is None:
            element = array.document.next_value()
            on_large(element)
            pass_over(element)
            run = [OBJECT if is_object(element) else ARRAY]
        yield run


def pass_over(value: Any) -> None:
    """Move past a value, unless it has been read."""
    if isinstance(value, Large) and value.document.cursor.offset == value.offset:
        for _ in skim_elements(value) if is_array(value) else members(value):
            pass


def members(value: dict[str, Any] | Large) -> Iterator[tuple[str, Any]]:
    """An object's keys and values."""
    return iter(value.items()) if isinstance(value, dict) else _members(value.document)


def _members(
    document: Document, check: Callable[[dict[str, Any]], str | None] = lambda run: None
) -> Iterator[tuple[str, Any]]:
    """`check` is shown each run of members, and gives a key that should not be there."""

    def read(data: bytes) -> Any:
        if (key := check(run := parse_strictly(data))) is not None:
            raise key_twice(key, offset_of(key, data))
        return run

    for run in document.cursor.runs(OBJECT, read):
        if run is None:
            offset = document.cursor.offset
            key, member = document.cursor.key(), document.next_value()
            if check({key: member}) is not None:
                raise key_twice(key, offset)
            yield key, member
            pass_over(member)
        else:
            yield from run.items()


def _distinct_members(document: Document) -> Iterator[tuple[str, Any]]:
    """Also refuses a key that is in two runs, unless it has the same plain value in both."""
    keys, plain = Digests(), Digests()

    def repeated(run: dict[str, Any]) -> str | None:
        digests = {key: digest_of(key.encode()) for key in run}
        values = {
            key: digest_of(encode((key, member)))
            for key, member in run.items()
            if type(member) not in (dict, list, Large)
        }
        for key, digest in digests.items():
            if digest in keys and not (key in values and values[key] in plain):
                return key
        # Only now, as the cursor reads a run again if it fails.
        for digest in digests.values():
            keys.add(digest)
        for digest in values.values():
            plain.add(digest)
        return None

    return _members(document, repeated)
