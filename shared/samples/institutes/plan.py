"""The parameters of `institutes`: what to load, into which table, and how to merge it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from shared.copy.files.loaded_files import ChangedFiles
from shared.copy.files.source_files import FileOrder, FileSource
from shared.csvfile import Delimiter
from shared.data.dates import GivenOrder
from shared.data.numbers import DecimalMark
from shared.data.text import Encoding
from shared.lake import LakePattern
from shared.parameters import CommaList, Concurrency
from shared.samples.institutes import lock
from shared.sql.names import ArgumentName, ObjectName, plain_name
from shared.sql.needs import SqlParameters

STAGING_TABLE = "dbo.StagingTable"
OrNothing = BeforeValidator(lambda value: value or None)  # TOML has no null, so "" stands for it.


class StagingPlan(SqlParameters, FileSource):
    source: LakePattern = "raw/institutes/*.csv"
    """A file, a folder or a pattern in the lake."""
    staging_table: ObjectName = STAGING_TABLE
    """The files' headers are matched to its columns."""
    truncate_procedure: Annotated[ObjectName | None, OrNothing] = "dbo.TruncateStagingTable"
    """Empties it. With none, which is the default for another staging_table, DELETE does."""
    id_column: Annotated[str | None, OrNothing] = "InstituteId"
    """The column that holds the institute's id. With none, merge_procedure is called once."""
    key: Annotated[list[str], CommaList] = ["StudentId"]
    """Of an institute's rows that agree in these columns, the last wins. With none, all load."""
    file_order: FileOrder | None = None
    """Which file wins a key: the last by name, or modified. Default: the last to be loaded."""
    changed_files: ChangedFiles | None = None
    """A changed file is corrected and keeps its place, or is new and goes last."""
    lookup_procedure: ObjectName = "dbo.GetDatabaseName"
    """Tells an institute's database."""
    lookup_argument: ArgumentName = "InstituteId"
    """Its argument for the id."""
    lookup_column: str = "InstituteName"
    """The column of its first row, or its OUTPUT parameter, that holds the database's name."""
    merge_procedure: ObjectName = "dbo.MergeInstituteTable"
    """Called in each institute's database."""
    merge_argument: Annotated[ArgumentName | None, OrNothing] = "InstituteId"
    """Its argument for the id, if it has one."""
    institute_table: Annotated[ObjectName | None, OrNothing] = None
    """The table that it reads there. Default: the same name as staging_table."""
    encoding: Encoding | None = None
    """The files' encoding, such as cp1252. Default: by the byte-order mark, else UTF-8."""
    delimiter: Delimiter | None = None
    """What separates the cells, where it is not a comma, semicolon, tab or pipe."""
    decimal_mark: DecimalMark | None = None
    """How to read 1,234 where its column doesn't tell: . or ,"""
    date_order: GivenOrder | None = None
    """How to read 03/04/2025 where its column doesn't tell: dmy or mdy. ymd is for 25/03/14."""
    sequential: bool = False
    """One institute at a time, in order of id."""
    concurrency: Concurrency = 4
    """Institutes at a time."""
    lock_minutes: int = Field(30, ge=1, le=1440)
    """How long a run that has gone silent keeps the staging table from others."""

    @model_validator(mode="before")
    @classmethod
    def _never_truncate_another_table(cls, given: Any) -> Any:
        table = given.get("staging_table", STAGING_TABLE)
        is_shipped = str(table).lower() in (plain_name(STAGING_TABLE), "stagingtable")
        return given if is_shipped else {"truncate_procedure": None} | given

    def sql_objects(self) -> list[str]:
        after_load = self.lookup_procedure if self.id_column else self.merge_procedure
        names = [self.staging_table, self.truncate_procedure, after_load, lock.TABLE]
        return [name for name in names if name]
