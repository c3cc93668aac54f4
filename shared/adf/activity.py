"""The registry of activity types, and what a type's compiler is given.

    @compiles("GetMetadata")
    def get_metadata(activity: Activity) -> Node:
        dataset = activity.dataset(activity.options.child("dataset"))
        folder = dataset.scoped(dataset.options.child("location").get("folderPath"))
        return activity.step("adf_get_metadata", folder=folder)

The name is that of a `@step` in activities/. It is called with the arguments evaluated, as plain
JSON, with Key Vault references and SecureStrings replaced by their values. What it returns, or its
`Outcome.output`, is the activity's `output`. Names, dependencies, policy and state are not a
type's business. A compiler may raise PermanentError, which blocks the pipeline with that message.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from shared import settings
from shared.adf.arguments import resolved
from shared.adf.declarations import default_of, type_of
from shared.adf.expressions import Context, as_text
from shared.adf.factory import Factory, Resource, Resources
from shared.adf.linked import Linked
from shared.adf.properties import Properties, Unset
from shared.errors import PermanentError, UsageError
from shared.graph.model import Node
from shared.rest.named_urls import is_named, setting_for

_ADDRESS = re.compile(r"https?://[\w-]+(?:\.[\w-]+)+(?::\d+)?(?=[/?'\"]|$)[\w./-]*")


@dataclass
class Findings:
    unsupported: list[str] = field(default_factory=list)
    """Each makes the pipeline not runnable."""
    settings: dict[str, str] = field(default_factory=dict)
    """Those still to set, each with a value to start from."""
    warnings: list[str] = field(default_factory=list)
    """What will go wrong in ADF itself."""
    children: list[str] = field(default_factory=list)
    """The pipelines that it runs."""


@dataclass
class Activity:
    name: str
    type: str
    properties: Properties
    """Whatever is left unread, and is not safe to ignore, blocks the pipeline."""
    factory: Factory
    pipeline: Resource
    findings: Findings
    body: Callable[[list[Properties]], list[Node]]
    """Compiles the activities that it holds."""
    datasets: list[Linked] = field(default_factory=list)
    has_policy: bool = True
    """ADF's control activities have no retries and no time-out."""

    @property
    def options(self) -> Properties:
        return self.properties.child("typeProperties")

    def step(self, function: str, /, **arguments: Any) -> Node:
        """Set the node's `reuse` to False if a rerun should always run it again."""
        return Node(name=self.name, uses=function, arguments=arguments)

    def dataset(self, reference: Properties) -> Linked:
        """Given a DatasetReference."""
        dataset = _linked("dataset", self.factory.datasets, reference)
        dataset.properties.ignore("type", "parameters", "linkedServiceName")
        self.datasets.append(dataset)
        return dataset

    def linked_service(self, of: Linked | Properties) -> Linked:
        """Given a dataset, or a LinkedServiceReference."""
        dataset = of if isinstance(of, Linked) else None
        reference = of.properties.child("linkedServiceName") if isinstance(of, Linked) else of
        return _linked("linkedService", self.factory.linked_services, reference, dataset)

    def unsupported(self, what: str) -> None:
        """`what` names it, as in "the connector Oracle is not supported"."""
        self.findings.unsupported.append(f"{self.name}: {what}")

    def warn(self, text: str) -> None:
        self.findings.warnings.append(f"{self.name}: {text}")

    def needs(self, setting: str, example: str = "") -> None:
        """A setting that it can't run without. Nothing is said of one that is set."""
        if not settings.is_set(setting):
            self.findings.settings.setdefault(setting, example)

    def needs_api(self, url: Any, name: str = "") -> None:
        """A setting must name the host of `url`, as far as that is known before a run."""
        if (known := self.foreseen(url)) and not is_named(known):
            with suppress(UsageError):
                self.findings.settings.setdefault(*setting_for(known, name))

    def foreseen(self, url: Any) -> str:
        """With the parameters' defaults; failing that, the first address written in it."""
        declared = self.pipeline.parameters
        pipeline = {
            "parameters": {n: default_of(v) for n, v in declared.items() if type_of(v) is str},
            "globalParameters": self.factory.global_parameters,
        }
        with suppress(PermanentError):
            if "://" in (text := as_text(resolved(url, Context(pipeline=lambda: pipeline)))):
                return text
        written = _ADDRESS.search(str(url))
        return written[0] if written else ""


Compiler = Callable[[Activity], Node]
C = TypeVar("C", bound=Compiler)

activity_types: dict[str, tuple[str, Compiler]] = {}
"""By the type in lower case: its own spelling, and its compiler."""


def compiles(*types: str) -> Callable[[C], C]:
    def register(compiler: C) -> C:
        activity_types.update({each.lower(): (each, compiler) for each in types})
        return compiler

    return register


def referenced_name(reference: Properties, noun: str) -> str:
    reference.ignore("type")
    name = reference.get("referenceName")
    if isinstance(name, Unset):
        raise PermanentError(f"its {noun} needs {name}.")
    if not (name and isinstance(name, str)):
        raise PermanentError(f"{reference.path} names no {noun}.")
    return name


def _linked(
    function: str, resources: Resources, reference: Properties, dataset: Linked | None = None
) -> Linked:
    resource = resources.require(referenced_name(reference, resources.noun))
    given = reference.child("parameters")
    values = {name: given.get(name) for name in given}
    return Linked(function, resource.name, Properties(resource.properties), values, dataset)
