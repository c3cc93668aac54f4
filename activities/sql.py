"""The step `lookup`."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from activities.job import Job
from activities.lookups import rows_at
from activities.steps import step
from shared import sql
from shared.data.columns import Value
from shared.data.outputs import MOST_ROWS, RowLimit, rows_output
from shared.errors import PermanentError, UsageError
from shared.runs import ledger


@step(reuse=False)
def lookup(
    job: Job,
    database: str | None = None,
    values: tuple[Value, ...] = (),
    key: str | None = None,
    row: dict[str, Any] | None = None,
    **parameters: Any,
) -> Any:
    """The rows of any `source`; or of a `query` in `database`, with `values` for its `?` marks.

    Under `run.call` it gives `rows`, `first` and `count`. Under `run.list` each row is an item,
    which its step gets as `row`. The column `key`, by default the first, names the item.
    """
    if database is None:
        if values:
            raise UsageError("With `source`, write placeholders in the query, and give `row`.")
        return _given(job, rows_at(ledger.get_run(job.run.id), parameters, row or {}), key)
    if parameters.keys() != {"query"}:
        raise UsageError("Give lookup either `source`, or `database` and `query`.")
    with (
        sql.connect(database) as opened,
        closing(opened.select(parameters["query"], values)) as rows,
    ):
        return _given(job, rows, key)


def _given(job: Job, rows: Iterable[Any], key: str | None) -> Any:
    if job.is_listing:
        records = (row if isinstance(row, dict) else {"value": row} for row in rows)
        return job.add_items(_keyed(records, key))
    return rows_output(RowLimit("The lookup").admit(list(islice(rows, MOST_ROWS + 1))))


def _keyed(rows: Iterable[dict[str, Any]], key: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    seen = set()
    for row in rows:
        if key is not None and key not in row:
            raise PermanentError(f"The query has no column {key!r}. It has {', '.join(row)}.")
        name = str(row[key or next(iter(row))])
        if name in seen:  # A rerun would take one's success for the other's.
            raise PermanentError(f"Two rows have the key {name!r}. Set `key` to a unique column.")
        seen.add(name)
        yield name, {"row": row}
