"""Copies of whole files, byte for byte."""

import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from local.firing import describe_triggers
from shared import stores
from shared.copy import addresses
from shared.copy.whole_files import tasks
from shared.errors import TransientError, UsageError
from shared.lake.folder import Folder
from tests.support.file_stores import contents, write
from tests.support.helpers import put, read
from tests.test_watch import tick

FILES = {"a.pdf": random.Random(1).randbytes(70_000), "sub/b.csv": b"a;b\r\n\xff", "empty": b""}


def under(folder, files=FILES):
    return {f"{folder}/{name}": content for name, content in files.items()}


def counts(run):
    assert run.status == "Succeeded", run.error
    return run.rows_written, run.rows_skipped


@pytest.fixture
def lake():
    write(stores.lake(), under("raw/in"))
    return stores.lake()


def test_a_folder_goes_to_each_store_and_back(run, scratch, lake, file_store):
    out = run("copy", source="lake:raw/in", target="files:partner/To Bank")
    assert (counts(out), contents(file_store)) == ((3, 0), under("To Bank"))
    assert [item.output["bytes"] for item in scratch.items(out).values()] == [70_006]
    assert counts(run("copy", source="lake:raw/in", target="files:partner/To Bank")) == (0, 3)
    back = run(
        "copy", source="files:partner/To Bank", target="lake:back", archive="files:partner/x"
    )
    assert (counts(back), contents(lake, "back")) == ((3, 0), under("back"))
    assert contents(file_store) == under("x")


def test_only_what_changed_at_either_end_is_copied_again(storage, run, lake):
    given = {"source": "lake:raw/in/", "target": "lake:raw/out/"}
    run("copy", **given)
    put("raw/in/a.pdf", "new")
    put("raw/out/empty", "spoiled")
    assert counts(run("copy", **given)) == (2, 1)
    lake.delete("raw/out/sub/b.csv")
    assert counts(run("copy", **given)) == (1, 2)
    assert contents(lake, "raw/out") == under("raw/out", FILES | {"a.pdf": b"new"})
    assert counts(run("copy", **given, reload=True)) == (3, 0)


@pytest.mark.parametrize(
    ("source", "target", "more", "landed"),
    [
        ("a.pdf", "out/c.PDF", {}, {"out/c.PDF": "a.pdf"}),
        ("a.pdf", "out/v1.2", {}, {"out/v1.2/a.pdf": "a.pdf"}),
        ("a.pdf", "out/x.csv/", {}, {"out/x.csv/a.pdf": "a.pdf"}),
        ("empty", "out/empty", {}, {"out/empty": "empty"}),
        ("sub/b.csv", "out/c.csv", {"format": "binary"}, {"out/c.csv": "sub/b.csv"}),
        (
            "**/*.csv",
            "out/{run_date:%Y}",
            {"run_date": "2025-01-02"},
            {"out/2025/sub/b.csv": "sub/b.csv"},
        ),
    ],
)
def test_where_files_land(run, lake, source, target, more, landed):
    assert counts(run("copy", source=f"lake:raw/in/{source}", target=f"lake:{target}", **more))
    assert contents(lake, "out") == {path: FILES[name] for path, name in landed.items()}


def test_parameters_for_rows_are_refused(run, lake):
    with pytest.raises(UsageError, match=r"the target is a folder.*columns would have no effect"):
        run("copy", source="lake:raw/in", target="lake:raw/out/", columns="a")
    with pytest.raises(UsageError, match="must be a file or a folder"):
        run("copy", source="lake:raw/in", target="sql:dw/t", format="binary")
    dated = run("copy", source="lake:raw/a.json", target="lake:raw/{run_date}.json", records="x")
    assert "are both .json" in dated.error


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"source": "lake:raw/inn", "target": "lake:out"}, "Did you mean lake:raw/in?"),
        ({"target": "lake:out/a.bin", "format": "binary"}, "End the target with /"),
        ({"target": "lake:raw/in/"}, "taken again"),
        ({"target": "lake:raw/in/{run_date}/"}, "taken again"),
        ({"target": "lake:out", "archive": "lake:raw/in"}, "taken again"),
    ],
)
def test_a_wrong_address_fails_and_changes_nothing(run, lake, given, message):
    assert message in run("copy", **{"source": "lake:raw/in"} | given).error
    assert contents(lake, "raw") | contents(lake, "out") == under("raw/in")


def test_a_missing_source_may_be_allowed(run):
    assert counts(run("copy", source="lake:raw/no", target="lake:out", allow_empty=True)) == (0, 0)


