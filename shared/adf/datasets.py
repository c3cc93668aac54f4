"""Where a dataset is, as a step's arguments.

    dataset = activity.dataset(activity.options.child("dataset"))
    files = file_arguments(activity, dataset, activity.options.child("storeSettings"))

A step takes that as a `file_sets.FileSet`, and the result of `table_arguments` as a `SqlTable`.
"""

from typing import Any, Literal

from shared.adf.activity import Activity
from shared.adf.linked import Linked
from shared.adf.options import AdfOptions, Text, taken
from shared.adf.properties import Properties
from shared.adf.services import FILE_KINDS, SQL_KINDS, Service, StoreKind, service_arguments
from shared.errors import PermanentError
from shared.sql.names import join_name, split_name

Family = Literal["files", "http", "rest", "table", "sql"]
FORMAT_TYPES = ("DelimitedText", "Json", "Parquet", "Excel", "Binary")
DATASET_TYPES: dict[str, Family] = {
    **dict.fromkeys(FORMAT_TYPES, "files"),
    **dict.fromkeys(("AzureBlob", "AzureBlobFSFile", "AzureDataLakeStoreFile"), "files"),
    **dict.fromkeys(("FileShare", "AmazonS3Object"), "files"),
    "HttpFile": "http",
    "RestResource": "rest",
    "AzureTable": "table",
    **dict.fromkeys(("AzureSqlTable", "SqlServerTable", "AzureSqlMITable"), "sql"),
    **dict.fromkeys(("AmazonRdsForSqlServerTable", "RelationalTable"), "sql"),
    **dict.fromkeys(("PostgreSqlTable", "PostgreSqlV2Table", "AzurePostgreSqlTable"), "sql"),
}
_FAMILIES = {name.lower(): family for name, family in DATASET_TYPES.items()}
_LOCATIONS: dict[str, StoreKind] = {
    **dict.fromkeys(("azureblobstorage", "azureblobfs", "azureblob", "azureblobfsfile"), "storage"),
    **dict.fromkeys(("amazons3", "amazons3compatible", "amazons3object"), "s3"),
    "sftp": "sftp",
}
TEXT_OPTIONS = (
    *("columnDelimiter", "rowDelimiter", "quoteChar", "escapeChar", "encodingName"),
    *("firstRowAsHeader", "nullValue"),
)
_TIMES = ("modifiedDatetimeStart", "modifiedDatetimeEnd")
_CHOICES = (
    *("recursive", "wildcardFolderPath", "wildcardFileName", "prefix", "fileListPath"),
    *("listAfter", "listBefore", *_TIMES),
)


class SqlTable(AdfOptions):
    """What a step makes of `table_arguments`."""

    service: Service
    schema_name: Text = ""
    table: Text = ""
    table_name: Text = ""

    @property
    def name(self) -> str:
        """Quoted, for `split_name`. Empty if the dataset names no table."""
        if not self.table:
            return self.table_name.strip()
        if not self.schema_name and ("." in self.table or self.table[0] in '["'):
            return join_name(*split_name(self.table, ""))
        return join_name(_unquoted(self.schema_name), _unquoted(self.table))

    @property
    def address(self) -> str:
        return f"sql:{self.service.database}/{self.name}".rstrip("/")


def _unquoted(name: str) -> str:
    return split_name(name)[1] if name[:1] + name[-1:] in ("[]", '""') else name


def family_of(dataset: Linked) -> Family:
    """PermanentError for a type that is not supported."""
    if (family := _FAMILIES.get(dataset.type.lower())) is None:
        raise PermanentError(f"the dataset type {dataset.type} is not supported.")
    return "http" if _location_type(dataset) == "httpserver" else family


def file_arguments(
    activity: Activity, dataset: Linked, store_settings: Properties | None = None
) -> dict[str, Any]:
    """A `FileSet`. It leaves the dataset's format unread: see `ignore_format`.

    It reads those `store_settings` that choose files. `recursive` defaults to true, as for Copy.
    """
    if family_of(dataset) != "files":
        raise PermanentError(f"the dataset {dataset.name} holds no files that can be listed.")
    likely = _LOCATIONS.get(_location_type(dataset) or dataset.type.lower(), "share")
    given = {"service": service_arguments(activity, dataset, likely, *FILE_KINDS)}
    options = dataset.options
    if "location" in options:
        location = options.child("location")
        own = taken(location, "folderPath", "fileName")
        containers = taken(location, "container", "fileSystem", "bucketName").values()
        own["container"] = next(iter(containers), None)
    else:
        own = taken(options, "folderPath", "fileName", "prefix", *_TIMES)
        renamed = {"bucketName": "container", "key": "folderPath", "fileFilter": "wildcardFileName"}
        own |= {renamed[name]: value for name, value in taken(options, *renamed).items()}
    given |= dataset.each_scoped(own)
    if store_settings is not None:
        store_settings.ignore("type", "disableChunking")
        if "fileFilter" in store_settings:
            given["wildcardFileName"] = store_settings.get("fileFilter")
        given |= taken(store_settings, *_CHOICES)
        if store_settings.peek("enablePartitionDiscovery") in (None, False):
            store_settings.ignore("enablePartitionDiscovery", "partitionRootPath")
    return given


def ignore_format(dataset: Linked) -> None:
    """For an activity that doesn't open the files."""
    dataset.properties.ignore("schema", "structure")
    dataset.options.ignore(*TEXT_OPTIONS, "sheetName", "sheetIndex", "range", "format")
    dataset.options.ignore("compression", "compressionCodec", "compressionLevel")


def table_arguments(activity: Activity, dataset: Linked) -> dict[str, Any]:
    """A `SqlTable`."""
    kinds = SQL_KINDS[::-1] if "postgres" in dataset.type.lower() else SQL_KINDS
    dataset.properties.ignore("schema", "structure")  # The database's own columns are what count.
    own = taken(dataset.options, "table", "tableName")
    own["schemaName"] = dataset.options.get("schema")
    return dataset.each_scoped(own) | {"service": service_arguments(activity, dataset, *kinds)}


def _location_type(dataset: Linked) -> str:
    kind = dataset.options.child("location").get("type", "")
    return str(kind).lower().removesuffix("location")
