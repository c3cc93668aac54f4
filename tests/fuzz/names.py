"""The one-line languages: placeholders, paths into a record, and addresses."""

from datetime import date
from functools import partial
from types import SimpleNamespace

from shared.adf.copying.translator import json_path
from shared.adf.file_sets import name_matcher
from shared.copy.addresses import parse_address
from shared.data import paths
from shared.graph import placeholders
from shared.lake import paths as lake_paths
from shared.rest.placeholders import Placeholders
from shared.sql import names
from tests.fuzz.mutation import mutated_text

RECORD = {"id": 7, "a.b": "x/../y", "rows": [{"Id": None}, [1.5]], "": {"*": "", "$": "é"}}
TEMPLATES = [
    *("raw/{run_date-1:%Y/%m/%d}/{id}.json", "orders/{a.b}?day={run_date + 7d}&run={run_id}"),
    *("{item}", "{item.rows.0.id}", "Bearer {params.p}", "{item.a\\.b} {export.rows_written}"),
    *("{run_date:%c %-d %%}", "query { orders(first: {id}) { id } }", "{parent.id}{watermark}"),
]
PATHS = ["$.rows.0.Id", "a\\.b", "rows.-1.*", ".\\*", "$", "$['rows'][0].Id", '["a.b"]']
ADDRESSES = [
    *("lake:raw/sales/**/*.json", "files:drop/in/a?.csv", "table:Orders", "api:shop/v1/o?x=1"),
    *("sql:erp/[dbo].[Odd ]] name]", 'sql:erp/stg."a""b"', "~/data/", "C:\\data\\a.csv"),
    *("raw/*a*a*b/??*", "dbo.Orders", "@argument", "My database"),
]


def placeholder_case(random):
    template = mutated_text(random, random.choice(TEMPLATES), TEMPLATES)
    day = random.choice([date(2024, 2, 29), date(2024, 2, 29), date.min, date.max])
    fields = RECORD | {"id": mutated_text(random, "7", ["{id}", ".."])}
    ours = Placeholders("run", day, fields)
    parameters = {"run_date": day.isoformat(), "p": fields["id"]}
    state = SimpleNamespace(
        first_run_id="run", parameters=parameters, item=lambda: fields, step=lambda name: None
    )
    readers = [
        *(ours.in_path, ours.in_names, ours.in_target, ours.in_json),
        *(placeholders.references, placeholders.without_references),
        partial(placeholders.filled, state=state),
        partial(placeholders.is_true, state=state),
    ]
    return (template, day, fields["id"]), partial(random.choice(readers), template)


def path_case(random):
    text = mutated_text(random, random.choice(PATHS), PATHS)

    def dotted():
        path = paths.parse_path(text)
        assert paths.parse_path(paths.format_path(path)) == path
        found(paths.keys_of(text))

    def found(keys):
        paths.value_at(RECORD, keys)
        assert paths.value_at(paths.with_value(RECORD, keys, "new"), keys) == "new"

    return text, random.choice([dotted, dotted, lambda: found(json_path(text))])


def address_case(random):
    text, other = (mutated_text(random, random.choice(ADDRESSES), ADDRESSES) for _ in range(2))
    bare = text.partition(":")[2] or text

    def address():
        found = parse_address(text)
        assert parse_address(str(found)).kind == found.kind

    def pattern():
        lake_paths.check_path(bare)
        lake_paths.matches(bare, other[:1024])
        lake_paths.may_match_under(bare, lake_paths.fixed_part(bare))

    def adf_wildcard():
        name_matcher(bare, True)(bare.replace("*", "aa").replace("?", "a")[:1023] + "!")

    def table():
        parts = names.split_name(bare.rpartition("/")[2])
        assert names.split_name(names.join_name(*parts)) == parts

    checks = [lake_paths.check_names, names.database_name, names.argument_name]
    others = partial(random.choice(checks), bare)
    return (text, other), random.choice([address, address, pattern, adf_wildcard, table, others])
