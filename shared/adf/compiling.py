"""A factory's pipeline as a `Graph`, with all that stands in its way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from shared.adf import activities
from shared.adf.activity import Activity, Compiler, Findings, activity_types
from shared.adf.declarations import first_values, flag, seconds_of, whole_number
from shared.adf.expressions import references
from shared.adf.factory import Factory, Resource
from shared.adf.ignored import unread
from shared.adf.pitfalls import pitfalls
from shared.adf.properties import ByName, Properties, unset_in
from shared.adf.secrets import holds_secrets, secret_setting, vault_secrets_named
from shared.discovery import import_modules
from shared.errors import PermanentError
from shared.graph.model import Condition, Graph, Node, every_node
from shared.graph.order import ancestors_of

LANGUAGE = "adf"
Replacing = Callable[[str], Compiler | None]
"""Given an activity's name: what compiles its mock or its stand-in."""

_CONDITIONS: dict[str, list[Condition]] = {
    "succeeded": ["Succeeded"],
    "failed": ["Failed"],
    "skipped": ["Skipped"],
    "completed": ["Succeeded", "Failed"],
}
_MAX_ACTIVITIES = 500
_DEFAULT_TIMEOUT = "0.12:00:00"


@dataclass(frozen=True)
class Compiled:
    name: str
    graph: Graph
    """Not to be run if anything is unsupported."""
    findings: Findings


def compile_pipeline(
    factory: Factory, name: str, replacing: Replacing = lambda activity: None
) -> Compiled:
    """One pipeline, without its children. Whatever is wrong with it is among the findings."""
    graph, findings = Graph(language=LANGUAGE, nodes=[], verdict="last steps"), Findings()
    try:
        pipeline = factory.pipelines.require(name)
        name = pipeline.name
        _PipelineCompiler(factory, pipeline, findings, replacing).fill(graph)
    except PermanentError as error:
        findings.unsupported.append(str(error))
    except RecursionError:
        findings.unsupported.append("Its JSON is nested too deeply.")
    return Compiled(name, graph, findings)


def with_children(name: str, compiled: Callable[[str], Compiled]) -> list[Compiled]:
    """The pipeline, then each that it runs, however indirectly."""
    found, waiting = {}, [name]
    for each in waiting:
        if each.lower() not in found:
            found[each.lower()] = one = compiled(each)
            waiting += one.findings.children
    return list(found.values())


def all_findings(family: list[Compiled]) -> Findings:
    """Of a pipeline and its children."""
    found = Findings(warnings=list(dict.fromkeys(family[0].findings.warnings)))
    for each in family:
        where = "" if each is family[0] else f"In {each.name}, "
        found.unsupported += [where + text for text in dict.fromkeys(each.findings.unsupported)]
        found.settings = each.findings.settings | found.settings
    return found


@cache
def known_types() -> dict[str, tuple[str, Compiler]]:
    import_modules(activities)
    return activity_types


