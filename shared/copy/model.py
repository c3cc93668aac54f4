"""What a source and a sink promise.

A **stream** is one source going to one target. A **load** is one run of it: its source's parts are
read into a spool in the lake, checked as a whole, staged, and committed at once with the stream's
new state. Each of those may be another activity on another machine, so a source or a sink is made
afresh for each, and keeps nothing of its own between them.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pydantic import BaseModel

from shared import settings
from shared.copy.parameters import CopyParameters, Mode
from shared.data.columns import Column
from shared.rest.placeholders import PLACEHOLDER, Placeholders

if TYPE_CHECKING:
    import pyarrow as pa


class Extension(BaseModel):
    """Names a source and a sink that a higher layer supplies: see `connectors.extensions`."""

    name: str
    options: dict[str, Any]
    replaces: bool = False
    """Its sink empties the target as it appends, so loading again doubles nothing."""


class Copy(BaseModel):
    """One run's copy: its parameters, and what fills their placeholders."""

    params: CopyParameters
    run_id: str
    first_run_id: str = ""
    """Of a rerun: it fills {run_id}."""
    pipeline: str
    step: str = ""
    started: datetime
    fields: dict[str, Any] = {}
    extension: Extension | None = None
    days_moving: list[str] = []
    """The placeholders that pick its source's day. They are found as its load opens."""

    @property
    def placeholders(self) -> Placeholders:
        return Placeholders(self.first_run_id or self.run_id, self.params.run_date, self.fields)

    def with_fields(self, template: str) -> str:
        """An item's fields make another stream. The date and the run's id don't."""
        return PLACEHOLDER.sub(lambda m: str(self.fields.get(m[1], m[0])), template)


def outside_a_run(
    params: CopyParameters, pipeline: str, fields: Mapping[str, Any] | None = None
) -> Copy:
    """For `preview` and `check`, which load nothing."""
    about = {"run_id": "trial", "pipeline": pipeline, "started": settings.now()}
    return Copy(params=params, fields=dict(fields or {}), **about)


class WaitingFile(BaseModel):
    """A file as it was when a load first failed with it."""

    turn: int
    """The same for the files that came together, and higher for later ones."""
    place: int
    """The files that have been loaded since have this place, or a higher one."""
    modified: datetime


class Window(BaseModel):
    """What a source is asked for."""

    since: str | None = None
    """Rows whose watermark is at or above this, and those that have none. None is every row."""
    reached: str | None = None
    """The watermark, if the source has had a row with it."""
    only_new: bool = False
    """Leave out the files that `memory` shows to be loaded."""
    memory: dict[str, Any] = {}
    """What the source's `remember` gave for the last load that was committed."""
    waiting: dict[str, WaitingFile] = {}
    """Under upsert, by path: the files that only failed loads have seen."""
    refills: bool = False
    """Everything is wanted again, because the target was emptied by hand."""
    target_columns: list[str] | None = None
    """Of a SQL table that exists."""
    json_columns: list[str] = []
    """Those of them that take an object whole."""
    is_sample: bool = False
    """Only the first rows are wanted, so an API gives each page's before it asks for the next."""


class Part(BaseModel):
    """A share of the source that one activity reads: a file, or a range of keys."""

    name: str
    spec: dict[str, Any] = {}
    stands_alone: bool = False
    """Under append, if it has a fault, it is left out and the others commit."""
    address: str = ""
    """For messages, where its name is only a path within a store."""

    def __str__(self) -> str:
        return self.address or self.name


class Uncommitted(BaseModel):
    """What a source knows of the rows that a load can't see yet."""

    seconds: float | None = 0
    """How long before the load one was stamped, at most, if known."""
    transactions: list[str] = []
    """The ids of the open transactions whose rows may lie further back."""


class Fallen(BaseModel):
    """A table that no longer has a number as high as `Window.reached`."""

    highest: str | None
    counter: int | None
    """The last number that it has given out, if the database says."""


