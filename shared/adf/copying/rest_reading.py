"""A REST source's pages, as documents."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from itertools import islice
from typing import Any
from urllib.parse import quote, urljoin

from pydantic import BaseModel

from shared.adf.copying import api_requests
from shared.adf.copying.file_reading import document_batches
from shared.adf.copying.mapping import Mapper
from shared.adf.copying.pagination import Rules, rules_of, text_at
from shared.adf.copying.spec import CopyPlan, HttpRequest
from shared.adf.copying.translator import json_path
from shared.adf.declarations import seconds_of
from shared.copy.model import Batch
from shared.data.digests import digest_of
from shared.data.error_responses import reported_error
from shared.data.json_values import parse
from shared.data.paths import leaves, value_at
from shared.data.repeats import repeated_key
from shared.data.text import to_utf8
from shared.errors import PermanentError
from shared.http import Response
from shared.rest import links
from shared.rest.api import Api
from shared.rest.named_urls import api_for, is_named
from shared.rest.pages import is_link

_EDITORS_INTERVAL = 0.01


class _Next(BaseModel):
    """The next request, as far as the pages before decide it."""

    number: int = 0
    url: str = ""
    query: dict[str, str] = {}
    headers: dict[str, str] = {}
    filled: dict[str, str] = {}
    last_page: str = ""
    seen: set[str] = set()


def read_pages(plan: CopyPlan, resume: bytes | None) -> Iterator[Batch]:
    request, sink = plan.source.request, plan.sink.format
    assert request
    rules, (api, start) = rules_of(request.pagination_rules), api_requests.first_url(request)
    at = _Next.model_validate_json(resume) if resume else _Next()
    translator = plan.translator
    is_as_it_came = bool(sink and sink.type == "Json" and sink.file_pattern != "arrayOfObjects")
    is_as_it_came &= not (
        translator.mappings or translator.collection_reference or plan.source.additional_columns
    )
    for values in islice(rules.range_values(), at.number, rules.most_requests):
        response = _ask(request, api, start, at, values)
        if response.status == HTTPStatus.NO_CONTENT or not response.body.strip():
            return
        document = _document(response)
        is_last = rules.has_ended(response, document)
        if is_last and at.number and _is_past_the_end(rules):
            return
        if not is_last and not (rules.ranges and at.number):  # A range may run past the end.
            _refuse_an_error(response, document, translator.collection_reference)
        where = {"page": at.number + 1}
        is_split = isinstance(document, list) and not is_as_it_came
        yield from document_batches(iter(document if is_split else [document]), Mapper(plan), where)
        goes_on = not is_last and _advance(at, rules, api, response, document)
        is_capped = at.number == rules.most_requests
        note = _unfollowed(response, document) if not (goes_on or rules.ranges) else None
        note = "MaxRequestNumber ended the paging." if goes_on and is_capped else note
        checkpoint = (lambda: at.model_dump_json().encode()) if goes_on else None
        facts = {"note": note} if note else {}
        yield Batch(Mapper(plan).documents([]), where, facts=facts, checkpoint=checkpoint)
        if not goes_on:
            return
        time.sleep(_interval(request))


def _ask(request: HttpRequest, api: Api, start: str, at: _Next, values: dict[str, int]) -> Response:
    filled = {name: str(value) for name, value in values.items()} | at.filled
    url, body = links.unseal(api, at.url) if at.url else start, request.request_body
    headers = api_requests.headers_of(request) | at.headers
    query: dict[str, Any] = dict(at.query)
    for name, value in filled.items():
        if name not in url + body + "".join(headers.values()) or not name.startswith("{"):
            query[name.strip("{}")] = value
            continue
        url, body = url.replace(name, quote(value, safe="")), body.replace(name, value)
        headers = {key: text.replace(name, value) for key, text in headers.items()}
    return api_requests.send(request, api, links.with_query(url, query), headers, body)


def _document(response: Response) -> Any:
    try:
        document = parse(body := to_utf8(response.body))
    except PermanentError:
        raise PermanentError(f"{response.endpoint} sent no JSON: {response.excerpt()}") from None
    if repeat := repeated_key(body, document):
        raise PermanentError(f"{response.endpoint} sent JSON in which {repeat.reason}.")
    return document


def _refuse_an_error(response: Response, document: Any, collection: str) -> None:
    """Taken for a page with no rows and no link, it would end the copy early."""
    if not collection or value_at(document, keys := json_path(collection)) is not None:
        return
    if reported_error([document], keys):
        raise PermanentError(
            f"{response.endpoint} sent an error in place of {collection}. If that is how its "
            f"pages end, add an EndCondition for it. It sent: {response.excerpt()}"
        )


def _is_past_the_end(rules: Rules) -> bool:
    """A range that runs until its array is empty has asked for one page too many."""
    return bool(rules.ranges) and all(test.lower() == "empty" for _, test in rules.ends)


def _advance(at: _Next, rules: Rules, api: Api, response: Response, document: Any) -> bool:
    """Whether there is another page to ask for."""
    page, at.number = digest_of(response.body).hex(), at.number + 1
    found = [(kind, name, text_at(place, response, document)) for kind, name, place in rules.links]
    if rules.follows_link_header:
        found = [("absoluteurl", "", response.next_link or "")]
    if not all(value for *_, value in found) or not (found or rules.ranges):
        return False
    for kind, name, value in found:
        if kind == "absoluteurl" and not name:
            at.url = links.seal(api, _link(api, response, value))
        elif name.startswith("{"):
            at.filled[name] = value
        else:
            (at.headers if kind == "headers" else at.query)[name] = value
    # ADF would go round for ever. A closed range ends by itself, and a scroll's token stays.
    step = digest_of(f"{found}{page}".encode()).hex()
    is_open = not rules.ranges or any(end is None for _, end, _ in rules.ranges.values())
    is_round = step in at.seen if found else page == at.last_page
    if is_open and is_round and not rules.most_requests:
        raise PermanentError(
            f"{response.endpoint} sent the same page again, so the paging would never end. Add an "
            "EndCondition to the pagination rules."
        )
    at.seen.update([step] if found else [])
    at.last_page = page
    return True


def _link(api: Api, response: Response, link: str) -> str:
    """An API that stands in for another may still send links to that one."""
    whole = urljoin(response.url, link)
    if is_named(whole) and (named := api_for(whole, api.name))[0].name == api.name:
        return links.url_of(api, named[1], {})
    return links.follow(api, response.url, link, "next link")


def _unfollowed(response: Response, document: Any) -> str | None:
    found = (
        ".".join(keys)
        for keys, value in leaves(document)
        if "next" in "".join(keys[-2:]).lower() and is_link(value)
    )
    place = next(found, None)
    if place is None and response.next_link:
        place = "its Link header"
    return place and (
        f"The last response links to a next page, at {place}, and no pagination rule follows it. "
        "As in ADF, the later pages were not read."
    )


def _interval(request: HttpRequest) -> float:
    if not request.request_interval.strip("0:. "):
        return 0
    seconds = seconds_of(request.request_interval)
    return seconds if seconds > _EDITORS_INTERVAL else 0
