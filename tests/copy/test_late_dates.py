"""An upsert of one date's files undoes nothing that a later date has loaded."""

from pathlib import Path

import pytest

from shared import stores
from shared.copy.sinks.sql import SqlSink
from shared.errors import PermanentError
from shared.scheduling.backfill import BackfillRequest, plan_backfill

DAILY = {"source": "lake:raw/{run_date}.csv", "target": "sql:dw/landed", "key": "id"}


@pytest.fixture
def load(scratch):
    def load(day, rows=None, status="Succeeded", **parameters):
        if rows:
            scratch.write(f"raw/2025-03-0{day}.csv", "id,v\n" + rows.replace(" ", "\n"))
        ended = scratch.run("copy", run_date=f"2025-03-0{day}", **DAILY | parameters)
        assert ended.status == status, ended.error
        return ended

    return load


def values(scratch):
    return [row["v"] for row in scratch.query("dw", "SELECT v FROM landed ORDER BY id")]


def test_a_late_date_loads_only_the_keys_that_no_later_date_has_set(scratch, load):
    load(1, "a,1 b,1")
    load(3, "a,3")
    stores.lake().delete("raw/2025-03-03.csv")
    late = load(2, "a,2 b,2 c,2")
    assert (late.rows_written, late.rows_skipped, values(scratch)) == (2, 1, [3, 2, 2])
    load(1, "a,11 b,11 d,11")
    load(3, "a,33")
    assert values(scratch) == [33, 2, 2, 11]


def test_table_storage_keeps_the_later_date_too(storage, scratch, load):
    load(3, "a,3", target="table:landed")
    load(2, "a,2 b,2", target="table:landed")
    scratch.run("copy", source="table:landed", target="sql:dw/landed")
    assert values(scratch) == [3, 2]


def test_a_later_row_that_was_not_written_keeps_nothing_out(scratch, load, monkeypatch):
    def refuse(*_):
        raise PermanentError("Full.")

    load(1, "a,1 b,1")
    load(3, "a,x c,3", types="v=int", allow_rejects=True)
    with monkeypatch.context() as patch:
        patch.setattr(SqlSink, "commit", refuse)
        load(4, "b,4", "Failed")
    load(2, "a,2 b,2 c,2")
    assert values(scratch) == [2, 2, 3]


@pytest.mark.parametrize("statement", ["DELETE FROM landed", "DROP TABLE landed"])
def test_an_emptied_table_takes_every_row_again(scratch, load, statement):
    load(3, "a,3 b,3")
    scratch.execute("dw", statement)
    load(1, "a,1")
    load(2, "b,2")
    assert values(scratch) == [1, 2]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_backfill_of_steps_fills_the_gaps_in_any_order(scratch, host, concurrency):
    given = "".join(f'{name} = "{value}"\n' for name, value in DAILY.items())
    Path("pipelines.toml").write_text(f'[feed.steps.load]\nuses = "copy"\n{given}')
    for day in range(1, 5):
        scratch.write(f"raw/2025-03-0{day}.csv", f"id,v\n0,{day}\n{day},{day}\n{day + 1},{day}\n")
    scratch.run("feed", run_date="2025-03-04")
    asked = {"from": "2025-03-01", "to": "2025-03-04", "concurrency": concurrency}
    plan, _ = plan_backfill("feed", BackfillRequest.model_validate(asked))
    host.finish("backfill_dates", plan.id, plan.model_dump_json())
    assert values(scratch) == [4, 1, 2, 3, 4, 4]
