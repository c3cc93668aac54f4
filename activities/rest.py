"""The step `land_response`: one response of a named API, as a file in the lake."""

from datetime import date
from typing import Any, Literal

from activities.job import Job, Outcome
from activities.steps import step
from shared import stores
from shared.rest import client, links
from shared.rest.api import named_api
from shared.rest.guard import refuse_credentials
from shared.rest.landing import check_response
from shared.rest.placeholders import Placeholders
from shared.rest.source import Method
from shared.runs import ledger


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
    fill, service = Placeholders(job.first_run_id, day, row or {}), named_api(api)
    file = fill.in_target(target)
    url = links.url_of(service, fill.in_path(path), fill.in_json(query or {}, strict=True))
    response = client.request_checked(service, method, url, fill.in_json(body))
    is_web_page = file.lower().endswith((".html", ".htm", ".xml"))
    expects_json = file.lower().endswith(".json") or (response.is_html and not is_web_page)
    check_response(api, response, expects_json=expects_json, is_whole=paging == "auto")
    if response.status == 204:
        return Outcome(output={"note": "The API has no content for it."})
    with stores.lake().create(file) as out:
        out.write(response.body)
    return Outcome(rows_read=1, rows_written=1, files=[file])
