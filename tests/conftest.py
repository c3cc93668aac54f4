import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings as hypothesis_settings

import activities
import orchestrators
from activities.steps import steps
from lakefeed.testing import Scratch
from local.functions import load_functions
from local.host import embedded_host
from local.web_server import serving
from shared.copy import addresses
from shared.runs import catalog
from shared.runs.pipeline import known_orchestrators
from tests.support import azurite as azurite_server
from tests.support.helpers import LAKEFEED, PROJECT
from tests.support.loopback_only import sitecustomize
from tests.support.open_meteo import FakeOpenMeteo

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# The first is for where Lakefeed is not installed.
pytest_plugins = ["lakefeed.pytest_plugin", "tests.support.databases", "tests.support.file_stores"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With LAKEFEED_TEST_STRICT, only a test that needs a SQL Server may be skipped."""
    report = yield
    strict = os.environ.get("LAKEFEED_TEST_STRICT")
    if strict and report.skipped and "LAKEFEED_TEST_SQL" not in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def isolated(lakefeed_settings, tmp_path, monkeypatch):
    """An empty working folder, the embedded stores, and APIs at which nothing listens."""
    guard = str(Path(sitecustomize.__file__).parent)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([guard, str(PROJECT)]))
    load_functions()  # Before the working folder changes, so that it is the shipped app.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(addresses, "local_paths_allowed", False)  # A command leaves it on.


@pytest.fixture(scope="session")
def azurite_accounts():
    if not azurite_server.is_installed():
        pytest.skip("needs Azurite: npm install --global azurite@3.35.0")
    with azurite_server.running_azurite() as accounts:
        yield accounts


@pytest.fixture
def azurite(azurite_accounts, monkeypatch):
    """Puts the lake, the tables and the ledger in an empty Azurite account."""
    connection_string = next(azurite_accounts)
    monkeypatch.setenv("LAKE_STORAGE", connection_string)
    return connection_string


@pytest.fixture(params=["embedded", "azurite"])
def storage(request):
    """Runs the test on both back ends."""
    if request.param == "azurite":
        request.getfixturevalue("azurite")
    return request.param


@pytest.fixture
def host(request):
    """The real app on the embedded host, with durable timers that fire at once."""
    for back_end in {"storage", "azurite"}.intersection(request.fixturenames):
        request.getfixturevalue(back_end)
    with embedded_host(timer_scale=0) as running:
        yield running


@pytest.fixture
def scratch(host, monkeypatch):
    """What the plug-in's fixture `lakefeed` gives. Here that name is the command line's."""
    with ExitStack() as servers:
        yield Scratch(host, monkeypatch.setenv, servers)


@pytest.fixture
def run(scratch):
    """`run("weather", days=2)` is that run, ended."""
    return scratch.run


@pytest.fixture
def extended_app(monkeypatch):
    """Lets a test define steps and pipelines, or write pipelines/*.py.

    Calling it then gives the app's functions.
    """
    for layer in (activities, orchestrators):
        builders = layer.blueprint._function_builders
        monkeypatch.setattr(layer.blueprint, "_function_builders", list(builders))
    monkeypatch.setattr(catalog, "broken_files", {})
    with patch.dict(steps), patch.dict(known_orchestrators):
        yield load_functions.__wrapped__
    for name in [name for name in sys.modules if name.partition(".")[0] == "pipelines"]:
        del sys.modules[name]


@pytest.fixture
def serve():
    """`serve(wsgi_app)` is its address on loopback."""
    with ExitStack() as servers:
        yield lambda app, threads=8: servers.enter_context(serving(app, threads=threads))


@pytest.fixture
def lakefeed():
    """Runs the command line in a process of its own."""

    def command(*arguments):
        words = [*LAKEFEED, *map(str, arguments)]
        done = subprocess.run(words, capture_output=True, encoding="utf-8", check=False)
        assert "Traceback" not in done.stderr
        return done

    return command


@pytest.fixture
def public_data():
    folder = PROJECT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public test data in ../shared/data")
    return folder


@pytest.fixture
def open_meteo(serve, monkeypatch):
    return FakeOpenMeteo().serve(serve, monkeypatch.setenv)