def test_an_archive_in_the_source_is_not_copied_and_keeps_every_version(run, lake):
    given = {
        "source": "lake:raw/in",
        "target": "lake:out",
        "archive": "lake:raw/in/done/{run_date}",
    }
    run("copy", **given, run_date="2025-01-01")
    for day, content in [("2025-01-02", "second"), ("2025-01-02", "third")]:
        put("raw/in/a.pdf", content)
        assert counts(run("copy", **given, run_date=day)) == (1, 0)
    assert contents(lake, "out") == under("out", FILES | {"a.pdf": b"third"})
    assert sorted(contents(lake, "raw/in/done/2025-01-02").values()) == [b"second", b"third"]
    assert lake.names("raw/in/sub") == []


def test_many_files_are_shared_out_and_one_may_fail_alone(run, scratch, add_store, tmp_path):
    files = {f"{n:02}.bin": b"%d" % n for n in range(30)}
    write(stores.lake(), under("raw/in", files))
    store = add_store("file")
    (tmp_path / "partner/07.bin").mkdir()
    failed = run("copy", source="lake:raw/in", target="files:partner/")
    assert (failed.status, failed.rows_written, failed.rows_rejected) == ("Failed", 29, 1)
    assert "lake:raw/in/07.bin" in failed.error
    assert sum(step.kind == "part" for step in scratch.steps(failed).values()) == 4
    (tmp_path / "partner/07.bin").rmdir()
    assert (counts(scratch.rerun(failed)), contents(store)) == ((1, 29), files)


@pytest.mark.parametrize("at", ["copy_file", "move_file"])
@pytest.mark.parametrize("after", [False, True])
def test_a_cut_at_any_point_loses_and_doubles_nothing(run, lake, monkeypatch, at, after):
    real, calls = getattr(tasks, at), []

    def cut(*arguments):
        calls.append(1)
        if len(calls) != 2:
            return real(*arguments)
        if after:
            real(*arguments)
        raise TransientError("Cut off.")

    monkeypatch.setattr(tasks, at, cut)
    done = run("copy", source="lake:raw/in", target="lake:raw/out", archive="lake:raw/done")
    assert (counts(done), contents(lake, "raw")) == ((3, 0), under("raw/out") | under("raw/done"))


def test_two_runs_at_once_both_succeed(run, lake):
    given = {"source": "lake:raw/in", "target": "lake:raw/out", "archive": "lake:raw/done"}
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: run("copy", **given), range(2)))
    assert [each.error for each in runs] == [None, None]
    assert contents(lake, "raw") == under("raw/out") | under("raw/done")


def test_a_target_that_ignores_letter_case_fails_the_run(run, add_store, monkeypatch):
    add_store("file")
    monkeypatch.setattr(Folder, "_on_disk", lambda self, path: self.root / path.lower())
    write(stores.lake(), {"raw/A.pdf": "1", "raw/a.pdf": "2"})
    assert "ignores letter case" in run("copy", source="lake:raw", target="files:partner").error


def test_a_local_path_is_for_the_command_line_and_is_left_clean(run, lake, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="only at the command line"):
        run("copy", source="lake:raw/in", target="My Files/")
    monkeypatch.setattr(addresses, "local_paths_allowed", True)
    run("copy", source="lake:raw/in", target="x/../My Files/")
    folder = tmp_path / "My Files"
    found = {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }
    assert found == FILES
    os.utime(folder / "a.pdf", (0, 0))
    assert counts(run("copy", source="My Files/*.pdf", target="lake:out")) == (1, 0)
    assert read("out/a.pdf") == FILES["a.pdf"]


def test_a_watch_lands_each_file_as_it_is(host, add_store):
    add_store("sftp", SETTLE_SECONDS="20")
    Path("partner/in").mkdir()
    Path("partner/in/a.pdf").write_text("1")
    os.utime("partner/in/a.pdf", (time.time() - 3600,) * 2)
    Path("pipelines.toml").write_text(
        'samples = false\n[land]\nuses = "copy"\nwatch = "files:partner/in"\n'
        'params = { target = "lake:raw/in/", archive = "files:partner/in/done" }'
    )
    assert [len(tick(host)) for _ in "12"] == [1, 0]
    assert contents(stores.lake(), "raw") == {"raw/in/a.pdf": b"1"}
    assert "files:partner/in" in describe_triggers()[1]


def test_check_takes_a_copy_of_whole_files(lakefeed, scratch):
    scratch.write("raw/in/a.pdf", "1")
    ends = 'source = "lake:raw/in/", target = "lake:raw/out/"'
    each = 'for_each = ["a.pdf"], source = "lake:raw/in/{item}", target = "lake:raw/out/"'
    Path("pipelines.toml").write_text(
        f'samples = false\n[a]\nuses = "copy"\nparams = {{ {ends} }}\n'
        f'[b.steps]\none = {{ uses = "copy", {ends} }}\neach = {{ uses = "copy", {each} }}'
    )
    rows = re.findall(
        r"(Source|Target) of \S+ +(\w+) +(1 file|lake:raw/out)", lakefeed("check").stdout
    )
    source, target = ("Source", "ok", "1 file"), ("Target", "ok", "lake:raw/out")
    assert rows == [source, target, source, target, target]
