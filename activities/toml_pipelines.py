"""A pipeline that has `steps` in pipelines.toml: its parameters, its graph and its values."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Annotated, Any

from activities.built_ins import BUILT_INS, BuiltIn, built_in_of
from activities.lookups import rows_at
from activities.steps import Step, steps
from shared.data.json_values import text_of
from shared.data.paths import keys_of
from shared.errors import PermanentError, UsageError
from shared.graph import placeholders, toml_steps
from shared.graph.item_keys import item_keys
from shared.graph.languages import Evaluated, Language, languages
from shared.graph.model import Graph, Node
from shared.graph.placeholder_mistakes import placeholder_as_table
from shared.graph.placeholders import (
    OF_A_COPY,
    OF_A_WRITER,
    PLACEHOLDER,
    filled,
    of_the_run,
    references,
    value_of,
    value_within,
)
from shared.graph.shared_targets import may_stage, refuse_one_target_twice, shares_rows
from shared.graph.state import State
from shared.graph.toml_steps import StepsReader, Usable
from shared.parameters import CommaList, Date, Parameters, RunDate, fields_of, model_with, validate
from shared.runs import catalog, catalog_file
from shared.runs.pipeline import GRAPH, Orchestrator, Pipeline, known_orchestrators

_FIELDS = "row"


def describe_steps(pipeline: Pipeline) -> Orchestrator:
    """UsageError if its steps have a mistake."""
    if pipeline.steps is None:
        raise UsageError(f"[{pipeline.name}] in pipelines.toml needs `steps`, or another `uses`.")
    model = _model(pipeline)
    entries = catalog_file.read(catalog.project_folder).entries
    reader = StepsReader(
        pipeline.name,
        list(model.model_fields),
        partial(_usable, entries),
        lambda: [*BUILT_INS, *_own_steps(), *_pipeline_names(entries)],
        partial(catalog_file.line_of, catalog.project_folder),
    )
    graph: Graph = reader.graph(pipeline.steps)
    graph.runs_at_once = 1 if may_stage(graph.nodes) else None
    summary = f"Steps: {', '.join(node.name for node in graph.nodes)}."
    return Orchestrator(model, summary, lambda _: graph, dates_in_turn=shares_rows(graph.nodes))


def _model(pipeline: Pipeline) -> type[Parameters]:
    """Each of its `params` takes values of the type that its default has."""
    types = {date: Date, list: Annotated[list[Any], CommaList], dict: dict[str, Any]}
    fields: dict[str, Any] = {"run_date": RunDate}
    for name, value in pipeline.params.items():
        if not name.isidentifier() or name.startswith(("_", "model_")):
            raise UsageError(f"[{pipeline.name}] in pipelines.toml can't have a param {name!r}.")
        if name != "run_date":
            fields[name] = (types.get(type(value), type(value)), value)
    return model_with("Steps", Parameters, fields)


def _usable(entries: dict[str, Any], name: str) -> Usable | None:
    if own := _own_steps().get(name):
        return _of_step(BuiltIn(own, outputs=None))
    if built_in := BUILT_INS.get(name):
        return _of_step(built_in)
    if name not in _pipeline_names(entries):
        return None
    entry: dict[str, Any] = entries[name] if isinstance(entries.get(name), dict) else {}
    known = known_orchestrators.get(entry.get("uses", name))
    parameters = None if known is None else list(known.model.model_fields)
    if "steps" in entry:
        parameters = ["run_date", *entry.get("params", {})]
    outputs = ("run_id", *OF_A_WRITER)
    return Usable("pipeline", name, parameters, outputs=outputs, is_one_activity=False)


def _of_step(used: BuiltIn) -> Usable:
    step = used.step
    if used.model:
        fields = used.model.model_fields
        names, required = list(fields), [name for name in fields if fields[name].is_required()]
    else:
        taken = list(inspect.signature(step.function).parameters.values())[1:]
        names = [each.name for each in taken]
        required = [e.name for e in taken if e.default is e.empty and e.kind != e.VAR_KEYWORD]
        if any(each.kind == each.VAR_KEYWORD for each in taken):
            names = None
    return Usable(
        "step",
        step.function.__name__,
        names,
        required,
        used.outputs,
        step.reuse,
        not step.is_group,
        partial(_check_values, used) if used.model else None,
        used.read_files,
    )


def _check_values(used: BuiltIn, arguments: dict[str, Any]) -> None:
    """As a whole, unless only a run can tell some of them. Then the others are checked singly."""

    def is_known(name: str, value: Any) -> bool:
        if name in ("since", "run_date") and of_the_run(value):
            return False
        if used.data and (name in used.data or (name in used.templates and not _is_whole(value))):
            return True
        return all(each.startswith(OF_A_COPY) for each in references(value))

    known = {name: value for name, value in arguments.items() if is_known(name, value)}
    model: Any = used.model if known == arguments else fields_of(used.model, tuple(known))
    validate(model, known, "Wrong parameters")
    for key in ("query", "script") if "url" not in arguments else ():
        if isinstance(text := arguments.get(key), str) and (mistake := placeholder_as_table(text)):
            raise UsageError(mistake)


def _is_whole(template: Any) -> bool:
    return isinstance(template, str) and bool(PLACEHOLDER.fullmatch(template))


def _own_steps() -> dict[str, Step]:
    """Those of the project's own files. They come before a built-in step of the same name."""
    ours = ("activities.", "orchestrators.graph")
    return {name: s for name, s in steps.items() if not s.function.__module__.startswith(ours)}


