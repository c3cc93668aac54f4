"""Holds a load's checked rows on local disk, and gives back the last row of each key.

So memory stays flat, and the staging table is touched only once every file has been read.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter

import msgspec

from shared.data.columns import Column, Value
from shared.errors import PermanentError
from shared.sql.base import Row
from shared.sql.names import fold

_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode

Winner = tuple[bytes, int]
"""A key as a JSON array, and the number of the call of `add` that gave its last row."""


class RowSpool:
    def __init__(self, connection: sqlite3.Connection, keys: Sequence[Column]) -> None:
        self.added = 0
        self.digest = blake2b(digest_size=16)
        """Of everything added, to tell whether a rerun loads the same rows."""
        self._connection = connection
        self._keys = keys
        self._layouts: list[Sequence[Column]] = []
        self._parts = 0
        connection.execute("CREATE TABLE rows (key BLOB, part INT, layout INT, row BLOB)")
        connection.execute("CREATE TABLE left_out (key BLOB)")

    def add(self, columns: Sequence[Column], rows: Iterable[Row]) -> None:
        if columns not in self._layouts:
            self._layouts.append(columns)
        layout = self._layouts.index(columns)
        key_at = [columns.index(key) for key in self._keys]
        self.digest.update(_encode([column.name for column in columns]))

        def entries() -> Iterator[tuple[bytes, int, int, bytes]]:
            for row in rows:
                key = [fold(part) if type(part := row[at]) is str else part for at in key_at]
                encoded = _encode(row)
                self.digest.update(encoded)
                yield _encode(key), self._parts, layout, encoded

        insert = "INSERT INTO rows VALUES (?, ?, ?, ?)"
        self.added += self._connection.executemany(insert, entries()).rowcount
        self._parts += 1

    def contested(self) -> Iterator[tuple[int, bytes, bytes]]:
        """In order, the rows that share their key: each one's call of `add`, key and values."""
        repeated = "SELECT key FROM rows GROUP BY key HAVING min(part) < max(part)"
        query = f"SELECT part, key, layout, row FROM rows WHERE key IN ({repeated}) ORDER BY rowid"
        for part, key, layout, row in self._connection.execute(query) if self._keys else ():
            yield part, key, _encode_sorted(self._by_name(layout, row))

    def key_as_written(self, key: bytes) -> str:
        query = "SELECT layout, row FROM rows WHERE key = ? ORDER BY rowid DESC"
        row = self._by_name(*self._connection.execute(query, [key]).fetchone())
        return ", ".join(str(row[column.name]) for column in self._keys)

    def _by_name(self, layout: int, row: bytes) -> dict[str, Value]:
        return {c.name: value for c, value in zip(self._layouts[layout], _decode(row), strict=True)}

    def winners_by_key(self) -> Iterator[Winner]:
        return self._connection.execute("SELECT key, max(part) FROM rows GROUP BY key ORDER BY key")

    def leave_out(self, key: bytes) -> None:
        self._connection.execute("INSERT INTO left_out VALUES (?)", [key])

    def winners(self) -> Iterator[tuple[Sequence[Column], Iterator[Row]]]:
        """In the order added, as runs of rows that have the same columns."""
        last = "SELECT max(rowid) FROM rows GROUP BY key HAVING key NOT IN left_out"
        where = f"WHERE rowid IN ({last})" if self._keys else ""
        query = f"SELECT layout, row FROM rows {where} ORDER BY rowid"
        for layout, entries in groupby(self._connection.execute(query), itemgetter(0)):
            yield self._layouts[layout], map(_decode, map(itemgetter(1), entries))


@contextmanager
def spool(keys: Sequence[Column]) -> Iterator[RowSpool]:
    try:
        with closing(sqlite3.connect("")) as connection:  # A temporary file, gone when closed.
            yield RowSpool(connection, keys)
    except sqlite3.Error as error:
        raise PermanentError(
            f"Can't keep the rows on temporary disk: {error}. Load fewer files in one run."
        ) from None
