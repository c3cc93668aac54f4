"""A writer stalls for longer than the settling time, and half its file is taken for finished."""

import gzip
import json
import os
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from shared import settings, sql, stores
from shared.copy.sources import file_archive
from shared.errors import TransientError
from shared.lake import find, finding, writers
from shared.samples.institutes.registry import register_institute
from tests.support.adf_copies import text as delimited
from tests.support.adf_copies import write_copy
from tests.support.file_stores import contents
from tests.support.helpers import items, paths, read

WHOLE = "id,qty\n1,10\n2,20\n3,30\n"
ROWS = [(1, 10), (2, 20), (3, 30)]
AT_A_LINE_END, IN_A_VALUE = len("id,qty\n1,10\n"), len("id,qty\n1,10\n2,2")
MODES = {"append": {"mode": "append"}, "replace": {"mode": "replace"}, "upsert": {"key": "id"}}


def stall(file, text, seconds=100):
    """The file as its writer left it, that long ago."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    os.utime(file, (time.time() - seconds,) * 2)


def in_lake(path):
    return settings.home() / "lake" / path


def select(query):
    with sql.connect("dw") as connection:
        return [tuple(row.values()) for row in connection.select(query)]


@pytest.fixture
def load(run):
    sql.server().create("dw")

    def step(mode, **given):
        """The error, if there is one."""
        ended = run("copy", target="sql:dw/Sales", **MODES[mode] | given)
        return next(iter(items(ended).values())).error

    return step


def is_put_right(error):
    """False if it has failed, naming the parameter that puts it right."""
    if error:
        assert "a.csv" in error
        assert "changed_files" in error
    else:
        assert select("SELECT id, qty FROM Sales ORDER BY id") == ROWS
    return not error


@pytest.mark.parametrize("cut", [AT_A_LINE_END, IN_A_VALUE])
@pytest.mark.parametrize("mode", MODES)
def test_the_next_copy_puts_it_right_or_says_why_not(load, mode, cut):
    for text, seconds in ((WHOLE[:cut], 100), (WHOLE, 50)):
        stall(in_lake("raw/in/a.csv"), text, seconds)
        error = load(mode, source="lake:raw/in")
    assert is_put_right(error) == ((mode, cut) != ("append", IN_A_VALUE))


def event(name):
    return json.dumps({"process": name, "start_time": "2027-01-31T06:00:00Z"})


OTHERS = {
    "json_to_csv": ("a.jsonl", '{"n":1}\n', '{"n":2}\n', {}),
    "copy": ("a.bin", "1", "2", {"target": "lake:cleansed/in/"}),
    "events": ("a.json", f'{{"events":[{event("a")},', f"{event('b')}]}}", {}),
}


@pytest.mark.parametrize("pipeline", OTHERS)
def test_so_does_the_next_run_of_any_other_pipeline(run, pipeline):
    name, half, rest, given = OTHERS[pipeline]
    for text, seconds in ((half, 100), (half + rest, 50)):
        stall(in_lake(f"raw/in/{name}"), text, seconds)
        ended = run(pipeline, source="lake:" * (pipeline == "copy") + "raw/in", **given)
    assert ended.status == "Succeeded"
    if pipeline == "events":
        assert ended.rows_written == 2
    else:
        assert re.findall(rb"\d", read(*paths("cleansed"))) == [b"1", b"2"]


def test_so_does_the_next_run_of_institutes(run, new_database):
    staging, north = new_database("bookkeeping", "staging").name, new_database("institute")
    with sql.connect(staging) as database:
        register_institute(database, 7, north.name)
    half = "InstituteId,StudentId,FullName,Email,EnrolledOn,Balance\n7,S1,Asha,,2025-03-14,12"
    for text, seconds in ((half, 100), (f"{half}50.00\n", 50)):
        stall(in_lake("raw/institutes/a.csv"), text, seconds)
        assert run("institutes", database=staging).status == "Succeeded"
    assert [float(row[-1]) for row in north.text("Institute")] == [1250]


@pytest.fixture
def upload(add_store, tmp_path, monkeypatch):
    """A file on an SFTP server, which its writer keeps open."""
    monkeypatch.setattr("shared.lake.sftp_quiet.LOOK_SECONDS", 0)
    add_store("sftp", SETTLE_SECONDS="20")
    (path := tmp_path / "partner/in/a.csv").parent.mkdir()
    with path.open("wb", buffering=0) as file:

        def write(text, seconds_ago):
            file.write(text.encode())
            os.utime(file.fileno(), (time.time() - seconds_ago,) * 2)

        yield write


@pytest.mark.parametrize("cut", [AT_A_LINE_END, IN_A_VALUE])
@pytest.mark.parametrize(
    ("archive", "mode"),
    [
        ("files:partner/done", "append"),
        ("files:partner/done", "upsert"),
        ("lake:raw/done", "append"),
    ],
)
def test_an_upload_that_goes_on_after_archiving_comes_back(
    load, upload, monkeypatch, archive, mode, cut
):
    monkeypatch.setenv("CSV_LAST_LINE_BREAK", "optional")
    given = {"source": "files:partner/in", "archive": archive}
    upload(WHOLE[:cut], 100)
    assert not load(mode, **given)
    assert contents(stores.file_store("partner"), "in") == {}
    upload(WHOLE[cut:], 50)
    assert is_put_right(load(mode, **given)) == ((mode, cut) != ("append", IN_A_VALUE))
    assert WHOLE.encode() in contents(stores.file_store("partner")).values() or paths("raw/done")


@pytest.mark.parametrize("source", ["files:partner/in", "files:partner/in/a.csv"])
def test_so_does_one_that_was_copied_whole_to_another_store(run, upload, source):
    given = {"source": source, "target": "lake:raw/in/", "archive": "lake:raw/done/"}
    for text, seconds in (("1\n", 100), ("2\n", 50)):
        upload(text, seconds)
        assert run("copy", **given).status == "Succeeded"
    assert read("raw/in/a.csv") == b"1\n2\n"


def test_a_half_file_that_was_archived_and_is_sent_again_whole_doubles_no_row(load):
    for text, seconds in ((WHOLE[:AT_A_LINE_END], 100), (WHOLE, 50)):
        stall(in_lake("raw/in/a.csv"), text, seconds)
        error = load("append", source="lake:raw/in", archive="lake:raw/done")
    assert is_put_right(error)


@pytest.mark.parametrize("target", ["lake:cleansed/a.jsonl", "lake:cleansed/in/"])
def test_an_upload_with_the_size_and_time_of_an_archived_one_is_loaded(run, add_store, target):
    add_store("sftp")
    given = {"source": "files:partner/", "target": target, "archive": "lake:raw/done/"}
    for name in ("ann", "bob"):
        Path("partner/a.csv").write_text(f"name\n{name}\n")
        os.utime("partner/a.csv", (1_700_000_000,) * 2)
        mode = {"mode": "append"} if "jsonl" in target else {}
        assert run("copy", **given | mode).rows_written == 1


def test_what_was_set_aside_is_removed_after_a_day(upload, monkeypatch):
    store = stores.file_store("partner")
    upload("1", 100)
    store.delete("in/a.csv", store.stat("in/a.csv").version)
    assert (contents(store), store.names("in"), len(os.listdir("partner/in"))) == ({}, [], 1)  # noqa: PTH208
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 86_400)
    assert (contents(store), list(Path("partner/in").iterdir())) == ({}, [])


def test_a_file_that_is_opened_again_before_it_is_archived_stays(load, monkeypatch):
    def reopened(*arguments, move=file_archive.move_file):
        with in_lake("raw/in/a.csv").open("a") as file:
            try:
                move(*arguments)
            finally:
                file.write(WHOLE[AT_A_LINE_END:])

    stall(in_lake("raw/in/a.csv"), WHOLE[:AT_A_LINE_END])
    monkeypatch.setattr(file_archive, "move_file", reopened)
    load("append", source="lake:raw/in", archive="lake:raw/done")
    assert read("raw/in/a.csv") == WHOLE.encode()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
def test_on_macos_lsof_tells_which_files_are_open_for_writing(tmp_path, monkeypatch):
    opened = [tmp_path / name for name in "rwu"]
    for file in opened:
        stall(file, "1")
    lines = [f"f3\na{f.name}\nD{f.stat().st_dev:#x}\ni{f.stat().st_ino}" for f in opened]
    (lsof := tmp_path / "lsof").write_text("#!/bin/sh\necho 'p1\n" + "\n".join(lines) + "'")
    lsof.chmod(0o700)
    monkeypatch.setattr(writers, "LSOF", str(lsof))
    monkeypatch.setattr(sys, "platform", "darwin")
    assert list(map(writers.has_a_writer, opened)) == [False, True, True]


BALANCES = "id,balance\n1,80.50\n2,-3.25\n3,100.00\n"


def column(*cells, delimiter=","):
    """A file that ends in the last of these cells."""
    return "\n".join(f"{n or 'id'}{delimiter}{cell}" for n, cell in enumerate(["last", *cells]))


DOLLARS = "$1250.00", "-$80.50", "($3.25)"
EUROS = "1.250,00 €", "80,50 €", "3,25 €"
US_DATES = "3/14/2025", "3/4/2025", "12/14/2025"
US_TIMES = "3/14/2025 9:30 PM", "3/4/2025 10:30 PM", "12/14/2025 9:05 AM"
CUT_SHORT = {
    "dollars": column(*DOLLARS, "$12"),
    "euros": column(*EUROS, "12.500", delimiter=";"),
    "after a space": column("1250.00", "80.50", "3.25", "12", delimiter=", "),
    "NULL above": column("1250.00", "NULL", "80.50", "3.25", "12"),
    "under a title": f"Balances on 2025-03-14\n\n{BALANCES}4,12",
    "in a year": column(*US_DATES, "3/15/20"),
    "before a year": column("14.03.25", "4.3.25", "4.12.25", "14.03"),
    "before PM": column(*US_TIMES, "3/14/2025 9:30"),
    "before a zone": column(
        *(f"2025-03-14T10:00:00{z}05:00" for z in "+-+"), "2025-03-14T11:00:00"
    ),
}
STALLED = {
    "a null above": "id,qty\n1,1250.00\n2,\n3,80.50\n4,3.25\n5,12",
    "a quoted amount above": 'id,qty\n1,"1,250.00"\n2,80.50\n3,3.25\n4,12',
    "in a number": f"{BALANCES}4,12",
    "in its decimals": f"{BALANCES}4,1250.0",
    "after a delimiter": f"{BALANCES}4,",
    "in a date": "id;on\r\n1;14.03.2025\r\n2;15.03.2025\r\n3;16.03.2025\r\n4;17.03.20",
    "at the end of a buffer": "id,name\n1,".ljust(8192, "a"),
}
PLAINLY_WHOLE = {
    "closed by its quote": 'id,name\n1,"A"\n2,"B"\n3,"C"\n4,""',
    "an amount that needs no quotes": 'id,qty\n1,"1,250.00"\n2,"2,080.50"\n3,"3,000.25"\n4,12.00',
    "like the rest": f"{BALANCES}4,1250.00",
    "a date": "id;on\r\n1;14.03.2025\r\n2;15.03.2025\r\n3;16.03.2025\r\n4;17.03.2025",
    "dollars": column(*DOLLARS, "$12.00"),
    "euros": column(*EUROS, "12,00 €", delimiter=";"),
    "a date with no leading zeros": column(*US_DATES, "3/15/2025"),
    "PM": column(*US_TIMES, "3/14/2025 9:30 PM"),
    "UTC": column(*(f"2025-03-1{n}T10:00:00Z" for n in range(4))),
    "a word from above": column("true", *["false"] * 4),
}
WHOLE_OR_STALLED = {
    "the only row": "id,qty\n1,12",
    "under one amount": "id,qty\n1,80.50\n2,12",
    "shorter": "id,qty\n1,100\n2,200\n3,300\n4,4",
    "of mixed forms": f"{BALANCES}4,7\n5,12",
    "empty like another": f"{BALANCES}4,\n5,",
    "a word": "id,city\n1,Paris\n2,Oslo\n3,New York\n4,Rio",
    "a word that goes on above": column("A+", *"AAAA"),
    "an integer from above": column("2", *"1111"),
    "an id that ends as one above": column("7a1f", "c93e", "40bd", "2f"),
}


@pytest.mark.parametrize(
    "text", (STALLED | WHOLE_OR_STALLED).values(), ids=STALLED | WHOLE_OR_STALLED
)
def test_an_upload_that_stalls_in_a_line_is_held_back_until_it_goes_on(load, upload, text):
    upload(text, 3600)
    assert "middle of a line" in load("upsert", source="files:partner/in")
    assert select("SELECT name FROM sqlite_master WHERE name = 'Sales'") == []
    upload("25\n" if ";" in text else "0\n", 100)
    assert not load("upsert", source="files:partner/in")


@pytest.mark.parametrize("text", PLAINLY_WHOLE.values(), ids=PLAINLY_WHOLE)
def test_a_file_whose_last_cell_is_plainly_whole_needs_no_line_break(load, upload, text):
    upload(text, 100)
    assert not load("upsert", source="files:partner/in")
    assert select("SELECT count(*) FROM Sales") == [(text.count("\n"),)]


@pytest.mark.parametrize("text", WHOLE_OR_STALLED.values(), ids=WHOLE_OR_STALLED)
def test_a_setting_says_that_whole_files_lack_the_line_break(load, upload, monkeypatch, text):
    upload(text, 100)
    assert "CSV_LAST_LINE_BREAK=optional" in load("upsert", source="files:partner/in")
    monkeypatch.setenv("CSV_LAST_LINE_BREAK", "optional")
    assert not load("upsert", source="files:partner/in")
    assert select("SELECT count(*) FROM Sales") == [(text.count("\n"),)]


@pytest.mark.parametrize("text", STALLED.values(), ids=STALLED)
def test_even_then_another_sign_of_a_stall_holds_a_file_back(load, upload, monkeypatch, text):
    monkeypatch.setenv("CSV_LAST_LINE_BREAK", "optional")
    upload(text, 100)
    assert "middle of a line" in load("upsert", source="files:partner/in")


def test_age_does_not_show_that_a_file_with_no_line_break_is_whole(load, upload, monkeypatch):
    upload("id,qty\n1,12", 25 * 3600)
    assert "CSV_LAST_LINE_BREAK=optional" in load("upsert", source="files:partner/in")
    monkeypatch.setenv("CSV_LAST_LINE_BREAK", "optional")
    assert not load("upsert", source="files:partner/in")
    assert select("SELECT id, qty FROM Sales") == [(1, 12)]


@pytest.mark.parametrize("seconds", [100, 25 * 3600])
def test_notes_with_no_line_break_are_copied_as_they_are_but_no_table(run, upload, seconds):
    upload("n\n1\n", 100)
    stall(Path("partner/in/readme.txt"), "id;qty\n1;10\n2;2", seconds)
    assert "middle of a line" in run("copy", source="files:partner/in", target="lake:raw/in/").error
    stall(Path("partner/in/readme.txt"), "Dear all,\nthese are ours", seconds)
    assert run("copy", source="files:partner/in", target="lake:raw/in/").status == "Succeeded"
    assert read("raw/in/readme.txt").endswith(b"ours")


@pytest.mark.parametrize("block", [32_768, 261_120])
@pytest.mark.parametrize(("name", "line"), [("a.csv", "abcdefg\n"), ("a.jsonl", '{"n":1}\n')])
def test_an_upload_that_stalls_where_a_line_and_a_block_end_is_held_back(
    load, upload, name, line, block
):
    file, given = Path("partner/in", name), {"source": f"files:partner/in/{name}", "header": True}
    for seconds in (100, 25 * 3600):
        stall(file, line * (block // 8), seconds)
        assert "a block of an upload" in load("replace", **given)
    Path(f"{file}.done").touch()
    assert not load("replace", **given)


def test_a_text_file_of_one_line_is_not_held_back(run, upload):
    upload("n\n1\n", 100)
    stall(Path("partner/in/done.txt"), "OK")
    assert run("copy", source="files:partner/in", target="lake:raw/in/").status == "Succeeded"
    assert read("raw/in/done.txt") == b"OK"


@pytest.mark.parametrize("target", ["lake:cleansed/all.csv", "lake:cleansed/in/"])
@pytest.mark.parametrize("cut", ["in a number", "at the end of a buffer"])
def test_an_upload_that_broke_off_long_ago_is_refused(run, upload, monkeypatch, cut, target):
    upload(STALLED[cut], 25 * 3600)
    given = {"source": "files:partner/in", "target": target}
    monkeypatch.setenv("CSV_LAST_LINE_BREAK", "optional")
    assert "put an empty file a.csv.done beside it" in run("copy", **given).error
    assert paths("cleansed") == []
    Path("partner/in/a.csv.done").touch()
    assert run("copy", **given).status == "Succeeded"


def test_a_cut_shows_in_any_format_of_amounts_and_dates(load, upload):
    for name, text in CUT_SHORT.items():
        stall(Path("partner/in/a.csv"), text, 25 * 3600)
        assert "broken off" in (load("upsert", source="files:partner/in") or ""), name


def test_a_file_that_is_read_as_csv_is_checked_whatever_its_name(load, upload):
    upload(STALLED["in a number"], 100)
    Path("partner/in/a.csv").rename("partner/in/a.dat")
    given = {"source": "files:partner/in", "format": "csv"}
    assert "middle of a line" in load("append", **given)
    upload("50.00\n", 50)
    assert not load("append", **given)
    assert [float(row[0]) for row in select("SELECT balance FROM Sales WHERE id = 4")] == [1250]


def test_so_is_one_that_a_factory_reads_as_delimited_text(scratch, upload):
    Path("partner/in/a.csv").unlink()
    source = delimited("", service="partner")
    source["typeProperties"]["location"] = {"type": "SftpLocation", "folderPath": "in"}
    services = {"partner": {"type": "Sftp"}, "Blob": {"type": "AzureBlobStorage"}}
    write_copy(source, delimited("out/all.csv"), services=services)
    stall(Path("partner/in/a.dat"), STALLED["in a number"])
    assert "middle of a line" in scratch.run_adf("Main").error
    stall(Path("partner/in/a.dat"), BALANCES, 50)
    assert scratch.run_adf("Main").status == "Succeeded"


def test_on_disk_the_error_blames_the_open_file_and_not_its_line_break(load):
    stall(in_lake("raw/in/a.csv"), WHOLE[:IN_A_VALUE])
    with in_lake("raw/in/a.csv").open("a"):
        assert load("upsert", source="lake:raw/in").endswith("close it, then run again.")


@pytest.mark.parametrize("seconds", [100, 25 * 3600])
@pytest.mark.parametrize("step", ["copy", "move"])
@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("a.pdf", "%PDF-1.7", "%%EOF"),
        ("a.xlsx", "PK\x03\x04", "PK\x05\x06"),
        ("a.csv", "a", "\n\n"),
    ],
)
def test_no_half_file_is_copied_or_moved(scratch, upload, step, seconds, name, start, end):
    Path("pipelines.toml").write_text(
        f'[p.steps.get]\nuses = "{step}"\ntarget = "lake:raw/in/"\n'
        f'source = "files:partner/in/{name}"'
    )
    stall(file := Path("partner/in", name), half := start.ljust(261_120, "1"), seconds)
    assert (scratch.run("p").status, paths("raw"), file.exists()) == ("Failed", [], True)
    stall(file, half + end, seconds - 10)
    assert scratch.run("p").error is None
    assert read(f"raw/in/{name}") == (half + end).encode()


def test_a_whole_file_may_be_a_whole_number_of_blocks(run, upload):
    upload("n\n1\n", 100)
    stall(Path("partner/in/a.pdf"), "%PDF-1.7".ljust(32_763) + "%%EOF")
    stall(Path("partner/in/a.bak"), " " * 32_768)
    assert run("copy", source="files:partner/in", target="lake:raw/in/").rows_written == 3


@pytest.mark.parametrize("target", ["lake:cleansed/all.csv", "lake:cleansed/in/"])
def test_an_overwrite_that_broke_off_at_its_start_loses_nothing(run, upload, target):
    given = {"source": "files:partner/in", "target": target}
    for name in "ab":
        stall(Path(f"partner/in/{name}.csv"), f"name\n{name}nn\n")
    run("copy", **given)
    stall(Path("partner/in/a.csv"), "", 50)
    assert "allow_empty" in run("copy", **given).error
    assert b"ann" in read(paths("cleansed")[0])
    assert run("copy", allow_empty=True, **given).error is None
    assert b"ann" not in read(paths("cleansed")[0])


@pytest.mark.parametrize("seconds_ago", [7200, -7200])
def test_an_upload_is_waited_for_though_the_server_s_clock_is_off(upload, monkeypatch, seconds_ago):
    monkeypatch.setattr("shared.lake.sftp_quiet.LOOK_SECONDS", 0.1)
    store = stores.file_store("partner")
    upload("id\n1\n", seconds_ago)
    monkeypatch.setattr(finding, "time", SimpleNamespace(monotonic=time.monotonic))
    finding.time.sleep = lambda _: upload("2\n", seconds_ago)
    with pytest.raises(TransientError, match="still being written"):
        find(store, "in")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 21)
    assert [file.size for file in find(store, "in")] == [len("id\n1\n2\n")]


def of_a_block(start, end):
    return start.ljust(32_768 - len(end)) + end


GZIP = gzip.compress(b" " * (32_768 - 23), 0)
WHOLE_AND_CUT = {
    "a.json": (of_a_block(b'[{"a":"]\\"\\\\"}', b"]"), of_a_block(b'[{"a":"', b"}]")),
    "lines.json": (of_a_block(b'{"a":', b"1}\n"), of_a_block(b'{"a":1}\n', b'{"a":2}\n')),
    "a.xml": (of_a_block(b"<a><b/>", b"</a>"), of_a_block(b"<a><a>", b"</a>")),
    "a.csv.gz": (GZIP, gzip.compress(b" " * 40_000, 0)[:32_768]),
}


@pytest.mark.parametrize("seconds", [100, 25 * 3600])
def test_at_the_end_of_a_block_its_bytes_prove_a_file_whole_and_age_never(run, upload, seconds):
    for name, (whole, cut) in WHOLE_AND_CUT.items():
        given = {"source": f"files:partner/in/{name}", "target": "lake:raw/in/"}
        for data, age in ((cut, seconds), (whole, seconds - 10)):
            assert Path("partner/in", name).write_bytes(data) == 32_768
            os.utime(f"partner/in/{name}", (time.time() - age,) * 2)
            error = run("copy", **given).error
            assert error is None if data is whole else "a block of an upload" in error, name


def longer(text):
    header, *rows, last = text.splitlines(keepends=True)
    return "".join([header, *rows * 4, last])


@pytest.mark.parametrize("source", ["lake:raw/in", "files:partner/in"])
def test_on_disk_a_file_that_is_plainly_cut_fails_at_once(run, add_store, tmp_path, source):
    add_store("file", SETTLE_SECONDS="3")
    file = in_lake("raw/in/a.csv") if "lake" in source else tmp_path / "partner/in/a.csv"
    given = {"source": source, "target": "sql:dw/Sales", "archive": "lake:raw/done"}
    for text in (STALLED["in a number"], STALLED["in a date"], *CUT_SHORT.values()):
        stall(file, longer(text))
        error = run("copy", **given).error or ""
        assert "broken off" in error, text
        assert "still being written" not in error
    stall(file, longer(STALLED["in a number"]))
    Path(f"{file}.done").touch()
    assert run("copy", **given).rows_written == 13


def test_on_disk_any_other_file_needs_no_line_break(run):
    typed = ["id,amt\n1,10.50\n2,3", column("10.5", "3.5", "4.5", "12"), f"{BALANCES}4,"]
    typed = [*map(longer, typed), longer(f"{BALANCES}4,0"), f"{BALANCES}4,12"]
    for n, text in enumerate([*typed, *WHOLE_OR_STALLED.values(), PLAINLY_WHOLE["a date"]]):
        stall(in_lake(f"raw/{n}.csv"), text)
        assert not run("copy", source=f"lake:raw/{n}.csv", target=f"sql:dw/t{n}").error, text
