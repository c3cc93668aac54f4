"""As in ADF, a rerun leaves the activities that succeeded alone, whatever became of their files."""

import os

import pytest

from shared import stores
from tests.support.adf_copies import (
    SERVICES,
    copy,
    dataset,
    files,
    landed,
    reference,
    text,
    write_copy,
)
from tests.support.factories import activity, pipeline, write_factory


@pytest.mark.parametrize("arrived", ["today.csv", "orders.csv", "../elsewhere/notes.txt"])
def test_a_file_that_came_after_the_load_is_not_archived_unloaded(scratch, arrived):
    def between(source, sink):
        return {"inputs": [reference(source)], "outputs": [reference(sink)]}

    datasets = {
        "In": text("in/"),
        "Out": dataset("AzureSqlTable", "Db", table="Orders"),
        "Files": files("Binary", "in/"),
        "Archive": files("Binary", "out/"),
        "Ready": text("ready.csv"),
    }
    main = pipeline(
        copy("Load"),
        copy("Archive", ["Load"]) | between("Files", "Archive"),
        activity("Last", "Lookup", ["Archive"], source={}, dataset=reference("Ready")),
    )
    write_factory({"Main": main}, dataset=datasets, linkedService=SERVICES)
    scratch.execute("Db", "CREATE TABLE dbo.Orders (id INT)")
    scratch.write("raw/in/orders.csv", "id\n1\n")
    failed = scratch.run_adf("Main")
    assert failed.error.startswith("Last: ")

    scratch.write(f"raw/in/{arrived}".replace("in/../", ""), "id\n22\n")
    scratch.write("raw/ready.csv", "id\n")
    rerun = scratch.rerun(failed)

    assert rerun.status == "Succeeded"
    assert landed(scratch) == {"orders.csv": b"id\n1\n"}
    assert scratch.query("Db", "SELECT id FROM dbo.Orders") == [{"id": 1}]
    steps = scratch.steps(rerun)
    assert [steps[name].reused_from for name in ("Load", "Archive")] == [failed.id] * 2


@pytest.mark.parametrize("arrived", ["today.csv", "orders.csv"])
@pytest.mark.parametrize(
    ("first", "last"), [("Copy", "Delete"), ("GetMetadata", "Delete"), ("Copy", "move")]
)
def test_a_file_that_came_after_the_load_is_not_taken_unloaded(scratch, first, last, arrived):
    datasets = {"In": text("in/"), "Out": text("out/a.csv"), "Ready": text("ready.csv")}
    datasets |= {"Files": files("Binary", "in/"), "Archive": files("Binary", "done/")}
    move = copy("Tidy", ["Merge"], source={"storeSettings": {"deleteFilesAfterCompletion": True}})
    move |= {"inputs": [reference("Files")], "outputs": [reference("Archive")]}
    delete = activity("Tidy", "Delete", ["Merge"], dataset=reference("In"), enableLogging=False)
    look = activity("Load", "GetMetadata", dataset=reference("In"), fieldList=["childItems"])
    main = pipeline(
        copy("Load") if first == "Copy" else look,
        activity("Merge", "Lookup", ["Load"], source={}, dataset=reference("Ready")),
        delete if last == "Delete" else move,
    )
    write_factory({"Main": main}, dataset=datasets, linkedService=SERVICES)
    for name in ("monday.csv", "orders.csv"):
        scratch.write(f"raw/in/{name}", "id\n1\n")
    failed = scratch.run_adf("Main")
    scratch.write(f"raw/in/{arrived}", "id\n22\n")
    if first == "Copy":  # As `mv` leaves it.
        os.utime(stores.lake().root / "raw/in" / arrived, (0, 1e9))
    scratch.write("raw/ready.csv", "id\n")
    assert scratch.rerun(failed).error is None
    assert scratch.files("raw/in") == [f"raw/in/{arrived}"]
    assert (scratch.run_adf("Main").error, scratch.files("raw/in")) == (None, [])


def test_a_file_that_a_listing_missed_and_a_copy_loaded_is_deleted(scratch):
    datasets = {"In": text("in/"), "Out": text("out/a.csv"), "Ready": text("ready.csv")}
    main = pipeline(
        activity("Look", "GetMetadata", dataset=reference("In"), fieldList=["childItems"]),
        activity("Wait", "Lookup", ["Look"], source={}, dataset=reference("Ready")),
        copy("Load", ["Wait"]),
        activity("Tidy", "Delete", ["Load"], dataset=reference("In"), enableLogging=False),
    )
    write_factory({"Main": main}, dataset=datasets, linkedService=SERVICES)
    scratch.write("raw/in/1.csv", "id\n1\n")
    failed = scratch.run_adf("Main")
    scratch.write("raw/in/2.csv", "id\n2\n")
    scratch.write("raw/ready.csv", "id\n")
    assert (scratch.rerun(failed).error, scratch.files("raw/in")) == (None, [])
    assert landed(scratch)["a.csv"].split() == [b"id", b"1", b"2"]


