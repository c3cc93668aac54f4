"""The manual's pipelines.toml examples, changed and read into the catalog."""

import json
import os
import re
import tomllib
from functools import cache
from pathlib import Path
from unittest.mock import patch

from shared.errors import UsageError
from shared.graph.order import program_of
from shared.runs import catalog
from tests.fuzz.mutation import mutated_json, mutated_text
from tests.fuzz.names import ADDRESSES, TEMPLATES
from tests.support.helpers import PROJECT

WORDS = [*TEMPLATES, *ADDRESSES, "copy", "sql", "http", "lookup", "steps", "after", "for_each"]
APIS = {f"API__{name}__URL": "https://api.invalid" for name in ("SHOP", "HOOKS", "MAIL")}


@cache
def originals():
    pages = (page.read_text("utf-8") for page in sorted(PROJECT.glob("docs/*.md")))
    blocks = (block for page in pages for block in re.findall(r"(?s)```toml\n(.*?)```", page))
    return [tomllib.loads(block) for block in blocks if ".steps." in block]


def steps_case(random):
    changed = mutated_json(random, random.choice(originals()), originals(), WORDS)
    pairs = changed.items() if isinstance(changed, dict) else [("a", changed)]
    text = "".join(f"{_toml(name)} = {_toml(value)}\n" for name, value in pairs)
    if random.random() < 0.1:
        text = mutated_text(random, text, WORDS)
    Path("pipelines.toml").write_text(f"samples = false\n{text}", "utf-8")
    return text, _read


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_toml(k)} = {_toml(v)}" for k, v in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return "2024-03-15" if value is None else json.dumps(value, ensure_ascii=False)


def _read():
    with patch.object(catalog, "project_folder", Path.cwd()), patch.dict(os.environ, APIS):
        found = catalog.read()
    for pipeline in found.pipelines.values():
        if pipeline.orchestrator.graph:
            program_of(pipeline.orchestrator.graph({}))
    if found.errors:
        raise UsageError(str(found.errors))
