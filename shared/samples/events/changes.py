"""Whether a file that has changed is a correction of its previous version, or a new file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

from shared.copy.files.loaded_files import ChangedFiles

Marks = bytes | bytearray
"""For each element of a version, 0 unless it has been called."""

FEW = 3


def kind_of_change(
    old: Sequence[bytes], called: Marks, new: Sequence[bytes], given: ChangedFiles | None
) -> ChangedFiles | None:
    """None where it can't be told. `old` and `new` are the two versions' hashes."""
    made = Counter(compress(old, called))
    if not made or made.keys().isdisjoint(new):
        return "new"  # Either way, every element is called.
    before, after = Counter(old), Counter(new)
    gone = (made - after).total()
    if not gone and len(old) == len(new):
        return "corrected"  # It was only reordered, or what was rejected has been put right.
    if given:
        return given
    if len(before) * 2 < len(old):
        # Where most elements are repeats, any two files share many. Only their order tells.
        return "corrected" if _out_of_place(old, called, new) * 10 <= max(len(old), 10) else None
    shared = (before & after).total()
    added = len(new) - shared
    if shared >= 2 * gone or added <= gone <= min(shared, FEW) or (not added and shared > FEW):
        return "corrected"
    # Exports of adjoining periods may overlap at the boundary, and those are the same events.
    overlaps = new[0] in before and old[-1] in after
    return "new" if is_small_part(shared, min(len(old), len(new))) and not overlaps else None


def nearly_all_shared(old: Sequence[bytes], called: Marks, new: Sequence[bytes]) -> int:
    """How many calls `new` would repeat, if it looks like a corrected copy of `old`, or 0."""
    shared, before, after = Counter(compress(old, called)), Counter(old), Counter(new)
    shared &= after
    # Short files, and those whose elements are mostly repeats, can be alike by chance.
    if len(shared) <= FEW + 1 or len(before) * 2 < len(old) or before == after:
        return 0
    is_near = shared.total() * 5 >= max(len(old), len(new)) * 4
    return shared.total() if is_near or mends_rejects(old, called, new) else 0


def mends_rejects(old: Sequence[bytes], called: Marks, new: Sequence[bytes]) -> bool:
    """Whether the two differ only in elements that were not called."""
    is_same = list(compress(old, called)) == list(compress(new, called))
    return is_same and len(old) == len(new) and any(called) and not all(called)


def is_small_part(part: int, whole: int) -> bool:
    return part * 10 <= whole


def carried_over(old: Sequence[bytes], called: Marks, new: Sequence[bytes]) -> bytearray:
    """The marks of `new`: each call made for `old` stands for one equal element."""
    if new[: len(old)] == old:
        return bytearray(called).ljust(len(new), b"\0")
    spare: dict[bytes, list[int]] = {}
    for element, mark in zip(reversed(old), reversed(called), strict=True):
        if mark:
            spare.setdefault(element, []).append(mark)
    return bytearray(marks.pop() if (marks := spare.get(element)) else 0 for element in new)


def is_in_order(kept: Iterable[bytes], old: Iterable[bytes]) -> bool:
    remaining = iter(old)
    return all(element in remaining for element in kept)


def first_added(old: Sequence[bytes], new: Sequence[bytes], kept: Marks) -> int:
    """Where the elements begin that were added to the end, rather than corrected or inserted."""
    if new[: len(old)] == old:
        return len(old)
    end = len(kept.rstrip(b"\0"))
    if end <= len(old) and list(compress(old, kept)) == list(compress(new, kept)):
        return len(old)  # All that are kept are in their places, even one that has an equal below.
    return end + (old[::-1].index(new[end - 1]) if end else len(old))


def _out_of_place(old: Sequence[bytes], called: Marks, new: Sequence[bytes]) -> int:
    """How many called elements are not where they were, counted from the start or from the end."""
    return min(
        sum(map(bool, called))
        - sum(
            a == b for a, b in compress(zip(old[::step], new[::step], strict=False), called[::step])
        )
        for step in (1, -1)
    )
