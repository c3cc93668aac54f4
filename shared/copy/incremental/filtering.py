"""Incremental loads: which spooled rows were delivered before, and where the watermark goes.

A load starts a little below the watermark, so that a row with the same timestamp as the last is
not lost. It knows the rows that it reads again by their digests.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from shared import settings
from shared.copy.incremental import watermark
from shared.copy.incremental.deduplication import KnownRows, Row, bare, without_checksums
from shared.copy.incremental.idle_changes import is_an_id
from shared.copy.incremental.overlapping_files import (
    FileOfChunk,
    SpooledFiles,
    refuse_chance_repeats,
    repeated_rows,
)
from shared.copy.incremental.stamped_exports import refuse_restamped_rows
from shared.copy.incremental.watermark_columns import (
    RANK,
    at_least,
    at_most,
    highest_texts,
    ranks_of,
    ranks_unless_new,
    refuse_local_dates,
    row_ranks,
    watermarks,
)
from shared.copy.keys import joined_keys
from shared.copy.model import Copy, Uncommitted
from shared.copy.row_ranges import ranges_of
from shared.copy.spool import numbered_batches
from shared.copy.stream_state import Delivered
from shared.copy.upserts.older_versions import older_versions
from shared.data.names import matching
from shared.data.profiles import Profile
from shared.errors import PermanentError

ROWS_REMEMBERED = 5000
"""Besides those that the next load will read again, so that a watermark can be set back."""
_STAMPED_AHEAD = 3600
"""How many seconds a row's timestamp may precede the first write of its transaction."""


@dataclass
class Filtered:
    delivered: Delivered
    skipped: list[list[int]] = field(default_factory=list)
    """For each chunk, the rows to leave out, as the starts and ends of ranges."""
    newest: str | None = None
    future_from: str | None = None


