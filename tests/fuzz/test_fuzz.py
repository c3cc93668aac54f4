"""A little of the fuzzer, and an input of each kind that it has found a fault with."""

import json
from datetime import date
from pathlib import Path

import pytest

from shared import settings
from shared.adf.arguments import resolved
from shared.adf.compiling import compile_pipeline
from shared.adf.copying.date_reading import date_reader
from shared.adf.copying.translator import json_path
from shared.adf.expressions import Context, evaluate
from shared.adf.factory import read_factory
from shared.adf.file_sets import name_matcher
from shared.adf.triggers import started_triggers
from shared.copy.addresses import parse_address
from shared.data.paths import keys_of
from shared.errors import UsageError
from shared.graph.placeholders import value_of
from shared.rest.placeholders import Placeholders
from shared.runs import catalog_file
from tests.fuzz import running
from tests.support.adf_copies import SERVICES, copy, dataset, text
from tests.support.factories import pipeline, wait, write_factory

COUNTS = {"factories": 12, "steps": 40}


@pytest.mark.parametrize("parser", running.PARSERS)
def test_a_parser_gives_a_result_or_an_error_of_ours(parser):
    tried, refused, faults = running.fuzz(parser, range(COUNTS.get(parser, 300)))
    assert not faults
    assert refused < tried


@pytest.mark.parametrize("read", [lambda: 1 / 0, lambda: any(False for _ in range(10**8))])
def test_the_fuzzer_reports_another_error_and_a_slow_input(monkeypatch, read):
    monkeypatch.setitem(running.PARSERS, "broken", lambda random: ("", read))
    monkeypatch.setattr(running, "MOST_CPU_SECONDS", 0.02)
    assert running.fuzz("broken", [0])[2]


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: keys_of("a." * 200 + "a"), "at most 200 keys"),
        (lambda: keys_of("a" * 100_000 + "\\"), "ends in a backslash"),
        (lambda: json_path("$" + ".a" * 201), "at most 200 keys"),
        (lambda: value_of("item.*", None), "is not a placeholder"),
        (lambda: Placeholders("run", date.max).in_json("{run_date+1}"), "outside the years"),
        (lambda: Placeholders("r" * 1000, date.min).in_path("{run_id}" * 1001), "fill in over"),
        (lambda: parse_address("~\0"), "NUL"),
        (lambda: date_reader("dM" * 40, ""), "more than twice"),
        (lambda: name_matcher("*a" * 600, False), "1,024 characters"),
    ],
)
def test_what_is_past_a_limit_is_refused(read, message):
    with pytest.raises(UsageError, match=message):
        read()


def test_a_file_name_may_start_with_a_tilde():
    assert parse_address("~sales 1.csv").path == Path("~sales 1.csv").absolute().as_posix()


def test_many_wildcards_are_matched_quickly():
    for pattern in ("*a" * 40, "a?" * 40):
        matches = name_matcher(pattern + "b", False)
        assert (matches("a" * 70 + "b"), matches("a" * 70)) == (True, False)


@pytest.mark.parametrize(
    ("path", "result"),
    [
        *[(f"//b {sign} //c", sign in ("!=", ">")) for sign in ("=", "!=", ">", "<=")],
        ("//b = //d", True),
        ("//d < //b", True),
        ("count(//b[contains(/, 'x')])", 3000),
    ],
)
def test_xpath_compares_long_lists_of_nodes(path, result):
    rows = "".join(f"<b>{n}</b><c>-{n}.5</c>" for n in range(3000))
    context = Context(item=lambda: [f"<a><b>x</b>{rows}<d>7</d></a>".replace("<b>0</b>", ""), path])
    assert evaluate("@xpath(xml(item()[0]), item()[1])", context) == result


@pytest.mark.parametrize(
    ("form", "count", "links", "message"),
    [
        ("[concat(X, X, X, X, X, X, X, X)]", 15, 0, "insert over 2,000,000 characters"),
        ("[X]", 21, 0, "more than 20 deep"),
        ("[X]", 1, 30, "linked in a circle"),
        ("[X]", 1, 201, "over 200 linked templates"),
    ],
)
def test_a_template_that_would_grow_without_end_is_refused(form, count, links, message):
    variables = {f"v{n}": form.replace("X", f"variables('v{n + 1}')") for n in range(count)}
    link = {"type": "Microsoft.Resources/deployments", "properties": {"templateLink": "t.json"}}
    own = {"type": "Microsoft.DataFactory/factories/pipelines", "name": "f/p"}
    resources = [own | {"properties": {"description": "[variables('v0')]"}}, *[link] * links]
    template = {"variables": variables | {f"v{count}": "a"}, "resources": resources}
    Path("t.json").write_text(json.dumps(template))
    assert message in read_factory("t.json").errors["t.json"]


def test_a_pipeline_has_a_limit_on_its_activities():
    write_factory({"Main": pipeline(*(wait(f"w{n}") for n in range(501)))})
    (blocker,) = compile_pipeline(read_factory("adf"), "Main").findings.unsupported
    assert "over 500 activities" in blocker


@pytest.mark.parametrize("frequency", ["Minute", "Day", "Month"])
@pytest.mark.parametrize("kind", ["ScheduleTrigger", "TumblingWindowTrigger"])
def test_a_trigger_that_starts_in_the_year_9999_ends_with_it(kind, frequency):
    times = {"frequency": frequency, "startTime": "9999-12-31T23:59:59Z"}
    trigger = {"type": kind, "runtimeState": "Started"}
    trigger["pipeline"] = {"pipelineReference": {"referenceName": "Main"}}
    trigger["typeProperties"] = {"recurrence": times} if kind == "ScheduleTrigger" else times
    write_factory({"Main": pipeline()}, trigger={"Parked": trigger})
    (found,) = started_triggers(read_factory("adf"))[0]["Main"]
    assert len(list(found.occurrences(settings.now()))) == (kind == "ScheduleTrigger")


def test_json_may_have_the_keys_that_mark_our_own_values():
    body = {"$scoped": 1, "$filtered": {"items": []}}
    assert resolved(body, Context()) == body


def test_pagination_rules_that_are_no_object_are_named():
    datasets = {"In": dataset("RestResource", "Rest"), "Out": text("a.csv")}
    main = pipeline(copy(source={"paginationRules": ["x"]}))
    write_factory({"Main": main}, dataset=datasets, linkedService=SERVICES)
    found = compile_pipeline(read_factory("adf"), "Main").findings.unsupported
    assert found == ["Copy: paginationRules must be an object."]


@pytest.mark.parametrize("depth", [61, 300, 3000])
def test_pipelines_toml_has_a_limit_on_its_depth(depth):
    Path("pipelines.toml").write_text(f"[p.steps.a]\nx = {'[' * depth}{']' * depth}")
    with pytest.raises(UsageError, match="nested over 60 deep"):
        catalog_file.read(Path())
