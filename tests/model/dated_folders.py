"""A folder that is read with a `watermark`."""

from tests.model.folders import Folder
from tests.model.sources import ABSURD


class DatedFolder(Folder):
    """Under upsert a key's highest wins, whichever file it came in."""

    def choose_habits(self):
        self.parameters["watermark"] = "stamp"
        self.changes += [self.add_late] * 2
        if self.dice.random() < 0.3:
            self.parameters["archive"], self.may_reload = "lake:raw/done", False

    def rows(self):
        rows = [row for file in self.files for row in file.rows]
        rows.sort(key=lambda row: row.stamp or "")
        return list({row.id: row for row in rows}.values()) if self.mode == "upsert" else rows

    def stamp(self, key):
        """Between two versions of a key, the manual ranks only ordinary timestamps."""
        return super().stamp(key) if key > 1 and key not in self.earlier else self.clock.isoformat()

    def editable(self):
        return [row.id for row in self.rows() if row.stamp not in (None, ABSURD)]

    def add_late(self):
        """Yesterday's rows, and under upsert an older version of a key."""
        old = [self.version_of(self.dice.choice(self.editable()))] * (self.mode == "upsert")
        rows = [row._replace(stamp="2026-02-28T00:00:00") for row in old + self.new_rows()]
        return self.save(self.new_file(), rows)
