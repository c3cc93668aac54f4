"""The built-in steps in a pipeline written in Python."""

import json

import pytest
from werkzeug import Response

from lakefeed import Parameters, copy, http, land_response, list_files, lookup, pipeline, sql, wait
from local.host import embedded_host


@pytest.fixture
def host(extended_app):
    @pipeline
    def chain(run, params: Parameters):
        files = yield from run.call(list_files, source="lake:raw/")
        yield from run.call(copy, source=files["first"]["address"], target="sql:dw/t")
        yield from run.call(wait, seconds=60)
        query = "UPDATE t SET n = n + {by} WHERE id > 1"
        done = yield from run.call(sql, database="dw", query=query, row={"by": 10})
        found = yield from run.call(lookup, source="sql:dw", query="SELECT sum(n) AS n FROM t")
        body = {"changed": done["rows_affected"], "sum": found["first"]["n"]}
        job = yield from run.call(http, url="api:hooks/job", method="POST", body=body)
        rows = yield from run.list(lookup, source="sql:dw/t", key="id")
        body = {"n": "{n}", "job": job["body"]["link"]}
        yield from run.for_each(rows, http, 1, url="api:hooks/{id}", method="POST", body=body)

    @pipeline
    def by_name(run, params: Parameters):
        rows = yield from run.list(lookup, source="lake:raw/c.csv", key="id")
        given = {"api": "crm", "path": "{customer}", "target": "raw/out/{name}.json"}
        yield from run.for_each(rows, land_response, 1, **given)

    with embedded_host(extended_app(), timer_scale=0) as running:
        yield running


def test_two_responses_are_not_saved_under_one_name(scratch):
    scratch.api("crm", {"a": {"n": 1}, "b": {"n": 2}})
    scratch.write("raw/c.csv", "id,customer,name\n1,a,Li\n2,a,Li\n")
    assert scratch.run("by_name").error is None
    scratch.write("raw/c.csv", "id,customer,name\n1,a,Li\n2,b,Li\n")
    assert "1 and 2 would both replace raw/out/Li.json" in scratch.run("by_name").error


def test_each_gives_its_values_and_a_rerun_repeats_none(scratch, hooks):
    link = "https://jobs.example/7?sig=Zm9vYmFyYmF6"
    scratch.write("raw/a.csv", "id,n\n1,1\n2,2\n")
    hooks.replies["/job"] = [Response(json.dumps({"link": link}))]
    hooks.replies["/2"] = [Response(status=400)]
    assert scratch.rerun(scratch.run("chain")).error is None
    assert [(each.path, each.get_json()) for each in hooks.requests] == [
        ("/job", {"changed": 1, "sum": 13}),
        ("/1", {"n": 1, "job": link}),
        ("/2", {"n": 12, "job": link}),
        ("/2", {"n": 12, "job": link}),
    ]
