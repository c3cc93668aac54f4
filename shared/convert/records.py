"""Find the records of a JSON or JSON Lines stream, and read them in bounded memory."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import IO, Any

from shared.convert import cursor
from shared.convert.document import (
    Document,
    Large,
    is_array,
    is_object,
    opened,
    rows_at_start,
    skim_elements,
)
from shared.convert.templates import Learner
from shared.convert.walk import RecordGroup, Walk, failure
from shared.data import limits
from shared.data.error_responses import is_failure_notice
from shared.data.finder import best_paths, find_records
from shared.data.header_rows import is_header, under_header
from shared.data.json_values import BrokenJsonError
from shared.data.paths import ANY_KEY, Pattern, format_path, parse_path
from shared.data.repeats import parse_strictly, try_lines_strictly
from shared.data.survey import Survey, survey
from shared.data.text import unpacked
from shared.errors import PermanentError

_PAGE_ROWS = 10


def read_records(
    stream: IO[bytes],
    records: str | None = None,
    *,
    lines: bool = False,
    encoding: str | None = None,
) -> Iterator[Any]:
    """Each record of a seekable stream, which may be gzip: those at `records`, or those found.

    Broken JSON raises when it is reached, which may be after some records.
    """
    with unpacked(stream) as plain:
        for batch in RecordReader(plain, records, lines=lines, encoding=encoding).batches():
            if not batch.table:
                yield from batch.records


class RecordReader:
    """The records of a seekable stream, which can be read any number of times.

    A top-level object is surveyed first, since its last member can change what its rows are.
    `lines` says that a lone value is a line of JSON Lines, and so one record.
    """

    def __init__(
        self,
        stream: IO[bytes],
        records: str | None = None,
        *,
        lines: bool = False,
        encoding: str | None = None,
    ) -> None:
        self._document = Document(stream, encoding)
        self._given = parse_path(records) if records else None
        with self._explaining():
            self.layout, self.survey = self._look(self._given, lines)
        self._pattern = self._choose() if self._given is None else self._given
        self._count = 0
        self.walk = Walk(self._pattern, parse_strictly)
        """The latest reading."""
        self.has_header = False
        """Whether the records are arrays, of which the first named the columns."""

    @property
    def path(self) -> str:
        """Where the records are, as `records` would say it."""
        return format_path(self._pattern)

    @property
    def choices(self) -> list[str]:
        """What else `records` could be."""
        rows = self._rows_by_path()
        if self.layout == "array" and self._count > 1:  # Many records hold a short list.
            rows = Counter({path: n for path, n in rows.items() if n >= _PAGE_ROWS * rows[()]})
        return self._offered(rows)

    def _rows_by_path(self) -> Counter[Pattern]:
        """An array is sampled only now, when its records have been read or have failed."""
        if self.layout == "array":
            with suppress(PermanentError, RecursionError):
                return rows_at_start(self._document.start())
        return self.survey.rows

    def _offered(self, rows: Counter[Pattern]) -> list[str]:
        paths = best_paths(rows)
        if self._pattern == (ANY_KEY,) and self.survey.is_keyed:
            paths = [path for path in paths if path[0] is ANY_KEY]
        whole_file = [()] if self.layout == "object" else []
        return [format_path(path) for path in [*paths, *whole_file] if path != self._pattern]

    @property
    def offset(self) -> int:
        return self._document.cursor.offset

    def batches(self, learner: Learner | None = None) -> Iterator[RecordGroup]:
        """With a `learner`, a batch's records may be templates instead of dicts."""
        walk = self.walk = Walk(self._pattern, learner.array if learner else parse_strictly)
        with self._explaining():
            groups = self._groups(walk, learner)
            may_have_header = self._given is None and self.layout != "object"
            self._count = 0
            for group in self._named(groups) if may_have_header else groups:
                self._count += len(group.records)
                yield group
        if self._pattern and walk.nulls and not walk.matches:
            raise PermanentError(
                f"The records path {self.path} leads to null, as when an export fails. "
                "A file with no records should hold [] there."
            )
        if self._pattern and not walk.matches:
            raise PermanentError(
                f"Nothing is at the records path {self.path}. "
                f"{self.hint() or 'Check its spelling and letter case.'}"
            )

    def _groups(self, walk: Walk, learner: Learner | None) -> Iterator[RecordGroup]:
        source = self._document.cursor
        if self.layout == "lines":
            source.rewind()
            read = learner.lines if learner and not self._pattern else try_lines_strictly
            yield from walk.lines(source.lines(read))
        else:
            yield from walk.document(self._document.start(), self.survey)
            source.expect_end()

    def _named(self, groups: Iterator[RecordGroup]) -> Iterator[RecordGroup]:
        """If the first record is a header, the others with its names as their keys."""
        start = list(islice(groups, 1))
        if start and len(start[0].records) == 1 and is_header(start[0].records):
            start += islice(groups, 1)  # It takes the second row to tell.
        rows = [record for group in start for record in group.records]
        self.has_header = is_header(rows)
        if not self.has_header:
            yield from chain(start, groups)
            return
        number = 2
        for run in chain([rows[1:]], (group.records for group in groups)):
            yield start[0]._replace(records=list(under_header(rows[0], run, number)))
            number += len(run)

    def _choose(self) -> Pattern:
        if self.layout != "object":
            return ()
        if self.survey.is_keyed:
            return (ANY_KEY,)
        path = find_records(self.survey)
        if path is None and is_failure_notice(top := self.survey.objects[()]):
            raise failure(top)
        return path or ()

    def _look(self, given: Pattern | None, lines: bool) -> tuple[str, Survey]:
        """The layout of the file and, if it is one object, its survey."""
        source = self._document.cursor
        if not source.peek():
            if lines:
                return "lines", Survey()
            raise PermanentError("The file is empty. A file with no records should hold [].")
        top, found = self._document.start(), Survey()
        if is_object(top):
            found = survey(top, given, opened)
        elif isinstance(top, Large) and not self._pass_over_line(top):
            return "array", found
        if is_array(top) and not source.peek():
            return "array", found
        if is_object(top) and not (source.peek() or lines):
            return "object", found
        return "lines", Survey()

    def _pass_over_line(self, array: Large) -> bool:
        """Move past a large array if it could be the first line of JSON Lines."""
        if b"\n" in self._document.cursor.window(cursor.RUN_BYTES // 2):
            return False
        return all(self.offset <= limits.MAX_RECORD_BYTES for _ in skim_elements(array))

    def hint(self) -> str:
        """For an error that another `records` may cure."""
        paths = [path for path in self._offered(self._rows_by_path()) if path != "$"]
        return f"The records could be at: {', '.join(paths)}." if paths else ""

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except BrokenJsonError as error:
            raise self._document.cursor.locate(error) from None
        except RecursionError:
            raise limits.too_deep() from None
