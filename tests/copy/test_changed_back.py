"""An upsert that failed may have written some rows. What the source does next still arrives."""

import pytest

from shared.copy.sinks.table import TableSink
from shared.errors import PermanentError

UPSERT = {"source": "lake:raw/in", "key": "id", "types": {"v": "integer"}}


def values(scratch):
    return [row["v"] for row in scratch.query("dw", "SELECT v FROM landed ORDER BY id")]


def test_a_file_that_is_put_back_after_a_version_with_a_bad_row_loads_again(scratch):
    for rows, status in [
        ("1,1\n2,1", "Succeeded"),
        ("1,9\n2,x", "Failed"),
        ("1,1\n2,1", "Succeeded"),
    ]:
        scratch.write("raw/in/a.csv", f"id,v\n{rows}\n")
        assert scratch.run("copy", target="sql:dw/landed", **UPSERT).status == status
    assert values(scratch) == [1, 1]


def test_a_late_files_rejected_row_arrives_once_it_is_corrected(scratch):
    deliveries = [
        ("a", "1,2026-03-09,1", "Succeeded"),
        ("b", "2,2026-03-01,x\n3,2026-03-01,3", "Failed"),
    ]
    for name, rows, status in [*deliveries, ("b", "2,2026-03-01,2\n3,2026-03-01,3", "Succeeded")]:
        scratch.write(f"raw/in/{name}.csv", f"id,day,v\n{rows}\n")
        assert (
            scratch.run("copy", target="sql:dw/landed", watermark="day", **UPSERT).status == status
        )
    assert values(scratch) == [1, 2, 3]


@pytest.mark.parametrize("incremental", [{}, {"watermark": "day"}])
def test_an_entity_that_is_changed_back_after_a_load_was_cut_off_is_written(
    scratch, monkeypatch, incremental
):
    def load(value):
        scratch.write("raw/in/a.csv", f"id,day,v\n1,2026-03-01,{value}\n")
        run = scratch.run("copy", target="table:landed", **UPSERT, **incremental)
        return run.status, [entity["v"] for entity in scratch.entities("landed")]

    def cut_off(*_):
        raise PermanentError("Cut off.")

    load(1)
    with monkeypatch.context() as patch:
        patch.setattr(TableSink, "commit", cut_off)
        assert load(2) == ("Failed", [2])
    assert load(1) == ("Succeeded", [1])
