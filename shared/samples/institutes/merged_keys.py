"""Which file set each key of an institute, so that removing it brings no older row back.

An institute has one lake file, with a line for each key in sorted order. A load writes the next
version beside it, and the institute's merge puts that in its place.
"""

import shutil
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import accumulate, groupby

import msgspec

from shared import stores
from shared.copy.files.dated_names import DatedNames
from shared.copy.files.order_questions import is_surely
from shared.copy.receipts import CONTAINER
from shared.copy.upserts.keyed_rows import KeyedRows, Winner
from shared.data.columns import Value
from shared.data.digests import fingerprint
from shared.errors import NotFoundError
from shared.samples.institutes.load_order import LoadOrder
from shared.samples.institutes.plan import StagingPlan
from shared.sql.names import fold, plain_name

Line = tuple[bytes, int, int]
"""A key as a JSON array, the number of the file that set it, and the highest of those it beat."""


def leave_out_replaced(
    plan: StagingPlan, rows: KeyedRows, order: LoadOrder, names: DatedNames
) -> dict[int, bytes]:
    """Drop each row that has lost to a file which is not in this load, or no longer has its key.

    A file's number is its first place, which rises with when it was first loaded.
    Returns one dropped key for each file, by its index, that had any.
    """
    dropped, waiting = {}, 0

    def counted(winners: Iterable[Winner]) -> Iterator[Winner]:
        nonlocal waiting
        for winner in winners:
            waiting += 1
            yield winner

    def drop(key: bytes, part: int) -> None:
        nonlocal waiting
        waiting -= 1
        rows.leave_out(key)
        dropped[part] = key

    @cache
    def is_late(part: int, setter: int) -> bool:
        file = order.files[part]
        is_delivered_again = not plan.file_order and file in order.renewed
        other = order.paths.get(setter, "")
        answers = names.is_late(file.path, other, plan.file_order)
        return not is_delivered_again and is_surely(answers, file.path, other)

    def institute_of(winner: Winner) -> Value:
        return msgspec.json.decode(winner[0])[0] if plan.id_column else None

    for institute, winners in groupby(rows.winners_by_key(), institute_of):
        path = _path(plan, institute)
        with closing(_read(path)) as merged, stores.lake().create(f"{path}.staged") as out:
            waiting = 0
            for line in _next_lines(merged, counted(winners), order.first_places, is_late, drop):
                out.write(b"%s %d %d\n" % line)
        if not waiting:  # With no row staged, no merge will record it.
            record_merge(plan, institute)
    return dropped


def record_merge(plan: StagingPlan, institute: Value = None) -> None:
    """Once the staged rows of an institute, or with no id column all of them, have been merged."""
    if not plan.key:
        return
    path, lake = _path(plan, institute), stores.lake()
    with suppress(NotFoundError), lake.open(f"{path}.staged") as staged, lake.create(path) as out:
        shutil.copyfileobj(staged, out)


def _next_lines(
    merged: Iterator[Line],
    winners: Iterable[Winner],
    numbers: Sequence[int],
    is_late: Callable[[int, int], bool],
    drop: Callable[[bytes, int], None],
) -> Iterator[Line]:
    parts = {number: part for part, number in enumerate(numbers)}
    highest = list(accumulate(numbers, max))
    old = next(merged, None)
    for key, part in winners:
        while old and old[0] < key:
            yield old
            old = next(merged, None)
        line = (key, numbers[part], highest[part])
        if old and old[0] == key:
            _, setter, beaten = old
            setter_lacks_it = setter != numbers[part] and parts.get(setter, len(numbers)) > part
            if setter_lacks_it and (numbers[part] <= beaten or is_late(part, setter)):
                drop(key, part)
                line = (key, setter, max(beaten, numbers[part]))
            else:
                line = (key, numbers[part], max(beaten, highest[part]))
            old = next(merged, None)
        yield line
    if old:
        yield old
    yield from merged


def _read(path: str) -> Generator[Line, None, None]:
    with suppress(NotFoundError), stores.lake().open(path) as file:
        for line in file:
            key, setter, beaten = line.rsplit(b" ", 2)
            yield key, int(setter), int(beaten)


def _path(plan: StagingPlan, institute: Value) -> str:
    names = [fold(name) for name in (plan.database, plan.id_column or "", *plan.key)]
    target = fingerprint(names, plain_name(plan.staging_table), plain_name(plan.merge_procedure))
    return f"{CONTAINER}/merged-keys/{target}/{fingerprint(fold(str(institute)))}"
