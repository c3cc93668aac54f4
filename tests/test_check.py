"""What `lakefeed check` finds in settings and in steps, and `init --script` run again."""

import re
from pathlib import Path

import pytest

from lakefeed.pytest_plugin import _use_scratch_settings
from local import sql_scripts, sql_setup
from local.checks import findings
from local.known_settings import FIELDS, SETTINGS, near_misses
from shared import settings
from shared.errors import PermanentError
from shared.sql.running import call_procedure
from tests.support.helpers import PROJECT

AZURES = ("AZURE_CLIENT_ID", "WEBSITE_TIME_ZONE")  # Azure's settings, which Lakefeed reads too.


def found(toml=""):
    Path("pipelines.toml").write_text(f"samples = false\n{toml}")
    return {each.subject: each for each in findings(alert=False, built_in=False)}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("ALERT_URL", "ALERT_URLS"),
        ("TIMEZONE", "TIME_ZONE"),
        ("RETRY_SECS", "RETRY_SECONDS"),
        ("SQL__CONNECTION", "SQL_CONNECTION"),
        ("LAKE_STORAGE_accountName", "LAKE_STORAGE__accountName"),
        ("API__SHOP_URL", "API__SHOP__URL"),
        ("API_SHOP__TOKEN_URL", "API__SHOP__TOKEN_URL"),
        ("API__SHOP__TOKN", "API__SHOP__TOKEN"),
        ("API_CRM_TOKEN", "API__CRM__TOKEN"),
        ("SQL__DW__CONN", "SQL__DW__CONNECTION"),
        ("SQL__DW", "SQL__DW__CONNECTION"),
        ("FILE__BANK__URL", "FILES__BANK__URL"),
    ],
)
def test_a_setting_that_is_nearly_ours_is_named(monkeypatch, typed, meant):
    monkeypatch.setenv("API__CRM__URL", "http://127.0.0.1:1")
    monkeypatch.setenv(typed, "x")
    assert dict(near_misses())[typed].endswith(f"Did you mean {meant}?")


def test_it_fails_the_check_and_its_value_is_not_shown(monkeypatch):
    monkeypatch.setenv("ALERT_URL", "https://hooks.example/s3cr3t")
    finding = found()["Setting ALERT_URL"]
    assert (finding.result, finding.exit_status, "s3cr3t" in finding.detail) == ("failed", 2, False)


def test_our_own_settings_and_ordinary_variables_pass(monkeypatch):
    ordinary = """
        API_KEY API_URL API_TOKEN API_BASE_URL API_GATEWAY_URL API__KEY TZ TIME TIMEOUT TIME_STYLE
        GITHUB_RETENTION_DAYS GITHUB_API_URL MAX_RETRY_SECONDS RETRY_COUNT MYSQL_CONNECTION
        SQLITE_CONNECTION SQL_CONNECTION_STRING SQL_SERVER SQL_ADMIN_ID SQL_HOST SQLCMDPASSWORD
        SQLCONNSTR_dw SSH_CONNECTION ALERT_EMAIL LAKE_ID LAKE_NAME APP_URL SECRET_KEY FILE_URL
        AZURE_CLIENT_SECRET AZURE_TENANT_ID APPSETTING_TIME_ZONE APPSETTING_API__SHOP__URL
        AzureWebJobsStorage__clientId LAKE_STORAGE__queueServiceUri LAKE_STORAGE__credential
        LAKEFEED_TEST_SQL API__MY_SHOP__CLIENT_SECRET api__shop__url SECRET__DB_PASSWORD __CF_USER
    """
    named = [f"{prefix}__A_B__{field}" for prefix, fields in FIELDS.items() for field in fields]
    for name in [*ordinary.split(), *SETTINGS, *map(str.upper, SETTINGS), *AZURES, *named]:
        monkeypatch.setenv(name, "x")
    assert list(near_misses()) == []