@dataclass(frozen=True)
class _PipelineCompiler:
    factory: Factory
    pipeline: Resource
    findings: Findings
    replacing: Replacing

    def fill(self, graph: Graph) -> None:
        properties = Properties(self.pipeline.properties)
        properties.child("parameters")
        properties.ignore("parameters", "type")
        properties.child("policy")
        graph.variables = first_values(properties.child("variables"))
        graph.runs_at_once = whole_number(properties, "concurrency", 0) or None
        graph.nodes = self.body(properties.children("activities"))
        graph.holds_secrets = any(
            node.secure_input or holds_secrets(node.arguments) for node in every_node(graph.nodes)
        )
        self.findings.unsupported += unread(properties)
        self.findings.unsupported += self._unset_values(graph)
        names = [node.name.lower() for node in every_node(graph.nodes)]
        if len(set(names)) < len(names):
            self.findings.warnings.append("Two activities have one name, which ADF refuses.")
        self.findings.warnings += pitfalls(graph, self.pipeline, self.factory)

    def _unset_values(self, graph: Graph) -> Iterator[str]:
        used = references([[node.arguments, node.subject] for node in every_node(graph.nodes)])
        values = {name: self.factory.global_parameters.get(name) for name in used.global_parameters}
        for name, value in sorted(values.items()):
            yield from (f"The global parameter {name} needs {each}." for each in unset_in(value))

    def body(self, listed: list[Properties]) -> list[Node]:
        if len(listed) > _MAX_ACTIVITIES:
            raise PermanentError(
                f"There are over {_MAX_ACTIVITIES} activities side by side. Split the pipeline."
            )
        nodes = list(map(self._node, listed))
        names = ByName((node.name, node.name) for node in nodes)
        if len(names) < len(nodes):
            raise PermanentError("Two activities side by side have one name. Rename one of them.")
        for node in nodes:
            for missing in (name for name in node.after if name not in names):
                self.findings.unsupported.append(
                    f"{node.name}: it depends on {missing}, which is not an activity beside it."
                )
            node.after = {names[name]: on for name, on in node.after.items() if name in names}
        ancestors_of(nodes)
        return nodes

    def _node(self, properties: Properties) -> Node:
        name, kind = properties.get("name"), str(properties.get("type"))
        if not (name and isinstance(name, str)):
            raise PermanentError(f"{properties.path} has no name.")
        activity = Activity(
            name, kind, properties, self.factory, self.pipeline, self.findings, self.body
        )
        node, after = Node(name=name), {}
        try:
            after = _dependencies(properties)
            node = self._compiled(activity)
        except PermanentError as error:
            activity.unsupported(str(error))
        except (TypeError, AttributeError, LookupError, ValueError) as error:
            # Files are edited by hand, and one odd activity mustn't hide a factory's report.
            activity.unsupported(f"its JSON has a shape that we can't read ({error!r:.200}).")
        properties.ignore(*properties)  # Each has been read, or has been reported.
        return node.model_copy(update={"name": name, "label": node.label or kind, "after": after})

    def _compiled(self, activity: Activity) -> Node:
        properties = activity.properties
        marked = str(properties.get("onInactiveMarkAs", "Succeeded"))
        if str(properties.get("state")).lower() == "inactive":
            return Node(name=activity.name, inactive_as=_conditions(marked)[0])
        replacement = self.replacing(activity.name)
        if not (replacement or activity.type.lower() in known_types()):
            raise PermanentError(f"the activity type {activity.type} is not supported.")
        blockers = len(self.findings.unsupported)
        node = (replacement or known_types()[activity.type.lower()][1])(activity)
        _apply_policy(node, activity)
        # A compiler that met a blocker may have stopped reading, and the rest would be noise.
        if not replacement and (node.bodies or len(self.findings.unsupported) == blockers):
            for text in unread(properties):
                activity.unsupported(text)
            for dataset in activity.datasets:
                for text in unread(dataset.properties):
                    activity.unsupported(f"in the dataset {dataset.name}, {text}")
        for error in references([node.arguments, node.subject]).errors:
            activity.unsupported(str(error))
        for secret in vault_secrets_named(node.arguments):
            activity.needs(secret_setting(secret))
        return node


def _dependencies(properties: Properties) -> dict[str, list[Condition]]:
    after: dict[str, list[Condition]] = {}
    for entry in properties.children("dependsOn"):
        listed = entry.get("dependencyConditions") or ["Succeeded"]
        named = listed if isinstance(listed, list) else [listed]
        found = [condition for each in named for condition in _conditions(each)]
        after.setdefault(str(entry.get("activity")), []).extend(found)
    return after


def _conditions(name: Any) -> list[Condition]:
    if str(name).lower() not in _CONDITIONS:
        raise PermanentError(f"{name} is not Succeeded, Failed, Skipped or Completed.")
    return _CONDITIONS[str(name).lower()]


def _apply_policy(node: Node, activity: Activity) -> None:
    policy = activity.properties.child("policy")
    node.secure_input |= flag(policy, "secureInput")
    node.secure_output |= flag(policy, "secureOutput")
    node.reuse_sealed = True
    node.watches_files = False  # As in ADF: a file that has come since is the next run's.
    if not activity.has_policy:
        policy.ignore("timeout", "retry", "retryIntervalInSeconds")
        return
    for name, key in (("retry", "retries"), ("retryIntervalInSeconds", "retry_interval")):
        node.policy[key] = policy.get(name, 0 if name == "retry" else 30)
    node.policy["timeout"] = policy.get("timeout") or _DEFAULT_TIMEOUT
    if (found := references(node.policy)).errors:
        raise found.errors[0]
    if found.constant:
        node.retries, node.retry_interval, node.timeout = policy_of(node.policy)
        node.policy = {}


def policy_of(values: dict[str, Any]) -> tuple[int, float, float]:
    """Retries, their interval and the time-out."""
    given = Properties(values, "policy")
    interval = whole_number(given, "retry_interval", 30)
    return whole_number(given, "retries", 0), interval, seconds_of(given.get("timeout"))
