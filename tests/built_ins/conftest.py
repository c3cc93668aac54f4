from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from werkzeug import Request, Response

from shared.runs import ledger


@pytest.fixture
def steps(scratch):
    """`steps(toml)` runs the pipeline `p`, in which `[a]` stands for `[p.steps.a]`.

    It gives the run, with each step's output in `outputs`.
    """

    def run(toml, params="{}", **parameters):
        tables = "\n".join(line.strip() for line in toml.splitlines()).replace("\n[", "\n[p.steps.")
        Path("pipelines.toml").write_text(f"samples = false\n[p]\nparams = {params}\n{tables}")
        ended = scratch.run("p", **parameters)
        outputs = {step.path: step.output for step in ledger.list_steps(ended.id)}
        return SimpleNamespace(**dict(ended), outputs=outputs)

    return run


@pytest.fixture
def hooks(scratch):
    """The API `hooks`. It keeps each request, and gives a path's `replies` in turn, then 204."""
    api = SimpleNamespace(requests=[], replies=defaultdict(list))

    @Request.application
    def respond(request):
        request.get_data()
        api.requests.append(request)
        waiting = api.replies[request.path]
        return waiting.pop(0) if waiting else Response(status=204)

    api.calls = lambda: [f"{each.method} {each.path}" for each in api.requests]
    scratch.api("hooks", respond)
    return api


@pytest.fixture
def night(scratch):
    """Delivers new rows, both as files and in a table, and runs the steps."""
    scratch.execute("dw", "CREATE TABLE src (id INT PRIMARY KEY); CREATE TABLE t (id INT)")
    scratch.execute("dw", "CREATE TABLE final (id INT); CREATE TABLE gate (id INT)")

    def run(steps, *new_ids, without=None, **parameters):
        for new_id in new_ids:
            scratch.execute("dw", f"INSERT INTO src VALUES ({new_id})")
            scratch.write(f"raw/in/{new_id}.csv", f"id\n{new_id}\n")
        Path("pipelines.toml").write_text("\n".join(["samples = false", "[job.steps]", *steps]))
        if without:
            scratch.execute("dw", f"ALTER TABLE {without} RENAME TO away")
        ended = scratch.run("job", **parameters)
        if without:
            scratch.execute("dw", f"ALTER TABLE away RENAME TO {without}")
            assert ended.status == "Failed"
        return ended

    return run
