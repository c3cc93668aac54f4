"""Copies that share a source, such as one for each sheet. The first to archive it empties it."""

from posixpath import dirname

from shared.errors import UsageError
from shared.graph.model import Node
from shared.graph.placeholders import references


def check_archive(copy: Node, nodes: list[Node], ancestors: dict[str, set[str]]) -> None:
    """`nodes` are the steps of its body, and `ancestors` all that each of them waits for."""
    for inner in filter(_archives, copy.body if copy.kind == "for_each" else []):
        if not _names_item(inner, "source") and _names_item(inner, "sheet", "members", "records"):
            raise _too_early("the other items")
    if not _archives(copy):
        return
    readers = {node.name for node in nodes if _source(node) == _source(copy)} - {copy.name}
    for other in sorted(readers - ancestors[copy.name]):
        between = ancestors[other] - ancestors[copy.name] - {copy.name}
        if between <= readers:  # Any other step may bring new files.
            raise _too_early(other)


def share_archive(copy: Node, nodes: list[Node], ancestors: dict[str, set[str]]) -> None:
    """Earlier copies must know where its files go, to tell a new file from one that has changed."""
    if not _archives(copy):
        return
    archive = copy.arguments["archive"]
    needed = {name.partition(".")[0] for name in references(archive)} & ancestors.keys()
    for step in (n for n in nodes if n.name in ancestors[copy.name]):
        inner = [] if _names_item(copy, "source", "archive") else step.body
        for other in [step, *inner] if needed <= ancestors[step.name] else []:
            source = str(other.arguments.get("source")).rstrip("/")
            is_reader = other.label == "copy" and _source(copy) in (source, dirname(source))
            if is_reader and "archive" not in other.arguments:
                other.arguments.setdefault("archived_to", archive)


def _source(node: Node) -> str | None:
    """Of a copy that always runs."""
    is_sure = node.when is None and node.unless is None and node.on != "failure"
    source = node.arguments.get("source") if node.label == "copy" and is_sure else None
    return source.rstrip("/") if isinstance(source, str) else None


def _archives(node: Node) -> bool:
    return bool(_source(node) and node.arguments.get("archive"))


def _names_item(node: Node, *keys: str) -> bool:
    names = references([node.arguments.get(key) for key in keys])
    return any(name.partition(".")[0] == "item" for name in names)


def _too_early(who: str) -> UsageError:
    return UsageError(
        f"It archives its source, so {who} would find no files. Set archive only on the last "
        "step that copies them, or loop over list_files and move each file after its copies."
    )
