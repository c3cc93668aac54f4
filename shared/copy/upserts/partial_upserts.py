"""An upsert that fails may have written some rows: beside a rejected one, or to Table Storage.

The target is then no longer what the stream remembers. So a row or a file that is changed back
must not be taken for one that is delivered already.
"""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from shared.copy.model import Copy, Load
from shared.copy.stream_state import StreamState
from shared.documents import Documents

if TYPE_CHECKING:
    from shared.copy.load_checks import CheckedLoad
    from shared.copy.opening import Opened


class _BegunUpsert(BaseModel):
    number: int
    files: list[str] | None
    """None is all of them, where a list would be too long to store."""


_begun = Documents("copy-begun", _BegunUpsert)
_MOST_CHARACTERS = 100_000


def overwritten_files(opened: "Opened", checked: "CheckedLoad") -> list[str]:
    """The loaded files whose rows this load changes: those rewritten, or in a reload all."""
    loaded = opened.state.memory.get("files", {})
    return [
        path
        for part, read in zip(opened.plan.parts, checked.reads, strict=True)
        if (path := part.spec.get("path", "")) in loaded and not part.spec["skip"]
        if not opened.window.only_new or read.facts.get("_digest") != loaded[path]["digest"]
    ]


def forget(state: StreamState, files: list[str]) -> None:
    """The next load writes every row that it reads, and reads these files whatever their bytes."""
    state.delivered = state.delivered.model_copy(update={"rows": []})
    if files:
        loaded = state.memory.get("files", {})
        unknown = {p: loaded[p] | {"digest": "", "version": "?"} for p in files if p in loaded}
        state.memory = state.memory | {"files": loaded | unknown}


def writes_as_it_goes(copy: Copy) -> bool:
    return copy.params.target_address.kind == "table" and not copy.extension


def note_begun(load: Load, files: list[str]) -> None:
    """Before the first write to a target that has no transaction."""

    def add(old: _BegunUpsert | None) -> _BegunUpsert:
        earlier = old.files if old and old.number == load.number else []
        paths = sorted({*(earlier or []), *files})
        fits = earlier is not None and sum(map(len, paths)) <= _MOST_CHARACTERS
        return _BegunUpsert(number=load.number, files=paths if fits else None)

    _begun.update(load.stream, add)


def forget_if_cut_off(state: StreamState, load: Load) -> None:
    """If a load has begun to write since the last one that committed."""
    if (begun := _begun.get(load.stream)) and begun.number == load.number:
        forget(state, list(state.memory.get("files", {})) if begun.files is None else begun.files)
