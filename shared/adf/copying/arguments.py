"""A source's or a sink's properties, with its dataset's, as a step's arguments: see `spec`.

What is not read here makes the pipeline not runnable.
"""

import re
from typing import Any

from shared.adf.activity import Activity
from shared.adf.arguments import resolved
from shared.adf.copying.entity_filter import entity_filter
from shared.adf.copying.pagination import rules_of
from shared.adf.copying.spec import FileFormat
from shared.adf.copying.sql import PARTITION_MARK
from shared.adf.datasets import (
    FORMAT_TYPES,
    TEXT_OPTIONS,
    family_of,
    file_arguments,
    table_arguments,
)
from shared.adf.expressions import Context, references
from shared.adf.linked import Linked
from shared.adf.options import AdfOptions, taken
from shared.adf.properties import Properties, expression_key
from shared.adf.services import service_arguments
from shared.errors import PermanentError
from shared.parameters import validate

_OF_REQUESTS = ("requestMethod", "requestBody", "additionalHeaders")
_OTHER_PARTITION_MARK = re.compile(r"(?i)\?(Adf|Df)\w*Partition\w*")
_OLDER_FORMATS = {"textformat": "DelimitedText", "jsonformat": "Json", "parquetformat": "Parquet"}
_OLDER_TEXT = {"quoteChar": "", "escapeChar": "", "nullValue": "\\N", "treatEmptyAsNull": True}
_KEEPS_NAME = ("preserveZipFileNameAsFolder", "preserveCompressionFileNameAsFolder")


def source_arguments(activity: Activity, dataset: Linked, source: Properties) -> dict[str, Any]:
    """A `CopySource`. An older JSON dataset adds a `translator`."""
    source.ignore("type", "sourceRetryCount", "sourceRetryWait", "queryTimeout")
    source.ignore("httpRequestTimeout")
    family, store = family_of(dataset), source.child("storeSettings")
    given = taken(store, "additionalColumns") | taken(source, "additionalColumns")
    dataset.properties.ignore("schema")  # ADF reads the columns from the data.
    if structure := dataset.properties.get("structure"):
        given["structure"] = dataset.scoped(structure)
    if family == "sql":
        return given | {"sql": _sql_reading(activity, dataset, source)}
    if family == "table":
        options = taken(source, "azureTableSourceQuery", "azureTableSourceIgnoreTableNotFound")
        if isinstance(query := _written_out(options.get("azureTableSourceQuery")), str):
            entity_filter(query)
        return given | {"table": _table(activity, dataset) | options}
    if family == "rest":
        request = _request(activity, dataset, source, "paginationRules", "requestInterval")
        return given | {"request": request | {"isRest": True}, "format": {"type": "Json"}}
    given |= _older_json(dataset) | {"format": _format(dataset, source)}
    if family == "http":
        store.ignore("type", "requestTimeout", "recursive", "enablePartitionDiscovery")
        return given | {"request": _request(activity, dataset, store)}
    names = "deleteFilesAfterCompletion", "enablePartitionDiscovery", "partitionRootPath"
    files = file_arguments(activity, dataset, store) | taken(source, "recursive")
    return given | taken(store, *names) | {"files": files}


def sink_arguments(activity: Activity, dataset: Linked, sink: Properties) -> dict[str, Any]:
    """A `CopySink`."""
    sink.ignore("type", "sinkRetryCount", "sinkRetryWait")
    dataset.properties.ignore("schema", "structure")
    family = family_of(dataset)
    if family == "sql":
        return {"sql": _sql_writing(activity, dataset, sink)}
    if family == "table":
        keys = "azureTableDefaultPartitionKeyValue", "azureTablePartitionKeyName"
        options = taken(sink, *keys, "azureTableRowKeyName", "azureTableInsertType")
        if not options.get("azureTableRowKeyName"):
            activity.warn("its table sink has no row key, so each run adds all its rows again.")
        return {"table": _table(activity, dataset) | options}
    if family == "rest":
        return {"request": _rest_writing(activity, dataset, sink)}
    if family != "files" or dataset.type.lower() == "excel":
        raise PermanentError(f"the dataset type {dataset.type} is not supported as a sink.")
    store = sink.child("storeSettings")
    store.ignore("type", "operationTimeout", "useTempFileRename")
    sink.ignore("enableAdlsSingleFileParallel")
    if sink.peek("blobWriterOverwriteFiles") is True:
        sink.ignore("blobWriterOverwriteFiles")
    given = taken(sink, "copyBehavior") | taken(store, "copyBehavior")
    return given | {"files": file_arguments(activity, dataset), "format": _format(dataset, sink)}


def check_written_out(model: type[AdfOptions], given: Any, what: str) -> None:
    """Refuse now what the step would refuse, as far as no expression hides it."""
    if isinstance(given, dict) and (known := _written_out(given)) is not None:
        validate(model, known, f"its {what} is not supported")


def _written_out(value: Any) -> Any:
    """Without the members that hold an expression."""
    if references(value).constant and not isinstance(value, dict):
        return resolved(value, Context())
    if not isinstance(value, dict) or expression_key(value):
        return None
    return {name: known for name, v in value.items() if (known := _written_out(v)) is not None}


def _table(activity: Activity, dataset: Linked) -> dict[str, Any]:
    service = service_arguments(activity, dataset, "storage")
    return dataset.each_scoped(taken(dataset.options, "tableName")) | {"service": service}


