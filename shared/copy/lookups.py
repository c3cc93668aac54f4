"""An address's rows as plain values, read by Copy's own sources. This imports pyarrow."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from shared.copy import connectors
from shared.copy.model import Batch, Copy, Source, Window
from shared.data.batches import WHOLE_RECORD, visible
from shared.data.column_texts import json_values
from shared.data.outputs import RowLimit
from shared.errors import PermanentError


def look_up(copy: Copy, first: int | None = None, source: Source | None = None) -> list[Any]:
    """Every row of the source, or only its `first` few. With flatten off, records stay nested."""
    rows: list[Any] = []
    limit = RowLimit(copy.params.source)
    with closing(_batches(source or connectors.open_source(copy))) as batches:  # type: ignore[type-var]
        for batch in batches:
            if batch.rejected:
                _, position, reason = batch.rejected[0]
                place = ", ".join(f"{name} {value}" for name, value in position.items())
                raise PermanentError(f"{copy.params.source} has a bad row ({place}). {reason}")
            rows += limit.admit(plain_rows(batch.rows.slice(0, first and first - len(rows))))
            if len(rows) == first:
                break
    return rows


def _batches(source: Source) -> Iterator[Batch]:
    window = Window()
    for part in source.plan(window).parts:
        yield from source.read(part, window, None)


def plain_rows(batch: Any) -> list[Any]:
    shown = visible(batch)
    names, columns = shown.schema.names, list(map(json_values, shown.schema, shown.columns))
    if names == [WHOLE_RECORD]:
        return columns[0]
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
