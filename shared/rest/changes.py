"""A source that changes while it is read.

An insertion pushes records that were read onto the next page, where they are left out. A deletion
pulls unread ones back onto earlier pages. So offsets overlap by one record, and where that doesn't
show the pages to meet, the earlier ones are read again. An insertion can undo a deletion just
before that check, so once records have moved, or if the count falls short, the source is read a
second time, with the same checks.
"""

from itertools import pairwise
from typing import Any

from shared.data.digests import digest_of
from shared.errors import PermanentError
from shared.rest.fetching import IDS, PAST_THE_END, Fetched, Fetcher
from shared.rest.paging_state import PagingState
from shared.rest.styles import NUMBERED, Position, counts_records

_IDS = frozenset(IDS)
_IDS_FOLLOWED = 20
_LIKELY_IDS = _IDS | {"uid", "url"}


def count_repeats(fetched: Fetched, *, keyed: bool) -> int:
    """How many records surely came before. Two equal ones with no id may be two records."""
    return _known_with(_LIKELY_IDS, fetched, keyed)


def were_pushed_here(state: PagingState, fetched: Fetched, *, keyed: bool) -> bool:
    """Whether all the known records are repeats that spilt over from the pages before."""
    if state.has_shifted and fetched.known[:1] == [True]:
        return True
    # Two visits to one url may be equal, so with no change of total to go by, it takes a true id.
    ids = _LIKELY_IDS if state.total_has_changed else _IDS
    return _known_with(ids, fetched, keyed) == sum(fetched.known)


def note_equal_records(state: PagingState, fetched: Fetched, *, were_pushed: bool) -> None:
    is_repeated = len(set(fetched.digests)) < len(fetched.digests)
    is_repeated |= any(fetched.known) and not were_pushed
    state.has_equal_records |= is_repeated and not fetched.has_ids


def check_equal_records(state: PagingState) -> None:
    """A record that moves is known only by its values, so these must tell it from the others."""
    if state.has_shifted and state.has_equal_records:
        raise PermanentError(
            "The source changed while it was read, and some of its records are equal and have no "
            "id, so one may be missing or doubled. Run again, or set `key` if they have one."
        )


def note_versions(state: PagingState, fetched: Fetched) -> None:
    """An API that sorts by the time of change sends an edited record again at its end."""
    found = dict(state.came_twice)
    rows = zip(fetched.marks, fetched.digests, fetched.familiar, fetched.known, strict=True)
    for mark, digest, is_familiar, is_known in rows:
        if state.first_reading is None:
            if is_familiar and not is_known and len(found) < _IDS_FOLLOWED:
                found[mark.hex()] = []
        elif mark.hex() in found:
            found[mark.hex()] = sorted({*found[mark.hex()], digest.hex()})
    state.came_twice = {} if state.ids_repeat else found


def check_versions(state: PagingState) -> None:
    """If both are still there, the id is just not unique."""
    if any(len(versions) < 2 for versions in state.came_twice.values()):
        raise PermanentError(
            "A record was edited while the source was read, and came both as it was and as it is. "
            "Run again, or set `key` to upsert the records."
        )


def _known_with(ids: frozenset[str], fetched: Fetched, keyed: bool) -> int:
    return sum(
        known and (keyed or (isinstance(record, dict) and not ids.isdisjoint(record)))
        for record, known in zip(fetched.page.records, fetched.known, strict=True)
    )


def overlapping_page(fetcher: Fetcher, state: PagingState) -> Fetched | None:
    """The next page of offsets, asked for one record early. None unless that record is there."""
    if not (state.anchor and state.overlaps and isinstance(state.position, int)):
        return None
    fetched = page_at(fetcher, state, state.position - 1)
    if fetched and fetched.marks and fetched.marks[0].hex() == state.anchor:
        return fetched.without_first()
    # An API that rounds the offset down gives the last page again, the first time that it is asked.
    if fetched and (fetched.fingerprint != state.last_page or not state.last_body):
        state.has_shifted |= bytes.fromhex(state.anchor) in fetched.marks
    state.overlaps = False  # The source is busy, or takes only the offsets of whole pages.
    return None


def anchor_of(fetcher: Fetcher, state: PagingState, marks: list[bytes]) -> str | None:
    can_overlap = fetcher.source.paging == "offset" and state.page_size > 1
    return marks[-1].hex() if can_overlap and marks and marks.count(marks[-1]) == 1 else None


def may_slip_unseen(fetcher: Fetcher, state: PagingState) -> bool:
    """Whether only the page before can show that nothing has slipped back onto it."""
    return bool(state.trail) and counts_records(fetcher.source, state.position)


def note_moves(state: PagingState, again: Fetched) -> None:
    """From the page before, read again. It may have grown at its end without any moving."""
    in_last_place = b"".join(again.marks[state.last_count - 1 : state.last_count])
    state.has_shifted |= in_last_place.hex() != state.last_mark
    if state.has_equal_records:  # Its twin may have taken that place.
        state.has_shifted |= not all(again.familiar[: state.last_count])
    has_insertion = again.has_ids and (False, True) in pairwise(again.familiar)
    state.has_moved |= state.has_shifted or has_insertion


