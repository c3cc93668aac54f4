"""Making a ForEach's items of a source's files."""

from collections.abc import Callable

from activities.job import Job
from shared.copy.files.source_files import FileOrder, FileSource, ready_files
from shared.data.dates import GivenOrder
from shared.lake.finding import note_listing


def add_files(job: Job, source: FileSource, wanted: Callable[[str], bool]) -> int:
    return job.add_items((path, {"path": path}) for path in listed_paths(job, source, wanted))


def listed_paths(
    job: Job,
    source: FileSource,
    wanted: Callable[[str], bool] = bool,
    order: FileOrder | None = None,
    date_order: GivenOrder | None = None,
) -> list[str]:
    """Of the files that are ready and wanted. The run's note counts the others."""
    listing = ready_files(source, wanted, order, date_order=date_order)
    job.note(listing.note)
    note_listing(source.source, listing.files)
    return [file.path for file in listing.files]
