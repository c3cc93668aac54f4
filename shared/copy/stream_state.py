"""What a stream remembers from one load to the next. The sink commits it with the data."""

import zlib
from datetime import date, datetime
from typing import Any

from pydantic import BaseModel

from shared.copy.model import Copy, Receipt
from shared.copy.proofs import Proofs
from shared.data.columns import Column

Readings = dict[str, tuple[str, str | None]]
"""For each column of a file that is not text: a type that holds it, and its mark or date order."""


class Delivered(BaseModel):
    """The watermark, and the rows near it, by which a load knows those that it has seen before."""

    watermark: str | None = None
    lag: float = 0
    """How long the last load read. A row that it read early may have changed in that time."""
    held: dict[str, str | None] = {}
    """For each of the source's transactions that was open then, a start that is below its rows."""
    rows: list[tuple[str | None, str]] = []
    """The rank and the digest of each row at or above `floor`, or with no watermark. The digest is
    empty if the source has since lost a column of it."""
    layouts: list[list[str]] = []
    """The sets of columns that those digests were taken of, the latest last."""
    readings: list[Readings] = []
    """The ways in which their values were read, the latest last."""
    floor: str | None = None
    shape: str = ""
    """Of the columns in those digests."""
    through: str | None = None
    """Rows up to this rank count as delivered, though they have no digest."""
    wanted_from: str | None = None
    """The rank at which `since` or an operator told the stream to start."""
    lowest_future: str | None = None
    """The lowest rank that was in the future when the last load read it. Its time may have passed
    since, but a correction with a lower one must still arrive."""


class Staging(BaseModel):
    """The last load into a table that was empty, and where to go back to if no step reads it."""

    run_id: str
    path: str
    began: datetime
    emptying: str | None
    delivered: Delivered
    memory: dict[str, Any] = {}
    """Of a source that is not files."""
    first_file: int = 0
    """The place of the first file that it loaded."""
    filled: datetime | None = None


class LoadingStep(BaseModel, frozen=True):
    """Where the ledger has a load. Each check keeps that of the load which it asks about."""

    run_id: str
    path: str

    @classmethod
    def of(cls, copy: Copy) -> "LoadingStep":
        return cls(run_id=copy.run_id, path=copy.step)


class StreamState(Proofs):
    number: int = 0
    mode: str = ""
    """Of the last load."""
    delivered: Delivered = Delivered()
    highest_left: str | None = None
    """In a table that has lost its newest rows, and may give out their numbers again."""
    kept_at: str | None = None
    """The watermark that the operator last kept, although the source's numbers had fallen."""
    snapshots: dict[str, str] = {}
    """By a digest of the dates that it added to the rows, each load of the whole source."""
    memory: dict[str, Any] = {}
    columns: list[Column] = []
    steady_fields: set[str] | None = None
    """The paths that every JSON record has had since they came, and so are not optional."""
    steady_records: int = 0
    """How many records the stream has had."""
    key_examples: dict[str, list[str]] = {}
    """For each key of fractions, values that show how its decimals are spelt."""
    recent_rows: list[int] = []
    request: str = ""
    """The last of the operator's requests that has been carried out."""
    emptying: str = ""
    """The step that last emptied the target, after which every file was loaded again."""
    started_again: str = ""
    """The run, and its deletions of a day, for which it last loaded everything again."""
    last_date: date | None = None
    """The latest run date that it has loaded."""
    loaded_by: LoadingStep | None = None
    staging: Staging | None = None
    filled: datetime | None = None
    """When the last load that had rows began."""
    origin: str = ""
    """Of the last load: its step and input, and the first run of its chain of reruns."""
    outcome: dict[str, Any] = {}

    def packed(self) -> bytes:
        return zlib.compress(self.model_dump_json().encode(), 1)


def state_of(receipt: Receipt | None) -> StreamState:
    return (
        StreamState.model_validate_json(zlib.decompress(receipt.state))
        if receipt
        else StreamState()
    )
