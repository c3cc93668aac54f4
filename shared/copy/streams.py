"""The register of streams: which one a copy is, and what an operator has asked of it.

It is in the table store. It only names streams, notices one whose source has changed, and holds a
copy of the watermark to show.
"""

import posixpath
import uuid
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from shared import settings, sql
from shared.copy.addresses import parse_address
from shared.copy.model import Copy, Source
from shared.copy.sql_addresses import database_and_table
from shared.copy.stream_state import StreamState
from shared.data.digests import fingerprint
from shared.documents import Documents
from shared.errors import PermanentError
from shared.sql.names import split_name, table_address
from shared.sql.pool import pooled


class MoveRequest(BaseModel):
    id: str
    value: str | None
    """None starts the stream afresh."""


class Stream(BaseModel):
    id: str
    identity: str
    step: str
    source: str
    target: str
    section: str | None = None
    """The sheet, or the path of the records, that it reads of each file."""
    members: str | None = None
    column: str | None = None
    mode: str | None = None
    """How its last load wrote, by which an operator is told what a reset will do."""
    watermark: str | None = None
    loaded: datetime | None = None
    request: MoveRequest | None = None
    accepts_change: bool = False
    answer: Literal["keep", "refill"] | None = None
    """For the next load, if it finds its table emptied and can't tell why."""
    fell_to: str | None = None
    """How far below the watermark its source's numbers were found, until that is answered."""
    ends: list[str] = []
    """The source and the target, the same for all the addresses that lead to them."""
    alias: str | None = None
    """Its identity by `ends`, where `identity` is by the addresses as they are written."""


class _Known(BaseModel):
    stream: str


_register = Documents("stream", Stream)
_by_content = Documents("stream-content", _Known)


def find_stream(copy: Copy, source: Source, resolved: list[str]) -> tuple[str, Stream]:
    """Its key in the register, and the stream.

    One source going to one target is one stream, even if its step or pipeline is renamed.
    `resolved` is from `resolved_ends`.
    """
    params = copy.params
    ends, shown = _written_ends(copy), [copy.with_fields(each) for each in _addresses(copy)]
    section = (params.sheet or params.records) if params.source_address.holds_files else None
    key = f"{copy.pipeline}/{fingerprint(copy.step, ends, source.variant)}"
    identity = fingerprint(ends, source.variant, source.identity, params.watermark)
    alike = str(source.identity).casefold() if params.sheet else source.identity  # As Excel has it.
    alias = fingerprint(resolved, source.variant, alike, params.watermark)
    known = _by_content.get(identity) or (_by_content.get(alias) if alias != identity else None)
    old = _register.get(key)
    new = Stream(
        id=known.stream if known else alias,
        identity=identity,
        alias=alias,
        ends=resolved,
        step=copy.step,
        source=shown[0],
        target=shown[1],
        section=section,
        members=params.members,
        column=params.watermark,
        mode=params.write_mode,
    )
    if old is None:
        return key, new
    if old.identity == identity or old.accepts_change:
        now = new.model_dump(
            include={"identity", "alias", "ends", "section", "members", "column", "mode"}
        )
        return key, old.model_copy(update=now)
    if (
        old.watermark
        and params.watermark
        and not (known or params.reload or params.mode == "replace")
    ):
        raise PermanentError(
            f"The source's query, address or watermark column has changed since its last load, so "
            f"the watermark ({old.watermark}) may belong to another source. To load everything, "
            f"run `lakefeed watermark {copy.pipeline} --reset`. If it is the same source, keep the "
            f"watermark with `lakefeed watermark {copy.pipeline} --keep`."
        )
    choices = (section, old.section), (params.members, old.members)
    is_other_section = any(this and last and this != last for this, last in choices)
    return key, new if known or is_other_section else new.model_copy(update={"id": old.id})


