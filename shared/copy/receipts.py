"""A stream's last commit, for the sinks that have no transaction.

To commit is to move one pointer in the table store, on the condition that it is still at the load
before. A sink may record work with it, which whoever comes next must finish.
"""

import base64
import uuid
from typing import Any, NamedTuple

from pydantic import BaseModel

from shared import stores
from shared.copy.model import Load, Receipt, Written
from shared.documents import Documents, retry_on_conflict
from shared.errors import ConflictError, NotFoundError

CONTAINER = "lakefeed-state"
_LONGEST_INLINE = 60_000


class _ReceiptBody(BaseModel):
    state: str
    written: Written
    work: dict[str, Any]


class _Pointer(BaseModel):
    load: str | None = None
    number: int = 0
    body: _ReceiptBody | None = None
    body_path: str | None = None
    is_finished: bool = True
    sweeps: int = 0
    """How often drafts were deleted. A commit that began before a sweep may have lost its own."""

    def is_at(self, load: Load) -> bool:
        return (self.load, self.number) == (load.id, load.number)

    def is_before(self, load: Load) -> bool:
        return (self.load, self.number) == (load.previous, load.number - 1)


class LastCommit(NamedTuple):
    receipt: Receipt
    number: int
    work: dict[str, Any]
    is_finished: bool


_pointers = Documents("copy-receipt", _Pointer)


def last(stream: str) -> LastCommit | None:
    def read() -> LastCommit | None:
        pointer = _pointer(stream)
        if pointer.load is None:
            return None
        body = pointer.body or _body_in_lake(stream, pointer)
        receipt = Receipt(pointer.load, base64.b64decode(body.state), body.written)
        return LastCommit(receipt, pointer.number, body.work, pointer.is_finished)

    return retry_on_conflict(read)


def check_is_next(load: Load) -> int:
    """ConflictError unless this load is the next to commit. Gives the `sweeps` for `record`."""
    if not (pointer := _pointer(load.stream)).is_before(load):
        raise _overtaken()
    return pointer.sweeps


def record(
    load: Load, state: bytes, written: Written, sweeps: int, work: dict[str, Any] | None = None
) -> None:
    """Commit the load, unless a duplicate of its activity has. `work` is yet to be finished."""
    body = _ReceiptBody(state=base64.b64encode(state).decode(), written=written, work=work or {})
    new = _Pointer(load=load.id, number=load.number, is_finished=not work, sweeps=sweeps)
    if len(text := body.model_dump_json()) <= _LONGEST_INLINE:
        new.body = body
    else:
        new.body_path = draft_path(load)
        with stores.lake().create(new.body_path) as file:
            file.write(text.encode())

    def move(old: _Pointer | None) -> _Pointer:
        old = old or _Pointer()
        if old.is_at(load):
            return old
        if not old.is_before(load) or old.sweeps != sweeps:
            raise _overtaken()
        return new

    _pointers.update(load.stream, move)


def is_unfinished(stream: str, number: int) -> bool:
    pointer = _pointer(stream)
    return pointer.number == number and not pointer.is_finished


def note_finished(stream: str, number: int) -> None:
    def finish(old: _Pointer | None) -> _Pointer | None:
        return old.model_copy(update={"is_finished": True}) if old and old.number == number else old

    _pointers.update(stream, finish)


def draft_path(load: Load) -> str:
    """A new lake file that outlives the load's folder for as long as its commit needs it."""
    return f"{CONTAINER}/{load.stream}/{load.number}-{load.id}-{uuid.uuid4().hex}"


def sweep(load: Load) -> None:
    """Delete the drafts of this load and of earlier ones, unless the last commit needs them."""
    lake = stores.lake()
    files = [file.path for file in lake.list(f"{CONTAINER}/{load.stream}")]
    pointer = _pointer(load.stream)

    def is_spent(path: str) -> bool:
        number, owner, _ = path.rpartition("/")[2].split("-")
        return path != pointer.body_path and (owner == load.id or int(number) <= pointer.number)

    def count(old: _Pointer | None) -> _Pointer:
        old = old or _Pointer()
        return old.model_copy(update={"sweeps": old.sweeps + 1})

    if any(map(is_spent, files)):
        pointer = _pointers.update(load.stream, count) or pointer
        for path in filter(is_spent, files if pointer.is_finished else []):
            lake.delete(path)


def forget(stream: str) -> None:
    """The stream's next load is its first again."""
    _pointers.update(stream, lambda old: old and _Pointer(sweeps=old.sweeps))


def _pointer(stream: str) -> _Pointer:
    return _pointers.get(stream) or _Pointer()


def _body_in_lake(stream: str, pointer: _Pointer) -> _ReceiptBody:
    try:
        with stores.lake().open(pointer.body_path or "") as file:
            return _ReceiptBody.model_validate_json(file.read())
    except NotFoundError:
        if _pointer(stream).body_path != pointer.body_path:
            raise _overtaken() from None
        raise NotFoundError(
            f"{pointer.body_path} is gone. It says what this copy has loaded, so restore it."
        ) from None


def _overtaken() -> ConflictError:
    return ConflictError("Another activity has committed or cleared a load of this stream.")
