"""Which files a copy, a move or a delete takes, and where each goes."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from posixpath import basename, dirname, join
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from shared import settings, usage
from shared.copy.addresses import check_allowed, parse_address
from shared.copy.files.file_stores import Place, locate, locate_source
from shared.copy.files.listing import own_output, refuse_if_taken_again
from shared.copy.files.source_files import FileOrder, FileSource, Listing, ready_files
from shared.copy.whole_files.binary import ending
from shared.errors import UsageError
from shared.lake import File, Lake, fixed_part, matches
from shared.lake.finding import finishes_in, listed_for, note_listing
from shared.lake.markers import is_marker
from shared.lake.paths import has_wildcard
from shared.lake.temporary import final_path
from shared.parameters import Date
from shared.rest.placeholders import Placeholders


class FileWork(BaseModel):
    """Its addresses still have their placeholders."""

    action: Literal["copy", "move", "delete"]
    source: str
    target: str | None = None
    archive: str | None = None
    run_id: str
    run_date: Date
    fields: dict[str, Any] = {}
    allow_empty: bool = False
    file_order: FileOrder | None = None
    overwrite: bool = False
    recursive: bool = False
    reload: bool = False
    concurrency: int = 4

    @property
    def placeholders(self) -> Placeholders:
        return Placeholders(self.run_id, self.run_date, self.fields)

    def source_place(self) -> Place:
        return locate_source(parse_address(self.source), self.placeholders)

    def place(self, address: str | None) -> Place:
        return locate(parse_address(address or ""), self.placeholders)


class FileTask(NamedTuple):
    file: File
    target: str = ""
    archive: str = ""


class FilePlan(BaseModel):
    tasks: list[FileTask]
    note: str | None = None
    unwanted: list[str] = []
    markers: list[File] = []
    resumed: list[str] = []

    def leave(self, is_left: Callable[[File], bool], why: str) -> None:
        kept = [task for task in self.tasks if not is_left(task.file)]
        if left := len(self.tasks) - len(kept):
            self.tasks, self.note = kept, f"{self.note or ''} Files left {why}: {left:,}.".strip()


def find_files(
    source: str,
    *,
    file_order: FileOrder | None = None,
    allow_empty: bool = False,
    placeholders: Placeholders | None = None,
) -> list[dict[str, Any]]:
    """The finished files at any address: the name, path, address, size and modified of each."""
    check_allowed(address := parse_address(source))
    place = locate_source(address, placeholders or Placeholders("", settings.today()))
    files = _ready(place, allow_empty, file_order).files
    if usage.is_own_step():
        note_listing(place.name, files)
    return [
        {
            "name": basename(file.path),
            "path": file.path,
            "address": place.address_of(file.path),
            "size": file.size,
            "modified": file.modified.isoformat(),
        }
        for file in files
    ]


def with_listed_address(
    parameters: dict[str, Any], row: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A step's parameters and fields. The source `{address}` is a listed file's whole address."""
    fields = dict(row)
    if parameters.get("source") != "{address}" or "address" not in fields:
        return parameters, fields
    names = str(fields["address"]).split("/")
    for index, name in enumerate(names):
        if index and re.search(r"[{}*?]", name):  # As a field, it is no placeholder or pattern.
            fields[f"address_{index}"], names[index] = name, f"{{address_{index}}}"
    return parameters | {"source": "/".join(names)}, fields


def plan_files(work: FileWork) -> FilePlan:
    source = work.source_place()
    if work.action == "delete":
        return _plan_delete(work, source)
    outputs = [each for each in (work.target, work.archive) if each]
    is_output = own_output(source, outputs, work.placeholders)
    listing = _ready(source, work.allow_empty, work.file_order, is_output)
    files = listing.files
    is_one = bool(files) and files[0].path == source.path
    base = dirname(source.path) if is_one else fixed_part(source.path)
    names = [file.path[len(base) :].lstrip("/") for file in files]
    columns = [_targets(work, source, names, is_one)]
    if work.archive:
        columns.append([join(work.place(work.archive).path, name) for name in names])
    for address, paths in zip(outputs, columns, strict=True):
        refuse_if_taken_again(source, is_output, work.place(address), paths)
    tasks = [FileTask(*each) for each in zip(files, *columns, strict=True)]
    return FilePlan(
        tasks=tasks,
        note=listing.note,
        unwanted=listing.unwanted,
        markers=listing.markers,
        resumed=listing.resumed,
    )


def _ready(
    place: Place,
    allow_empty: bool,
    order: FileOrder | None,
    ignored: Callable[[str], bool] = lambda _: False,
) -> Listing:
    source = FileSource.model_construct(source=place.path, allow_empty=allow_empty)
    return ready_files(
        source, bool, order, lake=place.lake, ignored=ignored, address_of=place.address_of
    )


def _targets(work: FileWork, source: Place, names: list[str], is_one: bool) -> list[str]:
    target = work.place(work.target)
    is_same_name = is_one and basename(target.path) == basename(source.path)
    is_file = not str(work.target).endswith("/") and bool(
        ending(target.path) or is_same_name or target.lake.stat(target.path)
    )
    if is_file and len(names) > 1:
        raise UsageError(
            f"{source.address} has {len(names):,} files, but {target.address} is one file. "
            "End the target with / to make it a folder."
        )
    return [target.path if is_file else join(target.path, name) for name in names]


def _plan_delete(work: FileWork, source: Place) -> FilePlan:
    lake, pattern = source.lake, source.path
    _refuse_everything(work, source)
    if "**" in pattern.split("/") and not work.recursive:
        raise UsageError(f"{source.address} reaches into sub-folders. Set recursive, or remove **.")
    depth = pattern.count("/") + (not has_wildcard(pattern))

    def is_reached(path: str) -> bool:
        return work.recursive or path.count("/") <= depth

    ready = set(_ready(source, work.allow_empty, None, lambda path: not is_reached(path)).files)
    # A listing leaves out clutter such as _SUCCESS, which must go too.
    found = [file for file in listed_for(lake, pattern) if matches(pattern, file.path)]
    files = [f for f in found if is_reached(f.path) and (f in ready or _may_go(lake, f, pattern))]
    note = None if found else f"No file matches {source.address}."
    if deeper := sum(not is_reached(file.path) for file in found):
        note = f"Files left in sub-folders: {deeper:,}. Set recursive to delete those too."
    return FilePlan(tasks=[FileTask(file) for file in files], note=note)


def _may_go(lake: Lake, file: File, pattern: str) -> bool:
    """Of what the listing has left out. A data file among those has only just landed."""
    is_data = final_path(pattern, file.path) == file.path
    wait = finishes_in(lake, file) if is_data else lake.settles_in(file)
    return not wait or is_marker(lake, file)


def _refuse_everything(work: FileWork, source: Place) -> None:
    names = source.path.split("/")
    while names and re.fullmatch(r"[*?.]*", names[-1]):
        names.pop()
    kind = parse_address(work.source).kind
    has_containers = kind == "lake" or getattr(source.lake, "has_containers", False)
    is_home = kind == "local" and Path(source.address_of("/".join(names))) == Path.home()
    if len(names) <= has_containers or is_home:
        raise UsageError(
            f"{source.address} is a whole container or store, which delete refuses. Name a folder "
            "in it, or a pattern such as *.csv."
        )
