"""The progress bars of a run at the command line."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from local.terminal import err, note


@contextmanager
def showing_progress(pipeline: str) -> Iterator[None]:
    """A bar fed by the steps' log records, with each transient error shown once."""
    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=err, transient=True, disable=not err.is_terminal)
    handler, log = _ProgressHandler(progress, pipeline), logging.getLogger("lakefeed")
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    try:
        with progress:
            yield
    finally:
        log.removeHandler(handler)


class _ProgressHandler(logging.Handler):
    def __init__(self, progress: Progress, pipeline: str) -> None:
        super().__init__()
        self._progress = progress
        self._bar = progress.add_task(pipeline, total=None)
        self._row_bar = progress.add_task("", total=None, visible=False)
        self._rows: Counter[str] = Counter()
        self._total = 0
        self._shown_errors: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if added := getattr(record, "items_added", 0):
            self._total += added
            self._progress.update(self._bar, total=self._total)
        elif hasattr(record, "item_ended"):
            self._progress.advance(self._bar)
        elif rows := getattr(record, "rows_copied", None):
            self._rows.update(rows)
            self._show_rows(self._rows["read"], self._rows["written"], self._rows["to write"])
        elif (
            error := getattr(record, "transient_error", None)
        ) and error not in self._shown_errors:
            self._shown_errors.add(error)
            note(f"Trying again: {error}", "yellow")
        elif record.levelno >= logging.ERROR:
            note(record.getMessage(), "red")

    def _show_rows(self, read: int, written: int, to_write: int) -> None:
        """How many rows there are is known only once they have all been read."""
        self._progress.update(
            self._row_bar,
            description="rows written" if to_write else "rows read",
            completed=min(written, to_write) if to_write else read,
            total=to_write or None,
            visible=True,
        )
