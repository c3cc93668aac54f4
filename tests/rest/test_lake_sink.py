from datetime import date

import pytest

from activities.job import Job
from activities.rest import land_response
from activities.steps import step
from local.host import embedded_host
from orchestrators.frame import Run, pipeline
from shared.copy import reading
from shared.copy.incremental import watermark
from shared.copy.preview import preview_rows
from shared.data.json_values import to_json
from shared.errors import UsageError
from shared.parameters import Parameters, RunDate
from shared.rest.placeholders import Placeholders
from shared.runs.requests import checked_request
from tests.support.fake_api import numbered, reply
from tests.support.helpers import items, paths, put, read

INCREMENTAL = {"watermark": "at", "watermark_param": "since"}


def output(run):
    return items(run)["shop/orders"].output


def test_each_format_holds_every_column_of_every_page(storage, api, copy, monkeypatch):
    monkeypatch.setattr(reading, "ACTIVITY_SECONDS", -1)
    first = '{"items":[{"id":1,"price":1.25}],"next":"?p=2"}'
    second = '{"items":[{"id":2,"ship":{"to":"=A1"}}]}'
    api.before = lambda request: reply(second if request.args else first)
    for name in ("o.jsonl", "o.csv", "o.parquet"):
        assert copy(target=f"raw/{name}").rows_written == 2
    copy(target="raw/nested.jsonl", flatten=False)
    assert read("raw/o.jsonl") == (
        b'{"id":1,"price":1.25,"ship.to":null}\n{"id":2,"price":null,"ship.to":"=A1"}\n'
    )
    assert read("raw/nested.jsonl").endswith(b'{"id":2,"ship":{"to":"=A1"}}\n')
    assert read("raw/o.csv").decode("utf-8-sig").split() == [
        "id,price,ship.to",
        "1,1.25,",
        "2,,'=A1",
    ]
    assert to_json(preview_rows("lake:raw/o.parquet", 0)) == (
        '[{"id":1,"price":1.25,"ship.to":null},{"id":2,"price":null,"ship.to":"=A1"}]'
    )


def test_chosen_columns(api, copy):
    api.records = numbered(1, ship={"to": "N", "by": "sea"}, tags=["a", "b"])
    copy(target="raw/o.csv", columns="ship.to,tag=tags.0,id")
    assert read("raw/o.csv").decode("utf-8-sig").split() == ["ship.to,tag,id", "N,a,1"]


@pytest.mark.parametrize("name", ["o.jsonl", "o.csv", "o.parquet"])
def test_no_records_make_a_file_of_no_rows(api, copy, name):
    api.records = []
    assert copy(target=f"raw/{name}", allow_empty=True).status == "Succeeded"
    assert preview_rows(f"lake:raw/{name}", 0) == []


def test_a_failed_copy_leaves_the_old_file(storage, api, copy):
    put("raw/out.jsonl", "old")
    api.on_request(3, reply({"detail": "No"}, 400))
    ended = copy()
    assert (ended.status, ended.rows_written, read("raw/out.jsonl")) == ("Failed", 0, b"old")
    assert paths("lakefeed-staging") == []


def test_placeholders(api, copy):
    ended = copy(
        run_date="2026-03-01",
        path="orders/{run_date:%Y/%m}",
        query="from={run_date-1}&to={run_date+1:%Y%m%d}&tag=a&tag=b",
        method="post",
        body={"query": "{orders {id}}", "run": ["{run_id}"]},
        target="raw/date={run_date}/{run_id}.jsonl",
    )
    assert api.requests[0].full_path == "/orders/2026/03?from=2026-02-28&to=20260302&tag=a&tag=b"
    assert api.requests[0].json == {"query": "{orders {id}}", "run": [ended.id]}
    assert paths("raw") == [f"raw/date=2026-03-01/{ended.id}.jsonl"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"path": "https://example.invalid/x"}, "under the API's URL"),
        ({"path": "//example.invalid/x"}, "under the API's URL"),
        ({"path": "a/%2e%2e/admin"}, "under the API's URL"),
        ({"path": "{rundate}"}, "not a placeholder"),
        ({"query": {"day": "{run_date:yyyy}"}}, "not a placeholder"),
        ({"api": "other"}, "Set API__OTHER__URL"),
        ({"target": "raw/a.xlsx"}, "must end in"),
        ({"target": "raw/../a.csv"}, "not a lake path"),
        ({"table": "orders", "target": "raw/a.csv"}, "either table"),
        ({"table": "orders", "row_key": []}, "needs row_key"),
        ({"body": {"a": 1}}, "method=POST"),
        ({"paging": "cursor"}, "needs next_path"),
        ({"query": "active"}, "a=1&b=2"),
        ({"watermark": "at"}, "both watermark and watermark_param"),
        (INCREMENTAL | {"overlap": "a while"}, "such as 30s"),
    ],
)
def test_wrong_parameters_are_refused_before_any_request(api, copy, given, message):
    with pytest.raises(UsageError, match=message):
        copy(**given)
    assert api.requests == []


