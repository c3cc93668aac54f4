"""The one paging loop: a page at a time, from a state that can be saved, and never in a circle.

What a page gives, and what names the next request, is a pager's own. `paging.Pager` gives records,
and asks for pages again until it is sure that it has each of them once. A factory's pagination
rules give whole responses, and make no request that the rules don't name.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from pydantic import BaseModel

from shared.data.digests import Digests, digest_of
from shared.errors import PermanentError


class PagesRead(BaseModel):
    pages: int = 0
    ended: bool = False
    last_page: str = ""
    """The latest page's fingerprint."""


State = TypeVar("State", bound=PagesRead)
Content = TypeVar("Content")


class PagingLoop(ABC, Generic[State, Content]):
    """`state` and `seen` change only once a page is in hand, so a failure can go on from them."""

    def __init__(self, state: State, seen: Digests) -> None:
        self.state, self.seen = state, seen
        self._error: PermanentError | None = None

    def next_page(self) -> Content | None:
        """None at the end. A page with an error is still returned, and the next call fails."""
        if self._error:
            raise self._error
        if self._is_over():
            return None
        state = self.state.model_copy()
        content = self._fetch(state)
        self.state = state
        return content

    def _is_over(self) -> bool:
        return self.state.ended

    @abstractmethod
    def _fetch(self, state: State) -> Content | None:
        """Ask for the page that `state` names, and move `state` on to the next."""

    @contextmanager
    def _moving_on(self) -> Iterator[None]:
        """An error in finding the next request waits until this page has been given out."""
        try:
            yield
        except PermanentError as error:
            self._error = error

    def _is_new(self, step: str) -> bool:
        """Whether the paging has not been this way before."""
        return self.seen.add(digest_of(step.encode()))


def endless(what_the_api_did: str, remedy: str) -> PermanentError:
    return PermanentError(f"Paging would never end: {what_the_api_did}. {remedy}")
