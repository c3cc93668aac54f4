"""The JSON Schema of pipelines.toml, made from the models. `python -m local.schema` writes it."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from activities.built_ins import BUILT_INS
from shared.copy.parameters import CopyParameters
from shared.graph.toml_steps import StepEntry
from shared.parameters import fields_of
from shared.runs.catalog_file import FileOptions
from shared.runs.pipeline import Pipeline

FILE = Path(__file__).parents[1] / "lakefeed" / "pipelines.schema.json"

Schema = dict[str, Any]
_PLACEHOLDER = {"type": "string", "pattern": r"\{.+\}"}
_STEPS = {"type": "object", "additionalProperties": {"$ref": "#/definitions/step"}}
# The models' validators also take a list as a,b and a table as a=1,b=2.
_ALSO_TAKES = {"string": ["number"], "array": ["string"], "object": ["string", "array"]}


def schema_text() -> str:
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Lakefeed's pipelines.toml",
        "type": "object",
        "properties": _properties(FileOptions, is_filled=False),
        "additionalProperties": {"$ref": "#/definitions/pipeline"},
        "definitions": {"pipeline": _pipeline(), "step": _step()},
    }
    return json.dumps(schema, indent=1, ensure_ascii=False) + "\n"


def _pipeline() -> Schema:
    keys = tuple(name for name in Pipeline.model_fields if name not in ("name", "triggers"))
    properties = _properties(fields_of(Pipeline, keys), is_filled=False)
    properties["steps"] |= _STEPS
    of_a_copy = {"properties": {"params": _only(_properties(CopyParameters))}}
    return _only(properties) | {"not": {"required": ["uses", "steps"]}} | _using("copy", of_a_copy)


def _step() -> Schema:
    properties = _properties(StepEntry, is_filled=False)
    properties["uses"]["examples"] = list(BUILT_INS)
    properties["after"]["type"] = ["array", "string"]
    properties["steps"] |= _STEPS
    common: Schema = {name: {} for name in properties}
    cases = [{"if": {"required": ["steps"]}, "then": _only(common)}]
    for name, built_in in BUILT_INS.items():
        assert built_in.model
        required = [
            key for key, field in built_in.model.model_fields.items() if field.is_required()
        ]
        own = _only(common | _properties(built_in.model))
        cases.append(_using(name, own | {"required": required}))
    either = [{"required": ["uses"]}, {"required": ["steps"]}]
    return {"type": "object", "properties": properties, "oneOf": either, "allOf": cases}


def _using(name: str, schema: Schema) -> Schema:
    return {"if": {"required": ["uses"], "properties": {"uses": {"const": name}}}, "then": schema}


def _only(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _properties(model: type[BaseModel], *, is_filled: bool = True) -> Schema:
    """`is_filled` if its values are parameters, which may be placeholders."""
    whole = model.model_json_schema()

    def as_written(field: Schema) -> Schema:
        if "$ref" in field:
            inner = whole["$defs"][field["$ref"].rpartition("/")[2]]["properties"]
            field = _only({name: as_written(each) for name, each in inner.items()}) | {
                key: field[key] for key in ("description",) if key in field
            }
        notes = {k: field[k] for k in ("description", "default") if field.get(k) is not None}
        choices = [
            {k: v for k, v in each.items() if k not in (*notes, "title", "default", "format")}
            for each in field.get("anyOf", [field])
            if each.get("type") != "null"  # TOML has none.
        ]
        if is_filled:
            choices = list(map(_loosened, choices))
            if not any("string" in each["type"] and "enum" not in each for each in choices):
                choices.append(_PLACEHOLDER)
        return notes | (choices[0] if len(choices) == 1 else {"anyOf": choices})

    return {name: as_written(field) for name, field in whole["properties"].items()}


def _loosened(choice: Schema) -> Schema:
    if "enum" in choice:
        lower = [each.lower() for each in choice["enum"] if each.isupper()]
        return choice | {"enum": choice["enum"] + lower}
    also = _ALSO_TAKES.get(choice["type"])
    return choice | {"type": [choice["type"], *also]} if also else choice


if __name__ == "__main__":
    FILE.write_text(schema_text(), "utf-8", newline="\n")
