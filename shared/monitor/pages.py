"""Pages of runs and of items. Each page names the cursor that the next one starts after."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import islice, takewhile
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from shared import settings
from shared.parameters import Date
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.ledger.model import ITEM_POSITION

MOST_ITEMS_COUNTED = 2000
FAILURES_FIRST = [
    Status.FAILED,
    Status.INTERRUPTED,
    Status.CANCELLED,
    Status.RUNNING,
    Status.SUCCEEDED,
    Status.PENDING,
]

Day = Annotated[Date, Field(ge=date(1971, 1, 1), le=date(2999, 12, 31))]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    status: Annotated[Status, BeforeValidator(str.capitalize)] | None = None
    limit: int = Field(default=50, ge=1, le=1000)


class RunsQuery(Query):
    pipeline: str | None = Field(default=None, max_length=1000)
    since: Day | None = None
    until: Day | None = None
    after: str = Field(default="", pattern=r"^([0-9]{18}:[ -~]{1,400})?$")


class ItemsQuery(Query):
    after: str = Field(default="", pattern=rf"^([0-5]:{ITEM_POSITION})?$")


def page_of_runs(query: RunsQuery) -> tuple[list[RunRecord], str | None]:
    """Newest first. The dates are inclusive, in TIME_ZONE."""
    before = _midnight(query.until + timedelta(1)) if query.until else None
    found = ledger.list_runs(
        query.pipeline, query.status, before=before, after=query.after, page_size=query.limit + 1
    )
    if query.since:
        earliest = _midnight(query.since)
        found = takewhile(lambda run: run.started >= earliest, found)
    runs = list(islice(found, query.limit + 1))
    page = runs[: query.limit]
    return page, ledger.run_cursor(page[-1]) if len(runs) > len(page) else None


def with_live_counts(run: RunRecord) -> RunRecord:
    """For a list, which must stay quick: a run still at work is counted unless it is very long."""
    if not run.may_be_at_work:
        return run
    items = list(islice(ledger.list_steps(run.id), MOST_ITEMS_COUNTED + 1))
    return ledger.counted(run, items) if len(items) <= MOST_ITEMS_COUNTED else run


def page_of_items(run: RunRecord, query: ItemsQuery) -> dict[str, Any]:
    found = list(islice(_failures_first(run, query), query.limit + 1))
    page = found[: query.limit]
    more = len(found) > len(page)
    return {
        "items": [item.shown() for item in page],
        "next": f"{FAILURES_FIRST.index(page[-1].status)}:{page[-1].position}" if more else None,
    }


def _failures_first(run: RunRecord, query: ItemsQuery) -> Iterator[Item]:
    rank, _, position = query.after.partition(":")
    start = f"{position} " if position else ""
    seen = set()  # An item may move on to a later status while we read.
    for status in FAILURES_FIRST[int(rank or 0) :]:
        # A status that no item has would cost a read of them all.
        if query.status in (None, status) and status in run.item_counts:
            for item in ledger.list_items(run.id, status, start=start):
                if item.position not in seen:
                    seen.add(item.position)
                    yield item
        start = ""


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), settings.time_zone())
