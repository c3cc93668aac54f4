"""What a graph's expressions can see from one place in a run. It is read as it is asked for."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from shared.errors import PermanentError
from shared.graph.model import Condition, Node, every_node
from shared.graph.order import Program
from shared.runs import ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.ledger.model import is_in_a_list, step_path, step_position
from shared.runs.sealing import is_sealed, unsealed


class Frame(NamedTuple):
    """A group or an item that is under way."""

    path: str
    position: str


class State:
    def __init__(self, run_id: str, program: Program, body: int, frames: list[Frame]) -> None:
        self.run_id, self.program, self.graph = run_id, program, program.graph
        self.body = program.bodies[body]
        self.path = frames[-1].path if frames else ""
        self.saw_a_secret = False
        """Whether a secure value has been read since this was last cleared."""
        self._frames = frames

    @cached_property
    def run(self) -> RunRecord:
        return ledger.get_run(self.run_id)

    @cached_property
    def first_run_id(self) -> str:
        return ledger.first_run(self.run).id

    @cached_property
    def stored_parameters(self) -> dict[str, Any]:
        return ledger.run_parameters(self.run_id)

    @property
    def parameters(self) -> dict[str, Any]:
        return _Unsealing(self)

    @property
    def in_a_loop(self) -> bool:
        return any(is_in_a_list(frame.position) for frame in self._frames)

    def item(self) -> Any:
        """That of the innermost loop."""
        for frame in reversed(self._frames):
            if is_in_a_list(frame.position):
                given = ledger.get_item(self.run_id, frame.position).input
                if "item" in given:
                    return given["item"]
                self.saw_a_secret = True
                return ledger.load_value(self.run_id, given["list"])[given["index"]]
        raise PermanentError("There is no item here: this step is not in a loop.")

    def step(self, name: str, same: Callable[[str], str] = str) -> tuple[Node, Item] | None:
        """A step of this body or of one around it, if the run has come to it.

        It may also be inside a switch there, or in the last round of an `until`.
        """

        def is_it(node: Node) -> bool:
            return same(node.name) == same(name)

        for nodes, path in self._scopes():
            if found := self._find(list(nodes.values()), path, is_it):
                return found
        return None

    def _find(
        self, nodes: list[Node], path: str, is_it: Callable[[Node], bool]
    ) -> tuple[Node, Item] | None:
        for node in filter(is_it, nodes):
            row = ledger.find_step(self.run_id, step_position(path, node.name))
            return (node, row) if row else None
        for holder in (node for node in nodes if node.kind in ("switch", "until")):
            for body in (
                each for each in holder.bodies.values() if any(map(is_it, every_node(each)))
            ):
                inside = step_path(path, holder.name)
                if holder.kind == "until":
                    rounds = sum(1 for _ in ledger.named_steps(self.run_id, inside))
                    inside = step_path(inside, round_name(rounds))
                if found := self._find(body, inside, is_it):
                    return found
        return None

    def output(self, row: Item) -> Any:
        """Whole and unmasked, wherever it is kept."""
        if row.returns in ("stored", "masked", "sealed"):
            self.saw_a_secret |= row.returns != "stored"
            return ledger.load_value(self.run_id, row.position)
        return row.output

    def variable(self, name: str) -> Any:
        value, is_secret = ledger.get_variable(self.run_id, name, self.graph.variables[name])
        self.saw_a_secret |= is_secret
        return value

    def ending(self, name: str) -> Condition:
        """How a step of this body counts for those that wait for it."""
        row = ledger.find_step(self.run_id, step_position(self.path, name))
        if row and row.status == Status.SKIPPED:
            return row.output.get("counts_as", "Skipped")  # type: ignore[no-any-return]
        return "Succeeded" if row and row.status == Status.SUCCEEDED else "Failed"

    def follows_a_failure(self, node: Node) -> bool:
        for name in node.after:
            row = ledger.find_step(self.run_id, step_position(self.path, name))
            if row is None or not row.status.is_fine:
                return True
            if row.status == Status.SKIPPED and row.output.get("after_a_failure"):
                return True
            if (other := self.body.nodes[name]).on != "success" and self.follows_a_failure(other):
                return True
        return False

    def _scopes(self) -> Iterator[tuple[dict[str, Node], str]]:
        """From the inside out."""
        body, paths = self.body, ["", *(frame.path for frame in self._frames)]
        while True:
            yield body.nodes, paths.pop()
            if body.outer is None or body.holder is None:
                return
            body = self.program.bodies[body.outer]


class _Unsealing(dict[str, Any]):
    """A run's parameters. Reading a secure one opens it, and counts as seeing a secret."""

    def __init__(self, state: State) -> None:
        super().__init__(state.stored_parameters)
        self._state = state

    def __getitem__(self, name: str) -> Any:
        self._state.saw_a_secret |= is_sealed(value := super().__getitem__(name))
        return unsealed(value)


def round_name(number: int) -> str:
    return f"round {number}"
