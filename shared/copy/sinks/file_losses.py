"""What an incremental copy does when every file that it has appended has gone.

They may have been lost, or taken by their reader. Unless a step is known to have taken them, it
fails until the operator answers, as for an emptied table.
"""

from collections.abc import Callable

from pydantic import BaseModel

from shared.copy import streams
from shared.copy.model import Copy
from shared.copy.sinks.file_delivery import files_of
from shared.copy.sinks.file_names import FileNames
from shared.copy.stream_state import StreamState
from shared.copy.streams import Stream
from shared.data.digests import fingerprint
from shared.documents import Documents
from shared.errors import PermanentError


class _Outbox(BaseModel):
    """A target whose files are taken away on purpose."""

    target: str


_outboxes = Documents("outbox", _Outbox)


def must_refill(
    copy: Copy, key: str, stream: Stream, state: StreamState, was_taken: Callable[[str], bool]
) -> bool:
    """`was_taken` says whether a step has moved or deleted the file at a path."""
    params, name = copy.params, fingerprint(copy.pipeline, copy.params.target)
    is_incremental = params.watermark or params.source_address.holds_files
    if not (is_incremental and params.write_mode == "append" and state.filled) or copy.extension:
        return False
    if params.reload or (stream.request and stream.request.id != state.request):
        return False
    if _outboxes.get(name) or not (gone := _files_if_all_gone(copy, stream)):
        return False
    if stream.answer == "refill":
        return True
    if stream.answer is None and not any(map(was_taken, gone)):
        streams.register(key, stream)  # Its step may have been renamed.
        command = f"lakefeed watermark {copy.pipeline}"
        raise PermanentError(
            f"The files that earlier loads added to {params.target} have all gone. To load "
            f"everything again, run `{command} --refill`. If they are moved on or deleted on "
            f"purpose, run `{command} --keep`, which is remembered."
        )
    _outboxes.update(name, lambda _: _Outbox(target=params.target))
    return False


def _files_if_all_gone(copy: Copy, stream: Stream) -> list[str]:
    lake = FileNames(copy).place.lake
    paths = (file.path for file in files_of(stream.id) if file.draft)
    if (first := next(paths, None)) is None or lake.stat(first):
        return []
    rest = list(paths)[::-1]  # Retention leaves the newest.
    return [] if any(map(lake.stat, rest)) else [*rest, first]
