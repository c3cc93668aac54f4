"""Each row reaches the files once, wherever a load is cut off and whoever runs beside it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count

import pyarrow as pa
import pytest

from shared import stores
from shared.copy import connectors, receipts
from shared.copy.model import Chunk, Copy, Load
from shared.copy.parameters import CopyParameters
from shared.data.batches import text_field
from shared.data.columns import Column
from shared.documents import Documents
from shared.errors import ConflictError, PermanentError, TransientError
from tests.copy.test_file_sink import copied, deliver, ids, step
from tests.support.helpers import paths

NOW = datetime(2026, 1, 1, tzinfo=UTC)


class Killed(BaseException):
    pass


class Loader:
    """Drives a stream's sink as the engine does, a new one for each call."""

    def __init__(self, stream="s"):
        self.stream, self.folder = stream, f"out/{stream}"
        params = CopyParameters(source="lake:raw/in", target=f"lake:{self.folder}/o.csv")
        self._copy = Copy(params=params, run_id="run", pipeline="copy", started=NOW)
        self._ids = count()

    @property
    def sink(self):
        return connectors.open_sink(self._copy)

    def load(self, **fields):
        last = self.sink.last_commit(self.stream)
        return Load(
            id=f"{next(self._ids):016x}",
            stream=self.stream,
            owner="copy/s",
            number=len(last.state) + 1 if last else 1,
            previous=last and last.load,
            began=NOW,
            columns=[Column("id", "text", "text")],
            **{"mode": "append"} | fields,
        )

    def commit(self, load, *numbers):
        def chunk(n):
            rows = pa.record_batch([[str(n)]], schema=pa.schema([text_field("id", "csv")]))
            return Chunk(n, f"part {n}", lambda: iter([rows]))

        return self.sink.commit(load, list(map(chunk, numbers)), len(numbers), b"." * load.number)


@pytest.fixture
def before_write(host, monkeypatch):
    """`before_write(n, action)` runs it once, before the nth write to a store from now."""
    waiting = []

    def watch(owner, name):
        real = getattr(owner, name)

        def watched(*arguments, **keywords):
            if waiting and (action := waiting.pop()):
                action()
            return real(*arguments, **keywords)

        monkeypatch.setattr(owner, name, watched)

    watch(Documents, "update")
    watch(type(stores.lake()), "create")
    watch(type(stores.lake()), "delete")

    def arrange(number, action):
        waiting[:] = [action, *[None] * number]
        return waiting

    return arrange


def kill():
    raise Killed


@pytest.mark.parametrize("is_cleared", [True, False])
def test_a_cut_before_any_write_leaves_the_old_load_or_the_new(before_write, is_cleared):
    outcomes = set()
    for number in count():
        loader = Loader(f"s{number}")
        loader.commit(loader.load(), 1, 2)
        load = loader.load(starts_afresh=True)
        waiting = before_write(number, kill)
        try:
            loader.commit(load, 3, 4)
            loader.sink.clear(load)
        except Killed:
            if is_cleared:
                loader.sink.clear(load)
        else:
            waiting.clear()
            break
        is_committed = loader.sink.last_commit(loader.stream).load == load.id
        assert ids(loader.folder) == ([3, 4] if is_committed else [1, 2])
        outcomes.add(is_committed)
        loader.commit(last := loader.load(starts_afresh=True), 5)
        loader.sink.clear(last)
        assert (ids(loader.folder), paths(f"lakefeed-state/{loader.stream}")) == ([5], [])
    assert outcomes == {True, False}


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_duplicate_that_stalls_anywhere_undoes_no_later_load(before_write, mode):
    for number in count():
        loader = Loader(f"s{number}")
        load = loader.load(mode=mode)

        def overtake(loader=loader, load=load):
            if not loader.sink.last_commit(loader.stream):
                loader.commit(load, 1, 2)
            loader.sink.clear(load)
            loader.commit(loader.load(mode=mode, starts_afresh=mode == "append"), 3)

        waiting = before_write(number, overtake)
        try:
            loader.commit(load, 1, 2)
        except ConflictError:
            assert not waiting
        if waiting:
            assert number > 2
            return
        assert ids(loader.folder) == [3]


def test_a_load_whose_drafts_were_cleared_cannot_commit(before_write):
    loader = Loader()
    load = loader.load()
    before_write(2, lambda: loader.sink.clear(load))  # The first notes that the file is ours.
    with pytest.raises(ConflictError):
        loader.commit(load, 1, 2)
    loader.commit(load, 1, 2)
    assert ids() == [1, 2]


def test_a_large_state_waits_in_the_lake_and_only_the_last_is_kept(storage, host):
    loader = Loader()
    for state in (b"a" * 600_000, b"b" * 600_000):
        last = receipts.last("s")
        load = loader.load().model_copy(update={"number": last.number + 1 if last else 1})
        loader.sink.commit(load, [], 0, state)
        loader.sink.clear(load)
        assert (loader.sink.last_commit("s").state, len(paths("lakefeed-state"))) == (state, 1)


@pytest.mark.parametrize("error", [TransientError, PermanentError])
def test_a_target_that_fails_gets_its_files_later(run, monkeypatch, error):
    lake, failures = type(stores.lake()), [error("The target is down.")] * 2
    create = lake.create

    def failing(self, path, replaces=None):
        if path.startswith("out/") and failures:
            raise failures.pop()
        return create(self, path, replaces)

    monkeypatch.setattr(lake, "create", failing)
    deliver("a", 1, 2)
    first = run("copy", source="lake:raw/in", target="lake:out/orders.csv", mode="append")
    assert first.status == ("Succeeded" if error is TransientError else "Failed")
    assert (step(first).files, len(paths("out"))) == (paths("out"), error is TransientError)
    copied(run, mode="append")
    assert ids() == [1, 2]


def test_runs_at_once_take_turns(storage, run):
    deliver("a", 1, 2)
    with ThreadPoolExecutor(2) as pool:
        steps = list(pool.map(lambda _: copied(run, mode="append"), range(2)))
    assert (sorted(each.rows_written for each in steps), ids()) == ([0, 2], [1, 2])
