"""Firing the app's timers and blob triggers, each from a thread of its own.

They follow the project as it is edited, where the Functions host would need a restart.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from azure.functions.timer import TimerRequest

from local.functions import load_triggers
from local.host import Host
from local.watcher import Watcher
from shared import settings
from shared.errors import LakefeedError, message_of
from shared.redaction import redact
from shared.runs import catalog
from shared.runs.catalog_triggers import is_other_store
from shared.runs.schedules import occurrences
from shared.scheduling import liveness, readiness

BLOB_TRIES = 5  # As in Azure.
_POLL_SECONDS = 0.5
_LONGEST_POLL_SECONDS = 10

log = logging.getLogger("lakefeed")


class Firing:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._definitions: str | None = None
        self._stops: dict[tuple[str, str], threading.Event] = {}  # By function, and its subject.
        self._threads: list[threading.Thread] = []

    def follow_the_project(self) -> None:
        if (definitions := _definitions()) == self._definitions:
            return
        functions = load_triggers()
        self._host.functions = {**self._host.functions, **functions}
        wanted = {(name, _subject(each.trigger)): each for name, each in functions.items()}
        # The tick starts again, and last, to sweep up what waited or landed before the change.
        for key in [key for key in self._stops if key not in wanted or key[0] == "tick"]:
            self._stops.pop(key).set()
        for name, subject in sorted(wanted.keys() - self._stops, key=lambda key: key[0] == "tick"):
            self._start(name, subject, "schedule" in wanted[name, subject].trigger)
        if self._definitions is not None:
            log.info("The triggers have changed. %s", " ".join(describe_triggers()))
        self._definitions = definitions

    def _start(self, name: str, subject: str, is_timer: bool) -> None:
        keep, given = (_keep_time, subject) if is_timer else (_keep_watch, Watcher(subject))
        stop = self._stops[name, subject] = threading.Event()
        thread = threading.Thread(target=keep, args=[self._host, name, given, stop])
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def close(self) -> None:
        for stop in self._stops.values():
            stop.set()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()


@contextmanager
def firing(host: Host) -> Iterator[None]:
    triggers, stop = Firing(host), threading.Event()
    follower = threading.Thread(target=_keep_following, args=[triggers, stop])
    try:
        triggers.follow_the_project()
        liveness.is_firing = True
        follower.start()
        yield
    finally:
        liveness.is_firing = False
        stop.set()
        if follower.is_alive():
            follower.join()
        triggers.close()


def describe_triggers() -> list[str]:
    ready = readiness.checked_catalog().pipelines  # The tick reports the others.
    schedules = [f"{p.name} ({p.schedule})" for p in ready.values() if p.schedule]
    schedules += [f"{p.name} ({t.summary})" for p in ready.values() for t in p.timed_triggers]
    polled = [p.watch for p in ready.values() if p.watch and is_other_store(p.watch)]
    folders = sorted({*liveness.blob_functions.values(), *polled})
    return [
        f"Schedules: {', '.join(schedules) or 'none'}.",
        f"Watching: {', '.join(folders) or 'nothing'}.",
    ]


def _definitions() -> str:
    """It changes when a pipeline that has a trigger does, such as when a mistake is fixed."""
    return repr(
        [
            (p.name, p.schedule, p.watch, p.params, [(t.name, t.summary) for t in p.triggers])
            for p in catalog.pipelines().values()
            if p.schedule or p.watch or p.triggers
        ]
    )


def _subject(trigger: dict[str, Any]) -> str:
    """A timer's schedule, or a blob trigger's folder."""
    return str(trigger.get("schedule") or trigger["path"].removesuffix("/{name}"))


def _keep_following(triggers: Firing, stop: threading.Event) -> None:
    pause, last_error = _POLL_SECONDS, None
    while not stop.wait(pause):
        began, message = time.thread_time(), None
        try:
            triggers.follow_the_project()
        except Exception as error:  # A file may be half saved, and the next save must be seen.
            if (message := message_of(error)) != last_error:
                log.warning("The triggers can't be updated: %s", redact(message))
        last_error, spent = message, time.thread_time() - began
        # A big project is read less often.
        pause = min(max(_POLL_SECONDS, 50 * spent), _LONGEST_POLL_SECONDS)


def _keep_time(host: Host, name: str, schedule: str, stop: threading.Event) -> None:
    """It fires once at the start, as Azure's does after an outage, to catch up."""
    fired = settings.now()  # Before it fires, or what falls due meanwhile would be passed over.
    _fire(host, name, TimerRequest(past_due=True))
    while not stop.is_set():
        if not (due := next(occurrences(schedule, settings.time_zone(), fired), None)):
            return
        # In short waits by the wall clock, as a long one doesn't count a laptop's sleep.
        while (seconds := (due - settings.now()).total_seconds()) > 0:
            if stop.wait(min(seconds, 1)):
                return
        fired = settings.now()
        _fire(host, name, TimerRequest(past_due=False))


def _keep_watch(host: Host, name: str, watcher: Watcher, stop: threading.Event) -> None:
    pause, last_error = _POLL_SECONDS, None
    while not stop.wait(pause):
        began = time.monotonic()
        try:
            landed, last_error = watcher.newly_landed(), None
        except LakefeedError as error:
            if str(error) != last_error:
                log.warning("%s: %s", name, redact(str(error)))
            landed, last_error = [], str(error)
        pause = max(_POLL_SECONDS, 10 * (time.monotonic() - began))  # A big folder, less often.
        for path in landed:
            container, _, blob_name = path.partition("/")
            blob = SimpleNamespace(container_name=container, blob_name=blob_name)
            for attempt in range(BLOB_TRIES):
                if stop.wait(attempt) or _fire(host, name, blob):
                    break


def _fire(host: Host, name: str, trigger: Any) -> bool:
    try:
        host.invoke(name, trigger)
    except Exception as error:
        log.error("%s failed: %s", name, redact(message_of(error)))
        return False
    return True
