"""Watermarks, for each kind of source into each kind of target that can be added to."""

import csv
import io
import threading
import time
from pathlib import Path

import pytest

from shared import settings, stores
from shared.monitor.watermarks import WatermarkChange, change_watermarks, watermarks_of
from shared.tables import Change, Entity


class Feed:
    """A source's rows, each an id, a timestamp and a value, and the pipeline that copies them."""

    def __init__(self, scratch, source, target):
        self.scratch, self.source, self.target, self.rows = scratch, source, target, {}
        addresses = {"sql": "sql:src/feed", "file": "lake:raw/feed.csv", "table": "table:feed"}
        into = "lake:out/feed.csv" if target == "files" else "sql:dw/landed"
        key = 'key = "id"' if target == "upsert" else ""
        Path("pipelines.toml").write_text(
            f'[feed]\nuses = "copy"\n[feed.params]\nsource = "{addresses[source]}"\n'
            f'target = "{into}"\nwatermark = "at"\ncolumns = ["id", "at", "v"]\n{key}'
        )
        scratch.execute("src", "CREATE TABLE feed (id INT PRIMARY KEY, at TEXT, v TEXT)")
        scratch.execute("dw", "")

    def put(self, at, *ids, v="1"):
        self.rows |= {each: (str(each), at, v) for each in ids}
        if self.source == "file":
            lines = [",".join(cell or "" for cell in row) for row in self.rows.values()]
            self.scratch.write("raw/feed.csv", "\n".join(["id,at,v", *lines, ""]))
            return
        for each in ids:
            if self.source == "sql":
                stamp = f"'{at}'" if at else "NULL"
                self.scratch.execute("src", f"REPLACE INTO feed VALUES ({each}, {stamp}, '{v}')")
            else:
                values = {"id": each, "v": v} | ({"at": at} if at else {})
                stores.tables().create("feed")
                stores.tables().commit("feed", [Change("put", Entity("p", str(each), values))])

    def load(self, **parameters):
        run = self.scratch.run("feed", **parameters)
        assert run.status == "Succeeded", run.error
        return run.rows_written

    def landed(self, column="id"):
        if self.target == "files":
            texts = (self.scratch.read(path).decode() for path in self.scratch.files("out"))
            rows = [row for text in texts for row in csv.DictReader(io.StringIO(text))]
        else:
            rows = self.scratch.query("dw", "SELECT * FROM landed")
        return sorted(int(row[column]) for row in rows)


PAIRS = [
    *[("sql", "files"), ("sql", "append"), ("sql", "upsert")],
    *[("file", "files"), ("file", "upsert"), ("table", "append"), ("table", "upsert")],
]


@pytest.fixture(params=PAIRS, ids="-".join)
def feed(request, scratch):
    return Feed(scratch, *request.param)


def test_an_unchanged_source_adds_nothing_and_an_equal_timestamp_arrives(feed):
    feed.put("2026-03-01T09:00:00", 1, 2)
    feed.put("2026-03-01T10:00:00", 3)
    assert [feed.load(), feed.load(), feed.load()] == [3, 0, 0]
    feed.put("2026-03-01T10:00:00", 4)
    assert [feed.load(), feed.load()] == [1, 0]
    assert feed.landed() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("past", "absurd", "new"),
    [
        ("2026-03-01T10:00:00", "2062-03-01T10:00:00", "2026-03-02T10:00:00"),
        ("1772359200", "2908432800", "1772445600"),
    ],
)
def test_a_row_dated_far_ahead_shuts_out_no_others(feed, past, absurd, new):
    feed.put(past, 1)
    feed.put(absurd, 2)
    feed.load()
    feed.put(new, 3, 4)
    assert (feed.load(), feed.load(), feed.landed()) == (2, 0, [1, 2, 3, 4])


def test_a_first_load_of_only_a_row_dated_far_ahead_shuts_out_no_others(feed):
    feed.put("2062-03-01T10:00:00", 1)
    feed.load()
    feed.put("2026-03-01T10:00:00", 2)
    assert (feed.load(), feed.load(), feed.landed()) == (1, 0, [1, 2])


def test_a_row_with_no_watermark_arrives_once(feed):
    feed.put("2026-03-01T10:00:00", 1)
    feed.put(None, 2)
    feed.load()
    feed.put(None, 3)
    assert (feed.load(), feed.load(), feed.landed()) == (1, 0, [1, 2, 3])


