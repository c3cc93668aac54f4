"""What `lakefeed check` looks at. One failure doesn't hide the others."""

import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from local.functions import project_catalog
from local.known_settings import near_misses
from local.run_views import local_time
from local.step_checks import StepCheck, check_files, check_folder, step_checks
from local.stores_in_use import describe_stores
from shared import alerts, settings, stores
from shared.copy import connectors
from shared.copy.files.file_stores import noted_place
from shared.copy.files.listing import any_values
from shared.copy.model import Copy, Sink, Source, outside_a_run
from shared.copy.parameters import CopyParameters
from shared.copy.rest_plan import RestCopyParameters
from shared.copy.whole_files.binary import why_binary
from shared.documents import Documents
from shared.errors import LakefeedError, NotFoundError, PermanentError, UsageError
from shared.graph.placeholder_mistakes import refuse_other_syntax
from shared.lake import fixed_part, markers
from shared.lake.store_settings import store_names, store_settings
from shared.monitor.overview import overview
from shared.parameters import Parameters
from shared.redaction import redact
from shared.rest import client, links
from shared.rest.api import built_in as built_in_apis
from shared.rest.api import configured_names, named_api
from shared.runs.catalog import Catalog
from shared.runs.pipeline import Pipeline
from shared.samples.sql_objects import is_shipped
from shared.sql.inspection import check_database
from shared.sql.needs import SqlParameters
from shared.wording import count_of


class Finding(NamedTuple):
    subject: str
    result: Literal["ok", "failed", "doubtful", "not tried"]
    detail: str
    exit_status: int = 0


class _DoubtError(LakefeedError):
    """Worth a look, but it may be as it should."""


class _Probe(BaseModel):
    written_by: str = "lakefeed check"


def findings(*, alert: bool, built_in: bool) -> Iterator[Finding]:
    ready: dict[str, Parameters] = {}
    for name, problem in near_misses():
        yield Finding(f"Setting {name}", "failed", problem, 2)
    yield _try("Time zone", lambda: settings.time_zone().key)
    for name in filter(settings.get, ("RETRY_SECONDS", "RETENTION_DAYS")):
        yield _try(name, partial(_whole_number, name))
    try:
        known = project_catalog()
    except LakefeedError as error:
        known = Catalog()
        yield _failed("pipelines.toml", error)
    else:
        yield Finding("pipelines.toml", "ok", f"{count_of(len(known.pipelines), 'pipeline')}.")
    for name, problem in known.errors.items():
        yield Finding(f"Pipeline {name}", "failed", problem, 2)
    for name, pipeline in known.pipelines.items():
        yield _try(f"Pipeline {name}", partial(_validate, pipeline, ready))
    yield _try("Lake", _write_to_the_lake)
    yield _try("Tables", _write_to_a_table)
    for name in store_names():
        yield _try(f"Files {name}", partial(_list_store, name))
    if settings.is_set(markers.SETTING):
        yield _try(markers.SETTING, _find_marked_folders)
    yield from _databases(ready)
    yield from _copies(ready)
    yield from _steps(known, ready)
    yield from _apis(ready, built_in)
    yield _try("Alerts", lambda: ", ".join(alerts.check_alert_urls()) or "ALERT_URLS is not set.")
    if alert:
        yield _try("Test alert", _send_alert)


