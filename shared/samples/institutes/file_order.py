"""Fails a load in which some key's row depends on an order of files that is not known."""

from collections.abc import Mapping

from shared.copy.load_order import (
    LoadOrder,
    ask_for_changed_files,
    ask_for_file_order,
    first_conflict,
    order_with_last,
)
from shared.errors import PermanentError
from shared.samples.institutes.plan import StagingPlan
from shared.samples.institutes.spool import RowSpool

_NOTHING_DONE = " Nothing was loaded or merged."


def check_order(
    plan: StagingPlan, order: LoadOrder, rows: RowSpool, dropped: Mapping[int, bytes]
) -> None:
    """`dropped` has, by a file's index, a key that it lost to a file which is not in this load."""
    files, corrected = order.files, [] if plan.changed_files else order.corrected
    doubts = [
        (_by_first_age(order), ask_for_file_order),
        (order_with_last(files, order.new), ask_for_file_order),
    ]
    if corrected:
        doubts.append((order_with_last(files, [*corrected, *order.new]), ask_for_changed_files))
    for other, ask in [] if plan.file_order else doubts:
        if other and (found := first_conflict(rows.contested(), other)):
            key, winner, other_winner = found
            question = ask(rows.key_as_written(key), files[winner].path, files[other_winner].path)
            raise PermanentError(question + _NOTHING_DONE)
    for part, lost in dropped.items():
        if (file := files[part]) in corrected:
            question = ask_for_changed_files(rows.key_as_written(lost), "a later file", file.path)
            raise PermanentError(question + _NOTHING_DONE)


def _by_first_age(order: LoadOrder) -> list[int]:
    """The order if the files of failed loads went by their ages then. Empty if it is the same."""
    places = {file: at for at, file in enumerate(order.files)}
    by_age = iter(sorted((age, places[file]) for file, age in order.waiting.items()))
    other = [next(by_age)[1] if file in order.waiting else at for file, at in places.items()]
    return [] if other == sorted(other) else other
