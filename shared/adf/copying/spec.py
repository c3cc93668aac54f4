"""A Copy activity's evaluated properties, as its step takes them."""

import codecs
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt, field_validator

from shared.adf.copying.sql import SqlReading, SqlWriting
from shared.adf.copying.translator import ColumnRef, Translator
from shared.adf.file_sets import FileSet
from shared.adf.options import AdfOptions, Text, choice, one_of
from shared.adf.services import Service
from shared.lake import File

COMPRESSIONS = {"gzip": ".gz", "deflate": ".deflate", "bzip2": ".bz2"}
ARCHIVES = {"zipdeflate": ".zip", "tar": ".tar", "targzip": ".tar.gz"}
PARQUET_CODECS = ("snappy", "gzip", "none", "lz4", "zstd", "brotli")
COPY_BEHAVIORS = ("PreserveHierarchy", "FlattenHierarchy", "MergeFiles")


class FileFormat(AdfOptions):
    """A dataset's format, with the source's or the sink's `formatSettings`."""

    type: Literal["DelimitedText", "Json", "Parquet", "Excel", "Binary"]
    is_older: bool = False
    """Whether the dataset is of a type from before 2019, such as AzureBlob."""
    compression: Text = ""
    keeps_archive_name: bool = True
    encoding_name: Text = ""
    column_delimiter: Text = ","
    row_delimiter: Text = ""
    quote_char: Text = '"'
    escape_char: Text = "\\"
    null_value: Text = ""
    treat_empty_as_null: bool = False
    first_row_as_header: bool = False
    skip_line_count: int = 0
    quote_all_text: bool = False
    file_extension: Text = ""
    max_rows_per_file: int = 0
    file_name_prefix: Text = ""
    file_pattern: Annotated[Text, choice("setOfObjects", "arrayOfObjects")] = ""
    compression_codec: Annotated[Text, choice(*PARQUET_CODECS)] = ""
    """Parquet's own."""
    sheet_name: Text = ""
    sheet_index: int = 0
    range: Text = ""

    @field_validator("compression")
    @classmethod
    def _known_compression(cls, name: str) -> str:
        return one_of(name or "none", ["none", *COMPRESSIONS, *ARCHIVES]).replace("none", "")

    @field_validator("encoding_name")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        _codec(name)
        return name

    @property
    def encoding(self) -> str | None:
        return _codec(self.encoding_name)


def _codec(encoding_name: str) -> str | None:
    """Python's name for one of .NET's encodings."""
    name = encoding_name.lower().removesuffix(" without bom").replace("windows-", "cp")
    try:
        return codecs.lookup(name).name if name else None
    except LookupError:
        raise ValueError(f"{encoding_name} is not a known encoding") from None


class HttpRequest(AdfOptions):
    service: Service
    is_rest: bool = False
    relative_url: Text = ""
    request_method: Text = "GET"
    request_body: Text = ""
    additional_headers: dict[str, Text] | str = {}
    pagination_rules: dict[str, Text] = {}
    request_interval: Text = ""


class RestWriting(HttpRequest):
    request_method: Annotated[Text, choice("POST", "PUT", "PATCH")] = "POST"
    write_batch_size: PositiveInt = 10_000
    http_compression_type: Annotated[Text, choice("none", "gzip")] = "none"
    interval_milliseconds: int = Field(10, ge=0, le=60_000)


class EntityTable(AdfOptions):
    """A table in Table Storage, with a source's or a sink's properties."""

    service: Service
    table_name: Text
    azure_table_source_query: Text = ""
    azure_table_source_ignore_table_not_found: bool = False
    azure_table_default_partition_key_value: Text = ""
    azure_table_partition_key_name: Text = ""
    azure_table_row_key_name: Text = ""
    azure_table_insert_type: Annotated[Text, choice("merge", "replace")] = ""


class AddedColumn(AdfOptions):
    name: Text
    value: Text = ""


class CopySource(AdfOptions):
    """One of `files`, `request`, `table` and `sql`."""

    files: FileSet | None = None
    request: HttpRequest | None = None
    table: EntityTable | None = None
    sql: SqlReading | None = None
    format: FileFormat | None = None
    structure: list[ColumnRef] = []
    additional_columns: list[AddedColumn] = []
    delete_files_after_completion: bool = False
    enable_partition_discovery: bool = False
    partition_root_path: Text = ""


class CopySink(AdfOptions):
    """One of `files`, `request`, `table` and `sql`."""

    files: FileSet | None = None
    request: RestWriting | None = None
    table: EntityTable | None = None
    sql: SqlWriting | None = None
    format: FileFormat | None = None
    copy_behavior: Annotated[Text, choice("", "None", *COPY_BEHAVIORS)] = ""


class InputFile(BaseModel):
    file: File
    relative: str
    """From the source's folder."""
    member: str | None = None
    """In an archive. None is all of them."""


class CopyPlan(BaseModel):
    """One load. A Lookup's has no sink."""

    source: CopySource
    sink: CopySink = CopySink()
    translator: Translator = Translator()
    skips_bad_rows: bool = False
    inputs: list[InputFile] = []
    output: str = ""
    """The path of the file to write, from the sink's folder."""
    origin: str = ""
    """A GUID that is the same in every retry and rerun, from which generated names are made."""