class Plan(BaseModel):
    parts: list[Part]
    """In order: of two rows with one key, the later wins."""
    note: str | None = None
    newest: datetime | None = None
    """When the newest file was modified, loaded or not."""
    is_unordered: bool = False
    """Two rows may have one key, and their order doesn't say which is the later."""
    gains_columns: bool = False
    """Under upsert: a row that was delivered before has more values to write now."""
    reads_all: bool = False
    """Its parts go back to where the first load started, and `Window.since` must follow."""
    uncommitted: Uncommitted = Uncommitted()
    fallen: Fallen | None = None
    replaces: list[str] = []
    """Under append: the parts of earlier loads, by name, whose rows this load replaces."""
    memory: dict[str, Any] | None = None
    """`Window.memory`, brought up to date. If it differs, even a load of no parts is committed."""
    order_by_age: list[int] = []
    """Under upsert: another likely order of the parts. If a key's row differs by it, none load."""
    order_by_day: list[int] = []
    """Likewise: their order if the day and the month in their names are the other way round."""
    order_if_new: list[int] = []
    """Likewise: their order if the changed files are new deliveries, and not corrections."""
    maybe_renamed: dict[str, str] = {}
    """By path, the earlier path of each of those that is a loaded file only if it was renamed."""


class Rejected(NamedTuple):
    row: Any
    position: dict[str, Any]
    reason: str


@dataclass
class Batch:
    """Some rows of a part. See `shared.data.batches` for their columns, which may differ."""

    rows: "pa.RecordBatch"
    where: dict[str, Any] = field(default_factory=dict)
    """With a row's number, its place in a rejection: {"file": …} or {"page": 3}."""
    rejected: list[Rejected] = field(default_factory=list)
    """What could not even be made a row."""
    skipped: int = 0
    """Rows that are no data: a totals row, or one that the API sent twice."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Anything small to show or remember of the part. A later batch's facts win."""
    checkpoint: Callable[[], bytes] | None = None
    """Gives the `resume` for the rest. It holds until the next batch, even after an error."""
    fields: set[str] | None = None
    """Of JSON records, the paths that they all have: see `selection.steady_fields`."""


class Source(Protocol):
    identity: Any
    """JSON, with no secret. If it changes, what was loaded before may have been another source."""
    variant: Any
    """JSON. Each value has a watermark of its own, as each day has with `day={run_date}`."""
    applies_since: bool
    """Whether it leaves out the rows below `Window.since` itself."""

    def plan(self, window: Window) -> Plan: ...

    def read(self, part: Part, window: Window, resume: bytes | None) -> Iterator[Batch]:
        """If it knows its columns and has no rows, it yields one empty batch."""

    def remember(self, window: Window, loaded: list[tuple[Part, dict[str, Any]]]) -> dict[str, Any]:
        """The next load's `memory`, given the parts about to be committed, with their facts."""

    def after_commit(self, memory: dict[str, Any]) -> None:
        """Archive files. It follows every load, even one of no parts, so a crash only delays it."""

    def check(self) -> str:
        """For `lakefeed check`: says what it found, or raises."""


class Receipt(NamedTuple):
    load: str
    state: bytes
    written: "Written | None" = None
    """What the commit gave, if the sink keeps it: for a retry that finds it done."""


class Target(NamedTuple):
    """A table that exists."""

    columns: list[Column]
    is_empty: bool
    made_by: str | None
    """The `Load.owner` that created it, if Lakefeed did."""


