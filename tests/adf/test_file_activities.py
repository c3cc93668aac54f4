"""GetMetadata, Validation and Delete."""

import base64
import hashlib
import re

import pytest

from activities import adf_files
from shared.errors import UsageError
from tests.support.adf_copies import SERVICES, dataset, files, reference, text, write_copy
from tests.support.factories import activity, fail, pipeline, write_factory
from tests.support.file_stores import write

TREE = ["a/1.txt", "a/2.csv", "a/b/3.txt", "a/b/c/4.csv", "ab/5.txt"]
CSV = "id,name\n1,Ann\n"


@pytest.fixture
def ran(scratch):
    """Runs one activity on a dataset of a small tree. Gives the run and its output."""
    for path in TREE:
        scratch.write(f"raw/{path}", CSV)

    def run(kind, place, *others, **options):
        found = text(place) if isinstance(place, str) else place
        main = pipeline(activity("It", kind, dataset=reference("Set"), **options), *others)
        write_factory({"Main": main}, dataset={"Set": found}, linkedService=SERVICES)
        ended = scratch.run_adf("Main")
        return ended, scratch.steps(ended)["It"].output

    return run


def test_metadata_of_a_file(ran, storage):
    fields = ["exists", "itemName", "itemType", "size", "contentMD5", "structure", "columnCount"]
    _, output = ran("GetMetadata", "a/2.csv", fieldList=[*fields, "lastModified"])
    assert [output[name] for name in fields] == [
        *(True, "2.csv", "File", len(CSV)),
        base64.b64encode(hashlib.md5(CSV.encode()).digest()).decode(),
        [{"name": "id", "type": "String"}, {"name": "name", "type": "String"}],
        2,
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", output["lastModified"])


def test_the_structure_of_json_is_its_keys(ran, scratch):
    scratch.write("raw/x.json", '{"a": 1}\n{"b": 2}')
    _, output = ran("GetMetadata", files("Json", "x.json"), fieldList=["structure"])
    assert [column["name"] for column in output["structure"]] == ["a", "b"]


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        ({"recursive": True}, ["1.txt File", "2.csv File", "b Folder"]),
        ({"modifiedDatetimeStart": "2001-01-01T00:00:00Z"}, ["1.txt File", "2.csv File"]),
        ({"modifiedDatetimeEnd": "2001-01-01T00:00:00Z"}, []),
    ],
)
def test_child_items_are_one_level(ran, storage, store, expected):
    _, output = ran("GetMetadata", "a/", fieldList=["childItems"], storeSettings=store)
    assert [f"{each['name']} {each['type']}" for each in output["childItems"]] == expected


def test_what_is_absent_fails_unless_exists_is_asked(ran, storage):
    assert ran("GetMetadata", "a/1", fieldList=["exists", "size"])[1]["exists"] is False
    assert "ask for the field exists" in ran("GetMetadata", "c/", fieldList=["childItems"])[0].error
    assert "has no childItems" in ran("GetMetadata", "a/1.txt", fieldList=["childItems"])[0].error


@pytest.mark.parametrize(
    ("place", "store", "deleted"),
    [
        ("a/", {}, "12"),
        ("a/", {"recursive": True}, "1234"),
        ("a/1.txt", {"recursive": True}, "1"),
        ("a/b", {"recursive": True}, ""),
        ("a/none.txt", {}, ""),
        ("a/", {"wildcardFileName": "*.txt"}, "1"),
        ("a/", {"wildcardFileName": "*.txt", "recursive": True}, "13"),
        ("a/", {"recursive": True, "modifiedDatetimeEnd": "2001-01-01T00:00:00Z"}, ""),
        ("/", {"prefix": "a/"}, "12"),
    ],
)
def test_delete_takes_what_adf_would(ran, scratch, place, store, deleted):
    run, output = ran("Delete", place, storeSettings=store, enableLogging=False)
    assert (run.status, output["filesDeleted"]) == ("Succeeded", len(deleted))
    assert scratch.files("raw") == [f"raw/{path}" for path in TREE if path[-5] not in deleted]


