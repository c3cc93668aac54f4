"""`lakefeed new`, and the pytest plug-in in the project that it writes."""

import json
import os
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

from lakefeed import __version__
from local import new_project, schema
from shared.errors import UsageError
from tests.support.helpers import PROJECT, examples

MINE = Path("mine")
WHEEL = MINE / f"wheels/lakefeed-{__version__}-py3-none-any.whl"
ISOLATION = """
import os
from pipelines.dates import DatesParameters

def test_no_real_setting_is_used(lakefeed):
    assert DatesParameters().years == 1
    assert [name for name, value in os.environ.items() if "the-real-one" in value] == []
    assert lakefeed.files("cleansed") == []
    run = lakefeed.run("rest_copy", api="swapi", path="people/", table="people", row_key="url")
    assert (run.status, "127.0.0.1" in os.environ["API__SWAPI__URL"]) == ("Failed", True)
    assert next(iter(lakefeed.items(run).values())).attempts > 10  # An hour of retries.
"""


def run_pytest(folder, *options):
    """With the plug-in alone, whether or not this environment has its entry point."""
    words = [sys.executable, "-P", "-m", "pytest", "-q", "-p", "lakefeed.pytest_plugin", *options]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        words, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


def contents():
    return {file: file.read_bytes() for file in MINE.rglob("*") if file.is_file()}


def test_a_new_project_runs_and_has_the_repositorys_deployment_files(lakefeed, monkeypatch):
    assert lakefeed("new", MINE).returncode == 0
    infra = [file.relative_to(PROJECT) for file in PROJECT.glob("infra/*.*")]
    for name in ("function_app.py", "host.json", "azure.yaml", *infra):
        assert (MINE / name).read_bytes() == (PROJECT / name).read_bytes()
    requirements = (MINE / "requirements.txt").read_text()
    assert f"\n./wheels/{WHEEL.name}\n{(PROJECT / 'requirements.txt').read_text()}" in requirements
    pointer = (MINE / "pipelines.toml").read_text().splitlines()[0]
    assert (MINE / pointer.removeprefix("#:schema ")).read_bytes() == schema.FILE.read_bytes()
    deployed = (MINE / ".funcignore").read_text().split()
    assert ("!/pipelines/**" in deployed, "!/shared" in deployed) == (True, False)
    monkeypatch.chdir(MINE)
    assert [each["name"] for each in json.loads(lakefeed("list", "--json").stdout)] == ["dates"]
    assert lakefeed("run", "dates").returncode == 0


def test_its_tests_and_the_manuals_pass_on_scratch_stores(monkeypatch):
    new_project.create(MINE)
    real = ("LAKE_STORAGE", "SQL_CONNECTION", "API__CRM__TOKEN", "ALERT_URLS", "TIME_ZONE")
    for name in (*real, "LAKEFEED_HOME"):
        monkeypatch.setenv(name, "the-real-one")
    (MINE / "local.settings.json").write_text('{"Values": {"LAKE_STORAGE": "the-real-one"}}')
    (MINE / "pipelines/env.py").write_text("import os; os.environ['SQL__A__B'] = 'the-real-one'")
    (MINE / "tests/test_a_isolation.py").write_text(ISOLATION)
    test_orders, pipeline, test = examples("your-project.md", "python")
    with (MINE / "pipelines.toml").open("a") as file:
        file.write(examples("your-project.md", "toml")[0])
    (MINE / "tests/test_orders.py").write_text(test_orders)
    (MINE / "pipelines/customers.py").write_text(pipeline)
    (MINE / "tests/test_customers.py").write_text(test)
    done = run_pytest(MINE / "tests")
    assert "4 passed in" in done.stdout, done.stdout + done.stderr
    assert not [*MINE.rglob("lakefeed-data"), *MINE.rglob("the-real-one")]


@pytest.mark.parametrize("own", ["shared.py", "lakefeed.py"])
def test_pytest_names_a_module_that_would_hide_one_of_ours(own):
    new_project.create(MINE)
    (MINE / own).touch()
    assert "would hide Lakefeed's own package" in run_pytest(MINE).stderr


