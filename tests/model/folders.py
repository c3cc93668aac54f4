"""A folder of a partner's files, as a source. Its rows are those of its files, as they arrived."""

import json
import re
from dataclasses import dataclass, field

from shared import stores
from tests.model.rules import NO_COLUMN, Row
from tests.model.sources import INVALID, Source


@dataclass
class Delivery:
    path: str
    has_notes: bool
    rows: list[Row] = field(default_factory=list)
    is_loaded: bool = False
    """By a green run, as it is now."""
    was_renamed: bool = False
    was_replaced: bool = False
    """Both since the last green run."""
    earlier_paths: list[str] = field(default_factory=list)
    replaced: list[Row] | None = None
    """Its rows before the last change, if that can be undone."""

    @property
    def has_lines(self):
        return not self.path.endswith(".json")


class Folder(Source):
    reads_again_if_changed = True
    place = "raw/feed"

    def __init__(self, *given):
        super().__init__(*given)
        self.files, self.unfinished, self.number = [], None, 500
        self.endings = self.dice.choice([["csv"], ["json"], ["jsonl"], ["csv", "json", "jsonl"]])
        self.parameters["source"] = f"lake:{self.place}"
        self.changes = [self.add, self.add, self.grow, self.rename, self.send_again]
        self.changes += [self.write_half, self.alter, self.correct]
        if self.mode != "append":
            self.changes += [self.edit, self.change_back] * 2
        self.choose_habits()

    def choose_habits(self):
        habits = {
            "replace": [self.delete],
            "append": [None, self.tidy, "archive", "corrected"],
            "upsert": [self.replace, self.tidy, "archive", "by name"],
        }[self.mode]
        habit = self.dice.choice(habits)
        self.may_reload = habit not in ("archive", self.tidy)
        if habit == self.replace:
            self.changes += [self.replace, self.restore] * 2
        elif callable(habit):
            self.changes += [habit]
        elif habit == "archive":
            self.parameters["archive"] = self.dice.choice(["lake:raw/feed/done", "lake:raw/done"])
        elif habit == "by name":
            self.parameters["file_order"] = "name"
            self.changes += [self.add_late, self.replace, self.restore] * 2
        elif habit == "corrected" and not self.model.is_atomic:  # SQL can't find a file's rows.
            self.parameters["changed_files"] = "corrected"
            self.changes += [self.replace, self.restore] * 2

    def rows(self):
        rows = [row for file in self.in_order() for row in file.rows]
        return list({row.id: row for row in rows}.values()) if self.mode == "upsert" else rows

    def in_order(self):
        by_name = self.parameters.get("file_order") == "name"
        return sorted(self.files, key=lambda file: file.path) if by_name else self.files

    def present(self):
        return [file for file in self.files if stores.lake().stat(file.path)]

    def latest(self):
        """Unless it has been archived or tidied away."""
        return next((file for file in self.present() if file is self.files[-1]), None)

    def is_clean(self):
        rows = (row for file in self.files for row in file.rows)
        return not self.unfinished and all(row.v != INVALID for row in rows)

    def settle(self):
        self.is_reset = False
        for file in self.files:
            file.is_loaded, file.was_renamed, file.was_replaced = True, False, False

    def content(self, file):
        names = Row._fields[: 3 + file.has_notes]
        if file.path.endswith(".csv"):
            lines = [names, *(row[: len(names)] for row in file.rows)]
            return "".join(",".join(str(c or "") for c in line) + "\n" for line in lines)
        rows = [row._replace(v=row.v if row.v == INVALID else int(row.v)) for row in file.rows]
        records = [dict(zip(names, row, strict=False)) for row in rows]
        if file.has_lines:
            return "".join(json.dumps(record) + "\n" for record in records)
        return json.dumps(records)

    def fitted(self, file, rows):
        """A key that is absent from a JSON record is a null."""
        absent = NO_COLUMN if file.path.endswith(".csv") else None
        notes = [None if row.note == NO_COLUMN else row.note for row in rows]
        pairs = zip(rows, notes, strict=True)
        return [row._replace(note=note if file.has_notes else absent) for row, note in pairs]

    def save(self, file, rows):
        """It arrives, and so is the latest."""
        self.model.correcting |= "changed_files" in self.parameters and file in self.files
        file.rows, file.is_loaded, file.replaced = self.fitted(file, rows), False, None
        self.files = [each for each in self.files if each is not file] + [file]
        self.model.offered.update(file.rows)
        self.world.write(file.path, self.content(file))
        return file.path, file.rows

    def new_file(self, number=None):
        self.finish()
        self.number += 1
        name = f"{number or self.number}.{self.dice.choice(self.endings)}"
        return Delivery(f"{self.place}/{name}", self.has_notes)

    def add(self):
        return self.save(self.new_file(), self.new_rows())

    def add_late(self):
        """Its name belongs before all the others, and so its rows lose to theirs."""
        rows = [self.version_of(self.dice.choice(self.rows()).id), *self.new_rows()]
        return self.save(self.new_file(999 - self.number), rows)

    def grow(self):
        self.finish()
        if (file := self.latest()) and (file.has_lines or self.may_replace(file)):
            return self.save(file, file.rows + self.new_rows())
        return None

    def may_replace(self, file):
        """Under append, a file with another name and other bytes can only be another file."""
        is_correction = "changed_files" in self.parameters and not file.was_renamed
        return self.mode != "append" or is_correction

    def editable(self):
        return [row.id for row in self.rows()]

    def edit(self):
        return self.send(self.version_of(self.dice.choice(self.editable())))

    def change_back(self):
        edited = [key for key in self.editable() if len(self.earlier[key]) > 1]
        return edited and self.send(self.previous_version_of(self.dice.choice(edited)))

    def send(self, row):
        self.finish()
        if self.mode == "replace":
            [file] = [f for f in self.files if any(old.id == row.id for old in f.rows)]
            if not self.may_replace(file):
                return None
            return self.save(file, [row if old.id == row.id else old for old in file.rows])
        file = self.new_file()
        if "archive" in self.parameters and not self.latest() and self.dice.random() < 0.7:
            file.path = self.files[-1].path  # Each day's file has the same name.
            self.files[-1].path += " (archived)"
        return self.save(file, [row])

    def replace(self):
        """Some of its rows change. Of two new files, name and age must agree on the order."""
        self.finish()
        is_ordered = self.mode == "append" or "file_order" in self.parameters
        is_any = is_ordered or all(file.is_loaded for file in self.files)
        file = self.dice.choice(self.files) if is_any else self.files[-1]
        if not self.may_replace(file):
            return None
        rows, can_undo = list(file.rows), is_ordered or file is self.files[-1]
        for at in self.dice.choices(range(len(rows)), k=2):
            value = INVALID if self.dice.random() < self.share_invalid else str(next(self._values))
            rows[at] = self.remembered(rows[at]._replace(v=value))
        before, saved = file.rows, self.write_over(file, rows)
        file.replaced = before if can_undo else None
        return saved

    def restore(self):
        """The partner takes a replacement back, and sends the file as it was."""
        self.finish()
        file = self.files[-1]
        return file.replaced and self.may_replace(file) and self.write_over(file, file.replaced)

    def write_over(self, file, rows):
        self.model.restored |= self.model.withdrawn & {row.version for row in rows}
        self.model.withdrawn |= {row.version for row in file.rows}
        self.model.withdrawn -= {row.version for row in rows}
        file.was_replaced = True
        return self.save(file, rows)

    def may_arrive_again(self):
        """Under upsert the last to arrive wins, so only a loaded file can keep an earlier place."""
        self.finish()
        files = self.present()
        is_free = self.mode != "upsert" or "file_order" in self.parameters
        return [file for file in files if is_free or file.is_loaded or file is self.files[-1]]

    def send_again(self):
        if files := self.may_arrive_again():
            file = self.dice.choice(files)
            self.world.write(file.path, self.content(file))
            return file.path
        return None

    def rename(self):
        """Not a corrected file that is yet to be loaded, which would then be another file."""
        is_correcting = "changed_files" in self.parameters
        files = [f for f in self.may_arrive_again() if f.is_loaded or not is_correcting]
        if files := [file for file in files if not self.is_half_archived(file)]:
            file = self.dice.choice(files)
            stores.lake().delete(file.path)
            file.earlier_paths.append(file.path)
            file.path, file.was_renamed = file.path.replace(".", "x."), True
            self.world.write(file.path, self.content(file))
            return file.path
        return None

    def is_half_archived(self, file):
        """Copied there and not yet deleted. Under another name it would be a new, equal file."""
        archive = self.parameters.get("archive", "").removeprefix("lake:")
        return archive and stores.lake().stat(archive + file.path.removeprefix(self.place))

    def delete(self):
        if len(self.files) > 1:
            file = self.files.pop(self.dice.randrange(len(self.files)))
            stores.lake().delete(file.path)
            return file.path
        return None

    def tidy(self):
        """A loaded file is removed, and its rows stay."""
        if files := [file for file in self.present() if file.is_loaded]:
            stores.lake().delete(path := self.dice.choice(files).path)
            return path
        return None

    def alter(self):
        if not self.may_have_notes:
            return None
        self.has_notes = not self.has_notes
        return "new files have notes" if self.has_notes else "new files have no notes"

    def write_half(self):
        """It is cut where it can still be read, if it can be, until the partner's next change."""
        file = self.new_file()
        file.rows = self.fitted(file, self.new_rows())
        content = self.content(file)
        half = content[: content.index("\n") + 1 if file.path.endswith(".jsonl") else -2]
        if self.dice.random() < 0.3:
            self.world.write(draft := f"{file.path}.part", half)
            self.unfinished = file, lambda: stores.lake().delete(draft)
            return draft
        self.unfinished = file, self.world.hold_open(file.path, half)
        return f"{file.path}, held open at {half!r}"

    def finish(self):
        if self.unfinished:
            (file, let_go), self.unfinished = self.unfinished, None
            let_go()
            self.world.tell("the half-written file is finished", self.save(file, file.rows))

    def correct(self):
        """Under upsert the later files are sent again too, so that they stay the later."""
        self.finish()
        sent, must_follow = [], False
        for file in list(self.files):
            is_invalid = any(row.v == INVALID for row in file.rows)
            if is_invalid or must_follow:
                sent += [self.save(file, list(map(self.corrected, file.rows)))]
                must_follow = self.mode == "upsert" and "file_order" not in self.parameters
        return sent

    def remedy(self, error):
        if self.mode == "upsert" and "Some of the files have the column note" in error:
            return self.give_all_notes()
        if self.mode == "upsert" and re.search("set (changed_files|it) to new", error):
            return {"changed_files": "new"}  # A replaced file is the last to arrive.
        if self.is_reset and "Set file_order" in error:  # Files that were sent again are new too.
            return {"file_order": "name"}
        if "if it was renamed" in error and any(file.earlier_paths for file in self.files):
            return {"changed_files": "corrected"}
        # A file that was both renamed and rewritten has gone, as far as anyone can tell.
        gone = re.search(r"Put (\S+) back", error) if "file_order" in self.parameters else None
        for file in self.files if gone else []:
            if gone[1] in file.earlier_paths:
                self.world.tell("put back", self.save(Delivery(gone[1], file.has_notes), file.rows))
                return {}
        return None

    def give_all_notes(self):
        """An upsert refuses to load files with and without a column together."""
        for file in self.present():
            if not file.is_loaded or "file_order" in self.parameters:
                file.has_notes = True
                self.world.tell("sent with notes", self.save(file, file.rows))
        return {}

    def close(self):
        if self.unfinished:
            self.unfinished[1]()
