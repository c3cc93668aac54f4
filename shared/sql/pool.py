"""Connections that one piece of work uses again.

A login takes longer than most of what is then asked, and a new session is slow at first.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from queue import Empty, PriorityQueue

from shared.sql.base import Database
from shared.sql.configured import connect

IDLE_SECONDS = 20
"""After longer, the server or a proxy may have closed it."""


@dataclass(order=True)
class _SqlSession:
    """The oldest is taken first, as it has the most in its caches."""

    opened: float
    database: Database = field(compare=False)
    closing: ExitStack = field(compare=False)
    last_used: float = field(default=0, compare=False)


_Idle = PriorityQueue[_SqlSession]
_pool: ContextVar[dict[str, _Idle] | None] = ContextVar("SQL connections", default=None)


@contextmanager
def pooling() -> Iterator[None]:
    """Until the outermost such block ends, `pooled` keeps its connections open."""
    if _pool.get() is not None:
        yield
        return
    pool: dict[str, _Idle] = defaultdict(PriorityQueue)
    token = _pool.set(pool)
    try:
        yield
    finally:
        _pool.reset(token)
        for idle in pool.values():
            while not idle.empty():
                idle.get().closing.close()


@contextmanager
def pooled(name: str) -> Iterator[Database]:
    """As `connect`. No two blocks have one connection at a time, and an error closes it."""
    pool = _pool.get()
    session = (_take(pool[name]) if pool is not None else None) or _open(name)
    with ExitStack() as unless_kept:
        unless_kept.push(session.closing)
        yield session.database
        if pool is not None and session.database.is_reusable:
            session.database.reset()
            unless_kept.pop_all()
            session.last_used = time.monotonic()
            pool[name].put(session)


def _take(idle: _Idle) -> _SqlSession | None:
    with suppress(Empty):
        while True:
            session = idle.get_nowait()
            if time.monotonic() - session.last_used < IDLE_SECONDS:
                return session
            session.closing.close()
    return None


def _open(name: str) -> _SqlSession:
    closing = ExitStack()
    return _SqlSession(time.monotonic(), closing.enter_context(connect(name)), closing)
