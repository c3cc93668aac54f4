"""Keeps calls in order when an element is late: corrected, inserted, or no longer refused.

A late element is called in one transaction with the calls for its key that should have followed
it, from its own file and from files that were loaded after it. Those are made a second time.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, pairwise
from operator import attrgetter
from posixpath import dirname
from typing import NamedTuple

from shared import stores
from shared.copy.files.dated_names import DatedNames, has_date
from shared.copy.files.loaded_files import ChangedFiles
from shared.copy.files.order_questions import ask_for_date_order
from shared.copy.files.source_files import FileOrder
from shared.data.dates import GivenOrder
from shared.errors import PermanentError, TransientError
from shared.samples.events.call_log import NOT_CALLED, CallLog, Head
from shared.samples.events.changes import Marks, carried_over, is_in_order, kind_of_change
from shared.samples.events.history import INSTANT, Bounds, History, Span, as_ranges, shifted
from shared.samples.events.keys import CallKey
from shared.samples.events.mapping import ElementMapper
from shared.samples.events.progress_table import OvertakenError
from shared.samples.events.versions import FileVersion, ReadElements, open_version
from shared.sql.base import Row

_SET_KEY = (
    "Set key to the arguments that say which thing a call is about, and the later calls are made "
    "again. If order doesn't matter, set key to []. Nothing was called."
)
_OR_AS_IT_IS = "run once with key=[], to call it regardless. Nothing was called."


class ElementCall(NamedTuple):
    place: tuple[float, str, int]
    """Its place among all the calls: when its span began, its file's name, and its position."""
    path: str
    span: Span
    row: Row


_place = attrgetter("place")


