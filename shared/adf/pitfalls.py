"""What a pipeline's JSON allows, and will go wrong in ADF itself."""

from collections.abc import Iterator

from shared.adf.expressions import references
from shared.adf.factory import Factory, Resource
from shared.adf.properties import ByName
from shared.graph.model import Graph, Node, every_node
from shared.graph.order import ancestors_of


def pitfalls(graph: Graph, pipeline: Resource, factory: Factory) -> Iterator[str]:
    yield from _unawaited(graph.nodes, set(), {n.name.lower() for n in every_node(graph.nodes)})
    parameters = ByName(pipeline.parameters.items())
    for node in every_node(graph.nodes):
        found = references([node.arguments, node.subject])
        for noun, used, declared in (
            ("parameter", found.parameters, parameters),
            ("variable", found.variables, ByName(graph.variables.items())),
            ("global parameter", found.global_parameters, factory.global_parameters),
        ):
            for name in sorted(name for name in used if name not in declared):
                yield f"{node.name}: it reads the {noun} {name}, which is not declared."
        if node.kind in ("for_each", "until"):
            yield from _in_a_loop(node)


def _in_a_loop(loop: Node) -> Iterator[str]:
    for node in every_node(loop.body):
        if node.kind in ("for_each", "until"):
            yield f"{node.name}: it is a loop inside the loop {loop.name}, which ADF refuses."
        if node.sets and not node.appends and loop.concurrency > 1:
            yield (
                f"{node.name}: it sets the variable {node.sets} in the parallel ForEach "
                f"{loop.name}, whose items all share that variable. Set isSequential."
            )


def _unawaited(nodes: list[Node], ended: set[str], existing: set[str]) -> Iterator[str]:
    ancestors, by_name = ancestors_of(nodes), {node.name: node for node in nodes}
    for node in nodes:
        before = ended | _readable([by_name[name] for name in ancestors[node.name]])
        own = _readable(node.body) if node.kind == "until" else set()
        for name in sorted(references([node.arguments, node.subject]).activities):
            if name.lower() not in existing:
                yield f"{node.name}: it reads the activity {name}, which doesn't exist."
            elif name.lower() not in before | own:
                yield f"{node.name}: it reads the activity {name}, which it doesn't wait for."
        for body in node.bodies.values():
            yield from _unawaited(body, before, existing)


def _readable(nodes: list[Node]) -> set[str]:
    """Their names, and those inside them. What is inside a ForEach has no one result."""
    bodies = (body for node in nodes if node.kind != "for_each" for body in node.bodies.values())
    return {node.name.lower() for node in nodes}.union(*map(_readable, bodies))
