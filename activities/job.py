"""What a step is given, and what it may give back."""

import logging
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from typing import Any, Self

from pydantic import Field, model_validator
from pydantic_core import to_jsonable_python

from activities.calls import Parts, RunRef
from shared.data import rejects
from shared.data.counts import Counts
from shared.data.samples import Sample
from shared.errors import ConflictError, PermanentError
from shared.redaction import redact
from shared.runs import ledger
from shared.runs.ledger import Item
from shared.runs.ledger.model import position

MAX_ITEMS = 100_000
LONGEST_PAUSE_SECONDS = 300
"""Of a step that waits, so that a cancelled run ends soon."""
_LOOK_EVERY_SECONDS = 0.05

log = logging.getLogger("lakefeed")


class Outcome(Counts):
    """What became of a step's rows. Rejected rows make it, and so its run, end Failed."""

    output: dict[str, Any] = Field(default_factory=dict)
    """Anything small worth showing. A `note` in it is shown beside the item."""
    files: list[str] = Field(default_factory=list)
    """What it wrote: lake paths, `table:NAME` or `sql:DATABASE/TABLE`."""
    sample: Sample = Field(default_factory=list)
    """For the monitor: `sample_of` the rows that it sent to a table, or of a procedure's calls."""
    rejects: list[str] = Field(default_factory=list)
    more: bool = False
    """Call again for this item, to go on from what was saved. The counts are those so far."""
    pause: float = 0
    """Seconds that the lane then waits, on a durable timer."""

    error: str | None = None
    """Fails the step as an exception would, but keeps its counts."""
    secure: bool = False
    """The whole output is a secret."""
    expires: bool = False
    """The output holds a token or a secret, which a rerun must fetch again."""
    allow_rejects: bool = False
    first_reason: str | None = None
    """Why the first row was rejected. The error then gives it in place of general advice."""
    digest: str | None = None
    """Stands for what it wrote. If a rerun gives the same, the later steps can still be reused."""

    @model_validator(mode="after")
    def _every_row_is_accounted_for(self) -> Self:
        if self.rows_read != self.rows_written + self.rows_rejected + self.rows_skipped:
            raise ValueError("rows read must equal rows written + rejected + skipped")
        return self


