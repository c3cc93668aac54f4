"""The channels in ALERT_URLS. Each URL is a secret, so messages name a channel by its number."""

import json
import logging
import re
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from shared import settings
from shared.alerts import payloads
from shared.alerts.message import Alert
from shared.errors import LakefeedError, PermanentError, TransientError, UsageError
from shared.redaction import MASK
from shared.retrying import retried
from shared.runs.ledger import Delivery
from shared.setting_secrets import split_urls

_TIMEOUT_SECONDS = 10
_RETRY_WAITS = (0.5, 2)
_JSON = {"Content-Type": "application/json"}
_KINDS = {  # The first that matches the start of a URL.
    "Slack": r"slack\+https?://|https://hooks\.slack\.com/",
    "Teams": r"teams\+https?://|https://[^/]+\.(powerplatform|webhook\.office)\.com[:/]",
    "webhook": r"https?://",
    "e-mail": r"mailtos?://",
    "Apprise": r"",
}
# In Apprise's log: a recipient has the alert and would get it twice, or SMTP has refused for good.
# Its result says neither, so a test against a mail server pins this wording.
_FINAL = re.compile(r"^Sent |\(5\d\d, b")
_PAYLOADS = {"Slack": payloads.slack, "Teams": payloads.teams, "webhook": payloads.plain_json}


class _UnconfirmedError(PermanentError):
    """The alert may have arrived, so it isn't sent again."""


@dataclass(frozen=True)
class Channel:
    number: int
    url: str = field(repr=False)

    @property
    def kind(self) -> str:
        return next(kind for kind, start in _KINDS.items() if re.match(start, self.url, re.I))

    @property
    def name(self) -> str:
        return f"{self.kind} (URL {self.number} in ALERT_URLS)"


def channels() -> list[Channel]:
    """A comma separates URLs only before a scheme: an e-mail URL may list its recipients."""
    urls = split_urls(settings.get("ALERT_URLS") or "")
    return [Channel(number, url) for number, url in enumerate(urls, 1)]


def check_alert_urls() -> list[str]:
    """The channels' names, or a UsageError for one that can't be read. Nothing is sent."""
    for channel in channels():
        if channel.kind not in _PAYLOADS:
            _apprise(channel)
    return [channel.name for channel in channels()]


def deliver(alert: Alert, *, skip: Container[str] = (), last_try: bool = False) -> list[Delivery]:
    """To every channel at once, so that a slow one holds up no other. It never raises."""
    try:
        every = [channel for channel in channels() if channel.name not in skip]
    except UsageError as error:
        return [Delivery(channel="any channel", error=str(error))]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda channel: _deliver(channel, alert, last_try), every))


def _deliver(channel: Channel, alert: Alert, last_try: bool) -> Delivery:
    send = _post if channel.kind in _PAYLOADS else _notify
    try:
        retried(lambda: send(channel, alert), TransientError, _RETRY_WAITS)
    except _UnconfirmedError as error:
        return Delivery(channel=channel.name, error=str(error), unconfirmed=True)
    except LakefeedError as error:
        if isinstance(error, TransientError) and not last_try:
            return Delivery(
                channel=channel.name, error=f"{error} It will be sent later.", owed=True
            )
        return Delivery(channel=channel.name, error=str(error))
    except Exception as error:  # Its text may quote the URL.
        return Delivery(channel=channel.name, error=f"Unexpected {type(error).__name__}.")
    return Delivery(channel=channel.name)


def _post(channel: Channel, alert: Alert) -> None:
    from shared import http  # Importing requests would slow the start of every command.

    url = re.sub(r"^\w+\+", "", channel.url)
    body = json.dumps(_PAYLOADS[channel.kind](alert)).encode()
    try:
        with http.waiting_up_to(_TIMEOUT_SECONDS):
            response = http.send("POST", url, _JSON, body, http.Endpoint("it"))
    except http.NoResponseError:
        raise _UnconfirmedError(f"It gave no response in {_TIMEOUT_SECONDS} s.") from None
    if (status := response.status) >= 300:  # Its body is left out, as it may quote the URL.
        kind = TransientError if status == 429 or status >= 500 else PermanentError
        raise kind(f"It answered {status}. Check the URL, and that the webhook is turned on.")


def _notify(channel: Channel, alert: Alert) -> None:
    text = f"{alert.text}\n\n{alert.link}"
    options = {"body_format": "text", "log_level": logging.DEBUG}
    with _apprise(channel).notify(text, alert.title, "failure", **options) as result:
        if result:
            return
        # Why a server refused, such as a wrong password, is only among its debug messages.
        told = list(result.logs())
    causes = ". ".join(each.message.rstrip(".") for each in told if _is_a_cause(each))
    parts = re.findall(r"[^:/@?&=]{4,}", channel.url.partition("://")[2])
    for secret in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        causes = causes.replace(secret, MASK)
    kind = PermanentError if any(_FINAL.search(each.message) for each in told) else TransientError
    raise kind(f"{causes[:300] or 'It was refused'}. Check the URL's server, login and addresses.")


def _is_a_cause(entry: Any) -> bool:
    return entry.level in ("WARNING", "ERROR") or "Exception:" in entry.message


def _apprise(channel: Channel) -> Any:
    import apprise

    its_log = logging.getLogger("apprise")
    its_log.propagate = False  # It logs URLs.
    its_log.setLevel(logging.DEBUG)
    service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Lakefeed", app_desc="Lakefeed"))
    if not service.add(channel.url):
        raise UsageError(
            f"URL {channel.number} in ALERT_URLS can't be read. Give a webhook's https:// address, "
            "or mailtos://USER:PASSWORD@SERVER?from=ADDRESS&to=ADDRESS."
        )
    return service
