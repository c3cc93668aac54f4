"""The chores of the tick, the timer that fires every 15 minutes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from azure.durable_functions import DurableOrchestrationClient as Client

from shared.errors import LakefeedError, message_of
from shared.redaction import redact

Chore = Callable[[Client], Awaitable[None]]
CHORES: list[Chore] = []


def on_tick(chore: Chore) -> Chore:
    """Have the tick do `chore(client)`. It must do blocking work in `asyncio.to_thread`."""
    CHORES.append(chore)
    return chore


async def finish_all(jobs: Iterable[Awaitable[None]]) -> None:
    """Do every job even if one fails, then fail, so that the host reports the invocation."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    if failures := [failure for failure in results if isinstance(failure, BaseException)]:
        raise LakefeedError(redact(" ".join(map(message_of, failures))))