def test_a_rejected_row_arrives_with_the_rerun_once_it_is_corrected(feed):
    feed.put("2026-03-01T09:00:00", 1, v="n/a")
    feed.put("2026-03-01T10:00:00", 2)
    failed = feed.scratch.run("feed", types={"v": "integer"})
    feed.put("2026-03-01T09:00:00", 1)
    assert (failed.status, feed.scratch.rerun(failed).status) == ("Failed", "Succeeded")
    assert feed.landed() == [1, 2]


def test_runs_that_overlap_take_turns(feed):
    feed.put("2026-03-01T10:00:00", *range(20))
    runs = [threading.Thread(target=feed.load) for _ in range(3)]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert feed.landed() == list(range(20))


def test_a_reset_and_a_reload_double_nothing(feed):
    feed.put("2026-03-01T09:00:00", 1)
    feed.load()
    feed.put("2026-03-02T09:00:00", 2)
    feed.load()
    change_watermarks("feed", WatermarkChange(reset=True))
    assert (feed.load(), feed.load(), feed.landed()) == (2, 0, [1, 2])
    assert (feed.load(reload=True), feed.load(), feed.landed()) == (2, 0, [1, 2])


def test_a_watermark_that_is_set_back_finds_a_late_row_and_doubles_no_other(feed):
    feed.put("2026-03-01T09:00:00", 1)
    feed.put("2026-03-05T09:00:00", 2)
    feed.load()
    feed.put("2026-03-03T09:00:00", 3)
    change_watermarks("feed", WatermarkChange(set="2026-03-01T00:00:00"))
    feed.load()
    assert feed.landed() == [1, 2, 3]
    assert [each["watermark"] for each in watermarks_of("feed")] == ["2026-03-05T09:00:00"]


def test_since_leaves_out_the_earlier_rows_for_good(feed):
    feed.put("2026-03-01T09:00:00", 1)
    feed.put("2026-03-05T09:00:00", 2)
    feed.load(since="2026-03-04")
    feed.put("2026-03-06T09:00:00", 3)
    feed.load()
    assert feed.landed() == [2, 3]


@pytest.mark.parametrize("source", ["sql", "file", "table"])
def test_a_row_that_is_changed_and_changed_back_is_upserted_each_time(scratch, source):
    feed = Feed(scratch, source, "upsert")
    for value in "121":
        feed.put("2026-03-01T10:00:00", 1, v=value)
        assert (feed.load(), feed.landed("v")) == (1, [int(value)])


def test_a_changed_query_fails_until_the_watermark_is_kept_or_reset(scratch):
    feed = Feed(scratch, "sql", "append")
    feed.put("2026-03-01T10:00:00", 1, 2)
    feed.load(source="sql:src", query="SELECT * FROM feed WHERE id < 2")
    feed.put("2026-03-02T10:00:00", 3)
    wider = {"source": "sql:src", "query": "SELECT * FROM feed WHERE id <> 2"}
    assert "lakefeed watermark feed --reset" in scratch.run("feed", **wider).error
    change_watermarks("feed", WatermarkChange(keep=True))
    assert (feed.load(**wider), feed.landed()) == (1, [1, 3])


def test_a_row_stamped_now_is_not_shut_out_by_a_zone_ahead_of_ours(scratch):
    feed = Feed(scratch, "sql", "append")
    now = settings.now()
    feed.put(f"{now:%Y-%m-%dT%H:%M:%S}Z", 1)
    feed.load()
    feed.put(time.strftime("%Y-%m-%dT%H:%M:%S-08:00", time.gmtime(now.timestamp() - 8 * 3600)), 2)
    assert (feed.load(), feed.landed()) == (1, [1, 2])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (1, 3, 0, 2)])
def test_the_version_with_the_highest_watermark_wins_its_key(scratch, order):
    lines = ["1,2026-01-01,old", "10,2026-01-02,only", "1,2026-01-05,new", "9,,none"]
    given = {"source": "lake:raw/feed.csv", "target": "table:feed", "key": "id", "watermark": "at"}
    for extra in ([], ["2,2026-01-06,more"]):
        scratch.write("raw/feed.csv", "\n".join(["id,at,v", *(lines[n] for n in order), *extra]))
        assert scratch.run("copy", **given).error is None
        assert {e["v"] for e in scratch.entities("feed")} - {"more"} == {"new", "only", "none"}


