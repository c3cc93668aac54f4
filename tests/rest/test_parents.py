"""A request for each row of `parent`."""

import re
import threading
from pathlib import Path

import pytest

from shared import sql
from shared.copy import reading
from shared.copy.incremental import filtering
from shared.copy.preview import preview
from shared.copy.sources import api_reading
from shared.errors import UsageError
from tests.rest.conftest import Route
from tests.support.fake_api import reply
from tests.support.helpers import put

LINES = {"path": "orders/{parent.id}/lines", "add_columns": {"order_id": "{parent.id}"}}
OF_THE_API = LINES | {"parent": "api:shop/orders", "paging": "offset"}


@pytest.fixture
def orders(api):
    """Order n has n lines. Both lists are paged by offset."""
    known = {n: {"id": n, "updated_at": f"2025-03-0{n}T10:00:00Z", "lines": n} for n in range(6)}
    del known[0]

    def respond(request):
        if request.path == "/orders":
            since = request.args.get("updated_since", "")
            rows = [order for order in known.values() if order["updated_at"] >= since]
        elif (number := request.path.split("/")[2]).isdecimal() and int(number) in known:
            rows = [{"id": n + 1, "sku": "tea"} for n in range(known[int(number)]["lines"])]
        else:
            return reply({"error": "No such order"}, 404)
        start = int(request.args.get("offset", 0))
        size = 3 if "offset" in request.args else None
        return reply({"items": rows[start:][:size]})

    api.before = respond
    return known


@pytest.fixture
def lake(api, run):
    return Route(run, "copy", "lake")


def pairs(rows):
    return sorted((int(row["order_id"]), row["id"]) for row in rows)


def all_lines(orders):
    return [(n, line + 1) for n, order in sorted(orders.items()) for line in range(order["lines"])]


def test_the_manuals_orders_and_lines_are_upserted_incrementally(api, orders, run):
    page = (Path(__file__).parents[2] / "docs/rest.md").read_text("utf-8")
    Path("pipelines.toml").write_text(re.search(r"```toml\n(\[sales\].*?)```", page, re.S)[1])
    sql.server().create("dw")
    assert run("sales").status == "Succeeded"
    orders[2] |= {"updated_at": "2025-03-09T10:00:00Z", "lines": 4}
    api.requests.clear()
    assert run("sales").status == "Succeeded"
    assert {r.path for r in api.requests} == {"/orders", "/orders/2/lines", "/orders/5/lines"}
    with sql.connect("dw") as database:
        assert pairs(database.select("SELECT * FROM OrderLines")) == all_lines(orders)
        assert len(list(database.select("SELECT * FROM Orders"))) == 5


def test_equal_lines_of_a_new_parent_are_not_taken_for_delivered(orders, lake):
    given = OF_THE_API | {"watermark": "parent.updated_at", "watermark_param": "updated_since"}
    lake.load(**given)
    rest = dict(orders)
    orders.clear()
    orders |= {6: rest[5] | {"id": 6, "lines": 2}} | rest
    lake.load(**given)
    assert pairs(lake.rows()) == all_lines(orders)


@pytest.mark.parametrize("parent", ["csv", "json", "sql table", "sql query", "table"])
def test_the_parents_may_be_at_any_address(orders, lake, run, parent):
    put("in-box/orders.csv", "id,name\n2,b\n4,d\n2,b\n")
    put("in-box/orders.json", '{"orders": [{"id": 2}, {"id": 4}]}')
    sql.server().create("Shop")
    if parent not in ("csv", "json"):
        target = "table:orders" if parent == "table" else "sql:Shop/Orders"
        run("copy", source="lake:in-box/orders.json", target=target, key="id")
    given = {
        "sql table": {"parent": "sql:Shop/Orders"},
        "sql query": {"parent": "sql:Shop", "parent_params": {"query": "SELECT id FROM Orders"}},
        "table": {"parent": "table:orders"},
    }.get(parent, {"parent": f"lake:in-box/orders.{parent}"})
    assert lake.load(**LINES, **given, paging="offset").status == "Succeeded", lake.error
    assert pairs(lake.rows()) == all_lines({n: orders[n] for n in (2, 4)})


