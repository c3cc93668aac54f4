"""The step `lookup`, `for_each` over an address, and the steps on whole files."""

import pytest
from werkzeug import Response

from shared.data import outputs
from shared.errors import UsageError

LOOK = '\n[look]\nuses = "lookup"\n'
EACH = '[each]\nuses = "http"\nurl = "api:hooks/{item.id}"\nmethod = "POST"\nconcurrency = 1\n'


def test_it_gives_a_querys_rows_with_every_digit(steps, db):
    db.script(
        "CREATE TABLE t (id int, amount decimal(10,2), big varchar(30), day date);"
        "INSERT INTO t VALUES (1, 0, '', NULL), (2, 0.10, '98765432109876543.21', '2026-03-01')"
    )
    big = "big" if db.dialect == "sqlite" else "CAST(big AS decimal(20,2)) AS big"
    query = f"SELECT id, amount, {big}, day FROM t WHERE id > {{params.n}}"
    run = steps(LOOK + f'source = "sql:{db.name}"\nquery = "{query}"', "{ n = 1 }")
    row = {"id": 2, "amount": 0.1, "big": "98765432109876543.21", "day": "2026-03-01"}
    assert run.outputs["look"] == {"count": 1, "first": row, "rows": [row]}


@pytest.mark.parametrize(
    ("name", "content", "keys", "rows"),
    [
        ("a.csv", "id;on\n007;\n", "", [{"id": "007", "on": None}]),
        ("a.csv", "id,on\n", "", []),
        ("a.json", '{"x": [1], "y": [{"a": {"b": 1.50}}]}', 'records = "y"', [{"a": {"b": 1.5}}]),
        ("a.json", '["north", "south"]', "", ["north", "south"]),
        ("a.jsonl", '{"a": 1, "b": {"c": 2}}', 'columns = "c=b.c"', [{"c": 2}]),
    ],
)
def test_it_gives_a_files_rows(steps, scratch, name, content, keys, rows):
    scratch.write(f"raw/{name}", content)
    run = steps(LOOK + f'source = "lake:raw/{name}"\n{keys}')
    assert (run.error, run.outputs["look"]["rows"]) == (None, rows)


def test_it_gives_a_tables_entities(steps, scratch):
    scratch.write("raw/a.csv", "id,n\nx,5\n")
    scratch.run("copy", source="lake:raw/a.csv", target="table:things", key="id")
    first = steps(LOOK + 'source = "table:things"').outputs["look"]["first"]
    assert (first["RowKey"], first["n"]) == ("x", 5)


def test_it_gives_every_page_of_an_api(steps, hooks):
    pages = ['{"data": [{"a": {"b": 1}}], "next": "/x?page=2"}', '{"data": [{"a": 0.5}]}']
    hooks.replies["/x"] = [Response(page, mimetype="application/json") for page in pages]
    run = steps(LOOK + 'source = "api:hooks/x"\nquery = { n = "{params.n}" }', "{ n = 1 }")
    assert (run.error, run.outputs["look"]["rows"]) == (None, [{"a": {"b": 1}}, {"a": 0.5}])
    assert hooks.requests[0].args["n"] == "1"


def test_a_value_that_a_copy_leaves_out_is_null(steps, scratch, hooks):
    scratch.write("raw/a.csv", "id\n1\n")
    steps("""
        [load]
        uses = "copy"
        source = "lake:raw/a.csv"
        target = "lake:out/a.csv"
        [tell]
        uses = "http"
        url = "api:hooks/done"
        method = "POST"
        body = ["{load.watermark}", "{load.rows_written}"]
    """)
    assert hooks.requests[0].get_json() == [None, 1]


def test_a_bad_row_fails_it(steps, scratch):
    scratch.write("raw/a.csv", "id,n\n1,2\n3,4,5\n6,7\n")
    assert "a bad row (file raw/a.csv, line 3)" in steps(LOOK + 'source = "lake:raw/a.csv"').error


