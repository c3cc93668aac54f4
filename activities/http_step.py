"""The step `http`: one request to a named API."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from activities.arguments import checked_arguments
from activities.job import Job
from activities.steps import step
from shared.copy.addresses import parse_address
from shared.data.error_responses import reported_error
from shared.data.json_values import text_of
from shared.errors import UsageError
from shared.graph.placeholders import without_references
from shared.parameters import Parameters, RunDate
from shared.redaction import is_credential
from shared.rest import links
from shared.rest.api import named_api
from shared.rest.guard import refuse_credentials
from shared.rest.placeholders import Placeholders
from shared.rest.sending import body_of, send_request
from shared.rest.source import Query

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]


class HttpParameters(Parameters):
    url: str
    """api:NAME/PATH. The host is in the setting API__<NAME>__URL."""
    method: Annotated[Method, BeforeValidator(lambda text: str(text).upper())] = "GET"
    """A POST or a PATCH is never repeated by itself."""
    query: Query = {}
    """Query parameters, as a table or as a=1&b=2."""
    headers: dict[str, str | int] = {}
    """Headers to add to the API's own."""
    body: dict[str, Any] | list[Any] | str | None = None
    """A table or a list is sent as JSON, and text as it is."""
    run_date: RunDate
    """The date for {run_date}. Default: the run's."""

    @model_validator(mode="after")
    def _makes_a_request(self) -> Self:
        if (address := parse_address(self.url)).kind != "api":
            raise ValueError("url is api:NAME/PATH, with the host in API__<NAME>__URL")
        if self.body is not None and self.method in ("GET", "HEAD"):
            raise ValueError('a body needs another method, such as method = "POST"')
        api = named_api(address.name)
        path, query, body, headers = without_references(
            [address.path, self.query, self.body, self.headers]
        )
        refuse_credentials(api.name, links.check_relative(path), query, body)
        for name in (name for name in headers if is_credential(name, headers[name], surely=True)):
            raise UsageError(
                f"The header {name} is a credential, and a step's parameters are stored in the "
                f"ledger. Move it to the setting {api.setting}__HEADERS, or use {api.setting}__AUTH"
            )
        return self


@step
def send_http_request(job: Job, row: dict[str, Any] | None = None, **parameters: Any) -> Any:
    """Gives `status_code` and `body`. `row` holds the fields that fill the placeholders."""
    params = checked_arguments(job, "http", HttpParameters, parameters)
    address = parse_address(params.url)
    api, fields = named_api(address.name), row or {}
    path = Placeholders(job.first_run_id, params.run_date, fields).in_path(address.path)
    values = Placeholders(job.first_run_id, params.run_date, fields, allow_empty=True)
    headers = {name: text_of(value) or "" for name, value in values.in_json(params.headers).items()}
    sent = {name.lower(): value.lower() for name, value in {**api.headers, **headers}.items()}
    body = values.in_body(params.body, sent.get("content-type", ""))
    if isinstance(body, str):
        body = body.encode()
        if not (body.lstrip().startswith((b"{", b"[")) or "content-type" in sent):
            headers = {"Content-Type": "text/plain; charset=utf-8"} | headers
    url = links.url_of(api, path, values.in_json(params.query))
    response = send_request(api, params.method, url, body, headers, job.about_to)
    job.has_acted = params.method in ("POST", "PATCH")
    answer = body_of(response)
    # What a GET says of a failure, as of a job or a health check, is what it asked for.
    if params.method != "GET" and reported_error([answer], (), has_records=True):
        raise response.failure(f"it reports an error: {response.excerpt()}")
    return {"status_code": response.status, "body": answer}


http = send_http_request.options(name="http")
