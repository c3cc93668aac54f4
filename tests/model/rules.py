"""The model: what the manual lets a target hold after a run. It knows nothing of the engine.

A *state* is the list of a source's rows at one moment. A run during which the source changed has
seen several, and may have read each row from any of them.
"""

from collections import Counter
from typing import NamedTuple

NO_COLUMN = "(no column)"
"""The note of a row from a table or a CSV file that has no such column."""
DROPPED = "(dropped)"
"""The note of a row whose column was dropped under it, which no watermark shows."""


class Row(NamedTuple):
    id: int
    stamp: str | None
    v: str
    note: str | None = None

    def __repr__(self):
        return f"<{' '.join(map(str, self))}>"

    @property
    def version(self):
        return self[:3]


class BrokenRuleError(AssertionError):
    pass


def require(holds, otherwise):
    if not holds:
        raise BrokenRuleError(otherwise)


class Model:
    """Each check starts from `held`, which the check before it has passed."""

    def __init__(self):
        self.held = []
        self.offered = set()
        """The rows that the source has shown since the last green run, and at it."""
        self.withdrawn, self.restored = set(), set()
        """The versions that a corrected file has taken back since."""
        self.correcting = False
        """Whether a file has been corrected since, if only by more rows."""
        self.reloading = False
        """Whether a reload has been asked for, which may still be to come."""

    def offer(self, states):
        """Those that the source had while the runs to be checked were under way."""
        self.offered.update(*states)

    def check(self, found, states, *, is_green, is_reload=False):
        if is_green:
            self.after_green(found, states, is_reload)
        else:
            self.after_any_other(found, states)
        self.held = found

    def settle(self, rows):
        """A green run has read all of the source as it is now."""
        self.offered, self.withdrawn, self.correcting = set(rows), set(), False
        self.restored = set()

    def is_like(self, found, wanted):
        notes = {wanted.note}
        if wanted.note == NO_COLUMN:
            notes = {None}
        elif wanted.note == DROPPED:
            notes = {None} | self.earlier_notes(wanted.id)
        return found.version == wanted.version and found.note in notes

    def is_among(self, found, rows):
        return any(self.is_like(found, row) for row in rows)

    def earlier_notes(self, key):
        return {row.note for row in [*self.held, *self.offered] if row.id == key}


def doubled(values):
    return [value for value, count in Counter(values).items() if count > 1]


def in_every(states, name):
    return set.intersection(*({getattr(row, name) for row in state} for state in states))


class Replace(Model):
    """The target is what the source is, or else what it was."""

    def after_green(self, found, states, is_reload):
        require(not (twice := doubled(row.id for row in found)), f"Doubled: {twice}")
        for row in found:
            require(any(self.is_among(row, state) for state in states), f"Not the source's: {row}")
        lost = in_every(states, "id") - {row.id for row in found}
        require(not lost, f"Missing: {lost}")

    def after_any_other(self, found, states):
        if Counter(found) != Counter(self.held):
            self.after_green(found, states, is_reload=False)


class Upsert(Model):
    """Each key has its latest row, and no key is ever removed."""

    def __init__(self, *, keeps_lost_columns):
        super().__init__()
        self.keeps_lost_columns = keeps_lost_columns

    def after_green(self, found, states, is_reload):
        self.after_any_other(found, states)
        by_id = {row.id: row for row in found}
        for key in in_every(states, "id"):
            wanted = [row for state in states for row in state if row.id == key]
            require(key in by_id, f"Missing: {wanted[-1]}")
            require(self.is_among(by_id[key], wanted), f"{by_id[key]} should be {wanted[-1]}")

    def after_any_other(self, found, states):
        require(not (twice := doubled(row.id for row in found)), f"Doubled: {twice}")
        lost = {row.id for row in self.held} - {row.id for row in found}
        require(not lost, f"Removed: {lost}")
        for row in found:
            require(row in self.held or self.is_among(row, self.offered), f"Never offered: {row}")

    def is_like(self, found, wanted):
        if wanted.note == NO_COLUMN and self.keeps_lost_columns:
            was = next((row.note for row in self.held if row.id == wanted.id), None)
            others = {row.note for row in self.offered if row.id == wanted.id}
            return found.version == wanted.version and found.note in {was} | others
        return super().is_like(found, wanted)


class Append(Model):
    """Each version of a row is added once, and stays until a reload or a correction."""

    def __init__(self, *, is_atomic):
        super().__init__()
        self.is_atomic = is_atomic  # In a folder, new files appear before the old ones give way.

    def after_green(self, found, states, is_reload):
        self.after_any_other(found, states)
        versions = [row.version for row in found]
        require(not (twice := doubled(versions)), f"Doubled: {twice}")
        require(not (lost := in_every(states, "version") - set(versions)), f"Missing: {lost}")
        for row in found:
            if not any(self.is_among(row, state) for state in states):
                require(
                    not is_reload and row.version not in self.withdrawn, f"Should have gone: {row}"
                )

    def after_any_other(self, found, states):
        if self.is_atomic or not (self.reloading or self.correcting):
            require(not (twice := doubled(row.version for row in found)), f"Doubled: {twice}")
        for row in found:
            require(row in self.held or self.is_among(row, self.offered), f"Never offered: {row}")
        gone = {row.version for row in self.held} - {row.version for row in found}
        gone &= in_every(states, "version") if self.reloading else gone
        gone -= self.restored - in_every(states, "version")  # The run may have come before that.
        require(gone <= self.withdrawn, f"Removed: {gone}")


class Calls(Model):
    """`events`: the target is the log of a procedure's calls, and each change is called once."""

    def __init__(self):
        super().__init__()
        self.shown_now, self.shown_since_call = set(), {}

    def offer(self, states):
        self.shown_now = set().union(*states)
        for row in self.shown_now:
            self.shown_since_call.setdefault(row.id, set()).add(row)

    def after_green(self, found, states, is_reload):
        self.after_any_other(found, states)
        last = {row.id: row for row in found}
        for key in in_every(states, "id"):
            wanted = [row for state in states for row in state if row.id == key]
            require(last.get(key) in wanted, f"The last call is {last.get(key)}, not {wanted[-1]}")

    def after_any_other(self, found, states):
        require(found[: len(self.held)] == self.held, "Calls were undone.")
        last = {row.id: row for row in self.held}
        for row in found[len(self.held) :]:
            shown = self.shown_since_call.get(row.id, set())
            require(row in shown, f"Never offered: {row}")
            require(last.get(row.id) != row or shown != {row}, f"Called twice: {row}")
            last[row.id] = row
            self.shown_since_call[row.id] = {each for each in self.shown_now if each.id == row.id}
