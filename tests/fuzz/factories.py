"""Real factories with some files changed: found, read, compiled and described."""

import json
import shutil
from functools import cache
from itertools import islice
from pathlib import Path

from activities.adf_pipelines import LoadedFactory
from shared import settings
from shared.adf.compiling import compile_pipeline
from shared.adf.factory import read_factory
from shared.adf.finding import find_factories, json_files
from shared.graph.order import program_of
from shared.runs.triggers import TimedTrigger
from tests.fuzz.mutation import mutated_json, mutated_text
from tests.support.helpers import PROJECT

WORDS = [
    *("@pipeline().parameters.p", "@{item()}", "@dataset().p", "@json('[')", "[parameters('p')]"),
    *("[variables('factoryId')]", "[reference('x').y]", "[concat('a', format('{0}', 1))]"),
    *("Started", "Inactive", "Expression", "SecureString", "AzureKeyVaultSecret", "https://[/"),
    *("ForEach", "Copy", "Lookup", "Switch", "Script", "Json", "Binary", "AzureTable", "Month"),
    *("$scoped", "$filtered", "$run", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z", "model_x"),
]


@cache
def originals():
    """Each factory's files, by their paths within it."""
    public = PROJECT.parent / "shared/data/adf/factories"
    found = [PROJECT / "local/demo/factory", *(find_factories(public) if public.is_dir() else [])]
    folders = dict.fromkeys(each if each.is_dir() else each.parent for each in found)
    return [
        {
            f.relative_to(folder): json.loads(f.read_bytes(), strict=False)
            for f in json_files(folder)
        }
        for folder in folders
    ]


def factory_case(random):
    """Several files change at once, as one that is broken hides no other."""
    files = random.choice([originals()[0], *random.choices(originals(), k=4)])
    files = {Path("template.json"): _template(random)} if random.random() < 0.03 else files
    pipelines = [path for path in files if path.parts[0] == "pipeline"]
    left_out = random.sample(pipelines, max(len(pipelines) - 5, 0))  # For speed.
    others, changed = list(random.choice(originals()).values()), []
    shutil.rmtree("adf", ignore_errors=True)
    for path in (path for path in files if path not in left_out):
        value = files[path]
        if random.random() < (0.15 if path.parts[0] in ("dataset", "linkedService") else 0.7):
            value = mutated_json(random, value, others, WORDS)
            changed.append(str(path))
        text = json.dumps(value).replace('"Stopped"', '"Started"')
        text = mutated_text(random, text) if random.random() < 0.01 else text
        Path("adf", path).parent.mkdir(parents=True, exist_ok=True)
        Path("adf", path).write_text(text, "utf-8")
    return changed, _read


def _template(random):
    """What exports don't have: variables made of variables, and links in a circle."""
    form = random.choice(["[concat(X, X)]", "[createArray(X, X)]", "[format('{0}{0}', X)]", "[X]"])
    count = random.choice([3, 40, 400])
    variables = {f"v{n}": form.replace("X", f"variables('v{n + 1}')") for n in range(count)}
    variables[f"v{count}"] = random.choice(["a", ["a"], "[variables('v0')]"])
    link = {"type": "Microsoft.Resources/deployments"}
    link["properties"] = {"templateLink": {"uri": "template.json"}}
    pipeline = {"type": "Microsoft.DataFactory/factories/pipelines", "name": "f/p"}
    pipeline["properties"] = {"variables": {"v": {"defaultValue": "[variables('v0')]"}}}
    return {"variables": variables, "resources": [pipeline, *[link] * random.choice([0, 1, 30])]}


def _read():
    loaded = LoadedFactory(read_factory("adf"))
    for name in loaded.factory.pipelines:
        compiled = compile_pipeline(loaded.factory, name)
        loaded.model(name).model_json_schema()
        unforeseen = [text for text in compiled.findings.unsupported if "has a shape" in text]
        assert not unforeseen, unforeseen
        if not compiled.findings.unsupported:
            program_of(compiled.graph)
            compiled.graph.model_dump_json()
    for triggers in loaded.triggers.values():
        for each in triggers:
            if isinstance(each, TimedTrigger):
                list(islice(each.occurrences(settings.now()), 2))
