"""The activities of a watched folder's sweeps. They belong to no run, so they are not steps."""

import time
from collections.abc import Callable
from typing import Any

from activities import blueprint
from activities.job import log
from shared.errors import LakefeedError
from shared.lake.finding import LONGEST_SLEEP_SECONDS
from shared.redaction import redact
from shared.runs.run_request import Trigger
from shared.scheduling import sweeps, watch
from shared.scheduling.readiness import watched_folder

Json = dict[str, Any]


def _activity(function: Callable[..., Json]) -> Callable[..., Json]:
    """Register `function`. On a failure it gives {}, so that no secret reaches the history."""

    @blueprint.function_name(function.__name__)
    @blueprint.activity_trigger("call")
    def activity(call: dict) -> dict:  # type: ignore[type-arg]  # The worker refuses dict[str, Any].
        try:
            return function(**call)
        except LakefeedError as error:
            log.warning("%s: can't sweep its folder: %s", call["pipeline"], redact(str(error)))
            return {}

    return function


@_activity
def list_due_files(pipeline: str, may_wait: bool) -> Json:
    """The files to run next, in lanes; or that the sweeps may end."""
    sweeps.begin(pipeline)
    if (folder := watched_folder(pipeline)) is None:
        return {"end": sweeps.may_end(pipeline)}
    found = watch.sweep(folder)
    if not found.due and found.wait and found.wait <= LONGEST_SLEEP_SECONDS:
        time.sleep(found.wait)
        found = watch.sweep(folder)
    if files := [each.model_dump() for each in found.due]:
        lanes = min(folder.runs_at_once, len(files))
        return {"lanes": [files[lane::lanes] for lane in range(lanes)]}
    if found.wait and may_wait:
        return {}
    return {"end": True} if sweeps.may_end(pipeline) else {"asked": True}


@_activity
def claim_due_file(pipeline: str, file: Json, trigger: Trigger) -> Json:
    """The orchestrator, id and request of the file's run, if it is still to run."""
    if (folder := watched_folder(pipeline)) is None:
        return {}
    if start := watch.claim(folder, watch.DueFile(**file), trigger):
        request = start.request.model_dump(mode="json")
        return {"uses": folder.pipeline.uses, "run_id": start.run_id, "request": request}
    return {}
