"""Responses at which ADF would stop paging, and succeed with part of the source."""

import re
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

from shared.data.error_responses import is_failure_notice, reported_error
from shared.data.paths import KeyPath, format_path, leaves, value_at
from shared.errors import PermanentError
from shared.http import Response
from shared.rest.pages import Page, Sign, is_link, letters_of

_NEXT_LINK = re.compile(r"(odata)?next(page|records|results)?(link|url|uri|href)?")


def refuse_an_error(
    response: Response, document: Any, collection: KeyPath | None, *, is_first: bool
) -> None:
    """With no `collection`, a first response that tells of a failure may be the data itself."""
    if collection is not None:
        is_error = value_at(document, collection) is None and reported_error([document], collection)
    else:
        is_error = not is_first and isinstance(document, dict) and is_failure_notice(document)
    if is_error:
        raise PermanentError(
            f"{response.endpoint} sent an error in place of a page. If that is how its pages end, "
            f"add an EndCondition of Exist or Const for it. It sent: {response.excerpt()}"
        )


def next_link(response: Response, document: Any) -> Sign[str] | None:
    for keys, value in leaves(document):
        names = (letters_of("".join(keys[-count:])) for count in (1, 2))
        if is_link(value) and any(map(_NEXT_LINK.fullmatch, names)):
            return Sign(".".join(keys), value)
    return Sign("its Link header", response.next_link) if response.next_link else None


def refuse_one_page_of_several(
    response: Response, document: Any, collection: KeyPath | None, *, is_computed: bool
) -> None:
    """For an only response. If the request `is_computed`, the pipeline may ask for each page."""
    arrays = (keys for keys, value in leaves(document) if _holds_records(value))
    records = next(arrays, None) if collection is None else collection
    if records is None or not value_at(document, records):
        return
    wrapper = Page(response, document, [], format_path(records), {}).elsewhere
    flag, link = wrapper.has_more(None), next_link(response, document)
    if flag and not flag.value:
        return
    if link:
        target = urljoin(response.url, link.value)
        is_expected = target == response.url or (is_computed and _turns(response.url, target))
    else:
        is_expected = is_computed
    if not is_expected and (sign := link or wrapper.cursor() or flag):
        raise PermanentError(
            f"{response.endpoint} has more pages, as {sign.at} shows, and no pagination rule leads "
            f"to them. Add the rule {'AbsoluteUrl' if link else 'QueryParameters.NAME'} to the "
            "source's paginationRules, or set MaxRequestNumber to 1 to copy only this page."
        )


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict | list) for each in value[:1])


def _turns(url: str, link: str) -> bool:
    """Whether the link changes a value that the request gave, as from page=1 to page=2."""
    old, new = urlsplit(url), urlsplit(link)
    given = dict(parse_qsl(old.query, keep_blank_values=True))
    if any(given.get(name, value) != value for name, value in parse_qsl(new.query)):
        return True
    return re.findall(r"\d+", old.path)[-1:] not in ([], re.findall(r"\d+", new.path)[-1:])
