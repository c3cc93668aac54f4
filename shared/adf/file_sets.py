"""The files that a dataset and a source's `storeSettings` name, at run time."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from posixpath import join
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator

from shared import settings, stores
from shared.adf.expressions import as_text
from shared.adf.expressions.timestamps import read_timestamp
from shared.adf.options import AdfOptions, Text
from shared.adf.services import Service, as_setting_name
from shared.copy.addresses import Address
from shared.copy.files.file_stores import Place, place_of
from shared.data.text import decode
from shared.errors import NotFoundError, UsageError
from shared.lake import File, Lake, finished
from shared.lake.paths import check_names, has_wildcard
from shared.lake.store_settings import store_settings

_LONGEST_PATTERN = 1024

AdfTime = Annotated[datetime, BeforeValidator(lambda v: read_timestamp(as_text(v)).as_datetime())]


class ChosenFiles(NamedTuple):
    folder: Place
    """What the files' relative paths start from."""
    files: list[File]
    """In name order, or in that of `fileListPath`."""
    exists: bool = True
    """False if the named file or folder is absent."""

    def relative(self, file: File) -> str:
        return file.path[len(self.folder.path) :].lstrip("/")


class FileSet(AdfOptions):
    """What a step makes of `datasets.file_arguments`."""

    service: Service
    container: Text = ""
    folder_path: Text = ""
    file_name: Text = ""
    recursive: bool = True
    wildcard_folder_path: Text = ""
    wildcard_file_name: Text = ""
    prefix: Text = ""
    file_list_path: Text = ""
    modified_datetime_start: AdfTime | None = None
    modified_datetime_end: AdfTime | None = None
    list_after: Text = ""
    list_before: Text = ""

    @cached_property
    def folder(self) -> Place:
        """The dataset's folder. `.lake` is its store, and `.address` its Lakefeed address."""
        return self.place(self.container, self.folder_path)

    @property
    def item(self) -> Place:
        """The dataset's file, or else its folder."""
        return self.place(self.container, self.folder_path, self.file_name)

    @cached_property
    def root(self) -> Place:
        """The top of the store that the files are in, or their container in the lake."""
        names = _names(self.container, self.wildcard_folder_path or self.folder_path)
        place = self.place(*takewhile(lambda name: not has_wildcard(name), names))
        is_lake = place.address.startswith("lake:")
        return place._replace(path=place.path.partition("/")[0] if is_lake else "")

    @property
    def store(self) -> Lake:
        return self.root.lake

    def below(self, path: str) -> Place:
        """A path within the dataset's folder, which it can't leave."""
        names = check_names("/".join(_names(path)))
        return self.folder._replace(path=join(self.folder.path, *names))

    @property
    def item_path(self) -> str:
        return "/".join(_names(self.container, self.folder_path, self.file_name))

    def place(self, *parts: str) -> Place:
        """A path from the root of the linked service, where the first name is the container."""
        names, kind = _names(*parts), self.service.kind
        has_containers = kind in ("storage", "s3")
        if has_containers and not names:
            raise UsageError(f"The dataset names no container of {self.service.name}.")
        store = self.service.setting_name(names[0] if has_containers else "")
        if store is None:
            container = names.pop(0) if has_containers else self.service.name
            names = [container if kind == "storage" else _as_container(container), *names]
            return place_of(Address("lake", "", ""), "/".join(names))
        if has_containers:
            store, names = _within(store, names)
        return place_of(Address("files", store, ""), "/".join(names))

    def choose(self, *, must_exist: bool = True) -> ChosenFiles:
        """A wildcard or a prefix that matches nothing is no error. An absent file or folder is."""
        chosen = self._listed() if self.file_list_path else self._matching()
        if must_exist and not chosen.exists:
            raise NotFoundError(f"There is no file or folder {self.item.address}.")
        return chosen._replace(files=[f for f in chosen.files if self._is_in_range(chosen, f)])

    def is_in_time(self, file: File) -> bool:
        start, end = self.modified_datetime_start, self.modified_datetime_end
        return (not start or start <= file.modified) and (not end or file.modified < end)

    def _is_in_range(self, chosen: ChosenFiles, file: File) -> bool:
        name = chosen.relative(file).partition("/")[0]
        is_before = not self.list_before or name <= self.list_before
        return self.is_in_time(file) and name > self.list_after and is_before

    def _matching(self) -> ChosenFiles:
        if self.prefix:
            start, _, name = self.prefix.lstrip("/").rpartition("/")
            folder = self.place(self.container, start)
            files = folder.lake.list(folder.path)
            return ChosenFiles(
                folder, [f for f in files if f.path.startswith(join(folder.path, name))]
            )
        folders = _names(self.container, self.wildcard_folder_path or self.folder_path)
        *more, name = _names(self.wildcard_file_name or self.file_name) or [""]
        fixed = list(takewhile(lambda part: not has_wildcard(part), folders + more))
        patterns = (folders + more)[len(fixed) :]
        folder = self.place(*fixed)
        if not (patterns or has_wildcard(name) or self.wildcard_file_name):
            path = join(folder.path, name).rstrip("/")
            if file := folder.lake.stat(path):
                return ChosenFiles(folder._replace(path=path.rpartition("/")[0]), [file])
            if name and not self.wildcard_folder_path:
                return ChosenFiles(folder, [], exists=False)
        ignore_case = self.service.kind == "share"
        wanted = [name_matcher(each, ignore_case) for each in [*patterns, name or "*"]]
        everything = ChosenFiles(folder, list(folder.lake.list(folder.path)))

        def is_wanted(file: File) -> bool:
            *above, own = everything.relative(file).split("/")
            is_deep_enough = len(above) >= len(patterns)
            return (
                is_deep_enough
                and (self.recursive or len(above) == len(patterns))
                and all(
                    each(part)
                    for each, part in zip(wanted, [*above[: len(patterns)], own], strict=True)
                )
            )

        is_filtered = bool(patterns or name or self.wildcard_folder_path)
        exists = is_filtered or bool(everything.files) or folder.lake.names(folder.path) is not None
        return ChosenFiles(folder, list(filter(is_wanted, everything.files)), exists)

    def _listed(self) -> ChosenFiles:
        folder, listing = self.folder, self.place(self.file_list_path)
        version = finished(listing.lake, listing.path).version
        with listing.lake.open(listing.path, version) as stream:
            lines = [line.strip() for line in decode(stream.read()).splitlines()]
        files = []
        for line in dict.fromkeys(filter(None, lines)):
            place = self.place(self.container, self.folder_path, line)
            if (file := place.lake.stat(place.path)) is None:
                raise NotFoundError(f"{listing.address} lists {place.address}, which is absent.")
            files.append(file)
        return ChosenFiles(folder, files)


