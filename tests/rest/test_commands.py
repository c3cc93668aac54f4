import json
from pathlib import Path

import pytest

from local.checks import findings
from shared import sql
from shared.copy.preview import preview, preview_rows
from shared.data.json_values import to_json
from tests.support.fake_api import numbered, reply
from tests.support.helpers import put

ORDERS = '[orders]\nuses = "rest_copy"\n[orders.params]\napi = "shop"\ntable = "orders"\n'


@pytest.fixture(autouse=True)
def only_the_shop(monkeypatch):
    """With no setting, `check` leaves a built-in API alone."""
    for name in ("OPENMETEO", "OPENMETEO_HISTORY", "OPENMETEO_ARCHIVE", "SWAPI"):
        monkeypatch.delenv(f"API__{name}__URL")


def problems(**options):
    found = findings(**{"alert": False, "built_in": False} | options)
    return {each.subject: each for each in found if each.result in ("failed", "doubtful")}


def test_preview_shows_rows_paths_and_types_from_only_the_pages_it_needs(api, lakefeed):
    api.records = numbered(7, ship={"to": "\x1b[2J[red]N"}, price=1.5)
    shown = lakefeed("preview", "api:shop/orders", "--limit", 3).stdout
    lines = [line.split() for line in shown.splitlines()]
    assert ["3", "\ufffd[2J[red]N", "1.5"] in lines
    assert ["price", "decimal(18,1)", "1.5"] in lines
    assert "3 rows shown. The records are at items. The API counts 7" in shown
    assert len({request.url for request in api.requests}) == 2


def test_preview_takes_a_copys_parameters_and_reads_all(api, lakefeed):
    api.style = "offset"
    command = ["preview", "api:shop/orders", "--limit", 0, "--json"]
    partial = lakefeed(*command)
    assert (partial.returncode, "Set `paging`" in json.loads(partial.stdout)["error"]) == (1, True)
    whole = lakefeed(*command, "-p", "paging=offset", "-p", "columns=n=id", "-p", "table=orders")
    assert json.loads(whole.stdout) == [{"n": number} for number in range(1, 8)]


@pytest.mark.parametrize("response", [{"items": numbered(3), "total": 9}, numbered(100)])
def test_preview_shows_a_first_page_and_why_a_copy_would_refuse_it(api, response):
    api.before = lambda request: reply(response)
    found = preview("api:shop/orders", 2)
    assert ([row["id"] for row in found.rows], len(api.requests)) == ([1, 2], 1)
    assert "`paging`" in str(found.fault)


def test_preview_fills_the_watermark_from_since(api):
    given = {"query": "from={watermark:%Y%m%d}", "watermark": "at"}
    preview_rows("api:shop/orders", 1, given)
    preview_rows("api:shop/orders", 1, given | {"since": "2025-03-04T09:00:00Z"})
    assert [request.args.get("from") for request in api.requests] == [None, "20250304"]


def test_preview_of_a_lake_file_keeps_its_numbers(lakefeed):
    put("raw/a.json", '{"a": [{"n": 1.10}], "b": [{"n": 2}]}')
    done = lakefeed("preview", "lake:raw/a.json", "-p", "records=a", "--json")
    assert done.stdout == '[{"n":1.10}]\n'


def test_preview_of_a_sql_table():
    sql.server().create("Shop")
    with sql.connect("Shop") as database, database.transaction():
        database.execute("CREATE TABLE Price (sku TEXT, amount REAL)")
        database.execute("INSERT INTO Price VALUES ('a', 1.5), ('b', 2)")
    assert to_json(preview_rows("sql:Shop/Price", 1)) == '[{"sku":"a","amount":1.5}]'


def test_a_fresh_checkout_has_nothing_to_fix(storage):
    assert problems() == {}


def test_check_reports_every_fault_and_exits_by_the_worst(api, lakefeed, monkeypatch):
    Path("pipelines.toml").write_text(ORDERS + 'row_key = "id"\n')
    assert lakefeed("check").returncode == 0
    api.before = lambda request: reply({}, 401)
    assert lakefeed("check").returncode == 1
    monkeypatch.setenv("RETRY_SECONDS", "soon")
    done = lakefeed("check", "--json")
    failed = [each["subject"] for each in json.loads(done.stdout) if each["result"] == "failed"]
    assert (done.returncode, failed) == (2, ["RETRY_SECONDS", "API shop for orders"])


@pytest.mark.parametrize(
    ("parameters", "answer", "message"),
    [
        ('row_key = "id"', reply("<html><h1>Down</h1>"), "HTML page, titled 'Down', not JSON"),
        ('row_key = "id"', reply("<html><h1>Down</h1>", 503), "503: an HTML page, titled 'Down'"),
        ('row_key = "id"', reply({}, 401), "set API__SHOP__AUTH"),
        ('row_key = "id"', reply({"items": [{"id": 1}], "total": 9}), "Set `paging`"),
        ('row_key = "id"\nrecords = "rows"', None, "Set `records` to one of: items"),
        ('row_key = "id"\nwatermark = "at"\nwatermark_param = "since"', None, "ISO time at at"),
        ('row_key = "ID"', None, "No record has a key at ID"),
        ('row_key = "id"\ncolumns = ["nmae"]', None, "first page has nmae"),
        ('row_key = "id"\npagin = "page"', None, "did you mean paging"),
    ],
)
def test_check_says_what_to_fix_in_a_copy(api, parameters, answer, message):
    Path("pipelines.toml").write_text(ORDERS + parameters)
    api.before = lambda request: answer
    (finding,) = problems().values()
    assert message in finding.detail


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('[weather]\nschedule = "0 6 * * *"', "six fields"),
        ("[weather]\nparams = { days = 99 }", "days"),
        ('[mine]\nuses = "rest_copy"\nschedule = "0 0 6 * * *"', "api is required"),
        ('[mine]\nuses = "rest_kopy"', "not an orchestrator"),
        ("[mine", "as TOML"),
    ],
)
def test_check_validates_pipelines(table, message):
    Path("pipelines.toml").write_text(table)
    (finding,) = problems().values()
    assert (message in finding.detail, finding.exit_status) == (True, 2)


def test_check_tries_an_api_that_no_copy_uses(api):
    api.before = lambda request: reply({}, 404)
    assert problems() == {}
    api.before = lambda request: reply({}, 401)
    assert "API__SHOP__AUTH" in problems()["API shop"].detail


def test_check_sends_an_alert_only_when_asked(api, serve, monkeypatch):
    hook = type(api)()
    monkeypatch.setenv("ALERT_URLS", serve(hook, threads=1))
    assert (problems(), hook.requests) == ({}, [])
    assert (problems(alert=True), len(hook.requests)) == ({}, 1)
    hook.before = lambda request: reply({}, 400)
    assert list(problems(alert=True)) == ["Test alert"]
