"""The back ends, and the empty stores that each history gets on one."""

import io
import os
import tempfile
import time
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from pathlib import Path
from unittest import mock

from local import sql_setup
from local.web_server import serving
from shared import http, sql, stores
from tests.support.fake_api import FakeApi

_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class World:
    """`postgres` is a server's URL, and `azurite` an empty account's connection string."""

    def __init__(self, closing, postgres, azurite):
        self.story, self.api_url = [], None
        self._closing, self._postgres, self._azurite = closing, postgres, azurite
        self._databases = set()

    def tell(self, what, details=""):
        self.story.append(f"{what}: {details}" if details else what)

    def execute(self, name, *statements):
        if is_new := name not in self._databases:
            self._databases.add(name)
            if self._postgres:
                os.environ[f"SQL__{name.upper()}__CONNECTION"] = self._postgres
            sql.server(name).create(name)
        if is_new and self._postgres:  # Quicker than a new database.
            statements = ("DROP SCHEMA public CASCADE", "CREATE SCHEMA public", *statements)
        with sql.connect(name) as database, database.transaction():
            for statement in statements:
                database.run_batch(statement)

    def set_up(self, scripts=None, institutes=None):
        """As `lakefeed init` does."""
        named = [(name, Path("setup.sql"), text) for name, text in (scripts or {}).items()]
        with redirect_stdout(io.StringIO()):
            sql_setup.apply(named, institutes or {})

    def write(self, path, text):
        with stores.lake().create(path) as file:
            file.write(text.encode())

    def hold_open(self, path, text):
        """A writer that stalled a while ago. Returns what makes it let go."""
        if self._azurite:
            container, _, name = path.partition("/")
            stores.lake().create_container(container)
            blob = stores.lake().blobs.get_blob_client(container, name)
            blob.stage_block("1", text.encode())
            blob.commit_block_list(["1"])
            return blob.acquire_lease().release
        file = stores.lake().root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        os.utime(file, (time.time() - 10,) * 2)
        return file.open("a").close

    def new_api(self):
        api = FakeApi()
        api.url = self.api_url = self._closing.enter_context(serving(api, threads=2))
        os.environ["API__SHOP__URL"] = api.url
        return api


@contextmanager
def new_world(postgres=None, azurite=None):
    with ExitStack() as closing:
        home = closing.enter_context(tempfile.TemporaryDirectory(prefix="lakefeed-", dir=_MEMORY))
        settings = {"LAKEFEED_HOME": home, "LAKE_STORAGE": azurite or "", "RETRY_SECONDS": "8"}
        closing.enter_context(mock.patch.dict(os.environ, settings))
        closing.enter_context(chdir(home))
        closing.callback(close_connections)
        if azurite:  # A lease then marks an unfinished file, with no minute to wait.
            closing.enter_context(mock.patch("shared.lake.azure.SETTLE_SECONDS", 0))
        yield World(closing, postgres, azurite)


def close_connections():
    """Before a fork, which must share none, and so that thousands of histories keep none."""
    for opened in (stores._lake, stores._tables, http._session):
        opened.cache_clear()
