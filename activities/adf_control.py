"""The steps of ADF's control activities, and of its mocks."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from azure.durable_functions import DurableOrchestrationClient as Client

from activities import blueprint
from activities.calls import Call
from activities.job import Job, Outcome
from activities.performing import perform
from activities.steps import Step, step, steps
from shared.adf.activities.control import START_PIPELINE
from shared.adf.declarations import as_type, type_of
from shared.adf.expressions import as_text
from shared.adf.expressions.values import kind_of
from shared.adf.parameters import options_of
from shared.adf.properties import ByName
from shared.adf.replacing import FAILURE
from shared.errors import PermanentError, UsageError
from shared.runs import ledger
from shared.runs.pipeline import GRAPH
from shared.runs.requests import checked_request
from shared.runs.run_request import RunRequest
from shared.runs.sealing import sealed, unsealed


@step
def adf_set_variable(
    job: Job, name: str, value: Any, type: str | None = None, converts: bool = False
) -> dict[str, Any]:
    """The interpreter sets the variable from this output."""
    kind = type_of({"type": type})
    if type and value is None and converts:
        value = kind()
    try:
        typed = as_type(value, kind) if type else value
        if not converts and kind_of(typed) != kind_of(value):
            raise UsageError(f"it must be {kind_of(typed)}, and is {kind_of(value)}")
    except UsageError as error:
        raise PermanentError(
            f"The value doesn't fit the variable {name}: {error}. "
            "Convert it with string(), int(), bool() or json()."
        ) from None
    return {"name": name, "value": typed}


@step
def adf_filter(job: Job, result: dict[str, Any]) -> dict[str, Any]:
    """Its condition is an expression, so the work was done as its arguments were evaluated."""
    return result


@step
def adf_fail(job: Job, message: Any, code: Any) -> Outcome:
    output = {"message": as_text(message), "errorCode": as_text(code)}
    return Outcome(error=output["message"].strip() or "It failed, with no message.", output=output)


@step
def adf_mock(job: Job, activity: str, given: dict[str, Any]) -> Any:
    mocks = options_of(ledger.run_parameters(job.run.id)).mocks
    output = unsealed(ByName(mocks.items())[activity])
    if isinstance(output, dict) and FAILURE in output:
        return adf_fail(job, message=output[FAILURE], code=output.get("errorCode", "Mocked"))
    return output


def adf_start_pipeline(
    job: Job,
    start: Callable[[str, RunRequest], None],
    pipeline: str,
    parameters: dict[str, Any],
    options: dict[str, Any],
    secure: bool,
) -> dict[str, Any]:
    """The run is no child of this one: it outlives it, and its failure is its own."""
    given = {name: sealed(value) if secure else value for name, value in parameters.items()}
    request = checked_request(pipeline, given | options, "pipeline")
    request.retry_seconds, request.backfill = job.run.retry_seconds, job.run.backfill
    run_id = ledger.guid_of(job.run.id, job.path)
    if ledger.find_run(run_id) is None:
        start(run_id, request)
        ledger.record_run(run_id, request, request.parameters)
    return {"pipelineName": pipeline, "pipelineRunId": run_id}


# Not `@step`: only a function with Durable's client can start an orchestration and leave it.
steps[START_PIPELINE] = Step(adf_start_pipeline, adf_start_pipeline, START_PIPELINE)


@blueprint.function_name(START_PIPELINE)
@blueprint.activity_trigger("call")
@blueprint.durable_client_input("client")
async def start_pipeline(call: dict, client: Client) -> dict:  # type: ignore[type-arg]
    loop = asyncio.get_running_loop()

    async def start_once(run_id: str, request: RunRequest) -> None:
        if (await client.get_status(run_id)).runtime_status is None:
            await client.start_new(GRAPH, run_id, request.model_dump(mode="json"))

    def start(run_id: str, request: RunRequest) -> None:
        asyncio.run_coroutine_threadsafe(start_once(run_id, request), loop).result()

    function = partial(adf_start_pipeline, start=start)
    reply = await asyncio.to_thread(perform, START_PIPELINE, function, True, Call(**call))
    return reply.payload()
