"""Under upsert, a loaded file has gone and one with its bytes has come under another name."""

import pytest

from shared import stores

FEBRUARY = "id,v\n1,b\n"


@pytest.fixture
def load(scratch):
    def copy(source="lake:raw/in", **given):
        error = scratch.run("copy", source=source, target="sql:dw/t", key="id", **given).error
        return error or "".join(r["v"] for r in scratch.query("dw", "SELECT v FROM t ORDER BY id"))

    return copy


@pytest.fixture
def months(scratch, load):
    def land(march="1,a", april="apr.csv", more="", **given):
        scratch.write("raw/in/feb.csv", FEBRUARY)
        load(**given)
        scratch.write("raw/in/mar.csv", f"id,v\n{march}\n")
        load(**given)
        stores.lake().delete("raw/in/feb.csv")
        scratch.write(f"raw/in/{april}", FEBRUARY + more)

    return land


@pytest.mark.parametrize(("more", "added"), [("", ""), ("2,c\n", "c")])
@pytest.mark.parametrize(("meaning", "wins"), [("new", "b"), ("corrected", "a")])
def test_where_a_rename_gives_a_new_time_the_run_asks(months, load, meaning, wins, more, added):
    months(more=more)
    error = load()
    assert all(word in error for word in ("feb.csv", "apr.csv", "changed_files"))
    assert load(changed_files=meaning) == load() == wins + added


@pytest.mark.parametrize(("more", "rows"), [("", "ba"), ("3,c\n", "bac")])
def test_it_does_not_ask_if_no_row_depends_on_it(months, load, more, rows):
    months(march="2,a", more=more)
    assert load() == load() == rows


def test_it_asks_if_the_file_between_them_has_gone(months, load):
    months()
    stores.lake().delete("raw/in/mar.csv")
    assert "changed_files" in load()


def test_it_asks_if_the_file_between_them_is_new(scratch, load):
    scratch.write("raw/in/feb.csv", FEBRUARY)
    load()
    stores.lake().delete("raw/in/feb.csv")
    scratch.write("raw/in/mar.csv", "id,v\n1,a\n")
    scratch.write("raw/in/may.csv", FEBRUARY)
    assert "changed_files" in load()


@pytest.mark.parametrize(
    ("order", "name", "wins"),
    [("name", "may.csv", "b"), ("name", "apr.csv", "a"), ("modified", "apr.csv", "b")],
)
def test_file_order_gives_it_its_place(months, load, order, name, wins):
    months(april=name, file_order=order)
    assert load(file_order=order) == wins


def test_a_file_moved_under_its_own_name_undoes_nothing(months, load):
    months(april="done/feb.csv")
    assert load() == "a"


@pytest.mark.parametrize(("change", "wins"), [("new", "b"), ("renamed", "a"), ("resent", "a")])
def test_in_a_folder_the_time_tells_a_rename(load, tmp_path, monkeypatch, change, wins):
    (folder := tmp_path / "drop").mkdir()
    monkeypatch.setenv("FILES__DROP__URL", folder.as_uri())
    monkeypatch.setattr("shared.lake.folder.Folder.settles_in", lambda *_: 0)
    files = [("feb.csv", FEBRUARY), ("mar.csv", "id,v\n1,a\n")]
    for name, text in files + files[:1] * (change == "resent"):
        (folder / name).write_text(text)
        load("files:drop/*.csv")
    (folder / "feb.csv").rename(folder / "apr.csv")
    if change == "new":
        (folder / "apr.csv").write_text(FEBRUARY)
    assert load("files:drop/*.csv") == wins
