"""The table lakefeed_loads, beside the target: each stream's last load, and who made a table."""

import base64
from dataclasses import astuple, dataclass, fields

from pydantic import BaseModel

from shared.copy.model import Written
from shared.data.columns import Column
from shared.data.digests import fingerprint
from shared.sql.base import Database

TABLE = "lakefeed_loads"


@dataclass
class LoadRow:
    stream: str
    target: str
    mark: str
    """Which table of that name it was. Empty if there was none."""
    load_id: str
    load_number: int
    written: int
    superseded: int
    delivered: int
    """How many of the table's rows came from this stream, at most."""
    state: str

    @property
    def state_bytes(self) -> bytes:
        return base64.b64decode(self.state)


class Maker(BaseModel):
    owner: str
    untyped: list[str] = []
    """Columns that have had no value yet. They are text only because they must be something."""


_SIZES = {"stream": 16, "target": 300, "mark": 200, "load_id": 16}
_COLUMNS = [
    Column(field.name, "", "integer", 19)
    if field.type is int
    else Column(field.name, "", "text", _SIZES.get(field.name))
    for field in fields(LoadRow)
]


class LoadRecords:
    def __init__(self, database: Database, table: str) -> None:
        self._database, self._bulk, self._table = database, database.bulk, table
        self._name = self._bulk.beside(table, TABLE)
        self._quoted = database.quote(self._name)
        self._target = self._bulk.full_name(table)
        self._maker_key = fingerprint("table", self._target)

    def create(self) -> None:
        if self._bulk.exists(self._name):
            return
        with self._database.transaction():
            self._bulk.lock(TABLE)
            self._bulk.create_schema(self._table)
            if not self._bulk.exists(self._name):
                types = (f"{c.name} {self._bulk.stored(c, []).declared} NOT NULL" for c in _COLUMNS)
                self._database.execute(
                    f"CREATE TABLE {self._quoted} ({', '.join(types)}, PRIMARY KEY (stream))"
                )

    def mark(self) -> str:
        return self._bulk.mark(self._table) if self._bulk.exists(self._table) else ""

    def last_load(self, stream: str) -> LoadRow | None:
        """A table that was rebuilt or restored with its rows still counts as the same."""
        row = self._get(stream)
        if row and row.target == self._target and row.mark not in ("", mark := self.mark()):
            return row if mark and self._bulk.has_rows(self._table) else None
        return row

    def maker(self) -> Maker | None:
        row = self._get(self._maker_key)
        return Maker.model_validate_json(row.state) if row and row.mark == self.mark() else None

    def others_have_delivered(self, *streams: str) -> bool:
        query = f"SELECT stream FROM {self._quoted} WHERE target = ? AND delivered > 0"
        return not set(self._bulk.values(query, [self._target])) <= set(streams)

    def forget_dropped_table(self) -> None:
        """Before a load fills the table, after which it could be taken for the old one."""
        mark = self.mark()
        if not mark or not self._bulk.has_rows(self._table):
            statement = f"DELETE FROM {self._quoted} WHERE target = ? AND mark NOT IN ('', ?)"
            self._database.execute(statement, [self._target, mark])

    def note_emptied(self) -> None:
        statement = f"UPDATE {self._quoted} SET delivered = 0 WHERE target = ? AND delivered > 0"
        self._database.execute(statement, [self._target])

    def save_maker(self, maker: Maker) -> None:
        text = maker.model_dump_json()
        self._save(LoadRow(self._maker_key, self._target, self.mark(), "", 0, 0, 0, 0, text))

    def save_load(
        self, stream: str, load_id: str, number: int, written: Written, state: bytes
    ) -> None:
        last, text = self._get(stream), base64.b64encode(state).decode()
        before = last.delivered if last and last.target == self._target else 0
        counts = written.rows, written.superseded, before + written.rows
        self._save(LoadRow(stream, self._target, self.mark(), load_id, number, *counts, text))

    def _get(self, stream: str) -> LoadRow | None:
        if not self._bulk.exists(self._name):
            return None
        names = ", ".join(column.name for column in _COLUMNS)
        query = f"SELECT {names} FROM {self._quoted} WHERE stream = ?"
        return next(
            (LoadRow(*r.values()) for r in list(self._database.select(query, [stream]))), None
        )

    def _save(self, row: LoadRow) -> None:
        self._database.execute(f"DELETE FROM {self._quoted} WHERE stream = ?", [row.stream])
        marks = ", ".join("?" * len(_COLUMNS))
        self._database.execute(f"INSERT INTO {self._quoted} VALUES ({marks})", astuple(row))
