"""The steps `list_files`, `move` and `delete`."""

from types import SimpleNamespace

import pytest

from activities.job import Job
from activities.steps import step
from lakefeed import PermanentError, Run, copy, delete, find_files, list_files, move, pipeline
from local.host import embedded_host
from shared import stores
from shared.copy.whole_files import tasks
from shared.errors import TransientError
from shared.parameters import Parameters
from shared.runs.requests import checked_request, rerun_request
from tests.support.file_stores import contents, write
from tests.support.helpers import paths, put

FILES = {"in/a.csv": b"a", "in/b.pdf": b"b", "in/sub/c.csv": b"c"}


@pytest.fixture
def app(extended_app):
    """`app.run(steps)` runs `steps(run)`; `app.call(step, …)` runs one step, then `app.gate`."""
    app = SimpleNamespace(closed=False)

    @step
    def gate(job: Job) -> None:
        if app.closed:
            raise PermanentError("Closed.")

    @pipeline
    def files(run: Run, params: Parameters):
        yield from app.steps(run)
        yield from run.call(gate)

    with embedded_host(extended_app(), timer_scale=0) as host:

        def run(steps):
            app.steps = steps
            return host.run(checked_request("files", {}, "manual"))

        app.run, app.rerun = run, lambda run: host.run(rerun_request(run.id))
        app.call = lambda step, **arguments: run(lambda run: run.call(step, **arguments))
        yield app


@pytest.fixture
def folder(add_store):
    write(store := add_store("file"), FILES)
    return store


def test_files_are_listed_moved_and_deleted_in_each_store(app, file_store):
    write(file_store, FILES)
    [row] = find_files("files:partner/in/*.pdf")
    assert row == {
        "name": "b.pdf",
        "path": "in/b.pdf",
        "address": "files:partner/in/b.pdf",
        "size": 1,
        "modified": file_store.stat("in/b.pdf").modified.isoformat(),
    }

    def steps(run):
        listed = yield from run.list(list_files, source="files:partner/in/**/*.csv")
        yield from run.for_each(listed, move, 2, source="{address}", target="lake:out/{name}")
        yield from run.call(move, source="files:partner/in", target="files:partner/done")

    assert app.run(steps).error is None
    assert contents(stores.lake(), "out") == {"out/a.csv": b"a", "out/c.csv": b"c"}
    assert contents(file_store) == {"done/b.pdf": b"b"}
    assert [app.call(delete, source="files:partner/done").error for _ in range(2)] == [None] * 2
    assert contents(file_store) == {}


@pytest.mark.parametrize("source", ["{address}", "files:partner/odd/{name}"])
def test_a_listed_file_is_found_whatever_its_name(app, folder, source):
    write(folder, {"odd/5% off.pdf": "1", "odd/{6F96}.xml": "2", "odd/10:30": "3"})

    def steps(run):
        listed = yield from run.list(list_files, source="files:partner/odd")
        yield from run.for_each(listed, copy, 2, source=source, target="lake:out/")
        yield from run.for_each(listed, delete, 2, source=source)

    assert (app.run(steps).error, contents(folder)) == (None, FILES)
    assert paths("out") == ["out/10:30", "out/5% off.pdf", "out/{6F96}.xml"]


@pytest.mark.parametrize("name", ["..", ".", "*", "sub/c.csv", "../in/a.csv", "sub\\c.csv"])
def test_a_field_fills_one_name(app, folder, name):
    run = app.call(delete, source="files:partner/in/{name}", row={"name": name}, recursive=True)
    assert "There is no file or folder" in run.error
    assert contents(folder) == FILES


@pytest.mark.parametrize(
    ("given", "left"),
    [
        ({"source": "in"}, ["in/sub/c.csv"]),
        ({"source": "in/", "recursive": True}, []),
        ({"source": "in/*"}, ["in/sub/c.csv"]),
        ({"source": "in/*.csv"}, ["in/_SUCCESS", "in/b.pdf", "in/sub/c.csv"]),
        ({"source": "in/**/*.csv", "recursive": True}, ["in/_SUCCESS", "in/b.pdf"]),
        ({"source": "in/b.pdf"}, ["in/_SUCCESS", "in/a.csv", "in/sub/c.csv"]),
    ],
)
def test_what_delete_takes(app, folder, given, left):
    write(folder, {"in/_SUCCESS": ""})
    run = app.call(delete, **given | {"source": f"files:partner/{given['source']}"})
    assert (run.error, run.rows_written, list(contents(folder))) == (None, 4 - len(left), left)


@pytest.mark.parametrize(
    "source",
    [
        "lake:raw",
        "lake:raw/*",
        "lake:raw/**/*.*",
        "files:partner",
        "files:partner/**",
        "partner",
        "sql:a/b",
    ],
)
def test_delete_refuses_a_whole_container_or_store(app, folder, source):
    put("raw/a.csv", "1")
    error = app.call(delete, source=source, recursive=True).error
    assert any(text in error for text in ("whole container", "command line", "holds no files"))
    assert (paths("raw"), contents(folder)) == (["raw/a.csv"], FILES)


