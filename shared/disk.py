"""Local files that appear whole or not at all."""

import errno
import os
import re
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from shared.errors import PermanentError
from shared.retrying import retried

DRAFT_ABANDONED_AFTER_SECONDS = 24 * 3600
_DRAFT = re.compile(r"\._[0-9a-f]{32}\.part")
_WAITS_FOR_A_READER = 40 if os.name == "nt" else 0


@contextmanager
def whole_file(
    target: Path,
    drafts: Path,
    publish: Callable[[Path, Path], object] = Path.replace,
    *,
    sync: bool = True,
) -> Iterator[BinaryIO]:
    """Write a draft in `drafts`, on the same disk, and `publish(draft, target)` on a clean exit.

    Without `sync` it is quicker, but the file may not outlast a power cut.
    """
    draft = drafts / draft_name()
    with disk_errors(f"write {target}"):
        drafts.mkdir(parents=True, exist_ok=True)
        try:
            with _new_file(draft) as descriptor:
                # A view that doesn't own the file, as a text wrapper closes what it wraps.
                with open(descriptor, "wb", closefd=False) as stream:
                    yield stream
                if sync:
                    os.fsync(descriptor)
            target.parent.mkdir(parents=True, exist_ok=True)
            retry_while_open(lambda: publish(draft, target))
        finally:
            draft.unlink(missing_ok=True)


def draft_name() -> str:
    return f"._{uuid.uuid4().hex}.part"


def is_draft(name: str) -> bool:
    return bool(_DRAFT.fullmatch(name))


@contextmanager
def _new_file(path: Path) -> Iterator[int]:
    """On Linux it gets its name only at the end, so that even a killed process leaves nothing."""
    with ExitStack() as opened:
        try:
            unnamed = os.O_WRONLY | os.O_TMPFILE  # type: ignore[attr-defined, unused-ignore]
            descriptors = os.open("/proc/self/fd", os.O_RDONLY)
            opened.callback(os.close, descriptors)
            descriptor = os.open(path.parent, unnamed, 0o666)
            opened.callback(os.close, descriptor)
        except (AttributeError, OSError):
            descriptor = None
        if descriptor is None:
            yield opened.enter_context(path.open("xb", buffering=0)).fileno()
        else:
            yield descriptor
            os.link(str(descriptor), path, src_dir_fd=descriptors)


def folded(name: str) -> str:
    """Equal for names that are one file on a laptop, whose disk ignores letter case."""
    return unicodedata.normalize("NFC", name).casefold()


def retry_while_open(change: Callable[[], object]) -> None:
    """Windows can't replace or delete a file while anyone reads it, even a virus scanner."""
    retried(change, PermissionError, [0.05] * _WAITS_FOR_A_READER)


@contextmanager
def disk_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PermanentError(
            f"Can't {action}: {error.strerror or error}.{_remedy(error)}"
        ) from error


@contextmanager
def damage_as(fault: type[Exception], message: str, *kinds: type[Exception]) -> Iterator[None]:
    """`message` has {why}. A damaged file raises OSError too, but only a disk's has an errno."""
    try:
        yield
    except (OSError, *kinds) as error:  # type: ignore[misc]
        if getattr(error, "errno", None):
            raise
        raise fault(message.replace("{why}", str(error).rstrip("."))) from None


def _remedy(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return " Free some disk space, then run again."
    if isinstance(error, PermissionError):
        return " If it is open in Excel or another program, close it; else check its permissions."
    if error.errno == errno.EROFS:
        return " Choose a folder that can be written."
    if error.errno in (errno.ENOTDIR, errno.EISDIR, errno.EEXIST):
        return " A file and a folder can't share a name: move one of them."
    return ""