def _request(activity: Activity, dataset: Linked, source: Properties, *more: str) -> dict[str, Any]:
    """Older datasets hold what newer sources do."""
    own = taken(dataset.options, "relativeUrl", *_OF_REQUESTS, *more)
    own |= taken(dataset.options.child("location"), "relativeUrl")
    given = taken(source, *_OF_REQUESTS, *more)
    if rules := _written_out((own | given).get("paginationRules")):
        if not isinstance(rules, dict):
            raise PermanentError("paginationRules must be an object.")
        rules_of({name: str(value) for name, value in rules.items()})
    return (
        dataset.each_scoped(own) | given | {"service": service_arguments(activity, dataset, "api")}
    )


def _rest_writing(activity: Activity, dataset: Linked, sink: Properties) -> dict[str, Any]:
    sink.ignore("httpRequestTimeout")
    dataset.options.ignore("paginationRules")  # Only a source follows them.
    given = taken(sink, "requestMethod", "additionalHeaders", "httpCompressionType")
    given |= taken(sink, "writeBatchSize") | {"intervalMilliseconds": sink.get("requestInterval")}
    own = dataset.each_scoped(taken(dataset.options, "relativeUrl", "additionalHeaders"))
    return own | given | {"service": service_arguments(activity, dataset, "api")}


def _format(dataset: Linked, end: Properties) -> dict[str, Any]:
    options = dataset.options
    kind = next((name for name in FORMAT_TYPES if name.lower() == dataset.type.lower()), None)
    if kind:
        own = taken(options, *TEXT_OPTIONS, "sheetName", "sheetIndex", "range")
        if "compressionCodec" in options:
            name = "compressionCodec" if kind == "Parquet" else "compression"
            own[name] = options.get("compressionCodec")
        given: dict[str, Any] = {"type": kind}
    else:
        given, own = _older_format(options.child("format"))
        given["isOlder"] = True
    options.ignore("compressionLevel")
    compression = options.child("compression")
    compression.ignore("level")
    if "type" in compression:
        own["compression"] = compression.get("type")
    settings = _format_settings(end)
    check_written_out(FileFormat, given | own | settings, "format")
    return given | dataset.each_scoped(own) | settings


def _older_format(given: Properties) -> tuple[dict[str, Any], dict[str, Any]]:
    kind = str(given.get("type", ""))
    if kind and kind.lower() not in _OLDER_FORMATS:
        raise PermanentError(f"the format {kind} is not supported.")
    if given.peek("nestingSeparator") == ".":
        given.ignore("nestingSeparator")
    own = taken(given, *TEXT_OPTIONS, "treatEmptyAsNull", "skipLineCount", "filePattern")
    return {"type": _OLDER_FORMATS.get(kind.lower(), "Binary"), **_OLDER_TEXT}, own


def _older_json(dataset: Linked) -> dict[str, Any]:
    given = dataset.options.child("format")
    paths, collection = given.get("jsonPathDefinition") or {}, given.get("jsonNodeReference")
    if not (paths or collection):
        return {}
    if not isinstance(paths, dict) or expression_key(paths):
        raise PermanentError("jsonPathDefinition must be written out as an object.")
    mappings = [{"source": {"path": path}, "sink": {"name": n}} for n, path in paths.items()]
    return {"translator": dataset.scoped({"mappings": mappings, "collectionReference": collection})}


def _format_settings(end: Properties) -> dict[str, Any]:
    """The older sources and sinks have a few of their own."""
    settings = end.child("formatSettings")
    settings.ignore("type")
    names = "skipLineCount", "quoteAllText", "fileExtension", "maxRowsPerFile", "fileNamePrefix"
    given = taken(settings, *names, "filePattern") | taken(end, "treatEmptyAsNull")
    archive = settings.child("compressionProperties")
    archive.ignore("type")
    older = {"skipHeaderLineCount": "skipLineCount", "blobWriterAddHeader": "firstRowAsHeader"}
    given |= {older[name]: value for name, value in taken(end, *older).items()}
    return given | {"keepsArchiveName": next(iter(taken(archive, *_KEEPS_NAME).values()), None)}


def _sql_reading(activity: Activity, dataset: Linked, source: Properties) -> dict[str, Any]:
    """A `SqlReading`, for a Copy or a Lookup."""
    source.ignore("isolationLevel", "partitionOption")
    # Partitions only share the reading out. Their bounds leave out no row.
    partitions = source.child("partitionSettings")
    partitions.ignore("partitionColumnName", "partitionUpperBound", "partitionLowerBound")
    query = next(iter(taken(source, "sqlReaderQuery", "query").values()), None)
    if found := _OTHER_PARTITION_MARK.search(PARTITION_MARK.sub("", str(query))):
        activity.unsupported(f"the placeholder {found[0]} is not supported.")
    return {
        "dataset": table_arguments(activity, dataset),
        "query": query,
        "procedure": source.get("sqlReaderStoredProcedureName"),
        "parameters": source.get("storedProcedureParameters"),
    }


def _sql_writing(activity: Activity, dataset: Linked, sink: Properties) -> dict[str, Any]:
    """A `SqlWriting`."""
    sink.ignore("sqlWriterUseTableLock")
    upsert = sink.child("upsertSettings")
    upsert.ignore("useTempDB", "interimSchemaName")
    return {
        "dataset": table_arguments(activity, dataset),
        "writeBehavior": next(iter(taken(sink, "writeBehavior", "writeMethod").values()), None),
        "procedure": sink.get("sqlWriterStoredProcedureName"),
        "tableType": sink.get("sqlWriterTableType"),
        "procedureParameters": sink.get("storedProcedureParameters"),
        **taken(sink, "tableOption", "preCopyScript", "storedProcedureTableTypeParameterName"),
        **taken(upsert, "keys"),
    }
