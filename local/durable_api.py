"""Durable's HTTP endpoints over the scheduler, with the real host's paths, codes and fields."""

import json
import uuid
from typing import Any
from wsgiref.types import WSGIApplication

from werkzeug import Request, Response
from werkzeug.exceptions import NotFound
from werkzeug.routing import Map, Rule

from local.instances import Instance
from local.scheduler import Scheduler
from shared.errors import ConflictError, PermanentError

PATH = "/runtime/webhooks/durabletask"
_ID_PLACEHOLDER = "INSTANCEID"


def durable_api(scheduler: Scheduler, key: str, *, needs_key: bool = True) -> WSGIApplication:
    """A WSGI app for the paths under PATH. Like the real one, it wants its key as `code`."""
    routes = Map(
        [
            Rule(f"{PATH}/orchestrators/<name>", methods=["POST"], endpoint=_start),
            Rule(f"{PATH}/orchestrators/<name>/<id>", methods=["POST"], endpoint=_start),
            Rule(f"{PATH}/instances/", methods=["GET"], endpoint=_list, strict_slashes=False),
            Rule(f"{PATH}/instances/<id>", methods=["GET"], endpoint=_status),
            Rule(f"{PATH}/instances/<id>", methods=["DELETE"], endpoint=_purge),
            Rule(f"{PATH}/instances/<id>/terminate", methods=["POST"], endpoint=_terminate),
            Rule(f"{PATH}/instances/<id>/<path:action>", methods=["POST"], endpoint=_refuse),
        ]
    )

    @Request.application
    def app(request: Request) -> Response:
        # The client's own requests can't carry a query, so theirs have the key before the path.
        path = request.path.removeprefix(f"/{key}")
        if needs_key and path == request.path and request.args.get("code") != key:
            return Response(status=401)
        try:
            endpoint, arguments = routes.bind("").match(path, request.method)
            response: Response = endpoint(scheduler, request, key, **arguments)
        except NotFound:
            return Response(status=404)
        return response

    return app


def client_binding(origin: str, key: str) -> str:
    """What the host passes to a function that has a Durable client."""
    return json.dumps(
        {
            "taskHubName": "lakefeed",
            "creationUrls": {},
            "managementUrls": _links(origin, _ID_PLACEHOLDER, key),
            "rpcBaseUrl": f"{origin}/{key}{PATH}/",
        }
    )


def _links(origin: str, id: str, key: str) -> dict[str, str]:
    base = f"{origin}{PATH}/instances/{id}"
    query = f"taskHub=lakefeed&connection=Storage&code={key}"
    return {
        "id": id,
        "statusQueryGetUri": f"{base}?{query}",
        "sendEventPostUri": f"{base}/raiseEvent/{{eventName}}?{query}",
        "terminatePostUri": f"{base}/terminate?reason={{text}}&{query}",
        "rewindPostUri": f"{base}/rewind?reason={{text}}&{query}",
        "purgeHistoryDeleteUri": f"{base}?{query}",
        "restartPostUri": f"{base}/restart?{query}",
        "suspendPostUri": f"{base}/suspend?reason={{text}}&{query}",
        "resumePostUri": f"{base}/resume?reason={{text}}&{query}",
    }


def _start(scheduler: Scheduler, request: Request, key: str, name: str, id: str = "") -> Response:
    id = id or uuid.uuid4().hex
    try:
        scheduler.start(name, id, json.loads(request.get_data() or "null"))
    except ConflictError as error:
        return json_reply({"Message": str(error)}, 409)
    except (PermanentError, ValueError) as error:
        message = "One or more of the arguments submitted is incorrect"
        return json_reply({"Message": message, "ExceptionMessage": str(error)}, 400)
    links = _links(request.host_url.rstrip("/"), id, key)
    return json_reply(links, 202, {"Location": links["statusQueryGetUri"], "Retry-After": "10"})


def _status(scheduler: Scheduler, request: Request, key: str, id: str) -> Response:
    instance = _instance(scheduler, id)
    if instance.ended.is_set():
        return json_reply(_describe(instance), 200)
    return json_reply(_describe(instance), 202, {"Location": request.url, "Retry-After": "5"})


def _list(scheduler: Scheduler, request: Request, key: str) -> Response:
    prefix = request.args.get("instanceIdPrefix", "")
    statuses = request.args.get("runtimeStatus", "").lower()
    instances = [each for each in list(scheduler.instances.values()) if each.id.startswith(prefix)]
    wanted = [each for each in instances if not statuses or each.status.lower() in statuses]
    return json_reply([_describe(each) for each in wanted[:100]], 200)  # The real one's first page.


def _terminate(scheduler: Scheduler, request: Request, key: str, id: str) -> Response:
    instance = _instance(scheduler, id)
    if instance.ended.is_set():
        return Response(status=410)
    scheduler.terminate(instance, request.args.get("reason", ""))
    return Response(status=202)


def _purge(scheduler: Scheduler, request: Request, key: str, id: str) -> Response:
    if scheduler.instances.pop(id, None) is None:
        raise NotFound
    return json_reply({"instancesDeleted": 1}, 200)


def _refuse(scheduler: Scheduler, request: Request, key: str, id: str, action: str) -> Response:
    return json_reply({"Message": f"The embedded host doesn't support Durable's {action}."}, 501)


def _instance(scheduler: Scheduler, id: str) -> Instance:
    if instance := scheduler.instances.get(id):
        return instance
    raise NotFound


def _describe(instance: Instance) -> dict[str, Any]:
    return {
        "name": instance.name,
        "instanceId": instance.id,
        "runtimeStatus": instance.status,
        "input": instance.input,
        "customStatus": instance.custom_status,
        "output": instance.output,
        "createdTime": f"{instance.created:%Y-%m-%dT%H:%M:%SZ}",
        "lastUpdatedTime": f"{instance.updated:%Y-%m-%dT%H:%M:%SZ}",
    }


def json_reply(value: Any, status: int, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(value), status, headers, mimetype="application/json")
