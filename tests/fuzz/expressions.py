"""ADF's expressions: calls made from each function's signature, and mutations of real ones."""

import json
from functools import cache

from shared.adf.copying.date_reading import date_reader
from shared.adf.copying.entity_filter import entity_filter
from shared.adf.expressions import context_of, evaluate, references
from shared.adf.expressions.functions import FUNCTIONS
from shared.adf.expressions.xpath_functions import OPERATORS, XPATH_FUNCTIONS
from tests.fuzz.mutation import NUMBERS, mutated_text
from tests.support.helpers import PROJECT

TIMES = [
    *("2024-03-31T02:30:00", "2024-02-29T23:59:59.9999999Z", "03/15/2024 1:30 PM", "2024-03"),
    *("0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59-01:00", "Fri, 15 Mar 2024 13:30:00 GMT"),
]
FORMATS = ["o", "D", "yyyy-MM-dd'T'HH:mm:ss.FFFK", "dddd, d MMMM yy h:m:s tt zzz", '%d\\g"x"']
ZONES = ["UTC", "W. Europe Standard Time", "Line Islands Standard Time", "Dateline Standard Time"]
XML = [
    '<?xml version="1.0"?><a x="1"><b>2</b><b y="z">3.5<c/></b><!--n--><?p q?></a>',
    '<n:a xmlns:n="u" xmlns="v"><b><![CDATA[<]]>&amp;</b></n:a>',
]
TEXTS = [
    *("", "a,b", "ß İ", "12", "-1.5e3", "true", "aGk=", "data:;base64,aGk=", "%C3%A9+", "N"),
    *("https://user@host.invalid:8/p?q=1", '{"a":[1,{"b":null}]}', "{a:'b',/*c*/}", "[1e999]"),
    *('{"$content-type":"xml","$content":"PGEvPg=="}', '{"r":{"@a":1,"#text":"t","b":[1,2]}}'),
    *("[NaN]", '"\\ud800"', "9" * 400, *XML, *TIMES),
]
BY_PARAMETER = {
    "pattern": FORMATS,
    "source": ZONES,
    "destination": ZONES,
    "unit": ["Second", "Week", "Month", "Year"],
    "locale": ["de-DE", "fr-FR", "en-gb"],
}
READS = ["item()", "item().rows", "item()?.no?[0]", "variables('v')", "pipeline().parameters"]
CONTEXT = {
    "item": {"rows": [{"id": 1}, {"id": 2.5, "more": [None]}]},
    "variables": {"v": ["a", 1, True]},
    "parameters": {"p": "x"},
    "now": "2024-03-15T06:00:00Z",
}
AXES = ["", "", "@", "parent::", "ancestor::", "following::", "preceding-sibling::", "self::"]
NAMES = [each.name for each in FUNCTIONS.values()]
QUERY = "not (RowKey eq 'a''b') or n ge 1.5 and Timestamp lt datetime'2024-03-15T00:00:00Z'"


@cache
def real_expressions():
    file = PROJECT.parent / "shared/data/adf/expressions.jsonl"
    return list(map(json.loads, file.read_text("utf-8").splitlines())) if file.exists() else []


def expression_case(random):
    roll, context = random.random(), CONTEXT
    if roll < 0.05:
        pair = _sometimes_mutated(random, FORMATS, 0.8), _sometimes_mutated(random, TIMES)
        if random.random() < 0.02:
            pair = random.choice(["dM", "dddMMM", "F "]) * 40, random.choice("1a") * 120 + "!"
        return pair, lambda: date_reader(pair[0], "")(pair[1])
    if roll < 0.1:
        query = mutated_text(random, QUERY, QUERY.split())
        return query, lambda: entity_filter(query)({"RowKey": "a", "n": 1})
    if roll < 0.3 and real_expressions():
        real = random.choice(real_expressions())
        text, context = mutated_text(random, real["expression"], NAMES), real.get("context", {})
    elif roll < 0.301:
        rows = "".join(f"<b>{n}</b><c>-{n}.5</c>" for n in range(3000))
        sign = random.choice(["=", "!=", "<", ">="])
        path = random.choice([f"//b {sign} //c", f"//b[string(/) {sign} 1]"])
        text = f"@xpath(xml('<a>{rows}</a>'), '{path}')"
    elif roll < 0.5:
        path = _sometimes_mutated(random, [_xpath(random, 3)])
        text = f"@xpath(xml({_quoted(_sometimes_mutated(random, XML, 0.1))}), {_quoted(path)})"
    else:
        form = random.choice(["@%s", "a @{%s} b"])
        text = _sometimes_mutated(random, [form % _call(random, 3)], 0.1)

    def read():
        references(text)
        json.dumps(evaluate(text, context_of(context)), allow_nan=False)

    return text, read


def _call(random, depth):
    function = random.choice(list(FUNCTIONS.values()))
    fewest, most = function.counts
    count = random.randint(fewest, fewest + 2 if most is None else most)
    parameters = [*function.parameters, *function.parameters[-1:] * count][:count]
    arguments = (_argument(random, function, each, depth - 1) for each in parameters)
    return f"{function.name}({', '.join(arguments)})"


def _argument(random, function, parameter, depth):
    if depth and random.random() < 0.25:
        return _call(random, depth)
    is_time = parameter.name == "text" and function.body.__module__.endswith("dates")
    texts = TIMES if is_time else BY_PARAMETER.get(parameter.name, TEXTS)
    text, number = _quoted(_sometimes_mutated(random, texts)), str(random.choice(NUMBERS))
    truth = random.choice(["true", "false"])
    others = [text, number, truth, "null", f"json({text})", f"[{number}, {text}]", *READS]
    known = {str: text, int: number, bool: truth}
    return known.get(parameter.annotation) or random.choice([number, *others])


def _xpath(random, depth):
    def inner():
        return _xpath(random, depth - 1)

    if not depth:
        return random.choice(["1", "0", "-.5", "'2'", '""', ".", "..", "/", "//b", "@x", "9" * 400])
    if (roll := random.random()) < 0.3:
        return f"({inner()} {random.choice([*random.choice(OPERATORS), '|'])} {inner()})"
    if roll < 0.6:
        name = random.choice([*XPATH_FUNCTIONS, "position", "last"])
        return f"{name}({', '.join(inner() for _ in range(random.choice([0, 1, 1, 2, 2, 3])))})"
    tests = ["a", "b", "*", "*", "node()", "text()", "comment()"]
    return "".join(
        random.choice(["/", "//"])
        + random.choice(AXES)
        + random.choice(tests)
        + random.choice(["", f"[{inner()}]"])
        for _ in range(random.randint(1, 3))
    )


def _sometimes_mutated(random, texts, chance=0.3):
    text = random.choice(texts)
    return mutated_text(random, text, texts) if random.random() < chance else text


def _quoted(text):
    return "'" + text.replace("'", "''") + "'"
