"""What an entry of pipelines.toml asks for with `schedule` and `watch`."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, TypeAdapter

from shared.copy.addresses import parse_address
from shared.copy.files.listing import any_values
from shared.copy.whole_files.binary import why_binary
from shared.errors import UsageError
from shared.lake import LakePath, fixed_part, matches
from shared.wording import closest


def check_watch(folder: str) -> str:
    """A path in the lake, or the address of one in another store."""
    if is_other_store(folder):
        return str(parse_address(folder))
    return TypeAdapter(LakePath).validate_python(folder.strip().removeprefix("lake:"))


def is_other_store(watch: Any) -> bool:
    return str(watch).strip().lower().startswith("files:")


def function_names(name: str, table: dict[str, Any]) -> dict[str, str]:
    endings = {"schedule": "timer", "watch": "blob"}
    if table.get("enabled") is False:
        return {}
    if is_other_store(table.get("watch")):  # It sends no events, so only the sweep looks.
        del endings["watch"]
    return {key: f"{name}_{ending}" for key, ending in endings.items() if table.get(key)}


def watched_copy(watch: str, params: dict[str, Any]) -> dict[str, Any]:
    """The defaults of every run, however it starts. A new file must not replace earlier ones."""
    source = watch if is_other_store(watch) else f"lake:{watch}"
    given = {"source": source} | params
    with suppress(UsageError):  # Validation will name the mistake.
        ends = {end: str(given.get(end)) for end in ("source", "target")}
        if why_binary(given | ends, any_values):
            return given
    return ({} if params.get("key") else {"mode": "append"}) | given


def watched_source(watch: str, params: dict[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """Even a run by hand reads the watched folder, if the default `source` is somewhere else."""
    field = model.model_fields.get("source")
    if not field or is_other_store(watch) or overlap(fixed_part(watch), str(field.default)):
        return params
    return {"source": watch} | params


def overlap(folder: str, source: str) -> bool:
    return matches(folder, fixed_part(source)) or matches(fixed_part(source), folder)


def asks_for_a_schedule(entry: Any) -> bool:
    """Even with the key misspelt."""
    keys = [key for key in entry if entry[key]] if isinstance(entry, dict) else []
    return bool(closest("schedule", keys)) and entry.get("enabled") is not False