def test_the_plug_in_imports_nothing_in_a_suite_that_does_not_use_it():
    Path("test_other.py").write_text(
        "import sys\ndef test_it(): assert not {'shared', 'pydantic', 'azure'} & sys.modules.keys()"
    )
    assert "1 passed" in run_pytest(".").stdout


def test_the_fixture_reads_steps_sql_and_tables(scratch):
    scratch.write(
        "raw/events/a.json", '{"events":[{"process":"a","start_time":"2027-01-31T06:00Z"}]}'
    )
    steps = scratch.steps(scratch.run("events"))
    assert steps["call_for_each_element[raw/events/a.json]"].rows_written == 1
    query = "SELECT Process FROM dbo.Event WHERE Process = ?"
    assert scratch.query("StagingDB", query, "a") == [{"Process": "a"}]
    scratch.api("shop", {"/items/": [{"id": "a", "size": 4}]})
    scratch.run("rest_copy", api="shop", path="items", table="items", row_key="id")
    assert [(each["RowKey"], each["size"]) for each in scratch.entities("items")] == [("a", 4)]


def test_the_wheel_is_whole_and_makes_the_same_wheel_once_installed():
    new_project.create(MINE)
    with zipfile.ZipFile(WHEEL) as wheel:
        wheel.extractall("site")
    installed = PathDistribution(Path(f"site/lakefeed-{__version__}.dist-info"))
    assert {point.group for point in installed.entry_points} == {"console_scripts", "pytest11"}
    assert {str(file) for file in installed.files} == set(wheel.namelist())
    assert any(each.startswith("azure-functions-durable") for each in installed.requires)
    environment = os.environ | {"PYTHONPATH": "site"}
    subprocess.run([sys.executable, "-m", "local", "new", "again"], env=environment, check=True)
    assert Path("again/wheels", WHEEL.name).read_bytes() == WHEEL.read_bytes()


def test_no_file_of_the_users_is_replaced():
    MINE.mkdir()
    for name in ("README.md", ".gitignore", "pipelines.toml"):
        (MINE / name).write_text("mine")
    before = contents()
    with pytest.raises(UsageError, match=r"already has pipelines\.toml"):
        new_project.create(MINE)
    with pytest.raises(UsageError, match="not a project"):
        new_project.upgrade(MINE)
    assert contents() == before
    (MINE / "pipelines.toml").unlink()
    new_project.create(MINE)
    assert (MINE / "README.md").read_text() == "mine"
    assert {"mine", "local.settings.json"} < set((MINE / ".gitignore").read_text().split())


def test_an_upgrade_replaces_our_files_and_keeps_the_users_edits():
    new_project.create(MINE)
    fresh = contents()
    older = {"host.json": b"old\n", "azure.yaml": b"old\n", "requirements.txt": b"gone==1\n"}
    old_wheel = WHEEL.with_name("lakefeed-0.0.1-py3-none-any.whl")
    with zipfile.ZipFile(WHEEL) as new, zipfile.ZipFile(old_wheel, "w") as old:
        for name in new.namelist():
            old.writestr(name, older.get(name.removeprefix("lakefeed/repository/"), new.read(name)))
    WHEEL.unlink()
    edited = ("azure.yaml", "infra/main.bicep", "infra/settings.json", "pipelines.toml")
    for name in edited:
        (MINE / name).write_text("mine")
    (MINE / "host.json").write_bytes(b"old\r\n")
    (MINE / "requirements.txt").write_text(f"own==1\n./wheels/{old_wheel.name}\ngone==1\nown2\n")

    new_project.upgrade(MINE)

    assert contents() == fresh | {MINE / name: b"mine" for name in edited} | {
        MINE / "azure.yaml.new": fresh[MINE / "azure.yaml"],
        MINE / "requirements.txt": fresh[MINE / "requirements.txt"] + b"own==1\nown2\n",
    }
