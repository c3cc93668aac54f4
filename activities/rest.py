"""Steps that call a named API."""

from contextlib import suppress
from datetime import date
from typing import Any, Literal

from activities.copy import run_copy
from activities.job import Job, Outcome
from activities.steps import step
from shared import stores
from shared.copy.api_request import ApiRequest
from shared.copy.legacy_watermarks import LegacyWatermark, watermarks_in
from shared.copy.parameters import CopyParameters
from shared.copy.rest_plan import RestCopyParameters
from shared.copy.sources.api_identity import variant_of
from shared.errors import NotFoundError
from shared.rest import client, links
from shared.rest.api import named_api
from shared.rest.guard import refuse_credentials
from shared.rest.landing import check_response
from shared.rest.placeholders import Placeholders
from shared.rest.source import Method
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


@step
def land_response(
    job: Job,
    api: str,
    path: str,
    target: str,
    row: dict[str, Any] | None = None,
    query: dict[str, Any] | None = None,
    method: Method = "GET",
    body: Any = None,
    run_date: date | None = None,
    paging: Literal["auto", "none"] = "auto",
) -> Outcome:
    """One request for one item, whose `row` fills the templates. The response lands unchanged."""
    refuse_credentials(api, path, query or {}, body)
    day = run_date or date.fromisoformat(ledger.get_run(job.run.id).day)
    fill, service = Placeholders(job.run.id, day, row or {}), named_api(api)
    file = fill.in_target(target)
    url = links.url_of(service, fill.in_path(path), fill.in_json(query or {}, strict=True))
    response = client.request(service, method, url, fill.in_json(body))
    if not response.ok:
        raise client.refusal(service, response)
    is_web_page = file.lower().endswith((".html", ".htm", ".xml"))
    expects_json = file.lower().endswith(".json") or (response.is_html and not is_web_page)
    check_response(api, response, expects_json=expects_json, is_whole=paging == "auto")
    if response.status == 204:
        return Outcome(output={"note": "The API has no content for it."})
    with stores.lake().create(file) as out:
        out.write(response.body)
    return Outcome(rows_read=1, rows_written=1, files=[file])