def test_a_file_of_parents_can_be_incremental(api, orders, lake):
    given = LINES | {"parent": "lake:in-box/orders.csv", "watermark": "parent.at"}
    for text in ("id,at\n1,10\n2,20\n", "id,at\n1,10\n2,20\n3,30\n"):
        put("in-box/orders.csv", text)
        api.requests.clear()
        lake.load(**given)
    assert sorted(request.path for request in api.requests) == [
        "/orders/2/lines",
        "/orders/3/lines",
    ]
    assert pairs(lake.rows()) == all_lines({n: orders[n] for n in (1, 2, 3)})


def test_a_field_fills_one_segment_or_value_and_keeps_its_type(api, lake):
    put("in-box/p.json", '[{"id": "a/b?c={run_id}", "n": 1.50, "to": {"zone": null}}]')
    api.before = lambda request: reply([{"id": 1}])
    added = {"n": "{parent.n}", "zone": "{parent.to.zone}", "label": "#{parent.n}", "one": 1}
    request = {"query": "q={parent.id}", "method": "POST", "body": {"n": "{parent.n}"}}
    lake.load("o/{parent.id}", parent="lake:in-box/p.json", add_columns=added, **request)
    quoted = "a%2Fb%3Fc%3D%7Brun_id%7D"
    assert api.requests[0].environ["REQUEST_URI"] == f"/o/{quoted}?q={quoted.replace('%2F', '/')}"
    assert api.requests[0].data == b'{"n":1.50}'
    assert lake.rows() == [{"id": 1, "n": 1.5, "zone": None, "label": "#1.50", "one": 1}]


def test_children_are_fetched_side_by_side(api, orders, lake):
    respond, both = api.before, threading.Barrier(2, timeout=10)

    def meeting(request):
        if request.path in ("/orders/1/lines", "/orders/2/lines"):
            both.wait()
        return respond(request)

    api.before = meeting
    assert lake.load(**LINES, parent="api:shop/orders", concurrency=2).status == "Succeeded"
    assert [(row["order_id"], row["id"]) for row in lake.rows()] == all_lines(orders)


@pytest.mark.parametrize("failing", [1, 2, 4, 6, 9, 14])
def test_it_goes_on_from_any_page_in_another_activity(api, orders, lake, monkeypatch, failing):
    monkeypatch.setattr(reading, "ACTIVITY_SECONDS", -1)
    monkeypatch.setattr(api_reading, "ROUND_SECONDS", -1)
    monkeypatch.setattr(api_reading, "BATCH_BYTES", 150)
    respond, count = api.before, iter(range(1, 1000))
    api.before = lambda request: reply({}, 503) if next(count) == failing else respond(request)
    assert lake.load(**OF_THE_API, concurrency=2).status == "Succeeded"
    assert pairs(lake.rows()) == all_lines(orders)


def test_a_parent_that_is_gone_or_has_no_id_is_rejected(orders, lake):
    put("in-box/p.csv", "id,name\n1,a\n77,b\n,c\n")
    given = LINES | {"parent": "lake:in-box/p.csv"}
    assert (lake.load(**given).rows_rejected, lake.rows()) == (2, [])
    assert "404" in lake.error or "is empty" in lake.error
    assert lake.load(**given, allow_rejects=True).status == "Succeeded"
    assert pairs(lake.rows()) == [(1, 1)]


def test_a_wrong_path_fails_after_a_few_parents(api, orders, lake):
    put("in-box/p.csv", "id\n" + "\n".join(map(str, range(100, 400))))
    lake.load(**LINES, parent="lake:in-box/p.csv")
    assert "answered 404" in lake.error
    assert len(api.requests) < 30


def test_a_child_of_exactly_a_usual_page_needs_a_longer_one(orders, lake):
    orders[1]["lines"] = 10
    assert lake.load(**LINES, parent="api:shop/orders").status == "Failed"
    assert "exactly 10 records" in lake.error
    orders[5]["lines"] = 11
    assert lake.load(**LINES, parent="api:shop/orders").status == "Succeeded"


