import json
import random
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from shared.adf.expressions import Context, ExpressionError, context_of, evaluate, references
from shared.adf.expressions.functions import FUNCTIONS
from shared.adf.properties import Unset
from shared.errors import TransientError, UsageError
from shared.redaction import keep_secret
from tests.support.helpers import PROJECT

T = "'2018-03-05T14:07:09.1234567Z'"


def value(expression, **context):
    return evaluate(expression, context_of(context))


def failure(expression, **context):
    with pytest.raises(ExpressionError) as caught:
        value(expression, **context)
    return caught.value


def test_the_published_cases_pass(public_data):
    lines = (public_data / "adf/expressions.jsonl").read_text("utf-8").splitlines()
    cases = [case for case in map(json.loads, lines) if not {"doubtful", "note"} & set(case)]
    assert len(cases) > 215
    for case in cases:
        expression, context = case["expression"], case.get("context", {})
        if "error" in case:
            failure(expression, **context)
        else:
            result = value(expression, **context)
            assert result == case["expected"], expression
            assert isinstance(result, bool) == isinstance(case["expected"], bool), expression


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("@", "@"),
        ("a@b.c @@ d", "a@b.c @@ d"),
        ("@@a @{1} @@{2}", "@a 1 @{2}"),
        ("@{'}'}@{ null }|@{true}|@{3.0}|@{[1, 'é', true]}", '}|True|3|[1,"é",true]'),
        ("@concat('@{1}', '''')", "@{1}'"),
        ("@json('{\"a-b\": [5]}').A-B.[0]", 5),
        ("@json('{}')?a?['b']?.c", None),
        ("@createArray(1)?[3]", None),
        (
            "@[div(-7, 2), mod(-7, 2), mod(7, -2), div(7, 2.0), mod(-7.5, 2)]",
            [-3, -1, 1, 3.5, -1.5],
        ),
        (
            "@{1e15} @{0.00001} @{123456789012345.0} @{-1.5e300}",
            "1E+15 1E-05 123456789012345 -1.5E+300",
        ),
        ("@[int(' -7 '), int(4.0), float('1,000.5'), bool('TRUE')]", [-7, 4, 1000.5, True]),
        ("@[equals('1', 1), equals('a', 'A'), equals([1], [1.0])]", [False, False, True]),
        ("@[toUpper('straße'), indexOf('İßé', 'É'), lastIndexOf('aA', 'a')]", ["STRAßE", 2, 1]),
        ("@[substring('abc', 1), take('abc', 9), skip('abc', 9)]", ["bc", "abc", ""]),
        ("@[empty(null), empty(json('{}')), first([]), coalesce('', 'a')]", [True, True, None, ""]),
        ("@union([json('{\"a\":1}'), 2, 2], [json('{\"a\":1}')])", [{"a": 1}, 2]),
        ("@union(json('{a:1,b:1}'), json('{b:2}'))", {"a": 1, "b": 2}),
        ("@intersection(json('{a:1,b:1}'), json('{a:1,b:2}'))", {"a": 1}),
        ("@[contains(json('{a:1}'), 'a'), contains(['ab'], 'a')]", [True, False]),
        ("@removeProperty(setProperty(addProperty(json('{a:1}'), 'b', 2), 'B', 3), 'a')", {"b": 3}),
        (
            "@json('{''a'': ''x\"y\\''z'', /* c */ b: [1,], \"c\": \"//,]\"}')",
            {"a": "x\"y'z", "b": [1], "c": "//,]"},
        ),
        ("@binary('hi')", {"$content-type": "application/octet-stream", "$content": "aGk="}),
        ("@base64(base64ToBinary('/w=='))", "/w=="),
        ("@dataUri(decodeDataUri('data:image/png;base64,/w=='))", "data:image/png;base64,/w=="),
        ("@dataUriToString('data:,a%20b')", "a b"),
        ("@uriComponent('a b+é/~')", "a%20b%2B%C3%A9%2F~"),
        ("@string(uriComponentToBinary('a+b%2B'))", "a b+"),
        ("@[uriHost('https://a.test/b?c'), uriPort('https://a.test')]", ["a.test", 443]),
        ("@uriPathAndQuery('https://a.test/b?c=1#d')", "/b?c=1"),
        (f"@addDays({T}, 1)", "2018-03-06T14:07:09.1234567Z"),
        (f"@ticks({T})", 636558556291234567),
        ("@ticks('1970-01-01')", 621355968000000000),
        ("@addToTime('2024-01-31', 1, 'month', 's')", "2024-02-29T00:00:00"),
        ("@subtractFromTime('2024-02-29', 1, 'Year', 's')", "2023-02-28T00:00:00"),
        ("@formatDateTime('2018-03-15T12:00:00+02:00')", "2018-03-15T10:00:00.0000000+00:00"),
        ("@formatDateTime('3/4/2018 1:02:03 PM')", "2018-03-04T13:02:03.0000000"),
        ("@formatDateTime('Mon, 05 Mar 2018 14:07:09 GMT')", "2018-03-05T14:07:09.0000000Z"),
        ("@formatDateTime('01/31/2016', 'dddd MMMM d', 'fr-fr')", "dimanche janvier 31"),
        ("@formatDateTime('2018-03-05', 'ss.FFF')", "00"),
        ("@convertFromUtc('2024-07-01T12:00:00Z', 'w. europe standard time', 'HH:mmK')", "14:00"),
        ("@convertToUtc('2024-10-27T02:30:00', 'W. Europe Standard Time', 'HH:mmK')", "01:30Z"),
        (
            "@convertTimeZone('2024-01-01', 'India Standard Time', 'Tokyo Standard Time', 't')",
            "3:30 AM",
        ),
    ],
)
def test_an_expression_gives_what_adf_would(expression, expected):
    assert json.dumps(value(expression)) == json.dumps(expected)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    {
        "d": "3/5/2018",
        "f": "Monday, March 5, 2018 2:07 PM",
        "G": "3/5/2018 2:07:09 PM",
        "M": "March 5",
        "R": "Mon, 05 Mar 2018 14:07:09 GMT",
        "u": "2018-03-05 14:07:09Z",
        "Y": "March 2018",
        "%d": "5",
        "yy y yyyyy MMM ddd": "18 18 02018 Mar Mon",
        "yyyyMMddhhmmssfff t": "20180305020709123 P",
        "H:m:s.FFFFFFF zzz": "14:7:9.1234567 +00:00",
        "\"day\"=dd/\\h''mm''Z": "day=05/hmmZ",
        "YYYY-MM-DD": "YYYY-03-DD",
    }.items(),
)
def test_dates_take_the_formats_of_dotnet(pattern, expected):
    assert value(f"@formatDateTime({T}, '{pattern}')") == expected


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("@concat('a'", "Expected a comma or ) at the end"),
        ("@concat('a)", "closing quote"),
        ('@concat("a")', "single quotes"),
        ("@concat(@item())", "Only the start"),
        ("@add(1, 2) + 1", "no operators"),
        ("a @{item()", "Expected }"),
        ("@someone", "write @@"),
        ("@concatt('a')", "Did you mean concat?"),
        ("@substring('a')", "2 to 3 arguments, not 1"),
        ("@add('1', 2)", "must be a number, but is a string"),
        ("@if('true', 1, 2)", "must be a Boolean"),
        ("@and(1, true)", "must be a Boolean"),
        ("@greater('2', 1)", "two numbers or two strings"),
        ("@div(1, 0)", "zero"),
        ("@mul(9223372036854775807, 2)", "64 bits"),
        ("@mul(1e308, 10)", "out of range"),
        ("@json('[NaN]')", "not a number"),
        ("@int('1.5')", "whole number"),
        ("@substring('abc', 2, 2)", "within the string"),
        ("@createArray(1)[-1]", "outside an array of 1 item"),
        ("@json('{\"firstRow\":1}').firstRows", "Did you mean firstRow?"),
        ("@string('{}').a", "json() first"),
        ("@formatDateTime('31/01/2024')", "month first"),
        (f"@formatDateTime({T}, 'H')", "%H"),
        ("@addDays('9999-12-31', 1)", "years 1 to 9999"),
        (f"@convertFromUtc({T}, 'Europe/Berlin')", "Windows"),
        (f"@convertToUtc({T}, 'Tokyo Standard Time')", "ends in Z"),
        ("@convertToUtc('2024-03-31T02:30:00', 'W. Europe Standard Time')", "skip"),
        ("@range(0, 100001)", "100,000"),
        pytest.param("@" + "not(" * 101 + "true" + ")" * 101, "100 deep", id="deep calls"),
        pytest.param(f"@json('{'[' * 300}{']' * 300}')", "200 levels", id="deep JSON"),
        pytest.param(f"@json('{'[' * 100_000}')", "200 levels", id="very deep JSON"),
        pytest.param(f"@replace('{'a' * 9000}', 'a', '{'b' * 9000}')", "64,000,000", id="replace"),
        pytest.param(f"@join(range(0, 9000), '{'b' * 9000}')", "64,000,000", id="join"),
    ],
)
def test_a_mistake_is_explained(expression, reason):
    assert reason in failure(expression).reason


