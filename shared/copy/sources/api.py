"""A REST API as a source: every page of one request, or of a request for each row of `parent`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import Any

import pyarrow as pa

from shared.copy.api_request import ApiRequest, has_parents_watermark, parent_fields
from shared.copy.incremental.watermark import rank
from shared.copy.incremental.watermark_columns import at_least, ranks_unless_new, row_ranks
from shared.copy.model import Batch, Copy, Part, Plan, Window
from shared.copy.selection import (
    batch_for,
    columns_in,
    none_of_the_columns,
    steady_fields,
    with_column,
)
from shared.copy.sources import api_reading
from shared.copy.sources.api_check import check_paths
from shared.copy.sources.api_identity import identity_of, slides, variant_of
from shared.copy.sources.api_parents import Parents, is_new
from shared.copy.sources.api_reading import ApiRead, Gathered, Tally
from shared.data.batches import NEVER_LOADED, WATERMARK
from shared.data.digests import Digests
from shared.data.record_batches import batch_of
from shared.errors import PermanentError
from shared.redaction import redact_record
from shared.rest import endings
from shared.rest.api import named_api
from shared.rest.paging import Pager
from shared.rest.paging_state import PagingState
from shared.rest.placeholders import Placeholders
from shared.wording import count_of

_BATCH_ROWS = 50_000
_NO_ROWS = pa.RecordBatch.from_pydict({})


def open_source(copy: Copy) -> "ApiSource":
    return ApiSource(copy)


class ApiSource:
    def __init__(self, copy: Copy) -> None:
        self._copy, self._params = copy, copy.params
        self._request = request = ApiRequest(copy.params)
        self._api = named_api(request.api)
        self._parents = Parents(copy) if copy.params.parent else None
        self._by_parent = has_parents_watermark(copy.params)
        self.identity = identity_of(self._api, request)
        self.variant = variant_of(request, copy.placeholders)
        self.applies_since = request.sends_exact_watermark
        self._slides = slides(request)
        if self._parents:
            parent = self._parents.source
            self.identity += [(copy.params.parent or "").partition("?")[0], parent.identity]
            self.variant += [parent.variant]
            self.applies_since = parent.applies_since if self._by_parent else self.applies_since

    def plan(self, window: Window) -> Plan:
        day, latest = str(self._params.run_date), window.memory.get("run_date", "")
        if self._slides and window.since and window.only_new and day < latest:
            raise PermanentError(
                f"The request starts from the run's date, {day}, but the watermark is that of "
                f"{latest}, so the earlier records would not load. Run it with reload=true, or "
                "let {watermark} take the place of {run_date}."
            )
        parts = (
            self._parents.source.plan(self._parents.window(window)).parts if self._parents else []
        )
        name = self._params.source.partition("?")[0]
        return Plan(parts=[Part(name=name, spec={"parents": [p.model_dump() for p in parts]})])

    def read(self, part: Part, window: Window, resume: bytes | None) -> Iterator[Batch]:
        """Small pages are gathered. An empty batch after each lets the engine stop there."""
        parents = self._parents

        def open_pager(parent: bytes, state: PagingState | None, seen: Digests | None) -> Pager:
            since = self._params.since if is_new(parent) else window.since
            return self._pager(parent, since, state, seen)

        def checkpoint() -> bytes:
            if parents:
                parents.save(reading.parents)
            return reading.dump()

        reading = ApiRead(open_pager, (lambda line: parents.fields(line)[0]) if parents else None)
        if resume:
            reading.load(resume)
        if parents and not reading.parents.is_whole:
            parts = [Part(**each) for each in part.spec["parents"]]
            for _ in parents.read(parts, window, reading.parents, reading.rejected):
                yield Batch(_NO_ROWS, checkpoint=checkpoint)
        yield from self._fetch(reading, window, checkpoint)
        self._check_whole(reading.tally, window)
        rows = _NO_ROWS if reading.tally.records else self._rows([])
        yield Batch(rows, facts=self._facts(reading, window))

    def remember(self, window: Window, loaded: list[tuple[Part, dict[str, Any]]]) -> dict[str, Any]:
        facts = loaded[0][1] if loaded else {}
        memory = {"longest": max(window.memory.get("longest", 0), facts.get("_longest", 0))}
        if self._slides:
            day = str(self._params.run_date)
            memory["run_date"] = max(day, window.memory.get("run_date", ""))
        if self._parents:
            memory["parent"] = self._parents.memory(window, facts.get("_parent", {}))
        return memory

    def after_commit(self, memory: dict[str, Any]) -> None:
        """An API has nothing to archive."""

    def check(self) -> str:
        if self._parents:
            return f"Of the parents: {self._parents.source.check()}"
        pager = self._pager(b"", self._params.since)
        records = page.records if (page := pager.next_page()) else []
        if pager.stopped:
            pager.next_page()  # Raises what would fail the copy.
        unseen = check_paths(self._params, records) if records else ""
        return f"The first page has {count_of(len(records), 'record')}. {unseen}".strip()

    def _fill(self, parent: bytes) -> Placeholders:
        fill = self._copy.placeholders
        if not self._parents:
            return fill
        return replace(fill, fields={**fill.fields, **self._parents.fields(parent)[0]})

    def _pager(
        self,
        parent: bytes,
        since: str | None,
        state: PagingState | None = None,
        seen: Digests | None = None,
    ) -> Pager:
        """Whether a response may be just one page is checked once the longest is known."""
        request, keyed = self._request.filled(self._fill(parent), since), bool(self._params.key)
        is_snapshot = not (keyed or self._params.watermark)
        return Pager(
            request,
            state,
            seen,
            keyed=keyed,
            is_snapshot=is_snapshot,
            longest=math.inf,
            api=self._api,
        )

    def _fetch(
        self, reading: ApiRead, window: Window, checkpoint: Callable[[], bytes]
    ) -> Iterator[Batch]:
        is_sample = window.is_sample
        while not reading.is_done:
            has_moved, error = reading.fetch_some(self._params.concurrency, one_page=is_sample)
            if is_sample:
                yield from self._batches(reading, window)
                yield Batch(_NO_ROWS, facts=self._facts(reading, window))
            if isinstance(error, PermanentError):
                raise error
            if reading.size > api_reading.BATCH_BYTES:
                yield from self._batches(reading, window)
            if has_moved and not reading.is_done:
                yield Batch(_NO_ROWS, checkpoint=checkpoint)
            if error:
                raise error
        yield from self._batches(reading, window)

    def _batches(self, reading: ApiRead, window: Window) -> Iterator[Batch]:
        gathered, rejected, tally = reading.gathered, reading.rejected, reading.tally
        reading.gathered, reading.rejected, reading.size = [], [], 0
        records = list(chain.from_iterable(each.records for each in gathered))
        tally.columns_found |= columns_in(records, self._params, tally.columns_found)
        inherited = self._inherited(gathered) if self._parents and records else None
        for start in range(0, len(records), _BATCH_ROWS):
            some = records[start : start + _BATCH_ROWS]
            rows = self._rows(some)
            if inherited is not None:
                own = inherited.slice(start, rows.num_rows)
                for field, values in zip(own.schema, own.columns, strict=True):
                    rows = with_column(rows, field, values)
            if window.since and self.applies_since:
                ranks = ranks_unless_new(rows, row_ranks(rows))
                tally.below_since += at_least(ranks, rank(window.since)[1]).false_count
            yield Batch(rows, fields=steady_fields(some, self._params))
        skipped, tally.repeats = tally.repeats, 0
        yield Batch(_NO_ROWS, rejected=rejected, skipped=skipped)

    def _rows(self, records: list[Any]) -> pa.RecordBatch:
        own = {"watermark": None} if self._by_parent else {}
        return batch_for(records, self._params.model_copy(update=own))

    def _inherited(self, gathered: list[Gathered]) -> pa.RecordBatch | None:
        """For each record, the columns that come from its parent."""
        added = {n: text for n, text in self._params.add_columns.items() if parent_fields(text)}
        names = [*added, *[NEVER_LOADED] * bool(self._params.watermark)]
        names += [WATERMARK] * self._by_parent
        if not (names and self._parents):
            return None
        values = []
        for each in gathered:
            fill, mark = self._fill(each.parent), self._parents.fields(each.parent)[1]
            own = [_added_value(fill, text) for text in added.values()]
            values.append([*own, is_new(each.parent) or None, mark])
        finders = {name: itemgetter(at) for at, name in enumerate(names)}
        owners = [at for at, each in enumerate(gathered) for _ in each.records]
        return batch_of(values, flatten=False, hidden=finders).select(names).take(owners)

    def _check_whole(self, tally: Tally, window: Window) -> None:
        if 0 < tally.longest_in_doubt >= max(tally.longest, window.memory.get("longest", 0)):
            raise endings.just_a_page(tally.longest_in_doubt)
        if tally.records and self._params.columns and not tally.columns_found:
            raise none_of_the_columns(self._params)

    def _facts(self, reading: ApiRead, window: Window) -> dict[str, Any]:
        tally, notes = reading.tally, []
        facts = {"pages": tally.pages, "records": redact_record(tally.records_path)}
        if self._parents:
            facts |= {
                "parents": reading.parents.count,
                "_parent": self._parents.facts(reading.parents),
            }
            if note := reading.parents.facts.get("note"):
                notes.append(f"In `parent`: {note}")
        elif tally.total is not None:
            facts["total"] = tally.total
        if tally.records and (unseen := sorted(self._params.columns.keys() - tally.columns_found)):
            notes.append(f"No record has a value for {', '.join(unseen)}: check `columns`.")
        if tally.below_since:
            notes.append(
                f"{tally.below_since:,} of the records are from before {window.since}. Does the "
                "API take the watermark as it is sent? Check watermark_param."
            )
        return facts | {"_longest": tally.longest, "note": " ".join(notes)}


def _added_value(fill: Placeholders, template: Any) -> Any:
    """Unlike a request, a column can do without a value."""
    values = [fill.fields[name] for name in parent_fields(template)]
    if template == f"{{{parent_fields(template)[0]}}}":
        return values[0]
    return None if None in values or "" in values else fill.in_json(template, strict=True)
