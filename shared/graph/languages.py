"""What the interpreter asks of a graph's language: that of pipelines.toml, or a factory's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shared.graph.model import Node
from shared.graph.state import State


class Evaluated(NamedTuple):
    arguments: dict[str, Any]
    identity: Any
    """What a rerun compares. It leaves out whatever differs in every run, such as the run's id."""
    shown: dict[str, Any] | None = None
    """The arguments with the secure ones masked, if the language can tell them from the rest."""
    secrets: Sequence[str] = ()
    """Texts to mask in the step's errors, log and output."""


@dataclass(frozen=True)
class Language:
    arguments: Callable[[Node, State], Evaluated]
    holds: Callable[[Any, State], bool]
    """Given a `when`, an `unless`, or the test of an `until`."""
    items: Callable[[Node, State], list[tuple[str, Any]]]
    """A loop's items, each with a key that will be the same in a rerun."""
    case: Callable[[Node, State], str] = lambda node, state: ""
    with_policy: Callable[[Node, State], Node] = lambda node, state: node
    """For a node whose `policy` has expressions."""
    child_output: Callable[[str], dict[str, Any]] = lambda run_id: {}
    """Given a run in this language, what to show as the output of the step that ran it."""


languages: dict[str, Language] = {}
