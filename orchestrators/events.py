"""raw/events/*.json → one call of a stored procedure for each element, exactly once"""

from typing import Annotated

from pydantic import Field

from activities.events import call_for_each_element, list_event_files
from activities.sample_databases import prepare_database
from orchestrators.frame import Flow, Run, pipeline
from shared.copy.files.loaded_files import ChangedFiles
from shared.copy.files.source_files import FileOrder, FileSource
from shared.data.dates import GivenOrder
from shared.data.text import Encoding
from shared.lake import LakePattern
from shared.parameters import CommaList, Concurrency
from shared.samples.events import progress_table
from shared.samples.events.mapping import RUN_TIME, Argument
from shared.sql.names import ArgumentName, ObjectName
from shared.sql.needs import SqlParameters


class EventsParameters(SqlParameters, FileSource):
    source: LakePattern = "raw/events/*.json"
    """A file, a folder or a pattern in the lake."""
    records: str = Field("events", min_length=1)
    """The path of the array in each file; $ for a bare array, or for JSON Lines."""
    procedure: ObjectName = "dbo.LogEvent"
    """Called once for each element."""
    mapping: dict[ArgumentName, Argument] = Field(
        {
            "process": Argument(),
            "start_time": Argument(type="datetime"),
            "stop_time": Argument(type="datetime", optional=True),
            "last_update": Argument(type="datetime", default=RUN_TIME),
        },
        min_length=1,
    )
    """Each argument's path in the element, or an object with path, type and default."""
    key: Annotated[list[ArgumentName] | None, CommaList] = None
    """The arguments that say which thing a call is about; empty if order doesn't matter."""
    date_order: GivenOrder | None = None
    """How to read dates such as 03/04/25, in elements and in file names: dmy, mdy or ymd."""
    encoding: Encoding | None = None
    """The files' encoding, such as cp1252. Default: by the byte-order mark, else UTF-8."""
    changed_files: ChangedFiles | None = None
    """What a changed file is: corrected or new. Default: told by what it still holds."""
    batch_size: int = Field(5000, ge=1, le=50_000)
    """Calls in a transaction."""
    file_order: FileOrder | None = None
    """Order files by name or modified. Default: the oldest first, but a later date wins."""
    concurrency: Concurrency = 1
    """Files at a time. With 1 they load in file_order."""
    concurrency_counts_files = True

    def sql_objects(self) -> list[str]:
        return [self.procedure, progress_table.TABLE]


@pipeline
def events(run: Run, params: EventsParameters) -> Flow[None]:
    """JSON events to a stored procedure: one call for each element, exactly once."""
    yield from run.call(prepare_database, database=params.database, objects=params.sql_objects())
    files = yield from run.list(
        list_event_files,
        files=params.file_source(),
        order=params.file_order,
        date_order=params.date_order,
    )
    yield from run.for_each(
        files,
        call_for_each_element,
        params.concurrency,
        files_in_order=params.concurrency == 1,
        **params.model_dump(exclude={*FileSource.model_fields, "concurrency"}),
    )