def test_the_deepest_expression_allowed_is_evaluated():
    assert value("@" + "not(" * 100 + "true" + ")" * 100) is True


def test_concat_stops_at_the_limit():
    expression = f"@concat({', '.join(['item()'] * 1000)})"
    assert "64,000,000" in failure(expression, item="a" * 1_000_000).reason


def test_expressions_are_found_at_any_depth_and_data_is_not_evaluated():
    given = {
        "a": [{"value": "@item()", "type": "Expression"}, 1.5, None],
        "b": {"type": "Expression", "content": "@add(1, 1)"},
        "secure": {"type": "SecureString", "value": "x@{1}"},
        "@odata.type": {"n@{1}": True},
    }
    assert value(given, item="@div(1, 0)") == {
        "a": ["@div(1, 0)", 1.5, None],
        "b": 2,
        "secure": {"type": "SecureString", "value": "x1"},
        "@odata.type": {"n1": True},
    }


def test_decimals_keep_every_digit():
    big = "12345678901234567890.123456789012345678"
    row = {"big": Decimal(big), "price": Decimal("0.10"), "id": Decimal("9007199254740993")}
    assert value("@{item().price} @{add(item().price, 0.2)}", item=row) == "0.10 0.30"
    assert value("@add(item().big, 1)", item=row) == big.replace("890.", "891.")
    assert value("@equals(item().price, 0.1)", item=row) is True
    assert value("@string(item())", item=row) == f'{{"big":{big},"price":0.10,"id":{row["id"]}}}'
    result = json.dumps(value("@item()", item=row))
    assert result == f'{{"big": "{big}", "price": 0.1, "id": 9007199254740993}}'
    assert evaluate("@item()", context_of({"item": row}), keep_decimals=True) == row