def test_the_list_of_settings_is_the_manuals():
    page = (PROJECT / "docs/settings.md").read_text("utf-8")
    table = page[page.index("| Setting |") : page.index("\n\nWith `LAKE_STORAGE`")]
    cells = "".join(re.findall(r"(?m)^\| (.*?) \|", table))
    listed = re.findall(r"`(\w+?)(?:__<NAME>\w*)?`", cells)
    listed += [f"LAKE_STORAGE{each}" for each in re.findall(r"`(__\w+)`", table)]
    listed += re.findall(r"`(WEBSITE_\w+)`", table)
    assert set(listed) - {"API__OPENMETEO__KEY"} == {*SETTINGS, *AZURES, *FIELDS}


STEPS = """
[p]
params = { region = "north" }
[p.steps]
stage = { uses = "copy", source = "lake:raw/{params.region}.csv", target = "lake:work/a.csv" }
typo = { uses = "copy", source = "lake:raw/nort.csv", target = "sql:dw/Sales", key = "id" }
load = { uses = "copy", source = "lake:work/a.csv", target = "sql:dw/Other" }
dated = { uses = "lookup", source = "lake:raw/{run_date}.csv" }
mart = { uses = "sql", database = "dw", procedure = "Build" }
purge = { uses = "sql", database = "logs", query = "DELETE FROM Log WHERE n < {stage.rows_read}" }
tell = { uses = "http", url = "api:hooks/done", method = "POST" }
[p.steps.each]
uses = "copy"
for_each = "sql:erp/Contrl"
source = "sql:e/{item}"
target = "sql:dw/A"
mode = "append"
"""


def test_it_tries_what_steps_name_and_changes_nothing(scratch):
    scratch.write("raw/north.csv", "id\n1\n")
    scratch.api("hooks", {})
    for database in ("erp", "dw", "logs"):
        scratch.execute(database, "CREATE TABLE Log (n int); INSERT INTO Log VALUES (-1)")
    results = {subject: each.result for subject, each in found(STEPS).items() if " p." in subject}
    assert results == {
        "Source of p.stage": "ok",
        "Target of p.stage": "ok",
        "Source of p.typo": "failed",
        "Target of p.typo": "ok",
        "Source of p.load": "doubtful",
        "Target of p.load": "ok",
        "Source of p.dated": "doubtful",
        "Source of p.each.for_each": "failed",
        "Target of p.each": "ok",
        "Procedure of p.mart": "failed",
        "Database of p.purge": "ok",
        "API of p.tell": "ok",
    }
    assert (scratch.query("logs", "SELECT n FROM Log"), scratch.files("work")) == ([{"n": -1}], [])


def test_it_gives_a_mistakes_line_and_the_nearest_name():
    toml = '[p.steps.a]\nuses = "wait"\nseconds = 1\n[p.steps.b]\nuses = "wait"\nsecond = 1'
    assert found(toml)["Pipeline p"].detail == (
        "pipelines.toml, line 7, [p.steps.b] second: wait has no parameter second. "
        "Did you mean seconds?"
    )


def test_a_script_runs_again_only_when_it_has_changed(db):
    Path("pipelines.toml").write_text("samples = false")

    def init(name, text):
        Path(name).write_text(text)
        sql_setup.apply(sql_scripts.read_scripts([f"{db.name}={name}"]), {})
        return sorted(n for (n,) in db.rows("SELECT n FROM t"))

    for _ in range(2):
        assert init("setup.sql", "CREATE TABLE t (n int)\nGO\nINSERT INTO t VALUES (0)") == [0]
    for expected in ([0, 1], [0, 1, 2], [0, 1, 1, 2]):
        number = 2 if len(expected) == 3 else 1
        assert init("rows.sql", f"INSERT INTO t VALUES ({number})") == expected
    assert init("renamed.sql", "INSERT INTO t VALUES (1)\n") == [0, 1, 1, 2]
    for _ in range(2):
        with pytest.raises(PermanentError, match="none of the file was kept"):
            init("bad.sql", "INSERT INTO t VALUES (9)\nGO\nINSERT INTO absent VALUES (1)")
    assert len(db.rows("SELECT n FROM t")) == 4


