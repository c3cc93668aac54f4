"""Telling that a file on an SFTP server was overwritten with the same size and time.

Only its bytes can. Their checksum is noted when it is first read, and later listings compare a few
files with that. One that differs has its new checksum added to its version.
"""

import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import replace
from posixpath import dirname
from typing import BinaryIO

from shared.lake.base import File
from shared.lake.paths import matches
from shared.lake.versions import Notes

MOST_FILES, MOST_BYTES = 20, 32 * 1024 * 1024
"""What a listing reads again. Of a larger file, only the start is compared."""
_MOST_OVERWRITTEN = 50  # In one folder's note.


def size_and_time(version: str) -> str:
    """The part of a version that the server knows."""
    return version.partition("+")[0]


class SftpVersions:
    def __init__(self, notes: Notes | None, address: str) -> None:
        self._notes, self._address = notes, address

    def known(self, files: list[File]) -> list[File]:
        """With the versions that comparing them last gave."""
        versions: dict[str, str] = {}
        for folder in {dirname(file.path) for file in files}:
            versions |= self._overwritten(folder)
        return [
            replace(file, version=versions[file.path])
            if size_and_time(versions.get(file.path, "")) == file.version
            else file
            for file in files
        ]

    def first_checksum(self, file: File) -> int | None:
        version, _, checksum = self._get(file.path).partition(" ")
        return int(checksum) if version == size_and_time(file.version) else None

    def remember(self, file: File, checksum: int) -> None:
        if self.first_checksum(file) is None:
            self._put(file.path, f"{size_and_time(file.version)} {checksum}")

    def has_changed(self, file: File, stream: BinaryIO) -> bool:
        """If so, `known` gives it another version from now on."""
        checksum, version = zlib.crc32(stream.read(MOST_BYTES)), size_and_time(file.version)
        if checksum != self.first_checksum(file):
            version += f"+{checksum:08x}"
        if version != file.version:
            others = self._overwritten(folder := dirname(file.path))
            others.pop(file.path, None)
            latest = [*others.items(), (file.path, version)][-_MOST_OVERWRITTEN:]
            self._put(f"{folder}/", json.dumps(dict(latest)))
        return version != file.version

    def _overwritten(self, folder: str) -> dict[str, str]:
        return dict(json.loads(self._get(f"{folder}/") or "{}"))

    def _get(self, path: str) -> str:
        return (self._notes and self._notes.get(f"{self._address}/{path}")) or ""

    def _put(self, path: str, text: str) -> None:
        if self._notes:
            self._notes.put(f"{self._address}/{path}", text)


def worth_comparing(files: Iterable[File], pattern: str) -> set[str]:
    """The likeliest to be overwritten: those with no date or number in their names, then by age."""

    def likelihood(file: File) -> tuple[bool, float, str]:
        return (
            not re.search(r"\d", file.path.rpartition("/")[2]),
            file.modified.timestamp(),
            file.path,
        )

    chosen, left = set[str](), MOST_BYTES
    for file in sorted(files, key=likelihood, reverse=True):
        size = min(file.size, MOST_BYTES)
        if len(chosen) < MOST_FILES and size <= left and matches(pattern, file.path):
            chosen.add(file.path)
            left -= size
    return chosen
