"""What an alert says. `Alert` is also the JSON that a webhook receives."""

from itertools import chain, islice
from typing import Literal
from urllib.parse import quote

from pydantic import BaseModel

from shared import settings
from shared.data.counts import Counts
from shared.runs import ledger
from shared.runs.ledger import RunRecord, Status
from shared.wording import one_line

_RUNS_NAMED = 5
_ITEMS_NAMED = 10
_LONGEST_CAUSE = 500


class FailedItem(BaseModel):
    key: str
    error: str


class FailedRun(Counts):
    id: str
    status: Status
    trigger: str
    error: str
    link: str
    items_total: int
    items_failed: int
    failed_items: list[FailedItem]


class Alert(BaseModel):
    kind: Literal["run", "summary", "pipeline", "test"]
    title: str
    text: str
    link: str
    pipeline: str = ""
    run_count: int = 0
    runs: list[FailedRun] = []


def about(runs: list[RunRecord]) -> Alert:
    """The alert for one run, or the summary of several runs of one pipeline."""
    pipeline, alone = runs[0].pipeline, len(runs) == 1
    named = [_failed_run(run, _ITEMS_NAMED if alone else 1) for run in runs[:_RUNS_NAMED]]
    paragraphs = [_describe(run) for run in named]
    if len(runs) > len(named):
        paragraphs.append(f"And {len(runs) - len(named):,} more runs.")
    verb = "was interrupted" if runs[0].status == Status.INTERRUPTED else "failed"
    return Alert(
        kind="run" if alone else "summary",
        title=f"Lakefeed: {pipeline} {verb if alone else f'failed {len(runs):,} more times'}",
        text="\n\n".join(paragraphs),
        link=named[0].link if alone else f"{monitor_url()}#/runs?pipeline={quote(pipeline)}",
        pipeline=pipeline,
        run_count=len(runs),
        runs=named,
    )


def trial() -> Alert:
    text = "This is a test. Failed runs will be reported here."
    return Alert(kind="test", title="Lakefeed: test alert", text=text, link=monitor_url())


def monitor_url() -> str:
    host = settings.get("WEBSITE_HOSTNAME") or "localhost:7071"
    scheme = "http" if host.startswith(("localhost:", "127.0.0.1:")) else "https"
    return settings.get("MONITOR_URL") or f"{scheme}://{host}/api/monitor"


def _failed_run(run: RunRecord, items_named: int) -> FailedRun:
    bad = [status for status in (Status.FAILED, Status.INTERRUPTED) if status in run.item_counts]
    items = islice(chain(*(ledger.list_items(run.id, status) for status in bad)), items_named)
    total = sum(run.item_counts.values())
    return FailedRun(
        **run.model_dump(exclude={"error"}),
        error=one_line((run.error or "").partition("\n")[0], _LONGEST_CAUSE),
        link=f"{monitor_url()}#/runs/{quote(run.id)}",
        items_total=total,
        items_failed=total - run.item_counts.get(Status.SUCCEEDED, 0),
        failed_items=[
            FailedItem(
                key=one_line(item.key, _LONGEST_CAUSE),
                error=one_line(item.error or "It did not finish.", _LONGEST_CAUSE),
            )
            for item in items
        ],
    )


def _describe(run: FailedRun) -> str:
    unnamed = run.items_failed - len(run.failed_items)
    return "\n".join(
        [
            f"Run {run.id} ({run.trigger}): {run.error}",
            *(f"- {item.key}: {item.error}" for item in run.failed_items),
            *([f"- and {unnamed:,} more"] if unnamed else []),
            f"Rows: {run.rows_read:,} read, {run.rows_written:,} written, "
            f"{run.rows_rejected:,} rejected, {run.rows_skipped:,} skipped.",
        ]
    )
