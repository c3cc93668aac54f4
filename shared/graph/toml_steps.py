"""Reading a pipeline's `steps` into a graph, and finding its mistakes before anything runs."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_jsonable_python

from shared import settings
from shared.copy.addresses import check_allowed, parse_address
from shared.errors import UsageError
from shared.graph.model import Graph, Node
from shared.graph.order import ancestors_of
from shared.graph.placeholder_mistakes import refuse_bare_names, refuse_other_syntax
from shared.graph.placeholders import (
    OF_A_COPY,
    OF_A_WRITER,
    OF_EVERY_STEP,
    PLACEHOLDER,
    of_the_run,
    references,
)
from shared.graph.shared_sources import check_archive, share_archive
from shared.graph.shared_targets import loop_concurrency, must_keep_order
from shared.parameters import CommaList, Concurrency, describes_fields, validate
from shared.rest.placeholders import Placeholders
from shared.wording import nearest

LANGUAGE = "toml"
_NAME = re.compile(r"[A-Za-z_][\w-]{0,99}")
_RESERVED = ("item", "params", "parent", "watermark", "run_date", "run_id")
_DEEPEST = 10
_HINTS = {  # For the words of other tools, which are spelt nothing like ours.
    **dict.fromkeys(("depends_on", "dependsOn", "needs"), " Did you mean after?"),
    **dict.fromkeys(("params", "parameters", "with"), " Write its parameters beside `uses`."),
    **dict.fromkeys(("if", "condition"), " Did you mean when?"),
}


class StepEntry(BaseModel):
    """A step's table. Its other keys are the parameters of what it uses."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=describes_fields())

    uses: str | None = None
    """A built-in step, a pipeline, or a step of your own."""
    steps: dict[str, dict[str, Any]] | None = None
    """Instead of `uses`: the steps of a group, or of a loop's body."""
    after: Annotated[list[str] | None, CommaList] = None
    """The steps to wait for. Default: the one above. [] starts at once."""
    on: Literal["success", "failure", "always"] = "success"
    """Whether it runs if no step before it has failed, if one has, or either way."""
    when: str | bool | None = None
    """It runs only if this placeholder is true: not empty, 0 or false."""
    unless: str | bool | None = None
    """It is skipped if this placeholder is true."""
    for_each: str | list[Any] | None = None
    """An address's rows, a list, or an earlier step's output. Each fills {item}."""
    concurrency: Concurrency | None = None
    """Items at a time. Default: 4, or 1 if they share a table."""
    retries: int | None = Field(None, ge=0, le=1000)
    """Try again this many times, whatever the error. Default: while the error is transient."""
    timeout: float | None = Field(None, gt=0)
    """Fail an attempt after this many seconds."""


@dataclass(frozen=True)
class Usable:
    """Something that a step can use."""

    kind: Literal["step", "pipeline"]
    function: str
    parameters: Collection[str] | None
    """None takes any."""
    required: Collection[str] = ()
    outputs: Collection[str] | None = None
    """Besides those of every step. None if they are known only once it has run."""
    reuse: bool = True
    is_one_activity: bool = True
    check: Callable[[dict[str, Any]], None] | None = None
    """Given its parameters, with their placeholders."""
    read_files: Callable[[dict[str, Any]], dict[str, Any]] = dict


