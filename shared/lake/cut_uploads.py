"""Whether an upload has stalled or broken off, going by the file's size and its end."""

from contextlib import suppress
from functools import lru_cache
from pathlib import PurePosixPath

from shared import settings, usage
from shared.endings import FORMATS, is_packed
from shared.errors import ConflictError, PermanentError
from shared.lake.base import File, Lake
from shared.lake.cut_lines import ends_whole, is_plainly_cut, is_prose
from shared.lake.format_ends import lacks_its_end
from shared.lake.markers import DONE, is_marked

SETTING = "CSV_LAST_LINE_BREAK"

_BUFFER_BYTES = 4096  # Programs' buffers are multiples of this.
_UPLOAD_BLOCKS = (32_768, 261_120)  # Most tools send multiples of the first, OpenSSH the second.
_END_BYTES = 65536

_AT_A_BLOCK = "It stops just where a block of an upload does."
_NO_END = f"{_AT_A_BLOCK} It lacks the end that its format has."
_IN_A_LINE = "It seems to have broken off in the middle of a line."
_NO_LINE_BREAK = (
    "It has no line break at its end, so its upload may have stalled in the middle of a line. If "
    f"its sender ends whole files so, add the setting {SETTING}=optional."
)


def check_is_whole(lake: Lake, file: File, read_as: str | None = None) -> None:
    """For whoever takes a file's rows or bytes, as a listing can afford only the recent files."""
    if sign := sign_of_a_cut(lake, file, read_as):
        raise PermanentError(f"{sign} Otherwise, run again once all of it has been sent.")


def sign_of_a_cut(lake: Lake, file: File, read_as: str | None = None) -> str | None:
    """The sign and its remedy. `read_as` is the file's format, where its name may not tell."""
    if not (file.size and (lake.hides_writer(file) or lake.writes_in_place)):
        return None
    ending = PurePosixPath(file.path).suffix.lower()
    kind = ending[1:] if is_packed(file.path) else read_as or FORMATS.get(ending, ending[1:])
    with usage.tracked(None):  # The step has only looked at it.
        sign = (_sign_on_disk if lake.writes_in_place else _sign)(lake, file, kind)
    if sign == _NO_LINE_BREAK and (settings.get(SETTING) or "").lower() == "optional":
        return None
    if not sign or is_marked(lake, file):
        return None
    return (
        f"{sign} If it is whole, put an empty file {PurePosixPath(file.path).name}{DONE} beside it."
    )


@lru_cache(maxsize=100_000)  # Each run lists the day's files again.
def _sign(lake: Lake, file: File, kind: str) -> str | None:
    if any(file.size % block == 0 for block in _UPLOAD_BLOCKS):
        if kind in ("csv", "txt", "jsonl"):
            return _AT_A_BLOCK
        with lake.open(file.path, file.version) as stream:
            return _NO_END if lacks_its_end(stream, file.size, kind) else None
    if kind not in ("csv", "txt"):
        return None
    if (end := _open_end(lake, file)) is None:
        return None
    if file.size % _BUFFER_BYTES == 0 or (is_whole := ends_whole(end)) is False:
        return _IN_A_LINE
    return None if is_whole or (kind == "txt" and is_prose(end)) else _NO_LINE_BREAK


def _sign_on_disk(lake: Lake, file: File, kind: str) -> str | None:
    """People type files there, so a missing line break is no sign."""
    with suppress(PermanentError, ConflictError):  # Its reader will say so, for this file alone.
        if kind == "csv" and is_plainly_cut(_open_end(lake, file) or b""):
            return _IN_A_LINE
    return None


def _open_end(lake: Lake, file: File) -> bytes | None:
    """Its last bytes, unless they end a line."""
    with lake.open(file.path, file.version) as stream:
        stream.seek(max(file.size - _END_BYTES, 0))
        end = stream.read().replace(b"\0", b"")  # The zeros are UTF-16's.
    return None if end.endswith((b"\n", b"\r", b"\x1a")) else end
