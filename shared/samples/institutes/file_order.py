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
    doubts = [(order.new, ask_for_file_order)]
    doubts += [([*corrected, *order.new], ask_for_changed_files)] if corrected else []
    for last, ask in [] if plan.file_order else doubts:
        other = order_with_last(files, last)
        if other and (found := first_conflict(rows.contested(), other)):
            key, winner, other_winner = found
            question = ask(rows.key_as_written(key), files[winner].path, files[other_winner].path)
            raise PermanentError(question + _NOTHING_DONE)
    for part, lost in dropped.items():
        if (file := files[part]) in corrected:
            question = ask_for_changed_files(rows.key_as_written(lost), "a later file", file.path)
            raise PermanentError(question + _NOTHING_DONE)
