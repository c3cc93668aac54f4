"""Calls a procedure exactly once for each element, in order and in batches."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from shared.batching import batched
from shared.data.samples import SAMPLE_ROWS
from shared.errors import PermanentError
from shared.samples.events.call_log import NOT_CALLED, CallLog
from shared.samples.events.history import Bounds, widened
from shared.samples.events.mapping import ElementMapper
from shared.samples.events.order import CallOrder
from shared.samples.events.progress_table import OvertakenError
from shared.samples.events.versions import FileVersion
from shared.sql.base import Database, RefusedError, ReturnValues, Row

Reject = Callable[[Any, int, str], None]
"""Given the element, its number in the file (from 1) and the reason."""
Numbered = tuple[int, Any]
"""An element's position in the file (from 0), and itself."""


class _AcceptedError(Exception):
    """Rolls back a trial call."""


@dataclass
class Caller:
    database: Database
    procedure: str
    mapper: ElementMapper
    log: CallLog
    order: CallOrder
    reject: Reject
    on_commit: Callable[[], None]
    batch_size: int
    ok_return_values: ReturnValues
    first_calls: list[dict[str, Any]] = field(default_factory=list)
    """The arguments of the first few that were committed."""
    repeated: int = 0
    """How many calls were made a second time, after a late element's."""
    _refusals: dict[int, str] = field(default_factory=dict)
    """By position, why the database refused a trial call."""

    def call_for_each(self, version: FileVersion) -> None:
        if NOT_CALLED in self.log.called:
            self._prepare_order(version)
            for batch in batched(enumerate(version.elements()), self.batch_size):
                self._commit(self._not_called(batch), version.fingerprint)

    def _prepare_order(self, version: FileVersion) -> None:
        """An element that is still refused overwrites nothing, so its order is no concern."""
        late = self.order.find_late(version)

        def is_accepted(position: int) -> bool:
            return self._try(position, late[position], version.fingerprint)

        if late and (not self.order.later_files() or any(map(is_accepted, late))):
            for position, doubt in self.order.prepare(version).items():
                if is_accepted(position):
                    raise PermanentError(doubt)

    def _try(self, position: int, row: Row, fingerprint: str) -> bool:
        """Whether the database would take this call. It is rolled back."""
        while not (position in self._refusals or self.log.called[position]):
            try:
                with self.log.recording([position], None):
                    self._call([row])
                    raise _AcceptedError
            except _AcceptedError:
                return True
            except OvertakenError:
                self.log.catch_up(fingerprint)
            except RefusedError as refusal:
                self._refusals[position] = str(refusal)
        return False

    def _bounds(self, rows: list[Row]) -> Bounds | None:
        bounds = self.log.head.history.bounds
        return None if bounds is None else widened(bounds, self.mapper.arguments, rows)

    def _call(self, rows: list[Row]) -> None:
        self.database.call_many(self.procedure, self.mapper.arguments, rows, self.ok_return_values)

    def _not_called(self, calls: list[Numbered]) -> list[Numbered]:
        called = self.log.called
        return [call for call in calls if not called[call[0]]]

    def _commit(self, calls: list[Numbered], fingerprint: str) -> None:
        """A refused batch is rolled back and halved, until the refused call stands alone."""
        for position, element in calls if self._refusals else ():
            if position in self._refusals:
                self.reject(element, position + 1, self._refusals[position])
        calls, rows = self._mapped([call for call in calls if call[0] not in self._refusals])
        size = len(calls)
        while calls:
            positions = [position for position, _ in calls[:size]]
            in_order = self.order.with_later_calls(positions, rows[:size])
            try:
                with self.log.recording(positions, self._bounds(rows[:size])):
                    self._call(in_order)
            except OvertakenError:
                self.log.catch_up(fingerprint)
                calls, rows = self._mapped(self._not_called(calls))
            except RefusedError as refusal:
                size = max(1, len(positions) // 2)
                if len(positions) == 1:
                    position, element = calls[0]
                    self.reject(element, position + 1, str(refusal))
                    del calls[0], rows[0]
            else:
                self.on_commit()
                self.repeated += len(in_order) - len(positions)
                self._remember(rows[: min(size, SAMPLE_ROWS - len(self.first_calls))])
                del calls[:size], rows[:size]
                size *= 2

    def _remember(self, rows: list[Row]) -> None:
        names = [argument.name for argument in self.mapper.arguments]
        self.first_calls += [dict(zip(names, row, strict=True)) for row in rows]

    def _mapped(self, calls: list[Numbered]) -> tuple[list[Numbered], list[Row]]:
        """Those that the mapping takes, and their values. It rejects the others."""
        with suppress(ValueError):
            return calls, self.mapper.rows([element for _, element in calls])
        taken, rows = [], []
        for position, element in calls:
            try:
                rows.append(self.mapper.row(element))
                taken.append((position, element))
            except ValueError as error:
                self.reject(element, position + 1, str(error))
        return taken, rows
