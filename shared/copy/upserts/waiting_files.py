"""The new files of an upsert that failed. Once corrected, they go before any that came since."""

from pydantic import BaseModel

from shared.copy.files.loaded_files import LoadedFile, files_in, next_place
from shared.copy.model import Copy, WaitingFile, Window
from shared.copy.opening import Opened
from shared.documents import MAX_CHARACTERS, Documents


class _Waiting(BaseModel):
    files: dict[str, WaitingFile]


_waiting = Documents("copy-waiting", _Waiting)


def still_waiting(copy: Copy, stream: str, window: Window) -> dict[str, WaitingFile]:
    """By path. It forgets those loaded since, and those whose earlier files must load again."""
    if not (_applies(copy) and (stored := _waiting.get(stream))):
        return {}
    loaded = files_in(window.memory)
    end = next_place(loaded)
    files = {
        path: file
        for path, file in stored.files.items()
        if file.place <= end
        if path not in loaded or _is_yet_to_load(file, loaded[path])
    }
    if files != stored.files:
        _waiting.update(stream, lambda _: _Waiting(files=files) if files else None)
    return files


def _is_yet_to_load(file: WaitingFile, old: LoadedFile) -> bool:
    """It has come in the place of a loaded file, or is that file with more lines."""
    return old.place < file.place and (old.has_left or old.modified < file.modified)


def keep_places(opened: Opened) -> None:
    if not _applies(opened.copy_):
        return
    stream, window, plan = opened.stream.id, opened.window, opened.plan
    # A reload's window has no loaded files, but they stay loaded if it fails.
    loaded = files_in(opened.state.memory) | files_in(window.memory)
    turn = max((file.turn for file in window.waiting.values()), default=0) + 1
    place = next_place(loaded)
    files = dict(window.waiting)
    for part in plan.parts:
        seen = WaitingFile(turn=turn, place=place, modified=part.spec["modified"])
        if (path := part.spec["path"]) not in loaded or loaded[path].has_left:
            files.setdefault(path, seen)
        elif part.spec["skip"] and (path not in files or files[path].modified != seen.modified):
            files[path] = seen  # Its added lines came with these files.
    waiting = _Waiting(files=files)
    if files != window.waiting and len(waiting.model_dump_json()) <= MAX_CHARACTERS:
        _waiting.update(stream, lambda _: waiting)


def _applies(copy: Copy) -> bool:
    params = copy.params
    is_upsert = params.write_mode == "upsert" and params.source_address.holds_files
    return is_upsert and not (params.watermark or copy.extension)
