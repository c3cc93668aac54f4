"""The steps that lock a staging table and load CSV files into it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from activities.job import Job, Outcome
from activities.steps import step
from shared import lake, sql, stores
from shared.copy.load_order import LoadOrder, load_order
from shared.copy.source_files import ready_files
from shared.data.columns import Column, find
from shared.data.rejects import Rejects
from shared.errors import PermanentError
from shared.lake.finding import note_listing
from shared.runs import ledger
from shared.samples.institutes.csv_rows import CsvFile, CsvFormat
from shared.samples.institutes.file_order import check_order
from shared.samples.institutes.lock import StagingLock
from shared.samples.institutes.merged_keys import leave_out_replaced
from shared.samples.institutes.plan import StagingPlan
from shared.samples.institutes.spool import RowSpool, spool
from shared.samples.institutes.staging import fillable, replace_rows
from shared.sql.base import BusyError
from shared.sql.names import fold, plain_name
from shared.wording import count_of


@contextmanager
def staging_lock(job: Job, plan: StagingPlan) -> Iterator[StagingLock]:
    """This run's lock, held or not, on a new connection."""
    with sql.connect(plan.database) as database:
        yield StagingLock(database, plan.staging_table, job.run.id, plan.lock_minutes * 60)


@step(reuse=False)
def lock_staging(job: Job, plan: StagingPlan) -> str | None:
    """Returns the run that then holds the lock, or None if a long load hides which it is."""
    with suppress(BusyError), staging_lock(job, plan) as lock:
        return lock.take(ledger.has_ended)
    return None


@step(reuse=False)
def unlock_staging(job: Job, plan: StagingPlan) -> None:
    with staging_lock(job, plan) as lock:
        lock.release()


@step
def load_staging(job: Job, plan: StagingPlan) -> Outcome:
    """Empty the table and load it, in one transaction, once every file has been read.

    Of rows with one id and `key` the last wins. With no `key`, every row is kept.
    """
    listing = ready_files(plan, order=plan.file_order)
    note_listing(plan.source, listing.files)
    job.note(listing.note)
    table = plan.staging_table
    csv = CsvFormat(plan.encoding, plan.decimal_mark, plan.date_order, plan.delimiter)
    with staging_lock(job, plan) as lock, job.rejects() as rejects:
        database, keep_lock = lock.database, _renewer(lock)
        columns = fillable(database, table)
        remedy = "Check the parameters id_column and key."
        keys = [find(columns, name, table, remedy) for name in (plan.id_column, *plan.key) if name]
        target = f"sql:{fold(plan.database)}/{plain_name(table)}"
        is_new = plan.changed_files == "new" or (
            plan.file_order == "modified" and not plan.changed_files
        )
        order = load_order(
            target, listing.files, as_given=plan.file_order is not None, changed_is_new=is_new
        )
        files, not_data = order.files, 0
        with _recording(order), spool(keys if plan.key else []) as rows:
            for file in files:
                keep_lock()
                not_data += _read(file, csv, columns, keys, rows, rejects)
            if plan.key:
                keep_lock()
                dropped = leave_out_replaced(plan, rows, order)
                check_order(plan, order, rows, dropped)
            with database.transaction():
                lock.renew()
                staged = replace_rows(
                    database, table, plan.truncate_procedure, rows, plan.ok_return_values
                )
                lock.renew()
    return Outcome(
        rows_read=rows.added + rejects.count + not_data,
        rows_written=staged,
        rows_skipped=rows.added - staged + not_data,
        rows_rejected=rejects.count,
        rejects=rejects.files,
        files=[f"sql:{plan.database}/{table}"] if files else [],
        output={
            "note": _note(plan.source, len(files), rows.added - staged, not_data),
            "file_count": len(files),
        },
        digest=rows.digest.hexdigest(),
    )


@contextmanager
def _recording(order: LoadOrder) -> Iterator[None]:
    try:
        yield
    except PermanentError:
        order.keep_places()
        raise
    order.save()


def _read(
    file: lake.File,
    csv: CsvFormat,
    columns: Sequence[Column],
    keys: Sequence[Column],
    rows: RowSpool,
    rejects: Rejects,
) -> int:
    """Returns how many rows were not data, such as totals."""
    skipped: list[int] = []

    def reject(text: str, line: int, column: str | None, reason: str) -> None:
        place = {"file": file.path, "line": line} | ({"column": column} if column else {})
        rejects.add(text.rstrip("\r\n"), place, reason)

    reader = CsvFile(partial(stores.lake().open, file.path, file.version), csv, columns, keys)
    try:
        with reader.rows(reject, lambda line, *_: skipped.append(line)) as (present, good):
            rows.add(present, good)
    except PermanentError as error:
        raise PermanentError(f"{file.path}: {error} Nothing was loaded or merged.") from None
    return len(skipped)


def _note(source: str, files: int, superseded: int, not_data: int) -> str:
    if not files:
        return f"No file matches {source}, so nothing is merged."
    later = f"; {superseded:,} superseded by a later row with the same key" if superseded else ""
    totals = f"; {count_of(not_data, 'row')} of totals or headings left out" if not_data else ""
    return f"From {count_of(files, 'file')}{later}{totals}"


def _renewer(lock: StagingLock) -> Callable[[], None]:
    """Renews the lock when called, unless it did so a moment ago."""
    due = 0.0

    def renew() -> None:
        nonlocal due
        if time.monotonic() >= due:
            with lock.database.transaction():
                lock.renew()
            due = time.monotonic() + lock.seconds / 10

    return renew
