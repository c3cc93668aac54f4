"""Random faults at every boundary of a process: before an effect, or after it and unacknowledged.

The seed fixes the dice. Threads roll them in whatever order they run, so a round's faults are
alike from one time to the next, but not the same.
"""

import os
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import requests

from shared.errors import TransientError
from shared.lake.folder_lake import FolderLake
from shared.sql.sqlite import SqliteDatabase
from shared.tables.sqlite import SqliteTables

KILLED = 86


class Faults:
    def __init__(self, seed, tally_file, *, fail, kill, repeat):
        self._dice, self._fail, self._kill, self._repeat = random.Random(seed), fail, kill, repeat
        self._tally = tally_file.open("a", buffering=1)

    def install(self):
        """Azure's SDKs use requests too, so on Azurite their own error handling is what runs."""
        adapter = requests.adapters.HTTPAdapter
        adapter.send = self._around(adapter.send, "HTTP", requests.ConnectionError)
        for store, names in (
            (FolderLake, ("stat", "open", "delete")),
            (SqliteTables, ("get", "commit")),
        ):
            for name in names:
                setattr(store, name, self._around(getattr(store, name), "storage"))
        FolderLake.create = self._around_block(FolderLake.create, "storage")
        SqliteDatabase.transaction = self._around_block(SqliteDatabase.transaction, "SQL")

    def repeating(self, functions):
        """The app, with activities that sometimes run twice: in turn, or beside a late twin."""
        return {
            name: replace(function, call=self._sometimes_twice(function.call))
            if function.trigger["type"] == "activityTrigger"
            else function
            for name, function in functions.items()
        }

    def _sometimes_twice(self, activity):
        def call_it(call):
            if self._happens(self._repeat, "repeats"):
                activity(call)
            elif self._happens(self._repeat, "twins"):
                threading.Thread(target=activity, args=[call]).start()
                time.sleep(self._dice.random() / 200)
            return activity(call)

        return call_it

    def _around(self, function, kind, error=TransientError):
        def call(*arguments, **options):
            self._strike(kind, error)
            result = function(*arguments, **options)
            self._strike(kind, error)
            return result

        return call

    def _around_block(self, function, kind):
        @contextmanager
        def block(*arguments, **options):
            with function(*arguments, **options) as value:
                yield value
                self._strike(kind, TransientError, weight=4)
            self._strike(kind, TransientError, weight=4)

        return block

    def _strike(self, kind, error, weight=1):
        if self._happens(self._kill * weight, "kills"):
            os._exit(KILLED)  # As kill -9 does: no clean-up runs.
        if self._happens(self._fail * weight, f"{kind} faults"):
            raise error(f"The drill made {kind} fail.")

    def _happens(self, chance, what):
        if happens := self._dice.random() < chance:
            self._tally.write(f"{what}\n")
        return happens


def tally(file):
    return Counter(file.read_text().splitlines())
