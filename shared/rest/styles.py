"""The paging styles: how a position goes into a request, and where the next one comes from."""

import re
from typing import Any
from urllib.parse import parse_qs, urlsplit

from shared.data.json_values import parse, to_json
from shared.data.paths import keys_of, value_at, with_value
from shared.errors import PermanentError
from shared.rest import links
from shared.rest.api import Api
from shared.rest.pages import Page, is_link
from shared.rest.source import RestSource

Position = str | int | tuple[str] | None
"""A sealed link, a cursor, an offset or a page number. None is the request as it was given.

A tuple holds the JSON text of a cursor that is an array, an object or a decimal.
"""

NUMBERED = ("offset", "page")
_BY_PARAMETER = ("cursor", *NUMBERED)
_COUNTING_NAME = (
    r"(\$|%24|_)?(p|pg|paged|(current[_-]?)?page([_-]?(no|nr|num|number|index))?"
    r"|page(\[|%5b|\.)(number|offset)(]|%5d)?|\w*offset|skip(_?count)?|from"
    r"|(start|first)([_-]?(at|index|row|record|result|position))?)"
)
_NUMBERED_LINK = re.compile(
    rf"[?&]{_COUNTING_NAME}=\d{{1,9}}(&|$)|/(page|offset)/\d{{1,9}}/?(\?|$)", re.IGNORECASE
)
_PLAIN_LINKS = ("next", r"@odata\.nextLink")


def parameter(source: RestSource) -> str:
    return source.page_param or source.paging


def counts_records(source: RestSource, position: Position) -> bool:
    """Whether a position is a count from the start, so that a deletion moves what is there."""
    if source.paging in NUMBERED:
        return True
    if source.paging == "cursor":  # It may be just the next offset or page number.
        position = f"?{parameter(source).rpartition('.')[2]}={position}"
    return isinstance(position, str) and bool(_NUMBERED_LINK.search(position))


def may_count_records(source: RestSource) -> bool:
    return source.paging != "none" and (source.paging != "cursor" or counts_records(source, 1))


def first_position(api: Api, source: RestSource) -> Position:
    """A page number is left out unless it was given, as the API may count from 0 or from 1."""
    if source.paging not in NUMBERED:
        return None
    if source.page_in == "body":
        given = value_at(source.body, keys_of(parameter(source)))
    else:
        query = urlsplit(links.url_of(api, source.path, source.query)).query
        given = parse_qs(query).get(parameter(source), [None])[0]
    if given is None:
        return 0 if source.paging == "offset" else None
    if not str(given).isdecimal():
        raise PermanentError(f"The first {parameter(source)} is {given!r}. Give a whole number.")
    return int(given)


def request_for(api: Api, source: RestSource, position: Position) -> tuple[str, Any]:
    """The address and the body that ask for a page."""
    if position is not None and source.paging not in _BY_PARAMETER:
        return str(position), source.body
    query, body = source.query, source.body
    if position is not None and source.page_in == "body" and not isinstance(body, list):
        value = parse(position[0].encode()) if isinstance(position, tuple) else position
        body = with_value(body, keys_of(parameter(source)), value)
    elif position is not None:
        query = query | {
            parameter(source): position[0] if isinstance(position, tuple) else position
        }
    return links.url_of(api, source.path, query), body


def position_after(api: Api, source: RestSource, position: Position, page: Page) -> Position:
    """None if this response offers no way on."""
    if source.paging in NUMBERED:
        # By the rows received, and on past a short page: the API may cap the size asked for.
        step = len(page.records) if source.paging == "offset" else 1
        return int(str(position or 0)) + step if page.records else None
    if source.paging == "cursor":
        cursor = page.at(source.next_path or "")
        if not cursor:  # Null, "", false and 0 all mean the end.
            return None
        return cursor if isinstance(cursor, int | str) else (to_json(cursor),)
    link = _link(source, page)
    if not link:
        return None
    return links.seal(api, links.follow(api, page.response.url, link, "next link"))


def _link(source: RestSource, page: Page) -> str | None:
    if source.paging == "next_link":
        link = page.at(place := source.next_path or "next")
        if link and not isinstance(link, str):
            raise PermanentError(
                f"What is at {place} is not a link. Correct next_path, or set paging=cursor."
            )
        return link or None
    if source.paging == "none":
        return None
    in_body = map(page.envelope.get, _PLAIN_LINKS if source.paging == "auto" else ())
    return page.response.next_link or next(filter(is_link, in_body), None)
