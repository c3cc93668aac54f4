"""What a spreadsheet saves below the table in a CSV file: bare delimiters, and notes."""

from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from shared.csvfile.batches import LeftOut, TextBatch
from shared.csvfile.below_table import A_NOTE, MOST_NOTES, notes_at_end
from shared.csvfile.kinds import filled
from shared.csvfile.rows import CsvRow
from shared.data.batches import NUMBER

_END_ROWS = 3 * MOST_NOTES


def without_ending(batches: Iterator[TextBatch]) -> Iterator[TextBatch]:
    return _without_empty_end(_without_notes(_without_empty_end(batches)))


def _without_empty_end(batches: Iterator[TextBatch]) -> Iterator[TextBatch]:
    """A spreadsheet saves rows that it once used as bare delimiters. Above data, they stay."""
    held: list[TextBatch] = []
    for batch in batches:
        cells = batch.rows.columns[:-1]
        end = batch.rows.num_rows
        if end and len(cells) > 1 and not any(column[-1].is_valid for column in cells):
            filled = pc.indices_nonzero(reduce(pc.or_, (column.is_valid() for column in cells)))
            end = filled[-1].as_py() + 1 if len(filled) else 0
        if end:
            yield from held
            held = []
        yield batch._replace(rows=batch.rows.slice(0, end))
        if end < batch.rows.num_rows:
            held.append(TextBatch(batch.rows.slice(end), [], [], batch.layout))
    for batch in held:
        empty = [LeftOut(line, "", "It is empty.") for line in batch.rows[NUMBER].to_pylist()]
        yield batch._replace(rows=batch.rows.slice(0, 0), skipped=empty)


def _without_notes(batches: Iterator[TextBatch]) -> Iterator[TextBatch]:
    """Where a batch ends as a note would, its last rows wait to see what follows."""
    top: list[CsvRow] = []
    before: list[CsvRow] = []  # The last row that was given out.
    held: TextBatch | None = None
    for batch in batches:
        if held and not (batch.rows.num_rows or batch.rejected):  # What is left out stays in order.
            held.skipped.extend(batch.skipped)
            continue
        skipped = [*held.skipped, *batch.skipped] if held else batch.skipped
        top += _filled_rows(batch.rows[: MOST_NOTES - len(top)])
        rows = pa.concat_batches([held.rows, batch.rows]) if held else batch.rows
        is_data = rows.num_columns < 3 or sum(map(_is_last_valid, rows.columns[:-1])) > 1
        end = rows.num_rows if is_data else max(rows.num_rows - _END_ROWS, 0)
        before = _filled_rows(rows[max(end - 1, 0) : end]) or before
        held = TextBatch(rows[end:], [], [], batch.layout) if end < rows.num_rows else None
        yield batch._replace(rows=rows[:end], skipped=skipped)
    if held:
        notes = notes_at_end([*before, *_filled_rows(held.rows)], top)
        kept = held.rows.filter(pc.field(NUMBER) < notes[0][0]) if notes else held.rows
        lines = held.rows[NUMBER][kept.num_rows :].to_pylist()
        texts = {line: text for line, _, text in notes}
        skipped = [LeftOut(line, texts.get(line, ""), A_NOTE) for line in lines]
        yield held._replace(rows=kept, skipped=[*skipped, *held.skipped])


def _is_last_valid(column: pa.Array) -> bool:
    return len(column) > 0 and column[-1].is_valid


def _filled_rows(rows: pa.RecordBatch) -> list[CsvRow]:
    *columns, lines = (column.to_pylist() for column in rows.columns)
    each = zip(lines, zip(*columns, strict=True), strict=True)
    return [(line, cells, " ".join(filled(cells))) for line, cells in each if any(cells)]
