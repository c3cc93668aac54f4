"""From the spool to the sink: leaving out the skipped rows, and fitting the others."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from shared.copy import connectors, progress
from shared.copy.model import Chunk, Copy, Load, Rejected, Sink
from shared.copy.reading import PartRead, place_of
from shared.copy.spool import Spooled, ahead, read_chunk
from shared.data.batches import HIDDEN, NUMBER, WATERMARK, origin_of, visible, without_rows
from shared.data.casting import fit
from shared.data.column_texts import cell_texts, json_values
from shared.data.columns import Column
from shared.data.names import given_for
from shared.data.own_digits import with_own_digits
from shared.data.settling import AmbiguousError
from shared.errors import LakefeedError


class SpooledChunk(Spooled):
    number: int
    part: int
    skipped: list[int] = []
    """The starts and ends of the ranges of rows that were delivered before."""

    @property
    def wanted(self) -> int:
        return self.rows - sum(self.skipped[1::2]) + sum(self.skipped[::2])


class Staged(BaseModel):
    rejected: int = 0
    rounded: int = 0
    first_reason: str | None = None
    error: str | None = None
    """Why its file is left out, if that stands alone."""


def wanted_rows(chunk: SpooledChunk) -> Iterator[tuple[pa.RecordBatch, dict[str, Any]]]:
    """Slices of the chunk's batches, without the rows to skip."""
    edges, offset = [0, *chunk.skipped, chunk.rows], 0
    for rows, where in read_chunk(chunk.path) if chunk.wanted else ():
        end = offset + rows.num_rows
        for at in range((bisect_right(edges, offset) - 1) // 2 * 2, len(edges), 2):
            first, last = max(edges[at], offset), min(edges[at + 1], end)
            if first >= end:
                break
            if first < last:
                before = where["before"] + first - offset
                yield rows.slice(first - offset, last - first), where | {"before": before}
        offset = end


class Fitter:
    """Makes a load's spooled chunks into those that its sink takes."""

    def __init__(
        self,
        copy: Copy,
        load: Load,
        sources: dict[str, list[str]],
        sink: Sink,
        reject: Callable[[Rejected], None],
    ) -> None:
        self._copy, self._load, self._sources, self._sink = copy, load, sources, sink
        self._reject, ends = reject, connectors.own_ends(copy)
        self._fit = ends.fit if ends else fit
        self.rounded = 0

    def chunk(self, chunk: SpooledChunk, part: str, read: PartRead) -> Chunk:
        def batches() -> Iterator[pa.RecordBatch]:
            return ahead(rows for rows, *_ in self._fitted(chunk, read, self._reject))

        return Chunk(chunk.number, part, batches)

    def first_rows(self, chunk: SpooledChunk, read: PartRead, most: int) -> list[dict[str, Any]]:
        """As the sink is sent them."""
        for fitted, *_ in self._fitted(chunk, read, lambda _: None, most):
            with suppress(pa.ArrowException):  # A value with no text is no reason to fail a load.
                return [_row_at(fitted, index) for index in range(fitted.num_rows)]
            break
        return []

    def accepted(self, chunk: SpooledChunk, read: PartRead) -> Iterator[pa.RecordBatch]:
        """The rows that fit their columns, as they were spooled."""
        for _, rows, _, lost in self._fitted(chunk, read, lambda _: None):
            yield without_rows(rows, lost)

    def refused(
        self, chunk: SpooledChunk, read: PartRead, refusals: list[tuple[int, str]]
    ) -> Iterator[Rejected]:
        """The sink knows a row by its index among the fitted ones."""
        waiting, offset = sorted(refusals, reverse=True), 0
        for fitted, rows, where, lost in (
            self._fitted(chunk, read, lambda _: None) if waiting else ()
        ):
            kept = [index for index in range(rows.num_rows) if index not in lost]
            while waiting and waiting[-1][0] < offset + fitted.num_rows:
                index, reason = waiting.pop()
                yield _rejected(rows, where, kept[index - offset], None, reason)
            offset += fitted.num_rows

    def _fitted(
        self,
        chunk: SpooledChunk,
        read: PartRead,
        reject: Callable[[Rejected], None],
        most: int | None = None,
    ) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch, dict[str, Any], set[int]]]:
        params = self._copy.params
        for rows, where in wanted_rows(chunk):
            rows, names = rows.slice(0, most), rows.schema.names
            found = {
                column.name: next(
                    (n for n in self._sources.get(column.name, []) if n in names), None
                )
                for column in self._load.columns
            }
            as_read = {
                name: spooled
                for name, spooled in found.items()
                if spooled and self._stays_as_read(name, rows.schema.field(spooled))
            }
            to_fit = [
                (found[c.name], self._strict(c))
                for c in self._load.columns
                if c.name not in as_read
            ]
            try:
                fitted = self._fit(
                    rows,
                    to_fit,
                    read.profile,
                    decimal_mark=params.decimal_mark,
                    date_order=params.date_order,
                    allow_rounding=params.allow_rounding,
                    outgrown=self._load.outgrown,
                )
            except AmbiguousError as error:
                file = where["place"].get("file")
                raise AmbiguousError(f"{file}: {error}" if file else str(error)) from None
            if params.target_address.kind == "table":
                fitted.columns.update(self._own_digits(rows, found, fitted.columns, read))
            self.rounded += fitted.rounded
            progress.tell("written", 0 if most else rows.num_rows)
            for index, (column, reason) in sorted(fitted.rejected.items()):
                reject(_rejected(rows, where, index, column, reason))
            yield (
                self._joined(rows, fitted.columns, as_read, set(fitted.rejected)),
                rows,
                where,
                set(fitted.rejected),
            )

    def _stays_as_read(self, name: str, field: pa.Field) -> bool:
        origin = origin_of(field)
        is_kept = origin != "typed" and self._sink.keeps_text("csv" if origin == "csv" else "json")
        return is_kept and not self._has_given_type(name)

    def _own_digits(
        self,
        rows: pa.RecordBatch,
        found: dict[str, str | None],
        fitted: dict[str, tuple[pa.Field, pa.Array]],
        read: PartRead,
    ) -> Iterator[tuple[str, tuple[pa.Field, pa.Array]]]:
        """Table Storage keeps a decimal as text, and has no column whose scale it must take."""
        for name, (field, values) in list(fitted.items()):
            spooled = found[name]
            is_inferred = spooled and origin_of(rows.field(spooled)) == "csv"
            if is_inferred and pa.types.is_decimal(values.type) and not self._has_given_type(name):
                formats = read.profile.formats(self._copy.params.decimal_mark, None)
                mark = formats(spooled or "").mark or "."
                texts = with_own_digits(field, values, rows.column(spooled), mark)
                yield name, (field.with_type(texts.type), texts)

    def _has_given_type(self, name: str) -> bool:
        return given_for(name, self._copy.params.types, self._sources) is not None

    def _strict(self, column: Column) -> Column:
        return replace(column, nullable=False) if column.name in self._load.key else column

    def _joined(
        self,
        rows: pa.RecordBatch,
        fitted: dict[str, tuple[pa.Field, pa.Array]],
        as_read: dict[str, str],
        lost: set[int],
    ) -> pa.RecordBatch:
        """The load's columns in order, then any hidden ones that the source has for the sink."""
        hidden = [
            n for n in rows.schema.names if n.startswith(HIDDEN) and n not in (NUMBER, WATERMARK)
        ]
        kept = as_read | {name: name for name in hidden}
        columns = fitted | {
            name: (rows.schema.field(spooled).with_name(name), rows.column(spooled))
            for name, spooled in kept.items()
        }
        ordered = [columns[name] for name in [*(c.name for c in self._load.columns), *hidden]]
        schema = pa.schema([field for field, _ in ordered])
        batch = pa.RecordBatch.from_arrays([array for _, array in ordered], schema=schema)
        return without_rows(batch, lost)


def _rejected(
    rows: pa.RecordBatch, where: dict[str, Any], index: int, column: str | None, reason: str
) -> Rejected:
    place = place_of(rows, where, index) | ({"column": column} if column else {})
    return Rejected(_row_at(rows, index), place, reason)


def _row_at(rows: pa.RecordBatch, index: int) -> dict[str, Any]:
    shown = visible(rows.slice(index, 1))
    return {
        field.name: _as_json(values, field)
        for field, values in zip(shown.schema, shown.columns, strict=True)
    }


def _as_json(values: pa.Array, field: pa.Field) -> Any:
    """A decimal stays text, as a reader of JSON might round it."""
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        return values[0].as_py()
    if origin_of(field) == "literal":
        with suppress(LakefeedError):
            return json_values(field, values)[0]
    return cell_texts(field, values)[0].as_py()
