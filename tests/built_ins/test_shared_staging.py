"""A loop whose items take turns at one staging table."""

from pathlib import Path

import pytest

from shared.errors import UsageError

PIPELINE = """
[load.steps.each]
for_each = ["a", "b"]
concurrency = 1

[load.steps.each.steps.fill]
uses = "copy"
source = "lake:raw/{item}.csv"
target = "sql:dw/staging"
mode = "replace"

[load.steps.each.steps.merge]
uses = "sql"
database = "dw"
script = "INSERT INTO final SELECT name, (SELECT ok FROM gate WHERE item = {item}) FROM staging"
"""


def test_a_rerun_fills_it_again_for_the_item_whose_merge_failed(scratch):
    Path("pipelines.toml").write_text(PIPELINE)
    scratch.execute("dw", "CREATE TABLE final (name TEXT, ok INT NOT NULL)")
    scratch.execute("dw", "CREATE TABLE gate (item TEXT, ok INT); INSERT INTO gate VALUES ('b', 1)")
    for item in "ab":
        scratch.write(f"raw/{item}.csv", f"name\nfrom {item}\n")
    failed = scratch.run("load")
    scratch.execute("dw", "INSERT INTO gate VALUES ('a', 1)")
    assert (failed.status, scratch.rerun(failed).status) == ("Failed", "Succeeded")
    names = [row["name"] for row in scratch.query("dw", "SELECT name FROM final")]
    assert names == ["from b", "from a"]


BY_PROCEDURE = """
[load.steps.each]
for_each = ["a", "b"]
concurrency = 1

[load.steps.each.steps.fill]
uses = "sql"
database = "DATABASE"
procedure = "fill"
arguments = { item = "{item}" }

[load.steps.each.steps.merge]
uses = "sql"
database = "DATABASE"
script = "INSERT INTO merged SELECT name, (SELECT ok FROM gate WHERE item = {item}) FROM staging"
"""


def fail_to_merge_the_first(scratch, db, first_statement):
    Path("pipelines.toml").write_text(BY_PROCEDURE.replace("DATABASE", db.name))
    db.script("CREATE TABLE merged (name VARCHAR(9), ok INT NOT NULL)")
    db.script("CREATE TABLE staging (name VARCHAR(9))")
    db.script("CREATE TABLE gate (item VARCHAR(9), ok INT)")
    db.script("INSERT INTO gate VALUES ('b', 1)")
    body = f"{first_statement}; INSERT INTO staging VALUES (@item);"
    as_tsql = f"CREATE PROCEDURE fill @item varchar(9) AS {body}"
    as_plpgsql = f"CREATE PROCEDURE fill(item text) AS $$ BEGIN {body} END $$ LANGUAGE plpgsql"
    db.script(sqlite=as_tsql, tsql=as_tsql, postgres=as_plpgsql.replace("@", ""))
    failed = scratch.run("load")
    assert "1 of 2 items failed" in failed.error
    db.script("INSERT INTO gate VALUES ('a', 1)")
    return failed


def test_a_procedure_that_refills_it_is_called_again(scratch, db):
    failed = fail_to_merge_the_first(scratch, db, "DELETE FROM staging")
    assert scratch.rerun(failed).status == "Succeeded"
    assert db.rows("SELECT name FROM merged ORDER BY name") == [("a",), ("b",)]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_procedure_that_empties_nothing_is_not_called_again(scratch, db):
    failed = fail_to_merge_the_first(scratch, db, "DELETE FROM staging WHERE name = 'c'")
    assert scratch.rerun(failed).status == "Succeeded"
    assert db.rows("SELECT name FROM staging ORDER BY name") == [("a",), ("b",)]


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
@pytest.mark.parametrize(
    "emptying", ["IF item <> '' THEN DELETE FROM staging; END IF", "EXECUTE 'DELETE FROM staging'"]
)
def test_a_rerun_is_refused_if_a_procedure_may_have_refilled_it(scratch, db, emptying):
    failed = fail_to_merge_the_first(scratch, db, emptying)
    with pytest.raises(UsageError, match=r"each\[a\]/fill .* each\[b\]/fill"):
        scratch.rerun(failed)