class Load(BaseModel):
    id: str
    """16 hexadecimal digits, as `stream` is."""
    stream: str
    owner: str
    number: int
    """1 for a stream's first, and one more for each commit."""
    previous: str | None
    """The last committed load. Commit raises ConflictError if that is another by then."""
    began: datetime
    """When it got its lock. A stream's loads are in this order too."""
    mode: Mode
    starts_afresh: bool = False
    """An append of everything, which takes the place of what this stream delivered before."""
    spares_others: bool = False
    """Nobody asked for its mode, so it may not replace rows that other streams have delivered."""
    follows: str = ""
    """The stream of the date that this copy loaded last, which is none of those others."""
    creates_empty: bool = False
    """Whether an absent table is created even if there are no rows to add."""
    replaces: list[str] = []
    key: list[str] = []
    columns: list[Column] = []
    """The columns that it writes, as the target must be able to hold them."""
    outgrown: list[str] = []
    """Those whose type was found by an earlier load, and doesn't suit all of this one's values."""
    lacking: dict[str, list[int]] = {}
    """Under upsert, the chunks of the files that lack each column, and so leave it as it is."""
    version_column: str | None = None
    """Under upsert, the watermark's column: a row that is behind the target's is left out."""
    future_from: str | None = None
    """A target's row at or above this watermark rank was dated ahead, so any row replaces it."""
    has_exact_keys: bool = False
    """Keys that are spelt differently may be different rows, whatever the target makes of them."""
    is_of_files: bool = False
    """Each part is a delivery of its own, and may spell an earlier one's key otherwise."""
    tidies_keys: bool = False
    """Its keys have been tidied, so they must not land beside a target's untidy ones."""
    untidy_keys: list[int] = []
    """The positions in `key` that have a `batches.UNTIDY` column, if the table has rows."""

    @property
    def empties(self) -> bool:
        """Whether it takes the place of the earlier rows."""
        return self.mode == "replace" or self.starts_afresh

    @property
    def folder(self) -> str:
        """In the lake, for the spool and for anything that a sink must keep. It is cleared."""
        return f"lakefeed-staging/loads/{self.id}"


class Chunk(NamedTuple):
    """Some fitted rows of one part: a batch has exactly `Load.columns`, in order.

    Chunks are numbered in the source's order. A sink that has `keeps_text` gets the spooled
    columns instead, wherever the user has named no type.
    """

    number: int
    part: str
    batches: Callable[[], Iterator["pa.RecordBatch"]]


class Written(NamedTuple):
    rows: int
    superseded: int = 0
    """Rows whose key has a newer one, here or in the target. With `rows`, it must add up to all."""
    files: list[str] = []
    """Lake paths, `table:NAME`, `sql:DATABASE/TABLE`, or another address."""
    output: dict[str, Any] = {}
    """Anything small worth showing. A `note` is a sentence for the user."""


class Sink(Protocol):
    stages: bool
    """Whether `stage` must see every row. If not, `commit` takes them from its chunks."""
    in_order: bool
    """Whether chunks must be staged one after another."""

    def keeps_text(self, origin: str) -> bool:
        """Whether it stores a column of this origin ("csv" or "json") just as it was read."""

    def target(self) -> Target | None:
        """None if there is no such table yet, and always for a sink with no fixed columns."""

    def last_commit(self, stream: str) -> Receipt | None:
        """None too if the table has been dropped since. It first settles a half-done commit."""

    def prepare(self, load: Load) -> list[Column]:
        """Get ready to stage, and give `load.columns` as they will be stored. Safe to repeat."""

    def stage(self, load: Load, chunk: Chunk) -> list[tuple[int, str]]:
        """Gives each row that it refuses: its index in the chunk, and why. Safe to repeat."""

    def commit(self, load: Load, chunks: list[Chunk], rows: int, state: bytes) -> Written:
        """Publish these chunks, and record the load with `state`: all of it, or none.

        It counts back that they hold `rows` rows. Creating, widening and adding to the table are
        part of it. Under append or upsert with no rows, it records the load and writes nothing.
        """

    def clear(self, load: Load) -> None:
        """Remove whatever the load has staged, committed or not. Safe to repeat."""

    def check(self) -> str:
        """For `lakefeed check`: says what it found, or raises."""
