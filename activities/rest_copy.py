"""The step of `rest_copy`, which is a preset of `copy`."""

from contextlib import suppress
from datetime import date

from activities.copy import run_copy
from activities.job import Job, Outcome
from activities.steps import step
from shared.copy.api_request import ApiRequest
from shared.copy.incremental.legacy_watermarks import LegacyWatermark, watermarks_in
from shared.copy.parameters import CopyParameters
from shared.copy.rest_plan import RestCopyParameters
from shared.copy.sources.api_identity import variant_of
from shared.errors import NotFoundError
from shared.rest.placeholders import Placeholders
from shared.runs import ledger


@step
def copy_pages(job: Job, plan: RestCopyParameters) -> Outcome:
    """The first load that commits takes over the watermark of release 0.1, which is then gone."""
    params, marks = plan.as_copy(), watermarks_in(job.run.pipeline) if plan.watermark else {}
    ends = (params.source.partition("?")[0], params.target)
    keys = [plan.watermark_key(job.run.pipeline), *(k for k in marks if marks[k].kept_for == ends)]
    ours = (key for key in keys if key in marks and _is_of_the_same_day(marks[key], params))
    return run_copy(job, params, {}, next(ours, None))


def _is_of_the_same_day(mark: LegacyWatermark, params: CopyParameters) -> bool:
    """With `day={run_date}` each day has its own watermark, where release 0.1 had one for all."""
    request, then = ApiRequest(params), params.run_date
    with suppress(NotFoundError):
        then = date.fromisoformat(ledger.run_parameters(mark.run_id).get("run_date", str(then)))
    ours, its = (variant_of(request, Placeholders("", day)) for day in (params.run_date, then))
    return ours == its