class Job:
    """A step's first argument: its run, and its place in the ledger."""

    def __init__(self, run: RunRef, item: Item | None = None) -> None:
        self.run = run
        self.path = item.path if item else ""
        self.progress: dict[str, Any] = item.progress if item else {}
        self.advanced = False
        self.used: Callable[[], dict[str, Any]] = dict
        """Gives what it has read so far. A retry goes on from `progress`, so must inherit that."""
        self.parts: Parts | None = None
        self.input_hash = item.input_hash if item else ""
        self.position = item.position if item else ""
        self.is_listing = item is not None and item.kind == "listing"
        self.only_puts_back = bool(item and item.kept_result)
        """A rerun repeats it for a later step's sake, and reuses those that have had its rows."""
        self.has_acted = False
        """Set it once the step has done what a rerun must not repeat, whatever its output holds."""
        self._next_look = 0.0
        self._listed: dict[str, int] = {}
        self._rejects: list[rejects.Rejects] = []

    @cached_property
    def first_run_id(self) -> str:
        """What {run_id} stands for. A rerun must find the rows that a reused step marked so."""
        run = self.run
        return ledger.first_run(ledger.get_run(run.id)).id if run.rerun_of else run.id

    def add_items(self, items: Iterable[tuple[str | int, dict[str, Any]]]) -> int:
        """Store a list of items, each a key and its step's arguments, and return the count."""
        if self.position in self._listed:  # The ledger would keep only the first list.
            raise PermanentError("Call job.add_items once, with all the items.")
        first = islice(items, MAX_ITEMS + 1)
        listed = [(str(key), to_jsonable_python(input)) for key, input in first]
        if len(listed) > MAX_ITEMS:
            raise PermanentError(
                f"There are over {MAX_ITEMS:,} items. Split the work into more runs."
            )
        ledger.save_value(self.run.id, f"list-{self.position}", {"items": listed})
        self._listed[self.position] = len(listed)
        return len(listed)

    def in_parts(
        self, name: str, function: str, parts: list[tuple[str, dict[str, Any]]], concurrency: int
    ) -> list[Item] | None:
        """Share the work out: each part is a key, and the arguments of the step `function`.

        Gives the parts once they have all ended. Until then, return `Outcome(more=True)`.
        """
        name = f"parts-{self.position}-{name}"
        ledger.save_value(self.run.id, name, ledger.next_loop_number(self.run.id))
        loop = ledger.load_value(self.run.id, name)
        done = list(ledger.loop_items(self.run.id, loop))
        if len(done) == len(parts) and all(part.status.ended for part in done):
            return done
        rows = (
            Item(
                position=position(loop, index),
                key=key,
                path=f"{self.path}/{key}",
                parent=self.path,
                kind="part",
                input=input,
            )
            for index, (key, input) in enumerate(parts)
        )
        ledger.insert_items(self.run.id, rows)
        ledger.update_item(
            self.run.id,
            self.position,
            lambda step: step.model_copy(update={"parts": sorted({*step.parts, loop})}),
        )
        self.parts = Parts(function=function, loop=loop, count=len(parts), concurrency=concurrency)
        return None

    def about_to(self, action: str | None) -> None:
        """Say that the step now does something that is not safe to repeat, such as a POST.

        If it is then cut off, it fails as "outcome unknown", unless it has `retries` of its own.
        None takes that back, once it is known that nothing happened.
        """
        ledger.set_item_fields(self.run.id, self.position, about_to=action)

    def is_cancelled(self) -> bool:
        """Whether the run has ended. A long step asks this often, and then stops early."""
        if time.monotonic() < self._next_look:
            return False
        if ledger.get_run(self.run.id).status.ended:
            return True
        self._next_look = time.monotonic() + _LOOK_EVERY_SECONDS
        return False

    def note(self, text: str | None) -> None:
        """Show `text` with the run: for what belongs to no item, such as the files passed over."""
        if text:
            ledger.set_run_fields(self.run.id, note=redact(text))

    def save(self, progress: Any) -> None:
        """Keep a dict or model as this item's `progress`, for the next call or retry."""
        old, new = self.progress, to_jsonable_python(progress)

        def change(item: Item) -> Item:
            if item.progress not in (old, new):
                raise ConflictError("A repeat of this step has got further.")
            return item.model_copy(update={"progress": new} | self.used())

        ledger.update_item(self.run.id, self.position, change)
        self.progress = new
        self.advanced |= new != old

    def report(self, counts: Counts) -> None:
        """Store this item's counts so far, so that they show even if it fails or is cut off."""

        def change(item: Item) -> Item | None:
            # A retry counts from the start again, and a duplicate of this activity may be ahead.
            finished = item.status in (ledger.Status.SUCCEEDED, ledger.Status.FAILED)
            if finished or counts.rows_written < item.rows_written:
                return None
            return item.model_copy(update=counts.model_dump(include=set(Counts.model_fields)))

        ledger.update_item(self.run.id, self.position, change)

    def rejects(self, part: int = 0) -> rejects.Rejects:
        """This item's file of rejected rows. An item of several calls numbers its `part`s."""
        folder = f"{rejects.CONTAINER}/{self.run.pipeline}/{self.run.id}"
        stem = f"{folder}/{self.position}-{part:04d}"
        if any(earlier.files == [f"{stem}.jsonl"] for earlier in self._rejects):
            stem += f"-{len(self._rejects)}"
        self._rejects.append(rejects.Rejects(f"{stem}.jsonl"))
        return self._rejects[-1]

    def checked_result(self, value: Any) -> Any:
        """What a project's own step returned, unless that would hide its items or its rejects."""
        files = [path for bad in self._rejects for path in bad.files]
        if isinstance(value, Outcome) and (
            value.rows_rejected or value.allow_rejects or value.more or value.error
        ):
            return value.model_copy(update={"rejects": value.rejects or files})
        if files:
            remedy = "Return an Outcome with rows_rejected=bad.count."
            if self.is_listing:
                remedy = "A listing has no counts, so reject them in the loop's step."
            raise PermanentError(f"It did not count the rows rejected in {files[0]}. {remedy}")
        if not self.is_listing:
            return value
        if self.position not in self._listed and value != 0:
            raise PermanentError("A step for run.list must return job.add_items(…).")
        return self._listed.get(self.position, 0)
