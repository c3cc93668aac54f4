"""A factory's files as plain data, whichever of ADF's three forms they have."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shared.adf.arm import ArmTemplate, parameter_values
from shared.adf.factory_json import read_json
from shared.adf.finding import KINDS, entries, find_factory, json_files
from shared.adf.gallery import read_manifest
from shared.adf.properties import ByName, Unset, member, object_at
from shared.errors import NotFoundError, PermanentError, UsageError
from shared.wording import suggestion

_NOUNS = {"linkedservice": "linked service"}


@dataclass(frozen=True)
class Resource:
    name: str
    properties: dict[str, Any] = field(repr=False)
    """As in git mode. Read it through `Properties`. A template may leave an `Unset` anywhere."""
    file: str
    """Relative to the factory's folder, with forward slashes."""

    @property
    def parameters(self) -> dict[str, Any]:
        """Their declarations, by name."""
        return object_at(self.properties, "parameters")


class Resources(ByName[Resource]):
    """The resources of one kind that could be read. `broken` says why the others could not."""

    def __init__(self, noun: str, readable: Iterable[Resource], broken: Mapping[str, str]) -> None:
        self.noun = noun
        self.broken = ByName(broken.items())
        super().__init__((each.name, each) for each in readable if each.name not in self.broken)

    def require(self, name: str) -> Resource:
        if name in self.broken:
            raise PermanentError(f"The {self.noun} {name} can't be read. {self.broken[name]}")
        if name not in self:
            raise NotFoundError(f"The factory has no {self.noun} {name}.{suggestion(name, self)}")
        return self[name]


@dataclass(frozen=True)
class Factory:
    name: str
    folder: Path
    global_parameters: ByName[Any]
    """Their values."""
    pipelines: Resources
    datasets: Resources
    linked_services: Resources
    triggers: Resources
    errors: dict[str, str]
    """What is wrong, by file."""


def read_factory(path: Path | str) -> Factory:
    """Reads a git-mode folder, an ARM export or a gallery template, at or below `path`."""
    found = find_factory(Path(path).resolve())
    reader = _FactoryReader(found if found.is_dir() else found.parent)
    if found.is_dir():
        reader.read_git_folder()
    else:
        reader.read_export(found)
    return reader.factory()


class _FactoryReader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name
        self.global_parameters: dict[str, Any] = {}
        self.readable: dict[str, dict[str, Resource]] = {kind: {} for kind in KINDS}
        self.broken: dict[str, dict[str, str]] = {kind: {} for kind in KINDS}
        self.errors: dict[str, str] = {}

    def factory(self) -> Factory:
        pipelines, datasets, linked_services, triggers = (
            Resources(_NOUNS.get(kind, kind), self.readable[kind].values(), self.broken[kind])
            for kind in KINDS
        )
        values = ByName((n, member(each, "value")) for n, each in self.global_parameters.items())
        resources = pipelines, datasets, linked_services, triggers
        return Factory(self.name, self.folder, values, *resources, self.errors)

    def read_git_folder(self) -> None:
        for folder in entries(self.folder)[0]:
            kind = folder.name.lower()
            for file in json_files(folder) if kind in (*KINDS, "factory") else []:
                with self._reporting(file, kind, file.stem):
                    body = read_json(file)
                    name = member(body, "name")
                    name = name if name and isinstance(name, str) else file.stem
                    self._add(kind, name, member(body, "properties"), file)

    def read_export(self, file: Path) -> None:
        values: dict[str, Any] = {}
        for manifest in (f for f in entries(self.folder)[1] if f.name.lower() == "manifest.json"):
            with self._reporting(manifest):
                values, types = read_manifest(read_json(manifest))
                for name, kind in types.items():
                    self._add("linkedservice", name, {"type": kind}, manifest)
        # Older exports keep the factory and its global parameters in a template of their own.
        for each in (*sorted(self.folder.glob("factory/*ARMTemplateForFactory.json")), file):
            given = dict(values)
            if parameters := _parameters_file(each):
                with self._reporting(parameters):
                    given |= parameter_values(object_at(read_json(parameters), "parameters"))
            with self._reporting(each):
                self._read_template(each, given)

    def _read_template(self, file: Path, given: dict[str, Any]) -> None:
        body = read_json(file)
        if member(body, "resources") is None:
            raise UsageError(f"{file} is not an ARM template. Give the file that has `resources`.")
        top = ArmTemplate(file, body, given, self.name)
        for plural, resource, template in top.resources(self._report):
            with self._reporting(template.file):
                name = template.resolve(member(resource, "name"))
                if isinstance(name, Unset):
                    raise PermanentError(f"A resource's name needs {name}.")
                if not isinstance(name, str):
                    raise PermanentError("A resource has no name.")
                owner, _, name = name.rpartition("/")
                self.name = owner.partition("/")[0] or self.name
                kind = plural.removesuffix("s") or "factory"
                with self._reporting(template.file, kind, name):
                    if template.resolve(member(resource, "condition")) is not False:
                        properties = template.resolve(member(resource, "properties"))
                        self._add(kind, name, properties, template.file)

    def _add(self, kind: str, name: str, properties: Any, file: Path) -> None:
        if kind == "factory":
            self.name = name
            self.global_parameters |= object_at(properties, "globalParameters")
        elif kind == "globalparameter":
            self.global_parameters |= object_at(properties)
        elif kind in KINDS:
            if not isinstance(properties, dict):
                raise PermanentError(f"{name} has no `properties` object.")
            resource = Resource(name, properties, self._relative(file))
            first = self.readable[kind].setdefault(name.lower(), resource)
            if first.properties != properties:
                reason = f"{name} is also defined in {first.file}. Remove or rename one of them."
                self._report(file, reason, kind, name)

    @contextmanager
    def _reporting(self, file: Path, kind: str = "", name: str = "") -> Iterator[None]:
        try:
            yield
        except UsageError:  # The caller's mistake, not the file's.
            raise
        except PermanentError as error:
            self._report(file, str(error), kind, name)

    def _report(self, file: Path, reason: str, kind: str = "", name: str = "") -> None:
        path = self._relative(file)
        self.errors[path] = f"{self.errors[path]} {reason}" if path in self.errors else reason
        if kind in KINDS:
            self.broken[kind][name] = f"{path}: {reason}"

    def _relative(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()


def _parameters_file(template: Path) -> Path | None:
    """The one that ADF, Synapse or ARM's own convention names after the template."""
    stem = template.stem.lower()
    stems = [stem.replace("template", "templateparameters")]
    stems += [f"{stem}{mark}parameters" for mark in "._-"]
    others = (file for file in entries(template.parent)[1] if file != template)
    return next((file for file in others if file.stem.lower() in stems), None)
