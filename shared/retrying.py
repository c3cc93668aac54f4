"""Trying again within one activity, where the wait is too short for a durable timer."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def retried(attempt: Callable[[], T], error: type[Exception], waits: Iterable[float]) -> T:
    """After each `error`, wait the next number of seconds. With none left, it is raised."""
    for seconds in waits:
        try:
            return attempt()
        except error:
            time.sleep(seconds)
    return attempt()
