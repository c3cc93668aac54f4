"""Addresses: where a source or a target is. Hosts and credentials come from settings alone."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from shared.errors import UsageError

AddressKind = Literal["lake", "files", "local", "sql", "table", "api"]
FORMS = "lake:PATH, files:NAME/PATH, sql:NAME/TABLE, table:NAME or api:NAME/PATH"

# Only the command line turns this on. Over HTTP, it would open the server's disk to the caller.
local_paths_allowed = False

_PREFIX = re.compile(r"([A-Za-z][A-Za-z0-9+]+):(.*)", re.DOTALL)


@dataclass(frozen=True)
class Address:
    kind: AddressKind
    name: str
    """The connection's name in the settings, or a table's. Empty for the lake and local files."""
    path: str
    """A file, folder or pattern; a SQL table; or a path under an API's URL."""

    @property
    def holds_files(self) -> bool:
        return self.kind in ("lake", "files", "local")

    def __str__(self) -> str:
        place = "/".join(filter(None, [self.name, self.path]))
        return place if self.kind == "local" else f"{self.kind}:{place}"


def parse_address(text: str) -> Address:
    """Placeholders stay as they are. A local path becomes absolute."""
    text = text.strip()
    if not text:
        raise UsageError(f"The address is empty. Write {FORMS}.")
    if "\0" in text:
        raise UsageError("The address holds a NUL character. Remove it.")
    if not (found := _PREFIX.fullmatch(text)):
        folder = "/" * text.endswith(("/", "\\"))
        # Path.expanduser would raise for a name that only starts with ~, such as ~sales.csv.
        path = os.path.expanduser(text)  # noqa: PTH111
        return Address("local", "", Path(path).absolute().as_posix() + folder)
    kind, rest = found[1].lower(), found[2].strip()
    if kind not in ("lake", "files", "sql", "table", "api") or rest.startswith("//"):
        raise UsageError(
            f"{kind}:… is not an address. Write {FORMS}; a host goes in the setting of that NAME."
        )
    if kind == "lake":
        address = Address("lake", "", rest.replace("\\", "/").lstrip("/"))
    else:
        name, _, path = rest.partition("/")
        address = Address(cast(AddressKind, kind), name.strip(), path)
    if not (address.name or kind == "lake") or not rest or (kind == "table" and address.path):
        raise UsageError(f"{text!r} is not an address. Write {FORMS}.")
    return address


def check_allowed(address: Address) -> None:
    if address.kind == "local" and not local_paths_allowed:
        raise UsageError(
            f"A plain path works only at the command line. Write {FORMS}; for a local folder, set "
            "FILES__<NAME>__URL to file:///FOLDER."
        )
