"""The HTTP routes that read the ledger."""

import asyncio

import azure.functions as func
from azure.durable_functions import DurableOrchestrationClient as Client
from pydantic import BaseModel, NonNegativeInt

from shared.monitor.history import listed
from shared.monitor.levels import LevelsQuery
from shared.monitor.pages import ItemsQuery, RunsQuery, page_of_runs, with_live_counts
from shared.monitor.rerun_plan import rerun_plan
from shared.monitor.run_json import run_details, whole_run
from shared.monitor.run_page import run_page
from shared.runs import ledger
from shared.runs.ledger import Item
from triggers.lost_runs import current_run, up_to_date
from triggers.web import json_response, query, route


class PreviewQuery(BaseModel, extra="forbid"):
    file: NonNegativeInt = 0


@route("GET", "runs")
async def get_runs(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    wanted = query(request, RunsQuery)
    page, cursor = await asyncio.to_thread(page_of_runs, wanted)
    current = await asyncio.gather(*(up_to_date(client, run) for run in page))
    kept = [run for run in current if wanted.status in (None, run.status)]
    runs = await asyncio.to_thread(list, map(with_live_counts, kept))
    return json_response({"runs": await asyncio.to_thread(listed, runs), "next": cursor})


@route("GET", "runs/{id}")
async def get_run(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    run = await current_run(client, request.route_params["id"])
    return json_response(await asyncio.to_thread(run_details, run, query(request, ItemsQuery)))


@route("GET", "runs/{id}/steps")
async def get_steps(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    run = await current_run(client, request.route_params["id"])
    return json_response(await asyncio.to_thread(whole_run, run))


@route("GET", "runs/{id}/graph")
async def get_run_graph(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    run = await current_run(client, request.route_params["id"])
    return json_response(await asyncio.to_thread(run_page, run, query(request, LevelsQuery)))


@route("GET", "runs/{id}/rerun")
async def get_rerun_plan(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    run = await current_run(client, request.route_params["id"])
    return json_response(await asyncio.to_thread(rerun_plan, run.id))


@route("GET", "runs/{id}/items/{position}/preview")
async def get_preview(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    from shared.monitor.item_rows import written_rows

    item, number = await _item(request), query(request, PreviewQuery).file
    run = await asyncio.to_thread(ledger.get_run, request.route_params["id"])
    return json_response(await asyncio.to_thread(written_rows, run, item, number))


@route("GET", "runs/{id}/items/{position}/rejects")
async def get_rejects(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    from shared.monitor.item_rows import rejected_rows

    return json_response(await asyncio.to_thread(rejected_rows, await _item(request)))


@route("GET", "runs/{id}/weather")
async def get_weather_chart(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    from shared.samples.weather.chart import weather_chart

    run = await asyncio.to_thread(ledger.get_run, request.route_params["id"])
    return json_response(await asyncio.to_thread(weather_chart, run.id))


async def _item(request: func.HttpRequest) -> Item:
    names = request.route_params
    return await asyncio.to_thread(ledger.get_item, names["id"], names["position"])
