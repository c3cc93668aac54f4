"""Alerts that have no run: a pipeline is in error, or its schedule has dropped missed times."""

import hashlib
import logging
import re
import uuid
from datetime import datetime

from pydantic import BaseModel

from shared import settings
from shared.alerts.channels import deliver
from shared.alerts.message import Alert, monitor_url
from shared.alerts.outbox import OWED_FOR, WINDOW
from shared.documents import Documents
from shared.runs import ledger

_LONGEST_ERROR = 2000
_ADDRESS = re.compile(r"0x[0-9A-Fa-f]+")  # In a Python error, it differs in each process.

log = logging.getLogger("lakefeed")


class PipelineAlert(BaseModel):
    digest: str
    first_seen: datetime
    sender: str | None = None
    claimed: datetime | None = None
    settled: list[str] = []
    """The channels that are owed nothing more."""
    done: bool = False
    owed: Alert | None = None
    """What it says, until it is done."""


_errors = Documents("pipeline_errors", PipelineAlert)
_dropped = Documents("dropped-times", PipelineAlert)


def announce_errors(errors: dict[str, str]) -> None:
    """Once for each distinct error. `errors` are all that there are now, by pipeline."""
    if not ledger.alerts_are_on():
        return
    prefix = f"{ledger.this_app() or ''}:"  # A laptop that shares the ledger has its own files.
    for key, _ in list(_errors.scan(prefix)):
        if key.removeprefix(prefix) not in errors:
            _errors.update(key, lambda _: None)
    for name, error in errors.items():
        digest = hashlib.sha256(_ADDRESS.sub("", error).encode()).hexdigest()
        text = f"{error[:_LONGEST_ERROR]}\nScheduled runs and new files wait until this is fixed."
        _announce(_errors, prefix + name, digest, _message(name, "is in error", text))


def announce_dropped(pipeline: str, first: datetime, last: datetime) -> None:
    text = (
        f"Too many scheduled times were missed to run them all. Those from {first} to {last} "
        "will not run. If their dates matter, run them with a backfill."
    )
    log.warning("%s: %s", pipeline, text)
    if ledger.alerts_are_on():
        message = _message(pipeline, "has missed scheduled runs", text)
        _announce(_dropped, f"{pipeline}:{first}", "", message)


def send_dropped() -> None:
    """To the channels that were out of reach, or whose sender died."""
    for key, alert in list(_dropped.scan()) if ledger.alerts_are_on() else ():
        if alert.owed:
            _announce(_dropped, key, alert.digest, alert.owed)
        elif settings.now() - alert.first_seen >= OWED_FOR:
            _dropped.update(key, lambda _: None)


def _announce(alerts: Documents[PipelineAlert], key: str, digest: str, message: Alert) -> None:
    sender, now = uuid.uuid4().hex, settings.now()

    def claim(old: PipelineAlert | None) -> PipelineAlert:
        alert = (
            old if old and old.digest == digest else PipelineAlert(digest=digest, first_seen=now)
        )
        if alert.done or (alert.claimed and now - alert.claimed < WINDOW):
            return alert
        return alert.model_copy(update={"sender": sender, "claimed": now, "owed": message})

    ours = alerts.update(key, claim)
    if ours is None or ours.sender != sender:
        return
    deliveries = deliver(message, skip=ours.settled, last_try=now - ours.first_seen >= OWED_FOR)
    for failed in (each for each in deliveries if each.error):
        log.warning("%s: %s", message.pipeline, failed.trouble)
    done = not any(each.owed for each in deliveries)
    sent = PipelineAlert(
        digest=digest,
        first_seen=ours.first_seen,
        settled=ours.settled + [each.channel for each in deliveries if not each.owed],
        done=done,
        owed=None if done else message,
    )
    alerts.update(key, lambda old: sent if old == ours else old)


def _message(name: str, what: str, text: str) -> Alert:
    title = f"Lakefeed: {name[:100]} {what}"
    return Alert(kind="pipeline", title=title, text=text, link=monitor_url(), pipeline=name)