def test_a_file_is_not_appended_again_under_another_pattern(scratch):
    scratch.execute("dw", "")
    scratch.write("raw/in/a.csv", "id\n1\n")
    given = {"target": "sql:dw/t", "mode": "append"}
    assert scratch.run("copy", source="lake:raw/in", **given).error is None
    scratch.write("raw/in/b.csv", "id\n2\n")
    for source in ("lake:raw/in/*.csv", "lake:raw/in/a.csv"):
        assert "A copy from lake:raw/in has" in scratch.run("copy", source=source, **given).error
    assert [row["id"] for row in scratch.query("dw", "SELECT id FROM t")] == [1, 2]
    scratch.execute("dw", "DROP TABLE t")
    assert scratch.run("copy", source="lake:raw/in/*.csv", **given).rows_written == 2


def appended(scratch, **given):
    ended = scratch.run("copy", target="sql:dw/t", **given)
    assert ended.status == "Succeeded", ended.error
    return [row["id"] for row in scratch.query("dw", "SELECT id FROM t ORDER BY id")]


@pytest.mark.parametrize(
    "column",
    [
        "strftime('%f', 'now') || random() AS etl",
        "coalesce(NULL, random()) [Some Number]",
        "row_number() OVER (ORDER BY id DESC) AS n",
        "(SELECT count(*) FROM t) AS loaded_at",
    ],
)
def test_a_column_that_differs_at_each_reading_doubles_no_row(scratch, column):
    scratch.execute("s", "CREATE TABLE t (id INT, day DATE, v INT)")
    given = {"source": "sql:s", "query": f"SELECT *, {column} FROM t", "watermark": "day"}
    for n in (1, 2, 3):
        scratch.execute("s", f"INSERT INTO t VALUES ({n}, '2026-03-01', 0)")
        assert appended(scratch, **given) == [1, 2, 3][:n]
    scratch.execute("s", "UPDATE t SET v = 1 WHERE id = 2; INSERT INTO t SELECT * FROM t LIMIT 1")
    assert appended(scratch, **given) == [1, 1, 2, 2, 3]


def test_a_link_that_expires_doubles_no_record(scratch):
    scratch.api("shop", bodies := {})
    for n in (1, 2, 3):
        link = f"https://files.example/a.pdf?X-Amz-Signature={n}"
        bodies["rows"] = [{"id": k, "at": "2026-03-01", "pdf": link} for k in range(n)]
        assert appended(scratch, source="api:shop/rows", watermark="at") == [0, 1, 2][:n]


def test_with_an_id_for_a_watermark_an_edited_row_is_not_added_again(scratch):
    scratch.execute("s", "CREATE TABLE t (id INTEGER PRIMARY KEY, amount INT, status TEXT)")
    given = {"source": "sql:s/t", "watermark": "id"}
    for n in (1, 2, 3):
        scratch.execute("s", f"UPDATE t SET status = 's{n}'; INSERT INTO t VALUES ({n}, 10, 'new')")
        assert appended(scratch, **given) == [1, 2, 3][:n]
    scratch.execute("s", "DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (NULL, 99, 'another')")
    assert appended(scratch, **given) == [1, 2, 3, 3]


@pytest.mark.parametrize(("answer", "old_rows"), [({"reset": True}, 0), ({"set": "4"}, 3)])
def test_a_reseed_that_has_passed_the_watermark_asks(scratch, answer, old_rows):
    scratch.execute("s", "CREATE TABLE t (id INTEGER PRIMARY KEY, amount INT, status TEXT)")
    given = {"source": "sql:s/t", "watermark": "id"}
    scratch.execute("s", "INSERT INTO t VALUES (1, 1, 'old'), (2, 2, 'old'), (3, 3, 'old')")
    appended(scratch, **given)
    scratch.execute("s", "INSERT INTO t (id) VALUES (4); UPDATE t SET amount = 9, status = 'new'")
    assert "--set 4`" in scratch.run("copy", target="sql:dw/t", **given).error
    change_watermarks("copy", WatermarkChange(**answer))
    assert appended(scratch, **given) == appended(scratch, **given) == [1, 2, 3, 4]
    assert len(scratch.query("dw", "SELECT id FROM t WHERE status = 'old'")) == old_rows
