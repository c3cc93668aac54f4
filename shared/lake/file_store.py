"""A store other than the lake: its paths lie under a root, and reruns know what was read."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from posixpath import join
from typing import BinaryIO

from shared import usage
from shared.lake.base import File, Lake, missing
from shared.lake.markers import mark_own, marked_once_written, remove_markers
from shared.lake.paths import check_names


class FileStore(Lake):
    def __init__(
        self, inner: Lake, label: str, root: str = "", has_containers: bool = False
    ) -> None:
        """`label` and a path make an address. `root` is a folder of `inner`."""
        self._inner, self.root, self.label = inner, root, label
        self.has_containers, self.renames_keep_time = has_containers, inner.renames_keep_time
        self.writes_in_place = inner.writes_in_place
        self.address = join(inner.address, root) if root else inner.address

    def stat(self, path: str) -> File | None:
        file = self._inner.stat(self._full(path)) if path else None
        if path and file is None:
            usage.note_absent(self.label + path)
        return file and replace(file, path=path)

    def list(self, folder: str, pattern: str = "") -> Iterator[File]:
        start = len(self.root) + bool(self.root)
        files = self._inner.list(self._full(folder), pattern and self._full(pattern))
        return (replace(file, path=file.path[start:]) for file in files)

    def names(self, folder: str) -> Sequence[str] | None:
        return self._inner.names(self._full(folder))

    def settles_in(self, file: File) -> float:
        return self._inner.settles_in(replace(file, path=join(self.root, file.path)))

    def hides_writer(self, file: File) -> bool:
        return self._inner.hides_writer(replace(file, path=join(self.root, file.path)))

    def has_resumed(self, file: File) -> bool:
        return self._inner.has_resumed(replace(file, path=join(self.root, file.path)))

    def note_written(self, file: File, checksum: int) -> None:
        self._inner.note_written(replace(file, path=self._full(file.path)), checksum)

    def was_overwritten(self, file: File) -> bool:
        return self._inner.was_overwritten(replace(file, path=self._full(file.path)))

    def check_spelling(self, path: str) -> None:
        self._inner.check_spelling(self._full(path))

    def open(self, path: str, version: str | None = None) -> BinaryIO:
        if (file := self.stat(path)) is None:
            raise missing(path, self.label)
        usage.note_file(self.label + path, file.version)
        return self._inner.open(self._full(path), version or file.version)

    def create(self, path: str, replaces: str | None = None) -> AbstractContextManager[BinaryIO]:
        usage.note_made(self.label + path)
        return marked_once_written(self, path, self._inner.create(self._of_file(path), replaces))

    def delete(self, path: str, version: str | None = None) -> None:
        self._inner.delete(self._of_file(path), version)
        usage.note_removed(self.label + path)
        remove_markers(self, path)

    def remove_folder(self, path: str) -> None:
        self._inner.remove_folder(self._of_file(path))

    def rename(self, file: File, path: str) -> bool:
        inner = replace(file, path=self._full(file.path))
        if is_moved := self._inner.rename(inner, self._of_file(path)):
            usage.note_made(self.label + path)
            usage.note_removed(self.label + file.path)
            mark_own(self, path)
            remove_markers(self, file.path)
        return is_moved

    def _full(self, path: str) -> str:
        return "/".join(filter(None, [self.root, *check_names(path)]))

    def _of_file(self, path: str) -> str:
        if not path:
            raise missing("with an empty name", self.label)
        return self._full(path)
