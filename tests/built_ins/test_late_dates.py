"""An earlier date that is staged after a later one, for a step that may overwrite its values."""

from datetime import timedelta

import pytest

from lakefeed import Run, copy, pipeline, sql
from local.host import embedded_host
from shared.runs.requests import checked_request
from tests.built_ins.test_double_inserts import script
from tests.built_ins.test_staged_rows import Dated

LOAD = 'load = { uses = "copy", source = "lake:raw/{run_date}.csv", target = "sql:dw/stage" }'
EMPTY = 'empty = { uses = "sql", database = "dw", query = "DELETE FROM stage" }'
INSERT = "INSERT INTO prices SELECT id, seen, price FROM stage"
UPSERT = f"{INSERT} WHERE true ON CONFLICT (id) DO UPDATE SET price = excluded.price"
DATED = f"{UPSERT}, seen = excluded.seen"
NEW = f"{INSERT} WHERE id NOT IN (SELECT id FROM prices)"
UPDATE = "UPDATE prices SET price = s.price FROM stage s WHERE s.id = prices.id"
DELETE = "DELETE FROM prices WHERE id IN (SELECT id FROM stage)"
BY_TEMP = f"CREATE TEMP TABLE x AS SELECT * FROM stage; {UPSERT.replace('stage', 'x')}"
BY_T = "INSERT OR IGNORE INTO prices SELECT id, seen, price FROM t JOIN stage USING (id)"
RECOUNT = (
    "DELETE FROM final WHERE id IN (SELECT id FROM stage); "
    "INSERT INTO final SELECT id FROM prices WHERE id IN (SELECT id FROM stage)"
)
ONWARD = 'onward = { uses = "copy", source = "sql:dw/stage", target = "sql:dw/prices", %s }'


@pytest.fixture
def late(scratch, night):
    """Runs the second of March and then the first. Gives the error and the prices."""

    def run(*steps, key="id", days=(2, 1)):
        columns = f"id INT, seen DATE, price INT, UNIQUE ({key})"
        scratch.execute("dw", f"CREATE TABLE IF NOT EXISTS prices ({columns})")
        for day in days:
            scratch.write(f"raw/2025-03-0{day}.csv", f"id,seen,price\n7,2025-03-0{day},{day}0\n")
            ended = night(steps, run_date=f"2025-03-0{day}")
        rows = scratch.query("dw", "SELECT price FROM prices ORDER BY price")
        return ended.error, [row["price"] for row in rows]

    return run


@pytest.mark.parametrize(
    "steps",
    [
        [LOAD, script(UPSERT)],
        [LOAD, script(UPSERT), EMPTY],
        [LOAD.replace("target", 'mode = "replace", target'), script(UPSERT)],
        [LOAD.replace("target", 'mode = "append", target'), script(UPSERT), EMPTY],
        [LOAD, script(f"{UPSERT} WHERE excluded.price > prices.id")],
        [LOAD, script(f"{UPSERT}, seen = max(prices.seen, excluded.seen)")],
        [LOAD.replace("target", 'key = "id", target'), script(UPSERT), EMPTY],
        [LOAD, script(INSERT.replace("INSERT", "REPLACE"))],
        [LOAD, script(f"{UPDATE}; {NEW}")],
        [LOAD, script(f"UPDATE prices SET price = (SELECT price FROM stage); {NEW}")],
        [LOAD, script(f"{DELETE}; {INSERT}")],
        [LOAD, script(f"DELETE FROM prices; {INSERT}")],
        [LOAD, script(f"DELETE FROM prices WHERE seen >= {{run_date}}; {INSERT}")],
        [LOAD, script(f"{UPSERT}; UPDATE prices SET price = 0 WHERE seen < {{run_date-30}}")],
        [LOAD, script(BY_TEMP)],
        [LOAD, ONWARD % 'key = "id"'],
        [LOAD, ONWARD % 'mode = "replace"'],
        [s.replace("sql:dw/stage", "lake:raw/stage.csv") for s in (LOAD, ONWARD % 'key = "id"')],
    ],
)  # fmt: skip
def test_it_fails_until_it_is_allowed(late, steps):
    error, prices = late(*steps)
    assert prices == [20]
    assert "of 2025-03-02" in error
    assert "allow_earlier_dates" in error
    written = steps[0].replace("target", "allow_earlier_dates = true, target")
    assert late(written, *steps[1:], days=[1]) == (None, [10])


@pytest.mark.parametrize(
    ("merge", "key", "prices"),
    [
        (script(f"{DATED} WHERE excluded.seen >= prices.seen"), "id", [20]),
        (script(f"{DATED} WHERE prices.seen <= {{run_date}}"), "id", [20]),
        (script(UPSERT.replace("excluded.price", "max(price, excluded.price)")), "id", [20]),
        (script(UPSERT.replace("excluded.price", "price + excluded.price")), "id", [30]),
        (script(f"{NEW}; {RECOUNT}"), "id", [20]),
        (script(NEW), "id", [20]),
        (script(f"UPDATE stage SET price = abs(price); {NEW}"), "id", [20]),
        (script(f"{INSERT} WHERE true ON CONFLICT DO NOTHING"), "id", [20]),
        (script(f"DELETE FROM t; INSERT INTO t SELECT id FROM stage; {BY_T}"), "id", [20]),
        (script(UPSERT.replace("(id)", "(id, seen)")), "id, seen", [10, 20]),
        (script(INSERT.replace("INSERT", "REPLACE")), "id, seen", [10, 20]),
        (script(f"DELETE FROM prices WHERE seen = {{run_date}}; {INSERT}"), "seen", [10, 20]),
        (script(f"{DELETE.replace('id', 'seen')}; {INSERT}"), "seen", [10, 20]),
        (ONWARD % 'key = ["id", "seen"]', "id, seen", [10, 20]),
    ],
)  # fmt: skip
def test_it_goes_on_if_the_later_date_is_safe(late, merge, key, prices):
    assert late(LOAD, merge, key=key) == (None, prices)


