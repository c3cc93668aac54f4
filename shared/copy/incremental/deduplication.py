"""Knowing a row that was delivered before, even if the source's columns have changed since."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.copy.api_request import parent_fields
from shared.copy.incremental import field_checksums, idle_changes
from shared.copy.incremental.spellings import readings_of, respelt
from shared.copy.model import Copy
from shared.copy.parameters import CopyParameters
from shared.copy.stream_state import Delivered, Readings
from shared.data.batches import origin_of, visible
from shared.data.digests import digest_of
from shared.data.names import matching
from shared.data.profiles import Profile
from shared.data.wrappers import varies_by_delivery
from shared.endings import FORMATS, ending_of
from shared.errors import PermanentError

_LAYOUTS_REMEMBERED = 20
_LIMIT = re.compile(r"(?i)\b(TOP|LIMIT|FETCH)\b")

Row = tuple[str | None, str]
"""Its rank and its digest: the watermark need not be among the columns. An appended JSON record's
digest is followed by a colon and its `field_checksums`."""
Position = tuple[int, int]
"""A chunk's number, and the row's within it."""


class KnownRows:
    """An upsert takes a row with other columns for a new one. An append must still know it.

    Where the source has only gained columns, the digest of the earlier ones tells. Otherwise they
    are compared field by field. For rows that have no checksums, or no field left but the
    watermark, only their number at each rank is left to go by.
    """

    def __init__(
        self,
        copy: Copy,
        before: Delivered,
        shape: str,
        columns: list[str],
        profiles: Sequence[Profile] = (),
    ) -> None:
        self._params, self._left = copy.params, Counter(map(bare, before.rows))
        self._stored = {bare(row): row for row in before.rows}
        self._is_append = copy.params.write_mode != "upsert"
        self._is_of_files = copy.params.source_address.holds_files
        self._ranks = {rank for rank, _ in before.rows}
        last, now = set(before.layouts[-1] if before.layouts else []), set(columns)
        self._has_changed = shape != before.shape
        self._is_comparable = not self._has_changed or set() < last < now
        latest = sorted(now if self._has_changed else now | last)
        self._earlier = [layout for layout in before.layouts if layout != latest]
        self.layouts = [*self._earlier, latest][-_LAYOUTS_REMEMBERED:]
        self._decode = field_checksums.decoder([*self._earlier, latest])
        self._is_respelt = self._is_append and self._is_of_files
        self.last_reading = before.readings[-1] if before.readings else {}
        reading = readings_of(profiles, copy.params, self.last_reading) if self._is_respelt else {}
        others = [each for each in before.readings or [{}] * bool(before.rows) if each != reading]
        self.readings = [*others, reading][-_LAYOUTS_REMEMBERED:]
        self._filled: set[str] = set() if copy.params.columns else now
        """The fields that this load has. One of `columns` is there even if no record has it."""
        self._checksums: dict[Position, list[str]] = {}
        """In each spelling that an earlier load may have stored, the latest first."""
        self._with_lost_fields = Counter[Row]()
        """Found, but still remembered as they were, since the fields may return."""
        self._passing: set[str] = set()
        self._found: list[Position] = []
        self._has_other_ranks = False
        self._unknown = defaultdict[str | None, list[Position]](list)

    def look_up(
        self, rows: pa.RecordBatch, ranks: list[str | None], places: list[Position]
    ) -> list[Row]:
        """Gives the rows as the next load must know them."""
        values = self._values(rows, self.readings[-1])
        seen = list(zip(ranks, _digests(values, rows.num_rows), strict=True))
        if self._has_changed and not self._is_append:
            return seen
        rest = [n for n, row in enumerate(seen) if not self._take(row, places[n])]
        self._has_other_ranks |= any(ranks[n] not in self._ranks for n in rest)
        rest = [n for n in rest if self._is_append and ranks[n] in self._ranks]
        spellings = [values]
        for reading in [*self.readings[-2::-1], None] if rest and self._is_respelt else ():
            if (spelt := self._values(rows, reading)) not in spellings:  # As stored earlier.
                spellings.append(spelt)
        tries = [(values, layout) for layout in reversed(self._earlier)]
        tries += product(spellings[1:], reversed(self.layouts))
        for cells, layout in tries:
            earlier = {name: [cells[name][n] for n in rest] for name in layout if name in cells}
            digests = _digests(earlier, len(rest))
            pairs = zip(rest, digests, strict=True)
            rest = [n for n, digest in pairs if not self._take((ranks[n], digest), places[n])]
        for n in rest:
            self._unknown[ranks[n]].append(places[n])
        if not self._is_append:
            return seen
        self._filled |= {name for name, each in values.items() if each.count(None) < len(each)}
        if rest and not self._is_of_files:
            self._passing |= idle_changes.passing_columns(self._params, values)
        checksums = [field_checksums.encode(v, self.layouts[-1], len(rows)) for v in spellings]
        self._checksums |= {places[n]: [each[n] for each in checksums] for n in rest}
        pairs_seen = zip(seen, checksums[0], strict=True)
        return [(rank, f"{digest}:{text}") for (rank, digest), text in pairs_seen]

    def digests(self, rows: pa.RecordBatch) -> list[str]:
        return _digests(self._values(rows, self.readings[-1]), rows.num_rows)

    def fields(self, rows: pa.RecordBatch, reading: Readings) -> list[dict[str, int]]:
        texts = field_checksums.encode(self._values(rows, reading), self.layouts[-1], len(rows))
        return list(map(self._decode, texts))

    def stored_fields(self, row: Row) -> dict[str, int]:
        return self._decode(self._stored[bare(row)][1].partition(":")[2])

    def delivered(self) -> list[Position]:
        """Once every row has been looked up."""
        compared = self._match_without_lost_fields()
        self._match_despite_idle_changes()
        self._refuse_if_unsure()
        vague = defaultdict[str | None, list[Row]](list)
        for row in self._left.elements():
            if not (row[1] and self._is_comparable) and row not in compared:
                vague[row[0]].append(row)
        for rank in vague.keys() & self._unknown.keys():
            old, now = vague[rank], self._unknown[rank]
            # A table's rows move on to later ranks. Fewer rows in a file may be other rows.
            if len(now) > len(old) or (len(now) < len(old) and self._is_of_files):
                raise self._cannot_tell()
            for row, place in zip(old, now, strict=False):
                self._take(row, place)
        return self._found

    def unseen(self) -> list[Row]:
        """The remembered rows that did not come again. A later file may have their columns."""
        left = self._left - self._replaced() + self._with_lost_fields
        rows = [self._stored[row] for row in left.elements()]
        if self._has_changed and not self._is_append:
            return []
        is_known = self._is_comparable or self._is_of_files
        return [row if is_known or row != bare(row) else (row[0], "") for row in rows]

    def _replaced(self) -> Counter[Row]:
        """The rows that have given way to another version, and so are new if they come back.

        To be missing is not enough: a table may be half refilled, and a page may be skipped.
        """
        found = set(self._found)
        new = {rank: set(places) - found for rank, places in self._unknown.items()}
        new = {rank: places for rank, places in new.items() if places}
        if not self._is_append or self._has_changed:
            return Counter()
        if _shows_every_row(self._params):
            ranks = {*new, None} if new or self._has_other_ranks else set()
            return Counter(row for row in self._left.elements() if row[0] in ranks)
        name = matching("id", self.layouts[-1])
        if not (new and name and _shows_rows_as_they_are(self._params)):
            return Counter()
        ids = {(r, self._decode(self._checksums[at][0]).get(name)) for r in new for at in new[r]}
        keys = {r: (r[0], self.stored_fields(r).get(name)) for r in self._stored if r[0] in new}
        counts = Counter(keys.values())  # An order's lines may share its id.
        replaced = {key for key in ids if key[1] and counts[key] == 1}
        return Counter(row for row in self._left.elements() if keys.get(row) in replaced)

    def _refuse_if_unsure(self) -> None:
        """A longer overlap can bring back JSON records whose checksums were not kept."""
        lacks_a_field = not self._filled.issuperset(self.layouts[-1])
        for row in self._left.elements() if lacks_a_field and self._is_comparable else ():
            if row[1] and self._stored[row] == row and self._unknown.get(row[0]):
                raise self._cannot_tell()

    def _cannot_tell(self) -> PermanentError:
        return PermanentError(
            f"The source has lost or renamed a column, so its new rows can't be told from loaded "
            f"ones that have the same {self._params.watermark}. Load everything afresh with "
            "reload=true, or give key to upsert."
        )

    def _match_without_lost_fields(self) -> set[Row]:
        """Compares, in their other fields, the rows that had one which the whole load lacks.

        Gives the rows that this has settled, so that they need not be counted.
        """
        if not self._checksums:
            return set()
        old = [(r, self.stored_fields(r)) for r in self._left.elements() if r[0] in self._unknown]
        shared = sorted(self._filled & {name for _, fields in old for name in fields})
        waiting = defaultdict[tuple[Any, ...], list[Row]](list)
        for row, fields in old:
            if not fields.keys() <= self._filled or (fields and self._has_changed):
                waiting[row[0], *map(fields.get, shared)].append(row)
        for rank, places in list(self._unknown.items()) if waiting else ():
            self._unknown[rank] = []
            for place in places:
                keys = ((rank, *map(self._decode(t).get, shared)) for t in self._checksums[place])
                if alike := next(filter(None, map(waiting.get, keys)), None):
                    self._with_lost_fields[alike[-1]] += 1
                    self._take(alike.pop(), place)
                else:
                    self._unknown[rank].append(place)
        # One shared field is the watermark itself, which tells nothing.
        return {row for row, fields in old if fields and self._has_changed and len(shared) > 1}

    def _match_despite_idle_changes(self) -> None:
        """A row of a table or an API that comes again, and only seems to be a new version."""
        if self._is_of_files or not self._checksums:
            return
        column = self._params.watermark or ""
        is_by_id = idle_changes.is_an_id(column) and len(self._ranks) == len(self._stored)
        if not (is_by_id or self._passing):
            return
        old = [row for row in self._left.elements() if row[0] in self._unknown]
        new = [(rank, place) for rank, places in self._unknown.items() for place in places]
        same, renumbered = idle_changes.same_rows(
            [(row[0], self.stored_fields(row)) for row in old],
            [(rank, self._decode(self._checksums[place][0])) for rank, place in new],
            self._passing,
            is_by_id=is_by_id,
        )
        self._unknown.clear()
        for at, (rank, place) in enumerate(new):
            if not (at in same and self._take(old[same[at]], place)):
                self._unknown[rank].append(place)
        if renumbered > 1 and not self._found:
            raise idle_changes.ask_if_reseeded(column, self._ranks)

    def _take(self, row: Row, place: Position) -> bool:
        if not self._left[row]:
            return False
        self._left[row] -= 1
        self._found.append(place)
        return True

    def _values(self, rows: pa.RecordBatch, reading: Readings | None) -> dict[str, list[Any]]:
        """In the order of their names. Added columns count only if they are a parent's."""
        shown = visible(rows)
        if self._is_respelt and reading is not None:
            shown = respelt(shown, reading)
        added = {n for n, text in self._params.add_columns.items() if not parent_fields(text)}
        added.update(filter(varies_by_delivery, shown.schema.names))
        return {name: _plain_values(shown, name) for name in sorted({*shown.schema.names} - added)}


