"""A file comes under the name of one that a `move` or a `delete` took."""

import os
from pathlib import Path

import pytest

from shared import sql, stores
from shared.errors import PermanentError
from shared.monitor.watermarks import WatermarkChange, change_watermarks
from shared.runs.requests import rerun_request
from shared.samples.institutes.registry import register_institute
from tests.support.file_stores import write

UPSERT, APPEND = 'key = "id"', 'mode = "append"'


def tidy(uses, source="{root}/in", target="", name="tidy"):
    step = f'[p.steps.{name}]\nuses = "{uses}"\nsource = "{source}"\n'
    return step + f'target = "{target}"\n' * bool(target)


MOVE, DELETE = tidy("move", target="{root}/done/{run_date}/"), tidy("delete")
ONWARD = MOVE + tidy("move", "{root}/done", "{root}/old/", "onward")
either = pytest.mark.parametrize("taker", [MOVE, DELETE], ids=["move", "delete"])


def csv(values):
    return "id,v\n" + "".join(f"{ord(v.lower())},{v}\n" for v in values)


@pytest.fixture
def load(scratch):
    """Runs the copy and the steps after it on the next day. Gives the error, or the values."""
    days = iter(range(1, 10))

    def run(*rest, root="lake:raw"):
        copy = '[p.steps.load]\nuses = "copy"\nsource = "{root}/in"\ntarget = "sql:dw/t"'
        Path("pipelines.toml").write_text("\n".join([copy, *rest]).replace("{root}", root))
        run.last = scratch.run("p", run_date=f"2025-03-0{next(days)}")
        return run.last.error or values(scratch)

    return run


@pytest.fixture
def send(scratch, load):
    def run(rows, *rest, name="s.csv"):
        scratch.write(f"raw/in/{name}", csv(rows))
        return load(*rest)

    return run


def values(scratch):
    return "".join(row["v"] for row in scratch.query("dw", "SELECT v FROM t ORDER BY id"))


@pytest.mark.parametrize("taker", [MOVE, DELETE, ONWARD], ids=["move", "delete", "onward"])
def test_under_upsert_the_same_bytes_win_again(send, taker):
    sent = [("a", "s.csv"), ("A", "update.csv"), ("a", "s.csv")]
    assert [send(rows, UPSERT, taker, name=name) for rows, name in sent] == ["a", "A", "a"]


@either
def test_under_append_each_delivery_loads_once(send, taker):
    found = [send(rows, APPEND, taker) for rows in ["a", "b", "b", "a", "bc"]]
    assert found == ["a", "ab", "ab", "ab", "abc"]


@either
def test_one_that_repeats_most_rows_asks(send, load, taker):
    send("abc", APPEND, taker)
    assert "repeats most" in send("dabc", APPEND, taker)
    assert send("cde", APPEND, taker) == "abccde"


@either
@pytest.mark.parametrize(("mode", "last", "rows"), [(UPSERT, "a", "a"), (APPEND, "b", "aAb")])
@pytest.mark.parametrize("kind", ["azurite", "sftp"])
def test_so_it_is_in_other_stores(add_store, tmp_path, load, kind, taker, mode, last, rows):
    store = add_store(kind)
    for turn, (name, sent) in enumerate([("s.csv", "a"), ("update.csv", "A"), ("s.csv", last)]):
        write(store, {f"in/{name}": csv(sent).encode()})
        if kind == "sftp":  # Its times are whole seconds.
            os.utime(tmp_path / "partner/in" / name, (1_700_000_000 + turn,) * 2)
        found = load(mode, taker, root="files:partner")
    assert sorted(found) == sorted(rows)


@either
def test_on_sftp_the_next_file_may_have_the_same_size_and_time(add_store, tmp_path, load, taker):
    add_store("sftp")
    (path := tmp_path / "partner/in/s.csv").parent.mkdir()
    for sent in "abc":
        path.write_text(csv(sent))
        os.utime(path, (1_700_000_000,) * 2)
        found = load(APPEND, taker, root="files:partner")
    assert found == "abc"


