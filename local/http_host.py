"""The app's HTTP functions and Durable's endpoints as one WSGI app, for this computer only."""

import logging
import re
import traceback
from typing import Any
from wsgiref.types import WSGIApplication

import azure.functions as func
from werkzeug import Request, Response
from werkzeug.exceptions import Forbidden, HTTPException
from werkzeug.routing import Map, Rule
from werkzeug.utils import redirect

from local import durable_api
from local.host import Host
from shared.redaction import redact

MAX_BODY_BYTES = 10 * 1024 * 1024
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1)(:\d+)?", re.IGNORECASE)
_TERMINATE = re.compile(rf"{durable_api.PATH}/instances/([^/]+)/terminate")

log = logging.getLogger("lakefeed")


def http_app(host: Host) -> WSGIApplication:
    """As under `func start`, nothing asks for a key."""
    durable = durable_api.durable_api(host.scheduler, host.key, needs_key=False)
    triggers = host.triggers("httpTrigger")
    routes = Map([_rule(name, trigger) for name, trigger in triggers.items()], merge_slashes=False)

    def respond(request: Request) -> Any:
        _refuse_other_names(request)
        if request.path == "/":
            return redirect("/api/monitor")
        if request.path.startswith(durable_api.PATH):
            _refuse_other_sites(request)
            response = Response.from_app(durable, request.environ)
            if terminated := _TERMINATE.fullmatch(request.path):
                # A read ends the run in the ledger, which stops its lanes. Azure waits for one.
                read = func.HttpRequest("GET", "", route_params={"id": terminated[1]}, body=b"")
                host.invoke("get_run", read)
            return response
        name, route_params = routes.bind("").match(request.path, request.method)
        if triggers[name]["authLevel"] != func.AuthLevel.ANONYMOUS:
            _refuse_other_sites(request)
        return _invoke(host, name, request, dict(route_params))

    @Request.application
    def app(request: Request) -> Any:
        request.max_content_length = MAX_BODY_BYTES
        try:
            return respond(request)
        except HTTPException as refusal:
            return durable_api.json_reply({"error": refusal.description}, refusal.code or 500)
        except Exception:
            log.error("%s %s: %s", request.method, request.path, redact(traceback.format_exc()))
            message = "The function failed. Its error is in the server's log."
            return durable_api.json_reply({"error": message}, 500)

    return app


def _refuse_other_names(request: Request) -> None:
    """A site can point its own name at 127.0.0.1, and would then count as the same origin."""
    if not _LOOPBACK.fullmatch(request.host):
        raise Forbidden("This server answers only to localhost and 127.0.0.1.")


def _refuse_other_sites(request: Request) -> None:
    """A browser tells whose page is asking. A script sends neither header."""
    site = request.headers.get("Sec-Fetch-Site", "none")
    ours = request.host_url.rstrip("/")
    if site not in ("none", "same-origin") or request.origin not in (None, ours):
        raise Forbidden("A page from another site may not use this server.")


def _rule(name: str, trigger: dict[str, Any]) -> Rule:
    path = trigger["route"].replace("{", "<").replace("}", ">")
    methods = [str(method) for method in trigger["methods"]]
    return Rule(f"/api/{path}", methods=methods, endpoint=name, strict_slashes=False)


def _invoke(host: Host, name: str, request: Request, route_params: dict[str, str]) -> Response:
    http_request = func.HttpRequest(
        request.method,
        request.url,
        headers=dict(request.headers),
        params=request.args.to_dict(),
        route_params=route_params,
        body=request.get_data(),
    )
    response: func.HttpResponse = host.invoke(name, http_request)
    headers = dict(response.headers)
    return Response(response.get_body(), response.status_code, headers, _mimetype(response))


def _mimetype(response: func.HttpResponse) -> str | None:
    return None if "Content-Type" in response.headers else response.mimetype
