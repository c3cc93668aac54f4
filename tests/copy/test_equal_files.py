"""Under upsert, a loaded file has gone and one with its bytes has come under another name."""

import pytest

from shared import stores

FIRST = "id,v\n1,b\n"


@pytest.fixture
def load(scratch):
    def copy(source="lake:raw/in", **given):
        error = scratch.run("copy", source=source, target="sql:dw/t", key="id", **given).error
        return error or "".join(r["v"] for r in scratch.query("dw", "SELECT v FROM t ORDER BY id"))

    return copy


@pytest.fixture
def replaced(scratch, load):
    def land(between="1,a", name="ash.csv", more="", **given):
        scratch.write("raw/in/fir.csv", FIRST)
        load(**given)
        scratch.write("raw/in/oak.csv", f"id,v\n{between}\n")
        load(**given)
        stores.lake().delete("raw/in/fir.csv")
        scratch.write(f"raw/in/{name}", FIRST + more)

    return land


@pytest.mark.parametrize(("more", "added"), [("", ""), ("2,c\n", "c")])
@pytest.mark.parametrize(("meaning", "wins"), [("new", "b"), ("corrected", "a")])
def test_where_a_rename_gives_a_new_time_the_run_asks(replaced, load, meaning, wins, more, added):
    replaced(more=more)
    error = load()
    assert all(word in error for word in ("fir.csv", "ash.csv", "changed_files"))
    assert load(changed_files=meaning) == load() == wins + added


@pytest.mark.parametrize(("more", "rows"), [("", "ba"), ("3,c\n", "bac")])
def test_it_does_not_ask_if_no_row_depends_on_it(replaced, load, more, rows):
    replaced(between="2,a", more=more)
    assert load() == load() == rows


def test_it_asks_if_the_file_between_them_has_gone(replaced, load):
    replaced()
    stores.lake().delete("raw/in/oak.csv")
    assert "changed_files" in load()


def test_it_asks_if_the_file_between_them_is_new(scratch, load):
    scratch.write("raw/in/fir.csv", FIRST)
    load()
    stores.lake().delete("raw/in/fir.csv")
    scratch.write("raw/in/oak.csv", "id,v\n1,a\n")
    scratch.write("raw/in/yew.csv", FIRST)
    assert "changed_files" in load()


@pytest.mark.parametrize(
    ("order", "name", "wins"),
    [("name", "yew.csv", "b"), ("name", "ash.csv", "a"), ("modified", "ash.csv", "b")],
)
def test_file_order_gives_it_its_place(replaced, load, order, name, wins):
    replaced(name=name, file_order=order)
    assert load(file_order=order) == wins


def test_a_file_moved_under_its_own_name_undoes_nothing(replaced, load):
    replaced(name="done/fir.csv")
    assert load() == "a"


@pytest.mark.parametrize(("change", "wins"), [("new", "b"), ("renamed", "a"), ("resent", "a")])
def test_in_a_folder_the_time_tells_a_rename(load, tmp_path, monkeypatch, change, wins):
    (folder := tmp_path / "drop").mkdir()
    monkeypatch.setenv("FILES__DROP__URL", folder.as_uri())
    monkeypatch.setattr("shared.lake.folder.Folder.settles_in", lambda *_: 0)
    files = [("fir.csv", FIRST), ("oak.csv", "id,v\n1,a\n")]
    for name, text in files + files[:1] * (change == "resent"):
        (folder / name).write_text(text)
        load("files:drop/*.csv")
    (folder / "fir.csv").rename(folder / "ash.csv")
    if change == "new":
        (folder / "ash.csv").write_text(FIRST)
    assert load("files:drop/*.csv") == wins


@pytest.mark.parametrize("names", ["fees_jan fees_feb", "sale_3fa9c1 sale_b7e2d4"])
def test_the_next_of_a_series_is_no_rename_under_append_either(scratch, names):
    for name in names.split():
        scratch.write(path := f"raw/in/{name}.csv", FIRST)
        scratch.run("copy", source="lake:raw/in", target="sql:dw/t", mode="append")
        stores.lake().delete(path)
    assert len(scratch.query("dw", "SELECT v FROM t")) == 2


@pytest.mark.parametrize("order", [{}, {"file_order": "modified"}])
def test_a_file_that_is_uploaded_again_keeps_its_place_in_a_reload(scratch, load, order):
    for name, text in (("1", FIRST), ("2", "id,v\n1,c\n")):
        scratch.write(f"raw/in/{name}.csv", text)
        load(**order)
    scratch.write("raw/in/1.csv", FIRST)
    assert load(reload=True, **order) == "c"
