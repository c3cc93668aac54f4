"""`-p NAME=VALUE` on the command line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, PlainValidator

from shared.data.text import read_text_file
from shared.errors import UsageError


def parse_assignments(assignments: list[str] | None, model: type[BaseModel]) -> dict[str, Any]:
    """Values stay text, for the model to read, unless the parameter is a list or an object."""
    values: dict[str, Any] = {}
    for name, value in _pairs(assignments, "-p", "NAME=VALUE"):
        field = model.model_fields.get(name)
        if field and any(isinstance(each, PlainValidator) for each in field.metadata):
            values[name] = value  # Its own validator reads text.
        elif field and _is_structured(field.annotation) and value.lstrip().startswith(("[", "{")):
            values[name] = _json(name, value)
        elif field and not value and type(None) in get_args(field.annotation):
            values[name] = None
        else:
            values[name] = value
    return values


def parse_mocks(assignments: list[str] | None) -> dict[str, Any]:
    pairs = _pairs(assignments, "--mock", "ACTIVITY=JSON")
    return {name: _json(name, value, "--mock") for name, value in pairs}


def _pairs(assignments: list[str] | None, option: str, form: str) -> Iterator[tuple[str, str]]:
    for assignment in assignments or []:
        name, equals, value = assignment.partition("=")
        if not (equals and (name := name.strip())):
            raise UsageError(f"Write {option} {form}, not {option} {assignment}")
        yield name, _read(name, value)


def _is_structured(annotation: Any) -> bool:
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and issubclass(kind, list | dict | tuple | set | BaseModel):
        return True
    return annotation is Any or any(map(_is_structured, get_args(annotation)))


def _read(name: str, value: str) -> str:
    """The value itself or, for @FILE, that file's text."""
    if not value.startswith("@"):
        return value
    file = Path(value[1:]).expanduser()
    hint = (
        " A value that starts with @ names a file; write a JSON path that starts with one as "
        f"$.@{file}"
    )
    return read_text_file(file, f"{file} (for {name})", hint).removesuffix("\n")


def _json(name: str, value: str, option: str = "-p") -> Any:
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{name} is not valid JSON: {error}. If the shell has taken its quotes, "
            f"put it in a file and write {option} {name}=@FILE."
        ) from None
