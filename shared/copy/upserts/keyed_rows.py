"""A load's keys on temporary disk, as there may be millions, and which row wins each."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby, pairwise
from operator import itemgetter

from shared.errors import PermanentError

Winner = tuple[bytes, int]
"""A key, and the part that gave its last row."""
Version = tuple[bytes, bytes, bytes]
"""A row's key, a name for its version, and a digest of its values."""

# Beside max(), SQLite takes the other columns from the row that has it.
_DISPUTED = """
SELECT key, part, digest, max(rowid) FROM rows
WHERE key IN (SELECT key FROM rows GROUP BY key HAVING min(digest) < max(digest))
GROUP BY key, part ORDER BY key, part
"""


class KeyedRows:
    """Rows are added in order, part by part."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("CREATE TABLE rows (key BLOB, part INT, digest BLOB)")
        connection.execute("CREATE TABLE left_out (key BLOB)")

    def add(self, part: int, rows: Iterable[tuple[bytes, bytes]]) -> None:
        """Each is its key, and a digest of its values."""
        self._connection.executemany(f"INSERT INTO rows VALUES (?, {part:d}, ?)", rows)

    def first_conflict(self, other_order: Sequence[int]) -> tuple[bytes, int, int] | None:
        """A key that would end with another row, were the parts loaded in `other_order`.

        With the key come the part that wins it, and the one that would.
        """
        places = {part: place for place, part in enumerate(other_order)}
        for key, rows in groupby(self._connection.execute(_DISPUTED), itemgetter(0)):
            digests = {part: digest for _, part, digest, _ in rows}
            winner, other = max(digests), max(digests, key=places.__getitem__)
            if digests[winner] != digests[other]:
                return key, winner, other
        return None

    def winners_by_key(self) -> Iterator[Winner]:
        return self._connection.execute("SELECT key, max(part) FROM rows GROUP BY key ORDER BY key")

    def leave_out(self, key: bytes) -> None:
        self._connection.execute("INSERT INTO left_out VALUES (?)", [key])

    def wins(self) -> Iterator[int]:
        """For each row in order, whether it is the last of a key that is not left out."""
        last = "SELECT max(rowid) FROM rows GROUP BY key HAVING key NOT IN left_out"
        query = f"SELECT rowid IN ({last}) FROM rows ORDER BY rowid"
        return map(itemgetter(0), self._connection.execute(query))


@contextmanager
def keyed_rows() -> Iterator[KeyedRows]:
    with _temporary_database() as connection:
        yield KeyedRows(connection)


def first_disagreement(rows: Iterable[Version]) -> tuple[bytes, bytes, bytes] | None:
    """A key, and two of its versions whose last rows differ."""
    last = "SELECT key, name, digest, max(rowid) FROM versions GROUP BY 1, 2 ORDER BY 1, 2"
    with _temporary_database() as connection:
        connection.execute("CREATE TABLE versions (key BLOB, name BLOB, digest BLOB)")
        connection.executemany("INSERT INTO versions VALUES (?, ?, ?)", rows)
        for one, other in pairwise(connection.execute(last)):
            if one[0] == other[0] and one[2] != other[2]:
                return one[0], one[1], other[1]
    return None


@contextmanager
def _temporary_database() -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect("")) as connection:  # A temporary file, gone when closed.
            yield connection
    except sqlite3.Error as error:
        raise PermanentError(
            f"Can't keep the keys on temporary disk: {error}. Load fewer files in one run."
        ) from None
