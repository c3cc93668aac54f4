"""The store and the path behind an address that holds files."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from shared import stores
from shared.copy.addresses import Address
from shared.errors import UsageError
from shared.lake import File, Lake, check_path, fixed_part
from shared.lake.file_store import FileStore
from shared.lake.paths import check_names
from shared.rest.placeholders import Placeholders


class Place(NamedTuple):
    lake: Lake
    path: str
    """A file, a folder or a pattern, with no slash at either end. "" is a store's root."""
    address_of: Callable[[str], str]
    """The address of a path in the store."""

    @property
    def address(self) -> str:
        return self.address_of(self.path)

    @property
    def name(self) -> str:
        return self.name_of(self.path)

    def name_of(self, path: str) -> str:
        """In messages and in the ledger: its path in the lake, and elsewhere its address."""
        return self.address_of(path).removeprefix("lake:")


def locate(address: Address, placeholders: Placeholders) -> Place:
    return place_of(address, placeholders.in_names(address.path))


def locate_source(address: Address, placeholders: Placeholders) -> Place:
    """As `locate`, but a field may also spell a name that we would have escaped: `5% off.csv`."""
    place = locate(address, placeholders)
    literal = placeholders.in_names(address.path, literal=True)
    if literal == placeholders.in_names(address.path):
        return place
    fixed = fixed_part(place.path)
    exists = place.lake.stat(fixed) or place.lake.names(fixed) is not None
    return place if exists else place_of(address, literal)


def place_of(address: Address, path: str) -> Place:
    """`path`, which has no placeholders, in the store of `address`."""
    if address.kind == "lake":
        check_path(path)
        return Place(stores.lake(), path, "lake:{}".format)
    if address.kind == "files":
        check_names(path)
        store = stores.file_store(address.name)
    elif address.kind == "local":
        slashes = address.path[: -len(address.path.lstrip("/")) or None]  # `in_names` strips them.
        full = Path(os.path.normpath(slashes + path))
        # Whoever names one file at the command line has finished it.
        store, path = _disk(full.anchor, os.path.isfile(full)), "/".join(full.parts[1:])  # noqa: PTH113
    else:
        raise UsageError(f"{address} holds no files. Write lake:PATH or files:NAME/PATH.")
    return Place(store, path, store.label.__add__)


def noted_file(noted: str) -> File | None:
    """The file as it is now, by the name under which `usage` noted it."""
    lake, path = noted_place(noted)
    return lake.stat(path)


def noted_place(noted: str) -> tuple[Lake, str]:
    if noted.startswith("files:"):
        name, _, path = noted.removeprefix("files:").partition("/")
        return stores.file_store(name), path
    if anchor := Path(noted).anchor:
        return _disk(anchor, False), "/".join(Path(noted).parts[1:])
    return stores.lake(), noted


@cache
def _disk(anchor: str, at_once: bool) -> FileStore:
    from shared.lake.folder import Folder

    folder = Folder(Path(anchor), 0 if at_once else None, stores.NOTES_OF_STEPS)
    return FileStore(folder, Path(anchor).as_posix())
