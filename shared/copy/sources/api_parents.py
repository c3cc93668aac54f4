"""The rows of `parent`, as the few values that each child request needs.

They are all read before the first child, so that no cursor or connection waits on the children.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from shared.copy import connectors
from shared.copy.api_request import (
    PARENT,
    ApiRequest,
    parent_fields,
    parent_parameters,
)
from shared.copy.incremental.watermark import rank
from shared.copy.incremental.watermark_columns import watermarks
from shared.copy.model import Batch, Copy, Part, Rejected, Window
from shared.data.column_texts import json_values
from shared.data.digests import Digests, digest_of
from shared.data.json_values import encode, parse, text_of
from shared.errors import PermanentError, UsageError

MAX_BYTES = 64 * 2**20
_NEW = b" "


class ParentList(msgspec.Struct):
    lines: bytearray = msgspec.field(default_factory=bytearray)
    """For each parent, a JSON array of its fields, a tab, its watermark, and `_NEW` if it is."""
    start: int = 0
    """Where the first line is that has not been taken."""
    part: int = 0
    resume: bytes | None = None
    facts: dict[str, Any] = {}
    count: int = 0
    is_whole: bool = False
    listed: bytes = b""
    """The `Digests` of every parent that this load or an earlier one has listed."""

    def take(self) -> bytes | None:
        if (end := self.lines.find(b"\n", self.start)) < 0:
            return None
        line, self.start = bytes(self.lines[self.start : end]), end + 1
        return line


class Parents:
    def __init__(self, copy: Copy) -> None:
        self.params = parent_parameters(copy.params)
        self.source = connectors.open_source(copy.model_copy(update={"params": self.params}))
        self.names = [PARENT + path for path in self.params.columns]
        self._checkpoint: Callable[[], bytes] | None = None
        # A watermark would hide a new parent's older children, so the parents are remembered.
        is_filtered = self.params.watermark and self.source.applies_since
        templates = [] if is_filtered else ApiRequest(copy.params).templates
        self._known_by = parent_fields(templates) if copy.params.watermark else []
        self._listed = Digests()

    def window(self, window: Window) -> Window:
        """Every file counts each time: it is the children that are loaded."""
        since = window.since if self.params.watermark else None
        return Window(since=since, memory=window.memory.get("parent", {}))

    def facts(self, found: ParentList) -> dict[str, Any]:
        """For `memory`."""
        listed = {"by": self._known_by, "digests": b64encode(found.listed).decode()}
        return found.facts | ({"listed": listed} if self._known_by else {})

    def memory(self, window: Window, facts: dict[str, Any]) -> dict[str, Any]:
        listed = {"listed": facts["listed"]} if "listed" in facts else {}
        if self.params.source_address.kind != "api":
            return listed
        return self.source.remember(self.window(window), [(Part(name=""), facts)]) | listed

    def read(
        self, parts: list[Part], window: Window, found: ParentList, rejected: list[Rejected]
    ) -> Iterator[None]:
        """Fills `found`, and yields wherever `save` could be called."""
        window = self.window(window)
        stored = window.memory.get("listed", {})
        before = b64decode(stored["digests"]) if stored.get("by") == self._known_by else b""
        known, self._listed = Digests(before) if before else None, Digests(found.listed or before)
        for part in parts[found.part :]:
            try:
                for batch in self.source.read(part, window, found.resume):
                    self._add(batch, window, found, known)
                    rejected += batch.rejected
                    self._checkpoint = batch.checkpoint
                    if batch.checkpoint:
                        yield
            except PermanentError as error:
                raise PermanentError(
                    f"In `parent`: {error} (Its own parameters go in parent_params.)"
                ) from None
            found.part, found.resume, self._checkpoint = found.part + 1, None, None
        _drop_repeats(found)
        found.is_whole, found.listed = True, self._listed.dump()

    def save(self, found: ParentList) -> None:
        if self._checkpoint:
            found.resume = self._checkpoint()
        if not found.is_whole:
            found.listed = self._listed.dump()
        del found.lines[: found.start]
        found.start = 0

    def fields(self, line: bytes) -> tuple[dict[str, Any], str | None]:
        """One parent's fields, and its watermark."""
        values, _, mark = line.rpartition(b"\t")
        return dict(zip(self.names, parse(values), strict=True)), parse(mark)

    def _add(self, batch: Batch, window: Window, found: ParentList, known: Digests | None) -> None:
        rows = batch.rows
        found.facts |= batch.facts
        if not rows.num_rows:
            return
        columns = []
        for path in self.params.columns:
            if path not in rows.schema.names:
                raise PermanentError(f"{path} is an object. Name one of the values in it.")
            columns.append(json_values(rows.schema.field(path), rows.column(path)))
        floor = None if self.source.applies_since else window.since
        places = [self.names.index(name) for name in self._known_by]
        for *values, mark in zip(*columns, watermarks(rows).to_pylist(), strict=True):
            self._listed.add(digest := digest_of(encode([text_of(values[at]) for at in places])))
            is_unknown = known is not None and digest not in known
            start = self.params.since if is_unknown else floor
            if not (start and mark and _is_below(mark, start)):
                found.lines += b"%b\t%b%b\n" % (encode(values), encode(mark), _NEW * is_unknown)
        if len(found.lines) > MAX_BYTES:
            raise PermanentError(
                f"The fields of its rows take over {MAX_BYTES // 2**20} MB. Ask for fewer rows."
            )


def is_new(line: bytes) -> bool:
    """Whether no earlier load has listed this parent."""
    return line.endswith(_NEW)


def _is_below(mark: str, floor: str) -> bool:
    with suppress(UsageError):
        return rank(mark) < rank(floor)
    return False


def _drop_repeats(found: ParentList) -> None:
    """Two parents with the same fields would give the same rows twice."""
    seen, kept = Digests(), bytearray()
    for line in iter(found.take, None):
        if seen.add(digest_of(line.rpartition(b"\t")[0])):
            kept += line + b"\n"
            found.count += 1
    found.lines, found.start = kept, 0
