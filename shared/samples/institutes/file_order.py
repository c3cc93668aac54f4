"""Fails a load in which some key's row depends on an order of files that is not known."""

from collections.abc import Mapping, Sequence

from shared.copy.load_order import LoadOrder, first_conflict
from shared.errors import PermanentError
from shared.lake import File
from shared.samples.institutes.plan import StagingPlan
from shared.samples.institutes.spool import RowSpool


def check_order(
    plan: StagingPlan, order: LoadOrder, rows: RowSpool, dropped: Mapping[int, bytes]
) -> None:
    """`dropped` has, by a file's index, a key that it lost to a file which is not in this load."""
    files, corrected = order.files, [] if plan.changed_files else order.corrected
    if not plan.file_order:
        if found := _conflict(files, order.new, rows):
            key, last_named, newest = found
            raise PermanentError(
                f"Two new files give different rows for the key {key}: {last_named.path} is later "
                f"by name, but {newest.path} was modified later. Set the parameter file_order to "
                "name or modified. Nothing was loaded or merged."
            )
        if corrected and (found := _conflict(files, [*corrected, *order.new], rows)):
            key, later, changed = found
            raise _ask(changed, later.path, key)
    for part, lost in dropped.items():
        if files[part] in corrected:
            raise _ask(files[part], "a later file", rows.key_as_written(lost))


def _conflict(
    files: Sequence[File], last: Sequence[File], rows: RowSpool
) -> tuple[str, File, File] | None:
    """A key that would get another row if `last` went last, by age. Then the two files that win."""
    ages = {file: file.modified.timestamp() for file in last}
    other = sorted(range(len(files)), key=lambda at: (files[at] in ages, ages.get(files[at], 0)))
    if other == sorted(other) or not (found := first_conflict(rows.contested(), other)):
        return None
    key, winner, other_winner = found
    return rows.key_as_written(key), files[winner], files[other_winner]


def _ask(changed: File, later: str, key: str) -> PermanentError:
    return PermanentError(
        f"{changed.path} has changed, and has the key {key}, which {later} has set since. If it is "
        "a correction, and later files should still win, set changed_files to corrected. If it is "
        "a new delivery, which should win, set it to new. Nothing was loaded or merged."
    )
