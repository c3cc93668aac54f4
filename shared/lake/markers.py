"""Marker files, by which a sender says that a file is finished.

An empty NAME.done vouches for NAME anywhere. In the folders of the setting, every file needs one.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from posixpath import basename, dirname, join
from typing import BinaryIO, NamedTuple

from shared import settings, usage
from shared.endings import unpacked_name
from shared.errors import ConflictError, UsageError
from shared.lake.base import File, Lake
from shared.lake.paths import check_names, check_path, matches
from shared.lake.store_settings import store_settings

SETTING = "MARKER_FILES"
DONE = ".done"

_ENTRY = re.compile(
    r"(?:lake:|files:(?P<store>[^/]+)/)(?:(?P<folder>[^{}]+)/)?"
    r"(?P<before>[^/{}*?]*)(?:\{(?P<field>name|stem)\}(?P<after>[^/{}*?]*))?"
)

Stat = Callable[[str], File | None]


class MarkerRule(NamedTuple):
    label: str
    """Its store's, as an address begins."""
    folder: str
    before: str
    field: str
    """What a marker's name has of its file's. Empty if it is a whole folder's marker."""
    after: str

    def names_marker(self, name: str) -> bool:
        if not self.field:
            return name == self.before
        return name.startswith(self.before) and name[len(self.before) :].endswith(self.after)

    def markers_of(self, path: str) -> list[str]:
        """The nearest first. Spark puts a job's marker above the folders of its partitions."""
        folder = dirname(path)
        if self.field:
            own = basename(path) if self.field == "name" else unpacked_name(path).stem
            return [join(folder, self.before + own + self.after)]
        is_top = not folder or not matches(self.folder, dirname(folder))
        return [join(folder, self.before), *([] if is_top else self.markers_of(folder))]


def rules() -> tuple[MarkerRule, ...]:
    """UsageError for a mistake, since a folder that was meant to wait must not load."""
    return _parsed(settings.get(SETTING) or "")


@lru_cache(maxsize=1)
def _parsed(text: str) -> tuple[MarkerRule, ...]:
    return tuple(_rule(entry.strip()) for entry in text.split(",") if entry.strip())


def _rule(entry: str) -> MarkerRule:
    found = _ENTRY.fullmatch(entry)
    try:
        if not found or not (found["before"] or found["after"]) or re.search(r"[ ;]\w+:", entry):
            raise UsageError(
                "Write a folder's address and its markers' name, such as lake:raw/in/{name}.done, "
                "files:bank/out/{stem}.ok or lake:raw/spark/_SUCCESS, with commas between them."
            )
        store, folder, *name = found.groups("")
        (check_names if store else check_path)(folder)
        label = f"files:{store_settings(store).name}/" if store else "lake:"
    except UsageError as error:
        raise UsageError(f"The setting {SETTING} is wrong at {entry!r}. {error}") from None
    return MarkerRule(label, folder, *name)


def rules_for(lake: Lake, path: str) -> list[MarkerRule]:
    """Those of the innermost folder that has any."""
    label = getattr(lake, "label", "lake:")
    found = [r for r in rules() if r.label == label and matches(r.folder, dirname(path))]
    depths = [len(check_names(rule.folder)) for rule in found]
    return [rule for rule, depth in zip(found, depths, strict=True) if depth == max(depths)]


def is_marker(lake: Lake, file: File, source: str = "") -> bool:
    """One whose name or ending `source` spells out is an ordinary file."""
    name = basename(file.path)
    endings = [r.after or name for r in rules_for(lake, file.path) if r.names_marker(name)]
    endings += [DONE] * (name.endswith(DONE) and not file.size)
    return bool(endings) and not source.endswith(tuple(endings))


def is_set_marker(lake: Lake, file: File, source: str = "") -> bool:
    """For a factory, which takes every file unless the setting says otherwise."""
    return bool(rules_for(lake, file.path)) and is_marker(lake, file, source)


def needs_marker(lake: Lake, file: File) -> bool:
    return bool(rules_for(lake, file.path)) and not is_marker(lake, file)


def is_marked(lake: Lake, file: File, stat: Stat | None = None) -> bool:
    """A marker that is older than the file is an earlier upload's."""
    stat = stat or lake.stat
    for rule in rules_for(lake, file.path):
        marker = next(filter(None, map(stat, rule.markers_of(file.path))), None)
        if marker and marker.modified >= file.modified:
            return True
    marker = stat(file.path + DONE)
    return bool(marker and not marker.size and marker.modified >= file.modified)


def lack_of_marker(lake: Lake, file: File) -> str | None:
    if not needs_marker(lake, file) or is_marked(lake, file):
        return None
    paths = [path for rule in rules_for(lake, file.path) for path in rule.markers_of(file.path)]
    if old := next(filter(lake.stat, paths), None):
        return f"Its marker {old} is older than it is, and the setting {SETTING} needs a newer one."
    return f"It has no marker {paths[0]}, which the setting {SETTING} asks for."


@contextmanager
def marked_once_written(
    lake: Lake, path: str, creating: AbstractContextManager[BinaryIO]
) -> Iterator[BinaryIO]:
    with creating as stream:
        yield stream
    mark_own(lake, path)


def mark_own(lake: Lake, path: str) -> None:
    """What a run has written. The folder's own kind of marker might vouch for other files too."""
    file = lake.stat(path) if usage.is_in_a_step() and rules_for(lake, path) else None
    if file and needs_marker(lake, file):
        with lake.create(path + DONE):
            pass


def remove_markers(lake: Lake, path: str) -> None:
    """Those of a file that has gone, unless other files may share them."""
    if not (found := rules_for(lake, path)) or path.endswith(DONE):
        return
    own = {rule.markers_of(path)[0] for rule in found if rule.field == "name"} | {path + DONE}
    for marker in filter(None, map(lake.stat, own)):
        if is_marker(lake, marker) and not lake.stat(path):  # It may be the next upload's.
            with suppress(ConflictError):
                lake.delete(marker.path, marker.version)
