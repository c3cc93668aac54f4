"""Telling people that a run has failed, on each channel in the setting ALERT_URLS."""

from shared.alerts.channels import check_alert_urls
from shared.alerts.outbox import announce, send_due, send_test
from shared.alerts.pipelines import announce_dropped, announce_errors, send_dropped

__all__ = [
    "announce",
    "announce_dropped",
    "announce_errors",
    "check_alert_urls",
    "send_dropped",
    "send_due",
    "send_test",
]
