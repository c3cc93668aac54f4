"""The manual's reference tables match the real steps, samples, commands and routes."""

import re

import pytest
from typer.main import get_command

from activities.built_ins import BUILT_INS
from local import commands
from local.functions import load_functions
from shared.discovery import import_modules
from shared.graph.toml_steps import StepEntry
from shared.runs import catalog
from shared.runs.catalog_file import FileOptions
from shared.runs.pipeline import Pipeline
from tests.support.helpers import PROJECT
from tests.support.parameter_tables import section, table_faults


def page(name):
    return (PROJECT / "docs" / name).read_text("utf-8")


@pytest.mark.parametrize("name", sorted(BUILT_INS.keys() - {"copy"}))
def test_a_built_in_steps_table_matches_its_model(name):
    text = section(page("reference-steps.md"), f"`{name}`")
    assert table_faults(text, BUILT_INS[name].model) == []


@pytest.mark.parametrize(
    ("title", "model", "not_written"),
    [
        ("The keys of the file", FileOptions, ()),
        ("The keys of a pipeline", Pipeline, ("name", "triggers")),
        ("The keys of a step", StepEntry, ()),
    ],
)
def test_the_keys_of_pipelines_toml_match_their_models(title, model, not_written):
    assert table_faults(section(page("reference-steps.md"), title), model, not_written) == []


@pytest.mark.parametrize(
    ("name", "file", "titles", "too_long_to_quote"),
    [
        ("weather", "weather.md", ["Parameters"], "cities"),
        ("weather_to_csv", "weather.md", ["The CSV"], None),
        ("json_to_csv", "json-to-csv.md", ["Options", "The pipeline"], None),
        ("events", "sql-events.md", ["Parameters"], "mapping"),
        ("institutes", "sql-institutes.md", ["Parameters"], None),
    ],
)
def test_a_samples_table_matches_its_model(name, file, titles, too_long_to_quote):
    text = "".join(section(page(file), title) for title in titles)
    faults = table_faults(text, catalog.pipeline(name).orchestrator.model)
    assert [f for f in faults if not f.startswith(f"{too_long_to_quote} has another")] == []


def each_command(group, start):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from each_command(command, f"{start} {name}")
        else:
            yield f"{start} {name}", command


def options_in(text):
    return set(re.findall(r"`(--?[a-z][a-z-]*)", text))


def options_of(command):
    """By their short names, where they have one."""
    options = (each for each in command.params if each.param_type_name == "option")
    return {name for each in options for name in (min(each.opts, key=len), *each.secondary_opts)}


def test_each_command_is_listed_with_exactly_its_options():
    import_modules(commands)
    root, text = get_command(commands.app), page("reference-commands.md")
    listed = re.findall(r"(?ms)^### `([a-z ]*[a-z])[^`]*`\n(.*?)(?=^#|\Z)", text)
    assert {name: options_in(body) for name, body in listed} == {
        name: options_of(command) for name, command in each_command(root, "lakefeed")
    }
    assert options_of(root) <= options_in(section(text, "Common options"))


def test_the_routes_listed_are_the_apps():
    text = page("reference-http.md").partition("## Durable's links")[0]
    triggers = [function.trigger for function in load_functions().values()]
    assert set(re.findall(r"`(GET|POST|PUT|PATCH|DELETE) (\S+)`", text)) == {
        (method.value, trigger["route"])
        for trigger in triggers
        if trigger["type"] == "httpTrigger"
        for method in trigger["methods"]
    }
