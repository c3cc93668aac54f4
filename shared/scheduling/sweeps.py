"""The handshake between a folder's triggers and the one orchestration that sweeps it.

A trigger can't start the orchestration while it runs, and it may be just about to end. So the
trigger sets a flag, and the orchestration ends only if none has been set since its last listing.
"""

from pydantic import BaseModel

from shared.documents import Documents


class SweepState(BaseModel):
    asked: bool = False
    ending: bool = False


_states = Documents("sweeps", SweepState)


def ask(pipeline: str) -> bool:
    """Ask for another sweep. False if the orchestration has decided to end, and won't hear."""
    state = _states.update(
        pipeline, lambda old: SweepState(asked=True, ending=not old or old.ending)
    )
    return bool(state and not state.ending)


def begin(pipeline: str) -> None:
    _states.update(pipeline, lambda _: SweepState())


def may_end(pipeline: str) -> bool:
    state = _states.update(
        pipeline, lambda old: old if old and old.asked else SweepState(ending=True)
    )
    return bool(state and state.ending)