def test_children_that_are_not_paged_leave_the_parents_paged(api, lake):
    api.before = lambda r: None if r.path == "/orders" else reply({"id": int(r.path[8:])})
    lake.load("orders/{parent.id}", parent="api:shop/orders", records="$", paging="none")
    assert lake.ids() == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (LINES, "need `parent`"),
        ({"parent": "api:shop/orders"}, r"needs a field such as \{parent.id\}"),
        (LINES | {"parent": "api:shop/orders?token=hush"}, "API__SHOP__KEY"),
        (OF_THE_API | {"parent_params": {"querry": "a=1"}}, "not querry"),
        (LINES | {"parent": "sql:Shop"}, "with a query"),
    ],
)
def test_wrong_parameters_are_refused_before_the_run(lake, given, message):
    with pytest.raises(UsageError, match=message):
        lake.load(**given)


def test_preview_asks_only_for_the_children_that_it_shows(api, orders):
    put("raw/ids.csv", "id\n1\n9\n2\n3\n")
    given = {"parent": "lake:raw/ids.csv", "add_columns": LINES["add_columns"]}
    notes = []
    found = preview(f"api:shop/{LINES['path']}", 3, given, notes.append)
    assert [(int(row["order_id"]), row["id"]) for row in found.rows] == [(1, 1), (2, 1), (2, 2)]
    assert [request.path.split("/")[2] for request in api.requests] == ["1", "9", "2"]
    assert [note.partition(".")[0] for note in notes] == ["A load would reject parent 2"]


def test_a_changed_parents_children_are_not_added_to_a_table_twice(orders, run):
    given = {"source": "api:shop/orders/{parent.id}/lines", "parent": "api:shop/orders"}
    given |= {"watermark": "parent.updated_at", "target": "sql:dw/Lines", "paging": "offset"}
    with pytest.raises(UsageError, match="Give key"):
        run("copy", **given)
    assert run("copy", **given, mode="append").rows_written == len(all_lines(orders))


def test_a_key_that_only_counts_within_a_parent_loses_no_rows(orders, run):
    given = {"source": "api:shop/orders/{parent.id}/lines", "parent": "api:shop/orders"}
    given |= {"add_columns": LINES["add_columns"], "target": "sql:dw/Lines", "paging": "offset"}
    done = run("copy", **given, key="id")
    assert (done.status, done.rows_written) == ("Failed", 0)
    assert "Add order_id to `key`" in done.error
    assert run("copy", **given, key="order_id,id").rows_written == len(all_lines(orders))
    for order in list(orders)[1:]:
        del orders[order]
    assert run("copy", **given | {"target": "sql:dw/One"}, key="id").status == "Succeeded"


@pytest.mark.parametrize("remembered", [1, 5000])
@pytest.mark.parametrize("key", [[], ["id"]], ids=["append", "upsert"])
@pytest.mark.parametrize(
    "given",
    [
        {"watermark": "at", "watermark_param": "since"},
        {"watermark": "at"},
        {"watermark": "parent.at"},
    ],
)
def test_a_new_parent_brings_its_older_children(api, run, monkeypatch, given, key, remembered):
    monkeypatch.setattr(filtering, "ROWS_REMEMBERED", remembered)
    monkeypatch.setattr(reading, "ACTIVITY_SECONDS", -1)

    def respond(request):
        n = int(request.path.split("/")[2])
        rows = [{"id": n * 10 + k, "at": n * 10 + k} for k in (1, 2, 3)]
        return reply([row for row in rows if row["at"] >= int(request.args.get("since", 0))])

    api.before = respond
    given = given | {"source": "api:shop/orders/{parent.id}/lines", "target": "sql:dw/t"}
    given |= {"parent": "lake:in-box/orders.csv", "key": key, "mode": "upsert" if key else "append"}
    for ids in ([5, 7], [2, 5, 7], [5, 7], [2, 5, 7]):
        put("in-box/orders.csv", "id,at\n" + "".join(f"{n},{n}\n" for n in ids))
        assert run("copy", **given).error is None
    with sql.connect("dw") as database:
        landed = sorted(row["id"] for row in database.select("SELECT id FROM t"))
    assert landed == [21, 22, 23, 51, 52, 53, 71, 72, 73]