def test_only_what_an_expression_names_is_read():
    read = []

    class Activity(Mapping):
        __iter__ = lambda self: iter(["status", "output"])  # noqa: E731
        __len__ = lambda self: 2  # noqa: E731
        __contains__ = lambda self, key: key in list(self)  # noqa: E731

        def __getitem__(self, key):
            read.append(key)
            return "Succeeded"

    context = Context(activity=lambda name: read.append(name) or Activity())
    assert evaluate("@if(true, activity('A').Status, activity('B').output)", context) == "Succeeded"
    assert read == ["A", "status"]


def test_a_transient_error_in_the_context_stays_transient():
    def variables(name):
        raise TransientError("The store is busy.")

    with pytest.raises(TransientError):
        evaluate("@concat(variables('a'))", Context(variables=variables))


def test_a_derived_context_leaves_the_first_as_it_was():
    first = context_of({"dataset": {"a": 1}, "variables": {"Vee": 3}})
    derived = first.with_dataset({"a": 2}).with_linked_service({"b": 4}).with_item(None)
    expression = "@[dataset().A, variables('vee'), linkedService().b, item()]"
    assert evaluate(expression, derived) == [2, 3, 4, None]
    assert evaluate("@dataset().a", first) == 1


def test_a_seed_repeats_guids_and_random_numbers():
    def draw():
        return evaluate(
            "@[guid(), guid('x'), guid(), rand(1, 2)]", Context(random=random.Random(1))
        )

    first, braces, second, number = draw()
    assert draw() == [first, braces, second, 1]
    assert (first != second, number) == (True, 1)
    assert re.fullmatch(r"\{0x\w{8},0x\w{4},0x\w{4},\{(0x\w\w,?){8}\}\}", braces)


def test_an_error_names_the_part_and_no_value():
    error = failure("@concat('a', int(item().key), 'b')", item={"key": "hunter2"})
    assert error.part == "int(item().key)"
    assert "`@concat('a', int(item().key), 'b')` fails at `int(item().key)`" in str(error)
    expressions = ["@json('{}')[item()]", "@variables(item())", "@xpath(xml('<a/>'), item())"]
    for function in FUNCTIONS:
        expressions += [f"@{function}({', '.join(['item()'] * count)})" for count in (1, 2, 3)]
        expressions += [f"@{function}({T}, {rest}item())" for rest in ("", "1, ", "'o', ")]
    messages = []
    for expression in expressions:
        try:
            value(expression, item="hunter2(")
        except ExpressionError as error:
            messages.append(str(error))
    assert len(messages) > 300
    assert [each for each in messages if "hunter2" in each] == []


