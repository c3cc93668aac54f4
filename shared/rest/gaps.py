"""An empty page need not be the end: a filter may have emptied it, or an offset have overshot."""

from contextlib import suppress

from shared.errors import PermanentError
from shared.rest import styles
from shared.rest.changes import page_at
from shared.rest.fetching import Fetcher
from shared.rest.pages import Page
from shared.rest.paging_state import PagingState
from shared.rest.styles import NUMBERED

PAGES_AHEAD = 2


def position_past_gap(fetcher: Fetcher, state: PagingState, page: Page) -> int | None:
    """Where records go on after an empty page, if nothing confirms it as the end."""
    source = fetcher.source
    is_counted = state.last_total is not None or (state.page_total and not state.pages_remain)
    flag = page.has_more(source.has_more)
    step = state.page_size if source.paging == "offset" else 1
    if source.paging not in NUMBERED or is_counted or (flag and not flag.value) or not step:
        return None
    here = int(str(state.trail[-1] or 0))
    for ahead in range(1, PAGES_AHEAD + 1):
        if _has_only_new_records(fetcher, state, here + ahead * step):
            state.pages += ahead  # An API that counts its pages counts the empty ones.
            return here + ahead * step
    return None


def refuse_page_numbers(fetcher: Fetcher, state: PagingState) -> None:
    """Once the first two pages of offsets fail to overlap. An offset of 1 or 2 would overlap."""
    start = int(str(state.trail[0]))
    is_apart = (_has_only_new_records(fetcher, state, start + n) for n in (1, 2))
    if state.last_count <= 2 or not any(is_apart):
        return
    again = page_at(fetcher, state, start)  # Deletions would part them too.
    if again and again.familiar == [True] * state.last_count:
        name = styles.parameter(fetcher.source)
        raise PermanentError(
            f"The API takes {name} as the number of a page, not of a record. Set paging=page and "
            f"page_param={name}."
        )


def _has_only_new_records(fetcher: Fetcher, state: PagingState, position: int) -> bool:
    with suppress(PermanentError):  # An API may refuse, in any way, what lies past its end.
        if fetched := page_at(fetcher, state, position):
            return bool(fetched.familiar) and not any(fetched.familiar)
    return False