def _shows_every_row(params: CopyParameters) -> bool:
    is_limited = _LIMIT.search(str(params.query or ""))
    return params.source_address.kind in ("sql", "table") and not is_limited


def _shows_rows_as_they_are(params: CopyParameters) -> bool:
    """In a folder, an older export may be read after a newer one."""
    source = params.source_address
    return not source.holds_files or (ending_of(source.path) in FORMATS and "*" not in source.path)


def without_checksums(rows: list[Row], below: Decimal, layout: list[str]) -> list[Row]:
    """They take room, and the next load won't be sent the rows below its start.

    A row of an earlier layout keeps them, as its digest would not match if it were sent after all.
    """
    mark = f":{field_checksums.id_of(layout)}"
    return [
        bare(row) if row[0] and Decimal(row[0]) < below and mark in row[1] else row for row in rows
    ]


def bare(row: Row) -> Row:
    return row[0], row[1].partition(":")[0]


def _digests(values: dict[str, list[Any]], count: int) -> list[str]:
    """A null and an absent column are alike."""
    rows = zip(*values.values(), strict=True) if values else [()] * count
    cells = ([p for p in zip(values, row, strict=True) if p[1] is not None] for row in rows)
    return [digest_of(repr(each).encode()).hex() for each in cells]


def _plain_values(rows: pa.RecordBatch, name: str) -> list[Any]:
    values = rows.column(name)
    if origin_of(rows.schema.field(name)) == "literal":  # Its strings are quoted only if mixed.
        return [json.loads(v) if v and v[0] == '"' else v and (v,) for v in values.to_pylist()]
    kind = values.type
    if not (pa.types.is_binary(kind) or pa.types.is_large_binary(kind)):
        values = values.cast(pa.string())
    if pa.types.is_decimal(kind) or pa.types.is_temporal(kind):  # A wider type only adds zeros.
        values = pc.replace_substring_regex(values, r"(?:(\.\d*[1-9])|\.)0*(Z?)$", r"\1\2")
        values = pc.replace_substring_regex(values, " 00:00:00$", "")
    plain: list[Any] = values.to_pylist()
    return plain
