"""Responses at which ADF would stop paging, and succeed with part of the source."""

import re
from typing import Any

from shared.data.error_responses import is_failure_notice, reported_error
from shared.data.paths import KeyPath, leaves, value_at
from shared.errors import PermanentError
from shared.http import Response
from shared.rest.pages import Sign, is_link, letters_of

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
