"""A file that is overwritten with the same size and time is new. One only handled is not."""

import os
import shutil
import time
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from shared import settings, stores
from shared.errors import ConflictError
from shared.lake import change_times, find
from tests.support.file_stores import contents
from tests.support.helpers import eventually, paths, read
from tests.test_watch import tick

LONG_AGO = 1_700_000_000


def deliver(file, text):
    """As `cp -p` does: in place, and with the original's time."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    os.utime(file, (LONG_AGO, LONG_AGO))
    return file


def in_lake(path):
    return settings.home() / "lake" / path


def handle(file):
    file.chmod(0o600)
    file.rename(aside := file.with_name("aside"))
    aside.rename(file)


@pytest.fixture(autouse=True)
def no_schedules(isolated):
    Path("pipelines.toml").write_text('[weather]\nschedule = ""\n')


def test_watch_converts_each_content_once(host, monkeypatch, tmp_path):
    for number in (1, 2, 1):
        file = deliver(in_lake("raw/Verde/a.json"), f'[{{"n":{number}}}]')
        assert len(tick(host)) == 1
        assert read("cleansed/Verde/a.csv").split() == [b"n", b"%d" % number]
        handle(file)
        assert tick(host) == []
    monkeypatch.setenv("LAKEFEED_HOME", str(shutil.copytree(settings.home(), tmp_path / "copy")))
    assert tick(host) == []


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("lake:raw/in", "lake:cleansed/a.jsonl"),
        ("files:partner/", "lake:cleansed/in/"),
    ],
)
def test_copy_takes_the_new_content(run, add_store, tmp_path, source, target):
    add_store("file")
    file = in_lake("raw/in/a.csv") if "lake:" in source else tmp_path / "partner/a.csv"
    rows = {"mode": "append", "changed_files": "new"} if "jsonl" in target else {}
    for name in ("ann", "bob"):
        deliver(file, f"name\n{name}\n")
        assert run("copy", source=source, target=target, **rows).rows_written == 1
        handle(file)
        assert run("copy", source=source, target=target, **rows).rows_written == 0
    assert b"bob" in read(paths("cleansed")[-1])


def test_a_version_that_was_stored_earlier_still_matches():
    found = deliver(file := in_lake("raw/a.csv"), "n\n1\n").stat()
    stored = f"{found.st_mtime_ns:x}-{found.st_size:x}-{found.st_ino:x}"
    stores.lake().open("raw/a.csv", stored).close()
    handle(file)
    assert stores.lake().stat("raw/a.csv").version == stored


@pytest.mark.parametrize("size", [10, 2_000_000])
def test_a_reader_never_sees_a_mix(size):
    file = deliver(in_lake("raw/a.csv"), "1" * size)
    with stores.lake().open("raw/a.csv") as stream:
        deliver(file, "2" * size)
        with pytest.raises(ConflictError):
            stream.read()


def test_a_large_file_outlasts_a_chmod_too():
    file = deliver(in_lake("raw/a.csv"), "1" * 2_000_000)

    def is_unmoved():
        version = stores.lake().stat("raw/a.csv").version
        read("raw/a.csv")
        file.chmod(0o600)
        return stores.lake().stat("raw/a.csv").version == version

    eventually(is_unmoved, 5)  # Its checksum is taken in the background.


@pytest.fixture
def windows(monkeypatch):
    """Its stat gives a creation time as st_ctime, and only kernel32 has the change time."""
    real_stat, handles = os.stat, []

    def with_creation_time(stat):
        def created(*arguments, **options):
            found = stat(*arguments, **options)
            fields = {name: getattr(found, name) for name in dir(found) if name.startswith("st_")}
            return SimpleNamespace(**fields | {"st_ctime_ns": 5})

        return created

    def create_file(path, *_):
        handles.append(path)
        return len(handles)

    def information(handle, kind, times, size):
        assert (kind, size) == (0, 40)  # FILE_BASIC_INFO
        times[3] = real_stat(handles[handle.value - 1]).st_ctime_ns // 100 + 116444736 * 10**9
        return 1

    kernel32 = SimpleNamespace(
        CreateFileW=create_file, GetFileInformationByHandleEx=information, CloseHandle=bool
    )
    monkeypatch.setattr(change_times, "_kernel32", lambda: kernel32)
    monkeypatch.setattr(Path, "stat", with_creation_time(real_stat))
    monkeypatch.setattr(os, "fstat", with_creation_time(os.fstat))


def test_an_overwrite_is_seen_on_a_simulated_windows(windows):
    file, lake = deliver(in_lake("raw/a.csv"), "1"), stores.lake()
    first = lake.stat("raw/a.csv").version
    read("raw/a.csv")
    handle(file)
    with lake.open("raw/a.csv", first) as stream:
        time.sleep(0.02)  # The disk's clock is coarse.
        deliver(file, "2")
        with pytest.raises(ConflictError):
            stream.read()
    assert lake.stat("raw/a.csv").version != first


@pytest.mark.parametrize("size", [1, 2_000_000])
@pytest.mark.parametrize("change_time", [0, LONG_AGO * 10**9], ids=["Windows", "Linux"])
def test_an_overwrite_is_seen_on_a_simulated_fat_drive(monkeypatch, change_time, size):
    for module in ("versions", "folder"):
        monkeypatch.setattr(f"shared.lake.{module}.change_time", lambda *_: change_time)
    seen = []
    for text in "1121":
        deliver(in_lake("raw/a.csv"), text * size)
        seen.append(stores.lake().stat("raw/a.csv").version)
        assert read("raw/a.csv") == text.encode() * size
    assert list(map(seen.index, seen)) == [0, 0, 2, 3]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("in/a.csv", "a.jsonl"),
        ("in/*.csv", "a.jsonl"),
        ("in/a.csv", "in/"),
    ],
)
def test_copy_takes_the_new_content_over_sftp(run, add_store, tmp_path, source, target):
    add_store("sftp")
    given = {"source": f"files:partner/{source}", "target": f"lake:cleansed/{target}"}
    given |= {"mode": "append", "changed_files": "new"} if "jsonl" in target else {}
    for name in ("ann", "bob", "cat"):
        deliver(tmp_path / "partner/in/a.csv", f"name\n{name}\n")
        assert [run("copy", **given).rows_written for _ in "12"] == [1, 0]
    assert b"cat" in read(paths("cleansed")[-1])


@pytest.mark.parametrize("target", ["a.jsonl", "in/"])
def test_an_archive_over_sftp_needs_no_comparing(run, add_store, tmp_path, target):
    add_store("sftp", TRUST_TIMES="true")
    given = {"source": "files:partner/in/*.csv", "target": f"lake:cleansed/{target}"}
    given |= {"mode": "append", "changed_files": "new"} if "jsonl" in target else {}
    for name in ("ann", "bob"):
        deliver(tmp_path / "partner/in/a.csv", f"name\n{name}\n")
        assert run("copy", archive="files:partner/done/", **given).error is None
        assert name.encode() in read(paths("cleansed")[-1])


@pytest.mark.parametrize("trust_times", [None, "true"])
def test_all_of_an_sftp_folder_is_compared_unless_times_are_trusted(
    add_store, tmp_path, trust_times
):
    store = add_store("sftp", TRUST_TIMES=trust_times)

    def delivered(text):
        for day in range(60):
            deliver(tmp_path / f"partner/day{day}.csv", text)
        deliver(tmp_path / "partner/large.csv", "1" * 34_000_000 + text)
        return set(find(store, "*.csv"))

    first = delivered("old\n")
    contents(store)
    second = delivered("new\n")
    assert len(second - first) == (0 if trust_times else 61)
    assert set(find(store, "*.csv")) == second
    assert store.stat((file := second.pop()).path) == file
    assert store.rename(file, f"done/{file.path}")


def test_a_watch_over_sftp_compares_its_files_once_a_day(host, add_store, tmp_path, monkeypatch):
    add_store("sftp")
    Path("pipelines.toml").write_text(
        'samples = false\n[feed]\nuses = "copy"\nwatch = "files:partner/in"\n'
        'params = { target = "lake:cleansed/a.jsonl", changed_files = "new" }\n'
    )
    for name, runs in (("ann", 1), ("bob", 0)):
        deliver(tmp_path / "partner/in/a.csv", f"name\n{name}\n")
        assert len(tick(host)) == runs
    monkeypatch.setattr(settings, "now", lambda now=settings.now: now() + timedelta(days=1))
    assert len(tick(host)) == 1
    assert b"bob" in read(paths("cleansed")[-1])


@pytest.mark.parametrize(
    ("kind", "settings_of_store", "is_mended"),
    [
        ("lake", {}, True),
        ("file", {}, True),
        ("sftp", {}, True),
        ("sftp", {"TRUST_TIMES": "true"}, False),
    ],
)
def test_a_copy_that_was_changed_with_its_time_put_back_is_made_again(
    run, add_store, tmp_path, kind, settings_of_store, is_mended
):
    target, copy = "lake:cleansed/", in_lake("cleansed/a.pdf")
    if kind != "lake":
        add_store(kind, **settings_of_store)
        target, copy = "files:partner/out/", tmp_path / "partner/out/a.pdf"
    deliver(in_lake("raw/a.pdf"), "right")

    def copied():
        return run("copy", source="lake:raw/a.pdf", target=target).rows_written

    assert copied() == 1
    found = copy.stat()
    copy.write_text("wrong")
    os.utime(copy, ns=(found.st_atime_ns, found.st_mtime_ns))
    assert (copied(), copy.read_text()) == ((1, "right") if is_mended else (0, "wrong"))
    handle(copy)
    assert copied() == 0
