"""The HTTP routes that describe pipelines."""

import asyncio

import azure.functions as func
from azure.durable_functions import DurableOrchestrationClient as Client
from pydantic import BaseModel, Field

from shared import settings
from shared.monitor import history
from shared.monitor.overview import overview, overviews
from shared.monitor.pipeline_page import CHARTED_RUNS, overview_of, pipeline_page
from shared.parameters import validate
from shared.runs import catalog
from shared.runs.ledger import RunRecord
from triggers.lost_runs import up_to_date
from triggers.web import json_body, json_response, pipeline_name, query, route


class PipelinesQuery(BaseModel, extra="forbid"):
    brief: bool = False


class RecentRunsRequest(BaseModel, extra="forbid"):
    pipelines: list[str] = Field(max_length=100)


@route("GET", "pipelines")
async def get_pipelines(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    brief = query(request, PipelinesQuery).brief
    found = await asyncio.to_thread(overviews, with_parameters=not brief, with_liveness=True)
    pipelines = [each.model_dump(exclude={"parameters"} if brief else None) for each in found]
    if not brief:
        recent = await asyncio.gather(*(_recent(client, each.name) for each in found))
        shown = await asyncio.to_thread(list, map(history.listed, recent))
        pipelines = [each | {"recent": runs} for each, runs in zip(pipelines, shown, strict=True)]
    return json_response({"time_zone": settings.time_zone().key, "pipelines": pipelines})


@route("POST", "recent-runs")
async def get_recent_runs(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    """A POST, as a screenful of long names is more than Azure takes in an address."""
    names = validate(RecentRunsRequest, json_body(request), "Wrong request").pipelines
    recent = await asyncio.gather(*(_recent(client, name) for name in names))
    shown = await asyncio.to_thread(list, map(history.in_brief, recent))
    return json_response(dict(zip(names, shown, strict=True)))


@route("GET", "pipelines/{name}")
async def get_pipeline(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    pipeline = await asyncio.to_thread(catalog.pipeline, pipeline_name(request))
    return json_response(await asyncio.to_thread(overview, pipeline))


@route("GET", "pipelines/{name}/page")
async def get_pipeline_page(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    about = await asyncio.to_thread(overview_of, pipeline_name(request))
    runs = await _recent(client, about.name, CHARTED_RUNS)
    return json_response(await asyncio.to_thread(pipeline_page, about, runs))


async def _recent(client: Client, name: str, count: int = history.RECENT_RUNS) -> list[RunRecord]:
    runs = await asyncio.to_thread(history.recent_runs, name, count)
    return [await up_to_date(client, run) for run in runs]
