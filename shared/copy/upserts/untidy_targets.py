"""Whether a table has keys such as 'p ', beside which a file's tidied 'p' would land.

No index finds them all, so a table is searched whole only until it is known to have none.
"""

from collections.abc import Callable, Iterable
from typing import Protocol, runtime_checkable

import pyarrow as pa
from pydantic import BaseModel

from shared.copy.model import Copy, Load, Sink
from shared.documents import Documents

Rows = Callable[[], Iterable[pa.RecordBatch]]


@runtime_checkable
class KeyedSink(Protocol):
    def has_untidy_keys(self, load: Load, rows: Rows, *, is_quick: bool) -> bool:
        """`is_quick` reads only the table's start. A twin of one of `rows` fails, now or later."""


class _Tidy(BaseModel):
    key: list[str]


_tidy_tables = Documents("tidy-keys", _Tidy)


def is_target_untidy(copy: Copy, load: Load, sink: Sink, rows: Rows) -> bool:
    """For any load that has rows, as one that keeps its keys as they are may add such keys."""
    if copy.extension or not isinstance(sink, KeyedSink):
        return False
    params = copy.params
    table = copy.placeholders.in_names(params.target).casefold()
    tidy = _Tidy(key=[*params.key, *params.partition_key])
    is_untidy = load.tidies_keys and sink.has_untidy_keys(
        load, rows, is_quick=_tidy_tables.get(table) == tidy
    )
    _tidy_tables.update(table, lambda _: tidy if load.tidies_keys and not is_untidy else None)
    return is_untidy
