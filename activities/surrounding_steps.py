"""What the other steps of a copy's run, and of its parents, do with rows.

A TOML step is taken as it is written now. One that doesn't show its SQL, and any step of a Python
pipeline, is taken as it was seen to run around the copy's last load.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any

from activities.job import Job
from activities.sql_step import with_script_read
from shared.copy.dated_targets import is_shared_by_dates
from shared.copy.model import Copy
from shared.copy.parameters import mode_of
from shared.copy.stream_state import LoadingStep
from shared.graph.model import RUN_NO_SQL, Node, every_node
from shared.graph.named_targets import inputs_of, may_name
from shared.graph.order import ancestors_of
from shared.graph.stored import find_graph
from shared.runs import catalog, ledger
from shared.runs.ledger import Item, RunRecord, Status
from shared.runs.ledger.model import step_path
from shared.runs.shared_tables import lineage, steps_around, with_children, without_keys
from shared.runs.table_readers import code_of, selects_of
from shared.sql.called_code import has_call, with_procedures
from shared.tsql.database_facts import add_facts
from shared.tsql.row_flow import FETCHED, RowFlow, Table, Verb, statements_in, table_at

_VERB_OF_MODE: dict[str, Verb] = {"upsert": "merge", "replace": "replace"}


@dataclass
class OtherStep:
    name: str
    is_later: bool
    has_run: bool = True
    """Since the last load, as far as is known."""
    is_cut_off: bool = False
    """Nobody heard whether it committed. It then counts as having run."""
    is_forgotten: bool = False
    """Only a run could show what it does, and that run has been purged."""
    is_opaque: bool = False
    """It may do more than its statements show."""
    given: str = ""
    """The text of its input."""
    statements: list[RowFlow] = field(default_factory=list)
    copied_to: set[Table] = field(default_factory=set)
    passes_on: list[str] = field(default_factory=list)
    """Of a step that writes somewhere: the files that it read, and the texts of its input."""

    def may_need(self, table: Table) -> bool:
        return self.is_opaque or any(each.may_need(table) for each in self.statements)

    def is_seen_to_take(self, table: Table) -> bool:
        """Its rows, or the file. A load that replaces its target needs only the latest."""
        if table.is_sql:
            flows = map(add_facts, self.statements)
            return any(table in each.reads and each.may_need(table) for each in flows)
        return self.may_pass_on(table) and all(s.verb != "replace" for s in self.statements)

    def may_pass_on(self, file: Table) -> bool:
        return not file.is_sql and any(may_name(text, file.address) for text in self.passes_on)

    def is_unknown(self, table: Table) -> bool:
        return self.is_forgotten or any(s.is_unreadable_beside(table) for s in self.statements)


StepsAround = Callable[[LoadingStep | None], list[OtherStep]]
"""`steps_around_copy` for one job."""

_Place = tuple[RunRecord, str]
"""A run, and the path in it that leads to the copy."""

_Seen = list[tuple[Item, list[Item]]]
"""A run's steps in order, each with those that may have acted: itself, or its child's steps."""


@lru_cache(32)
def steps_around_copy(job: Job, last: LoadingStep | None) -> list[OtherStep]:
    """The later ones are in order. The checks of one job share the answer."""
    then = list(lineage(last.run_id, last.path)) if last else []
    now, is_forgotten = list(lineage(job.run.id, job.path)), bool(last) and not then
    pairs = zip_longest(now, then[: len(now)])
    steps = [s for (run, path), old in pairs for s in _steps_beside(run, path, old, is_forgotten)]
    for statement in (each for step in steps if step.is_later for each in step.statements):
        add_facts(statement)
    return steps


def is_read_later(job: Job, address: str) -> bool:
    """Whether a later step may need that table's rows. A failed run may not have shown it."""
    places = lineage(job.run.id, job.path)
    steps = (step for place in places for step in _steps_beside(*place, _last_success(*place)))
    return any(step.is_later and step.may_need(table_at(address)) for step in steps)


def readers_left_out(run_id: str, path: str, address: str) -> list[OtherStep]:
    """The later steps that take that table's rows, or that file, and that a failure kept back."""
    table, found = table_at(address), list[OtherStep]()
    for run, place in lineage(run_id, path):
        tries = [each for each in ledger.whole_chain(run) if each.ended]
        if tries and tries[-1].status != Status.SUCCEEDED:
            rows = (row for each in tries for row in steps_around(each.id, place))
            done = _scopes_of(row for row in rows if not _is_left_out(row))
            later = (s for s in _steps_beside(run, place, _last_success(run, place)) if s.is_later)
            readers = (step for step in later if step.is_seen_to_take(table))
            found += [step for step in readers if not f"{step.name}/".startswith(done)]
    return found


