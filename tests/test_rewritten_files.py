"""A local file that is overwritten with the same size and time is new. One only handled is not."""

import os
import shutil
from pathlib import Path

import pytest

from shared import settings, stores
from shared.errors import ConflictError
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