@pytest.mark.parametrize(
    "taker",
    [
        tidy("move", "{root}/in/*.csv", "{root}/in/done/{run_date}/"),
        tidy("copy", "{root}/in/*.csv", "{root}/in/done/{run_date}/", "keep")
        + tidy("delete", "{root}/in/*.csv"),
    ],
    ids=["move", "copy and delete"],
)
def test_a_file_that_is_moved_within_the_source_is_not_loaded_again(send, load, taker):
    assert [send("a", APPEND, taker), send("b", APPEND, taker), load(APPEND)] == ["a", "ab", "ab"]


def test_a_rerun_after_a_failed_move_doubles_nothing(scratch, host, send, load):
    scratch.write("raw/done/2025-03-01/s.csv", "in the way")
    scratch.write("raw/in/other.csv", csv("b"))
    assert "could not be moved" in send("a", APPEND, MOVE)
    stores.lake().delete("raw/done/2025-03-01/s.csv")
    assert host.run(rerun_request(load.last.id)).error is None
    assert values(scratch) == "ab"
    assert send("c", APPEND, MOVE) == "abc"


@either
def test_a_file_that_could_not_be_taken_has_changed(send, load, monkeypatch, taker):
    def refuse(lake, path, *rest):
        if getattr(path, "path", path).startswith("raw/in"):
            raise PermanentError("Not allowed.")

    with monkeypatch.context() as patch:
        for method in ("delete", "rename"):
            patch.setattr(type(stores.lake()), method, refuse)
        assert "Not allowed" in send("a", APPEND, taker)
    assert load(APPEND) == "a"
    assert "has changed since it was loaded" in send("A", APPEND, taker)


@pytest.mark.parametrize(
    "taker", [MOVE, DELETE, 'archive = "{root}/done"'], ids=["move", "delete", "archive"]
)
@pytest.mark.parametrize("names", ["abc", "sss"])
def test_a_reload_does_not_drop_the_rows_of_those_files(scratch, send, taker, names):
    assert send("a", APPEND, taker, name=f"{names[0]}.csv") == "a"
    assert send("b", APPEND, taker, name=f"{names[1]}.csv") == "ab"
    error = send("c", APPEND, "reload = true", taker, name=f"{names[2]}.csv")
    assert "would drop the rows" in error
    assert f"/{names[0]}.csv" in error
    assert values(scratch) == "ab"


@either
def test_a_reset_does(scratch, send, taker):
    send("a", APPEND, taker)
    change_watermarks("p", WatermarkChange(reset=True))
    assert send("b", APPEND, taker, name="b.csv") == "b"


@either
def test_a_staging_table_that_is_emptied_first_takes_only_the_new_files(scratch, taker):
    scratch.execute("dw", "CREATE TABLE t (id INT, v TEXT)")
    steps = f"""
[p.steps.clear]
uses = "sql"
database = "dw"
query = "DELETE FROM t"
[p.steps.load]
uses = "copy"
source = "lake:raw/in"
target = "sql:dw/t"
{APPEND}
{taker}"""
    Path("pipelines.toml").write_text(steps.replace("{root}", "lake:raw"))
    for rows in "abc":
        scratch.write(f"raw/in/{rows}.csv", csv(rows))
        assert (scratch.run("p").error, values(scratch)) == (None, rows)


@pytest.mark.parametrize("taker", [MOVE, DELETE, ONWARD], ids=["move", "delete", "onward"])
def test_in_institutes_too_the_same_bytes_win_again(scratch, new_database, taker):
    staging, north = new_database("bookkeeping", "staging").name, new_database("institute")
    with sql.connect(staging) as database:
        register_institute(database, 7, north.name)
    Path("pipelines.toml").write_text(taker.replace("{root}", "lake:raw"))
    header, balances = "InstituteId,StudentId,FullName,Email,EnrolledOn,Balance", []
    for day, (name, balance) in enumerate([("s", 1), ("update", 2), ("s", 1)], 1):
        scratch.write(f"raw/in/{name}.csv", f"{header}\n7,S1,Asha,,2025-03-14,{balance}\n")
        assert scratch.run("institutes", source="raw/in", database=staging).error is None
        assert scratch.run("p", run_date=f"2025-03-0{day}").error is None
        balances += [float(row[-1]) for row in north.text("Institute")]
    assert balances == [1, 2, 1]
