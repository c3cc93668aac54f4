"""Follow a path down to the records, and keep what their wrappers hold beside them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shared.convert.document import Read, batches, is_array, is_object, members, whole
from shared.data.error_responses import reported_error
from shared.data.finder import has_own_id
from shared.data.json_values import text_of
from shared.data.paths import ANY_KEY, Pattern, format_path, is_index, position_in
from shared.data.repeats import parse_strictly
from shared.data.survey import Survey, survey
from shared.data.wrappers import ROOT
from shared.errors import PermanentError

_EXCERPT_CHARACTERS = 200


class RecordGroup(NamedTuple):
    table: Pattern
    """Empty for the records; otherwise where one of the wrapper's other arrays is."""
    records: list[Any]
    context: dict[str, Any]
    """Columns that the records share: `_key`, `_position` and `_root.*`."""


@dataclass(frozen=True)
class _Ancestors:
    """What is known on the way down to the records."""

    keys: dict[str, Any] = field(default_factory=dict)
    plain: dict[str, Any] = field(default_factory=dict)
    repeatable: bool = True

    def within(self, name: str, key: Any) -> "_Ancestors":
        count = sum(known.startswith(name) for known in self.keys)
        return _Ancestors(self.keys | {f"{name}{count + 1}" if count else name: key}, self.plain)


class Walk:
    """One reading of a document. `read_records` parses a run of the records themselves."""

    def __init__(self, pattern: Pattern, read_records: Read) -> None:
        self._pattern, self._read_records = pattern, read_records
        self._rows = 0
        self.matches = self.nulls = 0
        """How often the path led to something, and how often to null."""
        self.error: Any = None
        """The first failure that the file, or a page of it, reports beside its records."""
        self.has_large_wrapper = False
        """Whether some records had more around them than their rows can carry."""

    def document(self, top: Any, found: Survey) -> Iterator[RecordGroup]:
        return self._wrapper(top, (), self._pattern, _Ancestors(), found)

    def lines(self, runs: Iterable[list[Any]]) -> Iterator[RecordGroup]:
        return self._elements(runs, (), self._pattern, _Ancestors())

    def _wrapper(
        self,
        value: Any,
        path: Pattern,
        rest: Pattern,
        scope: _Ancestors,
        found: Survey | None = None,
    ) -> Iterator[RecordGroup]:
        """The records inside one wrapper, each with the wrapper's plain values."""
        if not rest or not is_object(value):
            yield from self._descend(value, path, rest, scope)
            return
        is_whole_file = found is not None
        if found is None:
            value = whole(value)
            found = survey(value, rest, count=False)
        plain = {(*path, *at): member for at, member in found.plain.items()}
        if not found.repeatable or rest[0] is ANY_KEY:
            plain = {}
        named = {f"{ROOT}.{format_path(at)}": member for at, member in plain.items()}
        rows_before = self._rows
        inner = _Ancestors(scope.keys, scope.plain | named, found.repeatable)
        yield from self._descend(value, path, rest, inner)
        is_page = is_whole_file or not (path or has_own_id(value))
        if self._rows == rows_before:
            if is_page:
                _refuse_failure(found, rest)
            for at, member in plain.items():
                yield _plain_row(at, member, scope)
        elif rest[0] is not ANY_KEY:
            self.has_large_wrapper |= not found.repeatable
            if is_page and not self.error:
                self.error = reported_error([found.objects[()]], rest, has_records=True)

    def _descend(
        self, value: Any, path: Pattern, rest: Pattern, scope: _Ancestors
    ) -> Iterator[RecordGroup]:
        if is_array(value) and rest and is_index(rest[0]):
            yield from self._element(whole(value), path, rest, scope)
        elif is_array(value):
            read = parse_strictly if rest else self._read_records
            yield from self._elements(batches(value, read), path, rest, scope)
        elif not rest:
            is_missing = value is None and path[-1:] != (ANY_KEY,)
            self.nulls += is_missing
            self.matches += not is_missing
            if not is_missing:
                yield self._records([whole(value)], scope)
        elif not is_object(value):
            self.nulls += value is None
            is_carried = scope.repeatable and path and path[-1] is not ANY_KEY
            if value is not None and not is_carried:
                yield _plain_row(path, value, scope)
        else:
            yield from self._members(value, path, rest, scope)

    def _members(
        self, value: Any, path: Pattern, rest: Pattern, scope: _Ancestors
    ) -> Iterator[RecordGroup]:
        if rest[0] is ANY_KEY:
            self.matches += not value
            for key, member in members(value):
                inner = scope.within("_key", key)
                yield from self._wrapper(member, (*path, ANY_KEY), rest[1:], inner)
        else:
            for key, member in members(value):
                if key == rest[0]:
                    yield from self._descend(member, (*path, key), rest[1:], scope)
                else:
                    yield from _beside(member, (*path, key), scope)

    def _element(
        self, array: list[Any], path: Pattern, rest: Pattern, scope: _Ancestors
    ) -> Iterator[RecordGroup]:
        """The records under the one element that the path names. The others get a table."""
        at = position_in(array, rest[0])
        if at is not None:
            is_dead_end = rest[1:] and not isinstance(array[at], dict | list | None)
            if is_dead_end:
                yield _plain_row((*path, rest[0]), array[at], scope)
            else:
                yield from self._wrapper(array[at], (*path, rest[0]), rest[1:], scope)
        if others := [element for position, element in enumerate(array) if position != at]:
            yield RecordGroup((*path, "_others"), others, scope.keys)

    def _elements(
        self, runs: Iterable[list[Any]], path: Pattern, rest: Pattern, scope: _Ancestors
    ) -> Iterator[RecordGroup]:
        """An array at the end of the path holds records; one on the way holds wrappers."""
        count = 0
        for run in runs:
            if rest:
                for position, element in enumerate(run, count):
                    inner = scope.within("_position", position)
                    if is_object(element) or is_array(element):
                        yield from self._wrapper(element, path, rest, inner)
                    else:
                        yield _plain_row(path, element, inner)
            else:
                yield self._records(run, scope)
            count += len(run)
        self.matches += not rest or not count
        if not count and not rest and path[-1:] == (ANY_KEY,):
            yield self._records([{}], scope)  # An id with an empty array keeps a row.

    def _records(self, records: list[Any], scope: _Ancestors) -> RecordGroup:
        self._rows += len(records)
        return RecordGroup((), records, scope.keys | scope.plain)


def failure(error: Any) -> PermanentError:
    return PermanentError(
        f"The file reports an error in place of its records: "
        f"{(text_of(error) or '')[:_EXCERPT_CHARACTERS]}. Have it exported again or, if that is "
        "its data, set `records` to its path ($ is the whole file)."
    )


def _refuse_failure(found: Survey, rest: Pattern) -> None:
    on_the_way = (kept for path, kept in found.objects.items() if path == rest[: len(path)])
    if error := reported_error(on_the_way, rest):
        raise failure(error)


def _beside(value: Any, path: Pattern, scope: _Ancestors) -> Iterator[RecordGroup]:
    """What a wrapper holds besides its records, where their rows don't carry it."""
    if is_array(value):
        yield RecordGroup(path, [], scope.keys)
        for run in batches(value):
            yield RecordGroup(path, run, scope.keys)
    elif is_object(value) and value:
        for key, member in members(value):
            yield from _beside(member, (*path, key), scope)
    elif not scope.repeatable:
        yield _plain_row(path, value, scope)


def _plain_row(path: Pattern, value: Any, scope: _Ancestors) -> RecordGroup:
    return RecordGroup((ROOT,), [{"path": format_path(path), "value": value}], scope.keys)