def _pipeline_names(entries: dict[str, Any]) -> list[str]:
    return [name for name in {**known_orchestrators, **entries} if name != GRAPH]


def _arguments(node: Node, state: State) -> Evaluated:
    built_in = built_in_of(node)
    templates, data = (built_in.templates, built_in.data) if built_in else ((), ())
    arguments: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    for name, template in node.arguments.items():
        is_whole = _is_whole(template)
        if is_whole and name == "source" and name in templates and template.endswith(".address}"):
            # A listed file's name may hold a brace or a star.
            arguments[name], fields["address"] = "{address}", filled(template, state)
        elif name in data or (name in templates and not is_whole):
            wanted = (each for each in references(template) if not each.startswith(OF_A_COPY))
            fields |= {each: value_of(each, state) for each in wanted}
            arguments[name] = template
        else:
            value = filled(template, state)
            # An empty cell of a control table leaves the parameter at its default.
            if not (built_in and is_whole and value in (None, "")):
                arguments[name] = value
    arguments |= {_FIELDS: fields} if fields else {}
    return Evaluated(arguments, arguments)


def _items(node: Node, state: State) -> list[tuple[str, Any]]:
    subject = node.subject
    if isinstance(subject, str) and not PLACEHOLDER.fullmatch(subject):
        fields = {name: value_of(name, state) for name in references(subject)}
        items = rows_at(state.run, {"source": subject}, fields)
    else:
        items = filled(subject, state)
    if not isinstance(items, list):
        raise PermanentError(f"for_each needs a list, and {subject} is {text_of(items)!r:.80}.")
    listed = list(zip(item_keys(node, items), items, strict=True))
    step, *others = node.body
    if step.label == "copy" and not others and step.when is None and step.unless is None:
        names = [name for name in references(step.arguments) if name.partition(".")[0] == "item"]
        refuse_one_target_twice(step.arguments, _with_fields(listed, names))
    return listed


def _with_fields(listed: list[tuple[str, Any]], names: list[str]) -> Iterator[tuple[str, Any]]:
    for key, item in listed:
        with suppress(PermanentError):  # That item fails by itself.
            yield key, {name: value_within(item, keys_of(name)[1:], name) for name in names}


languages[toml_steps.LANGUAGE] = Language(_arguments, placeholders.is_true, _items)
