"""Survey a wrapper: where its records could be, and which plain values it holds.

A parsed response and a streamed file get the same survey. `finder` draws the conclusions.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from shared.data.json_values import encode
from shared.data.limits import MAX_DEPTH, too_deep
from shared.data.paths import ANY_KEY, KeyPath, Pattern

KEYED_MEMBERS = 20
"""An object with this many members, all objects or all arrays, is taken to be keyed by id."""

MAX_REPEATED_BYTES = 10_000
"""Past this, a wrapper's plain values get a table instead of being repeated on every row."""

# So that an object with a million keys costs no more memory than a small one.
_KEPT = 100
SAMPLED_ELEMENTS = 20
_ALIKE = ({dict}, {list})

_Counted: TypeAlias = tuple[str, type, Counter[Pattern]]
"""A member's key, its kind, and the rows under it."""


class ArraySample(NamedTuple):
    length: int
    first: list[Any]
    """Some elements from its start."""
    of_objects: bool
    """Whether every element is an object or null, as in an empty array."""
    counted: Sequence[Counter[Pattern]] = ()
    """The rows by path inside some elements that were too large to parse."""


Opener = Callable[[Any], Any]
"""Makes an array an `ArraySample` and an object an iterator of its members; leaves the rest."""


def open_parsed(value: Any) -> Any:
    if isinstance(value, list):
        of_objects = all(each is None or isinstance(each, dict) for each in value)
        return ArraySample(len(value), value[:SAMPLED_ELEMENTS], of_objects)
    return iter(value.items()) if isinstance(value, dict) and value else value


@dataclass
class Survey:
    arrays: dict[KeyPath, int] = field(default_factory=dict)
    """The first arrays of objects, with their lengths."""
    is_keyed: bool = False
    """Whether the wrapper itself is keyed by id."""
    objects: dict[KeyPath, dict[str, Any]] = field(default_factory=dict)
    """The first members of the first objects, with arrays cut short."""
    rows: Counter[Pattern] = field(default_factory=Counter)
    """The paths that give the most rows, with an estimate of how many."""
    plain: dict[Pattern, Any] = field(default_factory=dict)
    """The values outside the records and outside arrays, if `repeatable`."""
    plain_bytes: int = 0

    @property
    def repeatable(self) -> bool:
        return self.plain_bytes <= MAX_REPEATED_BYTES

    def note_array(self, path: KeyPath, array: ArraySample) -> None:
        if array.of_objects and len(self.arrays) < _KEPT:
            self.arrays[path] = array.length


def survey(
    wrapper: Any, records: Pattern | None, opener: Opener = open_parsed, *, count: bool = True
) -> Survey:
    """Read an object through. `records`, where it is known, is left out of the plain values."""
    found = Survey()

    def visit(
        members: Iterable[tuple[str, Any]], path: KeyPath, count: bool
    ) -> Counter[Pattern] | None:
        if len(path) >= MAX_DEPTH:
            raise too_deep()
        kinds: set[type] = set()
        counted: list[_Counted] = []
        kept: dict[str, Any] = {}
        size = 0
        if len(found.objects) < _KEPT:
            found.objects[path] = kept
        for size, (key, member) in enumerate(members, 1):
            here, opened, is_early = (*path, key), opener(member), size <= _KEPT
            rows = None
            if type(opened) is ArraySample:
                member = opened.first
                found.note_array(here, opened)
                rows = _array_rows(opened) if count and is_early else None
            elif opened is not member:
                rows = visit(opened, here, count and is_early)
                member = found.objects.get(here, {})
            elif found.repeatable and not _among(here, records):
                found.plain[here] = member
                found.plain_bytes += len(encode(member)) + 1
            kinds.add(type(member))
            if is_early:
                kept[key] = member
            if rows is not None:
                counted.append((key, type(member), rows))
        found.is_keyed = size >= KEYED_MEMBERS and kinds in _ALIKE  # The top one ends last.
        return _object_rows(counted, kinds, size) if count else None

    found.rows = visit(opener(wrapper) or (), (), count) or Counter()
    return found


def rows_by_path(value: Any) -> Counter[Pattern]:
    """For the paths into a parsed value, about how many rows each gives."""
    if isinstance(value, list):
        return _array_rows(open_parsed(value))
    early = islice(value.items(), _KEPT)
    counted = [(k, type(v), rows_by_path(v)) for k, v in early if isinstance(v, list | dict)]
    return _object_rows(counted, set(map(type, value.values())), len(value))


def _object_rows(counted: list[_Counted], kinds: set[type], size: int) -> Counter[Pattern]:
    """The rows under one object: by each member's key, and by `*` if the members are alike."""
    by_key: Counter[Pattern] = Counter()
    by_any: Counter[Pattern] = Counter()
    for key, kind, rows in counted:
        by_key.update({(key, *path): count for path, count in rows.items()})
        by_any.update({(ANY_KEY, *path): count for path, count in rows.items()})
        by_any[ANY_KEY,] += kind is dict
    if kinds in _ALIKE:
        by_key.update(_scaled(by_any, size / min(size, _KEPT)))
    return _most(by_key)


def _array_rows(array: ArraySample) -> Counter[Pattern]:
    sample = array.first[:SAMPLED_ELEMENTS]
    inside: Counter[Pattern] = Counter()
    for element in sample:
        if isinstance(element, dict | list):
            inside.update(rows_by_path(element))
    for rows in array.counted:
        inside.update(rows)
    rows = _scaled(inside, array.length / max(len(sample) + len(array.counted), 1))
    rows.pop((), None)
    if array.of_objects:
        rows[()] = array.length
    return _most(rows)


def _scaled(rows: Counter[Pattern], factor: float) -> Counter[Pattern]:
    return Counter({path: round(count * factor) for path, count in rows.items()})


def _most(rows: Counter[Pattern]) -> Counter[Pattern]:
    return (
        Counter(dict(rows.most_common(SAMPLED_ELEMENTS))) if len(rows) > SAMPLED_ELEMENTS else rows
    )


def _among(path: Pattern, records: Pattern | None) -> bool:
    """Whether a plain value belongs to the records, or to what a `*` on their path matches."""
    if records is None:
        return False
    for key, wanted in zip(path, records, strict=False):
        if key != wanted:
            return wanted is ANY_KEY
    return len(path) >= len(records)
