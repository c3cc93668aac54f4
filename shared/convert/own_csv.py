"""The CSV files that Lakefeed has written, so that a copy reads them back exactly.

In those, an empty row or a Total is data, and a `'` before a formula is not. A file is known by
its first bytes and its size, which stay the same when it is moved, renamed or packed.
"""

import io
from typing import IO

from shared.convert.csv_text import START_BYTES, CsvForm, WrittenCsv
from shared.data.digests import digest_of
from shared.documents import Documents

_own = Documents("own-csv", CsvForm)


def note_own(file: WrittenCsv, form: CsvForm) -> None:
    """Before the file appears."""
    start = digest_of(file.start).hex()
    for key in [start, f"{start}/{file.size}"] if len(file.start) == START_BYTES else [start]:
        _own.update(key, lambda _: form)


def own_form(stream: IO[bytes]) -> CsvForm | None:
    """None for anyone else's file. Its start is asked first, as a packed file's size is slow."""
    start = stream.read(START_BYTES)
    key = digest_of(start).hex()
    found = _own.get(key)
    if found and len(start) == START_BYTES:
        return _own.get(f"{key}/{stream.seek(0, io.SEEK_END)}")
    return found
