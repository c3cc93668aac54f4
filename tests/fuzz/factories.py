"""Real factories with one file changed: found, read, compiled and described."""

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
        {f.relative_to(folder): json.loads(f.read_bytes(), strict=False) for f in json_files(folder)}
        for folder in folders
    ]


def factory_case(random):
    files, others = random.choice(originals()), list(random.choice(originals()).values())
    changed = random.choice(list(files))
    text = json.dumps(mutated_json(random, files[changed], others, WORDS))
    text = text.replace('"Stopped"', '"Started"')
    if random.random() < 0.03:
        text = mutated_text(random, text)
    shutil.rmtree("adf", ignore_errors=True)
    for path in _near(changed, files):
        Path("adf", path).parent.mkdir(parents=True, exist_ok=True)
        Path("adf", path).write_text(text if path == changed else json.dumps(files[path]), "utf-8")
    return str(changed), _read


def _near(changed, files):
    """A big factory's other pipelines would only slow the fuzzer."""
    name = json.dumps(changed.stem)
    pipelines = [path for path in files if path.parts[0] == "pipeline" and path != changed]
    own = json.dumps(files[changed])
    related = [p for p in pipelines if name in json.dumps(files[p]) or json.dumps(p.stem) in own]
    return [path for path in files if path not in pipelines] + (related or pipelines)[:2]


def _read():
    loaded = LoadedFactory(read_factory("adf"))
    for name in loaded.factory.pipelines:
        compiled = compile_pipeline(loaded.factory, name)
        loaded.model(name).model_json_schema()
        if not compiled.findings.unsupported:
            program_of(compiled.graph)
            compiled.graph.model_dump_json()
    for triggers in loaded.triggers.values():
        for each in triggers:
            if isinstance(each, TimedTrigger):
                list(islice(each.occurrences(settings.now()), 2))