def test_it_fails_past_its_limit_and_drops_no_row(steps, scratch, monkeypatch):
    monkeypatch.setattr(outputs, "MOST_ROWS", 2)
    scratch.write("raw/a.csv", "id\n1\n2\n3\n")
    assert "gives over 2 rows" in steps(LOOK + 'source = "lake:raw/a.csv"').error


@pytest.mark.parametrize(
    "toml",
    [
        LOOK + 'source = "lake:raw/a.csv"\n' + EACH + 'for_each = "{look.rows}"',
        "\n" + EACH + 'for_each = "lake:raw/a.csv"',
    ],
)
def test_a_rerun_looks_again_and_does_only_what_is_new(storage, steps, scratch, hooks, toml):
    scratch.write("raw/a.csv", "id\n1\n2\n")
    hooks.replies["/2"] = [Response(status=400)]
    failed = steps(toml)
    scratch.write("raw/a.csv", "id\n1\n2\n3\n")
    assert scratch.rerun(failed).status == "Succeeded"
    assert hooks.calls() == ["POST /1", "POST /2", "POST /2", "POST /3"]


def test_files_are_listed_moved_and_deleted_whatever_their_names(steps, scratch):
    for name in ("a.txt", "{b}.txt", "c.tmp.old"):
        scratch.write(f"raw/in/{name}", name)
    run = steps("""
        [found]
        uses = "list_files"
        source = "lake:raw/in/*.txt"
        [each]
        uses = "move"
        for_each = "{found.rows}"
        source = "{item.address}"
        target = "lake:raw/out/{found.count}-{item.name}"
        [tidy]
        uses = "delete"
        source = "lake:raw/in/"
    """)
    assert (run.error, scratch.files("raw")) == (None, ["raw/out/2-a.txt", "raw/out/2-{b}.txt"])


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (LOOK + 'source = "sql:erp"', "or sql:NAME with a query"),
        (LOOK + 'source = "sql:erp/t"\ntarget = "x"', "lookup has no parameter target"),
        (LOOK + 'source = "sql:erp/t"\n' + EACH + 'for_each = "{look}"', "such as {look.rows}"),
        ("\n" + EACH + 'for_each = "sq:erp/t"', r"line 10, \[p.steps.each\] for_each: sq:"),
    ],
)
def test_a_mistake_is_refused_before_the_run(steps, hooks, toml, message):
    with pytest.raises(UsageError, match=message):
        steps(toml)


def test_the_first_of_no_rows_is_explained(scratch, steps):
    scratch.execute("dw", "CREATE TABLE t (id INT)")
    look = '\n[look]\nuses = "lookup"\nsource = "sql:dw/t"'
    run = steps(f'{look}\n[use]\nuses = "wait"\nseconds = "{{look.first.id}}"')
    assert 'look gave no rows. To skip the step then, add when = "{look.count}".' in run.error


def test_a_placeholder_tells_q1_1_from_q11(steps, scratch):
    scratch.write("raw/a.csv", "id,q11,Q1_1\n1,a,b\n")
    use = '[use]\nuses = "sql"\ndatabase = "dw"\nquery = "SELECT {look.first.q1_1} AS v"'
    scratch.execute("dw", "SELECT 1")
    pipeline = f'{LOOK}source = "lake:raw/a.csv"\n{use}'
    assert steps(pipeline).outputs["use"]["first"] == {"v": "b"}
    scratch.write("raw/a.csv", "id,q11\n1,a\n")
    assert "there is no q1_1" in steps(pipeline).error


def test_a_loop_over_a_listing_s_files_is_told_of_its_rows(steps):
    listing = '\n[ls]\nuses = "list_files"\nsource = "lake:raw/"\n'
    with pytest.raises(UsageError, match=r"ls gives no files.* rows"):
        steps(f'{listing}{EACH}for_each = "{{ls.files}}"')
