"""Alerting that a pipeline is in error: once for each distinct error, until it is fixed."""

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


class ErrorAlert(BaseModel):
    digest: str
    first_seen: datetime
    sender: str | None = None
    claimed: datetime | None = None
    settled: list[str] = []
    """The channels that are owed nothing more."""
    done: bool = False


_alerts = Documents("pipeline_errors", ErrorAlert)


def announce_errors(errors: dict[str, str]) -> None:
    """`errors` are all that there are now, by pipeline. One that is gone may alert again later."""
    if not ledger.alerts_are_on():
        return
    prefix = f"{ledger.this_app() or ''}:"  # A laptop that shares the ledger has its own files.
    for key, _ in list(_alerts.scan(prefix)):
        if key.removeprefix(prefix) not in errors:
            _alerts.update(key, lambda _: None)
    for name, error in errors.items():
        _announce(prefix + name, name, error)


def _announce(key: str, name: str, error: str) -> None:
    digest = hashlib.sha256(_ADDRESS.sub("", error).encode()).hexdigest()
    sender, now = uuid.uuid4().hex, settings.now()

    def claim(old: ErrorAlert | None) -> ErrorAlert:
        alert = old if old and old.digest == digest else ErrorAlert(digest=digest, first_seen=now)
        if alert.done or (alert.claimed and now - alert.claimed < WINDOW):
            return alert
        return alert.model_copy(update={"sender": sender, "claimed": now})

    ours = _alerts.update(key, claim)
    if ours is None or ours.sender != sender:
        return
    is_last_try = now - ours.first_seen >= OWED_FOR
    deliveries = deliver(_message(name, error), skip=ours.settled, last_try=is_last_try)
    for failed in (each for each in deliveries if each.error):
        log.warning("%s: %s", name, failed.trouble)
    sent = ErrorAlert(
        digest=digest,
        first_seen=ours.first_seen,
        settled=ours.settled + [each.channel for each in deliveries if not each.owed],
        done=not any(each.owed for each in deliveries),
    )
    _alerts.update(key, lambda old: sent if old == ours else old)


def _message(name: str, error: str) -> Alert:
    waiting = "Scheduled runs and new files wait until this is fixed."
    return Alert(
        kind="pipeline",
        title=f"Lakefeed: {name[:100]} is in error",
        text=f"{error[:_LONGEST_ERROR]}\n{waiting}",
        link=monitor_url(),
        pipeline=name,
    )
