"""The pytest fixture `lakefeed`.

pytest loads this in every suite where Lakefeed is installed, so the rest is imported only when a
test asks for a fixture.
"""

import os
import socket
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from lakefeed.packages import make_importable, name_clash

if TYPE_CHECKING:
    from lakefeed.testing import Scratch

_PROJECT = pytest.StashKey[Path]()


def pytest_sessionstart(session: pytest.Session) -> None:
    """Before the tests are imported, as they may import `pipelines` or Lakefeed's packages."""
    if ((folder := session.config.rootpath) / "pipelines.toml").exists():
        if clash := name_clash(folder):
            raise pytest.UsageError(clash)
        make_importable(folder)


@pytest.fixture
def lakefeed_settings(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Empty embedded stores, none of the developer's settings, and no API that responds."""
    _use_scratch_settings(tmp_path, monkeypatch)


@pytest.fixture
def lakefeed(
    request: pytest.FixtureRequest, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator["Scratch"]:
    """Runs the project's pipelines on scratch stores, with timers that fire at once."""
    folder = _project_of(request)
    _use_scratch_settings(tmp_path, monkeypatch)

    from lakefeed.testing import Scratch
    from local.functions import load_pipelines
    from local.host import embedded_host
    from shared.runs import catalog

    # The Durable SDK causes it, and the user can do nothing about it. pytest undoes the filter.
    warnings.filterwarnings("ignore", "azure.functions df_loads", DeprecationWarning)
    monkeypatch.setattr(catalog, "project_folder", folder)
    functions = load_pipelines()
    _use_scratch_settings(tmp_path, monkeypatch)  # A file may have read a .env as it was imported.
    with ExitStack() as servers, embedded_host(functions, timer_scale=0) as host:
        yield Scratch(host, monkeypatch.setenv, servers)


def _project_of(request: pytest.FixtureRequest) -> Path:
    """The nearest folder above the test that has a pipelines.toml, or else pytest's root."""
    above = (folder for folder in request.path.parents if (folder / "pipelines.toml").exists())
    folder = next(above, request.config.rootpath)
    if clash := name_clash(folder):
        pytest.fail(clash, pytrace=False)
    if (first := request.config.stash.setdefault(_PROJECT, folder)) != folder:
        message = f"One process holds one project, and this has {first}. Run pytest in {folder}."
        pytest.fail(message, pytrace=False)
    return folder


def _use_scratch_settings(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    import shared.samples.apis  # noqa: F401  # It fills `built_in`.
    from local.environment import CONNECTIONS
    from local.known_settings import SETTINGS
    from shared import stores
    from shared.rest.api import built_in

    for name in list(os.environ):
        if name.upper().startswith((*CONNECTIONS, *SETTINGS, "WEBSITE_")):
            monkeypatch.delenv(name)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{unused.getsockname()[1]}"
    for api in built_in:  # These have a real address unless a setting gives another.
        monkeypatch.setenv(f"API__{api.upper()}__URL", nowhere)
    monkeypatch.setenv("LAKEFEED_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(stores, "local_disk_allowed", True)