def name_matcher(pattern: str, ignore_case: bool) -> Callable[[str], bool]:
    """`*` is any run, `?` is one character or none, and `^` escapes.

    A regular expression would take exponential time over a pattern with many wildcards.
    """
    if len(pattern) > _LONGEST_PATTERN:
        raise UsageError(f"A wildcard is longer than {_LONGEST_PATTERN:,} characters. Shorten it.")
    fold = str.lower if ignore_case else str
    found = re.findall(r"(?s)([*?])|((?:\^.|[^*?])+)", "*" if pattern == "*.*" else fold(pattern))
    tokens = [(wildcard, re.sub(r"(?s)\^(.)", r"\1", text)) for wildcard, text in found]

    def matches(name: str) -> bool:
        name, ends = fold(name), {0}
        for wildcard, text in tokens:
            if wildcard == "*":
                ends = set(range(min(ends), len(name) + 1))
            elif wildcard:
                ends |= {end + 1 for end in ends if end < len(name)}
            elif not (ends := {end + len(text) for end in ends if name.startswith(text, end)}):
                return False
        return len(name) in ends

    return matches


def _names(*parts: str) -> list[str]:
    return [name for name in re.split(r"[/\\]", "/".join(parts)) if name not in ("", ".")]


def _as_container(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:63].strip("-").ljust(3, "0")


def _within(store: str, names: list[str]) -> tuple[str, list[str]]:
    """The store and the path, where a setting's URL may name a container or a bucket itself."""
    own = as_setting_name(f"{store} {names[0]}")
    if settings.named("FILES", own):
        return own, names[1:]
    given = store_settings(store)
    if given.kind == "s3":
        root = _names(given.parts.netloc, given.parts.path)
    elif given.kind == "azure":
        root = _names(stores.file_store(store).root)
    else:
        root = []
    if names[: len(root)] != root:
        raise UsageError(
            f"{given.setting}__URL leads to {'/'.join(root)}, and the dataset is in "
            f"{'/'.join(names)}. Set {settings.prefix_of('FILES', own)}__URL to that container."
        )
    return store, names[len(root) :]