def may_hide_a_move(earlier: list[Fetched]) -> bool:
    """With no ids, a deletion and an insertion on one page look like an edit."""
    return any(not page.has_ids and not all(page.familiar) for page in earlier)


def page_has_moved(fetcher: Fetcher, state: PagingState, page: Fetched | None) -> bool:
    """It is asked for again, where no other page can show an insertion. None if it was refused."""
    if (again := page_at(fetcher, state, state.position)) is None:
        return False
    before = page.marks if page else []
    has_shifted = not set(before[:1]).isdisjoint(again.marks[1:])
    state.has_shifted |= has_shifted and again.marks[0] != before[0]
    is_pushed = has_shifted or len(again.marks) > len(before)
    return not set(again.marks) <= set(before) and (again.has_ids or is_pushed)


def was_pushed_a_page(fetcher: Fetcher, state: PagingState, fetched: Fetched) -> bool:
    """Whether a page came twice because of insertions. An ignored number would give it again."""
    if fetcher.source.paging not in NUMBERED or not fetched.marks:
        return False
    following = page_at(fetcher, state, fetcher.position_after(state.position, fetched.page))
    return following is not None and following.fingerprint != fetched.fingerprint


def page_at(fetcher: Fetcher, state: PagingState, position: Position) -> Fetched | None:
    """A look that leaves `state` as it is. None if the page is refused."""
    response = fetcher.ask(position)
    return None if response.status in PAST_THE_END else fetcher.read(response, state.model_copy())


def look_back(fetcher: Fetcher, state: PagingState, *, if_changed: bool = False) -> list[Fetched]:
    """Earlier pages again, the latest first, as far back as one that has a familiar record.

    With `if_changed`, none if the page before is as it was, which saves parsing it.
    """
    source = fetcher.source
    keeps_its_place = source.paging == "cursor" and not counts_records(source, state.position)
    if keeps_its_place or state.is_volatile:
        return []
    pages: list[Fetched] = []
    for position in reversed(state.trail):
        response = fetcher.ask(position)
        if if_changed and not pages and digest_of(response.body).hex() == state.last_body:
            state.is_volatile = False
            return []
        if response.status in PAST_THE_END and position != state.trail[0]:
            continue
        pages.append(page := fetcher.read(response, state))
        if any(page.familiar):
            break
        if page.marks and state.is_volatile is None:
            again = fetcher.read(fetcher.ask(position), state).marks
            if len(again) == len(page.marks) and set(page.marks).isdisjoint(again):
                state.is_volatile = True
                return []
    else:
        if state.pages > len(state.trail):
            raise PermanentError(
                "The source changed too much while it was read: none of the last "
                f"{len(state.trail)} pages has a record that it had before. Run again."
            )
    if pages and counts_records(source, state.position):
        note_moves(state, pages[0])
    return pages


def pages_if_shrunk(fetcher: Fetcher, state: PagingState) -> list[Fetched]:
    """After a refused page: the pages before it again, if deletions have removed it."""
    total_before = state.last_total
    if total_before is None or not state.has_a_true_total:
        return []
    pages = look_back(fetcher, state)
    if not pages or (state.last_total or 0) >= total_before:
        return []
    by_link = fetcher.source.paging not in NUMBERED
    still_leads_on = by_link and fetcher.position_after(state.trail[-1], pages[0].page)
    return [] if still_leads_on else pages


def take_missed(fetcher: Fetcher, pages: list[Fetched], *, only_slipped: bool) -> list[Any]:
    """The records of `look_back`'s pages that were not read before, in the source's order.

    Those that slipped back follow the last familiar one. Before it, a record with no id may just
    have changed.
    """
    rows = [
        row
        for each in reversed(pages)
        for row in zip(each.page.records, each.digests, each.marks, each.familiar, strict=True)
    ]
    if only_slipped:
        rows = rows[max((at for at, row in enumerate(rows) if row[3]), default=0) :]
    return [
        record
        for record, digest, mark, is_familiar in rows
        if not is_familiar and fetcher.note_seen(digest, mark)
    ]


def needs_second_reading(state: PagingState) -> bool:
    """Records added behind us, with others deleted ahead, look like a gap until we go back."""
    has_gap = state.is_short and state.total_has_changed
    is_doubtful = has_gap or state.has_moved or state.fell_to is not None
    is_doubtful |= bool(state.came_twice)
    return state.ended and is_doubtful and state.first_reading is None


def second_reading(state: PagingState, start: Position) -> PagingState:
    """It takes only unseen records, and must reach the total as it now is."""
    kept = {"distinct", "records_path", "total_at", "fell_to", "ids_repeat", "page_size"}
    kept |= {"has_shifted", "has_equal_records", "is_volatile", "came_twice"}
    return PagingState(
        position=start, first_reading=state.distinct, **state.model_dump(include=kept)
    )
