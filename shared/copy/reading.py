"""Reading one part of a source into the spool, in as many activities as it takes."""

import base64
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field

from shared.copy import progress
from shared.copy.model import Batch, Copy, Part, Source, Window
from shared.copy.selection import with_added_columns
from shared.copy.spool import Spooled, SpoolWriter
from shared.data.batches import NUMBER, origin_of, visible
from shared.data.profiles import Profile
from shared.data.rejects import Rejects
from shared.errors import PermanentError, TransientError
from shared.redaction import redact

ACTIVITY_SECONDS = 60


class SpooledRows(BaseModel):
    """Those of a part, or of some members of a zip file that have the same columns."""

    chunks: list[Spooled] = []
    origins: dict[str, str] = {}
    """Each column's: `typed`, `csv` or `json`."""
    is_sheet: bool = False
    """A sheet's numbers have the origin `json` too."""

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)

    @property
    def has_header(self) -> bool:
        """Whether it declares its columns. In JSON, an absent key is a null."""
        return self.is_sheet or any(origin != "json" for origin in self.origins.values())

    def note_columns(self, schema: pa.Schema, *, is_sheet: bool) -> None:
        self.is_sheet |= is_sheet
        for field in schema:
            origin = origin_of(field)
            self.origins.setdefault(field.name, origin if origin in ("typed", "csv") else "json")


class PartRead(SpooledRows):
    """How far a part has been read. A checkpoint may be a key to the data, so it is in the lake."""

    profile: Profile = Field(default_factory=Profile)
    members: list[SpooledRows] = []
    steady_fields: set[str] | None = None
    """The paths that all its JSON records have."""
    rejected: int = 0
    skipped: int = 0
    rejects: list[str] = []
    first_reason: str | None = None
    facts: dict[str, Any] = {}
    activities: int = 0
    resume: str | None = None
    is_whole: bool = False
    error: str | None = None

    @property
    def layouts(self) -> list[SpooledRows]:
        """A zip file's members count as files of their own."""
        return self.members or [self]


def read_part(
    copy: Copy,
    source: Source,
    part: Part,
    window: Window,
    before: PartRead,
    spool: SpoolWriter,
    rejects: Rejects,
    is_cancelled: Callable[[], bool],
) -> tuple[PartRead, TransientError | None]:
    """How far it got, and the transient error that stopped it after a checkpoint, if one did."""
    read, transient = before.model_copy(deep=True), None
    deadline, number, last = time.monotonic() + ACTIVITY_SECONDS, read.rows + read.rejected, None
    resume = base64.b64decode(read.resume) if read.resume else None
    with spool, rejects, closing(source.read(part, window, resume)) as batches:  # type: ignore[type-var]
        try:
            for last in batches:
                _take(copy, last, number, read, spool, rejects)
                number += last.rows.num_rows + len(last.rejected)
                if last.checkpoint and (time.monotonic() > deadline or is_cancelled()):
                    break
                if is_cancelled():
                    raise PermanentError("The run was cancelled.")
            else:
                read.is_whole = True
        except TransientError as error:
            if not (last and last.checkpoint):
                raise
            transient = error
    if last and last.checkpoint and not read.is_whole:
        read.resume = base64.b64encode(last.checkpoint()).decode()
    read.activities += 1
    read.chunks += spool.chunks
    read.rejected += rejects.count
    read.rejects += rejects.files
    return read, transient


def _take(
    copy: Copy, batch: Batch, before: int, read: PartRead, spool: SpoolWriter, rejects: Rejects
) -> None:
    rows = with_added_columns(batch.rows, copy) if batch.rows.num_columns else batch.rows
    shown = visible(rows)
    read.profile.observe(shown)
    read.note_columns(shown.schema, is_sheet="sheet" in batch.where)
    if "member" in batch.where:
        _note_member(read.members, shown.schema, spool, is_sheet="sheet" in batch.where)
    spooled = len(spool.chunks)
    if rows.num_rows:
        spool.add(rows, {"place": batch.where, "before": before})
    if read.members:
        read.members[-1].chunks += spool.chunks[spooled:]
    progress.tell("read", rows.num_rows)
    for rejected in batch.rejected:
        rejects.add(*rejected)
        read.first_reason = read.first_reason or redact(rejected.reason)
    if batch.fields is not None:
        so_far = batch.fields if read.steady_fields is None else read.steady_fields
        read.steady_fields = so_far & batch.fields
    read.skipped += batch.skipped
    read.facts |= batch.facts


def _note_member(
    members: list[SpooledRows], schema: pa.Schema, spool: SpoolWriter, *, is_sheet: bool
) -> None:
    """Other columns begin another chunk, since a sink is told which chunks lack a column."""
    own = SpooledRows()
    own.note_columns(schema, is_sheet=is_sheet)
    if not members or _header(members[-1]) != _header(own):
        spool.end_chunk()
        members.append(own)
    members[-1].note_columns(schema, is_sheet=is_sheet)


def _header(rows: SpooledRows) -> set[str] | None:
    return set(rows.origins) if rows.has_header else None


def place_of(rows: pa.RecordBatch, where: dict[str, Any], index: int) -> dict[str, Any]:
    """Where in the source a spooled row was."""
    if NUMBER in rows.schema.names:
        return dict(where["place"], line=rows.column(NUMBER)[index].as_py())
    return dict(where["place"], record=where["before"] + index + 1)
