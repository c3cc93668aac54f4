"""The HTTP routes that act on a pipeline: pause, resume, backfill and its watermarks."""

import asyncio

import azure.functions as func
from azure.durable_functions import DurableOrchestrationClient as Client
from pydantic import BaseModel

from shared.monitor.watermarks import WatermarkChange, change_watermarks, watermarks_of
from shared.parameters import validate
from shared.scheduling import readiness
from shared.scheduling.backfill import BackfillRequest, plan_backfill
from shared.scheduling.pausing import set_paused
from triggers.blobs import sweep
from triggers.starting import start_once
from triggers.web import json_body, json_response, pipeline_name, query, route


class WatermarksQuery(BaseModel, extra="forbid"):
    step: str | None = None


@route("POST", "pipelines/{name}/pause")
async def pause_pipeline(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    return json_response(await asyncio.to_thread(set_paused, pipeline_name(request), True))


@route("POST", "pipelines/{name}/resume")
async def resume_pipeline(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    name = pipeline_name(request)
    told = await asyncio.to_thread(set_paused, name, False)
    if pipeline := await asyncio.to_thread(readiness.if_ready, str(told["pipeline"])):
        await sweep(client, pipeline)
    return json_response(told)


@route("POST", "pipelines/{name}/backfill")
async def start_backfill(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    asked = validate(BackfillRequest, json_body(request), "Wrong backfill")
    plan, told = await asyncio.to_thread(plan_backfill, pipeline_name(request), asked)
    if asked.dry_run or not plan.dates:
        return json_response(told)
    await start_once(client, "backfill_dates", plan.id, plan.model_dump(mode="json"))
    return json_response(told, 202)


@route("GET", "pipelines/{name}/watermarks")
async def get_watermarks(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    name, step = pipeline_name(request), query(request, WatermarksQuery).step
    return json_response({"watermarks": await asyncio.to_thread(watermarks_of, name, step)})


@route("POST", "pipelines/{name}/watermarks")
async def move_watermarks(request: func.HttpRequest, client: Client) -> func.HttpResponse:
    change = validate(WatermarkChange, json_body(request), "Wrong change of watermark")
    moved = await asyncio.to_thread(change_watermarks, pipeline_name(request), change)
    return json_response({"watermarks": moved})
