"""The files that a reload or a correction has replaced. Their successors repeat their rows."""

from collections.abc import Iterable

from pydantic import BaseModel

from shared.data.digests import fingerprint
from shared.documents import Documents
from shared.errors import PermanentError
from shared.lake import Lake


class ReplacedFile(BaseModel):
    moved_to: str


_replaced = Documents("replaced-file", ReplacedFile)


def note(store: Lake, path: str, moved_to: str) -> None:
    _replaced.update(fingerprint(store.address, path), lambda _: ReplacedFile(moved_to=moved_to))


def refuse_to_append_after(store: Lake, gone: Iterable[str]) -> None:
    """`gone` are the loaded files that have left the source."""
    for path in gone:
        if found := _replaced.get(fingerprint(store.address, path)):
            raise PermanentError(
                f"{path} was loaded, and the copy that wrote it has since replaced it and moved it "
                f"to {found.moved_to}. Its rows would be added twice. Run this copy once with "
                "reload=true, or with changed_files=new to add the new files regardless."
            )
