"""What statements give back: their rows, their OUTPUT values and how many rows they changed."""

from typing import Any

from shared.data.outputs import RowLimit


class Results:
    def __init__(self, *, keeps_all_rows: bool = True) -> None:
        """Otherwise it keeps the first row of each result, which may then have any number."""
        self._keeps_all_rows = keeps_all_rows
        self.sets: list[list[dict[str, Any]]] = []
        self.outputs: dict[str, Any] = {}
        self.rows_affected = 0
        self._limit = RowLimit("The SQL")

    def take(self, cursor: Any) -> None:
        """Every result of a driver's cursor. Until the last is read, an error may stay unseen."""
        while True:
            if cursor.description is None:
                self.rows_affected += max(cursor.rowcount, 0)
            else:
                self.sets.append([])
                while rows := cursor.fetchmany(1000):
                    self.add(cursor.description, rows)
            if not (hasattr(cursor, "nextset") and cursor.nextset()):
                return

    def add(self, description: Any, rows: list[Any]) -> None:
        """To the last result. A column with no name of its own is named by its position."""
        if not self._keeps_all_rows:
            rows = [] if self.sets[-1] else rows[:1]
        names: list[str] = []
        for number, (name, *_) in enumerate(description, 1):
            names.append(name if name and name not in names else f"{name or 'column'}_{number}")
        self.sets[-1] += self._limit.admit([dict(zip(names, row, strict=True)) for row in rows])
