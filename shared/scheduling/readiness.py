"""Which pipelines a trigger may start.

A trigger claims its file or occurrence before the run begins. So a pipeline that could only fail
is put in error first, and what it would have claimed waits until it is fixed.
"""

from itertools import islice

from pydantic import ValidationError

from shared import settings
from shared.errors import LakefeedError, UsageError
from shared.lake import markers
from shared.redaction import redact
from shared.runs import catalog
from shared.runs.catalog import Catalog
from shared.runs.pipeline import Pipeline
from shared.runs.schedules import occurrences
from shared.scheduling.folders import WatchedFolder
from shared.scheduling.pausing import paused
from shared.scheduling.triggered import folders_of


def checked_catalog(only: str | None = None) -> Catalog:
    """The catalog, in which a pipeline with wrong parameters is in error too.

    Given `only`, no other is checked.
    """
    known = catalog.read()
    for name, pipeline in list(known.pipelines.items()):
        if only in (None, name) and (error := _error_of(pipeline)):
            known.errors[name], known.folders[name] = error, pipeline.folder
            del known.pipelines[name]
    known.errors = {name: redact(known.errors[name]) for name in sorted(known.errors)}
    return known


def for_triggers() -> Catalog:
    """The checked catalog, in which a paused pipeline has no triggers."""
    known = checked_catalog()
    for name in paused():
        known.scheduled.discard(name)
        if pipeline := known.pipelines.get(name):
            pipeline.schedule = pipeline.watch = None
            pipeline.triggers = []
    return known


def if_ready(name: str) -> Pipeline | None:
    """The pipeline as it is defined now, unless it is paused, in error or gone."""
    pipeline = catalog.pipelines().get(name)
    return None if pipeline is None or _error_of(pipeline) or name in paused() else pipeline


def watched_folder(name: str) -> WatchedFolder | None:
    """By the name that its sweeps have, unless it is paused or gone."""
    for pipeline in catalog.pipelines().values():
        keys = (catalog.trigger_key(pipeline.name, each.name) for each in pipeline.file_triggers)
        if name in (pipeline.name, *keys) and pipeline.name not in paused():
            return next((each for each in folders_of(pipeline) if each.name == name), None)
    return None


def _error_of(pipeline: Pipeline) -> str | None:
    try:
        pipeline.check()
        _check_triggers(pipeline)
        if pipeline.schedule:
            _check_scheduled(pipeline, pipeline.schedule)
        if pipeline.watch or pipeline.file_triggers:
            markers.rules()  # Its sweeps would fail on a mistake, and tell no one.
        if pipeline.watch:
            WatchedFolder.of(pipeline)  # Its parameters must agree with the folder.
        if not (pipeline.schedule or pipeline.watch):
            _check_given_parameters(pipeline)
    except LakefeedError as error:
        return str(error)
    except Exception as error:  # The model and its validators may be the user's own code.
        return f"The parameters of {pipeline.name} can't be checked: {error!r}"
    return None


def _check_triggers(pipeline: Pipeline) -> None:
    for timed in pipeline.timed_triggers:
        for moment in islice(timed.occurrences(settings.now()), 1):
            pipeline.resolve(timed.parameters(moment))


def _check_scheduled(pipeline: Pipeline, schedule: str) -> None:
    pipeline.resolve({"run_date": settings.today()} if pipeline.takes_date else {})
    if not next(occurrences(schedule, settings.time_zone(), settings.now()), None):
        raise UsageError(f"The schedule {schedule!r} never comes. Check its day and month.")


def _check_given_parameters(pipeline: Pipeline) -> None:
    """Each run may give the rest, so only a mistake in what the entry gives is an error."""
    try:
        pipeline.orchestrator.model.model_validate(pipeline.params)
    except ValidationError as error:
        if any(fault["loc"] and fault["loc"][0] in pipeline.params for fault in error.errors()):
            pipeline.resolve({})  # Raises, naming each mistake.
