"""The folder pipeline and its record of each target, on both back ends."""

import csv
import gzip
import io
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from activities import json_to_csv
from shared import stores
from shared.copy.converted import conversions
from shared.errors import ConflictError, TransientError, UsageError
from shared.lake.folder_lake import FolderLake
from shared.runs import ledger
from shared.runs.requests import rerun_request
from tests.support.helpers import eventually, items, paths, put, read

ORDERS, CSV = "raw/Verde/orders.json", "cleansed/Verde/orders.csv"
WITH_ITEMS = '[{"id":1,"items":[{"sku":"A"}]}]'


def versions(folder):
    return [file.version for file in stores.lake().list(folder)]


@pytest.fixture
def held_up(monkeypatch):
    """Stops the first conversion once it has opened its source, until `go` is set."""
    reached, go, convert = threading.Event(), threading.Event(), json_to_csv.convert

    def slow(*arguments, **options):
        if not reached.is_set():
            reached.set()
            assert go.wait(60)
        return convert(*arguments, **options)

    monkeypatch.setattr(json_to_csv, "convert", slow)
    yield reached, go
    go.set()


def test_a_folder_is_mirrored_and_other_files_are_counted(storage, run):
    put("raw/Verde/a.JSON", '[{"n":1.10}]')
    put("raw/Verde/2027/b.v2.jsonl", '{"n":1,"list":[{"m":2}]}\n')
    put("raw/Verde/none.json", "[]")
    put("raw/Verde/notes.txt", "hello")
    put("raw/Verde/._a.JSON", "\0\5\x16\7")
    put("raw/Verdel/c.json", "[{}]")
    ended = run("json_to_csv")
    assert (ended.status, ended.rows_read, ended.rows_written) == ("Succeeded", 2, 2)
    assert {path: read(path) for path in paths("cleansed")} == {
        "cleansed/Verde/a.csv": b"n\r\n1.10\r\n",
        "cleansed/Verde/2027/b.v2.csv": b'n,list\r\n1,"[{""m"":2}]"\r\n',
        "cleansed/Verde/none.csv": b"",
    }
    assert ended.note == "Other files passed over: 1, such as raw/Verde/notes.txt."


def test_an_empty_folder_succeeds_and_says_so(run):
    (stores.lake().root / "raw/Verde").mkdir(parents=True)
    ended = run("json_to_csv")
    assert (ended.status, ended.note) == ("Succeeded", "No file matches raw/Verde.")


def test_a_file_named_outright_must_be_there(run):
    assert (
        "There is no file or folder raw/Verde/orders.json"
        in run("json_to_csv", source=ORDERS).error
    )


def test_wildcards_can_name_any_ending(run):
    for name in ["jan/a.log", "jan/b.json", "feb/a.log"]:
        put(f"raw/in/{name}", '{"n":1}\n{"n":2}\n')
    assert run("json_to_csv", source="raw/in/*/*.log", target="raw/out").rows_written == 4
    assert paths("raw/out") == ["raw/out/feb/a.csv", "raw/out/jan/a.csv"]
    with pytest.raises(UsageError, match="target: name one folder"):
        run("json_to_csv", target="raw/*")


def test_only_a_new_version_new_options_or_a_lost_file_converts_again(storage, run):
    put(ORDERS, WITH_ITEMS)
    run("json_to_csv")
    before = versions("cleansed")
    again = run("json_to_csv", concurrency=1)
    assert (again.rows_written, again.rows_skipped, versions("cleansed")) == (0, 1, before)
    assert run("json_to_csv", explode="items").rows_written == 1
    assert read(CSV) == b"id,items.sku\r\n1,A\r\n"
    put(ORDERS, '[{"id":2}]')
    assert run("json_to_csv", explode="items").rows_written == 1
    stores.lake().delete(CSV)
    assert run("json_to_csv", explode="items").rows_written == 1
    assert read(CSV) == b"id\r\n2\r\n"


def test_broken_json_fails_alone_and_leaves_the_old_output(storage, run, host):
    put(ORDERS, WITH_ITEMS)
    run("json_to_csv", arrays="tables")
    before = {path: read(path) for path in paths("cleansed")}
    put(ORDERS, '[{"id":2,"items":[]},\n{"id":')
    put("raw/Verde/other.json", '[{"n":1}]')
    ended = run("json_to_csv", arrays="tables")
    assert (ended.status, ended.rows_written) == ("Failed", 1)
    assert "line 2, column 7" in items(ended)[ORDERS].error
    assert {path: read(path) for path in before} == before
    put(ORDERS, '[{"id":2}]')
    assert list(items(host.run(rerun_request(ended.id)))) == [ORDERS]
    assert read(CSV) == b"_row,id\r\n1,2\r\n"


