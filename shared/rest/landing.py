"""Checking a response that is to be stored as it came."""

from contextlib import suppress
from typing import Any

from shared.data.finder import has_own_id
from shared.data.json_values import is_json
from shared.errors import PermanentError, TransientError
from shared.http import Response
from shared.rest import endings, records
from shared.rest.notices import refuse_throttling
from shared.rest.pages import Page
from shared.rest.paging_state import PagingState
from shared.rest.source import RestSource


def check_response(api: str, response: Response, *, expects_json: bool, is_whole: bool) -> None:
    """Raises for a sign-in page, a response cut short or, if `is_whole`, one page of several."""
    document = _document(response, expects_json)
    is_one_record = isinstance(document, dict) and has_own_id(document)
    if isinstance(document, dict) and not is_one_record:
        refuse_throttling(response, document, (), has_records=False)
    if not is_whole:
        return
    source, page = RestSource.model_validate({"api": api}), Page(response, None, [], None, {})
    if document and not is_one_record and records.may_hold_records(document):
        with suppress(PermanentError):  # It need not be a list of records at all.
            page = records.page_of(response, document, source, None)
    if response.next_link or (page.records and _shows_more(source, page)):
        raise PermanentError(
            f"{response.endpoint} sent one page of several. To read them all, use `copy` with "
            '`parent`. If one page is what you want, give this step paging="none".'
        )


def _document(response: Response, expects_json: bool) -> Any:
    if records.is_too_big(response.body):
        if expects_json and not is_json(response.body):
            raise TransientError(f"{response.endpoint} sent JSON that is broken or cut short.")
        return None
    if expects_json:
        return records.parse_json(response, strictly=False)
    with suppress(PermanentError, TransientError):
        return records.parse_json(response, strictly=False)
    return None


def _shows_more(source: RestSource, page: Page) -> bool:
    state = PagingState(distinct=len(page.records))
    state.note_totals(page, None)
    state.pages = 1
    try:
        endings.check_last_page(source, state, page)
    except PermanentError:
        return True
    return state.is_short
