"""A file is converted once for each of its versions, by one run at a time."""

from collections.abc import Callable
from typing import Any, BinaryIO

from activities.job import Job, Outcome
from shared import stores
from shared.copy.converted import conversions
from shared.endings import is_lines_name
from shared.lake import finished
from shared.lake.cut_uploads import check_is_whole
from shared.runs import ledger

_WAIT_SECONDS = 2


def convert_once(
    job: Job,
    path: str,
    main: str,
    options: dict[str, Any],
    write: Callable[[BinaryIO, conversions.HeldTarget], Outcome],
) -> Outcome:
    """Have `write` make the target `main` from the file at `path`, unless that has been done."""
    lake = stores.lake()
    source = finished(lake, path)
    if done := conversions.up_to_date(main, source, options):
        return _skipped(done)
    check_is_whole(lake, source, "jsonl" if is_lines_name(path) else "json")
    try:
        with conversions.holding(main, source, job.run.id, ledger.is_running) as held:
            if done := conversions.up_to_date(main, source, options):  # A duplicate has finished.
                return _skipped(done)
            with lake.open(path, source.version) as stream:
                outcome = write(stream, held)
            outcome.files = held.finish(options, outcome.rows_written)
            return outcome
    except conversions.TargetBusyError as busy:
        return Outcome(more=True, pause=_WAIT_SECONDS, output={"note": str(busy)})


def _skipped(done: conversions.ConversionRecord) -> Outcome:
    note = "Unchanged since it was converted."
    return Outcome(
        rows_read=done.rows, rows_skipped=done.rows, files=done.files, output={"note": note}
    )
