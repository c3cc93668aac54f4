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

from shared.lake.base import File, is_recent
from shared.lake.sftp_requests import entries_of, file_of, is_allowed, stat_file

_SET_ASIDE = re.compile(r"\._[0-9a-f]{8}\.(?P<version>[0-9a-f]+-[0-9a-f]+)\.(?P<name>.+)\.part")


def is_set_aside(name: str) -> bool:
    return bool(_SET_ASIDE.fullmatch(name))


def set_aside(client: Any, remote: str, file: File) -> bool:
    """False if the server refuses."""
    hidden = f"._{secrets.token_hex(4)}.{file.version}.{basename(remote)}.part"
    return is_allowed(client, client.rename, remote, join(dirname(remote), hidden))


def hard_link(client: Any, source: str, target: str) -> bool:
    """False if the server lacks OpenSSH's extension, for which paramiko has no method."""
    return is_allowed(client, client._request, CMD_EXTENDED, "hardlink@openssh.com", source, target)


def reviewed_entries(client: Any, folder: str) -> Sequence[Any]:
    """A folder's entries, once each file that was set aside is back, removed or left out."""
    entries = entries_of(client, folder) or []
    if any([_put_back_or_remove(client, folder, entry) for entry in entries]):  # noqa: C419
        entries = entries_of(client, folder) or []
    return [entry for entry in entries if not is_set_aside(entry.filename)]


def _put_back_or_remove(client: Any, folder: str, entry: Any) -> bool:
    """Whether it is back."""
    was = _SET_ASIDE.fullmatch(entry.filename)
    if not was or not (file := file_of(entry.filename, entry)):
        return False
    hidden, original = join(folder, entry.filename), join(folder, was["name"])
    has_changed = file.version != was["version"]
    if has_changed and not stat_file(client, original, was["name"]):
        return is_allowed(client, client.rename, hidden, original)
    if has_changed or not is_recent(file):  # A later upload would have overwritten it.
        is_allowed(client, client.remove, hidden)
    return False