@dataclass
class CallOrder:
    log: CallLog
    mapper: ElementMapper
    read: ReadElements
    find_key: Callable[[], CallKey | None]
    across_files: bool
    file_order: FileOrder | None
    date_order: GivenOrder | None
    changed_files: ChangedFiles | None
    is_listed_late: bool
    _late: dict[int, ElementCall] = field(default_factory=dict)
    _made: dict[Hashable, list[ElementCall]] = field(default_factory=lambda: defaultdict(list))
    """By key, in order, the calls that were made for the keys of late elements."""

    @cached_property
    def key(self) -> CallKey | None:
        return self.find_key()

    def place_by_name(self, version: FileVersion | None = None) -> Span | None:
        """For a new file: just before the first of the loaded files that it belongs before."""
        path, order = self.log.path, self.file_order
        by_name = order == "name" or (not order and has_date(path))
        if not (by_name and self.across_files) or self.log.head != Head() or not self.key:
            return None
        # Else a first load of many files would cost their number squared.
        others = self.log.other_files(of_this_run=self.is_listed_late)
        answers = {p: self._names.is_late(path, p, order) for p in others}

        def first(paths: Iterable[str]) -> Span | None:
            since = min(filter(None, (others[p].spans[0].since for p in paths)), default=None)
            return Span(0, since, since) if since else None

        sure = first(p for p in others if answers[p] == {True})
        earliest = first(p for p in others if True in answers[p])
        doubt = History(shifted([earliest], -INSTANT)) if earliest and earliest != sure else None
        if version and doubt and (rival := self.rival(version, path, doubt)):
            raise PermanentError(ask_for_date_order("", path, rival))
        return sure

    def swapped(self, old: Sequence[bytes], called: Marks, version: FileVersion) -> list[int]:
        """The called elements that now stand after one for their key that was called later."""
        kept = carried_over(old, called, version.hashes)
        if is_in_order(compress(version.hashes, kept), compress(old, called)) or not self.key:
            return []
        was_at = defaultdict[bytes, list[int]](list)
        for position in reversed(list(compress(range(len(old)), called))):
            was_at[old[position]].append(position)
        latest, found = dict[Hashable, tuple[int, Row]](), []
        for position, row in self._rows(version, kept):
            here, values = (was_at[version.hashes[position]].pop(), row), self.key.values(row)
            if any(latest[v][0] > here[0] and latest[v][1] != row for v in values if v in latest):
                if not self.key.is_known:
                    raise PermanentError(
                        f"Element {position + 1:,} of {self.log.path} was called before one that "
                        f"now comes first, and they may be about the same thing. {_SET_KEY}"
                    )
                found.append(position)
            latest |= {v: here for v in values if v not in latest or latest[v][0] < here[0]}
        return found

    def may_call_all(self, version: FileVersion, path: str, history: History) -> bool:
        """Whether the rows end the same if `version` is new as if it corrects what `path` held.

        With a key, a call is safe to repeat, so only a later file can make a difference.
        """
        first = history.spans[0]  # Without its run, as that run may have loaded later files too.
        whole = History((Span(0, first.since, first.until),), history.bounds)
        return bool(self.key and self.key.is_known) and not self.rival(version, path, whole)

    def rival(self, version: FileVersion, path: str, history: History) -> str | None:
        """A later file that wins a key if `version` stands for what `path` held, and not if new."""
        later = self._files_after(history.spans[0]) if self.key else {}
        if not (self.key and later.keys() - {path}):
            return None
        keys, arguments = self.key.guesses(), self.mapper.arguments

        def values(row: Row, bounds: Bounds | None) -> list[Hashable]:
            return [
                v for k in keys if k.may_be_within(bounds, arguments, row) for v in k.values(row)
            ]

        near = as_ranges(history.bounds)  # A correction may add a key among those that it had.
        own = {
            value: (history.span_at(position).since, row)
            for position, row in self._rows(version, b"\1" * len(version.hashes))
            for value in values(row, near)
        }

        def differs(call: ElementCall) -> bool:
            found = (own[value] for value in values(call.row, None) if value in own)
            return any(since <= call.span.since and row != call.row for since, row in found)

        def is_itself(other: str, its: History) -> bool:
            """A file that has moved keeps its time of arrival."""
            return other == path or (
                its.spans[0].since == history.spans[0].since
                and self.log.of(other).head.fingerprint == self.log.of(path).head.fingerprint
            )

        for other, its in later.items():
            if not is_itself(other, its) and any(
                v in values(row, its.bounds) for v, (_, row) in own.items()
            ):
                with suppress(PermanentError):  # Its calls are not known, so they may differ.
                    is_whole = its.replaced <= history.spans[0].since
                    if is_whole and not any(map(differs, self._calls_of(other))):
                        continue
                return other
        return None

    def find_late(self, version: FileVersion) -> dict[int, Row]:
        """By position, the elements still to be called that some earlier call belongs after."""
        called, spans = self.log.called, self.log.head.history.spans
        end = len(called.rstrip(bytes([NOT_CALLED])))
        for span, stop in zip(spans, [*(s.start for s in spans[1:]), len(called)], strict=True):
            if NOT_CALLED in called[span.start : stop] and self._files_after(span):
                end = max(end, stop)
        if NOT_CALLED in called[:end] and self.key:
            waiting = bytes(mark == NOT_CALLED for mark in called[:end])
            self._late = {c.place[2]: c for c in self._calls(self.log, version, waiting)}
        return {position: call.row for position, call in self._late.items()}

    def later_files(self) -> dict[str, History]:
        """Those whose calls may belong after a late element, and be about the same thing."""
        late = self._late.values()
        return {
            path: history
            for span in {call.span for call in late}
            for path, history in self._files_after(span).items()
            if any(self._may_be_in(history, call) for call in late)
        }

    def prepare(self, version: FileVersion) -> dict[int, str]:
        """Finds the calls that follow the late ones. Returns why any can't be put in order."""
        wanted = {value for call in self._late.values() for value in self._values(call)}

        def keep(calls: Iterable[ElementCall]) -> None:
            for call in calls:
                for value in wanted.intersection(self._values(call)):
                    self._made[value].append(call)

        keep(self._calls(self.log, version, self.log.called))
        lost = {}  # By path, until when calls were made whose elements can't be read any more.
        for path, history in self.later_files().items():
            try:
                keep(self._calls_of(path))
                if history.replaced:
                    lost[path] = history.replaced
            except PermanentError:
                lost[path] = history.until
            except OvertakenError:
                raise TransientError(f"Another run is loading {path}.") from None
        for calls in self._made.values():
            calls.sort(key=_place)
        spans = {value: _one_of_each_span(calls) for value, calls in self._made.items()}
        doubts = {at: self._doubt(call, lost, spans) for at, call in self._late.items()}
        return {position: doubt for position, doubt in doubts.items() if doubt}

    def with_later_calls(self, positions: Sequence[int], rows: list[Row]) -> list[Row]:
        """What to call for these elements, in order."""
        if not (self._made and self.key and self.key.is_known):
            return rows
        first = {}
        for position in reversed(positions):
            if call := self._late.get(position):
                first[self._values(call)[0]] = call
        calls = [later for value, call in first.items() for later in self._after(call, value)]
        calls += [self._call(self.log, *each) for each in zip(positions, rows, strict=True)]
        return [call.row for call in sorted(calls, key=_place)]

    def _doubt(
        self, call: ElementCall, lost: dict[str, float], spans: dict[Hashable, list[ElementCall]]
    ) -> str | None:
        assert self.key
        this = f"Element {call.place[2] + 1:,} of {self.log.path}"
        for path, until in lost.items():
            if until >= call.span.since and self._may_be_in(self._other_files[path], call):
                return (
                    f"{this} belongs before calls from {path}, which no longer holds their "
                    f"elements, so it could overwrite them. Put that file back, or {_OR_AS_IT_IS}"
                )
        for value in self._values(call):
            if others := _overlapping([call, *spans.get(value, [])]):
                paths = " and ".join(sorted({other.path for other in others}))
                return (
                    f"{this} is late, and its place among the other calls is not known, as "
                    f"{paths} grew by turns. Move it to the file's end, or {_OR_AS_IT_IS}"
                )
            after = () if self.key.is_known else self._after(call, value)
            if later := next((other for other in after if other.row != call.row), None):
                return (
                    f"{this} belongs before element {later.place[2] + 1:,} of {later.path}, "
                    f"which has been called and may be about the same thing. {_SET_KEY}"
                )
        return None

    def _after(self, call: ElementCall, value: Hashable) -> Iterator[ElementCall]:
        made = self._made.get(value, [])
        return (made[at] for at in range(bisect_right(made, call.place, key=_place), len(made)))

    def _values(self, call: ElementCall) -> list[Hashable]:
        return self.key.values(call.row) if self.key else []

    def _may_be_in(self, history: History, call: ElementCall) -> bool:
        assert self.key
        return self.key.may_be_within(history.bounds, self.mapper.arguments, call.row)

    def _files_after(self, span: Span) -> dict[str, History]:
        if not self.across_files or span.run_id == self.log.run_id:
            return {}
        begun, others = (span.since, self._name(self.log.path)), self._other_files.items()
        return {path: its for path, its in others if (its.until, self._name(path)) > begun}

    def _name(self, path: str) -> str:
        return path if self.file_order == "modified" else self._names.sortable(path)

    @cached_property
    def _names(self) -> DatedNames:
        """The name that shows how to read their dates may be one that has yet to load."""
        folder = dirname(self.log.path)
        beside = (f"{folder}/{name}" for name in stores.lake().names(folder) or ())
        return DatedNames({self.log.path, *beside, *self._other_files}, self.date_order)

    @cached_property
    def _other_files(self) -> dict[str, History]:
        return self.log.other_files()

    def _calls_of(self, path: str) -> Iterator[ElementCall]:
        """The calls made for another file. PermanentError if it no longer holds their elements."""
        log = self.log.of(path)
        if not any(log.called):
            return
        if stores.lake().stat(path):
            with open_version(path, self.read) as version:
                versions = log.hashes(), log.called, version.hashes
                kept = carried_over(*versions)
                missing = sum(map(bool, log.called))
                for call in self._calls(log, version, kept):
                    missing -= 1
                    yield call
                # A correction's own elements are put in order when that file has its turn.
                given = self.changed_files
                if not missing or "corrected" in (given, kind_of_change(*versions, given)):
                    return
        raise PermanentError(f"{path} has gone or changed.")

    def _calls(self, log: CallLog, version: FileVersion, chosen: Marks) -> Iterator[ElementCall]:
        return (self._call(log, position, row) for position, row in self._rows(version, chosen))

    def _call(self, log: CallLog, position: int, row: Row) -> ElementCall:
        span = log.head.history.span_at(position)
        return ElementCall((span.since, self._name(log.path), position), log.path, span, row)

    def _rows(self, version: FileVersion, chosen: Marks) -> Iterator[tuple[int, Row]]:
        for position, element in compress(enumerate(version.elements()), chosen):
            with suppress(ValueError):  # It is rejected, and so has no call.
                yield position, tuple(self.mapper.row(element))


def _one_of_each_span(calls: Iterable[ElementCall]) -> list[ElementCall]:
    return list({(call.path, call.span): call for call in calls}.values())


def _overlapping(calls: Iterable[ElementCall]) -> Sequence[ElementCall]:
    """Two of these whose spans overlap in time, if there are any."""
    in_order = sorted(_one_of_each_span(calls), key=_place)
    return next(
        (pair for pair in pairwise(in_order) if pair[1].span.since < pair[0].span.until), ()
    )
