"""Finding the files that a source names, once their writers have finished them."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count
from typing import NamedTuple

from shared import usage
from shared.errors import ConflictError, NotFoundError, TransientError, naming
from shared.lake.base import File, Lake, is_recent, missing
from shared.lake.cut_uploads import check_is_whole, sign_of_a_cut
from shared.lake.file_store import FileStore
from shared.lake.markers import Stat, is_marked, is_marker, lack_of_marker, needs_marker
from shared.lake.paths import fixed_part, matches
from shared.lake.temporary import final_path

LONGEST_SLEEP_SECONDS = 5  # Longer waits belong on durable timers.
LISTED = "listed:"  # Before a source, among the files that a step has read.
TOO_MANY = "*"  # In place of the names in such a listing.


class Found(NamedTuple):
    files: list[File]
    passed_over: list[File]
    """The other files in the source's folder, apart from clutter and markers."""
    markers: list[File]
    resumed: list[str]
    """The paths of the `files` whose upload went on after a run had taken them."""


def find(lake: Lake, source: str) -> Iterator[File]:
    """The files that `source` names, in name order. TransientError while one is being written."""
    files = survey(lake, source).files
    for file in files:
        with naming(file.path):
            check_is_whole(lake, file)
    if not isinstance(lake, FileStore):
        note_listing(source, files)
    elif usage.is_own_step():
        note_listing(lake.label + source, files)
    return iter(files)


def note_listing(
    source: str,
    files: list[File],
    others: Iterable[str] = (),
    markers: Iterable[File] = (),
    *,
    by_version: bool = False,
) -> None:
    """Let a rerun tell whether a file has come to `source` since. `others` are no news either.

    `by_version` is for a step that leaves some of `files` unread: a change to one is news too.
    """
    names = [*(file.path + file.version * by_version for file in files), *others]
    names += sorted(file.path + file.version for file in markers)  # Each is one upload's.
    seen = " ".join(map(usage.short_mark, names))
    usage.note_file(LISTED + source, seen if len(files) <= usage.MOST_FILES else TOO_MANY)


def was_listed(noted: str) -> Callable[[File], bool]:
    seen = set(noted.split())
    return lambda file: (
        not seen.isdisjoint(map(usage.short_mark, [file.path, file.path + file.version]))
    )


def has_new_file(lake: Lake, source: str, noted: str) -> bool:
    is_known = was_listed(noted)
    return any(
        final_path(source, file.path) and matches(source, file.path)
        for file in listed_for(lake, source)
        if not (is_known(file) or is_marker(lake, file, source))
    )


def listed_for(lake: Lake, source: str) -> Iterable[File]:
    named = lake.stat(source)
    return [named] if named else lake.list(fixed_part(source), source)


def survey(lake: Lake, source: str, wanted: Callable[[str], bool] = bool) -> Found:
    """As `find`, for the wanted paths, and with the files that are left out."""
    lake.check_spelling(fixed_part(source))

    def final_of(file: File) -> str | None:
        return None if is_marker(lake, file, source) else final_path(source, file.path)

    def awaited_as(file: File) -> str | None:
        final = final_of(file)
        return final if final and matches(source, final) and wanted(final) else None

    listings = (list(listed_for(lake, source)) for _ in count())
    files, others, resumed = once_finished(lake, listings, awaited_as)
    markers = [file for file in others if is_marker(lake, file, source)]
    return Found(files, list(filter(final_of, others)), markers, resumed)


def once_finished(
    lake: Lake, listings: Iterator[list[File]], awaited_as: Callable[[File], str | None]
) -> tuple[list[File], list[File], list[str]]:
    """The last listing's finished files, its other files, and the paths of those that resumed.

    `awaited_as` gives the path that a wanted file will have when it is finished.
    """
    deadline = time.monotonic() + LONGEST_SLEEP_SECONDS
    awaited: set[str] | None = None
    ready: set[File] = set()  # Each is asked about once, as that may download it.
    while True:
        listed = next(listings)
        stat, is_first = _stat_among(lake, listed), awaited is None
        finals = {f: final for f in listed if f not in ready and (final := awaited_as(f))}
        waits = {
            file: lake.settles_in(file) if final != file.path else finishes_in(lake, file, stat)
            for file, final in finals.items()
        }
        # Only the files of the first listing are waited for, or a busy folder would never load.
        awaited = awaited or set(finals.values())
        unfinished = {f: wait for f, wait in waits.items() if wait and finals[f] in awaited}
        ready |= {file for file, wait in waits.items() if not wait and finals[file] == file.path}
        if unfinished:
            _pause(lake, unfinished, deadline)
        # A folder's last file may have landed after it was listed, and just before its marker.
        elif not (is_first and any(needs_marker(lake, file) for file in ready)):
            files = [file for file in listed if file in ready]
            resumed = [file.path for file in files if lake.has_resumed(file)]
            return files, [file for file in listed if file not in ready], resumed


def _stat_among(lake: Lake, listed: list[File]) -> Stat:
    known = {file.path: file for file in listed}
    return cache(lambda path: known.get(path) or lake.stat(path))


def finishes_in(lake: Lake, file: File, stat: Stat | None = None) -> float:
    """0 if the file is finished. Else the seconds for which it must yet stay unchanged, or
    infinity if time alone won't finish it."""
    if needs_marker(lake, file):
        is_done = is_marked(lake, file, stat)
        return lake.settles_in(replace(file, whole=not file.locked)) if is_done else math.inf
    if (wait := lake.settles_in(file)) or not (is_recent(file) and lake.hides_writer(file)):
        return wait
    try:
        return math.inf if sign_of_a_cut(lake, file) else 0
    except (ConflictError, NotFoundError):  # It has changed since it was listed.
        return math.inf


def finished(lake: Lake, path: str) -> File:
    """One file, once it is finished: for a step that starts long after the listing."""
    deadline = time.monotonic() + LONGEST_SLEEP_SECONDS
    while file := lake.stat(path):
        if not (wait := finishes_in(lake, file)):
            return file
        _pause(lake, {file: wait}, deadline)
    raise missing(path)


def _pause(lake: Lake, waits: dict[File, float], deadline: float) -> None:
    file, wait = max(waits.items(), key=lambda each: each[1])
    if time.monotonic() + wait <= deadline:
        time.sleep(wait)
        return
    others = f" (with {len(waits) - 1:,} more)" if len(waits) > 1 else ""
    message = (
        f"{file.path} is still being written{others}. Let the program that has it finish, or "
        "close it, then run again."
    )
    if math.isfinite(wait):
        raise TransientError(message, wait)
    with suppress(ConflictError, NotFoundError):
        cut = lake.hides_writer(file) and sign_of_a_cut(lake, file)
        message += f" {lack_of_marker(lake, file) or cut or ''}"
    raise TransientError(message.rstrip())
