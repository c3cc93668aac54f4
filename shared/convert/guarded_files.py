"""The CSV files in which Lakefeed has put a `'` before a formula, so that it can take it off.

In anyone else's file that sign is data. A file is known by its first bytes, which stay the same
when it is moved, renamed or packed.
"""

from pydantic import BaseModel

from shared.data.digests import digest_of
from shared.documents import Documents


class _Guarded(BaseModel):
    formulas: int


_guarded = Documents("guarded-csv", _Guarded)


def note_guarded(start: bytes, formulas: int) -> None:
    """Before the file appears."""
    if formulas:
        _guarded.update(digest_of(start).hex(), lambda _: _Guarded(formulas=formulas))


def was_guarded(start: bytes) -> bool:
    return _guarded.get(digest_of(start).hex()) is not None
