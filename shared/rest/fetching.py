"""Fetching one page, and telling which of its records were read before."""

from dataclasses import dataclass, replace
from typing import Any

from shared.data.digests import Digests, digest_of
from shared.data.json_values import encode
from shared.errors import LakefeedError, PermanentError
from shared.http import Response
from shared.rest import client, styles
from shared.rest.api import Api, named_api
from shared.rest.pages import Page
from shared.rest.paging_state import PagingState
from shared.rest.records import read_page
from shared.rest.source import OFF, RestSource
from shared.rest.styles import Position

PAST_THE_END = (400, 404, 416, 422)
"""The statuses with which APIs refuse a page beyond the last."""

IDS = ("id", "Id", "ID", "_id", "uuid", "guid")


@dataclass
class Fetched:
    page: Page
    digests: list[bytes]
    known: list[bool]
    """For each record, whether an equal one was on an earlier page."""
    marks: list[bytes]
    """For each record, the digest of its id, or else of all of it."""
    familiar: list[bool]
    """For each record, whether it was on an earlier page, changed or not."""

    @property
    def fingerprint(self) -> str:
        return digest_of(b"".join(self.digests)).hex()

    @property
    def has_ids(self) -> bool:
        """Without them, a record that has changed looks like a new one."""
        return self.marks != self.digests

    @property
    def fresh(self) -> list[Any]:
        return [r for r, known in zip(self.page.records, self.known, strict=True) if not known]

    def without_first(self) -> "Fetched":
        page = replace(self.page, records=self.page.records[1:])
        return Fetched(page, self.digests[1:], self.known[1:], self.marks[1:], self.familiar[1:])


class Fetcher:
    def __init__(
        self, source: RestSource, seen: Digests, api: Api | None = None, *, needs_ids: bool = False
    ) -> None:
        self.source, self.seen = source, seen
        self._needs_ids = needs_ids or styles.may_count_records(source)
        self._api = api or named_api(source.api)

    def first_position(self) -> Position:
        return styles.first_position(self._api, self.source)

    def position_after(self, position: Position, page: Page) -> Position:
        return styles.position_after(self._api, self.source, position, page)

    def ask(self, position: Position) -> Response:
        url, body = styles.request_for(self._api, self.source, position)
        return client.request(self._api, self.source.method, url, body)

    def refusal(self, response: Response) -> LakefeedError:
        return client.refusal(self._api, response)

    def read(self, response: Response, state: PagingState) -> Fetched:
        """Notes the response's totals in `state`, but leaves `seen` as it is."""
        if not response.ok:
            raise self.refusal(response)
        if response.status == 202:
            raise response.failure("the API has only accepted the request, and sent no data.")
        page = read_page(response, self.source, state.records_path)
        if page.records and not state.pages:
            _check_paths(self.source, page)
        state.note_totals(page, self.source.total)
        digests = list(map(_digest, page.records))
        known = [digest in self.seen for digest in digests]
        state.page_size = max(state.page_size, len(digests))
        if any(known):
            state.is_volatile = False
        if self._needs_ids and not state.ids_repeat:
            marks = list(map(_mark, page.records, digests))
            state.ids_repeat = len(set(marks)) < len(set(digests))
            if not state.ids_repeat:
                return Fetched(page, digests, known, marks, [mark in self.seen for mark in marks])
        return Fetched(page, digests, known, digests, known)

    def note_seen(self, digest: bytes, mark: bytes) -> bool:
        """Whether the record is new."""
        is_new = self.seen.add(digest)
        return is_new if mark is digest else self.seen.add(mark)


def _digest(record: Any) -> bytes:
    """A null and an absent field are alike, as they are in the row."""
    if isinstance(record, dict) and None in record.values():
        record = {name: value for name, value in record.items() if value is not None}
    return digest_of(encode(record))


def _mark(record: Any, digest: bytes) -> bytes:
    if isinstance(record, dict):
        for name in IDS:
            if (value := record.get(name)) is not None:
                return digest_of(b"id " + encode(value))
    return digest


def _check_paths(source: RestSource, page: Page) -> None:
    for name, path, find in (
        ("total", source.total, page.total),
        ("has_more", source.has_more, page.has_more),
    ):
        if path not in (None, OFF) and not find(path):
            raise PermanentError(f"The response has nothing at {path}. Correct `{name}`.")