def test_delete_needs_recursive_to_search_sub_folders(app, folder):
    assert "Set recursive" in app.call(delete, source="files:partner/in/**/*.csv").error


@pytest.mark.parametrize("action", [move, delete], ids=["move", "delete"])
def test_a_missing_source_fails_unless_allowed(app, folder, action):
    given = {"source": "files:partner/in/no.csv"} | (
        {"target": "lake:out"} if action is move else {}
    )
    assert "There is no file or folder files:partner/in/no.csv" in app.call(action, **given).error
    assert app.call(action, **given, allow_empty=True).error is None


@pytest.mark.parametrize("target", ["files:partner/out/", "lake:raw/out/"])
def test_move_never_overwrites_a_different_file_unasked(app, folder, target):
    store, out = (folder, "out") if target.startswith("files") else (stores.lake(), "raw/out")
    write(store, {f"{out}/a.csv": "a", f"{out}/b.pdf": "x"})
    assert "set overwrite" in app.call(move, source="files:partner/in", target=target).error
    assert contents(folder, "in") == {"in/b.pdf": b"b"}
    assert list(contents(store, out).values()) == [b"a", b"x", b"c"]
    assert app.call(move, source="files:partner/in", target=target, overwrite=True).error is None
    assert (contents(folder, "in"), list(contents(store, out).values())) == ({}, [b"a", b"b", b"c"])


@pytest.mark.parametrize("target", ["files:partner/in/", "files:alias/in/", "files:partner/link/"])
def test_a_file_moved_onto_itself_survives(app, folder, add_store, tmp_path, target):
    (tmp_path / "other").symlink_to(tmp_path / "partner")
    (tmp_path / "partner/link").symlink_to("in")
    add_store("file", "alias", URL=(tmp_path / "other").as_uri())
    assert app.call(move, source="files:partner/in", target=target, overwrite=True).error
    assert contents(folder) == FILES


def test_a_move_onto_a_link_to_the_file_keeps_its_content(app, folder, tmp_path):
    (tmp_path / "partner/latest.csv").symlink_to("in/a.csv")
    run = app.call(move, source="files:partner/in/a.csv", target="files:partner/latest.csv")
    assert (run.error, (tmp_path / "partner/latest.csv").read_bytes()) == (None, b"a")


def test_a_move_whose_reply_was_lost_succeeds(app, folder, monkeypatch):
    real, cuts = tasks.move_file, [TransientError("Cut off.")]

    def cut(*arguments):
        real(*arguments)
        if cuts:
            raise cuts.pop()

    monkeypatch.setattr(tasks, "move_file", cut)
    run = app.call(move, source="files:partner/in/a.csv", target="lake:out/new.csv")
    assert (run.error, run.rows_written, paths("out")) == (None, 1, ["out/new.csv"])


def test_a_rerun_takes_only_the_files_that_its_run_listed(app, folder):
    put("out/b.pdf", "in the way")
    failed = app.call(move, source="files:partner/in", target="lake:out")
    stores.lake().delete("out/b.pdf")
    write(folder, {"in/later.csv": "not loaded yet"})
    assert (failed.status, app.rerun(failed).error) == ("Failed", None)
    assert list(contents(folder)) == ["in/later.csv"]


def test_a_file_that_changed_since_the_listing_is_not_deleted(app, folder, monkeypatch):
    real = type(folder).delete

    def upload_first(store, path, version=None):
        if path == "in/a.csv":
            write(store, {path: "new"})
        real(store, path, version)

    monkeypatch.setattr(type(folder), "delete", upload_first)
    assert "changed since it was listed" in app.call(delete, source="files:partner/in").error
    assert contents(folder) == {"in/a.csv": b"new", "in/sub/c.csv": b"c"}


def test_a_rerun_copies_again_only_if_the_file_or_its_store_changed(
    app, folder, add_store, tmp_path
):
    app.closed = True
    run = app.call(copy, source="files:partner/in/b.pdf", target="lake:out/")
    assert (run := app.rerun(run)).rows_read == 0
    write(folder, {"in/b.pdf": "corrected"})
    assert (run := app.rerun(run)).rows_written == 1
    add_store("file", URL=(tmp_path / "elsewhere").as_uri())
    app.closed = False
    assert "There is no file" in app.rerun(run).error
    assert contents(stores.lake(), "out") == {"out/b.pdf": b"corrected"}


def test_a_rerun_of_a_delete_that_must_run_again_finds_its_work_done(app, folder):
    def steps(run):
        yield from run.call(copy, source="files:partner/in/b.pdf", target="lake:out/")
        yield from run.call(delete, source="files:partner/in/a.csv")

    app.closed = True
    failed = app.run(steps)
    write(folder, {"in/b.pdf": "corrected"})
    app.closed = False
    assert (app.rerun(failed).error, folder.stat("in/a.csv")) == (None, None)
