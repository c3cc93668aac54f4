"""The activities that look at a dataset or delete its files: GetMetadata, Validation and Delete."""

from typing import Any

from shared.adf.activity import Activity, compiles
from shared.adf.copying.arguments import source_arguments
from shared.adf.datasets import family_of, file_arguments, ignore_format, table_arguments
from shared.adf.expressions import references
from shared.adf.linked import Linked
from shared.adf.metadata import FIELDS, OF_CONTENTS, field_named
from shared.adf.options import taken
from shared.adf.properties import expression_key
from shared.adf.services import FILE_KINDS, service_arguments
from shared.errors import PermanentError
from shared.graph.model import Node


@compiles("GetMetadata")
def get_metadata(activity: Activity) -> Node:
    options, dataset = activity.options, activity.dataset(activity.options.child("dataset"))
    fields = options.get("fieldList", [])
    is_known = isinstance(fields, list) and references(fields).constant
    wanted = {field_named(_plain(each)) for each in fields} if is_known else set(FIELDS)
    if is_known and "created" in wanted:
        activity.warn("Lakefeed gives the time of a file's last change as `created`.")
    given = _located(activity, dataset)
    is_readable = "files" in given and dataset.type.lower() != "binary"
    if is_readable and wanted & OF_CONTENTS:
        given["source"] = source_arguments(activity, dataset, options)
        given["source"].pop("translator", None)
    else:
        options.ignore("formatSettings")
    return activity.step("adf_get_metadata", fields=fields, **given)


@compiles("Validation")
def validation(activity: Activity) -> Node:
    activity.has_policy = False
    given = _located(activity, activity.dataset(activity.options.child("dataset")))
    wanted = taken(activity.options, "timeout", "sleep", "minimumSize", "childItems")
    return activity.step("adf_validation", wanted=wanted, **given)


@compiles("Delete")
def delete(activity: Activity) -> Node:
    options, dataset = activity.options, activity.dataset(activity.options.child("dataset"))
    store = options.child("storeSettings")
    if store.peek("wildcardFolderPath"):
        raise PermanentError("ADF's Delete takes no wildcardFolderPath.")
    ignore_format(dataset)
    store.ignore("enablePartitionDiscovery", "partitionRootPath")
    files = {"recursive": False} | taken(options, "recursive")
    files |= file_arguments(activity, dataset, store)
    log, is_logged = options.child("logStorageSettings"), options.get("enableLogging", False)
    given = {}
    if is_logged is not False and "linkedServiceName" in log:
        service = service_arguments(activity, log.child("linkedServiceName"), *FILE_KINDS)
        given["log"] = {"service": service, "folderPath": log.get("path") or "deleteactivitylogs"}
    options.ignore("logStorageSettings")
    return activity.step(
        "adf_delete",
        files=files,
        dataset=dataset.name,
        is_older="location" not in dataset.options,
        is_logged=is_logged,
        **given,
    )


def _plain(value: Any) -> str:
    return str(value[key] if (key := expression_key(value)) else value)


def _located(activity: Activity, dataset: Linked) -> dict[str, Any]:
    if family_of(dataset) == "sql":
        return {"table": table_arguments(activity, dataset)}
    ignore_format(dataset)
    store = activity.options.child("storeSettings")
    store.ignore("enablePartitionDiscovery", "partitionRootPath")
    return {"files": file_arguments(activity, dataset, store)}
