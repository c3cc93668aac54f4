"""The moments of a run at which something can happen: just before each effect, and just after."""

import os
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

from requests.adapters import HTTPAdapter

from local.scheduler import Scheduler
from shared import sql, stores
from shared.copy import reading

_LEDGER = ("lakefeedruns", "lakefeeditems")


class Moments:
    def __init__(self):
        self.passed = Counter()
        self.is_waiting = threading.Event()
        """Set when a run sleeps, as it does for its turn."""
        self._plan, self._lock = None, threading.Lock()

    def plan(self, kind=None, number=None, action=None):
        """`action` is called once, by the thread that reaches that moment."""
        self.passed, self._plan = Counter(), action and ((kind, number), action)

    def reach(self, kind):
        with self._lock:
            self.passed[kind] += 1
            plan = self._plan
            if not plan or plan[0] != (kind, self.passed[kind]):
                return
            self._plan = None
        plan[1]()

    @contextmanager
    def watching(self, api_url, *, in_pieces):
        """`in_pieces` gives each page an activity of its own, as in a long copy."""
        lake, tables = type(stores.lake()), type(stores.tables())
        with sql.connect("dw") as opened:
            database = type(opened)

        def of_file(_, path, *__):
            return "staging" if path.startswith("lakefeed-staging") else "file"

        def of_table(_, table, __):
            return "ledger" if table in _LEDGER else "table"

        def of_read(_, path, *__):
            return path.startswith("raw/") and "read"

        def of_request(_, request):
            return api_url and request.url.startswith(api_url) and "read"

        real_sleep, set_timer = time.sleep, Scheduler._set_timer

        def sleep(seconds):
            self.is_waiting.set()
            real_sleep(min(seconds, 0.02))

        def timer(*arguments):
            self.is_waiting.set()
            set_timer(*arguments)

        patches = [
            (lake, "create", self._around_block(lake.create, of_file)),
            (lake, "delete", self._around(lake.delete, of_file)),
            (lake, "open", self._around(lake.open, of_read, after=False)),
            (tables, "commit", self._around(tables.commit, of_table)),
            (HTTPAdapter, "send", self._around(HTTPAdapter.send, of_request, after=False)),
            (database, "transaction", self._around_block(database.transaction, lambda _: "sql")),
            (time, "sleep", sleep),
            (Scheduler, "_set_timer", timer),
            (reading, "ACTIVITY_SECONDS", 0 if in_pieces else reading.ACTIVITY_SECONDS),
        ]
        with ExitStack() as patched:
            for patch in patches:
                patched.enter_context(mock.patch.object(*patch))
            yield

    def _around(self, function, kind_of, *, after=True):
        def call(*arguments, **options):
            if kind := kind_of(*arguments):
                self.reach(kind)
            result = function(*arguments, **options)
            if kind and after:
                self.reach(kind)
            return result

        return call

    def _around_block(self, function, kind_of):
        @contextmanager
        def block(*arguments, **options):
            self.reach(kind := kind_of(*arguments))
            with function(*arguments, **options) as value:
                yield value
                self.reach(f"unfinished {kind}")
            self.reach(kind)

        return block


def in_a_process_that_dies(work):
    """Whether it did die. A fork has all that this process has imported, so it starts at once."""
    if not (child := os.fork()):
        try:
            work()
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0
