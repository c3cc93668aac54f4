"""Cutting a sequence into batches, by count and by size."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def in_batches(sized: Iterable[tuple[T, int]], *, count: int, size: int) -> Iterator[list[T]]:
    """Up to `count` members whose sizes add up to at most `size`. A larger member goes alone."""
    batch: list[T] = []
    filled = 0
    for member, its_size in sized:
        if batch and (len(batch) == count or filled + its_size > size):
            yield batch
            batch, filled = [], 0
        batch.append(member)
        filled += its_size
    if batch:
        yield batch


def batched(members: Iterable[T], count: int) -> Iterator[list[T]]:
    """`itertools.batched`, which Python 3.11 lacks."""
    remaining = iter(members)
    while chunk := list(islice(remaining, count)):
        yield chunk
