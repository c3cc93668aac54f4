"""The sub-orchestrations: a loop's lanes, and parallel branches.

A sliding window on `task_any` would be fairer than lanes, but the real host can hand its results
to the wrong tasks. Lanes need only `task_all`.
"""

from typing import Any

from azure.durable_functions import DurableOrchestrationContext as Context
from pydantic_core import to_jsonable_python

from activities.calls import Call, Reply
from activities.steps import steps
from orchestrators import blueprint
from orchestrators.frame import run_group
from orchestrators.retries import LONGEST_BACKOFF_SECONDS, Flow, call_step, sleep
from orchestrators.scope import Branch, Lane, Scope, in_lanes
from shared.errors import PermanentError, message_of
from shared.runs.ledger.model import position

# Replay costs the square of a history's length, so a lane continues as new this often.
TURNS_PER_GENERATION = 5


@blueprint.orchestration_trigger("context")
def for_each_lane(context: Context) -> Flow[Any]:
    """Returns how many of its items failed or, for a named step, its last reply."""
    lane = Lane.model_validate(context.get_input())
    for _ in range(1 if steps[lane.step].is_group else TURNS_PER_GENERATION):
        reply = yield from _take_turn(context, lane)
        if lane.index >= lane.count:
            return reply.payload() if lane.call.step else lane.failed
        if lane.parts:  # Their lanes will fill a history.
            break
    lane.call.item = None
    context.continue_as_new(lane.payload())
    return None


def _take_turn(context: Context, lane: Lane) -> Flow[Reply]:
    call = lane.call
    if parts := lane.parts:
        shape = {"loop": parts.loop, "count": parts.count, "stride": parts.concurrency}
        yield from in_lanes(context, Lane(step=parts.function, call=Call(run=call.run), **shape))
    call.item = None if call.step else position(lane.loop, lane.index)
    # In an outage, a thousand items must not each wait their hour.
    budget = call.run.retry_seconds * 0.25**lane.given_up_in_a_row
    if steps[lane.step].is_group:
        reply = yield from _through_the_body(context, lane, budget)
    else:
        reply = yield from call_step(context, lane.step, call, budget)
    call.continuing, lane.parts = reply.state == "more", reply.parts
    if reply.state == "stopped":
        lane.index = lane.count
    elif reply.state in ("retry", "failed"):
        lane.given_up_in_a_row += reply.state == "retry"
        lane.failed += 1
        lane.index += lane.stride
    else:
        lane.given_up_in_a_row = 0
        lane.index += lane.stride if reply.state == "done" else 0
        wait = reply.wait or (1 if reply.state == "advanced" else 0)
        if wait and lane.index < lane.count:
            yield from sleep(context, min(wait, max(budget, LONGEST_BACKOFF_SECONDS)))
    return reply


def _through_the_body(context: Context, lane: Lane, budget: float) -> Flow[Reply]:
    run = lane.call.run.model_copy(update={"retry_seconds": int(budget)})
    scope = Scope(context, run, run_group, upstream=lane.upstream)
    try:
        _, ended = yield from scope.group(
            lane.call.item or "", steps[lane.step], lane.call.arguments
        )
    except PermanentError:
        ended = {"failed": True, "is_fine": False}
    if lane.stops_at_failure and not ended["is_fine"]:  # Rejected rows will be loaded again too.
        lane.index = lane.count
    return Reply(state=scope.cut_short or ("failed" if ended["failed"] else "done"))


@blueprint.orchestration_trigger("context")
def branch(context: Context) -> Flow[dict[str, Any]]:
    given = Branch.model_validate(context.get_input())
    place = given.place
    scope = Scope(context, given.run, run_group, place.scope, place.upstream)
    scope.last = place.after
    value = error = None
    try:
        value = yield from scope.perform(given.operation.model_copy(update={"name": place.name}))
    except Exception as failure:
        error = message_of(failure)
    end = {"value": value, "error": error, "upstream": scope.upstream, "last": scope.last}
    return to_jsonable_python(end)  # type: ignore[no-any-return]