def test_a_known_secret_in_the_expression_is_masked_even_where_it_breaks_the_syntax():
    keep_secret("open'sesame-4711")
    error = failure("@concat('open'sesame-4711')")
    assert "4711" not in f"{error} {error.part} {error.expression}"


def test_references_are_found_without_evaluating():
    found = references(
        {
            "a": ["@if(true, 1, activity('Look up').output[variables('v')])", "plain"],
            "b": {"value": "@{pipeline().Parameters['p']}@{item()}", "type": "Expression"},
            "c": "@concat(pipeline().globalParameters.g, pipeline()?.RunId, dataset().d)",
        }
    )
    assert (found.activities, found.variables, found.parameters) == ({"Look up"}, {"v"}, {"p"})
    assert (found.global_parameters, found.errors) == ({"g"}, [])
    assert not found.constant


def test_references_say_what_is_constant_and_what_is_wrong():
    assert references({"a": "@concat('a', add(1, 2))", "b": 1}).constant
    assert not any(references(f"@{call}").constant for call in ("utcNow()", "guid()", "rand(1,5)"))
    found = references(["@nope(variables('v'))", "@add(1", "@variables()", Unset("url")])
    starts = ["There is no function nope", "Expected a comma", "variables takes 1", "It needs the"]
    assert all(e.reason.startswith(start) for e, start in zip(found.errors, starts, strict=True))
    assert (found.variables, found.constant) == ({"v"}, False)
    assert "ARM parameter url" in str(failure({"a": Unset("url")}))


def test_only_our_own_errors_come_out_of_random_expressions():
    chance = random.Random(7)
    atoms = [
        *("0", "1", "-1", "3", "1.5", "1e308", "9223372036854775807", "9" * 300, "null", "true", T),
        *("''", "'a'", "'%'", "'Month'", "'UTC'", "'Tokyo Standard Time'", "'0001-01-01'", "'//a'"),
        *("'9999-12-31T23:59:59'", "'<a b=\"1\">c</a>'", "'http://[x'", "'data:;base64,é'", "[]"),
        *("[1, 'a', null]", "json('{a:{b:1}}')", "xml('<a/>')", "json('\"\\ud800\"')", "'1e999'"),
        *("item()", "item().d", "item().tiny", "item().odd", "json('{\"$content-type\":1}')"),
    ]
    item = {"d": Decimal("1.10"), "tiny": Decimal("1e-300"), "odd": Decimal("NaN")}
    context = replace(context_of({"item": item}), random=chance)

    def expression(depth):
        if not depth or chance.random() < 0.3:
            return chance.choice(atoms)
        function = chance.choice(list(FUNCTIONS.values()))
        count = chance.randint(function.counts[0], function.counts[1] or function.counts[0] + 1)
        arguments = ",".join(expression(chance.randrange(depth)) for _ in range(count))
        return f"{function.name}({arguments})" + chance.choice(["?.a", "[0]", *[""] * 12])

    succeeded = 0
    for _ in range(6000):
        text = chance.choice(["@%s", "a@{%s}"]) % expression(3)
        if chance.random() < 0.2:
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(["", *"'()[]{},.?@\\ \n²"]) + text[at + 1 :]
        references(text)
        try:
            json.dumps(evaluate(text, context), allow_nan=False)
            succeeded += 1
        except ExpressionError:
            pass
    assert 1000 < succeeded < 5000


def test_the_manual_lists_exactly_the_functions():
    page = (PROJECT / "docs/adf-expressions.md").read_text("utf-8")
    table = page.partition("| Group | Functions |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == {each.name for each in FUNCTIONS.values()}


@pytest.mark.parametrize("given", [[], {"parameter": {}}, {"variables": []}, {"now": "soon"}])
def test_a_wrong_context_is_refused(given):
    with pytest.raises(UsageError):
        context_of(given)


def test_the_command_prints_the_value_or_the_error(lakefeed):
    Path("context.json").write_text('{"parameters": {"price": 1.10}}', "utf-8-sig")
    expression = "@{pipeline().parameters.price} @{utcNow('d')}"
    done = lakefeed("adf", "eval", expression, "--context", "context.json", "--now", "2024-03-01")
    assert json.loads(done.stdout) == "1.10 3/1/2024"
    failed = lakefeed("adf", "eval", "@div(1, 0)")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "The divisor is zero" in failed.stderr
    assert lakefeed("adf", "eval", "@item()", "--context", "absent.json").returncode == 2