@dataclass(frozen=True)
class IncrementalFilter:
    copy: Copy
    chunks: list[str]
    before: Delivered
    since: str | None
    source_applies_since: bool
    shape: str
    columns: list[str]
    profiles: list[Profile]
    lag: float
    """How many seconds the load took to read."""
    uncommitted: Uncommitted
    advances: bool
    files: list[FileOfChunk]
    """Empty unless the source is files."""
    target_keeps_newer: bool
    """Then all the rows of a new file go to the target, however old they are."""
    is_order_sure: bool
    """False if the rows have no order, or their files' names and ages disagree."""

    def apply(self) -> Filtered:
        highest, newest, lowest_kept = self._survey()
        mark = watermark.higher(self.before.watermark, highest if self.advances else None)
        after = Delivered(watermark=mark, shape=self.shape, lag=self.lag + self._margin(mark))
        start = watermark.start_of(mark, self.copy.params.overlap, after.lag) if mark else None
        after.held, floor = self._held(), lowest_kept
        if self._is_append:  # An upsert needn't know the rows that it reads again.
            start = watermark.earliest([start, *after.held.values()])
            floor = None if None in after.held.values() else floor
        if floor is not None and start is not None:
            floor = min(floor, watermark.rank(start)[1])
        floor = _highest(floor, _number(self.before.floor), self._lowest_wanted)
        known = KnownRows(self.copy, self.before, self.shape, self.columns, self.profiles)
        files = SpooledFiles(self._batches, self.files * self._is_append)
        refuse_restamped_rows(files, known, self.before.rows, self.copy.params)
        skipped, seen = self._compare(known, floor, repeated_rows(files, known.digests))
        # Rows that agree in an id too are one row.
        if self.copy.params.overlap == "0" and not matching("id", self.columns):
            refuse_chance_repeats(files, skipped, self._loaded_ranks())
        after.rows, after.floor = self._remembered(known, seen, floor), _text(floor)
        if self.source_applies_since and start is not None:
            after.rows = without_checksums(after.rows, watermark.rank(start)[1], known.layouts[-1])
        after.layouts, after.wanted_from = known.layouts, _text(self._lowest_wanted)
        after.readings = known.readings
        skipped = self._safe_to_skip(skipped)
        if not self._is_append:
            for number, at in older_versions(self._batches, self.copy.params, self.is_order_sure):
                skipped[number].append(at)
        filtered = Filtered(after, list(map(ranges_of, skipped)), newest)
        if not self._is_append and (model := mark or newest):
            future = watermark.future_from(model, settings.now())
            if future is not None and newest and watermark.rank(newest)[1] >= future:
                after.lowest_future = _text(self._lowest_from(future))
            limits = (future, _number(self.before.lowest_future))
            filtered.future_from = _text(min((n for n in limits if n is not None), default=None))
        return filtered

    def _margin(self, mark: str | None) -> float:
        """How far below the watermark a row that was not yet committed may have been stamped."""
        if self.uncommitted.seconds is not None:
            return self.uncommitted.seconds
        since_mark = self.copy.started - (watermark.as_time(mark) or self.copy.started)
        return max(0, _STAMPED_AHEAD - since_mark.total_seconds())

    def _held(self) -> dict[str, str | None]:
        """A transaction that the last load didn't see has no row below where that load left off."""
        before, start = self.before, self.since
        if before.watermark:  # This load may have gone further back.
            usual = watermark.start_of(before.watermark, self.copy.params.overlap, before.lag)
            start = watermark.higher(start, usual)
        held = {name: before.held.get(name, start) for name in self.uncommitted.transactions}
        return held if self.advances else held | before.held

    def _lowest_from(self, limit: Decimal) -> Decimal | None:
        ranks = (row_ranks(rows) for *_, rows in self._batches())
        lowest = (pc.min(each.filter(at_least(each, limit))).as_py() for each in ranks)
        return min((number for number in lowest if number is not None), default=None)

    @property
    def _is_append(self) -> bool:
        return self.copy.params.write_mode != "upsert"

    @property
    def _lowest_wanted(self) -> Decimal | None:
        """Where a stream was told to start, it has delivered nothing below, and never will."""
        if self.since is None or self.before.rows or self.before.shape:
            return _number(self.before.wanted_from)
        return _highest(watermark.rank(self.since)[1], _number(self.before.wanted_from))

    def _batches(self) -> Iterator[tuple[int, int, pa.RecordBatch]]:
        return numbered_batches(self.chunks)

    def _survey(self) -> tuple[str | None, str | None, Decimal | None]:
        """The next watermark, the highest value, and the lowest rank that is worth remembering."""
        name, mark = self.copy.params.watermark, self.before.watermark
        kinds = {watermark.rank(mark)[0]} if mark else set()
        top = self._loaded_ranks()
        candidates: list[str] = []
        for _, _, rows in self._batches():
            texts = watermarks(rows)
            ranks, found = ranks_of(texts)
            if len(kinds := kinds | found) > 1:
                raise PermanentError(
                    f"{name} holds both numbers and times. Choose another watermark."
                )
            if found:
                candidates += highest_texts(texts, ranks, self.copy.started)
                top = pa.concat_arrays([top, ranks.drop_null()])
                top = top.take(pc.top_k_unstable(top, ROWS_REMEMBERED + 1))
            elif self.files and self._is_append:
                refuse_local_dates(texts, name)
        is_first = not (mark or self.before.shape)  # A backfill loads rows, and leaves no mark.
        if self.chunks and not candidates and is_first:
            raise PermanentError(
                f"No row has a number or an ISO time at {name}. Correct `watermark`: "
                "`lakefeed preview` shows the columns."
            )
        newest = max(candidates, key=watermark.rank, default=None)
        lowest = pc.min(top).as_py() if len(top) > ROWS_REMEMBERED else None
        return watermark.highest_believed(candidates, mark, self.copy.started), newest, lowest

    def _compare(
        self, known: KnownRows, floor: Decimal | None, repeats: dict[int, list[int]]
    ) -> tuple[list[list[int]], list[Row]]:
        """Each chunk's rows that were delivered before, and the rows for the next load to know."""
        through, old_floor = _number(self.before.through), _number(self.before.floor)
        top = _highest(through, *(_number(rank) for rank, _ in self.before.rows))
        skipped: list[list[int]] = [[] for _ in self.chunks]
        seen, late_files = [], []
        new_files = {at: file.new_path for at, file in enumerate(self.files) if file.new_path}
        sent_whole = new_files if self.target_keeps_newer else {}
        for number, offset, rows in self._batches():
            ranks = row_ranks(rows)
            known_from = None if number in sent_whole else old_floor
            too_old = self._too_old(ranks_unless_new(rows, ranks), known_from)
            if number in new_files and too_old != self._too_old(ranks, None):
                late_files.append(new_files[number])
            if number in repeats:
                numbers = pa.arange(offset, offset + rows.num_rows)
                too_old = pc.or_(too_old, pc.is_in(numbers, pa.array(repeats[number])))
            skipped[number] += (offset + at for at in pc.indices_nonzero(too_old).to_pylist())
            matters = pc.or_(at_least(ranks, floor), at_most(ranks, top))
            if old_floor is not None and not self._is_append:
                matters = pc.and_(matters, at_least(ranks, old_floor))
            chosen = pc.indices_nonzero(pc.and_not(matters, too_old))
            values = ranks.take(chosen).to_pylist()
            places = [(number, offset + at) for at in chosen.to_pylist()]
            seen += known.look_up(rows.take(chosen), list(map(_text, values)), places)
            if through is not None and self._is_append:
                pairs = zip(places, values, strict=True)
                skipped[number] += (at for (_, at), v in pairs if v is not None and v <= through)
        repeated = known.delivered()
        if late_files and not repeated:  # A full export would repeat the newest rows too.
            raise PermanentError(
                f"{late_files[0]} has rows from so far below the watermark that it isn't known "
                "whether they were loaded. If each file has only new rows, remove `watermark`: a "
                "file is loaded once without it. Otherwise remove this file, or set reload=true."
            )
        for number, at in repeated:
            skipped[number] += [at] * (number not in sent_whole)
        return skipped, seen

    def _loaded_ranks(self) -> pa.Array:
        return pa.array([_number(rank) for rank, _ in self.before.rows], RANK).drop_null()

    def _too_old(self, ranks: pa.Array, old_floor: Decimal | None) -> pa.Array:
        """Rows from before all that is remembered. Only an append must leave those out."""
        wanted = None if self.source_applies_since else self._lowest_wanted
        limit = _highest(
            wanted, old_floor if self._is_append or not self.source_applies_since else None
        )
        if self.source_applies_since and self._is_append and limit is not None and self.since:
            asked = min(limit, watermark.rank(self.since)[1])
            if not pc.all(at_least(ranks, asked)).as_py():
                raise PermanentError(
                    f"The source sent rows from before {self.since}, and they may have been loaded "
                    "already. Does it filter on this column? Check watermark and watermark_param."
                )
        return pc.invert(at_least(ranks, limit))

    def _remembered(self, known: KnownRows, seen: list[Row], floor: Decimal | None) -> list[Row]:
        """An append never takes a row back. An upsert must forget a version that was replaced."""
        start = watermark.rank(self.since)[1] if self.since else None

        def is_unread(rank: str | None) -> bool:
            return rank is not None and start is not None and Decimal(rank) < start

        # With no digest, a row that has left the source would be taken for the next of its rank.
        old = [r for r in known.unseen() if is_unread(r[0]) or (r[1] and self._is_append)]
        if is_an_id(self.copy.params.watermark or "") and not self.files:
            # Its row has gone, so the next that has its id is no edit of it.
            old = [row if is_unread(row[0]) else bare(row) for row in old]
        rows = [*old, *seen]
        return [row for row in rows if floor is None or row[0] is None or Decimal(row[0]) >= floor]

    def _safe_to_skip(self, skipped: list[list[int]]) -> list[list[int]]:
        """In an upsert, a delivered row must still win over an earlier new one with its key."""
        if self._is_append or not any(skipped):
            return skipped
        sets = [pa.array(sorted(rows), pa.int64()) for rows in skipped]

        def keys() -> Iterator[tuple[int, pa.Array, pa.Array, pa.Array]]:
            for number, offset, rows in self._batches():
                numbers = pa.arange(offset, offset + rows.num_rows)
                is_skipped = pc.is_in(numbers, sets[number])
                yield number, numbers, is_skipped, joined_keys(rows, self.copy.params, loosely=True)

        held = pc.unique(pa.chunked_array([k.filter(skip) for _, _, skip, k in keys()]))
        written = [k.filter(pc.and_not(pc.is_in(k, held), skip)) for _, _, skip, k in keys()]
        contested = pc.unique(pa.chunked_array(written))
        kept: list[list[int]] = [[] for _ in self.chunks]
        for number, numbers, is_skipped, texts in keys():
            safe = pc.and_not(is_skipped, pc.is_in(texts, contested))
            kept[number] += numbers.filter(safe).to_pylist()
        return kept


def _highest(*numbers: Decimal | None) -> Decimal | None:
    return max((number for number in numbers if number is not None), default=None)


def _number(text: str | None) -> Decimal | None:
    return None if text is None else Decimal(text)


def _text(number: Decimal | None) -> str | None:
    return None if number is None else f"{number:f}".removesuffix(".000000000")