def test_a_script_and_a_query_may_name_any_schema_on_sqlite(scratch):
    Path("pipelines.toml").write_text("samples = false")
    Path("setup.sql").write_text(
        "CREATE SCHEMA Mgmt\nGO\nCREATE TABLE Mgmt.X (n int PRIMARY KEY, note text);\n"
        "CREATE TABLE IF NOT EXISTS [Mgmt].[Y z] (n int REFERENCES Mgmt.X (n));\n"
        "CREATE INDEX ix ON Mgmt.X (note); INSERT INTO mgmt.x VALUES (1, 'FROM a.b')\nGO\n"
        'CREATE PROCEDURE Mgmt.Fill AS INSERT INTO "Mgmt"."Y z" SELECT n FROM Mgmt.X'
    )
    sql_setup.apply(sql_scripts.read_scripts(["dw=setup.sql"]), {})
    call_procedure("dw", "Mgmt.Fill", {})
    query = "SELECT x.note FROM Mgmt.X x JOIN Mgmt.[Y z] y ON y.n = x.n"
    assert scratch.query("dw", query) == [{"note": "FROM a.b"}]
    assert scratch.query("dw", f"{query} WHERE x.n IS DISTINCT FROM y.n") == []
    assert scratch.run("copy", source="sql:dw/Mgmt.X", target="sql:dw/z").rows_written == 1


def test_init_creates_the_sqlite_databases_that_enabled_steps_name():
    Path("pipelines.toml").write_text("""samples = false
        off = { enabled = false, steps.a = { uses = "sql", database = "off", query = "SELECT 1" } }
        [p]
        params = { db = "mart" }
        steps.a = { uses = "sql", database = "{params.db}", query = "SELECT 1" }
        steps.b = { uses = "copy", for_each = "sql:erp/C", source = "sql:{item.db}/t", target = "sql:dw/{item.t}" }
    """)  # noqa: E501
    sql_setup.apply([], {})
    made = sorted(file.stem for file in (settings.home() / "sql").glob("*.sqlite"))
    assert made == ["dw", "erp", "mart"]


SQL_STEP = (
    '[p]\nparams = {{ t = "x" }}\n[p.steps.a]\nuses = "sql"\ndatabase = "dw"\nquery = """{}"""'
)
LISTING = '[p]\nparams = {{ t = "x" }}\n[p.steps.a]\nuses = "list_files"\nsource = "lake:raw/{}"'


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (SQL_STEP.format("DELETE FROM {params.t}"), "{params.t} is bound as a value"),
        (SQL_STEP.format("INSERT INTO [dbo].[{params.t}] SELECT 1"), "can't be a table's name"),
        (SQL_STEP.format("SELECT '{{ run_date }}'"), "Write {run_date}, not {{ run_date }}."),
        (LISTING.format("{{run_date}}"), "line 6, [p.steps.a] source: Write {run_date}, not"),
        (LISTING.format("d=${run_date-1}"), "Write {run_date-1}, not ${run_date-1}."),
        (LISTING.format("${params.t}"), "Write {params.t}, not ${params.t}."),
        (
            '[p]\nuses = "copy"\nparams = { source = "lake:a/${run_date}", target = "sql:d/t" }',
            "Write {run_date}, not ${run_date}.",
        ),
        (SQL_STEP.format("SELECT EXTRACT(year FROM {run_date}) -- FROM {params.t}"), "are valid"),
        (SQL_STEP.format("SELECT 'from ${params.t}' IS DISTINCT FROM {params.t}"), "are valid"),
        (LISTING.format("{itme}"), "source: {itme} is not a placeholder. Did you mean item?"),
        (LISTING.format("{rundate}"), "{rundate} is not a placeholder. Did you mean run_date?"),
        (SQL_STEP.format("SELECT {t}"), "{t} is not a placeholder. Did you mean params.t?"),
        (SQL_STEP.format("SELECT '{t}', {fn now()}"), "are valid"),
        (LISTING.format("CRONUS${params.t}"), "are valid"),
    ],
)
def test_it_finds_a_placeholder_that_cannot_work(toml, message):
    assert message in found(toml)["Pipeline p"].detail


def test_the_pytest_fixture_clears_every_setting(tmp_path, monkeypatch):
    names = [*SETTINGS, *(f"{prefix}__X" for prefix in FIELDS)]
    for name in names:
        monkeypatch.setenv(name, "mine")
    _use_scratch_settings(tmp_path, monkeypatch)
    assert [name for name in names if settings.get(name) == "mine"] == []