def failed_before(job: Job) -> list[OtherStep]:
    """The earlier steps that a failure has kept back, for a TOML step that runs either way."""
    rows = (row for row in steps_around(job.run.id, job.path) if row.status.ended)
    left_out = _scopes_of(filter(_is_left_out, rows))
    if not (left_out and (graph := find_graph(job.run.id))):
        return []
    if without_keys(job.path) not in dict(_with_paths(graph.nodes, "")):
        return []
    steps = _as_written(graph.nodes, job.path, None, is_forgotten=False)
    return [step for step in steps if f"{step.name}/".startswith(left_out)]


def _is_left_out(step: Item) -> bool:
    return not step.status.is_fine or bool(step.output_fields.get("after_a_failure"))


def _scopes_of(steps: Iterable[Item]) -> tuple[str, ...]:
    return tuple(f"{without_keys(step.path)}/" for step in steps)


def may_read_table(node: Node, address: str) -> bool:
    """It, or a step in it."""
    steps = (_add_written(OtherStep(each.name, True), each, []) for each in every_node([node]))
    return any(step.may_need(table_at(address)) for step in steps)


def is_in_a_loop(copy: Copy) -> bool:
    return any("[" in path for _, path in lineage(copy.run_id, copy.step))


def _last_success(run: RunRecord, path: str) -> _Place | None:
    for last in islice(ledger.list_runs(run.pipeline, Status.SUCCEEDED), 1):
        for step in ledger.list_steps(last.id):
            if without_keys(step.path) == without_keys(path):
                return last, step.path
    return None


def _steps_beside(
    run: RunRecord, path: str, old: _Place | None, is_forgotten: bool = False
) -> Iterator[OtherStep]:
    if graph := find_graph(run.id):
        yield from _as_written(graph.nodes, path, old, is_forgotten)
    elif catalog.pipeline(run.pipeline).orchestrator.is_built_in:
        return
    elif old:
        yield from _as_seen(*old)
    else:
        yield OtherStep(run.pipeline, is_later=True, is_forgotten=is_forgotten, is_opaque=True)


def _as_written(
    nodes: list[Node], path: str, old: _Place | None, is_forgotten: bool
) -> Iterator[OtherStep]:
    later, seen = set(map(id, _nodes_after(nodes, path))), _seen_beside(*old) if old else []
    has_failed = bool(old and old[0].status != Status.SUCCEEDED)
    for place, node in _with_paths(nodes, ""):
        if place == without_keys(path):
            continue
        rows = [done for step, done in seen if without_keys(step.path) == place]
        has_run = node.kind == "for_each" or (any(rows) if rows else not has_failed)
        other = OtherStep(place, id(node) in later, has_run, is_forgotten=is_forgotten)
        yield _add_written(other, node, [step for done in rows for step in done])


def _add_written(other: OtherStep, node: Node, seen: list[Item]) -> OtherStep:
    code = code_of(with_script_read(node.arguments)) if node.label == "sql" else ""
    other.given = f"{node.arguments} {code}"
    is_hidden = not code and _is_opaque(node)
    other.is_forgotten &= is_hidden
    other.is_cut_off = any(step.is_cut_off for step in seen)
    other.is_opaque = is_hidden or has_call(code)
    if is_hidden:
        _add_seen(other, seen)
    elif node.kind == "for_each":
        other.statements = selects_of({"source": node.subject})
    elif code:
        database = str(node.arguments["database"])
        other.statements = statements_in(database, code, by_row="{item" in code)
    elif node.label == "lookup":
        other.statements = selects_of(node.arguments)
    elif node.label == "copy":
        _add_copy(other, node.arguments, str(node.arguments["target"]))
    if node.label in ("copy", "move"):
        other.passes_on += inputs_of(node.arguments)
    return other


def _nodes_after(nodes: list[Node], path: str) -> Iterator[Node]:
    name, *inside = re.split(r"\[.*?\](?:#\d+)?/|/", path, maxsplit=1)
    ancestors = ancestors_of(nodes)
    yield from every_node([node for node in nodes if name in ancestors[node.name]])
    for holder in (node for node in nodes if node.name == name and inside):
        yield from _nodes_after(holder.body, inside[0])


def _with_paths(nodes: list[Node], scope: str) -> Iterator[tuple[str, Node]]:
    """Each after those that it waits for, and without those that handle a failure."""
    by_name = {node.name: node for node in nodes}
    for node in (by_name[name] for name in ancestors_of(nodes)):
        if node.on != "failure":
            yield (path := step_path(scope, node.name)), node
            yield from _with_paths(node.body, path)


