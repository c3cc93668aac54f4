"""A pipeline whose steps each test writes."""

from types import SimpleNamespace
from typing import Any

import pytest

from activities.job import Job
from activities.steps import step
from local.host import embedded_host
from orchestrators.frame import Run, pipeline
from shared.errors import PermanentError
from shared.runs.requests import checked_request, rerun_request
from tests.steps.support import Anything


@pytest.fixture
def app(extended_app, request):  # noqa: C901
    """`app.run(steps)` runs `steps(run, app)` as a pipeline; `app.child` is the child's steps.

    `app.do` is a step that logs its `what` in `app.done`, unless `app.broken` holds it.
    """
    if "storage" in request.fixturenames:
        request.getfixturevalue("storage")
    app = SimpleNamespace(done=[], broken=set(), behave={}, keys="abc")

    @step
    def do(job: Job, what: str, key: str = "", value: Any = None) -> Any:
        name = f"{what} {key}".strip()
        if name in app.broken:
            raise PermanentError(f"Can't {name}.")
        result = app.behave.get(name, lambda job: value)(job)
        app.done.append(name)
        return result

    @step
    def keys(job: Job) -> int:
        return job.add_items((key, {"key": key}) for key in app.keys)

    @step(reuse=False)
    def look(job: Job) -> Any:
        return app.seen

    @step
    def export(run: Run, key: str):
        yield from run.call(do.options(name="copy"), what="copy", key=key)
        yield from run.call(do.options(name="check"), what="check", key=key)
        return {"key": key}

    @step
    def each_pair(run: Run, key: str):
        yield from run.for_each((yield from run.list(keys)), do, 2, what=key)

    @pipeline
    def parent(run: Run, params: Anything):
        return app.steps(run)

    @pipeline
    def child(run: Run, params: Anything):
        return app.child(run)

    def start(steps, **parameters):
        app.steps = steps
        return app.host.run(checked_request("parent", parameters, "manual"))

    def rerun(run, **options):
        app.broken, app.done = set(), []
        return app.host.run(rerun_request(run.id, **options))

    vars(app).update(do=do, list=keys, look=look, export=export, each_pair=each_pair)
    app.run, app.rerun, app.call_child, app.functions = start, rerun, child, extended_app()
    with embedded_host(app.functions, timer_scale=0) as app.host:
        yield app


@pytest.fixture
def reload(app):
    """Truncate a table, then load each key into it."""
    table = []
    app.behave = {"truncate": lambda job: table.clear()}
    app.behave |= {f"load {key}": lambda job, key=key: table.append(key) for key in "abc"}

    def flow(run):
        yield from run.call(app.do.options(name="truncate"), what="truncate")
        listed = yield from run.list(app.list)
        yield from run.for_each(listed, app.do.options(name="load"), 1, what="load")

    app.broken = {"load b"}
    return flow, table
