"""The pipelines that histories run: each with its source, its target and its model."""

import json
from functools import partial
from pathlib import Path

from tests.model import targets
from tests.model.api import Api
from tests.model.dated_folders import DatedFolder
from tests.model.folders import Folder
from tests.model.rules import Append, Replace, Upsert
from tests.model.sources import Table

PIPELINE = "feed"
SOURCES = {"table": Table, "folder": Folder, "dated": DatedFolder, "api": Api}
MODES = {
    "sql": ["upsert", "append", "replace"],
    "csv": ["append", "replace"],
    "parquet": ["append", "replace"],
    "entities": ["upsert"],
}


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {toml(each)}" for name, each in value.items()) + " }"
    return json.dumps(value)


def write_pipeline(**keys):
    lines = (f"{name} = {toml(value)}\n" for name, value in keys.items())
    Path("pipelines.toml").write_text(f"samples = false\n[{PIPELINE}]\n{''.join(lines)}")
    return keys


class Copy:
    takes_parameters = takes_dates = True

    def __init__(self, source, target, mode, world, dice):
        self.model = {
            "replace": Replace(),
            "upsert": Upsert(keeps_lost_columns=target == "sql" and source != "table"),
            "append": Append(is_atomic=target == "sql"),
        }[mode]
        self.source = SOURCES[source](world, dice, self.model, mode)
        self.landed = partial(targets.landed, target)
        self.parameters = {"target": targets.ADDRESSES[target], "types": {"v": "integer"}}
        self.parameters |= {"mode": mode} | ({"key": "id"} if mode == "upsert" else {})

    def configure(self, changes=None):
        self.source.parameters |= changes or {}
        return write_pipeline(uses="copy", params=self.source.parameters | self.parameters)


COPIES = {
    f"{source}-{target}-{mode}": partial(Copy, source, target, mode)
    for source in SOURCES
    for target, modes in MODES.items()
    for mode in modes
    if (source, mode) != ("dated", "replace")
}