@pytest.mark.parametrize(
    ("first", "script"),
    [
        ("SELECT 1", "TRUNCATE TABLE [dbo].[Stage]"),
        ("SELECT 1", "delete from stage;"),
        ("TRUNCATE TABLE dbo.Stage", ""),
        ("DROP TABLE IF EXISTS dbo.Stage CREATE TABLE dbo.Stage (id INT)", ""),
        ("SELECT 1", "DROP TABLE IF EXISTS dbo.Stage; CREATE TABLE dbo.Stage (id INT)"),
    ],
)
def test_a_staging_table_that_a_later_item_refilled_is_filled_again(scratch, first, script):
    merge = "INSERT INTO dbo.@{item()} SELECT id FROM dbo.Stage"
    database = {"linkedServiceName": {"referenceName": "Db", "type": "LinkedServiceReference"}}
    body = [
        activity("First", "Script", scripts=[{"text": first}]) | database,
        copy(after=["First"], sink={"preCopyScript": script})
        | {"inputs": [reference("In", file="@item()")]},
        activity("Merge", "Script", ["Copy"], scripts=[{"text": merge}]) | database,
    ]
    items = "@createArray('a', 'b')"
    main = pipeline(activity("Each", "ForEach", items=items, isSequential=True, activities=body))
    datasets = {
        "In": text("@{dataset().file}.csv") | {"parameters": {"file": {"type": "string"}}},
        "Out": dataset("AzureSqlTable", "Db", schema="dbo", table="Stage"),
    }
    write_factory({"Main": main}, dataset=datasets, linkedService=SERVICES)
    scratch.execute("Db", "CREATE TABLE dbo.Stage (id INT); CREATE TABLE dbo.b (id INT)")
    scratch.write("raw/a.csv", "id\n1\n")
    scratch.write("raw/b.csv", "id\n2\n")
    failed = scratch.run_adf("Main")
    assert "1 of 2 items failed" in failed.error

    scratch.execute("Db", "CREATE TABLE dbo.a (id INT)")
    assert scratch.rerun(failed).status == "Succeeded"
    loaded = [scratch.query("Db", f"SELECT id FROM dbo.{table}") for table in "ab"]
    assert loaded == [[{"id": 1}], [{"id": 2}]]


def test_a_child_stages_and_changes_its_own_rows_again(scratch):
    def script(name, after, sql):
        database = {"referenceName": "Db", "type": "LinkedServiceReference"}
        given = activity(name, "Script", [after], scripts=[{"text": sql}])
        return given | {"linkedServiceName": database}

    child = pipeline(
        copy(sink={"preCopyScript": "TRUNCATE TABLE dbo.Stage"})
        | {"inputs": [reference("In", file="@pipeline().parameters.file")]},
        script("Scale", "Copy", "UPDATE dbo.Stage SET id = id * 10"),
        script("Merge", "Scale", "INSERT INTO dbo.Orders SELECT id FROM dbo.Stage"),
        parameters={"file": {"type": "string"}},
    )
    called = {"referenceName": "Child", "type": "PipelineReference"}
    given = {"waitOnCompletion": True, "parameters": {"file": "@item()"}}
    body = [activity("Call", "ExecutePipeline", pipeline=called, **given)]
    items = "@createArray('a', 'b')"
    main = pipeline(activity("Each", "ForEach", items=items, isSequential=True, activities=body))
    datasets = {
        "In": text("@{dataset().file}.csv") | {"parameters": {"file": {"type": "string"}}},
        "Out": dataset("AzureSqlTable", "Db", schema="dbo", table="Stage"),
    }
    write_factory({"Main": main, "Child": child}, dataset=datasets, linkedService=SERVICES)
    scratch.execute("Db", "CREATE TABLE dbo.Stage (id INT); CREATE TABLE Orders (id INT UNIQUE)")
    scratch.execute("Db", "INSERT INTO Orders VALUES (10)")
    scratch.write("raw/a.csv", "id\n1\n")
    scratch.write("raw/b.csv", "id\n2\n")
    failed = scratch.run_adf("Main")
    scratch.execute("Db", "DELETE FROM Orders WHERE id = 10")
    assert scratch.rerun(failed).error is None
    assert scratch.query("Db", "SELECT id FROM Orders ORDER BY id") == [{"id": 10}, {"id": 20}]


