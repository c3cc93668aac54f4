"""Reading files with a dataset's `compression`, within the usual limits."""

import bz2
import gzip
import io
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from posixpath import basename, dirname, join, normpath
from typing import IO, Any

from shared.adf.copying.spec import ARCHIVES, COMPRESSIONS, FileFormat
from shared.disk import damage_as
from shared.errors import PermanentError
from shared.formats import packed

_BLOCK_BYTES = 1024 * 1024


def unpacked_files(
    stream: IO[bytes], size: int, compression: str, only: str | None = None
) -> Iterator[tuple[str | None, IO[bytes]]]:
    """Each file that it holds, as a seekable stream, with its name if it is in an archive."""
    if not compression:
        yield None, stream
        return
    limit = packed.UnpackingLimit(size)
    with _damage(compression):
        for name, blocks in _contents(stream, compression, size):
            if only not in (None, name):
                continue
            with tempfile.TemporaryFile() as file:
                for block in blocks():
                    limit.use(len(block))
                    file.write(block)
                file.seek(0)
                yield name, file
            if only:
                return


def member_names(stream: IO[bytes], size: int, compression: str) -> list[str]:
    with _damage(compression):
        return [str(name) for name, _ in _contents(stream, compression, size)]


def holds_rows(member: str | None) -> bool:
    """macOS packs each file's attributes beside it, as ._NAME."""
    return not basename(member or "").startswith("._")


def unpacked_path(relative: str, member: str | None, file_format: FileFormat) -> str:
    """Where a file's content goes, below the sink's folder."""
    if member is not None:
        return join(relative if file_format.keeps_archive_name else dirname(relative), member)
    ending = COMPRESSIONS.get(file_format.compression, "")
    return relative[: -len(ending)] if ending and relative.lower().endswith(ending) else relative


def _contents(
    stream: IO[bytes], compression: str, size: int
) -> Iterator[tuple[str | None, Callable[[], Iterator[bytes]]]]:
    if compression == "zipdeflate":
        with packed.open_zip(stream, packed.UnpackingLimit(size)) as archive:
            for member in packed.members(archive):
                yield (
                    member.filename,
                    partial(_blocks, partial(packed.open_member, archive, member)),
                )
    elif compression in ARCHIVES:
        with tarfile.open(fileobj=stream, mode="r:gz" if compression == "targzip" else "r:") as tar:
            for entry in (each for each in tar if each.isfile() or each.islnk()):
                yield normpath(entry.name), partial(_blocks, partial(tar.extractfile, entry))
            _check_end(tar)
    elif compression == "deflate":
        yield None, partial(_inflated, stream)
    else:
        opener = gzip.open if compression == "gzip" else bz2.open
        yield None, partial(_blocks, partial(opener, stream))


def _check_end(tar: Any) -> None:
    """`tarfile` takes a header that is missing or damaged for the end, which is a zeroed block."""
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise EOFError("it ends too soon")
    tar.fileobj.seek(0, io.SEEK_END)  # Only there does gzip check its checksum.


def _blocks(open_stream: Callable[[], Any]) -> Iterator[bytes]:
    with open_stream() as stream:
        yield from iter(partial(stream.read, _BLOCK_BYTES), b"")


def _inflated(stream: IO[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof:
        data = inflater.unconsumed_tail or stream.read(_BLOCK_BYTES)
        if not (block := inflater.decompress(data, _BLOCK_BYTES)) and not data:
            raise EOFError("it ends too soon")
        yield block


def _damage(compression: str) -> AbstractContextManager[None]:
    message = f"It is not {compression}, as its dataset says, or is cut short ({{why}})."
    return damage_as(PermanentError, message, EOFError, zlib.error, tarfile.TarError)