def test_a_second_source_never_overwrites_a_target(storage, run):
    put("raw/Verde/orders.jsonl", '{"from":"lines"}')
    run("json_to_csv")
    put(ORDERS, '[{"from":"array"}]')
    error = items(run("json_to_csv"))[ORDERS].error
    assert f"{CSV} is made from raw/Verde/orders.jsonl" in error
    assert read(CSV) == b"from\r\nlines\r\n"
    stores.lake().delete("raw/Verde/orders.jsonl")
    stores.lake().delete(CSV)  # As the error says.
    assert run("json_to_csv").status == "Succeeded"
    assert read(CSV) == b"from\r\narray\r\n"


def test_two_sources_at_once_leave_one_owner(storage, run):
    for ending in ["json", "jsonl", "ndjson", "JSON"]:
        put(f"raw/Verde/orders.{ending}", f'[{{"from":"{ending}"}}]')
    done = [item.key for item in items(run("json_to_csv")).values() if not item.error]
    assert [f"from\r\n{key.rpartition('.')[2]}\r\n".encode() for key in done] == [read(CSV)]


def test_a_child_table_does_not_overwrite_another_sources_file(run):
    put("raw/Verde/orders/items.json", '[{"own":1}]')
    run("json_to_csv")
    put(ORDERS, WITH_ITEMS)
    assert "is made from" in items(run("json_to_csv", source=ORDERS, arrays="tables"))[ORDERS].error
    assert paths("cleansed") == ["cleansed/Verde/orders/items.csv"]
    assert read("cleansed/Verde/orders/items.csv") == b"own\r\n1\r\n"


def test_converting_again_removes_only_its_own_old_child_tables(storage, run):
    put(ORDERS, '[{"items":[1],"tags":[2]}]')
    put("raw/Verde/orders/returns.json", '[{"n":1}]')
    put("cleansed/Verde/orders/mine.csv", "kept")
    run("json_to_csv", arrays="tables")
    put(ORDERS, '[{"items":[1]}]')
    run("json_to_csv", arrays="tables")
    names = [path.rpartition("/")[2] for path in paths("cleansed/Verde/orders")]
    assert names == ["items.csv", "mine.csv", "returns.csv"]


@pytest.mark.parametrize("ignores_case", [False, True])
def test_a_child_table_whose_key_changes_case_is_not_lost(run, monkeypatch, ignores_case):
    if ignores_case:
        locate = FolderLake._locate
        monkeypatch.setattr(FolderLake, "_locate", lambda lake, path: locate(lake, path.lower()))
    for key in ["Items", "items"]:
        put("raw/in/a.json", f'[{{"{key}":[1]}}]')
        run("json_to_csv", source="raw/in", target="raw/out", arrays="tables")
    assert paths("raw/out/a") == ["raw/out/a/items.csv"]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow no such name")
def test_a_name_that_is_not_utf8_fails_alone(run):
    put(ORDERS, WITH_ITEMS)
    (stores.lake().root / "raw/Verde" / os.fsdecode(b"caf\xe9.json")).write_text("[]")
    ended = run("json_to_csv")
    assert (ended.status, paths("cleansed")) == ("Failed", [CSV])
    assert "not UTF-8" in ended.error


def test_source_and_target_may_be_one_folder_but_a_delivered_file_is_kept(run):
    put(ORDERS, WITH_ITEMS)
    put("raw/Verde/stock.json", "[]")
    put("raw/Verde/stock.csv", "delivered")
    for _ in range(2):
        ended = items(run("json_to_csv", target="raw/Verde"))
        assert [item.status for item in ended.values()] == ["Succeeded", "Failed"]
    assert read("raw/Verde/stock.csv") == b"delivered"


def test_a_duplicate_run_waits_and_is_skipped(storage, run, held_up):
    reached, go = held_up
    put(ORDERS, WITH_ITEMS)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, "json_to_csv")
        assert reached.wait(60)
        second = pool.submit(run, "json_to_csv")
        eventually(lambda: any("Waiting for" in note for note in notes_of_running_items()))
        go.set()
    assert (first.result().rows_written, first.result().status) == (1, "Succeeded")
    assert (second.result().rows_skipped, second.result().status) == (1, "Succeeded")


def notes_of_running_items():
    runs = ledger.list_runs()
    return [item.output.get("note", "") for each in runs for item in items(each).values()]


