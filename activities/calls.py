"""What an orchestrator sends to an activity, and what it gets back. Both stay small."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NoReturn

from pydantic import BaseModel, Field

from shared import settings
from shared.errors import PermanentError
from shared.runs.ledger import Item
from shared.runs.ledger.model import StepKind, step_path, step_position

LARGEST_VALUE = 45_000
"""Characters of JSON. Past this Durable would put a payload in a blob, and replay it from there."""
PREPARED = "lakefeed_arguments"
"""Stands for all of a step's arguments, which wait in the ledger. Its output stays there too."""


class Prepared(BaseModel):
    arguments: dict[str, Any]
    identity: Any = None
    """What a rerun compares, if that is not the arguments themselves."""
    shown: dict[str, Any] | None = None
    secrets: list[str] = []
    """Texts to mask in whatever the step says."""
    secure_output: bool = False
    reuse_sealed: bool = False
    watches_files: bool = True
    expires: bool = False
    at_most_once: bool = False
    reuse: bool = True
    retry_interval: float = 0


class Message(BaseModel):
    def payload(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class RunRef(BaseModel):
    """The little about a run that travels with every call."""

    id: str
    pipeline: str
    started: datetime
    rerun_of: str | None = None
    parent: str | None = None
    retry_seconds: int
    backfill: bool = False


class StepRef(BaseModel):
    """A named step's place in its run."""

    name: str
    scope: str = ""  # The path of the group that holds it.
    kind: StepKind = "step"
    after: list[str] = []
    upstream: str = ""  # A hash of the results of all that came before it.

    @property
    def position(self) -> str:
        return step_position(self.scope, self.name)

    @property
    def path(self) -> str:
        return step_path(self.scope, self.name)

    def new_row(self, **fields: Any) -> Item:
        place = {"path": self.path, "parent": self.scope, "kind": self.kind, "after": self.after}
        return Item(
            position=self.position, key=self.name, reached=settings.now(), **place, **fields
        )


class Call(Message):
    run: RunRef
    arguments: dict[str, Any] = Field(default_factory=dict)
    step: StepRef | None = None
    item: str | None = None  # An item's position. With neither, it is the frame's own bookkeeping.
    continuing: bool = False  # The same attempt as the call before.
    even_if_ended: bool = False
    retries: int | None = None  # How many are left. None leaves it to the kind of error.
    timeout: float | None = None

    @property
    def is_prepared(self) -> bool:
        return PREPARED in self.arguments

    @property
    def position(self) -> str | None:
        return self.step.position if self.step else self.item


class Parts(BaseModel):
    """A step's parts, to be done before it is called again."""

    function: str
    loop: int
    count: int
    concurrency: int


class Reply(Message):
    state: Literal["done", "more", "advanced", "retry", "failed", "stopped"]
    """`advanced`: it must be retried, but saved progress first. `stopped`: the run has ended."""
    value: Any = None
    result: str = ""
    error: str | None = None
    wait: float | None = None
    parts: Parts | None = None


@dataclass(frozen=True)
class StoredOutput:
    """An output too large for Durable's history. A step that is given it gets the value."""

    lakefeed_output: str
    fingerprint: str

    def _refuse(self, *_: object) -> NoReturn:
        raise PermanentError(
            f"A step returned over {LARGEST_VALUE:,} characters, which a pipeline can't look "
            "into. Pass the result to the next step as it is, or make it a list with run.list."
        )

    __bool__ = __len__ = __iter__ = __getitem__ = __contains__ = _refuse


def is_stored(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"lakefeed_output", "fingerprint"}
