"""The pipelines: one for each orchestrator, and those that pipelines.toml names."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from shared.copy.parameters import CopyParameters
from shared.data.digests import fingerprint
from shared.errors import NotFoundError, PermanentError, UsageError
from shared.parameters import validate
from shared.runs import catalog_file
from shared.runs.catalog_triggers import (
    asks_for_a_schedule,
    function_names,
    watched_copy,
    watched_source,
)
from shared.runs.pipeline import GRAPH, Pipeline, describers, known_orchestrators

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
_MOST_NAMED = 20


FACTORY = "adf"
project_folder = Path()  # Holds pipelines.toml and pipelines/. In Azure it is the app's folder.
other_factory: Path | None = None  # Named on the command line, in place of the project's.
factory_readers: list[Callable[[Path, dict[str, Any]], "Catalog"]] = []  # A higher layer adds it.


@dataclass(frozen=True)
class BrokenFile:
    """A Python file of the project that failed to import."""

    error: str
    pipelines: frozenset[str]


broken_files: dict[str, BrokenFile] = {}  # By path in the project.


@dataclass
class Catalog:
    pipelines: dict[str, Pipeline] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """By pipeline, or by file where the mistake is no one pipeline's."""
    scheduled: set[str] = field(default_factory=set)
    """The pipelines that are meant to have a schedule, even if they are in error."""
    folders: dict[str, str | None] = field(default_factory=dict)
    """Of the pipelines that have been found to be in error."""
    of_the_factory: set[str] = field(default_factory=set)
    untriggered: set[str] = field(default_factory=set)
    """The factory's pipelines that no trigger starts. That one can't run calls for no alert."""


def read() -> Catalog:
    """It never raises: an entry with a mistake is among the errors, and stops no other."""
    try:
        file = catalog_file.read(project_folder)
    except UsageError as error:
        return Catalog(errors={catalog_file.NAME: str(error)})
    found = _factory(file)
    taken = {name.lower() for name in found.pipelines | found.errors}
    included = known_orchestrators.keys() - describers.keys() - file.left_out
    entries: dict[str, Any] = {name: {} for name in included} | file.entries
    for name in sorted(entries):
        if name.lower() in taken:  # The factory's comes before a sample, or the table adds to it.
            continue
        try:
            found.pipelines[name] = _checked(name, entries[name], included, found)
        except UsageError as error:
            found.errors[name] = str(error)
        if asks_for_a_schedule(entries[name]):
            found.scheduled.add(name)
    for path, broken in broken_files.items():
        for name in broken.pipelines - found.pipelines.keys() or [path]:
            found.errors.setdefault(name, broken.error)
    return found


def _factory(file: catalog_file.CatalogFile) -> Catalog:
    if not (factory_readers and (other_factory or file.options.adf)):
        return Catalog()
    try:
        found = factory_readers[0](
            other_factory or project_folder / str(file.options.adf), file.own
        )
    except (PermanentError, OSError) as error:
        return Catalog(errors={FACTORY: f"The factory can't be read. {error}"})
    in_python = known_orchestrators.keys() - file.entries.keys() - file.left_out
    for name in found.pipelines.keys() & in_python:
        if not other_factory and name != "copy":
            del found.pipelines[name]
            found.errors[name] = f"{name} is both in the factory and in Python. Rename one of them."
    found.of_the_factory = set(found.pipelines)
    found.untriggered = {name for name, each in found.pipelines.items() if not each.triggers}
    return found


def is_in_the_factory(name: str) -> bool:
    try:
        return name in _factory(catalog_file.read(project_folder)).pipelines
    except UsageError:
        return False


def safe_name(name: str) -> str:
    """For an instance id, a function or a key. A name from pipelines.toml stays as it is."""
    if _NAME.fullmatch(name):
        return name
    return f"adf-{re.sub('[^A-Za-z0-9]+', '-', name)[:24]}-{fingerprint(name)[:10]}"


def trigger_key(pipeline: str, trigger: str) -> str:
    """What a factory's trigger is known by, where one of pipelines.toml has its pipeline's name."""
    return safe_name(f"{pipeline}/{trigger}")


def pipelines() -> dict[str, Pipeline]:
    """By name, less those whose entry is in error."""
    return read().pipelines


def pipeline(name: str) -> Pipeline:
    """UsageError if its entry is in error."""
    known = read()
    if name not in known.pipelines and name not in known.errors:  # ADF's ignore letter case.
        wanted = name.lower(), unquote(name).lower()
        name = next((each for each in known.of_the_factory if each.lower() in wanted), name)
    if name in known.pipelines:
        return known.pipelines[name]
    if error := known.errors.get(name) or known.errors.get(catalog_file.NAME):
        raise UsageError(error)
    if name in known_orchestrators.keys() - describers.keys():
        return Pipeline(name=name, uses=name)  # Left out of lists by `samples = false`.
    causes = "".join(f" {broken.error}" for broken in broken_files.values())
    causes += f" {known.errors[FACTORY]}" if FACTORY in known.errors else ""
    listed = list(known.pipelines)
    if len(listed) > _MOST_NAMED:
        listed = [*difflib.get_close_matches(name, listed, _MOST_NAMED, 0), "and more"]
    names = ", ".join(listed) or "none"
    raise NotFoundError(f"There is no pipeline {name!r}. There are: {names}.{causes}")


def trigger_functions() -> set[str]:
    """Every name that pipelines.toml asks for, whether or not its orchestrator is loaded yet."""
    try:
        entries = catalog_file.read(project_folder).entries
    except UsageError:
        return set()
    tables = {name: entry for name, entry in entries.items() if isinstance(entry, dict)}
    return {each for name in tables for each in function_names(name, tables[name]).values()}


def _checked(name: str, entry: Any, included: set[str], earlier: Catalog) -> Pipeline:
    subject = f"[{name}] in pipelines.toml is wrong"
    table = catalog_file.check_shape(name, entry)
    if not _NAME.fullmatch(name):
        raise UsageError(f"{subject}: a name is a letter, then up to 39 letters, digits, _ or -.")
    kept = {key: value for key, value in table.items() if value != ""}  # "" turns a trigger off.
    if "steps" in kept and "uses" in kept:
        raise UsageError(
            f"{subject}: it has both `uses` and `steps`. Make `uses` one of its steps."
        )
    checked = validate(
        Pipeline, {"uses": GRAPH if "steps" in kept else name} | kept | {"name": name}, subject
    )
    for broken in broken_files.values():
        if checked.uses in broken.pipelines - included:  # Nor does a left-out sample stand in.
            raise UsageError(broken.error)
    if issubclass(checked.orchestrator.model, CopyParameters) and checked.watch:
        checked.params = watched_copy(checked.watch, checked.params)
    elif checked.watch:
        checked.params = watched_source(checked.watch, checked.params, checked.orchestrator.model)
    if not checked.enabled:
        checked.schedule = checked.watch = None
    for other in earlier.pipelines.values():
        # Azure ignores case, and would refuse two triggers of one name.
        is_same_name = other.name.lower() == name.lower()
        if is_same_name and other.trigger_functions.keys() & checked.trigger_functions.keys():
            raise UsageError(f"{subject}: only case tells it from [{other.name}]. Rename one.")
    return checked
