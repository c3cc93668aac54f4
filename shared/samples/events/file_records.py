"""The `LoadedFile` of each version that is recorded, in dbo.LakefeedProgress.

Its row is found by the hashes of its first elements. A correction may change those, so other rows
name its path: under its four least hashes, and under its length if an early element was rejected.
"""

import json
import secrets
from collections import Counter
from contextlib import suppress
from heapq import nlargest, nsmallest
from itertools import takewhile
from operator import eq

from pydantic import BaseModel

from shared.copy.files.loaded_files import LoadedFile
from shared.samples.events.call_log import (
    BY_ANOTHER_RUN,
    BY_THIS_RUN,
    NOT_CALLED,
    CallLog,
    Head,
    marked_ranges,
)
from shared.samples.events.changes import FEW
from shared.samples.events.progress_table import OvertakenError, ProgressRow, ProgressTable
from shared.samples.events.versions import FileVersion, fingerprint_of

_MOVED = "moved "
_MOST_COMPARED = 10


class FileRecord(BaseModel):
    file: LoadedFile
    called: str = "[]"
    """Once it is replaced, the ranges that had been called. Until then its `CallLog` has them."""

    @classmethod
    def of(cls, row: ProgressRow) -> "FileRecord":
        if not row.text.startswith("["):
            return cls.model_validate_json(row.text)
        *values, called = json.loads(row.text)  # The first form of these rows.
        about = dict(
            zip(("digest", "size", "version", "modified", "replaced"), values, strict=True)
        )
        return cls(file=LoadedFile(name=row.path, place=0, **about), called=called)

    def text(self) -> str:
        """In ASCII, as the column holds nothing else."""
        return json.dumps(self.model_dump(mode="json", exclude_defaults=True))


def remember(log: CallLog, version: FileVersion, head: Head) -> None:
    if not head.count:
        return
    about = {"version": version.file.version, "modified": version.file.modified}
    file = LoadedFile(name=log.path, digest=head.fingerprint, size=head.count, place=0, **about)
    texts = dict.fromkeys(_by_least(log.table, version.hashes), "-")
    texts[_by_start(log.table, version.hashes)] = FileRecord(file=file).text()
    for source, text in texts.items():
        log.table.insert(ProgressRow(source, head.load, log.path, log.run_id, text))


def remember_rejects(log: CallLog) -> None:
    """Once its calls have been made."""
    if NOT_CALLED in log.called[: FEW + 1]:
        source = _by_length(log.table, log.head.count)
        with suppress(OvertakenError), log.table.database.transaction():
            log.table.put(ProgressRow(source, log.head.load, log.path, log.run_id, "-"))


def retire(log: CallLog, hashes: list[bytes], successor: FileVersion) -> None:
    """The log's version is being replaced, but may yet turn up in another folder."""
    if row := row_of(log, hashes):
        record = FileRecord.of(row)
        record.file.replaced = successor.file.modified
        record.called = marked_ranges(log.called, BY_ANOTHER_RUN, BY_THIS_RUN)
        log.table.swap(row, row._replace(text=record.text()))


def forget(table: ProgressTable, row: ProgressRow) -> None:
    """One file that has left accounts for only one that has come."""
    table.swap(row, row._replace(text=_MOVED + secrets.token_hex(8)))


def row_of(log: CallLog, hashes: list[bytes]) -> ProgressRow | None:
    """That of the log's version, which has these hashes, unless it has been forgotten."""
    row = log.table.get(_by_start(log.table, hashes), log.head.load) if hashes else None
    return row if row and not row.text.startswith(_MOVED) else None


def with_same_start(log: CallLog, hashes: list[bytes]) -> list[ProgressRow]:
    """Of other paths' versions. They include every one that `hashes` begins with."""
    sources = {_by_start(log.table, hashes[:count]) for count in range(1, FEW + 2)}
    rows = (row for source in sources for row in log.table.rows(source, 0))
    return [row for row in rows if row.path != log.path and not row.text.startswith(_MOVED)]


def paths_like(log: CallLog, hashes: list[bytes]) -> list[str]:
    """A few other paths that may have held many of these elements, the likeliest first."""
    table, hits = log.table, Counter[str]()
    sources = [_by_start(table, hashes), _by_length(table, len(hashes)), *_by_least(table, hashes)]
    for source in sources:
        hits.update(table.paths_beside(source, log.path, _MOST_COMPARED))

    def likeness(path: str) -> tuple[bool, int, str]:
        return hits[path] > 1, sum(takewhile(bool, map(eq, path, log.path))), path

    return nlargest(_MOST_COMPARED, hits, key=likeness)


def _by_start(table: ProgressTable, hashes: list[bytes]) -> str:
    return table.source("content", fingerprint_of(hashes[: FEW + 1]))


def _by_length(table: ProgressTable, count: int) -> str:
    return table.source("rejects", str(count))


def _by_least(table: ProgressTable, hashes: list[bytes]) -> list[str]:
    """Two files that share most of their elements almost surely share one of these."""
    least = nsmallest(FEW + 1, hashes) if len(hashes) > FEW + 1 else []
    return [table.source("element", each.hex()) for each in least]
