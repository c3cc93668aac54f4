"""Writing files with a dataset's `compression`."""

import bz2
import io
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from posixpath import basename
from typing import IO, Any

from shared.adf.copying.spec import ARCHIVES, COMPRESSIONS

Fill = Callable[[IO[bytes]], object]
"""Writes one file's bytes."""


def packed_ending(compression: str) -> str:
    return (COMPRESSIONS | ARCHIVES).get(compression, "")


def write_packed(out: IO[bytes], compression: str, files: Iterable[tuple[str, Fill]]) -> None:
    """`files` are the names and contents. Only an archive takes more than one."""
    if compression == "zipdeflate":
        with zipfile.ZipFile(_Forward(out), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, fill in files:
                with archive.open(name, "w", force_zip64=True) as member:
                    fill(member)
    elif compression in ARCHIVES:
        _write_tar(out, files, is_gzipped=compression == "targzip")
    else:
        for _, fill in files:
            packer = _PACKERS[compression]() if compression else None
            with _Forward(out, packer.compress if packer else bytes) as stream:
                fill(stream)  # type: ignore[arg-type]
            out.write(packer.flush() if packer else b"")


def inner_name(path: str, compression: str) -> str:
    """The name of the one file in an archive."""
    return basename(path).removesuffix(packed_ending(compression))


_PACKERS: dict[str, Callable[[], Any]] = {
    "gzip": partial(zlib.compressobj, 4, wbits=16 + zlib.MAX_WBITS),
    "deflate": partial(zlib.compressobj, 4, wbits=-zlib.MAX_WBITS),
    "bzip2": bz2.BZ2Compressor,
}


class _Forward(io.RawIOBase):
    """Counts what it passes on. It can't seek, and closing it leaves `out` open."""

    def __init__(self, out: IO[bytes], change: Callable[[Any], bytes] = bytes) -> None:
        self._out, self._change, self._count = out, change, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._out.write(self._change(data))
        self._count += len(data)
        return len(data)

    def tell(self) -> int:
        return self._count


def _write_tar(out: IO[bytes], files: Iterable[tuple[str, Fill]], *, is_gzipped: bool) -> None:
    with tarfile.open(fileobj=out, mode="w|gz" if is_gzipped else "w|") as archive:
        for name, fill in files:
            with tempfile.TemporaryFile() as file:
                fill(file)
                about = tarfile.TarInfo(name)
                about.size = file.tell()
                file.seek(0)
                archive.addfile(about, file)


def copy_of(stream: IO[bytes]) -> Fill:
    return lambda out: shutil.copyfileobj(stream, out)
