"""The HTTP routes that start and stop runs."""

import asyncio
from contextlib import suppress

import azure.functions as func
from azure.durable_functions import DurableOrchestrationClient as Client

from shared.errors import TransientError, UsageError
from shared.runs import ledger
from shared.runs.requests import checked_request, rerun_request
from shared.runs.run_request import RunRequest
from triggers.lost_runs import current_run
from triggers.starting import start_run
from triggers.web import json_body, json_response, pipeline_name, route


@route("POST", "pipelines/{name}/runs")
async def start_pipeline(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    name = pipeline_name(request)
    checked = await asyncio.to_thread(checked_request, name, json_body(request), "http")
    return await _accept(request, client, checked)


@route("POST", "runs/{id}/rerun")
async def rerun(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    body = json_body(request)
    if body.keys() - {"force"}:
        raise UsageError("A rerun keeps its run's parameters. To change one, start a new run.")
    run = await current_run(client, request.route_params["id"])
    checked = await asyncio.to_thread(rerun_request, run.id, force=body.get("force") is True)
    return await _accept(request, client, checked)


@route("POST", "runs/{id}/cancel")
async def cancel(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    """Not Durable's terminate, which would skip the run's clean-up and leave its lanes going."""
    run = await asyncio.to_thread(ledger.cancel_run, request.route_params["id"])
    return json_response(run.shown())


async def _accept(
    request: func.HttpRequest, client: Client, checked: RunRequest
) -> func.HttpResponse:
    run_id = await start_run(client, checked)
    # Its first activity records it too, but the caller may ask for it before that has run.
    # Of two reruns at once, this is where the second is refused.
    with suppress(TransientError):
        await asyncio.to_thread(ledger.record_run, run_id, checked, checked.parameters)
    response: func.HttpResponse = client.create_check_status_response(request, run_id)
    return response