@dataclass(frozen=True)
class StepsReader:
    pipeline: str
    parameters: Collection[str]
    usable: Callable[[str], Usable | None]
    usable_names: Callable[[], list[str]]
    line_of: Callable[[list[str], str], int | None]
    _outputs: dict[int, Collection[str] | None] = field(default_factory=dict)

    def graph(self, steps: dict[str, Any]) -> Graph:
        return Graph(language=LANGUAGE, nodes=self._body(steps, [self.pipeline], {}, False))

    def _body(
        self, steps: dict[str, Any], outer: list[str], seen: dict[str, Node | None], in_loop: bool
    ) -> list[Node]:
        """`seen` has the steps around these, with None for each that isn't waited for."""
        if not steps or len(outer) > 2 * _DEEPEST:
            raise self._wrong(
                outer, "steps", f"Give it some steps, nested at most {_DEEPEST} deep."
            )
        entries = {name: self._entry([*outer, "steps", name], steps[name]) for name in steps}
        names = list(entries)
        nodes = {}
        for at, (name, entry) in enumerate(entries.items()):
            after = names[max(at - 1, 0) : at] if entry.after is None else entry.after
            for other in (other for other in after if other not in names):
                message = f"There is no step {other!r} beside it.{nearest(other, names)}"
                raise self._wrong([*outer, "steps", name], "after", message)
            if entry.on == "failure" and not after:
                raise self._wrong(
                    [*outer, "steps", name], "on", "It waits for no step that could fail."
                )
            nodes[name] = Node(name=name, after={other: [] for other in after}, on=entry.on)
        try:
            ancestors = ancestors_of(list(nodes.values()))
        except UsageError as cycle:
            first = next(name for name in names if f" {name} →" in str(cycle))
            raise self._wrong([*outer, "steps", first], "after", str(cycle)) from None
        for name, waited_for in ancestors.items():
            visible = seen | {n: nodes[n] if n in waited_for else None for n in names}
            self._fill(nodes[name], entries[name], [*outer, "steps", name], visible, in_loop)
        for name, node in nodes.items():
            with self._at([*outer, "steps", name], "archive"):
                check_archive(node, list(nodes.values()), ancestors)
            share_archive(node, list(nodes.values()), ancestors)
        return list(nodes.values())

    def _entry(self, place: list[str], table: Any) -> StepEntry:
        if not _NAME.fullmatch(place[-1]) or place[-1] in _RESERVED:
            message = (
                f"A step's name is letters, digits, _ and -, and none of {', '.join(_RESERVED)}."
            )
            raise self._wrong(place, "", message)
        if not isinstance(table, dict):
            raise self._wrong(place[:-1], place[-1], f"Write each step as [{'.'.join(place)}].")
        with self._at(place, ""):  # Only then is its line looked for.
            entry = validate(StepEntry, to_jsonable_python(table), "Wrong keys")
        if (entry.uses is None) == (entry.steps is None):
            typed = next((key for key in table if nearest(key, ["uses"]).startswith(" Did")), "")
            raise self._wrong(place, typed, "A step needs either `uses`, or `steps` of its own.")
        return entry

    def _fill(
        self,
        node: Node,
        entry: StepEntry,
        place: list[str],
        seen: dict[str, Node | None],
        in_loop: bool,
    ) -> None:
        is_loop = entry.for_each is not None
        self._check_references(entry.for_each, place, "for_each", seen, in_loop)
        if isinstance(entry.for_each, str) and not PLACEHOLDER.fullmatch(entry.for_each):
            with self._at(place, "for_each"):
                _check_address(entry.for_each)
                refuse_bare_names("for_each", entry.for_each, self.parameters)
        inner = Node(name=entry.uses or "steps") if is_loop else node
        for key in ("when", "unless"):
            condition = getattr(entry, key)
            self._check_references(condition, place, key, seen, in_loop or is_loop)
            if isinstance(condition, str) and not PLACEHOLDER.fullmatch(condition):
                raise self._wrong(
                    place, key, 'Write one placeholder, such as "{export.rows_written}".'
                )
            is_for_each_item = any(name.split(".")[0] == "item" for name in references(condition))
            setattr(inner if is_for_each_item else node, key, condition)
        if entry.steps is None:
            self._use(inner, entry, place, seen, in_loop or is_loop)
        else:
            for key in [
                *(entry.model_extra or {}),
                *entry.model_fields_set & {"retries", "timeout"},
            ]:
                raise self._wrong(
                    place, key, f"A group takes no {key}. Give it to one of its steps."
                )
            inner.kind, inner.label = "group", "steps"
            inner.body = self._body(entry.steps, place, seen, in_loop or is_loop)
        if is_loop:
            is_plain_body = inner.kind == "group" and inner.when is None and inner.unless is None
            node.kind, node.label, node.subject = "for_each", "for_each", entry.for_each
            node.body = inner.body if is_plain_body else [inner]
            with self._at(place, "for_each"):
                node.concurrency = loop_concurrency(node.body, entry.concurrency)
            node.stops_at_failure = node.concurrency == 1 and must_keep_order(node.body)
            self._outputs[id(node)] = ("items", "reused", *OF_A_WRITER)

    def _use(
        self,
        node: Node,
        entry: StepEntry,
        place: list[str],
        seen: dict[str, Node | None],
        in_loop: bool,
    ) -> None:
        uses, arguments = entry.uses or "", dict(entry.model_extra or {})
        if (used := self.usable(uses)) is None:
            message = f"There is no other step or pipeline {uses!r}."
            raise self._wrong(place, "uses", message + nearest(uses, self.usable_names()))
        if uses == self.pipeline and used.kind == "pipeline":
            raise self._wrong(place, "uses", "A pipeline can't run itself. Give it another name.")
        with self._at(place, ""):
            arguments = used.read_files(arguments)
        if entry.concurrency and entry.for_each is None:
            arguments["concurrency"] = entry.concurrency
        for key, template in arguments.items():
            if used.parameters is not None and key not in used.parameters:
                known = [*used.parameters, *StepEntry.model_fields]
                hint = _HINTS.get(key) or nearest(key, known)
                raise self._wrong(place, key, f"{uses} has no parameter {key}.{hint}")
            self._check_references(template, place, key, seen, in_loop, of_a_copy=uses == "copy")
            if used.check:
                with self._at(place, key):
                    refuse_bare_names(key, template, self.parameters)
        if missing := [name for name in used.required if name not in arguments]:
            raise self._wrong(place, "", f"{uses} needs {' and '.join(missing)}.")
        for key in () if used.is_one_activity else entry.model_fields_set & {"retries", "timeout"}:
            raise self._wrong(place, key, f"{uses} is made of steps. Give {key} to those.")
        if used.check:
            with self._at(place, ""):
                used.check(arguments)
        node.kind, node.uses, node.label, node.arguments = used.kind, used.function, uses, arguments
        node.retries, node.timeout, node.reuse = entry.retries, entry.timeout, used.reuse
        self._outputs[id(node)] = used.outputs

    def _check_references(
        self,
        template: Any,
        place: list[str],
        key: str,
        seen: dict[str, Node | None],
        in_loop: bool,
        *,
        of_a_copy: bool = False,
    ) -> None:
        with self._at(place, key):
            refuse_other_syntax(key, template)
            for name in of_the_run(template):
                Placeholders("run", settings.today()).in_json(f"{{{name}}}", strict=True)
            for name in references(template):
                if not (of_a_copy and name.startswith(OF_A_COPY)):
                    self._check_reference(name, seen, in_loop)

    def _check_reference(self, name: str, seen: dict[str, Node | None], in_loop: bool) -> None:
        root, _, rest = name.partition(".")
        first = rest.partition(".")[0]
        if root == "item":
            if not in_loop:
                raise UsageError(f"{{{name}}} needs a for_each.")
        elif root == "params":
            if first not in self.parameters:
                message = f"{{{name}}} is not among the pipeline's params."
                raise UsageError(message + nearest(first, list(self.parameters)))
        elif root not in seen:
            raise UsageError(f"{{{name}}} names no step.{nearest(root, ['item', 'params', *seen])}")
        elif (node := seen[root]) is None:
            raise UsageError(
                f"{{{name}}} is from a step that it doesn't wait for. Add {root} to `after`."
            )
        elif (outputs := self._outputs.get(id(node), OF_A_WRITER)) is not None:
            known = [*OF_EVERY_STEP, *outputs]
            if first not in known:
                typed = "" if first in OF_A_WRITER else first  # That is no slip, so list them all.
                raise UsageError(f"{root} gives no {first}.{nearest(typed, known)}")

    @contextmanager
    def _at(self, place: list[str], key: str) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise self._wrong(place, key, str(error)) from None

    def _wrong(self, place: list[str], key: str, message: str) -> UsageError:
        line = self.line_of(place, key)
        where = f"pipelines.toml, line {line}" if line else "pipelines.toml"
        return UsageError(f"{where}, [{'.'.join(place)}]{f' {key}' * bool(key)}: {message}")


def _check_address(for_each: str) -> None:
    if found := re.fullmatch(r"\{([\w-]+)\}", for_each):
        raise UsageError(f"Name one of the step's values, such as {{{found[1]}.rows}}.")
    if re.fullmatch(r"[\w-]+\.rows", for_each):
        raise UsageError(f'Write it in braces: "{{{for_each}}}".')
    check_allowed(parse_address(for_each))
