"""Requests to an SFTP server, whose refusals say little."""

import stat
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from posixpath import basename, dirname, join
from typing import Any

from paramiko.sftp import CMD_CLOSE, CMD_STATUS

from shared.disk import draft_name
from shared.lake.base import File
from shared.lake.ssh import is_refusal


def version_of(found: Any) -> str:
    return f"{found.st_mtime or 0:x}-{found.st_size or 0:x}"


def file_of(path: str, found: Any) -> File | None:
    if stat.S_IFMT(found.st_mode or 0) not in (0, stat.S_IFREG):
        return None
    modified = datetime.fromtimestamp(found.st_mtime or 0, UTC)
    return File(path, found.st_size or 0, version_of(found), modified)


def stat_file(client: Any, remote: str, path: str) -> File | None:
    with suppress(FileNotFoundError):
        return file_of(path, client.stat(remote))
    return None


def exists(client: Any, remote: str) -> bool:
    with suppress(FileNotFoundError):
        return bool(client.stat(remote))
    return False


def entries_of(client: Any, folder: str) -> Sequence[Any] | None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(client.stat(folder).st_mode or 0):
            # The names come from the server, and must not lead elsewhere.
            return [
                each
                for each in client.listdir_attr(folder)
                if basename(each.filename) == each.filename
            ]
    return None


def make_folders(client: Any, folder: str) -> None:
    if not exists(client, folder):
        make_folders(client, dirname(folder))
        try:
            client.mkdir(folder)
        except OSError:
            if entries_of(client, folder) is None:  # Else another writer has just made it.
                raise


def is_allowed(client: Any, request: Any, *arguments: Any) -> bool:
    """Make a request that a server may well refuse."""
    try:
        request(*arguments)
    except OSError as error:
        if not is_refusal(client, error):
            raise
        return False
    return True


def pipelined(client: Any, requests: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Send all the requests, then give their responses: one round trip, not one for each.

    paramiko's own pipelining drops a failed write's error, and waits for ever after a failed read.
    """
    responses = _Responses()
    numbers = [client._async_request(responses, *request) for request in requests]
    while len(responses) < len(numbers):
        client._read_response()
    for kind, message in map(responses.__getitem__, numbers):
        if kind == CMD_STATUS:
            client._convert_status(message)
    return [responses[number][1] for number in numbers]


class _Responses(dict[int, tuple[int, Any]]):
    def _async_response(self, kind: int, message: Any, number: int) -> None:
        self[number] = kind, message


def close_checked(client: Any, handle: Any) -> None:
    """paramiko drops an error on closing, which is when some servers first store the file."""
    handle._closed = True
    pipelined(client, [(CMD_CLOSE, handle.handle)])


def replace_file(client: Any, draft: str, target: str) -> None:
    """In one step where the server has OpenSSH's extension. Else the name is empty for a moment."""
    if is_allowed(client, client.posix_rename, draft, target):
        return
    client.rename(target, aside := join(dirname(target), draft_name()))
    try:
        client.rename(draft, target)
    except OSError:
        client.rename(aside, target)
        raise
    client.remove(aside)