def test_an_incremental_load_writes_a_new_file_of_what_is_new(storage, api, copy, landed):
    api.records = [{"id": n, "at": f"2026-03-0{n}T10:00:00Z"} for n in (2, 3, 1)]
    copy(**INCREMENTAL, overlap="10m")
    api.records.append({"id": 4, "at": "2026-03-04T10:00:00Z"})
    copy(**INCREMENTAL, overlap="10m")
    assert api.requests[-1].args["since"] == "2026-03-03T09:50:00Z"
    assert [[row["id"] for row in landed(path)] for path in paths("raw")] == [[2, 3, 1], [4]]


def test_the_watermark_moves_only_when_every_row_is_stored(api, copy):
    load = INCREMENTAL | {"table": "orders", "since": 1}
    api.records = [{"id": n, "at": n} for n in range(1, 6)] + [{"at": 6}]
    api.on_request(3, reply({}, 400))
    assert "watermark" not in output(copy(**load))
    assert "watermark" not in output(copy(**load))
    with_a_reject = copy(**load, allow_rejects=True)
    assert (output(with_a_reject)["since"], output(with_a_reject)["watermark"]) == ("1", "6")
    api.records = api.records[:2]
    reloaded = copy(**load, reload=True)
    assert (reloaded.rows_written, output(reloaded)["watermark"]) == (2, "2")
    assert copy(**load).rows_written == 0
    assert copy(**load | {"table": "other"}).rows_read == 2


@pytest.mark.parametrize(
    "trial", [{"row_key": "idd"}, {"columns": "id"}, {"paging": "none", "total": "none"}, {}]
)
def test_a_trial_does_not_move_the_real_watermark(api, copy, monkeypatch, trial):
    api.records = [{"id": n, "at": n} for n in range(1, 8)]
    with monkeypatch.context() as patch:
        if not trial:
            patch.setenv("API__SHOP__URL", f"{api.url}/sandbox")
        copy(table="orders", **INCREMENTAL, **trial)
    real = copy(table="orders", **INCREMENTAL)
    if "row_key" not in trial and "columns" not in trial:  # It may have been another source.
        assert "--reset" in items(real)["shop/orders"].error
        real = copy(table="orders", **INCREMENTAL, reload=True)
    assert real.rows_written == 7


def test_an_ignored_watermark_parameter_is_pointed_out(api, copy):
    api.records = [{"id": n, "at": n} for n in range(1, 8)]
    assert "Check" not in output(copy(**INCREMENTAL, since=5))["note"]
    ignored = copy(target="raw/b.jsonl", watermark="at", watermark_param="sinse", since=5)
    assert "4 of the records are from before 5" in output(ignored)["note"]


def test_columns_that_no_record_has_write_no_file(api, copy):
    assert "any of nmae, zp. Correct" in items(copy(columns="nmae,zp"))["shop/orders"].error
    assert paths("raw") == []


def test_an_overlap_stops_at_the_first_date():
    assert watermark.start_of("0001-01-01T00:00:00Z", "1h") == "0001-01-01T00:00:00Z"


def test_a_record_dated_far_ahead_does_not_shut_out_the_others(api, copy):
    api.records = numbered(1, at="9999-01-01T00:00:00Z")
    assert output(copy(**INCREMENTAL)).get("watermark") is None


def test_a_wrong_watermark_field_fails(api, copy):
    assert "or an ISO time at at" in items(copy(**INCREMENTAL))["shop/orders"].error


