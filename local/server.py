"""The embedded host as a server that runs until Ctrl-C."""

import logging
import os
import signal
import time
from contextlib import ExitStack, suppress
from datetime import datetime
from urllib.parse import urlsplit

from local.firing import describe_triggers, firing
from local.host import embedded_host
from local.http_host import http_app
from local.stores_in_use import describe_stores, has_a_store_in_azure
from local.terminal import note, say
from local.web_server import serving
from shared import alerts, settings
from shared.errors import UsageError

HTTP_THREADS = 32


def serve_until_stopped(port: int, triggers: bool | None) -> None:
    _log_to_terminal()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's `&` turns it off.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    note(describe_stores())
    note(f"Alerts: {', '.join(alerts.check_alert_urls()) or 'none, as ALERT_URLS is not set'}")
    with embedded_host() as host, ExitStack() as running, suppress(KeyboardInterrupt):
        try:
            origin = running.enter_context(serving(http_app(host), port, HTTP_THREADS))
        except OSError:
            raise UsageError(
                f"Can't listen on port {port}. Stop what is using it, or give another --port."
            ) from None
        os.environ["WEBSITE_HOSTNAME"] = urlsplit(origin).netloc  # For the links in alerts.
        if triggers or (triggers is None and not has_a_store_in_azure()):
            running.enter_context(firing(host))
            for line in describe_triggers():
                note(line)
        else:
            note("Timers and blob triggers are off; --triggers turns them on.", "yellow")
        running.callback(note, "Stopping after the steps under way.", "yellow")
        say(f"Monitor: {origin}/api/monitor (Ctrl-C stops it)", "bold")
        while True:
            time.sleep(1)


def _log_to_terminal() -> None:
    zone = settings.time_zone()

    class Terminal(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            style = {logging.INFO: "", logging.WARNING: "yellow"}.get(record.levelno, "red")
            note(f"{datetime.now(zone):%H:%M:%S} {record.getMessage()}", style)

    log = logging.getLogger("lakefeed")
    log.setLevel(logging.INFO)
    log.addHandler(Terminal())
