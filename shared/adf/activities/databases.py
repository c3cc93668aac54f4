"""The activities SqlServerStoredProcedure and Script."""

from typing import Any

from shared.adf.activity import Activity, compiles
from shared.adf.options import taken
from shared.adf.properties import Properties, expression_key
from shared.adf.services import SQL_KINDS, service_arguments
from shared.errors import PermanentError
from shared.graph.model import Node


@compiles("SqlServerStoredProcedure")
def stored_procedure(activity: Activity) -> Node:
    if not (name := activity.options.get("storedProcedureName")):
        raise PermanentError("it has no storedProcedureName.")
    parameters = activity.options.get("storedProcedureParameters", [])
    return activity.step(
        "adf_stored_procedure", service=_service(activity), procedure=name, parameters=parameters
    )


@compiles("Script")
def script(activity: Activity) -> Node:
    options, log = activity.options, activity.options.child("logSettings")
    options.ignore("scriptBlockExecutionTimeout")  # The policy's time-out still holds.
    destination = str(log.get("logDestination", "")).lower()
    if destination == "externalstore":
        raise PermanentError("the logDestination ExternalStore is not supported.")
    log.ignore("logLocationSettings")
    return activity.step(
        "adf_script",
        service=_service(activity),
        blocks=list(map(_block, options.children("scripts"))),
        keeps_logs=bool(destination),
    )


def _block(block: Properties) -> dict[str, Any]:
    given = taken(block, "text", "type")
    if expression_key(block.peek("parameters")):
        return given | taken(block, "parameters")
    names = "name", "value", "type", "direction", "size"
    return given | {"parameters": [taken(each, *names) for each in block.children("parameters")]}


def _service(activity: Activity) -> dict[str, Any]:
    return service_arguments(activity, activity.properties.child("linkedServiceName"), *SQL_KINDS)
