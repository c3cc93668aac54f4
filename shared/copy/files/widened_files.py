"""Which Parquet files we have rewritten with wider types, so that a reader sees no new rows.

They are known by their digests. A note in the footer would survive another program's changes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from pydantic import BaseModel

from shared.copy.files.file_digests import DigestingWriter
from shared.documents import Documents


class WidenedFile(BaseModel):
    earlier: list[str]
    """The digests that it has had."""


_files = Documents("widened-file", WidenedFile)


def earlier(digest: str) -> list[str]:
    return found.earlier if (found := _files.get(digest)) else []


@contextmanager
def widening(digest: str, out: IO[bytes]) -> Iterator[IO[bytes]]:
    """`out`, for the wider form of the file with this digest. Leave it before publishing that."""
    yield cast(IO[bytes], writer := DigestingWriter(out))
    new = writer.hash.hexdigest()
    known = WidenedFile(earlier=sorted({digest, *earlier(digest), *earlier(new)}))
    _files.update(new, lambda _: known)
