"""A lock for each stream, and one for each target table, which a load holds until it ends.

A lock only saves wasted work. What keeps the data right is that each commit is conditional
on the one before.
"""

from collections.abc import Callable
from contextlib import suppress

from pydantic import BaseModel

from shared.copy import checkpoints, connectors
from shared.copy.model import Copy, Load
from shared.documents import Documents
from shared.errors import LakefeedError

IsAtWork = Callable[[str, str], bool]
"""Given a run's id and a step's position."""


class LoadLock(BaseModel):
    position: str
    copy_: Copy
    load: Load

    def is_over(self, is_at_work: IsAtWork) -> bool:
        return not is_at_work(self.copy_.run_id, self.position)


_locks = Documents("copy-turn", LoadLock)


def acquire(name: str, lock: LoadLock, is_at_work: IsAtWork) -> LoadLock | None:
    """None once the lock is ours, and otherwise whose it is."""
    holder = _locks.get(name)
    if holder and holder.load.id != lock.load.id:
        if not holder.is_over(is_at_work):
            return holder
        release(holder.load.id)
    now = _locks.update(name, lambda old: old or lock)
    return None if now and now.load.id == lock.load.id else now


def release(load_id: str) -> None:
    """Remove what the load has staged, and release its locks."""
    held = [(name, lock) for name, lock in _locks.scan() if lock.load.id == load_id]
    if held:
        _clear_up(held[0][1])
    for name, _ in held:
        _locks.update(name, lambda old: None if old and old.load.id == load_id else old)


def release_abandoned(is_at_work: IsAtWork) -> None:
    """For loads that were cut off, and whose stream has not run since."""
    for _, lock in list(_locks.scan()):
        if lock.is_over(is_at_work):
            release(lock.load.id)


def _clear_up(lock: LoadLock) -> None:
    with suppress(LakefeedError):  # Its settings may be gone, which must not stop other loads.
        connectors.open_sink(lock.copy_).clear(lock.load)
    checkpoints.clear(lock.load.folder)
