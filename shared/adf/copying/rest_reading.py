"""A REST source's pages, as rows."""

import time
from collections.abc import Iterator

from shared.adf.copying.file_reading import document_batches
from shared.adf.copying.mapping import Mapper
from shared.adf.copying.rule_pager import RulePager
from shared.adf.copying.spec import CopyPlan
from shared.adf.declarations import delay_of
from shared.copy.model import Batch

_EDITORS_INTERVAL = 0.01  # ADF's editor writes it into every source, so it is not waited for.


def read_pages(plan: CopyPlan, resume: bytes | None) -> Iterator[Batch]:
    request, sink, translator = plan.source.request, plan.sink.format, plan.translator
    assert request
    pager = RulePager(request, translator.collection_reference, resume)
    is_as_it_came = bool(sink and sink.type == "Json" and sink.file_pattern != "arrayOfObjects")
    is_as_it_came &= not (
        translator.mappings or translator.collection_reference or plan.source.additional_columns
    )
    for document, note in iter(pager.next_page, None):
        where = {"page": pager.state.pages}
        is_split = isinstance(document, list) and not is_as_it_came
        yield from document_batches(iter(document if is_split else [document]), Mapper(plan), where)
        facts = {"note": note} if note else {}
        checkpoint = pager.checkpoint if pager.goes_on else None
        yield Batch(Mapper(plan).documents([]), where, facts=facts, checkpoint=checkpoint)
        if pager.goes_on and (seconds := delay_of(request.request_interval)) > _EDITORS_INTERVAL:
            time.sleep(seconds)
