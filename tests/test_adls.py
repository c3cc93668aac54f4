"""What ADLS Gen2 does and Azurite doesn't."""

import json
import re
import threading
from datetime import UTC, datetime

import pytest

from shared import sql, stores
from shared.errors import ConflictError, TransientError
from shared.lake import ABSENT, find
from shared.samples.institutes.registry import register_institute
from tests.support.adls import Adls
from tests.support.helpers import items, paths, put, read

LARGE = b"0123456789" * 500_000


@pytest.fixture
def adls(azurite, serve, monkeypatch):
    return Adls(azurite).serve(serve, monkeypatch.setenv)


@pytest.mark.parametrize("path", ["raw/out/a.csv", "raw/50%41 é/a.csv"])
def test_a_large_file_replaces_one_made_through_the_data_lake_api(adls, path):
    adls.flush(path, b"old")
    with stores.lake().create(path, stores.lake().stat(path).version) as file:
        file.write(LARGE)
        assert read(path) == b"old"
    assert (paths("raw"), read(path) == LARGE) == ([path], True)


@pytest.mark.parametrize(
    ("replaces", "error"), [(ABSENT, ConflictError), ("0x1", ConflictError), (None, KeyError)]
)
def test_that_replacement_is_whole_or_leaves_no_trace(adls, replaces, error):
    def write():
        with stores.lake().create("raw/a.csv", replaces) as file:
            file.write(LARGE)
            if error is KeyError:
                raise KeyError

    adls.flush("raw/a.csv", b"old")
    with pytest.raises(error):
        write()
    assert (paths("raw"), read("raw/a.csv")) == (["raw/a.csv"], b"old")


@pytest.mark.parametrize("metadata", [{"Hdi_isfolder": "true"}, {"hdi_isfolder": "True"}, None])
def test_a_folders_marker_does_not_hide_its_files(adls, metadata):
    put("raw/x/a.json", "[]")
    put("raw/x.empty", "")
    adls.blob("raw/x").upload_blob(b"", metadata=metadata)
    assert [file.path for file in find(stores.lake(), "raw/x")] == ["raw/x/a.json"]
    assert paths("raw") == ["raw/x.empty", "raw/x/a.json"]
    assert stores.lake().stat("raw/x.empty").size == 0


def test_files_are_in_name_order_though_the_service_puts_the_slash_first(adls):
    names = ["raw/a-b", "raw/a.txt", "raw/a/b"]
    for name in names:
        put(name, "1")
    assert paths("raw") == names


def test_an_empty_directory_is_a_source_that_exists(adls, run):
    put("raw/other", "1")
    adls.blob("raw/Verde").upload_blob(b"", metadata={"Hdi_isfolder": "true"})
    assert run("json_to_csv").status == "Succeeded"


def test_a_flushed_file_is_loaded_once_it_has_stopped_growing(adls, run, monkeypatch):
    monkeypatch.setattr("shared.lake.azure.SETTLE_SECONDS", 1.5, raising=False)
    adls.flush("raw/Verde/a.jsonl", b'{"n":1}\n')
    rest = threading.Timer(0.3, adls.flush, ["raw/Verde/a.jsonl", b'{"n":1}\n{"n":2}\n'])
    rest.start()
    ended = run("json_to_csv")
    rest.join()
    assert (ended.status, ended.rows_written) == ("Succeeded", 2)


def test_a_file_just_flushed_or_still_leased_is_not_loaded(adls, run, monkeypatch):
    adls.flush("raw/Verde/a.jsonl", b'{"n":1}\n')
    assert "raw/Verde/a.jsonl is still being written" in run("json_to_csv").error
    monkeypatch.setattr("shared.lake.azure.SETTLE_SECONDS", 0)
    lease = adls.blob("raw/Verde/a.jsonl").acquire_lease()
    assert "raw/Verde/a.jsonl is still being written" in run("json_to_csv").error
    lease.release()
    assert run("json_to_csv").rows_written == 1


def test_a_blob_uploaded_in_one_piece_or_by_us_needs_no_wait(adls):
    put("raw/in/ours", LARGE)
    adls.blob("raw/in/theirs").upload_blob(b"[]")
    assert len(list(find(stores.lake(), "raw/in"))) == 2