@pytest.mark.parametrize(
    ("values", "overlap", "sent"),
    [
        (["9", "10"], "3", "7"),
        (["9", "10"], "20", "0"),
        (["2026-03-01T12:00:00+05:30", "2026-03-01T07:00:00Z"], "1h", "2026-03-01T06:00:00Z"),
        (["2026-03-01 07:00:00.1234567"], "0", "2026-03-01 06:59:59.0000000"),
        (["2026-03-01T07:00:00.123+0100"], "30", "2026-03-01T06:59:30.000+0100"),
        (["2026-03-01"], "1h", "2026-02-28"),
    ],
)
def test_watermarks_are_ordered_by_meaning_and_sent_as_spelt(values, overlap, sent):
    assert watermark.start_of(max(values, key=watermark.rank), overlap) == sent


def test_one_request_for_each_item(api, extended_app):
    @step
    def list_orders(job: Job) -> int:
        ids = [7, "a/b?c=d", "..", None, "gone", "page"]
        return job.add_items((str(id), {"row": {"id": id, "zone": "N&S"}}) for id in ids)

    @pipeline
    def details(run: Run, params: Parameters):
        orders = yield from run.list(list_orders)
        request = {"api": "shop", "path": "orders/{id}", "query": {"zone": "{zone}"}}
        yield from run.for_each(orders, land_response, 2, **request, target="raw/o/{id}.json")

    odd = {"/orders/gone": reply({}, 404), "/orders/page": reply("<html>Sign in</html>")}
    api.before = lambda request: odd.get(request.path) or reply(b'{ "price": 1.10 }\n')
    with embedded_host(functions=extended_app(), timer_scale=0) as host:
        ended = host.run(checked_request("details", {}, "manual"))
    assert paths("raw") == ["raw/o/7.json", "raw/o/a%2Fb%3Fc=d.json"]
    assert read("raw/o/7.json") == b'{ "price": 1.10 }\n'
    asked = [request.environ["REQUEST_URI"] for request in api.requests]
    assert "/orders/a%2Fb%3Fc%3Dd?zone=N%26S" in asked
    assert len(asked) == 4
    errors = {key: item.error for key, item in items(ended).items() if item.error}
    assert set(errors) == {"..", "None", "gone", "page"}
    assert "id is empty" in errors["None"]


def test_a_response_lands_under_the_date_of_its_run(api, extended_app):
    class Dated(Parameters):
        run_date: RunDate

    @pipeline
    def rates(run: Run, params: Dated):
        request = {"api": "shop", "path": "rates", "target": "raw/{run_date}.json"}
        yield from run.item("rates", land_response, **request)

    api.before = lambda request: reply({"eur": 1})
    with embedded_host(functions=extended_app(), timer_scale=0) as host:
        host.run(checked_request("rates", {"run_date": "2020-02-29"}, "manual"))
    assert paths("raw") == ["raw/2020-02-29.json"]


def test_a_response_with_a_repeated_key_lands_as_it_came(api, extended_app):
    @pipeline
    def rates(run: Run, params: Parameters):
        yield from run.item("rates", land_response, api="shop", path="rates", target="raw/a.json")

    api.before = lambda request: reply(b'{"eur":1,"eur":2}')
    with embedded_host(functions=extended_app(), timer_scale=0) as host:
        host.run(checked_request("rates", {}, "manual"))
    assert read("raw/a.json") == b'{"eur":1,"eur":2}'


def test_a_field_is_never_read_as_a_template():
    fill = Placeholders("r1", date(2026, 3, 1), {"a": "{run_id}", "n": 5})
    assert fill.in_json({"text": "x{a}", "number": "{n}"}) == {"text": "x{run_id}", "number": 5}


@pytest.mark.parametrize("style", ["next", "link_header", "cursor", "offset"])
def test_one_page_of_several_does_not_land(api, extended_app, style):
    @pipeline
    def details(run: Run, params: Parameters):
        for name, paging in (("list", "auto"), ("page", "none"), ("order", "auto")):
            request = {"api": "shop", "path": name, "target": f"raw/{name}.json", "paging": paging}
            yield from run.item(name, land_response, **request)

    order = reply({"order_id": 1, "total": 250, "lines": numbered(2)})
    api.style, api.before = style, lambda request: order if request.path == "/order" else None
    with embedded_host(functions=extended_app(), timer_scale=0) as host:
        ended = host.run(checked_request("details", {}, "manual"))
    assert "use `copy` with `parent`" in items(ended)["list"].error
    assert paths("raw") == ["raw/order.json", "raw/page.json"]