def test_a_staging_table_that_a_handler_emptied_is_filled_again(scratch):
    def script(name, after, sql):
        database = {"referenceName": "Db", "type": "LinkedServiceReference"}
        given = activity(name, "Script", after, scripts=[{"text": sql}])
        return given | {"linkedServiceName": database}

    write_copy(
        text("a.csv"),
        dataset("AzureSqlTable", "Db", schema="dbo", table="Stage"),
        script("Merge", ["Copy"], "INSERT INTO dbo.Orders SELECT id FROM dbo.Stage"),
        script("Done", ["Merge"], "SELECT 1"),
        script("Clear", {"Merge": "Failed"}, "TRUNCATE TABLE dbo.Stage"),
    )
    scratch.execute("Db", "CREATE TABLE dbo.Stage (id INT)")
    scratch.write("raw/a.csv", "id\n1\n")
    failed = scratch.rerun(scratch.run_adf("Main"))
    scratch.execute("Db", "CREATE TABLE dbo.Orders (id INT)")
    assert scratch.rerun(failed).status == "Succeeded"
    assert scratch.query("Db", "SELECT id FROM dbo.Orders") == [{"id": 1}]


def fail_after_a_copy(scratch, first, *, in_a_child=False, **options):
    """Then `first` is edited, so that a rerun repeats the Copy after it."""

    def write(edit):
        database = {"referenceName": "Db", "type": "LinkedServiceReference"}
        prepare = activity("First", "Script", scripts=[{"text": first + edit}])
        child = {"referenceName": "Child", "type": "PipelineReference"}
        call = activity("Copy", "ExecutePipeline", ["First"], pipeline=child, waitOnCompletion=True)
        main = pipeline(
            prepare | {"linkedServiceName": database},
            call if in_a_child else copy(after=["First"], **options),
            activity("Last", "Lookup", ["Copy"], source={}, dataset=reference("Ready")),
        )
        out = dataset("AzureSqlTable", "Db", table="Orders")
        datasets = {"In": text("a.csv"), "Out": out, "Ready": text("ready.csv")}
        pipelines = {"Main": main, "Child": pipeline(copy())}
        write_factory(pipelines, dataset=datasets, linkedService=SERVICES)

    write("")
    scratch.execute("Db", "CREATE TABLE dbo.Orders (id INT); INSERT INTO dbo.Orders VALUES (0)")
    scratch.write("raw/a.csv", "id\n1\n")
    failed = scratch.run_adf("Main")
    assert failed.error.startswith("Last: ")
    scratch.write("raw/ready.csv", "id\n")
    write(" -- edited")
    return failed


def copies_of_the_row(scratch):
    return len(scratch.query("Db", "SELECT id FROM dbo.Orders WHERE id = 1"))


@pytest.mark.parametrize("in_a_child", [False, True])
def test_a_copy_adds_its_rows_again_only_in_a_forced_rerun(scratch, in_a_child):
    rerun = fail_after_a_copy(scratch, "SELECT 1", in_a_child=in_a_child)
    for _ in range(2):
        rerun = scratch.rerun(rerun)
        assert (rerun.status, copies_of_the_row(scratch)) == ("Failed", 1)
        assert "would hold them twice" in rerun.error
    assert (scratch.rerun(rerun, force=True).status, copies_of_the_row(scratch)) == ("Succeeded", 2)


@pytest.mark.parametrize(
    ("first", "options"),
    [
        ("TRUNCATE TABLE dbo.Orders", {}),
        ("DELETE FROM dbo.Orders WHERE id > 0", {}),
        ("DELETE FROM dbo.Orders WHERE id > 0", {"in_a_child": True}),
        ("EXEC dbo.Clear", {}),
        ("SELECT 1", {"sink": {"preCopyScript": "DELETE FROM dbo.Orders WHERE id > 0"}}),
    ],
)
def test_a_copy_runs_again_after_its_rows_have_been_deleted(scratch, first, options):
    scratch.execute("Db", "CREATE PROCEDURE dbo.Clear AS DELETE FROM dbo.Orders WHERE id > 0;")
    rerun = scratch.rerun(fail_after_a_copy(scratch, first, **options))
    assert (rerun.error, copies_of_the_row(scratch)) == (None, 1)
