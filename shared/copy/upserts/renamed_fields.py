"""Telling a JSON field that was renamed from one that is optional.

An absent field is a null, so an upsert would empty the old column. A field counts as renamed if a
new one has its rows' values, or if it goes for the first time just as a new one comes.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import islice, product
from typing import Any

import pyarrow as pa

from shared import sql
from shared.copy.opening import Opened
from shared.copy.reading import PartRead
from shared.copy.selection import copied_as
from shared.copy.spool import read_chunk
from shared.copy.sql_addresses import database_and_table
from shared.data.column_texts import cell_texts
from shared.data.columns import Column
from shared.data.names import matching
from shared.data.wrappers import is_from_wrapper
from shared.errors import PermanentError

_ROWS_LOOKED_UP = 500
_ROWS_FOR_A_FIELD = 100
_FEW, _MANY = 3, 10
"""A field is shown not to be optional by a few records on each side, or by many before."""

Rename = tuple[list[str], list[str]]
"""The old fields, and the new."""


def refuse_renamed_fields(opened: Opened, reads: list[PartRead], table: list[Column]) -> None:
    params, in_table = opened.copy_.params, [column.name for column in table]
    filled = _filled(opened.state.columns)
    steady = {
        path: column
        for path in sorted(opened.state.steady_fields or ())
        if matching(name := copied_as(path, params) or "", filled)
        if (column := matching(name, in_table))
    }
    reads = [read for read in reads if read.steady_fields is not None]
    if params.new_columns == "add" or not reads:
        return
    others = (column for name in filled if (column := matching(name, in_table)))
    fields = steady | {column: column for column in others if column not in steady.values()}
    found = _gone_as_one_came(opened, reads, steady, in_table)
    if found := found or _with_the_old_value(opened, reads, fields, in_table):
        lost, gained = map(", ".join, found)
        remedy = "give it in `columns`" if params.columns else "rename the column there too"
        raise PermanentError(
            f"The records have {gained} in place of {lost}, which would be emptied in "
            f"{params.target}. If that is a new name, {remedy}. If it is another field, set "
            "new_columns to add."
        )


def _gone_as_one_came(
    opened: Opened, reads: list[PartRead], steady: dict[str, str], in_table: list[str]
) -> Rename | None:
    """No record has the old field. The value may have changed too, so it is not compared."""
    params, before = opened.copy_.params, opened.state.steady_fields or set()
    seen = opened.state.steady_records
    if seen < _MANY and min(seen, sum(read.rows for read in reads)) < _FEW:
        return None
    for read in (read for read in reads if read.rows):
        fields, filled = read.steady_fields or set(), _filled(read.profile.columns())
        lost = [
            path
            for path, column in steady.items()
            if path not in fields and not matching(column, filled)
            if params.columns or path not in read.origins
        ]
        # Where fields are left out, one that only some records have may have been there all along.
        in_some = [] if params.columns or params.new_columns else filled
        gained = [
            path
            for path in sorted({*fields, *in_some} - before - params.add_columns.keys())
            if not (matching(copied_as(path, params) or "", in_table) or is_from_wrapper(path))
            if not any(old.startswith(f"{path}.") for old in before)  # An object that is null.
        ]
        # PHP writes an empty object as [], so an array's place may later hold fields.
        arrays = {column.name for column in opened.state.columns if column.kind == "json"}
        gained = [path for path in gained if path.rpartition(".")[0] not in arrays]
        if lost and gained:
            return lost, gained
    return None


def _with_the_old_value(
    opened: Opened, reads: list[PartRead], fields: dict[str, str], in_table: list[str]
) -> Rename | None:
    """A record has, under a new name, just what its row is about to lose.

    Optional fields come and go, so one of them must agree in most rows, and not just by chance.
    """
    copy, steady, votes = opened.copy_, opened.state.steady_fields or (), Counter[tuple[str, str]]()
    if not (suspects := list(islice(_suspects(opened, reads, fields, in_table), _ROWS_LOOKED_UP))):
        return None
    name, table = database_and_table(copy.params.target_address, copy.placeholders)
    with sql.connect(name) as database:
        keys = (database.quote_column(matching(key, in_table) or key) for key in copy.params.key)
        its_row = f"FROM {database.quote(table)} WHERE {' = ? AND '.join(keys)} = ?"
        for key, lost, gained in suspects:
            query = f"SELECT {database.bulk.listed([fields[path] for path in lost])} {its_row}"
            with suppress(PermanentError):  # A key that doesn't fit is rejected later.
                for row in list(database.select(query, key)):
                    for (old, value), new in product(zip(lost, row.values(), strict=True), gained):
                        if _comparable(value) == _comparable(gained[new]):
                            votes[old, new] += _comparable(value) not in (0, 1, "")
                        elif value is not None and old not in steady:
                            votes[old, new] -= 1
    return next((([old], [new]) for (old, new), count in votes.items() if count > 0), None)


def _suspects(
    opened: Opened, reads: list[PartRead], fields: dict[str, str], in_table: list[str]
) -> Iterator[tuple[list[Any], list[str], dict[str, Any]]]:
    """Records that lack known fields and have new ones: the key of each, those, and these."""
    steady, asked = opened.state.steady_fields or set(), Counter[str]()
    for read in reads:
        if not (new := [n for n in read.origins if not matching(n, in_table) and n not in steady]):
            continue
        in_use = _filled(read.profile.columns())
        absent = [path for path in fields if path not in (read.steady_fields or ())]
        absent = [path for path in absent if path in steady or not matching(path, in_use)]
        for chunk in read.chunks if absent else ():
            for rows, _ in read_chunk(chunk.path):
                news = {n: _texts(rows, n) for n in new if asked[n] < _ROWS_FOR_A_FIELD}
                if not news:
                    break
                keys = [_texts(rows, name) for name in opened.copy_.params.key]
                olds = {path: _texts(rows, fields[path]) for path in absent}
                for at in range(rows.num_rows):
                    lost = [path for path in olds if olds[path][at] is None]
                    gained = {n: v[at] for n, v in news.items() if v[at]}
                    if lost and any(asked[name] < _ROWS_FOR_A_FIELD for name in gained):
                        asked.update(gained.keys())
                        yield [part[at] for part in keys], lost, gained


def _texts(rows: pa.RecordBatch, name: str) -> list[Any]:
    own = matching(name, rows.schema.names)
    return cell_texts(rows.field(own), rows[own]).to_pylist() if own else [None] * len(rows)


def _comparable(value: Any) -> Any:
    """The same for a record's text and for what a database gives back."""
    text = "" if value is None else str(value)
    with suppress(ArithmeticError):
        return Decimal(text).normalize()
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return text


def _filled(columns: list[Column]) -> list[str]:
    return [column.name for column in columns if column.kind != "null"]


def steady_after(opened: Opened, reads: list[PartRead], columns: list[Column]) -> set[str] | None:
    """The fields that no load has lacked since they first had a value."""
    before, params = opened.state.steady_fields, opened.copy_.params
    if not (each := [read.steady_fields for read in reads if read.steady_fields is not None]):
        return before
    new = list({*_filled(columns)} - {*_filled(opened.state.columns)})
    return {
        path
        for path in set.intersection(*each)
        if before is None or path in before or matching(copied_as(path, params) or "", new)
    }