def _try(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", redact(check()))
    except _DoubtError as doubt:
        return Finding(subject, "doubtful", redact(str(doubt)))
    except LakefeedError as error:
        return _failed(subject, error)


def _failed(subject: str, error: LakefeedError) -> Finding:
    return Finding(subject, "failed", redact(str(error)), 2 if isinstance(error, UsageError) else 1)


def _whole_number(name: str) -> str:
    return str(settings.whole_number(name, 30))


def _validate(pipeline: Pipeline, ready: dict[str, Parameters]) -> str:
    model = pipeline.orchestrator.model
    for key, value in pipeline.params.items() if issubclass(model, CopyParameters) else ():
        refuse_other_syntax(key, value)
    if wanted := _only_lacks(model, pipeline):  # Its trigger, if it has one, gives them.
        return f"Each run must give {', '.join(wanted)}."
    ready[pipeline.name] = model.model_validate(pipeline.resolve({}))
    next_run = overview(pipeline).next_run
    return f"Next run: {local_time(next_run)}." if next_run else "Its parameters are valid."


def _only_lacks(model: type[Parameters], pipeline: Pipeline) -> list[str]:
    """The required parameters that it leaves to each run, if nothing else is wrong."""
    try:
        model.model_validate(pipeline.params)
    except ValidationError as error:
        if all(problem["type"] == "missing" for problem in error.errors()):
            return [str(problem["loc"][0]) for problem in error.errors()]
    return []


def _write_to_the_lake() -> str:
    lake, path = stores.lake(), f"lakefeed-staging/check-{uuid.uuid4().hex}"
    with lake.create(path) as file:
        file.write(b"check")
    with lake.open(path) as file:
        file.read()
    lake.delete(path)
    return f"Wrote, read and deleted a file. {describe_stores()}."


def _list_store(name: str) -> str:
    """It writes nothing, as the store may be someone else's."""
    location, names = store_settings(name).location, stores.file_store(name).names("")
    if names is None:
        raise _DoubtError(
            f"There is nothing at {location} yet. Check its folder, if it is a source."
        )
    return f"{location} holds {', '.join(names[:3]) or 'nothing'}{', …' if names[3:] else '.'}"


def _find_marked_folders() -> str:
    """A misspelt folder would leave the real one loading without markers."""
    addresses = [rule.label + fixed_part(rule.folder) for rule in markers.rules()]
    for address in addresses:
        lake, folder = noted_place(address.removeprefix("lake:"))
        lake.check_spelling(folder)
        if lake.names(folder) is None:
            raise _DoubtError(f"There is no folder {address} yet. Check its spelling.")
    return f"Files wait for their markers in {', '.join(addresses)}."


def _write_to_a_table() -> str:
    probes = Documents("check", _Probe)
    probes.update("probe", lambda _: _Probe())
    probes.update("probe", lambda _: None)
    return "Wrote, read and deleted an entity."


def _databases(ready: dict[str, Parameters]) -> Iterator[Finding]:
    for name, params in ready.items():
        if isinstance(params, SqlParameters):
            check = partial(check_database, params.database, params.sql_objects(), is_shipped)
            yield _try(f"SQL for {name}", check)


def _copies(ready: dict[str, Parameters]) -> Iterator[Finding]:
    for name, params in ready.items():
        if isinstance(params, CopyParameters):
            copy = outside_a_run(params, name)
            source = partial(_check_end, connectors.open_source, copy)
            target = partial(_check_end, connectors.open_sink, copy)
            if why_binary(dict(params), any_values):
                source = partial(check_files, dict(params), copy.placeholders)
                target = partial(check_folder, params.target, copy.placeholders)
            yield _try(f"Source of {name}", source)
            yield _try(f"Target of {name}", target)


def _check_end(connect: Callable[[Copy], Source | Sink], copy: Copy) -> str:
    return connect(copy).check()


def _steps(known: Catalog, ready: dict[str, Parameters]) -> Iterator[Finding]:
    for name, params in ready.items():
        pipeline, parameters = known.pipelines[name], params.model_dump(mode="json")
        if pipeline.steps and pipeline.orchestrator.graph:
            for each in step_checks(name, pipeline.orchestrator.graph(parameters), parameters):
                yield _try(each.subject, partial(_check_step, each))


def _check_step(step: StepCheck) -> str:
    try:
        return step.check()
    except PermanentError as error:
        is_absent = isinstance(error, NotFoundError) or not isinstance(error, UsageError)
        if step.may_come_later and is_absent:
            raise _DoubtError(f"{error} It may be there by the time the step runs.") from None
        raise


def _apis(ready: dict[str, Parameters], built_in: bool) -> Iterator[Finding]:
    names = sorted({*configured_names(), *(built_in_apis if built_in else ())})
    for name in names:
        copies = {
            n: p
            for n, p in ready.items()
            if isinstance(p, RestCopyParameters) and p.api.lower() == name
        }
        for pipeline, plan in copies.items():
            yield _try(f"API {name} for {pipeline}", partial(_read_first_page, pipeline, plan))
        if not copies:
            yield _try(f"API {name}", partial(_reach, name))
    if others := [name for name in built_in_apis if name not in names]:
        yield Finding("Built-in APIs", "not tried", f"{', '.join(others)}: add --built-in.")


def _read_first_page(pipeline: str, plan: RestCopyParameters) -> str:
    copy = outside_a_run(plan.as_copy(), pipeline)
    return connectors.open_source(copy).check()


def _reach(name: str) -> str:
    """With no path to ask for, a 404 is a fine response."""
    api = named_api(name)
    response = client.request_once(api, "GET", links.url_of(api, "", {}))
    if response.status in (401, 403, 407) or response.status >= 500:
        raise client.refusal(api, response)
    message = f"{response.endpoint} responds ({response.status})"
    if response.is_html and name not in built_in_apis:
        raise _DoubtError(
            f"{message} with {response.excerpt()}, not JSON. Check {api.setting}__URL, and try a "
            f"path: lakefeed preview api:{name}/PATH"
        )
    return f"{message}."


def _send_alert() -> str:
    deliveries = alerts.send_test()
    if failed := [each.trouble for each in deliveries if each.trouble]:
        raise PermanentError(" ".join(failed))
    return f"Sent to {', '.join(each.channel for each in deliveries)}."
