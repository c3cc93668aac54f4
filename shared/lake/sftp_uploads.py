"""Taking a file off an SFTP server, which can't tell whether its upload has only stalled.

The rest of that upload would go into a file with no name. So a recent file is not removed, but set
aside under a hidden name that holds its version. If it changes there, it is put back.
"""

import re
import secrets
from collections.abc import Sequence
from posixpath import basename, dirname, join
from typing import Any

from paramiko.sftp import CMD_EXTENDED

from shared.errors import PermanentError
from shared.lake.base import LONGEST_STALL_SECONDS, File, is_recent
from shared.lake.ranges import starts_with
from shared.lake.sftp_requests import entries_of, file_of, is_allowed, stat_file
from shared.lake.versions import Notes

_SET_ASIDE = re.compile(
    r"\._[0-9a-f]{8}\.(?P<version>[0-9a-f]+-(?P<size>[0-9a-f]+))\.(?P<name>.+)\.part"
)


def is_set_aside(name: str) -> bool:
    return bool(_SET_ASIDE.fullmatch(name))


def hard_link(client: Any, source: str, target: str) -> bool:
    """False if the server lacks OpenSSH's extension, for which paramiko has no method."""
    return is_allowed(client, client._request, CMD_EXTENDED, "hardlink@openssh.com", source, target)


class SetAsideFiles:
    """A path's note is the hidden name of its last file, or the time of one that was put back."""

    def __init__(self, notes: Notes, address: str) -> None:
        self._notes, self._address = notes, address

    def add(self, client: Any, remote: str, file: File) -> bool:
        """False if the server refuses."""
        hidden = f"._{secrets.token_hex(4)}.{file.version}.{basename(remote)}.part"
        self._notes.put(self._key(remote), hidden)
        return is_allowed(client, client.rename, remote, join(dirname(remote), hidden))

    def other_entries(self, client: Any, folder: str) -> Sequence[Any]:
        """A folder's entries, once each file that was set aside is back, removed or left out."""
        entries = entries_of(client, folder) or []
        if any([self._put_back_or_remove(client, folder, entry) for entry in entries]):  # noqa: C419
            entries = entries_of(client, folder) or []
        return [entry for entry in entries if not is_set_aside(entry.filename)]

    def has_resumed(self, client: Any, remote: str, file: File) -> bool:
        note = self._notes.get(self._key(remote)) or ""
        if not (was := _SET_ASIDE.fullmatch(note)):
            return (
                bool(note) and abs(file.modified.timestamp() - float(note)) < LONGEST_STALL_SECONDS
            )
        hidden = stat_file(client, path := join(dirname(remote), note), path)
        if not hidden or hidden.size <= int(was["size"], 16):
            return False
        with client.open(hidden.path, "rb") as earlier, client.open(remote, "rb") as later:
            if not starts_with(later, earlier):
                raise PermanentError(
                    f"An earlier upload of {file.path} went on after a run had taken it, and is "
                    f"in {note} beside it. Move {file.path} away, run again to load the rest, and "
                    "then put it back."
                )
        # It has been sent again whole.
        self._notes.put(self._key(remote), str(file.modified.timestamp()))
        is_allowed(client, client.remove, hidden.path)
        return True

    def _put_back_or_remove(self, client: Any, folder: str, entry: Any) -> bool:
        """Whether it is back."""
        was = _SET_ASIDE.fullmatch(entry.filename)
        if not was or not (file := file_of(entry.filename, entry)):
            return False
        hidden, original = join(folder, entry.filename), join(folder, was["name"])
        has_changed = file.version != was["version"]
        if has_changed and not stat_file(client, original, was["name"]):
            self._notes.put(self._key(original), str(file.modified.timestamp()))
            return is_allowed(client, client.rename, hidden, original)
        if file.size <= int(was["size"], 16) and (has_changed or not is_recent(file)):
            is_allowed(client, client.remove, hidden)
        return False

    def _key(self, remote: str) -> str:
        return f"{self._address}/{remote}/set aside"
