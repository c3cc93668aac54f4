"""The steps that call a stored procedure for each element of a JSON file."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from activities.file_items import listed_paths
from activities.job import Job, Outcome
from activities.steps import step
from shared import sql
from shared.convert import read_records
from shared.copy.files.dated_names import DatedNames
from shared.copy.files.loaded_files import ChangedFiles
from shared.copy.files.source_files import FileOrder, FileSource
from shared.data.counts import Counts
from shared.data.dates import GivenOrder
from shared.data.samples import sample_of
from shared.endings import is_lines_name
from shared.errors import LakefeedError, NotFoundError, PermanentError
from shared.samples.events.call_log import BY_ANOTHER_RUN, CallLog
from shared.samples.events.calls import Caller
from shared.samples.events.file_records import remember_rejects
from shared.samples.events.keys import CallKey, default_key, given_key
from shared.samples.events.mapping import Argument, ElementMapper
from shared.samples.events.order import CallOrder
from shared.samples.events.progress_table import ProgressTable
from shared.samples.events.starting import start_version
from shared.samples.events.versions import FileVersion, open_version
from shared.sql.base import ReturnValues
from shared.wording import count_of


@step
def list_event_files(
    job: Job, files: FileSource, order: FileOrder | None, date_order: GivenOrder | None = None
) -> int:
    paths = listed_paths(job, files, order=order or "modified", date_order=date_order)
    late = DatedNames(paths, date_order).late_among(paths, order)
    return job.add_items(
        (path, {"path": path} | ({"is_listed_late": True} if path in late else {}))
        for path in paths
    )


@step
def call_for_each_element(
    job: Job,
    path: str,
    records: str,
    database: str,
    procedure: str,
    mapping: dict[str, Argument],
    date_order: GivenOrder | None,
    batch_size: int,
    ok_return_values: ReturnValues,
    encoding: str | None,
    changed_files: ChangedFiles | None,
    key: list[str] | None,
    files_in_order: bool,
    file_order: FileOrder | None,
    is_listed_late: bool = False,
) -> Outcome:
    def read(stream: IO[bytes], name: str) -> Iterator[Any]:
        return read_records(stream, records, lines=is_lines_name(name), encoding=encoding)

    def reject(element: Any, number: int, reason: str) -> None:
        rejects.add(element, {"file": path, "element": number}, reason)

    with sql.connect(database) as opened, job.rejects() as rejects:
        declared = opened.arguments(procedure)
        mapper = ElementMapper(procedure, declared, mapping, job.run.started, date_order)
        log = CallLog(ProgressTable(opened, procedure), path, job.run.id, job.run.pipeline)
        given = given_key(key or [], mapper.arguments)

        def find_key() -> CallKey | None:
            return (
                default_key(opened, procedure, mapping, mapper.arguments) if key is None else given
            )

        order = CallOrder(
            log,
            mapper,
            read,
            find_key,
            files_in_order,
            file_order,
            date_order,
            changed_files,
            is_listed_late,
        )
        with _opened(log, order) as version, _reporting(job, log) as report:
            notes = start_version(log, version, order)
            caller = Caller(
                opened, procedure, mapper, log, order, reject, report, batch_size, ok_return_values
            )
            caller.call_for_each(version)
            remember_rejects(log)
    counts = _counts(log, rejects.count)
    made = [f"{count_of(counts.rows_written, 'call')} of {procedure} in {database}"]
    made += [f"{counts.rows_skipped:,} made before"] if counts.rows_skipped else []
    made += [f"{count_of(caller.repeated, 'later call')} made again"] if caller.repeated else []
    return Outcome(
        **counts.model_dump(),
        rejects=rejects.files,
        sample=sample_of(caller.first_calls),
        output={
            "note": "; ".join(made + notes),
            "version": version.file.version,
            "modified": version.file.modified.isoformat(),
        },
    )


@contextmanager
def _opened(log: CallLog, order: CallOrder) -> Iterator[FileVersion]:
    with ExitStack() as stack:
        try:
            version = stack.enter_context(open_version(log.path, order.read))
        except NotFoundError:
            raise
        except PermanentError:
            log.keep_place(order.place_by_name())
            raise
        yield version


def _counts(log: CallLog, rejected: int = 0) -> Counts:
    written, skipped = log.written, log.called.count(BY_ANOTHER_RUN)
    read = written + skipped + rejected
    return Counts(
        rows_read=read, rows_written=written, rows_skipped=skipped, rows_rejected=rejected
    )


@contextmanager
def _reporting(job: Job, log: CallLog) -> Iterator[Callable[[], None]]:
    """Gives a function that stores the counts so far, and stores them if the block fails."""
    started, spent = time.monotonic(), 0.0

    def report() -> None:
        nonlocal spent
        now = time.monotonic()
        if spent < 1 + (now - started) / 20:  # Tiny batches must not wait on the ledger.
            job.report(_counts(log))
            spent += time.monotonic() - now

    try:
        yield report
    except Exception:
        if log.written:
            with suppress(LakefeedError):
                job.report(_counts(log))
        raise