def note_commit(key: str, stream: Stream, state: StreamState) -> None:
    def change(old: Stream | None) -> Stream:
        waiting = old.request if old and old.request and old.request.id != state.request else None
        shown = {"watermark": state.delivered.watermark, "loaded": settings.now(), "fell_to": None}
        return stream.model_copy(
            update=shown | {"request": waiting, "accepts_change": bool(waiting), "answer": None}
        )

    _register.update(key, change)
    _by_content.update(stream.identity, lambda _: _Known(stream=stream.id))
    if stream.alias and stream.alias != stream.identity:
        _by_content.update(stream.alias, lambda old: old or _Known(stream=stream.id))


def streams_of(pipeline: str | None) -> dict[str, Stream]:
    """With None, those of every pipeline."""
    return dict(_register.scan("" if pipeline is None else f"{pipeline}/"))


def ask_to_move(key: str, value: str | None, request_id: str | None = None) -> None:
    """The next load starts from `value`, or with None afresh, and records that it has."""
    request = MoveRequest(id=request_id or uuid.uuid4().hex, value=value)
    asked = {"request": request, "accepts_change": True}
    _register.update(key, lambda old: old and old.model_copy(update=asked))


def pass_on(key: str, request: MoveRequest) -> None:
    """A request from before the stream was registered. One that it has by now is the later."""
    asked = {"request": request, "accepts_change": True}
    _register.update(
        key, lambda old: old if not old or old.request else old.model_copy(update=asked)
    )


def accept_change(key: str) -> None:
    """It also takes back a move or a reset that no load has carried out."""
    asked = {"accepts_change": True, "answer": "keep", "request": None}
    _register.update(key, lambda old: old and old.model_copy(update=asked))


def ask_to_refill(key: str) -> None:
    _register.update(key, lambda old: old and old.model_copy(update={"answer": "refill"}))


def note_fall(key: str, stream: Stream, number: str) -> None:
    _register.update(key, lambda old: (old or stream).model_copy(update={"fell_to": number}))


def register(key: str, stream: Stream) -> None:
    """Before its first commit under this key or in this mode, so that the operator can answer."""
    _register.update(key, lambda old: (old or stream).model_copy(update={"mode": stream.mode}))


def owner_of(copy: Copy, ends: list[str] | None = None) -> str:
    """Who made a table: the pipeline, which may alter it, and the stream, which may replace it."""
    return f"{copy.pipeline}/{fingerprint(*(ends or _written_ends(copy)))}"


def resolved_ends(copy: Copy) -> list[str]:
    """Only PostgreSQL itself can say whether `Orders` and `orders` are one table."""
    ends = _written_ends(copy)
    for at, text in enumerate(_addresses(copy)):
        if copy.extension or not text.startswith("sql:") or "{run_" in text:
            continue
        name, table = database_and_table(parse_address(text), copy.placeholders)
        if table and sql.server(name).dialect == "postgres":
            with (pooled if at else sql.connect)(name) as database:  # The sink goes on with it.
                table = database.quote(table)
        ends[at] = _one_spelling(table_address(name, table))
    return ends


def _addresses(copy: Copy) -> list[str]:
    """An API's query is part of its identity, so that another page size is no other stream."""
    source, target = copy.params.source, copy.params.target
    return [source.partition("?")[0] if source.startswith("api:") else source, target]


def _written_ends(copy: Copy) -> list[str]:
    return [
        copy.with_fields(address if copy.extension else _one_spelling(address))
        for address in _addresses(copy)
    ]


def _one_spelling(text: str) -> str:
    """`in/` is `in`, and `DW/dbo.Orders` is `dw/orders`. As two streams, they would load twice."""
    address = parse_address(text)
    name, path = address.name if "{" in address.name else address.name.lower(), address.path
    if address.holds_files:
        path = posixpath.normpath(path)
    elif address.kind == "sql" and path and "{" not in text:
        is_postgres = sql.server(address.name).dialect == "postgres"  # Its names differ by case.
        path = repr(split_name(path, "public") if is_postgres else split_name(path.lower()))
    return f"{address.kind}:{name}/{path}"
