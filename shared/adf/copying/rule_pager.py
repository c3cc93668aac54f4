"""Pagination rules as a way to name the next request of the paging loop.

`rest.paging.Pager` reconciles records: it leaves out repeats, reads pages again and checks totals.
ADF does none of that. A response is a document, which may have no records, and two equal ones are
both copied. One response may set a link, parameters and headers at once, beside several ranges.
"""

from http import HTTPStatus
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

from pydantic import AliasChoices, Field

from shared.adf.copying import api_requests
from shared.adf.copying.pagination import rules_of, text_at
from shared.adf.copying.spec import HttpRequest
from shared.adf.copying.translator import json_path
from shared.data.digests import Digests, digest_of
from shared.data.error_responses import reported_error
from shared.data.paths import leaves, value_at
from shared.errors import PermanentError
from shared.http import Response
from shared.rest import links
from shared.rest.api import Api
from shared.rest.named_urls import api_for, is_named
from shared.rest.pages import is_link
from shared.rest.paging_loop import PagesRead, PagingLoop, endless
from shared.rest.records import parse_json


class NextRequest(PagesRead):
    """As far as the pages before decide it."""

    pages: int = Field(default=0, validation_alias=AliasChoices("pages", "number"))
    url: str = ""
    query: dict[str, str] = {}
    headers: dict[str, str] = {}
    filled: dict[str, str] = {}


class RulePage(NamedTuple):
    document: Any
    note: str | None
    """Why later pages were not read."""


class RulePager(PagingLoop[NextRequest, RulePage]):
    def __init__(self, request: HttpRequest, collection: str, resume: bytes | None) -> None:
        """`collection` is the mapping's collectionReference, and `resume` is a `checkpoint`."""
        state, _, seen = (resume or b"{}").partition(b"\n")
        super().__init__(NextRequest.model_validate_json(state), Digests(seen))
        self._request, self._collection = request, collection
        self._rules = rules = rules_of(request.pagination_rules)
        self._api, self._start = api_requests.first_url(request)
        self._ranges = islice(rules.range_values(), self.state.pages, rules.most_requests)
        self._values = next(self._ranges, None)

    @property
    def goes_on(self) -> bool:
        return not (self._error or self._is_over())

    def checkpoint(self) -> bytes:
        return b"%b\n%b" % (self.state.model_dump_json().encode(), self.seen.dump())

    def _is_over(self) -> bool:
        return self.state.ended or self._values is None

    def _fetch(self, state: NextRequest) -> RulePage | None:
        rules, response = self._rules, self._ask(state)
        state.ended = True
        if response.status == HTTPStatus.NO_CONTENT or not response.body.strip():
            return None
        document = parse_json(response)
        is_last = rules.has_ended(response, document)
        is_later_in_range = bool(rules.ranges and state.pages)  # A range may run past the end.
        if is_last and is_later_in_range and all(test.lower() == "empty" for _, test in rules.ends):
            return None
        if not (is_last or is_later_in_range):
            _refuse_an_error(response, document, self._collection)
        state.pages += 1
        self._values = next(self._ranges, None)
        with self._moving_on():
            state.ended = is_last or not self._move_on(state, response, document)
        if not state.ended and state.pages == rules.most_requests:
            return RulePage(document, "MaxRequestNumber ended the paging.")
        may_have_more = state.ended and not (rules.ranges or self._error)
        return RulePage(document, _unfollowed(response, document) if may_have_more else None)

    def _ask(self, state: NextRequest) -> Response:
        request, api = self._request, self._api
        filled = {name: str(value) for name, value in (self._values or {}).items()} | state.filled
        url, body = links.unseal(api, state.url) if state.url else self._start, request.request_body
        headers = api_requests.headers_of(request) | state.headers
        query = dict(state.query)
        for name, value in filled.items():
            if name not in url + body + "".join(headers.values()) or not name.startswith("{"):
                query[name.strip("{}")] = value
                continue
            url, body = url.replace(name, quote(value, safe="")), body.replace(name, value)
            headers = {key: text.replace(name, value) for key, text in headers.items()}
        return api_requests.send(request, api, links.with_query(url, query), headers, body)

    def _move_on(self, state: NextRequest, response: Response, document: Any) -> bool:
        """Whether there is another page to ask for."""
        rules, page = self._rules, digest_of(response.body).hex()
        found = [(kind, name, text_at(at, response, document)) for kind, name, at in rules.links]
        if rules.follows_link_header:
            found = [("absoluteurl", "", response.next_link or "")]
        if not all(value for *_, value in found) or not (found or rules.ranges):
            return False
        for kind, name, value in found:
            if kind == "absoluteurl" and not name:
                state.url = links.seal(self._api, _link(self._api, response, value))
            elif name.startswith("{"):
                state.filled = state.filled | {name: value}
            elif kind == "headers":
                state.headers = state.headers | {name: value}
            else:
                state.query = state.query | {name: value}
        # ADF would go round for ever. A closed range ends by itself, and a scroll's token stays.
        is_open = not rules.ranges or any(end is None for _, end, _ in rules.ranges.values())
        is_new = self._is_new(f"{found}{page}") if found else page != state.last_page
        if is_open and not (is_new or rules.most_requests):
            raise endless(
                f"{response.endpoint} sent the same page twice",
                "Add an EndCondition to the pagination rules.",
            )
        state.last_page = page
        return True


def _refuse_an_error(response: Response, document: Any, collection: str) -> None:
    """Taken for a page with no rows and no link, it would end the copy early."""
    if not collection or value_at(document, keys := json_path(collection)) is not None:
        return
    if reported_error([document], keys):
        raise PermanentError(
            f"{response.endpoint} sent an error in place of {collection}. If that is how its "
            f"pages end, add an EndCondition for it. It sent: {response.excerpt()}"
        )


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
