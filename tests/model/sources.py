"""What every source of a history can do, and those whose rows change in place, such as a table.

A change returns the words for the history's story, or None if it had nothing to change.
"""

import itertools
from datetime import datetime, timedelta

from tests.model.rules import DROPPED, NO_COLUMN, Row

INVALID, ABSURD = "n/a", "2062-01-01T00:00:00"


class Source:
    may_have_notes = may_reload = True
    is_reset = False
    """Whether the next load takes all of it for new."""
    reads_again_if_changed = False
    """Whether a rerun sees that it has changed."""

    def __init__(self, world, dice, model, mode):
        self.world, self.dice, self.model, self.mode = world, dice, model, mode
        self.has_notes = self.may_have_notes and dice.random() < 0.5
        self.parameters = {}
        self.clock = datetime.fromisoformat("2026-03-01")
        self.share_invalid, self.share_undated = dice.choices([0, 0.05, 0.2], k=2)
        self.pauses = dice.choice([[0], [0, 0, 1, 60, 3600], [1, 3600]])
        self.earlier = {}
        """Every version of each row, in order."""
        self._values = itertools.count(1000)

    def pass_time(self):
        """Only between runs: one takes under a second."""
        self.clock += timedelta(seconds=self.dice.choice(self.pauses))

    def stamp(self, key):
        """The clock's time, or a late one within `overlap`, or an absurd one, or none."""
        late = timedelta(seconds=self.dice.randrange(590) if "overlap" in self.parameters else 0)
        own = [row.stamp for row in self.earlier.get(key, []) if row.stamp not in (None, ABSURD)]
        stamps = [self.clock.isoformat(), max([(self.clock - late).isoformat(), *own])]
        return self.dice.choices([*stamps, ABSURD, None], [0.6, 0.3, *[self.share_undated] * 2])[0]

    def value(self):
        """Few, so that rows are often alike. An append could not tell those apart."""
        return str(next(self._values)) if self.mode == "append" else self.dice.choice(["10", "20"])

    def note(self):
        return self.dice.choice(["a", "b", None]) if self.has_notes else self.absent_note()

    def absent_note(self):
        return NO_COLUMN

    def version_of(self, key):
        value = INVALID if self.dice.random() < self.share_invalid else self.value()
        return self.remembered(Row(key, self.stamp(key), value, self.note()))

    def previous_version_of(self, key):
        """As it was before its last change: to the byte, if the clock has not moved."""
        old = self.earlier[key][-2:][0]
        is_like_now = self.has_notes and old.note != NO_COLUMN
        note = old.note if is_like_now else self.note()
        stamp = self.clock.isoformat() if "watermark" in self.parameters else old.stamp
        return self.remembered(old._replace(stamp=stamp, note=note))

    def corrected(self, row):
        """As people do it, without touching the timestamp."""
        return self.remembered(row._replace(v=self.value())) if row.v == INVALID else row

    def remembered(self, row):
        self.earlier.setdefault(row.id, []).append(row)
        return row

    def new_rows(self):
        first = len(self.earlier) + 1
        return [self.version_of(key) for key in range(first, first + self.dice.randint(1, 3))]

    def begin(self):
        return self.add()

    def is_clean(self):
        return all(row.v != INVALID for row in self.rows())

    def settle(self):
        """A green run has read all of it."""

    def remedy(self, error):
        """The parameters that settle a refusal which the manual describes, if this is one."""

    def other_parameters(self):
        """A change that leaves it the same source."""
        return {"concurrency": self.dice.choice([1, 2, 4])}

    def close(self):
        pass


class Records(Source):
    """Rows by id, changed in place. Unless it is replaced, it is read by its watermark."""

    def __init__(self, *given):
        super().__init__(*given)
        self.records, self.has_lost_notes = {}, False
        if self.mode != "replace":
            self.parameters["watermark"] = "stamp"
            self.parameters |= self.dice.choice([{}, {"overlap": "10m"}])
        self.changes = [self.add, self.edit] * 3 + [self.delete, self.alter, self.correct]
        self.changes += [self.change_back] * 2 * (self.mode != "append")

    def rows(self):
        return list(self.records.values())

    def remedy(self, error):
        return {"reload": True} if "lost or renamed a column" in error else None

    def write(self, rows):
        self.records |= {row.id: row for row in rows}
        return rows or None

    def add(self):
        return self.write(self.new_rows())

    def edit(self):
        return self.write([self.version_of(self.dice.choice(list(self.records)))])

    def change_back(self):
        edited = [key for key in self.records if len(self.earlier[key]) > 1]
        return edited and self.write([self.previous_version_of(self.dice.choice(edited))])

    def delete(self):
        if len(self.records) > 2:
            return self.records.pop(self.dice.choice(list(self.records)))
        return None

    def alter(self):
        """The column of notes comes, or goes for good."""
        if self.has_lost_notes or not self.may_have_notes:
            return None
        self.has_lost_notes, self.has_notes = self.has_notes, not self.has_notes
        note = None if self.has_notes else DROPPED
        self.records = {key: row._replace(note=note) for key, row in self.records.items()}
        return "gains notes" if self.has_notes else "loses notes"

    def correct(self):
        rows = self.write([self.corrected(row) for row in self.rows() if row.v == INVALID]) or []
        while not self.has_a_stamp():
            rows += self.write([self.corrected(row) for row in self.new_rows()])
        return rows

    def has_a_stamp(self):
        """A column with no value at all is refused as a watermark."""
        return any(row.stamp for row in self.rows())

    def is_clean(self):
        return super().is_clean() and self.has_a_stamp()

    def other_parameters(self):
        wider = {"overlap": "2h"} if "overlap" in self.parameters else {}
        return self.dice.choice([super().other_parameters(), wider])


class Table(Records):
    def __init__(self, *given):
        super().__init__(*given)
        self.parameters["source"] = "sql:erp/feed"
        stamp = self.dice.choice(["text", "timestamp"])
        columns = f"id int PRIMARY KEY, stamp {stamp}, v text" + ", note text" * self.has_notes
        self.world.execute("erp", f"CREATE TABLE feed ({columns})")

    def write(self, rows):
        statements = []
        for row in rows:
            cells = ["NULL" if c is None else f"'{c}'" for c in row[: 3 + self.has_notes]]
            statements += [f"DELETE FROM feed WHERE id = {row.id}"]
            statements += [f"INSERT INTO feed VALUES ({', '.join(cells)})"]
        self.world.execute("erp", *statements)
        return super().write(rows)

    def delete(self):
        if row := super().delete():
            self.world.execute("erp", f"DELETE FROM feed WHERE id = {row.id}")
        return row

    def alter(self):
        if words := super().alter():
            change = "ADD note text" if self.has_notes else "DROP COLUMN note"
            self.world.execute("erp", f"ALTER TABLE feed {change}")
        return words
