"""The digest by which a file is known: of a stored one, or as it is read or written."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import IO, Any

from shared.data.text import unpacked
from shared.lake import File, Lake
from shared.lake.ranges import RangeReader

_BLOCK_BYTES = 4_000_000


def digest_of_file(lake: Lake, file: File, size: int | None = None) -> str:
    """Of its first `size` bytes, or of all."""
    [digest] = digests_of_starts(lake, file, [file.size if size is None else size])
    return digest


def digests_of_starts(
    lake: Lake, file: File, sizes: Sequence[int], *, unpack: bool = False
) -> Iterator[str]:
    digest, done = hashlib.sha256(), 0
    with (
        lake.open(file.path, file.version) as stored,
        unpacked(stored) if unpack else nullcontext(stored) as stream,
    ):
        for size in sizes:
            while block := stream.read(min(size - done, _BLOCK_BYTES)):
                digest.update(block)
                done += len(block)
            yield digest.hexdigest()


class DigestingReader(RangeReader):
    """Digests a file as it is read, so that it is fetched only once."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        super().__init__(size)
        self._stream, self._hash, self._done = stream, hashlib.sha256(), 0

    def read_range(self, start: int, length: int) -> bytes:
        self._stream.seek(start)
        data = self._stream.read(length)
        if start <= self._done < start + len(data):
            self._hash.update(memoryview(data)[self._done - start :])
            self._done = start + len(data)
        return data

    def digest(self) -> str:
        while self.read_range(self._done, _BLOCK_BYTES):
            pass
        return self._hash.hexdigest()


class DigestingWriter(io.RawIOBase):
    def __init__(self, out: IO[bytes]) -> None:
        self._out, self.hash = out, hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return self._out.write(data)