def test_a_folder_that_is_deleted_whole_is_gone_and_logged(ran, scratch, storage):
    log = {"linkedServiceName": {"referenceName": "Blob"}, "path": "logs/deleted"}
    look = activity("Look", "GetMetadata", ["It"], dataset=reference("Set"), fieldList=["exists"])
    options = {"recursive": True, "enableLogging": True, "logStorageSettings": log}
    run, output = ran("Delete", "a/b/", look, **options)
    assert scratch.steps(run)["Look"].output["exists"] is False
    assert scratch.read(output["logPath"].removeprefix("lake:")).decode().splitlines() == [
        "Name,Category,Status,Error",
        "a/b/3.txt,File,Deleted,",
        "a/b/c/4.csv,File,Deleted,",
    ]


def test_a_name_in_the_log_stays_text_in_a_spreadsheet(ran, scratch):
    scratch.write("raw/=cmd/1.txt", "x")
    log = {"linkedServiceName": {"referenceName": "Blob"}, "path": "logs/deleted"}
    _, output = ran("Delete", "=cmd/", enableLogging=True, logStorageSettings=log)
    assert b"\n'=cmd/1.txt," in scratch.read(output["logPath"].removeprefix("lake:"))


def test_delete_shares_many_files_out(ran, scratch):
    for number in range(30):
        scratch.write(f"raw/many/{number}", "x")
    assert ran("Delete", "many/")[1]["filesDeleted"] == 30
    assert scratch.files("raw/many") == []


def test_only_an_older_dataset_has_a_wildcard_in_its_name(ran, scratch):
    assert "Nothing was deleted" in ran("Delete", "a/*.txt")[0].error
    assert "Nothing was deleted" in ran("Delete", "a*/")[0].error
    with pytest.raises(UsageError, match="wildcardFolderPath"):
        ran("Delete", "a/", storeSettings={"wildcardFolderPath": "*"})
    ran("Delete", dataset("AzureBlob", "Blob", folderPath="raw/a", fileName="*.txt"))
    assert scratch.files("raw") == [f"raw/{path}" for path in TREE[1:]]


@pytest.mark.parametrize(
    ("place", "options", "status"),
    [
        ("a/1.txt", {"minimumSize": len(CSV)}, "Succeeded"),
        ("a/1.txt", {"minimumSize": len(CSV) + 1}, "Failed"),
        ("a/", {"childItems": True}, "Succeeded"),
        ("a/", {"childItems": False}, "Failed"),
        ("c/", {}, "Failed"),
    ],
)
def test_validation_passes_or_times_out(ran, place, options, status):
    run, _ = ran("Validation", place, timeout="0.00:00:30", sleep=10, **options)
    assert run.status == status
    assert status == "Succeeded" or "timed out after 30 s" in run.error


def test_validation_waits_for_a_file(ran, scratch, monkeypatch):
    real, looks = adf_files.metadata.of_files, []

    def arriving(*given):
        looks.append(1)
        if len(looks) == 3:
            scratch.write("raw/late.csv", CSV)
        return real(*given)

    monkeypatch.setattr(adf_files.metadata, "of_files", arriving)
    run, output = ran("Validation", "late.csv")
    assert (run.status, output["exists"], len(looks)) == ("Succeeded", True, 3)


def test_a_rerun_deletes_no_file_that_came_later(ran, scratch):
    run, _ = ran("Delete", "a/", fail("Then", ["It"]))
    scratch.write("raw/a/new.csv", CSV)
    scratch.rerun(run)
    assert "raw/a/new.csv" in scratch.files("raw/a")


def test_a_store_removes_only_an_empty_folder(file_store):
    write(file_store, {"a/b/1": b"x", "a/2": b"x"})
    file_store.delete("a/b/1")
    for folder in ("a/b", "a", "absent"):
        file_store.remove_folder(folder)
    assert (file_store.names("a/b"), list(file_store.names("a"))) == (None, ["2"])


def test_delete_knows_the_files_that_a_copy_took_in_any_store(scratch, file_store):
    write(file_store, {"in/a.csv": CSV})
    location = {"type": "SftpLocation", "folderPath": "in"}
    source = dataset("DelimitedText", "Partner", location=location, firstRowAsHeader=True)
    delete = activity("Tidy", "Delete", ["Copy"], dataset=reference("In"), enableLogging=False)
    services = SERVICES | {"Partner": {"type": "Sftp", "typeProperties": {"host": "x.invalid"}}}
    write_copy(source, text("out/a.csv"), delete, services=services)
    assert scratch.run_adf("Main").error is None
    assert (scratch.files("raw/out"), list(file_store.list("in"))) == (["raw/out/a.csv"], [])
