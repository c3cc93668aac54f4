"""A pipeline as `lakefeed list` and the monitor describe it."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, TypeAdapter

from shared import settings
from shared.errors import LakefeedError
from shared.redaction import redact, redact_json
from shared.runs.pipeline import Pipeline
from shared.runs.schedules import occurrences
from shared.scheduling import liveness, readiness
from shared.scheduling.folders import WatchedFolder
from shared.scheduling.liveness import Liveness
from shared.scheduling.pausing import paused


class Overview(BaseModel):
    name: str
    uses: str
    description: str = ""
    folder: str | None = None
    enabled: bool = True
    paused: datetime | None = None
    """Since when."""
    schedule: str | None = None
    next_run: datetime | None = None
    watch: str | None = None
    triggers: list[str] = []
    """A factory's, each in a few words."""
    passed_over: str | None = None
    """A sentence on the files in the watched folder that start no run."""
    parameters: dict[str, Any] = {"properties": {}, "required": []}
    """A JSON Schema, with the values from pipelines.toml as its defaults."""
    error: str | None = None
    """Why its triggers start nothing."""
    configured: list[str] = []
    """The parameters that pipelines.toml gives."""
    takes_date: bool = False
    liveness: Liveness | None = None
    """Only a running app can tell."""


def overviews(
    only: str | None = None, *, with_parameters: bool = True, with_liveness: bool = False
) -> list[Overview]:
    """Every pipeline by name, with those in error."""
    known, pauses = readiness.checked_catalog(only), _pauses()
    host = liveness.of_the_host() if with_liveness else None

    def describe(name: str) -> Overview:
        if pipeline := known.pipelines.get(name):
            found = overview(pipeline, pauses) if with_parameters else _outline(pipeline, pauses)
            found.liveness = host and liveness.of_pipeline(pipeline, name in pauses, host)
            return found
        return Overview(
            name=name,
            uses=name,
            folder=known.folders.get(name),
            paused=pauses.get(name),
            error=known.errors[name],
            liveness=host and Liveness(state="error", reason="Nothing starts until it is fixed."),
        )

    names = sorted(known.pipelines | known.errors)
    return [describe(name) for name in names if only in (None, name)]


def overview(pipeline: Pipeline, pauses: dict[str, datetime] | None = None) -> Overview:
    found = _outline(pipeline, _pauses() if pauses is None else pauses)
    model = pipeline.orchestrator.model
    schema = found.parameters = model.model_json_schema()
    fields = schema["properties"]
    by_lower_case = {name.lower(): name for name in fields}  # A factory's ignore letter case.
    for given, value in redact_json(pipeline.params).items():
        name = given if given in fields else by_lower_case.get(given.lower(), given)
        found.configured.append(name)
        if not (field := fields.get(name, {})).get("writeOnly"):
            field["default"] = _as_it_runs(model, name, value)
    schema["required"] = [n for n in schema.get("required", []) if n not in found.configured]
    return found


def _as_it_runs(model: type[BaseModel], name: str, value: Any) -> Any:
    """Such as "POST" for "post", and false for "no". A list or an object stays as written."""
    try:
        adapter = TypeAdapter(model.model_fields[name].rebuild_annotation())
        read = adapter.dump_python(adapter.validate_python(value), mode="json")
    except Exception:  # A validator may be the user's own code, and need the other fields.
        return value
    return value if isinstance(read, list | dict) else read


def _outline(pipeline: Pipeline, pauses: dict[str, datetime]) -> Overview:
    """Without its parameters, whose schema takes most of the time."""
    next_run = None
    if pipeline.schedule and pipeline.name not in pauses:
        next_run = next(occurrences(pipeline.schedule, settings.time_zone(), settings.now()), None)
    elif pipeline.name not in pauses:
        coming = (next(each.occurrences(settings.now()), None) for each in pipeline.timed_triggers)
        next_run = min(filter(None, coming), default=None)
    return Overview(
        name=pipeline.name,
        folder=pipeline.folder,
        triggers=[f"{each.name}: {each.summary}" for each in pipeline.triggers],
        uses=pipeline.uses,
        description=pipeline.description or pipeline.orchestrator.summary,
        enabled=pipeline.enabled,
        paused=pauses.get(pipeline.name),
        schedule=pipeline.schedule,
        next_run=next_run,
        watch=pipeline.watch,
        passed_over=_passed_over(pipeline),
        takes_date=pipeline.takes_date,
    )


def _pauses() -> dict[str, datetime]:
    try:
        return paused()
    except LakefeedError:  # The pipelines are still worth listing when storage doesn't respond.
        return {}


def _passed_over(pipeline: Pipeline) -> str | None:
    try:
        return WatchedFolder.of(pipeline).passed_over() if pipeline.watch else None
    except LakefeedError as error:
        return f"Can't count the files passed over: {redact(str(error))}"
