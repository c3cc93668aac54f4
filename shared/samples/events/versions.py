"""One version of a file: a private copy of it, and a hash of each of its elements."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise
from typing import IO, Any

import msgspec

from shared import stores
from shared.batching import batched
from shared.copy.files.loaded_files import Content
from shared.data.json_values import Number, has_minus_zero, to_json
from shared.disk import disk_errors
from shared.endings import is_lines_name
from shared.lake import File, finished
from shared.lake.cut_uploads import check_is_whole

HASH_BYTES = 12

ReadElements = Callable[[IO[bytes], str], Iterator[Any]]
"""Given a file's bytes and its path."""

_in_key_order = msgspec.json.Encoder(order="sorted")
# Three searches that each start with a literal are much quicker than one with alternatives.
_LONG_FORMS = [
    re.compile(form + rb"[,\]}\n]") for form in (rb"\.\d*0", rb"e[-+]?\d+", rb"E[-+]?\d+")
]
_MOST_ZEROS = 400  # More than any float has.


@dataclass(frozen=True)
class FileVersion:
    file: File
    hashes: list[bytes]
    elements: Callable[[], Iterator[Any]]
    """Reads them again, from the first."""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.hashes)

    @property
    def content(self) -> Content:
        return Content(self.file, len(self.hashes), self._fingerprints)

    def _fingerprints(self, counts: Sequence[int]) -> Iterator[str]:
        digest = blake2b(digest_size=16)
        for start, stop in pairwise([0, *counts]):
            digest.update(b"".join(self.hashes[start:stop]))
            yield digest.hexdigest()


@contextmanager
def open_version(path: str, read: ReadElements) -> Iterator[FileVersion]:
    """It reads from a copy, so a load that has begun can end whatever happens to the file."""
    file = finished(stores.lake(), path)
    check_is_whole(stores.lake(), file, "jsonl" if is_lines_name(path) else "json")
    with tempfile.TemporaryFile() as copy:
        with stores.lake().open(path, file.version) as stream, disk_errors(f"copy {path}"):
            shutil.copyfileobj(stream, copy)
            copy.flush()

        def elements() -> Iterator[Any]:
            with open(copy.fileno(), "rb", closefd=False) as view:
                view.seek(0)
                yield from read(view, path)

        yield FileVersion(file, hashes_of(elements()), elements)


def fingerprint_of(hashes: Iterable[bytes]) -> str:
    return blake2b(b"".join(hashes), digest_size=16).hexdigest()


def hashes_of(elements: Iterable[Any]) -> list[bytes]:
    """Equal for elements that differ only in layout, order of keys, or the form of a number."""
    hashes: list[bytes] = []
    for batch in batched(elements, 500):
        text = _in_key_order.encode_lines(batch)
        if has_minus_zero(text) or any(form.search(text) for form in _LONG_FORMS):
            text = _in_key_order.encode_lines(map(_with_plain_numbers, batch))
        hashes += [blake2b(line, digest_size=HASH_BYTES).digest() for line in text.splitlines()]
    return hashes


def old_names(elements: Iterable[Any]) -> Sequence[str]:
    """As release 0.1 recorded them: a hash of the text, and for a repeat its occurrence number."""
    seen: Counter[str] = Counter()
    names = []
    for element in elements:
        digest = blake2b(_in_key_order.encode(element), digest_size=12).hexdigest()
        seen[digest] += 1
        names.append(digest if seen[digest] == 1 else f"{digest}:{seen[digest]}")
    return names


def _with_plain_numbers(value: Any) -> Any:
    if type(value) is dict:
        return {key: _with_plain_numbers(member) for key, member in value.items()}
    if type(value) is list:
        return list(map(_with_plain_numbers, value))
    return Number(_plain(to_json(value))) if type(value) is Number else value


def _plain(number: str) -> str:
    """With no exponent, no trailing zero after the point, and no sign on zero."""
    if "e" in number.lower():
        try:
            value = Decimal(number)
        except InvalidOperation:  # An exponent of twenty digits.
            return number
        if abs(value.adjusted()) > _MOST_ZEROS:
            return number
        number = f"{value:f}"
    if "." in number:
        number = number.rstrip("0").removesuffix(".")
    return "0" if number == "-0" else number