def _is_opaque(node: Node) -> bool:
    """A pipeline, a step that runs code of the user's, or an address that only a run can spell."""
    if node.kind == "pipeline" or (node.kind == "step" and node.label not in RUN_NO_SQL):
        return True
    ends = (str(node.arguments.get(end, "")) for end in ("source", "target"))
    return any(re.match(r"(?:sql:.*)?\{", address) for address in ends)


def _as_seen(run: RunRecord, path: str) -> Iterator[OtherStep]:
    seen = _seen_beside(run, path)
    began = min((s.started for s, _ in seen if s.path == path and s.started), default=run.started)
    grouped: dict[tuple[str, bool], list[Item]] = {}
    for step, done in (each for each in seen if each[0].path != path):
        is_later = bool(step.started and step.started >= began)
        grouped.setdefault((without_keys(step.path), is_later), []).extend(done)
    for (name, is_later), done in grouped.items():
        _add_seen(other := OtherStep(name, is_later), done)
        yield other


def _seen_beside(run: RunRecord, path: str) -> _Seen:
    """In that run and its reruns. The other items of its loops have rows of their own."""
    loops = [(path[: m.start() + 1], path[: m.end()]) for m in re.finditer(r"\[.*?\]", path)]
    return [
        (step, done)
        for each in ledger.whole_chain(run)
        if each.started >= run.started
        for step, done in (_ended_run if each.ended else _seen_in)(each.id, each.ended)
        if all(step.path.startswith(item) for loop, item in loops if step.path.startswith(loop))
    ]


def _seen_in(run_id: str, ended: datetime | None = None) -> _Seen:
    """`ended` only keys the cache."""
    return [(step, _done_by(step)) for step in _in_order(ledger.list_steps(run_id))]


_ended_run = lru_cache(4)(_seen_in)
"""Or a loop of copies would cost its length squared."""


def _done_by(step: Item) -> list[Item]:
    steps = _in_order(each for each in with_children([step]) if not each.child)
    return [s for s in steps if s.status == Status.SUCCEEDED or s.finished or s.is_cut_off]


def _in_order(steps: Iterable[Item]) -> list[Item]:
    """Without loops, groups and the parts of a copy."""
    own = (step for step in steps if not step.holds_steps and step.kind != "part")
    return sorted(own, key=lambda step: step.started.timestamp() if step.started else 0)


def _add_seen(other: OtherStep, steps: list[Item]) -> None:
    scripts: dict[tuple[str, str, bool], None] = {}
    for step in steps:
        by_row = "rows_affected" not in step.output_fields or "]" in step.path
        other.is_cut_off |= step.is_cut_off
        for database, code in (ran := _sql_of(step)).items():
            if (script := (database, code, by_row)) not in scripts:
                scripts[script], whole = None, with_procedures(database, code)
                other.statements += statements_in(database, whole, by_row=by_row)
        given = _filled(step.input)
        other.given = str(given) if ran else other.given
        if "mode" in step.output_fields and "source" in given:
            tables = (each for each in step.files if each.startswith("sql:"))
            _add_copy(other, given, next(tables, str(given.get("target"))))
        elif not ran:
            other.statements += selects_of(given)
        if step.files or step.made or step.rows_written or ran:
            other.passes_on += [*(step.read or ()), *inputs_of(given)]


def _sql_of(step: Item) -> dict[str, str]:
    """By database. A step that was cut off has left only its input, which may not show it all."""
    if step.about_to and isinstance(database := step.input.get("database"), str):
        return {database: code_of(with_script_read(step.input)) or "EXEC"}
    return step.sql


def _filled(given: dict[str, Any]) -> dict[str, Any]:
    if not (isinstance(row := given.get("row"), dict) and "source" in given):
        return given
    source = re.sub(r"\{([^{}]*)\}", lambda m: str(row.get(m[1], m[0])), str(given["source"]))
    return given | {"source": source}


def _add_copy(other: OtherStep, given: dict[str, Any], address: str) -> None:
    if "{run_date" in (written := str(given.get("target"))) and is_shared_by_dates(written):
        address = written  # This run's month may not be that of the run that was seen.
    mode, target = mode_of(given), table_at(address)
    other.copied_to.add(target)
    keys = ",".join(key) if isinstance(key := given.get("key"), list) else str(key or "")
    for statement in selects_of(given) or [RowFlow("select", FETCHED)]:
        statement.target = target
        statement.verb = _VERB_OF_MODE.get(mode, "insert")
        statement.has_stamp |= "{run_" in str(given.get("add_columns"))
        if given.get("watermark"):  # It remembers what the target has had.
            statement.consulted.add(target)
        # Python may have put the date in it.
        elif is_shared_by_dates(address) and not re.search(r"\d{4}", address):
            statement.overwrites = mode != "append"
            statement.matched = {key.strip() for key in keys.lower().split(",")}
        other.statements.append(statement)