def test_files_of_one_second_load_in_the_order_of_their_etags(adls, run):
    second = datetime(2020, 1, 1, tzinfo=UTC)
    ticks = (second - datetime.min.replace(tzinfo=UTC)).days * 86400 * 10**7
    for name in "ab":
        put(f"raw/events/{name}.json", json.dumps({"events": []}))

    def as_azure_lists(xml):
        etags = [ticks + 9_000_000, ticks + 2_000_000]
        xml = re.sub(r"(?<=<Last-Modified>)[^<]+", "Wed, 01 Jan 2020 00:00:00 GMT", xml)
        return re.sub(r"(?<=<Etag>)[^<]+", lambda _: f"0x{etags.pop(0):X}", xml)

    adls.edit_listing = as_azure_lists
    assert list(items(run("events"))) == ["raw/events/b.json", "raw/events/a.json"]


def test_a_blob_with_blocks_on_their_way_is_not_finished(adls, monkeypatch):
    monkeypatch.setattr("shared.lake.azure.SETTLE_SECONDS", 0)
    put("raw/other", "1")
    blob = adls.blob("raw/in/a.csv")
    blob.stage_block("1", b"n\n")
    blob.commit_block_list(["1"])
    blob.stage_block("2", b"1\n")
    with pytest.raises(TransientError, match="still being written"):
        find(stores.lake(), "raw/in")
    blob.commit_block_list(["1", "2"])
    assert next(find(stores.lake(), "raw/in")).size == 4


def test_the_target_of_a_copy_that_is_under_way_is_not_finished(adls):
    put("raw/in/a.csv", "")
    pending = "<CopyStatus>pending</CopyStatus></Properties>"
    adls.edit_listing = lambda xml: xml.replace("</Properties>", pending)
    with pytest.raises(TransientError, match="still being written"):
        find(stores.lake(), "raw/in")


def test_a_file_that_is_flushed_in_the_middle_of_a_value_waits_for_the_rest(adls, run, monkeypatch):
    monkeypatch.setattr("shared.lake.azure.SETTLE_SECONDS", 0)
    half = b"id,balance\n1,80.50\n2,3.25\n3,100.00\n4,12"
    given = {"source": "lake:raw/in", "target": "lake:cleansed/all.csv"}
    adls.flush("raw/in/a.csv", half)
    assert "middle of a line" in run("copy", **given).error
    assert paths("cleansed") == []
    adls.flush("raw/in/a.csv", half + b"50.00")
    assert run("copy", **given).status == "Succeeded"
    assert read("cleansed/all.csv").endswith(b"4,1250.00\r\n")


def test_institutes_merges_no_balance_that_is_half_flushed(adls, run, new_database, monkeypatch):
    monkeypatch.setattr("shared.lake.azure.SETTLE_SECONDS", 0)
    staging, north = new_database("bookkeeping", "staging").name, new_database("institute")
    with sql.connect(staging) as database:
        register_institute(database, 7, north.name)
    half = b"InstituteId,StudentId,FullName,Email,EnrolledOn,Balance\n7,S1,Asha,,2025-03-14,12"
    adls.flush("raw/institutes/a.csv", half)
    assert "a.csv is still being written" in run("institutes", database=staging).error
    assert north.text("Institute") == []
    adls.flush("raw/institutes/a.dat", half)
    other = {"source": "raw/institutes/a.dat", "database": staging}
    assert "middle of a line" in run("institutes", **other).error
    adls.flush("raw/institutes/a.csv", half + b"50.00\r\n")
    assert run("institutes", database=staging).status == "Succeeded"
    assert [float(row[-1]) for row in north.text("Institute")] == [1250]


def test_a_marker_vouches_for_a_flushed_file(adls, run, monkeypatch):
    monkeypatch.setattr("shared.lake.azure.SETTLE_SECONDS", 0)
    monkeypatch.setattr("shared.lake.base.LONGEST_STALL_SECONDS", 0)
    adls.flush("raw/Verde/a.jsonl", b'{"n":1}\n' * 4096)
    assert "a block of an upload" in run("json_to_csv").error
    put("raw/Verde/a.jsonl.done", "")
    assert run("json_to_csv").rows_written == 4096

    monkeypatch.setattr("shared.lake.azure.SETTLE_SECONDS", 60)
    monkeypatch.setenv("MARKER_FILES", "lake:raw/in/{stem}.ok, lake:cleansed/in/_SUCCESS")
    given = {"source": "lake:raw/in", "target": "lake:cleansed/in/a.csv", "archive": "lake:raw/old"}
    adls.flush("raw/in/a.csv", b"id,qty\n1,12")
    assert "no marker raw/in/a.ok" in run("copy", **given).error
    put("raw/in/a.ok", "")
    assert run("copy", **given).rows_written == 1
    assert [read(file.path) for file in find(stores.lake(), "cleansed/in")] == [
        b"id,qty\r\n1,12\r\n"
    ]
