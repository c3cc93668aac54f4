"""The lake, the other file stores and the table store that the settings choose."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from shared import settings, usage
from shared.errors import UsageError
from shared.lake import Lake
from shared.lake.file_store import FileStore
from shared.lake.opening import account_of, folder_of, open_store
from shared.lake.store_settings import store_settings
from shared.storage_account import SETTING, Account, configured_account
from shared.tables import Change, Entity, TableStore

STATE_TABLE = "lakefeedstate"

# Only local/ turns this on. Under the Functions host, local disk would lose the data.
local_disk_allowed = False


def lake() -> Lake:
    usage.note_store("lake")
    return _lake(configured_account() or local_home(SETTING))


def file_store(name: str) -> FileStore:
    """The store `files:NAME`."""
    given = store_settings(name)
    usage.note_store(f"files:{given.name}")
    return open_store(given, _FileNotes(tables))


def tables() -> TableStore:
    return _tables(configured_account() or local_home(SETTING))


def account_tables(name: str) -> TableStore:
    """The tables of the storage account `files:NAME`. A local folder holds them in SQLite."""
    given = store_settings(name)
    usage.note_store(f"files:{given.name}")
    if given.kind not in ("azure", "file"):
        raise UsageError(f"{given.setting}__URL must be a storage account, to have tables.")
    if given.kind == "file":
        return _tables(folder_of(given))
    return _tables(account_of(given, given.parts.path.strip("/"))[0])


def local_home(unset: str) -> Path:
    """Where an embedded store lives when the setting `unset` names no real one."""
    if not local_disk_allowed:
        raise UsageError(f"The setting {unset} is missing. Add it to the app's settings.")
    return settings.home()


@dataclass(frozen=True)
class _FileNotes:
    """Where a folder keeps its files' checksums. `Documents` is a layer above the stores."""

    tables: Callable[[], TableStore]
    are_kept: Callable[[], bool] = lambda: True

    def get(self, key: str) -> str | None:
        entity = self.tables().get(STATE_TABLE, *self._keys(key)) if self.are_kept() else None
        return str(entity.values["text"]) if entity else None

    def put(self, key: str, text: str) -> None:
        if self.are_kept():
            entity = Entity(*self._keys(key), {"text": text})
            self.tables().commit(STATE_TABLE, [Change("put", entity)])

    def _keys(self, key: str) -> tuple[str, str]:
        return "local-file", hashlib.sha256(os.fsencode(key)).hexdigest()


# For a local path, whose preview needs no table store and leaves nothing behind.
NOTES_OF_STEPS = _FileNotes(tables, usage.is_in_a_step)


@cache
def _lake(place: Account | Path) -> Lake:
    if isinstance(place, Path):
        from shared.lake.folder_lake import FolderLake

        return FolderLake(place, _FileNotes(partial(_tables, place)))
    from shared.lake.azure import AzureLake

    return AzureLake(place)


@cache
def _tables(place: Account | Path) -> TableStore:
    if isinstance(place, Path):
        from shared.tables.sqlite import SqliteTables

        return SqliteTables(place / "tables.sqlite")
    from shared.tables.azure import AzureTables

    return AzureTables(place)