@pytest.mark.parametrize(
    ("days", "is_safe"),
    [
        (["1990-05-06"], False),
        (["2025-02-28", "2025-03-01"], False),
        (["2025-02-28"], True),
        (["2025-03-01T00:10:00", "2025-03-01T23:50:00"], True),
    ],
)
@pytest.mark.parametrize(
    "merge",
    [
        "REPLACE INTO prices SELECT * FROM stage",
        "DELETE FROM prices WHERE id = 7 AND seen IN (SELECT born FROM stage); "
        "INSERT INTO prices SELECT * FROM stage",
    ],
)
def test_a_match_on_a_date_is_safe_only_if_that_is_the_run_s(scratch, night, merge, days, is_safe):
    scratch.execute("dw", "CREATE TABLE prices (id INT, seen DATETIME, price INT, UNIQUE (seen))")
    steps = [LOAD, script(merge)]
    name = "born" if "born" in merge else "seen"
    for run, of_run in ((2, [days[0].replace("-0", "-1", is_safe)]), (1, days)):
        rows = "".join(f"7,{day},{run}0\n" for day in of_run)
        scratch.write(f"raw/2025-03-0{run}.csv", f"id,{name},price\n{rows}")
        error = night(steps, run_date=f"2025-03-0{run}").error
    prices = {row["price"] for row in scratch.query("dw", "SELECT price FROM prices")}
    assert (error is None, prices) == (is_safe, {10, 20} if is_safe else {20})


@pytest.mark.parametrize("is_staged", [False, True])
@pytest.mark.parametrize("source", ["file", "query"])
def test_python_may_spell_the_day_itself(extended_app, scratch, late, source, is_staged):
    @pipeline
    def daily(run: Run, params: Dated):
        day = params.run_date - timedelta(1)
        read = {"source": f"lake:raw/{day:%Y%m%d}.csv"}
        if source == "query":
            read = {"source": "sql:dw", "query": f"SELECT * FROM feed WHERE seen = '{day}'"}
        if is_staged:
            yield from run.call(copy, **read, target="sql:dw/stage", mode="replace")
            yield from run.call(sql, database="dw", query=UPSERT)
        else:
            yield from run.call(copy, **read, target="sql:dw/prices", key="id")

    scratch.execute("dw", "CREATE TABLE prices (id INT PRIMARY KEY, seen DATE, price INT)")
    scratch.execute("dw", "CREATE TABLE feed (id INT, seen DATE, price INT)")
    with embedded_host(extended_app(), timer_scale=0) as host:
        for day in (2, 1):
            scratch.execute("dw", f"INSERT INTO feed VALUES (7, '2025-03-0{day}', {day}0)")
            scratch.write(f"raw/2025030{day}.csv", f"id,seen,price\n7,2025-03-0{day},{day}0\n")
            request = checked_request("daily", {"run_date": f"2025-03-0{day + 1}"}, "manual")
            ended = host.run(request)
    assert scratch.query("dw", "SELECT price FROM prices") == [{"price": 20}]
    assert "allow_earlier_dates" in ended.error if is_staged else ended.error is None


MERGE = (
    "MERGE INTO landed AS f USING stage AS s ON f.id = s.id %s "
    "WHEN NOT MATCHED THEN INSERT (id, seen, price) VALUES (s.id, s.seen, s.price);"
)
JOINED = "UPDATE f SET price = s.price FROM landed f JOIN stage s ON %s"
SET = "THEN UPDATE SET price = s.price, seen = s.seen"


@pytest.mark.parametrize(
    ("db", "code", "is_safe"),
    [
        ("postgres", MERGE % f"WHEN MATCHED {SET}", False),
        ("postgres", MERGE % f"WHEN MATCHED AND s.seen >= f.seen {SET}", True),
        ("postgres", MERGE % "WHEN MATCHED THEN DO NOTHING", True),
        ("tsql", JOINED % "s.id = f.id", False),
        ("tsql", JOINED % "s.id = f.id AND s.seen = f.seen", True),
        ("tsql", "EXEC('UPDATE landed SET price = (SELECT price FROM stage)')", False),
    ],
    indirect=["db"],
)  # fmt: skip
def test_a_servers_merge_is_read(late, db, code, is_safe):
    db.script("CREATE TABLE landed (id INT, seen DATE, price INT)")
    db.script("INSERT INTO landed VALUES (7, '2025-03-02', 20)")
    error, _ = late(*(each.replace("dw", db.name) for each in (LOAD, script(code))))
    assert (db.rows("SELECT price FROM landed"), error is None) == ([(20,)], is_safe)