def test_an_older_version_never_replaces_a_newer(storage, run, held_up, monkeypatch):
    reached, go = held_up
    monkeypatch.setattr(conversions, "is_held", lambda *_: False)  # As if its hold had expired.
    put(ORDERS, '[{"v":"old"}]')
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(run, "json_to_csv")
        assert reached.wait(60)
        put(ORDERS, '[{"v":"new"}]')
        run("json_to_csv")
        before = versions("cleansed")
        go.set()
    assert (slow.result().status, slow.result().rows_written) == ("Succeeded", 0)
    assert (read(CSV), versions("cleansed")) == (b"v\r\nnew\r\n", before)


def test_a_file_being_written_does_not_replace_one_published_meanwhile(storage):
    put(ORDERS, "[]")
    target = conversions.HeldTarget(CSV, stores.lake().stat(ORDERS), "run", ledger.is_running)
    with pytest.raises(ConflictError), target.create(CSV):
        put(CSV, "newer")
    put(ORDERS, "[ ]")
    with pytest.raises(ConflictError), target.create(CSV):
        pass
    assert read(CSV) == b"newer"


def test_a_fault_between_two_tables_is_made_good(run, monkeypatch):
    put(ORDERS, WITH_ITEMS)
    faults, create = [TransientError("Storage is away.")], conversions.HeldTarget.create

    def failing(self, path):
        if path == CSV and faults:
            put(ORDERS, '[{"id":2}]')
            raise faults.pop()
        return create(self, path)

    monkeypatch.setattr(conversions.HeldTarget, "create", failing)
    assert run("json_to_csv", arrays="tables").status == "Succeeded"
    assert paths("cleansed") == [CSV]


def test_parquet_of_several_blocks(storage, run, tmp_path):
    numbers = [hash((n, 1)) for n in range(150_000)]
    put(ORDERS, "{" + '"rows":[' + ",".join(f'{{"n":{n},"t":"{n:x}"}}' for n in numbers) + "]}")
    assert run("json_to_csv", format="parquet").rows_written == len(numbers)
    (tmp_path / "t.parquet").write_bytes(read("cleansed/Verde/orders.parquet"))
    assert [n for n, _ in duckdb.connect().sql("FROM 't.parquet'").fetchall()] == numbers


@pytest.mark.parametrize("damage", ["", "id\r\n9\r\n"])
@pytest.mark.parametrize("path", [CSV, "cleansed/Verde/orders/items.csv"])
def test_an_output_that_was_emptied_or_changed_is_made_again(storage, run, path, damage):
    put(ORDERS, WITH_ITEMS)
    run("json_to_csv", arrays="tables")
    good = read(path)
    put(path, damage)
    assert (run("json_to_csv", arrays="tables").rows_written, read(path)) == (1, good)
    assert run("json_to_csv", arrays="tables").rows_skipped == 1


def test_an_emptied_output_is_made_again_though_its_record_has_no_version(run, monkeypatch):
    monkeypatch.setattr(conversions, "note_written", lambda path: None)  # As in release 0.1.
    put(ORDERS, WITH_ITEMS)
    run("json_to_csv")
    assert run("json_to_csv").rows_skipped == 1
    put(CSV, "")
    assert run("json_to_csv").rows_written == 1


def test_gzip_loses_its_ending_and_a_lone_null_keeps_its_row(storage, run):
    put(f"{ORDERS}.gz", gzip.compress(b'[{"a":1},{"a":null},{"a":"x\\r\\n\\r\\ny"}]'))
    put("raw/Verde/one.jsonl.GZ", gzip.compress(b'{"list":[{"m":2}]}'))
    put("raw/Verde/backup.tar.gz", gzip.compress(b"other"))
    assert run("json_to_csv").status == "Succeeded"
    assert paths("cleansed") == ["cleansed/Verde/one.csv", CSV]
    rows = csv.DictReader(io.StringIO(read(CSV).decode(), newline=""))
    assert [row["a"] for row in rows] == ["1", "", "x\r\n\r\ny"]
    assert read("cleansed/Verde/one.csv").startswith(b"list\r\n")


@pytest.mark.parametrize(
    "text", ['{"events":null,"error":"export failed"}', '{"events":[{"id":2}],"events":[]}']
)
def test_a_failed_export_leaves_the_old_output(storage, run, text):
    put(ORDERS, '{"events":[{"id":1}]}')
    run("json_to_csv")
    put(ORDERS, text)
    assert (run("json_to_csv").status, read(CSV)) == ("Failed", b"id\r\n1\r\n")
