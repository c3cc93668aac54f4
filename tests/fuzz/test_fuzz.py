"""A little of the fuzzer, and an input of each kind that it has found a fault with."""

import json
from datetime import date
from pathlib import Path

import pytest

from shared.adf.compiling import compile_pipeline
from shared.adf.copying.date_reading import date_reader
from shared.adf.copying.translator import json_path
from shared.adf.expressions import Context, evaluate
from shared.adf.factory import read_factory
from shared.adf.file_sets import name_matcher
from shared.copy.addresses import parse_address
from shared.data.paths import keys_of
from shared.errors import UsageError
from shared.graph.placeholders import value_of
from shared.rest.placeholders import Placeholders
from tests.fuzz import running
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
        ("[X]", 1, 30, "over 200 linked templates"),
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
