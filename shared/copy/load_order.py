"""The order in which files were loaded into a target, so that an old one never undoes a newer.

It serves a pipeline that reads its files on every run. A copy commits the record with its data.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from shared import stores
from shared.copy.loaded_files import LoadedFile, compare, digest_of_file, next_place
from shared.documents import Documents
from shared.lake import File

_loaded = Documents("loadorder", LoadedFile)
_ADD = """
INSERT INTO winners VALUES (?1, ?2, ?4, ?3, ?2, ?4) ON CONFLICT DO UPDATE SET
    part = ?2, row = ?4, place = max(place, ?3),
    other_part = iif(?3 >= place, ?2, other_part), other_row = iif(?3 >= place, ?4, other_row)
"""


@dataclass(frozen=True)
class LoadOrder:
    files: list[File]
    """In the order to load them."""
    new: list[File]
    """Those that have not been seen before."""
    waiting: dict[File, datetime]
    """Those that only failed loads have seen, and when they had been modified then."""
    corrected: list[File]
    """Those that have changed, and keep their places."""
    changes: dict[str, LoadedFile | None]
    arrivals: dict[str, LoadedFile]
    """The entries of the files that have just come, should the load fail."""
    first_places: list[int]
    """Of each of `files`."""
    paths: dict[int, str]
    """By first place, those of the files that have gone too."""

    def save(self) -> None:
        """Once the load has committed, and before another into the same target begins."""
        for key, entry in self.changes.items():
            _save(key, entry)

    def keep_places(self) -> None:
        """If the load has failed: once corrected, its new files belong before any that come."""
        for key, entry in self.arrivals.items():
            if (old := _loaded.get(key)) is None or old.is_gone:  # Or another run has loaded it.
                _save(key, entry)


def load_order(
    target: str, files: Sequence[File], *, as_given: bool = False, changed_is_new: bool = True
) -> LoadOrder:
    """Files loaded before keep their order, and new ones follow. `as_given` orders all afresh."""
    lake, prefix = stores.lake(), f"{target}|"
    before = {key.removeprefix(prefix): entry for key, entry in _loaded.scan(prefix)}
    # A run may name just one file, so the others that are not listed may still be there.
    unlisted = before.keys() - {file.path for file in files}
    others = {path for path in unlisted if lake.stat(path)}
    found = compare(lake, files, {path: before[path] for path in before.keys() - others})
    record = found.record
    kept = {p: old for p, old in record.items() if old.is_waiting or not old.is_gone}
    kept = {} if changed_is_new else kept
    new = [file for file in found.unloaded if file.path not in kept]
    seen = {file: record[file.path] for file in set(files) - set(new)}
    waiting = {file: old.modified for file, old in seen.items() if old.is_waiting}
    # One that failed and has been mended where it lay can only be a correction.
    mended = {file for file in waiting if not seen[file].is_gone}
    corrected = [file for file in found.unloaded if file.path in kept and file not in mended]
    first_seen = {file.path for file in new} - {p for p, old in record.items() if not old.is_gone}
    known = sorted(seen, key=lambda file: seen[file].place)
    ordered = list(files) if as_given else known + new
    for file in found.unloaded:
        about = {"version": file.version, "size": file.size, "modified": file.modified}
        digest = digest_of_file(lake, file)
        record[file.path] = LoadedFile(name=file.path, digest=digest, place=0, **about)
        if old := kept.get(file.path):
            record[file.path].place, record[file.path].first_place = old.place, old.first_place
    for place, file in enumerate(new if ordered == known + new else ordered, next_place(before)):
        entry = record[file.path]
        entry.place, entry.first_place = place, entry.first_place or place
    for file in waiting:
        record[file.path].is_waiting = False
    arrivals = {prefix + p: record[p].model_copy(update={"is_waiting": True}) for p in first_seen}
    paths = [path for path in {**record, **before} if path not in others]
    changes = {prefix + p: record.get(p) for p in paths if record.get(p) != before.get(p)}
    first_places = [record[file.path].first_place for file in ordered]
    named = {entry.first_place: path for path, entry in (before | record).items()}
    return LoadOrder(ordered, new, waiting, corrected, changes, arrivals, first_places, named)


def order_with_last(files: Sequence[File], last: Sequence[File]) -> list[int]:
    """The indexes of `files`, were `last` loaded last, by age. Empty if that is their order."""
    ages = {file: file.modified.timestamp() for file in last}
    other = sorted(range(len(files)), key=lambda at: (files[at] in ages, ages.get(files[at], 0)))
    return [] if other == sorted(other) else other


def ask_for_file_order(key: str, last_named: str, newest: str, /) -> str:
    return (
        f"Two new files give different rows for the key {key}: {last_named} is later by name, but "
        f"{newest} was modified later. Set file_order to name or modified."
    )


def ask_for_changed_files(key: str, later: str, changed: str, /) -> str:
    return (
        f"{changed} has changed, and has the key {key}, which {later} has set since. If it is a "
        "correction, and later files should still win, set changed_files to corrected. If it is a "
        "new delivery, which should win, set it to new."
    )


def ask_if_renamed(path: str, earlier: str, effect: str) -> str:
    return (
        f"{path} has the rows of {earlier}, which was loaded and has gone. Whether it is that file "
        f"or a new one {effect}. Run once with changed_files=new if it is new, or with "
        "changed_files=corrected if it was renamed."
    )


def first_conflict(
    rows: Iterable[tuple[int, bytes, bytes]], other_order: Sequence[int]
) -> tuple[bytes, int, int] | None:
    """A key that would end with another row, were the files loaded in `other_order`.

    `rows` are in order: each is its file's index, its key, and what stands for its values. With the
    key come the file that wins it, and the one that would.
    """
    places = {part: place for place, part in enumerate(other_order)}
    with closing(sqlite3.connect("")) as keys:  # On disk, as there may be millions.
        keys.execute(
            "CREATE TABLE winners (key PRIMARY KEY, part, row, place, other_part, other_row)"
        )
        keys.executemany(_ADD, ((key, part, places[part], row) for part, key, row in rows))
        found = keys.execute("SELECT key, part, other_part FROM winners WHERE row <> other_row")
        return next(found, None)


def _save(key: str, entry: LoadedFile | None) -> None:
    _loaded.update(key, lambda _: entry)
