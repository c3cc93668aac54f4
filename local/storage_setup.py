"""The storage half of `lakefeed init`. A container that it leaves out is made by its first file."""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from pydantic import TypeAdapter

from local.functions import load_functions
from local.terminal import say
from shared import stores
from shared.copy.rest_plan import RestCopyParameters
from shared.data.json_values import strings_in
from shared.lake import LakePath
from shared.runs import ledger
from shared.runs.pipeline import Pipeline
from shared.scheduling import readiness


def create_storage() -> None:
    load_functions()
    enabled = (each for each in readiness.checked_catalog().pipelines.values() if each.enabled)
    containers = sorted({name for pipeline in enabled for name in _containers(pipeline)})
    for container in containers:
        stores.lake().create_container(container)
    say(f"Containers: {', '.join(containers) or 'none'}")
    tables = [ledger.RUNS_TABLE, ledger.ITEMS_TABLE, stores.STATE_TABLE]
    for table in tables:
        stores.tables().create(table)
    say(f"Tables: {', '.join(tables)}")


def _containers(pipeline: Pipeline) -> Iterator[str]:
    for path in strings_in(list(_lake_paths(pipeline))):
        with suppress(ValueError):  # It is in another store, or a placeholder names it.
            yield TypeAdapter(LakePath).validate_python(path).partition("/")[0]


def _lake_paths(pipeline: Pipeline) -> Iterator[str | None]:
    """The folders that it watches, and the paths in its parameters and its steps."""
    model = pipeline.orchestrator.model
    params = {name: field.default for name, field in model.model_fields.items()} | pipeline.params
    yield from [pipeline.watch, *(trigger.folder for trigger in pipeline.file_triggers)]
    for name, field in model.model_fields.items():
        if get_args(LakePath)[1] in field.metadata:
            yield params[name]
    if issubclass(model, RestCopyParameters):
        yield params["target"]
    for text in strings_in([params, pipeline.steps]):
        if text.startswith("lake:"):
            yield text.removeprefix("lake:")
